//! This module computes ROC and precision-recall curves, as means over sites, and the calibration
//! of probabilities.

use itertools::Itertools;
use orchestrator_learn::stats::ranking::Ranking;
use orchestrator_learn::target::{TWO_CLASSES, Targets};

use super::sample::Sample;
use super::sheet::{Sheet, Sheets};
use super::tested::{Evaluated, Tested, headline_predictions, is_set, set_predictions};
use crate::results::outcome::Role;

pub const TARGETS: Targets = TWO_CLASSES;

const CURVES: Sheet = Sheet("statistics/curves.tsv", "evaluation model test curve x y");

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

    let mut forecasts: Vec<(f64, bool)> = headline_predictions(outcome)
        .filter(|row| row.role == Role::Test)
        .filter_map(|row| row.probability().zip(row.label()))
        .collect();
    forecasts.sort_by(|a, b| a.0.total_cmp(&b.0));
    let bins = (headline.labelled().count() / PEOPLE_PER_BIN).clamp(2, MOST_BINS);
    // Equal probabilities stay in one bin, or the order of the rows would shape the curve.
    let bin = |forecast: &&(f64, bool)| {
        forecasts.partition_point(|lower| lower.0 < forecast.0) * bins / forecasts.len()
    };
    for (_, members) in &forecasts.iter().chunk_by(bin) {
        let (stated, cases, n) = members.fold((0.0, 0.0, 0.0), |(stated, cases, n), &(p, case)| {
            (stated + p, cases + f64::from(case), n + 1.0)
        });
        point("all", "calibration", stated / n, cases / n);
    }
}
