//! Ridge regression without weights is a fixed linear map from the training subjects' responses to
//! everyone's fitted values: the hat matrix. One factorisation then serves any number of
//! labellings.
//!
//! The maps are found in double precision and applied in single precision.

use std::cell::OnceCell;

use ndarray::Array2;

use super::space::Space;
use crate::linalg::{self, Cholesky};
use crate::packed::{Packed, Products};
use crate::simd::{Aligned, padded, sum_of_terms};

/// Hat matrices are made from the kernel of at most this many training subjects.
pub const LARGEST_INVERTED_KERNEL: usize = 2000;

/// This holds what the hat matrices of one training set share, whatever their penalty.
pub(super) struct NormalEquations<'a> {
    space: &'a Space<'a>,
    /// Among subjects this is `K + 11ᵀ/n`, where the second term fills the null space that centring
    /// left. Among features it is `XᵀX`.
    squares: Array2<f64>,
    /// These are the held-out subjects' rows of the kernel, or their features.
    held_out: Array2<f64>,
    /// In feature space this is `X`, which turns responses into `Xᵀy`.
    features: Option<Packed<f32>>,
    /// This is `Xᵀ`, which turns weights into the training subjects' values.
    transposed: OnceCell<Packed<f32>>,
}

/// This is the hat matrix for one penalty.
pub(super) struct Hat<'a> {
    equations: &'a NormalEquations<'a>,
    pub penalty: f64,
    factor: Cholesky,
    /// Each map is made when it is first needed.
    training: OnceCell<TrainingMap>,
    held_out: OnceCell<Packed<f32>>,
}

enum TrainingMap {
    /// This is the hat matrix itself, less the intercept's part.
    Whole(Packed<f32>),
    /// This is `(XᵀX + penalty)⁻¹`, which single precision would spoil where features are
    /// collinear.
    Weights(Packed<f64>),
}

/// This is all that a hat matrix needs of some vectors of responses.
pub(super) struct Responses<'a> {
    vectors: Vec<&'a [f32]>,
    /// In feature space these are the vectors' products with the features.
    reduced: Option<Products<f32>>,
    /// These are the intercepts, since the features are centred.
    pub means: Vec<f32>,
}

impl Responses<'_> {
    fn right_sides(&self) -> Vec<&[f32]> {
        self.reduced.as_ref().map_or_else(|| self.vectors.clone(), |all| all.rows().collect())
    }
}

impl<'a> NormalEquations<'a> {
    pub fn new(space: &'a Space<'a>) -> Self {
        let train = space.train();
        let (squares, held_out, features) = match space {
            Space::Subjects(kernel) => {
                let squares = kernel.matrix(0..train) + (train as f64).recip();
                (squares, kernel.matrix(train..kernel.rows), None)
            }
            Space::Features(coordinates) => {
                let training = coordinates.training();
                let squares = linalg::symmetric_product(training.t(), training);
                (squares, coordinates.held_out().to_owned(), Some(Packed::new(training)))
            }
        };
        Self { space, squares, held_out, features, transposed: OnceCell::new() }
    }

    /// Returns `None` if the penalty is too small to keep the equations well posed.
    pub fn hat(&self, penalty: f64) -> Option<Hat<'_>> {
        let factor = self.factor(penalty)?;
        let (training, held_out) = (OnceCell::new(), OnceCell::new());
        Some(Hat { equations: self, penalty, factor, training, held_out })
    }

    /// Returns the geometric mean of `1 + λ / penalty` over the eigenvalues `λ` of the kernel. It
    /// is near 1 where the penalty holds the fit back, and large where the fit can follow each
    /// subject.
    pub fn flexibility(&self, penalty: f64) -> Option<f64> {
        let log_determinant = self.factor(penalty)?.log_determinant();
        let excess = log_determinant - self.squares.nrows() as f64 * penalty.ln();
        Some((excess / self.space.train() as f64).exp())
    }

    fn factor(&self, penalty: f64) -> Option<Cholesky> {
        /// Below this penalty, single precision would lose the directions of least variance.
        const LEAST_PENALTY: f64 = 1e-4;
        if penalty < LEAST_PENALTY || !self.space.varies() {
            return None;
        }
        let mut matrix = self.squares.clone();
        matrix.diag_mut().iter_mut().for_each(|own| *own += penalty);
        Cholesky::of(matrix.view())
    }

    /// Each vector has a response for each training subject, and is padded with zeros.
    pub fn responses<'b>(&self, vectors: Vec<&'b [f32]>) -> Responses<'b> {
        let reduced = self.features.as_ref().map(|features| features.multiply(vectors.clone()));
        let share = (self.space.train() as f32).recip();
        let means =
            vectors.iter().map(|vector| sum_of_terms(vector, vector, |y, _| y) * share).collect();
        Responses { vectors, reduced, means }
    }
}

impl Hat<'_> {
    pub fn equations(&self) -> &NormalEquations<'_> {
        self.equations
    }

    /// Returns the training subjects' fitted values, without the intercept.
    pub fn fit_training(&self, responses: &Responses) -> Products<f32> {
        let NormalEquations { space, squares, transposed, .. } = self.equations;
        match (self.training.get_or_init(|| self.training_map()), space) {
            (TrainingMap::Weights(inverse), Space::Features(coordinates)) => {
                let width = squares.nrows();
                let sides: Vec<f64> = (responses.right_sides().iter())
                    .flat_map(|side| side[..width].iter().map(|&entry| f64::from(entry)))
                    .collect();
                let weights = inverse.multiply(sides.chunks_exact(width));
                let mut rounded = Aligned::zeros(responses.means.len() * padded(width));
                for (out, weights) in rounded.chunks_exact_mut(padded(width)).zip(weights.rows()) {
                    out.iter_mut().zip(weights).for_each(|(out, &weight)| *out = weight as f32);
                }
                let transposed = transposed.get_or_init(|| Packed::new(coordinates.training().t()));
                transposed.multiply(rounded.chunks_exact(padded(width)))
            }
            (TrainingMap::Whole(hat), _) => hat.multiply(responses.right_sides()),
            (TrainingMap::Weights(_), Space::Subjects(_)) => {
                unreachable!("the space chose the map")
            }
        }
    }

    fn training_map(&self) -> TrainingMap {
        let mut inverse = self.factor.inverse();
        let Space::Subjects(kernel) = self.equations.space else {
            return TrainingMap::Weights(Packed::new(inverse.view()));
        };
        // The identity less `penalty · inverse` is the hat matrix of `K + 11ᵀ/n`.
        let constant_part = ((1.0 + self.penalty) * kernel.train as f64).recip();
        inverse.mapv_inplace(|entry| -self.penalty * entry - constant_part);
        inverse.diag_mut().iter_mut().for_each(|own| *own += 1.0);
        TrainingMap::Whole(Packed::new(inverse.view()))
    }

    /// Returns the held-out subjects' fitted values.
    pub fn predict(&self, responses: &Responses) -> Predictions {
        let held_out = self.equations.held_out.t();
        let map = self.held_out.get_or_init(|| Packed::new(self.factor.solve(held_out).view()));
        let outputs = map.multiply(responses.right_sides());
        Predictions { outputs, intercepts: responses.means.clone() }
    }
}

/// These are the held-out subjects' fitted values for some vectors of responses.
pub(super) struct Predictions {
    outputs: Products<f32>,
    intercepts: Vec<f32>,
}

/// These are the held-out subjects' fitted values for one vector of responses.
pub(super) struct Prediction<'a>(&'a [f32], f32);

impl Predictions {
    pub fn rows(&self) -> impl Iterator<Item = Prediction<'_>> {
        self.outputs
            .rows()
            .zip(&self.intercepts)
            .map(|(row, &intercept)| Prediction(row, intercept))
    }
}

impl Prediction<'_> {
    pub fn write_to(&self, values: &mut [f64]) {
        for (value, &output) in values.iter_mut().zip(self.0) {
            *value = f64::from(output) + f64::from(self.1);
        }
    }
}
