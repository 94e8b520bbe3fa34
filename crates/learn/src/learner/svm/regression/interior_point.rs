//! Solves a linear regression on few features by Mehrotra's predictor–corrector method.
//!
//! Each step solves one system of features × features, so time and memory grow only in proportion
//! to the subjects. About fifteen steps suffice, whatever C and the features' correlations are.

use ndarray::{Array1, Array2, ArrayView2, Axis, s};

use crate::linalg::{self, Cholesky};

/// The steps end when the duality gap for each constraint is below this, for C = 1.
const TOLERANCE: f64 = 1e-10;
/// If rounding ends them sooner, a gap of this size still counts as converged.
const ENOUGH: f64 = 1e-7;
const MOST_STEPS: usize = 200;
/// The weighted features of so many subjects stay in the cache.
const CHUNK: usize = 256;

pub(super) struct Fit {
    pub weights: Vec<f64>,
    pub intercept: f64,
    pub converged: bool,
}

/// One of a subject's two constraints, `±(y − f) ≤ ε + excess`, or a step in its variables.
#[derive(Clone, Copy, Default)]
struct Constraint {
    /// By how much the constraint holds.
    slack: f64,
    excess: f64,
    /// The multiplier, between 0 and C.
    alpha: f64,
    /// `C − alpha`, kept apart so that it has all its digits when it is small.
    rest: f64,
}

/// The signs of a subject's two constraints.
const SIDES: [f64; 2] = [1.0, -1.0];

impl Constraint {
    fn gap(&self) -> f64 {
        self.alpha * self.slack + self.rest * self.excess
    }

    /// Returns how far `alpha` falls for each unit by which the estimate moves away from this bound.
    fn stiffness(&self) -> f64 {
        self.alpha * self.rest / (self.slack * self.rest + self.excess * self.alpha)
    }

    fn moved(&self, step: &Self, share: f64) -> Self {
        Self {
            slack: self.slack + share * step.slack,
            excess: self.excess + share * step.excess,
            alpha: self.alpha + share * step.alpha,
            rest: self.rest + share * step.rest,
        }
    }
}

struct Iterate<'a> {
    /// Subjects × features, and last a column of ones for the intercept.
    design: ArrayView2<'a, f64>,
    /// The weights, and last the intercept.
    model: Array1<f64>,
    constraints: Vec<[Constraint; 2]>,
}

struct Step {
    model: Array1<f64>,
    constraints: Vec<[Constraint; 2]>,
    /// At this multiple of the step, the first variable reaches 0.
    reach: f64,
}

/// The features must be centred and the responses standardised.
pub(super) fn solve(features: ArrayView2<f64>, responses: &[f64], epsilon: f64, c: f64) -> Fit {
    let (train, width) = features.dim();
    let mut design = Array2::ones((train, width + 1));
    design.slice_mut(s![.., ..width]).assign(&features);
    let start = |error: f64| {
        let excess = (error - epsilon).max(0.0) + 0.5;
        Constraint { slack: epsilon + excess - error, excess, alpha: c / 2.0, rest: c / 2.0 }
    };
    let constraints = responses.iter().map(|y| SIDES.map(|side| start(side * y))).collect();
    let mut iterate =
        Iterate { design: design.view(), model: Array1::zeros(width + 1), constraints };
    // The weights' squared error is at most twice the gap, and they shrink with a small C.
    let unit = 4.0 * train as f64 * c * c.min(1.0);
    for _ in 0..MOST_STEPS {
        if iterate.gap() <= TOLERANCE * unit.min(4.0 * train as f64) || !iterate.improve() {
            break;
        }
    }
    let weights = iterate.model.slice(s![..width]).to_vec();
    let sums = linalg::times_vector(features, &weights);
    let residuals = responses.iter().zip(&sums).map(|(response, sum)| response - sum);
    let intercept = super::best_intercept(residuals, epsilon);
    Fit { weights, intercept, converged: iterate.gap() <= ENOUGH * 4.0 * train as f64 * c }
}

impl Iterate<'_> {
    fn gap(&self) -> f64 {
        self.constraints.as_flattened().iter().map(Constraint::gap).sum()
    }

    /// Takes one step. Returns `false` if rounding allows no more.
    fn improve(&mut self) -> bool {
        let stiffness: Vec<[f64; 2]> =
            self.constraints.iter().map(|pair| pair.map(|own| own.stiffness())).collect();
        let Some(factor) = self.factorise(&stiffness) else { return false };
        let (gap, count) = (self.gap(), self.constraints.len());
        let predictor = self.step(&factor, &stiffness, 0.0, &vec![Default::default(); count]);
        let share = predictor.reach.min(1.0);
        let pairs =
            self.constraints.as_flattened().iter().zip(predictor.constraints.as_flattened());
        let predicted: f64 = pairs.map(|(own, step)| own.moved(step, share).gap()).sum();
        let centre = (predicted / gap).powi(3) * gap / (4 * count) as f64;
        let step = self.step(&factor, &stiffness, centre, &predictor.constraints);
        if !step.model.iter().all(|entry| entry.is_finite()) {
            return false;
        }
        let share = (0.995 * step.reach).min(1.0);
        self.model.scaled_add(share, &step.model);
        let steps = step.constraints.as_flattened();
        for (own, step) in self.constraints.as_flattened_mut().iter_mut().zip(steps) {
            *own = own.moved(step, share);
        }
        true
    }

    /// Factorises the penalty's curvature plus the features' products, weighted by the stiffness.
    fn factorise(&self, stiffness: &[[f64; 2]]) -> Option<Cholesky> {
        let size = self.model.len();
        let mut matrix = Array2::eye(size);
        matrix[[size - 1, size - 1]] = 0.0;
        for (rows, stiffness) in
            self.design.axis_chunks_iter(Axis(0), CHUNK).zip(stiffness.chunks(CHUNK))
        {
            let mut weighted = rows.to_owned();
            for (mut row, [above, below]) in weighted.outer_iter_mut().zip(stiffness) {
                row *= (above + below).sqrt();
            }
            linalg::add_gram(&mut matrix, weighted.t());
        }
        Cholesky::of(matrix.view())
    }

    /// Returns Newton's step towards products of `centre` between each variable and its multiplier,
    /// corrected for the products of the `predictor`'s changes.
    fn step(
        &self,
        factor: &Cholesky,
        stiffness: &[[f64; 2]],
        centre: f64,
        predictor: &[[Constraint; 2]],
    ) -> Step {
        // First come the changes that each constraint would need if its `alpha` stayed.
        let alone = |own: &Constraint, last: &Constraint| Constraint {
            slack: (centre - last.alpha * last.slack) / own.alpha - own.slack,
            excess: (centre - last.rest * last.excess) / own.rest - own.excess,
            ..Constraint::default()
        };
        let mut steps: Vec<[Constraint; 2]> = (self.constraints.iter().zip(predictor))
            .map(|(own, last)| [alone(&own[0], &last[0]), alone(&own[1], &last[1])])
            .collect();
        let pulls: Vec<f64> = itertools::izip!(&self.constraints, &steps, stiffness)
            .map(|(own, step, stiffness)| {
                let pull =
                    |k: usize| own[k].alpha + stiffness[k] * (step[k].slack - step[k].excess);
                pull(0) - pull(1)
            })
            .collect();
        let mut right = linalg::times_vector(self.design.t(), &pulls);
        right.slice_mut(s![..-1]).scaled_add(-1.0, &self.model.slice(s![..-1]));
        let model = factor.solve(right.view().insert_axis(Axis(1))).remove_axis(Axis(1));
        let changes = linalg::times_vector(self.design, &model.to_vec());
        let mut fastest_fall = 0.0_f64;
        for (own, steps, stiffness, change) in
            itertools::izip!(&self.constraints, &mut steps, stiffness, changes)
        {
            for (own, step, stiffness, side) in itertools::izip!(own, steps, stiffness, SIDES) {
                let alpha = stiffness * (step.slack - step.excess - side * change);
                let (of_alpha, of_rest) = (alpha / own.alpha, alpha / own.rest);
                let slack = step.slack - own.slack * of_alpha;
                let excess = step.excess + own.excess * of_rest;
                *step = Constraint { slack, excess, alpha, rest: -alpha };
                let falls = [-of_alpha, of_rest, -slack / own.slack, -excess / own.excess];
                fastest_fall = fastest_fall.max(falls[0].max(falls[1]).max(falls[2].max(falls[3])));
            }
        }
        Step { model, constraints: steps, reach: fastest_fall.recip() }
    }
}
