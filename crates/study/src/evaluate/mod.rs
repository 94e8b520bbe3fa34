//! Nested evaluation of models, as tasks.

use bytes::Bytes;
use orchestrator_task::{Failure, Products, Task};

/// `None` if the task is of another module's kind.
pub fn execute(_task: &Task, _inputs: &[Bytes]) -> Option<Result<Products, Failure>> {
    None
}
