//! These are the training subjects' coordinates, stored for the steps of a descent.

use crate::packed::Real;
use crate::simd::{Aligned, LANES, padded, sum, with_simd};

/// Memory sets the pace of a step, so single precision halves its time. The arithmetic is in double
/// precision either way.
pub enum Columns {
    Single(Rows<f32>),
    Double(Rows<f64>),
}

/// Tells whether single precision will do for the held-out values, up to this C.
///
/// Rounding breaks any exact sum among the features, and a weight of about `C √train · 3e-8` then
/// falls on the difference. That moves no held-out value much, but would mislead a reader of the
/// weights.
pub fn single_suffices(c: f64, train: usize) -> bool {
    c * (train as f64).sqrt() <= 3e4
}

impl Columns {
    /// `shape` is subjects × columns, and `write` fills the row of a subject.
    pub fn new(shape: (usize, usize), is_single: bool, write: &dyn Fn(usize, &mut [f64])) -> Self {
        if is_single {
            Self::Single(Rows::new(shape, write))
        } else {
            Self::Double(Rows::new(shape, write))
        }
    }

    /// Writes each subject's product with padded `weights`.
    pub fn times(&self, weights: &[f64], outputs: &mut [f64]) {
        match self {
            Self::Single(rows) => rows.times(weights, outputs),
            Self::Double(rows) => rows.times(weights, outputs),
        }
    }

    /// Returns the padded sum of the subjects' rows, each times its factor.
    pub fn weighted_sum(&self, factors: &[f64]) -> Aligned<f64> {
        match self {
            Self::Single(rows) => rows.weighted_sum(factors),
            Self::Double(rows) => rows.weighted_sum(factors),
        }
    }
}

pub struct Rows<T> {
    /// This is the padded length of a row.
    stride: usize,
    entries: Aligned<T>,
}

impl<T: Real + Into<f64>> Rows<T> {
    fn new((subjects, width): (usize, usize), write: &dyn Fn(usize, &mut [f64])) -> Self {
        let stride = padded(width.max(1));
        let (mut entries, mut row) = (Aligned::zeros(subjects * stride), vec![0.0; width]);
        with_simd!(|_simd| for (subject, out) in entries.chunks_exact_mut(stride).enumerate() {
            write(subject, &mut row);
            out.iter_mut().zip(&row).for_each(|(out, &entry)| *out = T::rounded(entry));
        });
        Self { stride, entries }
    }

    fn times(&self, weights: &[f64], outputs: &mut [f64]) {
        with_simd!(
            |simd| for (row, output) in self.entries.chunks_exact(self.stride).zip(outputs) {
                let mut sums = [0.0; LANES];
                let pairs = row.as_chunks::<LANES>().0.iter().zip(weights.as_chunks::<LANES>().0);
                for (entries, weights) in pairs {
                    for lane in 0..LANES {
                        sums[lane] += entries[lane].into() * weights[lane];
                    }
                }
                *output = sum(simd, &sums);
            }
        );
    }

    fn weighted_sum(&self, factors: &[f64]) -> Aligned<f64> {
        let mut sums: Aligned<f64> = Aligned::zeros(self.stride);
        with_simd!(
            |_simd| for (row, &factor) in self.entries.chunks_exact(self.stride).zip(factors) {
                sums.iter_mut().zip(row).for_each(|(sum, &entry)| *sum += factor * entry.into());
            }
        );
        sums
    }
}
