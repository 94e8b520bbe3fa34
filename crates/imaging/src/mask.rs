//! Masks.

use std::borrow::Cow;

use crate::{Error, Grid, Image};

/// At least one voxel of a grid.
#[derive(Clone, Debug, PartialEq)]
pub struct Mask {
    grid: Grid,
    inside: Vec<bool>,
    count: usize,
}

impl Mask {
    /// `inside` has a flag for each voxel.
    pub fn new(grid: Grid, inside: Vec<bool>) -> Result<Self, Error> {
        assert_eq!(inside.len(), grid.voxels());
        match inside.iter().filter(|&&inside| inside).count() {
            0 => Err(Error::EmptyMask),
            count => Ok(Self { grid, inside, count }),
        }
    }

    /// The voxels of the first volume whose value passes `test`.
    pub fn of(image: &Image, test: impl Fn(f32) -> bool) -> Result<Self, Error> {
        Self::new(image.grid.clone(), image.volume(0).iter().map(|&value| test(value)).collect())
    }

    /// The voxels that are neither 0 nor missing.
    pub fn nonzero(image: &Image) -> Result<Self, Error> {
        Self::of(image, |value| value != 0.0 && value.is_finite())
    }

    pub fn grid(&self) -> &Grid {
        &self.grid
    }

    pub fn count(&self) -> usize {
        self.count
    }

    /// In mm³.
    pub fn volume(&self) -> f64 {
        self.count as f64 * self.grid.voxel_volume()
    }

    /// For each voxel of `grid`, whether the mask's nearest voxel is inside.
    pub fn on(&self, grid: &Grid) -> Cow<'_, [bool]> {
        if grid.matches(&self.grid) {
            Cow::Borrowed(&self.inside)
        } else {
            Cow::Owned(grid.resample(&self.grid, &self.inside, false))
        }
    }

    /// The offsets of the voxels of `grid` that are inside, ascending.
    pub fn offsets_on(&self, grid: &Grid) -> Vec<u32> {
        (0..).zip(self.on(grid).iter()).filter(|(_, inside)| **inside).map(|(at, _)| at).collect()
    }
}

/// The first offset and the length of each run of neighbours among ascending `offsets`.
pub(crate) fn stretches(offsets: &[u32]) -> Vec<(usize, usize)> {
    offsets.chunk_by(|a, b| a + 1 == *b).map(|run| (run[0] as usize, run.len())).collect()
}
