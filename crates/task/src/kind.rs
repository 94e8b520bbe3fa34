//! A kind of task is a type of parameters with a name and a version.
//!
//! To add one, implement [`Kind`], and add a [`Registration`] to the `KINDS` of its module. A worker
//! runs only what is registered. The test in `tests/program/kinds` then asks for its outputs to be
//! pinned, and from then on fails whenever they change under the same version.

use std::collections::BTreeSet;

use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{
    Artifact, Failure, Level, Outputs, Placement, Products, Provenance, Runner, SiteName, Task,
};

/// The parameters of each kind of task implement this.
pub trait Kind: Serialize + DeserializeOwned {
    const NAME: &'static str;
    /// Raise it whenever the kind computes or encodes something differently.
    const VERSION: u32;

    /// Returns the version that tasks carry. A kind that runs other kinds inside itself overrides
    /// this, so that it changes with theirs.
    fn version() -> u32 {
        Self::VERSION
    }

    /// Returns a small cacheable task on subjects of `sites`, which may run anywhere. The caller
    /// overrides the fields that differ.
    fn task(&self, label: String, inputs: Vec<Artifact>, sites: &BTreeSet<SiteName>) -> Task {
        Task {
            kind: Self::NAME.to_owned(),
            version: Self::version(),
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
        if task.version != Self::version() {
            return Err(Failure::system(format!(
                "the coordinator asks for version {} of `{}` tasks, but this worker has version {}; install the same release on both",
                task.version,
                Self::NAME,
                Self::version()
            )));
        }
        decode(&task.params)
    }
}

/// This ties a kind of task to the function that computes it. `Context` is what that function
/// needs of the worker, such as a site's data folder.
pub struct Registration<Context> {
    pub name: &'static str,
    pub version: u32,
    pub run: Computation<Context>,
}

pub type Computation<Context> = fn(&Task, &[Bytes], &Context) -> Result<Products, Failure>;

impl<Context> Registration<Context> {
    pub const fn of<K: Kind>(run: Computation<Context>) -> Self {
        Self { name: K::NAME, version: K::VERSION, run }
    }
}

/// Encodes a value as MessagePack. Equal values give equal bytes, as long as no hash map is among
/// them.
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
