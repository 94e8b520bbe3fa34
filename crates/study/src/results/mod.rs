//! This module turns what the evaluations found into the files of a results folder.

mod baselines;
mod choices;
mod description;
pub mod learning_curve;
mod methods;
pub mod outcome;
pub mod outside;
pub mod ranking;
mod scoring;
pub mod splits_table;
pub mod statistics;
mod summary;
mod tables;
pub mod unadapted;

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use orchestrator_workflow::Workflow;
use orchestrator_workflow::cohort::{Cohort, SubjectIndex};

use crate::evaluate::CvWithNull;
use crate::plan::Experiment;
use crate::results::outcome::Outcome;
pub use baselines::{name_baselines, record_leaders};
pub use description::{policy, record};
pub use methods::model_wordings;
pub use scoring::{members, split_name};
pub use summary::summary;
pub use tables::{estimated, predictions};

/// This is the version of the results folder's format.
pub const FORMAT: u32 = 1;

/// This is what all evaluations found.
#[derive(Default)]
pub struct Results {
    /// There is one for each experiment, the baselines included.
    pub outcomes: Vec<Outcome>,
    /// These are the evaluations' entries in `run.json`.
    pub evaluations: serde_json::Map<String, serde_json::Value>,
    /// By evaluation, this holds the subjects whom any of its models was trained on or scored.
    pub analysed: BTreeMap<String, BTreeSet<SubjectIndex>>,
    /// By contrast, these are the subjects of its `[effects.*]` blocks.
    pub in_effects: BTreeMap<String, BTreeSet<SubjectIndex>>,
    /// These contrasts have an `[effects.*]` block with people at sites that share only aggregates.
    pub with_closed_effects: BTreeSet<String>,
    pub learning_curves: Vec<learning_curve::CurvePoint>,
    pub warnings: Vec<String>,
}

impl Results {
    pub fn of(
        workflow: &Workflow,
        experiments: &[Experiment],
        evaluated: &[Vec<CvWithNull>],
    ) -> Self {
        let outcomes: Vec<Outcome> = experiments
            .iter()
            .zip(evaluated)
            .map(|(experiment, evaluated)| scoring::outcome(experiment, evaluated))
            .collect();
        let describe = |(name, evaluation): (&String, _)| {
            (name.clone(), description::describe(name, evaluation, experiments))
        };
        let mut analysed = BTreeMap::<_, BTreeSet<_>>::new();
        for experiment in experiments.iter().filter(|experiment| !experiment.is_baseline()) {
            let subjects = experiment
                .subcohorts
                .iter()
                .flat_map(|subcohort| subcohort.subjects.iter().copied());
            analysed.entry(experiment.name.to_owned()).or_default().extend(subjects);
        }
        Self {
            analysed,
            in_effects: BTreeMap::new(),
            with_closed_effects: BTreeSet::new(),
            learning_curves: Vec::new(),
            warnings: choices::warnings(&outcomes, evaluated),
            evaluations: workflow.evaluations.iter().map(describe).collect(),
            outcomes,
        }
    }

    /// Returns the tables, by their path in the folder.
    pub fn files(&self, cohort: &Cohort) -> BTreeMap<String, Bytes> {
        tables::all(&self.outcomes, cohort)
            .into_iter()
            .map(|(name, bytes)| (name, bytes.into()))
            .collect()
    }

    /// Returns the named pieces of `null.tsv`, which are made one at a time.
    pub fn null_table(&self) -> impl Iterator<Item = (String, Bytes)> {
        let name = |piece| match piece {
            0 => "null.tsv".to_owned(),
            _ => format!("null.tsv{}{piece:08}", orchestrator_task::PIECE_MARK),
        };
        tables::null(&self.outcomes)
            .enumerate()
            .map(move |(piece, bytes)| (name(piece), bytes.into()))
    }
}

/// Returns the model that an evaluation's results lead with: the workflow's `primary` if the
/// evaluation has it, and otherwise the best, or the first of equals.
pub fn leading<'a>(
    workflow: &Workflow,
    evaluation: &str,
    outcomes: &'a [Outcome],
) -> Option<&'a Outcome> {
    let models = || outcomes.iter().filter(|own| own.evaluation == evaluation && own.is_declared());
    let primary = models().find(|own| Some(&own.model) == workflow.primary.as_ref());
    primary.or_else(|| models().min_by(|a, b| a.by_rank(b)))
}
