//! Reads a table that holds only numbers, such as time series or motion parameters.

use std::collections::HashSet;

use crate::number::{Notation, Reading};
use crate::records::{Records, is_spreadsheet_error};
use crate::{Error, Problem, Table, casefold, is_missing};

/// This says what pandas, R, AFNI and people call a column that says which row this is.
const ROW_COUNTERS: [&str; 19] = [
    "#",
    "x",
    "x.1",
    "t",
    "index",
    "level_0",
    "row",
    "no",
    "no.",
    "nr",
    "sub-brick",
    "time",
    "timepoint",
    "seconds",
    "tr",
    "volume",
    "vol",
    "frame",
    "scan",
];
/// This says what they call a column that says whose row or which region this is.
const ROW_KEYS: [&str; 14] = [
    "file",
    "name",
    "id",
    "subject",
    "sub",
    "participant_id",
    "session",
    "run",
    "roi",
    "region",
    "label",
    "node",
    "parcel",
    "row.names",
];

/// This holds numbers by rows, without the header and the columns that their spelling shows to be
/// no data.
///
/// A first row or column of plain numbers may still be labels. Only the caller can tell, as it
/// knows what the numbers stand for.
#[derive(Clone, Debug, PartialEq)]
pub struct Matrix {
    /// This is the header, if there is one, without the `#` that AFNI puts before each name.
    pub names: Option<Vec<String>>,
    /// This is the last of the columns that stand before the data, if there is one.
    pub row_names: Option<Vec<String>>,
    pub columns: usize,
    /// The values lie row after row. A missing cell is NaN, and a cell may be infinite.
    pub values: Vec<f64>,
    /// This is the line of each row.
    pub lines: Vec<usize>,
    /// This says how many wholly empty columns without a name were left out before and after the
    /// data.
    pub empty_ends: [usize; 2],
}

impl Matrix {
    /// `name` stands for the file in messages.
    pub fn parse(name: &str, bytes: &[u8]) -> Result<Self, Error> {
        let records = Records::parse(name, bytes, None)?;
        let first = first_data_row(&records).ok_or(Problem::Empty.at(name, None))?;
        let rows = (first..records.len()).filter(|&row| !records.is_comment(row)).collect();
        let mut body = Body { records: &records, rows };
        let mut names = body.take_header();
        let width = body.width();
        let end = names.as_ref().map_or_else(|| body.extent(), Vec::len);
        for &row in &body.rows {
            records.check_width(name, row, end, body.rows[0])?;
        }

        let heading = |column: usize| names.as_ref().map(|names| names[column].as_str());
        let is_empty = |&column: &usize| names.is_none() && body.column(column).all(str::is_empty);
        let margin = (0..end).take_while(is_empty).count();
        let is_leading = |&column: &usize| body.is_before_data(column, heading(column));
        let start = margin + (margin..end.saturating_sub(1)).take_while(is_leading).count();
        let is_kept: Vec<bool> = (0..end)
            .map(|at| at >= start && !heading(at).is_some_and(|name| body.is_about_rows(at, name)))
            .collect();
        let columns = is_kept.iter().filter(|&&kept| kept).count();
        if columns == 0 {
            return Err(Problem::Empty.at(name, None));
        }
        let empty_ends = if names.is_none() { [margin, width.saturating_sub(end)] } else { [0; 2] };
        let row_names =
            (start > margin).then(|| body.column(start - 1).map(str::to_owned).collect());
        if let Some(names) = &mut names {
            let mut is_kept = is_kept.iter();
            names.retain(|_| is_kept.next() == Some(&true));
        }

        let notation = Notation::of(&records, &body.rows);
        let mut values = Vec::with_capacity(body.rows.len() * columns);
        for &row in &body.rows {
            let cells = records.cells(row).enumerate().zip(&is_kept);
            for ((column, cell), _) in cells.filter(|(_, kept)| **kept) {
                values.push(match cell {
                    cell if is_missing(cell) => f64::NAN,
                    cell => notation.read(cell, column).or_else(|why| {
                        let column = (column + 1).to_string();
                        let fault = || why.problem(column, cell).at(name, records.line(row));
                        infinity(cell).ok_or_else(fault)
                    })?,
                });
            }
        }
        let lines = body.rows.iter().map(|&row| records.line(row)).collect();
        Ok(Self { names, row_names, columns, values, lines, empty_ends })
    }

    pub fn rows(&self) -> usize {
        self.lines.len()
    }
}

fn infinity(cell: &str) -> Option<f64> {
    cell.parse().ok().filter(|value: &f64| value.is_infinite())
}

fn is_text(cell: &str) -> bool {
    !is_missing(cell)
        && !is_spreadsheet_error(cell)
        && Reading::of(cell) == Reading::Text
        && infinity(cell).is_none()
}

/// Tells whether the cells are whole numbers, each different from the others.
fn are_labels<'a>(mut cells: impl Iterator<Item = &'a str>) -> bool {
    let mut seen = HashSet::new();
    cells.all(|cell| cell.parse().is_ok_and(|n: f64| n.fract() == 0.0 && seen.insert(n as i64)))
}

/// A row with a stray word among numbers is data with a fault, never a title to skip.
fn first_data_row(records: &Records) -> Option<usize> {
    let (width, _) = records.usual_width();
    let is_data = |row: usize| {
        let filled = records.filled(row);
        let numbers = filled - records.cells(row).filter(|cell| is_text(cell)).count();
        let is_gappy = numbers == filled && records.width(row) == width;
        !records.is_comment(row) && (is_gappy || 2 * numbers >= filled.max(width.min(4)))
    };
    let first = (0..records.len()).find(|&row| is_data(row))?;
    // Between a header and the numbers, a row may hold its name and nothing else.
    let is_blanked = |&row: &usize| {
        !records.is_comment(row) && records.width(row) == width && 2 * records.filled(row) < width
    };
    let blanked = (0..first).rev().take_while(is_blanked).count();
    let has_header = (first - blanked)
        .checked_sub(1)
        .is_some_and(|row| records.extent(row) + 1 >= width && is_text(records.cell(first, 0)));
    Some(if has_header { first - blanked } else { first })
}

/// These are the rows of data, of which there is at least one.
struct Body<'a> {
    records: &'a Records,
    rows: Vec<usize>,
}

impl<'a> Body<'a> {
    fn column(&self, column: usize) -> impl Iterator<Item = &'a str> {
        self.rows.iter().map(move |&row| self.records.cell(row, column))
    }

    /// The first row may be a header that is one cell short, so the second sets the width.
    fn width(&self) -> usize {
        self.records.width(self.rows[1.min(self.rows.len() - 1)])
    }

    /// Returns the width without the columns at the end that are empty throughout.
    fn extent(&self) -> usize {
        let width = self.width();
        let usual = self.rows.iter().filter(|&&row| self.records.width(row) == width);
        usual.map(|&row| self.records.extent(row)).max().unwrap_or(0)
    }

    /// Tells whether nearly every number in a column is above the one before. Runs that were joined
    /// start their count again.
    fn rises(&self, column: usize) -> bool {
        let numbers: Option<Vec<f64>> =
            self.column(column).map(|cell| cell.replace(',', ".").parse().ok()).collect();
        numbers.is_some_and(|numbers| {
            10 * numbers.windows(2).filter(|pair| pair[0] >= pair[1]).count() < numbers.len()
        })
    }

    fn is_constant(&self, column: usize) -> bool {
        self.column(column).all(|cell| cell == self.records.cell(self.rows[0], column))
    }

    fn is_words(&self, column: usize) -> bool {
        self.column(column).all(|cell| is_text(cell) || is_missing(cell))
            && self.column(column).any(is_text)
    }

    /// Returns the names of all columns, from the line above the rows or from the first of them.
    fn take_header(&mut self) -> Option<Vec<String>> {
        let first = self.rows[0];
        if self.rows.len() > 1 {
            let below = Body { records: self.records, rows: self.rows[1..].to_vec() };
            if below.is_under_labels(first)
                && let Some(names) = below.names(first)
            {
                *self = below;
                return Some(names);
            }
        }
        self.names(first.checked_sub(1)?)
    }

    /// Tells whether a row of whole numbers above these rows has a cell, or lacks one, that makes
    /// it a header: `,0,1,2` as pandas writes it, `time,1,2,3`, `1,2,3,time`, or R's row that is
    /// one cell short.
    fn is_under_labels(&self, row: usize) -> bool {
        let cells = || self.records.cells(row).take(self.records.extent(row));
        if self.records.width(row) + 1 == self.extent() {
            return are_labels(cells()) && (self.is_words(0) || are_labels(self.column(0)));
        }
        let corner = cells().take_while(|cell| cell.is_empty() || is_text(cell)).count();
        let labels = || cells().skip(corner).take_while(|cell| !is_text(cell));
        let end = corner + labels().count();
        let mut after = cells().enumerate().skip(end);
        if end < corner + 2
            || !are_labels(labels())
            || !after.all(|(column, name)| self.is_about_rows(column, name))
        {
            return false;
        }
        let Some(last) = corner.checked_sub(1) else { return end < self.records.extent(row) };
        match self.records.cell(row, last) {
            // A symmetric matrix of counts with an empty diagonal begins just so.
            "" if labels().eq(self.column(last)) => false,
            "" => self.is_words(last) || self.rises(last),
            _ => self.rises(last) || are_labels(self.column(last)),
        }
    }

    /// Returns a row as the names of these rows' columns, unless it is a title.
    fn names(&self, row: usize) -> Option<Vec<String>> {
        let cells = self.records.cells(row).take(self.records.extent(row));
        let mut names: Vec<String> = (cells.skip_while(|&cell| cell == "#"))
            .map(|cell| cell.trim_start_matches('#').trim().to_owned())
            .collect();
        // R leaves the column of row names out of the header.
        let extent = self.extent();
        if names.len() + 1 == extent && (self.is_words(0) || are_labels(self.column(0))) {
            names.insert(0, String::new());
        }
        (extent..=self.width()).contains(&names.len()).then_some(names)
    }

    /// Tells whether a column at the left edge holds the rows' names or numbers.
    fn is_before_data(&self, column: usize, heading: Option<&str>) -> bool {
        match heading {
            Some(name) if Table::is_unnamed(name) || self.is_about_rows(column, name) => true,
            // One word throughout, such as `None`, may stand for a region without a signal.
            Some(_) => self.is_words(column) && !self.is_constant(column),
            None => self.is_words(column),
        }
    }

    /// Tells whether both its name and its cells show that a column describes the rows.
    fn is_about_rows(&self, column: usize, name: &str) -> bool {
        let name = casefold(name);
        if ROW_KEYS.contains(&&*name) {
            let is_whole = |cell: &str| cell.parse::<u64>().is_ok();
            self.is_words(column) || self.column(column).all(is_whole)
        } else {
            (ROW_COUNTERS.contains(&&*name) || name.starts_with("unnamed: "))
                && (self.is_words(column) || self.rises(column))
        }
    }
}
