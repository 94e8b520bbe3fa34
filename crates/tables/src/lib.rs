//! Reads tables as people save them, and writes result tables. No other crate parses or writes a
//! table. Start at [`Table::parse`] and [`Writer`].
//!
//! A [`Table`] has a header and a [`Matrix`] holds only numbers. Both come from text with any usual
//! separator, gzipped or not, or from a spreadsheet, and both know the line of every row.

mod bounded;
mod codes;
mod error;
mod formats;
mod gzip;
mod matrix;
mod names;
mod number;
mod records;
mod spreadsheet;
mod table;
mod text;
mod writer;

pub use bounded::MAX_BYTES;
pub use codes::{FILL, is_code};
pub use error::{Error, Problem};
pub use gzip::{Gunzip, inflated};
pub use matrix::Matrix;
pub use names::{casefold, casefold_code, counted, file_name, nearest, quote_some};
pub use number::is_missing;
pub use table::{Row, Table};
pub use text::{decode, decode_lossy};
pub use writer::{Field, Writer, format_number};

#[cfg(test)]
mod tests;
