//! Holds `[modality.NAME]` for the kinds that come from each subject's images, series or matrices.

use orchestrator_imaging::measure::{
    AnyRegionMeasure, AnySeriesMeasure, AnyVoxelMeasure, Output, Seed,
};
use orchestrator_imaging::{files_of, names_surface};
use serde::Serialize;

use super::{AtlasKeys, BoldMapKeys, MapKeys, Matrix, RegionKeys, Runs, SeriesKeys, Voxels};

/// The first two kinds take a file's values as they are. The others apply a measure.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum ImageModality {
    Voxels(Voxels),
    Matrix(Matrix),
    #[serde(untagged)]
    OfRegions(WithMeasure<RegionKeys, AnyRegionMeasure>),
    #[serde(untagged)]
    OfVoxels(WithMeasure<BoldMapKeys, AnyVoxelMeasure>),
    #[serde(untagged)]
    OfSeries(WithMeasure<SeriesKeys, AnySeriesMeasure>),
}

/// This joins a measure's own keys with those that all measures of its input share.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct WithMeasure<K, M> {
    #[serde(flatten)]
    pub measure: M,
    #[serde(flatten)]
    pub keys: K,
}

impl ImageModality {
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Voxels(_) => "voxels",
            Self::Matrix(_) => "matrix",
            Self::OfRegions(block) => block.measure.kind(),
            Self::OfVoxels(block) => block.measure.kind(),
            Self::OfSeries(block) => block.measure.kind(),
        }
    }

    /// Tells whether its features are covariances, which become tangent vectors within each fold.
    pub fn is_tangent(&self) -> bool {
        match self {
            Self::OfRegions(block) => block.measure.output() == Output::Covariances,
            Self::OfSeries(block) => block.measure.output() == Output::Covariances,
            Self::Voxels(_) | Self::Matrix(_) | Self::OfVoxels(_) => false,
        }
    }

    /// Tells whether its features are the edges between regions.
    pub fn is_network(&self) -> bool {
        match self {
            Self::OfRegions(block) => block.measure.output() != Output::Regions,
            Self::OfSeries(block) => block.measure.output() != Output::Regions,
            Self::Matrix(_) => true,
            Self::Voxels(_) | Self::OfVoxels(_) => false,
        }
    }

    /// Returns the name of its `[bold.*]` block, if it has one.
    pub fn bold(&self) -> Option<&str> {
        match self {
            Self::OfVoxels(block) => Some(&block.keys.bold),
            Self::OfSeries(block) => block.keys.bold.as_deref(),
            Self::Voxels(_) | Self::Matrix(_) | Self::OfRegions(_) => None,
        }
    }

    /// Returns the keys of its map, if it starts from one.
    pub fn map(&self) -> Option<&MapKeys> {
        match self {
            Self::Voxels(keys) => Some(&keys.map),
            Self::OfRegions(block) => Some(&block.keys.map),
            Self::Matrix(_) | Self::OfVoxels(_) | Self::OfSeries(_) => None,
        }
    }

    pub fn atlas(&self) -> Option<&AtlasKeys> {
        match self {
            Self::Voxels(_) => None,
            Self::Matrix(keys) => Some(&keys.atlas),
            Self::OfRegions(block) => Some(&block.keys.atlas),
            Self::OfVoxels(block) => Some(&block.keys.atlas),
            Self::OfSeries(block) => Some(&block.keys.atlas),
        }
    }

    /// Returns the subject's files, unless they are those of a `[bold.*]` block.
    pub fn runs(&self) -> Option<&Runs> {
        match self {
            Self::Matrix(keys) => Some(&keys.path),
            Self::OfSeries(block) => block.keys.timeseries.as_ref(),
            _ => self.map().map(|map| &map.path),
        }
    }

    /// Returns every string in which cohort columns may stand, apart from those of its `[bold.*]`
    /// block.
    pub fn templates(&self) -> Vec<&str> {
        self.runs().into_iter().flat_map(Runs::templates).map(String::as_str).collect()
    }

    /// Returns the files beside the workflow, apart from those of its `[bold.*]` block. An image
    /// of two files gives both.
    pub fn assets(&self) -> Vec<String> {
        let (atlas, seeds) = (self.atlas(), self.seeds());
        let of_map = self.map().into_iter().flat_map(|map| map.mask.iter().chain(&map.mesh));
        let images = of_map.chain(atlas.and_then(|keys| keys.atlas.as_ref()));
        let images = images.chain(seeds.iter().map(|seed| &seed.image));
        images
            .flat_map(|path| files_of(path))
            .chain(atlas.and_then(|it| it.labels.clone()))
            .collect()
    }

    pub(super) fn seeds(&self) -> Vec<Seed> {
        if let Self::OfVoxels(block) = self {
            block.measure.clone().take_seeds()
        } else {
            Vec::new()
        }
    }

    /// Returns `["*"]` if the files' values are used as they are, and otherwise nothing.
    pub fn trusted(&self) -> &[String] {
        match self {
            Self::Matrix(keys) => &keys.trusted,
            Self::OfSeries(block) => &block.keys.trusted,
            _ => self.map().map_or(&[], |map| &map.trusted),
        }
    }
}

impl MapKeys {
    /// Tells from the paths whether the maps are on the surface.
    pub fn is_on_surface(&self) -> bool {
        self.path.templates().iter().any(|path| names_surface(path))
    }
}
