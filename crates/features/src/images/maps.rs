//! From a 3D map to features.

use std::cell::{Cell, OnceCell};

use orchestrator_imaging::atlas::Parcels;
use orchestrator_imaging::measure::kl_similarity;
use orchestrator_imaging::nifti::Header;
use orchestrator_imaging::{
    Error, Grid, Layout, Mask, Rules, Smoother, Uncovered, VoxelReadout, Zeros,
};

use super::assets::Assets;
use super::outcome::{Measured, RunOutcome};
use super::recipe::{MapMeasure, Parcellation, Reduction};
use super::{Files, ImageFile, Quality, screen};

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
        let mut quality = inspect(&header, assets)?;
        reader.next_volume(&mut raw)?;
        if assets.recipe.screens() {
            quality.screened = screen::map(&mut raw, &header.grid, file.header);
        }
        let mut map = Map::new(&header.grid, &mut raw, &mut smoothed, assets.recipe.vouched.zeros);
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
    assets.recipe.check_sides(header)?;
    assets.check_alignment(header)?;
    let mut quality = Quality::default();
    if !header.oriented {
        quality.warn("the image has neither a qform nor an sform, so left and right are unknown");
    }
    Ok(quality)
}

pub(super) struct Map<'a> {
    grid: &'a Grid,
    raw: &'a mut [f32],
    zeros: Option<Zeros>,
    /// Judged only if a measure meets a zero.
    uncovered: OnceCell<Uncovered>,
    /// The width of the latest smoothing, and its result.
    smoothed: (Option<f64>, &'a mut Vec<f32>),
}

/// The voxels that a measure needs and the scan did not cover.
#[derive(Default)]
struct Gaps {
    offsets: Vec<u32>,
    /// How many of them hold 0.
    zeros: usize,
}

impl<'a> Map<'a> {
    pub fn new(
        grid: &'a Grid,
        raw: &'a mut [f32],
        scratch: &'a mut Vec<f32>,
        zeros: Option<Zeros>,
    ) -> Self {
        Self { grid, raw, zeros, uncovered: OnceCell::new(), smoothed: (None, scratch) }
    }

    pub fn measure(
        &mut self,
        measure: &MapMeasure,
        assets: &Assets,
        quality: &mut Quality,
    ) -> Result<Measured, Error> {
        let (mut gaps, fwhm) = (Gaps::default(), measure.fwhm);
        let measured = match &measure.reduction {
            &Reduction::Voxels { mask, size } => {
                let (readout, needed) = match mask {
                    Some(mask) => (assets.readout(mask, size)?, assets.needed(mask, self.grid)?),
                    None => {
                        let all = Mask::new(self.grid.clone(), vec![true; self.grid.voxels()])?;
                        (VoxelReadout::new(&all, size)?.into(), all.offsets_on(self.grid).into())
                    }
                };
                let (grid, voxels) = (self.grid, readout.voxels().clone());
                if 2.0 * voxels.grid.voxel_volume() < grid.voxel_volume() {
                    quality.warn(
                        "the mask is finer than the image, which multiplies the features and adds \
                         no information; use a coarser mask or `voxel_size`",
                    );
                }
                self.find_gaps(&needed, assets, &mut gaps);
                let values = self.read(fwhm, &gaps, |map| readout.read(grid, map))?;
                // Without a mask the features include the background, which no subject lacks.
                let background = if mask.is_none() { gaps.zeros } else { 0 };
                Measured::new(values, Layout::Voxels(voxels))
                    .with_background(background as f64 / grid.voxels() as f64)
            }
            Reduction::Means(parcellation) => {
                self.regional(parcellation, fwhm, None, assets, &mut gaps)?
            }
            Reduction::KlSimilarity { parcellation, points } => {
                self.regional(parcellation, fwhm, Some(*points), assets, &mut gaps)?
            }
        };
        if gaps.zeros > 0 && self.zeros.is_none() {
            quality.warn(
                "the map drops to 0 where it was cut off or masked, and those zeros are taken as \
                 missing; if they are true values, set `zeros = \"measured\"`",
            );
        }
        Ok(measured)
    }

    /// The regions' means, or with `points` their KL similarity.
    fn regional(
        &mut self,
        parcellation: &Parcellation,
        fwhm: Option<f64>,
        points: Option<usize>,
        assets: &Assets,
        gaps: &mut Gaps,
    ) -> Result<Measured, Error> {
        let regions = assets.atlas_of(parcellation)?.regions().to_vec();
        let parcels: &Parcels = &*assets.parcels(parcellation, self.grid)?;
        let (mut places, mut covered) = (Vec::new(), 0.0);
        for place in 0..regions.len() {
            let (offsets, before) = (parcels.offsets(place), gaps.offsets.len());
            self.find_gaps(offsets, assets, gaps);
            let share = 1.0 - (gaps.offsets.len() - before) as f64 / offsets.len() as f64;
            // Smoothing would spread values into a region that the scan missed.
            let is_seen = match assets.recipe.vouched.zeros {
                Some(Zeros::Measured) => share > 0.0,
                _ => parcels.is_seen(place, self.raw),
            };
            places.push(is_seen.then_some(place));
            covered += if is_seen { share / regions.len() as f64 } else { 0.0 };
        }
        let places = places.into_iter();
        let measured = self.read(fwhm, gaps, |map| match points {
            None => {
                let means = places.map(|at| at.map_or(f32::NAN, |at| parcels.mean(at, map) as f32));
                Measured::new(means.collect(), Layout::Regions(regions))
            }
            Some(points) => {
                let values =
                    places.map(|at| at.map_or_else(Vec::new, |at| parcels.values(at, map)));
                Measured::new(kl_similarity(values, points), Layout::Edges(regions))
            }
        })?;
        Ok(if gaps.offsets.is_empty() { measured } else { measured.with_coverage(covered) })
    }

    fn find_gaps(&self, needed: &[u32], assets: &Assets, gaps: &mut Gaps) {
        if assets.recipe.rules == Rules::Version1 {
            return;
        }
        for &offset in needed.iter().filter(|&&offset| !self.raw[offset as usize].is_normal()) {
            let value = self.raw[offset as usize];
            let uncovered = || Uncovered::of(self.grid, self.raw, self.zeros);
            let is_fill =
                value == 0.0 && self.uncovered.get_or_init(uncovered).has(offset as usize);
            if is_fill || !value.is_finite() {
                gaps.offsets.push(offset);
                gaps.zeros += usize::from(is_fill);
            }
        }
    }

    /// Gives `read` the map, smoothed by `fwhm`, with the gaps missing.
    fn read<T>(
        &mut self,
        fwhm: Option<f64>,
        gaps: &Gaps,
        read: impl FnOnce(&[f32]) -> T,
    ) -> Result<T, Error> {
        let offsets = || gaps.offsets.iter().map(|&offset| offset as usize);
        let Some(width) = fwhm else {
            let blank = |offset: usize| std::mem::replace(&mut self.raw[offset], f32::NAN);
            let held: Vec<f32> = offsets().map(blank).collect();
            let result = read(self.raw);
            offsets().zip(held).for_each(|(offset, value)| self.raw[offset] = value);
            return Ok(result);
        };
        let smoother = Smoother::new(self.grid, width)?;
        if self.smoothed.0 != fwhm {
            smoother.smooth(self.raw, self.smoothed.1);
            self.smoothed.0 = fwhm;
        }
        if gaps.offsets.is_empty() {
            return Ok(read(self.smoothed.1));
        }
        Ok(read(&smoother.without_gaps(self.smoothed.1, &gaps.offsets)))
    }
}
