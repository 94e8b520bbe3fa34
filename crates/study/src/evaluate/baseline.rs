//! What can be predicted with no brain data: from the site alone, or from covariates alone.

use std::collections::BTreeSet;

use ndarray::Array2;
use orchestrator_learn::design::{Design, Sampler, Split};
use orchestrator_learn::nested::{Fold, Mix, Preparation, Recipe, Search, Threshold};
use orchestrator_workflow::Workflow;
use orchestrator_workflow::analysis::{self, Body, Branch, Plan};
use orchestrator_workflow::cohort::{Cell, Cohort};
use serde_json::{from_value, json};

pub const SITE_ONLY: &str = "site-only";
pub const COVARIATES_ONLY: &str = "covariates-only";

pub fn is_one(plan: &Plan) -> bool {
    [SITE_ONLY, COVARIATES_ONLY].contains(&plan.name.as_str())
}

/// The second is there if the workflow names covariates. Its branches are named after them.
pub fn plans(workflow: &Workflow) -> Vec<Plan> {
    let plan = |name: &str, columns: Vec<String>| {
        let standardize =
            from_value(json!({ "kind": "standardize" })).expect("the step has defaults");
        let logistic =
            from_value(json!({ "kind": "logistic", "c": 1.0, "class_weight": "balanced" }))
                .expect("a learner");
        let preparation = Preparation { branches: vec![vec![standardize]], mix: Mix::Concatenate };
        let recipe = Recipe {
            preparation,
            learners: vec![logistic],
            threshold: Threshold::None,
            search: Search::Grid,
        };
        let branches =
            columns.into_iter().map(|name| Branch { name, modalities: Vec::new() }).collect();
        Plan { name: name.to_owned(), body: Body::Learner { branches, recipe } }
    };
    let confounds = analysis::confounds(workflow);
    let covariates = (!confounds.is_empty()).then(|| plan(COVARIATES_ONLY, confounds));
    [plan(SITE_ONLY, Vec::new())].into_iter().chain(covariates).collect()
}

/// Subjects × numbers and indicators of categories, with NaN where a cell is missing.
pub fn covariates<'a>(
    cohort: &Cohort,
    subjects: &[usize],
    columns: impl Iterator<Item = &'a String>,
) -> Array2<f64> {
    let mut features: Vec<Vec<f64>> = Vec::new();
    for column in columns {
        let cells = || subjects.iter().map(|&subject| cohort.subjects[subject].columns.get(column));
        let levels: BTreeSet<Option<&String>> = cells()
            .map(|cell| if let Some(Cell::Category(name)) = cell { Some(name) } else { None })
            .collect();
        for level in levels {
            let value = |cell: Option<&Cell>| match cell {
                Some(Cell::Number(number)) => *number,
                Some(Cell::Category(name)) => f64::from(level == Some(name)),
                None => f64::NAN,
            };
            features.push(cells().map(value).collect());
        }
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
