//! A table that holds only numbers, such as time series or motion parameters.

use std::path::Path;

use crate::number::{Notation, Reading};
use crate::records::{Records, is_spreadsheet_error, read_file};
use crate::{Error, Problem, Table, is_missing};

/// Numbers by rows, with or without a header. A column of row names or an index is left out.
#[derive(Clone, Debug, PartialEq)]
pub struct Matrix {
    /// The header, if there is one, without the `#` that AFNI puts before each name.
    pub names: Option<Vec<String>>,
    pub columns: usize,
    /// Row after row. A missing cell is NaN.
    pub values: Vec<f64>,
    /// The line of each row.
    pub lines: Vec<usize>,
}

impl Matrix {
    pub fn read(path: &Path) -> Result<Self, Error> {
        let (name, bytes) = read_file(path)?;
        Self::parse(&name, &bytes)
    }

    /// `name` stands for the file in messages.
    pub fn parse(name: &str, bytes: &[u8]) -> Result<Self, Error> {
        let records = Records::parse(name, bytes, None)?;
        let (width, _) = records.usual_width();
        // A row with a stray word among numbers is data with a fault, never a title to skip.
        let is_data = |row: usize| {
            let numeric = |cell: &&str| {
                !cell.is_empty()
                    && (is_missing(cell)
                        || is_spreadsheet_error(cell)
                        || Reading::of(cell) != Reading::Text)
            };
            let numbers = records.cells(row).filter(numeric).count();
            !records.is_comment(row) && 2 * numbers >= records.filled(row).max(width.min(4))
        };
        let mut first =
            (0..records.len()).find(|&row| is_data(row)).ok_or(Problem::Empty.at(name, None))?;
        if is_numbered_header(&records, first) {
            first += 1;
        }
        let rows: Vec<usize> =
            (first..records.len()).filter(|&row| !records.is_comment(row)).collect();
        let extent = rows.iter().take(2).map(|&row| records.extent(row)).max().unwrap_or(0);
        let mut names = first.checked_sub(1).and_then(|row| names(&records, row, extent));
        let end = names.as_ref().map_or(extent, Vec::len);
        let has_row_names = rows.iter().all(|&row| {
            let cell = records.cell(row, 0);
            !is_missing(cell) && Reading::of(cell) == Reading::Text
        });
        let has_index = names.as_ref().is_some_and(|names| Table::is_unnamed(&names[0]))
            || rows.iter().all(|&row| records.cell(row, 0).is_empty());
        let start = usize::from(end > 1 && (has_row_names || has_index));
        if let Some(names) = &mut names {
            names.drain(..start);
        }
        let notation = Notation::of(&records, &rows);
        let mut values = Vec::with_capacity(rows.iter().map(|&row| records.width(row)).sum());
        for &row in &rows {
            records.check_width(name, row, end, first)?;
            for (column, cell) in records.cells(row).enumerate().take(end).skip(start) {
                values.push(match cell {
                    cell if is_missing(cell) => f64::NAN,
                    cell => notation.read(cell, column).map_err(|why| {
                        why.problem((column + 1).to_string(), cell).at(name, records.line(row))
                    })?,
                });
            }
        }
        let lines = rows.iter().map(|&row| records.line(row)).collect();
        Ok(Self { names, columns: end - start, values, lines })
    }

    pub fn rows(&self) -> usize {
        self.lines.len()
    }
}

/// Whether a row of numbers names the columns, as pandas's `0,1,2` or an atlas's labels do: at
/// least three rising whole numbers, above a row that has fractions.
fn is_numbered_header(records: &Records, row: usize) -> bool {
    let cells = records.cells(row).take(records.extent(row)).skip_while(|cell| cell.is_empty());
    let labels: Option<Vec<u64>> = cells.map(|cell| cell.parse().ok()).collect();
    labels.is_some_and(|labels| labels.len() >= 3 && labels.is_sorted_by(|a, b| a < b))
        && row + 1 < records.len()
        && records.cells(row + 1).any(|cell| cell.contains(['.', ',']))
}

/// The row as names for data of `extent` columns, unless it is a title.
fn names(records: &Records, row: usize, extent: usize) -> Option<Vec<String>> {
    let cells = records.cells(row).take(records.extent(row)).skip_while(|&cell| cell == "#");
    let mut names: Vec<String> =
        cells.map(|cell| cell.trim_start_matches('#').trim().to_owned()).collect();
    // R leaves the column of row names out of the header.
    let counts_rows =
        |at: usize| row + at < records.len() && records.cell(row + at, 0) == at.to_string();
    if names.len() + 1 == extent && counts_rows(1) && counts_rows(2) {
        names.insert(0, String::new());
    }
    (extent..=records.width(row + 1)).contains(&names.len()).then_some(names)
}
