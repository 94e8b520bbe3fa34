//! The headline of any set of a model's predictions, in each metric and with its interval.

use orchestrator_learn::metrics::Metric;
use orchestrator_learn::stats::Interval;
use orchestrator_learn::stats::site_mean::scaled_design_effect;

use super::evidence::Evidence;
use super::sample::Sample;
use super::targets;
use super::tested::Tested;
use crate::results::outcome::{Outcome, Prediction};
use crate::results::scoring;

pub struct MetricEstimate {
    pub metric: Metric,
    pub score: Option<f64>,
    pub interval: Option<Interval>,
}

/// Returns how many people these predictions tested, and an estimate for each metric of the target.
/// The predictions are of `outcome`'s model, under its evaluation. The design effect is
/// [scaled](scaled_design_effect) by the `overlap`, which is 1 if they are of everyone.
pub fn estimates<'a>(
    outcome: &Outcome,
    predictions: impl Iterator<Item = &'a Prediction>,
    sample: &Sample,
    overlap: f64,
) -> (usize, Vec<MetricEstimate>) {
    let rows: Vec<_> =
        predictions.filter(|row| !(outcome.transfer && row.train == row.test)).collect();
    let part = scoring::of_predictions(outcome, &rows);
    let of_target = outcome.predicted.as_ref().map(|_| targets::tested(rows.iter().copied()));
    let mut tested = Tested::of(rows, sample, outcome.site_weights);
    tested.sampling.design_effect = scaled_design_effect(tested.sampling.design_effect, overlap);
    let evidence = Evidence::of_people(&tested).with_training_sites(&part);
    let headline = &part.cells[part.cells.len() - 1];
    let estimate = |metric| MetricEstimate {
        metric,
        score: headline.observed.get(metric),
        interval: match &of_target {
            Some(rows) => targets::Scored::interval(&part, rows, metric, overlap),
            None => evidence.estimate(metric, headline).map(|(mean, score)| mean.interval(score)),
        },
    };
    // A site that has no score, as when it tested one class only, adds nobody.
    let scored = part.headline_parts().filter(|cell| cell.observed.get(outcome.metric).is_some());
    let by_site: std::collections::BTreeMap<_, _> =
        scored.map(|cell| (&cell.test, cell.size.total())).collect();
    (by_site.values().sum(), Metric::of(outcome.target).map(estimate).collect())
}
