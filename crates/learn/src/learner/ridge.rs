//! This module implements ridge regression on labels of ±1 (Hoerl and Kennard 1970).
//!
//! It minimises `α‖w‖² + Σ class weight · (y - w·x - b)²`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::penalised::Loss;
use super::setting::{ClassWeight, Problem, Strength};
use super::{Cost, Estimator, FittedEstimator, Input, Job, Shape, Solving};
use crate::hyper::{Axis, Hyper, Tunable};
use crate::random::Seed;
use crate::target::{TWO_CLASSES, Targets};
use crate::wording::Wording;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Ridge {
    /// This is the penalty. The default is a grid that follows the scale of the data.
    pub alpha: Hyper<Strength>,
    pub class_weight: Hyper<ClassWeight>,
}

impl Default for Ridge {
    fn default() -> Self {
        let alpha = Strength::relative_grid([10.0, 1.0, 0.1, 0.01]);
        Self { alpha, class_weight: Hyper::default() }
    }
}

impl Estimator for Ridge {
    const TARGETS: Targets = TWO_CLASSES;

    fn shape(&self) -> Shape {
        Shape::Linear
    }

    fn wording(&self) -> Wording {
        Wording::new("a ridge classifier").with([
            ClassWeight::wording(&self.class_weight),
            Strength::wording("a penalty", &self.alpha),
        ])
    }
    fn decide(path: &[&Self], input: Input, jobs: &mut [Job], _: Seed) {
        let alphas = path.iter().map(|point| *point.alpha.get());
        Loss::Squared.decide(alphas, *path[0].class_weight.get(), input, jobs);
    }

    fn fit(&self, input: Input, labels: &[bool], _: Seed) -> FittedEstimator {
        Loss::Squared.fit(*self.alpha.get(), *self.class_weight.get(), input, labels)
    }

    fn cost(path: &[&Self], train: usize, width: usize) -> f64 {
        Loss::Squared.cost(path.len(), train, width)
    }

    fn block_cost(path: &[&Self], train: usize, width: usize) -> Option<Cost> {
        let is_weighted = *path[0].class_weight.get() == ClassWeight::Balanced;
        Loss::Squared.block_cost(path.len(), train, width, is_weighted)
    }

    fn prefers_features(&self, train: usize, width: usize, _: Solving) -> bool {
        super::space::has_few_features(train, width)
    }

    fn shares_path(&self, other: &Self) -> bool {
        self.class_weight == other.class_weight
    }

    fn problems(&self) -> Vec<Problem> {
        Strength::problem("alpha", &self.alpha).into_iter().collect()
    }

    fn following_data(&self, input: Input, train: usize) -> Vec<(&'static str, f64)> {
        vec![("alpha", Loss::Squared.resolve(*self.alpha.get(), input, train))]
    }
}

impl Tunable for Ridge {
    fn axes(&mut self, visit: &mut dyn FnMut(&'static str, &mut dyn Axis)) {
        visit("class_weight", &mut self.class_weight);
        visit("alpha", &mut self.alpha);
    }
}
