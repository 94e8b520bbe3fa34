//! `[modality.NAME]` for every kind but `table` and `array`.
//!
//! Each kind lists all its keys, shared ones too: serde cannot both flatten a struct of them and
//! refuse unknown keys, and a key that a kind would ignore must be refused.

use orchestrator_imaging::atlas::RegionChoice;
use orchestrator_imaging::measure::{self, Association, Normalization};
use orchestrator_imaging::regional::Arrangement;
use orchestrator_imaging::{Zeros, nifti};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Runs;
use crate::analysis::List;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum ImageModality {
    /// The masked voxels of a 3D map.
    Voxels(Voxels),
    /// The mean of a 3D map in each region of an atlas.
    Regions(RegionMeans),
    /// How alike the distributions of a 3D map's values are between regions.
    KlSimilarity(KlSimilarity),
    /// A ready-made region × region matrix.
    Matrix(Matrix),
    /// The amplitude of low-frequency fluctuations.
    Alff(BoldMap),
    /// The band's share of the amplitude at all frequencies.
    Falff(BoldMap),
    /// Regional homogeneity.
    Reho(BoldMap),
    /// Each voxel's regression on a seed's first eigenvariate.
    Seed(SeedConnectivity),
    /// Region-to-region connectivity.
    Connectivity(Connectivity),
    /// The amplitude or the autocorrelation of each region's series.
    Dynamics(Dynamics),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Voxels {
    pub path: Runs,
    /// Features lie on its grid. Default: every voxel of the images, which must share a grid.
    pub mask: Option<String>,
    /// The width of a Gaussian kernel, in mm.
    pub smooth_fwhm: Option<f64>,
    /// Average the voxels within cubes of this edge, in mm.
    pub voxel_size: Option<f64>,
    /// What an exact 0 is. Default: missing where the map is cut off, and measured elsewhere.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub zeros: Option<Zeros>,
    /// Use the sform of an image whose qform has left and right the other way round.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub trust_sform: bool,
    /// `"*"` uses every value as it is, even one that looks like a code or a fill value.
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    pub trusted: List<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RegionMeans {
    pub path: Runs,
    pub atlas: String,
    /// A file that names the atlas's regions.
    pub labels: Option<String>,
    pub regions: Option<RegionChoice>,
    pub mask: Option<String>,
    /// The width of a Gaussian kernel, in mm.
    pub smooth_fwhm: Option<f64>,
    /// What an exact 0 is. Default: missing where the map is cut off, and measured elsewhere.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub zeros: Option<Zeros>,
    /// Use the sform of an image whose qform has left and right the other way round.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub trust_sform: bool,
    /// `"*"` uses every value as it is, even one that looks like a code or a fill value.
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    pub trusted: List<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct KlSimilarity {
    pub path: Runs,
    pub atlas: String,
    /// A file that names the atlas's regions.
    pub labels: Option<String>,
    pub regions: Option<RegionChoice>,
    pub mask: Option<String>,
    /// The width of a Gaussian kernel, in mm.
    pub smooth_fwhm: Option<f64>,
    /// At how many points each density is evaluated. Default: 256.
    pub points: Option<usize>,
    /// What an exact 0 is. Default: missing where the map is cut off, and measured elsewhere.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub zeros: Option<Zeros>,
    /// Use the sform of an image whose qform has left and right the other way round.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub trust_sform: bool,
    /// `"*"` uses every value as it is, even one that looks like a code or a fill value.
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    pub trusted: List<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Matrix {
    /// A text, `.npy` or `.mat` file.
    pub path: Runs,
    /// Which matrix of a `.mat`, `.npz`, `.netcc` or `.grid` file, if it holds several.
    pub variable: Option<String>,
    /// The atlas whose regions, in label order, are the rows. It gives them names and places.
    pub atlas: Option<String>,
    /// A file that names the regions.
    pub labels: Option<String>,
    pub regions: Option<RegionChoice>,
    /// Apply Fisher's z to the entries.
    #[serde(default)]
    pub fisher: bool,
    /// Average the two directions of an asymmetric matrix, which is otherwise refused.
    #[serde(default)]
    pub symmetrize: bool,
    /// Whether a first row of numbers labels the columns. Default: told from the files.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub header: Option<bool>,
    /// Whether the first column only numbers or labels the rows. Default: told from the files.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub index: Option<bool>,
    /// `"*"` uses every value as it is, even one that looks like a code or a fill value.
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    pub trusted: List<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct BoldMap {
    /// The name of a `[bold.*]` block.
    pub bold: String,
    /// ALFF and fALFF: the band in Hz. Default: the block's.
    pub band: Option<[f64; 2]>,
    /// ReHo: 7, 19 or 27 (the default).
    pub neighbours: Option<usize>,
    /// Default: `mean` for ALFF and ReHo, `none` for fALFF.
    pub normalize: Option<Normalization>,
    /// In mm. ALFF and fALFF smooth the volumes; ReHo smooths its map.
    pub smooth_fwhm: Option<f64>,
    /// Average the voxels within cubes of this edge, in mm.
    pub voxel_size: Option<f64>,
    /// Reduce the map to its mean in each region.
    pub atlas: Option<String>,
    /// A file that names the atlas's regions.
    pub labels: Option<String>,
    pub regions: Option<RegionChoice>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SeedConnectivity {
    /// The name of a `[bold.*]` block.
    pub bold: String,
    pub seeds: Vec<Seed>,
    /// Average the seeds' maps, which otherwise stand side by side.
    #[serde(default)]
    pub average: bool,
    /// Smooth the volumes, in mm.
    pub smooth_fwhm: Option<f64>,
    /// Average the voxels within cubes of this edge, in mm.
    pub voxel_size: Option<f64>,
    /// Reduce each map to its mean in each region.
    pub atlas: Option<String>,
    /// A file that names the atlas's regions.
    pub labels: Option<String>,
    pub regions: Option<RegionChoice>,
}

/// The voxels of `image` that have one of the labels `regions`, or reach `threshold`, or else are
/// above 0.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Seed {
    pub image: String,
    pub regions: Option<RegionChoice>,
    pub threshold: Option<f64>,
    /// Which volume of a 4D probabilistic atlas, counted from 0.
    pub volume: Option<usize>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Connectivity {
    /// The name of a `[bold.*]` block.
    pub bold: Option<String>,
    /// In place of `bold`: a table with a row for each volume and a column for each region.
    pub timeseries: Option<Runs>,
    /// With `timeseries` it only gives the regions their places.
    pub atlas: Option<String>,
    /// A file that names the regions.
    pub labels: Option<String>,
    pub regions: Option<RegionChoice>,
    #[serde(default)]
    pub measure: Association,
    /// Fisher's z of correlations and partial correlations. Default: true.
    pub fisher: Option<bool>,
    /// Scale each series to unit variance first. It matters for `partial` and `tangent`.
    #[serde(default)]
    pub standardize: bool,
    /// Shrink the covariance by this share. Default: 0 for `correlation`, else Ledoit and Wolf's.
    pub shrinkage: Option<f64>,
    /// Smooth the volumes, in mm.
    pub smooth_fwhm: Option<f64>,
    /// Which variable of a `.mat` or `.npz` file holds the series, if it has several matrices.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub variable: Option<String>,
    /// Whether the files have a row for each region and a column for each volume.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub transpose: Option<bool>,
    /// Whether a first row of numbers labels the columns. Default: told from the files.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub header: Option<bool>,
    /// Whether the first column only numbers or labels the rows. Default: told from the files.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub index: Option<bool>,
    /// `"*"` uses every value as it is, even one that looks like a code or a fill value.
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    pub trusted: List<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Dynamics {
    pub measure: measure::Dynamics,
    /// The name of a `[bold.*]` block.
    pub bold: Option<String>,
    /// In place of `bold`: a table with a row for each volume and a column for each region.
    pub timeseries: Option<Runs>,
    /// With `timeseries` it only gives the regions their places.
    pub atlas: Option<String>,
    /// A file that names the regions.
    pub labels: Option<String>,
    pub regions: Option<RegionChoice>,
    /// Which variable of a `.mat` or `.npz` file holds the series, if it has several matrices.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub variable: Option<String>,
    /// Whether the files have a row for each region and a column for each volume.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub transpose: Option<bool>,
    /// Whether a first row of numbers labels the columns. Default: told from the files.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub header: Option<bool>,
    /// Whether the first column only numbers or labels the rows. Default: told from the files.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub index: Option<bool>,
    /// `"*"` uses every value as it is, even one that looks like a code or a fill value.
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    pub trusted: List<String>,
}

/// The keys that mean the same in every kind that has them.
#[derive(Default)]
pub(super) struct SharedKeys<'a> {
    pub runs: Option<&'a Runs>,
    pub bold: Option<&'a String>,
    pub mask: Option<&'a String>,
    pub atlas: Option<&'a String>,
    pub labels: Option<&'a String>,
    pub regions: Option<&'a RegionChoice>,
    pub smooth_fwhm: Option<f64>,
    pub voxel_size: Option<f64>,
}

macro_rules! shared_keys {
    ($keys:ident: $($borrowed:ident),*; $($copied:ident),*; $($named:ident: $value:expr),*) => {
        SharedKeys {
            $($borrowed: $keys.$borrowed.as_ref(),)*
            $($copied: $keys.$copied,)*
            $($named: $value,)*
            ..SharedKeys::default()
        }
    };
}

impl ImageModality {
    pub const KINDS: [&str; 10] = [
        "voxels",
        "regions",
        "kl-similarity",
        "matrix",
        "alff",
        "falff",
        "reho",
        "seed",
        "connectivity",
        "dynamics",
    ];

    pub fn kind(&self) -> &'static str {
        match self {
            Self::Voxels(_) => "voxels",
            Self::Regions(_) => "regions",
            Self::KlSimilarity(_) => "kl-similarity",
            Self::Matrix(_) => "matrix",
            Self::Alff(_) => "alff",
            Self::Falff(_) => "falff",
            Self::Reho(_) => "reho",
            Self::Seed(_) => "seed",
            Self::Connectivity(_) => "connectivity",
            Self::Dynamics(_) => "dynamics",
        }
    }

    /// Whether its features are covariances, which become tangent vectors within each fold.
    pub fn is_tangent(&self) -> bool {
        matches!(self, Self::Connectivity(keys) if keys.measure == Association::Tangent)
    }

    /// The `[bold.*]` block that it names.
    pub fn bold(&self) -> Option<&str> {
        self.shared().bold.map(String::as_str)
    }

    /// The subject's files, unless they are those of a `[bold.*]` block.
    pub fn runs(&self) -> Option<&Runs> {
        self.shared().runs
    }

    /// Every string in which cohort columns may stand, apart from those of its `[bold.*]` block.
    pub fn templates(&self) -> Vec<&str> {
        self.runs().into_iter().flat_map(Runs::templates).map(String::as_str).collect()
    }

    /// The files beside the workflow, apart from those of its `[bold.*]` block. Both halves of a
    /// `.hdr`/`.img` pair are included.
    pub fn assets(&self) -> Vec<String> {
        let SharedKeys { mask, atlas, labels, .. } = self.shared();
        let seeds = match self {
            Self::Seed(keys) => keys.seeds.as_slice(),
            _ => &[],
        };
        let images = mask.into_iter().chain(atlas).chain(seeds.iter().map(|seed| &seed.image));
        images.flat_map(|path| nifti::files_of(path)).chain(labels.cloned()).collect()
    }

    /// Empty, or `"*"` if the files' values are used as they are.
    pub fn trusted(&self) -> &[String] {
        match self {
            Self::Voxels(Voxels { trusted, .. })
            | Self::Regions(RegionMeans { trusted, .. })
            | Self::KlSimilarity(KlSimilarity { trusted, .. })
            | Self::Matrix(Matrix { trusted, .. })
            | Self::Connectivity(Connectivity { trusted, .. })
            | Self::Dynamics(Dynamics { trusted, .. }) => trusted,
            _ => &[],
        }
    }

    /// The keys that say how a file of time series or a matrix is laid out.
    pub fn arrangement(&self) -> Arrangement {
        macro_rules! of {
            ($keys:ident, $transpose:expr) => {
                Arrangement {
                    variable: $keys.variable.clone(),
                    header: $keys.header,
                    index: $keys.index,
                    transpose: $transpose,
                }
            };
        }
        match self {
            Self::Matrix(keys) => of!(keys, None),
            Self::Connectivity(keys) => of!(keys, keys.transpose),
            Self::Dynamics(keys) => of!(keys, keys.transpose),
            _ => Arrangement::default(),
        }
    }

    pub(super) fn shared(&self) -> SharedKeys<'_> {
        match self {
            Self::Voxels(keys) => {
                shared_keys!(keys: mask; smooth_fwhm, voxel_size; runs: Some(&keys.path))
            }
            Self::Regions(keys) => shared_keys!(keys: mask, labels, regions; smooth_fwhm;
                runs: Some(&keys.path), atlas: Some(&keys.atlas)),
            Self::KlSimilarity(keys) => shared_keys!(keys: mask, labels, regions; smooth_fwhm;
                runs: Some(&keys.path), atlas: Some(&keys.atlas)),
            Self::Matrix(keys) => {
                shared_keys!(keys: atlas, labels, regions;; runs: Some(&keys.path))
            }
            Self::Alff(keys) | Self::Falff(keys) | Self::Reho(keys) => {
                shared_keys!(keys: atlas, labels, regions; smooth_fwhm, voxel_size;
                    bold: Some(&keys.bold))
            }
            Self::Seed(keys) => shared_keys!(keys: atlas, labels, regions; smooth_fwhm, voxel_size;
                bold: Some(&keys.bold)),
            Self::Connectivity(keys) => shared_keys!(keys: bold, atlas, labels, regions;
                smooth_fwhm; runs: keys.timeseries.as_ref()),
            Self::Dynamics(keys) => shared_keys!(keys: bold, atlas, labels, regions;;
                runs: keys.timeseries.as_ref()),
        }
    }
}
