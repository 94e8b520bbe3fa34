//! States what a measure must provide, and what it is given.

use ndarray::Array2;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Normalization;
use crate::atlas::{Parcels, Region, RegionChoice};
use crate::bold::{Band, Cleaner, Unfit, VoxelSeries};
use crate::surface::Meshes;
use crate::{Layout, Mask};

pub trait Measure {
    fn wording(&self) -> Wording;

    /// Notes what is wrong with the measure's own keys, whatever the data.
    fn check(&self, _problems: &mut KeyProblems) {}
}

pub trait RegionMeasure: Measure {
    fn output(&self) -> Output;

    /// Tells whether the features can rebuild the map, given an atlas with a region for each voxel.
    /// A site then refuses to apply the measure to a raw anatomical scan.
    fn reveals_map(&self) -> bool;

    fn compute(&self, regions: &RegionValues) -> Vec<f32>;
}

pub trait VoxelMeasure: Measure {
    fn needs(&self) -> VoxelNeeds;

    /// Moves the seeds out, since a task's key may hold no path. They return in [`CleanRun::seeds`].
    fn take_seeds(&mut self) -> Vec<Seed> {
        Vec::new()
    }

    /// Returns one map of the run's whole space, or one for each seed.
    fn compute(&self, run: &CleanRun) -> Result<Vec<Vec<f32>>, Unfit>;
}

pub trait SeriesMeasure: Measure {
    fn output(&self) -> Output;

    /// `series` has a column for each region, which is missing throughout if it has no signal.
    /// `times` gives each row's volume in the run.
    fn compute(&self, series: Array2<f64>, times: &[usize]) -> Result<Vec<f32>, Unfit>;
}

/// The report's methods section takes this from `run.json`.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Wording {
    /// For a measure, this is a noun phrase that follows "We measured". It states the settings that
    /// matter, and has `[ref]` where each reference is cited.
    pub text: String,
    pub references: Vec<&'static str>,
}

impl Wording {
    /// Words what is common knowledge.
    pub fn uncited(text: impl Into<String>) -> Self {
        Self { text: text.into(), references: Vec::new() }
    }

    pub fn cited(text: impl Into<String>, reference: &'static str) -> Self {
        Self { text: text.into(), references: vec![reference] }
    }
}

/// This says what the features of a measure of regions stand for, which also sets their cost.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Output {
    Regions,
    Edges,
    /// They become tangent vectors within each fold.
    Covariances,
}

impl Output {
    pub fn layout(self, regions: Vec<Region>) -> Layout {
        match self {
            Self::Regions => Layout::Regions(regions),
            Self::Edges => Layout::Edges(regions),
            Self::Covariances => Layout::Covariances(regions),
        }
    }
}

/// This says what a measure of voxels needs of its run, and what it costs.
#[derive(Clone, Copy, Debug)]
pub struct VoxelNeeds {
    /// The run must have a known repetition time.
    pub tr: bool,
    /// The `[bold.*]` block must have a `band`.
    pub band: bool,
    /// A run on the surface must have a `mesh`.
    pub mesh: bool,
    /// `smooth_fwhm` applies to the finished map, and not to the volumes.
    pub smooths_map: bool,
    /// This applies unless the workflow sets `normalize`.
    pub normalization: Normalization,
    /// It allocates so many bytes for each voxel and volume, beside the series themselves.
    pub bytes_per_sample: usize,
}

/// This holds a map's values by region.
pub struct RegionValues<'a> {
    pub parcels: &'a Parcels,
    pub map: &'a [f32],
    /// A region that the scan missed has no values, whatever smoothing spread into it.
    pub is_seen: &'a [bool],
}

impl RegionValues<'_> {
    /// Yields each region's mean, or NaN if it has no value.
    pub fn means(&self) -> impl Iterator<Item = f64> {
        let mean =
            |(place, &seen)| if seen { self.parcels.mean(place, self.map) } else { f64::NAN };
        self.is_seen.iter().enumerate().map(mean)
    }

    /// Yields each region's finite values.
    pub fn values(&self) -> impl Iterator<Item = Vec<f64>> {
        let values =
            |(place, &seen)| if seen { self.parcels.values(place, self.map) } else { Vec::new() };
        self.is_seen.iter().enumerate().map(values)
    }
}

/// This holds a run's raw series, and the cleaning that a measure applies to them.
pub struct CleanRun<'a> {
    pub series: &'a VoxelSeries,
    pub cleaner: &'a Cleaner,
    /// The `[bold.*]` block filters to this band.
    pub band: Option<Band>,
    pub seeds: &'a [&'a Mask],
    pub meshes: Option<&'a Meshes>,
}

/// A seed is the voxels or vertices of `image` that have one of the labels `regions`, or that reach
/// `threshold`, or else that are above 0.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Seed {
    pub image: String,
    pub regions: Option<RegionChoice>,
    pub threshold: Option<f64>,
    /// Chooses a volume of a probabilistic atlas, or a map of a surface file, counted from 0.
    pub volume: Option<usize>,
}

/// This says what is wrong with one key of a block, and how to mend it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeyProblem {
    pub key: &'static str,
    pub message: String,
}

#[derive(Default)]
pub struct KeyProblems(pub Vec<KeyProblem>);

impl KeyProblems {
    pub fn unless(&mut self, holds: bool, key: &'static str, message: impl Into<String>) {
        if !holds {
            self.0.push(KeyProblem { key, message: message.into() });
        }
    }

    pub fn band(&mut self, band: Option<[f64; 2]>) {
        let holds = band.is_none_or(|[low, high]| low >= 0.0 && low < high && high.is_finite());
        self.unless(holds, "band", "`band` must be [low, high] in Hz, such as [0.01, 0.08]");
    }
}
