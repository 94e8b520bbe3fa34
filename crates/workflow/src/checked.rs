//! The type of a workflow that has passed its checks.

use std::ops::Deref;

use crate::UncheckedWorkflow;

/// A workflow that has passed every check that needs no data, so each name in it refers to a block.
/// Only [`Workflow::parse`] makes one, and its keys are read through `Deref`.
#[derive(Clone, Debug, serde::Serialize)]
#[serde(transparent)]
pub struct Workflow(pub(crate) UncheckedWorkflow);

impl Workflow {
    /// Lets the program derive a workflow of its own, such as one site's part of a study. The
    /// checks are not run again, so the caller must leave no name without its block.
    pub fn edit_unchecked(&mut self) -> &mut UncheckedWorkflow {
        &mut self.0
    }
}

impl Deref for Workflow {
    type Target = UncheckedWorkflow;

    fn deref(&self) -> &UncheckedWorkflow {
        &self.0
    }
}
