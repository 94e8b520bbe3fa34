//! This module holds what fitting a step gives, and how that is put to work on subjects.

use std::ops::Range;
use std::rc::Rc;

use ndarray::{Array1, Array2, ArrayView2, ArrayViewMut2, CowArray, Ix2, s};

use super::combat::Harmonisation;
use super::divide::Division;
use super::fill::Filling;
use super::normalize_kernel::Lengths;
use super::normative::{CrossFit, Norms};
use super::rank_sum::KeptFeatures;
use super::regression::{Blocks, Regression};
use super::scaling::Scaling;
use super::{Batch, BatchFeatures, StepError};

pub(crate) struct FittedStep {
    pub rule: StepRule,
    pub parameters: Parameters,
}

/// This is the part of a fitted step that all features share.
#[derive(Clone, Debug, PartialEq)]
pub enum StepRule {
    Fill,
    Regression(Regression),
    Scaling(Scaling),
    Harmonisation(Harmonisation),
    KeptFeatures(KeptFeatures),
    Lengths(Lengths),
    Division(Division),
    Norms(Box<Norms>),
}

type ColumnEstimator = Box<dyn Fn(ArrayView2<f64>) -> Array2<f64>>;

/// This is the part of a fitted step that has a column for each feature.
pub(crate) enum Parameters {
    None,
    /// They are worked out from each tile of the training subjects' features as it passes.
    Estimated(ColumnEstimator),
    Table(Array2<f64>),
    /// These are estimated too, but some training subjects are transformed by fits that lack them.
    CrossFitted(Rc<CrossFit>),
}

impl Parameters {
    pub fn estimated(estimator: impl Fn(ArrayView2<f64>) -> Array2<f64> + 'static) -> Self {
        Self::Estimated(Box::new(estimator))
    }

    /// Returns the parameters of `columns`, in which the training subjects have the values `train`.
    pub fn of(&self, columns: Range<usize>, train: ArrayView2<f64>) -> CowArray<'_, f64, Ix2> {
        match self {
            Self::None => Array2::zeros((0, columns.len())).into(),
            Self::Estimated(estimate) => estimate(train).into(),
            Self::CrossFitted(fit) => fit.parameters(train).into(),
            Self::Table(table) => table.slice(s![.., columns]).into(),
        }
    }
}

/// This is a rule that has been adapted to a batch. Tiles have one row for each of its subjects.
pub(crate) trait Transform {
    /// Returns how many columns are left, at the start of the tile.
    fn apply(
        &self,
        parameters: ArrayView2<f64>,
        columns: Range<usize>,
        tile: ArrayViewMut2<f64>,
    ) -> usize;

    /// Does what remains once unseen sites have been moved onto the training mean.
    fn finish(&self, _parameters: ArrayView2<f64>, _tile: ArrayViewMut2<f64>) {}

    /// Returns the subjects' terms, if it does nothing but subtract them times the parameters.
    fn design(&self) -> Option<&Blocks> {
        None
    }
}

impl FittedStep {
    /// `features` are the batch's, as the steps before this one leave them.
    pub fn adapt(
        &self,
        batch: &Batch,
        features: BatchFeatures,
    ) -> Result<Box<dyn Transform>, StepError> {
        Ok(match &self.rule {
            StepRule::Fill => Box::new(Filling),
            StepRule::Regression(regression) => Box::new(regression.adapt(batch)?),
            StepRule::Scaling(scaling) => Box::new(scaling.adapt(batch)),
            StepRule::Harmonisation(combat) => {
                Box::new(combat.adapt(&self.parameters, batch, features)?)
            }
            StepRule::KeptFeatures(selection) => Box::new(selection.clone()),
            StepRule::Division(division) => Box::new(division.adapt(batch)?),
            StepRule::Norms(norms) => Box::new(norms.adapt(&self.parameters, batch)?),
            StepRule::Lengths(lengths) => Box::new(lengths.adapt(batch, features)),
        })
    }
}

impl StepRule {
    /// Returns the rule and parameters that subtract `centre`.
    pub fn shift(centre: Array1<f64>) -> (Self, Array2<f64>) {
        let (scaling, parameters) = Scaling::shift(centre);
        (Self::Scaling(scaling), parameters)
    }

    /// Returns the number of parameters for each feature.
    pub fn size(&self) -> usize {
        match self {
            Self::Fill => 1,
            Self::Regression(regression) => regression.size(),
            Self::Scaling(scaling) => scaling.size(),
            Self::Harmonisation(combat) => combat.size(),
            Self::Norms(norms) => norms.size(),
            Self::KeptFeatures(_) | Self::Lengths(_) | Self::Division(_) => 0,
        }
    }

    /// Returns whether some subject's features follow from the parameters.
    pub fn discloses(&self) -> bool {
        match self {
            Self::Regression(regression) => regression.discloses,
            Self::Scaling(scaling) => scaling.discloses,
            Self::Harmonisation(combat) => combat.discloses,
            Self::Norms(norms) => norms.discloses,
            Self::Fill | Self::KeptFeatures(_) | Self::Lengths(_) | Self::Division(_) => false,
        }
    }

    /// Returns whether a weighted sum of the step's outputs follows from one of its inputs.
    pub fn folds(&self) -> bool {
        match self {
            Self::Regression(_) | Self::KeptFeatures(_) => true,
            Self::Scaling(scaling) => scaling.is_shared(),
            Self::Fill
            | Self::Harmonisation(_)
            | Self::Lengths(_)
            | Self::Division(_)
            | Self::Norms(_) => false,
        }
    }

    /// Returns the factor by which the step multiplies each feature, or nothing if it has none of
    /// its own.
    pub fn gains(&self, parameters: ArrayView2<f64>) -> Vec<f64> {
        match self {
            Self::Scaling(_) => parameters.row(1).to_vec(),
            Self::Norms(norms) => norms.gains(parameters),
            _ => Vec::new(),
        }
    }

    /// Carries a value for each output back to the inputs, `by` its gain.
    pub fn back(
        &self,
        gains: &[f64],
        mut values: Array1<f64>,
        by: fn(f64, f64) -> f64,
    ) -> Array1<f64> {
        values.iter_mut().zip(gains).for_each(|(value, &gain)| *value = by(*value, gain));
        match self {
            Self::KeptFeatures(KeptFeatures { width, kept }) => {
                let mut all = Array1::zeros(*width);
                kept.iter().zip(values).for_each(|(&feature, value)| all[feature] = value);
                all
            }
            Self::Lengths(lengths) => values.mapv_into(|value| by(value, lengths.typical_factor())),
            Self::Division(division) => {
                values.mapv_into(|value| by(value, division.typical_factor()))
            }
            _ => values,
        }
    }

    /// Returns the number of features that the step makes of `width`.
    pub fn width(&self, width: usize) -> usize {
        if let Self::KeptFeatures(selection) = self { selection.kept.len() } else { width }
    }
}
