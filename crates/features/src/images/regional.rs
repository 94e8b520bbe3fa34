//! Extracts features from files that already have a column for each region.

use ndarray::Axis;
use orchestrator_imaging::atlas::KnownRegions;
use orchestrator_imaging::bold::{MIN_VOLUMES, Unfit};
use orchestrator_imaging::measure::{AnySeriesMeasure, blank_flat_series};
use orchestrator_imaging::regional::{Series, Square};
use orchestrator_imaging::{Error, Layout};

use super::assets::Assets;
use super::find::RunFiles;
use super::outcome::{Measured, RunOutcome};
use super::settings::{MatrixEdges, RegionColumns};
use super::{Files, Quality, screen};

pub(super) fn series(
    columns: &RegionColumns,
    measure: &AnySeriesMeasure,
    assets: &Assets,
    run: &RunFiles,
    files: &dyn Files,
) -> Result<RunOutcome, Error> {
    let file = run.file.first;
    let (stated, bytes) = (&columns.arrangement, files.read(file)?);
    let mut series = columns
        .with_known(assets, |known| Series::parse(files.name(file), &bytes, stated, known))?;
    let mut quality = Quality::default();
    if assets.settings.screens() {
        quality.screened = screen::series(&mut series, file, stated.transpose == Some(true));
    }
    let Series { mut values, regions, first_row, is_surely_upright, .. } = series;
    quality.first_rows.extend(first_row.map(|row| (file, row)));
    if !is_surely_upright {
        quality.warn(
            "the series have more columns than rows, and are read with a row for each volume; \
             confirm that with `transpose = false`, or set `transpose = true`",
        );
    }
    // XCP-D interpolates or removes the volumes that it censors, and other pipelines blank them.
    let acquired = run.acquisition_times(values.nrows(), files)?;
    let is_measured = |row: usize| values.row(row).iter().any(|value| !value.is_nan());
    let kept = acquired.iter().enumerate().filter_map(|(row, time)| Some((row, (*time)?)));
    let (rows, times): (Vec<usize>, Vec<usize>) = kept.filter(|&(row, _)| is_measured(row)).unzip();
    quality.set("volumes", values.nrows() as f64);
    quality.set("kept_volumes", times.len() as f64);
    if rows.len() < values.nrows() {
        values = values.select(Axis(0), &rows);
    }
    let measured = if times.len() < MIN_VOLUMES {
        Err(Unfit::TooFewVolumes { kept: times.len(), needed: MIN_VOLUMES })
    } else {
        let present = blank_flat_series(&mut values);
        Measured::of_series(measure, values, &times, present, regions)
    };
    Ok(RunOutcome::new(measured.map_err(|why| why.to_string()), quality))
}

pub(super) fn matrix(
    columns: &RegionColumns,
    edges: &MatrixEdges,
    assets: &Assets,
    file: usize,
    files: &dyn Files,
) -> Result<RunOutcome, Error> {
    let (name, stated, bytes) = (files.name(file), &columns.arrangement, files.read(file)?);
    let mut square =
        columns.with_known(assets, |known| Square::parse(name, &bytes, stated, known))?;
    let mut quality = Quality::default();
    if assets.settings.screens() {
        quality.screened = screen::square(&mut square, file);
    }
    let values =
        square.edges(edges.symmetrize, edges.fisher).map_err(|error| error.in_file(name))?;
    quality.first_rows.extend(square.first_row.map(|row| (file, row)));
    Ok(RunOutcome::new(Ok(Measured::new(values, Layout::Edges(square.regions))), quality))
}

impl RegionColumns {
    fn with_known<T>(
        &self,
        assets: &Assets,
        read: impl FnOnce(&KnownRegions) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let atlas = self.atlas.map(|file| assets.atlas(file, None, None, None)).transpose()?;
        let names = self.labels.map(|file| assets.names(file)).transpose()?;
        read(&KnownRegions {
            atlas: atlas.as_deref(),
            names: names.as_deref(),
            choice: self.regions.as_ref(),
            rules: assets.settings.rules,
        })
    }
}
