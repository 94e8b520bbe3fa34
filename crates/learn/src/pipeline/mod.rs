//! This module fits a list of steps on training subjects, and applies it to everyone.
//!
//! `labels` always belong to `rows.train`, in order. They may be empty
//! where [`reads_labels`] is false. The steps' hyperparameters are all fixed.

mod applied;
mod chain;
mod frozen;
#[cfg(test)]
mod tests;
mod tile_stream;
mod trained;

use ndarray::Array2;

use crate::gram::{Accumulator, Gram};
use crate::learner::has_few_features;
use crate::source::Source;
use crate::step::{Step, StepError};
use crate::subjects::{Rows, Subjects};
use crate::target::Label;
use crate::tile::TILE;
use chain::{ChainFitter, FittedChain};
pub use frozen::{FrozenStep, FrozenSteps, Operation};
use tile_stream::TileStream;
pub use trained::{Carried, TrainedSteps, Wanted};

/// Returns the transformed features of `rows`. Gaps are filled and covariances embedded before the
/// steps.
pub fn features(
    steps: &[Step],
    source: &dyn Source,
    subjects: &Subjects,
    rows: &Rows,
    labels: &[Label],
) -> Result<Array2<f64>, StepError> {
    let fitting = ChainFitter::new(subjects, rows, labels, false)?;
    let (mut chain, _) = fitting.start(source)?;
    fitting.on_features(steps, &mut chain)?;
    Ok(chain.stream.collect())
}

/// Returns the Gram matrix of [`features`], accumulated over column tiles in bounded memory.
pub fn gram(
    steps: &[Step],
    source: &dyn Source,
    subjects: &Subjects,
    rows: &Rows,
    labels: &[Label],
) -> Result<Gram, StepError> {
    let fitting = ChainFitter::new(subjects, rows, labels, false)?;
    fitting.gram(steps, &mut fitting.start(source)?.0, None)
}

/// Splits off the longest tail of steps that [`on_gram`] can run, with no pass over the features.
pub fn split(steps: &[Step]) -> (&[Step], &[Step]) {
    // A PCA turns the Gram matrix back into a few features, so that any step can follow it.
    let reach = steps.iter().position(|step| step.pca().is_some()).unwrap_or(steps.len());
    let head = steps[..reach].iter().rposition(|step| !step.maps_subjects());
    steps.split_at(head.map_or(0, |last| last + 1))
}

/// Runs a tail from [`split`] on the Gram matrix of `rows`.
pub fn on_gram(
    tail: &[Step],
    gram: Gram,
    subjects: &Subjects,
    rows: &Rows,
    labels: &[Label],
) -> Result<Gram, StepError> {
    let mut featureless = FittedChain::of(TileStream::of_matrix(Array2::zeros((0, 0)), 0));
    ChainFitter::new(subjects, rows, labels, false)?.on_gram(tail, &mut featureless, gram)
}

/// Returns whether the transformed features depend on the labels. Downsampling does not count: it
/// reads them in [`samples`] alone.
pub fn reads_labels(steps: &[Step]) -> bool {
    steps.iter().any(Step::reads_labels)
}

/// Returns the subsets of the training subjects, as positions in `rows.train`, on which the learner
/// is fitted and then averaged. That is `None` unless a step downsamples.
pub fn samples(
    steps: &[Step],
    subjects: &Subjects,
    rows: &Rows,
    labels: &[Label],
    seed: crate::random::Seed,
) -> Option<Vec<Vec<usize>>> {
    steps.iter().rev().find_map(|step| match step {
        Step::Downsample(downsample) if step.is_used() => {
            Some(downsample.draw(subjects, &rows.train, labels, seed))
        }
        _ => None,
    })
}

/// This is all that the estimates of time and memory need to know of a [`Source`].
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct SourceShape {
    pub width: usize,
    pub has_gaps: bool,
    pub has_covariances: bool,
}

impl SourceShape {
    /// Returns the shape of so many plain features.
    pub fn plain(width: usize) -> Self {
        Self { width, ..Self::default() }
    }
}

/// Estimates the seconds that [`on_gram`] takes.
pub fn on_gram_cost(tail: &[Step], rows: usize) -> f64 {
    let n = rows as f64;
    // An eigendecomposition grows faster than the matrix, which shows from a few hundred subjects.
    let decompositions = tail.iter().filter(|step| step.pca().is_some()).count() as f64;
    5e-6 + n * n * (3e-10 + seconds(tail) + 6e-11 * n * decompositions)
}

/// Estimates the seconds that [`gram`] takes.
pub fn gram_cost(steps: &[Step], rows: usize, source: SourceShape) -> f64 {
    let (head, tail) = split(steps);
    let product = 1.2e-11 * (rows * rows) as f64 * source.width as f64;
    sweep_cost(head, rows, source) + product + on_gram_cost(tail, rows)
}

/// Estimates the seconds that [`features`] takes.
pub fn features_cost(steps: &[Step], rows: usize, source: SourceShape) -> f64 {
    if needs_gram(steps, rows, source) {
        return gram_cost(steps, rows, source);
    }
    5e-6 + sweep_cost(steps, rows, source)
}

fn sweep_cost(steps: &[Step], rows: usize, source: SourceShape) -> f64 {
    let width = source.width as f64;
    let embedding = if source.has_covariances { 1.3e-7 + 1.6e-9 * width.sqrt() } else { 0.0 };
    rows as f64 * width * (1e-9 + seconds(steps) + embedding)
}

fn seconds(steps: &[Step]) -> f64 {
    steps.iter().map(Step::seconds).sum()
}

/// Tells whether some step forms a Gram matrix on the way to the features.
fn needs_gram(steps: &[Step], rows: usize, source: SourceShape) -> bool {
    let reads_products = |step: &Step| matches!(step, Step::Pca(_) | Step::GaussianProcess(_));
    !has_few_features(rows, source.width) && steps.iter().any(reads_products)
}

/// Estimates the peak bytes of [`gram`], besides the source.
pub fn gram_memory(steps: &[Step], rows: usize, source: SourceShape) -> u64 {
    let squares = if steps.iter().any(|step| step.pca().is_some()) { 7 } else { 2 };
    sweep_memory(steps, rows, source)
        + 8 * (rows * (squares * rows + Accumulator::depth(rows))) as u64
}

/// Estimates the peak bytes of [`features`] and of a learner on them, besides the source.
pub fn features_memory(steps: &[Step], rows: usize, source: SourceShape) -> u64 {
    let passing = if needs_gram(steps, rows, source) { gram_memory } else { sweep_memory };
    passing(steps, rows, source) + 3 * 8 * (rows * source.width) as u64
}

fn sweep_memory(steps: &[Step], rows: usize, source: SourceShape) -> u64 {
    let tables = steps.iter().map(|step| step.numbers_per_feature(rows));
    let per_feature = tables.sum::<usize>() + if source.has_covariances { 4 * rows } else { 0 };
    8 * (source.width * per_feature + 2 * rows * source.width.min(TILE)) as u64
}
