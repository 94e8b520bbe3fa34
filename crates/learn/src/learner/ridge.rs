//! This module implements ridge regression (Hoerl and Kennard 1970), on a number or on labels of ±1.
//!
//! It minimises `α‖w‖² + Σ class weight · (y - w·x - b)²`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::number::Standardised;
use super::penalised::{Fit, Loss};
use super::setting::{ClassWeight, Problem, Strength};
use super::{Cost, Estimator, FittedEstimator, Input, Job, Shape, Solving};
use crate::hyper::{Axis, Hyper, Tunable};
use crate::random::Seed;
use crate::target::{ANY_TARGET, TargetKind, Targets};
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

/// The regression on one labelling of a number, and the place for its results if it has any.
struct Regression<'a, 'b> {
    responses: &'a [f64],
    job: Option<&'a mut Job<'b, Standardised>>,
}

impl Fit for Regression<'_, '_> {
    #[inline(always)]
    fn target(&self, subject: usize) -> f64 {
        self.responses[subject]
    }

    #[inline(always)]
    fn weight(&self, _: usize) -> f64 {
        1.0
    }

    fn is_weighted(&self) -> bool {
        false
    }

    fn record(&mut self, point: usize, converged: bool) -> &mut [f64] {
        self.job.as_mut().map_or(&mut [], |job| job.record(point, converged))
    }
}

impl Estimator for Ridge {
    const TARGETS: Targets = ANY_TARGET;

    fn shape(&self) -> Shape {
        Shape::Linear
    }

    fn wording(&self, target: TargetKind) -> Wording {
        let penalty = Strength::wording("a penalty", &self.alpha);
        match target {
            TargetKind::Number => Wording::new("ridge regression").with([penalty]),
            TargetKind::TwoClasses | TargetKind::Classes => Wording::new("a ridge classifier")
                .with([ClassWeight::wording(&self.class_weight), penalty]),
        }
    }

    fn decide(path: &[&Self], input: Input, jobs: &mut [Job], _: Seed) {
        let alphas = path.iter().map(|point| *point.alpha.get());
        Loss::Squared.decide(alphas, *path[0].class_weight.get(), input, jobs);
    }

    fn fit(&self, input: Input, labels: &[bool], _: Seed) -> FittedEstimator {
        Loss::Squared.fit(*self.alpha.get(), *self.class_weight.get(), input, labels)
    }

    fn decide_number(path: &[&Self], input: Input, jobs: &mut [Job<Standardised>], _: Seed) {
        let (train, solving) = (jobs[0].labels.values.len(), jobs[0].solving);
        let mut fits: Vec<_> = (jobs.iter_mut())
            .map(|job| Regression { responses: &job.labels.values, job: Some(job) })
            .collect();
        let alphas = path.iter().map(|point| *point.alpha.get());
        Loss::Squared.predict(alphas, input, train, solving, &mut fits);
    }

    fn fit_number(&self, input: Input, responses: &Standardised, _: Seed) -> FittedEstimator {
        let fit = Regression { responses: &responses.values, job: None };
        Loss::Squared.fit_one(*self.alpha.get(), input, responses.values.len(), &fit)
    }

    fn cost(path: &[&Self], _: TargetKind, train: usize, width: usize) -> f64 {
        Loss::Squared.cost(path.len(), train, width)
    }

    fn block_cost(path: &[&Self], target: TargetKind, train: usize, width: usize) -> Option<Cost> {
        let is_weighted =
            target != TargetKind::Number && *path[0].class_weight.get() == ClassWeight::Balanced;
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
