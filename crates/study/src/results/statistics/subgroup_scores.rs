//! A model's scores in each subgroup, such as its sensitivity and specificity by sex.

use orchestrator_learn::stats::Interval;

use super::estimates::{MetricEstimate, estimates};
use super::sample::Sample;
use super::sheet::{Cells, Sheet, Sheets};
use crate::plan::columns::CohortColumn;
use crate::results::outcome::Outcome;

const SUBGROUP_SCORES: Sheet = Sheet(
    "statistics/subgroup_scores.tsv",
    "evaluation model column level n metric score low high difference difference_low difference_high",
);

pub fn write(sheets: &mut Sheets, sample: &Sample, outcome: &Outcome, columns: &[CohortColumn]) {
    for column in columns {
        for (code, level) in column.levels.iter().enumerate() {
            let [(people, inside), (_, outside)] = [true, false].map(|is_inside| {
                let belongs = |subject| {
                    column.value(subject).is_some_and(|own| (own == code as f64) == is_inside)
                };
                estimates(
                    outcome,
                    outcome.predictions.iter().filter(|row| belongs(row.subject)),
                    sample,
                )
            });
            for (own, others) in inside.iter().zip(&outside) {
                let row =
                    sheets.open(&SUBGROUP_SCORES).cell(&outcome.evaluation).cell(&outcome.model);
                row.cell(&column.name).cell(level).cell(people).cell(own.metric.column());
                let (difference, interval) = difference(own, others).unzip();
                row.cell(own.score)
                    .interval(own.interval)
                    .cell(difference)
                    .interval(interval)
                    .end_row();
            }
        }
    }
}

/// Returns `a` less `b`, with the interval that combines the arms of their own two (Newcombe 1998).
/// It keeps their asymmetry, and needs nothing else of the metric.
fn difference(a: &MetricEstimate, b: &MetricEstimate) -> Option<(f64, Interval)> {
    let arms = |own: &MetricEstimate| {
        let (score, Interval { low, high }) = own.score.zip(own.interval)?;
        Some((score, score - low, high - score))
    };
    let ((a, a_down, a_up), (b, b_down, b_up)) = (arms(a)?, arms(b)?);
    Some((a - b, Interval { low: a - b - a_down.hypot(b_up), high: a - b + a_up.hypot(b_down) }))
}
