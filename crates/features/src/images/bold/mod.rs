//! All measures of one BOLD run, from one pass over its file.

mod nuisance;
mod scan;

use orchestrator_imaging::bold::{Cleaner, RepetitionTime, Unfit, VoxelSeries, sidecar_tr};
use orchestrator_imaging::measure::{alff, blank_flat_series, falff, reho, seed_maps};
use orchestrator_imaging::nifti::Header;
use orchestrator_imaging::{Error, Layout, Zeros};

use super::assets::Assets;
use super::find::Run;
use super::maps::{Map, inspect};
use super::outcome::{Measured, RunOutcome, weighted_mean};
use super::recipe::{BoldMeasure, Preparation, Statistic};
use super::{Files, Quality, Roles};
use nuisance::Nuisance;
use scan::Scan;

/// Below this many degrees of freedom, correlations are mostly noise.
const FEW_DEGREES: f64 = 5.0;

/// One run, and what is to be done with it.
pub(super) struct BoldRun<'a> {
    pub preparation: &'a Preparation,
    pub measures: &'a [BoldMeasure],
    pub assets: &'a Assets<'a>,
    pub roles: &'a Roles,
    pub run: &'a Run,
    pub files: &'a dyn Files,
}

/// What is known of a usable run before its volumes are read.
pub(super) struct Ready<'a> {
    tr: f64,
    nuisance: Nuisance<'a>,
    kept: Vec<bool>,
}

impl BoldRun<'_> {
    /// Reads the sidecars and the confounds. The inner error says why the run is left out.
    pub fn prepare<'a>(
        &'a self,
        header: &'a Header,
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
            let cleaner = nuisance.regressors(scan.signals()).and_then(|confounds| {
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
            let outcome = |(place, measure)| {
                let mut quality = quality.clone();
                let measured = compute(place, measure, &scan, &cleaner, assets, &mut quality)?;
                Ok(RunOutcome::new(measured.map_err(|why| why.to_string()), quality))
            };
            measures.iter().enumerate().map(outcome).collect()
        })
    }
}

/// NaN if it is unknown and nothing needs it.
fn repetition_time(
    preparation: &Preparation,
    measures: &[BoldMeasure],
    header: &Header,
    run: &Run,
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
    let is_spectral = |measure: &BoldMeasure| {
        matches!(
            measure,
            BoldMeasure::Map { statistic: Statistic::Alff(_) | Statistic::Falff(_), .. }
        )
    };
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

fn compute(
    place: usize,
    measure: &BoldMeasure,
    scan: &Scan,
    cleaner: &Cleaner,
    assets: &Assets,
    quality: &mut Quality,
) -> Result<Result<Measured, Unfit>, Error> {
    let (statistic, fwhm, normalize, then) = match measure {
        BoldMeasure::Map { statistic, fwhm, normalize, then } => (statistic, fwhm, normalize, then),
        BoldMeasure::Regional { parcellation, measure, .. } => {
            let mut series = scan.regions(place);
            let present = blank_flat_series(&mut series);
            let regions = assets.atlas_of(parcellation)?.regions().to_vec();
            let cleaned = cleaner.clean(series.view());
            let times = cleaner.times();
            return Ok(Measured::of_series(measure, cleaned, times, present, regions));
        }
    };
    let series = scan.voxels(*fwhm);
    let maps = match voxel_maps(statistic, series, cleaner, assets)? {
        Ok(maps) => maps,
        Err(unfit) => return Ok(Err(unfit)),
    };
    let (seeds, mut values, mut layout) = (maps.len(), Vec::new(), None);
    for mut map in maps {
        normalize.apply(&mut map);
        let measured = Map::new(series.grid(), &mut map, &mut Vec::new(), Some(Zeros::Measured))
            .measure(then, assets, quality)?;
        values.extend(measured.values);
        layout = Some(measured.layout);
    }
    let each = layout.expect("the check asks for a seed");
    let layout = if seeds > 1 { Layout::Seeds { seeds, each: Box::new(each) } } else { each };
    Ok(Ok(Measured::new(values, layout)))
}

fn voxel_maps(
    statistic: &Statistic,
    series: &VoxelSeries,
    cleaner: &Cleaner,
    assets: &Assets,
) -> Result<Result<Vec<Vec<f32>>, Unfit>, Error> {
    Ok(match statistic {
        Statistic::Alff(band) => alff(series, cleaner, *band).map(|map| vec![map]),
        Statistic::Falff(band) => falff(series, cleaner, *band).map(|map| vec![map]),
        Statistic::Reho { neighbours } => Ok(vec![reho(series, cleaner, *neighbours)]),
        Statistic::Seeds { seeds, average } => {
            let masks: Vec<_> =
                seeds.iter().map(|seed| assets.seed(seed)).collect::<Result<_, _>>()?;
            let maps =
                seed_maps(series, cleaner, &masks.iter().map(|mask| &**mask).collect::<Vec<_>>());
            let mean = |maps: Vec<Vec<f32>>| vec![weighted_mean(&maps, &vec![1.0; maps.len()])];
            if *average { maps.map(mean) } else { maps }
        }
    })
}
