//! The null scores of a block of permutations.

use std::collections::BTreeMap;
use std::ops::Range;

use bytes::Bytes;
use orchestrator_learn::split::{Design, Sampler, Scheme, Split};
use orchestrator_task::Failure;
use orchestrator_task::kind::{Kind, encode};
use serde::{Deserialize, Serialize};

use super::folds::FoldBlocks;
use crate::results::outcome::{ByRepeat, Scores};

pub const SCORES: &str = "scores";

/// By permutation: the balanced accuracy and AUC of each place.
pub type NullScores = Vec<Vec<(Place, Option<f64>, Option<f64>)>>;

/// The site that a transferred model comes from, and the site that is tested.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Place(pub Option<usize>, pub usize);

impl Place {
    pub fn of(design: &Design, split: &Split, subject: usize) -> Self {
        Self((design.scheme == Scheme::Transfer).then_some(split.fold), design.sites.codes[subject])
    }
}

#[derive(Serialize, Deserialize)]
pub struct Score {
    pub design: Design,
    pub labellings: Range<usize>,
}

impl Kind for Score {
    const NAME: &'static str = "score";
    const VERSION: u32 = 1;
}

impl Score {
    pub fn run(&self, inputs: &[Bytes]) -> Result<Bytes, Failure> {
        let blocks = FoldBlocks::open(inputs)?;
        let mut null = NullScores::new();
        Sampler::new(&self.design).each(
            self.labellings.clone(),
            false,
            |number, labels, splits| {
                let mut places: BTreeMap<Place, ByRepeat> = BTreeMap::new();
                for (split, fold) in splits.outer.iter().zip(blocks.folds(number)?) {
                    for (&subject, decision) in splits.judged(split).iter().zip(fold.held) {
                        if self.design.classes[subject].is_some() && !decision.is_nan() {
                            let place =
                                places.entry(Place::of(&self.design, split, subject)).or_default();
                            place
                                .entry(split.repeat)
                                .or_default()
                                .push((labels[subject], decision));
                        }
                    }
                }
                let scores =
                    places.into_iter().map(|(place, repeats)| (place, Scores::of(&repeats)));
                null.push(
                    scores
                        .map(|(place, scores)| (place, scores.balanced_accuracy, scores.auc))
                        .collect(),
                );
                Ok::<_, Failure>(())
            },
        )?;
        Ok(encode(&null))
    }
}
