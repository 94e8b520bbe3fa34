//! ALFF (Zang et al. 2007) and fALFF (Zou et al. 2008), as DPABI computes them.
//!
//! The unfiltered series of T volumes is detrended and padded with zeros to a power of two, P. With
//! aₖ = 2|FFTₖ|/T, ALFF is the mean of aₖ over the band, and fALFF is the band's share of the sum
//! over k = 1…P/2.

use orchestrator_simd::vectorised;

use crate::bold::{Band, Cleaner, Operator, Spectrum, TILE, Unfit, VoxelSeries, detrend};

pub fn alff(series: &VoxelSeries, cleaner: &Cleaner, band: Band) -> Result<Vec<f32>, Unfit> {
    amplitudes(series, cleaner, band, false)
}

pub fn falff(series: &VoxelSeries, cleaner: &Cleaner, band: Band) -> Result<Vec<f32>, Unfit> {
    amplitudes(series, cleaner, band, true)
}

fn amplitudes(
    series: &VoxelSeries,
    cleaner: &Cleaner,
    band: Band,
    fractional: bool,
) -> Result<Vec<f32>, Unfit> {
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
