//! Steps fitted on a cohort, through which a learner's weights are carried back to the input.

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis, Zip, s};

use super::Frozen;
use super::fitting::{FittedChain, Fitting};
use super::stage::Stage;
use super::tile_stream::TileStream;
use crate::gram::Gram;
use crate::linalg;
use crate::source::Source;
use crate::step::tangent::Tangent;
use crate::step::{Rule, Step, StepError, Tiles};
use crate::subjects::{Rows, Subjects};

/// It keeps no parameter that a pass over the source can give again.
pub struct Trained<'a> {
    tangents: Vec<(usize, Tangent)>,
    course: FittedChain<'a>,
    gram: Option<Gram>,
}

/// What is wanted of a [`Trained`].
#[derive(Default)]
pub struct Needs {
    pub gram: bool,
    /// The Gram matrix after the head of [`super::split`], if it is at hand.
    pub head: Option<Gram>,
    /// Whether [`Trained::freeze`] will be called.
    pub frozen: bool,
}

impl<'a> Trained<'a> {
    pub fn fit(
        steps: &[Step],
        source: &'a dyn Source,
        subjects: &Subjects,
        train: &[usize],
        labels: &[bool],
        needs: Needs,
    ) -> Result<Self, StepError> {
        let rows = Rows { train: train.to_vec(), ..Rows::default() };
        let fitting = Fitting::new(subjects, &rows, labels, needs.frozen)?;
        let (mut course, tangents) = fitting.start(source)?;
        let gram = if needs.gram {
            Some(fitting.gram(steps, &mut course, needs.head)?)
        } else {
            fitting.on_features(steps, &mut course)?;
            None
        };
        Ok(Self { tangents, course, gram })
    }

    /// The training subjects' Gram matrix after the steps, if it was asked for. It is given once.
    pub fn take_gram(&mut self) -> Option<Gram> {
        self.gram.take()
    }

    /// The training subjects' features after the steps.
    pub fn features(&self) -> Array2<f64> {
        self.course.flow.collect()
    }

    /// The number of features after the steps.
    pub fn width(&self) -> usize {
        self.course.flow.width()
    }

    /// Weighted sums of [`Self::features`], one for each row of sums × subjects.
    pub fn combine(&self, weights: ArrayView2<f64>) -> Array2<f64> {
        Pass::over(&self.course.flow, usize::MAX, weights).sums
    }

    /// The weights on the input that act as `weights` on the output do. A step that scales sites
    /// differently counts by the scale that it gives them in common.
    pub fn carry_back(&self, weights: ArrayView1<f64>) -> Carried {
        let flow = &self.course.flow;
        let scales = flow.stages.iter().any(|stage| matches!(stage.fit.rule, Rule::Scaling(_)));
        let nobody = Array2::zeros((0, flow.rows()));
        let gains =
            if scales { Pass::over(flow, usize::MAX, nobody.view()).gains } else { Vec::new() };
        self.through_components(Carried::through(flow, &gains, weights.to_owned()))
    }

    /// [`Self::carry_back`] of the sum of the subjects' centred features with these `coefficients`.
    pub fn carry_back_sum(&self, coefficients: ArrayView1<f64>) -> Carried {
        self.through_components(Carried::of_sum(&self.course.flow, coefficients))
    }

    fn through_components(&self, carried: Carried) -> Carried {
        self.course.ended.iter().rev().fold(carried, |carried, (flow, mixing)| {
            Carried::of_sum(flow, mixing.dot(&carried.weights).view())
        })
    }

    /// Puts a value for each output feature in the place of its input feature, and 0 elsewhere.
    /// `None` after a PCA, whose components have no such place.
    pub fn place(&self, values: ArrayView1<f64>) -> Option<Array1<f64>> {
        let flow = &self.course.flow;
        self.course.ended.is_empty().then(|| back(flow, &[], values.to_owned(), |value, _| value))
    }

    /// The pattern `Cov(x, f) / Var(f)` of the training subjects' `decisions` (Haufe et al. 2014), in
    /// the input's units. `x` is as the steps leave it before any of them drops or mixes features.
    pub fn pattern(&self, decisions: ArrayView1<f64>) -> Array1<f64> {
        let (flow, depth) = self.before_mixing();
        let centred = &decisions - decisions.sum() / decisions.len() as f64;
        let slopes = &centred / centred.dot(&centred).max(f64::MIN_POSITIVE);
        let Pass { sums, gains } = Pass::over(flow, depth, slopes.view().insert_axis(Axis(0)));
        let stages = flow.stages[..depth].iter().zip(&gains);
        let undo = |pattern, (stage, gains): (&Stage, &Vec<f64>)| {
            stage.fit.rule.back(gains, pattern, |value, gain| value / gain)
        };
        stages.fold(sums.remove_axis(Axis(0)), undo)
    }

    /// The [`Self::pattern`] without units: each feature's correlation with the `decisions`, or 0
    /// if either is constant.
    pub fn correlations(&self, decisions: ArrayView1<f64>) -> Array1<f64> {
        let (flow, depth) = self.before_mixing();
        let count = decisions.len() as f64;
        let centred = &decisions - decisions.sum() / count;
        let mut correlations = Array1::zeros(flow.width_after(depth));
        flow.sweep_through(depth, &mut |_, _, _| (), &mut |columns, mut tile| {
            tile -= &(tile.sum_axis(Axis(0)) / count);
            let lengths = (tile.pow2().sum_axis(Axis(0)) * centred.dot(&centred)).sqrt();
            Zip::from(correlations.slice_mut(s![columns]))
                .and(&centred.dot(&tile))
                .and(&lengths)
                .for_each(|r, product, &length| {
                    *r = if length > 0.0 { product / length } else { 0.0 }
                });
        });
        correlations
    }

    /// The first flow, and how many of its stages run before one drops or mixes features.
    fn before_mixing(&self) -> (&TileStream<'a>, usize) {
        let flow = self.course.ended.first().map_or(&self.course.flow, |(flow, _)| flow);
        let selects = |stage: &Stage| matches!(stage.fit.rule, Rule::Selection(_));
        (flow, flow.stages.iter().position(selects).unwrap_or(flow.stages.len()))
    }

    /// About how many numbers [`Self::freeze`] holds.
    pub fn frozen_size(&self, linear: bool) -> usize {
        let tables = |flow: &TileStream| {
            flow.stages.iter().map(Stage::size).sum::<usize>() * flow.input_width()
        };
        let loadings = |(index, (flow, mixing)): (usize, &(TileStream, Array2<f64>))| {
            let folded =
                linear && self.course.ended[index + 1..].iter().all(|later| later.0.folds());
            let folded = folded && self.course.flow.folds();
            tables(flow) + flow.width() * if folded { 1 } else { mixing.ncols() }
        };
        tables(&self.course.flow)
            + self.course.ended.iter().enumerate().map(loadings).sum::<usize>()
    }

    /// The steps with all their parameters. With `weights`, their one output is the weighted sum of
    /// the features, and they keep no more than that needs.
    pub fn freeze(&self, weights: Option<ArrayView1<f64>>) -> Frozen {
        Frozen::new(&self.tangents, &self.course, weights)
    }
}

/// What one sweep through the first stages of a flow gives.
pub(super) struct Pass {
    /// Weighted sums of the subjects' features.
    pub sums: Array2<f64>,
    /// For each stage, the factor by which it multiplies each feature, if it has one.
    gains: Vec<Vec<f64>>,
}

impl Pass {
    /// `weights` is sums × subjects.
    pub fn over(flow: &TileStream, depth: usize, weights: ArrayView2<f64>) -> Self {
        let depth = depth.min(flow.stages.len());
        let mut gains = vec![Vec::new(); depth];
        let mut sums = Array2::zeros((weights.nrows(), flow.width_after(depth)));
        flow.sweep_through(
            depth,
            &mut |stage, parameters, _| {
                gains[stage].extend(flow.stages[stage].fit.rule.gains(parameters))
            },
            &mut |columns, tile| {
                linalg::add_product_to(sums.slice_mut(s![.., columns]), 1.0, weights, tile.view());
            },
        );
        Self { sums, gains }
    }
}

/// A weight for each input feature.
pub struct Carried {
    /// Per unit of the input.
    pub weights: Array1<f64>,
    /// Per unit of the feature as the steps scale it, so that features in different units compare.
    pub scaled: Array1<f64>,
}

impl Carried {
    fn of_sum(flow: &TileStream, coefficients: ArrayView1<f64>) -> Self {
        let centred = &coefficients - coefficients.sum() / coefficients.len() as f64;
        let Pass { sums, gains } =
            Pass::over(flow, usize::MAX, centred.view().insert_axis(Axis(0)));
        Self::through(flow, &gains, sums.remove_axis(Axis(0)))
    }

    fn through(flow: &TileStream, gains: &[Vec<f64>], weights: Array1<f64>) -> Self {
        let times = |weight, gain| weight * gain;
        Self {
            scaled: back(flow, &[], weights.clone(), times),
            weights: back(flow, gains, weights, times),
        }
    }
}

fn back(
    flow: &TileStream,
    gains: &[Vec<f64>],
    values: Array1<f64>,
    by: fn(f64, f64) -> f64,
) -> Array1<f64> {
    flow.stages.iter().enumerate().rev().fold(values, |values, (index, stage)| {
        stage.fit.rule.back(gains.get(index).map_or(&[], Vec::as_slice), values, by)
    })
}
