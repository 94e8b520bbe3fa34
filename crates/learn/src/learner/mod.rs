//! A learner turns training subjects and their labels into decision values for held-out subjects.
//!
//! [`decide`] scores held-out subjects under a block of labellings, and [`fit`] keeps one fit. A new
//! learner is a file that implements `Estimator`, and a line in the list below.

pub mod adaboost;
mod admm;
pub mod bagging;
#[cfg(test)]
mod block_tests;
mod cost;
mod fitted;
mod hat;
mod kernel;
pub mod logistic;
mod penalised;
pub mod platt;
pub mod ridge;
pub(crate) mod setting;
mod space;
pub mod sparse_logistic;
mod subsets;
pub mod svm;
#[cfg(test)]
pub(crate) mod tests;
pub mod tree;
pub mod weird;

use std::borrow::Cow;

use ndarray::{Array3, ArrayView2};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::cost::Cost;
pub use self::fitted::{Dual, FittedEstimator};
pub use self::hat::LARGEST_INVERTED_KERNEL;
pub use self::kernel::Kernel;
pub use self::setting::{ClassWeight, Strength};
use self::setting::{Problem, class_sizes, sign};
pub(crate) use self::space::has_few_features;
pub use self::subsets::{Recorder, Subset, decide_subsets};
use crate::gram::Gram;
use crate::hyper::{Axis, Tunable};
use crate::random::Seed;
use crate::target::{Label, Target, Targets};
use crate::wording::Wording;

/// Declares [`Learner`], and the functions that only pass a call on to its family.
macro_rules! learners {
    ($($(#[$doc:meta])* $variant:ident($family:ty) = $kind:literal,)*) => {
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
        #[serde(tag = "kind")]
        pub enum Learner {
            $($(#[$doc])* #[serde(rename = $kind)] $variant($family),)*
        }

        impl Learner {
            /// Returns the learner's name, as the workflow spells it.
            pub fn kind(&self) -> &'static str {
                match self { $(Self::$variant(_) => $kind,)* }
            }

            pub fn targets(&self) -> Targets {
                match self { $(Self::$variant(_) => <$family>::TARGETS,)* }
            }

            pub fn shape(&self) -> Shape {
                match self { $(Self::$variant(point) => point.shape(),)* }
            }

            /// Returns a noun phrase for the learner and the settings that it may take.
            pub fn wording(&self) -> Wording {
                match self { $(Self::$variant(open) => open.wording(),)* }
            }

            /// Returns whether it takes [`Input::Features`] rather than [`Input::Gram`].
            pub fn needs_features(&self) -> bool {
                match self { $(Self::$variant(_) => <$family>::NEEDS_FEATURES,)* }
            }

            /// Tells whether a point with fixed hyperparameters, which can take a Gram matrix, is
            /// solved sooner on so few features.
            pub fn prefers_features(&self, train: usize, width: usize, solving: Solving) -> bool {
                match self { $(Self::$variant(point) => point.prefers_features(train, width, solving),)* }
            }

            /// Returns whether two points are solved together (one C path), so that parting them
            /// wastes work.
            pub fn shares_path(&self, other: &Self) -> bool {
                match (self, other) {
                    $((Self::$variant(a), Self::$variant(b)) => a.shares_path(b),)*
                    _ => false,
                }
            }

            /// Returns the fixed hyperparameters in words, with those that follow the data (a
            /// default C, or gamma = "scale") as the numbers that they come to on the first `train`
            /// subjects.
            pub fn settings(&self, input: Input, train: usize) -> Vec<(&'static str, String)> {
                match self { $(Self::$variant(point) => settings(point, input, train),)* }
            }

            /// Returns the learner's own probability of a case, if it has one.
            pub fn probability(&self, decision: f64) -> Option<f64> {
                match self { $(Self::$variant(_) => <$family>::probability(decision),)* }
            }

            /// Returns what is wrong with the settings, each as the key and the remedy.
            pub fn problems(&self) -> Vec<Problem> {
                match self { $(Self::$variant(open) => open.problems(),)* }
            }
        }

        impl Tunable for Learner {
            fn axes(&mut self, visit: &mut dyn FnMut(&'static str, &mut dyn Axis)) {
                match self { $(Self::$variant(open) => open.axes(visit),)* }
            }
        }

        fn decide_path(path: &[Learner], input: Input, jobs: &mut [Job], seed: Seed) {
            match path[0] {
                $(Learner::$variant(_) => {
                    <$family>::decide(&learners!(@points $variant, path), input, jobs, seed)
                })*
            }
        }

        fn path_cost(path: &[Learner], train: usize, width: usize, solving: Solving) -> Cost {
            match path[0] {
                $(Learner::$variant(_) => {
                    let path = learners!(@points $variant, path);
                    let in_block = <$family>::block_cost(&path, train, width);
                    (in_block.filter(|_| solving == Solving::InBlock))
                        .unwrap_or_else(|| Cost::each(<$family>::cost(&path, train, width)))
                })*
            }
        }

        fn fit_both_classes(point: &Learner, input: Input, labels: &[bool], seed: Seed) -> FittedEstimator {
            match point { $(Learner::$variant(point) => point.fit(input, labels, seed),)* }
        }
    };
    (@points $variant:ident, $path:ident) => {
        $path
            .iter()
            .filter_map(|point| match point {
                Learner::$variant(point) => Some(point),
                _ => None,
            })
            .collect::<Vec<_>>()
    };
}

learners! {
    /// This is a support vector machine.
    Svm(svm::Svm) = "svm",
    /// This is logistic regression with an L2 penalty.
    Logistic(logistic::Logistic) = "logistic",
    /// This is ridge regression on labels of ±1.
    Ridge(ridge::Ridge) = "ridge",
    /// This is logistic regression that drops irrelevant features.
    SparseLogistic(sparse_logistic::SparseLogistic) = "sparse-logistic",
    /// These are bagged trees.
    Bagging(bagging::Bagging) = "bagging",
    /// These are boosted trees.
    AdaBoost(adaboost::AdaBoost) = "adaboost",
    /// This is Weighted votes of features for the nearer class mean.
    Weird(weird::Weird) = "weird",
}

impl Learner {
    /// Returns whether the workflow asked for Platt probabilities, which need the inner loop.
    pub fn wants_calibration(&self) -> bool {
        matches!(self, Self::Svm(svm) if svm.probability)
    }
}

/// This says how a learner's decision value depends on the features.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// It is a weighted sum of them.
    Linear,
    /// It comes from a kernel that is not linear, and so needs the training subjects' features.
    CurvedKernel,
    Other,
}

/// The training subjects come first, and then the held-out ones.
#[derive(Clone, Copy)]
pub enum Input<'a> {
    Gram(&'a Gram),
    Features(ArrayView2<'a, f64>),
}

impl<'a> Input<'a> {
    /// Hands `work` the input of these subjects only, in this order.
    pub fn select<T>(self, rows: &[usize], work: impl FnOnce(Input) -> T) -> T {
        match self {
            _ if rows.iter().copied().eq(0..self.rows()) => work(self),
            Self::Gram(gram) => work(Input::Gram(&gram.select(rows))),
            Self::Features(features) => {
                work(Input::Features(features.select(ndarray::Axis(0), rows).view()))
            }
        }
    }

    fn rows(self) -> usize {
        match self {
            Self::Gram(gram) => gram.rows(),
            Self::Features(features) => features.nrows(),
        }
    }

    fn width(self) -> usize {
        match self {
            Self::Gram(gram) => gram.width,
            Self::Features(features) => features.ncols(),
        }
    }

    fn gram(self, train: usize) -> Cow<'a, Gram> {
        match self {
            Self::Gram(gram) => Cow::Borrowed(gram),
            Self::Features(features) => Cow::Owned(Gram::of(features, train)),
        }
    }

    fn features(self) -> ArrayView2<'a, f64> {
        match self {
            Self::Gram(_) => panic!("a learner that needs features was given a Gram matrix"),
            Self::Features(features) => features,
        }
    }

    fn training(self, train: usize) -> ArrayView2<'a, f64> {
        self.features().slice_move(ndarray::s![..train, ..])
    }
}

/// This says whether a training set will be fitted under many labellings. It follows from the
/// design, and never from how many labellings one call has, so that no value depends on that number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Solving {
    #[default]
    Alone,
    /// Factorisations that no labelling shapes are worth making once for all of them.
    InBlock,
}

pub struct DecisionBlock {
    /// The axes are labellings, points, and each held-out subject's [`Target::outputs`] in turn.
    pub values: Array3<f64>,
    /// For each labelling, this holds how many fits stopped at their iteration limit.
    pub unconverged: Vec<u32>,
}

/// Fits every point on every labelling, and scores the held-out subjects.
///
/// `points` are learners of one kind with fixed hyperparameters, in the order of
/// [`crate::hyper::grid`]. `labellings` is labellings × training subjects. The values of one
/// labelling depend on no other labelling.
pub fn decide(
    points: &[Learner],
    input: Input,
    target: Target,
    labellings: ArrayView2<Label>,
    solving: Solving,
    seed: Seed,
) -> DecisionBlock {
    match target {
        Target::Classes(_) | Target::Number => unreachable!("no learner declares this target"),
        Target::TwoClasses => {
            decide_two_classes(points, input, labellings.mapv(Label::is_case).view(), solving, seed)
        }
    }
}

/// A labelling with a single class gives +1 if that is the cases, and −1 if it is the controls.
fn decide_two_classes(
    points: &[Learner],
    input: Input,
    labellings: ArrayView2<bool>,
    solving: Solving,
    seed: Seed,
) -> DecisionBlock {
    let (count, train) = labellings.dim();
    let held_out = input.rows() - train;
    let mut values = Array3::zeros((count, points.len(), held_out));
    let mut unconverged = vec![0; count];
    let labellings = labellings.as_standard_layout();
    let mut jobs = Vec::with_capacity(count);
    for (labels, mut values, unconverged) in
        itertools::izip!(labellings.outer_iter(), values.outer_iter_mut(), &mut unconverged)
    {
        let labels = labels.to_slice().expect("in row order");
        match lone_class(labels) {
            Some(value) => values.fill(value),
            None => {
                let values = values.into_slice().expect("in row order");
                jobs.push(Job { labels, values, held_out, first_point: 0, solving, unconverged });
            }
        }
    }
    if !jobs.is_empty() && held_out > 0 {
        for path in points.chunk_by(Learner::shares_path) {
            decide_path(path, input, &mut jobs, seed);
            jobs.iter_mut().for_each(|job| job.first_point += path.len());
        }
    }
    DecisionBlock { values, unconverged }
}

/// Fits one point on the first `labels.len()` subjects, to the values that [`decide`] gives for it.
///
/// Any learner takes [`Input::Features`], and then needs nothing else to score new subjects.
pub fn fit(
    point: &Learner,
    input: Input,
    target: Target,
    output: usize,
    labels: &[Label],
    seed: Seed,
) -> FittedEstimator {
    assert!(output < target.outputs());
    match target {
        Target::Classes(_) | Target::Number => unreachable!("no learner declares this target"),
        Target::TwoClasses => fit_two_classes(point, input, &crate::target::cases(labels), seed),
    }
}

pub(crate) fn fit_two_classes(
    point: &Learner,
    input: Input,
    labels: &[bool],
    seed: Seed,
) -> FittedEstimator {
    match lone_class(labels) {
        Some(value) => FittedEstimator::Constant(value),
        None => fit_both_classes(point, input, labels, seed),
    }
}

/// Estimates the time that [`decide`] takes, from the shape alone.
pub fn cost(points: &[Learner], train: usize, width: usize, solving: Solving) -> Cost {
    points.chunk_by(Learner::shares_path).map(|path| path_cost(path, train, width, solving)).sum()
}

/// Returns the decision value for everyone, if a class is missing.
fn lone_class(labels: &[bool]) -> Option<f64> {
    match class_sizes(labels) {
        [0, 0] => Some(0.0),
        [0, _] | [_, 0] => Some(sign(labels[0])),
        _ => None,
    }
}

/// Each kind of learner implements this. A path is a run of points that differ only in their last
/// hyperparameter.
///
/// `decide` and `fit` tell two classes apart, and their labels are true for a case.
trait Estimator: Tunable {
    const TARGETS: Targets;
    const NEEDS_FEATURES: bool = false;

    /// Records the values of every point for every job, of which there is at least one.
    fn decide(path: &[&Self], input: Input, jobs: &mut [Job], seed: Seed);
    fn fit(&self, input: Input, labels: &[bool], seed: Seed) -> FittedEstimator;
    fn cost(path: &[&Self], train: usize, width: usize) -> f64;
    fn shares_path(&self, other: &Self) -> bool;
    fn problems(&self) -> Vec<Problem>;
    fn shape(&self) -> Shape;

    /// Returns a noun phrase that can follow "The features were given to".
    fn wording(&self) -> Wording;

    /// Returns the numbers that settings which may follow the data come to.
    fn following_data(&self, _input: Input, _train: usize) -> Vec<(&'static str, f64)> {
        Vec::new()
    }

    /// Returns the cost of a path under [`Solving::InBlock`], if that differs from `cost`.
    fn block_cost(_path: &[&Self], _train: usize, _width: usize) -> Option<Cost> {
        None
    }

    fn prefers_features(&self, _train: usize, _width: usize, _solving: Solving) -> bool {
        false
    }

    fn probability(_decision: f64) -> Option<f64> {
        None
    }
}

/// This is a labelling with both classes, and the place for its results.
struct Job<'a> {
    labels: &'a [bool],
    values: &'a mut [f64],
    held_out: usize,
    /// This says where the present path begins among all points.
    first_point: usize,
    solving: Solving,
    unconverged: &'a mut u32,
}

impl Job<'_> {
    /// Notes how the fit of a point of the path ended, and gives the place for its values.
    fn record(&mut self, point: usize, converged: bool) -> &mut [f64] {
        *self.unconverged += u32::from(!converged);
        &mut self.values[(self.first_point + point) * self.held_out..][..self.held_out]
    }
}

/// Returns the positions and values of a path's points, from the smallest value up.
fn ascending(values: impl Iterator<Item = f64>) -> Vec<(usize, f64)> {
    let mut order: Vec<_> = values.enumerate().collect();
    order.sort_by(|a, b| a.1.total_cmp(&b.1));
    order
}

fn settings(point: &impl Estimator, input: Input, train: usize) -> Vec<(&'static str, String)> {
    let numbers = point.following_data(input, train);
    let mut settings = Vec::new();
    point.clone().axes(&mut |key, axis| {
        let number = numbers.iter().find(|number| number.0 == key);
        let text = number.map(|number| number.1.to_string()).or_else(|| axis.text());
        settings.extend(text.map(|text| (key, text)));
    });
    settings
}
