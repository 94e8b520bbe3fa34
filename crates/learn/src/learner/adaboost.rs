//! This module implements AdaBoost.M1 on small trees (Freund and Schapire 1997).
//!
//! A tree `h` with weighted error `ε` gets the say `a = ½η ln((1 - ε) / ε)`, and each subject's
//! weight is multiplied by `exp(-a y h(x))`. The decision is `Σ a h(x)`.

use ndarray::ArrayView2;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::setting::{self, ClassWeight, Problem, sign};
use super::tree::{self, Ensemble, Grower, Limits, Tree, Variance};
use super::{Estimator, FittedEstimator, Input, Job, Shape};
use crate::hyper::{Axis, Hyper, Tunable};
use crate::random::Seed;
use crate::target::{ANY_CLASSES, TargetKind, Targets};
use crate::wording::{self, Wording};

/// An error this near to 0 or to ½ ends the boosting. It also caps a faultless tree's say.
const LEAST_ERROR: f64 = 1e-10;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct AdaBoost {
    /// Boosting stops after so many trees.
    pub cycles: Hyper<usize>,
    /// Shrinks each tree's say.
    pub learning_rate: Hyper<f64>,
    /// A tree has at most so many splits.
    pub splits: Hyper<usize>,
    /// A leaf has at least so many subjects.
    pub leaf_size: Hyper<usize>,
    /// These are the subjects' weights for the first tree.
    pub class_weight: Hyper<ClassWeight>,
}

impl Default for AdaBoost {
    fn default() -> Self {
        Self {
            cycles: Hyper::Fixed(100),
            learning_rate: Hyper::Fixed(1.0),
            splits: Hyper::Fixed(1),
            leaf_size: Hyper::Fixed(1),
            class_weight: Hyper::default(),
        }
    }
}

impl AdaBoost {
    /// Returns the trees in turn, each with its say in its leaves.
    fn trees(
        &self,
        grower: &mut Grower,
        training: ArrayView2<f64>,
        labels: &[bool],
    ) -> impl Iterator<Item = Tree> {
        let (leaf_size, splits) = (*self.leaf_size.get(), *self.splits.get());
        let limits = Limits { leaf_size, splits, features: training.ncols() };
        let (rate, class_weights) = (*self.learning_rate.get(), self.class_weight.get().of(labels));
        let mut weights: Vec<f64> =
            labels.iter().map(|&case| class_weights[case as usize]).collect();
        let (mut criterion, mut faultless) = (Variance::of_two_classes(labels), false);
        std::iter::from_fn(move || {
            if faultless {
                return None;
            }
            let total: f64 = weights.iter().sum();
            weights.iter_mut().for_each(|weight| *weight /= total);
            let mut tree = grower.grow(&mut criterion, &weights, limits, None);
            let wrong: Vec<bool> = (training.outer_iter().zip(labels))
                .map(|(subject, &case)| (tree.decide(subject) > 0.0) != case)
                .collect();
            let error: f64 = weights.iter().zip(&wrong).filter(|w| *w.1).map(|w| w.0).sum();
            if error > 0.5 - LEAST_ERROR {
                return None;
            }
            faultless = error < LEAST_ERROR;
            let say = rate / 2.0 * ((1.0 - error) / error.max(LEAST_ERROR)).ln();
            // Only ratios matter, and shrinking the others cannot overflow.
            let shrink = (-2.0 * say).exp();
            weights.iter_mut().zip(&wrong).filter(|w| !*w.1).for_each(|w| *w.0 *= shrink);
            tree.map_leaves(|value| say * sign(value > 0.0));
            Some(tree)
        })
        .fuse()
    }
}

const REFERENCE: &str = "Freund Y, Schapire RE (1997). A decision-theoretic generalization of on-line \
    learning and an application to boosting. Journal of Computer and System Sciences 55, 119–139.";

impl Estimator for AdaBoost {
    const TARGETS: Targets = ANY_CLASSES;
    const NEEDS_FEATURES: bool = true;

    fn shape(&self) -> Shape {
        Shape::Other
    }

    fn wording(&self, _: TargetKind) -> Wording {
        Wording::new("AdaBoost").citing(REFERENCE).with([
            format!("up to {} trees", wording::values(&self.cycles)),
            format!("a split limit of {}", wording::values(&self.splits)),
            format!("a leaf size of {}", wording::values(&self.leaf_size)),
            format!("a learning rate of {}", wording::values(&self.learning_rate)),
            ClassWeight::wording(&self.class_weight),
        ])
    }

    fn decide(path: &[&Self], input: Input, jobs: &mut [Job], _: Seed) {
        let training = input.training(jobs[0].labels.len());
        let mut grower = Grower::new(training);
        let cycles = super::ascending(path.iter().map(|point| *point.cycles.get() as f64));
        for job in jobs {
            let mut trees = path[0].trees(&mut grower, training, job.labels);
            tree::record_sums(
                &cycles,
                |_| 1.0,
                job,
                |sums| {
                    if let Some(tree) = trees.next() {
                        tree.add_to(sums, input.held_out(training.nrows()));
                    }
                },
            );
        }
    }

    fn fit(&self, input: Input, labels: &[bool], _: Seed) -> FittedEstimator {
        let training = input.training(labels.len());
        let mut grower = Grower::new(training);
        let trees = self.trees(&mut grower, training, labels).take(*self.cycles.get()).collect();
        FittedEstimator::Trees { ensemble: Ensemble(trees), width: training.ncols() }
    }

    fn cost(path: &[&Self], _: TargetKind, train: usize, width: usize) -> f64 {
        let cycles = path.iter().map(|point| *point.cycles.get()).max().unwrap_or(0);
        let depth = (*path[0].splits.get().min(&train) as f64 + 1.0).log2();
        (cycles * train * (width + 20)) as f64 * (3.0 * depth - 2.0) * 1e-9
    }

    fn shares_path(&self, other: &Self) -> bool {
        Self { cycles: other.cycles.clone(), ..self.clone() } == *other
    }

    fn problems(&self) -> Vec<Problem> {
        [("cycles", &self.cycles), ("splits", &self.splits), ("leaf_size", &self.leaf_size)]
            .iter()
            .filter_map(|(key, count)| setting::count(key, count, tree::MOST))
            .chain(setting::positive("learning_rate", self.learning_rate.values().iter().copied()))
            .collect()
    }
}

impl Tunable for AdaBoost {
    fn axes(&mut self, visit: &mut dyn FnMut(&'static str, &mut dyn Axis)) {
        visit("class_weight", &mut self.class_weight);
        visit("leaf_size", &mut self.leaf_size);
        visit("splits", &mut self.splits);
        visit("learning_rate", &mut self.learning_rate);
        visit("cycles", &mut self.cycles);
    }
}
