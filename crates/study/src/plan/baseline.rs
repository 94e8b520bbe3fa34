//! The baselines say what can be predicted with no brain data, from the site alone or from
//! covariates alone.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use ndarray::{Array1, Array2};
use orchestrator_learn::cv::{FoldResult, SearchSpace};
use orchestrator_learn::hyper::Hyper;
use orchestrator_learn::learner::logistic::Logistic;
use orchestrator_learn::learner::ridge::Ridge;
use orchestrator_learn::learner::{ClassWeight, Learner, Strength};
use orchestrator_learn::metrics::mean;
use orchestrator_learn::objective::Threshold;
use orchestrator_learn::split::{Sampler, Split};
use orchestrator_learn::stats::coding;
use orchestrator_learn::stats::describe::quantiles;
use orchestrator_learn::step::{Standardize, Step};
use orchestrator_learn::target::{Decisions, Target};
use orchestrator_workflow::Workflow;
use orchestrator_workflow::analysis::{
    Body, Branch, COVARIATES_ONLY, Evaluation, Plan, baseline_kind,
};
use orchestrator_workflow::cohort::{Cohort, SubjectIndex};

use super::Subcohort;
use crate::plan::columns::{self, CohortColumn};
pub use orchestrator_workflow::analysis::{MEDIAN_ONLY, SITE_ONLY};

pub fn is_one(plan: &Plan) -> bool {
    baseline_kind(&plan.name).is_some()
}

/// Returns the columns that the baseline of covariates is fitted on.
pub fn confounds(
    workflow: &Workflow,
    cohort: &Cohort,
    evaluation: &Evaluation,
) -> Vec<CohortColumn> {
    columns::confounds(workflow, cohort)
        .iter()
        .filter(|name| !evaluation.predicts(name))
        .map(|name| CohortColumn::of(cohort, name, 2))
        .collect()
}

/// Returns the baseline of the median for a number, that of site, and that of the `confounds` if there
/// are any. The branches of the last are named after them.
pub fn plans(target: Target, confounds: &[CohortColumn]) -> Vec<Plan> {
    let learner = match target {
        Target::Number => Learner::Ridge(Ridge {
            alpha: Hyper::Fixed(Strength::Absolute(1.0)),
            ..Ridge::default()
        }),
        Target::TwoClasses | Target::Classes(_) => Learner::Logistic(Logistic {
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
    let median = (target == Target::Number).then(|| plan(MEDIAN_ONLY, &[]));
    median.into_iter().chain([plan(SITE_ONLY, &[])]).chain(covariates).collect()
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

/// A subject's value is the share of cases, or of each class, at their site less the share overall.
/// It is 0 at a site that training never saw. For a number it is their site's mean, or the training
/// mean at an unseen site.
///
/// A site's share or mean is not taken fold by fold: a fold that tests more cases trains on fewer,
/// which would push the baseline below chance.
pub fn site_only(Subcohort { design, responses, .. }: &Subcohort) -> Vec<FoldResult> {
    let (site_of, target) = (&design.sites.codes, responses.target);
    let means = |subjects: &[usize]| -> Vec<f64> {
        let of_output = |output: usize| {
            let value = |response: f64| match target {
                Target::Classes(_) => f64::from(response as usize == output),
                Target::TwoClasses | Target::Number => response,
            };
            mean(subjects.iter().map(|&subject| responses.values[subject].map(value)))
                .unwrap_or(0.0)
        };
        (0..target.outputs()).map(of_output).collect()
    };
    let everyone = (0..design.subjects()).collect_vec();
    let origin = if target == Target::Number { vec![0.0] } else { means(&everyone) };
    let of_site = |site: &[usize]| {
        (
            site_of[site[0]],
            means(site).iter().zip(&origin).map(|(own, all)| own - all).collect_vec(),
        )
    };
    let by_site: BTreeMap<usize, Vec<f64>> =
        everyone.chunk_by(|&a, &b| site_of[a] == site_of[b]).map(of_site).collect();
    let splits = Sampler::new(design).observed_splits(false);
    let fold = |split: &Split| {
        let train = &splits.fits[split.fit].train;
        let seen: BTreeSet<usize> = train.iter().map(|&subject| site_of[subject]).collect();
        let elsewhere =
            if target == Target::Number { means(train) } else { vec![0.0; target.outputs()] };
        let sites = splits.tested(split).iter().map(|&subject| site_of[subject]);
        let values =
            sites.flat_map(|site| if seen.contains(&site) { &by_site[&site] } else { &elsewhere });
        FoldResult {
            held: Decisions::new(target.outputs(), values.copied().collect()),
            ..FoldResult::default()
        }
    };
    splits.outer.iter().map(fold).collect()
}

/// Every subject gets the median of the fold's training responses.
pub fn median_only(Subcohort { design, responses, .. }: &Subcohort) -> Vec<FoldResult> {
    let splits = Sampler::new(design).observed_splits(false);
    let fold = |split: &Split| {
        let train = splits.fits[split.fit].train.iter();
        let [median] =
            quantiles(&train.filter_map(|&subject| responses.values[subject]).collect_vec(), [0.5]);
        let held = Decisions::new(1, vec![median.unwrap_or(f64::NAN); split.tested]);
        FoldResult { held, ..FoldResult::default() }
    };
    splits.outer.iter().map(fold).collect()
}
