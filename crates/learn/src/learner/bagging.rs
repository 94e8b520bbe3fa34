//! This module implements bagged trees, each split chosen among a random few features (Breiman
//! 2001).
//!
//! The estimate of a number is the trees' mean of the responses in the subject's leaf. The decision
//! for a class is `2p - 1`, where `p` is the trees' mean share of that class in the leaf.

use ndarray::ArrayView2;
use rand::RngExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::number::Standardised;
use super::setting::{self, ClassWeight, Problem};
use super::tree::{self, Criterion, Ensemble, Gini, Grower, Limits, Tree, Variance};
use super::{DecisionBlock, Estimator, FittedEstimator, Input, Job, Learner, Shape, Solving, job};
use crate::hyper::{Axis, Hyper, Tunable};
use crate::random::Seed;
use crate::target::{ANY_TARGET, TargetKind, Targets};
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
    /// So many features are drawn for each split. The default is the square root of their number
    /// for classes, and all of them for a number.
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

/// What a forest needs of one labelling, and how far it has grown.
struct Forest<C> {
    criterion: C,
    /// The weight that each draw of a subject adds.
    weights: Vec<f64>,
    limits: Limits,
    grown: u64,
}

impl<C: Criterion> Forest<C> {
    /// Grows the next tree, on a bootstrap sample of the subjects.
    fn grow(&mut self, grower: &mut Grower, seed: Seed) -> Tree {
        if self.grown == 0 {
            grower.restart();
        }
        let (mut rng, train) = (seed.at(self.grown).rng(), self.weights.len());
        let mut weights = vec![0.0; train];
        for _ in 0..train {
            let drawn = rng.random_range(0..train as u32) as usize;
            weights[drawn] += self.weights[drawn];
        }
        self.grown += 1;
        grower.grow(&mut self.criterion, &weights, self.limits, Some(&mut rng))
    }
}

impl Bagging {
    fn limits(&self, target: TargetKind, width: usize) -> Limits {
        let usual = match target {
            TargetKind::TwoClasses | TargetKind::Classes => (width as f64).sqrt().ceil() as usize,
            TargetKind::Number => width,
        };
        Limits {
            leaf_size: *self.leaf_size.get(),
            splits: self.splits.as_ref().map_or(usize::MAX, |splits| *splits.get()),
            features: self.features.as_ref().map_or(usual, |features| *features.get()),
        }
    }

    fn of_two_classes(&self, labels: &[bool], width: usize) -> Forest<Variance> {
        let by_class = self.class_weight.get().of(labels);
        let weights = labels.iter().map(|&case| by_class[usize::from(case)]).collect();
        let limits = self.limits(TargetKind::TwoClasses, width);
        Forest { criterion: Variance::of_two_classes(labels), weights, limits, grown: 0 }
    }

    fn of_number(&self, responses: &Standardised, width: usize) -> Forest<Variance> {
        let weights = vec![1.0; responses.values.len()];
        let limits = self.limits(TargetKind::Number, width);
        Forest { criterion: Variance::of(responses.values.clone()), weights, limits, grown: 0 }
    }

    /// The trees' leaves will hold the values of the class `kept`.
    fn of_classes<'a>(
        &self,
        labels: &'a [usize],
        classes: usize,
        kept: usize,
        width: usize,
    ) -> Forest<Gini<'a>> {
        let by_class = self.class_weight.get().of_classes(labels, classes);
        let weights = labels.iter().map(|&class| by_class[class]).collect();
        let limits = self.limits(TargetKind::Classes, width);
        Forest { criterion: Gini::of(labels, classes, kept), weights, limits, grown: 0 }
    }

    fn rising_cycles(path: &[&Self]) -> Vec<(usize, f64)> {
        super::ascending(path.iter().map(|point| *point.cycles.get() as f64))
    }

    /// Records the values of forests that give each subject one value.
    fn record<L: ?Sized>(
        path: &[&Self],
        input: Input,
        jobs: &mut [Job<L>],
        seed: Seed,
        forest: impl Fn(&L) -> Forest<Variance>,
    ) {
        let train = input.rows() - jobs[0].held_out;
        let (mut grower, cycles) = (Grower::new(input.training(train)), Self::rising_cycles(path));
        for job in jobs {
            let mut forest = forest(job.labels);
            tree::record_sums(&cycles, f64::recip, job, |sums| {
                forest.grow(&mut grower, seed).add_to(sums, input.held_out(train));
            });
        }
    }

    fn fitted(
        &self,
        mut forest: Forest<impl Criterion>,
        input: Input,
        seed: Seed,
    ) -> FittedEstimator {
        let (mut grower, cycles) =
            (Grower::new(input.training(forest.weights.len())), *self.cycles.get());
        let mut trees: Vec<Tree> = (0..cycles).map(|_| forest.grow(&mut grower, seed)).collect();
        trees.iter_mut().for_each(|tree| tree.map_leaves(|value| value / cycles as f64));
        FittedEstimator::Trees { ensemble: Ensemble(trees), width: input.width() }
    }

    /// Returns the forest on all classes, with the values of one `class` in its leaves.
    pub(super) fn fit_class(
        &self,
        input: Input,
        classes: usize,
        class: usize,
        labels: &[usize],
        seed: Seed,
    ) -> FittedEstimator {
        self.fitted(self.of_classes(labels, classes, class, input.width()), input, seed)
    }
}

/// Gives each held-out subject a value for each class, from forests that are grown on all classes.
pub(super) fn decide_classes(
    points: &[Learner],
    input: Input,
    classes: usize,
    labellings: ArrayView2<usize>,
    seed: Seed,
) -> DecisionBlock {
    let (train, labellings) = (labellings.ncols(), labellings.as_standard_layout());
    let held_out = input.held_out(train);
    let solve = |path: &[Learner], jobs: &mut [Job<[usize]>]| {
        let path: Vec<&Bagging> = (path.iter())
            .filter_map(|point| if let Learner::Bagging(own) = point { Some(own) } else { None })
            .collect();
        let (mut grower, cycles) =
            (Grower::new(input.training(train)), Bagging::rising_cycles(&path));
        for job in jobs {
            let mut forest = path[0].of_classes(job.labels, classes, 0, input.width());
            tree::record_sums(&cycles, f64::recip, job, |sums| {
                let tree = forest.grow(&mut grower, seed);
                for (sums, subject) in sums.chunks_exact_mut(classes).zip(held_out.rows()) {
                    let values = forest.criterion.values(tree.leaf(subject).0);
                    sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += value);
                }
            });
        }
    };
    let labellings = labellings.outer_iter().map(|labels| labels.to_slice().expect("in row order"));
    job::run(points, labellings, held_out.nrows() * classes, Solving::Alone, |_| None, solve)
}

const REFERENCE: &str = "Breiman L (2001). Random forests. Machine Learning 45, 5–32.";

impl Estimator for Bagging {
    const TARGETS: Targets = ANY_TARGET;
    const NEEDS_FEATURES: bool = true;

    fn shape(&self) -> Shape {
        Shape::Other
    }

    fn wording(&self, target: TargetKind) -> Wording {
        let settings = [
            Some(format!("{} trees", wording::values(&self.cycles))),
            Some(format!("a leaf size of {}", wording::values(&self.leaf_size))),
            self.splits.as_ref().map(|most| format!("a split limit of {}", wording::values(most))),
            self.features
                .as_ref()
                .map(|count| format!("{} features drawn for each split", wording::values(count))),
            (target != TargetKind::Number).then(|| ClassWeight::wording(&self.class_weight)),
        ];
        Wording::new("a random forest").citing(REFERENCE).with(settings.into_iter().flatten())
    }

    fn decide(path: &[&Self], input: Input, jobs: &mut [Job], seed: Seed) {
        Self::record(path, input, jobs, seed, |labels| {
            path[0].of_two_classes(labels, input.width())
        });
    }

    fn fit(&self, input: Input, labels: &[bool], seed: Seed) -> FittedEstimator {
        self.fitted(self.of_two_classes(labels, input.width()), input, seed)
    }

    fn decide_number(path: &[&Self], input: Input, jobs: &mut [Job<Standardised>], seed: Seed) {
        Self::record(path, input, jobs, seed, |responses| {
            path[0].of_number(responses, input.width())
        });
    }

    fn fit_number(&self, input: Input, responses: &Standardised, seed: Seed) -> FittedEstimator {
        self.fitted(self.of_number(responses, input.width()), input, seed)
    }

    fn cost(path: &[&Self], target: TargetKind, train: usize, width: usize) -> f64 {
        let cycles = path.iter().map(|point| *point.cycles.get()).max().unwrap_or(0);
        let limits = path[0].limits(target, width);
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
