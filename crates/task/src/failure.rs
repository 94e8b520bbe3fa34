//! A failure says why a task or a run did not finish.

use serde::{Deserialize, Serialize};

/// A failure crosses the network, so it holds only whose fault it is and its causes in words.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub fault: Fault,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Fault {
    /// The workflow or the data must change. The task is never tried again, and the exit status is
    /// 2.
    Input,
    /// The machine or the program failed. Another attempt may succeed.
    System,
}

impl Failure {
    pub fn input(message: impl ToString) -> Self {
        Self { fault: Fault::Input, message: message.to_string() }
    }

    pub fn system(message: impl ToString) -> Self {
        Self { fault: Fault::System, message: message.to_string() }
    }
}
