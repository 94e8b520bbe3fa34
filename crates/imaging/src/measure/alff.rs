//! Computes ALFF (Zang et al. 2007) and fALFF (Zou et al. 2008), as DPABI does.
//!
//! The unfiltered series of T volumes is detrended and padded with zeros to a power of two, P. With
//! aₖ = 2|FFTₖ|/T, ALFF is the mean of aₖ over the band, and fALFF is the band's share of the sum
//! over k = 1…P/2.

use orchestrator_simd::vectorised;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{CleanRun, KeyProblems, Measure, Normalization, VoxelMeasure, VoxelNeeds, Wording};
use crate::bold::{Band, Operator, Spectrum, TILE, Unfit, detrend};

/// Gives the amplitude of low-frequency fluctuations.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Alff {
    /// The band is in Hz. The default is that of the `[bold.*]` block.
    band: Option<[f64; 2]>,
}

impl Measure for Alff {
    fn wording(&self) -> Wording {
        Wording::cited(
            format!("the amplitude of low-frequency fluctuations [ref]{}", in_band(self.band)),
            "Zang Y-F, He Y, Zhu C-Z, et al. (2007). Altered baseline brain activity in children with \
             ADHD revealed by resting-state functional MRI. Brain and Development 29, 83–91.",
        )
    }

    fn check(&self, problems: &mut KeyProblems) {
        problems.band(self.band);
    }
}

impl VoxelMeasure for Alff {
    fn needs(&self) -> VoxelNeeds {
        needs(self.band, Normalization::Mean)
    }

    fn compute(&self, run: &CleanRun) -> Result<Vec<Vec<f32>>, Unfit> {
        Ok(vec![amplitudes(run, self.band, false)?])
    }
}

/// Gives the band's share of the amplitude at all frequencies.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Falff {
    /// The band is in Hz. The default is that of the `[bold.*]` block.
    band: Option<[f64; 2]>,
}

impl Measure for Falff {
    fn wording(&self) -> Wording {
        Wording::cited(
            format!(
                "the fractional amplitude of low-frequency fluctuations [ref]{}",
                in_band(self.band)
            ),
            "Zou Q-H, Zhu C-Z, Yang Y, et al. (2008). An improved approach to detection of amplitude \
             of low-frequency fluctuation (ALFF) for resting-state fMRI: fractional ALFF. Journal of \
             Neuroscience Methods 172, 137–141.",
        )
    }

    fn check(&self, problems: &mut KeyProblems) {
        problems.band(self.band);
    }
}

impl VoxelMeasure for Falff {
    fn needs(&self) -> VoxelNeeds {
        needs(self.band, Normalization::None)
    }

    fn compute(&self, run: &CleanRun) -> Result<Vec<Vec<f32>>, Unfit> {
        Ok(vec![amplitudes(run, self.band, true)?])
    }
}

fn in_band(band: Option<[f64; 2]>) -> String {
    band.map(|[low, high]| format!(" at {low}–{high} Hz")).unwrap_or_default()
}

fn needs(band: Option<[f64; 2]>, normalization: Normalization) -> VoxelNeeds {
    let band = band.is_none();
    VoxelNeeds {
        tr: true,
        band,
        mesh: false,
        smooths_map: false,
        normalization,
        bytes_per_sample: 0,
    }
}

fn amplitudes(run: &CleanRun, band: Option<[f64; 2]>, fractional: bool) -> Result<Vec<f32>, Unfit> {
    let CleanRun { series, cleaner, .. } = run;
    let own = band.map(|[low, high]| Band { low, high: Some(high) });
    let band = own.or(run.band).ok_or(Unfit::Lacks("band"))?;
    let mut cleaning = cleaner.unfiltered(cleaner.identity().view());
    detrend(&mut cleaning);
    let (volumes, tr) = (cleaning.nrows(), cleaner.tr());
    let band = Spectrum::of_band(volumes, band, tr).ok_or(Unfit::EmptyBand { volumes, tr })?;
    let spectrum = if fractional { Spectrum::whole(volumes) } else { band.clone() };
    let operator =
        Operator::product(&[spectrum.analysis().dot(&cleaning) * (2.0 / volumes as f64)]);
    let bins = band.bins.clone().count() as f32;
    let mut values = Vec::new();
    series.transform(&operator, &mut |coefficients| {
        let (mut inside, mut outside) = ([0.0; TILE], [0.0; TILE]);
        vectorised(
            #[inline(always)]
            || {
                for (bin, [re, im]) in spectrum.bins.clone().zip(coefficients.as_chunks().0) {
                    let sums = if band.bins.contains(&bin) { &mut inside } else { &mut outside };
                    for voxel in 0..TILE {
                        sums[voxel] += (re[voxel] * re[voxel] + im[voxel] * im[voxel]).sqrt();
                    }
                }
            },
        );
        values.extend(inside.iter().zip(outside).map(|(inside, outside)| match inside + outside {
            0.0 => 0.0,
            total => inside / if fractional { total } else { bins },
        }));
    });
    Ok(series.map(&values))
}
