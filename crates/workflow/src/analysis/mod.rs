//! The `[model.*]` and `[evaluation.*]` blocks.

mod evaluation;
mod list;
mod model;

pub use evaluation::Evaluation;
pub use list::List;
pub use model::Model;

use crate::Workflow;

/// What is wrong with models and evaluations, each as the path of its key and the cause and remedy.
pub fn problems(
    _workflow: &Workflow,
    _modalities: &[&str],
    _contrasts: &[&str],
) -> Vec<(Vec<String>, String)> {
    Vec::new()
}

/// The cohort columns that models and evaluations read, each with the path of its key.
pub fn columns(_workflow: &Workflow) -> Vec<(Vec<String>, String)> {
    Vec::new()
}

/// The files beside the workflow that evaluations read, each with the path of its key.
pub fn assets(_workflow: &Workflow) -> Vec<(Vec<String>, String)> {
    Vec::new()
}
