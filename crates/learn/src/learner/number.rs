//! This module fits learners to a number.
//!
//! The solvers' tolerances are absolute, so every learner is given the standardised responses. Its
//! estimates are brought back to the target's own units here.

use ndarray::{Array1, ArrayView1, ArrayView2};

use super::{DecisionBlock, FittedEstimator, Input, Learner, Solving, job};
use crate::random::Seed;

/// The training subjects' responses, with a mean of 0 and a variance of 1.
pub(super) struct Standardised {
    pub values: Vec<f64>,
    mean: f64,
    /// The standard deviation in the target's own units. It is 0 if the responses do not differ.
    pub spread: f64,
}

impl Standardised {
    fn of(responses: ArrayView1<f64>) -> Self {
        // Distances from the first response are exactly 0 if all are equal.
        let first = responses.first().copied().unwrap_or(0.0);
        let mut values: Array1<f64> = responses.iter().map(|response| response - first).collect();
        let shift = values.mean().unwrap_or(0.0);
        values -= shift;
        let spread = (values.dot(&values) / values.len().max(1) as f64).sqrt();
        Self { values: (values / spread).to_vec(), mean: first + shift, spread }
    }

    /// Converts a fit to the standardised responses into one to the responses themselves.
    fn restore(&self, fitted: &mut FittedEstimator) {
        let restore = |slopes: &mut [f64], intercept: &mut f64| {
            slopes.iter_mut().for_each(|slope| *slope *= self.spread);
            *intercept = self.mean + self.spread * *intercept;
        };
        match fitted {
            FittedEstimator::Constant(value) => restore(&mut [], value),
            FittedEstimator::Linear { weights, intercept } => restore(weights, intercept),
            FittedEstimator::Dual(dual) | FittedEstimator::Kernel { dual, .. } => {
                restore(&mut dual.coefficients, &mut dual.intercept)
            }
            FittedEstimator::Trees { ensemble, .. } => {
                let share = self.mean / ensemble.0.len() as f64;
                for tree in &mut ensemble.0 {
                    tree.map_leaves(|value| share + self.spread * value);
                }
            }
            FittedEstimator::Weird(_) => super::estimator::unsuited(),
        }
    }
}

/// Estimates the held-out subjects' responses. If those of a labelling do not differ, everyone gets
/// that response.
pub(super) fn decide(
    points: &[Learner],
    input: Input,
    labellings: ArrayView2<f64>,
    solving: Solving,
    seed: Seed,
) -> DecisionBlock {
    let held_out = input.rows() - labellings.ncols();
    let labellings: Vec<_> = labellings.outer_iter().map(Standardised::of).collect();
    let mut block = job::run(
        points,
        labellings.iter(),
        held_out,
        solving,
        |responses| (responses.spread == 0.0).then_some(0.0),
        |path, jobs| super::decide_number_path(path, input, jobs, seed),
    );
    for (mut values, responses) in block.values.outer_iter_mut().zip(&labellings) {
        values.mapv_inplace(|value| responses.mean + responses.spread * value);
    }
    block
}

pub(super) fn fit(point: &Learner, input: Input, responses: &[f64], seed: Seed) -> FittedEstimator {
    let responses = Standardised::of(responses.into());
    if responses.spread == 0.0 {
        return FittedEstimator::Constant(responses.mean);
    }
    let mut fitted = super::fit_standardised(point, input, &responses, seed);
    responses.restore(&mut fitted);
    fitted
}
