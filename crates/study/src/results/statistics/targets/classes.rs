//! The confusion matrix of several classes, each class's own scores, and the calibration of their
//! probabilities.

use itertools::Itertools;
use orchestrator_learn::metrics::{self, Metric, SampleSize, classes, weighted_mean};
use orchestrator_learn::objective::Estimate;
use orchestrator_learn::stats::describe::mean;
use orchestrator_learn::target::highest;

use super::{Row, by_site, people};
use crate::results::outcome::Outcome;
use crate::results::statistics::curves::{CURVES, in_bins};
use crate::results::statistics::sheet::{Cells, Sheet, Sheets};

const CONFUSION: Sheet =
    Sheet("statistics/class_confusion.tsv", "evaluation model test observed estimate count share");
const SCORES: Sheet = Sheet("statistics/class_scores.tsv", "evaluation model class n recall auc");

pub fn write(sheets: &mut Sheets, outcome: &Outcome, rows: &[Row]) {
    let Some(block) = &outcome.predicted else { return };
    let names = block.class_names().iter().map(|name| name.0.as_str()).collect_vec();
    let sites = by_site(rows).map(|site| (site[0].prediction.test.as_str(), site));
    for (test, rows) in sites.chain([("all", rows)]) {
        confusion(sheets, outcome, &names, test, rows);
    }
    let scores =
        [Metric::BalancedAccuracy, Metric::Auc].map(|metric| by_class(outcome, rows, metric));
    let sizes = people(rows).counts_by(|(_, class)| class as usize);
    for (class, name) in names.iter().enumerate() {
        let row = sheets.open(&SCORES).cell(&outcome.evaluation).cell(&outcome.model).cell(name);
        row.cell(sizes.get(&class).unwrap_or(&0))
            .numbers(scores.iter().map(|own| own[class]))
            .end_row();
    }

    let mut forecasts = Vec::new();
    for row in rows {
        if let Some(Estimate::Classes { probabilities: Some(all), .. }) = &row.prediction.estimate {
            let came_true = (0..all.len()).map(|class| f64::from(class == row.response as usize));
            forecasts.extend(all.iter().copied().zip(came_true));
        }
    }
    for (stated, came_true) in in_bins(forecasts, people(rows).count()) {
        sheets.open(&CURVES).row(&[
            &outcome.evaluation,
            &outcome.model,
            &"all",
            &"calibration",
            &stated,
            &mean(&came_true),
        ]);
    }
}

/// Each person counts once, shared among the classes that their predictions named.
fn confusion(sheets: &mut Sheets, outcome: &Outcome, names: &[&str], test: &str, rows: &[Row]) {
    let times = rows.iter().counts_by(|row| row.prediction.subject);
    let mut counts = vec![vec![0.0; names.len()]; names.len()];
    for row in rows {
        counts[row.response as usize][highest(row.values)] +=
            (times[&row.prediction.subject] as f64).recip();
    }
    for (observed, counts) in names.iter().zip(counts) {
        let total: f64 = counts.iter().sum();
        for (estimate, count) in names.iter().zip(counts).filter(|_| total > 0.0) {
            let row = sheets.open(&CONFUSION).cell(&outcome.evaluation).cell(&outcome.model);
            row.row(&[&test, observed, estimate, &count, &(count / total)]);
        }
    }
}

/// Returns each class's score, as a mean over the sites that have it.
fn by_class(outcome: &Outcome, rows: &[Row], metric: Metric) -> Vec<Option<f64>> {
    let count = outcome.target.outputs();
    let of_site = |site: &[Row]| {
        let of_set = |set: &[Row]| {
            classes::by_class(metric, count, &set.iter().map(Row::pair).collect_vec())
        };
        let size = SampleSize::of(outcome.target, people(site).map(|(_, class)| class));
        (
            site.chunk_by(|a, b| a.set() == b.set()).map(of_set).collect_vec(),
            size.weight(outcome.site_weights),
        )
    };
    let sites = by_site(rows).map(of_site).collect_vec();
    let of_class = |class: usize| {
        weighted_mean(
            sites
                .iter()
                .map(|(sets, weight)| (metrics::mean(sets.iter().map(|own| own[class])), *weight)),
        )
    };
    (0..count).map(of_class).collect()
}
