//! A result table, read by column name. One that is absent has no rows.

use std::fs::File;
use std::io::{BufRead, BufReader, ErrorKind};
use std::path::Path;

use orchestrator_tables::{Row, Table};

use crate::Error;

pub struct Records(Option<Table>);

#[derive(Clone, Copy)]
pub struct Record<'a> {
    header: &'a [String],
    row: Row<'a>,
}

/// A file's contents, or `None` if there is no such file.
pub fn contents(path: &Path) -> Result<Option<Vec<u8>>, Error> {
    match std::fs::read(path) {
        Ok(bytes) => Ok(Some(bytes)),
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
        Err(source) => Err(Error::Read { path: path.to_owned(), source }),
    }
}

impl Records {
    pub fn read(path: &Path) -> Result<Self, Error> {
        let parse = |bytes: Vec<u8>| Table::parse_result(&path.to_string_lossy(), &bytes);
        Ok(Self(contents(path)?.map(parse).transpose()?))
    }

    /// Reads the rows of a large table that hold this `cell` between two others, and never holds the rest.
    pub fn read_holding(path: &Path, cell: &str) -> Result<Self, Error> {
        let unreadable = |source| Error::Read { path: path.to_owned(), source };
        let mut file = match File::open(path) {
            Ok(file) => BufReader::new(file),
            Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(Self(None)),
            Err(source) => return Err(unreadable(source)),
        };
        let (wanted, mut kept, mut row) = (format!("\t{cell}\t"), String::new(), String::new());
        while file.read_line(&mut row).map_err(unreadable)? > 0 {
            // A quoted cell may hold the end of a line.
            if row.matches('"').count().is_multiple_of(2) {
                if kept.is_empty() || row.contains(&wanted) {
                    kept += &row;
                }
                row.clear();
            }
        }
        Ok(Self(Some(Table::parse_result(&path.to_string_lossy(), (kept + &row).as_bytes())?)))
    }

    pub fn rows(&self) -> impl Iterator<Item = Record<'_>> {
        let header = self.0.as_ref().map_or(&[][..], Table::header);
        self.0.iter().flat_map(Table::rows).map(move |row| Record { header, row })
    }

    /// The rows that have each of these values in its column.
    pub fn matching(&self, conditions: &[(&str, &str)]) -> Vec<Record<'_>> {
        let holds =
            |row: &Record| conditions.iter().all(|&(column, value)| row.text(column) == value);
        self.rows().filter(holds).collect()
    }
}

impl<'a> Record<'a> {
    fn find(&self, column: &str) -> Option<usize> {
        self.header.iter().position(|name| name == column)
    }

    /// Empty where the value or the column is missing.
    pub fn text(&self, column: &str) -> &'a str {
        self.find(column).and_then(|column| self.row.value(column)).unwrap_or_default()
    }

    pub fn number(&self, column: &str) -> Option<f64> {
        self.text(column).parse().ok().filter(|number: &f64| number.is_finite())
    }

    /// The columns `<name>_low` and `<name>_high`.
    pub fn interval(&self, name: &str) -> Option<[f64; 2]> {
        Some([self.number(&format!("{name}_low"))?, self.number(&format!("{name}_high"))?])
    }
}
