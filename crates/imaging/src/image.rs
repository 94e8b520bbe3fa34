//! Holds an image in memory.

use orchestrator_simd::vectorised;

use crate::Grid;

/// This is one or more volumes on a grid.
#[derive(Clone, Debug, PartialEq)]
pub struct Image {
    pub grid: Grid,
    /// The values lie volume after volume, each with its first axis fastest.
    pub values: Vec<f32>,
    /// This is the time between volumes, in seconds.
    pub tr: Option<f64>,
}

impl Image {
    /// # Panics
    /// Unless `values` fills a whole number of volumes.
    pub fn new(grid: Grid, values: Vec<f32>) -> Self {
        assert!(!values.is_empty() && values.len().is_multiple_of(grid.voxels()));
        Self { grid, values, tr: None }
    }

    pub fn volumes(&self) -> usize {
        self.values.len() / self.grid.voxels()
    }

    pub fn volume(&self, index: usize) -> &[f32] {
        &self.values[index * self.grid.voxels()..][..self.grid.voxels()]
    }
}

/// Returns the least and the greatest finite value other than `except`.
pub fn extremes(map: &[f32], except: f32) -> [f32; 2] {
    const LANES: usize = 16;
    let (blocks, rest) = map.as_chunks::<LANES>();
    let mut last = [f32::NAN; LANES];
    last[..rest.len()].copy_from_slice(rest);
    let ends = vectorised(
        #[inline(always)]
        move || {
            let (mut least, mut most) = ([f32::INFINITY; LANES], [f32::NEG_INFINITY; LANES]);
            for blocks in [blocks, &[last]] {
                for block in blocks {
                    for (lane, &value) in block.iter().enumerate() {
                        let counts = (value != except) & (value.abs() < f32::INFINITY);
                        let value = if counts { value } else { f32::NAN };
                        least[lane] = if value < least[lane] { value } else { least[lane] };
                        most[lane] = if value > most[lane] { value } else { most[lane] };
                    }
                }
            }
            [least, most]
        },
    );
    [
        ends[0].into_iter().fold(f32::INFINITY, f32::min),
        ends[1].into_iter().fold(f32::NEG_INFINITY, f32::max),
    ]
}

/// Returns those of the `offsets` at which a map is 0, missing, infinite or too small to be normal.
pub fn abnormal(map: &[f32], offsets: &[u32]) -> Vec<u32> {
    const BLOCK: usize = 64;
    let mut found = Vec::new();
    vectorised(
        #[inline(always)]
        || {
            for block in offsets.chunks(BLOCK) {
                // Most blocks are of neighbours that all have values, which a few vectors show.
                let following = &map[block[0] as usize..];
                let mut faults = u32::from(following.len() < block.len());
                for (step, (&offset, value)) in block.iter().zip(following).enumerate() {
                    let is_next = offset == block[0].wrapping_add(step as u32);
                    faults += u32::from(!(is_next & value.is_normal()));
                }
                if faults > 0 {
                    found.extend(block.iter().filter(|&&at| !map[at as usize].is_normal()));
                }
            }
        },
    );
    found
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #[test]
        fn blocks_hide_no_abnormal_value(
            odd in prop::collection::vec((0..200_usize, 0..4_usize), 0..6),
            skipped in prop::collection::vec(0..200_u32, 0..6),
        ) {
            let mut map = [-1.5; 200];
            for (at, kind) in odd {
                map[at] = [0.0, f32::NAN, f32::NEG_INFINITY, 1e-40][kind];
            }
            let mut offsets: Vec<u32> = (0..200).filter(|at| !skipped.contains(at)).collect();
            let found = super::abnormal(&map, &offsets);
            offsets.retain(|&at| !map[at as usize].is_normal());
            prop_assert_eq!(found, offsets);
        }
    }
}
