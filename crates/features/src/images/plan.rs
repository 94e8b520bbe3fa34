//! From the workflow's blocks to recipes, with every default filled in.

use indexmap::IndexMap;
use orchestrator_imaging::Rules;
use orchestrator_imaging::atlas::RegionChoice;
use orchestrator_imaging::bold::{Band, Cleaning};
use orchestrator_imaging::measure::{Association, Connectivity, Normalization};
use orchestrator_workflow::images::{self as keys, Bold, ImageModality, is_template};
use serde::{Deserialize, Serialize};

use super::find::Source;
use super::recipe::{
    BoldMeasure, Columns, MapMeasure, MatrixEdges, Parcellation, Preparation, Reduction, Scrub,
    Seed, SeriesMeasure, Statistic, Vouched, Work,
};
use super::{ImageFile, Recipe, number};

/// One task per subject: some modalities that come from the same files.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Extraction {
    /// The names of the modalities, in the order of [`Recipe::extract`]'s outcomes.
    pub modalities: Vec<String>,
    /// The files beside the workflow, in the order in which the recipe counts them.
    pub assets: Vec<String>,
    pub recipe: Recipe,
    pub(super) source: Source,
}

impl Extraction {
    /// Groups checked modalities, as one site sees them, so that each image is decoded once.
    /// Tables are cheap to read, so each of their modalities has a task, and a key, of its own.
    pub fn plan(
        modalities: &[(&str, &ImageModality)],
        bolds: &IndexMap<String, Bold>,
        rules: Rules,
    ) -> Vec<Self> {
        let mut extractions: Vec<Self> = Vec::new();
        for &(name, modality) in modalities {
            let bold = modality.bold().map(|name| &bolds[name]);
            let source = Source::of(modality, bold);
            let vouched = Vouched::of(modality, bold);
            let shared = extractions.iter().position(|known| {
                known.source == source
                    && known.recipe.vouched == vouched
                    && !matches!(source, Source::Tables(_))
            });
            let earlier = shared.map(|place| extractions.remove(place));
            let extraction = Self::with(earlier, name, modality, bold, source, rules);
            extractions.insert(shared.unwrap_or(extractions.len()), extraction);
        }
        extractions
    }

    fn with(
        earlier: Option<Self>,
        name: &str,
        modality: &ImageModality,
        bold: Option<&Bold>,
        source: Source,
        rules: Rules,
    ) -> Self {
        let (mut modalities, mut planner, work) = match earlier {
            Some(Self { modalities, assets, recipe, .. }) => {
                (modalities, Planner { assets, images: recipe.images }, Some(recipe.work))
            }
            None => Default::default(),
        };
        let work = match (work, planner.work(modality, bold, rules)) {
            (Some(Work::Maps(known)), Work::Maps(new)) => Work::Maps([known, new].concat()),
            (Some(Work::Bold(_, known)), Work::Bold(preparation, new)) => {
                Work::Bold(preparation, [known, new].concat())
            }
            (_, work) => work,
        };
        modalities.push(name.to_owned());
        let Planner { assets, images } = planner;
        let vouched = Vouched::of(modality, bold);
        let recipe = Recipe { assets: assets.len(), images, work, vouched, rules };
        Self { modalities, recipe, assets, source }
    }
}

impl Vouched {
    fn of(modality: &ImageModality, bold: Option<&Bold>) -> Self {
        let (sform, zeros) = match modality {
            ImageModality::Voxels(k) => (k.trust_sform, k.zeros),
            ImageModality::Regions(k) => (k.trust_sform, k.zeros),
            ImageModality::KlSimilarity(k) => (k.trust_sform, k.zeros),
            _ => (bold.is_some_and(|bold| bold.trust_sform), None),
        };
        Self { values: !modality.trusted().is_empty(), sform, zeros }
    }
}

/// Numbers the assets as they are met.
#[derive(Default)]
struct Planner {
    assets: Vec<String>,
    images: Vec<ImageFile>,
}

type Path<'a> = Option<&'a String>;

impl Planner {
    fn work(&mut self, modality: &ImageModality, bold: Option<&Bold>, rules: Rules) -> Work {
        let map = |fwhm, reduction| Work::Maps(vec![MapMeasure { fwhm: length(fwhm), reduction }]);
        match (modality, bold) {
            (_, Some(bold)) => Work::Bold(
                Box::new(self.preparation(bold, rules)),
                vec![self.of_bold(modality, bold)],
            ),
            (ImageModality::Voxels(k), _) => {
                map(k.smooth_fwhm, self.voxels(k.mask.as_ref(), k.voxel_size))
            }
            (ImageModality::Regions(k), _) => {
                let parcellation = self.parcellation(&k.atlas, &k.labels, &k.regions, &k.mask);
                map(k.smooth_fwhm, Reduction::Means(parcellation))
            }
            (ImageModality::KlSimilarity(k), _) => {
                let parcellation = self.parcellation(&k.atlas, &k.labels, &k.regions, &k.mask);
                let points = k.points.unwrap_or(256);
                map(k.smooth_fwhm, Reduction::KlSimilarity { parcellation, points })
            }
            (ImageModality::Matrix(k), _) => Work::Matrix(
                self.columns(modality, k.atlas.as_ref(), k.labels.as_ref(), &k.regions),
                MatrixEdges { fisher: k.fisher, symmetrize: k.symmetrize },
            ),
            (ImageModality::Connectivity(k), _) => Work::Series(
                self.columns(modality, k.atlas.as_ref(), k.labels.as_ref(), &k.regions),
                connectivity(k),
            ),
            (ImageModality::Dynamics(k), _) => Work::Series(
                self.columns(modality, k.atlas.as_ref(), k.labels.as_ref(), &k.regions),
                SeriesMeasure::Dynamics(k.measure),
            ),
            _ => unreachable!("every other kind names a [bold.*] block"),
        }
    }

    fn of_bold(&mut self, modality: &ImageModality, bold: &Bold) -> BoldMeasure {
        let band = |keys: &keys::BoldMap| {
            let [low, high] = keys.band.or(bold.band).expect("the check asks for a band");
            Band { low, high: Some(high) }
        };
        let (k, statistic, normalize) = match modality {
            ImageModality::Alff(k) => (k, Statistic::Alff(band(k)), Normalization::Mean),
            ImageModality::Falff(k) => (k, Statistic::Falff(band(k)), Normalization::None),
            ImageModality::Reho(k) => {
                (k, Statistic::Reho { neighbours: k.neighbours.unwrap_or(27) }, Normalization::Mean)
            }
            ImageModality::Seed(k) => return self.seeds(k, bold),
            ImageModality::Connectivity(k) => {
                let parcellation = self.of_series(bold, &k.atlas, &k.labels, &k.regions);
                let (fwhm, measure) = (length(k.smooth_fwhm), connectivity(k));
                return BoldMeasure::Regional { parcellation, fwhm, measure };
            }
            ImageModality::Dynamics(k) => {
                let parcellation = self.of_series(bold, &k.atlas, &k.labels, &k.regions);
                let measure = SeriesMeasure::Dynamics(k.measure);
                return BoldMeasure::Regional { parcellation, fwhm: None, measure };
            }
            _ => unreachable!("no other kind names a [bold.*] block"),
        };
        // Smoothing the volumes would inflate ReHo, so its map is smoothed instead.
        let (fwhm, map_fwhm) = match statistic {
            Statistic::Reho { .. } => (None, length(k.smooth_fwhm)),
            _ => (length(k.smooth_fwhm), None),
        };
        let reduction = self.reduction(bold, k.atlas.as_ref(), &k.labels, &k.regions, k.voxel_size);
        BoldMeasure::Map {
            statistic,
            fwhm,
            normalize: k.normalize.unwrap_or(normalize),
            then: MapMeasure { fwhm: map_fwhm, reduction },
        }
    }

    fn of_series(
        &mut self,
        bold: &Bold,
        atlas: &Option<String>,
        labels: &Option<String>,
        regions: &Option<RegionChoice>,
    ) -> Parcellation {
        let atlas = atlas.as_ref().expect("the check asks for an atlas");
        self.parcellation(atlas, labels, regions, &bold.mask)
    }

    fn seeds(&mut self, k: &keys::SeedConnectivity, bold: &Bold) -> BoldMeasure {
        let seeds = k.seeds.iter().map(|seed| Seed {
            image: self.image(&seed.image),
            regions: seed.regions.clone(),
            threshold: seed.threshold,
            volume: seed.volume,
        });
        let statistic = Statistic::Seeds { seeds: seeds.collect(), average: k.average };
        let reduction = self.reduction(bold, k.atlas.as_ref(), &k.labels, &k.regions, k.voxel_size);
        BoldMeasure::Map {
            statistic,
            fwhm: length(k.smooth_fwhm),
            normalize: Normalization::None,
            then: MapMeasure { fwhm: None, reduction },
        }
    }

    fn preparation(&mut self, bold: &Bold, rules: Rules) -> Preparation {
        let band = bold.band.map(|[low, high]| Band { low, high: Some(high) });
        let band = band.or(bold.high_pass.map(|low| Band { low, high: None }));
        let (before, after) = (bold.scrub_before, bold.scrub_after);
        Preparation {
            mask: bold.mask.as_ref().map(|path| self.image(path)),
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

    fn reduction(
        &mut self,
        bold: &Bold,
        atlas: Path,
        labels: &Option<String>,
        regions: &Option<RegionChoice>,
        voxel_size: Option<f64>,
    ) -> Reduction {
        match atlas {
            Some(atlas) => Reduction::Means(self.parcellation(atlas, labels, regions, &bold.mask)),
            None => self.voxels(bold.mask.as_ref(), voxel_size),
        }
    }

    fn voxels(&mut self, mask: Path, size: Option<f64>) -> Reduction {
        Reduction::Voxels { mask: mask.map(|path| self.image(path)), size: length(size) }
    }

    fn parcellation(
        &mut self,
        atlas: &str,
        labels: &Option<String>,
        regions: &Option<RegionChoice>,
        mask: &Option<String>,
    ) -> Parcellation {
        Parcellation {
            atlas: self.image(atlas),
            labels: labels.as_ref().map(|path| number(path, &mut self.assets)),
            regions: regions.clone(),
            mask: mask.as_ref().map(|path| self.image(path)),
        }
    }

    fn columns(
        &mut self,
        modality: &ImageModality,
        atlas: Path,
        labels: Path,
        regions: &Option<RegionChoice>,
    ) -> Columns {
        Columns {
            atlas: atlas.map(|path| self.image(path)),
            labels: labels.map(|path| number(path, &mut self.assets)),
            regions: regions.clone(),
            arrangement: modality.arrangement(),
        }
    }

    fn image(&mut self, path: &str) -> ImageFile {
        let image = ImageFile::numbered(path, &mut self.assets);
        if !self.images.contains(&image) {
            self.images.push(image);
        }
        image
    }
}

/// 0 means none, so that a campaign can sweep over it.
fn length(millimetres: Option<f64>) -> Option<f64> {
    millimetres.filter(|&length| length > 0.0)
}

fn connectivity(keys: &keys::Connectivity) -> SeriesMeasure {
    SeriesMeasure::Connectivity(Connectivity {
        association: keys.measure,
        fisher: keys.fisher.unwrap_or(keys.measure != Association::Tangent),
        standardize: keys.standardize,
        shrinkage: keys.shrinkage,
    })
}
