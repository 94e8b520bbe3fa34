//! Figures and the HTML report, from a results folder alone.
//!
//! Nothing is estimated here: every score comes from a table in the folder, and a section whose
//! table is absent is left out. No per-subject prediction is read.

mod chart;
mod evaluation;
mod page;
mod records;
mod results;
mod section;
mod text;

use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {}", path.display())]
    Read { path: PathBuf, source: std::io::Error },
    #[error("{} is not the record of a run", path.display())]
    Run { path: PathBuf, source: serde_json::Error },
    #[error(transparent)]
    Table(#[from] orchestrator_tables::Error),
    #[error("cannot read the map {}", path.display())]
    Map { path: PathBuf, source: orchestrator_imaging::Error },
    #[error("cannot encode a brain map")]
    Picture(#[from] png::EncodingError),
    #[error("cannot lay out the report")]
    Layout(#[from] askama::Error),
    #[error("cannot write {}", path.display())]
    Write { path: PathBuf, source: std::io::Error },
}

/// Adds `report.html` to a results folder, with its figures in `figures/` and its tables, as
/// printed, in `tables/`.
pub fn write(folder: &Path) -> Result<(), Error> {
    let results = results::Results::read(folder)?;
    for (name, contents) in section::compose(&results)?.files()? {
        let path = folder.join(name);
        std::fs::create_dir_all(path.parent().unwrap_or(folder))
            .and_then(|()| std::fs::write(&path, contents))
            .map_err(|source| Error::Write { path, source })?;
    }
    Ok(())
}
