//! How much memory and time a subject's task will take.

use orchestrator_imaging::Error;
use orchestrator_task::Failure;

use super::assets::{Assets, REMEMBERED_BYTES};
use super::find::Size;
use super::recipe::{BoldMeasure, Parcellation, Preparation, Reduction, Statistic, Work};
use super::{Files, Recipe, Roles};

/// What the assets say about the size of an extraction.
#[derive(Default)]
pub struct Footprint {
    /// For decoding and keeping the assets.
    asset_bytes: f64,
    /// Features that the assets fix, over all modalities.
    features: f64,
    /// Modalities with a feature for each voxel of the image.
    unmasked: f64,
    /// Region time series held at once.
    regions: f64,
    /// Maps of the whole grid held at once.
    maps: f64,
    /// The brain mask, in mm³.
    brain: f64,
    /// The largest seed, in mm³. Its series are cleaned in double precision.
    seed: f64,
    /// The smoothings under which the brain's time series are kept.
    series: Vec<Option<f64>>,
    has_ranks: bool,
}

impl Recipe {
    /// Reads and checks the assets.
    pub fn footprint(&self, assets: &dyn Files) -> Result<Footprint, Failure> {
        let measure = || Footprint::new(&self.work, &Assets::read(self, assets)?);
        measure().map_err(Failure::input)
    }
}

impl Footprint {
    /// Peak bytes and seconds of one subject's task.
    pub fn estimate(&self, roles: &Roles) -> (u64, f64) {
        let (mut peak, mut seconds, mut kept) = (0.0_f64, 0.0, 0.0);
        for run in &roles.runs {
            let (bytes, features, time) = match run.size {
                // Text may be gzipped, and is split into cells before it is parsed.
                Size::Table { bytes } => (24.0 * bytes as f64, 0.0, 0.002 + 1e-8 * bytes as f64),
                Size::Image { voxels, volumes, voxel_volume } => {
                    let (voxels, volumes) = (voxels as f64, volumes as f64);
                    // A mask gains a few voxels on another grid.
                    let inside = voxels.min(1.05 * self.brain / voxel_volume);
                    let per_sample = 4 * self.series.len() + 2 * usize::from(self.has_ranks);
                    let bytes = inside * (per_sample as f64 * volumes + 32.0)
                        + 40.0 * volumes * inside.min(self.seed / voxel_volume)
                        + voxels * (24.0 + 4.0 * self.maps)
                        + 40.0 * self.regions * (volumes + self.regions)
                        // The cleaning's matrices, which are volumes × volumes.
                        + if self.series.is_empty() { 24.0 } else { 80.0 } * volumes * volumes;
                    (bytes, self.unmasked * voxels, 6e-9 * voxels * volumes + 4e-9 * voxels)
                }
            };
            peak = peak.max(bytes);
            seconds += time;
            kept += 4.0 * (self.features + features);
        }
        ((peak + self.asset_bytes + 5.0 * kept) as u64 + (8 << 20), seconds)
    }

    fn new(work: &Work, assets: &Assets) -> Result<Self, Error> {
        let mut footprint = Self::default();
        let voxels = assets.headers().map(|asset| Ok(asset?.1.grid.voxels() as f64));
        let voxels: Vec<f64> = voxels.collect::<Result<_, Error>>()?;
        footprint.asset_bytes = 8.0 * voxels.iter().copied().fold(0.0, f64::max)
            + (4.0 * voxels.iter().sum::<f64>()).min(REMEMBERED_BYTES as f64);
        for asset in assets.headers().filter(|_| assets.recipe.reads_images()) {
            let (name, header) = asset?;
            assets.recipe.check_sides(&header).map_err(|error| error.in_file(name))?;
        }
        match work {
            Work::Maps(measures) => {
                for measure in measures {
                    footprint.add_reduction(&measure.reduction, 1, assets)?;
                }
            }
            Work::Bold(preparation, measures) => {
                footprint.add_masks(preparation, assets)?;
                measures.iter().try_for_each(|measure| footprint.add_bold(measure, assets))?;
            }
            Work::Series(columns, _) | Work::Matrix(columns, _) => {
                columns.atlas.map(|file| assets.atlas(file, None, None)).transpose()?;
                columns.labels.map(|file| assets.names(file)).transpose()?;
            }
        }
        Ok(footprint)
    }

    fn add_masks(&mut self, preparation: &Preparation, assets: &Assets) -> Result<(), Error> {
        if let Some(file) = preparation.mask {
            self.brain = assets.mask(file)?.volume();
        }
        for &file in preparation.tissues.iter().flatten() {
            assets.tissue(file, preparation.tissue_threshold)?;
        }
        Ok(())
    }

    fn add_bold(&mut self, measure: &BoldMeasure, assets: &Assets) -> Result<(), Error> {
        let (statistic, fwhm, then) = match measure {
            BoldMeasure::Regional { parcellation, .. } => {
                return self.add_network(parcellation, assets);
            }
            BoldMeasure::Map { statistic, fwhm, then, .. } => (statistic, fwhm, then),
        };
        if !self.series.contains(fwhm) {
            self.series.push(*fwhm);
        }
        self.has_ranks |= matches!(statistic, Statistic::Reho { .. });
        let mut maps = 1;
        if let Statistic::Seeds { seeds, .. } = statistic {
            for seed in seeds {
                self.seed = self.seed.max(assets.seed(seed)?.volume());
            }
            maps = seeds.len();
        }
        self.maps = self.maps.max(maps as f64);
        self.add_reduction(&then.reduction, maps, assets)
    }

    fn add_reduction(&mut self, by: &Reduction, maps: usize, assets: &Assets) -> Result<(), Error> {
        match by {
            Reduction::Voxels { mask: None, .. } => self.unmasked += 1.0,
            Reduction::Voxels { mask: Some(mask), size } => {
                self.features += (maps * assets.readout(*mask, *size)?.voxels().count()) as f64;
            }
            Reduction::Means(parcellation) => {
                self.features += maps as f64 * regions(parcellation, assets)?;
            }
            Reduction::KlSimilarity { parcellation, .. } => {
                self.add_network(parcellation, assets)?
            }
        }
        Ok(())
    }

    fn add_network(&mut self, parcellation: &Parcellation, assets: &Assets) -> Result<(), Error> {
        let regions = regions(parcellation, assets)?;
        if regions < 2.0 {
            return Err(Error::NoPair.in_file(assets.name(parcellation.atlas.header)));
        }
        self.regions += regions;
        self.features += regions * (regions + 1.0) / 2.0;
        Ok(())
    }
}

fn regions(parcellation: &Parcellation, assets: &Assets) -> Result<f64, Error> {
    parcellation.mask.map(|file| assets.mask(file)).transpose()?;
    Ok(assets.atlas_of(parcellation)?.regions().len() as f64)
}
