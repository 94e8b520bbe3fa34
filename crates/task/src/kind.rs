//! What all task kinds share: how parameters and outputs become bytes.

use std::collections::BTreeSet;

use crate::{Artifact, Failure, Level, Outputs, Placement, Provenance, Runner, SiteName, Task};
use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// The parameters of one kind of task.
pub trait Kind: Serialize + DeserializeOwned {
    const NAME: &'static str;
    /// Raise it whenever the kind computes or encodes something differently.
    const VERSION: u32;

    /// A small cacheable task on subjects of `sites` that may run anywhere; override what differs.
    fn task(&self, label: String, inputs: Vec<Artifact>, sites: &BTreeSet<SiteName>) -> Task {
        Task {
            kind: Self::NAME.to_owned(),
            version: Self::VERSION,
            params: encode(self),
            memory: 2 * inputs.iter().map(|input| input.size).sum::<u64>(),
            inputs,
            hints: Bytes::new(),
            label,
            placement: Placement::Anywhere,
            provenance: Provenance { sites: sites.clone(), level: Level::Subject },
            cost: 0.01,
            cacheable: true,
        }
    }

    fn of(task: &Task) -> Result<Self, Failure> {
        if task.version != Self::VERSION {
            return Err(Failure::unsupported(format!(
                "the coordinator asks for version {} of `{}` tasks, but this worker has version {}; install the same release on both",
                task.version,
                Self::NAME,
                Self::VERSION
            )));
        }
        decode(&task.params)
    }
}

/// MessagePack. Equal values give equal bytes, as long as no hash map is among them.
pub fn encode<T: Serialize + ?Sized>(value: &T) -> Bytes {
    rmp_serde::to_vec_named(value).expect("writing to memory cannot fail").into()
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Failure> {
    rmp_serde::from_slice(bytes)
        .map_err(|cause| Failure::system(format!("cannot decode a task's data: {cause}")))
}

pub fn output(outputs: &Outputs, name: &str) -> Result<Artifact, Failure> {
    outputs
        .get(name)
        .copied()
        .ok_or_else(|| Failure::system(format!("a task returned no `{name}`")))
}

/// Reads and decodes one of a task's outputs.
pub async fn fetch<T: DeserializeOwned>(
    runner: &dyn Runner,
    outputs: &Outputs,
    name: &str,
) -> Result<T, Failure> {
    decode(&runner.read(output(outputs, name)?).await?)
}
