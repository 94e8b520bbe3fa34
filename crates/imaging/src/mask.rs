//! Selects some of an image's voxels or vertices.

use std::borrow::Cow;

use crate::{BrainMap, Error, Space, extremes};

/// A mask holds at least one voxel or vertex.
#[derive(Clone, Debug, PartialEq)]
pub struct Mask {
    space: Space,
    inside: Vec<bool>,
    count: usize,
}

impl Mask {
    /// `inside` has a flag for each voxel or vertex.
    pub fn new(space: Space, inside: Vec<bool>) -> Result<Self, Error> {
        assert_eq!(inside.len(), space.count());
        match inside.iter().filter(|&&inside| inside).count() {
            0 => Err(Error::EmptyMask),
            count => Ok(Self { space, inside, count }),
        }
    }

    pub fn whole(space: &Space) -> Self {
        Self { space: space.clone(), inside: vec![true; space.count()], count: space.count() }
    }

    /// Selects the values that pass `test`.
    pub fn of(image: &BrainMap, test: impl Fn(f32) -> bool) -> Result<Self, Error> {
        Self::new(image.space.clone(), image.values.iter().map(|&value| test(value)).collect())
    }

    /// Selects the values that are neither 0 nor missing.
    pub fn nonzero(image: &BrainMap) -> Result<Self, Error> {
        Self::of(image, |value| value != 0.0 && value.is_finite())
    }

    /// Selects the values that are neither 0 nor missing, apart from what resampling left in the
    /// background.
    pub fn drawn(image: &BrainMap) -> Result<Self, Error> {
        let [low, high] = Self::background(image);
        Self::of(image, |value| (value < low || value > high) && value.is_finite())
    }

    /// Returns the range of the values that stand for 0 in an image of a mask.
    pub fn background(image: &BrainMap) -> [f32; 2] {
        let finite = || image.values.iter().copied().filter(|value| value.is_finite());
        let [least, most] = extremes(&image.values, f32::NAN);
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

    pub fn space(&self) -> &Space {
        &self.space
    }

    pub fn count(&self) -> usize {
        self.count
    }

    /// Returns its volume in mm³, or on the surface its number of vertices.
    pub fn size(&self) -> f64 {
        self.count as f64 * self.space.cell_size()
    }

    /// Returns a flag for each voxel or vertex of `space`, as [`Space::resample`] finds it.
    pub fn on(&self, space: &Space) -> Cow<'_, [bool]> {
        if space.matches(&self.space) {
            Cow::Borrowed(&self.inside)
        } else {
            Cow::Owned(space.resample(&self.space, &self.inside, false))
        }
    }

    /// Returns the offsets in `space` that are inside, in ascending order.
    pub fn offsets_on(&self, space: &Space) -> Vec<u32> {
        (0..).zip(self.on(space).iter()).filter(|(_, inside)| **inside).map(|(at, _)| at).collect()
    }
}

/// Returns the first offset and the length of each run of neighbours among ascending `offsets`.
pub(crate) fn stretches(offsets: &[u32]) -> Vec<(usize, usize)> {
    offsets.chunk_by(|a, b| a + 1 == *b).map(|run| (run[0] as usize, run.len())).collect()
}
