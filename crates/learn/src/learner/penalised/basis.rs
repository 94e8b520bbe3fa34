//! The coordinates in which a linear model is sought, and the preconditioned steps in them.

use ndarray::{Array2, ArrayView1, ArrayView2, Axis};
use pulp::Simd;

use super::Loss;
use crate::learner::kernel::Centred;
use crate::linalg::{self, Cholesky};
use crate::simd::{Aligned, add_scaled, dot, sum, with_simd};

/// A linear model, or a step between two.
#[derive(Clone)]
pub struct Model {
    pub weights: Aligned<f64>,
    /// On the training subjects, without the intercept.
    pub outputs: Aligned<f64>,
    pub intercept: f64,
}

pub enum Basis {
    /// A weight for each training subject.
    Subjects,
    /// A weight for each column of `G`, where `K = G Gᵀ` by Cholesky's method with pivoting. With
    /// few features this is quicker, and avoids the cancellation among subjects' weights at large C.
    Columns {
        /// Padded columns, one after another, then a column of ones.
        columns: Aligned<f64>,
        /// The subject that each column was taken from.
        pivots: Vec<usize>,
    },
}

pub fn is_narrow(train: usize, width: usize) -> bool {
    width < (train * 3 / 4).clamp(train.min(200), 1000)
}

impl Basis {
    pub fn new(kernel: &Centred, width: usize) -> Self {
        if !is_narrow(kernel.train, width) {
            return Self::Subjects;
        }
        let stride = kernel.stride;
        let mut columns = Aligned::zeros((width + 1) * stride);
        let mut pivots = Vec::new();
        let mut unexplained = kernel.diagonal.to_vec();
        let rounding = 1e-15 * unexplained.iter().copied().fold(1.0, f64::max);
        with_simd!(|simd| for rank in 0..width {
            let largest =
                unexplained.iter().copied().enumerate().max_by(|a, b| a.1.total_cmp(&b.1));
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
        columns[pivots.len() * stride..][..kernel.train].fill(1.0);
        let columns = Aligned::from_fn((pivots.len() + 1) * stride, |i| columns[i]);
        Self::Columns { columns, pivots }
    }

    pub fn zero(&self, kernel: &Centred) -> Model {
        let size = match self {
            Self::Subjects => kernel.train,
            Self::Columns { pivots, .. } => pivots.len(),
        };
        Model {
            weights: Aligned::zeros(size),
            outputs: Aligned::zeros(kernel.train),
            intercept: 0.0,
        }
    }

    /// The steps that cost about as much as a factorisation.
    pub fn patience(&self, kernel: &Centred) -> usize {
        match self {
            Self::Subjects => 25 + kernel.train / 8,
            Self::Columns { pivots, .. } => 4 + pivots.len() / 8,
        }
    }

    /// The product of two models' weight vectors in feature space.
    #[inline(always)]
    pub fn product<S: Simd>(&self, simd: S, a: &Model, b: &Model) -> f64 {
        match self {
            Self::Subjects => dot(simd, &a.weights, &b.outputs),
            Self::Columns { .. } => dot(simd, &a.weights, &b.weights),
        }
    }

    /// For each C, a preconditioner that no labelling shapes: the Hessian at zero, if it is cheap.
    pub fn shared_factors(
        &self,
        loss: Loss,
        cs: impl Iterator<Item = f64>,
    ) -> Vec<Option<Cholesky>> {
        let Self::Columns { columns, pivots } = self else { return cs.map(|_| None).collect() };
        let squares = squares(design(columns, pivots));
        cs.map(|c| penalised(&squares * (c * loss.at(1.0, 0.0).1))).collect()
    }

    /// The Hessian, for these curvatures of the subjects' losses.
    pub fn factor(&self, kernel: &Centred, curvatures: &[f64]) -> Option<Cholesky> {
        match self {
            Self::Subjects => {
                // The ones fill the null space that centring left, and no step has a part in it.
                let train = kernel.train;
                let mut entries = Vec::with_capacity(train * train);
                (0..train)
                    .for_each(|i| entries.extend(kernel.row(i)[..train].iter().map(|k| k + 1.0)));
                let mut matrix = Array2::from_shape_vec((train, train), entries).expect("square");
                for (own, curvature) in matrix.diag_mut().iter_mut().zip(curvatures) {
                    *own = *own * (1.0 + JITTER) + 1.0 / curvature;
                }
                Cholesky::of(matrix.view())
            }
            Self::Columns { columns, pivots } => {
                let roots = ArrayView1::from(curvatures).mapv(f64::sqrt);
                penalised(squares((&design(columns, pivots) * &roots).view()))
            }
        }
    }

    /// Writes the downhill direction from `at`, given the losses' negated slopes, `pulls`, and a
    /// Hessian with the curvatures that it was made for. Without one, it is the plain gradient.
    #[inline(always)]
    pub fn downhill<S: Simd>(
        &self,
        simd: S,
        kernel: &Centred,
        at: &Model,
        pulls: &[f64],
        (factor, curvatures): (Option<&Cholesky>, &[f64]),
        step: &mut Model,
    ) {
        let train = kernel.train;
        match self {
            Self::Subjects => {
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
                kernel.multiply(simd, &step.weights, &mut step.outputs);
            }
            Self::Columns { columns, pivots } => {
                let mut gradient = Vec::with_capacity(pivots.len() + 1);
                for (k, column) in columns.chunks_exact(kernel.stride).enumerate() {
                    let weight = if k < pivots.len() { at.weights[k] } else { 0.0 };
                    gradient.push(dot(simd, column, pulls) - weight);
                }
                let gradient = ArrayView1::from(&gradient).insert_axis(Axis(1));
                let solved = factor.map_or_else(|| gradient.to_owned(), |f| f.solve(gradient));
                step.outputs.fill(0.0);
                for (k, column) in
                    columns.chunks_exact(kernel.stride).take(pivots.len()).enumerate()
                {
                    step.weights[k] = solved[[k, 0]];
                    add_scaled(simd, &mut step.outputs, solved[[k, 0]], column);
                }
                step.intercept = solved[[pivots.len(), 0]];
            }
        }
    }

    /// The model as a weight for each training subject, summing to 0.
    pub fn coefficients(&self, kernel: &Centred, model: &Model) -> Aligned<f64> {
        let Self::Columns { columns, pivots } = self else { return model.weights.clone() };
        let mut coefficients = Aligned::zeros(kernel.train);
        for (k, &pivot) in pivots.iter().enumerate().rev() {
            let column = &columns[k * kernel.stride..];
            let later: f64 = pivots[k + 1..].iter().map(|&i| column[i] * coefficients[i]).sum();
            coefficients[pivot] = (model.weights[k] - later) / column[pivot];
        }
        // The centred subjects sum to nothing, so this changes no decision value.
        let mean = coefficients.iter().sum::<f64>() / kernel.train as f64;
        coefficients[..kernel.train].iter_mut().for_each(|coefficient| *coefficient -= mean);
        coefficients
    }
}

/// Keeps a Hessian definite despite rounding. It only preconditions, so no solution moves.
const JITTER: f64 = 1e-13;

fn design<'a>(columns: &'a [f64], pivots: &[usize]) -> ArrayView2<'a, f64> {
    let count = pivots.len() + 1;
    ArrayView2::from_shape((count, columns.len() / count), columns).expect("whole columns")
}

fn squares(rows: ArrayView2<f64>) -> Array2<f64> {
    let mut squares = Array2::zeros((rows.nrows(), rows.nrows()));
    linalg::add_gram(&mut squares, rows);
    squares
}

/// Adds the penalty on all but the intercept, which is last, and factorises.
fn penalised(mut hessian: Array2<f64>) -> Option<Cholesky> {
    let last = hessian.nrows() - 1;
    for (k, own) in hessian.diag_mut().iter_mut().enumerate() {
        *own = *own * (1.0 + JITTER) + f64::from(u8::from(k < last));
    }
    Cholesky::of(hessian.view())
}
