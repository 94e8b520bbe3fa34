//! This module implements the elastic net (Zou and Hastie 2005).
//!
//! It minimises `mean loss + α ρ ‖w‖₁ + ½ α (1 − ρ) ‖w‖²`. The loss is `½(y − w·x − b)²` for a
//! number, and `class weight · ln(1 + exp(−y (w·x + b)))` for two classes.

mod design;
mod path;
mod quadratic;
#[cfg(test)]
mod tests;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::design::Design;
use self::path::{Path, Penalty};
use self::quadratic::Hessian;
use super::number::Standardised;
use super::penalised::Loss;
use super::setting::{self, ClassWeight, Problem, Strength, sign};
use super::{Estimator, FittedEstimator, Input, Job, Shape, platt};
use crate::hyper::{Axis, Hyper, Tunable};
use crate::random::Seed;
use crate::target::{ANY_TARGET, TargetKind, Targets};
use crate::wording::{self, Wording};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ElasticNet {
    /// The penalty. The default is a grid of shares of the penalty that sets every weight to 0.
    pub alpha: Hyper<Strength>,
    /// The penalty as logistic regression states it, in place of `alpha`: 1 ÷ (subjects × alpha).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub c: Option<Hyper<f64>>,
    /// The share of the penalty that falls on the weights' absolute values. 1 gives the lasso.
    pub l1_ratio: Hyper<f64>,
    pub class_weight: Hyper<ClassWeight>,
}

impl Default for ElasticNet {
    fn default() -> Self {
        Self {
            alpha: Strength::relative_grid([0.5, 0.2, 0.1, 0.05, 0.02, 0.01, 0.005]),
            c: None,
            l1_ratio: Hyper::Fixed(0.5),
            class_weight: Hyper::default(),
        }
    }
}

impl ElasticNet {
    fn of_two_classes<'a>(&self, design: &'a Design, labels: &[bool]) -> Path<'a> {
        let weights = self.class_weight.get().of(labels);
        let terms = labels.iter().map(|&case| (sign(case), weights[usize::from(case)]));
        Path::new(design, Loss::Logistic, terms.collect())
    }

    fn of_number<'a>(design: &'a Design, responses: &Standardised) -> Path<'a> {
        Path::new(design, Loss::Squared, responses.values.iter().map(|&y| (y, 1.0)).collect())
    }

    /// Returns the penalty for responses that were divided by `spread`.
    fn penalty(&self, solver: &Path, spread: f64) -> Penalty {
        let (ratio, design) = (*self.l1_ratio.get(), solver.design);
        let alpha = match &self.c {
            Some(c) => Strength::Absolute(1.0 / (design.train as f64 * c.get())),
            None => *self.alpha.get(),
        };
        match alpha {
            Strength::Absolute(alpha) => {
                Penalty { l1: alpha * ratio / spread, l2: alpha * (1.0 - ratio) }
            }
            // The two parts have different units. The features' spread keeps their balance the
            // same whatever the features are measured in.
            Strength::Relative { relative } => {
                let l1 = relative * solver.largest_l1;
                Penalty { l1, l2: l1 * design.typical_spread * (1.0 - ratio) / ratio }
            }
        }
    }

    /// Records the values of every point, from the largest penalty down.
    fn follow<L: ?Sized>(path: &[&Self], mut solver: Path, spread: f64, job: &mut Job<L>) {
        let penalties: Vec<_> = path.iter().map(|point| point.penalty(&solver, spread)).collect();
        for (point, _) in super::ascending(penalties.iter().map(|penalty| -penalty.l1)) {
            let converged = solver.advance(penalties[point]);
            solver.score(job.record(point, converged));
        }
    }

    fn fitted(&self, mut solver: Path, spread: f64) -> FittedEstimator {
        solver.advance(self.penalty(&solver, spread));
        solver.fitted()
    }
}

const REFERENCE: &str = "Zou H, Hastie T (2005). Regularization and variable selection via the \
    elastic net. Journal of the Royal Statistical Society, Series B 67, 301–320.";

impl Estimator for ElasticNet {
    const TARGETS: Targets = ANY_TARGET;
    const NEEDS_FEATURES: bool = true;

    fn shape(&self) -> Shape {
        Shape::Linear
    }

    fn wording(&self, target: TargetKind) -> Wording {
        let largest = "the smallest that sets every weight to 0";
        let penalty = match &self.c {
            Some(c) => format!("C of {}", wording::values(c)),
            None => Strength::wording_relative_to("a penalty", &self.alpha, largest),
        };
        let ratio = format!("an L1 ratio of {}", wording::values(&self.l1_ratio));
        let (name, class_weight) = match target {
            TargetKind::Number => ("elastic-net regression", None),
            TargetKind::TwoClasses | TargetKind::Classes => {
                ("elastic-net logistic regression", Some(ClassWeight::wording(&self.class_weight)))
            }
        };
        Wording::new(name).citing(REFERENCE).with(class_weight.into_iter().chain([ratio, penalty]))
    }

    fn decide(path: &[&Self], input: Input, jobs: &mut [Job], _: Seed) {
        let design = Design::new(input.features(), jobs[0].labels.len());
        for job in jobs {
            Self::follow(path, path[0].of_two_classes(&design, job.labels), 1.0, job);
        }
    }

    fn fit(&self, input: Input, labels: &[bool], _: Seed) -> FittedEstimator {
        let design = Design::new(input.features(), labels.len());
        self.fitted(self.of_two_classes(&design, labels), 1.0)
    }

    fn decide_number(path: &[&Self], input: Input, jobs: &mut [Job<Standardised>], _: Seed) {
        let design = Design::new(input.features(), jobs[0].labels.values.len());
        for job in jobs {
            Self::follow(path, Self::of_number(&design, job.labels), job.labels.spread, job);
        }
    }

    fn fit_number(&self, input: Input, responses: &Standardised, _: Seed) -> FittedEstimator {
        let design = Design::new(input.features(), responses.values.len());
        self.fitted(Self::of_number(&design, responses), responses.spread)
    }

    fn cost(path: &[&Self], target: TargetKind, train: usize, width: usize) -> f64 {
        // A lone point is reached by way of larger penalties.
        let (points, n, p) = (path.len().max(4) as f64, train as f64, width as f64);
        let reuses_hessian = target == TargetKind::Number && Hessian::takes_products(width, train);
        let steps = if reuses_hessian { 5e-9 * p * p } else { 1.2e-8 * n * p.min(n) };
        points * (4e-5 + 1e-9 * n * p + steps)
    }

    fn shares_path(&self, other: &Self) -> bool {
        self.l1_ratio == other.l1_ratio && self.class_weight == other.class_weight
    }

    fn problems(&self) -> Vec<Problem> {
        let ratios = match self.l1_ratio {
            Hyper::Range { min, max } => vec![min, max],
            _ => self.l1_ratio.values().to_vec(),
        };
        let wrong_ratio = ratios.into_iter().find(|ratio| !(*ratio > 0.0 && *ratio <= 1.0));
        let remedy = "give a number above 0 and at most 1; for 0, use `ridge` or `logistic`";
        let has_both = self.c.is_some() && self.alpha != Self::default().alpha;
        [
            Strength::problem("alpha", &self.alpha),
            self.c.as_ref().and_then(|c| setting::positive("c", c.values().iter().copied())),
            has_both.then(|| ("c", "`c` and `alpha` both set the penalty; remove one".to_owned())),
            wrong_ratio.map(|ratio| ("l1_ratio", format!("`l1_ratio` is {ratio}; {remedy}"))),
        ]
        .into_iter()
        .flatten()
        .collect()
    }

    fn probability(decision: f64) -> Option<f64> {
        Some(platt::logistic(decision))
    }
}

impl Tunable for ElasticNet {
    fn axes(&mut self, visit: &mut dyn FnMut(&'static str, &mut dyn Axis)) {
        visit("class_weight", &mut self.class_weight);
        visit("l1_ratio", &mut self.l1_ratio);
        match &mut self.c {
            Some(c) => visit("c", c),
            None => visit("alpha", &mut self.alpha),
        }
    }
}
