//! Features are read a tile of columns at a time, so that they need not fit in memory.

use std::ops::Range;

use ndarray::{Array2, ArrayViewMut2, s};
use orchestrator_simd::vectorised;

/// This is a matrix of subjects × features. A missing cell is NaN.
pub trait Source {
    fn width(&self) -> usize;

    /// Returns whether any cell is missing.
    fn has_gaps(&self) -> bool;

    /// Returns columns that hold one covariance matrix per subject, as its lower triangle with the
    /// diagonal, by rows. A pipeline first maps each to the tangent space at the training mean.
    fn covariances(&self) -> Vec<Range<usize>> {
        Vec::new()
    }

    /// Fills `tile`, which is `rows` × `columns` with contiguous rows.
    fn read(&self, rows: &[usize], columns: Range<usize>, tile: ArrayViewMut2<f64>);
}

/// Fills `values` from the start of `bytes`, which hold little-endian singles or doubles.
pub fn widen(bytes: &[u8], double: bool, values: &mut [f64]) {
    vectorised(
        #[inline(always)]
        || {
            if double {
                for (value, &bytes) in values.iter_mut().zip(bytes.as_chunks().0) {
                    *value = f64::from_le_bytes(bytes);
                }
            } else {
                for (value, &bytes) in values.iter_mut().zip(bytes.as_chunks().0) {
                    *value = f32::from_le_bytes(bytes).into();
                }
            }
        },
    );
}

impl Source for Array2<f64> {
    fn width(&self) -> usize {
        self.ncols()
    }

    fn has_gaps(&self) -> bool {
        self.iter().any(|value| value.is_nan())
    }

    fn read(&self, rows: &[usize], columns: Range<usize>, mut tile: ArrayViewMut2<f64>) {
        for (&row, mut out) in rows.iter().zip(tile.rows_mut()) {
            out.assign(&self.slice(s![row, columns.clone()]));
        }
    }
}
