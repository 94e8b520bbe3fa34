//! Loops along the rows of a tile, with the processor's widest vectors.

use itertools::izip;
use ndarray::{ArrayView1, ArrayViewMut1};

use crate::linalg::vectorised;

/// Columns per tile: a few hundred subjects' worth stays in the cache. Rows whose length is a power
/// of two would compete for the same cache lines.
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

#[inline(always)]
pub(crate) fn entries(row: ArrayView1<'_, f64>) -> &[f64] {
    row.to_slice().expect("a tile has contiguous rows")
}
