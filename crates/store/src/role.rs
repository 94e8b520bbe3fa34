//! Each store has a role, which says what kind of process may use it.

use std::fmt;

/// Stores are not interchangeable. An embedded run's holds whatever its user could read, which a
/// worker must never offer as an input, and a coordinator's holds results that must not be evicted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Embedded,
    Coordinator,
    Worker,
}

impl Role {
    /// Returns the version that this release writes. Version 2 moved the journal out of the index,
    /// which concerns only a coordinator.
    pub(crate) fn format(self) -> u32 {
        if self == Self::Coordinator { 2 } else { 1 }
    }

    pub(crate) fn marker(self, format: u32) -> String {
        format!("orchestrator store {format}, for {self}\n")
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Embedded => "an embedded run",
            Self::Coordinator => "a coordinator",
            Self::Worker => "a worker",
        })
    }
}
