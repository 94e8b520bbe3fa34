//! Late fusion of members' folds, over a block of labellings.

use std::ops::Range;

use bytes::Bytes;
use orchestrator_learn::cv::{Fold, LateFusion};
use orchestrator_learn::split::{Design, Sampler};
use orchestrator_task::Failure;
use serde::{Deserialize, Serialize};

use super::folds::FoldBlocks;
use orchestrator_task::kind::Kind;

#[derive(Serialize, Deserialize)]
pub struct Fuse {
    pub design: Design,
    pub fusion: LateFusion,
    pub labellings: Range<usize>,
    /// How many of the inputs belong to each member, in order.
    pub parts: Vec<usize>,
    /// Whether another fusion reads this one.
    pub fused: bool,
}

impl Kind for Fuse {
    const NAME: &'static str = "fuse";
    const VERSION: u32 = 2;
}

impl Fuse {
    pub fn run(&self, mut inputs: &[Bytes]) -> Result<Bytes, Failure> {
        let members = self
            .parts
            .iter()
            .map(|&parts| FoldBlocks::open(inputs.split_off(..parts).unwrap_or_default()));
        let members: Vec<FoldBlocks> = members.collect::<Result<_, _>>()?;
        let mut fused = Vec::new();
        Sampler::new(&self.design).each(
            self.labellings.clone(),
            true,
            |number, labels, splits| {
                let folds: Vec<Vec<Fold>> =
                    members.iter().map(|member| member.folds(number)).collect::<Result<_, _>>()?;
                let of_split = |(place, split)| {
                    let members: Vec<&Fold> = folds.iter().map(|folds| &folds[place]).collect();
                    self.fusion.run(
                        splits,
                        split,
                        labels,
                        &self.design.sites.codes,
                        &members,
                        (number == 0, self.fused),
                    )
                };
                fused.push(splits.outer.iter().enumerate().map(of_split).collect());
                Ok::<_, Failure>(())
            },
        )?;
        Ok(FoldBlocks::write(self.labellings.start, 0, &fused))
    }
}
