//! A learner turns training subjects and their labels into decision values for held-out subjects.
//!
//! [`decide`] scores held-out subjects under a block of labellings, and [`fit`] keeps one fit. A new
//! learner is a file that implements `Estimator`, and a line in the list below.

pub mod adaboost;
mod admm;
pub mod bagging;
#[cfg(test)]
mod block_tests;
mod classes;
mod cost;
pub mod elastic_net;
mod estimator;
mod fitted;
mod hat;
mod input;
mod job;
mod kernel;
pub mod logistic;
mod number;
mod penalised;
pub mod platt;
mod responses;
pub mod ridge;
pub(crate) mod setting;
mod space;
pub mod sparse_logistic;
mod subsets;
pub mod svm;
#[cfg(test)]
mod target_tests;
#[cfg(test)]
pub(crate) mod tests;
pub mod tree;
pub mod weird;

use ndarray::{Array3, ArrayView2};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::cost::Cost;
use self::estimator::Estimator;
pub use self::fitted::{Dual, FittedEstimator};
pub use self::hat::LARGEST_INVERTED_KERNEL;
pub use self::input::Input;
use self::job::Job;
pub use self::kernel::Kernel;
use self::number::Standardised;
pub use self::responses::ResponseBlock;
pub use self::setting::{ClassWeight, Strength};
use self::setting::{Problem, class_sizes, sign};
pub(crate) use self::space::has_few_features;
pub use self::subsets::{Recorder, Subset, decide_subsets};
use crate::hyper::{Axis, Tunable};
use crate::random::Seed;
use crate::target::{Label, Target, TargetKind, Targets};
use crate::wording::Wording;

/// Declares [`Learner`], and the functions that only pass a call on to its family.
macro_rules! learners {
    ($($(#[$doc:meta])* $variant:ident($family:ty) = $kind:literal,)*) => {
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
        #[serde(tag = "kind")]
        #[schemars(transform = accept_random_forest)]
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
            pub fn wording(&self, target: TargetKind) -> Wording {
                let own = match self { $(Self::$variant(open) => open.wording(target),)* };
                let is_each = target == TargetKind::Classes && !self.fits_classes_together();
                own.then_if(is_each, ", fitted for each class against the rest")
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

        fn decide_number_path(path: &[Learner], input: Input, jobs: &mut [Job<Standardised>], seed: Seed) {
            match path[0] {
                $(Learner::$variant(_) => {
                    <$family>::decide_number(&learners!(@points $variant, path), input, jobs, seed)
                })*
            }
        }

        fn fit_standardised(point: &Learner, input: Input, responses: &Standardised, seed: Seed) -> FittedEstimator {
            match point { $(Learner::$variant(point) => point.fit_number(input, responses, seed),)* }
        }

        fn path_cost(path: &[Learner], target: TargetKind, train: usize, width: usize, solving: Solving) -> Cost {
            match path[0] {
                $(Learner::$variant(_) => {
                    let path = learners!(@points $variant, path);
                    let in_block = <$family>::block_cost(&path, target, train, width);
                    (in_block.filter(|_| solving == Solving::InBlock))
                        .unwrap_or_else(|| Cost::each(<$family>::cost(&path, target, train, width)))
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
    /// This is support vector regression.
    Svr(svm::regression::Svr) = "svr",
    /// This is logistic regression with an L2 penalty.
    Logistic(logistic::Logistic) = "logistic",
    /// This is ridge regression, on a number or on labels of ±1.
    Ridge(ridge::Ridge) = "ridge",
    /// This is linear or logistic regression with both an L1 and an L2 penalty.
    ElasticNet(elastic_net::ElasticNet) = "elastic-net",
    /// This is logistic regression that drops irrelevant features.
    SparseLogistic(sparse_logistic::SparseLogistic) = "sparse-logistic",
    /// This is a random forest.
    #[serde(alias = "random-forest")]
    Bagging(bagging::Bagging) = "bagging",
    /// These are boosted trees.
    AdaBoost(adaboost::AdaBoost) = "adaboost",
    /// This is Weighted votes of features for the nearer class mean.
    Weird(weird::Weird) = "weird",
}

/// Adds the other name of `bagging` to the schema, since schemars leaves aliases out.
fn accept_random_forest(schema: &mut schemars::Schema) {
    let variants = schema.get_mut("oneOf").and_then(|variants| variants.as_array_mut());
    let kinds =
        variants.into_iter().flatten().filter_map(|own| own.pointer_mut("/properties/kind"));
    for kind in kinds.filter(|kind| kind["const"] == "bagging") {
        *kind = serde_json::json!({ "type": "string", "enum": ["bagging", "random-forest"] });
    }
}

impl Learner {
    /// Returns whether the workflow asked for Platt probabilities, which need the inner loop.
    pub fn wants_calibration(&self) -> bool {
        matches!(self, Self::Svm(svm) if svm.probability)
    }

    /// Returns whether one fit serves several classes, rather than one fit for each class.
    fn fits_classes_together(&self) -> bool {
        matches!(self, Self::Bagging(_))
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
/// [`crate::hyper::grid`]. The `responses` are those of the training subjects, who are the input's
/// first rows. The values of one labelling depend on no other labelling.
pub fn decide(
    points: &[Learner],
    input: Input,
    responses: &ResponseBlock,
    solving: Solving,
    seed: Seed,
) -> DecisionBlock {
    match responses {
        ResponseBlock::TwoClasses(all) => {
            decide_two_classes(points, input, all.view(), solving, seed)
        }
        ResponseBlock::Classes(count, all) => {
            classes::decide(points, input, *count, all.view(), solving, seed)
        }
        ResponseBlock::Number(all) => number::decide(points, input, all.view(), solving, seed),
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
    let labellings = labellings.as_standard_layout();
    job::run(
        points,
        labellings.outer_iter().map(|labels| labels.to_slice().expect("in row order")),
        input.rows() - labellings.ncols(),
        solving,
        lone_class,
        |path, jobs| decide_path(path, input, jobs, seed),
    )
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
        Target::Classes(count) => {
            let labels: Vec<usize> = labels.iter().map(|label| label.response as usize).collect();
            classes::fit(point, input, count, output, &labels, seed)
        }
        Target::Number => {
            let responses: Vec<f64> = labels.iter().map(|label| label.response).collect();
            number::fit(point, input, &responses, seed)
        }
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
pub fn cost(
    points: &[Learner],
    target: Target,
    train: usize,
    width: usize,
    solving: Solving,
) -> Cost {
    let of_path = |path: &[Learner]| {
        let Cost { each, shared } = path_cost(path, target.kind(), train, width, solving);
        let jobs = if path[0].fits_classes_together() { 1 } else { target.outputs() };
        Cost { each: each * jobs as f64, shared }
    };
    points.chunk_by(Learner::shares_path).map(of_path).sum()
}

/// Returns the decision value for everyone, if a class is missing.
fn lone_class(labels: &[bool]) -> Option<f64> {
    match class_sizes(labels) {
        [0, 0] => Some(0.0),
        [0, _] | [_, 0] => Some(sign(labels[0])),
        _ => None,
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
