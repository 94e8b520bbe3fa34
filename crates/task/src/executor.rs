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
}

/// The contents of a task's named outputs.
pub type Products = BTreeMap<String, Bytes>;
