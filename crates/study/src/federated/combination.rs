//! This module makes one linear model from several sites' own.
//!
//! The shared steps are fitted from the training sites' sufficient statistics. At each site they
//! multiply every feature by some gain, so that site's weights divided by the gains are the same
//! direction in the common space. The directions are scaled to one length, so that no site's choice
//! of C decides its say, and averaged in proportion to the sites' sizes.

use std::collections::{BTreeSet, HashSet};

use itertools::Itertools;
use ndarray::{Array1, Array2, ArrayView2, Axis, concatenate};
use orchestrator_learn::covariates::Term;
use orchestrator_learn::moments::StandIns;
use orchestrator_learn::objective::Calibration;
use orchestrator_learn::pipeline::{FrozenSteps, TrainedSteps, Wanted};
use orchestrator_learn::source::Source;
use orchestrator_learn::step::{SITE, Step};
use orchestrator_learn::subjects::{Categories, Covariate, Subjects, UnseenSite};
use orchestrator_learn::target::{Decisions, Label};
use orchestrator_model::FittedLearner;
use orchestrator_task::Failure;
use orchestrator_workflow::cohort::{Cohort, SubjectIndex};

use super::local_data::{Loaded, places};
use super::messages::{Regressor, SharedWeights, SiteLearner, SiteMoments};
use super::terms;

/// These are the shared steps of one branch, fitted on the training sites.
pub struct CommonSpace<'a> {
    sites: Vec<&'a SiteMoments>,
    /// These are the features that every site has.
    keys: Vec<u64>,
    regressors: Vec<Regressor>,
    steps: FrozenSteps,
}

impl<'a> CommonSpace<'a> {
    /// `sites` is not empty, and `own` are the keys of the site to be tested.
    pub fn fit(steps: &[Step], sites: Vec<&'a SiteMoments>, own: &[u64]) -> Result<Self, Failure> {
        let theirs: Vec<HashSet<&u64>> =
            sites.iter().map(|site| site.keys.iter().collect()).collect();
        let keys = own
            .iter()
            .copied()
            .filter(|key| theirs.iter().all(|keys| keys.contains(key)))
            .collect_vec();
        let regressors = sites
            .iter()
            .flat_map(|site| site.covariates.iter().cloned())
            .collect::<BTreeSet<_>>()
            .into_iter()
            .collect_vec();
        let (mut stand_ins, mut designs, mut names, mut labels) =
            (Vec::<StandIns>::new(), Vec::new(), Vec::new(), Vec::new());
        for site in &sites {
            let columns = places(&site.keys, &keys).into_iter().flatten().collect_vec();
            for (is_case, moments) in &site.groups {
                let group = moments.select(&columns).stand_ins();
                designs.push(widened(group.covariates.view(), site, &regressors));
                names.extend(std::iter::repeat_n(site.site.as_str(), moments.count));
                labels.extend(std::iter::repeat_n(Label::of_class(*is_case), moments.count));
                stand_ins.push(group);
            }
        }
        let design =
            concatenate(Axis(0), &designs.iter().map(|design| design.view()).collect_vec())
                .map_err(Failure::system)?;
        let (subjects, rows) = (subjects(&names, design.view()), (0..names.len()).collect_vec());
        let steps = steps.iter().map(|step| on_regressors(step, &regressors)).collect_vec();
        let needs = Wanted { gram: false, head: None, frozen: true };
        let steps = TrainedSteps::fit(&steps, &stand_ins, &subjects, &rows, &labels, needs)
            .map_err(Failure::input)?
            .freeze(None);
        Ok(Self { sites, keys, regressors, steps })
    }

    /// Returns the test site's subjects in the common space.
    pub fn place(
        &self,
        loaded: &Loaded,
        cohort: &Cohort,
        tested: &[SubjectIndex],
        unseen: &[UnseenSite],
    ) -> Result<Array2<f64>, Failure> {
        let names =
            tested.iter().map(|&subject| cohort.subjects[subject].site.as_str()).collect_vec();
        let subjects = subjects(&names, terms::design(cohort, tested, &self.regressors).view());
        self.apply(&*loaded.aligned(&self.keys)?, &subjects, unseen)
    }

    /// Returns the mean in the common space and each feature's gain, averaged over `sites` by their
    /// sizes.
    fn image(&self, sites: &[String]) -> Result<(Array1<f64>, Array1<f64>), Failure> {
        let (mut mean, mut gain, mut total) =
            (Array1::zeros(self.keys.len()), Array1::zeros(self.keys.len()), 0.0);
        for site in self.sites.iter().filter(|site| sites.contains(&site.site)) {
            let columns = places(&site.keys, &self.keys).into_iter().flatten().collect_vec();
            for (_, moments) in &site.groups {
                let means = moments.means.select(Axis(0), &columns);
                // A step in proportion to the value loses nothing to rounding, whatever the units.
                let step = means.mapv(|mean| if mean == 0.0 { 1.0 } else { mean.abs() });
                let probes = ndarray::stack![Axis(0), means, &means + &step];
                let covariates =
                    ndarray::stack![Axis(0), moments.covariate_means, moments.covariate_means];
                let subjects = subjects(
                    &[site.site.as_str(); 2],
                    widened(covariates.view(), site, &self.regressors).view(),
                );
                let found =
                    self.apply(&probes.as_standard_layout().into_owned(), &subjects, &[])?;
                mean.scaled_add(moments.count as f64, &found.row(0));
                gain.scaled_add(moments.count as f64, &((&found.row(1) - &found.row(0)) / step));
                total += moments.count as f64;
            }
        }
        Ok((mean / total, gain / total))
    }

    fn apply(
        &self,
        source: &dyn Source,
        subjects: &Subjects,
        unseen: &[UnseenSite],
    ) -> Result<Array2<f64>, Failure> {
        self.steps
            .apply(source, subjects, &(0..subjects.sites.codes.len()).collect_vec(), unseen)
            .map_err(Failure::input)
    }
}

/// Returns the combined model's raw values for subjects that are `placed` in each branch's space, and
/// their calibration. `learners` come with the sites that they were trained on, and there is one at
/// least.
pub fn decide(
    spaces: &[CommonSpace],
    placed: &[Array2<f64>],
    learners: &[(&[String], &FittedLearner<SiteLearner>)],
) -> Result<(Decisions, Calibration), Failure> {
    let mut centring = Vec::new();
    let (mut sum, mut length, mut total) = (Array1::<f64>::zeros(placed[0].nrows()), 0.0, 0.0);
    for (sites, FittedLearner { candidate, calibration, data: learner, .. }) in learners {
        let SharedWeights::Direction { weights, at_mean } = &learner.form else { continue };
        let (mut values, mut square, mut first) = (Array1::from_elem(sum.len(), *at_mean), 0.0, 0);
        for (space, features, keys) in itertools::izip!(spaces, placed, &learner.keys) {
            let (mean, gain) = space.image(sites)?;
            let of_feature = |(place, &gain): (Option<usize>, &f64)| {
                place.filter(|_| gain != 0.0).map_or(0.0, |place| weights[first + place] / gain)
            };
            let direction: Array1<f64> =
                places(keys, &space.keys).into_iter().zip(&gain).map(of_feature).collect();
            values += &(features.dot(&direction) - mean.dot(&direction));
            square += direction.dot(&direction);
            first += keys.len();
        }
        if square > 0.0 {
            let share = learner.subjects as f64;
            sum.scaled_add(share / square.sqrt(), &values);
            if candidate.preparation.models_sites() {
                centring.push((calibration, share / square.sqrt()));
            }
            length += share * square.sqrt();
            total += share;
        }
    }
    // The mean length keeps the scale on which a vote's members were calibrated.
    let scale = if total > 0.0 { length / (total * total) } else { 1.0 };
    centring.iter_mut().for_each(|(_, factor)| *factor *= scale);
    let calibration = Calibration::of_sum(learners[0].1.calibration.target(), &centring);
    Ok((Decisions::new(1, (sum * scale).to_vec()), calibration))
}

/// Returns a site's covariates under everyone's regressors. A category that it lacks is 0 there.
fn widened(own: ArrayView2<f64>, site: &SiteMoments, regressors: &[Regressor]) -> Array2<f64> {
    Array2::from_shape_fn((own.nrows(), regressors.len()), |(row, column)| {
        site.covariates.binary_search(&regressors[column]).map_or(0.0, |place| own[[row, place]])
    })
}

/// Covariates are named by their column in `design`.
fn subjects(sites: &[&str], design: ArrayView2<f64>) -> Subjects {
    let covariates = design
        .columns()
        .into_iter()
        .enumerate()
        .map(|(place, values)| (place.to_string(), Covariate::Numeric(values.to_vec())));
    Subjects { sites: Categories::of(sites), covariates: covariates.collect() }
}

/// Returns the step on the regressors of its columns, less each column's first category.
fn on_regressors(step: &Step, regressors: &[Regressor]) -> Step {
    let of_term = |term: &Term| {
        let column = &term.to_string();
        let own = regressors
            .iter()
            .enumerate()
            .filter(|(_, regressor)| regressor.column == *column)
            .collect_vec();
        let skipped = usize::from(own.len() > 1 && own[0].1.is_indicator());
        own.into_iter()
            .skip(skipped)
            .map(|(place, _)| place.to_string())
            .chain((column == SITE).then(|| SITE.to_owned()))
            .collect_vec()
    };
    let (mut step, covariates) =
        (step.clone(), terms::of_step(step).iter().flat_map(of_term).collect_vec().into());
    match &mut step {
        Step::Residualize(residualize) => residualize.covariates = covariates,
        Step::Combat(combat) => combat.covariates = covariates,
        _ => {}
    }
    step
}
