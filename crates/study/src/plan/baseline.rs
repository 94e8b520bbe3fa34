//! The baselines say what can be predicted with no brain data, from the site alone or from
//! covariates alone.

use std::collections::BTreeSet;

use itertools::Itertools;
use ndarray::{Array1, Array2};
use orchestrator_learn::cv::{FoldResult, SearchSpace};
use orchestrator_learn::hyper::Hyper;
use orchestrator_learn::learner::logistic::Logistic;
use orchestrator_learn::learner::{ClassWeight, Learner, Strength};
use orchestrator_learn::metrics::mean;
use orchestrator_learn::objective::Threshold;
use orchestrator_learn::split::{Sampler, Split};
use orchestrator_learn::stats::coding;
use orchestrator_learn::step::{Standardize, Step};
use orchestrator_learn::target::{Decisions, Target};
use orchestrator_workflow::Workflow;
use orchestrator_workflow::analysis::{Body, Branch, COVARIATES_ONLY, Plan, baseline_kind};
use orchestrator_workflow::cohort::{Cohort, SubjectIndex};

use super::Subcohort;
use crate::plan::columns::{self, CohortColumn};
pub use orchestrator_workflow::analysis::SITE_ONLY;

pub fn is_one(plan: &Plan) -> bool {
    baseline_kind(&plan.name).is_some()
}

/// Returns the columns that the baseline of covariates is fitted on.
pub fn confounds(workflow: &Workflow, cohort: &Cohort) -> Vec<CohortColumn> {
    columns::confounds(workflow, cohort)
        .iter()
        .map(|name| CohortColumn::of(cohort, name, 2))
        .collect()
}

/// Returns the baseline of site, and that of the `confounds` if there are any. The branches of the
/// latter are named after them.
pub fn plans(target: Target, confounds: &[CohortColumn]) -> Vec<Plan> {
    let learner = match target {
        Target::TwoClasses => Learner::Logistic(Logistic {
            c: Hyper::Fixed(Strength::Absolute(1.0)),
            class_weight: Hyper::Fixed(ClassWeight::Balanced),
        }),
    };
    let steps = vec![Step::Standardize(Standardize::default())];
    let space = SearchSpace { threshold: Threshold::None, ..SearchSpace::new(steps, learner) };
    let plan = |name: &str, columns: &[CohortColumn]| {
        let branch =
            |column: &CohortColumn| Branch { name: column.name.clone(), modalities: Vec::new() };
        let branches = columns.iter().map(branch).collect();
        Plan { name: name.to_owned(), body: Body::Learner { branches, space: space.clone() } }
    };
    let covariates = (!confounds.is_empty()).then(|| plan(COVARIATES_ONLY, confounds));
    [plan(SITE_ONLY, &[])].into_iter().chain(covariates).collect()
}

/// Returns subjects × the terms of the `confounds`, with NaN where a cell is missing. The knots of
/// their splines follow from the confounds alone, and from no label.
pub fn covariates(confounds: &[CohortColumn], subjects: &[SubjectIndex]) -> Array2<f64> {
    let known =
        confounds.iter().map(|column| column.covariate(subjects.iter().copied())).collect_vec();
    let mut features: Vec<Vec<f64>> = Vec::new();
    for (column, terms) in confounds.iter().zip(coding::terms(&known, subjects.len())) {
        for mut term in terms.into_iter().map(Array1::into_iter) {
            let entry =
                |&subject: &SubjectIndex| column.has(subject).then(|| term.next()).flatten();
            features
                .push(subjects.iter().map(entry).map(|entry| entry.unwrap_or(f64::NAN)).collect());
        }
    }
    if features.is_empty() {
        features.push(vec![0.0; subjects.len()]);
    }
    Array2::from_shape_fn((subjects.len(), features.len()), |(subject, feature)| {
        features[feature][subject]
    })
}

/// A subject's value is the share of cases at their site less the share overall, or 0 at a site
/// that training never saw. The shares are not taken fold by fold: a fold that tests more cases
/// trains on fewer, which would push the baseline below chance.
pub fn site_only(Subcohort { design, responses, .. }: &Subcohort) -> Vec<FoldResult> {
    let site_of = &design.sites.codes;
    let mean_at = |site: Option<usize>| {
        let here = responses
            .values
            .iter()
            .zip(site_of)
            .filter(|(_, own)| site.is_none_or(|site| site == **own));
        mean(here.map(|(response, _)| *response)).unwrap_or(0.0)
    };
    let (overall, sites) = (mean_at(None), 0..design.sites.names.len());
    let (by_site, elsewhere): (Vec<f64>, f64) = match responses.target {
        Target::TwoClasses => (sites.map(|site| mean_at(Some(site)) - overall).collect(), 0.0),
    };
    let splits = Sampler::new(design).observed_splits(false);
    let fold = |split: &Split| {
        let trained = splits.fits[split.fit].train.iter();
        let seen: BTreeSet<usize> = trained.map(|&subject| site_of[subject]).collect();
        let sites = splits.tested(split).iter().map(|&subject| site_of[subject]);
        let values = sites.map(|site| if seen.contains(&site) { by_site[site] } else { elsewhere });
        FoldResult { held: Decisions::new(1, values.collect()), ..FoldResult::default() }
    };
    splits.outer.iter().map(fold).collect()
}
