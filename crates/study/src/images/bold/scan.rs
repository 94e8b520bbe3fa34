//! The one pass over a run's volumes, which keeps only what its measures need.

use std::sync::Arc;

use ndarray::Array2;
use orchestrator_imaging::atlas::Parcels;
use orchestrator_imaging::bold::VoxelSeries;
use orchestrator_imaging::nifti::Reader;
use orchestrator_imaging::{Error, Grid, Mask, Smoother};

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
    /// With the place of the measure that each is for.
    regional: Vec<(usize, Means)>,
}

/// Time series of means.
struct Means {
    parcels: Arc<Parcels>,
    /// Judged before smoothing, which spreads a signal into a region that the scan missed.
    seen: Vec<bool>,
    volumes: usize,
    values: Vec<f64>,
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
        let mut scan = Self::new(&grid, preparation, measures, &signals, assets)?;
        loop {
            scan.signals.push(&volume, &volume);
            for Smoothing { smoother, voxels, regional, .. } in &mut scan.smoothings {
                let used = smoother.as_ref().map_or(&volume, |smoother| {
                    smoother.smooth(&volume, &mut smoothed);
                    &smoothed
                });
                voxels.iter_mut().for_each(|voxels| voxels.push(used));
                regional.iter_mut().for_each(|(_, means)| means.push(&volume, used));
            }
            if !reader.next_volume(&mut volume)? {
                return Ok(scan);
            }
        }
    }

    fn new(
        grid: &Grid,
        preparation: &Preparation,
        measures: &[BoldMeasure],
        signals: &[&Mask],
        assets: &Assets,
    ) -> Result<Self, Error> {
        let mut smoothings: Vec<Smoothing> = Vec::new();
        for (place, measure) in measures.iter().enumerate() {
            let (BoldMeasure::Map { fwhm, .. } | BoldMeasure::Regional { fwhm, .. }) = *measure;
            let known = smoothings.iter().position(|smoothing| smoothing.fwhm == fwhm);
            let at = known.unwrap_or(smoothings.len());
            if known.is_none() {
                let smoother = fwhm.map(|fwhm| Smoother::new(grid, fwhm)).transpose()?;
                smoothings.push(Smoothing { fwhm, smoother, voxels: None, regional: Vec::new() });
            }
            if let BoldMeasure::Regional { parcellation, .. } = measure {
                let means = Means::new(assets.parcels(parcellation, grid)?);
                smoothings[at].regional.push((place, means));
            } else if smoothings[at].voxels.is_none() {
                let mask = assets.mask(preparation.mask.ok_or(Error::EmptyMask)?)?;
                smoothings[at].voxels = Some(VoxelSeries::new(grid, &mask));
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
        Self { seen: vec![false; parcels.count()], parcels, volumes: 0, values: Vec::new() }
    }

    fn push(&mut self, raw: &[f32], smoothed: &[f32]) {
        for (place, seen) in self.seen.iter_mut().enumerate() {
            *seen = *seen || self.parcels.is_seen(place, raw);
            self.values.push(self.parcels.mean(place, smoothed));
        }
        self.volumes += 1;
    }

    fn series(&self) -> Array2<f64> {
        let count = self.seen.len();
        Array2::from_shape_fn((self.volumes, count), |(t, place)| {
            if self.seen[place] { self.values[t * count + place] } else { f64::NAN }
        })
    }
}
