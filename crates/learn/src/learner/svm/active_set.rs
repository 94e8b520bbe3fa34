//! This is a primal active-set method (after Scheinberg 2006) in double precision. Its step count
//! does not depend on conditioning, so it takes over where SMO crawls: few features, large C, bad
//! scaling.

use pulp::Simd;

use super::coefficients::Coefficients;
use super::face::Face;
use crate::learner::kernel::KernelRows;
use crate::simd::{Aligned, add_scaled, dot};

/// This is added to a violation to keep its subject out of the search.
const BARRED: f64 = -1e300;
/// This bounds the error of the residuals, for C ≥ 1.
const TOLERANCE: f64 = 1e-7;
/// Rounding beyond this in the decision values leaves a fit unconverged.
const WORST_ROUNDING: f64 = 5e-3;

pub struct ActiveSet {
    face: Face,
    /// These are `y - Kβ` at `settled`.
    residuals: Aligned<f64>,
    settled: Aligned<f64>,
    /// These subjects have left the face since then.
    departed: Vec<usize>,
    /// An entry is 0 where a subject is off the face and its coefficient can rise, else `BARRED`.
    rise: Aligned<f64>,
    fall: Aligned<f64>,
    positions: Aligned<u64>,
}

/// Returns the rounding error of a residual. `rounding` is that for each unit of `‖β‖` and of
/// machine precision.
#[inline(always)]
pub fn noise<S: Simd>(simd: S, coefficients: &[f64], rounding: f64) -> f64 {
    4.0 * f64::EPSILON * rounding * dot(simd, coefficients, coefficients).sqrt()
}

impl ActiveSet {
    pub fn new(kernel: &KernelRows) -> Self {
        let barred = Aligned::from_fn(kernel.stride, |_| BARRED);
        Self {
            face: Face::new(kernel.size),
            residuals: Aligned::zeros(kernel.size),
            settled: Aligned::zeros(kernel.size),
            departed: Vec::new(),
            rise: barred.clone(),
            fall: barred,
            positions: Aligned::from_fn(kernel.stride, |i| i as u64),
        }
    }

    /// Takes over from another solver, with as many of its free coefficients as are independent.
    #[inline(always)]
    pub fn begin<S: Simd>(&mut self, simd: S, kernel: &KernelRows, coefficients: &Coefficients) {
        self.face.clear();
        for i in 0..kernel.size {
            if coefficients.is_free(i) {
                self.face.add(simd, kernel, i, 0.0, false);
            }
        }
    }

    /// Minimises from feasible coefficients. Returns the intercept, and whether it converged.
    /// `rounding` is the error in a residual for each unit of `‖β‖` and of machine precision.
    #[inline(always)]
    pub fn solve<S: Simd>(
        &mut self,
        simd: S,
        kernel: &KernelRows,
        coefficients: &mut Coefficients,
        rounding: f64,
    ) -> (f64, bool) {
        self.settled.copy_from_slice(&coefficients.values);
        for i in 0..kernel.size {
            self.residuals[i] = coefficients.targets[i] - dot(simd, kernel.row(i), &self.settled);
            self.release(coefficients, i);
        }
        for &member in &self.face.members {
            (self.rise[member], self.fall[member]) = (BARRED, BARRED);
        }
        let mut converged = false;
        for step in 0..1000 + 100 * kernel.size {
            let noise = noise(simd, &self.settled, rounding);
            if noise > WORST_ROUNDING && step > 5 * kernel.size {
                break;
            }
            let tolerance = (TOLERANCE * coefficients.c.min(1.0)).max(noise).max(1e-15);
            let members = &self.face.members;
            let intercept = members.iter().map(|&member| self.residuals[member]).sum::<f64>()
                / members.len().max(1) as f64;
            if members.iter().any(|&i| (self.residuals[i] - intercept).abs() > tolerance) {
                self.face.load(simd, &self.residuals, intercept);
            } else if !self.admit(simd, kernel, intercept, tolerance) {
                converged = noise < WORST_ROUNDING;
                break;
            }
            self.minimise_on_face(simd, coefficients);
            for &i in self.face.members.iter().chain(&self.departed) {
                let change = coefficients.values[i] - self.settled[i];
                if change != 0.0 {
                    add_scaled(simd, &mut self.residuals, -change, kernel.row(i));
                    self.settled[i] = coefficients.values[i];
                }
            }
            self.departed.clear();
        }
        (coefficients.intercept(self.residuals.iter().copied()), converged)
    }

    #[inline(always)]
    fn release(&mut self, coefficients: &Coefficients, i: usize) {
        let value = coefficients.values[i];
        self.rise[i] = if value < coefficients.upper[i] { 0.0 } else { BARRED };
        self.fall[i] = if value > coefficients.lower[i] { 0.0 } else { BARRED };
    }

    /// Frees the subjects who most violate optimality. Returns `false` if nobody does.
    #[inline(always)]
    fn admit<S: Simd>(
        &mut self,
        simd: S,
        kernel: &KernelRows,
        intercept: f64,
        tolerance: f64,
    ) -> bool {
        // A subject's position replaces the lowest bits of its violation.
        let position_bits = kernel.stride.next_power_of_two() as u64 - 1;
        let (level, high) = (simd.splat_f64s(intercept), simd.splat_u64s(!position_bits));
        let mut worst = simd.splat_f64s(BARRED);
        for (&residual, &rise, &fall, &position) in itertools::izip!(
            S::as_simd_f64s(&self.residuals).0,
            S::as_simd_f64s(&self.rise).0,
            S::as_simd_f64s(&self.fall).0,
            S::as_simd_u64s(&self.positions).0,
        ) {
            let excess = simd.sub_f64s(residual, level);
            let violation = simd.max_f64s(simd.add_f64s(rise, excess), simd.sub_f64s(fall, excess));
            let tagged =
                simd.or_u64s(simd.and_u64s(simd.transmute_u64s_f64s(violation), high), position);
            worst = simd.max_f64s(worst, simd.transmute_f64s_u64s(tagged));
        }
        // Each lane has its own worst. A large face takes several, to share the cost of a pass.
        let mut admitted = false;
        for _ in 0..1 + self.face.members.len() / 16 {
            let violation = simd.reduce_max_f64s(worst);
            if violation <= tolerance {
                break;
            }
            let subject = (violation.to_bits() & position_bits) as usize;
            let excess = self.residuals[subject] - intercept;
            let independent = self.face.add(simd, kernel, subject, excess, !admitted);
            if independent || !admitted {
                (self.rise[subject], self.fall[subject]) = (BARRED, BARRED);
                admitted = true;
            }
            if !independent {
                break;
            }
            let taken = simd.equal_f64s(worst, simd.splat_f64s(violation));
            worst = simd.select_f64s(taken, simd.splat_f64s(BARRED), worst);
        }
        admitted
    }

    /// Steps towards the minimum on the face, dropping each member that meets a bound on the way.
    #[inline(always)]
    fn minimise_on_face<S: Simd>(&mut self, simd: S, coefficients: &mut Coefficients) {
        while self.face.members.len() > 1 {
            self.face.aim(simd);
            let (mut share, mut blocked) = (1.0, None);
            let steps = self.face.members.iter().zip(self.face.direction.iter());
            for (k, (&i, &step)) in steps.clone().enumerate() {
                let bound = if step > 0.0 { coefficients.upper[i] } else { coefficients.lower[i] };
                let room = (bound - coefficients.values[i]).abs();
                if room < share * step.abs() {
                    (share, blocked) = (room / step.abs(), Some((k, i, bound)));
                }
            }
            for (&i, &step) in steps {
                let moved = coefficients.values[i] + share * step;
                coefficients.values[i] =
                    moved.max(coefficients.lower[i]).min(coefficients.upper[i]);
            }
            self.face.advance(share);
            let Some((k, i, bound)) = blocked else { return };
            coefficients.values[i] = bound;
            self.face.remove(simd, k);
            self.release(coefficients, i);
            self.departed.push(i);
        }
        // A lone member cannot move: it only sets the intercept.
        self.face.advance(1.0);
    }
}
