//! These are estimates of a learner's time, from the shape of the problem alone.
//!
//! They were fitted to one core of the machine in docs/performance.md, and are good to a factor of
//! about two. They cut the work into tasks, and give `check` its estimate.

use std::iter::Sum;
use std::ops::{Add, Mul};

use super::space::has_few_features;

/// These are the seconds that some work on a block of labellings takes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Cost {
    /// This part is paid for each labelling.
    pub each: f64,
    /// This part is paid once for the block.
    pub shared: f64,
}

impl Cost {
    pub fn each(seconds: f64) -> Self {
        Self { each: seconds, shared: 0.0 }
    }

    pub fn shared(seconds: f64) -> Self {
        Self { each: 0.0, shared: seconds }
    }

    pub fn of_block(self, labellings: usize) -> f64 {
        self.shared + labellings as f64 * self.each
    }

    /// Returns the cost of so many `steps` of each labelling, and of so many factorisations, with
    /// the hat matrices of a training set.
    pub(super) fn of_hat(train: usize, width: usize, steps: f64, factorisations: f64) -> Self {
        let (n, p) = (train as f64, width as f64);
        let (size, products, passes) = match has_few_features(train, width) {
            true => (p, 4.0 * p * (n + p), n * p * (1.3e-9 + 3e-12 * p)),
            false => (n, 2.0 * n * n, 0.0),
        };
        let factorisation = 3e-6 + size * size * (1e-9 + 1.3e-11 * size) + passes;
        let step = 5e-8 + 5e-12 * products + 5e-10 * n;
        Self { each: steps * step, shared: factorisations * factorisation }
    }
}

impl Add for Cost {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { each: self.each + other.each, shared: self.shared + other.shared }
    }
}

impl Mul<f64> for Cost {
    type Output = Self;

    fn mul(self, times: f64) -> Self {
        Self { each: self.each * times, shared: self.shared * times }
    }
}

impl Sum for Cost {
    fn sum<I: Iterator<Item = Self>>(costs: I) -> Self {
        costs.fold(Self::default(), Add::add)
    }
}
