//! This module works out how much the headline of a transfer depends on the people at each training
//! site.
//!
//! A model of one small site can be good or bad by luck, and it moves its score at every other site.
//! No spread among the test people shows that, but the spread among the training sites does.

use std::collections::BTreeMap;

use orchestrator_learn::metrics::Metric;

use crate::results::outcome::Outcome;

/// Returns, by training site, how far its model's scores above or below the other models' move the
/// headline. Other schemes have no such sites.
fn influences(outcome: &Outcome, metric: Metric) -> BTreeMap<&str, f64> {
    let mut by_test = BTreeMap::<&str, (f64, Vec<(&str, f64)>)>::new();
    let mut total = 0.0;
    for cell in outcome.headline_parts().filter(|_| outcome.transfer) {
        if let Some([score, denominator]) = cell.observed.fraction(metric) {
            let (weight, scores) = by_test.entry(&cell.test).or_default();
            *weight = cell.weight(outcome.site_weights);
            total += *weight * denominator;
            scores.push((&cell.train, score));
        }
    }
    let mut influences = BTreeMap::new();
    for (weight, scores) in by_test.values().filter(|(_, scores)| scores.len() > 1) {
        let count = scores.len() as f64;
        let mean = scores.iter().map(|(_, score)| score).sum::<f64>() / count;
        // A score lies nearer to a mean that it is part of.
        let factor = weight / total * (count / (count - 1.0)).sqrt();
        for &(train, score) in scores {
            *influences.entry(train).or_default() += factor * (score - mean);
        }
    }
    influences
}

/// Returns the variance that the training sites give to a headline, or to its difference from the
/// `other`.
pub fn training_variance(outcome: &Outcome, other: Option<&Outcome>, metric: Metric) -> f64 {
    let mut own = influences(outcome, metric);
    for (train, influence) in other.into_iter().flat_map(|other| influences(other, metric)) {
        *own.entry(train).or_default() -= influence;
    }
    // A variance from k sites is itself uncertain, so it is scaled by that of Student's t on k − 1
    // degrees of freedom. For three sites that is infinite, and 4 comes near t's 95 % interval.
    let sites = own.len() as f64;
    let factor = (sites - 1.0) / (sites - 3.0).max(0.5);
    own.values().map(|influence| factor * influence * influence).sum()
}
