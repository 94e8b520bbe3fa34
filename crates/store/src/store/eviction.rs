//! These methods measure, check and shrink a whole store.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::sync::atomic::Ordering::Relaxed;
use std::time::SystemTime;

use orchestrator_task::{Artifact, Digest, TaskKey};

use super::{Dated, Entry, Store, Table, decode};
use crate::objects::GROWTH_DIVISOR;
use crate::{Result, Usage};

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

    /// This is like [`Objects::is_due`](crate::Objects::is_due), but also counts what earlier
    /// processes added.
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
