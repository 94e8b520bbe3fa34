//! This module holds a learner after training, which a saved model keeps and which weights come
//! from.

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis, concatenate, s};

use super::Input;
use super::kernel::{Centred, Kernel};
use super::tree::Ensemble;
use super::weird::Prototypes;
use crate::gram::Gram;
use crate::simd::Aligned;

#[derive(Clone, Debug, PartialEq)]
pub enum FittedEstimator {
    /// Training saw one class only.
    Constant(f64),
    /// It was fitted on a Gram matrix, so scoring needs the products with the training subjects.
    Dual(Dual),
    /// The value is `weights·x + intercept`.
    Linear {
        weights: Vec<f64>,
        intercept: f64,
    },
    /// This is a kernel machine with its training subjects' features.
    Kernel {
        dual: Dual,
        training: Array2<f64>,
    },
    /// These are bagged or boosted trees over `width` features.
    Trees {
        ensemble: Ensemble,
        width: usize,
    },
    Weird(Prototypes),
}

/// The value is `Σ coefficientsᵢ k(xᵢ, x) + intercept`, with `k` centred on the training subjects.
///
/// The coefficients sum to 0. So with a linear kernel the weights are `Σ coefficientsᵢ xᵢ`, and
/// the intercept is the decision value at the training mean.
#[derive(Clone, Debug, PartialEq)]
pub struct Dual {
    pub kernel: Kernel,
    /// There is one for each training subject.
    pub coefficients: Vec<f64>,
    pub intercept: f64,
}

impl FittedEstimator {
    /// Returns the decision values of new subjects.
    ///
    /// Features are those of the new subjects alone. A Gram matrix, which only [`Self::Dual`]
    /// takes, has the training subjects first; `train` is their number, and 0 for features.
    ///
    /// # Panics
    /// If `input` is not of the kind that the learner was fitted on.
    pub fn decide(&self, input: Input, train: usize) -> Vec<f64> {
        let features = match (self, input) {
            (Self::Constant(value), _) => return vec![*value; input.rows() - train],
            (Self::Dual(dual), Input::Gram(gram)) => return dual.decide(gram),
            _ => input.features().slice_move(s![train.., ..]),
        };
        match self {
            Self::Constant(_) | Self::Dual(_) => panic!("a dual machine scores a Gram matrix"),
            Self::Linear { weights, intercept } => {
                let weights = ArrayView1::from(weights);
                features.outer_iter().map(|subject| subject.dot(&weights) + intercept).collect()
            }
            Self::Kernel { dual, training } => {
                // In batches, since the products among new subjects are not needed.
                let batches = features.axis_chunks_iter(Axis(0), training.nrows().max(256));
                let decide = |batch: ArrayView2<f64>| {
                    let all = concatenate![Axis(0), training.view(), batch];
                    dual.decide(&Gram::of(all.view(), training.nrows()))
                };
                batches.flat_map(decide).collect()
            }
            Self::Trees { ensemble, .. } => {
                features.outer_iter().map(|subject| ensemble.decide(subject)).collect()
            }
            Self::Weird(prototypes) => features
                .outer_iter()
                .map(|subject| prototypes.decide(subject.iter().copied()))
                .collect(),
        }
    }

    /// Returns a number for each feature: a linear model's weights, WeiRD's weights signed by the
    /// class difference, or each feature's share of the trees' fall in impurity.
    pub fn importances(&self) -> Option<Vec<f64>> {
        match self {
            Self::Linear { weights, .. } => Some(weights.clone()),
            Self::Trees { ensemble, width } => Some(ensemble.importances(*width)),
            Self::Weird(prototypes) => Some(prototypes.signed_weights()),
            Self::Constant(_) | Self::Dual(_) | Self::Kernel { .. } => None,
        }
    }

    /// Makes a dual machine score features, given those of its training subjects.
    pub fn with_features(self, training: ArrayView2<f64>) -> Self {
        let Self::Dual(dual) = self else { return self };
        if dual.kernel != Kernel::Linear {
            return Self::Kernel { dual, training: training.to_owned() };
        }
        let mean = training.sum_axis(Axis(0)) / training.nrows() as f64;
        let mut weights = Array1::zeros(training.ncols());
        for (subject, &coefficient) in training.outer_iter().zip(&dual.coefficients) {
            weights.scaled_add(coefficient, &(&subject - &mean));
        }
        Self::Linear { intercept: dual.intercept - weights.dot(&mean), weights: weights.to_vec() }
    }
}

impl Dual {
    /// Turns the solution on the scaled kernel into the form that scores inputs like `input`.
    pub(super) fn fitted(
        kernel: Kernel,
        centred: &Centred,
        coefficients: &[f64],
        intercept: f64,
        input: Input,
    ) -> FittedEstimator {
        let coefficients =
            coefficients[..centred.train].iter().map(|c| c / centred.scale).collect();
        let fitted = FittedEstimator::Dual(Self { kernel, coefficients, intercept });
        match input {
            Input::Gram(_) => fitted,
            Input::Features(_) => fitted.with_features(input.training(centred.train)),
        }
    }

    fn decide(&self, gram: &Gram) -> Vec<f64> {
        let centred = Centred::new(self.kernel, gram, self.coefficients.len());
        let scaled = Aligned::from_fn(centred.train, |i| self.coefficients[i] * centred.scale);
        let mut values = vec![0.0; centred.rows - centred.train];
        centred.score(centred.train..centred.rows, &scaled, self.intercept, &mut values);
        values
    }
}
