//! What can be predicted with no brain data: from the site alone, or from covariates alone.

use std::collections::BTreeSet;

use itertools::Itertools;
use ndarray::{Array1, Array2};
use orchestrator_learn::cv::{Fold, Mix, Preparation, Search, SearchSpace, Threshold};
use orchestrator_learn::split::{Design, Sampler, Split};
use orchestrator_learn::stats::spline;
use orchestrator_workflow::Workflow;
pub use orchestrator_workflow::analysis::SITE_ONLY;
use orchestrator_workflow::analysis::{Body, Branch, COVARIATES_ONLY, Plan, baseline_kind};
use orchestrator_workflow::cohort::Cohort;
use serde_json::{from_value, json};

use crate::plan::columns::{self, Column};

pub fn is_one(plan: &Plan) -> bool {
    baseline_kind(&plan.name).is_some()
}

/// The baseline of site, and that of the confounds if there are any. Its branches are named after them.
pub fn plans(workflow: &Workflow, cohort: &Cohort) -> Vec<Plan> {
    let plan = |name: &str, columns: Vec<String>| {
        let standardize =
            from_value(json!({ "kind": "standardize" })).expect("the step has defaults");
        let logistic =
            from_value(json!({ "kind": "logistic", "c": 1.0, "class_weight": "balanced" }))
                .expect("a learner");
        let preparation = Preparation { branches: vec![vec![standardize]], mix: Mix::Concatenate };
        let recipe = SearchSpace {
            preparation,
            learners: vec![logistic],
            threshold: Threshold::None,
            search: Search::Grid,
        };
        let branches =
            columns.into_iter().map(|name| Branch { name, modalities: Vec::new() }).collect();
        Plan { name: name.to_owned(), body: Body::Learner { branches, recipe } }
    };
    let confounds = columns::confounds(workflow, cohort);
    let covariates = (!confounds.is_empty()).then(|| plan(COVARIATES_ONLY, confounds));
    [plan(SITE_ONLY, Vec::new())].into_iter().chain(covariates).collect()
}

/// Subjects × the terms of a spline for each number and an indicator for each category, with NaN
/// where a cell is missing. The knots follow from the covariates alone, and from no label.
pub fn covariates<'a>(
    cohort: &Cohort,
    subjects: &[usize],
    names: impl Iterator<Item = &'a String>,
) -> Array2<f64> {
    let columns = names.map(|name| Column::of(cohort, name, 2)).collect_vec();
    let numeric = columns.iter().filter(|column| column.levels.is_empty()).count();
    let knots = spline::knots(subjects.len(), numeric);
    let mut features: Vec<Array1<f64>> = Vec::new();
    for Column { values, levels, .. } in &columns {
        let values = || subjects.iter().map(|&subject| values[subject]);
        if levels.is_empty() {
            let values = values().map(|value| value.unwrap_or(f64::NAN)).collect_vec();
            features.extend(spline::terms(&values, knots));
        }
        features.extend((0..levels.len()).map(|level| {
            values().map(|own| own.map_or(f64::NAN, |own| f64::from(own == level as f64))).collect()
        }));
    }
    if features.is_empty() {
        features.push(Array1::zeros(subjects.len()));
    }
    Array2::from_shape_fn((subjects.len(), features.len()), |(subject, feature)| {
        features[feature][subject]
    })
}

/// A subject's value is the share of cases at their site less the share overall, or 0 at a site
/// that training never saw. The shares are not taken fold by fold: a fold that tests more cases
/// trains on fewer, which would push the baseline below chance.
pub fn site_only(design: &Design) -> Vec<Fold> {
    let share = |site: Option<usize>| {
        let here = design
            .classes
            .iter()
            .zip(&design.sites.codes)
            .filter(|(_, code)| site.is_none_or(|site| site == **code));
        orchestrator_learn::metrics::mean(here.map(|(class, _)| class.map(f64::from)))
            .unwrap_or(0.0)
    };
    let overall = share(None);
    let excess: Vec<f64> =
        (0..design.sites.names.len()).map(|site| share(Some(site)) - overall).collect();
    let splits = Sampler::new(design).observed_splits(false);
    let fold = |split: &Split| {
        let rows = &splits.fits[split.fit];
        let seen: BTreeSet<usize> =
            rows.train.iter().map(|&subject| design.sites.codes[subject]).collect();
        let sites = splits.judged(split).iter().map(|&subject| design.sites.codes[subject]);
        Fold {
            held: sites.map(|site| if seen.contains(&site) { excess[site] } else { 0.0 }).collect(),
            ..Fold::default()
        }
    };
    splits.outer.iter().map(fold).collect()
}
