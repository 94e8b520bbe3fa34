//! These methods measure, check and shrink the files of a store.

use std::cmp::Reverse;
use std::fs;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use orchestrator_task::{Artifact, Digest};

use super::Objects;
use crate::Result;
use crate::error::if_present;
use crate::folder::children;

/// An interrupted transfer is kept this long, so that it can be resumed.
const ABANDONED_AFTER: Duration = Duration::from_secs(24 * 3600);

/// A store is measured again once it has grown by this share of its limit.
pub const GROWTH_DIVISOR: u64 = 20;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub bytes: u64,
    pub artifacts: u64,
}

impl Usage {
    pub(crate) fn of(artifacts: &[Artifact]) -> Self {
        let bytes = artifacts.iter().map(|artifact| artifact.size).sum();
        Self { bytes, artifacts: artifacts.len() as u64 }
    }
}

impl Objects {
    /// Returns every artifact, the most recently used first.
    pub fn list(&self) -> Result<Vec<Artifact>> {
        let mut found = Vec::new();
        for digit in 0..16 {
            for file in children(&self.root.join(format!("{digit:x}")))? {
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

    /// Returns whether enough was added since the last eviction to make another worth its time.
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
