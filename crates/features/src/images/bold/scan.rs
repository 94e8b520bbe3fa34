//! Makes the one pass over a run's volumes, which keeps only what its measures need.

use std::collections::VecDeque;
use std::sync::Arc;

use ndarray::Array2;
use orchestrator_imaging::atlas::{Parcels, RegionSums};
use orchestrator_imaging::bold::VoxelSeries;
use orchestrator_imaging::surface::SurfaceSmoother;
use orchestrator_imaging::{Error, ImageReader, Mask, Rules, Smoother, Space};

use crate::images::assets::Assets;
use crate::images::settings::{BoldMeasure, Preparation};

pub(super) struct Scan {
    /// This has a column for each mask whose mean is a confound.
    pub signals: Array2<f64>,
    /// Each regional measure has a matrix here, with a column for each region.
    pub regions: Vec<Array2<f64>>,
    /// The measures of voxels share these, if they smooth alike.
    pub voxels: Vec<VoxelSeries>,
    /// Each measure has the index of its series here, in `regions` or in `voxels`.
    pub slots: Vec<usize>,
}

/// This keeps what the measures need of the volumes under one smoothing, or under none.
struct Smoothing {
    fwhm: Option<f64>,
    kernel: Option<Kernel>,
    /// The series come with their slot.
    voxels: Option<(usize, VoxelSeries)>,
    /// These voxels have had no signal so far. Smoothing would spread one into them.
    silent: Silent,
    regional: Vec<(usize, Means)>,
}

enum Kernel {
    Volume(Smoother),
    Surface(Arc<SurfaceSmoother>),
}

/// Time series of means.
struct Means {
    parcels: Arc<Parcels>,
    /// This is judged before smoothing, which spreads a signal into a region that the scan missed.
    seen: Vec<bool>,
    /// For each region, this holds the voxels that have been 0 so far, which its mean must not
    /// count.
    silent: Vec<Silent>,
    volumes: usize,
    values: Vec<f64>,
}

/// These are the offsets of voxels that have held nothing but 0, as those outside the field of view
/// do.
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
        mut reader: ImageReader,
        preparation: &Preparation,
        measures: &[BoldMeasure],
        signals: Vec<&Mask>,
        assets: &Assets,
    ) -> Result<Self, Error> {
        if reader.is_by_series() && measures.iter().all(BoldMeasure::needs_only_means) {
            return Self::of_series(reader, preparation, measures, &signals, assets);
        }
        let space = reader.header().space.clone();
        let (mut volume, mut smoothed) = (Vec::new(), Vec::new());
        // Nothing of the grid's size is allocated until a volume has shown the header to be true.
        for _ in 0..=preparation.drop {
            reader.next_volume(&mut volume)?;
        }
        // Smoothing along a mesh must know beforehand which vertices never have a signal.
        let (mut ahead, mut later) = (VecDeque::new(), Vec::new());
        let looks_ahead = space.grid().is_none() && measures.iter().any(|it| it.fwhm().is_some());
        while looks_ahead && reader.next_volume(&mut later)? {
            ahead.push_back(std::mem::take(&mut later));
        }
        let start = Start { space: &space, first: &volume, ahead: &ahead, preparation, assets };
        let (mut smoothings, slots) = start.smoothings(measures)?;
        let mut signals = Means::new(parcels_of(&signals, &space).into());
        loop {
            signals.push(&volume, &volume);
            for Smoothing { kernel, voxels, silent, regional, .. } in &mut smoothings {
                match kernel {
                    Some(Kernel::Volume(smoother)) => smoother.smooth(&volume, &mut smoothed),
                    Some(Kernel::Surface(smoother)) => smoother.smooth(&volume, &mut smoothed),
                    None => {}
                }
                let used = if kernel.is_some() { &smoothed } else { &volume };
                voxels.iter_mut().for_each(|(_, voxels)| voxels.push(used));
                silent.push(&volume);
                regional.iter_mut().for_each(|(_, means)| means.push(&volume, used));
            }
            match ahead.pop_front() {
                Some(next) => volume = next,
                None if reader.next_volume(&mut volume)? => {}
                None => break,
            }
        }
        let (mut regions, mut voxels) = (Vec::new(), Vec::new());
        for Smoothing { voxels: mut own, silent, regional, .. } in smoothings {
            own.iter_mut().for_each(|(_, voxels)| voxels.exclude(&silent.0));
            voxels.extend(own);
            regions.extend(regional.into_iter().map(|(slot, means)| (slot, means.series())));
        }
        Ok(Self {
            signals: signals.series(),
            regions: by_slot(regions),
            voxels: by_slot(voxels),
            slots,
        })
    }

    /// Adds up the regions' means from a file that stores one vertex's series after another, and
    /// so never holds the run.
    fn of_series(
        reader: ImageReader,
        preparation: &Preparation,
        measures: &[BoldMeasure],
        signals: &[&Mask],
        assets: &Assets,
    ) -> Result<Self, Error> {
        let (space, dropped) = (&reader.header().space, preparation.drop);
        let volumes = reader.header().volumes.saturating_sub(dropped);
        let (mut signals, mut regions) =
            (RegionSums::new(&parcels_of(signals, space), volumes), Vec::new());
        for measure in measures {
            if let BoldMeasure::Regional { parcellation, .. } = measure {
                regions.push(RegionSums::new(&*assets.parcels(parcellation, space)?, volumes));
            }
        }
        reader.read_series(&mut |offset, series| {
            let kept = &series[series.len() - volumes..];
            regions.iter_mut().chain([&mut signals]).for_each(|sums| sums.add(offset, kept));
        })?;
        Ok(Self {
            signals: signals.means(),
            regions: regions.iter().map(RegionSums::means).collect(),
            voxels: Vec::new(),
            slots: (0..measures.len()).collect(),
        })
    }
}

fn parcels_of(masks: &[&Mask], space: &Space) -> Parcels {
    Parcels::new(masks.iter().map(|mask| mask.offsets_on(space)).collect())
}

fn by_slot<T>(mut series: Vec<(usize, T)>) -> Vec<T> {
    series.sort_by_key(|&(slot, _)| slot);
    series.into_iter().map(|(_, series)| series).collect()
}

/// This holds what is known of a run once its first volume has been read.
struct Start<'a> {
    space: &'a Space,
    first: &'a [f32],
    /// These are all the other volumes, if the run is smoothed along a mesh.
    ahead: &'a VecDeque<Vec<f32>>,
    preparation: &'a Preparation,
    assets: &'a Assets<'a>,
}

impl Start<'_> {
    /// Returns one for each distinct width, and the slot of each measure.
    fn smoothings(&self, measures: &[BoldMeasure]) -> Result<(Vec<Smoothing>, Vec<usize>), Error> {
        let Self { space, first, preparation, assets, .. } = *self;
        let is_current = assets.settings.rules == Rules::Current;
        let (mut smoothings, mut slots) = (Vec::<Smoothing>::new(), Vec::new());
        for measure in measures {
            let fwhm = measure.fwhm();
            let known = smoothings.iter().position(|smoothing| smoothing.fwhm == fwhm);
            let at = known.unwrap_or(smoothings.len());
            if known.is_none() {
                let kernel = fwhm.map(|fwhm| self.kernel(fwhm)).transpose()?;
                let (silent, regional) = Default::default();
                smoothings.push(Smoothing { fwhm, kernel, voxels: None, silent, regional });
            }
            // A surface's kernel leaves the silent vertices missing, so the means skip them anyway.
            let counts_silent =
                is_current && !matches!(smoothings[at].kernel, Some(Kernel::Surface(_)));
            if let BoldMeasure::Regional { parcellation, .. } = measure {
                let mut means = Means::new(assets.parcels(parcellation, space)?);
                if counts_silent {
                    let silent = |place| Silent::among(means.parcels.offsets(place), first);
                    means.silent = (0..means.parcels.count()).map(silent).collect();
                }
                let slot = smoothings.iter().map(|smoothing| smoothing.regional.len()).sum();
                smoothings[at].regional.push((slot, means));
                slots.push(slot);
            } else if let Some((slot, _)) = &smoothings[at].voxels {
                slots.push(*slot);
            } else {
                let whole = || Ok(Mask::whole(space).into());
                let mask = preparation.mask.map_or_else(whole, |file| assets.mask(file))?;
                let voxels = VoxelSeries::new(space, &mask);
                if counts_silent && fwhm.is_some() {
                    smoothings[at].silent = Silent::among(voxels.offsets(), first);
                }
                let slot = smoothings.iter().filter(|smoothing| smoothing.voxels.is_some()).count();
                smoothings[at].voxels = Some((slot, voxels));
                slots.push(slot);
            }
        }
        Ok((smoothings, slots))
    }

    fn kernel(&self, fwhm: f64) -> Result<Kernel, Error> {
        let members = match self.space {
            Space::Volume(grid) => return Smoother::new(grid, fwhm).map(Kernel::Volume),
            Space::Surface(members) => members,
        };
        // As for a voxel, a series that is constant or ever missing is no signal.
        let mut travel = vec![0.0; self.first.len()];
        for volume in self.ahead {
            let steps = volume.iter().zip(self.first).map(|(value, first)| (value - first).abs());
            travel.iter_mut().zip(steps).for_each(|(travel, step)| *travel += step);
        }
        let has_signal = travel.iter().map(|travel: &f32| travel.is_normal()).collect();
        self.assets
            .surface_smoother(self.preparation.mesh, members, fwhm, has_signal)
            .map(Kernel::Surface)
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
