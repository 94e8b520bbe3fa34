//! Why a task or a run did not finish.

use serde::{Deserialize, Serialize};

/// A failure as it crosses the network: whose fault it is, and the whole chain of causes in words.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub fault: Fault,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Fault {
    /// The workflow or the data must change. Never retried; the exit status is 2.
    Input,
    /// The machine or the program failed. Another attempt may succeed.
    System,
    /// The worker's release lacks the task's kind, or has another version of it. The task waits
    /// for another worker.
    Unsupported,
}

impl Failure {
    pub fn input(message: impl ToString) -> Self {
        Self { fault: Fault::Input, message: message.to_string() }
    }

    pub fn system(message: impl ToString) -> Self {
        Self { fault: Fault::System, message: message.to_string() }
    }

    pub fn unsupported(message: impl ToString) -> Self {
        Self { fault: Fault::Unsupported, message: message.to_string() }
    }
}
