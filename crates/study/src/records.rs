//! The JSON files in which a site keeps its requests and its ledger. They outlast a power cut.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use orchestrator_task::Failure;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tempfile::NamedTempFile;

/// `None` if there is no such file.
pub fn read<T: DeserializeOwned>(path: &Path) -> Result<Option<T>, Failure> {
    match fs::read(path) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
        bytes => serde_json::from_slice(&bytes.map_err(at(path))?).map_err(|cause| {
            let remedy = "restore it from a backup, or install the release that wrote it";
            Failure::system(format!("{} cannot be read: {cause}; {remedy}", path.display()))
        }),
    }
}

/// Replaces the file in one step.
pub fn replace(path: &Path, value: &impl Serialize) -> Result<(), Failure> {
    write(path, value, |file| file.persist(path)).map_err(at(path))
}

/// Writes the file in one step, unless it exists. Returns whether it was written.
pub fn create(path: &Path, value: &impl Serialize) -> Result<bool, Failure> {
    match write(path, value, |file| file.persist_noclobber(path)) {
        Err(cause) if cause.kind() == ErrorKind::AlreadyExists => Ok(false),
        written => written.map(|()| true).map_err(at(path)),
    }
}

/// The paths in a folder, which may not exist yet.
pub fn list(folder: &Path) -> Result<Vec<PathBuf>, Failure> {
    match fs::read_dir(folder) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        entries => entries
            .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect())
            .map_err(at(folder)),
    }
}

pub fn at(path: &Path) -> impl Fn(io::Error) -> Failure {
    move |cause| Failure::system(format!("{}: {cause}", path.display()))
}

fn write(
    path: &Path,
    value: &impl Serialize,
    persist: impl FnOnce(NamedTempFile) -> Result<File, tempfile::PersistError>,
) -> io::Result<()> {
    let folder = path.parent().unwrap_or(Path::new("."));
    let mut file = NamedTempFile::new_in(folder)?;
    file.write_all(&serde_json::to_vec(value)?)?;
    file.as_file().sync_all()?;
    persist(file)?;
    File::open(folder)?.sync_all()
}
