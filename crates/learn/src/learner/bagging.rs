//! This module implements bagged trees, each split chosen among a random few features (Breiman
//! 2001).
//!
//! The decision is `2p - 1`, where `p` is the trees' mean share of cases in the subject's leaf.

use rand::RngExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::setting::{self, ClassWeight, Problem};
use super::tree::{self, Ensemble, Grower, Limits, Tree};
use super::{Estimator, FittedEstimator, Input, Job, Shape};
use crate::hyper::{Axis, Hyper, Tunable};
use crate::random::Seed;
use crate::target::{TWO_CLASSES, Targets};
use crate::wording::{self, Wording};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Bagging {
    /// The forest has so many trees.
    pub cycles: Hyper<usize>,
    /// A leaf has at least so many distinct subjects.
    pub leaf_size: Hyper<usize>,
    /// A tree has at most so many splits. By default there is no limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub splits: Option<Hyper<usize>>,
    /// So many features are drawn for each split. The default is the square root of their number.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub features: Option<Hyper<usize>>,
    pub class_weight: Hyper<ClassWeight>,
}

impl Default for Bagging {
    fn default() -> Self {
        Self {
            cycles: Hyper::Fixed(100),
            leaf_size: Hyper::Fixed(1),
            splits: None,
            features: None,
            class_weight: Hyper::default(),
        }
    }
}

impl Bagging {
    fn limits(&self, width: usize) -> Limits {
        let root = (width as f64).sqrt().ceil() as usize;
        Limits {
            leaf_size: *self.leaf_size.get(),
            splits: self.splits.as_ref().map_or(usize::MAX, |splits| *splits.get()),
            features: self.features.as_ref().map_or(root, |features| *features.get()),
        }
    }

    fn trees(
        &self,
        grower: &mut Grower,
        width: usize,
        labels: &[bool],
        seed: Seed,
    ) -> impl Iterator<Item = Tree> {
        let (limits, class_weights) = (self.limits(width), self.class_weight.get().of(labels));
        grower.restart();
        (0..).map(move |cycle| {
            let mut rng = seed.at(cycle).rng();
            let mut weights = vec![0.0; labels.len()];
            for _ in labels {
                let drawn = rng.random_range(0..labels.len() as u32) as usize;
                weights[drawn] += class_weights[usize::from(labels[drawn])];
            }
            grower.grow(labels, &weights, limits, Some(&mut rng))
        })
    }
}

const REFERENCE: &str = "Breiman L (2001). Random forests. Machine Learning 45, 5–32.";

impl Estimator for Bagging {
    const TARGETS: Targets = TWO_CLASSES;
    const NEEDS_FEATURES: bool = true;

    fn shape(&self) -> Shape {
        Shape::Other
    }

    fn wording(&self) -> Wording {
        let settings = [
            Some(format!("{} trees", wording::values(&self.cycles))),
            Some(format!("a leaf size of {}", wording::values(&self.leaf_size))),
            self.splits.as_ref().map(|most| format!("a split limit of {}", wording::values(most))),
            self.features
                .as_ref()
                .map(|count| format!("{} features drawn for each split", wording::values(count))),
            Some(ClassWeight::wording(&self.class_weight)),
        ];
        Wording::new("a random forest").citing(REFERENCE).with(settings.into_iter().flatten())
    }

    fn decide(path: &[&Self], input: Input, jobs: &mut [Job], seed: Seed) {
        let training = input.training(jobs[0].labels.len());
        let mut grower = Grower::new(training);
        let cycles = super::ascending(path.iter().map(|point| *point.cycles.get() as f64));
        for job in jobs {
            let trees = path[0].trees(&mut grower, training.ncols(), job.labels, seed);
            tree::record_sums(trees, &cycles, f64::recip, input, job);
        }
    }

    fn fit(&self, input: Input, labels: &[bool], seed: Seed) -> FittedEstimator {
        let (training, cycles) = (input.training(labels.len()), *self.cycles.get());
        let mut grower = Grower::new(training);
        let mut trees: Vec<Tree> =
            self.trees(&mut grower, training.ncols(), labels, seed).take(cycles).collect();
        trees.iter_mut().for_each(|tree| tree.map_leaves(|value| value / cycles as f64));
        FittedEstimator::Trees { ensemble: Ensemble(trees), width: training.ncols() }
    }

    fn cost(path: &[&Self], train: usize, width: usize) -> f64 {
        let cycles = path.iter().map(|point| *point.cycles.get()).max().unwrap_or(0);
        let limits = path[0].limits(width);
        let leaves = (train / limits.leaf_size).min(limits.splits.saturating_add(1)).max(2);
        let visits = (cycles * train * (limits.features.min(width) + 4)) as f64;
        visits * (leaves as f64).log2() * 2.5e-9
    }

    fn shares_path(&self, other: &Self) -> bool {
        Self { cycles: other.cycles.clone(), ..self.clone() } == *other
    }

    fn problems(&self) -> Vec<Problem> {
        let counts = [
            ("cycles", Some(&self.cycles)),
            ("leaf_size", Some(&self.leaf_size)),
            ("splits", self.splits.as_ref()),
            ("features", self.features.as_ref()),
        ];
        counts.iter().filter_map(|&(key, count)| setting::count(key, count?, tree::MOST)).collect()
    }

    fn probability(decision: f64) -> Option<f64> {
        Some(((decision + 1.0) / 2.0).clamp(0.0, 1.0))
    }
}

impl Tunable for Bagging {
    fn axes(&mut self, visit: &mut dyn FnMut(&'static str, &mut dyn Axis)) {
        visit("class_weight", &mut self.class_weight);
        visit("leaf_size", &mut self.leaf_size);
        if let Some(splits) = &mut self.splits {
            visit("splits", splits);
        }
        if let Some(features) = &mut self.features {
            visit("features", features);
        }
        visit("cycles", &mut self.cycles);
    }
}
