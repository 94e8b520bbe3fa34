//! These are the coordinates in which a linear model is sought, and the preconditioned steps in
//! them.

use std::cell::OnceCell;

use ndarray::{Array2, ArrayView2, s};
use pulp::Simd;

use super::columns::{Columns, single_suffices};
use crate::learner::kernel::{Centred, Kernel};
use crate::learner::space::Space;
use crate::learner::{Dual, FittedEstimator, Input};
use crate::linalg::{self, Cholesky};
use crate::simd::{Aligned, add_scaled, dot, sum, with_simd};

/// This is a linear model, or a step between two.
#[derive(Clone)]
pub struct LinearModel {
    pub weights: Aligned<f64>,
    /// These are the training subjects' values, without the intercept.
    pub outputs: Aligned<f64>,
    pub intercept: f64,
}

pub struct Basis<'a> {
    pub space: &'a Space<'a>,
    /// This is `G`, where a kernel of low rank is `G Gᵀ`. Its columns serve as features, which is
    /// quicker than the kernel, and avoids the cancellation among subjects' weights at a large C.
    root: Option<Array2<f64>>,
    /// These are the subjects whom the columns of `G` were taken from.
    pivots: Vec<usize>,
    /// This says whether the steps read the columns in single precision.
    is_single: bool,
    columns: OnceCell<Columns>,
}

/// Tells whether the kernel of so few features is worth factorising.
pub fn has_low_rank(train: usize, width: usize) -> bool {
    width < (train * 3 / 4).clamp(train.min(200), 1000)
}

impl<'a> Basis<'a> {
    /// `width` is the number of features.
    pub fn new(space: &'a Space<'a>, width: usize) -> Self {
        let (root, pivots) = match space {
            Space::Subjects(kernel) if has_low_rank(kernel.train, width) => {
                let (root, pivots) = pivoted_cholesky(kernel, width);
                (Some(root), pivots)
            }
            _ => (None, Vec::new()),
        };
        Self { space, root, pivots, is_single: false, columns: OnceCell::new() }
    }

    /// Returns a basis that serves only for held-out values, at no C above `largest_c`.
    pub fn for_scoring(space: &'a Space<'a>, width: usize, largest_c: f64) -> Self {
        Self { is_single: single_suffices(largest_c, space.train()), ..Self::new(space, width) }
    }

    /// Returns the number of columns, if the model has a weight for each column. Otherwise it has
    /// one for each training subject.
    pub fn width(&self) -> Option<usize> {
        match self.space {
            Space::Features(coordinates) => Some(coordinates.width()),
            Space::Subjects(_) => self.root.as_ref().map(|root| root.ncols()),
        }
    }

    /// Writes a training subject's entries in the columns, each times `factor`.
    fn write_row(&self, subject: usize, factor: f64, out: &mut [f64]) {
        if let Space::Features(coordinates) = self.space {
            coordinates.write_row(subject, factor, out);
        } else if let Some(root) = &self.root {
            out.iter_mut().zip(root.row(subject)).for_each(|(out, entry)| *out = factor * entry);
        }
    }

    fn kernel(&self) -> &Centred<'a> {
        let Space::Subjects(kernel) = self.space else { unreachable!("features are columns") };
        kernel
    }

    pub fn zero(&self) -> LinearModel {
        let train = self.space.train();
        let size = self.width().unwrap_or(train);
        LinearModel {
            weights: Aligned::zeros(size),
            outputs: Aligned::zeros(train),
            intercept: 0.0,
        }
    }

    /// Returns the number of steps that cost about as much as a factorisation.
    pub fn patience(&self) -> usize {
        self.width().map_or(25 + self.space.train() / 8, |width| 4 + width / 8)
    }

    /// Returns the product of two models' weight vectors in feature space.
    #[inline(always)]
    pub fn product<S: Simd>(&self, simd: S, a: &LinearModel, b: &LinearModel) -> f64 {
        dot(simd, &a.weights, if self.width().is_some() { &b.weights } else { &b.outputs })
    }

    /// Factorises the Hessian, for these curvatures of the subjects' losses.
    pub fn factor(&self, curvatures: &[f64]) -> Option<Cholesky> {
        if let Some(sums) = WeightedSums::of(self, |i| (curvatures[i], 0.0)) {
            return sums.factor(1.0);
        }
        // The ones fill the null space that centring left, and no step has a part in it.
        let (kernel, train) = (self.kernel(), self.space.train());
        let mut entries = Vec::with_capacity(train * train);
        (0..train).for_each(|i| entries.extend(kernel.row(i)[..train].iter().map(|k| k + 1.0)));
        let mut matrix = Array2::from_shape_vec((train, train), entries).expect("square");
        for (own, curvature) in matrix.diag_mut().iter_mut().zip(curvatures) {
            *own = *own * (1.0 + JITTER) + 1.0 / curvature;
        }
        Cholesky::of(matrix.view())
    }

    /// Writes the downhill direction from `at`, given the losses' negated slopes, `pulls`, and a
    /// Hessian with the curvatures that it was made for. Without one, it is the plain gradient.
    #[inline(always)]
    pub fn downhill<S: Simd>(
        &self,
        simd: S,
        at: &LinearModel,
        pulls: &[f64],
        (factor, curvatures): (Option<&Cholesky>, &[f64]),
        step: &mut LinearModel,
    ) {
        let train = self.space.train();
        if let Some(width) = self.width() {
            let write = |subject, out: &mut [f64]| self.write_row(subject, 1.0, out);
            let columns =
                self.columns.get_or_init(|| Columns::new((train, width), self.is_single, &write));
            let along = columns.weighted_sum(pulls);
            let gradient = Array2::from_shape_fn((width + 1, 1), |(k, _)| {
                if k < width { along[k] - at.weights[k] } else { sum(simd, pulls) }
            });
            let solved = factor.map(|factor| factor.solve(gradient.view())).unwrap_or(gradient);
            step.weights[..width].iter_mut().zip(&solved).for_each(|(out, solved)| *out = *solved);
            step.intercept = solved[[width, 0]];
            return columns.times(&step.weights, &mut step.outputs);
        }
        let weights = &mut step.weights[..train];
        for (step, pull, weight) in itertools::izip!(&mut *weights, pulls, &*at.weights) {
            *step = pull - weight;
        }
        if let Some(factor) = factor {
            let sides = Array2::from_shape_fn((train, 2), |(i, side)| {
                if side == 0 { weights[i] / curvatures[i] } else { 1.0 }
            });
            let solved = factor.solve(sides.view());
            step.intercept = solved.column(0).sum() / solved.column(1).sum();
            for (weight, solved) in weights.iter_mut().zip(solved.outer_iter()) {
                *weight = solved[0] - step.intercept * solved[1];
            }
        } else {
            // The intercept is scaled to be as curved as a typical direction.
            let mean = sum(simd, weights) / train as f64;
            weights.iter_mut().for_each(|weight| *weight -= mean);
            step.intercept = mean * (1.0 + train as f64 / sum(simd, curvatures));
        }
        self.kernel().multiply(simd, &step.weights, &mut step.outputs);
    }

    /// Returns the held-out subjects' decision values for each model, given as its weights and its
    /// intercept.
    pub fn score(&self, models: &[(&[f64], f64)]) -> Vec<Vec<f64>> {
        let held = self.space.train()..self.space.rows();
        let mut all = vec![vec![0.0; held.len()]; models.len()];
        let Space::Features(coordinates) = self.space else {
            for (&(weights, intercept), values) in models.iter().zip(&mut all) {
                self.kernel().score(held.clone(), &self.coefficients(weights), intercept, values);
            }
            return all;
        };
        let width = coordinates.width();
        let padded = |model: &(&[f64], f64)| Aligned::from_fn(width, |k| model.0[k]);
        let (weights, mut row): (Vec<_>, _) =
            (models.iter().map(padded).collect(), Aligned::zeros(width));
        with_simd!(|simd| for (place, subject) in held.enumerate() {
            coordinates.write_row(subject, 1.0, &mut row[..width]);
            for (weights, (_, intercept), values) in itertools::izip!(&weights, models, &mut all) {
                values[place] = dot(simd, &row, weights) + intercept;
            }
        });
        all
    }

    /// Returns the model in the form that scores inputs like `input`.
    pub fn fitted(&self, weights: &[f64], intercept: f64, input: Input) -> FittedEstimator {
        match self.space {
            Space::Subjects(kernel) => {
                Dual::fitted(Kernel::Linear, kernel, &self.coefficients(weights), intercept, input)
            }
            Space::Features(coordinates) => {
                coordinates.fitted(weights[..coordinates.width()].to_vec().into(), intercept)
            }
        }
    }

    /// Returns a model on a kernel as a weight for each training subject. They sum to 0.
    fn coefficients(&self, weights: &[f64]) -> Aligned<f64> {
        let train = self.space.train();
        let Some(columns) = &self.root else { return Aligned::from_fn(train, |i| weights[i]) };
        let mut coefficients = Aligned::zeros(train);
        for (k, &pivot) in self.pivots.iter().enumerate().rev() {
            let column = columns.column(k);
            let later: f64 =
                self.pivots[k + 1..].iter().map(|&i| column[i] * coefficients[i]).sum();
            coefficients[pivot] = (weights[k] - later) / column[pivot];
        }
        // The centred subjects sum to nothing, so this changes no decision value.
        let mean = coefficients.iter().sum::<f64>() / train as f64;
        coefficients[..train].iter_mut().for_each(|coefficient| *coefficient -= mean);
        coefficients
    }
}

/// Returns `G`, with at most `width` columns and `G Gᵀ` as the kernel, and its pivots.
fn pivoted_cholesky(kernel: &Centred, width: usize) -> (Array2<f64>, Vec<usize>) {
    let stride = kernel.stride;
    let mut columns = Aligned::zeros(width * stride);
    let mut pivots = Vec::new();
    let mut unexplained = kernel.diagonal.to_vec();
    let rounding = 1e-15 * unexplained.iter().copied().fold(1.0, f64::max);
    with_simd!(|simd| for rank in 0..width {
        let largest = unexplained.iter().copied().enumerate().max_by(|a, b| a.1.total_cmp(&b.1));
        let Some((pivot, square)) = largest.filter(|pair| pair.1 > rounding) else { break };
        let (earlier, column) = columns[..(rank + 1) * stride].split_at_mut(rank * stride);
        column.copy_from_slice(&kernel.doubles(pivot..pivot + 1));
        for earlier in earlier.chunks_exact(stride) {
            add_scaled(simd, column, -earlier[pivot], earlier);
        }
        let shrink = 1.0 / square.sqrt();
        for (entry, left) in column.iter_mut().zip(&mut unexplained) {
            *entry *= shrink;
            *left -= *entry * *entry;
        }
        unexplained[pivot] = 0.0;
        pivots.push(pivot);
    });
    let padded = ArrayView2::from_shape((pivots.len(), stride), &columns[..pivots.len() * stride]);
    let columns = padded.expect("whole columns").slice(s![.., ..kernel.train]).to_owned();
    (columns.reversed_axes(), pivots)
}

/// This keeps a Hessian definite despite rounding.
const JITTER: f64 = 1e-13;

/// These are the weighted sums of squares and products of the columns, a constant and a target, in
/// that order.
pub struct WeightedSums(Array2<f64>);

impl WeightedSums {
    /// `term` gives a subject's weight and target. A basis without columns has no sums.
    pub fn of(basis: &Basis, term: impl Fn(usize) -> (f64, f64)) -> Option<Self> {
        /// So many weighted subjects stay in the cache until they are multiplied.
        const SUBJECTS: usize = 256;
        let (train, width) = (basis.space.train(), basis.width()?);
        let mut sums = Array2::zeros((width + 2, width + 2));
        let mut weighted = Array2::zeros((SUBJECTS.min(train), width + 2));
        for first in (0..train).step_by(SUBJECTS) {
            for (subject, out) in (first..train).zip(weighted.rows_mut()) {
                let ((weight, target), out) =
                    (term(subject), out.into_slice().expect("in row order"));
                let root = weight.sqrt();
                basis.write_row(subject, root, &mut out[..width]);
                (out[width], out[width + 1]) = (root, root * target);
            }
            linalg::add_gram(&mut sums, weighted.slice(s![..SUBJECTS.min(train - first), ..]).t());
        }
        Some(Self(sums))
    }

    /// Factorises `c` times the sums of the columns and the constant, with the penalty added.
    pub fn factor(&self, c: f64) -> Option<Cholesky> {
        let width = self.0.nrows() - 2;
        let mut hessian = &self.0.slice(s![..=width, ..=width]) * c;
        for (k, own) in hessian.diag_mut().iter_mut().enumerate() {
            *own = *own * (1.0 + JITTER) + f64::from(u8::from(k < width));
        }
        Cholesky::of(hessian.view())
    }

    /// Returns the weights and the intercept of the ridge regression with the penalty `1 / c`.
    pub fn ridge(&self, c: f64) -> Option<(Vec<f64>, f64)> {
        let width = self.0.nrows() - 2;
        let side = &self.0.slice(s![width + 1.., ..=width]) * c;
        let mut weights: Vec<f64> = self.factor(c)?.solve(side.t()).into_iter().collect();
        let intercept = weights.pop()?;
        Some((weights, intercept))
    }
}
