//! This module holds the folds of a block of labellings, as tasks pass them on.

use bytes::Bytes;
use orchestrator_learn::cv::FoldResult;
use orchestrator_task::Failure;
use serde::{Deserialize, Serialize};

use orchestrator_task::kind::{decode, encode};

pub const FOLDS: &str = "folds";

/// Each labelling is encoded alone, since a reader may want only some.
#[derive(Serialize, Deserialize)]
struct EncodedFolds {
    first_labelling: usize,
    first_split: usize,
    labellings: Vec<Bytes>,
}

/// These are one model's parts of a block, in the order of their splits and candidates.
pub struct FoldBlocks(Vec<EncodedFolds>);

impl FoldBlocks {
    pub fn write(
        first_labelling: usize,
        first_split: usize,
        labellings: &[Vec<FoldResult>],
    ) -> Bytes {
        encode(&EncodedFolds {
            first_labelling,
            first_split,
            labellings: labellings.iter().map(encode).collect(),
        })
    }

    pub fn open(parts: &[Bytes]) -> Result<Self, Failure> {
        parts.iter().map(|part| decode(part)).collect::<Result<_, _>>().map(Self)
    }

    /// Returns a labelling's result for each outer split.
    pub fn folds(&self, labelling: usize) -> Result<Vec<FoldResult>, Failure> {
        let mut merged: Vec<FoldResult> = Vec::new();
        for part in &self.0 {
            let folds: Vec<FoldResult> =
                decode(&part.labellings[labelling - part.first_labelling])?;
            for (split, fold) in (part.first_split..).zip(folds) {
                match merged.get_mut(split) {
                    Some(earlier) => *earlier = std::mem::take(earlier).best(fold),
                    None => merged.push(fold),
                }
            }
        }
        Ok(merged)
    }
}
