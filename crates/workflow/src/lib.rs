//! The workflow schema, the cohort and their checks.

pub mod analysis;
pub mod cohort;
pub mod images;
pub mod outputs;
pub mod statistics;

use indexmap::IndexMap;

use analysis::{Evaluation, Model};

/// A workflow that has passed every check that needs no data, with its `each` lists expanded.
#[derive(Clone, Debug, serde::Serialize)]
pub struct Workflow {
    pub name: String,
    pub seed: u64,
    pub models: IndexMap<String, Model>,
    pub evaluations: IndexMap<String, Evaluation>,
    /// For each `[model.NAME]` that `each` expanded, the models that it became.
    pub campaigns: IndexMap<String, Vec<String>>,
    pub statistics: statistics::Statistics,
    pub outputs: outputs::Outputs,
}

impl Workflow {
    /// `file:line` of a key such as `["evaluation", "within", "folds"]`, or of the nearest table
    /// around it that the file has.
    pub fn locate(&self, _key: &[&str]) -> String {
        todo!()
    }
}
