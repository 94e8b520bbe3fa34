//! Learners: from training subjects and their labels to decision values for held-out subjects.
#![allow(unused_variables)]

use ndarray::{Array3, ArrayView2};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::gram::Gram;
use crate::hyper::{Axis, Tunable};
use crate::random::Seed;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Learner {
    Svm,
}

/// Training subjects first, then held-out ones.
#[derive(Clone, Copy)]
pub enum Input<'a> {
    Gram(&'a Gram),
    Features(ArrayView2<'a, f64>),
}

pub struct Decisions {
    /// Labellings × points × held-out subjects; positive leans to the cases.
    pub values: Array3<f64>,
    /// For each labelling, how many fits stopped at their iteration limit.
    pub unconverged: Vec<u32>,
}

/// Fits every point on every labelling, and scores the held-out subjects.
///
/// `points` are learners of one kind with fixed hyperparameters, in the order of
/// [`crate::hyper::grid`]. `labellings` is labellings × training subjects, `true` for a case.
/// The values of one labelling depend on no other labelling. One with a single class gives +1 for
/// cases and -1 for controls.
pub fn decide(
    points: &[Learner],
    input: Input,
    labellings: ArrayView2<bool>,
    seed: Seed,
) -> Decisions {
    todo!()
}

/// Estimated seconds for [`decide`] per labelling, from the shape alone.
pub fn cost(points: &[Learner], train: usize, width: usize) -> f64 {
    todo!()
}

impl Learner {
    /// As the workflow spells it.
    pub fn kind(&self) -> &'static str {
        todo!()
    }

    /// Whether it takes [`Input::Features`] rather than [`Input::Gram`].
    pub fn needs_features(&self) -> bool {
        todo!()
    }

    /// Whether two points are solved together (one C path), so that parting them wastes work.
    pub fn shares_path(&self, other: &Self) -> bool {
        todo!()
    }

    /// The fixed hyperparameters in words, with those that follow the data (a default C, or
    /// gamma = "scale") as the numbers that they come to on the first `train` subjects.
    pub fn settings(&self, input: Input, train: usize) -> Vec<(&'static str, String)> {
        todo!()
    }

    /// The learner's own probability of a case, if it has one.
    pub fn probability(&self, decision: f64) -> Option<f64> {
        todo!()
    }

    /// Whether the workflow asked for Platt probabilities, which need the inner loop.
    pub fn wants_calibration(&self) -> bool {
        todo!()
    }

    /// What is wrong with the settings, each as the key and the remedy.
    pub fn problems(&self) -> Vec<(&'static str, String)> {
        todo!()
    }
}

impl Tunable for Learner {
    fn axes(&mut self, _visit: &mut dyn FnMut(&'static str, &mut dyn Axis)) {}
}
