//! A task's envelope says what to compute and where, and its key names the result in the cache.

use std::collections::BTreeMap;
use std::fmt;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::{Artifact, Digest, Provenance, SiteName};

/// A task is a pure function of its kind, version, parameters and inputs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Task {
    /// This names the built-in computation to run. Progress is reported by kind.
    pub kind: String,
    /// The version is raised whenever the kind computes or encodes something differently.
    pub version: u32,
    pub params: Bytes,
    pub inputs: Vec<Artifact>,
    /// Hints are needed to run but cannot change the outputs, so they are not part of the key. One
    /// example is the path of a file whose hash is among the parameters.
    pub hints: Bytes,
    /// Messages use these words to say what the task is for. They are not part of the key.
    pub label: String,
    pub placement: Placement,
    /// This describes the outputs.
    pub provenance: Provenance,
    /// This estimates the peak memory in bytes, inputs included.
    pub memory: u64,
    /// This estimates the seconds that the task takes on one thread.
    pub cost: f64,
    /// This is false for a task that looks at a site's present files, and so must run every time.
    pub cacheable: bool,
}

/// This maps the name of each kind of task to its version.
pub type KindVersions = BTreeMap<String, u32>;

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

/// The cache keeps a task's outputs under this key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TaskKey(pub Digest);

impl fmt::Display for TaskKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// This says which workers may run a task.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Placement {
    /// The worker must hold this site's data folder.
    Site(SiteName),
    /// The worker must be allowed to see every input, as a compute worker is, or one that holds all
    /// the inputs' sites.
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
