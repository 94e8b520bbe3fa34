//! A missing cell takes its feature's mean over the training subjects.

use std::ops::Range;

use ndarray::{Array1, Array2, ArrayView2, ArrayViewMut2, Axis};

use super::{FittedStep, Parameters, StepRule, Transform};
use crate::tile::update;

pub(crate) fn fit() -> FittedStep {
    FittedStep { rule: StepRule::Fill, parameters: Parameters::estimated(means) }
}

/// Returns each feature's mean, which is NaN if no training subject has the feature.
pub(super) fn means(train: ArrayView2<f64>) -> Array2<f64> {
    let mut sums = Array1::<f64>::zeros(train.ncols());
    let mut counts = sums.clone();
    for row in train.rows() {
        update(sums.view_mut(), row, row, |sum, x, _| sum + if x.is_nan() { 0.0 } else { x });
        update(counts.view_mut(), row, row, |count, x, _| {
            count + if x.is_nan() { 0.0 } else { 1.0 }
        });
    }
    (sums / counts).insert_axis(Axis(0))
}

/// A feature that has no mean becomes zero for everyone.
pub(super) fn fill(means: ArrayView2<f64>, mut tile: ArrayViewMut2<f64>) {
    for row in tile.rows_mut() {
        update(row, means.row(0), means.row(0), |x, mean, _| {
            let filled = if x.is_nan() { mean } else { x };
            if mean.is_nan() { 0.0 } else { filled }
        });
    }
}

pub(super) struct Filling;

impl Transform for Filling {
    fn apply(
        &self,
        means: ArrayView2<f64>,
        columns: Range<usize>,
        tile: ArrayViewMut2<f64>,
    ) -> usize {
        fill(means, tile);
        columns.len()
    }
}
