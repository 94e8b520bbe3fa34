//! Who trains and who is tested, under the observed labels and under every permutation of them.
//!
//! For every scheme and labelling:
//! - no subject, and no group, is on both sides of a fit;
//! - an inner fit trains and validates only on its outer split's training subjects;
//! - a subject in neither class is never trained on, and moves no one else's fold;
//! - under the null hypothesis the observed labelling, with its splits, is distributed like any
//!   permuted one.

mod assignment;
mod groups;
mod permutation;
mod splits;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};

use crate::random::Seed;
use crate::subjects::Categories;
pub use permutation::{Labelling, Sampler};
pub use splits::{Split, Splits, Validation};

/// The subjects of an evaluation, ordered by site, and the rule that splits them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Design {
    pub sites: Categories,
    /// `true` for a case; `None` for a subject who is only scored.
    pub classes: Vec<Option<bool>>,
    /// Subjects with one code, such as a family, stay together.
    pub groups: Vec<usize>,
    /// A code for what folds are balanced on besides class and site.
    pub strata: Vec<usize>,
    /// A code for which modalities the subject has. Labels move only among equal codes, since
    /// missingness may track diagnosis.
    pub patterns: Vec<usize>,
    /// Whether folds are balanced on site.
    pub by_site: bool,
    pub scheme: Scheme,
    pub inner: Inner,
    pub new_site: NewSite,
    pub seed: Seed,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Scheme {
    Folds {
        folds: usize,
        repeats: usize,
    },
    /// One split per group. Its tuning leaves out the group's whole inner fold, so that the
    /// splits share their inner fits (Nakano et al. 2020).
    LeaveOneOut,
    MonteCarlo {
        fraction: f64,
        repeats: usize,
    },
    /// For each repeat, each subject's fold; `None` to be trained on in every fold.
    Given(Vec<Vec<Option<usize>>>),
    LeaveSiteOut,
    /// Each site trains a model for all the others.
    Transfer,
    /// One fit on the sites marked in `train`, less a `fraction` of their subjects.
    Holdout {
        train: Vec<bool>,
        fraction: f64,
    },
    /// One fit on everyone, tuned as a split of [`Scheme::LeaveSiteOut`] would be.
    Whole,
}

impl Scheme {
    /// Whether whole sites are held out.
    pub fn crosses_sites(&self) -> bool {
        matches!(self, Self::LeaveSiteOut | Self::Transfer | Self::Holdout { .. } | Self::Whole)
    }
}

/// How a training set is split for tuning.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Inner {
    /// By the other outer folds.
    OtherFolds,
    Folds(usize),
    Sites,
}

/// What a model may learn of a site that training never saw.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum NewSite {
    /// Its subjects' features, and by site the declared share of cases.
    Adapt(Vec<Option<f64>>),
    /// Its subjects' features, and that this many of them are controls, who are then not scored.
    Calibrate(usize),
    Leave,
}

impl Design {
    /// Whether the decision values of an unseen site may be centred on out-of-fold ones: in this
    /// evaluation, or later by the model that is saved from it.
    pub fn centres_sites(&self) -> bool {
        self.scheme == Scheme::Whole
            || match &self.new_site {
                NewSite::Adapt(shares) => shares.iter().any(Option::is_some),
                NewSite::Calibrate(_) => true,
                NewSite::Leave => false,
            }
    }
}
