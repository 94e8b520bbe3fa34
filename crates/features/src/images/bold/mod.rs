//! Computes all measures of one BOLD run, from one pass over its file.

mod nuisance;
mod scan;

use orchestrator_imaging::bold::{Cleaner, RepetitionTime, Unfit, VoxelSeries, sidecar_tr};
use orchestrator_imaging::measure::{CleanRun, blank_flat_series};
use orchestrator_imaging::{Error, ImageHeader, Zeros};

use super::assets::Assets;
use super::find::RunFiles;
use super::maps::{Map, inspect};
use super::outcome::{Measured, RunOutcome};
use super::settings::{BoldMap, BoldMeasure, Preparation};
use super::{Files, Quality, Roles};
use nuisance::Nuisance;
use scan::Scan;

/// Below this many degrees of freedom, correlations are mostly noise.
const FEW_DEGREES: f64 = 5.0;

/// This is one run, and what is to be done with it.
pub(super) struct BoldRun<'a> {
    pub preparation: &'a Preparation,
    pub measures: &'a [BoldMeasure],
    pub assets: &'a Assets<'a>,
    pub roles: &'a Roles,
    pub run: &'a RunFiles,
    pub files: &'a dyn Files,
}

/// This says what is known of a usable run before its volumes are read.
pub(super) struct Ready<'a> {
    tr: f64,
    nuisance: Nuisance<'a>,
    kept: Vec<bool>,
}

impl BoldRun<'_> {
    /// Reads the sidecars and the confounds. The inner error says why the run is left out.
    pub fn prepare<'a>(
        &'a self,
        header: &'a ImageHeader,
        quality: &mut Quality,
    ) -> Result<Result<Ready<'a>, String>, Error> {
        let Self { preparation, measures, assets, roles, run, files } = *self;
        if roles.lacks_confounds {
            quality.warn("a run is left out, and the others are used (no confounds table)");
        }
        let tr = repetition_time(preparation, measures, header, run, files, quality)?;
        let mut nuisance = Nuisance::read(preparation, header, run, files)?;
        let kept = match nuisance.screen(quality)? {
            Ok(kept) => kept,
            Err(reason) => return Ok(Err(reason)),
        };
        nuisance.choose(assets, roles, files, quality)?;
        Ok(Ok(Ready { tr, nuisance, kept }))
    }

    pub fn extract(&self) -> Result<Vec<RunOutcome>, Error> {
        let Self { preparation, measures, assets, .. } = *self;
        self.run.file.read(self.files, |reader| {
            let header = reader.header().clone();
            let mut quality = inspect(&header, assets)?;
            let excluded = |reason: String, quality: &Quality| {
                let outcome = |_| RunOutcome::new(Err(reason.clone()), quality.clone());
                Ok(measures.iter().map(outcome).collect())
            };
            let Ready { tr, nuisance, kept } = match self.prepare(&header, &mut quality)? {
                Ok(ready) => ready,
                Err(reason) => return excluded(reason, &quality),
            };
            let scan = Scan::read(reader, preparation, measures, nuisance.masks(), assets)?;
            let cleaner = nuisance.regressors(scan.signals.view()).and_then(|confounds| {
                Cleaner::new(preparation.cleaning, tr, &kept, confounds)
                    .map_err(|why| why.to_string())
            });
            let cleaner = match cleaner {
                Ok(cleaner) => cleaner,
                Err(reason) => return excluded(reason, &quality),
            };
            if cleaner.degrees_of_freedom() < FEW_DEGREES {
                quality.warn(
                    "filtering and regression leave almost no degrees of freedom; regress fewer \
                 confounds or widen the band",
                );
            }
            let outcome = |(measure, &slot)| {
                let mut quality = quality.clone();
                let measured = self.compute(measure, slot, &scan, &cleaner, &mut quality)?;
                Ok(RunOutcome::new(measured.map_err(|why| why.to_string()), quality))
            };
            measures.iter().zip(&scan.slots).map(outcome).collect()
        })
    }

    /// `slot` says which of the scan's series the measure starts from.
    fn compute(
        &self,
        measure: &BoldMeasure,
        slot: usize,
        scan: &Scan,
        cleaner: &Cleaner,
        quality: &mut Quality,
    ) -> Result<Result<Measured, Unfit>, Error> {
        match measure {
            BoldMeasure::Map(map) => self.compute_map(map, &scan.voxels[slot], cleaner, quality),
            BoldMeasure::Regional { parcellation, measure, .. } => {
                let mut series = scan.regions[slot].clone();
                let present = blank_flat_series(&mut series);
                let regions = self.assets.atlas_of(parcellation)?.regions().to_vec();
                let cleaned = cleaner.clean(series.view());
                Ok(Measured::of_series(measure, cleaned, cleaner.times(), present, regions))
            }
        }
    }

    fn compute_map(
        &self,
        map: &BoldMap,
        series: &VoxelSeries,
        cleaner: &Cleaner,
        quality: &mut Quality,
    ) -> Result<Result<Measured, Unfit>, Error> {
        let Self { preparation, assets, .. } = *self;
        let seeds: Vec<_> =
            map.seeds.iter().map(|seed| assets.seed(seed)).collect::<Result<_, _>>()?;
        let meshes = preparation.mesh.map(|file| assets.meshes(file)).transpose()?;
        let seeds: Vec<_> = seeds.iter().map(|mask| &**mask).collect();
        let band = preparation.cleaning.band;
        let run = CleanRun { series, cleaner, band, seeds: &seeds, meshes: meshes.as_deref() };
        let maps = match map.measure.compute(&run) {
            Ok(maps) => maps,
            Err(unfit) => return Ok(Err(unfit)),
        };
        let (count, mut values, mut last) = (maps.len(), Vec::new(), None);
        for mut own in maps {
            map.normalize.apply(&mut own);
            let measured =
                Map::new(series.space(), &mut own, &mut Vec::new(), Some(Zeros::Measured))
                    .measure(&map.then, assets, quality)?;
            values.extend(&measured.values);
            last = Some(measured);
        }
        let Some(last) = last else { return Ok(Err(Unfit::Lacks("seeds"))) };
        Ok(Ok(last.side_by_side(values, count)))
    }
}

/// Returns NaN if it is unknown and nothing needs it.
fn repetition_time(
    preparation: &Preparation,
    measures: &[BoldMeasure],
    header: &ImageHeader,
    run: &RunFiles,
    files: &dyn Files,
    quality: &mut Quality,
) -> Result<f64, Error> {
    let stated = |set: &Vec<usize>| {
        let mut first: Option<(f64, &str)> = None;
        for &file in set {
            let (name, json) = (files.name(file), files.read(file)?);
            let Some(tr) = sidecar_tr(&json).map_err(|error| error.in_file(name))? else {
                continue;
            };
            let (other, theirs) = *first.get_or_insert((tr, name));
            if other != tr {
                return Err(Error::SidecarsDiffer(tr, theirs.to_owned(), other).in_file(name));
            }
        }
        Ok(first.map(|(tr, _)| tr))
    };
    let sidecar = match run.sidecars.iter().find_map(|set| stated(set).transpose()).transpose() {
        Err(_) if preparation.tr.is_some() => None,
        sidecar => sidecar?,
    };
    let is_spectral =
        |it: &BoldMeasure| matches!(it, BoldMeasure::Map(map) if map.measure.needs().tr);
    match RepetitionTime::choose(preparation.tr, sidecar, header.time_step) {
        Ok(RepetitionTime { seconds, warning }) => {
            quality.set("tr", seconds);
            quality.warnings.extend(warning);
            Ok(seconds)
        }
        Err(_) if preparation.cleaning.band.is_none() && !measures.iter().any(is_spectral) => {
            Ok(f64::NAN)
        }
        Err(error) => Err(error),
    }
}
