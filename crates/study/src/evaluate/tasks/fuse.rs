//! The `fuse` task makes a late fusion of its members' folds, over a block of labellings.

use bytes::Bytes;
use orchestrator_learn::cv::{FoldResult, FusedCv};
use orchestrator_learn::fusion::LateFusion;
use orchestrator_learn::split::{Design, Sampler};
use orchestrator_learn::target::Responses;
use orchestrator_task::Failure;
use orchestrator_task::kind::Kind;
use serde::{Deserialize, Serialize};

use super::folds::FoldBlocks;
use crate::evaluate::blocks::LabellingBlock;

#[derive(Serialize, Deserialize)]
pub struct Fuse {
    pub design: Design,
    pub responses: Responses,
    pub fusion: LateFusion,
    pub labellings: LabellingBlock,
    /// So many of the inputs belong to each member, in order.
    pub parts: Vec<usize>,
    /// This says whether another fusion reads this one.
    pub fused: bool,
}

impl Kind for Fuse {
    const NAME: &'static str = "fuse";
    const VERSION: u32 = 5;
}

impl Fuse {
    pub fn run(&self, mut inputs: &[Bytes]) -> Result<Bytes, Failure> {
        let members = self
            .parts
            .iter()
            .map(|&parts| FoldBlocks::open(inputs.split_off(..parts).unwrap_or_default()));
        let members: Vec<FoldBlocks> = members.collect::<Result<_, _>>()?;
        let cv = FusedCv {
            fusion: &self.fusion,
            sites: &self.design.sites,
            observed: self.labellings.is_observed(),
            fused: self.fused,
        };
        let (numbers, mut fused) = (self.labellings.numbers(), Vec::new());
        Sampler::new(&self.design).each(numbers.clone(), true, |permutation, splits| {
            let labels = self.responses.labels(&self.design.reference, permutation);
            let folds = members.iter().map(|member| member.folds(permutation.number));
            let folds: Vec<Vec<FoldResult>> = folds.collect::<Result<_, _>>()?;
            let of_split = |(place, split)| {
                let members: Vec<&FoldResult> = folds.iter().map(|folds| &folds[place]).collect();
                cv.run(splits, split, &labels, &members)
            };
            fused.push(splits.outer.iter().enumerate().map(of_split).collect());
            Ok::<_, Failure>(())
        })?;
        Ok(FoldBlocks::write(numbers.start, 0, &fused))
    }
}
