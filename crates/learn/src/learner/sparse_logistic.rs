//! This module implements sparse logistic regression with automatic relevance determination
//! (Yamashita et al. 2008), in the variational form of Jaakkola and Jordan (2000).
//!
//! Weight `j` has the prior `N(0, 1/αⱼ)`. With `λ = tanh(ξ/2) / 4ξ`, each round sets
//! `S = (diag α + 2XᵀΛX)⁻¹`, `w = ½SXᵀy`, `αⱼ = (1 - αⱼSⱼⱼ) / wⱼ²` and `ξᵢ² = (xᵢ·w)² + xᵢᵀSxᵢ`,
//! and drops the features whose `α` has grown past all bounds.

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis as Dimension, Zip, s};
use orchestrator_simd::vectorised;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::setting::{self, Problem, sign};
use super::{Estimator, FittedEstimator, Input, Job, Shape, platt};
use crate::hyper::{Axis, Hyper, Tunable};
use crate::linalg::{self, Cholesky};
use crate::random::Seed;
use crate::simd::exp;
use crate::target::{ANY_CLASSES, TargetKind, Targets};
use crate::wording::{self, Wording};

/// A feature whose precision reaches this is dropped.
const IRRELEVANT: f64 = 1e8;
/// Rounds end early once no precision changes by more than this share.
const SETTLED: f64 = 1e-7;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SparseLogistic {
    /// Fitting stops after so many rounds of updates.
    pub rounds: Hyper<usize>,
}

impl Default for SparseLogistic {
    fn default() -> Self {
        Self { rounds: Hyper::Fixed(1000) }
    }
}

/// The training features, centred and scaled to at most 1 in size.
struct ScaledFeatures {
    /// These are features × subjects, and last a constant, which is penalised like the others.
    rows: Array2<f64>,
    means: Array1<f64>,
    /// This is 0 for a feature that is constant.
    shrink: Array1<f64>,
}

/// This is what a round learns of the posterior.
struct Posterior {
    weights: Array1<f64>,
    /// Each `1 - αⱼSⱼⱼ` says how far the data, rather than the prior, set a weight.
    determined: Array1<f64>,
    /// This is `xᵢᵀSxᵢ`.
    variances: Array1<f64>,
}

impl ScaledFeatures {
    fn new(training: ArrayView2<f64>) -> Self {
        let mut rows = Array2::ones((training.ncols() + 1, training.nrows()));
        rows.slice_mut(s![..-1, ..]).assign(&training.t());
        let (mut means, mut shrink) = (Vec::new(), Vec::new());
        for mut row in rows.slice_mut(s![..-1, ..]).outer_iter_mut() {
            let varies = row.iter().any(|&value| value != row[0]);
            let mean = row.sum() / row.len() as f64;
            let size = row.fold(0.0, |most: f64, value| most.max((value - mean).abs()));
            let factor = if varies { 1.0 / size } else { 0.0 };
            row.mapv_inplace(|value| (value - mean) * factor);
            means.push(mean);
            shrink.push(factor);
        }
        Self { rows, means: means.into(), shrink: shrink.into() }
    }

    /// Returns the model, and whether every round could be solved.
    fn fit(&self, labels: &[bool], rounds: usize) -> (FittedEstimator, bool) {
        let halves: Array1<f64> = labels.iter().map(|&case| sign(case) / 2.0).collect();
        let mut rows = self.rows.clone();
        let mut features: Vec<usize> = (0..rows.nrows()).collect();
        let mut precisions = Array1::ones(features.len());
        let mut weights = Array1::zeros(features.len());
        let mut curvatures = Array1::from_elem(labels.len(), curvature(4.0));
        let mut solved = true;
        for _ in 0..rounds {
            let update =
                if features.len() > labels.len() { among_subjects } else { among_features };
            let Some(posterior) = update(rows.view(), &precisions, &curvatures, &halves) else {
                solved = false;
                break;
            };
            let mut outputs = vec![0.0; labels.len()];
            vectorised(
                #[inline(always)]
                || {
                    for (row, weight) in
                        entries(&rows).chunks_exact(labels.len()).zip(&posterior.weights)
                    {
                        outputs
                            .iter_mut()
                            .zip(row)
                            .for_each(|(output, value)| *output += weight * value);
                    }
                    for (output, variance) in outputs.iter_mut().zip(entries(&posterior.variances))
                    {
                        *output = curvature(*output * *output + variance);
                    }
                },
            );
            curvatures = outputs.into();
            let next = &posterior.determined / (&posterior.weights * &posterior.weights);
            let settled = Zip::from(&next).and(&precisions).all(|a, b| (a - b).abs() < SETTLED * b);
            (precisions, weights) = (next, posterior.weights);

            let relevant = |&k: &usize| precisions[k] > 0.0 && precisions[k] < IRRELEVANT;
            let kept: Vec<usize> = (0..features.len()).filter(relevant).collect();
            if kept.len() < features.len() {
                rows = rows.select(Dimension(0), &kept);
                precisions = precisions.select(Dimension(0), &kept);
                weights = weights.select(Dimension(0), &kept);
                features = kept.iter().map(|&k| features[k]).collect();
            }
            if settled || features.is_empty() {
                break;
            }
        }
        (self.unscaled(&features, weights.view()), solved)
    }

    fn unscaled(&self, features: &[usize], found: ArrayView1<f64>) -> FittedEstimator {
        let (mut weights, mut intercept) = (vec![0.0; self.means.len()], 0.0);
        for (&feature, &weight) in features.iter().zip(found) {
            if feature == weights.len() {
                intercept += weight;
            } else {
                weights[feature] = weight * self.shrink[feature];
                intercept -= weights[feature] * self.means[feature];
            }
        }
        FittedEstimator::Linear { weights, intercept }
    }
}

/// Returns `2λ` from `ξ²`. It tends to ¼ as `ξ` vanishes.
#[inline(always)]
fn curvature(square: f64) -> f64 {
    let xi = square.max(1e-10).sqrt();
    let decay = exp(-xi);
    (1.0 - decay) / ((1.0 + decay) * 2.0 * xi)
}

fn entries<D: ndarray::Dimension>(array: &ndarray::Array<f64, D>) -> &[f64] {
    array.as_slice().expect("in row order")
}

/// Makes a round by solving a system of features × features.
fn among_features(
    rows: ArrayView2<f64>,
    precisions: &Array1<f64>,
    curvatures: &Array1<f64>,
    halves: &Array1<f64>,
) -> Option<Posterior> {
    let scaled = &rows * &curvatures.mapv(f64::sqrt);
    let covariance = inverse(scaled.view(), precisions)?;
    let spread = linalg::product(covariance.view(), rows);
    let mut variances = Array1::zeros(rows.ncols());
    for (spread, row) in spread.outer_iter().zip(rows.outer_iter()) {
        Zip::from(&mut variances).and(spread).and(row).for_each(|sum, a, b| *sum += a * b);
    }
    let determined = 1.0 - precisions * &covariance.diag();
    Some(Posterior { weights: spread.dot(halves), determined, variances })
}

/// Makes a round by solving a system of subjects × subjects, `M = (2Λ)⁻¹ + X A⁻¹ Xᵀ`.
fn among_subjects(
    rows: ArrayView2<f64>,
    precisions: &Array1<f64>,
    curvatures: &Array1<f64>,
    halves: &Array1<f64>,
) -> Option<Posterior> {
    let deviations = precisions.mapv(|precision| 1.0 / precision.sqrt());
    let scaled = &rows * &deviations.view().insert_axis(Dimension(1));
    let noise = 1.0 / curvatures;
    let inverse = inverse(scaled.t(), &noise)?;
    let solved = linalg::product(scaled.view(), inverse.view());
    Some(Posterior {
        weights: solved.dot(&(&noise * halves)) * deviations,
        determined: Zip::from(solved.rows()).and(scaled.rows()).map_collect(|a, b| a.dot(&b)),
        variances: &noise - &noise * &noise * inverse.diag(),
    })
}

/// Returns `(x xᵀ + diag(diagonal))⁻¹`.
fn inverse(x: ArrayView2<f64>, diagonal: &Array1<f64>) -> Option<Array2<f64>> {
    let mut matrix = Array2::from_diag(diagonal);
    linalg::add_gram(&mut matrix, x);
    Some(Cholesky::of(matrix.view())?.inverse())
}

const REFERENCE: &str = "Yamashita O, Sato M, Yoshioka T, Tong F, Kamitani Y (2008). Sparse estimation \
    automatically selects voxels relevant for the decoding of fMRI activity patterns. NeuroImage 42, \
    1414–1429.";

impl Estimator for SparseLogistic {
    const TARGETS: Targets = ANY_CLASSES;
    const NEEDS_FEATURES: bool = true;

    fn shape(&self) -> Shape {
        Shape::Linear
    }

    fn wording(&self, _: TargetKind) -> Wording {
        let rounds = format!("at most {} rounds", wording::values(&self.rounds));
        Wording::new("sparse logistic regression").citing(REFERENCE).with([rounds])
    }

    fn decide(path: &[&Self], input: Input, jobs: &mut [Job], _: Seed) {
        let train = jobs[0].labels.len();
        let design = ScaledFeatures::new(input.training(train));
        for job in jobs {
            for (point, learner) in path.iter().enumerate() {
                let (fitted, solved) = design.fit(job.labels, *learner.rounds.get());
                job.record(point, solved).copy_from_slice(&fitted.decide(input, train));
            }
        }
    }

    fn fit(&self, input: Input, labels: &[bool], _: Seed) -> FittedEstimator {
        ScaledFeatures::new(input.training(labels.len())).fit(labels, *self.rounds.get()).0
    }

    fn cost(path: &[&Self], _: TargetKind, train: usize, width: usize) -> f64 {
        let (train, width) = (train as f64, width as f64);
        let round = |features: f64| 5e-6 + features * train * (features.min(train) + 30.0) * 8e-11;
        // Most features go within ten rounds; about a sixth as many as there are subjects stay.
        path.len() as f64 * (10.0 * round(width) + 400.0 * round(width.min(train / 6.0)))
    }

    fn shares_path(&self, _: &Self) -> bool {
        false
    }

    fn problems(&self) -> Vec<Problem> {
        setting::count("rounds", &self.rounds, 100_000).into_iter().collect()
    }

    fn probability(decision: f64) -> Option<f64> {
        Some(platt::logistic(decision))
    }
}

impl Tunable for SparseLogistic {
    fn axes(&mut self, visit: &mut dyn FnMut(&'static str, &mut dyn Axis)) {
        visit("rounds", &mut self.rounds);
    }
}
