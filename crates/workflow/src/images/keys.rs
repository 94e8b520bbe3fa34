//! Defines the keys that say where a modality's files are and how they are read. A measure's own
//! keys are in its file, in `orchestrator_imaging::measure`.

use orchestrator_imaging::Zeros;
use orchestrator_imaging::atlas::RegionChoice;
use orchestrator_imaging::measure::Normalization;
use orchestrator_imaging::regional::Arrangement;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Runs;
use crate::list::List;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct MapKeys {
    /// Names each subject's map, which is a 3D image or a surface file.
    pub path: Runs,
    /// Chooses one of a file's several maps, counted from 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub volume: Option<usize>,
    /// Only the voxels or vertices in this mask are used. Without one, all maps must share a grid.
    pub mask: Option<String>,
    /// A map on the surface is smoothed along these meshes, which also place its regions.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mesh: Option<String>,
    /// The map is smoothed by a Gaussian kernel of this width, in mm.
    pub smooth_fwhm: Option<f64>,
    /// Says what an exact 0 is. By default it is missing where the map is cut off or masked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub zeros: Option<Zeros>,
    /// Uses the sform of an image whose qform has left and right the other way round.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub trust_sform: bool,
    /// With `"*"`, every value is used as it is, even one that looks like a code or a fill value.
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    pub trusted: List<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AtlasKeys {
    /// This image of labels defines the regions. For ready-made series and matrices it only gives
    /// the regions their names and places.
    pub atlas: Option<String>,
    /// Chooses one of the atlas's several maps, counted from 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub atlas_volume: Option<usize>,
    /// This file names the regions.
    pub labels: Option<String>,
    pub regions: Option<RegionChoice>,
}

/// Gives a map's value at each voxel or vertex.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Voxels {
    #[serde(flatten)]
    pub map: MapKeys,
    /// Averages the voxels within cubes of this edge, in mm.
    pub voxel_size: Option<f64>,
}

/// Gives the edges of a ready-made region × region matrix.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Matrix {
    /// Names each subject's text, `.npy`, `.mat` or `.pconn.nii` file.
    pub path: Runs,
    #[serde(flatten)]
    pub atlas: AtlasKeys,
    /// Applies Fisher's z to the entries.
    #[serde(default)]
    pub fisher: bool,
    /// Averages the two directions of an asymmetric matrix, which is otherwise refused.
    #[serde(default)]
    pub symmetrize: bool,
    #[serde(flatten)]
    pub arrangement: Arrangement,
    /// With `"*"`, every value is used as it is, even one that looks like a code or a fill value.
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    pub trusted: List<String>,
}

/// Every measure of a map's regions has these keys.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RegionKeys {
    #[serde(flatten)]
    pub map: MapKeys,
    #[serde(flatten)]
    pub atlas: AtlasKeys,
}

/// Every measure that makes a map of a BOLD run has these keys. An atlas reduces the map to its
/// mean in each region.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct BoldMapKeys {
    /// Names a `[bold.*]` block.
    pub bold: String,
    /// Puts each subject's map on one scale. The default depends on the measure.
    pub normalize: Option<Normalization>,
    /// Smooths the volumes, or for ReHo the map, by a Gaussian kernel of this width in mm.
    pub smooth_fwhm: Option<f64>,
    /// Averages the voxels within cubes of this edge, in mm.
    pub voxel_size: Option<f64>,
    #[serde(flatten)]
    pub atlas: AtlasKeys,
}

/// Every measure of regional time series has these keys.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SeriesKeys {
    /// Names a `[bold.*]` block.
    pub bold: Option<String>,
    /// In place of `bold`, this names files with a row for each volume and a column for each region.
    pub timeseries: Option<Runs>,
    #[serde(flatten)]
    pub atlas: AtlasKeys,
    /// Smooths the volumes of `bold` by a Gaussian kernel of this width, in mm.
    pub smooth_fwhm: Option<f64>,
    #[serde(flatten)]
    pub arrangement: Arrangement,
    /// With `"*"`, every value is used as it is, even one that looks like a code or a fill value.
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    pub trusted: List<String>,
}
