//! This module implements l2-penalised logistic regression.
//!
//! It minimises `½‖w‖² + C Σ class weight · ln(1 + exp(-y (w·x + b)))`, and decides by the log-odds.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::penalised::Loss;
use super::setting::{ClassWeight, Problem, Strength};
use super::{Cost, Estimator, FittedEstimator, Input, Job, Shape, Solving, platt};
use crate::hyper::{Axis, Hyper, Tunable};
use crate::random::Seed;
use crate::target::{ANY_CLASSES, TargetKind, Targets};
use crate::wording::Wording;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Logistic {
    /// This is the inverse of the penalty. The default is a grid that follows the scale of the
    /// data.
    pub c: Hyper<Strength>,
    pub class_weight: Hyper<ClassWeight>,
}

impl Default for Logistic {
    fn default() -> Self {
        Self { c: Strength::default_c(), class_weight: Hyper::default() }
    }
}

impl Estimator for Logistic {
    const TARGETS: Targets = ANY_CLASSES;

    fn shape(&self) -> Shape {
        Shape::Linear
    }

    fn wording(&self, _: TargetKind) -> Wording {
        Wording::new("L2-penalised logistic regression")
            .with([ClassWeight::wording(&self.class_weight), Strength::wording("C", &self.c)])
    }
    fn decide(path: &[&Self], input: Input, jobs: &mut [Job], _: Seed) {
        let cs = path.iter().map(|point| *point.c.get());
        Loss::Logistic.decide(cs, *path[0].class_weight.get(), input, jobs);
    }

    fn fit(&self, input: Input, labels: &[bool], _: Seed) -> FittedEstimator {
        Loss::Logistic.fit(*self.c.get(), *self.class_weight.get(), input, labels)
    }

    fn cost(path: &[&Self], _: TargetKind, train: usize, width: usize) -> f64 {
        Loss::Logistic.cost(path.len(), train, width)
    }

    fn block_cost(path: &[&Self], _: TargetKind, train: usize, width: usize) -> Option<Cost> {
        Loss::Logistic.block_cost(path.len(), train, width, true)
    }

    fn prefers_features(&self, train: usize, width: usize, _: Solving) -> bool {
        super::space::has_few_features(train, width)
    }

    fn shares_path(&self, other: &Self) -> bool {
        self.class_weight == other.class_weight
    }

    fn problems(&self) -> Vec<Problem> {
        Strength::problem("c", &self.c).into_iter().collect()
    }

    fn following_data(&self, input: Input, train: usize) -> Vec<(&'static str, f64)> {
        vec![("c", Loss::Logistic.resolve(*self.c.get(), input, train))]
    }

    fn probability(decision: f64) -> Option<f64> {
        Some(platt::logistic(decision))
    }
}

impl Tunable for Logistic {
    fn axes(&mut self, visit: &mut dyn FnMut(&'static str, &mut dyn Axis)) {
        visit("class_weight", &mut self.class_weight);
        visit("c", &mut self.c);
    }
}
