//! From a 3D map to features.

use std::cell::Cell;

use orchestrator_imaging::measure::kl_similarity;
use orchestrator_imaging::nifti::Header;
use orchestrator_imaging::{Error, Grid, Layout, Mask, Smoother, VoxelReadout};

use super::assets::Assets;
use super::outcome::{Measured, RunOutcome};
use super::recipe::{MapMeasure, Reduction};
use super::{Files, ImageFile, Quality};

/// 16 MB a volume.
const MAX_SPARE_VOXELS: usize = 4 << 20;

thread_local! {
    /// The last subject's volumes. Fresh pages cost more than smoothing a map does.
    static SPARE: Cell<[Vec<f32>; 2]> = Cell::default();
}

pub(super) fn extract(
    measures: &[MapMeasure],
    assets: &Assets,
    file: ImageFile,
    files: &dyn Files,
) -> Result<Vec<RunOutcome>, Error> {
    let [mut raw, mut smoothed] = SPARE.take();
    let outcomes = file.read(files, |mut reader| {
        let header = reader.header().clone();
        if header.volumes > 1 {
            return Err(Error::NotOneVolume(header.volumes));
        }
        let quality = inspect(&header, assets)?;
        reader.next_volume(&mut raw)?;
        let mut map = Map::new(&header.grid, &raw, &mut smoothed);
        let outcome = |measure| {
            let mut quality = quality.clone();
            let measured = map.measure(measure, assets, &mut quality)?;
            Ok(RunOutcome::new(Ok(measured), quality))
        };
        measures.iter().map(outcome).collect()
    });
    if raw.capacity() <= MAX_SPARE_VOXELS {
        SPARE.set([raw, smoothed]);
    }
    outcomes
}

/// What a subject's header alone says of its fit with the assets.
pub(super) fn inspect(header: &Header, assets: &Assets) -> Result<Quality, Error> {
    assets.check_alignment(header)?;
    let mut quality = Quality::default();
    if !header.oriented {
        quality.warn("the image has neither a qform nor an sform, so left and right are unknown");
    }
    Ok(quality)
}

pub(super) struct Map<'a> {
    grid: &'a Grid,
    raw: &'a [f32],
    /// The width of the latest smoothing, and its result.
    smoothed: (Option<f64>, &'a mut Vec<f32>),
}

impl<'a> Map<'a> {
    pub fn new(grid: &'a Grid, raw: &'a [f32], scratch: &'a mut Vec<f32>) -> Self {
        Self { grid, raw, smoothed: (None, scratch) }
    }

    pub fn measure(
        &mut self,
        measure: &MapMeasure,
        assets: &Assets,
        quality: &mut Quality,
    ) -> Result<Measured, Error> {
        let (grid, raw) = (self.grid, self.raw);
        let map = self.smooth(measure.fwhm)?;
        let (parcellation, points) = match &measure.reduction {
            &Reduction::Voxels { mask, size } => {
                let readout = match mask {
                    Some(mask) => assets.readout(mask, size)?,
                    None => {
                        let everywhere = Mask::new(grid.clone(), vec![true; grid.voxels()])?;
                        VoxelReadout::new(&everywhere, size)?.into()
                    }
                };
                let voxels = readout.voxels().clone();
                if 2.0 * voxels.grid.voxel_volume() < grid.voxel_volume() {
                    quality.warn(
                        "the mask is finer than the image, which multiplies the features and adds \
                         no information; use a coarser mask or `voxel_size`",
                    );
                }
                return Ok(Measured::new(readout.read(grid, map), Layout::Voxels(voxels)));
            }
            Reduction::Means(parcellation) => (parcellation, None),
            Reduction::KlSimilarity { parcellation, points } => (parcellation, Some(*points)),
        };
        let regions = assets.atlas_of(parcellation)?.regions().to_vec();
        let parcels = assets.parcels(parcellation, grid)?;
        // Smoothing would spread values into a region that the scan missed.
        let places = (0..regions.len()).map(|at| parcels.is_seen(at, raw).then_some(at));
        Ok(match points {
            None => {
                let means = places.map(|at| at.map_or(f32::NAN, |at| parcels.mean(at, map) as f32));
                Measured::new(means.collect(), Layout::Regions(regions))
            }
            Some(points) => {
                let values =
                    places.map(|at| at.map_or_else(Vec::new, |at| parcels.values(at, map)));
                Measured::new(kl_similarity(values, points), Layout::Edges(regions))
            }
        })
    }

    fn smooth(&mut self, fwhm: Option<f64>) -> Result<&[f32], Error> {
        let Some(width) = fwhm else { return Ok(self.raw) };
        if self.smoothed.0 != fwhm {
            Smoother::new(self.grid, width)?.smooth(self.raw, self.smoothed.1);
            self.smoothed.0 = fwhm;
        }
        Ok(self.smoothed.1)
    }
}
