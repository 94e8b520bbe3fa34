//! This is sequential minimal optimisation with second-order pair selection (Fan, Chen and Lin
//! 2005), in single precision: the quickest way to a well-conditioned solution.

use pulp::Simd;

use super::coefficients::{AT_BOUND, Coefficients};
use crate::learner::kernel::Centred;
use crate::simd::Aligned;

/// This is added to a score to keep its subject out of a maximum.
const BARRED: f32 = -1e30;
/// Two equal subjects have no curvature between them, and rounding may give less.
const LEAST_CURVATURE: f32 = 1e-7;

pub struct Smo {
    stride: usize,
    kernel: Aligned<f32>,
    diagonal: Aligned<f32>,
    positions: Aligned<u32>,
    /// These are `y - Kβ - shift`. The shift follows the largest, so that small gaps keep their
    /// precision.
    residuals: Aligned<f32>,
    shift: f64,
    /// An entry is 0 where the coefficient can rise, else `BARRED`.
    rise: Aligned<f32>,
    /// An entry is 0 where the coefficient can fall, else `BARRED`.
    fall: Aligned<f32>,
}

impl Smo {
    pub fn new(centred: &Centred) -> Self {
        let (train, stride) = (centred.train, centred.stride);
        Self {
            stride,
            kernel: centred.block(0..train, |entry| entry as f32),
            diagonal: Aligned::from_fn(train, |i| centred.diagonal[i] as f32),
            positions: Aligned::from_fn(stride, |i| i as u32),
            residuals: Aligned::zeros(train),
            shift: 0.0,
            rise: Aligned::from_fn(stride, |_| BARRED),
            fall: Aligned::from_fn(stride, |_| BARRED),
        }
    }

    /// Writes `Kβ`.
    #[inline(always)]
    pub fn multiply<S: Simd>(&self, simd: S, coefficients: &Coefficients, outputs: &mut [f32]) {
        outputs.fill(0.0);
        let outputs = S::as_mut_simd_f32s(outputs).0;
        for (row, &value) in self.kernel.chunks_exact(self.stride).zip(coefficients.values.iter()) {
            if value != 0.0 {
                let value = simd.splat_f32s(value as f32);
                for (output, &entry) in outputs.iter_mut().zip(S::as_simd_f32s(row).0) {
                    *output = simd.mul_add_e_f32s(value, entry, *output);
                }
            }
        }
    }

    /// Begins at `coefficients`, for which `Kβ` is `factor` times `outputs`.
    #[inline(always)]
    pub fn begin(
        &mut self,
        coefficients: &Coefficients,
        (factor, outputs): (f64, &[f32]),
        intercept: f64,
    ) {
        self.shift = intercept;
        let outputs = outputs.iter().zip(&coefficients.targets);
        for (residual, (&output, target)) in self.residuals.iter_mut().zip(outputs) {
            *residual = (target - intercept - factor * f64::from(output)) as f32;
        }
        for i in 0..coefficients.targets.len() {
            bar(&mut self.rise, &mut self.fall, coefficients, i);
        }
    }

    /// Takes at most `steps` steps. Returns how many it took, if the largest gap fell below
    /// `tolerance`. Without `second_order` it takes the pair with the largest gap, which halves the
    /// cost of a step and is as good where all pairs are curved alike.
    #[inline(always)]
    pub fn descend<S: Simd>(
        &mut self,
        simd: S,
        coefficients: &mut Coefficients,
        tolerance: f32,
        steps: usize,
        second_order: bool,
    ) -> Option<usize> {
        let stride = self.stride;
        let (kernel, diagonal) = (&*self.kernel, &*self.diagonal);
        let (residuals, rise, fall) = (&mut *self.residuals, &mut *self.rise, &mut *self.fall);
        let search = Search { simd, positions: &self.positions };
        let row = |i: usize| &kernel[i * stride..][..stride];
        let (mut i, mut j) = search.advance(residuals, [rise, fall], [row(0); 2], 0.0, 0.0);
        for taken in 0..steps {
            let top = residuals[i];
            if top - residuals[j] < tolerance {
                return Some(taken);
            }
            if second_order {
                j = search.partner(residuals, fall, diagonal, row(i), i);
            }
            let gap = top - (residuals[j] - fall[j]);
            if gap <= 0.0 {
                return None;
            }
            let curvature = (diagonal[i] + diagonal[j] - 2.0 * row(i)[j]).max(LEAST_CURVATURE);
            let (first, second) = (coefficients.values[i], coefficients.values[j]);
            let (upper, lower) = (coefficients.upper[i], coefficients.lower[j]);
            let step = lesser(f64::from(gap / curvature), lesser(upper - first, second - lower));
            let reach = step + AT_BOUND * (first.abs() + second.abs());
            coefficients.values[i] = if upper - first <= reach { upper } else { first + step };
            coefficients.values[j] = if second - lower <= reach { lower } else { second - step };
            bar(rise, fall, coefficients, i);
            bar(rise, fall, coefficients, j);
            self.shift += f64::from(top);
            (i, j) = search.advance(residuals, [rise, fall], [row(i), row(j)], step as f32, top);
        }
        None
    }

    #[inline(always)]
    pub fn intercept(&self, coefficients: &Coefficients) -> f64 {
        self.shift + coefficients.intercept(self.residuals.iter().map(|&r| f64::from(r)))
    }
}

/// This takes one instruction, where `f64::min` spends three on NaN.
#[inline(always)]
fn lesser(a: f64, b: f64) -> f64 {
    if a < b { a } else { b }
}

#[inline(always)]
fn bar(rise: &mut [f32], fall: &mut [f32], coefficients: &Coefficients, i: usize) {
    let value = coefficients.values[i];
    // By arithmetic, since a branch here could not be predicted.
    let barred = |stuck: bool| f32::from_bits(u32::from(stuck) * BARRED.to_bits());
    rise[i] = barred(value >= coefficients.upper[i]);
    fall[i] = barred(value <= coefficients.lower[i]);
}

/// These are the passes over all subjects. A subject's position replaces the lowest bits of its
/// score, so that one maximum finds both.
struct Search<'a, S> {
    simd: S,
    positions: &'a [u32],
}

impl<S: Simd> Search<'_, S> {
    #[inline(always)]
    fn position_bits(&self) -> u32 {
        self.positions.len().next_power_of_two() as u32 - 1
    }

    #[inline(always)]
    fn keep_best(&self, best: S::f32s, score: S::f32s, position: S::u32s) -> S::f32s {
        let simd = self.simd;
        let high =
            simd.and_u32s(simd.transmute_u32s_f32s(score), simd.splat_u32s(!self.position_bits()));
        simd.max_f32s(best, simd.transmute_f32s_u32s(simd.or_u32s(high, position)))
    }

    #[inline(always)]
    fn position(&self, best: S::f32s) -> usize {
        (self.simd.reduce_max_f32s(best).to_bits() & self.position_bits()) as usize
    }

    /// Applies a step to the residuals. Returns the largest whose coefficient can rise, and the
    /// smallest whose coefficient can fall.
    #[inline(always)]
    fn advance(
        &self,
        residuals: &mut [f32],
        [rise, fall]: [&[f32]; 2],
        rows: [&[f32]; 2],
        step: f32,
        shift: f32,
    ) -> (usize, usize) {
        let simd = self.simd;
        let (step, shift) = (simd.splat_f32s(step), simd.splat_f32s(shift));
        let [mut highest, mut lowest] = [simd.splat_f32s(f32::MIN); 2];
        for (residual, &rise, &fall, &first, &second, &position) in itertools::izip!(
            S::as_mut_simd_f32s(residuals).0,
            S::as_simd_f32s(rise).0,
            S::as_simd_f32s(fall).0,
            S::as_simd_f32s(rows[0]).0,
            S::as_simd_f32s(rows[1]).0,
            S::as_simd_u32s(self.positions).0,
        ) {
            let shifted = simd.sub_f32s(*residual, shift);
            *residual = simd.mul_add_e_f32s(step, simd.sub_f32s(second, first), shifted);
            highest = self.keep_best(highest, simd.add_f32s(rise, *residual), position);
            lowest = self.keep_best(lowest, simd.sub_f32s(fall, *residual), position);
        }
        (self.position(highest), self.position(lowest))
    }

    /// Returns the subject whose coefficient, falling as `i`'s rises, lowers the objective most.
    #[inline(always)]
    fn partner(
        &self,
        residuals: &[f32],
        fall: &[f32],
        diagonal: &[f32],
        row: &[f32],
        i: usize,
    ) -> usize {
        let simd = self.simd;
        let (top, own) = (simd.splat_f32s(residuals[i]), simd.splat_f32s(diagonal[i]));
        let (zero, least) = (simd.splat_f32s(0.0), simd.splat_f32s(LEAST_CURVATURE));
        let mut best = zero;
        for (&residual, &fall, &other, &entry, &position) in itertools::izip!(
            S::as_simd_f32s(residuals).0,
            S::as_simd_f32s(fall).0,
            S::as_simd_f32s(diagonal).0,
            S::as_simd_f32s(row).0,
            S::as_simd_u32s(self.positions).0,
        ) {
            let gap = simd.max_f32s(simd.add_f32s(simd.sub_f32s(top, residual), fall), zero);
            let curvature =
                simd.mul_add_e_f32s(simd.splat_f32s(-2.0), entry, simd.add_f32s(own, other));
            let gain = simd.div_f32s(simd.mul_f32s(gap, gap), simd.max_f32s(curvature, least));
            best = self.keep_best(best, gain, position);
        }
        self.position(best)
    }
}
