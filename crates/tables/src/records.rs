//! Holds the rows of a file, before any of them is taken for a header.

use std::collections::HashSet;

use crate::{Error, Problem};

/// This says how many rows are looked at to find the separator and the header.
pub(crate) const SAMPLE: usize = 60;

/// These are rows of cells, without the empty rows. All text is in one buffer, as tables can be
/// wide.
#[derive(Clone, Debug, Default)]
pub(crate) struct Records {
    text: String,
    cell_ends: Vec<usize>,
    /// Each row has its line here, and the index of the cell after its last.
    rows: Vec<(usize, usize)>,
    pub semicolons: bool,
    /// For a workbook that has true numbers, this holds those of its text cells that could be
    /// either of two numbers, such as `1.234`. Any other cell of that form is a true number, and is
    /// not guessed.
    pub doubtful_texts: Option<HashSet<String>>,
}

/// Returns what a spreadsheet writes for a number that it cannot compute, such as `#DIV/0!`.
pub(crate) fn is_spreadsheet_error(cell: &str) -> bool {
    let name = cell.strip_prefix('#').and_then(|rest| rest.strip_suffix(['!', '?']));
    name.is_some_and(|name| !name.contains(|c: char| c.is_lowercase() || c == ' '))
}

impl Records {
    /// Adds a row, unless all its cells are empty.
    pub fn push<S: AsRef<str>>(&mut self, line: usize, cells: impl IntoIterator<Item = S>) {
        let (text_before, cells_before) = (self.text.len(), self.cell_ends.len());
        for cell in cells {
            self.text.push_str(cell.as_ref());
            self.cell_ends.push(self.text.len());
        }
        if self.text.len() == text_before {
            self.cell_ends.truncate(cells_before);
        } else {
            self.rows.push((line, self.cell_ends.len()));
        }
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn line(&self, row: usize) -> usize {
        self.rows[row].0
    }

    fn first_cell(&self, row: usize) -> usize {
        row.checked_sub(1).map_or(0, |above| self.rows[above].1)
    }

    pub fn width(&self, row: usize) -> usize {
        self.rows[row].1 - self.first_cell(row)
    }

    /// Returns the width without the empty cells at the end.
    pub fn extent(&self, row: usize) -> usize {
        (1..=self.width(row)).rfind(|&end| !self.cell(row, end - 1).is_empty()).unwrap_or(0)
    }

    /// A cell is empty beyond the end of the row.
    pub fn cell(&self, row: usize, column: usize) -> &str {
        let index = self.first_cell(row) + column;
        if index >= self.rows[row].1 {
            return "";
        }
        let start = index.checked_sub(1).map_or(0, |before| self.cell_ends[before]);
        &self.text[start..self.cell_ends[index]]
    }

    pub fn cells(&self, row: usize) -> impl Iterator<Item = &str> {
        let first = self.first_cell(row);
        let mut start = first.checked_sub(1).map_or(0, |before| self.cell_ends[before]);
        let ends = self.cell_ends[first..self.rows[row].1].iter();
        ends.map(move |&end| &self.text[std::mem::replace(&mut start, end)..end])
    }

    pub fn filled(&self, row: usize) -> usize {
        self.cells(row).filter(|cell| !cell.is_empty()).count()
    }

    pub fn has_commas(&self) -> bool {
        memchr::memchr(b',', self.text.as_bytes()).is_some()
    }

    /// Returns the commonest width among the first rows (the later one of a tie), and how many have
    /// it.
    pub fn usual_width(&self) -> (usize, usize) {
        let widths: Vec<usize> = (0..self.len().min(SAMPLE)).map(|row| self.width(row)).collect();
        let count = |width| widths.iter().filter(|&&other| other == width).count();
        widths
            .iter()
            .map(|&width| (width, count(width)))
            .max_by_key(|pair| pair.1)
            .unwrap_or((0, 0))
    }

    /// Refuses a row that is cut short or has something beyond `expected` cells. Padding a short
    /// row would turn a truncated file or a lost separator into wrong values.
    pub fn check_width(
        &self,
        name: &str,
        row: usize,
        expected: usize,
        reference: usize,
    ) -> Result<(), Error> {
        let found = self.width(row);
        if found >= expected && self.extent(row) <= expected {
            return Ok(());
        }
        let reference = self.line(reference);
        Err(Problem::Ragged { found, expected, reference }.at(name, self.line(row)))
    }
}
