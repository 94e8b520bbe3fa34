//! Holds what an extraction gives, and combines a subject's runs.

use std::mem::take;

use ndarray::Array2;
use orchestrator_imaging::Layout;
use orchestrator_imaging::atlas::Region;
use orchestrator_imaging::bold::Unfit;
use orchestrator_imaging::measure::{AnySeriesMeasure, weighted_mean};
use orchestrator_simd::vectorised;

use super::Quality;
use crate::part::count_missing;

/// This is the outcome of one modality for one subject. It holds no path and no name, so it can be
/// cached.
pub struct Outcome {
    /// An error says why the subject is excluded.
    pub features: Result<Features, String>,
    pub quality: Quality,
}

pub struct Features {
    /// A missing value is NaN.
    pub values: Vec<f32>,
    pub layout: Layout,
    /// The share to hold against `max_missing`. Covariances have no NaN, but still a share.
    pub missing: f64,
}

/// This is the outcome of one modality for one run.
pub(super) struct RunOutcome {
    pub measured: Result<Measured, String>,
    pub quality: Quality,
}

pub(super) struct Measured {
    pub values: Vec<f32>,
    pub layout: Layout,
    /// This is the share of voxels or regions that have a signal.
    coverage: f64,
    /// This is the share of the features that are missing only because they lie outside the brain.
    background: f64,
}

impl Measured {
    pub fn new(mut values: Vec<f32>, layout: Layout) -> Self {
        vectorised(
            #[inline(always)]
            || {
                for value in &mut values {
                    *value = if value.is_finite() { *value } else { f32::NAN };
                }
            },
        );
        let coverage = match (layout.edges(), layout.regions()) {
            (Some(edges), Some(regions)) => {
                let mut seen = vec![0.0; regions.len()];
                for ((i, j), _) in edges.into_iter().zip(&values).filter(|(_, v)| !v.is_nan()) {
                    (seen[i], seen[j]) = (1.0, 1.0);
                }
                seen.iter().sum::<f64>() / regions.len() as f64
            }
            _ => 1.0 - missing_share(&values),
        };
        Self { values, layout, coverage, background: 0.0 }
    }

    pub fn with_coverage(self, coverage: f64) -> Self {
        Self { coverage, ..self }
    }

    pub fn with_background(self, background: f64) -> Self {
        Self { background, coverage: (self.coverage / (1.0 - background)).min(1.0), ..self }
    }

    /// Puts the `values` of so many `maps`, each laid out as this one, side by side.
    pub fn side_by_side(self, values: Vec<f32>, maps: usize) -> Self {
        let layout = match maps {
            1 => self.layout,
            seeds => Layout::Seeds { seeds, each: Box::new(self.layout) },
        };
        Self::new(values, layout).with_background(self.background)
    }

    /// `series` has a column for each region, of which `present` have a signal, and a row for each
    /// of `times`.
    pub fn of_series(
        measure: &AnySeriesMeasure,
        series: Array2<f64>,
        times: &[usize],
        present: usize,
        regions: Vec<Region>,
    ) -> Result<Self, Unfit> {
        let coverage = present as f64 / regions.len() as f64;
        let (values, layout) = (measure.compute(series, times)?, measure.output().layout(regions));
        Ok(Self::new(values, layout).with_coverage(coverage))
    }
}

impl RunOutcome {
    pub fn new(measured: Result<Measured, String>, mut quality: Quality) -> Self {
        let measured = measured.and_then(|measured| {
            quality.set("coverage", measured.coverage);
            if measured.coverage > 0.0 && measured.values.iter().any(|value| !value.is_nan()) {
                return Ok(measured);
            }
            Err("no signal in any voxel or region: are image, mask and atlas in one space?".into())
        });
        Self { measured, quality }
    }

    pub fn disagreement(&self, other: &Self) -> Option<String> {
        self.measured.as_ref().ok()?.layout.disagreement(&other.measured.as_ref().ok()?.layout)
    }

    fn weight(&self) -> f64 {
        self.quality.figures.get("kept_volumes").copied().unwrap_or(1.0)
    }
}

/// Averages the usable runs by their kept volumes. Without one, the first run's reason stands.
pub(super) fn combine(mut runs: Vec<RunOutcome>) -> Outcome {
    let screened = runs.iter_mut().flat_map(|run| take(&mut run.quality.screened)).collect();
    let first_rows = runs.iter_mut().flat_map(|run| take(&mut run.quality.first_rows)).collect();
    let (usable, unusable): (Vec<_>, Vec<_>) =
        runs.into_iter().partition(|run| run.measured.is_ok());
    let described = if usable.is_empty() { &unusable } else { &usable };
    let qualities: Vec<_> = described.iter().map(|run| &run.quality).collect();
    let mut quality = Quality { screened, first_rows, ..Quality::of_runs(&qualities) };
    quality.set("runs", usable.len() as f64);
    let reason = unusable.into_iter().find_map(|run| run.measured.err());
    let weights: Vec<f64> = usable.iter().map(RunOutcome::weight).collect();
    let mut usable = usable.into_iter().filter_map(|run| run.measured.ok());
    let Some(Measured { mut values, layout, background, .. }) = usable.next() else {
        return Outcome { features: Err(reason.unwrap_or_else(|| "no run".to_owned())), quality };
    };
    if let Some(reason) = reason {
        let cause = reason.split(": ").next().unwrap_or_default();
        quality.warn(format!("a run is left out, and the others are used ({cause})"));
    }
    if weights.len() > 1 {
        let maps: Vec<Vec<f32>> =
            [values].into_iter().chain(usable.map(|run| run.values)).collect();
        values = weighted_mean(&maps, &weights);
    }
    let mut missing = (missing_share(&values) - background).max(0.0);
    if let Layout::Covariances(regions) = &layout {
        let count = regions.len() as f64;
        let present = quality.figures["coverage"] * count;
        missing = missing.max(1.0 - present * (present - 1.0) / (count * (count - 1.0)));
    }
    Outcome { features: Ok(Features { values, layout, missing }), quality }
}

fn missing_share(values: &[f32]) -> f64 {
    count_missing(values, f32::is_nan) as f64 / values.len() as f64
}
