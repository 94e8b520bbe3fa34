//! The statistics of a `[target.NAME]`, which is a number or several classes.

mod adjusted;
mod calibration;
mod classes;
mod errors;
mod gap;
mod warnings;

use itertools::Itertools;
use orchestrator_learn::stats::site_mean::CROSS_VALIDATION_DESIGN_EFFECT;
use orchestrator_learn::target::Target;
use orchestrator_workflow::cohort::SubjectIndex;

use super::columns::StatisticsColumns;
use super::sample::Sample;
use super::sheet::Sheets;
use super::tested::headline_predictions;
use crate::results::outcome::{Outcome, Prediction, Role};
pub use adjusted::beyond_confounds;
pub use calibration::write as write_calibration;
pub use errors::{Scored, difference, error_of_scores};
pub use warnings::of_cohort as warnings;

/// Writes the tables that describe a model's headline.
pub fn write(sheets: &mut Sheets, sample: &Sample, outcome: &Outcome, columns: &StatisticsColumns) {
    let rows = tested(headline_predictions(outcome));
    match outcome.target {
        Target::Number => {
            calibration::write_curve(sheets, outcome, &rows);
            gap::write(sheets, sample, outcome, columns);
        }
        Target::Classes(_) => classes::write(sheets, outcome, &rows),
        Target::TwoClasses => {}
    }
}

/// A prediction for a person who was tested.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    prediction: &'a Prediction,
    response: f64,
    values: &'a [f64],
}

impl<'a> Row<'a> {
    fn pair(&self) -> (f64, &'a [f64]) {
        (self.response, self.values)
    }

    /// The rows that share this key are scored together.
    fn set(&self) -> (&'a str, &'a str, usize) {
        (&self.prediction.test, &self.prediction.train, self.prediction.repeat)
    }
}

/// Returns the rows of the people who were tested, by site and then by [`Row::set`].
pub fn tested<'a>(predictions: impl IntoIterator<Item = &'a Prediction>) -> Vec<Row<'a>> {
    let row = |prediction: &'a Prediction| {
        let response = prediction.response.filter(|_| prediction.role == Role::Test)?;
        Some(Row { prediction, response, values: prediction.estimate.as_ref()?.values() })
    };
    predictions
        .into_iter()
        .filter_map(row)
        .sorted_by_key(|row| (row.set(), row.prediction.subject))
        .collect()
}

fn by_site<'a, 'b>(rows: &'a [Row<'b>]) -> impl Iterator<Item = &'a [Row<'b>]> {
    rows.chunk_by(|a, b| a.prediction.test == b.prediction.test)
}

/// Returns the place of each row's site.
fn site_codes(rows: &[Row]) -> Vec<usize> {
    by_site(rows)
        .enumerate()
        .flat_map(|(code, site)| std::iter::repeat_n(code, site.len()))
        .collect()
}

fn people(rows: &[Row]) -> impl Iterator<Item = (SubjectIndex, f64)> {
    rows.iter().map(|row| (row.prediction.subject, row.response)).unique_by(|person| person.0)
}

/// Unless every fit tests everyone, those whom one fit tests have trained another.
pub fn design_effect(rows: &[Row]) -> f64 {
    let fits =
        rows.iter().map(|row| (&row.prediction.train, row.prediction.repeat, row.prediction.fold));
    let is_crossed = rows.len() < fits.unique().count() * people(rows).count();
    if is_crossed { CROSS_VALIDATION_DESIGN_EFFECT } else { 1.0 }
}
