//! A coordinator or an embedded run has a whole store: an index, large artifacts and a journal.

mod eviction;
mod journal;

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::DirBuilderExt;
use std::panic::catch_unwind;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant, SystemTime};

use bytes::Bytes;
use orchestrator_task::{Artifact, Digest, Outputs, Provenance, TaskKey};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::objects::USE_RESOLUTION;
use crate::{Error, Objects, Result, Role, folder};

/// sled itself holds the artifacts of up to this many bytes. Its pages hold about 16 records, and
/// those over 128 KB become files of their own.
pub const SMALL: u64 = 8 << 10;

/// sled's resident memory is several times this.
const INDEX_CACHE_BYTES: u64 = 16 << 20;

/// The first byte of a key in sled names its table, since one tree opens faster than several.
#[derive(Clone, Copy)]
pub(crate) enum Table {
    Entries = 1,
    Contents = 2,
    /// Only a store of format 1 has this table.
    Journal = 3,
    Growth = 4,
}

impl Table {
    pub(crate) fn key(self, name: &[u8]) -> Vec<u8> {
        [&[self as u8], name].concat()
    }
}

pub struct Store {
    pub(crate) index: sled::Db,
    pub(crate) objects: Arc<Objects>,
    pub(crate) folder: PathBuf,
    index_path: PathBuf,
    /// This field is dropped last, so that sled has closed before another process can take the
    /// store.
    _hold: File,
}

/// This is what the cache knows of a finished task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub outputs: Outputs,
    pub provenance: Provenance,
    /// This is the identity of the worker that computed it.
    pub producer: String,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Dated<E> {
    pub used: SystemTime,
    pub entry: E,
}

impl Store {
    /// Opens or creates the store, and holds it until dropped.
    pub fn open(folder: &Path, role: Role) -> Result<Self> {
        folder::prepare(folder, role)?;
        let hold = folder::hold(folder)?;
        let objects = Arc::new(Objects::within(folder)?);
        objects.clear_incoming(true)?;
        let index_path = folder.join("index.sled");
        let must_migrate = role == Role::Coordinator && !journal::exists(folder);
        let index = match open_index(&index_path, role) {
            Err(cause) if is_machine_fault(&cause) => Err(cause),
            Err(cause) if must_migrate => {
                return Err(Error::Migration { path: index_path, cause: cause.to_string() });
            }
            // The index holds nothing that cannot be computed again, or restored from the journal.
            Err(cause) => {
                tracing::warn!(
                    "starting the damaged index {} afresh, which loses cached work: {cause}",
                    index_path.display()
                );
                fs::remove_dir_all(&index_path).map_err(Error::at(&index_path))?;
                open_index(&index_path, role)
            }
            intact => intact,
        };
        let index = index.map_err(|cause| translate(cause, &index_path))?;
        let store = Self { index, objects, folder: folder.to_owned(), index_path, _hold: hold };
        if must_migrate {
            folder::mark_current(folder, role)?;
            store.migrate_journal()?;
        }
        Ok(store)
    }

    /// Returns the files, which hold every artifact above [`SMALL`].
    pub fn objects(&self) -> &Arc<Objects> {
        &self.objects
    }

    pub fn put(&self, contents: &[u8]) -> Result<Artifact> {
        if contents.len() as u64 > SMALL {
            return self.objects.put(contents);
        }
        let artifact = Artifact::of(contents);
        self.checked(self.index.insert(Table::Contents.key(&artifact.digest.0), contents))?;
        self.objects.growth.fetch_add(artifact.size, Relaxed);
        Ok(artifact)
    }

    /// Returns the contents of an artifact that should be here. If they are not, that counts as a
    /// loss.
    pub fn get(&self, artifact: Artifact) -> Result<Option<Bytes>> {
        let small = artifact.size <= SMALL;
        let contents = if small { self.small(artifact)? } else { self.objects.get(artifact)? };
        Ok(self.expected(contents))
    }

    /// This is like [`Store::get`], but opens an artifact above [`SMALL`] to be read piece by
    /// piece.
    pub fn file(&self, artifact: Artifact) -> Result<Option<File>> {
        Ok(self.expected(self.objects.verified(artifact)?))
    }

    /// Returns how often an artifact was missing or damaged when it was needed.
    pub fn losses(&self) -> u64 {
        self.objects.losses.load(Relaxed)
    }

    /// Returns whether the artifact seems to be here. A file is not read.
    pub fn has(&self, artifact: Artifact) -> Result<bool> {
        if artifact.size > SMALL {
            Ok(self.objects.has(artifact))
        } else {
            self.is_intact(artifact)
        }
    }

    /// Returns whether the artifact is here and has its hash.
    pub fn is_intact(&self, artifact: Artifact) -> Result<bool> {
        if artifact.size > SMALL {
            return self.objects.is_intact(artifact);
        }
        Ok(self.small(artifact)?.is_some())
    }

    /// Returns what the task produced. Its artifacts may have been lost since.
    pub fn lookup(&self, key: TaskKey) -> Result<Option<Entry>> {
        let record = self.checked(self.index.get(Table::Entries.key(&key.0.0)))?;
        let Some(Dated { used, entry }) = record.and_then(|record| decode(&record)) else {
            return Ok(None);
        };
        if used.elapsed().is_ok_and(|age| age > USE_RESOLUTION) {
            self.commit(key, &entry)?;
        }
        Ok(Some(entry))
    }

    /// Records a task whose artifacts are stored. It reaches the disk within a second.
    pub fn commit(&self, key: TaskKey, entry: &Entry) -> Result<()> {
        let record = encode(&Dated { used: SystemTime::now(), entry });
        self.checked(self.index.insert(Table::Entries.key(&key.0.0), record)).map(drop)
    }

    pub fn forget(&self, key: TaskKey) -> Result<()> {
        self.checked(self.index.remove(Table::Entries.key(&key.0.0))).map(drop)
    }

    pub fn flush(&self) -> Result<()> {
        self.checked(self.index.flush()).map(drop)
    }

    /// Returns the records of a table whose names are digests.
    pub(crate) fn scan(&self, table: Table) -> impl Iterator<Item = Result<(Digest, sled::IVec)>> {
        self.index.scan_prefix([table as u8]).filter_map(|record| match self.checked(record) {
            Ok((key, value)) => Some(Ok((Digest(key[1..].try_into().ok()?), value))),
            Err(error) => Some(Err(error)),
        })
    }

    pub(crate) fn checked<T>(&self, result: sled::Result<T>) -> Result<T> {
        result.map_err(|cause| translate(cause, &self.index_path))
    }

    pub(crate) fn small(&self, artifact: Artifact) -> Result<Option<Bytes>> {
        let value = self.checked(self.index.get(Table::Contents.key(&artifact.digest.0)))?;
        let value = value.filter(|value| Artifact::of(value) == artifact);
        Ok(value.map(|value| Bytes::copy_from_slice(&value)))
    }

    fn expected<T>(&self, found: Option<T>) -> Option<T> {
        self.objects.losses.fetch_add(found.is_none().into(), Relaxed);
        found
    }
}

fn open_index(path: &Path, role: Role) -> sled::Result<sled::Db> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)?;
    let open = || {
        let index = sled::Config::new().path(path).cache_capacity(INDEX_CACHE_BYTES).open()?;
        if role == Role::Coordinator {
            // Reading every page finds damage now, and not in the middle of somebody's run.
            index.iter().try_for_each(|record| record.map(drop))?;
        }
        Ok(index)
    };
    // sled has a lock of its own, which its threads may keep for a moment after the holder's.
    let deadline = Instant::now() + Duration::from_secs(10);
    loop {
        // Some kinds of damage fail an assertion in sled.
        let panicked = |_| Err(sled::Error::ReportableBug("it cannot be read".to_owned()));
        match catch_unwind(open).unwrap_or_else(panicked) {
            Err(cause) if is_locked(&cause) && Instant::now() < deadline => {
                std::thread::sleep(Duration::from_millis(5));
            }
            outcome => return outcome,
        }
    }
}

/// sled reports a held lock only in the words of its message.
fn is_locked(cause: &sled::Error) -> bool {
    cause.to_string().contains("could not acquire lock")
}

fn is_machine_fault(cause: &sled::Error) -> bool {
    // A file that the index names and that is not there is damage.
    let is_from_system =
        |cause: &io::Error| cause.raw_os_error().is_some() && cause.kind() != ErrorKind::NotFound;
    is_locked(cause) || matches!(cause, sled::Error::Io(cause) if is_from_system(cause))
}

fn translate(cause: sled::Error, path: &Path) -> Error {
    match cause {
        sled::Error::Io(cause) => Error::at(path)(cause),
        other => Error::Index { path: path.to_owned(), cause: other.to_string() },
    }
}

pub(crate) fn encode(value: &impl Serialize) -> Vec<u8> {
    rmp_serde::to_vec(value).expect("writing to memory cannot fail")
}

pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    rmp_serde::from_slice(bytes).ok()
}
