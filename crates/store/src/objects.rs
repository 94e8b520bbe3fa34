//! Artifacts as files named by their hash.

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
use tempfile::NamedTempFile;

use crate::error::if_present;
use crate::{Error, Result, Role, folder};

/// Below this, reading a file costs less than mapping it.
const MAPPED_FROM: u64 = 128 << 10;
/// Contents kept open between tasks. They count as resident memory, so the bound is modest.
const KEPT_BYTES: u64 = 96 << 20;
const KEPT_STAMPS: usize = 1 << 17;
/// A file's modification time says when it was last used, to within this.
pub(crate) const USE_RESOLUTION: Duration = Duration::from_secs(3600);

/// Files that appear by renaming and never change, so that processes share them without locks.
pub struct Objects {
    pub(crate) root: PathBuf,
    memo: Mutex<Memo>,
    pub(crate) losses: AtomicU64,
    /// Bytes added since eviction last looked.
    pub(crate) growth: AtomicU64,
}

#[derive(Default)]
struct Memo {
    verified: HashMap<Digest, Stamp>,
    contents: HashMap<Digest, Bytes>,
    content_bytes: u64,
}

/// Changes when a file is replaced or written to.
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

    /// The contents, or `None` if they are missing or were damaged.
    pub fn get(&self, artifact: Artifact) -> Result<Option<Bytes>> {
        let Some(file) = self.verified(artifact)? else { return Ok(None) };
        if let Some(contents) = self.memo().contents.get(&artifact.digest) {
            return Ok(Some(contents.clone()));
        }
        let contents =
            load(&file, artifact.size).map_err(Error::at(&self.path(artifact.digest)))?;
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

    /// The open file, once it is known to have the artifact's hash. A damaged one is removed.
    pub fn verified(&self, artifact: Artifact) -> Result<Option<File>> {
        let path = self.path(artifact.digest);
        let Some(file) = if_present(File::open(&path), &path)? else { return Ok(None) };
        let metadata = file.metadata().map_err(Error::at(&path))?;
        let known = self.memo().verified.get(&artifact.digest) == Some(&Stamp::from(&metadata));
        if !known {
            if hash(&file).map_err(Error::at(&path))? != artifact.digest {
                tracing::warn!("removing the damaged cache entry {}", path.display());
                self.remove(artifact.digest)?;
                return Ok(None);
            }
            let age = metadata.modified().ok().and_then(|time| time.elapsed().ok());
            if age.is_some_and(|age| age > USE_RESOLUTION) {
                // Failing that, it is merely evicted sooner.
                let _ = file.set_modified(SystemTime::now());
            }
            self.remember(artifact.digest, &file)?;
        }
        Ok((metadata.len() == artifact.size).then_some(file))
    }

    pub(crate) fn is_intact(&self, artifact: Artifact) -> Result<bool> {
        Ok(self.verified(artifact)?.is_some())
    }

    /// Whether a file of the right name and size is there. It is not read.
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

    /// Gives its name to a file that is known to hold `artifact`.
    pub(crate) fn install(&self, file: NamedTempFile, artifact: Artifact) -> Result<()> {
        let path = self.path(artifact.digest);
        let file = match file.persist(&path) {
            Err(refusal) if refusal.error.kind() == ErrorKind::NotFound => {
                fs::create_dir_all(path.parent().unwrap_or(&path)).map_err(Error::at(&path))?;
                refusal.file.persist(&path)
            }
            other => other,
        };
        self.growth.fetch_add(artifact.size, Relaxed);
        self.remember(artifact.digest, &file.map_err(|refusal| Error::at(&path)(refusal.error))?)
    }

    pub(crate) fn path(&self, digest: Digest) -> PathBuf {
        let name = digest.to_string();
        self.root.join(&name[..1]).join(name)
    }

    pub(crate) fn incoming(&self) -> PathBuf {
        self.root.join("incoming")
    }

    fn remember(&self, digest: Digest, file: &File) -> Result<()> {
        let stamp = Stamp::from(&file.metadata().map_err(Error::at(&self.root))?);
        let mut memo = self.memo();
        if memo.verified.len() >= KEPT_STAMPS {
            memo.verified.clear();
        }
        memo.verified.insert(digest, stamp);
        // What was open may be the file that this one replaced.
        memo.contents.remove(&digest);
        Ok(())
    }

    fn memo(&self) -> MutexGuard<'_, Memo> {
        self.memo.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Reads rather than maps, so that checking a large file takes no memory.
fn hash(file: &File) -> io::Result<Digest> {
    Ok(Digest(blake3::Hasher::new().update_reader(file)?.finalize().into()))
}

fn load(file: &File, size: u64) -> io::Result<Bytes> {
    if size < MAPPED_FROM {
        let mut contents = vec![0; size as usize];
        file.read_exact_at(&mut contents, 0)?;
        return Ok(contents.into());
    }
    // SAFETY: the map is sound as long as nobody writes to the file. Objects are complete before
    // they get their name, are only ever unlinked or renamed over, and are private to their owner.
    // Mapping lets threads share inputs of gigabytes, of which a task may touch one tile.
    let map = unsafe { memmap2::Mmap::map(file)? };
    Ok(Bytes::from_owner(map))
}
