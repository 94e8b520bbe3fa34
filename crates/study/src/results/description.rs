//! This module words the splits and permutations that really ran, for a methods section.

use itertools::Itertools;
use orchestrator_learn::objective::Threshold;
use orchestrator_learn::split::{self, Design, InnerSplitter, Sampler};
use orchestrator_learn::target::Target;
use orchestrator_tables::{counted, quote_some};
use orchestrator_workflow::analysis::{Evaluation, Inner, NewSite, Plan, Scheme};
use serde_json::{Value, json};

use crate::plan::{Experiment, baseline};

pub fn describe(name: &str, evaluation: &Evaluation, experiments: &[Experiment]) -> Value {
    let experiments: Vec<&Experiment> = experiments
        .iter()
        .filter(|experiment| experiment.name == name && !experiment.is_baseline())
        .collect();
    let designs: Vec<&Design> = experiments
        .iter()
        .flat_map(|experiment| &experiment.subcohorts)
        .map(|subcohort| &subcohort.design)
        .collect();
    let mut sentences = vec![splits(evaluation, &designs)];
    sentences.extend(balance(evaluation, &designs));
    if let Some(sites) = &evaluation.sites {
        sentences.push(format!("It used only {}.", quote_some(sites.iter())));
    }
    if !evaluation.require.is_empty() {
        sentences.push(format!("Every subject had {}.", quote_some(evaluation.require.iter())));
    }
    if designs.iter().any(|design| design.groups.iter().duplicates().next().is_some()) {
        sentences
            .push("The members of a group were never split between training and test.".to_owned());
    }
    if experiments
        .iter()
        .flat_map(|experiment| experiment.plan.leaves())
        .any(|(_, space)| space.tunes())
    {
        let by = designs.iter().map(|design| match design.inner {
            InnerSplitter::OtherFolds => "on the other outer folds".to_owned(),
            InnerSplitter::Folds(folds) => format!("on {folds} inner folds"),
            InnerSplitter::Sites => "by leaving out each training site".to_owned(),
        });
        let metric = evaluation.objective().metric.name();
        sentences.push(format!(
            "Models were tuned for {metric} within each training set, {}.",
            by.unique().join(" or ")
        ));
    }
    if let Some(policy) =
        experiments.iter().find_map(|experiment| policy(evaluation, &experiment.plan))
    {
        let how = match evaluation.new_site {
            NewSite::Adapt if evaluation.case_share.is_empty() => {
                "estimated from its own subjects, without their labels"
            }
            NewSite::Adapt => {
                "estimated from its own subjects without their labels, corrected for the declared share of cases"
            }
            NewSite::Calibrate if evaluation.target() == Target::Number => {
                "estimated from its own subjects, and its level set by the known values of some of them, who were not scored"
            }
            NewSite::Calibrate => {
                "estimated from its own subjects, and its threshold set with the help of some of its controls, who were not scored"
            }
            NewSite::None => "left as it was",
        };
        sentences.push(format!("The effect of an unseen site was {how} (policy `{policy}`)."));
    }
    let models_sites = experiments.iter().flat_map(|own| own.plan.leaves()).any(|(_, space)| {
        space.preparation.models_sites() && space.threshold == Threshold::Midpoint
    });
    let tests_known_sites = matches!(evaluation.scheme, Scheme::Pooled | Scheme::Holdout)
        && evaluation.inner == Inner::Folds;
    if evaluation.target() == Target::Number && models_sites && tests_known_sites {
        sentences.push("Where steps removed the sites' means, the estimates at each training site were shifted by the mean out-of-fold error of its training subjects.".to_owned());
    }
    if evaluation.permutations > 0 {
        let kept =
            designs.iter().map(|design| Sampler::new(design).keeps_splits()).all_equal_value();
        let how = match kept {
            Ok(true) => "keeping the splits",
            Ok(false) => "drawing the splits anew each time",
            Err(_) => {
                "keeping the splits where the folds were large enough and otherwise drawing them anew"
            }
        };
        let permutations = evaluation.permutations;
        sentences.push(format!("Labels were permuted {permutations} times within sites, {how}, and everything that sees a label was redone."));
    }
    record(evaluation, &sentences.join(" "))
}

/// Returns the evaluation's entry in `run.json`.
pub fn record(evaluation: &Evaluation, description: &str) -> Value {
    json!({
        "scheme": evaluation.scheme,
        "target": {
            "kind": evaluation.target().kind(),
            "name": evaluation.target,
            "column": evaluation.predicted.as_ref().map(|block| &block.column),
            "classes": evaluation.predicted.as_ref().map(|block| &block.classes),
        },
        "metric": evaluation.metric,
        "permutations": evaluation.permutations,
        "description": description,
    })
}

fn splits(evaluation: &Evaluation, designs: &[&Design]) -> String {
    let times = |repeats: usize| {
        if repeats > 1 { format!(" repeated {repeats} times") } else { String::new() }
    };
    let methods = designs.iter().filter_map(|design| match design.scheme {
        split::Splitter::Folds { folds, repeats } => {
            Some(format!("stratified {folds}-fold cross-validation{}", times(repeats)))
        }
        split::Splitter::LeaveOneOut => Some("leave-one-out cross-validation".to_owned()),
        split::Splitter::MonteCarlo { fraction, repeats } => Some(format!(
            "{} that tested {} of the subjects",
            counted(repeats, "stratified random split"),
            percent(fraction)
        )),
        split::Splitter::Given(_) => Some("cross-validation on given folds".to_owned()),
        _ => None,
    });
    let method = methods.unique().join(" or ");
    match evaluation.scheme {
        Scheme::WithinSite => format!("Each site was evaluated alone, by {method}."),
        Scheme::Pooled if designs.iter().all(|design| design.sites.names.len() == 1) => {
            format!("The models were evaluated by {method}.")
        }
        Scheme::Pooled => {
            format!("The subjects of all sites were evaluated together, by {method}.")
        }
        Scheme::LeaveOneSiteOut => {
            "Each site in turn was tested by a model trained on all the others.".to_owned()
        }
        Scheme::Transfer => format!(
            "A model trained at each site was tested at each other site, and at its own by {method}."
        ),
        Scheme::Holdout => holdout(designs).unwrap_or_default(),
    }
}

fn percent(share: f64) -> String {
    format!("{}%", (1000.0 * share).round() / 10.0)
}

fn holdout(designs: &[&Design]) -> Option<String> {
    let Design { scheme: split::Splitter::Holdout { train, fraction }, sites, .. } =
        designs.first()?
    else {
        return None;
    };
    let named = |trains: bool| {
        sites
            .names
            .iter()
            .zip(train)
            .filter_map(move |(name, &own)| (own == trains).then_some(name))
    };
    let kept_back = (*fraction > 0.0).then(|| {
        format!("on a random {} of their subjects, who were held out", percent(*fraction))
    });
    let unseen = named(false).next().map(|_| format!("at {}", quote_some(named(false))));
    Some(format!(
        "One model was trained at {}, and tested {}.",
        quote_some(named(true)),
        kept_back.into_iter().chain(unseen).join(", and ")
    ))
}

/// Returns what random splits were stratified by.
fn balance(evaluation: &Evaluation, designs: &[&Design]) -> Option<String> {
    let drawn = designs.iter().find(|design| {
        matches!(design.scheme, split::Splitter::Folds { .. } | split::Splitter::MonteCarlo { .. })
    })?;
    let site = (drawn.by_site && drawn.sites.names.len() > 1).then(|| "site".to_owned());
    let columns = evaluation.strata().map(|column| format!("`{column}`"));
    let response =
        if evaluation.target() == Target::Number { "the target's rank" } else { "class" };
    let strata = [response.to_owned()].into_iter().chain(site).chain(columns).join(" and ");
    Some(format!("Splits were stratified by {strata}."))
}

/// Returns the name of the policy for unseen sites, if the model has a step that follows it.
pub fn policy(evaluation: &Evaluation, plan: &Plan) -> Option<&'static str> {
    let name = match evaluation.new_site {
        NewSite::Adapt => "adapt",
        NewSite::Calibrate => "calibrate",
        NewSite::None => "none",
    };
    // The level of a number is calibrated whatever the steps.
    let is_levelled = evaluation.new_site == NewSite::Calibrate
        && evaluation.target() == Target::Number
        && !baseline::is_one(plan)
        && !plan.is_outside();
    (evaluation.crosses_sites() && (is_levelled || plan.steps().any(|step| step.models_sites())))
        .then_some(name)
}
