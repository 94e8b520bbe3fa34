//! A store's folder records its format, whose it is, and which process holds it.

use std::fs::{self, DirEntry, File, Permissions, TryLockError};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use tempfile::NamedTempFile;

use crate::error::if_present;
use crate::{Error, Result, Role};

const FORMAT_FILE: &str = "format";

/// Returns whose store the folder is, or `None` if it is none yet.
pub fn role_of(folder: &Path) -> Result<Option<Role>> {
    let path = folder.join(FORMAT_FILE);
    let found = if_present(fs::read(&path), &path)?.unwrap_or_default();
    // A power cut can leave the file empty.
    if found.is_empty() {
        return Ok(None);
    }
    let found = String::from_utf8_lossy(&found);
    let role = [Role::Embedded, Role::Coordinator, Role::Worker]
        .into_iter()
        .find(|role| (1..=role.format()).any(|format| role.marker(format) == found));
    let unknown = || Error::Format { folder: folder.to_owned(), found: found.trim().to_owned() };
    role.map(Some).ok_or_else(unknown)
}

/// Creates the store, or checks that an existing one is for `role`.
pub(crate) fn prepare(folder: &Path, role: Role) -> Result<()> {
    match role_of(folder)? {
        Some(found) if found == role => Ok(()),
        Some(found) => Err(Error::Role { folder: folder.to_owned(), found, wanted: role }),
        None => {
            // It holds subjects' features, which belong neither to other users nor in a repository.
            let create = || {
                fs::create_dir_all(folder)?;
                if folder.read_dir()?.next().is_none() {
                    // A volume's root may be someone else's, and then its mode is their choice.
                    let _ = fs::set_permissions(folder, Permissions::from_mode(0o700));
                    fs::write(folder.join(".gitignore"), "*\n")?;
                }
                let mut marker = NamedTempFile::new_in(folder)?;
                marker.write_all(role.marker(role.format()).as_bytes())?;
                marker.persist(folder.join(FORMAT_FILE))?;
                Ok(())
            };
            create().map_err(Error::at(folder))
        }
    }
}

/// Marks the store as being in this release's format, so that earlier releases refuse it.
pub(crate) fn mark_current(folder: &Path, role: Role) -> Result<()> {
    write_private(&folder.join(FORMAT_FILE), role.marker(role.format()).as_bytes())
}

/// Takes the store until the returned file is closed, which even `kill -9` does.
pub(crate) fn hold(folder: &Path) -> Result<File> {
    let path = folder.join("holder");
    let mut file =
        File::options().append(true).create(true).open(&path).map_err(Error::at(&path))?;
    file.try_lock().map_err(|refusal| explain(refusal, folder, &path))?;
    let command: Vec<_> = std::env::args_os().map(|word| word.display().to_string()).collect();
    let holder =
        format!("process {} on {} (`{}`)", std::process::id(), host_name(), command.join(" "));
    // The name is a courtesy: a full disk must not stop `cache` from making room.
    let _ = file.set_len(0).and_then(|()| file.write_all(holder.as_bytes()));
    Ok(file)
}

pub(crate) fn explain(refusal: TryLockError, folder: &Path, holder_file: &Path) -> Error {
    let folder = folder.to_owned();
    match refusal {
        TryLockError::WouldBlock => {
            let holder = fs::read_to_string(holder_file).ok().filter(|name| !name.is_empty());
            Error::InUse { folder, holder: holder.unwrap_or_else(|| "another process".to_owned()) }
        }
        TryLockError::Error(cause) => Error::Unlockable { folder, cause },
    }
}

pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// Replaces a file in one step that outlasts a power cut. Only its owner can ever read it.
pub fn write_private(path: &Path, contents: &[u8]) -> Result<()> {
    let write = || {
        let path = std::path::absolute(path)?;
        let folder = path.parent().unwrap_or(&path);
        let mut file = NamedTempFile::new_in(folder)?;
        file.write_all(contents)?;
        file.as_file().sync_all()?;
        file.persist(&path)?;
        File::open(folder)?.sync_all()
    };
    write().map_err(Error::at(path))
}

pub(crate) fn children(folder: &Path) -> Result<Vec<DirEntry>> {
    let listing = fs::read_dir(folder).and_then(Iterator::collect);
    Ok(if_present(listing, folder)?.unwrap_or_default())
}
