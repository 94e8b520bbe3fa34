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
    let mut ends = [[f32::INFINITY; LANES], [f32::NEG_INFINITY; LANES]];
    let mut add = |values: &[f32]| {
        for (lane, &value) in values.iter().enumerate() {
            let counts = (value != except) & (value.abs() < f32::INFINITY);
            ends[0][lane] = if counts & (value < ends[0][lane]) { value } else { ends[0][lane] };
            ends[1][lane] = if counts & (value > ends[1][lane]) { value } else { ends[1][lane] };
        }
    };
    let (blocks, rest) = map.as_chunks::<LANES>();
    vectorised(
        #[inline(always)]
        || blocks.iter().for_each(|block| add(block)),
    );
    add(rest);
    [
        ends[0].into_iter().fold(f32::INFINITY, f32::min),
        ends[1].into_iter().fold(f32::NEG_INFINITY, f32::max),
    ]
}
