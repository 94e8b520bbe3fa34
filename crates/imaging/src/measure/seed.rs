//! Seed connectivity by the first eigenvariate, as SPM's `spm_regions` defines it.
//!
//! With the seed's k cleaned series as U S Vᵀ, the eigenvariate is u₁s₁/√k, signed so that Σv₁ > 0.
//! Each voxel's value is its cleaned series' regression coefficient on it.

use faer::{Mat, Side};
use ndarray::{Array1, Array2, Axis};

use crate::Mask;
use crate::bold::{Cleaner, Operator, Unfit, VoxelSeries};

/// A map for each seed.
pub fn seed_maps(
    series: &VoxelSeries,
    cleaner: &Cleaner,
    seeds: &[&Mask],
) -> Result<Vec<Vec<f32>>, Unfit> {
    let mut regressions = Array2::zeros((seeds.len(), cleaner.kept()));
    for (index, seed) in seeds.iter().enumerate() {
        let inside = seed.on(series.grid());
        let voxels: Vec<usize> = (0..series.offsets().len())
            .filter(|&voxel| inside[series.offsets()[voxel] as usize] && series.has_signal(voxel))
            .collect();
        let signal = eigenvariate(&cleaner.clean(series.columns(&voxels).view()))
            .ok_or(Unfit::SilentSeed(index + 1))?;
        regressions.row_mut(index).assign(&(&signal / signal.dot(&signal)));
    }
    let operator = Operator::product(&[regressions.dot(&cleaner.clean(cleaner.identity().view()))]);
    let mut values = vec![Vec::new(); seeds.len()];
    series.transform(&operator, &mut |tile| {
        values.iter_mut().zip(tile).for_each(|(values, row)| values.extend_from_slice(row));
    });
    Ok(values.iter().map(|values| series.map(values)).collect())
}

fn eigenvariate(seed: &Array2<f64>) -> Option<Array1<f64>> {
    let (volumes, voxels) = seed.dim();
    let by_voxels = voxels < volumes;
    let gram = if by_voxels { seed.t().dot(seed) } else { seed.dot(&seed.t()) };
    let size = gram.nrows();
    let last = size.checked_sub(1)?;
    let eigen =
        Mat::from_fn(size, size, |i, j| gram[[i, j]]).self_adjoint_eigen(Side::Lower).ok()?;
    let largest = Some(eigen.S()[last]).filter(|&value| value > 0.0)?;
    let leading = Array1::from_shape_fn(size, |i| eigen.U()[(i, last)]);
    let scores = if by_voxels { seed.dot(&leading) } else { leading * largest.sqrt() };
    let sign = scores.dot(&seed.sum_axis(Axis(1))).signum();
    Some(scores * (sign / (voxels as f64).sqrt()))
}
