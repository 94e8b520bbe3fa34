//! These are projected Gauss–Seidel sweeps over all coefficients (Mangasarian and Musicant 1999),
//! with [`Anderson`]'s acceleration, in single precision.
//!
//! A sweep searches for nothing and reads the kernel in order, so it costs about as much as one SMO
//! step for every twenty subjects. That wins where most subjects are support vectors and no few
//! directions hold the kernel's variance, as with images under permuted labels.
//!
//! `Σβ = 0` is kept by an augmented Lagrangian, whose multiplier is the intercept.

use pulp::Simd;

use super::anderson::Anderson;
use super::coefficients::Coefficients;
use super::triangle::{GROUP, Group, Triangle};
use crate::learner::kernel::Centred;
use crate::simd::{Aligned, sum_of_terms};

/// A coefficient moves by this share of the step that would be best if it moved alone. Longer steps
/// overshoot along the kernel's leading directions, which the acceleration then has to undo.
const RELAXATION: f32 = 0.35;
/// The penalty on `Σβ` adds this eigenvalue to the kernel, whose mean eigenvalue is 1.
const PENALTY: f32 = 3.0;
/// The acceleration weighs a change of the intercept so much more than that of a coefficient.
const INTERCEPT_WEIGHT: f32 = 10.0;
const MOST_SWEEPS: usize = 300;

pub struct Sweeps {
    triangle: Triangle,
    anderson: Anderson,
    /// This multiplies `Σβ` in the gradient.
    penalty: f32,
    /// A coefficient moves by its residual times its entry here.
    rates: Aligned<f32>,
    /// These are the coefficients, and then a group that starts with the weighted intercept.
    point: Aligned<f32>,
    /// This is how the last sweep changed the point.
    step: Aligned<f32>,
    outputs: Aligned<f32>,
}

fn groups(numbers: &mut [f32]) -> &mut [Group] {
    numbers.as_chunks_mut().0
}

fn single(numbers: &[f64]) -> Aligned<f32> {
    Aligned::from_fn(numbers.len(), |i| numbers[i] as f32)
}

/// Tells whether sweeps are likely to beat SMO on this kernel. On a small one SMO's steps are as
/// cheap, and a large one does not stay in a cache. Sweeps crawl on a kernel of low rank.
pub fn suits(kernel: &Centred) -> bool {
    let train = kernel.train;
    (200..=1200).contains(&train)
        && kernel.varies()
        && 2 * kernel.most_rank > train
        && effective_rank(kernel) > 16.0
}

/// Estimates `(Σλ)² / Σλ²` over the kernel's eigenvalues, from a row of every other group.
fn effective_rank(kernel: &Centred) -> f64 {
    let (mut row, sample) = (Aligned::zeros(kernel.train), (0..kernel.train).step_by(2 * GROUP));
    let squares = sample.clone().map(|subject| {
        kernel.write_row(subject, &mut row, |entry| entry as f32);
        f64::from(sum_of_terms(&row, &row, |a, b| a * b))
    });
    (kernel.train * sample.len()) as f64 / squares.sum::<f64>()
}

impl Sweeps {
    pub fn new(kernel: &Centred) -> Self {
        let train = kernel.train;
        let (penalty, length) = (PENALTY / train as f32, kernel.stride + GROUP);
        Self {
            triangle: Triangle::new(kernel),
            anderson: Anderson::new(length),
            penalty,
            rates: Aligned::from_fn(train, |i| RELAXATION / (kernel.diagonal[i] as f32 + penalty)),
            point: Aligned::zeros(length),
            step: Aligned::zeros(length),
            outputs: Aligned::zeros(train),
        }
    }

    /// Writes `Kβ`.
    #[inline(always)]
    pub fn multiply<S: Simd>(&self, simd: S, coefficients: &Coefficients, outputs: &mut [f32]) {
        let mut values = single(&coefficients.values);
        self.triangle.sweep(simd, groups(&mut values), groups(outputs), |_, _, _| ());
    }

    /// Sweeps from these coefficients and this intercept until the estimated error of a training
    /// subject's value is below `tolerance`, and tells whether it got there. If not, the
    /// coefficients stay as they were.
    ///
    /// A problem that has needed many sweeps converges slowly, so its last gap counts for more.
    #[inline(always)]
    pub fn descend<S: Simd>(
        &mut self,
        simd: S,
        coefficients: &mut Coefficients,
        intercept: f64,
        tolerance: f32,
    ) -> bool {
        let Coefficients { values, targets, lower, upper, .. } = &*coefficients;
        let (problem, stride) = ([single(targets), single(lower), single(upper)], values.len());
        self.point[..stride].copy_from_slice(&single(values));
        self.point[stride] = INTERCEPT_WEIGHT * intercept as f32;
        self.anderson.restart();
        for sweeps in 1..=MOST_SWEEPS {
            let gap = self.sweep(simd, &problem);
            if !gap.is_finite() {
                break;
            }
            if gap * (1.0 + sweeps as f32 / 8.0) <= tolerance {
                coefficients.adopt(&self.point);
                return true;
            }
            self.anderson.extrapolate(simd, &mut self.point, &self.step);
        }
        false
    }

    /// Makes one sweep, and returns the largest residual that moved a coefficient or the intercept.
    /// It is NaN if any was.
    #[inline(always)]
    fn sweep<S: Simd>(&mut self, simd: S, [targets, lower, upper]: &[Aligned<f32>; 3]) -> f32 {
        let Self { triangle, penalty, rates, point, step, outputs, .. } = self;
        let (values, intercept) = point.split_at_mut(outputs.len());
        let (mut total, level) = (sum_of_terms(values, values, |a, _| a), intercept[0]);
        let [targets, lower, upper, rates] =
            [&**targets, lower, upper, rates].map(|all| all.as_chunks::<GROUP>().0);
        let (steps, mut gaps) = (groups(step), [0; GROUP]);
        triangle.sweep(
            simd,
            groups(values),
            groups(outputs),
            #[inline(always)]
            |group, outputs, values| {
                let shift = level / INTERCEPT_WEIGHT + *penalty * total;
                let [targets, lower, upper, rates] =
                    [targets[group], lower[group], upper[group], rates[group]];
                let (mut step, mut moved) = ([0.0; GROUP], *values);
                for i in 0..GROUP {
                    let free = moved[i] + rates[i] * (targets[i] - shift - outputs[i]);
                    let raised = if free < lower[i] { lower[i] } else { free };
                    let value = if raised > upper[i] { upper[i] } else { raised };
                    (step[i], moved[i]) = (value - moved[i], value);
                    // Sizes are ordered as their bits are, and a maximum of integers is vectorised.
                    let residual = step[i] / (rates[i] + f32::MIN_POSITIVE);
                    gaps[i] = residual.abs().to_bits().max(gaps[i]);
                }
                (steps[group], *values) = (step, moved);
                for &part in S::as_simd_f32s(&step).0 {
                    total += simd.reduce_sum_f32s(part);
                }
            },
        );
        let change = *penalty * total;
        intercept[0] += INTERCEPT_WEIGHT * change;
        step[outputs.len()] = INTERCEPT_WEIGHT * change;
        f32::from_bits(gaps.into_iter().fold(change.abs().to_bits(), u32::max))
    }
}
