//! Saved models, their weights, and predictions from them.

use bytes::Bytes;
use orchestrator_task::{Failure, Outputs, Products, Runner, Task};
use orchestrator_workflow::Workflow;
use serde::{Deserialize, Serialize};

/// What `predict` was asked for.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Prediction {}

pub async fn predict(
    _runner: &dyn Runner,
    _workflow: Workflow,
    _assets: &Outputs,
    _prediction: Prediction,
) -> Result<Outputs, Failure> {
    todo!()
}

/// `None` if the task is of another module's kind.
pub fn execute(_task: &Task, _inputs: &[Bytes]) -> Option<Result<Products, Failure>> {
    None
}
