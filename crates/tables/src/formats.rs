//! Formats in which people keep tables, and which this reader does not read.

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
pub(crate) fn other_format(bytes: &[u8]) -> Option<&'static str> {
    let start = &bytes[..bytes.len().min(512)];
    if memchr::memmem::find(start, b"SPSS PORT FILE").is_some() {
        return Some("an SPSS portable file");
    }
    let &(signature, name) = SIGNATURES.iter().find(|(magic, _)| bytes.starts_with(magic))?;
    // A table of text may well start with a column called `PAR1`, but it holds no zero byte.
    (signature.starts_with(b"HEADER") || bytes.contains(&0)).then_some(name)
}
