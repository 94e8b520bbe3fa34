//! Solves the dual problem of a regression for rising values of C, with the classifier's solvers.
//!
//! It minimises `½βᵀKβ − yᵀβ + ε‖β‖₁` subject to `Σβ = 0` and `|β| ≤ C`. Once each coefficient is
//! confined to one side of 0, this is the classifier's problem with the targets `y ∓ ε`. So each
//! round solves that problem, and then lets the coefficients that are 0 change their sides.

use pulp::Simd;

use super::super::active_set::ActiveSet;
use super::super::coefficients::Coefficients;
use super::super::path::patience;
use super::super::smo::Smo;
use crate::learner::kernel::Centred;
use crate::simd::{Aligned, dot, with_simd};

/// SMO's largest gap, for C ≥ 1. Below that the estimates' spread shrinks with C, and so does this.
const TOLERANCE: f64 = 1e-4;
/// Rounding may widen SMO's gap by this factor, before double precision takes over.
const LOOSENING: f64 = 10.0;
/// The rounds of the active set end sooner than this, unless rounding makes them go in circles.
const MOST_ROUNDS: usize = 200;

/// The working memory for all labellings of one kernel. C is in the units of the scaled kernel.
pub(super) struct DualPath<'a> {
    kernel: &'a Centred<'a>,
    responses: Vec<f64>,
    epsilon: f64,
    coefficients: Coefficients,
    /// `Kβ`
    outputs: Aligned<f64>,
    /// The intercept by which the coefficients that are 0 choose their sides.
    level: f64,
    smo: Smo,
    active_set: Option<ActiveSet>,
    /// Whether SMO has handed this labelling over to the active set.
    is_exact: bool,
    converged: bool,
}

impl<'a> DualPath<'a> {
    pub fn new(kernel: &'a Centred) -> Self {
        Self {
            kernel,
            responses: Vec::new(),
            epsilon: 0.0,
            coefficients: Coefficients::new(kernel.train),
            outputs: Aligned::zeros(kernel.train),
            level: 0.0,
            smo: Smo::new(kernel),
            active_set: None,
            is_exact: false,
            converged: true,
        }
    }

    /// `β`, padded with zeros.
    pub fn coefficients(&self) -> &[f64] {
        &self.coefficients.values
    }

    /// Begins a labelling with these standardised responses.
    pub fn restart(&mut self, responses: &[f64], epsilon: f64) {
        responses.clone_into(&mut self.responses);
        self.coefficients.values.fill(0.0);
        self.outputs.fill(0.0);
        // A C of 0 marks that nothing has been solved yet.
        self.coefficients.c = 0.0;
        (self.epsilon, self.level) = (epsilon, 0.0);
        (self.is_exact, self.converged) = (false, true);
    }

    /// Solves for `c`, which is no smaller than the last. Returns the intercept, and whether the
    /// fit converged.
    pub fn advance(&mut self, c: f64) -> (f64, bool) {
        // If no coefficient has reached its bound, the last solution holds for every larger C.
        if self.coefficients.c == 0.0 || !self.coefficients.hard_margin() {
            with_simd!(|simd| {
                self.rescale(simd, c);
                if !self.is_exact && !self.try_smo(simd) {
                    let kernel = self.kernel.training();
                    let solver = self.active_set.get_or_insert_with(|| ActiveSet::new(kernel));
                    solver.begin(simd, kernel, &self.coefficients);
                    self.is_exact = true;
                }
                self.converged = !self.is_exact || self.solve_exactly(simd);
            });
        }
        let intercept = super::best_intercept(self.residuals(), self.epsilon);
        (intercept, self.converged && self.kernel.finite)
    }

    #[inline(always)]
    fn residuals(&self) -> impl Iterator<Item = f64> {
        self.responses.iter().zip(self.outputs.iter()).map(|(response, output)| response - output)
    }

    /// Starts from a multiple of the last solution. SMO gets the best multiple, and the active set
    /// the one that leaves the same coefficients at their bounds.
    #[inline(always)]
    fn rescale<S: Simd>(&mut self, simd: S, c: f64) {
        let Coefficients { values, targets, c: last, .. } = &mut self.coefficients;
        if *last > 0.0 {
            let linear: f64 = values.iter().zip(&*targets).map(|(a, b)| a * b).sum();
            let best = linear / dot(simd, values, &self.outputs).max(0.0);
            let factor = if self.is_exact { c / *last } else { best.max(1.0).min(c / *last) };
            for (value, output) in values.iter_mut().zip(self.outputs.iter_mut()) {
                let is_bound = value.abs() == *last && factor == c / *last;
                *value = if is_bound { c.copysign(*value) } else { (*value * factor).clamp(-c, c) };
                *output *= factor;
            }
        }
        *last = c;
    }

    /// Confines each coefficient to one side of 0. Returns the largest gap: how much more the
    /// objective falls by raising one coefficient than it rises by lowering another.
    #[inline(always)]
    fn choose_sides(&mut self) -> f64 {
        let (c, epsilon) = (self.coefficients.c, self.epsilon);
        let (mut top, mut bottom) = (f64::NEG_INFINITY, f64::INFINITY);
        for (&value, residual) in self.coefficients.values.iter().zip(self.residuals()) {
            let rising = residual + if value < 0.0 { epsilon } else { -epsilon };
            let falling = residual + if value > 0.0 { -epsilon } else { epsilon };
            top = if (value < c) & (rising > top) { rising } else { top };
            bottom = if (value > -c) & (falling < bottom) { falling } else { bottom };
        }
        // A level between the two lets the pair with the largest gap move.
        let (middle, reach) = (top.midpoint(bottom), (top - bottom).abs() / 4.0);
        self.level = self.level.max(middle - reach).min(middle + reach);
        let Coefficients { values, targets, lower, upper, .. } = &mut self.coefficients;
        for (i, (response, output)) in self.responses.iter().zip(self.outputs.iter()).enumerate() {
            let lean = if values[i] == 0.0 { response - output - self.level } else { values[i] };
            (targets[i], lower[i], upper[i]) = match lean > 0.0 {
                true => (response - epsilon, 0.0, c),
                false => (response + epsilon, -c, 0.0),
            };
        }
        top - bottom
    }

    /// Runs SMO for as long as it is the better bet, and returns whether it found the solution.
    #[inline(always)]
    fn try_smo<S: Simd>(&mut self, simd: S) -> bool {
        let (train, radius) = (self.kernel.train, self.kernel.radius());
        let wanted = TOLERANCE * self.coefficients.c.min(1.0);
        let (mut steps, mut outputs) = (0, Aligned::zeros(train));
        loop {
            self.smo.multiply(simd, &self.coefficients, &mut outputs);
            for (output, &single) in self.outputs.iter_mut().zip(outputs.iter()) {
                *output = single.into();
            }
            let gap = self.choose_sides();
            let size = dot(simd, self.coefficients(), self.coefficients()).sqrt();
            let tolerance = wanted.max(3.0 * f64::from(f32::EPSILON) * radius * size);
            if tolerance > LOOSENING * wanted {
                return false;
            } else if gap <= tolerance {
                return true;
            } else if steps >= 2 * patience(train, self.coefficients.free()) {
                return false;
            }
            // There is no point in much more precision while the sides may still be wrong.
            let (aim, round) = ((gap / 20.0).max(tolerance / 2.0) as f32, 2 * train);
            self.smo.begin(&self.coefficients, (1.0, &outputs), self.level);
            let taken = self.smo.descend(simd, &mut self.coefficients, aim, round, steps > 0);
            steps += taken.unwrap_or(round) + train.div_ceil(4);
            self.level = self.smo.intercept(&self.coefficients);
        }
    }

    /// Runs the active set until no coefficient gains by changing its side.
    #[inline(always)]
    fn solve_exactly<S: Simd>(&mut self, simd: S) -> bool {
        let (kernel, radius) = (self.kernel, self.kernel.radius());
        self.choose_sides();
        for _ in 0..MOST_ROUNDS {
            let solver = self.active_set.as_mut().expect("SMO handed over to it");
            let converged;
            (self.level, converged) =
                solver.solve(simd, kernel.training(), &mut self.coefficients, radius);
            kernel.multiply(simd, &self.coefficients.values, &mut self.outputs);
            let noise = super::super::active_set::noise(simd, self.coefficients(), radius);
            let tolerance = (1e-6 * self.coefficients.c.min(1.0)).max(4.0 * noise).max(1e-14);
            if self.choose_sides() <= tolerance || !converged {
                return converged;
            }
        }
        false
    }
}
