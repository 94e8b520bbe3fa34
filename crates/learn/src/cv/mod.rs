//! This module runs nested cross-validation, in which everything that learns or is chosen is redone
//! in each training set.
//!
//! [`NestedCv::run`] searches a [`SearchSpace`] in the inner loop of each outer split, fits the best
//! [`Candidate`] on that split's training subjects, and gives a [`FoldResult`]. [`FusedCv`] makes a
//! late fusion's result from those of its members.

mod bayes;
mod choices;
mod fold_fitter;
mod inner;
mod prepared;
mod search;
mod search_space;
mod strategy;
#[cfg(test)]
mod tests;

use std::cell::OnceCell;

use serde::{Deserialize, Serialize};

use crate::fusion::{Combiner, LateFusion};
use crate::learner::ResponseBlock;
use crate::objective::{Calibration, CalibrationParts, TIE, Threshold, gain};
use crate::split::{Split, Splits};
use crate::subjects::Categories;
use crate::target::{Decisions, Label, Target};
pub use choices::Choice;
pub use prepared::{
    FeatureSupply, InputForm, LARGEST_SHARED_FEATURES, Prepared, shared_prefix, side_by_side,
};
pub use search::{NestedCv, Shard};
pub use search_space::{Candidate, Grid, Mix, Preparation, SearchMethod, SearchSpace};
pub use strategy::Strategy;

/// These are the labels of all subjects, under each of the labellings that are fitted together.
///
/// The observed labelling stands alone, so a step that reads it can be fitted once and shared.
pub struct Labellings {
    all: Vec<Vec<Label>>,
    is_observed: bool,
    /// The first fit makes these.
    responses: OnceCell<ResponseBlock>,
}

impl Labellings {
    pub fn observed(labels: Vec<Label>) -> Self {
        Self { is_observed: true, ..Self::permuted(vec![labels]) }
    }

    pub fn permuted(all: Vec<Vec<Label>>) -> Self {
        Self { all, is_observed: false, responses: OnceCell::new() }
    }

    fn responses(&self, target: Target) -> &ResponseBlock {
        self.responses.get_or_init(|| ResponseBlock::of(target, &self.all))
    }

    fn only(&self, labelling: usize) -> Self {
        Self { is_observed: self.is_observed, ..Self::permuted(vec![self.all[labelling].clone()]) }
    }
}

/// This is what one outer split found under one labelling. Its values have the threshold taken off.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct FoldResult {
    /// These belong to the subjects of [`Splits::tested`].
    pub held: Decisions,
    /// These belong to the subjects of [`Splits::validated`], and are kept only for a fusion.
    pub validation: Decisions<f32>,
    /// This is the merit in the inner loop, if there was one and its score was defined.
    pub merit: Option<f64>,
    /// This is true if another candidate scored as well.
    pub tied: bool,
    pub unconverged: u32,
    /// Only the observed labelling keeps this, and only where a model could be fitted.
    pub tuning: Option<Box<Tuning>>,
}

impl FoldResult {
    /// Merges the results of one split over two stretches of candidates into what a single search
    /// would have found.
    pub fn best(self, later: Self) -> Self {
        let unconverged = self.unconverged + later.unconverged;
        let gain = gain(later.merit, self.merit);
        let winner = if gain > TIE { later } else { self };
        Self { tied: winner.tied || gain.abs() <= TIE, unconverged, ..winner }
    }

    /// Returns the observed result of a late fusion, with the same weights on other values of its
    /// `members`.
    pub fn combining(&self, members: &[&Decisions]) -> Self {
        let held = match self.tuning.as_deref() {
            Some(Tuning { chosen: Chosen::Combiner(combiner), .. }) => combiner.decide(members),
            _ => unreachable!("a fusion keeps its observed weights"),
        };
        Self { held, tuning: self.tuning.clone(), ..Self::default() }
    }
}

/// This is all that the inner loop of one outer split decided.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tuning {
    pub chosen: Chosen,
    pub calibration: Calibration,
    pub choices: Vec<Choice>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Chosen {
    Candidate {
        candidate: Candidate,
        /// Each branch's kernel was multiplied by its entry here.
        mix: Vec<f64>,
    },
    Combiner(Combiner),
}

/// This is a late fusion under nested cross-validation. Its fields are those of [`NestedCv`].
pub struct FusedCv<'a> {
    pub fusion: &'a LateFusion,
    pub sites: &'a Categories,
    pub observed: bool,
    pub fused: bool,
}

impl FusedCv<'_> {
    /// Combines the `members`' results for one split, which must carry their out-of-fold values.
    pub fn run(
        &self,
        splits: &Splits,
        split: &Split,
        labels: &[Label],
        members: &[&FoldResult],
    ) -> FoldResult {
        let scorer = self.fusion.objective.scorer(splits.validated(split), labels, self.sites);
        let inner: Vec<_> =
            members.iter().map(|member| (&member.validation, member.merit)).collect();
        let (combiner, values) = self.fusion.fit(&scorer, &inner, self.observed || self.fused);
        let mut fold = FoldResult {
            held: combiner.decide(&members.iter().map(|member| &member.held).collect::<Vec<_>>()),
            unconverged: members.iter().map(|member| member.unconverged).sum(),
            ..FoldResult::default()
        };
        let Some(mut values) = values else { return fold };
        fold.merit = scorer.merit(&values, Threshold::None);
        if self.fused {
            fold.validation = values.map(|value| value as f32);
        }
        if self.observed {
            let parameter = format!("{}.weight", self.fusion.rule.kind());
            let choice = |(member, weight)| Choice::plain(Some(member), &parameter, weight);
            let parts = CalibrationParts { probabilities: true, centring: true };
            fold.tuning = Some(Box::new(Tuning {
                choices: combiner.weights.iter().enumerate().map(choice).collect(),
                calibration: scorer.calibrate(&mut values, Threshold::None, parts),
                chosen: Chosen::Combiner(combiner),
            }));
        }
        fold
    }
}
