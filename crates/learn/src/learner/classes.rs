//! This module fits learners to several classes, and gives each subject a value for each class.
//!
//! A forest grows its trees on all classes at once. Every other learner tells each class from the
//! rest. It gets those fits as the labellings of one block, so they share its kernel.

use ndarray::{Array2, Array3, ArrayView2, s};

use super::{
    DecisionBlock, FittedEstimator, Input, Learner, Solving, decide_two_classes, fit_two_classes,
};
use crate::random::Seed;

/// `labellings` holds each training subject's class, which is below `classes`. A class that no
/// training subject has gets −1.
pub(super) fn decide(
    points: &[Learner],
    input: Input,
    classes: usize,
    labellings: ArrayView2<usize>,
    solving: Solving,
    seed: Seed,
) -> DecisionBlock {
    let (count, train) = labellings.dim();
    if train > 0 && matches!(points, [Learner::Bagging(_), ..]) {
        return super::bagging::decide_classes(points, input, classes, labellings, seed);
    }
    let against_rest = Array2::from_shape_fn((count * classes, train), |(row, subject)| {
        labellings[[row / classes, subject]] == row % classes
    });
    let each = decide_two_classes(points, input, against_rest.view(), solving, seed);
    let mut values = Array3::zeros((count, points.len(), (input.rows() - train) * classes));
    if !values.is_empty() {
        for (row, own) in each.values.outer_iter().enumerate() {
            values.slice_mut(s![row / classes, .., row % classes..;classes]).assign(&own);
        }
    }
    let unconverged = each.unconverged.chunks(classes).map(|fits| fits.iter().sum()).collect();
    DecisionBlock { values, unconverged }
}

/// Returns the fit that gives the values of one `class`.
pub(super) fn fit(
    point: &Learner,
    input: Input,
    classes: usize,
    class: usize,
    labels: &[usize],
    seed: Seed,
) -> FittedEstimator {
    match point {
        Learner::Bagging(forest) if !labels.is_empty() => {
            forest.fit_class(input, classes, class, labels, seed)
        }
        _ => {
            let is_member: Vec<bool> = labels.iter().map(|&own| own == class).collect();
            fit_two_classes(point, input, &is_member, seed)
        }
    }
}
