//! Says why a table cannot be read.

use std::fmt;

/// This is a problem, and where it is.
#[derive(Debug, thiserror::Error)]
pub struct Error {
    pub file: String,
    pub line: Option<usize>,
    pub problem: Problem,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(f, "{}:{line}: {}", self.file, self.problem),
            None => write!(f, "{}: {}", self.file, self.problem),
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Problem {
    #[error("cannot be read: {0}")]
    Unreadable(std::io::Error),
    #[error("is larger than the limit of 2 GiB; save wide features as a .npy array")]
    TooLarge,
    #[error("the encoding is neither UTF-8 nor UTF-16 with a byte-order mark; save it as UTF-8")]
    Encoding,
    #[error("is {0}, not a table of text or a spreadsheet; export the table as CSV")]
    OtherFormat(&'static str),
    #[error(
        "has cells that are merged over several rows, which cannot be read from an .ods file; save it as .xlsx"
    )]
    MergedCells,
    #[error(
        "column {column} holds `{text}`, in which a character was lost because the file's encoding is not UTF-8; save it as UTF-8"
    )]
    Damaged { column: String, text: String },
    #[error(
        "column {column} holds `{text}`, which a spreadsheet writes for a formula that failed; correct the cell, or mark it as missing with `n/a`"
    )]
    FailedFormula { column: String, text: String },
    #[error(
        "column {column} holds a formula that was never calculated; open the workbook in a spreadsheet program and save it"
    )]
    Uncalculated { column: String },
    #[error("is not a readable spreadsheet ({0}); save it as .xlsx or CSV")]
    Spreadsheet(String),
    #[error("has several sheets ({0}); name one with `sheet`, or save it alone")]
    SeveralSheets(String),
    #[error("has no sheet `{name}`; its sheets are {sheets}")]
    NoSheet { name: String, sheets: String },
    #[error("holds no rows of data")]
    Empty,
    #[error("a quotation mark opens a cell and is never closed; close or remove it")]
    OpenQuote,
    #[error(
        "this row has {found} cells, but line {reference} has {expected}; give every row all its cells, quote any cell that holds the separator, and remove notes"
    )]
    Ragged { found: usize, expected: usize, reference: usize },
    #[error("there is no column `{name}`; {hint}")]
    NoColumn { name: String, hint: String },
    #[error("columns {first} and {second} are both called `{name}`; rename or remove one")]
    RepeatedColumn { name: String, first: usize, second: usize },
    #[error(
        "column {column} holds `{text}` where a number is needed; correct it, or mark it as missing with `n/a`"
    )]
    NotANumber { column: String, text: String },
    #[error(
        "in column {column}, the mark in `{text}` may set off decimals or thousands; save the file with decimal points and no thousands separator"
    )]
    AmbiguousNumber { column: String, text: String },
}

impl Problem {
    pub(crate) fn at(self, file: &str, line: impl Into<Option<usize>>) -> Error {
        Error { file: file.to_owned(), line: line.into(), problem: self }
    }
}
