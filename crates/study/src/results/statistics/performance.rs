//! This module gives each row of `summary.tsv` in more detail, with intervals, corrected p-values
//! and confusion matrices.

use std::collections::HashMap;

use itertools::Itertools;
use orchestrator_learn::metrics::{Confusion, Metric, Scores};
use orchestrator_learn::stats::describe::{mean, quantiles};
use orchestrator_learn::stats::max_statistic::Maxima;
use orchestrator_learn::stats::posterior::posterior;
use orchestrator_learn::stats::ranking::Ranking;
use orchestrator_learn::target::Target;
use orchestrator_tables::Writer;

use super::evidence::{self, Evidence};
use super::sample::Sample;
use super::sheet::{Cells, Sheet, Sheets};
use super::targets;
use super::tested::{Evaluated, Tested, headline_predictions, is_set, set_predictions};
use super::transfer::training_variance;
use crate::results::outcome::{Outcome, SummaryRow};

const METRICS: Sheet = Sheet(
    "statistics/metrics.tsv",
    "evaluation model train test cases controls
     balanced_accuracy balanced_accuracy_low balanced_accuracy_high auc auc_low auc_high
     new_site_low new_site_high design_effect posterior_mean posterior_low posterior_high posterior_p
     p_corrected pr_auc case_share folds
     fold_mean_balanced_accuracy fold_median_balanced_accuracy fold_mean_auc fold_median_auc
     fold_mean_pr_auc fold_median_pr_auc simultaneous_low simultaneous_high
     mae mae_low mae_high rmse rmse_low rmse_high r r_low r_high r2 r2_low r2_high",
);

const CONFUSION: Sheet = Sheet(
    "statistics/confusion.tsv",
    "evaluation model train test true_positives false_negatives true_negatives false_positives
     accuracy precision recall f1 control_precision control_recall control_f1
     macro_precision macro_recall macro_f1 weighted_precision weighted_recall weighted_f1",
);

const UNADAPTED: Sheet = Sheet(
    "statistics/unadapted.tsv",
    "evaluation model n balanced_accuracy sensitivity specificity auc mae rmse r r2",
);

pub fn write(sheets: &mut Sheets, sample: &Sample, models: &[Evaluated]) {
    let mut maxima = HashMap::<_, Maxima>::new();
    for Evaluated { outcome, .. } in models.iter().filter(|model| model.is_declared()) {
        for cell in &outcome.cells {
            let null = cell.null.iter().map(|scores| merit(outcome, &scores));
            maxima.entry((&cell.train, &cell.test)).or_default().include(null);
        }
    }
    let declared = models.iter().filter(|model| model.is_declared()).count();
    for model in models.iter().filter(|model| model.outcome.ablates.is_none()) {
        let outcome = model.outcome;
        if let Some(SummaryRow { size, observed, .. }) = &outcome.unadapted {
            let row = sheets
                .open(&UNADAPTED)
                .cell(&outcome.evaluation)
                .cell(&outcome.model)
                .cell(size.total());
            row.numbers(Metric::ALL.map(|metric| observed.get(metric))).end_row();
        }
        let mut by_cell =
            outcome.predictions.iter().into_group_map_by(|row| (&row.train, &row.test));
        for (index, cell) in outcome.cells.iter().enumerate() {
            let key = (&cell.train, &cell.test);
            // Across closed sites, each model's null holds that model fixed.
            let is_shared =
                !outcome.from_aggregates || cell.train == cell.test || cell.test == "all";
            let null = maxima
                .get(&key)
                .filter(|_| is_shared && model.is_declared() && !cell.null.is_empty());
            let corrected = null.and_then(|null| null.p_value(merit(outcome, &cell.observed)?));
            if outcome.predicted.is_some() {
                let rows = match cell.test.as_str() {
                    _ if outcome.from_aggregates => Vec::new(),
                    "all" => targets::tested(headline_predictions(outcome)),
                    _ if is_set(cell) => targets::tested(set_predictions(outcome, cell)),
                    _ => targets::tested(by_cell.remove(&key).unwrap_or_default()),
                };
                of_target(
                    begin(sheets.open(&METRICS), outcome, cell),
                    outcome,
                    cell,
                    &rows,
                    corrected,
                    declared,
                );
                if outcome.target == Target::Number && model.is_declared() && !rows.is_empty() {
                    targets::write_calibration(sheets, outcome, cell, &rows);
                }
                continue;
            }
            let own;
            let tested = if index + 1 == outcome.cells.len() || outcome.from_aggregates {
                &model.headline
            } else {
                own = match is_set(cell) {
                    true => {
                        Tested::of(set_predictions(outcome, cell), sample, outcome.site_weights)
                    }
                    false => Tested::of(
                        by_cell.remove(&key).unwrap_or_default(),
                        sample,
                        outcome.site_weights,
                    ),
                };
                &own
            };
            let mut evidence = match outcome.from_aggregates {
                true => Evidence::of_cell(outcome, cell),
                false => Evidence::of_people(tested),
            };
            if cell.test == "all" {
                evidence = evidence.with_training_sites(outcome);
            }
            let row = begin(sheets.open(&METRICS), outcome, cell);
            intervals(row, outcome.metric, cell, &evidence);
            summaries(row.cell(corrected), tested);
            let estimate = evidence.estimate(outcome.metric, cell).filter(|_| model.is_declared());
            row.interval(estimate.map(|(mean, score)| mean.simultaneous_interval(score, declared)));
            row.numbers([None; 12]).end_row();
            confusion(begin(sheets.open(&CONFUSION), outcome, cell), &evidence.pooled());
        }
    }
}

fn merit(outcome: &Outcome, scores: &Scores) -> Option<f64> {
    scores.get(outcome.metric).map(|score| outcome.metric.merit(score))
}

/// Finishes a row of `metrics.tsv` for a number or several classes. The evaluation has so many
/// `models`, and `corrected` is the p-value that allows for them.
fn of_target(
    row: &mut Writer,
    outcome: &Outcome,
    cell: &SummaryRow,
    rows: &[targets::Row],
    corrected: Option<f64>,
    models: usize,
) {
    let estimates = Metric::ALL.map(|metric| {
        let of_training =
            if cell.test == "all" { training_variance(outcome, None, metric) } else { 0.0 };
        let score = cell.observed.get(metric)?;
        let error = match outcome.from_aggregates {
            true => targets::error_of_scores(outcome, cell, metric)?,
            false => targets::Scored::of(outcome, rows, metric)?.error(),
        };
        Some((error.with_training_variance(of_training), score))
    });
    let interval = |metric: Metric, models| {
        estimates[metric as usize]
            .as_ref()
            .and_then(|(error, score)| error.interval(metric, *score, models))
    };
    let bounded = |row: &mut Writer, metrics: &[Metric]| {
        for &metric in metrics {
            row.cell(cell.observed.get(metric)).interval(interval(metric, 1));
        }
    };
    bounded(row.numbers([None; 2]), &evidence::METRICS);
    let leading = estimates[outcome.metric as usize].as_ref();
    row.interval(
        leading.and_then(|(error, score)| error.new_site_interval(outcome.metric, *score)),
    );
    row.cell(leading.map(|(error, _)| error.design_effect));
    // The posterior, the precision and the scores by fold belong to two classes.
    row.numbers([None; 4]).cell(corrected).numbers([None; 9]);
    row.interval(interval(outcome.metric, models).filter(|_| outcome.is_declared()));
    bounded(row, &Metric::of(Target::Number).collect_vec());
    row.end_row();
}

fn begin<'a>(row: &'a mut Writer, outcome: &Outcome, cell: &SummaryRow) -> &'a mut Writer {
    row.cell(&outcome.evaluation).cell(&outcome.model).cell(&cell.train).cell(&cell.test)
}

fn intervals(row: &mut Writer, metric: Metric, cell: &SummaryRow, evidence: &Evidence) {
    let [controls, cases] = cell.size.controls_and_cases();
    row.cell(cases).cell(controls);
    for measure in evidence::METRICS {
        let interval = evidence.estimate(measure, cell).map(|(mean, score)| mean.interval(score));
        row.cell(cell.observed.get(measure)).interval(interval);
    }
    let estimate = evidence.estimate(metric, cell);
    row.interval(estimate.and_then(|(mean, score)| mean.new_site_interval(score)));
    row.cell(evidence.sampling.design_effect);
    // The posterior rests on the same effective sample size as the interval of balanced accuracy.
    let belief = evidence.estimate(Metric::BalancedAccuracy, cell).and_then(|(mean, score)| {
        posterior(&evidence.counts, evidence.sampling.site_weights, mean.inflation(score))
    });
    row.cell(belief.map(|belief| belief.mean)).interval(belief.map(|belief| belief.interval));
    row.cell(belief.map(|belief| belief.at_most_chance));
}

fn summaries(row: &mut Writer, tested: &Tested) {
    row.cell(tested.mean_of(Ranking::average_precision));
    row.cell(tested.mean_of(Ranking::case_share));
    row.cell(tested.folds.values().filter(|scores| scores.weight > 0.0).count());
    for measure in 0..3 {
        let scores: Vec<f64> =
            tested.folds.values().filter_map(|fold| fold.scores[measure]).collect();
        row.cell(mean(&scores)).numbers(quantiles(&scores, [0.5]));
    }
}

fn confusion(row: &mut Writer, counts: &Confusion) {
    row.cell(counts.true_positives).cell(counts.false_negatives);
    row.cell(counts.true_negatives).cell(counts.false_positives).cell(counts.accuracy());
    row.numbers(counts.of_cases()).numbers(counts.of_controls());
    row.numbers(counts.macro_mean()).numbers(counts.weighted_mean()).end_row();
}
