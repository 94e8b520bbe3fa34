//! The `score` task gives the null scores of a block of permutations.

use std::collections::BTreeMap;
use std::ops::Range;

use bytes::Bytes;
use orchestrator_learn::metrics::{ByRepeat, Scores};
use orchestrator_learn::split::{Design, Sampler, Split, Splitter};
use orchestrator_learn::target::{Responses, is_scored};
use orchestrator_task::Failure;
use orchestrator_task::kind::{Kind, encode};
use serde::{Deserialize, Serialize};

use super::folds::FoldBlocks;

pub const SCORES: &str = "scores";

/// This holds the scores of each pair of sites, by permutation.
pub type NullScores = Vec<Vec<(SitePair, Scores)>>;

/// This is the site that a transferred model comes from, and the site that is tested.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SitePair(pub Option<usize>, pub usize);

impl SitePair {
    pub fn of(design: &Design, split: &Split, subject: usize) -> Self {
        Self(
            (design.scheme == Splitter::Transfer).then_some(split.fold),
            design.sites.codes[subject],
        )
    }
}

#[derive(Serialize, Deserialize)]
pub struct Score {
    pub design: Design,
    pub responses: Responses,
    pub labellings: Range<usize>,
}

impl Kind for Score {
    const NAME: &'static str = "score";
    const VERSION: u32 = 4;
}

impl Score {
    pub fn run(&self, inputs: &[Bytes]) -> Result<Bytes, Failure> {
        let blocks = FoldBlocks::open(inputs)?;
        let mut null = NullScores::new();
        let Responses { target, values: responses } = &self.responses;
        Sampler::new(&self.design).each(
            self.labellings.clone(),
            false,
            |permutation, splits| {
                let folds = blocks.folds(permutation.number)?;
                let mut pairs: BTreeMap<SitePair, ByRepeat> = BTreeMap::new();
                for (split, fold) in splits.outer.iter().zip(&folds) {
                    let (site_of, mut values) = (&self.design.sites.codes, fold.held.by_subject());
                    for site in splits.tested(split).chunk_by(|&a, &b| site_of[a] == site_of[b]) {
                        let scored = |(&subject, values): (&usize, _)| {
                            let response = responses[permutation.donors[subject]]?;
                            is_scored(values).then_some((response, values))
                        };
                        let mut scored = site.iter().zip(&mut values).filter_map(scored).peekable();
                        if scored.peek().is_some() {
                            let pair = SitePair::of(&self.design, split, site[0]);
                            let repeats = pairs.entry(pair).or_default();
                            repeats.entry(split.repeat).or_default().extend(scored);
                        }
                    }
                }
                let score = |(pair, repeats)| (pair, Scores::of(*target, &repeats).leading());
                null.push(pairs.into_iter().map(score).collect());
                Ok::<_, Failure>(())
            },
        )?;
        Ok(encode(&null))
    }
}
