//! Reads files and streams, up to a limit on their size.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::{Error, Problem};

/// A table may take at most this many bytes, on disk or inflated.
pub const MAX_BYTES: u64 = 2 << 30;

pub(crate) fn read_file(path: &Path) -> Result<(String, Vec<u8>), Error> {
    let name = path.display().to_string();
    let unreadable = |cause| Problem::Unreadable(cause).at(&name, None);
    let file = File::open(path).map_err(unreadable)?;
    if file.metadata().map_err(unreadable)?.len() > MAX_BYTES {
        return Err(Problem::TooLarge.at(&name, None));
    }
    let bytes = read_bounded(&name, file)?;
    Ok((name, bytes))
}

pub(crate) fn read_bounded(name: &str, reader: impl Read) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    match reader.take(MAX_BYTES + 1).read_to_end(&mut bytes) {
        Ok(size) if size as u64 > MAX_BYTES => Err(Problem::TooLarge.at(name, None)),
        Ok(_) => Ok(bytes),
        Err(cause) => Err(Problem::Unreadable(cause).at(name, None)),
    }
}
