//! Computes regional homogeneity (Zang et al. 2004), as DPABI does.
//!
//! With k in-mask voxels in the neighbourhood, whose ranks at time t sum to Sₜ, Kendall's
//! W = 12 Σₜ (Sₜ − k(T + 1)/2)² / (k² (T³ − T)). Ties share their mean rank, without a correction.
//! An image's outermost layer is 0. On the surface, a vertex's neighbours are those of its mesh.

use pulp::{Simd, WithSimd};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::ranks::Ranker;
use super::{CleanRun, KeyProblems, Measure, Normalization, VoxelMeasure, VoxelNeeds, Wording};
use crate::bold::{Cleaner, TILE, Unfit, VoxelSeries};
use crate::{Grid, Space};

/// The widest vector holds this many time points.
const LANES: usize = 32;
const NO_VOXEL: u32 = u32::MAX;

/// Gives the regional homogeneity of each voxel or vertex.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Reho {
    /// A neighbourhood has 7, 19 or by default 27 voxels, its centre included. On a mesh, 19 takes
    /// two rings of vertices, and the others take one.
    neighbours: Option<usize>,
}

impl Measure for Reho {
    fn wording(&self) -> Wording {
        let over = self.neighbours.map(|count| format!(" in neighbourhoods of {count}"));
        Wording::cited(
            format!("regional homogeneity [ref]{}", over.unwrap_or_default()),
            "Zang Y, Jiang T, Lu Y, He Y, Tian L (2004). Regional homogeneity approach to fMRI data \
             analysis. NeuroImage 22, 394–400.",
        )
    }

    fn check(&self, problems: &mut KeyProblems) {
        let holds = self.neighbours.is_none_or(|count| [7, 19, 27].contains(&count));
        problems.unless(holds, "neighbours", "`neighbours` must be 7, 19 or 27");
    }
}

impl VoxelMeasure for Reho {
    fn needs(&self) -> VoxelNeeds {
        VoxelNeeds {
            tr: false,
            band: false,
            mesh: true,
            // Smoothing the volumes would inflate the homogeneity.
            smooths_map: true,
            normalization: Normalization::Mean,
            bytes_per_sample: size_of::<i16>(),
        }
    }

    fn compute(&self, run: &CleanRun) -> Result<Vec<Vec<f32>>, Unfit> {
        let (rings, axes_apart) = match self.neighbours {
            Some(7) => (1, 1),
            Some(19) => (2, 2),
            _ => (1, 3),
        };
        let map = match run.series.space() {
            Space::Volume(grid) => {
                let steps = block_steps(grid, axes_apart);
                concordance(run.series, run.cleaner, |offset| {
                    let voxel = grid.voxel(offset);
                    let is_inner =
                        (0..3).all(|axis| (1..grid.shape[axis] - 1).contains(&voxel[axis]));
                    let corner = is_inner.then(|| offset - grid.offset([1, 1, 1]))?;
                    Some(steps.iter().map(move |step| corner + step))
                })
            }
            Space::Surface(members) => {
                let meshes = run.meshes.ok_or(Unfit::Lacks("mesh"))?;
                let neighbours = members.neighbours(meshes, rings, axes_apart);
                concordance(run.series, run.cleaner, |offset| {
                    Some(neighbours.of(offset).iter().map(|&at| at as usize).chain([offset]))
                })
            }
        };
        Ok(vec![map])
    }
}

/// Returns the offsets of a neighbourhood, counted from the corner of its 3 × 3 × 3 block.
fn block_steps(grid: &Grid, axes_apart: usize) -> Vec<usize> {
    (0..27)
        .map(|n| [n % 3, n / 3 % 3, n / 9])
        .filter(|step| step.iter().filter(|&&along| along != 1).count() <= axes_apart)
        .map(|step| grid.offset(step))
        .collect()
}

/// `around` gives the offsets in the neighbourhood of an offset, or `None` where the map is 0.
fn concordance<Offsets: Iterator<Item = usize>>(
    series: &VoxelSeries,
    cleaner: &Cleaner,
    around: impl Fn(usize) -> Option<Offsets>,
) -> Vec<f32> {
    let (offsets, length) = (series.offsets(), cleaner.kept());
    let stride = length.next_multiple_of(LANES);
    let mut ranks = vec![0_i16; offsets.len().next_multiple_of(TILE) * stride];
    let (mut ranker, mut tiles) = (Ranker::new(length), ranks.chunks_exact_mut(TILE * stride));
    series.transform(&cleaner.operator(), &mut |tile| {
        ranker.rank(tile, tiles.next().expect("there is room for every tile"), stride);
    });

    let mut voxel_at = vec![NO_VOXEL; series.space().count()];
    for voxel in (0..offsets.len()).filter(|&voxel| series.has_signal(voxel)) {
        voxel_at[offsets[voxel] as usize] = voxel as u32;
    }
    let cubic = (length as f64).powi(3) - length as f64;
    let mut sums = RankSums {
        ranks: &ranks,
        rows: Vec::new(),
        batch: i16::MAX as usize / length,
        partial: vec![0; stride],
        whole: vec![0.0; stride],
    };
    let (mut values, arch) = (vec![0.0; offsets.len()], pulp::Arch::new());
    for (value, &offset) in values.iter_mut().zip(offsets) {
        let Some(around) = around(offset as usize) else { continue };
        let around = around.map(|offset| voxel_at[offset]);
        sums.rows.clear();
        sums.rows.extend(around.filter(|&at| at != NO_VOXEL).map(|at| at as usize * stride));
        // Ranks are stored doubled, which turns the formula's 12 into 3.
        let squares = f64::from(arch.dispatch(&mut sums));
        *value = (3.0 * squares / (sums.rows.len().pow(2) as f64 * cubic)) as f32;
    }
    series.map(&values)
}

/// This computes Σₜ (Σ ranks)² over the series that start at `rows`.
struct RankSums<'a> {
    ranks: &'a [i16],
    rows: Vec<usize>,
    /// So many ranks can be added in 16 bits, which fit twice as many to a vector as 32.
    batch: usize,
    partial: Vec<i16>,
    /// Sums of a few dozen ranks are exact in single precision.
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
