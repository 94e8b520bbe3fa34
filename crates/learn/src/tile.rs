//! This module holds loops along the rows of a tile, with the processor's widest vectors.

use itertools::izip;
use ndarray::{Array1, ArrayView1, ArrayView2, ArrayViewMut1, Axis};
use orchestrator_simd::vectorised;

/// A tile has so many columns, so that a few hundred subjects' worth stays in the cache. Rows whose
/// length is a power of two would compete for the same cache lines.
pub(crate) const TILE: usize = 248;

/// Replaces each `x` of `row` by `f(x, a, b)`, with the entries of `a` and `b` in its column.
#[inline(always)]
pub(crate) fn update(
    row: ArrayViewMut1<f64>,
    a: ArrayView1<f64>,
    b: ArrayView1<f64>,
    f: impl Fn(f64, f64, f64) -> f64,
) {
    let row = row.into_slice().expect("a tile has contiguous rows");
    let (a, b) = (entries(a), entries(b));
    vectorised(
        #[inline(always)]
        || {
            for (x, &a, &b) in izip!(row, a, b) {
                *x = f(*x, a, b);
            }
        },
    );
}

/// Returns, for each column, the sums over `rows` of `terms(x, a)`, with the entry of `a` in that
/// column.
#[inline(always)]
pub(crate) fn column_sums<const SUMS: usize>(
    tile: ArrayView2<f64>,
    rows: impl Iterator<Item = usize>,
    a: ArrayView1<f64>,
    terms: impl Fn(f64, f64) -> [f64; SUMS],
) -> [Array1<f64>; SUMS] {
    /// The sums of so many columns stay in registers across the rows.
    const STRIP: usize = 32;
    /// So many rows stay in the cache across the strips.
    const ROWS: usize = 16;
    let (a, width) = (entries(a), tile.ncols());
    let rows: Vec<&[f64]> = rows.map(|row| entries(tile.index_axis_move(Axis(0), row))).collect();
    let mut sums = [(); SUMS].map(|()| vec![0.0; width]);
    vectorised(
        #[inline(always)]
        || {
            for rows in rows.chunks(ROWS).filter(|_| width >= STRIP) {
                // The last strip overlaps the one before it, so it starts from the sums as they were.
                let last = width - STRIP;
                let mut before = [[0.0; STRIP]; SUMS];
                for (before, sums) in before.iter_mut().zip(&sums) {
                    before.copy_from_slice(&sums[last..]);
                }
                for first in (0..width).step_by(STRIP) {
                    let (first, mut strip) = (first.min(last), before);
                    if first < last {
                        for (strip, sums) in strip.iter_mut().zip(&sums) {
                            strip.copy_from_slice(&sums[first..first + STRIP]);
                        }
                    }
                    let a = &a[first..first + STRIP];
                    for row in rows {
                        let row = &row[first..first + STRIP];
                        for column in 0..STRIP {
                            let terms = terms(row[column], a[column]);
                            for sum in 0..SUMS {
                                strip[sum][column] += terms[sum];
                            }
                        }
                    }
                    for (sums, strip) in sums.iter_mut().zip(&strip) {
                        sums[first..first + STRIP].copy_from_slice(strip);
                    }
                }
            }
        },
    );
    for row in rows.iter().filter(|_| width < STRIP) {
        for (column, (&x, &a)) in row.iter().zip(a).enumerate() {
            sums.iter_mut().zip(terms(x, a)).for_each(|(sums, term)| sums[column] += term);
        }
    }
    sums.map(Array1::from)
}

#[inline(always)]
pub(crate) fn entries(row: ArrayView1<'_, f64>) -> &[f64] {
    row.to_slice().expect("a tile has contiguous rows")
}
