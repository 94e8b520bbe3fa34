//! Regional homogeneity (Zang et al. 2004), as DPABI computes it.
//!
//! With k in-mask voxels in the neighbourhood, whose ranks at time t sum to Sₜ, Kendall's
//! W = 12 Σₜ (Sₜ − k(T + 1)/2)² / (k² (T³ − T)). Ties share their mean rank, without a correction.
//! The image's outermost layer is 0.

use pulp::{Simd, WithSimd};

use super::ranks::Ranker;
use crate::bold::{Cleaner, TILE, VoxelSeries};

/// Time points in the widest vector.
const LANES: usize = 32;
const NO_VOXEL: u32 = u32::MAX;

/// `neighbours` is 7 (faces), 19 (and edges) or 27 (and corners), the voxel itself included.
pub fn reho(series: &VoxelSeries, cleaner: &Cleaner, neighbours: usize) -> Vec<f32> {
    let (grid, offsets, length) = (series.grid(), series.offsets(), cleaner.kept());
    let stride = length.next_multiple_of(LANES);
    let mut ranks = vec![0_i16; offsets.len().next_multiple_of(TILE) * stride];
    let (mut ranker, mut tiles) = (Ranker::new(length), ranks.chunks_exact_mut(TILE * stride));
    series.transform(&cleaner.operator(), &mut |tile| {
        ranker.rank(tile, tiles.next().expect("there is room for every tile"), stride);
    });

    let mut voxel_at = vec![NO_VOXEL; grid.voxels()];
    for voxel in (0..offsets.len()).filter(|&voxel| series.has_signal(voxel)) {
        voxel_at[offsets[voxel] as usize] = voxel as u32;
    }
    let axes_apart = match neighbours {
        7 => 1,
        19 => 2,
        _ => 3,
    };
    // Counted from the corner of the 3 × 3 × 3 block.
    let steps: Vec<usize> = (0..27)
        .map(|n| [n % 3, n / 3 % 3, n / 9])
        .filter(|step| step.iter().filter(|&&along| along != 1).count() <= axes_apart)
        .map(|step| grid.offset(step))
        .collect();
    let cubic = (length as f64).powi(3) - length as f64;
    let mut sums = RankSums {
        ranks: &ranks,
        rows: Vec::with_capacity(steps.len()),
        batch: i16::MAX as usize / length,
        partial: vec![0; stride],
        whole: vec![0.0; stride],
    };
    let (mut values, arch) = (vec![0.0; offsets.len()], pulp::Arch::new());
    for (value, &offset) in values.iter_mut().zip(offsets) {
        let voxel = grid.voxel(offset as usize);
        if (0..3).any(|axis| voxel[axis] == 0 || voxel[axis] + 1 == grid.shape[axis]) {
            continue;
        }
        let corner = offset as usize - grid.offset([1, 1, 1]);
        let around = steps.iter().map(|step| voxel_at[corner + step]);
        sums.rows.clear();
        sums.rows.extend(around.filter(|&at| at != NO_VOXEL).map(|at| at as usize * stride));
        // Ranks are stored doubled, which turns the formula's 12 into 3.
        let squares = f64::from(arch.dispatch(&mut sums));
        *value = (3.0 * squares / (sums.rows.len().pow(2) as f64 * cubic)) as f32;
    }
    series.map(&values)
}

/// Σₜ (Σ ranks)² over the series that start at `rows`.
struct RankSums<'a> {
    ranks: &'a [i16],
    rows: Vec<usize>,
    /// So many ranks can be added in 16 bits, which fit twice as many to a vector as 32.
    batch: usize,
    partial: Vec<i16>,
    /// Sums of up to 27 ranks are exact in single precision.
    whole: Vec<f32>,
}

impl WithSimd for &mut RankSums<'_> {
    type Output = f32;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> f32 {
        // Two's complement adds alike with a sign and without.
        let ranks: &[u16] = bytemuck::cast_slice(self.ranks);
        self.whole.fill(0.0);
        for rows in self.rows.chunks(self.batch) {
            let partial = S::as_mut_simd_u16s(bytemuck::cast_slice_mut(&mut self.partial)).0;
            for (start, partial) in (0..).step_by(S::U16_LANES).zip(partial) {
                let mut sum = simd.splat_u16s(0);
                for row in rows {
                    let ranks = S::as_simd_u16s(&ranks[row + start..][..S::U16_LANES]).0;
                    sum = simd.add_u16s(sum, ranks[0]);
                }
                *partial = sum;
            }
            for (whole, &partial) in self.whole.iter_mut().zip(&self.partial) {
                *whole += f32::from(partial);
            }
        }
        let mut squares = simd.splat_f32s(0.0);
        for &sum in S::as_simd_f32s(&self.whole).0 {
            squares = simd.mul_add_e_f32s(sum, sum, squares);
        }
        simd.reduce_sum_f32s(squares)
    }
}
