//! Turns the workflow's checked blocks into the settings of tasks, with every default filled in.

use indexmap::IndexMap;
use orchestrator_imaging::Rules;
use orchestrator_imaging::bold::{Band, Cleaning};
use orchestrator_imaging::measure::{AnyRegionMeasure, AnyVoxelMeasure};
use orchestrator_imaging::regional::Arrangement;
use orchestrator_task::Failure;
use orchestrator_workflow::images::{
    AtlasKeys, Bold, BoldMapKeys, ImageModality, MapKeys, Settings, is_template,
};
use serde::{Deserialize, Serialize};

use super::settings::{
    AtlasFile, BoldMap, BoldMeasure, Computation, MapMeasure, MatrixEdges, Parcellation,
    Preparation, Reading, Reduction, RegionColumns, Scrub, SeedFile,
};
use super::{ExtractionSettings, ImageFile, Location, number};

/// This groups some modalities that come from the same files, and so share one task for each
/// subject.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Extraction {
    /// The names of the modalities, in the order of [`ExtractionSettings::extract`]'s outcomes.
    pub modalities: Vec<String>,
    /// The files beside the workflow, in the order in which the settings count them.
    pub assets: Vec<String>,
    pub settings: ExtractionSettings,
    pub location: Location,
}

impl Extraction {
    /// Groups modalities, as one site sees them, so that each image is decoded once. Tables are
    /// cheap to read, so each of their modalities has a task, and a key, of its own.
    pub fn plan(
        modalities: &[(&str, &ImageModality)],
        bolds: &IndexMap<String, Bold>,
        rules: Rules,
    ) -> Result<Vec<Self>, Failure> {
        let mut extractions: Vec<Self> = Vec::new();
        for &(name, modality) in modalities {
            let checked = modality.settings(bolds).map_err(|problems| {
                let messages = problems.into_iter().map(|problem| problem.message);
                Failure::input(format!(
                    "[modality.{name}]: {}",
                    messages.collect::<Vec<_>>().join("; ")
                ))
            })?;
            let (location, reading) =
                (Location::of(checked, rules), Reading::of(modality, checked));
            let shared = extractions.iter().position(|known| {
                known.location == location
                    && known.settings.reading == reading
                    && known.settings.reads_images()
            });
            let (mut modalities, mut planner, earlier) =
                match shared.map(|at| extractions.remove(at)) {
                    Some(Self { modalities, assets, settings, .. }) => {
                        let ExtractionSettings { images, meshes, computation, .. } = settings;
                        (modalities, Planner { assets, images, meshes }, Some(computation))
                    }
                    None => Default::default(),
                };
            let computation = match (earlier, planner.computation(checked, rules)) {
                (Some(Computation::Maps(known)), Computation::Maps(new)) => {
                    Computation::Maps([known, new].concat())
                }
                (Some(Computation::Bold(_, known)), Computation::Bold(preparation, new)) => {
                    Computation::Bold(preparation, [known, new].concat())
                }
                (_, computation) => computation,
            };
            modalities.push(name.to_owned());
            let Planner { assets, images, meshes } = planner;
            let settings = ExtractionSettings {
                assets: assets.len(),
                images,
                meshes,
                computation,
                reading,
                rules,
            };
            let extraction = Self { modalities, assets, settings, location };
            extractions.insert(shared.unwrap_or(extractions.len()), extraction);
        }
        Ok(extractions)
    }
}

impl Reading {
    fn of(modality: &ImageModality, checked: Settings) -> Self {
        let map = modality.map();
        let trusts_sform = match checked {
            Settings::BoldMap { bold, .. } | Settings::BoldSeries { bold, .. } => bold.trust_sform,
            _ => map.is_some_and(|map| map.trust_sform),
        };
        let (zeros, volume) = map.map_or((None, None), |map| (map.zeros, map.volume));
        Self { trusts_values: !modality.trusted().is_empty(), trusts_sform, zeros, volume }
    }
}

/// This numbers the assets as they are met.
#[derive(Default)]
struct Planner {
    assets: Vec<String>,
    images: Vec<ImageFile>,
    meshes: Vec<ImageFile>,
}

type Path<'a> = Option<&'a String>;

impl Planner {
    fn computation(&mut self, checked: Settings, rules: Rules) -> Computation {
        match checked {
            Settings::Voxels(keys) => {
                let reduction = self.voxels(keys.map.mask.as_ref(), keys.voxel_size);
                self.of_map(&keys.map, reduction)
            }
            Settings::Regions { keys, measure, atlas } => {
                let (mask, mesh) = (keys.map.mask.as_ref(), keys.map.mesh.as_ref());
                let parcellation = self.parcellation(atlas, &keys.atlas, mask, mesh);
                self.of_map(&keys.map, Reduction::Regions(parcellation, measure.clone()))
            }
            Settings::Matrix(keys) => Computation::Matrix(
                self.columns(&keys.atlas, &keys.arrangement),
                MatrixEdges { fisher: keys.fisher, symmetrize: keys.symmetrize },
            ),
            Settings::SeriesFiles { keys, measure, .. } => {
                Computation::Series(self.columns(&keys.atlas, &keys.arrangement), measure.clone())
            }
            Settings::BoldMap { keys, measure, bold } => Computation::Bold(
                Box::new(self.preparation(bold, rules)),
                vec![BoldMeasure::Map(self.bold_map(keys, measure.clone(), bold))],
            ),
            Settings::BoldSeries { keys, measure, bold, atlas } => {
                let preparation = Box::new(self.preparation(bold, rules));
                let parcellation =
                    self.parcellation(atlas, &keys.atlas, bold.mask.as_ref(), bold.mesh.as_ref());
                let (fwhm, measure) = (length(keys.smooth_fwhm), measure.clone());
                Computation::Bold(
                    preparation,
                    vec![BoldMeasure::Regional { parcellation, fwhm, measure }],
                )
            }
        }
    }

    fn of_map(&mut self, keys: &MapKeys, reduction: Reduction) -> Computation {
        let (fwhm, mesh) = (length(keys.smooth_fwhm), self.mesh(keys.mesh.as_ref()));
        Computation::Maps(vec![MapMeasure { fwhm, mesh, reduction }])
    }

    fn bold_map(
        &mut self,
        keys: &BoldMapKeys,
        mut measure: AnyVoxelMeasure,
        bold: &Bold,
    ) -> BoldMap {
        let seeds = measure.take_seeds().into_iter().map(|seed| SeedFile {
            image: self.image(&seed.image),
            regions: seed.regions,
            threshold: seed.threshold,
            volume: seed.volume,
        });
        let (seeds, needs, width) = (seeds.collect(), measure.needs(), length(keys.smooth_fwhm));
        let (fwhm, map_fwhm) = if needs.smooths_map { (None, width) } else { (width, None) };
        let (mask, mesh) = (bold.mask.as_ref(), bold.mesh.as_ref());
        let reduction = match &keys.atlas.atlas {
            Some(atlas) => Reduction::Regions(
                self.parcellation(atlas, &keys.atlas, mask, mesh),
                AnyRegionMeasure::Means(Default::default()),
            ),
            None => self.voxels(mask, keys.voxel_size),
        };
        let then = MapMeasure { fwhm: map_fwhm, mesh: self.mesh(mesh), reduction };
        BoldMap {
            measure,
            seeds,
            fwhm,
            normalize: keys.normalize.unwrap_or(needs.normalization),
            then,
        }
    }

    fn preparation(&mut self, bold: &Bold, rules: Rules) -> Preparation {
        let band = bold.band.map(|[low, high]| Band { low, high: Some(high) });
        let band = band.or(bold.high_pass.map(|low| Band { low, high: None }));
        let (before, after) = (bold.scrub_before, bold.scrub_after);
        Preparation {
            mask: bold.mask.as_ref().map(|path| self.image(path)),
            mesh: self.mesh(bold.mesh.as_ref()),
            tissues: [&bold.white_matter_mask, &bold.csf_mask].map(|path| {
                path.as_ref().filter(|path| !is_template(path)).map(|path| self.image(path))
            }),
            tissue_threshold: bold.tissue_threshold.unwrap_or(0.5),
            regress: bold.regress.clone(),
            tr: bold.tr,
            drop: bold.drop,
            keep_non_steady: bold.keep_non_steady || rules == Rules::Version1,
            cleaning: Cleaning { detrend: bold.detrend, band, filter: bold.filter },
            scrub: bold.scrub_fd.map(|fd| Scrub { fd, before, after }),
            motion_limits: [
                bold.max_translation,
                bold.max_rotation,
                bold.max_translation_step,
                bold.max_rotation_step,
                bold.max_mean_fd,
            ],
            min_volumes: bold.min_volumes.unwrap_or(0),
        }
    }

    fn voxels(&mut self, mask: Path, size: Option<f64>) -> Reduction {
        Reduction::Voxels { mask: mask.map(|path| self.image(path)), size: length(size) }
    }

    fn parcellation(
        &mut self,
        atlas: &str,
        keys: &AtlasKeys,
        mask: Path,
        mesh: Path,
    ) -> Parcellation {
        Parcellation {
            atlas: AtlasFile { image: self.image(atlas), volume: keys.atlas_volume },
            labels: keys.labels.as_ref().map(|path| number(path, &mut self.assets)),
            regions: keys.regions.clone(),
            mask: mask.map(|path| self.image(path)),
            mesh: self.mesh(mesh),
        }
    }

    fn columns(&mut self, keys: &AtlasKeys, arrangement: &Arrangement) -> RegionColumns {
        let atlas =
            |path: &String| AtlasFile { image: self.image(path), volume: keys.atlas_volume };
        RegionColumns {
            atlas: keys.atlas.as_ref().map(atlas),
            labels: keys.labels.as_ref().map(|path| number(path, &mut self.assets)),
            regions: keys.regions.clone(),
            arrangement: arrangement.clone(),
        }
    }

    fn image(&mut self, path: &str) -> ImageFile {
        listed(ImageFile::numbered(path, &mut self.assets), &mut self.images)
    }

    fn mesh(&mut self, path: Path) -> Option<ImageFile> {
        Some(listed(ImageFile::numbered(path?, &mut self.assets), &mut self.meshes))
    }
}

fn listed(file: ImageFile, list: &mut Vec<ImageFile>) -> ImageFile {
    if !list.contains(&file) {
        list.push(file);
    }
    file
}

/// 0 means none, so that a campaign can sweep over it.
fn length(millimetres: Option<f64>) -> Option<f64> {
    millimetres.filter(|&length| length > 0.0)
}
