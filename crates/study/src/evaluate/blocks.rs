//! This module holds the fixed bounds of blocks of permutations.

use serde::{Deserialize, Serialize};
use std::ops::Range;

/// Each divides the one before, so that the blocks of different models nest.
const SIZES: [usize; 5] = [100, 50, 25, 5, 1];
/// Blocks also end here, so that a short trial run does not pay for a hundred permutations.
const EARLY_ENDS: [usize; 2] = [20, 50];
/// A task should not take more seconds than this, where the work can be cut.
pub const LONGEST_TASK: f64 = 0.5;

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
    pub const LARGEST: Self = Self(SIZES[0]);

    /// Returns the size for work that takes `seconds` per permutation.
    pub fn of(seconds: f64) -> Self {
        Self(SIZES.into_iter().find(|&size| size as f64 * seconds <= LONGEST_TASK).unwrap_or(1))
    }

    pub fn size(self) -> usize {
        self.0
    }

    /// Returns the block that holds permutation `number`.
    pub fn around(self, number: usize) -> Range<usize> {
        let before = (number - 1) / self.0 * self.0;
        let start = EARLY_ENDS.into_iter().filter(|&end| end < number).fold(before, usize::max);
        let end =
            EARLY_ENDS.into_iter().filter(|&end| end >= number).fold(before + self.0, usize::min);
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
            BlockSize(size).covering(300).flatten().collect::<Vec<_>>(),
            (1..=300).collect::<Vec<_>>()
        );
        for (block, &larger) in
            itertools::iproduct!(BlockSize(size).covering(300).collect::<Vec<_>>(), &SIZES[..place])
        {
            assert!(BlockSize(larger).around(block.start).end >= block.end);
        }
    }
}
