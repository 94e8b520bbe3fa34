//! A list of steps, fitted on training subjects and applied to all.
//!
//! `labels` always belong to `rows.train`, in order, with `true` for a case. They may be empty
//! where [`reads_labels`] is false. The steps' hyperparameters are all fixed.
#![allow(unused_variables)]

use ndarray::Array2;

use crate::gram::Gram;
use crate::source::Source;
use crate::step::Step;
use crate::subjects::{Rows, Subjects};

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct StepError(pub String);

/// The transformed features of `rows`. Gaps are filled and covariances embedded before the steps.
pub fn features(
    steps: &[Step],
    source: &dyn Source,
    subjects: &Subjects,
    rows: &Rows,
    labels: &[bool],
) -> Result<Array2<f64>, StepError> {
    todo!()
}

/// The Gram matrix of [`features`], accumulated over column tiles in bounded memory.
pub fn gram(
    steps: &[Step],
    source: &dyn Source,
    subjects: &Subjects,
    rows: &Rows,
    labels: &[bool],
) -> Result<Gram, StepError> {
    todo!()
}

/// Splits off the longest tail of steps that [`on_gram`] can run, with no pass over the features.
pub fn split(steps: &[Step]) -> (&[Step], &[Step]) {
    todo!()
}

/// Runs a tail from [`split`] on the Gram matrix of `rows`.
pub fn on_gram(
    tail: &[Step],
    gram: &Gram,
    subjects: &Subjects,
    rows: &Rows,
    labels: &[bool],
) -> Result<Gram, StepError> {
    todo!()
}

/// Whether the outcome depends on the labels; `shares` tells if any arrival has a case share.
pub fn reads_labels(steps: &[Step], shares: bool) -> bool {
    todo!()
}

/// The subsets of the training subjects on which the learner is fitted, to be averaged, as
/// positions in `rows.train`. `None` unless a step downsamples.
pub fn samples(
    steps: &[Step],
    subjects: &Subjects,
    rows: &Rows,
    labels: &[bool],
    seed: crate::random::Seed,
) -> Option<Vec<Vec<usize>>> {
    todo!()
}

/// Estimated seconds for [`gram`], or without a `width` for [`on_gram`], from the shape alone.
pub fn cost(steps: &[Step], rows: usize, width: Option<usize>, covariances: bool) -> f64 {
    todo!()
}

/// Estimated peak bytes for [`gram`], besides the source.
pub fn memory(steps: &[Step], rows: usize, width: usize, covariances: bool) -> u64 {
    todo!()
}
