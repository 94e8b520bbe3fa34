//! These linear models minimise `½‖w‖² + C Σ weightᵢ · loss(yᵢ, w·xᵢ + b)` for a smooth loss.
//!
//! A block of labellings shares the hat matrices of its training set. One labelling, and whatever
//! a block leaves unsolved, takes conjugate gradients, or the normal equations if it is a ridge
//! regression on few features.

mod basis;
mod block;
mod columns;
mod descent;

use self::basis::{Basis, WeightedSums};
use self::descent::Descent;
use super::hat::LARGEST_INVERTED_KERNEL;
use super::setting::{ClassWeight, Strength, sign};
use super::space::{Space, has_few_features};
use super::{Cost, FittedEstimator, Input, Job, Solving};
use crate::simd::exp;

/// The normal equations keep five digits while C times the number of subjects is below this.
const WELL_POSED: f64 = 1e8;

/// This is one regression on the training subjects, and the place for its results.
///
/// The tolerances are absolute, so a numeric target must be centred and scaled to about 1. Several
/// classes are one such regression for each class.
pub trait Fit {
    fn target(&self, subject: usize) -> f64;

    /// Weights are above 0, and average 1.
    fn weight(&self, subject: usize) -> f64;

    /// Tells whether any weight differs from 1.
    fn is_weighted(&self) -> bool;

    /// Notes how the fit of a point of the path ended, and gives the place for its held-out values.
    /// A point that is recorded as converged may be recorded once more.
    fn record(&mut self, point: usize, converged: bool) -> &mut [f64];
}

/// This is a labelling of two classes, as targets of ±1.
struct TwoClasses<'a, 'b> {
    labels: &'a [bool],
    /// These are the weights of a control and of a case.
    weights: [f64; 2],
    job: Option<&'a mut Job<'b>>,
}

impl Fit for TwoClasses<'_, '_> {
    #[inline(always)]
    fn target(&self, subject: usize) -> f64 {
        sign(self.labels[subject])
    }

    #[inline(always)]
    fn weight(&self, subject: usize) -> f64 {
        self.weights[usize::from(self.labels[subject])]
    }

    fn is_weighted(&self) -> bool {
        self.weights != [1.0; 2]
    }

    fn record(&mut self, point: usize, converged: bool) -> &mut [f64] {
        self.job.as_mut().map_or(&mut [], |job| job.record(point, converged))
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Loss {
    /// `ln(1 + exp(-y f))`
    Logistic,
    /// `½(y - f)²`. Its strength is `α = 1 / C`.
    Squared,
}

impl Loss {
    /// Returns the loss's negated slope and its curvature.
    #[inline(always)]
    pub fn at(self, target: f64, output: f64) -> (f64, f64) {
        match self {
            Self::Logistic => {
                let odds = exp((target * output).clamp(-200.0, 200.0));
                let wrong = 1.0 / (1.0 + odds);
                (target * wrong, odds * wrong * wrong)
            }
            Self::Squared => (target - output, 1.0),
        }
    }

    /// Returns the strength in scikit-learn's terms, for a kernel of this mean diagonal.
    fn absolute(self, strength: Strength, scale: f64) -> f64 {
        match self {
            Self::Logistic => strength.absolute(1.0 / scale),
            Self::Squared => strength.absolute(scale),
        }
    }

    fn curvature_at_zero(self) -> f64 {
        self.at(1.0, 0.0).1
    }

    /// Returns C for the kernel as `space` scales it.
    fn scaled_c(self, strength: Strength, space: &Space) -> f64 {
        let strength = self.absolute(strength, space.scale());
        let c = match self {
            Self::Logistic => space.scale() * strength,
            Self::Squared => space.scale() / strength,
        };
        c.clamp(1e-30, 1e30)
    }

    pub fn decide(
        self,
        strengths: impl Iterator<Item = Strength>,
        class_weight: ClassWeight,
        input: Input,
        jobs: &mut [Job],
    ) {
        let (train, solving) = (jobs[0].labels.len(), jobs[0].solving);
        let mut fits: Vec<_> = (jobs.iter_mut())
            .map(|job| {
                let labels = job.labels;
                TwoClasses { labels, weights: class_weight.of(labels), job: Some(job) }
            })
            .collect();
        self.predict(strengths, input, train, solving, &mut fits);
    }

    /// Records the held-out values of every fit at every strength.
    pub fn predict(
        self,
        strengths: impl Iterator<Item = Strength>,
        input: Input,
        train: usize,
        solving: Solving,
        fits: &mut [impl Fit],
    ) {
        Space::linear(input, train, |space| {
            let order = super::ascending(strengths.map(|strength| self.scaled_c(strength, space)));
            let largest_c = order.last().map_or(0.0, |&(_, c)| c);
            let is_small = matches!(space, Space::Features(_)) || train <= LARGEST_INVERTED_KERNEL;
            let left = match solving {
                Solving::InBlock if is_small => block::solve(self, space, &order, fits),
                _ => vec![order; fits.len()],
            };
            let mut basis = None;
            for (fit, left) in fits.iter_mut().zip(left).filter(|(_, left)| !left.is_empty()) {
                let basis = basis
                    .get_or_insert_with(|| Basis::for_scoring(space, input.width(), largest_c));
                let solutions = self.solve_alone(basis, fit, left.iter().map(|&(_, c)| c));
                let models: Vec<_> =
                    solutions.iter().map(|own| (&own.weights[..], own.intercept)).collect();
                for (&(point, _), own, values) in
                    itertools::izip!(&left, &solutions, basis.score(&models))
                {
                    fit.record(point, own.converged).copy_from_slice(&values);
                }
            }
        });
    }

    pub fn fit(
        self,
        strength: Strength,
        class_weight: ClassWeight,
        input: Input,
        labels: &[bool],
    ) -> FittedEstimator {
        let fit = TwoClasses { labels, weights: class_weight.of(labels), job: None };
        self.fit_one(strength, input, labels.len(), &fit)
    }

    /// Returns the model of one fit, which records nothing.
    pub fn fit_one(
        self,
        strength: Strength,
        input: Input,
        train: usize,
        fit: &impl Fit,
    ) -> FittedEstimator {
        Space::linear(input, train, |space| {
            let basis = Basis::new(space, input.width());
            let found = self.solve_alone(&basis, fit, [self.scaled_c(strength, space)]).remove(0);
            basis.fitted(&found.weights, found.intercept, input)
        })
    }

    /// Solves one fit for rising values of C.
    fn solve_alone(
        self,
        basis: &Basis,
        fit: &impl Fit,
        rising_c: impl IntoIterator<Item = f64>,
    ) -> Vec<Solution> {
        let term = |subject: usize| (fit.weight(subject), fit.target(subject));
        let sums = WeightedSums::of(basis, term);
        let mut descent = None;
        let solve = |c: f64| {
            let is_direct = self == Self::Squared && c * basis.space.train() as f64 <= WELL_POSED;
            if let Some((weights, intercept)) =
                sums.as_ref().filter(|_| is_direct).and_then(|sums| sums.ridge(c))
            {
                return Solution { weights, intercept, converged: basis.space.is_finite() };
            }
            let descent = descent.get_or_insert_with(|| Descent::new(self, basis, fit));
            let at_zero = sums.as_ref().and_then(|sums| sums.factor(c * self.curvature_at_zero()));
            let converged = descent.solve(c, at_zero.as_ref());
            let (weights, intercept) = descent.solution();
            Solution { weights: weights.to_vec(), intercept, converged }
        };
        rising_c.into_iter().map(solve).collect()
    }

    /// Returns the number that a strength comes to on the first `train` subjects.
    pub fn resolve(self, strength: Strength, input: Input, train: usize) -> f64 {
        self.absolute(strength, Space::linear_scale(input, train))
    }

    /// Estimates the seconds for one labelling at so many points.
    pub fn cost(self, points: usize, train: usize, width: usize) -> f64 {
        let (points, n, p) = (points as f64, train as f64, width as f64);
        if has_few_features(train, width) {
            let sums = 5e-6 + n * p * (2.5e-9 + 1.3e-11 * p) + points * 5e-12 * p.powi(3);
            let steps = if self == Self::Logistic { 8e-6 + n * (5e-8 + 3e-9 * p) } else { 0.0 };
            return sums + points * steps;
        }
        let entries = if basis::has_low_rank(train, width) { 2.0 * p } else { n };
        points * (6e-6 + 1.2e-9 * n * (entries + 30.0))
    }

    /// Estimates the cost of so many points in a block, if the training set is solved in blocks.
    pub fn block_cost(
        self,
        points: usize,
        train: usize,
        width: usize,
        is_weighted: bool,
    ) -> Option<Cost> {
        let (steps, factorisations) = match self {
            Self::Squared if is_weighted => (3.5, 1.5),
            Self::Squared => (0.3, 1.0),
            Self::Logistic => (8.0, 2.3),
        };
        (has_few_features(train, width) || train <= LARGEST_INVERTED_KERNEL)
            .then(|| Cost::of_hat(train, width, steps, factorisations) * points as f64)
    }
}

/// This is a model in the terms of a [`Basis`].
struct Solution {
    weights: Vec<f64>,
    intercept: f64,
    converged: bool,
}

#[cfg(test)]
mod tests {
    use ndarray::Array1;

    use super::*;
    use crate::learner::tests::{distance, noise};

    /// The two bases share no linear algebra, and only one of them follows a path here.
    #[test]
    fn both_bases_converge_to_the_same_values_whatever_the_rank_scale_and_signal() {
        let losses = [Loss::Logistic, Loss::Squared];
        let shapes = itertools::iproduct!([8, 40, 120], [1, 5, 35, 110], [0.0, 1.0, 3.0], losses);
        for (seed, (train, width, decay, loss)) in (0..).zip(shapes) {
            let scales: Array1<f64> = (1..=width).map(|j| (j as f64).powf(-decay)).collect();
            let mut features = noise(train + 10, width, seed) * scales;
            let labels: Vec<bool> = (0..train).map(|i| i % (2 + seed as usize % 5) == 0).collect();
            for (value, _) in features.column_mut(0).iter_mut().zip(&labels).filter(|pair| *pair.1)
            {
                *value += (seed % 7) as f64;
            }
            let gram = crate::gram::Gram::of(features.view(), train);
            let weights = ClassWeight::Balanced.of(&labels);
            let fit = TwoClasses { labels: &labels, weights, job: None };
            let cs = [1e-6, 0.01, 1.0, 1e2, 1e4, 1e7];
            let values = |basis: &Basis, found: &Solution| {
                assert!(found.converged, "seed {seed}");
                basis.score(&[(&found.weights, found.intercept)]).remove(0)
            };
            Space::linear(Input::Gram(&gram), train, |space| {
                let subjects = Basis::new(space, usize::MAX);
                let on_path = loss.solve_alone(&subjects, &fit, cs);
                Space::linear(Input::Features(features.view()), train, |smaller| {
                    let columns = Basis::new(smaller, width.min(train - 1));
                    for (c, found) in cs.into_iter().zip(&on_path) {
                        let alone = loss.solve_alone(&columns, &fit, [c]).remove(0);
                        let error = distance(&values(&subjects, found), &values(&columns, &alone));
                        assert!(error < 1e-3, "seed {seed}, C {c}: off by {error}");
                    }
                });
            });
        }
    }

    /// A penalty leaves no weight on a combination of features that is 0 for everyone.
    #[test]
    fn a_total_of_two_volumes_gets_the_sum_of_their_weights() {
        let mut volumes = (noise(300, 6, 1) * 3000.0 + 20_000.0).round();
        let total = &volumes.column(0) + &volumes.column(1);
        volumes.column_mut(5).assign(&total);
        let labels: Vec<bool> = (0..300).map(|i| (total[i] > 40_000.0) ^ (i % 4 == 0)).collect();
        for loss in [Loss::Logistic, Loss::Squared] {
            let input = Input::Features(volumes.view());
            let fitted = loss.fit(Strength::Absolute(1.0), ClassWeight::Balanced, input, &labels);
            let FittedEstimator::Linear { weights, .. } = fitted else { panic!("it has weights") };
            assert!(((weights[0] + weights[1]) / weights[5] - 1.0).abs() < 1e-3, "{weights:?}");
        }
    }
}
