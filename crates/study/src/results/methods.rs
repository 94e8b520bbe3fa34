//! This module holds the wording of each model's steps, learners and fusion, which `run.json` hands
//! to the report.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use orchestrator_features::Dataset;
use orchestrator_learn::hyper::Hyper;
use orchestrator_learn::step::Step;
use orchestrator_learn::target::TargetKind;
use orchestrator_learn::wording::Wording;
use orchestrator_workflow::Workflow;
use orchestrator_workflow::analysis::{Model, Plan};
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
    let (widths, targets) = (dataset.widths(), targets_by_model(workflow));
    let kinds = |name: &str| targets.get(name).map_or(&[][..], Vec::as_slice);
    let word = |name: &str, model: &Model| ModelWording {
        fusion: (model.fusion.as_ref())
            .map(|own| for_targets(|kind| own.wording(kind), kinds(name))),
        steps: steps_as_fitted(model, &widths).iter().map(Step::wording).collect(),
        learners: (model.learner.iter())
            .map(|learner| for_targets(|kind| learner.wording(kind), kinds(name)))
            .collect(),
    };
    workflow.models.iter().map(|(name, model)| (name, word(name, model))).collect()
}

/// Returns the kinds of target that each model is fitted to, alone or as a member of another.
fn targets_by_model(workflow: &Workflow) -> BTreeMap<String, Vec<TargetKind>> {
    let mut targets = BTreeMap::<String, Vec<TargetKind>>::new();
    for evaluation in workflow.evaluations.values() {
        let kind = evaluation.target().kind();
        for name in Plan::names(workflow, evaluation) {
            let plan = Plan::of(workflow, name);
            for model in plan.descendants().into_iter().chain([&plan]) {
                let kinds = targets.entry(model.name.clone()).or_default();
                if !kinds.contains(&kind) {
                    kinds.push(kind);
                }
            }
        }
    }
    targets
}

/// Words a learner or a fusion for the first of the targets, and for the others in parentheses.
fn for_targets(wording: impl Fn(TargetKind) -> Wording, targets: &[TargetKind]) -> Wording {
    let mut all = wording(targets.first().copied().unwrap_or(TargetKind::TwoClasses));
    for &target in targets.iter().skip(1) {
        let Wording { text, references } = wording(target);
        if text != all.text {
            all = all.then(format!(" (for {target}, {text})"));
            all.references.extend(references);
        }
    }
    all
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
            Step::Correlation(filter) => is_single |= keeps_one(&filter.used, &filter.keep),
            Step::RankSum(filter) => is_single |= keeps_one(&filter.used, &filter.keep),
            _ => {}
        }
    }
    steps
}
