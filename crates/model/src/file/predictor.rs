//! This module holds the stored types of a predictor and of its fitted estimators.

use ndarray::Array2;
use orchestrator_learn::learner::{self, tree, weird};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::steps::StoredSteps;
use super::stored::{Stored, stored};
use crate::predictor::{FinalEstimator, Predictor};

impl Predictor {
    /// Encodes it as a model file holds it. Unlike serialising it, this copies no parameter first.
    pub fn into_bytes(self) -> Vec<u8> {
        rmp_serde::to_vec_named(&StoredPredictor::store(self))
            .expect("writing to memory cannot fail")
    }
}

impl Serialize for Predictor {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        StoredPredictor::store(self.clone()).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Predictor {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        StoredPredictor::deserialize(deserializer).map(Stored::load)
    }
}

stored! { struct StoredPredictor = Predictor {
    branches: Vec<(StoredSteps, f64)> => branches,
    scorer: StoredFinalEstimator => estimator,
}}

stored! { #[serde(rename_all = "kebab-case")] enum StoredFinalEstimator = FinalEstimator {
    Linear { intercept: f64 => intercept } => Linear,
    Kernel {
        training: Array2<f64> => training,
        machines: Vec<(Vec<usize>, StoredEstimator)> => machines
    } => Kernel,
    Features(estimators: Vec<StoredEstimator>) => Features,
}}

stored! { #[serde(rename_all = "kebab-case")] enum StoredEstimator = learner::FittedEstimator {
    Constant(value: f64) => Constant,
    Dual(dual: StoredDual) => Dual,
    Linear { weights: Vec<f64> => weights, intercept: f64 => intercept } => Linear,
    Kernel { dual: StoredDual => dual, training: Array2<f64> => training } => Kernel,
    Trees { ensemble: StoredEnsemble => ensemble, width: usize => width } => Trees,
    Weird(prototypes: StoredPrototypes) => Weird,
}}

stored! { struct StoredDual = learner::Dual {
    kernel: StoredKernel => kernel,
    coefficients: Vec<f64> => coefficients,
    intercept: f64 => intercept,
}}

stored! { #[serde(rename_all = "kebab-case")] enum StoredKernel = learner::Kernel {
    Linear => Linear,
    Rbf { gamma: f64 => gamma } => Rbf,
    Polynomial { gamma: f64 => gamma, degree: usize => degree, coef0: f64 => coef0 } => Polynomial,
}}

stored! { struct StoredEnsemble(Vec<StoredTree>) = tree::Ensemble }

stored! { struct StoredTree(Vec<StoredTreeNode>) = tree::Tree }

stored! { #[serde(rename_all = "kebab-case")] enum StoredTreeNode = tree::Node {
    Leaf(value: f64) => Leaf,
    Split {
        feature: usize => feature,
        threshold: f64 => threshold,
        left: usize => left,
        gain: f64 => gain
    } => Split,
}}

stored! { struct StoredPrototypes = weird::Prototypes {
    votes: StoredVotes => votes,
    controls: Vec<f64> => controls,
    cases: Vec<f64> => cases,
    weights: Vec<f64> => weights,
}}

stored! { #[serde(rename_all = "kebab-case")] enum StoredVotes = weird::Votes {
    Manhattan => Manhattan,
    Euclidean => Euclidean,
    Binary => Binary,
}}
