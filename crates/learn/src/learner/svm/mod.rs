//! This is the C-support vector classifier (Cortes and Vapnik 1995).
//!
//! With `β = yα`, it minimises `½βᵀKβ - yᵀβ` subject to `Σβ = 0` and `0 ≤ α ≤ C · class weight`,
//! and decides by `Σ βᵢ K(xᵢ, x) + b`.

mod active_set;
mod anderson;
mod block;
mod coefficients;
mod face;
mod in_place;
mod path;
pub mod regression;
mod smo;
mod sweeps;
mod triangle;
mod working_set;

use std::fmt;

use ndarray::{Array1, Array2};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::block::Block;
use self::path::Path;
use super::hat::LARGEST_INVERTED_KERNEL;
use super::kernel::{Centred, Kernel};
use super::setting::{self, ClassWeight, Problem, Strength};
use super::space::{Space, has_few_features};
use super::{Cost, Dual, Estimator, FittedEstimator, Input, Job, Shape, Solving};
use crate::gram::Gram;
use crate::hyper::{Axis, Hyper, Tunable, Value};
use crate::random::Seed;
use crate::target::{ANY_CLASSES, TargetKind, Targets};
use crate::wording::{self, Wording};

/// A support vector machine.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Svm {
    pub kernel: Hyper<KernelKind>,
    /// The price of a margin violation. By default a grid that follows the scale of the data.
    pub c: Hyper<Strength>,
    /// For the RBF and polynomial kernels.
    pub gamma: Hyper<Gamma>,
    /// For the polynomial kernel.
    pub degree: Hyper<usize>,
    /// The constant term of the polynomial kernel.
    pub coef0: Hyper<f64>,
    pub class_weight: Hyper<ClassWeight>,
    /// Whether to fit Platt probabilities on the inner loop's decision values.
    pub probability: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum KernelKind {
    #[default]
    Linear,
    Rbf,
    #[serde(alias = "poly")]
    Polynomial,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a number, \"scale\" or \"auto\"")]
pub enum Gamma {
    Number(f64),
    Rule(GammaRule),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum GammaRule {
    /// 1 ÷ (features × the variance of all training values)
    Scale,
    /// 1 ÷ features
    Auto,
}

impl Default for Svm {
    fn default() -> Self {
        Self {
            kernel: Hyper::default(),
            c: Strength::default_c(),
            gamma: Hyper::Fixed(Gamma::Rule(GammaRule::Scale)),
            degree: Hyper::Fixed(3),
            coef0: Hyper::Fixed(0.0),
            class_weight: Hyper::default(),
            probability: false,
        }
    }
}

impl Svm {
    fn resolved_kernel(&self, gram: &Gram, train: usize) -> Kernel {
        let gamma = || match *self.gamma.get() {
            Gamma::Number(gamma) => gamma,
            Gamma::Rule(GammaRule::Auto) => 1.0 / gram.width.max(1) as f64,
            Gamma::Rule(GammaRule::Scale) => {
                let total = gram.width as f64 * gram.entry_variance(train);
                if total > 0.0 { 1.0 / total } else { 1.0 }
            }
        };
        match self.kernel.get() {
            KernelKind::Linear => Kernel::Linear,
            KernelKind::Rbf => Kernel::Rbf { gamma: gamma() },
            KernelKind::Polynomial => Kernel::Polynomial {
                gamma: gamma(),
                degree: *self.degree.get(),
                coef0: *self.coef0.get(),
            },
        }
    }

    /// Runs `work` in the smaller space of this machine on the first `train` subjects.
    fn in_space<T>(
        &self,
        input: Input,
        train: usize,
        solving: Solving,
        work: impl FnOnce(Kernel, &Space) -> T,
    ) -> T {
        if self.prefers_features(train, input.width(), solving) {
            return Space::linear(input, train, |space| work(Kernel::Linear, space));
        }
        let gram = input.gram(train);
        let kernel = self.resolved_kernel(&gram, train);
        work(kernel, &Space::Subjects(Centred::new(kernel, &gram, train)))
    }

    /// Returns C for a kernel that was divided by `scale`, and in which the training subjects then
    /// have this `spread`.
    fn scaled_c(&self, scale: f64, spread: f64) -> f64 {
        self.c.get().absolute(1.0 / (scale * spread)) * scale
    }

    /// Returns the place of each point of a path with its [`Self::scaled_c`], from the smallest up.
    fn rising_c(path: &[&Self], scale: f64, spread: f64) -> Vec<(usize, f64)> {
        super::ascending(path.iter().map(|point| point.scaled_c(scale, spread)))
    }

    /// Tells whether the factorisations of a [`Block`] on a kernel are repaid. With many more
    /// features than subjects SMO is quick, and a large kernel's inverse is not.
    fn suits_block(&self, train: usize, width: usize) -> bool {
        let is_hard = self.may_use(KernelKind::Linear) && width < 2 * train;
        train <= if is_hard { LARGEST_INVERTED_KERNEL } else { 700 }
    }

    /// Returns the names of the kernels that it may use, and a phrase for each of their settings.
    fn kernel_wording(&self) -> (String, Vec<String>) {
        let name = |kernel: &KernelKind| match kernel {
            KernelKind::Linear => "linear".to_owned(),
            KernelKind::Rbf => "radial-basis".to_owned(),
            KernelKind::Polynomial => "polynomial".to_owned(),
        };
        let kernels = wording::listed(self.kernel.values().iter().map(name), "or");
        let polynomial = self.may_use(KernelKind::Polynomial);
        let settings = [
            polynomial.then(|| format!("a degree of {}", wording::values(&self.degree))),
            polynomial.then(|| format!("a constant term of {}", wording::values(&self.coef0))),
            self.uses_gamma().then(|| format!("γ set to {}", wording::values(&self.gamma))),
        ];
        (kernels, settings.into_iter().flatten().collect())
    }

    fn may_use(&self, kernel: KernelKind) -> bool {
        self.kernel.values().contains(&kernel)
    }

    fn uses_gamma(&self) -> bool {
        self.may_use(KernelKind::Rbf) || self.may_use(KernelKind::Polynomial)
    }
}

const REFERENCE: &str =
    "Cortes C, Vapnik V (1995). Support-vector networks. Machine Learning 20, 273–297.";

impl Estimator for Svm {
    const TARGETS: Targets = ANY_CLASSES;

    fn shape(&self) -> Shape {
        if self.uses_gamma() { Shape::CurvedKernel } else { Shape::Linear }
    }

    fn wording(&self, _: TargetKind) -> Wording {
        let (kernels, of_kernel) = self.kernel_wording();
        let settings = [ClassWeight::wording(&self.class_weight)].into_iter().chain(of_kernel);
        Wording::new(format!("a {kernels} support vector machine"))
            .citing(REFERENCE)
            .with(settings.chain([Strength::wording("C", &self.c)]))
    }

    fn decide(path: &[&Self], input: Input, jobs: &mut [Job], _: Seed) {
        let (train, class_weight) = (jobs[0].labels.len(), *path[0].class_weight.get());
        let solving = jobs[0].solving;
        let in_block = solving == Solving::InBlock && path[0].suits_block(train, input.width());
        path[0].in_space(input, train, solving, |_, space| {
            let order = Self::rising_c(path, space.scale(), 1.0);
            // Balanced classes have a closed form where C is too small for the block's steps.
            let has_steps = order[0].1 >= block::LEAST_C || class_weight == ClassWeight::Balanced;
            if let (Space::Subjects(kernel), false) = (space, in_block && has_steps) {
                let held: Vec<usize> = (train..kernel.rows).collect();
                let mut solver = Path::new(kernel);
                for job in jobs {
                    solver.restart(job.labels, class_weight.of(job.labels));
                    solver.follow(&order, &held, job);
                }
                return;
            }
            let mut block = Block::new(space, jobs.iter().map(|job| job.labels), class_weight);
            for (point, c) in order {
                block.advance(c, !in_block);
                for (job, machine) in jobs.iter_mut().zip(&block.machines) {
                    job.record(point, machine.converged).copy_from_slice(&machine.values);
                }
            }
        });
    }

    fn fit(&self, input: Input, labels: &[bool], _: Seed) -> FittedEstimator {
        let class_weight = *self.class_weight.get();
        self.in_space(input, labels.len(), Solving::Alone, |kernel, space| {
            let c = self.scaled_c(space.scale(), 1.0);
            match space {
                Space::Subjects(centred) => {
                    let mut solver = Path::new(centred);
                    solver.restart(labels, class_weight.of(labels));
                    solver.advance(c);
                    Dual::fitted(kernel, centred, solver.coefficients(), solver.intercept, input)
                }
                Space::Features(coordinates) => {
                    let mut block = Block::new(space, [labels].into_iter(), class_weight);
                    block.advance(c, true);
                    let (weights, intercept) = block.machines[0].weights(coordinates.training());
                    coordinates.fitted(weights, intercept)
                }
            }
        })
    }

    fn cost(path: &[&Self], _: TargetKind, train: usize, width: usize) -> f64 {
        let (n, p) = (train as f64, width as f64);
        if path[0].prefers_features(train, width, Solving::Alone) {
            return path.len() as f64 * n * (1e-7 + p * (6e-9 + 2.3e-11 * p));
        }
        // Enough features give a hard margin within a C or two, and a well-conditioned one.
        let enough = if path[0].may_use(KernelKind::Linear) { 2 * train } else { 50 };
        let (solves, steps) = if width > enough { (2, 2.0) } else { (4, 8.0) };
        path.len().min(solves) as f64 * steps * n * (30.0 + n / 8.0) * 1e-9
    }

    fn block_cost(path: &[&Self], _: TargetKind, train: usize, width: usize) -> Option<Cost> {
        let is_hard = path[0].may_use(KernelKind::Linear) && width < 2 * train;
        // With enough features the margin is soon hard, and a larger C then costs nothing.
        let (points, steps) = if is_hard { (5, 55.0) } else { (3, 15.0) };
        (path[0].suits_block(train, width)
            || path[0].prefers_features(train, width, Solving::InBlock))
        .then(|| Cost::of_hat(train, width, steps, 2.0) * path.len().min(points) as f64)
    }

    /// One labelling is solved sooner by SMO, unless the kernel is large beside the features.
    fn prefers_features(&self, train: usize, width: usize, solving: Solving) -> bool {
        let kernel_is_large = train > LARGEST_INVERTED_KERNEL || train > 400.max(10 * width);
        *self.kernel.get() == KernelKind::Linear
            && has_few_features(train, width)
            && (solving == Solving::InBlock || kernel_is_large)
    }

    fn shares_path(&self, other: &Self) -> bool {
        self.kernel == other.kernel
            && self.gamma == other.gamma
            && self.degree == other.degree
            && self.coef0 == other.coef0
            && self.class_weight == other.class_weight
    }

    fn following_data(&self, input: Input, train: usize) -> Vec<(&'static str, f64)> {
        let (kernel, c) = self.in_space(input, train, Solving::Alone, |kernel, space| {
            (kernel, self.c.get().absolute(1.0 / space.scale()))
        });
        match kernel {
            Kernel::Linear => vec![("c", c)],
            Kernel::Rbf { gamma } | Kernel::Polynomial { gamma, .. } => {
                vec![("c", c), ("gamma", gamma)]
            }
        }
    }

    fn problems(&self) -> Vec<Problem> {
        let defaults = Self::default();
        let polynomial = self.may_use(KernelKind::Polynomial);
        let gammas = self.gamma.values().iter().filter_map(|gamma| match gamma {
            Gamma::Number(number) => Some(*number),
            Gamma::Rule(_) => None,
        });
        let unused = |key: &'static str, is_unused: bool, kernel: &str| {
            let remedy = format!("remove it, or set kernel = \"{kernel}\"");
            is_unused.then(|| (key, format!("this kernel has no `{key}`; {remedy}")))
        };
        [
            Strength::problem("c", &self.c),
            setting::positive("gamma", gammas),
            setting::count("degree", &self.degree, 10),
            setting::not_negative("coef0", self.coef0.values().iter().copied()),
            unused("gamma", !self.uses_gamma() && self.gamma != defaults.gamma, "rbf"),
            unused("degree", !polynomial && self.degree != defaults.degree, "polynomial"),
            unused("coef0", !polynomial && self.coef0 != defaults.coef0, "polynomial"),
        ]
        .into_iter()
        .flatten()
        .collect()
    }
}

/// Returns `yα` of the hard-margin machine on these inner products, up to a positive factor.
pub(crate) fn hard_margin(products: Array2<f64>, labels: &[bool]) -> Vec<f64> {
    let zeros = Array1::zeros(labels.len());
    let (with_offset, sums) = (zeros.clone(), zeros);
    let gram = Gram { products, with_offset, sums, offset_square: 0.0, offset_sum: 0.0, width: 0 };
    let centred = Centred::new(Kernel::Linear, &gram, labels.len());
    let mut solver = Path::new(&centred);
    solver.restart(labels, [1.0; 2]);
    solver.advance(f64::INFINITY);
    solver.coefficients()[..labels.len()].to_vec()
}

impl Tunable for Svm {
    fn axes(&mut self, visit: &mut dyn FnMut(&'static str, &mut dyn Axis)) {
        visit("kernel", &mut self.kernel);
        if self.may_use(KernelKind::Polynomial) {
            visit("degree", &mut self.degree);
            visit("coef0", &mut self.coef0);
        }
        if self.uses_gamma() {
            visit("gamma", &mut self.gamma);
        }
        visit("class_weight", &mut self.class_weight);
        visit("c", &mut self.c);
    }
}

setting::choice!(KernelKind);

impl fmt::Display for Gamma {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(formatter)
    }
}

impl Value for Gamma {
    fn from_number(number: f64) -> Option<Self> {
        Some(Self::Number(number))
    }
}
