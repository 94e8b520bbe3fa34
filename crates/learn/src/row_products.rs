//! This multiplies a few long rows with each other, which is most of a small cohort's analysis.
//!
//! faer rearranges the rows first, and works in blocks of 48 rows, which reach far past the
//! diagonal of a small triangle. Here the rows are read where they lie.

use ndarray::{Array2, ArrayView2};
use pulp::Simd;

use crate::simd::with_simd;
use crate::tile::entries;

/// With more rows than this, faer is as fast.
pub const MOST_ROWS: usize = 200;

/// Adds `x xᵀ` to the lower triangle of `out`, where `x` is the rows of all `parts` in turn. Each row
/// is contiguous.
pub fn add(out: &mut Array2<f64>, parts: &[ArrayView2<f64>]) {
    let rows: Vec<&[f64]> =
        parts.iter().flat_map(|part| part.rows().into_iter().map(entries)).collect();
    let out = out.as_slice_mut().expect("outputs are in row order");
    with_simd!(|simd| add_with(simd, out, &rows));
}

#[inline(always)]
fn add_with<S: Simd>(simd: S, out: &mut [f64], rows: &[&[f64]]) {
    // The sums of a block, and the rows that enter them, must fit in the processor's registers.
    match S::REGISTER_COUNT {
        32.. => add_blocks::<S, 4>(simd, out, rows),
        _ => add_blocks::<S, 3>(simd, out, rows),
    }
}

#[inline(always)]
fn add_blocks<S: Simd, const SIZE: usize>(simd: S, out: &mut [f64], rows: &[&[f64]]) {
    let count = rows.len();
    for top in (0..count).step_by(SIZE) {
        for left in (0..=top).step_by(SIZE) {
            // Past the last row, a block repeats that row and its sums are dropped.
            let (mut a, mut b) = ([rows[0]; SIZE], [rows[0]; SIZE]);
            for k in 0..SIZE {
                (a[k], b[k]) = (rows[(top + k).min(count - 1)], rows[(left + k).min(count - 1)]);
            }
            let sums = block(simd, a, b);
            for i in top..count.min(top + SIZE) {
                for j in left..(left + SIZE).min(i + 1) {
                    out[i * count + j] += sums[i - top][j - left];
                }
            }
        }
    }
}

/// Returns the product of each of the rows `a` with each of the rows `b`.
#[inline(always)]
fn block<S: Simd, const SIZE: usize>(
    simd: S,
    a: [&[f64]; SIZE],
    b: [&[f64]; SIZE],
) -> [[f64; SIZE]; SIZE] {
    let whole = a[0].len() / S::F64_LANES;
    let mut left: [&[S::f64s]; SIZE] = [&[]; SIZE];
    let mut right = left;
    for k in 0..SIZE {
        left[k] = &S::as_simd_f64s(a[k]).0[..whole];
        right[k] = &S::as_simd_f64s(b[k]).0[..whole];
    }
    let mut vectors = [[simd.splat_f64s(0.0); SIZE]; SIZE];
    for at in 0..whole {
        for i in 0..SIZE {
            for j in 0..SIZE {
                vectors[i][j] = simd.mul_add_e_f64s(left[i][at], right[j][at], vectors[i][j]);
            }
        }
    }
    let mut sums = [[0.0; SIZE]; SIZE];
    for i in 0..SIZE {
        for j in 0..SIZE {
            sums[i][j] = simd.reduce_sum_f64s(vectors[i][j]);
        }
    }
    for at in whole * S::F64_LANES..a[0].len() {
        for i in 0..SIZE {
            for j in 0..SIZE {
                sums[i][j] += a[i][at] * b[j][at];
            }
        }
    }
    sums
}

#[cfg(test)]
mod tests {
    use ndarray::s;

    use super::*;
    use crate::learner::tests::{distance, noise};
    use crate::simd::tests::on_every_instruction_set;

    #[test]
    fn the_lower_triangle_gains_the_products_of_the_rows() {
        on_every_instruction_set(|| {
            for (rows, columns) in [(1, 1), (2, 0), (4, 8), (7, 3), (13, 61), (30, 248)] {
                let (x, mut found) = (noise(rows, columns, 1), Array2::ones((rows, rows)));
                add(&mut found, &[x.slice(s![..1, ..]), x.slice(s![1.., ..])]);
                let mut expected = x.dot(&x.t()) + 1.0;
                expected.indexed_iter_mut().filter(|((i, j), _)| j > i).for_each(|(_, x)| *x = 1.0);
                assert!(distance(&found, &expected) < 1e-11, "{rows} × {columns}");
            }
        });
    }
}
