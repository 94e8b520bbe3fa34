//! The executor hands each task to the module that computes its kind.

use bytes::Bytes;
use orchestrator_features::{self as features, DataFolder};
use orchestrator_task::{Executor, Failure, Products, Task};

use crate::{evaluate, export, requests};

pub struct StudyExecutor {
    /// This is `None` on a worker that only computes.
    pub data: Option<DataFolder>,
}

impl Executor for StudyExecutor {
    fn execute(&self, task: &Task, inputs: &[Bytes]) -> Result<Products, Failure> {
        features::execute(task, inputs, self.data.as_ref())
            .or_else(|| evaluate::execute(task, inputs))
            .or_else(|| export::execute(task, inputs))
            .or_else(|| requests::execute(task))
            .unwrap_or_else(|| {
                Err(Failure::unsupported(format!(
                    "this worker knows no `{}` tasks; install the coordinator's release",
                    task.kind
                )))
            })
    }
}
