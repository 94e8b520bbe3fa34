//! Reduces a map, which is a volume or lies on the surface, to features.

use std::cell::{Cell, OnceCell};
use std::sync::Arc;

use orchestrator_imaging::atlas::Parcels;
use orchestrator_imaging::measure::{AnyRegionMeasure, RegionValues};
use orchestrator_imaging::surface::Grayordinates;
use orchestrator_imaging::{
    Error, Grid, ImageHeader, Layout, Mask, Rules, Smoother, Space, Uncovered, VoxelReadout, Zeros,
    abnormal,
};

use super::assets::Assets;
use super::outcome::{Measured, RunOutcome};
use super::settings::{MapMeasure, Parcellation, Reduction};
use super::{Files, ImageFile, Quality, screen};

/// The medial wall takes up to about this share of a mesh. More zeros than that are a fault.
const MEDIAL_WALL: f64 = 0.15;

/// This makes 16 MB a volume.
const MAX_SPARE_VOXELS: usize = 4 << 20;

thread_local! {
    /// These are the last subject's volumes. Fresh pages cost more than smoothing a map does.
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
        let mut quality = inspect(&header, assets)?;
        reader.read_volume(assets.settings.reading.volume, &mut raw)?;
        if assets.settings.screens() {
            quality.screened = screen::map(&mut raw, &header.space, file.first);
        }
        let mut map =
            Map::new(&header.space, &mut raw, &mut smoothed, assets.settings.reading.zeros);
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

/// Returns what a subject's header alone says of its fit with the assets.
pub(super) fn inspect(header: &ImageHeader, assets: &Assets) -> Result<Quality, Error> {
    assets.settings.check_sides(header)?;
    assets.check_alignment(header)?;
    let mut quality = Quality::default();
    if !header.oriented {
        quality.warn("the image has neither a qform nor an sform, so left and right are unknown");
    }
    Ok(quality)
}

pub(super) struct Map<'a> {
    space: &'a Space,
    raw: &'a mut [f32],
    zeros: Option<Zeros>,
    /// This is judged only if a measure meets a zero.
    uncovered: OnceCell<Uncovered>,
    /// This is the width of the latest smoothing, and its result.
    smoothed: (Option<f64>, &'a mut Vec<f32>),
}

/// These are the voxels that a measure needs and the scan did not cover.
#[derive(Default)]
struct Gaps {
    offsets: Vec<u32>,
    /// This says how many of them hold 0.
    zeros: usize,
}

impl<'a> Map<'a> {
    pub fn new(
        space: &'a Space,
        raw: &'a mut [f32],
        scratch: &'a mut Vec<f32>,
        zeros: Option<Zeros>,
    ) -> Self {
        Self { space, raw, zeros, uncovered: OnceCell::new(), smoothed: (None, scratch) }
    }

    pub fn measure(
        &mut self,
        measure: &MapMeasure,
        assets: &Assets,
        quality: &mut Quality,
    ) -> Result<Measured, Error> {
        let mut gaps = Gaps::default();
        let measured = match (&measure.reduction, self.space) {
            (&Reduction::Voxels { mask, size }, Space::Volume(grid)) => {
                let (readout, needed): (Arc<VoxelReadout>, Arc<Vec<u32>>) = match mask {
                    Some(mask) => (assets.readout(mask, size)?, assets.needed(mask, grid)?),
                    None => {
                        let all = Mask::whole(self.space);
                        (VoxelReadout::new(&all, size)?.into(), all.offsets_on(self.space).into())
                    }
                };
                if 2.0 * readout.voxels().grid.voxel_volume() < grid.voxel_volume() {
                    quality.warn(
                        "the mask is finer than the image, which multiplies the features and adds \
                         no information; use a coarser mask or `voxel_size`",
                    );
                }
                self.find_gaps(&needed, assets, &mut gaps);
                let values = self.read(measure, &gaps, assets, |map| readout.read(grid, map))?;
                // Without a mask the features include the background, which no subject lacks.
                let background = if mask.is_none() { gaps.zeros } else { 0 };
                Measured::new(values, Layout::Voxels(readout.voxels().clone()))
                    .with_background(background as f64 / grid.voxels() as f64)
            }
            (&Reduction::Voxels { mask, size: None }, Space::Surface(members)) => {
                self.vertices(measure, mask, members, assets, &mut gaps)?
            }
            (Reduction::Voxels { .. }, Space::Surface(_)) => return Err(Error::VoxelSizeOnSurface),
            (Reduction::Regions(parcellation, of_regions), _) => {
                self.regional(measure, parcellation, of_regions, assets, &mut gaps)?
            }
        };
        let usual = self.space.grayordinates().map_or(0.0, |it| MEDIAL_WALL * it.count() as f64);
        if gaps.zeros as f64 > usual && self.zeros.is_none() {
            quality.warn(
                "the map drops to 0 where it was cut off or masked, and those zeros are taken as \
                 missing; if they are true values, set `zeros = \"measured\"`",
            );
        }
        Ok(measured)
    }

    fn vertices(
        &mut self,
        measure: &MapMeasure,
        mask: Option<ImageFile>,
        members: &Arc<Grayordinates>,
        assets: &Assets,
        gaps: &mut Gaps,
    ) -> Result<Measured, Error> {
        let (readout, needed) = &*assets.vertex_readout(mask, members)?;
        self.find_gaps(needed, assets, gaps);
        let values = self.read(measure, gaps, assets, |map| readout.read(map))?;
        // Without a mask the features include the medial wall, which no subject lacks.
        let wall =
            if mask.is_none() { gaps.offsets.len() as f64 / needed.len() as f64 } else { 0.0 };
        let layout = Layout::Vertices(readout.features.clone());
        Ok(Measured::new(values, layout).with_background(wall.min(MEDIAL_WALL)))
    }

    fn regional(
        &mut self,
        measure: &MapMeasure,
        parcellation: &Parcellation,
        of_regions: &AnyRegionMeasure,
        assets: &Assets,
        gaps: &mut Gaps,
    ) -> Result<Measured, Error> {
        let regions = assets.atlas_of(parcellation)?.regions().to_vec();
        let parcels: &Parcels = &*assets.parcels(parcellation, self.space)?;
        let (mut seen, mut covered) = (Vec::new(), 0.0);
        for place in 0..regions.len() {
            let (offsets, before) = (parcels.offsets(place), gaps.offsets.len());
            self.find_gaps(offsets, assets, gaps);
            let share = 1.0 - (gaps.offsets.len() - before) as f64 / offsets.len() as f64;
            // Smoothing would spread values into a region that the scan missed.
            let is_seen = match assets.settings.reading.zeros {
                Some(Zeros::Measured) => share > 0.0,
                _ => parcels.is_seen(place, self.raw),
            };
            seen.push(is_seen);
            covered += if is_seen { share / regions.len() as f64 } else { 0.0 };
        }
        let compute =
            |map: &[f32]| of_regions.compute(&RegionValues { parcels, map, is_seen: &seen });
        let values = self.read(measure, gaps, assets, compute)?;
        let measured = Measured::new(values, of_regions.output().layout(regions));
        Ok(if gaps.offsets.is_empty() { measured } else { measured.with_coverage(covered) })
    }

    fn find_gaps(&self, needed: &[u32], assets: &Assets, gaps: &mut Gaps) {
        if assets.settings.rules == Rules::Version1 {
            return;
        }
        for offset in abnormal(self.raw, needed) {
            if self.is_gap(offset as usize) {
                gaps.offsets.push(offset);
                gaps.zeros += usize::from(self.raw[offset as usize] == 0.0);
            }
        }
    }

    fn is_gap(&self, offset: usize) -> bool {
        let (value, judge) =
            (self.raw[offset], || Uncovered::in_space(self.space, self.raw, self.zeros));
        !value.is_finite() || (value == 0.0 && self.uncovered.get_or_init(judge).has(offset))
    }

    /// Gives `read` the map, smoothed as `measure` asks, with the gaps missing.
    fn read<T>(
        &mut self,
        measure: &MapMeasure,
        gaps: &Gaps,
        assets: &Assets,
        read: impl FnOnce(&[f32]) -> T,
    ) -> Result<T, Error> {
        let offsets = || gaps.offsets.iter().map(|&offset| offset as usize);
        let Some(fwhm) = measure.fwhm else {
            let blank = |offset: usize| std::mem::replace(&mut self.raw[offset], f32::NAN);
            let held: Vec<f32> = offsets().map(blank).collect();
            let result = read(self.raw);
            offsets().zip(held).for_each(|(offset, value)| self.raw[offset] = value);
            return Ok(result);
        };
        match self.space {
            Space::Volume(grid) => self.read_smoothed_volume(grid, fwhm, gaps, read),
            Space::Surface(members) => {
                let has_value = (0..self.raw.len()).map(|offset| !self.is_gap(offset)).collect();
                let smoother = assets.surface_smoother(measure.mesh, members, fwhm, has_value)?;
                smoother.smooth(self.raw, self.smoothed.1);
                Ok(read(self.smoothed.1))
            }
        }
    }

    fn read_smoothed_volume<T>(
        &mut self,
        grid: &Grid,
        fwhm: f64,
        gaps: &Gaps,
        read: impl FnOnce(&[f32]) -> T,
    ) -> Result<T, Error> {
        let smoother = Smoother::new(grid, fwhm)?;
        if self.smoothed.0 != Some(fwhm) {
            smoother.smooth(self.raw, self.smoothed.1);
            self.smoothed.0 = Some(fwhm);
        }
        if gaps.offsets.is_empty() {
            return Ok(read(self.smoothed.1));
        }
        Ok(read(&smoother.without_gaps(self.smoothed.1, &gaps.offsets)))
    }
}
