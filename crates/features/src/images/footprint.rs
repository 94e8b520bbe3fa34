//! Estimates how much memory and time a subject's task will take.

use orchestrator_imaging::Error;
use orchestrator_imaging::measure::Output;
use orchestrator_task::Failure;

use super::assets::{Assets, REMEMBERED_BYTES};
use super::find::Size;
use super::settings::{BoldMap, BoldMeasure, Computation, Parcellation, Preparation, Reduction};
use super::{AssetFiles, ExtractionSettings, Files, Roles};

/// This says what the assets say about the size of an extraction.
#[derive(Default)]
pub struct Footprint {
    /// This memory is needed for decoding and keeping the assets.
    asset_bytes: f64,
    /// The assets fix this many features, over all modalities.
    features: f64,
    /// This many modalities have a feature for each voxel of the image.
    unmasked: f64,
    /// This many time series of regions are held at once.
    regions: f64,
    /// This many maps of the whole grid are held at once.
    maps: f64,
    /// This is the brain mask's size, in mm³.
    brain: f64,
    /// This is the largest seed's size, in mm³. Its series are cleaned in double precision.
    seed: f64,
    /// These are the smoothings under which the brain's time series are kept.
    series: Vec<Option<f64>>,
    /// The measures allocate so many bytes for each voxel and volume, beside the series.
    bytes_per_sample: usize,
    /// It is true if a measure needs more of a run than its regions' means.
    needs_volumes: bool,
    /// So many smoothings follow a mesh.
    surface_smoothings: f64,
}

impl ExtractionSettings {
    /// Reads and checks the assets.
    pub fn footprint(&self, assets: AssetFiles) -> Result<Footprint, Failure> {
        let measure = || Footprint::new(&self.computation, &Assets::new(self, assets)?);
        measure().map_err(Failure::input)
    }
}

impl Footprint {
    /// Returns the peak bytes and seconds of one subject's task.
    pub fn estimate(&self, roles: &Roles) -> (u64, f64) {
        let (mut peak, mut seconds, mut kept) = (0.0_f64, 0.0, 0.0);
        for run in &roles.runs {
            let (bytes, features, time) = match run.size {
                // Text may be gzipped, and is split into cells before it is parsed.
                Size::Table { bytes } => (24.0 * bytes as f64, 0.0, 0.002 + 1e-8 * bytes as f64),
                Size::Image { voxels, volumes, voxel_volume, is_on_surface } => {
                    let (voxels, volumes) = (voxels as f64, volumes as f64);
                    // A mask gains a few voxels on another grid.
                    let inside = voxels.min(1.05 * self.brain / voxel_volume);
                    let per_sample = 4 * self.series.len() + self.bytes_per_sample;
                    // A surface file may have to be held whole, which a NIfTI file never is.
                    let is_held = is_on_surface && (self.needs_volumes || self.regions == 0.0);
                    let held = if is_held { 4.0 * voxels * volumes } else { 0.0 };
                    let smoothing = self.surface_smoothings * voxels;
                    let bytes = inside * (per_sample as f64 * volumes + 32.0)
                        + held
+ 600.0 * smoothing
+ 40.0 * volumes * inside.min(self.seed / voxel_volume)
                        + voxels * (24.0 + 4.0 * self.maps)
                        + 40.0 * self.regions * (volumes + self.regions)
                        // The cleaning's matrices, which are volumes × volumes.
                        + if self.series.is_empty() { 24.0 } else { 80.0 } * volumes * volumes;
                    (
                        bytes,
                        self.unmasked * voxels,
                        (6e-9 * voxels + 3e-7 * smoothing) * volumes + 4e-9 * voxels,
                    )
                }
            };
            peak = peak.max(bytes);
            seconds += time;
            kept += 4.0 * (self.features + features);
        }
        ((peak + self.asset_bytes + 5.0 * kept) as u64 + (8 << 20), seconds)
    }

    fn new(computation: &Computation, assets: &Assets) -> Result<Self, Error> {
        let mut footprint = Self::default();
        let voxels = assets.headers().map(|asset| Ok(asset?.1.space.count() as f64));
        let voxels: Vec<f64> = voxels.collect::<Result<_, Error>>()?;
        footprint.asset_bytes = 8.0 * voxels.iter().copied().fold(0.0, f64::max)
            + (4.0 * voxels.iter().sum::<f64>()).min(REMEMBERED_BYTES as f64);
        for &file in &assets.settings.meshes {
            let vertices: usize =
                assets.meshes(file)?.0.iter().flatten().map(|it| it.points.len()).sum();
            footprint.asset_bytes += 200.0 * vertices as f64;
        }
        for asset in assets.headers().filter(|_| assets.settings.reads_images()) {
            let (name, header) = asset?;
            assets.settings.check_sides(&header).map_err(|error| error.in_file(name))?;
        }
        match computation {
            Computation::Maps(measures) => {
                for measure in measures {
                    footprint.add_smoothing(measure.fwhm, assets);
                    footprint.add_reduction(&measure.reduction, 1, assets)?;
                }
            }
            Computation::Bold(preparation, measures) => {
                footprint.add_masks(preparation, assets)?;
                measures.iter().try_for_each(|measure| footprint.add_bold(measure, assets))?;
            }
            Computation::Series(columns, _) | Computation::Matrix(columns, _) => {
                columns.atlas.map(|file| assets.atlas(file, None, None, None)).transpose()?;
                columns.labels.map(|file| assets.names(file)).transpose()?;
            }
        }
        Ok(footprint)
    }

    fn add_masks(&mut self, preparation: &Preparation, assets: &Assets) -> Result<(), Error> {
        let size = |file| Ok::<_, Error>(assets.mask(file)?.size());
        self.brain = preparation.mask.map_or(Ok(f64::INFINITY), size)?;
        for &file in preparation.tissues.iter().flatten() {
            assets.tissue(file, preparation.tissue_threshold)?;
        }
        Ok(())
    }

    fn add_smoothing(&mut self, fwhm: Option<f64>, assets: &Assets) {
        self.surface_smoothings += f64::from(fwhm.is_some() && !assets.settings.meshes.is_empty());
    }

    fn add_bold(&mut self, measure: &BoldMeasure, assets: &Assets) -> Result<(), Error> {
        self.needs_volumes |= !measure.needs_only_means();
        self.add_smoothing(measure.fwhm(), assets);
        let BoldMap { measure, seeds, fwhm, then, .. } = match measure {
            BoldMeasure::Regional { parcellation, .. } => {
                return self.add_network(parcellation, assets);
            }
            BoldMeasure::Map(map) => map,
        };
        if !self.series.contains(fwhm) {
            self.series.push(*fwhm);
        }
        self.add_smoothing(then.fwhm, assets);
        self.bytes_per_sample = self.bytes_per_sample.max(measure.needs().bytes_per_sample);
        for seed in seeds {
            self.seed = self.seed.max(assets.seed(seed)?.size());
        }
        let maps = seeds.len().max(1);
        self.maps = self.maps.max(maps as f64);
        self.add_reduction(&then.reduction, maps, assets)
    }

    fn add_reduction(&mut self, by: &Reduction, maps: usize, assets: &Assets) -> Result<(), Error> {
        match by {
            Reduction::Voxels { mask: None, .. } => self.unmasked += 1.0,
            Reduction::Voxels { mask: Some(mask), size } => {
                let count = match assets.mask(*mask)? {
                    vertices if vertices.space().grid().is_none() => vertices.count(),
                    _ => assets.readout(*mask, *size)?.voxels().count(),
                };
                self.features += (maps * count) as f64;
            }
            Reduction::Regions(parcellation, measure) if measure.output() == Output::Regions => {
                self.features += maps as f64 * regions(parcellation, assets)?;
            }
            Reduction::Regions(parcellation, _) => self.add_network(parcellation, assets)?,
        }
        Ok(())
    }

    fn add_network(&mut self, parcellation: &Parcellation, assets: &Assets) -> Result<(), Error> {
        let regions = regions(parcellation, assets)?;
        if regions < 2.0 {
            return Err(Error::NoPair.in_file(assets.name(parcellation.atlas.image.first)));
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
