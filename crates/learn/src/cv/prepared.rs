//! This module holds a learner's input on its way through the steps, and what of that several fits
//! can share.

use std::borrow::Cow;

use ndarray::{Array2, Axis, CowArray, Ix2, concatenate};
use serde::{Deserialize, Serialize};

use crate::gram::Gram;
use crate::learner::Input;
use crate::pipeline::{self, SourceShape};
use crate::source::Source;
use crate::step::{Step, StepError};
use crate::subjects::{Rows, Subjects};
use crate::target::Label;

/// Transformed features of more cells than this (64 MB) are recomputed rather than kept.
pub const LARGEST_SHARED_FEATURES: usize = 8 << 20;

/// This gives the features of each branch, and whatever has been computed from them already.
pub trait FeatureSupply {
    fn source(&self, branch: usize) -> Result<&dyn Source, StepError>;

    /// Returns whether the kernel of any fit without steps is part of one kernel of all subjects.
    fn has_whole_kernel(&self, _branch: usize) -> bool {
        false
    }

    /// Returns the outcome of a [`shared_prefix`] for the fit of this number, if it is at hand.
    fn ready(
        &self,
        _branch: usize,
        _prefix: &[Step],
        _form: InputForm,
        _fit: usize,
        _rows: &Rows,
    ) -> Option<Prepared> {
        None
    }
}

/// A matrix of subjects × features serves every branch, with nothing computed ahead.
impl FeatureSupply for Array2<f64> {
    fn source(&self, _: usize) -> Result<&dyn Source, StepError> {
        Ok(self)
    }
}

/// These are the subjects of one fit, after some or all of the steps.
#[derive(Clone, Debug)]
pub enum Prepared {
    Gram(Gram),
    Features(Array2<f64>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum InputForm {
    Gram,
    Features,
}

impl InputForm {
    /// Estimates the seconds that [`Prepared::of`] takes for so many subjects.
    pub fn cost(self, steps: &[Step], rows: usize, source: SourceShape) -> f64 {
        match self {
            Self::Gram => pipeline::gram_cost(steps, rows, source),
            Self::Features => pipeline::features_cost(steps, rows, source),
        }
    }

    /// Estimates its peak bytes, besides the source.
    pub fn memory(self, steps: &[Step], rows: usize, source: SourceShape) -> u64 {
        match self {
            Self::Gram => pipeline::gram_memory(steps, rows, source),
            Self::Features => pipeline::features_memory(steps, rows, source),
        }
    }
}

/// Returns the steps whose outcome a fit can share among labellings and candidates, and its form.
///
/// `wanted` is what the learner takes. With `observed` there is one labelling, so steps that read
/// it can be shared too.
pub fn shared_prefix(steps: &[Step], wanted: InputForm, observed: bool) -> (&[Step], InputForm) {
    let (head, _) = pipeline::split(steps);
    if wanted == InputForm::Gram && (observed || !pipeline::reads_labels(head)) {
        return (head, InputForm::Gram);
    }
    let blind = steps.iter().take_while(|step| !step.reads_labels()).count();
    (&steps[..blind], InputForm::Features)
}

impl Prepared {
    pub fn of(
        form: InputForm,
        steps: &[Step],
        source: &dyn Source,
        subjects: &Subjects,
        rows: &Rows,
        labels: &[Label],
    ) -> Result<Self, StepError> {
        Ok(match form {
            InputForm::Gram => Self::Gram(pipeline::gram(steps, source, subjects, rows, labels)?),
            InputForm::Features => {
                Self::Features(pipeline::features(steps, source, subjects, rows, labels)?)
            }
        })
    }

    /// Joins branches of one form into one input, whose kernel is the sum of theirs, each multiplied
    /// by its entry of `mix`.
    pub fn join(branches: Vec<Cow<Self>>, mix: &[f64]) -> Self {
        let (mut sum, mut features) = (None::<Gram>, Vec::new());
        for (branch, &weight) in branches.into_iter().zip(mix) {
            let mut add = |gram: Gram| match &mut sum {
                Some(sum) => sum.concatenate(&gram.scaled(weight)),
                None => sum = Some(gram.scaled(weight)),
            };
            match branch {
                Cow::Owned(Self::Gram(gram)) => add(gram),
                Cow::Borrowed(Self::Gram(gram)) => add(gram.clone()),
                Cow::Owned(Self::Features(own)) => features.push((own.into(), weight.sqrt())),
                Cow::Borrowed(Self::Features(own)) => features.push((own.into(), weight.sqrt())),
            }
        }
        sum.map_or_else(|| Self::Features(side_by_side(features)), Self::Gram)
    }

    pub fn input(&self) -> Input<'_> {
        match self {
            Self::Gram(gram) => Input::Gram(gram),
            Self::Features(features) => Input::Features(features.view()),
        }
    }
}

/// Joins the features of one or more branches, each multiplied by its factor, in row order.
pub fn side_by_side(mut branches: Vec<(CowArray<f64, Ix2>, f64)>) -> Array2<f64> {
    for (features, factor) in branches.iter_mut().filter(|(_, factor)| *factor != 1.0) {
        *features *= *factor;
    }
    if branches.len() == 1 {
        return branches.remove(0).0.into_owned();
    }
    let views: Vec<_> = branches.iter().map(|(features, _)| features.view()).collect();
    let joined = concatenate(Axis(1), &views).expect("branches have the same subjects");
    joined.as_standard_layout().into_owned()
}
