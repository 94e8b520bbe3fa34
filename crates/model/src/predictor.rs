//! This module holds fitted steps and a fitted learner, which together score subjects' features.

use ndarray::{Array1, Array2, ArrayView2, Axis, concatenate};
use orchestrator_learn::cv::side_by_side;
use orchestrator_learn::gram::Gram;
use orchestrator_learn::learner::weird::Prototypes;
use orchestrator_learn::learner::{FittedEstimator, Input};
use orchestrator_learn::pipeline::{FrozenStep, FrozenSteps, Operation};
use orchestrator_learn::source::Source;
use orchestrator_learn::step::StepError;
use orchestrator_learn::step::fitted::Tangent;
use orchestrator_learn::subjects::{Subjects, UnseenSite};
use orchestrator_learn::target::Decisions;

/// So many new subjects go into one kernel, since the products among them are computed but not
/// needed.
const BATCH: usize = 256;

#[derive(Clone, Debug, PartialEq)]
pub struct Predictor {
    /// These are each branch's steps, and the factor of its features.
    pub(crate) branches: Vec<(FrozenSteps, f64)>,
    pub(crate) estimator: FinalEstimator,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum FinalEstimator {
    /// Each branch ends in its weighted sum.
    Linear { intercept: f64 },
    /// This is the mean of kernel machines, each on some rows of `training`.
    Kernel { training: Array2<f64>, machines: Vec<(Vec<usize>, FittedEstimator)> },
    /// This is the mean of learners that take features.
    Features(Vec<FittedEstimator>),
}

impl Predictor {
    /// Says in words what it holds of single subjects' features, if anything.
    pub fn disclosure(&self) -> Option<&'static str> {
        if let FinalEstimator::Kernel { .. } = self.estimator {
            return Some("holds the features of its training subjects, which its kernel needs");
        }
        let discloses = self.branches.iter().any(|(steps, _)| steps.discloses());
        discloses
            .then_some("holds a step fitted on so few subjects that their features follow from it")
    }

    /// Returns every list of fitted numbers that can have an entry for each feature, which is what a
    /// site's budget counts. The patterns name every field, so that a new one cannot go uncounted.
    pub fn tables(&self) -> Vec<Vec<f64>> {
        let flat = |table: &Array2<f64>| table.iter().copied().collect::<Vec<_>>();
        let mut tables = Vec::new();
        for (FrozenSteps { width: _, tangents, operations }, _) in &self.branches {
            for (_, Tangent { whitening, typical }) in tangents {
                tables.extend([whitening, typical].map(flat));
            }
            for operation in operations {
                match operation {
                    // A rule is the part of a step that all features share.
                    Operation::Step(FrozenStep { rule: _, parameters, means }) => {
                        tables.extend([parameters].into_iter().chain(means).map(flat))
                    }
                    Operation::Project(loadings) => tables.push(flat(loadings)),
                }
            }
        }
        match &self.estimator {
            FinalEstimator::Linear { intercept: _ } => {}
            FinalEstimator::Kernel { training, machines: _ } => tables.push(flat(training)),
            FinalEstimator::Features(estimators) => {
                tables.extend(estimators.iter().flat_map(|estimator| match estimator {
                    FittedEstimator::Constant(_)
                    | FittedEstimator::Dual(_)
                    | FittedEstimator::Trees { .. } => Vec::new(),
                    FittedEstimator::Linear { weights, intercept: _ } => vec![weights.clone()],
                    FittedEstimator::Kernel { dual: _, training } => vec![flat(training)],
                    FittedEstimator::Weird(Prototypes { votes: _, controls, cases, weights }) => {
                        [controls, cases, weights].map(Vec::clone).into()
                    }
                }))
            }
        }
        tables
    }

    /// Returns the learner's value for each of `subjects`, from one source for each branch.
    pub fn decide(
        &self,
        sources: &[&dyn Source],
        subjects: &Subjects,
        unseen: &[UnseenSite],
    ) -> Result<Decisions, StepError> {
        let rows: Vec<usize> = (0..subjects.sites.codes.len()).collect();
        let mut parts = Vec::new();
        for ((steps, factor), &source) in self.branches.iter().zip(sources) {
            parts.push((steps.apply(source, subjects, &rows, unseen)?.into(), *factor));
        }
        let features = side_by_side(parts);
        let values = match &self.estimator {
            FinalEstimator::Linear { intercept } => {
                (features.sum_axis(Axis(1)) + *intercept).to_vec()
            }
            FinalEstimator::Features(learners) => mean(
                learners.iter().map(|learner| learner.decide(Input::Features(features.view()), 0)),
            ),
            FinalEstimator::Kernel { training, machines } => {
                let decide = |batch: ArrayView2<f64>| {
                    let all = concatenate![Axis(0), training.view(), batch];
                    let gram = Gram::of(all.view(), training.nrows());
                    mean(machines.iter().map(|(sample, machine)| {
                        let new = training.nrows()..all.nrows();
                        let rows: Vec<usize> = sample.iter().copied().chain(new).collect();
                        machine.decide(Input::Gram(&gram.select(&rows)), sample.len())
                    }))
                };
                features.axis_chunks_iter(Axis(0), BATCH).flat_map(decide).collect()
            }
        };
        Ok(Decisions::new(1, values))
    }
}

/// Returns the mean of vectors that have one length.
pub(crate) fn mean(vectors: impl ExactSizeIterator<Item = Vec<f64>>) -> Vec<f64> {
    let count = vectors.len() as f64;
    let sum = vectors.map(Array1::from).reduce(|sum, vector| sum + vector);
    sum.map_or_else(Vec::new, |sum| (sum / count).to_vec())
}
