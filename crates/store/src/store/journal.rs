//! A coordinator records each of its runs in one synced file in the folder `runs`.
//!
//! A run's file is named by its number, so even a damaged file keeps that number from being given
//! out again. It holds a copy of the run's small artifacts, which otherwise lie only in the index.
//! So no run depends on the index, which sled can roll back without a word.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use orchestrator_task::{Artifact, Digest, Outputs};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};

use super::{SMALL, Store, Table, decode, encode};
use crate::error::if_present;
use crate::folder::children;
use crate::{Error, Result, write_private};

const FOLDER: &str = "runs";
const UNFINISHED_MIGRATION: &str = "runs.unfinished";

/// A run's file holds the BLAKE3 hash of this, and then this.
#[derive(Serialize, Deserialize)]
struct RunFile {
    /// This is the coordinator's own record, as MessagePack.
    record: Bytes,
    small_artifacts: Vec<Bytes>,
}

/// Returns whether the store has a journal. One of format 1 has none, and keeps its runs in the
/// index.
pub(crate) fn exists(store: &Path) -> bool {
    store.join(FOLDER).is_dir()
}

impl Store {
    /// Writes a run's record. On return it and `artifacts` would outlast a power cut.
    pub fn record(&self, run: u64, record: &impl Serialize, artifacts: &Outputs) -> Result<()> {
        let record = rmp_serde::to_vec_named(record).expect("writing to memory cannot fail");
        self.write_run(&self.run_path(FOLDER, run), record.into(), artifacts)
    }

    pub fn erase_record(&self, run: u64) -> Result<()> {
        let path = self.run_path(FOLDER, run);
        if_present(fs::remove_file(&path), &path).map(drop)
    }

    /// Returns the records by run number, with `None` for one that is damaged. Small artifacts that
    /// the index has lost are put back.
    pub fn journal<R: DeserializeOwned>(&self) -> Result<BTreeMap<u64, Option<R>>> {
        let mut records = BTreeMap::new();
        for file in children(&self.folder.join(FOLDER))? {
            let Some(run) = file.file_name().to_str().and_then(|name| name.parse().ok()) else {
                continue;
            };
            let record = self.read_run(&file.path())?;
            if record.is_none() {
                tracing::error!("{} is damaged; restore it from a backup", file.path().display());
            }
            records.insert(run, record);
        }
        Ok(records)
    }

    /// Moves the records of a format 1 store out of its index. The journal appears in one step, so
    /// an interrupted migration starts again.
    pub(crate) fn migrate_journal(&self) -> Result<()> {
        let unfinished = self.folder.join(UNFINISHED_MIGRATION);
        fs::create_dir_all(&unfinished).map_err(Error::at(&unfinished))?;
        let mut keys = Vec::new();
        for entry in self.index.scan_prefix([Table::Journal as u8]) {
            let (key, record) = self.checked(entry)?;
            let Ok(run) = key[1..].try_into().map(u64::from_be_bytes) else { continue };
            // A record of format 1 is an array of the run's status, its submission and its files.
            let files = decode::<(IgnoredAny, IgnoredAny, Outputs)>(&record).unwrap_or_default().2;
            let path = self.run_path(UNFINISHED_MIGRATION, run);
            self.write_run(&path, Bytes::copy_from_slice(&record), &files)?;
            keys.push(key);
        }
        fs::rename(&unfinished, self.folder.join(FOLDER)).map_err(Error::at(&unfinished))?;
        sync(&self.folder)?;
        keys.into_iter().try_for_each(|key| self.checked(self.index.remove(key)).map(drop))
    }

    fn write_run(&self, path: &Path, record: Bytes, artifacts: &Outputs) -> Result<()> {
        let (mut small_artifacts, mut folders) = (Vec::new(), BTreeSet::new());
        for &artifact in artifacts.values().collect::<BTreeSet<_>>() {
            if artifact.size <= SMALL {
                small_artifacts.extend(self.small(artifact)?);
            } else if self.objects.has(artifact) {
                let file = self.objects.path(artifact.digest);
                sync(&file)?;
                folders.extend(file.ancestors().skip(1).take(2).map(Path::to_owned));
            }
        }
        folders.iter().try_for_each(|folder| sync(folder))?;
        let body = encode(&RunFile { record, small_artifacts });
        write_private(path, &[&Digest::of(&body).0[..], &body].concat())
    }

    fn read_run<R: DeserializeOwned>(&self, path: &Path) -> Result<Option<R>> {
        let contents = fs::read(path).map_err(Error::at(path))?;
        let intact =
            contents.split_first_chunk().filter(|(hash, body)| Digest::of(body).0 == **hash);
        let Some(file) = intact.and_then(|(_, body)| decode::<RunFile>(body)) else {
            return Ok(None);
        };
        for contents in file.small_artifacts {
            if !self.is_intact(Artifact::of(&contents))? {
                self.put(&contents)?;
            }
        }
        Ok(decode(&file.record))
    }

    fn run_path(&self, folder: &str, run: u64) -> PathBuf {
        self.folder.join(folder).join(run.to_string())
    }
}

fn sync(path: &Path) -> Result<()> {
    File::open(path).and_then(|file| file.sync_all()).map_err(Error::at(path))
}
