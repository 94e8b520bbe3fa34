//! This module holds the fixed bounds of blocks of permutations.

use orchestrator_learn::learner::Cost;
use serde::{Deserialize, Serialize};
use std::ops::Range;

/// Each divides the one before, so that the blocks of different models nest.
const SIZES: [usize; 7] = [1000, 500, 100, 50, 25, 5, 1];
/// A block is larger than this only to repay the work that its labellings share.
const USUAL: usize = 100;
/// Blocks of up to that size also end here, so that a short trial run does not pay for a hundred permutations.
const EARLY_ENDS: [usize; 2] = [20, 50];
/// A task should not take more seconds than this, where the work can be cut.
pub const LONGEST_TASK: f64 = 0.5;
/// A block grows until the work that its labellings share is at most this part of the rest,
const SHARED_PART: f64 = 0.15;
/// unless that work takes fewer seconds than this,
const NEGLIGIBLE: f64 = 0.01;
/// or the block would take more seconds than this, or its labellings more bytes than this.
const LONGEST_SHARING_TASK: f64 = 10.0;
const MOST_BYTES: u64 = 256 << 20;

/// These are the labellings of one task. The observed one never shares a task with permuted ones.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum LabellingBlock {
    Observed,
    Permuted(Range<usize>),
}

impl LabellingBlock {
    pub fn is_observed(&self) -> bool {
        *self == Self::Observed
    }

    /// Returns the numbers of the permutations, of which 0 is the observed labelling.
    pub fn numbers(&self) -> Range<usize> {
        match self {
            Self::Observed => 0..1,
            Self::Permuted(numbers) => numbers.clone(),
        }
    }
}

/// This is the most permutations that one task takes. They are numbered from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct BlockSize(usize);

impl BlockSize {
    pub const USUAL: Self = Self(USUAL);

    /// Chooses the size for work of this cost, in which each labelling takes so many `bytes`.
    pub fn of(cost: Cost, bytes: u64) -> Self {
        let mut size = 1;
        for larger in SIZES.into_iter().rev().skip(1) {
            let seconds = larger as f64 * cost.each;
            let is_short = larger <= USUAL && seconds <= LONGEST_TASK;
            let repays = cost.shared > NEGLIGIBLE.max(SHARED_PART * size as f64 * cost.each)
                && seconds <= LONGEST_SHARING_TASK.max(cost.shared);
            if !(is_short || repays) || larger as u64 * bytes > MOST_BYTES {
                break;
            }
            size = larger;
        }
        Self(size)
    }

    pub fn size(self) -> usize {
        self.0
    }

    /// Returns the block that holds permutation `number`.
    pub fn around(self, number: usize) -> Range<usize> {
        let before = (number - 1) / self.0 * self.0;
        let early = EARLY_ENDS.into_iter().filter(|_| self.0 <= USUAL);
        let start = early.clone().filter(|&end| end < number).fold(before, usize::max);
        let end = early.filter(|&end| end >= number).fold(before + self.0, usize::min);
        start + 1..end + 1
    }

    /// Returns the blocks that hold the first `permutations`. The last may reach past them.
    pub fn covering(self, permutations: usize) -> impl Iterator<Item = Range<usize>> {
        std::iter::successors(Some(self.around(1)), move |block| Some(self.around(block.end)))
            .take_while(move |block| block.start <= permutations)
    }
}

#[test]
fn blocks_tile_the_permutations_and_nest() {
    for (place, &size) in SIZES.iter().enumerate() {
        assert_eq!(
            BlockSize(size).covering(2000).flatten().collect::<Vec<_>>(),
            (1..=2000).collect::<Vec<_>>()
        );
        for (block, &larger) in itertools::iproduct!(
            BlockSize(size).covering(2000).collect::<Vec<_>>(),
            &SIZES[..place]
        ) {
            assert!(BlockSize(larger).around(block.start).end >= block.end);
        }
    }
}

#[test]
fn a_block_grows_to_repay_its_shared_work_within_its_time_and_memory() {
    let size = |each, shared, bytes| BlockSize::of(Cost { each, shared }, bytes).size();
    assert_eq!([size(1e-5, 0.0, 0), size(0.02, 0.0, 0), size(3.0, 0.0, 0)], [100, 25, 1]);
    assert_eq!([size(1e-4, 0.2, 0), size(0.02, 0.2, 0), size(1.0, 2.0, 0)], [1000, 100, 5]);
    assert_eq!(size(1e-4, 0.2, 1 << 20), 100);
}
