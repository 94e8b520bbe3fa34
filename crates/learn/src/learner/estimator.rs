//! This module says what each kind of learner must provide.

use super::number::Standardised;
use super::setting::Problem;
use super::{Cost, FittedEstimator, Input, Job, Shape, Solving};
use crate::hyper::Tunable;
use crate::random::Seed;
use crate::target::{TargetKind, Targets};
use crate::wording::Wording;

/// Each kind of learner implements this. A path is a run of points that differ only in their last
/// hyperparameter.
///
/// `decide` and `fit` tell two classes apart, and their labels are true for a case. They serve
/// several classes too. A learner implements the pairs of methods that its `TARGETS` call for.
pub(super) trait Estimator: Tunable {
    const TARGETS: Targets;
    const NEEDS_FEATURES: bool = false;

    /// Records the values of every point for every job, of which there is at least one.
    fn decide(_path: &[&Self], _input: Input, _jobs: &mut [Job], _seed: Seed) {
        unsuited()
    }

    fn fit(&self, _input: Input, _labels: &[bool], _seed: Seed) -> FittedEstimator {
        unsuited()
    }

    /// Records estimates of the standardised responses.
    fn decide_number(_path: &[&Self], _input: Input, _jobs: &mut [Job<Standardised>], _seed: Seed) {
        unsuited()
    }

    fn fit_number(&self, _input: Input, _responses: &Standardised, _seed: Seed) -> FittedEstimator {
        unsuited()
    }

    /// Estimates the seconds of one job.
    fn cost(path: &[&Self], target: TargetKind, train: usize, width: usize) -> f64;
    fn shares_path(&self, other: &Self) -> bool;
    fn problems(&self) -> Vec<Problem>;
    fn shape(&self) -> Shape;

    /// Returns a noun phrase that can follow "The features were given to".
    fn wording(&self, target: TargetKind) -> Wording;

    /// Returns the numbers that settings which may follow the data come to.
    fn following_data(&self, _input: Input, _train: usize) -> Vec<(&'static str, f64)> {
        Vec::new()
    }

    /// Returns the cost of a path under [`Solving::InBlock`], if that differs from `cost`.
    fn block_cost(
        _path: &[&Self],
        _target: TargetKind,
        _train: usize,
        _width: usize,
    ) -> Option<Cost> {
        None
    }

    fn prefers_features(&self, _train: usize, _width: usize, _solving: Solving) -> bool {
        false
    }

    fn probability(_decision: f64) -> Option<f64> {
        None
    }
}

pub(super) fn unsuited() -> ! {
    panic!("a learner was given a target that it does not declare, which `check` refuses")
}
