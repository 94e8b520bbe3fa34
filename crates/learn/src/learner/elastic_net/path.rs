//! This module solves one labelling for falling penalties, each from the solution of the last.
//!
//! Only a working set of features may have weights. Each round checks the optimality conditions of
//! all features, admits the worst violators, and takes a proximal Newton step on the working set.
//! The weights here are those of standardised features, so each feature has a penalty of its own.

use std::rc::Rc;

use super::design::{Columns, Design};
use super::quadratic::{Hessian, Quadratic, Weight};
use crate::learner::FittedEstimator;
use crate::learner::penalised::Loss;
use crate::simd::{Aligned, add_scaled, with_simd};

/// The largest violation of the optimality conditions, unless the penalty is very small.
const TOLERANCE: f64 = 2e-7;
/// The penalty falls by no more than this factor at once, which keeps the working set small.
const LARGEST_FALL: f64 = 3.0;
const MOST_ROUNDS: usize = 300;

/// The penalty `l1 ‖w‖₁ + ½ l2 ‖w‖²` on the weights of the features in their own units.
#[derive(Clone, Copy)]
pub(super) struct Penalty {
    pub l1: f64,
    pub l2: f64,
}

pub(super) struct Path<'a> {
    pub design: &'a Design<'a>,
    loss: Loss,
    /// Each training subject's target and weight.
    terms: Vec<(f64, f64)>,
    /// The smallest `l1` at which every weight is 0.
    pub largest_l1: f64,
    last_l1: f64,
    columns: Columns,
    /// One for each of the `columns`.
    weights: Vec<Weight>,
    intercept: f64,
    /// The training subjects' values.
    outputs: Aligned<f64>,
    /// The negated slope of the mean loss along each output.
    residuals: Aligned<f64>,
    /// Its curvature along each output.
    curvatures: Aligned<f64>,
    /// Its negated slope along each feature.
    pulls: Vec<f64>,
}

impl<'a> Path<'a> {
    pub fn new(design: &'a Design, loss: Loss, terms: Vec<(f64, f64)>) -> Self {
        let mean = terms.iter().map(|(y, weight)| y * weight).sum::<f64>() / terms.len() as f64;
        let intercept = match loss {
            Loss::Squared => mean,
            Loss::Logistic => 2.0 * mean.atanh(),
        };
        let columns = design.all.clone().unwrap_or_else(Columns::none);
        let mut path = Self {
            design,
            loss,
            terms,
            largest_l1: 0.0,
            last_l1: 0.0,
            weights: vec![Weight::default(); columns.features.len()],
            columns,
            intercept,
            outputs: Aligned::from_fn(design.train, |_| intercept),
            residuals: Aligned::zeros(design.train),
            curvatures: Aligned::zeros(design.train),
            pulls: vec![0.0; design.mean.len()],
        };
        path.differentiate();
        // A constant feature gives 0 ÷ 0 here, which `max` passes over.
        let pulls = path.pulls.iter().zip(&design.shrink).map(|(pull, shrink)| pull.abs() / shrink);
        path.largest_l1 = pulls.fold(0.0, f64::max);
        path.last_l1 = path.largest_l1;
        path
    }

    /// Solves for a penalty that is no larger than the last, and returns whether it converged.
    pub fn advance(&mut self, penalty: Penalty) -> bool {
        if !self.design.typical_spread.is_finite() {
            return false;
        }
        let Penalty { l1, l2 } = penalty;
        let spread = self.design.typical_spread;
        while self.last_l1 > LARGEST_FALL * l1.max(1e-9 * self.largest_l1) {
            self.last_l1 /= LARGEST_FALL;
            let between = Penalty { l1: self.last_l1, l2: l2 * self.last_l1 / l1.max(1e-300) };
            self.solve(between, 0.05 * between.l1 / spread);
        }
        self.last_l1 = self.last_l1.min(l1);
        // A small penalty leaves a flat objective, on which a small slope can hide a large error.
        let tolerance = (1e-5 * l1.max(l2 / spread) / spread).max(1e-11);
        self.solve(penalty, tolerance.min(TOLERANCE))
    }

    /// Writes the values of the held-out subjects.
    pub fn score(&self, values: &mut [f64]) {
        let (design, used): (_, Vec<_>) = (self.design, self.used().collect());
        for (value, subject) in values.iter_mut().zip(design.train..) {
            let row = design.row(subject);
            let terms = used.iter().map(|&(j, weight)| weight * (row[j] - design.mean[j]));
            *value = self.intercept + terms.sum::<f64>();
        }
    }

    pub fn fitted(&self) -> FittedEstimator {
        let (mut weights, mut intercept) = (vec![0.0; self.pulls.len()], self.intercept);
        for (feature, weight) in self.used() {
            weights[feature] = weight;
            intercept -= weight * self.design.mean[feature];
        }
        FittedEstimator::Linear { weights, intercept }
    }

    /// Returns the features that have a weight, each with its weight in its own units.
    fn used(&self) -> impl Iterator<Item = (usize, f64)> {
        (self.columns.features.iter().zip(&self.weights))
            .filter(|(_, weight)| weight.value != 0.0)
            .map(|(&feature, weight)| (feature, weight.value * self.design.shrink[feature]))
    }

    fn solve(&mut self, penalty: Penalty, tolerance: f64) -> bool {
        if self.design.all.is_none() {
            let is_used: Vec<bool> =
                self.weights.iter().map(|weight| weight.value != 0.0).collect();
            self.columns.retain(&is_used);
            self.weights.retain(|weight| weight.value != 0.0);
        }
        for _ in 0..MOST_ROUNDS {
            let has_grown = self.admit(penalty.l1, tolerance);
            let mut violation = self.residuals.iter().sum::<f64>().abs();
            for (weight, &feature) in self.weights.iter_mut().zip(&self.columns.features) {
                let shrink = self.design.shrink[feature];
                (weight.l1, weight.l2) = (penalty.l1 * shrink, penalty.l2 * shrink * shrink);
                violation = violation.max(weight.violation(self.pulls[feature]));
            }
            if violation <= tolerance {
                return true;
            }
            // A step need not be exact while its working set or its curvature is still changing.
            let is_last = self.loss == Loss::Squared && !has_grown;
            let aim = (tolerance / 2.0).max(if is_last { 0.0 } else { 0.02 * violation });
            if !self.step(aim) {
                return false;
            }
            self.differentiate();
        }
        false
    }

    fn differentiate(&mut self) {
        let (loss, share) = (self.loss, (self.terms.len() as f64).recip());
        with_simd!(|_simd| {
            for (&(target, weight), &output, residual, curvature) in itertools::izip!(
                &self.terms,
                &*self.outputs,
                &mut *self.residuals,
                &mut *self.curvatures
            ) {
                let (slope, bend) = loss.at(target, output);
                (*residual, *curvature) =
                    (share * weight * slope, share * weight * bend.max(1e-12));
            }
        });
        self.design.correlate(&self.residuals, &mut self.pulls);
    }

    /// Adds the features that most violate optimality to the working set. Returns whether any did.
    fn admit(&mut self, l1: f64, tolerance: f64) -> bool {
        let mut excess: Vec<f64> = (self.pulls.iter().zip(&self.design.shrink))
            .map(|(pull, shrink)| pull.abs() - l1 * shrink)
            .collect();
        self.columns.features.iter().for_each(|&feature| excess[feature] = 0.0);
        let mut features: Vec<usize> =
            (0..excess.len()).filter(|&j| excess[j] > tolerance).collect();
        let most = self.weights.iter().filter(|weight| weight.value != 0.0).count().max(48);
        if features.len() > most {
            features.select_nth_unstable_by(most, |&a, &b| excess[b].total_cmp(&excess[a]));
            features.truncate(most);
            features.sort_unstable();
        }
        self.columns.extend(self.design, &features);
        self.weights.resize(self.columns.features.len(), Weight::default());
        !features.is_empty()
    }

    /// Minimises the loss's quadratic model to within `aim`, and moves as far towards that minimum
    /// as lowers the objective. Returns `false` if it could not.
    fn step(&mut self, aim: f64) -> bool {
        let build = || Rc::new(Hessian::new(&self.columns, &self.curvatures, self.terms.len()));
        let hessian = match self.loss == Loss::Squared && self.design.all.is_some() {
            true => self.design.squared.get_or_init(build).clone(),
            false => build(),
        };
        // The model's best intercept follows from the weights, so it is taken out of the model.
        let total: f64 = self.residuals.iter().sum();
        let pulls = (self.columns.features.iter().zip(&hessian.centres))
            .map(|(&feature, centre)| self.pulls[feature] - total * centre);
        let mut model = Quadratic::new(&hessian, self.weights.clone(), pulls.collect());
        let is_solved = model.minimise(aim);
        let mut steps: Vec<f64> = model
            .weights
            .iter()
            .zip(&self.weights)
            .map(|(to, from)| to.value - from.value)
            .collect();
        let mut shift = total / self.curvatures.iter().sum::<f64>()
            - steps.iter().zip(&hessian.centres).map(|(step, centre)| step * centre).sum::<f64>();
        let mut changes = Aligned::from_fn(self.terms.len(), |_| shift);
        with_simd!(|simd| for (row, &step) in self.columns.rows().iter().zip(&steps) {
            if step != 0.0 {
                add_scaled(simd, &mut changes, step, row);
            }
        });
        if self.loss == Loss::Logistic {
            let before = self.logistic_objective(&steps, &changes, 0.0) * (1.0 + 1e-13);
            let lowers = |share: &f64| self.logistic_objective(&steps, &changes, *share) <= before;
            let Some(share) = (0..40).map(|halvings| 0.5_f64.powi(halvings)).find(lowers) else {
                return false;
            };
            let all = steps.iter_mut().chain(changes.iter_mut()).chain([&mut shift]);
            all.for_each(|change| *change *= share);
        }
        self.weights.iter_mut().zip(steps).for_each(|(weight, step)| weight.value += step);
        self.outputs.iter_mut().zip(changes.iter()).for_each(|(output, change)| *output += change);
        self.intercept += shift;
        if !is_solved {
            self.differentiate();
        }
        is_solved
    }

    /// Returns the objective after this share of the weights' `steps` and the outputs' `changes`.
    fn logistic_objective(&self, steps: &[f64], changes: &[f64], share: f64) -> f64 {
        let losses = itertools::izip!(&self.terms, &*self.outputs, changes).map(
            |((target, weight), output, change)| {
                let margin = target * (output + share * change);
                weight * ((-margin.abs()).exp().ln_1p() - margin.min(0.0))
            },
        );
        let penalties = (self.weights.iter().zip(steps))
            .map(|(weight, step)| weight.penalty(weight.value + share * step));
        losses.sum::<f64>() / self.terms.len() as f64 + penalties.sum::<f64>()
    }
}
