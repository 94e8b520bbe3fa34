//! A result table, read by column name. A table that is absent has no rows.

use std::cell::OnceCell;
use std::rc::Rc;

use orchestrator_tables::{Row, Table};

/// This holds the table and the name of the first column that was asked for and is absent.
///
/// A report with such a gap is refused as a whole, so no reader of a cell has to pass an error on.
pub type AbsentColumn = Rc<OnceCell<(String, String)>>;

pub struct Records {
    pub(super) table: Option<Table>,
    /// The release that wrote the table did not have these columns, so they have no values.
    pub(super) later_columns: &'static [&'static str],
    pub(super) absent: AbsentColumn,
}

#[derive(Clone, Copy)]
pub struct Record<'a> {
    records: &'a Records,
    table: &'a Table,
    row: Row<'a>,
}

impl Records {
    pub fn rows(&self) -> impl Iterator<Item = Record<'_>> {
        let rows =
            move |table| Table::rows(table).map(move |row| Record { records: self, table, row });
        self.table.iter().flat_map(rows)
    }

    /// The rows that have each of these values in its column.
    pub fn matching(&self, conditions: &[(&str, &str)]) -> Vec<Record<'_>> {
        let holds =
            |row: &Record| conditions.iter().all(|&(column, value)| row.text(column) == value);
        self.rows().filter(holds).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.rows().next().is_none()
    }
}

impl<'a> Record<'a> {
    fn find(&self, column: &str) -> Option<usize> {
        self.table.header().iter().position(|name| name == column)
    }

    pub fn has(&self, column: &str) -> bool {
        self.find(column).is_some()
    }

    /// The text is empty where the cell is `n/a`.
    pub fn text(&self, column: &str) -> &'a str {
        let Some(place) = self.find(column) else {
            if !self.records.later_columns.contains(&column) {
                self.records.absent.get_or_init(|| (self.table.name().into(), column.into()));
            }
            return "";
        };
        self.row.value(place).unwrap_or_default()
    }

    pub fn number(&self, column: &str) -> Option<f64> {
        self.text(column).parse().ok().filter(|number: &f64| number.is_finite())
    }

    /// Reads the columns `<name>_low` and `<name>_high`.
    pub fn interval(&self, name: &str) -> Option<[f64; 2]> {
        Some([self.number(&format!("{name}_low"))?, self.number(&format!("{name}_high"))?])
    }
}
