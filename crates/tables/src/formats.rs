//! Tells a file's format from its contents, and names the formats of tables that are not read.

use crate::records::Records;
use crate::{Error, Problem, spreadsheet, text};

/// This says how each format starts, and what to call it in a message.
const SIGNATURES: [(&[u8], &str); 12] = [
    (b"$FL2", "an SPSS data file"),
    (b"$FL3", "a compressed SPSS data file"),
    (b"<stata_dta>", "a Stata data file"),
    (b"\0\0\0\0\0\0\0\0\0\0\0\0\xc2\xea\x81\x60", "a SAS data file"),
    (b"HEADER RECORD*******LIB", "a SAS transport file"),
    (b"X\n\0\0\0", "an R data file"),
    (b"RDX", "an R data file"),
    (b"PAR1", "a Parquet file"),
    (b"ARROW1", "a Feather file"),
    (b"MATLAB ", "a MATLAB file"),
    (b"\x93NUMPY", "a NumPy array"),
    (b"\x89HDF", "an HDF5 file"),
];

/// Returns the name of the format that `bytes` are in, if it is one of those that are not read.
fn other_format(bytes: &[u8]) -> Option<&'static str> {
    let start = &bytes[..bytes.len().min(512)];
    if memchr::memmem::find(start, b"SPSS PORT FILE").is_some() {
        return Some("an SPSS portable file");
    }
    let &(signature, name) = SIGNATURES.iter().find(|(magic, _)| bytes.starts_with(magic))?;
    // A table of text may well start with a column called `PAR1`, but it holds no zero byte.
    (signature.starts_with(b"HEADER") || bytes.contains(&0)).then_some(name)
}

impl Records {
    /// The format is told from the contents, since extensions often lie.
    pub fn parse(name: &str, bytes: &[u8], sheet: Option<&str>) -> Result<Self, Error> {
        let bytes = &*crate::inflated(name, bytes)?;
        let records = if bytes.starts_with(b"PK\x03\x04") || bytes.starts_with(b"\xd0\xcf\x11\xe0")
        {
            spreadsheet::records(bytes, sheet).map_err(|problem| problem.at(name, None))?
        } else if let Some(format) = other_format(bytes) {
            return Err(Problem::OtherFormat(format).at(name, None));
        } else {
            text::records(name, &text::decode_lossy(name, bytes)?)?
        };
        if records.len() == 0 { Err(Problem::Empty.at(name, None)) } else { Ok(records) }
    }
}
