//! This module works out which baselines stand beside which models.
//!
//! A baseline is scored once for each set of people that an evaluation's models have, and is named
//! after the first of those models. The ones beside the leading model get the plain name.

use orchestrator_learn::wording;
use orchestrator_workflow::Workflow;
use orchestrator_workflow::analysis::{
    self, COVARIATES_ONLY, MEDIAN_ONLY, SITE_ONLY, baseline_kind,
};

use super::{Results, leading};
use crate::results::outcome::Outcome;

pub fn name_baselines(workflow: &Workflow, outcomes: &mut Vec<Outcome>) {
    // Sites that share only aggregates do not say who was scored, so their counts must agree.
    let counts = |outcome: &Outcome| -> Vec<_> {
        outcome.cells.iter().map(|cell| (cell.test.clone(), cell.size)).collect()
    };
    for place in 0..outcomes.len() {
        let baseline = &outcomes[place];
        if baseline.is_baseline() && baseline.from_aggregates {
            let is_beside = |model: &&Outcome| {
                model.is_declared()
                    && model.evaluation == baseline.evaluation
                    && counts(model) == counts(baseline)
            };
            let beside =
                outcomes.iter().filter(is_beside).map(|model| model.model.clone()).collect();
            let baseline = &mut outcomes[place];
            baseline.beside = beside;
            if baseline_kind(&baseline.model) == Some(COVARIATES_ONLY) {
                let evaluation = &workflow.evaluations[&baseline.evaluation];
                baseline.covariates = analysis::confounds(workflow);
                baseline.covariates.retain(|name| !evaluation.predicts(name));
            }
        }
    }
    outcomes.retain(|outcome| !(outcome.is_baseline() && outcome.beside.is_empty()));
    for evaluation in workflow.evaluations.keys() {
        let Some(leader) = leading(workflow, evaluation, outcomes) else { continue };
        let leader = leader.model.clone();
        let mut named = Vec::new();
        for outcome in outcomes.iter_mut().filter(|outcome| outcome.evaluation == *evaluation) {
            if let Some(kind) = baseline_kind(&outcome.model)
                && outcome.beside.contains(&leader)
                && !named.contains(&kind)
            {
                outcome.model = kind.to_owned();
                named.push(kind);
            }
        }
    }
}

/// Adds to each evaluation's entry in `run.json` its leading model, and the words for the baselines
/// that stand beside that model.
pub fn record_leaders(workflow: &Workflow, Results { outcomes, evaluations, .. }: &mut Results) {
    for (name, entry) in evaluations {
        let Some(leader) = leading(workflow, name, outcomes) else { continue };
        let is_beside = |own: &&Outcome| {
            own.evaluation == *name && baseline_kind(&own.model) == Some(own.model.as_str())
        };
        let words = |own: &Outcome| match own.model.as_str() {
            COVARIATES_ONLY => format!("{} alone", wording::names(&own.covariates)),
            MEDIAN_ONLY => "the training median".to_owned(),
            SITE_ONLY => "site alone".to_owned(),
            other => format!("`{other}`"),
        };
        entry["leading"] = leader.model.as_str().into();
        entry["baselines"] =
            outcomes.iter().filter(is_beside).map(|own| (&own.model, words(own))).collect();
    }
}
