//! Each error says what went wrong with a store, and what to do about it.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use orchestrator_task::{Digest, Failure};

use crate::Role;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "the store {folder} is in use by {holder}; wait for it to end, or choose another --store"
    )]
    InUse { folder: PathBuf, holder: String },
    #[error(
        "cannot lock the store {folder}: {cause}. NFS and Lustre lock only when mounted for it; \
         put --store on a local disk"
    )]
    Unlockable { folder: PathBuf, cause: io::Error },
    #[error(
        "the store {folder} has the format `{found}`, which this release cannot read; use the \
         release that wrote it, or choose another --store"
    )]
    Format { folder: PathBuf, found: String },
    #[error("the store {folder} is {found}'s, not {wanted}'s; choose another --store")]
    Role { folder: PathBuf, found: Role, wanted: Role },
    #[error(
        "the disk is full at {path}: {cause}. Free some space, or shrink the store with \
         `orchestrator cache --evict-to SIZE`; finished work is kept"
    )]
    Full { path: PathBuf, cause: io::Error },
    #[error("cannot use {path}: {cause}")]
    Io { path: PathBuf, cause: io::Error },
    #[error(
        "the index {path} is damaged: {cause}. Stop the process that uses it and delete it, which \
         loses only cached work"
    )]
    Index { path: PathBuf, cause: String },
    #[error(
        "the index {path} is damaged: {cause}. In a store of format 1 it holds the only record of \
         the runs, so restore it from a backup. Deleting it loses the runs and their numbers, but \
         no identity"
    )]
    Migration { path: PathBuf, cause: String },
    #[error("the bytes received for artifact {0} do not have that hash")]
    Mismatch(Digest),
}

impl Error {
    /// Returns the function to give to `map_err` after an operation at `path`.
    pub fn at(path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| match cause.kind() {
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge => {
                Self::Full { path: path.to_owned(), cause }
            }
            _ => Self::Io { path: path.to_owned(), cause },
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error {
            Error::Format { .. } | Error::Role { .. } => Failure::input(error),
            _ => Failure::system(error),
        }
    }
}

/// Turns "no such file" into `None`, since another process may remove a file at any time. When
/// that process is on another NFS client, the error is a stale handle.
pub(crate) fn if_present<T>(result: io::Result<T>, path: &Path) -> crate::Result<Option<T>> {
    match result {
        Err(cause)
            if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::StaleNetworkFileHandle) =>
        {
            Ok(None)
        }
        other => other.map(Some).map_err(Error::at(path)),
    }
}
