//! Fitted steps and a fitted learner, which together score subjects' features.

use ndarray::{Array1, Array2, ArrayView2, Axis, concatenate};
use orchestrator_learn::gram::Gram;
use orchestrator_learn::learner::{Fitted, Input};
use orchestrator_learn::pipeline::Frozen;
use orchestrator_learn::source::Source;
use orchestrator_learn::step::StepError;
use orchestrator_learn::subjects::{Subjects, UnseenSite};
use serde::{Deserialize, Serialize};

/// New subjects per kernel: the products among them are computed but not needed.
const BATCH: usize = 256;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Classifier {
    /// Each branch's steps, and the factor of its features.
    pub(crate) branches: Vec<(Frozen, f64)>,
    pub(crate) scorer: Scorer,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Scorer {
    /// Each branch ends in its weighted sum.
    Linear { intercept: f64 },
    /// The mean of kernel machines, each on some rows of `training`.
    Kernel { training: Array2<f64>, machines: Vec<(Vec<usize>, Fitted)> },
    /// The mean of learners that take features.
    Features(Vec<Fitted>),
}

impl Classifier {
    /// In words, what it holds of single subjects' features, if anything.
    pub fn disclosure(&self) -> Option<&'static str> {
        if let Scorer::Kernel { .. } = self.scorer {
            return Some("holds the features of its training subjects, which its kernel needs");
        }
        let discloses = self.branches.iter().any(|(steps, _)| steps.discloses());
        discloses
            .then_some("holds a step fitted on so few subjects that their features follow from it")
    }

    /// The learner's value for each of `subjects`, from one source for each branch.
    pub fn decide(
        &self,
        sources: &[&dyn Source],
        subjects: &Subjects,
        arrivals: &[UnseenSite],
    ) -> Result<Vec<f64>, StepError> {
        let rows: Vec<usize> = (0..subjects.sites.codes.len()).collect();
        let mut parts = Vec::new();
        for ((steps, factor), &source) in self.branches.iter().zip(sources) {
            parts.push(steps.apply(source, subjects, &rows, arrivals)? * *factor);
        }
        let features = side_by_side(parts);
        Ok(match &self.scorer {
            Scorer::Linear { intercept } => (features.sum_axis(Axis(1)) + *intercept).to_vec(),
            Scorer::Features(learners) => mean(
                learners.iter().map(|learner| learner.decide(Input::Features(features.view()), 0)),
            ),
            Scorer::Kernel { training, machines } => {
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
        })
    }
}

/// In row order. There is at least one part.
pub(crate) fn side_by_side(mut parts: Vec<Array2<f64>>) -> Array2<f64> {
    if parts.len() == 1 {
        return parts.remove(0);
    }
    let views: Vec<_> = parts.iter().map(|part| part.view()).collect();
    let joined = concatenate(Axis(1), &views).expect("branches have the same subjects");
    joined.as_standard_layout().into_owned()
}

/// Of vectors of one length.
pub(crate) fn mean(vectors: impl ExactSizeIterator<Item = Vec<f64>>) -> Vec<f64> {
    let count = vectors.len() as f64;
    let sum = vectors.map(Array1::from).reduce(|sum, vector| sum + vector);
    sum.map_or_else(Vec::new, |sum| (sum / count).to_vec())
}
