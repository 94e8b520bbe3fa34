//! This module implements the tangent embedding of covariance matrices (Varoquaux et al. 2010), as
//! nilearn defines it: `logm(G^−½ Σ G^−½)`, whose lower triangle is taken by rows with the diagonal
//! divided by √2.
//!
//! `G` is the geometric mean of the training subjects' matrices: the one at which their embeddings
//! average zero. Each round of its search costs an eigendecomposition per subject, so the search
//! starts close and takes quasi-Newton steps, and the last small steps only update the embeddings
//! to first order.

use std::f64::consts::FRAC_1_SQRT_2;

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, ArrayViewMut1, ArrayViewMut2, Axis};

use super::fill;
use crate::linalg;
use crate::step::StepError;

/// These are nilearn's limits on the norm of the mean embedding per entry, and on the rounds.
const TOLERANCE: f64 = 1e-7;
const ROUNDS: usize = 30;
/// Nodes `t` and weights `w` with `ln x ≈ Σ w (x − eᵗ) / (x + eᵗ)`, by least squares for `|ln x| ≤ 4`.
const LOGARITHM: [(f64, f64); 3] = [(-3.0, 1.769), (0.0, 1.394), (3.0, 1.769)];
/// A matrix that is not positive definite has its eigenvalues raised to this share of the largest.
const SMALLEST: f64 = 1e-12;

#[derive(Clone, Debug, PartialEq)]
pub struct Tangent {
    /// This is `G^−½`.
    pub whitening: Array2<f64>,
    /// These are the training mean of each entry, for the gaps in a matrix.
    pub typical: Array2<f64>,
}

impl Tangent {
    /// Finds the mean of the training subjects' matrices, one in each row, and embeds them.
    pub fn fit(mut train: ArrayViewMut2<f64>) -> Result<Self, StepError> {
        let typical = fill::means(train.view());
        fill::fill(typical.view(), train.view_mut());
        let matrices = train.to_owned();
        let (guess, scales) = first_guess(matrices.view())?;
        let mut tangent = Self { whitening: function(&guess, inverse_root)?, typical };
        tangent.improve(&guess, matrices.view(), &scales)?;
        let size = tangent.whitening.nrows();
        let mut search = MeanSearch::default();
        // The latest decompositions, and the inverse of the whitening that they were made under.
        let (mut spectra, mut colouring) = (Vec::new(), Array2::zeros((size, size)));
        let tolerance = TOLERANCE * (size * size) as f64;
        for round in 1.. {
            let change = linalg::product(tangent.whitening.view(), colouring.view())
                - Array2::<f64>::eye(size);
            let neglected = linalg::product(change.view(), change.t());
            let change = if round > 1 && inner(&neglected, &neglected).sqrt() < tolerance {
                Some(change)
            } else {
                spectra.clear();
                for matrix in matrices.rows() {
                    spectra.push(tangent.spectrum(matrix)?);
                }
                colouring = function(&tangent.whitening, f64::recip)?;
                None
            };
            for (spectrum, row) in spectra.iter().zip(train.rows_mut()) {
                pack(&spectrum.logarithm(change.as_ref()), row);
            }
            let mut mean = unpack(train.mean_axis(Axis(0)).expect("there are subjects").view());
            mean.diag_mut().mapv_inplace(|x| x / FRAC_1_SQRT_2);
            if inner(&mean, &mean).sqrt() < tolerance || round == ROUNDS {
                break;
            }
            tangent.advance(&search.step(mean, mean_curvature(&spectra)))?;
        }
        Ok(tangent)
    }

    /// Takes one step from `guess` with a rational stand-in for the logarithm, whose mean takes
    /// inverses but no eigendecomposition.
    fn improve(
        &mut self,
        guess: &Array2<f64>,
        matrices: ArrayView2<f64>,
        scales: &[f64],
    ) -> Result<(), StepError> {
        let (size, root) = (guess.nrows(), function(guess, f64::sqrt)?);
        let mut sum = Array2::zeros((size, size));
        for (row, &scale) in matrices.rows().into_iter().zip(scales) {
            let matrix = unpack(row) * scale.recip();
            for (node, weight) in LOGARITHM {
                let mut shifted = matrix.clone();
                shifted.scaled_add(node.exp(), guess);
                if let Some(factor) = linalg::Cholesky::of(shifted.view()) {
                    sum.scaled_add(-2.0 * weight * node.exp(), &factor.inverse());
                }
            }
        }
        // The first guess has the right determinant, so the step has no trace.
        let mut mean = sandwich(&root, &sum) / scales.len() as f64;
        let level = mean.diag().sum() / size as f64;
        mean.diag_mut().mapv_inplace(|x| x - level);
        let some = matrices.rows().into_iter().step_by(scales.len().div_ceil(3));
        let spectra = some.map(|matrix| self.spectrum(matrix)).collect::<Result<Vec<_>, _>>()?;
        self.advance(&(mean / mean_curvature(&spectra)))
    }

    /// Replaces `G` by `G^½ expm(step) G^½`.
    fn advance(&mut self, step: &Array2<f64>) -> Result<(), StepError> {
        let shrunk = function(step, |x| (-x).exp())?;
        self.whitening = function(&sandwich(&self.whitening, &shrunk), f64::sqrt)?;
        Ok(())
    }

    /// Returns the number of entries in a triangle.
    pub fn width(&self) -> usize {
        self.typical.len()
    }

    /// Embeds the matrix in each row.
    pub fn embed(&self, mut matrices: ArrayViewMut2<f64>) -> Result<(), StepError> {
        fill::fill(self.typical.view(), matrices.view_mut());
        for row in matrices.rows_mut() {
            pack(&self.spectrum(row.view())?.logarithm(None), row);
        }
        Ok(())
    }

    fn spectrum(&self, triangle: ArrayView1<f64>) -> Result<Spectrum, StepError> {
        let whitened = sandwich(&self.whitening, &unpack(triangle));
        let (values, vectors) = linalg::eigen(whitened.view()).ok_or_else(StepError::overflow)?;
        let values = positive(values);
        Ok(Spectrum { logs: values.mapv(f64::ln), values, vectors })
    }
}

/// This is the eigendecomposition of a whitened matrix `M`.
struct Spectrum {
    values: Array1<f64>,
    logs: Array1<f64>,
    vectors: Array2<f64>,
}

impl Spectrum {
    /// Returns `logm M`, or with a small `change` E, `logm((I + E) M (I + E)ᵀ)` to first order by
    /// the Daleckii-Krein formula.
    fn logarithm(&self, change: Option<&Array2<f64>>) -> Array2<f64> {
        let Self { values, logs, vectors } = self;
        let Some(change) = change else { return compose(logs, vectors) };
        let mut inside =
            linalg::product(vectors.t(), linalg::product(change.view(), vectors.view()).view());
        for j in 0..values.len() {
            for k in 0..j {
                let gap = values[j] - values[k];
                let slope = if gap > 1e-8 * values[j] {
                    (logs[j] - logs[k]) / gap
                } else {
                    values[j].recip()
                };
                inside[[j, k]] = slope * (inside[[j, k]] * values[k] + inside[[k, j]] * values[j]);
            }
            inside[[j, j]] = logs[j] + 2.0 * inside[[j, j]];
        }
        linalg::mirror(&mut inside);
        linalg::symmetric_product(
            linalg::product(vectors.view(), inside.view()).view(),
            vectors.t(),
        )
    }

    /// Returns the curvature of the squared distance to `M`, which is the mean of
    /// `(d / 2) coth(d / 2)` over a sample of the differences `d` of log eigenvalues.
    fn curvature(&self) -> f64 {
        let stride = self.logs.len().div_ceil(16);
        let sample: Vec<f64> = self.logs.iter().copied().skip(stride / 2).step_by(stride).collect();
        let halves = sample.iter().flat_map(|a| sample.iter().map(move |b| (a - b) / 2.0));
        let sum: f64 = halves.map(|half| if half == 0.0 { 1.0 } else { half / half.tanh() }).sum();
        sum / (sample.len() * sample.len()) as f64
    }
}

fn mean_curvature(spectra: &[Spectrum]) -> f64 {
    spectra.iter().map(Spectrum::curvature).sum::<f64>() / spectra.len() as f64
}

/// Returns the geometric mean of the arithmetic and harmonic means, which is exact for two
/// matrices, and each matrix's scale relative to it. The matrices first lose their determinants, so
/// that a site in other units does not outweigh the rest.
fn first_guess(matrices: ArrayView2<f64>) -> Result<(Array2<f64>, Vec<f64>), StepError> {
    let size = order(matrices.ncols());
    let (mut arithmetic, mut inverses) = (Array2::zeros((size, size)), Array2::zeros((size, size)));
    let mut log_scales = Vec::new();
    for row in matrices.rows() {
        let matrix = unpack(row);
        let Some(factor) = linalg::Cholesky::of(matrix.view()) else {
            log_scales.push(None);
            continue;
        };
        let log_scale = factor.log_determinant() / size as f64;
        arithmetic.scaled_add((-log_scale).exp(), &matrix);
        inverses.scaled_add(log_scale.exp(), &factor.inverse());
        log_scales.push(Some(log_scale));
    }
    let known = log_scales.iter().flatten();
    let Some(typical) =
        known.clone().copied().reduce(|a, b| a + b).map(|sum| sum / known.count() as f64)
    else {
        return Ok((Array2::eye(size), vec![1.0; matrices.nrows()]));
    };
    let root = function(&inverses, f64::sqrt)?;
    let middle = function(&sandwich(&root, &arithmetic), f64::sqrt)?;
    let guess = sandwich(&function(&inverses, inverse_root)?, &middle);
    let own = linalg::Cholesky::of(guess.view())
        .map_or(0.0, |factor| factor.log_determinant() / size as f64);
    let scales = log_scales.iter().map(|log| (log.unwrap_or(typical) - typical).exp());
    Ok((guess * (typical - own).exp(), scales.collect()))
}

/// This is limited-memory BFGS on the mean squared distance, whose gradient is minus the mean
/// embedding.
#[derive(Default)]
struct MeanSearch {
    /// This is the latest step, and the mean before it.
    latest: Option<(Array2<f64>, Array2<f64>)>,
    /// These are each step, and by how much it lowered the mean.
    history: Vec<(Array2<f64>, Array2<f64>)>,
}

impl MeanSearch {
    fn step(&mut self, mean: Array2<f64>, curvature: f64) -> Array2<f64> {
        if let Some((step, before)) = self.latest.take() {
            let fall = before - &mean;
            // The curvature is at least 1 everywhere; a pair that shows much less is noise.
            if inner(&step, &fall) > 0.5 * inner(&step, &step) {
                self.history.push((step, fall));
            }
        }
        let mut step = mean.clone();
        let mut shares = Vec::new();
        for (past, fall) in self.history.iter().rev() {
            shares.push(inner(past, &step) / inner(past, fall));
            step.scaled_add(-shares[shares.len() - 1], fall);
        }
        // Along the identity, which only rescales, the curvature is exactly 1.
        let level = step.diag().sum() / step.nrows() as f64;
        step /= curvature;
        step.diag_mut().mapv_inplace(|x| x + level * (1.0 - curvature.recip()));
        for ((past, fall), share) in self.history.iter().zip(shares.iter().rev()) {
            let correction = share - inner(fall, &step) / inner(past, fall);
            step.scaled_add(correction, past);
        }
        self.latest = Some((step.clone(), mean));
        step
    }
}

fn inner(a: &Array2<f64>, b: &Array2<f64>) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn inverse_root(x: f64) -> f64 {
    x.sqrt().recip()
}

fn positive(values: Array1<f64>) -> Array1<f64> {
    let largest = values[values.len() - 1];
    values.mapv_into(|x| if largest > 0.0 { x.max(SMALLEST * largest) } else { 1.0 })
}

/// Returns `outer inner outer`, for symmetric matrices.
fn sandwich(outer: &Array2<f64>, inner: &Array2<f64>) -> Array2<f64> {
    linalg::symmetric_product(linalg::product(outer.view(), inner.view()).view(), outer.view())
}

fn compose(values: &Array1<f64>, vectors: &Array2<f64>) -> Array2<f64> {
    linalg::symmetric_product((vectors * values).view(), vectors.t())
}

/// Applies `f` to the eigenvalues. A function that needs them positive gets them so.
fn function(matrix: &Array2<f64>, f: fn(f64) -> f64) -> Result<Array2<f64>, StepError> {
    let (values, vectors) = linalg::eigen(matrix.view()).ok_or_else(StepError::overflow)?;
    let values = if f(-1.0).is_nan() { positive(values) } else { values };
    Ok(compose(&values.mapv(f), &vectors))
}

/// Returns the size of the matrix whose lower triangle has this many entries.
fn order(entries: usize) -> usize {
    (2 * entries).isqrt()
}

fn unpack(triangle: ArrayView1<f64>) -> Array2<f64> {
    let size = order(triangle.len());
    let mut matrix = Array2::zeros((size, size));
    let mut entries = triangle.iter();
    for (row, mut out) in matrix.rows_mut().into_iter().enumerate() {
        out.iter_mut().take(row + 1).zip(&mut entries).for_each(|(out, x)| *out = *x);
    }
    linalg::mirror(&mut matrix);
    matrix
}

fn pack(matrix: &Array2<f64>, mut triangle: ArrayViewMut1<f64>) {
    let mut entries = triangle.iter_mut();
    for (row, values) in matrix.rows().into_iter().enumerate() {
        for ((column, x), out) in values.iter().take(row + 1).enumerate().zip(&mut entries) {
            *out = if column == row { x * FRAC_1_SQRT_2 } else { *x };
        }
    }
}
