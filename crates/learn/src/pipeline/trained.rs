//! This module holds steps fitted on a cohort, through which a learner's weights are carried back
//! to the input.

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis, Zip, s};

use super::FrozenSteps;
use super::applied::AppliedStep;
use super::chain::{ChainFitter, FittedChain};
use super::tile_stream::TileStream;
use crate::gram::Gram;
use crate::linalg;
use crate::source::Source;
use crate::step::tangent::Tangent;
use crate::step::{Step, StepError, StepRule, Tiles};
use crate::subjects::{Rows, Subjects};
use crate::target::Label;

/// It keeps no parameter that a pass over the source can give again.
pub struct TrainedSteps<'a> {
    tangents: Vec<(usize, Tangent)>,
    chain: FittedChain<'a>,
    gram: Option<Gram>,
}

/// This says what is wanted of a [`TrainedSteps`].
#[derive(Default)]
pub struct Wanted {
    pub gram: bool,
    /// This is the Gram matrix after the head of [`super::split`], if it is at hand.
    pub head: Option<Gram>,
    /// This says whether [`TrainedSteps::freeze`] will be called.
    pub frozen: bool,
}

impl<'a> TrainedSteps<'a> {
    pub fn fit(
        steps: &[Step],
        source: &'a dyn Source,
        subjects: &Subjects,
        train: &[usize],
        labels: &[Label],
        wanted: Wanted,
    ) -> Result<Self, StepError> {
        let rows = Rows { train: train.to_vec(), ..Rows::default() };
        let fitting = ChainFitter::new(subjects, &rows, labels, wanted.frozen)?;
        let (mut chain, tangents) = fitting.start(source)?;
        let gram = if wanted.gram {
            Some(fitting.gram(steps, &mut chain, wanted.head)?)
        } else {
            fitting.on_features(steps, &mut chain)?;
            None
        };
        Ok(Self { tangents, chain, gram })
    }

    /// Returns the training subjects' Gram matrix after the steps, if it was asked for. It is given
    /// once.
    pub fn take_gram(&mut self) -> Option<Gram> {
        self.gram.take()
    }

    /// Returns the training subjects' features after the steps.
    pub fn features(&self) -> Array2<f64> {
        self.chain.stream.collect()
    }

    /// Returns the number of features after the steps.
    pub fn width(&self) -> usize {
        self.chain.stream.width()
    }

    /// Returns Weighted sums of [`Self::features`], one for each row of sums × subjects.
    pub fn combine(&self, weights: ArrayView2<f64>) -> Array2<f64> {
        Pass::over(&self.chain.stream, usize::MAX, weights).sums
    }

    /// Returns the weights on the input that act as `weights` on the output do. A step that scales
    /// sites differently counts by the scale that it gives them in common.
    pub fn carry_back(&self, weights: ArrayView1<f64>) -> Carried {
        let stream = &self.chain.stream;
        let scales = stream
            .applied_steps
            .iter()
            .any(|applied| matches!(applied.fit.rule, StepRule::Scaling(_) | StepRule::Norms(_)));
        let nobody = Array2::zeros((0, stream.rows()));
        let gains =
            if scales { Pass::over(stream, usize::MAX, nobody.view()).gains } else { Vec::new() };
        self.through_components(Carried::through(stream, &gains, weights.to_owned()))
    }

    /// Carries back the sum of the subjects' centred features with these `coefficients`.
    pub fn carry_back_sum(&self, coefficients: ArrayView1<f64>) -> Carried {
        self.through_components(Carried::of_sum(&self.chain.stream, coefficients))
    }

    fn through_components(&self, carried: Carried) -> Carried {
        self.chain.ended.iter().rev().fold(carried, |carried, (stream, mixing)| {
            Carried::of_sum(stream, mixing.dot(&carried.weights).view())
        })
    }

    /// Puts a value for each output feature in the place of its input feature, and 0 elsewhere.
    /// `None` after a PCA, whose components have no such place.
    pub fn place(&self, values: ArrayView1<f64>) -> Option<Array1<f64>> {
        let stream = &self.chain.stream;
        self.chain.ended.is_empty().then(|| back(stream, &[], values.to_owned(), |value, _| value))
    }

    /// Returns the pattern `Cov(x, f) / Var(f)` of the training subjects' `decisions` (Haufe et al.
    /// 2014), in the input's units. `x` is as the steps leave it before any of them drops or mixes
    /// features.
    pub fn pattern(&self, decisions: ArrayView1<f64>) -> Array1<f64> {
        let (stream, depth) = self.before_mixing();
        let centred = &decisions - decisions.sum() / decisions.len() as f64;
        let slopes = &centred / centred.dot(&centred).max(f64::MIN_POSITIVE);
        let Pass { sums, gains } = Pass::over(stream, depth, slopes.view().insert_axis(Axis(0)));
        let applied_steps = stream.applied_steps[..depth].iter().zip(&gains);
        let undo = |pattern, (applied, gains): (&AppliedStep, &Vec<f64>)| {
            applied.fit.rule.back(gains, pattern, |value, gain| value / gain)
        };
        applied_steps.fold(sums.remove_axis(Axis(0)), undo)
    }

    /// Returns the [`Self::pattern`] without units: each feature's correlation with the
    /// `decisions`, or 0 if either is constant.
    pub fn correlations(&self, decisions: ArrayView1<f64>) -> Array1<f64> {
        let (stream, depth) = self.before_mixing();
        let count = decisions.len() as f64;
        let centred = &decisions - decisions.sum() / count;
        let mut correlations = Array1::zeros(stream.width_after(depth));
        stream.sweep_through(depth, &mut |_, _, _| (), &mut |columns, mut tile| {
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

    /// Returns the largest magnitude among the [`Self::correlations`] of each row of `decisions`.
    pub fn largest_correlations(&self, decisions: ArrayView2<f64>) -> Array1<f64> {
        let (stream, depth) = self.before_mixing();
        let count = decisions.ncols() as f64;
        let inverse = |squares: f64| if squares > 0.0 { squares.sqrt().recip() } else { 0.0 };
        let centred = &decisions - (decisions.sum_axis(Axis(1)) / count).insert_axis(Axis(1));
        let mut largest = Array1::<f64>::zeros(decisions.nrows());
        stream.sweep_through(depth, &mut |_, _, _| (), &mut |_, mut tile| {
            tile -= &(tile.sum_axis(Axis(0)) / count);
            let scales = tile.pow2().sum_axis(Axis(0)).mapv(inverse);
            let products = linalg::product(centred.view(), tile.view()) * scales;
            for (largest, row) in largest.iter_mut().zip(products.rows()) {
                *largest = row.fold(*largest, |largest, product| largest.max(product.abs()));
            }
        });
        largest * centred.pow2().sum_axis(Axis(1)).mapv(inverse)
    }

    /// Returns the first stream, and how many of its steps run before one drops or mixes features.
    fn before_mixing(&self) -> (&TileStream<'a>, usize) {
        let stream = self.chain.ended.first().map_or(&self.chain.stream, |(stream, _)| stream);
        let selects = |applied: &AppliedStep| matches!(applied.fit.rule, StepRule::KeptFeatures(_));
        (
            stream,
            stream.applied_steps.iter().position(selects).unwrap_or(stream.applied_steps.len()),
        )
    }

    /// Returns about how many numbers [`Self::freeze`] holds.
    pub fn frozen_size(&self, linear: bool) -> usize {
        let tables = |stream: &TileStream| {
            stream.applied_steps.iter().map(AppliedStep::size).sum::<usize>() * stream.input_width()
        };
        let loadings = |(index, (stream, mixing)): (usize, &(TileStream, Array2<f64>))| {
            let folded =
                linear && self.chain.ended[index + 1..].iter().all(|later| later.0.folds());
            let folded = folded && self.chain.stream.folds();
            tables(stream) + stream.width() * if folded { 1 } else { mixing.ncols() }
        };
        tables(&self.chain.stream)
            + self.chain.ended.iter().enumerate().map(loadings).sum::<usize>()
    }

    /// Returns the steps with all their parameters. With `weights`, their one output is the
    /// weighted sum of the features, and they keep no more than that needs.
    pub fn freeze(&self, weights: Option<ArrayView1<f64>>) -> FrozenSteps {
        FrozenSteps::new(&self.tangents, &self.chain, weights)
    }
}

/// This is what one sweep through the first steps of a stream gives.
pub(super) struct Pass {
    /// These are Weighted sums of the subjects' features.
    pub sums: Array2<f64>,
    /// For each step, this holds the factor by which it multiplies each feature, if it has one.
    gains: Vec<Vec<f64>>,
}

impl Pass {
    /// `weights` is sums × subjects.
    pub fn over(stream: &TileStream, depth: usize, weights: ArrayView2<f64>) -> Self {
        let depth = depth.min(stream.applied_steps.len());
        let mut gains = vec![Vec::new(); depth];
        let mut sums = Array2::zeros((weights.nrows(), stream.width_after(depth)));
        stream.sweep_through(
            depth,
            &mut |applied, parameters, _| {
                gains[applied].extend(stream.applied_steps[applied].fit.rule.gains(parameters))
            },
            &mut |columns, tile| {
                linalg::add_product_to(sums.slice_mut(s![.., columns]), 1.0, weights, tile.view());
            },
        );
        Self { sums, gains }
    }
}

/// This is a weight for each input feature.
pub struct Carried {
    /// These are per unit of the input.
    pub weights: Array1<f64>,
    /// These are per unit of the feature as the steps scale it, so that features in different units
    /// compare.
    pub scaled: Array1<f64>,
}

impl Carried {
    fn of_sum(stream: &TileStream, coefficients: ArrayView1<f64>) -> Self {
        let centred = &coefficients - coefficients.sum() / coefficients.len() as f64;
        let Pass { sums, gains } =
            Pass::over(stream, usize::MAX, centred.view().insert_axis(Axis(0)));
        Self::through(stream, &gains, sums.remove_axis(Axis(0)))
    }

    fn through(stream: &TileStream, gains: &[Vec<f64>], weights: Array1<f64>) -> Self {
        let times = |weight, gain| weight * gain;
        Self {
            scaled: back(stream, &[], weights.clone(), times),
            weights: back(stream, gains, weights, times),
        }
    }
}

fn back(
    stream: &TileStream,
    gains: &[Vec<f64>],
    values: Array1<f64>,
    by: fn(f64, f64) -> f64,
) -> Array1<f64> {
    stream.applied_steps.iter().enumerate().rev().fold(values, |values, (index, applied)| {
        applied.fit.rule.back(gains.get(index).map_or(&[], Vec::as_slice), values, by)
    })
}
