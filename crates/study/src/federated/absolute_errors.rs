//! An aggregate-only site rounds or withholds its mean absolute errors.
//!
//! Beside the mean error, an MAE tells the sum of the errors of those who were underestimated. If
//! that is one person, and the model gives everyone the same estimate, it tells their value. So do
//! two such models with one person between their estimates.

use itertools::Itertools;
use orchestrator_learn::metrics::{Metric, Scores};

use crate::results::outcome::{Prediction, Role, SummaryRow, mae_step};

/// Makes the MAEs of a `row` fit to leave. Every permutation is rounded by the same rule as the
/// observed scores, so the test stays valid.
pub fn protect(row: &mut SummaryRow, predictions: &[Prediction], minimum: usize) {
    if row.observed.get(Metric::Mae).is_none() {
        return;
    }
    let is_few = |sign: f64| {
        let tested = predictions.iter().filter(|own| own.role == Role::Test);
        let on_side = tested.filter(|own| error(own).is_some_and(|error| sign * error > 0.0));
        (1..minimum).contains(&on_side.unique_by(|own| own.cluster).count())
    };
    let (is_withheld, size) = (is_few(1.0) || is_few(-1.0), row.size);
    let protected = |scores: Scores| {
        let rounded =
            |(mae, step): (f64, f64)| if step > 0.0 { (mae / step).round() * step } else { mae };
        let mae = scores.get(Metric::Mae).zip(mae_step(&scores, size)).map(rounded);
        scores.with(Metric::Mae, mae.filter(|_| !is_withheld))
    };
    (row.observed, row.pooled) = (protected(row.observed), protected(row.pooled));
    row.null = row.null.iter().map(protected).collect();
}

fn error(prediction: &Prediction) -> Option<f64> {
    Some(prediction.estimate.as_ref()?.values()[0] - prediction.response?)
}
