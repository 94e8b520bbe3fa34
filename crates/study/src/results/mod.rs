//! The files of a results folder that hold predictions, scores and choices.

mod choices;
mod description;
mod scoring;
mod summary;
mod tables;

use std::collections::BTreeMap;

use bytes::Bytes;
use orchestrator_workflow::Workflow;
use orchestrator_workflow::cohort::Cohort;

use crate::evaluate::{Trial, Tuned};
use crate::outcome::Outcome;
use choices::Selected;
pub use scoring::split_name;
pub use summary::summary;

/// The version of the results folder's format.
pub const FORMAT: u32 = 1;

/// What all evaluations found.
pub struct Results {
    /// One per trial, baselines among them.
    pub outcomes: Vec<Outcome>,
    /// By outcome.
    choices: Vec<Vec<Selected>>,
    /// By outcome: how an unseen site was treated, where the model's steps make that matter.
    policies: Vec<Option<&'static str>>,
    /// By evaluation, for `run.json`.
    pub evaluations: serde_json::Map<String, serde_json::Value>,
    pub warnings: Vec<String>,
}

impl Results {
    pub fn of(workflow: &Workflow, trials: &[Trial], tuned: &[Vec<Tuned>]) -> Self {
        let pairs = || trials.iter().zip(tuned);
        let choices: Vec<Vec<Selected>> =
            pairs().map(|(trial, tuned)| choices::selected(trial, tuned)).collect();
        Self {
            outcomes: pairs().map(|(trial, tuned)| scoring::outcome(trial, tuned)).collect(),
            warnings: pairs()
                .zip(&choices)
                .flat_map(|((trial, tuned), choices)| choices::warnings(trial, tuned, choices))
                .collect(),
            choices,
            policies: trials.iter().map(description::policy).collect(),
            evaluations: workflow
                .evaluations
                .iter()
                .map(|(name, evaluation)| {
                    (name.clone(), description::describe(name, evaluation, trials))
                })
                .collect(),
        }
    }

    /// By path in the folder.
    pub fn files(&self, cohort: &Cohort) -> BTreeMap<String, Bytes> {
        tables::all(self, cohort).into_iter().map(|(name, bytes)| (name, bytes.into())).collect()
    }
}
