//! Says what one subject's task computes, and runs it.

use orchestrator_imaging::atlas::RegionChoice;
use orchestrator_imaging::bold::Cleaning;
use orchestrator_imaging::measure::{
    AnyRegionMeasure, AnySeriesMeasure, AnyVoxelMeasure, Normalization,
};
use orchestrator_imaging::regional::Arrangement;
use orchestrator_imaging::{Error, ImageHeader, Rules, Zeros};
use orchestrator_task::Failure;
use serde::{Deserialize, Serialize};

use super::assets::{AssetFiles, Assets};
use super::bold::BoldRun;
use super::outcome::{self, RunOutcome};
use super::{Files, ImageFile, Outcome, Quality, Roles, maps, regional};

/// These hold no path and no name, so they can be part of a task's key. Their files are assets.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ExtractionSettings {
    pub(super) assets: usize,
    /// These are the assets that are images.
    pub(super) images: Vec<ImageFile>,
    pub(super) meshes: Vec<ImageFile>,
    pub(super) computation: Computation,
    pub(super) reading: Reading,
    pub(super) rules: Rules,
}

/// This says how the files' values are taken. Only modalities that agree on it can share a task.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Reading {
    pub trusts_values: bool,
    pub trusts_sform: bool,
    pub zeros: Option<Zeros>,
    pub volume: Option<usize>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Computation {
    Maps(Vec<MapMeasure>),
    Bold(Box<Preparation>, Vec<BoldMeasure>),
    Series(RegionColumns, AnySeriesMeasure),
    Matrix(RegionColumns, MatrixEdges),
}

/// This smooths a map, and reduces it to features.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct MapMeasure {
    pub fwhm: Option<f64>,
    pub mesh: Option<ImageFile>,
    pub reduction: Reduction,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Reduction {
    /// This takes each voxel or vertex.
    Voxels {
        mask: Option<ImageFile>,
        size: Option<f64>,
    },
    Regions(Parcellation, AnyRegionMeasure),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct AtlasFile {
    pub image: ImageFile,
    pub volume: Option<usize>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Parcellation {
    pub atlas: AtlasFile,
    pub labels: Option<usize>,
    pub regions: Option<RegionChoice>,
    pub mask: Option<ImageFile>,
    /// It places the regions of a surface atlas.
    pub mesh: Option<ImageFile>,
}

/// This holds what is known of the regions of a time series or a matrix.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct RegionColumns {
    pub atlas: Option<AtlasFile>,
    pub labels: Option<usize>,
    pub regions: Option<RegionChoice>,
    pub arrangement: Arrangement,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct MatrixEdges {
    pub fisher: bool,
    pub symmetrize: bool,
}

/// This says what a `[bold.*]` block does to a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Preparation {
    pub mask: Option<ImageFile>,
    pub mesh: Option<ImageFile>,
    /// For each of [`TISSUES`], this holds its mask if all subjects share one.
    pub tissues: [Option<ImageFile>; 2],
    pub tissue_threshold: f64,
    pub regress: Vec<String>,
    pub tr: Option<f64>,
    pub drop: usize,
    pub keep_non_steady: bool,
    pub cleaning: Cleaning,
    pub scrub: Option<Scrub>,
    /// The limits are in the order of [`MOTION_LIMITS`].
    pub motion_limits: [Option<f64>; 5],
    pub min_volumes: usize,
}

pub(super) const TISSUES: [&str; 2] = ["white_matter", "csf"];
pub(super) const MOTION_LIMITS: [&str; 5] =
    ["max_translation", "max_rotation", "max_translation_step", "max_rotation_step", "max_mean_fd"];

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Scrub {
    pub fd: f64,
    pub before: usize,
    pub after: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum BoldMeasure {
    Map(BoldMap),
    Regional { parcellation: Parcellation, fwhm: Option<f64>, measure: AnySeriesMeasure },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct BoldMap {
    pub measure: AnyVoxelMeasure,
    pub seeds: Vec<SeedFile>,
    /// The volumes are smoothed by this width.
    pub fwhm: Option<f64>,
    pub normalize: Normalization,
    pub then: MapMeasure,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct SeedFile {
    pub image: ImageFile,
    pub regions: Option<RegionChoice>,
    pub threshold: Option<f64>,
    pub volume: Option<usize>,
}

impl BoldMeasure {
    /// Returns the width by which the volumes are smoothed.
    pub fn fwhm(&self) -> Option<f64> {
        let (Self::Map(BoldMap { fwhm, .. }) | Self::Regional { fwhm, .. }) = self;
        *fwhm
    }

    /// Tells whether it needs nothing but the regions' mean series.
    pub fn needs_only_means(&self) -> bool {
        matches!(self, Self::Regional { fwhm: None, .. })
    }
}

impl ExtractionSettings {
    /// Returns the `kind` of each of its modalities, for a site's policy.
    pub fn kinds(&self) -> Vec<&'static str> {
        let of_map = |measure: &MapMeasure| match &measure.reduction {
            Reduction::Voxels { .. } => "voxels",
            Reduction::Regions(_, measure) => measure.kind(),
        };
        let of_bold = |measure: &BoldMeasure| match measure {
            BoldMeasure::Map(map) => map.measure.kind(),
            BoldMeasure::Regional { measure, .. } => measure.kind(),
        };
        match &self.computation {
            Computation::Maps(measures) => measures.iter().map(of_map).collect(),
            Computation::Bold(_, measures) => measures.iter().map(of_bold).collect(),
            Computation::Series(_, measure) => vec![measure.kind()],
            Computation::Matrix(..) => vec!["matrix"],
        }
    }

    /// Tells whether its features can rebuild a map that it reads, for a site's policy.
    pub fn reveals_images(&self) -> bool {
        let reveals = |measure: &MapMeasure| match &measure.reduction {
            Reduction::Voxels { .. } => true,
            Reduction::Regions(_, measure) => measure.reveals_map(),
        };
        matches!(&self.computation, Computation::Maps(measures) if measures.iter().any(reveals))
    }

    /// Tells whether it takes one of a file's several volumes, for a site's policy.
    pub fn picks_volume(&self) -> bool {
        self.reading.volume.is_some()
    }

    pub fn reads_images(&self) -> bool {
        matches!(self.computation, Computation::Maps(_) | Computation::Bold(..))
    }

    /// Returns the settings for files whose first row is known to be a header.
    pub fn with_header(&self) -> Self {
        let mut settings = self.clone();
        if let Computation::Series(columns, _) | Computation::Matrix(columns, _) =
            &mut settings.computation
        {
            columns.arrangement.header = Some(true);
        }
        settings
    }

    /// Tells whether codes and fill values are looked for.
    pub(super) fn screens(&self) -> bool {
        self.rules == Rules::Current && !self.reading.trusts_values
    }

    /// Fails if an image's header leaves open which side is left.
    pub(super) fn check_sides(&self, header: &ImageHeader) -> Result<(), Error> {
        let is_doubtful =
            header.is_mirrored && !self.reading.trusts_sform && self.rules == Rules::Current;
        if is_doubtful { Err(Error::Mirrored) } else { Ok(()) }
    }

    /// Returns what images' headers, sidecars and confounds show: why the subject is excluded if no
    /// run is usable, and the warnings.
    pub fn inspect(
        &self,
        assets: AssetFiles,
        roles: &Roles,
        files: &dyn Files,
    ) -> Result<(Result<(), String>, Quality), Failure> {
        let inspect = || {
            let assets = Assets::new(self, assets)?;
            let (mut verdicts, mut qualities) = (Vec::new(), Vec::new());
            for run in &roles.runs {
                run.file.read(files, |reader| {
                    let mut quality = maps::inspect(reader.header(), &assets)?;
                    if let Computation::Bold(preparation, measures) = &self.computation {
                        let run =
                            BoldRun { preparation, measures, assets: &assets, roles, run, files };
                        verdicts.push(run.prepare(reader.header(), &mut quality)?.map(drop));
                    }
                    qualities.push(quality);
                    Ok(())
                })?;
            }
            let usable =
                verdicts.into_iter().reduce(|first, next| first.or_else(|why| next.or(Err(why))));
            Ok((usable.unwrap_or(Ok(())), Quality::of_runs(&qualities.iter().collect::<Vec<_>>())))
        };
        inspect().map_err(|error: Error| Failure::input(error))
    }

    /// Returns one outcome for each modality, or what makes the subject's files unreadable.
    pub fn extract(
        &self,
        assets: AssetFiles,
        roles: &Roles,
        files: &dyn Files,
    ) -> Result<Vec<Outcome>, Failure> {
        let extract = || {
            let assets = Assets::new(self, assets)?;
            let mut by_modality: Vec<Vec<RunOutcome>> = Vec::new();
            by_modality.resize_with(self.kinds().len(), Vec::new);
            for run in &roles.runs {
                let file = run.file.first;
                let outcomes = match &self.computation {
                    Computation::Maps(measures) => {
                        maps::extract(measures, &assets, run.file, files)?
                    }
                    Computation::Bold(preparation, measures) => {
                        BoldRun { preparation, measures, assets: &assets, roles, run, files }
                            .extract()?
                    }
                    Computation::Series(columns, measure) => {
                        vec![regional::series(columns, measure, &assets, run, files)?]
                    }
                    Computation::Matrix(columns, edges) => {
                        vec![regional::matrix(columns, edges, &assets, file, files)?]
                    }
                };
                for (earlier, outcome) in by_modality.iter_mut().zip(outcomes) {
                    if let Some(why) = earlier.iter().find_map(|run| run.disagreement(&outcome)) {
                        return Err(Error::RunsDiffer(why).in_file(files.name(file)));
                    }
                    earlier.push(outcome);
                }
            }
            Ok(by_modality.into_iter().map(outcome::combine).collect())
        };
        extract().map_err(Failure::input)
    }
}
