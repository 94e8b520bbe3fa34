//! Kernels from inner products, centred on the training subjects and scaled for the solvers.

use pulp::Simd;
use serde::{Deserialize, Serialize};

use super::simd::{Aligned, dot, exp, padded, vectorised};
use crate::gram::Gram;

/// A kernel with its parameters as numbers.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kernel {
    /// `x·z`
    Linear,
    /// `exp(-γ‖x - z‖²)`
    Rbf { gamma: f64 },
    /// `(γ x·z + coef0)^degree`
    Polynomial { gamma: f64, degree: usize, coef0: f64 },
}

impl Kernel {
    /// Writes the kernel between subject `i` and the first subjects, whose `xⱼ·xⱼ` are `squares`.
    #[inline(always)]
    fn fill(self, gram: &Gram, squares: &[f64], i: usize, row: &mut [f64]) {
        let products = gram.products.row(i).to_slice().expect("products are in row order");
        match self {
            Self::Linear => row.copy_from_slice(&products[..row.len()]),
            Self::Rbf { gamma } => {
                let own = products[i];
                for ((entry, product), square) in row.iter_mut().zip(products).zip(squares) {
                    *entry = exp(-gamma * (own + square - 2.0 * product).max(0.0));
                }
            }
            Self::Polynomial { gamma, degree, coef0 } => {
                for (j, entry) in row.iter_mut().enumerate() {
                    *entry = (gamma * gram.uncentred(i, j) + coef0).powi(degree as i32);
                }
            }
        }
    }
}

/// The kernel between all subjects and the training subjects, with the training mean as the
/// origin of its feature space, divided by [`Self::scale`].
///
/// Neither change alters a machine with a free intercept. Together they bring the entries near 1
/// whatever the features' units, which single precision needs.
pub(super) struct Centred {
    pub train: usize,
    pub rows: usize,
    /// The padded length of a row.
    pub stride: usize,
    /// The mean diagonal before scaling; 1 if the training subjects do not differ.
    pub scale: f64,
    /// `false` if the kernel overflowed. It is then all zeros, and no fit on it has converged.
    pub finite: bool,
    pub diagonal: Aligned<f64>,
    entries: Aligned<f64>,
}

impl Centred {
    pub fn new(kernel: Kernel, gram: &Gram, train: usize) -> Self {
        vectorised!(|simd| Self::build(simd, kernel, gram, train))
    }

    #[inline(always)]
    fn build<S: Simd>(simd: S, kernel: Kernel, gram: &Gram, train: usize) -> Self {
        let (rows, stride) = (gram.rows(), padded(train));
        let squares = gram.products.diag().to_vec();
        let shares = Aligned::from_fn(train, |_| 1.0 / train as f64);
        let mut entries = Aligned::zeros(rows * stride);
        let mut means = vec![0.0; rows];
        for (i, row) in entries.chunks_exact_mut(stride).enumerate() {
            kernel.fill(gram, &squares, i, &mut row[..train]);
            means[i] = dot(simd, row, &shares);
        }
        let mean = means[..train].iter().sum::<f64>() / train as f64;
        let uncentred = (0..train).map(|i| entries[i * stride + i]).sum::<f64>() / train as f64;
        let finite = uncentred.is_finite() && means.iter().all(|mean| mean.is_finite());
        // Below this, what centring leaves is rounding.
        let varies = finite && uncentred - mean > 1e-13 * uncentred.abs();
        let scale = if varies { uncentred - mean } else { 1.0 };
        if varies {
            let shrink = 1.0 / scale;
            for (row, own) in entries.chunks_exact_mut(stride).zip(&means) {
                for (entry, other) in row[..train].iter_mut().zip(&means) {
                    *entry = (*entry - (own + other) + mean) * shrink;
                }
            }
        } else {
            entries.fill(0.0);
        }
        let diagonal = Aligned::from_fn(train, |i| entries[i * stride + i]);
        Self { train, rows, stride, scale, finite, diagonal, entries }
    }

    #[inline(always)]
    pub fn row(&self, subject: usize) -> &[f64] {
        &self.entries[subject * self.stride..][..self.stride]
    }

    /// The products of padded coefficients with the rows from `first` on, as many as fill `out`.
    #[inline(always)]
    pub fn multiply<S: Simd>(&self, simd: S, coefficients: &[f64], first: usize, out: &mut [f64]) {
        let rows = self.entries[first * self.stride..].chunks_exact(self.stride);
        for (product, row) in out.iter_mut().zip(rows) {
            *product = dot(simd, row, coefficients);
        }
    }

    /// The decision values of the held-out subjects.
    #[inline(always)]
    pub fn score<S: Simd>(&self, simd: S, coefficients: &[f64], intercept: f64, out: &mut [f64]) {
        self.multiply(simd, coefficients, self.train, out);
        out.iter_mut().for_each(|value| *value += intercept);
    }
}
