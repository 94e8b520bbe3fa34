//! This module holds the wording of each model's steps, learners and fusion, which `run.json` hands
//! to the report.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use orchestrator_features::Dataset;
use orchestrator_learn::hyper::Hyper;
use orchestrator_learn::learner::Learner;
use orchestrator_learn::step::Step;
use orchestrator_learn::wording::Wording;
use orchestrator_workflow::Workflow;
use orchestrator_workflow::analysis::{Fusion, Model};
use serde::Serialize;

#[derive(Serialize)]
pub struct ModelWording {
    fusion: Option<Wording>,
    steps: Vec<Wording>,
    learners: Vec<Wording>,
}

/// Words every model of the workflow, by its name.
pub fn model_wordings<'a>(
    workflow: &'a Workflow,
    dataset: &Dataset,
) -> IndexMap<&'a String, ModelWording> {
    let widths = dataset.widths();
    let word = |model: &Model| ModelWording {
        fusion: model.fusion.as_ref().map(Fusion::wording),
        steps: steps_as_fitted(model, &widths).iter().map(Step::wording).collect(),
        learners: model.learner.iter().map(Learner::wording).collect(),
    };
    workflow.models.iter().map(|(name, model)| (name, word(model))).collect()
}

/// Returns the steps that are used. ComBat has no prior where it gets only one feature, so its
/// empirical Bayes is turned off there.
fn steps_as_fitted(model: &Model, widths: &BTreeMap<&String, usize>) -> Vec<Step> {
    let width: Option<usize> = model.modality.iter().map(|name| widths.get(name)).sum();
    let mut is_single = width == Some(1);
    let mut steps: Vec<Step> = model.steps.iter().filter(|step| step.is_used()).cloned().collect();
    let keeps_one = |used: &Hyper<bool>, count: &Option<Hyper<usize>>| {
        *used == Hyper::Fixed(true) && *count == Some(Hyper::Fixed(1))
    };
    for step in &mut steps {
        match step {
            Step::Combat(combat) if is_single => combat.empirical_bayes = Hyper::Fixed(false),
            Step::Pca(pca) => is_single |= keeps_one(&pca.used, &pca.components),
            Step::RankSum(filter) => is_single |= keeps_one(&filter.used, &filter.keep),
            _ => {}
        }
    }
    steps
}
