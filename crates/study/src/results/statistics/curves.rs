//! This module computes ROC and precision-recall curves, as means over sites, and the calibration
//! of probabilities.

use itertools::Itertools;
use orchestrator_learn::stats::describe::mean;
use orchestrator_learn::stats::ranking::Ranking;
use orchestrator_learn::target::{TWO_CLASSES, Targets};

use super::sample::Sample;
use super::sheet::{Sheet, Sheets};
use super::tested::{Evaluated, Tested, headline_predictions, is_set, set_predictions};
use crate::results::outcome::Role;

pub const TARGETS: Targets = TWO_CLASSES;

pub const CURVES: Sheet = Sheet("statistics/curves.tsv", "evaluation model test curve x y");

const STEPS: u32 = 100;
/// A share of cases says little in a bin of fewer people.
const PEOPLE_PER_BIN: usize = 15;
const MOST_BINS: usize = 10;

/// Writes the curves of everyone, and the ROC curve of each named test set.
pub fn write(sheets: &mut Sheets, sample: &Sample, model: &Evaluated) {
    let Evaluated { outcome, headline } = model;
    let mut point = |test: &str, curve: &str, x: f64, y: f64| {
        sheets.open(&CURVES).row(&[&outcome.evaluation, &outcome.model, &test, &curve, &x, &y]);
    };
    let mut curve = |test: &str, tested: &Tested, name, height: fn(&Ranking, f64) -> f64| {
        for x in (0..=STEPS).map(|step| f64::from(step) / f64::from(STEPS)) {
            if let Some(y) = tested.mean_of(|ranking| height(ranking, x)) {
                point(test, name, x, y);
            }
        }
    };
    for set in outcome.cells.iter().filter(|cell| is_set(cell)) {
        let tested = Tested::of(set_predictions(outcome, set), sample, outcome.site_weights);
        curve(&set.test, &tested, "roc", Ranking::sensitivity_at);
    }
    curve("all", headline, "roc", Ranking::sensitivity_at);
    curve("all", headline, "precision-recall", Ranking::precision_at);

    let forecasts = headline_predictions(outcome)
        .filter(|row| row.role == Role::Test)
        .filter_map(|row| row.probability().zip(row.label().map(f64::from)));
    for (stated, cases) in in_bins(forecasts.collect(), headline.labelled().count()) {
        point("all", "calibration", stated, mean(&cases).unwrap_or_default());
    }
}

/// Cuts `pairs` from so many `people` into equally full bins of their first values. Returns each
/// bin's mean of those, and its second values.
pub fn in_bins(mut pairs: Vec<(f64, f64)>, people: usize) -> Vec<(f64, Vec<f64>)> {
    pairs.sort_by(|a, b| a.0.total_cmp(&b.0));
    let bins = (people / PEOPLE_PER_BIN).clamp(2, MOST_BINS);
    // Equal values stay in one bin, or the order of the rows would shape the curve.
    let bin =
        |pair: &&(f64, f64)| pairs.partition_point(|lower| lower.0 < pair.0) * bins / pairs.len();
    let by_bin = pairs.iter().chunk_by(bin);
    let summary =
        |(first, second): (Vec<f64>, Vec<f64>)| (mean(&first).unwrap_or_default(), second);
    by_bin.into_iter().map(|(_, members)| summary(members.copied().unzip())).collect()
}
