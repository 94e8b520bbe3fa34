//! Holds the time series of a run's in-mask voxels.

use faer::linalg::matmul::matmul;
use faer::{Accum, MatMut, MatRef, Par};
use ndarray::Array2;
use orchestrator_simd::vectorised;

use crate::mask::stretches;
use crate::{Mask, Space};

/// This many voxels are transformed at once. A few hundred volumes of them stay in the processor's
/// cache.
pub(crate) const TILE: usize = 192;

/// Only the in-mask voxels are kept, so a run takes a quarter of its size or less.
pub struct VoxelSeries {
    space: Space,
    offsets: Vec<u32>,
    /// This holds each stretch of neighbours along the first axis, as its first offset and its
    /// length.
    stretches: Vec<(usize, usize)>,
    /// Each volume has its own allocation, so that memory grows only as volumes arrive.
    volumes: Vec<Vec<f32>>,
    /// This holds each voxel's summed distance from its first value, which is 0 if the voxel is
    /// constant, and not finite if it is ever missing.
    travel: Vec<f32>,
}

/// This is a linear map of time series.
pub(crate) enum Operator {
    /// Picks these volumes.
    Rows(Vec<usize>),
    /// Applies these matrices in turn. The first must take a constant series to 0.
    Product(Vec<Array2<f32>>),
}

impl Operator {
    pub fn product(factors: &[Array2<f64>]) -> Self {
        let single = |factor: &Array2<f64>| {
            Array2::from_shape_fn(factor.raw_dim(), |index| factor[index] as f32)
        };
        Self::Product(factors.iter().map(single).collect())
    }
}

impl VoxelSeries {
    pub fn new(space: &Space, mask: &Mask) -> Self {
        let offsets = mask.offsets_on(space);
        Self {
            space: space.clone(),
            stretches: stretches(&offsets),
            volumes: Vec::new(),
            travel: vec![0.0; offsets.len()],
            offsets,
        }
    }

    /// Appends a volume of the whole grid.
    pub fn push(&mut self, volume: &[f32]) {
        let mut inside = Vec::with_capacity(self.offsets.len());
        for &(start, length) in &self.stretches {
            inside.extend_from_slice(&volume[start..start + length]);
        }
        let first = self.volumes.first().unwrap_or(&inside);
        vectorised(
            #[inline(always)]
            || {
                for ((travel, value), first) in self.travel.iter_mut().zip(&inside).zip(first) {
                    *travel += (value - first).abs();
                }
            },
        );
        self.volumes.push(inside);
    }

    /// Takes the voxels at these offsets to have no signal.
    pub fn exclude(&mut self, offsets: &[u32]) {
        for voxel in offsets.iter().filter_map(|offset| self.offsets.binary_search(offset).ok()) {
            self.travel[voxel] = 0.0;
        }
    }

    pub fn space(&self) -> &Space {
        &self.space
    }

    /// Returns where each voxel lies on the grid, ascending.
    pub fn offsets(&self) -> &[u32] {
        &self.offsets
    }

    /// Returns a voxel that is constant, or ever missing, lies outside the field of view.
    pub(crate) fn has_signal(&self, voxel: usize) -> bool {
        self.travel[voxel] > 0.0 && self.travel[voxel].is_finite()
    }

    /// Returns the series of some voxels, as columns.
    pub(crate) fn columns(&self, voxels: &[usize]) -> Array2<f64> {
        let shape = (self.volumes.len(), voxels.len());
        Array2::from_shape_fn(shape, |(t, column)| self.volumes[t][voxels[column]].into())
    }

    /// Returns a value for each voxel as a map of the whole grid, missing where there is no signal.
    pub(crate) fn map(&self, values: &[f32]) -> Vec<f32> {
        let mut map = vec![f32::NAN; self.space.count()];
        for voxel in (0..self.offsets.len()).filter(|&voxel| self.has_signal(voxel)) {
            map[self.offsets[voxel] as usize] = values[voxel];
        }
        map
    }

    /// Passes `each` the transformed series of [`TILE`] voxels at a time, in order, as rows. The
    /// last tile's spare columns hold anything.
    pub(crate) fn transform(&self, operator: &Operator, each: &mut dyn FnMut(&[[f32; TILE]])) {
        let (rows, factors): (Vec<usize>, &[Array2<f32>]) = match operator {
            Operator::Rows(rows) => (rows.clone(), &[]),
            Operator::Product(factors) => ((0..self.volumes.len()).collect(), factors),
        };
        let heights = [rows.len()].into_iter().chain(factors.iter().map(Array2::nrows));
        let mut stages: Vec<_> = heights.map(|height| vec![[0.0; TILE]; height]).collect();
        for start in (0..self.offsets.len()).step_by(TILE) {
            let voxels = start..self.offsets.len().min(start + TILE);
            // Single precision holds the fluctuations only once the baseline is gone.
            let baseline = match operator {
                Operator::Rows(_) => &[0.0; TILE],
                Operator::Product(_) => &self.volumes[rows.len() / 2][voxels.clone()],
            };
            vectorised(
                #[inline(always)]
                || {
                    for (row, &t) in stages[0].iter_mut().zip(&rows) {
                        let values = self.volumes[t][voxels.clone()].iter().zip(baseline);
                        for (cell, (value, base)) in row.iter_mut().zip(values) {
                            *cell = value - base;
                        }
                    }
                },
            );
            for (stage, factor) in factors.iter().enumerate() {
                let (before, after) = stages.split_at_mut(stage + 1);
                let (height, width) = factor.dim();
                let factor = factor.as_slice().expect("`Operator::product` stores by rows");
                matmul(
                    MatMut::from_column_major_slice_mut(after[0].as_flattened_mut(), TILE, height),
                    Accum::Replace,
                    MatRef::from_column_major_slice(before[stage].as_flattened(), TILE, width),
                    MatRef::from_column_major_slice(factor, width, height),
                    1.0,
                    Par::Seq,
                );
            }
            each(&stages[factors.len()]);
        }
    }
}
