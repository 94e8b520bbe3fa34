//! A model's scores in each subgroup, such as its sensitivity and specificity by sex.

use itertools::{Itertools, izip};
use orchestrator_learn::stats::Interval;
use orchestrator_learn::stats::site_mean::overlap;

use super::estimates::{MetricEstimate, estimates};
use super::sample::Sample;
use super::sheet::{Cells, Sheet, Sheets};
use crate::plan::columns::CohortColumn;
use crate::results::outcome::{Outcome, Role};

const SUBGROUP_SCORES: Sheet = Sheet(
    "statistics/subgroup_scores.tsv",
    "evaluation model column level n metric score low high difference difference_low difference_high",
);

pub fn write(sheets: &mut Sheets, sample: &Sample, outcome: &Outcome, columns: &[CohortColumn]) {
    let tested = outcome.predictions.iter().filter(|row| row.role == Role::Test);
    let tested = tested.map(|row| row.subject).sorted().dedup().collect_vec();
    for column in columns {
        for (code, level) in column.levels.iter().enumerate() {
            let is_inside = |subject| column.value(subject).map(|own| own == code as f64);
            let side = |inside: bool, overlap: f64| {
                let rows = outcome.predictions.iter();
                let rows = rows.filter(|row| is_inside(row.subject) == Some(inside));
                estimates(outcome, rows, sample, overlap)
            };
            let sizes = tested.iter().map(|&subject| is_inside(subject)).counts();
            let overlap_with = |outside: f64| {
                let weight = |subject| match is_inside(subject) {
                    Some(true) => 1.0 / sizes[&Some(true)] as f64,
                    Some(false) => outside / sizes[&Some(false)] as f64,
                    None => 0.0,
                };
                overlap(&tested.iter().map(|&own| (sample.site(own), weight(own))).collect_vec())
            };
            let (people, alone) = side(true, overlap_with(0.0));
            let [inside, outside] = [true, false].map(|own| side(own, overlap_with(-1.0)).1);
            for (own, compared, others) in izip!(&alone, &inside, &outside) {
                let row =
                    sheets.open(&SUBGROUP_SCORES).cell(&outcome.evaluation).cell(&outcome.model);
                row.cell(&column.name).cell(level).cell(people).cell(own.metric.column());
                let (difference, interval) = difference(compared, others).unzip();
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
