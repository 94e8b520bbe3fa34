//! Puts a demo's files into a folder without ever replacing one.
//!
//! A stamp, written first, says which demo the folder holds. Each file appears whole or not at
//! all, so an interrupted demo is finished by the next.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind, Write};
use std::num::NonZeroUsize;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

const STAMP: &str = ".orchestrator-demo";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{} was not written by a demo, so it is not replaced; choose another --dir", .0.display())]
    Foreign(PathBuf),
    #[error("{} holds the files of {found}, not of {wanted}; remove it, or choose another --dir", folder.display())]
    OtherDemo { folder: PathBuf, found: String, wanted: String },
    #[error("cannot write {}", path.display())]
    Unwritable { path: PathBuf, source: io::Error },
}

pub struct File {
    /// The path is relative to the folder.
    path: String,
    contents: Box<dyn Fn() -> Vec<u8> + Sync>,
}

impl File {
    pub fn new(path: String, contents: impl Fn() -> Vec<u8> + Sync + 'static) -> Self {
        Self { path, contents: Box::new(contents) }
    }
}

/// Writes the files that `folder` lacks, and counts them.
pub fn fill(
    folder: &Path,
    stamp: &str,
    files: &[File],
    threads: NonZeroUsize,
) -> Result<usize, Error> {
    claim(folder, stamp, files)?;
    let lacking: Vec<_> = files.iter().filter(|file| !exists(&folder.join(&file.path))).collect();
    let next = AtomicUsize::new(0);
    let work = || {
        while let Some(file) = lacking.get(next.fetch_add(1, Ordering::Relaxed)) {
            create(&folder.join(&file.path), &(file.contents)())?;
        }
        Ok(())
    };
    std::thread::scope(|scope| {
        let count = threads.get().min(lacking.len());
        let workers: Vec<_> = (0..count).map(|_| scope.spawn(work)).collect();
        workers.into_iter().try_for_each(|worker| {
            worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    })?;
    Ok(lacking.len())
}

fn claim(folder: &Path, stamp: &str, files: &[File]) -> Result<(), Error> {
    let stamp_file = folder.join(STAMP);
    if !exists(&stamp_file) {
        for path in files.iter().map(|file| folder.join(&file.path)) {
            let blocking = path.ancestors().skip(1).find(|parent| parent.is_file());
            if let Some(foreign) = blocking.or(exists(&path).then_some(&path)) {
                return Err(Error::Foreign(foreign.to_owned()));
            }
        }
        create(&stamp_file, stamp.as_bytes())?;
    }
    match fs::read_to_string(&stamp_file) {
        Ok(found) if found == stamp => Ok(()),
        Ok(found) => Err(Error::OtherDemo { folder: folder.into(), found, wanted: stamp.into() }),
        Err(_) => Err(Error::Foreign(stamp_file)),
    }
}

/// Returns a dangling link exists too.
fn exists(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

/// If another process is quicker, its file stays.
fn create(path: &Path, contents: &[u8]) -> Result<(), Error> {
    let create = || {
        let parent = path.parent().unwrap_or(path);
        fs::create_dir_all(parent)?;
        let as_umask_allows = Permissions::from_mode(0o666);
        let mut file = tempfile::Builder::new().permissions(as_umask_allows).tempfile_in(parent)?;
        file.write_all(contents)?;
        match file.persist_noclobber(path) {
            Err(failure) if failure.error.kind() != ErrorKind::AlreadyExists => Err(failure.error),
            _ => Ok(()),
        }
    };
    create().map_err(|source| Error::Unwritable { path: path.to_owned(), source })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fill_with_two(folder: &Path, stamp: &str) -> Result<usize, Error> {
        let files = ["a", "deep/b"].map(|path| File::new(path.into(), || b"ours".to_vec()));
        fill(folder, stamp, &files, NonZeroUsize::new(2).unwrap())
    }

    #[test]
    fn a_second_call_writes_only_what_is_lacking() {
        let scratch = tempfile::tempdir().unwrap();
        let folder = scratch.path();
        assert_eq!(fill_with_two(folder, "one").unwrap(), 2);
        fs::write(folder.join("a"), "edited").unwrap();
        fs::remove_file(folder.join("deep/b")).unwrap();
        assert!(matches!(fill_with_two(folder, "another"), Err(Error::OtherDemo { .. })));
        assert_eq!(fill_with_two(folder, "one").unwrap(), 1);
        assert_eq!(fs::read(folder.join("a")).unwrap(), b"edited");
        assert_eq!(fs::read(folder.join("deep/b")).unwrap(), b"ours");
    }

    #[test]
    fn a_file_in_the_way_stops_everything() {
        for name in ["a", "deep"] {
            let scratch = tempfile::tempdir().unwrap();
            let theirs = scratch.path().join(name);
            fs::write(&theirs, "theirs").unwrap();
            let refusal = fill_with_two(scratch.path(), "one");
            assert!(matches!(refusal, Err(Error::Foreign(path)) if path == theirs));
            assert_eq!(fs::read_dir(scratch.path()).unwrap().count(), 1);
        }
    }
}
