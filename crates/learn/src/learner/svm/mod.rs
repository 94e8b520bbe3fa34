//! The C-support vector classifier (Cortes and Vapnik 1995).
//!
//! With `β = yα`, it minimises `½βᵀKβ - yᵀβ` subject to `Σβ = 0` and `0 ≤ α ≤ C · class weight`,
//! and decides by `Σ βᵢ K(xᵢ, x) + b`.

mod active_set;
mod coefficients;
mod face;
mod in_place;
mod path;
mod smo;

use std::fmt;

use ndarray::{Array1, Array2};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::path::Path;
use super::kernel::{Centred, Kernel};
use super::setting::{self, ClassWeight, Problem, Strength};
use super::{Dual, Estimator, FittedEstimator, Input, Job, Shape};
use crate::gram::Gram;
use crate::hyper::{Axis, Hyper, Tunable, Value};
use crate::random::Seed;
use crate::target::{TWO_CLASSES, Targets};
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

    /// C for the kernel as [`Centred`] scales it, where the training subjects have this `spread`.
    fn scaled_c(&self, centred: &Centred, spread: f64) -> f64 {
        self.c.get().absolute(1.0 / (centred.scale * spread)) * centred.scale
    }

    /// The place of each point of a path with its [`Self::scaled_c`], from the smallest up.
    fn rising_c(path: &[&Self], centred: &Centred, spread: f64) -> Vec<(usize, f64)> {
        super::ascending(path.iter().map(|point| point.scaled_c(centred, spread)))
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
    const TARGETS: Targets = TWO_CLASSES;

    fn shape(&self) -> Shape {
        if self.uses_gamma() { Shape::CurvedKernel } else { Shape::Linear }
    }

    fn wording(&self) -> Wording {
        let name = |kernel: &KernelKind| match kernel {
            KernelKind::Linear => "linear".to_owned(),
            KernelKind::Rbf => "radial-basis".to_owned(),
            KernelKind::Polynomial => "polynomial".to_owned(),
        };
        let kernels = wording::listed(self.kernel.values().iter().map(name), "or");
        let polynomial = self.may_use(KernelKind::Polynomial);
        let settings = [
            Some(ClassWeight::wording(&self.class_weight)),
            polynomial.then(|| format!("a degree of {}", wording::values(&self.degree))),
            polynomial.then(|| format!("a constant term of {}", wording::values(&self.coef0))),
            self.uses_gamma().then(|| format!("γ set to {}", wording::values(&self.gamma))),
            Some(Strength::wording("C", &self.c)),
        ];
        Wording::new(format!("a {kernels} support vector machine"))
            .citing(REFERENCE)
            .with(settings.into_iter().flatten())
    }
    fn decide(path: &[&Self], input: Input, jobs: &mut [Job], _: Seed) {
        let train = jobs[0].labels.len();
        let gram = input.gram(train);
        let centred = Centred::new(path[0].resolved_kernel(&gram, train), &gram, train);
        let order = Self::rising_c(path, &centred, 1.0);
        let held: Vec<usize> = (train..centred.rows).collect();
        let mut solver = Path::new(&centred);
        for job in jobs {
            solver.restart(job.labels, path[0].class_weight.get().of(job.labels));
            solver.follow(&order, &held, job);
        }
    }

    fn fit(&self, input: Input, labels: &[bool], _: Seed) -> FittedEstimator {
        let gram = input.gram(labels.len());
        let kernel = self.resolved_kernel(&gram, labels.len());
        let centred = Centred::new(kernel, &gram, labels.len());
        let mut solver = Path::new(&centred);
        solver.restart(labels, self.class_weight.get().of(labels));
        solver.advance(self.scaled_c(&centred, 1.0));
        Dual::fitted(kernel, &centred, solver.coefficients(), solver.intercept, input)
    }

    fn cost(path: &[&Self], train: usize, width: usize) -> f64 {
        let n = train as f64;
        // Enough features give a hard margin within a C or two, and a well-conditioned one.
        let enough = if path[0].may_use(KernelKind::Linear) { 2 * train } else { 50 };
        let (solves, steps) = if width > enough { (2, 2.0) } else { (4, 8.0) };
        path.len().min(solves) as f64 * steps * n * (30.0 + n / 8.0) * 1e-9
    }

    fn shares_path(&self, other: &Self) -> bool {
        self.kernel == other.kernel
            && self.gamma == other.gamma
            && self.degree == other.degree
            && self.coef0 == other.coef0
            && self.class_weight == other.class_weight
    }

    fn following_data(&self, input: Input, train: usize) -> Vec<(&'static str, f64)> {
        let gram = input.gram(train);
        let kernel = self.resolved_kernel(&gram, train);
        let c = match *self.c.get() {
            Strength::Absolute(c) => c,
            relative => relative.absolute(1.0 / Centred::new(kernel, &gram, train).scale),
        };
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
        let negative = self.coef0.values().iter().find(|coef0| !(0.0..f64::MAX).contains(coef0));
        let unused = |key: &'static str, is_unused: bool, kernel: &str| {
            let remedy = format!("remove it, or set kernel = \"{kernel}\"");
            is_unused.then(|| (key, format!("this kernel has no `{key}`; {remedy}")))
        };
        [
            Strength::problem("c", &self.c),
            setting::positive("gamma", gammas),
            setting::count("degree", &self.degree, 10),
            negative.map(|coef0| ("coef0", format!("`coef0` is {coef0}; give 0 or more"))),
            unused("gamma", !self.uses_gamma() && self.gamma != defaults.gamma, "rbf"),
            unused("degree", !polynomial && self.degree != defaults.degree, "polynomial"),
            unused("coef0", !polynomial && self.coef0 != defaults.coef0, "polynomial"),
        ]
        .into_iter()
        .flatten()
        .collect()
    }
}

/// `yα` of the hard-margin machine on these inner products, up to a positive factor.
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
