//! Computes seed connectivity by the first eigenvariate, as SPM's `spm_regions` defines it.
//!
//! With the seed's k cleaned series as U S Vᵀ, the eigenvariate is u₁s₁/√k, signed so that Σv₁ > 0.
//! Each voxel's value is its cleaned series' regression coefficient on it.

use faer::{Mat, Side};
use ndarray::{Array1, Array2, Axis};
use orchestrator_tables::counted;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    CleanRun, KeyProblems, Measure, Normalization, Seed, VoxelMeasure, VoxelNeeds, Wording,
    weighted_mean,
};
use crate::bold::{Operator, Unfit};

/// Gives each voxel's regression on a seed's first eigenvariate.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SeedConnectivity {
    seeds: Vec<Seed>,
    /// Averages the seeds' maps, which otherwise stand side by side.
    #[serde(default)]
    average: bool,
}

impl Measure for SeedConnectivity {
    fn wording(&self) -> Wording {
        let seeds = counted(self.seeds.len(), "seed");
        let mean = if self.average && self.seeds.len() > 1 { "mean " } else { "" };
        Wording::uncited(format!(
            "the {mean}connectivity with {seeds}, as the regression on a seed's first eigenvariate"
        ))
    }

    fn check(&self, problems: &mut KeyProblems) {
        let message = "name at least one seed, such as { image = \"aal.nii.gz\", regions = 71 }";
        problems.unless(!self.seeds.is_empty(), "seeds", message);
        for seed in &self.seeds {
            let is_single = seed.regions.is_none() || seed.threshold.is_none();
            problems.unless(is_single, "seeds", "a seed takes either `regions` or `threshold`");
            let is_number = seed.threshold.is_none_or(f64::is_finite);
            problems.unless(is_number, "seeds", "a seed's `threshold` must be a number");
        }
    }
}

impl VoxelMeasure for SeedConnectivity {
    fn needs(&self) -> VoxelNeeds {
        VoxelNeeds {
            tr: false,
            band: false,
            mesh: false,
            smooths_map: false,
            normalization: Normalization::None,
            bytes_per_sample: 0,
        }
    }

    fn take_seeds(&mut self) -> Vec<Seed> {
        std::mem::take(&mut self.seeds)
    }

    fn compute(&self, run: &CleanRun) -> Result<Vec<Vec<f32>>, Unfit> {
        let maps = seed_maps(run)?;
        Ok(if self.average { vec![weighted_mean(&maps, &vec![1.0; maps.len()])] } else { maps })
    }
}

fn seed_maps(run: &CleanRun) -> Result<Vec<Vec<f32>>, Unfit> {
    let CleanRun { series, cleaner, seeds, .. } = run;
    let mut regressions = Array2::zeros((seeds.len(), cleaner.kept()));
    for (index, seed) in seeds.iter().enumerate() {
        let inside = seed.on(series.space());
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
