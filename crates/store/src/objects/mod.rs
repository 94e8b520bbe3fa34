//! Large artifacts are kept as files that are named by their hash.

mod eviction;
mod partial;

use std::collections::HashMap;
use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use orchestrator_task::{Artifact, Digest};
use tempfile::{NamedTempFile, TempPath};

use crate::error::if_present;
use crate::{Error, Result, Role, folder};
pub(crate) use eviction::GROWTH_DIVISOR;
pub use eviction::Usage;
pub use partial::Partial;

/// Below this, reading a file costs less than mapping it.
const MAPPED_FROM: u64 = 128 << 10;
/// Up to this many bytes of contents are kept open between tasks. They count as resident memory, so
/// the bound is modest.
const KEPT_BYTES: u64 = 96 << 20;
const KEPT_STAMPS: usize = 1 << 17;
/// A name that is taken by something other than an intact copy is tried this often.
const MOST_ATTEMPTS: u32 = 5;
/// A file's modification time says when it was last used, to within this.
pub(crate) const USE_RESOLUTION: Duration = Duration::from_secs(3600);

/// These files get their name once they are complete, and are never changed or replaced, so that
/// processes can share them without locks.
pub struct Objects {
    pub(crate) root: PathBuf,
    memo: Mutex<Memo>,
    pub(crate) losses: AtomicU64,
    /// This many bytes were added since eviction last looked.
    pub(crate) growth: AtomicU64,
}

#[derive(Default)]
struct Memo {
    verified: HashMap<Digest, Stamp>,
    contents: HashMap<Digest, Bytes>,
    content_bytes: u64,
}

/// A stamp changes when its file is replaced or written to.
#[derive(Clone, Copy, PartialEq)]
struct Stamp {
    inode: u64,
    size: u64,
    modified: (i64, i64),
}

impl From<&Metadata> for Stamp {
    fn from(file: &Metadata) -> Self {
        Self { inode: file.ino(), size: file.len(), modified: (file.mtime(), file.mtime_nsec()) }
    }
}

impl Objects {
    /// Opens or creates a worker's store.
    pub fn open(folder: &Path) -> Result<Self> {
        folder::prepare(folder, Role::Worker)?;
        Self::within(folder)
    }

    pub(crate) fn within(folder: &Path) -> Result<Self> {
        let objects = Self {
            root: folder.join("objects"),
            memo: Mutex::default(),
            losses: AtomicU64::new(0),
            growth: AtomicU64::new(0),
        };
        fs::create_dir_all(objects.incoming()).map_err(Error::at(&objects.root))?;
        Ok(objects)
    }

    pub fn put(&self, contents: &[u8]) -> Result<Artifact> {
        let artifact = Artifact::of(contents);
        if !self.is_intact(artifact)? {
            let mut file = self.scratch()?;
            file.as_file_mut().write_all(contents).map_err(Error::at(&self.root))?;
            self.install(file, artifact)?;
        }
        Ok(artifact)
    }

    /// Returns the contents, or `None` if they are missing or were damaged.
    pub fn get(&self, artifact: Artifact) -> Result<Option<Bytes>> {
        let Some(file) = self.verified(artifact)? else { return Ok(None) };
        if let Some(contents) = self.memo().contents.get(&artifact.digest) {
            return Ok(Some(contents.clone()));
        }
        let Some(contents) = if_present(load(&file, artifact), &self.path(artifact.digest))? else {
            return Ok(None);
        };
        if artifact.size <= KEPT_BYTES {
            let mut memo = self.memo();
            memo.content_bytes += artifact.size;
            if memo.content_bytes > KEPT_BYTES {
                memo.contents.clear();
                memo.content_bytes = artifact.size;
            }
            memo.contents.insert(artifact.digest, contents.clone());
        }
        Ok(Some(contents))
    }

    /// Returns the open file, once it is known to have the artifact's hash. A damaged one is
    /// removed.
    pub fn verified(&self, artifact: Artifact) -> Result<Option<File>> {
        let path = self.path(artifact.digest);
        let Some(file) = if_present(File::open(&path), &path)? else { return Ok(None) };
        let Some(mut metadata) = if_present(file.metadata(), &path)? else { return Ok(None) };
        let known = self.memo().verified.get(&artifact.digest) == Some(&Stamp::from(&metadata));
        if !known {
            let Some(digest) = if_present(hash(&file), &path)? else { return Ok(None) };
            if digest != artifact.digest {
                tracing::warn!("removing the damaged cache entry {}", path.display());
                self.remove(artifact.digest)?;
                return Ok(None);
            }
        }
        // This makes a file that is in use the last that any process evicts.
        let age = metadata.modified().ok().and_then(|time| time.elapsed().ok());
        let is_touched = age.is_some_and(|age| age > USE_RESOLUTION)
            && file.set_modified(SystemTime::now()).is_ok();
        if is_touched {
            metadata = file.metadata().unwrap_or(metadata);
        }
        if !known || is_touched {
            self.remember(artifact.digest, &metadata);
        }
        Ok((metadata.len() == artifact.size).then_some(file))
    }

    pub(crate) fn is_intact(&self, artifact: Artifact) -> Result<bool> {
        Ok(self.verified(artifact)?.is_some())
    }

    /// Returns whether a file of the right name and size is there. It is not read.
    pub(crate) fn has(&self, artifact: Artifact) -> bool {
        fs::metadata(self.path(artifact.digest)).is_ok_and(|file| file.len() == artifact.size)
    }

    pub(crate) fn remove(&self, digest: Digest) -> Result<()> {
        let mut memo = self.memo();
        memo.verified.remove(&digest);
        memo.contents.remove(&digest);
        drop(memo);
        let path = self.path(digest);
        if_present(fs::remove_file(&path), &path).map(drop)
    }

    /// Makes the next use of each file hash it again.
    pub(crate) fn distrust(&self) {
        *self.memo() = Memo::default();
    }

    pub(crate) fn scratch(&self) -> Result<NamedTempFile> {
        NamedTempFile::new_in(self.incoming()).map_err(Error::at(&self.root))
    }

    /// Gives its name to a file that is known to hold `artifact`, unless an intact copy has that
    /// name already. A process on another NFS client may have mapped that copy, and would be
    /// killed by SIGBUS if it were replaced.
    pub(crate) fn install(&self, file: NamedTempFile, artifact: Artifact) -> Result<()> {
        let path = self.path(artifact.digest);
        fs::create_dir_all(path.parent().unwrap_or(&path)).map_err(Error::at(&path))?;
        // Other NFS clients are sure to see the whole file only once it is closed.
        let mut scratch = file.into_temp_path();
        let mut attempts = 1;
        while let Some(unused) = name_unless_taken(scratch, &path).map_err(Error::at(&path))? {
            if self.is_intact(artifact)? {
                return Ok(());
            }
            // The copy has just been evicted, or was removed by that check as damaged.
            if attempts == MOST_ATTEMPTS {
                return Err(Error::at(&path)(ErrorKind::AlreadyExists.into()));
            }
            (scratch, attempts) = (unused, attempts + 1);
        }
        self.growth.fetch_add(artifact.size, Relaxed);
        // NFS reports a failed write as late as the closing, which leaves the file short.
        let metadata = if_present(fs::metadata(&path), &path)?;
        if let Some(metadata) = metadata.filter(|metadata| metadata.len() == artifact.size) {
            self.remember(artifact.digest, &metadata);
        }
        Ok(())
    }

    pub(crate) fn path(&self, digest: Digest) -> PathBuf {
        let name = digest.to_string();
        self.root.join(&name[..1]).join(name)
    }

    pub(crate) fn incoming(&self) -> PathBuf {
        self.root.join("incoming")
    }

    fn remember(&self, digest: Digest, file: &Metadata) {
        let mut memo = self.memo();
        if memo.verified.len() >= KEPT_STAMPS {
            memo.verified.clear();
        }
        memo.verified.insert(digest, Stamp::from(file));
        // What was open may be an earlier file of this name, which was evicted.
        memo.contents.remove(&digest);
    }

    fn memo(&self) -> MutexGuard<'_, Memo> {
        self.memo.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Moves `scratch` to `path`, or gives it back if a file is there.
fn name_unless_taken(scratch: TempPath, path: &Path) -> io::Result<Option<TempPath>> {
    let Err(refusal) = scratch.persist_noclobber(path) else { return Ok(None) };
    match refusal.error.kind() {
        ErrorKind::AlreadyExists => Ok(Some(refusal.path)),
        // The file system has neither hard links nor a rename that refuses to replace.
        ErrorKind::PermissionDenied | ErrorKind::Unsupported if path.exists() => {
            Ok(Some(refusal.path))
        }
        ErrorKind::PermissionDenied | ErrorKind::Unsupported => {
            Ok(refusal.path.persist(path).map(|()| None)?)
        }
        _ => Err(refusal.error),
    }
}

/// Reads rather than maps, so that checking a large file takes no memory.
fn hash(file: &File) -> io::Result<Digest> {
    Ok(Digest(blake3::Hasher::new().update_reader(file)?.finalize().into()))
}

fn load(file: &File, Artifact { digest, size }: Artifact) -> io::Result<Bytes> {
    if size < MAPPED_FROM {
        let mut contents = vec![0; size as usize];
        file.read_exact_at(&mut contents, 0)?;
        return Ok(contents.into());
    }
    // SAFETY: the map is sound as long as nobody writes to the file. Objects are complete before
    // they get their name, are only ever unlinked, and are private to their owner.
    // Mapping lets threads share inputs of gigabytes, of which a task may touch one tile.
    unsafe { orchestrator_task::mapped::map(file, digest) }
}
