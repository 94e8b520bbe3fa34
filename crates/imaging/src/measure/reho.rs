//! Regional homogeneity (Zang et al. 2004), as DPABI computes it.
//!
//! With k in-mask voxels in the neighbourhood, whose ranks at time t sum to Sₜ, Kendall's
//! W = 12 Σₜ (Sₜ − k(T + 1)/2)² / (k² (T³ − T)). Ties share their mean rank, without a correction.
//! The image's outermost layer is 0.

use super::ranks::Ranker;
use crate::bold::{Cleaner, TILE, VoxelSeries};
use crate::simd::vectorised;

/// Time points summed at once, in vector registers.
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
    let (blocks, _) = ranks.as_chunks::<LANES>();
    let per_voxel = stride / LANES;
    // So many ranks can be added in 16 bits, which fit twice as many to a vector as 32.
    let batch = i16::MAX as usize / length;
    let cubic = (length as f64).powi(3) - length as f64;
    let mut values = vec![0.0; offsets.len()];
    let mut rows = Vec::with_capacity(steps.len());
    vectorised(
        #[inline(always)]
        || {
            for (value, &offset) in values.iter_mut().zip(offsets) {
                let voxel = grid.voxel(offset as usize);
                if (0..3).any(|axis| voxel[axis] == 0 || voxel[axis] + 1 == grid.shape[axis]) {
                    continue;
                }
                let corner = offset as usize - grid.offset([1, 1, 1]);
                rows.clear();
                for step in &steps {
                    if voxel_at[corner + step] != NO_VOXEL {
                        rows.push(voxel_at[corner + step] as usize * per_voxel);
                    }
                }
                // Ranks are stored doubled, which turns the formula's 12 into 3.
                let squares = squared_sums(blocks, &rows, per_voxel, batch);
                *value = (3.0 * squares / (rows.len().pow(2) as f64 * cubic)) as f32;
            }
        },
    );
    series.map(&values)
}

/// Σₜ (Σ ranks)² over the series that start at `rows` and are `length` blocks long.
#[inline(always)]
fn squared_sums(blocks: &[[i16; LANES]], rows: &[usize], length: usize, batch: usize) -> f64 {
    let mut squares = [0.0_f32; LANES];
    for block in 0..length {
        let mut sums = [0_i32; LANES];
        for rows in rows.chunks(batch) {
            let mut partial = [0_i16; LANES];
            for row in rows {
                let ranks = &blocks[row + block];
                for lane in 0..LANES {
                    partial[lane] += ranks[lane];
                }
            }
            for lane in 0..LANES {
                sums[lane] += i32::from(partial[lane]);
            }
        }
        for lane in 0..LANES {
            squares[lane] += sums[lane] as f32 * sums[lane] as f32;
        }
    }
    let (quarters, _) = squares.as_chunks::<8>();
    (0..8)
        .map(|at| f64::from(quarters[0][at] + quarters[1][at] + quarters[2][at] + quarters[3][at]))
        .sum()
}
