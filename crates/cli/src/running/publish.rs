//! Puts a run's files into a folder in place of an earlier run's.
//!
//! The new files are complete, in a hidden folder, before any old one is touched. A list in the
//! folder says which files are ours, and no other is ever replaced or removed.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use anyhow::Context;
use orchestrator_task::{Failure, PIECE_MARK};
use rustix::fs::{CWD, RenameFlags, renameat_with};

use super::Files;

const STAGE: &str = ".orchestrator-unfinished";
/// This file lists what an analysis and its report have put into a folder.
pub(super) const RESULTS_LIST: &str = ".orchestrator-results";

/// The paths are relative to the folder.
type Names = BTreeSet<PathBuf>;

/// Fails unless files can be written in `folder`, or it can be created. It leaves nothing behind,
/// and is called before the work, so that hours are not spent on results that have nowhere to go.
pub fn check_writable(folder: &Path) -> Result<(), Failure> {
    let existing = folder.ancestors().find(|path| path.symlink_metadata().is_ok());
    let existing = existing.unwrap_or(Path::new("."));
    if existing.is_file() {
        let file = existing.display();
        return Err(Failure::input(format!("{file} is a file; --out takes a folder")));
    }
    tempfile::tempfile_in(existing).map(drop).map_err(|cause| {
        let (folder, cause) = (folder.display(), cause.kind());
        Failure::input(format!("cannot write to {folder}: {cause}; choose another --out"))
    })
}

/// Replaces the files that an earlier call put in `folder`.
pub fn publish(files: &Files, folder: &Path) -> anyhow::Result<()> {
    replace(".orchestrator-files", files.clone(), folder, |_| Ok(()))
}

/// `list` names the file that lists the set, so that two sets can share a folder. `complete` may
/// add files to the folder that it is given.
pub(super) fn replace(
    list: &str,
    files: Files,
    folder: &Path,
    complete: impl FnOnce(&Path) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let writing = || format!("cannot write to {}", folder.display());
    fs::create_dir_all(folder).with_context(writing)?;
    let folder = &folder.canonicalize().with_context(writing)?;
    let _turn = take_turn(folder).with_context(writing)?;
    let stage = folder.join(STAGE);
    let publishing = || {
        write_stage(files, &stage).with_context(writing)?;
        complete(&stage)?;
        let (new, old) =
            (files_under(&stage)?, read_list(&folder.join(list)).with_context(writing)?);
        if let Some(foreign) = new
            .difference(&old)
            .map(|name| folder.join(name))
            .find(|path| path.symlink_metadata().is_ok())
        {
            let message = format!(
                "{} was not written by orchestrator, so it is not replaced; move it, or choose another --out",
                foreign.display()
            );
            return Err(Failure::input(message).into());
        }
        write_list(&stage.join(list), &new).with_context(writing)?;
        if !holds_only(folder, &old, list) || swap(folder, &stage).is_err() {
            move_in(folder, &stage, list, &old, &new).with_context(writing)?;
        }
        Ok(())
    };
    let outcome = publishing();
    let _ = fs::remove_dir_all(&stage);
    outcome
}

/// Adds `files` to those that `list` names, in the place of any that `is_outdated` accepts.
pub(super) fn amend(
    list: &str,
    files: &[(String, Vec<u8>)],
    folder: &Path,
    is_outdated: impl Fn(&Path) -> bool,
) -> anyhow::Result<()> {
    let amending = || {
        let (_turn, list) = (take_turn(folder)?, folder.join(list));
        let (old, new): (Names, Names) =
            (read_list(&list)?, files.iter().map(|file| file.0.as_str().into()).collect());
        // The list comes first, so that a kill leaves no file that a later run would take for the user's.
        write_list(&list, &(&old | &new))?;
        write_files(files, folder)?;
        let (outdated, kept): (Names, Names) =
            (&old - &new).into_iter().partition(|name| is_outdated(name));
        outdated.iter().try_for_each(|name| unless_absent(fs::remove_file(folder.join(name))))?;
        write_list(&list, &(&kept | &new))
    };
    amending().with_context(|| format!("cannot write to {}", folder.display()))
}

/// Writes files whose paths are relative to `folder`.
pub(super) fn write_files(files: &[(String, Vec<u8>)], folder: &Path) -> io::Result<()> {
    files.iter().try_for_each(|(name, contents)| {
        let path = folder.join(name);
        fs::create_dir_all(path.parent().unwrap_or(folder))?;
        fs::write(path, contents)
    })
}

/// Keeps two processes from filling one folder at once, where the file system can lock.
fn take_turn(folder: &Path) -> io::Result<File> {
    loop {
        let turn = File::open(folder)?;
        // Whoever had the turn may have swapped the folder for another.
        if turn.lock().is_err() || turn.metadata()?.ino() == folder.metadata()?.ino() {
            return Ok(turn);
        }
    }
}

/// Each file is let go once it is written, since a large one is mapped into memory.
fn write_stage(files: Files, stage: &Path) -> io::Result<()> {
    unless_absent(fs::remove_dir_all(stage))?;
    fs::create_dir(stage)?;
    for (name, contents) in files {
        let (name, is_piece) =
            name.split_once(PIECE_MARK).map_or((&*name, false), |at| (at.0, true));
        if !stays_inside(name.as_ref()) {
            return Err(io::Error::other(format!("the run returned a file named {name:?}")));
        }
        let path = stage.join(name);
        fs::create_dir_all(path.parent().unwrap_or(stage))?;
        // Names that differ only in case are one file on some systems.
        let mut file = File::options().append(true).create_new(!is_piece).open(path)?;
        io::Write::write_all(&mut file, &contents)?;
    }
    Ok(())
}

/// Returns whether the folder can be exchanged whole, with no loss to anyone.
fn holds_only(folder: &Path, ours: &Names, list: &str) -> bool {
    let is_ours =
        |name: &PathBuf| ours.contains(name) || name == Path::new(list) || name.starts_with(STAGE);
    std::env::current_dir().is_ok_and(|current| !current.starts_with(folder))
        && files_under(folder).is_ok_and(|names| names.iter().all(is_ours))
}

/// Exchanges the two folders in one atomic step. It fails, changing nothing, on a mount point and
/// on NFS.
fn swap(folder: &Path, stage: &Path) -> io::Result<()> {
    let metadata = folder.metadata()?;
    std::os::unix::fs::chown(stage, Some(metadata.uid()), Some(metadata.gid()))?;
    fs::set_permissions(stage, metadata.permissions())?;
    let beside = folder.with_added_extension(&STAGE[1..]);
    unless_absent(fs::remove_dir_all(&beside))?;
    fs::rename(stage, &beside)?;
    match renameat_with(CWD, &beside, CWD, folder, RenameFlags::EXCHANGE) {
        Ok(()) => drop(fs::remove_dir_all(&beside)),
        Err(cause) => return fs::rename(&beside, stage).and(Err(cause.into())),
    }
    Ok(())
}

/// Moves the files in one by one. All the old go first, so that even a kill never leaves a mixture
/// of two runs.
fn move_in(folder: &Path, stage: &Path, list: &str, old: &Names, new: &Names) -> io::Result<()> {
    let both = stage.join(STAGE);
    write_list(&both, &(old | new))?;
    fs::rename(both, folder.join(list))?;
    for name in old {
        unless_absent(fs::remove_file(folder.join(name)))?;
        for parent in name.ancestors().skip(1).filter(|parent| stays_inside(parent)) {
            // Only an empty folder can be removed so.
            let _ = fs::remove_dir(folder.join(parent));
        }
    }
    for name in new.iter().map(PathBuf::as_path).chain([Path::new(list)]) {
        let path = folder.join(name);
        fs::create_dir_all(path.parent().unwrap_or(folder))?;
        fs::rename(stage.join(name), path)?;
    }
    Ok(())
}

fn files_under(root: &Path) -> io::Result<Names> {
    let (mut names, mut folders) = (Names::new(), vec![PathBuf::new()]);
    while let Some(folder) = folders.pop() {
        for child in fs::read_dir(root.join(&folder))? {
            let child = child?;
            let name = folder.join(child.file_name());
            if child.file_type()?.is_dir() {
                folders.push(name);
            } else {
                names.insert(name);
            }
        }
    }
    Ok(names)
}

fn read_list(path: &Path) -> io::Result<Names> {
    let text = unless_absent(fs::read(path))?;
    // If it is unreadable, no file counts as ours.
    let names: Names = serde_json::from_slice(&text).unwrap_or_default();
    Ok(names.into_iter().filter(|name| stays_inside(name)).collect())
}

fn write_list(path: &Path, names: &Names) -> io::Result<()> {
    fs::write(path, serde_json::to_vec_pretty(names)?)
}

fn stays_inside(name: &Path) -> bool {
    name.file_name().is_some() && name.components().all(|part| matches!(part, Component::Normal(_)))
}

fn unless_absent<T: Default>(result: io::Result<T>) -> io::Result<T> {
    result.or_else(
        |cause| if cause.kind() == ErrorKind::NotFound { Ok(T::default()) } else { Err(cause) },
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn files(names: &[&str], contents: &'static str) -> Files {
        names.iter().map(|name| (name.to_string(), contents.into())).collect()
    }

    /// Returns `name=contents` for each visible file.
    fn seen(folder: &Path) -> Vec<String> {
        let names = files_under(folder)
            .unwrap()
            .into_iter()
            .filter(|name| !name.starts_with(".orchestrator-files"));
        names
            .map(|name| {
                format!("{}={}", name.display(), fs::read_to_string(folder.join(&name)).unwrap())
            })
            .collect()
    }

    #[test]
    fn stale_files_go_and_the_users_stay() {
        let scratch = tempfile::tempdir().unwrap();
        let folder = scratch.path().join("results");
        publish(&files(&["a", "old/b"], "1"), &folder).unwrap();
        publish(&files(&["a", "deep/c", "gone/d"], "2"), &folder).unwrap();
        assert_eq!(seen(&folder), ["a=2", "deep/c=2", "gone/d=2"]);

        fs::write(folder.join("deep/notes"), "mine").unwrap();
        publish(&files(&["a"], "3"), &folder).unwrap();
        assert_eq!(seen(&folder), ["a=3", "deep/notes=mine"]);
        assert!(!folder.join("gone").exists());
        assert_eq!(fs::read_dir(scratch.path()).unwrap().count(), 1);
    }

    #[test]
    fn a_failure_leaves_everything_as_it_was() {
        let scratch = tempfile::tempdir().unwrap();
        let folder = scratch.path().join("results");
        publish(&files(&["a"], "1"), &folder).unwrap();
        fs::write(folder.join("notes"), "mine").unwrap();
        assert!(
            replace(".orchestrator-files", files(&["a"], "2"), &folder, |_| anyhow::bail!("no"))
                .is_err()
        );
        for name in ["notes", "../outside", scratch.path().join("outside").to_str().unwrap()] {
            assert!(publish(&files(&["a", name], "2"), &folder).is_err());
        }
        assert_eq!(seen(&folder), ["a=1", "notes=mine"]);
        assert_eq!(fs::read_dir(scratch.path()).unwrap().count(), 1);
    }
}
