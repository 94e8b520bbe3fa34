//! This is Anderson's acceleration of a fixed-point iteration (Walker and Ni 2011). The next point
//! is that combination of the latest results whose steps cancel best.

use pulp::Simd;

use crate::simd::Aligned;

/// So many differences between successive steps are kept.
const MEMORY: usize = 12;
/// The least squares are regularised by this share of their diagonal, which is above the rounding
/// of single precision.
const RIDGE: f64 = 1e-5;

pub struct Anderson {
    /// This is the padded length of a point.
    length: usize,
    /// This is the number of results since the last restart.
    seen: usize,
    last_result: Aligned<f32>,
    last_step: Aligned<f32>,
    /// Each has a row for each difference that is kept. The oldest row is overwritten.
    result_changes: Aligned<f32>,
    step_changes: Aligned<f32>,
    /// These are the products of the rows of `step_changes` with each other.
    products: [[f64; MEMORY]; MEMORY],
}

impl Anderson {
    /// `length` is a whole number of vectors.
    pub fn new(length: usize) -> Self {
        Self {
            length,
            seen: 0,
            last_result: Aligned::zeros(length),
            last_step: Aligned::zeros(length),
            result_changes: Aligned::zeros(MEMORY * length),
            step_changes: Aligned::zeros(MEMORY * length),
            products: [[0.0; MEMORY]; MEMORY],
        }
    }

    pub fn restart(&mut self) {
        self.seen = 0;
    }

    /// Replaces `result`, which the iteration reached by `step`, by the next point to start from.
    #[inline(always)]
    pub fn extrapolate<S: Simd>(&mut self, simd: S, result: &mut [f32], step: &[f32]) {
        let (length, kept) = (self.length, self.seen.min(MEMORY));
        let newest = (self.seen + MEMORY - 1) % MEMORY;
        self.seen += 1;
        for (changes, last, present) in [
            (&mut self.result_changes, &mut self.last_result, &*result),
            (&mut self.step_changes, &mut self.last_step, step),
        ] {
            let change = &mut changes[newest * length..][..length];
            for ((change, last), &present) in change.iter_mut().zip(&mut **last).zip(present) {
                (*change, *last) = (present - *last, present);
            }
        }

        let mut sides = [0.0; MEMORY];
        let latest = &self.step_changes[newest * length..][..length];
        for (row, change) in self.step_changes.chunks_exact(length).take(kept).enumerate() {
            let [with_latest, with_step] = two_products(simd, change, [latest, step]);
            (self.products[row][newest], self.products[newest][row]) = (with_latest, with_latest);
            sides[row] = with_step;
        }
        let shares = self.solve(kept, sides);
        let result = S::as_mut_simd_f32s(result).0;
        for (change, share) in self.result_changes.chunks_exact(length).zip(&shares[..kept]) {
            let share = simd.splat_f32s(-share as f32);
            for (value, &change) in result.iter_mut().zip(S::as_simd_f32s(change).0) {
                *value = simd.mul_add_e_f32s(share, change, *value);
            }
        }
    }

    /// Solves the normal equations of the first `kept` rows by Gauss–Jordan elimination. A row
    /// that adds nothing to the earlier ones gets no share.
    #[inline(always)]
    fn solve(&self, kept: usize, mut sides: [f64; MEMORY]) -> [f64; MEMORY] {
        let (mut rows, mut reciprocals) = (self.products, [0.0; MEMORY]);
        for (k, row) in rows.iter_mut().enumerate() {
            row[k] *= 1.0 + RIDGE;
        }
        for k in 0..kept {
            let (pivot, side) = (rows[k], sides[k]);
            if pivot[k] <= 0.5 * RIDGE * self.products[k][k] {
                continue;
            }
            reciprocals[k] = pivot[k].recip();
            for other in (0..kept).filter(|&other| other != k) {
                let factor = rows[other][k] * reciprocals[k];
                rows[other] = std::array::from_fn(|j| rows[other][j] - factor * pivot[j]);
                sides[other] -= factor * side;
            }
        }
        std::array::from_fn(|k| sides[k] * reciprocals[k])
    }
}

/// Returns the products of `vector` with each of the `others`.
#[inline(always)]
fn two_products<S: Simd>(simd: S, vector: &[f32], others: [&[f32]; 2]) -> [f64; 2] {
    let [mut first, mut second] = [simd.splat_f32s(0.0); 2];
    for (&own, &a, &b) in itertools::izip!(
        S::as_simd_f32s(vector).0,
        S::as_simd_f32s(others[0]).0,
        S::as_simd_f32s(others[1]).0,
    ) {
        (first, second) = (simd.mul_add_e_f32s(own, a, first), simd.mul_add_e_f32s(own, b, second));
    }
    [simd.reduce_sum_f32s(first).into(), simd.reduce_sum_f32s(second).into()]
}
