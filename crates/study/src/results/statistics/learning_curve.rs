//! The points of the learning curves, in each metric and with their intervals.

use orchestrator_learn::split::TrainingSize;

use super::estimates::{MetricEstimate, estimates};
use super::sample::Sample;
use super::sheet::{Cells, Sheet, Sheets};
use crate::results::learning_curve::CurvePoint;
use crate::results::outcome::Outcome;

const LEARNING_CURVE: Sheet = Sheet(
    "statistics/learning_curve.tsv",
    "evaluation model by sites subjects training_sets metric score low high",
);

pub fn write(sheets: &mut Sheets, sample: &Sample, outcome: &Outcome, point: &CurvePoint) {
    let by = match point.size {
        TrainingSize::Share(_) => "subjects",
        TrainingSize::Sites(_) => "sites",
    };
    for MetricEstimate { metric, score, interval } in
        estimates(outcome, point.predictions.iter(), sample, 1.0).1
    {
        let row =
            sheets.open(&LEARNING_CURVE).cell(&outcome.evaluation).cell(&outcome.model).cell(by);
        row.cell(point.sites).cell(point.subjects).cell(point.training_sets);
        row.cell(metric.column()).cell(score).interval(interval).end_row();
    }
}
