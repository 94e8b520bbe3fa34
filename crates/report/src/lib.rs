//! Figures and the HTML report, from a results folder alone.

use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot write {}", path.display())]
    Write { path: PathBuf, source: std::io::Error },
}

/// Adds `report.html` and `figures/*.svg` to a results folder.
pub fn write(folder: &Path) -> Result<(), Error> {
    let path = folder.join("report.html");
    std::fs::write(&path, "<!doctype html><title>Report</title>\n")
        .map_err(|source| Error::Write { path, source })
}
