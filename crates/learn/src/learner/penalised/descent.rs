//! These are conjugate gradients (Polak and Ribière) with a near-exact line search.
//!
//! When they have taken as long as factorising the Hessian would, it becomes their preconditioner,
//! so easy problems cost a few products and hard ones no more than Newton's method.

use pulp::Simd;

use super::basis::{Basis, LinearModel};
use super::{Fit, Loss};
use crate::linalg::Cholesky;
use crate::simd::{Aligned, add_scaled, dot, sum, with_simd};

/// This limits the length of the gradient, which bounds the error of a decision value, for C ≥ 1.
const TOLERANCE: f64 = 5e-5;
const MOST_FACTORISATIONS: usize = 50;
/// So many steps use one factorisation, once the problem has proved hard.
const REUSE: usize = 8;
const MOST_DRIFT: f64 = 1e3;

pub struct Descent<'a> {
    loss: Loss,
    basis: &'a Basis<'a>,
    train: usize,
    targets: Aligned<f64>,
    /// These are the subjects' weights, with 0 in the padding.
    weights: Aligned<f64>,
    c: f64,
    model: LinearModel,
    pulls: Aligned<f64>,
    curvatures: Aligned<f64>,
    /// This is true if a smaller C needed this labelling's own Hessian.
    hard: bool,
    /// Where subjects outnumber the rank, part of their weights changes no output, so no line
    /// search guards it. A step of length `t` multiplies that part's error by `1 - t`. This is the
    /// product so far; a whole Newton step clears it before it drowns the rest.
    drift: f64,
}

impl<'a> Descent<'a> {
    pub fn new(loss: Loss, basis: &'a Basis<'a>, fit: &impl Fit) -> Self {
        let train = basis.space.train();
        Self {
            loss,
            basis,
            train,
            targets: Aligned::from_fn(train, |i| fit.target(i)),
            weights: Aligned::from_fn(train, |i| fit.weight(i)),
            c: 0.0,
            model: basis.zero(),
            pulls: Aligned::zeros(train),
            curvatures: Aligned::zeros(train),
            hard: false,
            drift: 1.0,
        }
    }

    /// Returns the weights in the basis, and the intercept.
    pub fn solution(&self) -> (&[f64], f64) {
        (&self.model.weights, self.model.intercept)
    }

    /// Moves from the last solution to that for `c`. Returns whether it converged. `at_zero` is the
    /// Hessian at zero, where that is cheap.
    pub fn solve(&mut self, c: f64, at_zero: Option<&Cholesky>) -> bool {
        self.c = c;
        let patience = self.basis.patience();
        if !self.hard {
            let curvatures = at_zero.map(|_| vec![c * self.loss.curvature_at_zero(); self.train]);
            if self.descend(at_zero.zip(curvatures.as_deref()), patience) {
                return self.basis.space.is_finite();
            }
        }
        self.hard = true;
        for _ in 0..MOST_FACTORISATIONS {
            with_simd!(|_simd| self.evaluate(&self.basis.zero(), 0.0));
            let least = 1e-10 * c.min(1.0);
            let curvatures: Vec<f64> = self.curvatures.iter().map(|w| w.max(least)).collect();
            let Some(factor) = self.basis.factor(&curvatures) else { break };
            if self.descend(Some((&factor, &curvatures)), REUSE.min(patience)) {
                return self.basis.space.is_finite();
            }
        }
        false
    }

    fn descend(&mut self, hessian: Option<(&Cholesky, &[f64])>, steps: usize) -> bool {
        with_simd!(|simd| self.conjugate_gradients(simd, hessian, steps))
    }

    #[inline(always)]
    fn conjugate_gradients<S: Simd>(
        &mut self,
        simd: S,
        hessian: Option<(&Cholesky, &[f64])>,
        steps: usize,
    ) -> bool {
        let mut direction = self.basis.zero();
        let (mut downhill, mut last_descent) = (direction.clone(), f64::INFINITY);
        let tolerance = TOLERANCE * self.c.min(1.0);
        let factor = hessian.map(|hessian| hessian.0);
        self.evaluate(&direction, 0.0);
        for step in 0..steps {
            let curvatures = hessian.map_or(&*self.curvatures, |hessian| hessian.1);
            let overlap = self.descent(simd, &downhill);
            let (model, pulls) = (&self.model, &self.pulls);
            self.basis.downhill(simd, model, pulls, (factor, curvatures), &mut downhill);
            let descent = self.descent(simd, &downhill);
            // A Hessian that is more curved than the present one understates the distance left.
            let staleness = (sum(simd, curvatures) / sum(simd, &self.curvatures)).max(1.0);
            // In terms of a Hessian's own norm, the tolerance grows with it.
            let stiffness = if factor.is_some() { sum(simd, &self.curvatures) * 1e-6 } else { 0.0 };
            if descent.abs() * staleness <= tolerance * tolerance * stiffness.max(1.0) {
                return true;
            }
            let memory = ((descent - overlap) / last_descent).max(0.0);
            direction.scale(memory);
            direction.add(simd, 1.0, &downhill);
            last_descent = descent;

            let newton = self.hard && step == 0;
            // A short Newton step is sure to help, even where rounding hides that from a line search.
            let short = |change: &f64| (change + downhill.intercept).abs() < 0.1;
            let sure = newton && downhill.outputs[..self.train].iter().all(short);
            let mut length = if sure { 1.0 } else { self.line_search(simd, &direction) };
            let drifts = self.hard && self.basis.width().is_none();
            let growth =
                |length: f64| if drifts { (1.0 - length * (1.0 + memory)).abs() } else { 0.0 };
            if sure || self.drift * growth(length) > MOST_DRIFT {
                if !newton {
                    break;
                }
                (length, last_descent) = (1.0, f64::INFINITY);
                self.evaluate(&direction, length);
            }
            self.model.add(simd, length, &direction);
            self.drift = (self.drift * growth(length)).max(1.0);
        }
        false
    }

    /// Returns how fast the objective falls along `step`.
    #[inline(always)]
    fn descent<S: Simd>(&self, simd: S, step: &LinearModel) -> f64 {
        dot(simd, &self.pulls, &step.outputs) + sum(simd, &self.pulls) * step.intercept
            - self.basis.product(simd, &self.model, step)
    }

    /// Sets the pulls and curvatures for the model moved by `length` times `step`.
    #[inline(always)]
    fn evaluate(&mut self, step: &LinearModel, length: f64) {
        let (loss, c) = (self.loss, self.c);
        let intercept = self.model.intercept + length * step.intercept;
        for (pull, curvature, &target, weight, output, change) in itertools::izip!(
            &mut *self.pulls,
            &mut *self.curvatures,
            &*self.targets,
            &*self.weights,
            &*self.model.outputs,
            &*step.outputs,
        ) {
            let (slope, bend) = loss.at(target, output + length * change + intercept);
            (*pull, *curvature) = (c * weight * slope, c * weight * bend);
        }
    }

    /// Returns the length at which the objective stops falling, by Newton's method within a
    /// bracket.
    #[inline(always)]
    fn line_search<S: Simd>(&mut self, simd: S, step: &LinearModel) -> f64 {
        let squares = Aligned::from_fn(self.train, |i| (step.outputs[i] + step.intercept).powi(2));
        let stiffness = self.basis.product(simd, step, step).max(0.0);
        let initial = self.descent(simd, step);
        let (mut length, mut descent, mut bracket) = (0.0, initial, (0.0, f64::INFINITY));
        for _ in 0..60 {
            if descent.abs() <= 0.05 * initial || initial <= 0.0 {
                break;
            }
            bracket = if descent > 0.0 { (length, bracket.1) } else { (bracket.0, length) };
            let newton = length + descent / (stiffness + dot(simd, &self.curvatures, &squares));
            let inside = bracket.0 < newton && newton < bracket.1;
            if !inside && bracket.1.is_infinite() {
                break;
            }
            length = if inside { newton } else { bracket.0.midpoint(bracket.1) };
            self.evaluate(step, length);
            descent = self.descent(simd, step) - length * stiffness;
        }
        length
    }
}

impl LinearModel {
    #[inline(always)]
    fn scale(&mut self, factor: f64) {
        self.weights.iter_mut().for_each(|weight| *weight *= factor);
        self.outputs.iter_mut().for_each(|output| *output *= factor);
        self.intercept *= factor;
    }

    #[inline(always)]
    fn add<S: Simd>(&mut self, simd: S, length: f64, step: &Self) {
        add_scaled(simd, &mut self.weights, length, &step.weights);
        add_scaled(simd, &mut self.outputs, length, &step.outputs);
        self.intercept += length * step.intercept;
    }
}
