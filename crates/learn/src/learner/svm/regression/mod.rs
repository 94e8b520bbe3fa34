//! Support vector regression with the ε-insensitive loss (Smola and Schölkopf 2004).
//!
//! It minimises `½‖w‖² + C Σ max(0, |y − w·x − b| − ε)`, in the feature space of a kernel.

mod dual;
mod interior_point;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::dual::DualPath;
use super::{Gamma, KernelKind, Svm};
use crate::hyper::{Axis, Hyper, Tunable};
use crate::learner::number::Standardised;
use crate::learner::setting::{Problem, Strength};
use crate::learner::space::Space;
use crate::learner::{Dual, Estimator, FittedEstimator, Input, Job, Shape, Solving, ascending};
use crate::linalg;
use crate::random::Seed;
use crate::target::{NUMBER, TargetKind, Targets};
use crate::wording::Wording;

/// Support vector regression.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Svr {
    pub kernel: Hyper<KernelKind>,
    /// The penalty for errors beyond `epsilon`. The default is a grid that follows the scales of the
    /// features and of the target.
    pub c: Hyper<Strength>,
    /// Errors up to this size cost nothing. The default is a tenth of the target's standard
    /// deviation.
    pub epsilon: Hyper<Strength>,
    /// For the RBF and polynomial kernels.
    pub gamma: Hyper<Gamma>,
    /// For the polynomial kernel.
    pub degree: Hyper<usize>,
    /// The constant term of the polynomial kernel.
    pub coef0: Hyper<f64>,
}

impl Default for Svr {
    fn default() -> Self {
        let Svm { kernel, c, gamma, degree, coef0, .. } = Svm::default();
        let epsilon = Hyper::Fixed(Strength::Relative { relative: 0.1 });
        Self { kernel, c, epsilon, gamma, degree, coef0 }
    }
}

impl Svr {
    /// Returns the classifier with the same kernel and C, which knows all that concerns the kernel.
    fn classifier(&self) -> Svm {
        let Self { kernel, c, epsilon: _, gamma, degree, coef0 } = self.clone();
        Svm { kernel, c, gamma, degree, coef0, ..Svm::default() }
    }

    /// Returns C for the standardised responses and the scaled kernel.
    fn scaled_c(&self, space: &Space, responses: &Standardised) -> f64 {
        let unit = responses.spread / space.scale();
        // Past these, nothing that double precision can show still changes.
        (self.c.get().absolute(unit) / unit).clamp(1e-100, 1e100)
    }

    fn scaled_epsilon(&self, responses: &Standardised) -> f64 {
        self.epsilon.get().absolute(responses.spread) / responses.spread
    }
}

/// Returns the best intercept for the residuals of a fit without one. Where an interval is equally
/// good it returns the middle, as libsvm does.
///
/// The loss of a residual is half the sum of its distances from ±ε, less ε. So the best intercept
/// is the median of the residuals, each moved both ways by ε.
fn best_intercept(residuals: impl Iterator<Item = f64>, epsilon: f64) -> f64 {
    let mut ends: Vec<f64> = residuals.flat_map(|r| [r - epsilon, r + epsilon]).collect();
    let half = ends.len() / 2;
    let (below, upper, _) = ends.select_nth_unstable_by(half, f64::total_cmp);
    below.iter().copied().fold(f64::NEG_INFINITY, f64::max).midpoint(*upper)
}

const REFERENCE: &str = "Smola AJ, Schölkopf B (2004). A tutorial on support vector regression. \
    Statistics and Computing 14, 199–222.";

impl Estimator for Svr {
    const TARGETS: Targets = NUMBER;

    fn shape(&self) -> Shape {
        self.classifier().shape()
    }

    fn wording(&self, _: TargetKind) -> Wording {
        let (kernels, mut settings) = self.classifier().kernel_wording();
        let spread = "the target's standard deviation";
        let ratio = format!("{spread} over the kernel's mean diagonal");
        settings.push(Strength::wording_relative_to("ε", &self.epsilon, spread));
        settings.push(Strength::wording_relative_to("C", &self.c, &ratio));
        Wording::new(format!("{kernels} support vector regression"))
            .citing(REFERENCE)
            .with(settings)
    }

    fn decide_number(path: &[&Self], input: Input, jobs: &mut [Job<Standardised>], _: Seed) {
        let train = jobs[0].labels.values.len();
        path[0].classifier().in_space(input, train, Solving::Alone, |_, space| {
            let mut dual = None;
            for job in jobs {
                let (responses, epsilon) = (job.labels, path[0].scaled_epsilon(job.labels));
                let rising_c = ascending(path.iter().map(|point| point.scaled_c(space, responses)));
                match space {
                    Space::Subjects(kernel) => {
                        let solver = dual.get_or_insert_with(|| DualPath::new(kernel));
                        solver.restart(&responses.values, epsilon);
                        for (point, c) in rising_c {
                            let (intercept, converged) = solver.advance(c);
                            let (held, values) = (train..kernel.rows, job.record(point, converged));
                            kernel.score(held, solver.coefficients(), intercept, values);
                        }
                    }
                    Space::Features(features) => {
                        for (point, c) in rising_c {
                            let training = features.training();
                            let fit =
                                interior_point::solve(training, &responses.values, epsilon, c);
                            let sums = linalg::times_vector(features.held_out(), &fit.weights);
                            let values = job.record(point, fit.converged && space.is_finite());
                            for (value, sum) in values.iter_mut().zip(sums) {
                                *value = sum + fit.intercept;
                            }
                        }
                    }
                }
            }
        });
    }

    fn fit_number(&self, input: Input, responses: &Standardised, _: Seed) -> FittedEstimator {
        let values = &responses.values;
        self.classifier().in_space(input, values.len(), Solving::Alone, |kernel, space| {
            let (epsilon, c) = (self.scaled_epsilon(responses), self.scaled_c(space, responses));
            match space {
                Space::Subjects(centred) => {
                    let mut solver = DualPath::new(centred);
                    solver.restart(values, epsilon);
                    let (intercept, _) = solver.advance(c);
                    Dual::fitted(kernel, centred, solver.coefficients(), intercept, input)
                }
                Space::Features(features) => {
                    let fit = interior_point::solve(features.training(), values, epsilon, c);
                    features.fitted(fit.weights.into(), fit.intercept)
                }
            }
        })
    }

    fn cost(path: &[&Self], _: TargetKind, train: usize, width: usize) -> f64 {
        let (n, p) = (train as f64, width as f64);
        if path[0].prefers_features(train, width, Solving::Alone) {
            return path.len() as f64 * n * (6e-7 + p * (2e-8 + 4e-10 * p));
        }
        // Most subjects are support vectors of a regression, so it takes more steps.
        let classifier = path[0].classifier();
        4.0 * Svm::cost(&vec![&classifier; path.len()], TargetKind::TwoClasses, train, width)
    }

    fn prefers_features(&self, train: usize, width: usize, _: Solving) -> bool {
        self.classifier().prefers_features(train, width, Solving::Alone)
    }

    fn shares_path(&self, other: &Self) -> bool {
        Self { c: other.c.clone(), ..self.clone() } == *other
    }

    fn following_data(&self, input: Input, train: usize) -> Vec<(&'static str, f64)> {
        let mut numbers = self.classifier().following_data(input, train);
        // A relative C also follows the responses, so it is reported as it was written.
        numbers.retain(|(key, _)| *key != "c");
        numbers
    }

    fn problems(&self) -> Vec<Problem> {
        let epsilons = self.epsilon.values().iter().map(|epsilon| epsilon.absolute(1.0));
        let mut problems = self.classifier().problems();
        problems.extend(crate::learner::setting::not_negative("epsilon", epsilons));
        problems
    }
}

impl Tunable for Svr {
    fn axes(&mut self, visit: &mut dyn FnMut(&'static str, &mut dyn Axis)) {
        visit("kernel", &mut self.kernel);
        let classifier = self.classifier();
        if classifier.may_use(KernelKind::Polynomial) {
            visit("degree", &mut self.degree);
            visit("coef0", &mut self.coef0);
        }
        if classifier.uses_gamma() {
            visit("gamma", &mut self.gamma);
        }
        visit("epsilon", &mut self.epsilon);
        visit("c", &mut self.c);
    }
}

#[cfg(test)]
mod tests {
    use ndarray::{Array1, Axis, s};

    use super::*;
    use crate::gram::Gram;
    use crate::learner::Kernel;
    use crate::learner::kernel::Centred;
    use crate::learner::tests::{distance, noise};

    /// The two solvers share no step, and only the dual one follows a path.
    #[test]
    fn both_solvers_agree_whatever_the_rank_scale_and_tube() {
        let shapes =
            itertools::iproduct!([9, 40, 130], [1, 4, 30, 70], [0.0, 2.0], [0.0, 0.1, 1.0]);
        for (seed, (train, width, decay, epsilon)) in (0..).zip(shapes) {
            let scales: Array1<f64> = (1..=width).map(|j| (j as f64).powf(-decay)).collect();
            let mut features = noise(train + 10, width, seed) * scales;
            features -= &features.slice(s![..train, ..]).mean_axis(Axis(0)).unwrap();
            // Whole numbers tie, as scores on a scale do.
            let responses = noise(train, 1, seed + 1000).column(0).to_owned()
                + &features.slice(s![..train, 0]) * (seed % 3) as f64;
            let responses = responses.mapv(|y| if seed % 2 == 0 { y.round() } else { y });
            let responses = (&responses - responses.mean().unwrap()).to_vec();
            let gram = Gram::of(features.view(), train);
            let kernel = Centred::new(Kernel::Linear, &gram, train);
            features /= kernel.scale.sqrt();
            let (training, held_out) = features.view().split_at(Axis(0), train);
            let mut dual = DualPath::new(&kernel);
            dual.restart(&responses, epsilon);
            for c in [1e-4, 0.1, 1.0, 10.0, 1e2, 1e4] {
                let ((intercept, converged), mut found) = (dual.advance(c), [0.0; 10]);
                kernel.score(train..train + 10, dual.coefficients(), intercept, &mut found);
                let fit = interior_point::solve(training, &responses, epsilon, c);
                assert!(converged && fit.converged, "seed {seed}, C {c}: {converged}");
                let error =
                    distance(&found, &(held_out.dot(&Array1::from(fit.weights)) + fit.intercept));
                assert!(error < 4e-3, "seed {seed}, C {c}: off by {error}");
            }
        }
    }
}
