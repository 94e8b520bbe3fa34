//! This module implements Weighted robust distance, WeiRD (Guggenmos, Schmack and Sterzer 2016).
//!
//! With class means `μ₋` and `μ₊`, feature `j` votes `|xⱼ - μ₋ⱼ| - |xⱼ - μ₊ⱼ|`, and the decision is
//! the mean of the votes, each weighted by the size of the feature's two-sample t statistic.

use ndarray::{ArrayView2, Axis as Dimension, s};
use pulp::Simd;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::setting::{Problem, choice, class_sizes};
use super::{Estimator, FittedEstimator, Input, Job, Shape};
use crate::hyper::{Axis, Hyper, Tunable};
use crate::random::Seed;
use crate::simd::{Aligned, add_scaled, dot, exp, padded, with_simd};
use crate::target::{ANY_CLASSES, TargetKind, Targets};
use crate::wording::{self, Wording};

/// So many features are handled at once, so that all labellings find them in the cache.
const TILE: usize = 128;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Weird {
    pub weighting: Hyper<Weighting>,
    pub votes: Hyper<Votes>,
}

/// This says how much a feature's vote counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Weighting {
    /// The weight is `|t|`, with the pooled variance.
    #[default]
    T,
    /// The weight is `exp |t|`.
    Exponential,
    /// The weight is `|μ₊ - μ₋|`, to which the weights of the authors' Python package are
    /// proportional.
    Difference,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Votes {
    #[default]
    Manhattan,
    /// Distances and weights are squared, and the votes are summed rather than averaged.
    Euclidean,
    /// Each vote is ±½, for the nearer class.
    Binary,
}

choice!(Weighting, Votes);

/// These are the class means of each feature, and what its vote is multiplied by.
#[derive(Clone, Debug, PartialEq)]
pub struct Prototypes {
    pub votes: Votes,
    pub controls: Vec<f64>,
    pub cases: Vec<f64>,
    pub weights: Vec<f64>,
}

impl Votes {
    #[inline(always)]
    fn cast(self, value: f64, control: f64, case: f64) -> f64 {
        let (far, near) = ((value - control).abs(), (value - case).abs());
        match self {
            Self::Manhattan => far - near,
            Self::Euclidean => far * far - near * near,
            Self::Binary => {
                (f64::from(u8::from(far > near)) - f64::from(u8::from(far < near))) / 2.0
            }
        }
    }
}

impl Prototypes {
    pub(super) fn decide(&self, subject: impl Iterator<Item = f64>) -> f64 {
        itertools::izip!(subject, &self.controls, &self.cases, &self.weights)
            .map(|(value, &control, &case, weight)| weight * self.votes.cast(value, control, case))
            .sum()
    }

    /// Returns the weights, positive where cases have the higher mean.
    pub(super) fn signed_weights(&self) -> Vec<f64> {
        itertools::izip!(&self.controls, &self.cases, &self.weights)
            .map(|(control, case, weight)| weight.copysign(case - control))
            .collect()
    }
}

/// This holds some features of all subjects, measured from the first subject. Nothing large then
/// cancels, and a constant feature is exactly 0.
struct Tile {
    stride: usize,
    rows: Aligned<f64>,
    /// These sums run over the training subjects.
    sums: Aligned<f64>,
    /// These are the sums of the training subjects' squared deviations from their mean.
    squares: Aligned<f64>,
    controls: Aligned<f64>,
    cases: Aligned<f64>,
    weights: Aligned<f64>,
}

impl Tile {
    #[inline(always)]
    fn new(features: ArrayView2<f64>, train: usize) -> Self {
        let stride = padded(features.ncols());
        let (mut rows, zeros) = (Aligned::zeros(features.nrows() * stride), Aligned::zeros(stride));
        let (mut sums, mut squares) = (zeros.clone(), zeros.clone());
        let origin = features.row(0).to_vec();
        for (subject, row) in rows.chunks_exact_mut(stride).enumerate() {
            features.row(subject).assign_to(&mut row[..origin.len()]);
            row.iter_mut().zip(&origin).for_each(|(value, origin)| *value -= origin);
            if subject < train {
                for (sum, square, value) in itertools::izip!(&mut *sums, &mut *squares, &*row) {
                    (*sum, *square) = (*sum + value, *square + value * value);
                }
            }
        }
        squares
            .iter_mut()
            .zip(&*sums)
            .for_each(|(square, sum)| *square -= sum * sum / train as f64);
        let (controls, cases) = (zeros.clone(), zeros.clone());
        Self { stride, rows, sums, squares, controls, cases, weights: zeros }
    }

    /// Finds the class means and the weights, for a model of `width` features in all.
    #[inline(always)]
    fn learn<S: Simd>(&mut self, simd: S, learner: &Weird, labels: &[bool], width: usize) {
        let [controls, cases] = class_sizes(labels).map(|size| size as f64);
        self.cases.fill(0.0);
        for (row, _) in self.rows.chunks_exact(self.stride).zip(labels).filter(|pair| *pair.1) {
            add_scaled(simd, &mut self.cases, 1.0, row);
        }
        let (balance, freedom) = (controls * cases / (controls + cases), controls + cases - 2.0);
        let (weighting, votes) = (*learner.weighting.get(), *learner.votes.get());
        for (control, case, weight, sum, &total) in itertools::izip!(
            &mut *self.controls,
            &mut *self.cases,
            &mut *self.weights,
            &*self.sums,
            &*self.squares,
        ) {
            (*control, *case) = ((sum - *case) / controls, *case / cases);
            let difference = (*case - *control).abs();
            let between = balance * difference * difference;
            // A feature that splits the classes perfectly gets a large weight, not an infinite one.
            let within = (total - between).max(1e-12 * total).max(f64::MIN_POSITIVE);
            let t = (between * freedom.max(1.0) / within).sqrt();
            let size = match weighting {
                Weighting::T => t,
                Weighting::Exponential => exp(t.min(100.0)),
                Weighting::Difference => difference,
            };
            *weight = if votes == Votes::Euclidean { size * size } else { size / width as f64 };
        }
    }

    #[inline(always)]
    fn add_votes<S: Simd>(&self, simd: S, votes: Votes, train: usize, values: &mut [f64]) {
        let mut cast = Aligned::zeros(self.stride);
        for (row, value) in self.rows.chunks_exact(self.stride).skip(train).zip(values) {
            for (vote, &own, &control, &case) in
                itertools::izip!(&mut *cast, row, &*self.controls, &*self.cases)
            {
                *vote = votes.cast(own, control, case);
            }
            *value += dot(simd, &cast, &self.weights);
        }
    }
}

const REFERENCE: &str = "Guggenmos M, Schmack K, Sterzer P (2016). WeiRD: a fast and performant \
    multivoxel pattern classifier. International Workshop on Pattern Recognition in Neuroimaging, 1–4.";

impl Estimator for Weird {
    const TARGETS: Targets = ANY_CLASSES;
    const NEEDS_FEATURES: bool = true;

    fn shape(&self) -> Shape {
        Shape::Other
    }

    fn wording(&self, _: TargetKind) -> Wording {
        Wording::new("a weighted robust distance classifier").citing(REFERENCE).with([
            format!("{} votes", wording::values(&self.votes)),
            format!("{} weighting", wording::values(&self.weighting)),
        ])
    }

    fn decide(path: &[&Self], input: Input, jobs: &mut [Job], _: Seed) {
        let (features, train) = (input.features(), jobs[0].labels.len());
        with_simd!(|simd| for columns in features.axis_chunks_iter(Dimension(1), TILE) {
            let mut tile = Tile::new(columns, train);
            for job in jobs.iter_mut() {
                for (point, learner) in path.iter().enumerate() {
                    tile.learn(simd, learner, job.labels, features.ncols());
                    tile.add_votes(simd, *learner.votes.get(), train, job.record(point, true));
                }
            }
        });
    }

    fn fit(&self, input: Input, labels: &[bool], _: Seed) -> FittedEstimator {
        let training = input.training(labels.len());
        let (mut controls, mut cases, mut weights) = (Vec::new(), Vec::new(), Vec::new());
        for columns in training.axis_chunks_iter(Dimension(1), TILE) {
            let mut tile = Tile::new(columns, labels.len());
            tile.learn(pulp::Scalar::new(), self, labels, training.ncols());
            let origin = columns.slice(s![0, ..]);
            controls.extend(origin.iter().zip(&*tile.controls).map(|(origin, mean)| origin + mean));
            cases.extend(origin.iter().zip(&*tile.cases).map(|(origin, mean)| origin + mean));
            weights.extend(&tile.weights[..columns.ncols()]);
        }
        FittedEstimator::Weird(Prototypes { votes: *self.votes.get(), controls, cases, weights })
    }

    fn cost(path: &[&Self], _: TargetKind, train: usize, width: usize) -> f64 {
        (path.len() * padded(width)) as f64 * (2.0 + 0.12 * train as f64) * 1e-9
    }

    fn shares_path(&self, _: &Self) -> bool {
        true
    }

    fn problems(&self) -> Vec<Problem> {
        Vec::new()
    }
}

impl Tunable for Weird {
    fn axes(&mut self, visit: &mut dyn FnMut(&'static str, &mut dyn Axis)) {
        visit("weighting", &mut self.weighting);
        visit("votes", &mut self.votes);
    }
}
