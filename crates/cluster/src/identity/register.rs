//! The register is the authority's lasting record of members and invitations.
//!
//! It is a file apart from sled, so that losing the cache's index can never undo a revocation.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::Path;
use std::time::SystemTime;

use orchestrator_cluster_proto::{Grants, Member};
use orchestrator_store::write_private;
use orchestrator_task::Failure;
use serde::{Deserialize, Serialize};

use crate::Result;

const FORMAT: u32 = 1;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Register {
    format: u32,
    /// The authority's own certificate and key are PEM.
    pub certificate: String,
    pub key: String,
    pub members: BTreeMap<String, Member>,
    /// Each is found by the hash of its secret.
    pub invitations: BTreeMap<String, Invitation>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Invitation {
    pub grants: Grants,
    pub expires: SystemTime,
    pub used: bool,
}

impl Invitation {
    /// Returns whether its token can still be used.
    pub fn is_open(&self) -> bool {
        !self.used && self.expires > SystemTime::now()
    }
}

impl Register {
    pub fn new(certificate: String, key: String) -> Self {
        let (members, invitations) = Default::default();
        Self { format: FORMAT, certificate, key, members, invitations }
    }

    pub fn load(path: &Path) -> Result<Option<Self>> {
        let text = match std::fs::read(path) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(None),
            other => other.map_err(orchestrator_store::Error::at(path))?,
        };
        let register =
            serde_json::from_slice::<Self>(&text).ok().filter(|register| register.format == FORMAT);
        let unreadable = || {
            let path = path.display();
            Failure::system(format!(
                "{path} is damaged or from another release; restore it from a backup"
            ))
        };
        Ok(Some(register.ok_or_else(unreadable)?))
    }

    pub fn save(&self, path: &Path) -> orchestrator_store::Result<()> {
        write_private(
            path,
            &serde_json::to_vec_pretty(self).expect("writing to memory cannot fail"),
        )
    }
}
