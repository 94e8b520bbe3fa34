//! This module holds the tables that are being written. A table that gets no row gets no file.

use bytes::Bytes;
use indexmap::IndexMap;
use orchestrator_learn::stats::{Interval, Test};
use orchestrator_tables::Writer;

/// This is a table's path in the results folder, and its column names with spaces between them.
pub struct Sheet(pub &'static str, pub &'static str);

#[derive(Default)]
pub struct Sheets(IndexMap<&'static str, Writer>);

impl Sheets {
    /// Returns a table, so that a row can be written to it.
    pub fn open(&mut self, &Sheet(path, columns): &Sheet) -> &mut Writer {
        self.0.entry(path).or_insert_with(|| Writer::new(columns.split_whitespace()))
    }

    pub fn finish(self) -> Vec<(String, Bytes)> {
        self.0.into_iter().map(|(path, table)| (path.to_owned(), table.finish().into())).collect()
    }
}

/// This writes values that take several cells.
pub trait Cells {
    fn interval(&mut self, interval: Option<Interval>) -> &mut Self;
    /// Writes the statistic, its degrees of freedom and its p-value.
    fn test(&mut self, test: Option<Test>) -> &mut Self;
    fn numbers(&mut self, numbers: impl IntoIterator<Item = Option<f64>>) -> &mut Self;
}

impl Cells for Writer {
    fn interval(&mut self, interval: Option<Interval>) -> &mut Self {
        self.numbers([interval.map(|i| i.low), interval.map(|i| i.high)])
    }

    fn test(&mut self, test: Option<Test>) -> &mut Self {
        self.numbers([test.map(|t| t.statistic), test.map(|t| t.df), test.map(|t| t.p_value)])
    }

    fn numbers(&mut self, numbers: impl IntoIterator<Item = Option<f64>>) -> &mut Self {
        numbers.into_iter().fold(self, |row, number| row.cell(number))
    }
}
