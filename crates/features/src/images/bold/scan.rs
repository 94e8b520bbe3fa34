//! The one pass over a run's volumes, which keeps only what its measures need.

use std::sync::Arc;

use ndarray::Array2;
use orchestrator_imaging::atlas::Parcels;
use orchestrator_imaging::bold::VoxelSeries;
use orchestrator_imaging::nifti::Reader;
use orchestrator_imaging::{Error, Grid, Mask, Rules, Smoother};

use crate::images::assets::Assets;
use crate::images::recipe::{BoldMeasure, Preparation};

pub(super) struct Scan {
    smoothings: Vec<Smoothing>,
    signals: Means,
}

/// What is kept of the volumes under one smoothing, or none.
struct Smoothing {
    fwhm: Option<f64>,
    smoother: Option<Smoother>,
    voxels: Option<VoxelSeries>,
    /// Those of `voxels` that have had no signal so far. Smoothing would spread one into them.
    silent: Silent,
    /// With the place of the measure that each is for.
    regional: Vec<(usize, Means)>,
}

/// Time series of means.
struct Means {
    parcels: Arc<Parcels>,
    /// Judged before smoothing, which spreads a signal into a region that the scan missed.
    seen: Vec<bool>,
    /// For each region, the voxels that have been 0 so far, which its mean must not count.
    silent: Vec<Silent>,
    volumes: usize,
    values: Vec<f64>,
}

/// The offsets of voxels that have held nothing but 0, as those outside the field of view do.
#[derive(Default)]
struct Silent(Vec<u32>);

impl Silent {
    fn among(offsets: &[u32], first: &[f32]) -> Self {
        Self(offsets.iter().copied().filter(|&offset| first[offset as usize] == 0.0).collect())
    }

    fn push(&mut self, volume: &[f32]) {
        self.0.retain(|&offset| volume[offset as usize] == 0.0);
    }
}

impl Scan {
    /// `signals` are the masks whose means are confounds.
    pub fn read(
        mut reader: Reader,
        preparation: &Preparation,
        measures: &[BoldMeasure],
        signals: Vec<&Mask>,
        assets: &Assets,
    ) -> Result<Self, Error> {
        let grid = reader.header().grid.clone();
        let (mut volume, mut smoothed) = (Vec::new(), Vec::new());
        // Nothing of the grid's size is allocated until a volume has shown the header to be true.
        for _ in 0..=preparation.drop {
            reader.next_volume(&mut volume)?;
        }
        let mut scan = Self::new(&grid, &volume, preparation, measures, &signals, assets)?;
        loop {
            scan.signals.push(&volume, &volume);
            for Smoothing { smoother, voxels, silent, regional, .. } in &mut scan.smoothings {
                let used = smoother.as_ref().map_or(&volume, |smoother| {
                    smoother.smooth(&volume, &mut smoothed);
                    &smoothed
                });
                voxels.iter_mut().for_each(|voxels| voxels.push(used));
                silent.push(&volume);
                regional.iter_mut().for_each(|(_, means)| means.push(&volume, used));
            }
            if !reader.next_volume(&mut volume)? {
                break;
            }
        }
        for Smoothing { voxels, silent, .. } in &mut scan.smoothings {
            voxels.iter_mut().for_each(|voxels| voxels.exclude(&silent.0));
        }
        Ok(scan)
    }

    fn new(
        grid: &Grid,
        first: &[f32],
        preparation: &Preparation,
        measures: &[BoldMeasure],
        signals: &[&Mask],
        assets: &Assets,
    ) -> Result<Self, Error> {
        let is_current = assets.recipe.rules == Rules::Current;
        let mut smoothings: Vec<Smoothing> = Vec::new();
        for (place, measure) in measures.iter().enumerate() {
            let (BoldMeasure::Map { fwhm, .. } | BoldMeasure::Regional { fwhm, .. }) = *measure;
            let known = smoothings.iter().position(|smoothing| smoothing.fwhm == fwhm);
            let at = known.unwrap_or(smoothings.len());
            if known.is_none() {
                let smoother = fwhm.map(|fwhm| Smoother::new(grid, fwhm)).transpose()?;
                let (silent, regional) = Default::default();
                smoothings.push(Smoothing { fwhm, smoother, voxels: None, silent, regional });
            }
            if let BoldMeasure::Regional { parcellation, .. } = measure {
                let mut means = Means::new(assets.parcels(parcellation, grid)?);
                if is_current {
                    let silent = |place| Silent::among(means.parcels.offsets(place), first);
                    means.silent = (0..means.parcels.count()).map(silent).collect();
                }
                smoothings[at].regional.push((place, means));
            } else if smoothings[at].voxels.is_none() {
                let mask = assets.mask(preparation.mask.ok_or(Error::EmptyMask)?)?;
                let voxels = VoxelSeries::new(grid, &mask);
                if is_current && fwhm.is_some() {
                    smoothings[at].silent = Silent::among(voxels.offsets(), first);
                }
                smoothings[at].voxels = Some(voxels);
            }
        }
        let signals = Parcels::new(signals.iter().map(|mask| mask.offsets_on(grid)).collect());
        Ok(Self { smoothings, signals: Means::new(signals.into()) })
    }

    /// A column for each mask.
    pub fn signals(&self) -> Array2<f64> {
        self.signals.series()
    }

    /// A column for each region of the measure at `place`.
    pub fn regions(&self, place: usize) -> Array2<f64> {
        let mut regional = self.smoothings.iter().flat_map(|smoothing| &smoothing.regional);
        regional.find(|(at, _)| *at == place).expect("each measure's means were kept").1.series()
    }

    pub fn voxels(&self, fwhm: Option<f64>) -> &VoxelSeries {
        let smoothing = self.smoothings.iter().find(|smoothing| smoothing.fwhm == fwhm);
        smoothing.and_then(|kept| kept.voxels.as_ref()).expect("each map's voxels were kept")
    }
}

impl Means {
    fn new(parcels: Arc<Parcels>) -> Self {
        let seen = vec![false; parcels.count()];
        Self { seen, silent: Vec::new(), parcels, volumes: 0, values: Vec::new() }
    }

    fn push(&mut self, raw: &[f32], smoothed: &[f32]) {
        for (place, seen) in self.seen.iter_mut().enumerate() {
            *seen = *seen || self.parcels.is_seen(place, raw);
            self.values.push(self.parcels.mean(place, smoothed));
        }
        self.silent.iter_mut().for_each(|silent| silent.push(raw));
        self.volumes += 1;
    }

    fn series(&self) -> Array2<f64> {
        let count = self.seen.len();
        let scale = |place: usize| {
            let all = self.parcels.offsets(place).len() as f64;
            let silent = self.silent.get(place).map_or(0, |silent| silent.0.len()) as f64;
            if self.seen[place] { all / (all - silent) } else { f64::NAN }
        };
        Array2::from_shape_fn((self.volumes, count), |(t, at)| {
            self.values[t * count + at] * scale(at)
        })
    }
}
