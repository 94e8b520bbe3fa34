//! This is the spectral projected gradient method (Birgin, Martínez and Raydan 2000), in single
//! precision.
//!
//! With hundreds of subjects and many more features, most coefficients are free. SMO then takes
//! thousands of steps, each of which waits for two rows of the kernel. This method takes about a
//! hundred products with the kernel's lower triangle, which it reads in order.

use itertools::izip;
use pulp::Simd;

use super::coefficients::Coefficients;
use crate::learner::kernel::Centred;
use crate::simd::{Aligned, padded};

/// So many rows of the triangle are multiplied together.
const STRIP: usize = 4;
/// Sums over the subjects keep so many partial sums, so that their loops are vectorised.
const LANES: usize = 16;
/// A problem that needs more steps is not well conditioned, and is left to the other solvers.
const MOST_STEPS: usize = 160;
/// A step may raise the objective, but not above its highest value in so many steps.
const MEMORY: usize = 10;

/// This is the lower triangle of a kernel with half its diagonal, so that the kernel is the sum of
/// this matrix and its transpose.
pub struct Triangle {
    size: usize,
    /// The rows of each strip are padded with zeros to one length.
    entries: Aligned<f32>,
}

/// This is a solution, as [`Triangle::descend`] finds it.
pub struct Solution {
    values: Aligned<f32>,
    bounds: [Aligned<f32>; 2],
    /// These are `y - Kβ - shift`.
    residuals: Aligned<f32>,
    shift: f64,
}

impl Triangle {
    #[inline(always)]
    pub fn new(kernel: &Centred) -> Self {
        let size = kernel.train;
        let lengths = (0..size).step_by(STRIP).map(|first| STRIP * padded(first + STRIP));
        let mut entries = Aligned::zeros(lengths.sum());
        let mut rest = &mut entries[..];
        for subject in 0..size {
            let length = padded((subject + 1).next_multiple_of(STRIP));
            let row = rest.split_off_mut(..length).expect("every row has its place");
            kernel.write_row(subject, &mut row[..=subject], |entry| entry as f32);
            row[subject] /= 2.0;
        }
        Self { size, entries }
    }

    /// Writes the product of the kernel with padded `values`.
    #[inline(always)]
    pub fn multiply<S: Simd>(&self, simd: S, values: &[f32], outputs: &mut [f32]) {
        outputs.fill(0.0);
        let mut rest = &self.entries[..];
        for first in (0..self.size).step_by(STRIP) {
            let length = padded(first + STRIP);
            let vectors = S::as_simd_f32s(&values[..length]).0;
            let mut rows: [&[S::f32s]; STRIP] = [&[]; STRIP];
            let zero = simd.splat_f32s(0.0);
            let (mut own, mut sums) = ([zero; STRIP], [zero; STRIP]);
            for k in 0..STRIP {
                rows[k] = &S::as_simd_f32s(&rest[k * length..]).0[..vectors.len()];
                own[k] = simd.splat_f32s(values[first + k]);
            }
            let earlier = &mut S::as_mut_simd_f32s(outputs).0[..vectors.len()];
            for at in 0..vectors.len() {
                let mut output = earlier[at];
                for k in 0..STRIP {
                    sums[k] = simd.mul_add_e_f32s(rows[k][at], vectors[at], sums[k]);
                    output = simd.mul_add_e_f32s(rows[k][at], own[k], output);
                }
                earlier[at] = output;
            }
            for k in 0..STRIP {
                outputs[first + k] += simd.reduce_sum_f32s(sums[k]);
            }
            rest = &rest[STRIP * length..];
        }
    }

    /// Minimises from `start`, whose residuals `y - Kβ - shift` are given, until the largest gap is
    /// below `tolerance`. Returns `None` if that takes too many steps.
    #[inline(always)]
    pub fn descend<S: Simd>(
        &self,
        simd: S,
        start: &Coefficients,
        (residuals, shift): (Aligned<f32>, f64),
        tolerance: f32,
    ) -> Option<Solution> {
        let rounded = |values: &[f64]| Aligned::from_fn(self.size, |i| values[i] as f32);
        let bounds = [rounded(&start.lower), rounded(&start.upper)];
        let mut at = Solution { values: rounded(&start.values), bounds, residuals, shift };
        let [mut aim, mut step, mut change] = [(); 3].map(|()| Aligned::zeros(self.size));
        // The objective is counted from its value at the start.
        let (mut objective, mut recent, mut length) = (0.0, [0.0; MEMORY], 0.5);
        for taken in 0..MOST_STEPS {
            if at.gap() < tolerance {
                return Some(at);
            }
            at.project(length, &mut aim);
            izip!(&mut *step, &*aim, &*at.values).for_each(|(step, aim, from)| *step = aim - from);
            self.multiply(simd, &step, &mut change);
            let [slope, curvature, square] =
                [dot(&step, &at.residuals), dot(&step, &change), dot(&step, &step)];
            if !(curvature > 0.0 && slope > 0.0) {
                return None;
            }
            let gain = |share: f32| f64::from(share * (slope - 0.5 * share * curvature));
            let highest = recent.into_iter().fold(f64::MIN, f64::max);
            let mut share = 1.0;
            if objective - gain(share) <= highest {
                std::mem::swap(&mut at.values, &mut aim);
            } else {
                share = slope / curvature;
                izip!(&mut *at.values, &*step).for_each(|(value, step)| *value += share * step);
            }
            izip!(&mut *at.residuals, &*change).for_each(|(own, change)| *own -= share * change);
            objective -= gain(share);
            (recent[taken % MEMORY], length) = (objective, square / curvature);
        }
        None
    }
}

impl Solution {
    /// Returns `‖β‖`.
    #[inline(always)]
    pub fn length(&self) -> f64 {
        dot(&self.values, &self.values).sqrt().into()
    }

    /// Returns the largest residual whose coefficient can rise, less the smallest of one that can
    /// fall.
    #[inline(always)]
    fn gap(&self) -> f32 {
        let [lower, upper] = &self.bounds;
        let (mut highest, mut lowest) = ([f32::MIN; LANES], [f32::MAX; LANES]);
        for (values, residuals, lower, upper) in
            izip!(lanes(&self.values), lanes(&self.residuals), lanes(lower), lanes(upper))
        {
            for lane in 0..LANES {
                let (value, own) = (values[lane], residuals[lane]);
                let rises = (value < upper[lane]) & (own > highest[lane]);
                let falls = (value > lower[lane]) & (own < lowest[lane]);
                highest[lane] = if rises { own } else { highest[lane] };
                lowest[lane] = if falls { own } else { lowest[lane] };
            }
        }
        highest.into_iter().fold(f32::MIN, f32::max) - lowest.into_iter().fold(f32::MAX, f32::min)
    }

    /// Writes the feasible point that is nearest to a step of this `length` along the residuals.
    /// Clipping to the bounds gives it once the residuals have the right level, which Newton's method
    /// finds within a bracket. That level then moves into the shift.
    #[inline(always)]
    fn project(&mut self, length: f32, aim: &mut [f32]) {
        let [lower, upper] = &self.bounds;
        let (mut level, mut bracket) = (0.0, (f32::NEG_INFINITY, f32::INFINITY));
        for _ in 0..40 {
            let [mut sums, mut sizes, mut free] = [[0.0; LANES]; 3];
            let own =
                izip!(lanes(&self.values), lanes(&self.residuals), lanes(lower), lanes(upper));
            for (aim, (values, residuals, lower, upper)) in
                aim.as_chunks_mut::<LANES>().0.iter_mut().zip(own)
            {
                for lane in 0..LANES {
                    let moved = values[lane] + length * (residuals[lane] - level);
                    let raised = if moved > lower[lane] { moved } else { lower[lane] };
                    aim[lane] = if raised < upper[lane] { raised } else { upper[lane] };
                    sums[lane] += aim[lane];
                    sizes[lane] += aim[lane].abs();
                    free[lane] += if aim[lane] == moved { 1.0 } else { 0.0 };
                }
            }
            let [excess, size, free] = [sums, sizes, free].map(|sums| sums.iter().sum::<f32>());
            if excess.abs() <= f32::EPSILON * size {
                break;
            }
            bracket = if excess > 0.0 { (level, bracket.1) } else { (bracket.0, level) };
            let newton = level + excess / (length * free.max(1.0));
            if newton == level {
                break;
            }
            let is_inside = bracket.0 < newton && newton < bracket.1;
            level = if is_inside { newton } else { bracket.0.midpoint(bracket.1) };
        }
        self.residuals.iter_mut().for_each(|residual| *residual -= level);
        self.shift += f64::from(level);
    }

    /// Makes this the `coefficients`' solution, and returns the intercept. It does nothing unless
    /// many coefficients are free, since only then does a small gap mean a small error.
    #[inline(always)]
    pub fn adopt(&self, coefficients: &mut Coefficients) -> Option<f64> {
        let ([lower, upper], subjects) = (&self.bounds, 0..coefficients.targets.len());
        let is_free = |&i: &usize| lower[i] < self.values[i] && self.values[i] < upper[i];
        let free: Vec<usize> = subjects.clone().filter(is_free).collect();
        if 8 * free.len() <= coefficients.members {
            return None;
        }
        for i in subjects {
            coefficients.values[i] = match self.values[i] {
                value if value <= lower[i] => coefficients.lower[i],
                value if value >= upper[i] => coefficients.upper[i],
                value => value.into(),
            };
        }
        coefficients.balance(&free);
        Some(self.shift + coefficients.intercept(self.residuals.iter().map(|&own| own.into())))
    }
}

#[inline(always)]
fn lanes(values: &[f32]) -> &[[f32; LANES]] {
    values.as_chunks().0
}

#[inline(always)]
fn dot(a: &[f32], b: &[f32]) -> f32 {
    crate::simd::sum_of_terms(a, b, |a, b| a * b)
}
