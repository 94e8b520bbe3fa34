//! Features from files that already have a column for each region.

use ndarray::{Array2, ArrayView2, Axis};
use orchestrator_imaging::atlas::{Region, column_regions};
use orchestrator_imaging::bold::{MIN_VOLUMES, Unfit};
use orchestrator_imaging::matrix::Square;
use orchestrator_imaging::measure::blank_flat_series;
use orchestrator_imaging::{Error, Layout};
use orchestrator_tables::Matrix;

use super::assets::Assets;
use super::outcome::{Measured, RunOutcome};
use super::recipe::{Columns, MatrixEdges, SeriesMeasure};
use super::{Files, Quality};

pub(super) fn series(
    columns: &Columns,
    measure: &SeriesMeasure,
    assets: &Assets,
    file: usize,
    files: &dyn Files,
) -> Result<RunOutcome, Error> {
    let name = files.name(file);
    let table = Matrix::parse(name, &files.read(file)?)?;
    let (places, regions) = (columns.choose(table.columns, table.names.as_deref(), assets))
        .map_err(|error| error.in_file(name))?;
    let all = ArrayView2::from_shape((table.rows(), table.columns), &table.values)
        .expect("a matrix has all its cells");
    // Some pipelines blank the volumes that they censor.
    let is_kept = |&row: &usize| all.index_axis(Axis(0), row).iter().any(|value| !value.is_nan());
    let rows: Vec<usize> = (0..table.rows()).filter(is_kept).collect();
    let mut series =
        Array2::from_shape_fn((rows.len(), places.len()), |(t, at)| all[[rows[t], places[at]]]);

    let mut quality = Quality::default();
    quality.set("volumes", table.rows() as f64);
    quality.set("kept_volumes", rows.len() as f64);
    let measured = if rows.len() < MIN_VOLUMES {
        Err(Unfit::TooFewVolumes { kept: rows.len(), needed: MIN_VOLUMES })
    } else {
        let present = blank_flat_series(&mut series);
        Measured::of_series(measure, series, &rows, present, regions)
    };
    Ok(RunOutcome::new(measured.map_err(|why| why.to_string()), quality))
}

pub(super) fn matrix(
    columns: &Columns,
    edges: &MatrixEdges,
    assets: &Assets,
    file: usize,
    files: &dyn Files,
) -> Result<RunOutcome, Error> {
    let name = files.name(file);
    let square = Square::parse(name, &files.read(file)?, edges.variable.as_deref())?;
    let measure = || {
        let count = square.values.ncols();
        let (places, regions) = columns.choose(count, square.header.as_deref(), assets)?;
        let values = square.edges(&places, edges.symmetrize, edges.fisher)?;
        Ok(Measured::new(values, Layout::Edges(regions)))
    };
    let measured = measure().map_err(|error: Error| error.in_file(name))?;
    Ok(RunOutcome::new(Ok(measured), Quality::default()))
}

impl Columns {
    /// The places of the chosen columns, and their regions.
    fn choose(
        &self,
        count: usize,
        header: Option<&[String]>,
        assets: &Assets,
    ) -> Result<(Vec<usize>, Vec<Region>), Error> {
        let atlas = self.atlas.map(|file| assets.atlas(file, None, None)).transpose()?;
        let names = self.labels.map(|file| assets.names(file)).transpose()?;
        let regions = column_regions(count, header, atlas.as_deref(), names.as_deref())?;
        let places = match &self.regions {
            Some(choice) => choice.places(&regions)?,
            None => (0..count).collect(),
        };
        if places.len() < 2 {
            return Err(Error::NoPair);
        }
        let chosen = places.iter().map(|&place| regions[place].clone()).collect();
        Ok((places, chosen))
    }
}
