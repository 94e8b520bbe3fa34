//! Masks.

use std::borrow::Cow;

use crate::{Error, Grid, Image, extremes};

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

    /// The voxels that an image of a mask selects: those that are neither 0 nor missing, apart
    /// from what resampling left in its background.
    pub fn drawn(image: &Image) -> Result<Self, Error> {
        let [low, high] = Self::background(image);
        Self::of(image, |value| (value < low || value > high) && value.is_finite())
    }

    /// The range of the values that stand for 0 in an image of a mask.
    pub fn background(image: &Image) -> [f32; 2] {
        let finite = || image.volume(0).iter().copied().filter(|value| value.is_finite());
        let [least, most] = extremes(image.volume(0), f32::NAN);
        // A spline rings about 0 outside the edge, which itself lies at half the height.
        let negative = || finite().filter(|&value| value < 0.0);
        let ripples = negative().filter(|&value| value > -0.1 * most).count();
        if least > -0.5 * most && 2 * ripples > negative().count() {
            let mut inside: Vec<f32> = finite().filter(|&value| value > most / 2.0).collect();
            let middle = inside.len() / 2;
            let height = *inside.select_nth_unstable_by(middle, f32::total_cmp).1;
            // An atlas that serves as a mask has no one height, and its lowest label is 1.
            let is_level =
                inside.iter().filter(|&&v| (v - height).abs() < 0.1 * height).count() > middle;
            let edge = if is_level { height } else { height.min(1.0) } / 2.0;
            return [f32::NEG_INFINITY, edge];
        }
        let noise = 1e-3 * most.max(-least).min(1.0);
        [-noise, noise]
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
