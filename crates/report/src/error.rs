//! Why a folder gives no report.

use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{} has no run.json; name the folder that `submit` or `results` wrote", path.display())]
    NoResults { path: PathBuf },
    #[error("cannot read {}", path.display())]
    Read { path: PathBuf, source: std::io::Error },
    #[error("{} is not the record of a run", path.display())]
    Run { path: PathBuf, source: serde_json::Error },
    #[error("{} was written by orchestrator {version}, and holds {what} that this release does not know; install that release", path.display())]
    Newer { path: PathBuf, version: String, what: String },
    #[error(transparent)]
    Table(#[from] orchestrator_tables::Error),
    #[error("{table} has no column `{column}`; restore the file, or submit the workflow again")]
    Column { table: String, column: String },
    #[error("cannot read the map {}", path.display())]
    Map { path: PathBuf, source: orchestrator_imaging::Error },
    #[error("cannot lay out the report")]
    Layout(#[from] askama::Error),
}
