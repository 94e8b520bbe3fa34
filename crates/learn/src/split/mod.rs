//! This module decides who trains and who is tested, under the observed labels and under every
//! permutation of them.
//!
//! A splitter knows each subject's stratum, but never the response, and a permutation is a map of
//! indices. These guarantees hold for every splitter and permutation:
//! - no subject, and no group, is on both sides of a fit;
//! - an inner fit trains and validates only on its outer split's training subjects;
//! - a subject without a stratum is never trained on, and moves no one else's fold;
//! - under the null hypothesis the observed labelling, with its splits, is distributed like any
//!   permuted one.

mod assignment;
mod bins;
mod groups;
mod permutation;
mod splits;
mod subsample;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};

use crate::random::Seed;
use crate::subjects::Categories;
pub use bins::rank_bins;
pub use permutation::{Permutation, Sampler};
pub use splits::{Split, Splits, Validation};
pub use subsample::{Subsample, TrainingSize};

/// These are the subjects of an evaluation, ordered by site, and the rule that splits them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Design {
    pub sites: Categories,
    /// Folds are balanced on this code, which moves with the response under a permutation. A
    /// subject without one is only scored.
    pub strata: Vec<Option<usize>>,
    pub reference: ReferenceGroup,
    /// Subjects with one code, such as a family, stay together.
    pub groups: Vec<usize>,
    /// Folds are balanced on this code too, but responses move only among equal codes.
    pub blocks: Vec<usize>,
    /// This is a code for which modalities the subject has. Labels move only among equal codes,
    /// since missingness may track diagnosis.
    pub patterns: Vec<usize>,
    /// This says whether folds are balanced on site.
    pub by_site: bool,
    pub scheme: Splitter,
    pub inner: InnerSplitter,
    pub new_site: UnseenSitePolicy,
    /// For a point of a learning curve, this thins every training set.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub subsample: Option<Subsample>,
    pub seed: Seed,
}

/// These are the subjects whom `on = "controls"` means, and who may calibrate an unseen site.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReferenceGroup {
    pub members: Vec<bool>,
    /// Membership moves under a permutation only if it derives from the response.
    pub follows_target: bool,
}

impl ReferenceGroup {
    /// Returns whether `subject` is a member while it has the response of `donor`.
    pub fn holds(&self, subject: usize, donor: usize) -> bool {
        self.members[if self.follows_target { donor } else { subject }]
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Splitter {
    Folds {
        folds: usize,
        repeats: usize,
    },
    /// There is one split for each group. Its tuning leaves out the group's whole inner fold, so
    /// that the splits share their inner fits (Nakano et al. 2020).
    LeaveOneOut,
    MonteCarlo {
        fraction: f64,
        repeats: usize,
    },
    /// For each repeat, this holds each subject's fold. A subject without one trains in every fold.
    Given(Vec<Vec<Option<usize>>>),
    LeaveSiteOut,
    /// Each site trains a model for all the others.
    Transfer,
    /// There is one fit, on the sites marked in `train` less a `fraction` of their subjects.
    Holdout {
        train: Vec<bool>,
        fraction: f64,
    },
    /// There is one fit on everyone, tuned as a split of [`Splitter::LeaveSiteOut`] would be.
    Whole,
}

impl Splitter {
    /// Returns whether whole sites are held out.
    pub fn crosses_sites(&self) -> bool {
        matches!(self, Self::LeaveSiteOut | Self::Transfer | Self::Holdout { .. } | Self::Whole)
    }
}

/// This says how a training set is split for tuning.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum InnerSplitter {
    /// Each of the other outer folds is an inner fold.
    OtherFolds,
    Folds(usize),
    Sites,
}

/// This says what a model may learn of a site that training never saw.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum UnseenSitePolicy {
    /// Its subjects' features, and by site the declared share of cases.
    Adapt(Vec<Option<f64>>),
    /// Its subjects' features, and that this many of them are controls, who are then not scored.
    Calibrate(usize),
    Leave,
}

impl Design {
    /// Returns stratified k-fold cross-validation of unrelated subjects, tuned on the other folds.
    pub fn k_fold(
        sites: Categories,
        strata: Vec<Option<usize>>,
        reference: ReferenceGroup,
        folds: usize,
    ) -> Self {
        let subjects = strata.len();
        Self {
            sites,
            strata,
            reference,
            groups: (0..subjects).collect(),
            blocks: vec![0; subjects],
            patterns: vec![0; subjects],
            by_site: true,
            scheme: Splitter::Folds { folds, repeats: 1 },
            inner: InnerSplitter::OtherFolds,
            new_site: UnseenSitePolicy::Leave,
            subsample: None,
            seed: Seed(1),
        }
    }

    pub fn subjects(&self) -> usize {
        self.strata.len()
    }

    /// Returns whether the subject has a response, and so can be trained and tested on.
    pub fn is_labelled(&self, subject: usize) -> bool {
        self.strata[subject].is_some()
    }
    /// Returns whether the decision values of an unseen site may be centred on out-of-fold ones: in
    /// this evaluation, or later by the model that is saved from it.
    pub fn centres_sites(&self) -> bool {
        self.scheme == Splitter::Whole
            || match &self.new_site {
                UnseenSitePolicy::Adapt(shares) => shares.iter().any(Option::is_some),
                UnseenSitePolicy::Calibrate(_) => true,
                UnseenSitePolicy::Leave => false,
            }
    }
}
