//! The envelope of a task, and its key.

use std::fmt;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::{Artifact, Digest, Provenance, SiteName};

/// A pure function of its kind, version, parameters and inputs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Task {
    /// Which built-in computation to run. Progress is reported by kind.
    pub kind: String,
    /// Raised whenever the kind computes or encodes something differently.
    pub version: u32,
    pub params: Bytes,
    pub inputs: Vec<Artifact>,
    /// What is needed to run but cannot change the outputs, such as the path of a file whose
    /// hash is among the parameters. Not part of the key.
    pub hints: Bytes,
    /// What the task is for, in words, for messages. Not part of the key.
    pub label: String,
    pub placement: Placement,
    /// Of the outputs.
    pub provenance: Provenance,
    /// Estimated peak memory in bytes, inputs included.
    pub memory: u64,
    /// Estimated seconds on one thread.
    pub cost: f64,
    /// False for a task that looks at the world, and so runs every time.
    pub cacheable: bool,
}

impl Task {
    pub fn key(&self) -> TaskKey {
        let mut hasher = blake3::Hasher::new();
        for field in [self.kind.as_bytes(), &self.version.to_le_bytes(), &self.params] {
            hasher.update(&(field.len() as u64).to_le_bytes());
            hasher.update(field);
        }
        for input in &self.inputs {
            hasher.update(&input.digest.0);
        }
        TaskKey(Digest(hasher.finalize().into()))
    }
}

/// The name of a task's outputs in the cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TaskKey(pub Digest);

impl fmt::Display for TaskKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Which workers may run a task.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Placement {
    /// One that holds this site's data folder.
    Site(SiteName),
    /// One that may see every input: a compute worker, or one that holds all their sites.
    Anywhere,
}

impl Placement {
    pub fn site(&self) -> Option<&SiteName> {
        match self {
            Self::Site(site) => Some(site),
            Self::Anywhere => None,
        }
    }
}
