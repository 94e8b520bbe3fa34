//! The statistics that follow from predictions, null scores and the cohort.

use bytes::Bytes;
use orchestrator_workflow::Workflow;

use crate::gather::Gathered;
use crate::outcome::Outcome;

/// Files for the results folder, by path, and warnings in plain words.
pub fn tables(
    _workflow: &Workflow,
    _gathered: &Gathered,
    _outcomes: &[Outcome],
) -> (Vec<(String, Bytes)>, Vec<String>) {
    (Vec::new(), Vec::new())
}
