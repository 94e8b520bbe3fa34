//! The worker's side of a study.

use std::collections::BTreeMap;

use bytes::Bytes;

use crate::{Failure, Level, Task};

/// Computes tasks, each on the calling thread alone.
pub trait Executor: Send + Sync {
    /// `inputs` holds the contents of `task.inputs`, in order. Large ones are memory maps, which
    /// start on a page boundary; small ones may have any alignment.
    fn execute(&self, task: &Task, inputs: &[Bytes]) -> Result<Products, Failure>;

    /// How revealing the task's outputs are, judged from what it computes and never from the
    /// provenance that it claims. A site's worker asks before it runs anything.
    fn level(&self, _task: &Task) -> Level {
        Level::Subject
    }

    /// Whether the site's operator lets the task run as part of `run`. A site's worker asks this too.
    fn admit(&self, _run: u64, _task: &Task) -> Result<(), Failure> {
        Ok(())
    }

    /// More fields for the task's line in a site's log, such as who asked for it.
    fn describe(&self, _run: u64, _task: &Task) -> Result<BTreeMap<String, String>, Failure> {
        Ok(BTreeMap::new())
    }
}

/// The contents of a task's named outputs.
pub type Products = BTreeMap<String, Bytes>;
