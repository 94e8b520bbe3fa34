//! An image in memory.

use crate::Grid;

/// One or more volumes on a grid.
#[derive(Clone, Debug, PartialEq)]
pub struct Image {
    pub grid: Grid,
    /// Volume after volume, each with its first axis fastest.
    pub values: Vec<f32>,
    /// Seconds between volumes.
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
