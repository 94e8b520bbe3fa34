//! What one subject's task computes.

use orchestrator_imaging::atlas::RegionChoice;
use orchestrator_imaging::bold::{Band, Cleaning};
use orchestrator_imaging::measure::{Connectivity, Dynamics, Normalization};
use orchestrator_imaging::nifti::Header;
use orchestrator_imaging::regional::Arrangement;
use orchestrator_imaging::{Error, Rules, Zeros};
use orchestrator_task::Failure;
use serde::{Deserialize, Serialize};

use super::assets::Assets;
use super::bold::BoldRun;
use super::outcome::{self, RunOutcome};
use super::{Files, ImageFile, Outcome, Quality, Roles, maps, regional};

/// It holds no path and no name, so it can be part of a task's key. Its files are assets.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recipe {
    pub(super) assets: usize,
    /// The assets that are images.
    pub(super) images: Vec<ImageFile>,
    pub(super) work: Work,
    pub(super) vouched: Vouched,
    pub(super) rules: Rules,
}

/// What the workflow says is right in the files, however it looks.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Vouched {
    pub values: bool,
    pub sform: bool,
    pub zeros: Option<Zeros>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Work {
    Maps(Vec<MapMeasure>),
    Bold(Box<Preparation>, Vec<BoldMeasure>),
    Series(Columns, SeriesMeasure),
    Matrix(Columns, MatrixEdges),
}

/// A measure of region time series.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum SeriesMeasure {
    Connectivity(Connectivity),
    Dynamics(Dynamics),
}

/// A measure of a 3D image.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct MapMeasure {
    pub fwhm: Option<f64>,
    pub reduction: Reduction,
}

/// From a map to features.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Reduction {
    Voxels { mask: Option<ImageFile>, size: Option<f64> },
    Means(Parcellation),
    KlSimilarity { parcellation: Parcellation, points: usize },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Parcellation {
    pub atlas: ImageFile,
    pub labels: Option<usize>,
    pub regions: Option<RegionChoice>,
    pub mask: Option<ImageFile>,
}

/// What is known of the regions of a time series or a matrix.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Columns {
    pub atlas: Option<ImageFile>,
    pub labels: Option<usize>,
    pub regions: Option<RegionChoice>,
    pub arrangement: Arrangement,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct MatrixEdges {
    pub fisher: bool,
    pub symmetrize: bool,
}

/// What a `[bold.*]` block does to a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Preparation {
    pub mask: Option<ImageFile>,
    /// For each of [`TISSUES`], its mask if all subjects share one.
    pub tissues: [Option<ImageFile>; 2],
    pub tissue_threshold: f64,
    pub regress: Vec<String>,
    pub tr: Option<f64>,
    pub drop: usize,
    pub keep_non_steady: bool,
    pub cleaning: Cleaning,
    pub scrub: Option<Scrub>,
    /// In the order of [`MOTION_LIMITS`].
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
    Map {
        statistic: Statistic,
        /// Of the volumes.
        fwhm: Option<f64>,
        normalize: Normalization,
        then: MapMeasure,
    },
    Regional {
        parcellation: Parcellation,
        fwhm: Option<f64>,
        measure: SeriesMeasure,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Statistic {
    Alff(Band),
    Falff(Band),
    Reho { neighbours: usize },
    Seeds { seeds: Vec<Seed>, average: bool },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Seed {
    pub image: ImageFile,
    pub regions: Option<RegionChoice>,
    pub threshold: Option<f64>,
    pub volume: Option<usize>,
}

impl Recipe {
    /// The modality kinds that it computes, for a site's policy.
    pub fn kinds(&self) -> Vec<&'static str> {
        let of_map = |measure: &MapMeasure| match measure.reduction {
            Reduction::Voxels { .. } => "voxels",
            Reduction::Means(_) => "regions",
            Reduction::KlSimilarity { .. } => "kl-similarity",
        };
        let of_series = |measure: &SeriesMeasure| match measure {
            SeriesMeasure::Connectivity(_) => "connectivity",
            SeriesMeasure::Dynamics(_) => "dynamics",
        };
        let of_bold = |measure: &BoldMeasure| match measure {
            BoldMeasure::Map { statistic: Statistic::Alff(_), .. } => "alff",
            BoldMeasure::Map { statistic: Statistic::Falff(_), .. } => "falff",
            BoldMeasure::Map { statistic: Statistic::Reho { .. }, .. } => "reho",
            BoldMeasure::Map { statistic: Statistic::Seeds { .. }, .. } => "seed",
            BoldMeasure::Regional { measure, .. } => of_series(measure),
        };
        match &self.work {
            Work::Maps(measures) => measures.iter().map(of_map).collect(),
            Work::Bold(_, measures) => measures.iter().map(of_bold).collect(),
            Work::Series(_, measure) => vec![of_series(measure)],
            Work::Matrix(..) => vec!["matrix"],
        }
    }

    /// Whether its features can rebuild a 3D input image, for a site's policy on anatomical scans.
    /// Means count too, since an atlas may have a region for each voxel of a face.
    pub fn reveals_images(&self) -> bool {
        self.kinds().iter().any(|kind| ["voxels", "regions"].contains(kind))
    }

    pub fn reads_images(&self) -> bool {
        matches!(self.work, Work::Maps(_) | Work::Bold(..))
    }

    /// The recipe for files whose first row is known to be a header.
    pub fn with_header(&self) -> Self {
        let mut recipe = self.clone();
        if let Work::Series(columns, _) | Work::Matrix(columns, _) = &mut recipe.work {
            columns.arrangement.header = Some(true);
        }
        recipe
    }

    /// Whether codes and fill values are looked for.
    pub(super) fn screens(&self) -> bool {
        self.rules == Rules::Current && !self.vouched.values
    }

    /// Fails if an image's header leaves open which side is left.
    pub(super) fn check_sides(&self, header: &Header) -> Result<(), Error> {
        let is_doubtful = header.is_mirrored && !self.vouched.sform && self.rules == Rules::Current;
        if is_doubtful { Err(Error::Mirrored) } else { Ok(()) }
    }

    /// What images' headers, sidecars and confounds show: why the subject is excluded if no run is
    /// usable, and the warnings.
    pub fn inspect(
        &self,
        assets: &dyn Files,
        roles: &Roles,
        files: &dyn Files,
    ) -> Result<(Result<(), String>, Quality), Failure> {
        let inspect = || {
            let assets = Assets::read(self, assets)?;
            let (mut verdicts, mut qualities) = (Vec::new(), Vec::new());
            for run in &roles.runs {
                run.file.read(files, |reader| {
                    let mut quality = maps::inspect(reader.header(), &assets)?;
                    if let Work::Bold(preparation, measures) = &self.work {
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

    /// One outcome for each modality, or what makes the subject's files unreadable.
    pub fn extract(
        &self,
        assets: &dyn Files,
        roles: &Roles,
        files: &dyn Files,
    ) -> Result<Vec<Outcome>, Failure> {
        let extract = || {
            let assets = Assets::read(self, assets)?;
            let mut by_modality: Vec<Vec<RunOutcome>> = Vec::new();
            by_modality.resize_with(self.kinds().len(), Vec::new);
            for run in &roles.runs {
                let file = run.file.header;
                let outcomes = match &self.work {
                    Work::Maps(measures) => maps::extract(measures, &assets, run.file, files)?,
                    Work::Bold(preparation, measures) => {
                        BoldRun { preparation, measures, assets: &assets, roles, run, files }
                            .extract()?
                    }
                    Work::Series(columns, measure) => {
                        vec![regional::series(columns, measure, &assets, file, files)?]
                    }
                    Work::Matrix(columns, edges) => {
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
