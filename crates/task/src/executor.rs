//! An executor computes a study's tasks on a worker.

use std::collections::BTreeMap;

use bytes::Bytes;

use crate::{Failure, KindVersions, Level, Task};

/// Computes tasks, each on the calling thread alone.
pub trait Executor: Send + Sync {
    /// `inputs` holds the contents of `task.inputs`, in order. Large ones are memory maps, which
    /// start on a page boundary; small ones may have any alignment.
    fn execute(&self, task: &Task, inputs: &[Bytes]) -> Result<Products, Failure>;

    /// Returns the kinds of task that it knows. A worker sends them in its first message, and is
    /// given no task of another kind or version.
    fn kinds(&self) -> KindVersions;

    /// Returns how revealing the task's outputs are, judged from what it computes and never from
    /// the provenance that it claims. A site's worker asks before it runs anything.
    fn level(&self, _task: &Task) -> Level {
        Level::Subject
    }

    /// Fails unless the site's operator lets the task run as part of `run`. A site's worker asks
    /// this too.
    fn admit(&self, _run: u64, _task: &Task) -> Result<(), Failure> {
        Ok(())
    }

    /// Returns more fields for the task's line in a site's log, such as who asked for it.
    fn describe(&self, _run: u64, _task: &Task) -> Result<BTreeMap<String, String>, Failure> {
        Ok(BTreeMap::new())
    }
}

/// These are the contents of a task's outputs, by name.
pub type Products = BTreeMap<String, Bytes>;
