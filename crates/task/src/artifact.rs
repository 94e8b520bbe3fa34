//! An artifact is a run of immutable bytes that is named by its hash.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::SiteName;

/// This refers to stored bytes, and does not hold them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Artifact {
    pub digest: Digest,
    /// The size is in bytes.
    pub size: u64,
}

impl Artifact {
    pub fn of(bytes: &[u8]) -> Self {
        Self { digest: Digest::of(bytes), size: bytes.len() as u64 }
    }
}

/// These are a task's outputs by name, or a run's files by their path in the results folder.
pub type Outputs = BTreeMap<String, Artifact>;

/// Among a run's files, a path that goes on after this mark is one more piece of the file that it
/// names up to there. Pieces follow in the order of their names.
pub const PIECE_MARK: char = '\0';

/// A digest is a BLAKE3 hash.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Digest(pub [u8; 32]);

impl Digest {
    pub fn of(bytes: &[u8]) -> Self {
        Self(blake3::hash(bytes).into())
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&blake3::Hash::from(self.0).to_hex())
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// This says whose data an artifact derives from, and how closely. It decides who may receive the
/// artifact, since knowing a hash is no permission.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Provenance {
    /// This is empty for a file that came with the workflow, such as a mask.
    pub sites: BTreeSet<SiteName>,
    pub level: Level,
}

impl Provenance {
    /// Returns the provenance of what derives from no subject: the workflow, masks and atlases.
    pub fn public() -> Self {
        Self { sites: BTreeSet::new(), level: Level::Aggregate }
    }
}

/// The levels are ordered from the least revealing to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Level {
    Aggregate,
    Subject,
    Image,
}
