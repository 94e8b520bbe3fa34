//! Measuring, checking and shrinking a store.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::fs::{self, DirEntry};
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime};

use orchestrator_task::{Artifact, Digest, TaskKey};

use crate::error::if_present;
use crate::store::{Dated, Table, decode};
use crate::{Entry, Objects, Result, Store};

/// How long an interrupted transfer is kept to be resumed.
const ABANDONED_AFTER: Duration = Duration::from_secs(24 * 3600);

/// A store is measured again once it has grown by this share of its limit.
const GROWTH_DIVISOR: u64 = 20;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub bytes: u64,
    pub artifacts: u64,
}

impl Usage {
    fn of(artifacts: &[Artifact]) -> Self {
        let bytes = artifacts.iter().map(|artifact| artifact.size).sum();
        Self { bytes, artifacts: artifacts.len() as u64 }
    }
}

impl Objects {
    /// Every artifact, most recently used first.
    pub fn list(&self) -> Result<Vec<Artifact>> {
        let mut found = Vec::new();
        for shelf in 0..16 {
            for file in children(&self.root.join(format!("{shelf:x}")))? {
                let digest = blake3::Hash::from_hex(file.file_name().as_encoded_bytes());
                if let (Ok(digest), Ok(metadata)) = (digest, file.metadata()) {
                    let artifact = Artifact { digest: Digest(digest.into()), size: metadata.len() };
                    found.push((Reverse(metadata.modified().ok()), artifact));
                }
            }
        }
        found.sort_unstable();
        Ok(found.into_iter().map(|(_, artifact)| artifact).collect())
    }

    pub fn usage(&self) -> Result<Usage> {
        Ok(Usage::of(&self.list()?))
    }

    /// Hashes every file, removes the damaged ones and says how many they were.
    pub fn verify(&self) -> Result<u64> {
        self.distrust();
        self.list()?.into_iter().map(|artifact| Ok(u64::from(!self.is_intact(artifact)?))).sum()
    }

    /// Removes the least recently used files until at most `limit` bytes are left.
    pub fn evict(&self, limit: u64) -> Result<()> {
        self.growth.store(0, Relaxed);
        let mut total = 0;
        for artifact in self.list()? {
            total += artifact.size;
            if total > limit {
                self.remove(artifact.digest)?;
            }
        }
        self.clear_incoming(false)
    }

    /// Whether enough was added since the last eviction to make another worth its time.
    pub fn is_due(&self, limit: u64) -> bool {
        self.growth.load(Relaxed) > limit / GROWTH_DIVISOR
    }

    /// Removes what crashes left behind. A process that is `alone` need spare no one's scratch files.
    pub(crate) fn clear_incoming(&self, alone: bool) -> Result<()> {
        for file in children(&self.incoming())? {
            let path = file.path();
            let modified = file.metadata().and_then(|metadata| metadata.modified());
            let age = modified.ok().and_then(|time| time.elapsed().ok()).unwrap_or_default();
            if age > ABANDONED_AFTER || (alone && path.extension().is_none()) {
                if_present(fs::remove_file(&path), &path)?;
            }
        }
        Ok(())
    }
}

impl Store {
    pub fn usage(&self) -> Result<Usage> {
        Ok(Usage::of(&self.list()?))
    }

    /// Hashes every artifact, removes the damaged ones and says how many they were.
    pub fn verify(&self) -> Result<u64> {
        let mut damaged = self.objects.verify()?;
        for record in self.scan(Table::Contents) {
            let (digest, contents) = record?;
            if Digest::of(&contents) != digest {
                self.checked(self.index.remove(Table::Contents.key(&digest.0)))?;
                damaged += 1;
            }
        }
        Ok(damaged)
    }

    /// Keeps the `pinned` artifacts, and then the most recently used tasks that fit in `limit`
    /// bytes. Everything else goes.
    pub fn evict(&self, limit: u64, pinned: impl FnOnce() -> HashSet<Digest>) -> Result<()> {
        self.objects.growth.store(0, Relaxed);
        self.checked(self.index.remove([Table::Growth as u8]))?;
        // Listing first spares whatever running tasks add meanwhile.
        let stored = self.list()?;
        let mut tasks: Vec<(Reverse<SystemTime>, Digest, Vec<Artifact>)> = Vec::new();
        for record in self.scan(Table::Entries) {
            let (key, record) = record?;
            if let Some(Dated::<Entry> { used, entry }) = decode(&record) {
                tasks.push((Reverse(used), key, entry.outputs.into_values().collect()));
            }
        }
        tasks.sort_unstable();

        let mut kept = pinned();
        let is_kept = |artifact: &&Artifact| kept.contains(&artifact.digest);
        let mut total: u64 = stored.iter().filter(is_kept).map(|artifact| artifact.size).sum();
        let mut dropped = Vec::new();
        for (_, key, mut outputs) in tasks {
            outputs.retain(|artifact| !kept.contains(&artifact.digest));
            total += Usage::of(&outputs).bytes;
            if total <= limit || outputs.is_empty() {
                kept.extend(outputs.iter().map(|artifact| artifact.digest));
            } else {
                dropped.push(TaskKey(key));
            }
        }

        let unwanted =
            || stored.iter().map(|artifact| artifact.digest).filter(|d| !kept.contains(d));
        // Files go first: on a full disk, sled has no room to write that it forgot something.
        unwanted().try_for_each(|digest| self.objects.remove(digest))?;
        for digest in unwanted() {
            self.checked(self.index.remove(Table::Contents.key(&digest.0)))?;
        }
        dropped.into_iter().try_for_each(|key| self.forget(key))?;
        self.objects.clear_incoming(false)
    }

    /// As [`Objects::is_due`], counting what earlier processes added too.
    pub fn is_due(&self, limit: u64) -> Result<bool> {
        let key = [Table::Growth as u8];
        let earlier = self.checked(self.index.get(key))?;
        let earlier =
            earlier.and_then(|value| value[..].try_into().ok()).map_or(0, u64::from_le_bytes);
        let growth = earlier + self.objects.growth.swap(0, Relaxed);
        if growth != earlier {
            self.checked(self.index.insert(key, &growth.to_le_bytes()))?;
        }
        Ok(growth > limit / GROWTH_DIVISOR)
    }

    /// Forgets the tasks that one identity computed, and says how many they were.
    pub fn discard(&self, producer: &str) -> Result<u64> {
        let mut discarded = 0;
        for record in self.scan(Table::Entries) {
            let (key, record) = record?;
            if decode::<Dated<Entry>>(&record).is_some_and(|dated| dated.entry.producer == producer)
            {
                self.forget(TaskKey(key))?;
                discarded += 1;
            }
        }
        self.flush()?;
        Ok(discarded)
    }

    fn list(&self) -> Result<Vec<Artifact>> {
        let mut artifacts = self.objects.list()?;
        for record in self.scan(Table::Contents) {
            let (digest, contents) = record?;
            artifacts.push(Artifact { digest, size: contents.len() as u64 });
        }
        Ok(artifacts)
    }
}

pub(crate) fn children(folder: &Path) -> Result<Vec<DirEntry>> {
    let listing = fs::read_dir(folder).and_then(Iterator::collect);
    Ok(if_present(listing, folder)?.unwrap_or_default())
}
