//! The sampling error of a mean over sites, and of the difference between two models' headlines.

use std::collections::{BTreeMap, HashSet};

use itertools::Itertools;
use orchestrator_learn::metrics::{Metric, SampleSize, Scores};
use orchestrator_learn::stats::influence::{ScoreError, influences};
use orchestrator_learn::stats::{Interval, Test};
use orchestrator_workflow::cohort::SubjectIndex;

use super::{Row, by_site, design_effect, people, tested};
use crate::results::outcome::Outcome;
use crate::results::statistics::tested::headline_predictions;
use crate::results::statistics::transfer::training_variance;

/// A mean over sites in one metric, with each person's part in its error.
pub struct Scored {
    score: f64,
    /// Each person's cluster and influence.
    people: BTreeMap<SubjectIndex, (usize, f64)>,
    site_scores: Vec<f64>,
    design_effect: f64,
}

impl Scored {
    /// Returns `None` if no site has a score.
    pub fn of(outcome: &Outcome, rows: &[Row], metric: Metric) -> Option<Self> {
        let (target, mut total) = (outcome.target, 0.0);
        let mut found = Self {
            score: 0.0,
            people: BTreeMap::new(),
            site_scores: Vec::new(),
            design_effect: design_effect(rows),
        };
        for site in by_site(rows) {
            let sets = site.chunk_by(|a, b| a.set() == b.set()).filter_map(|set| {
                let pairs = set.iter().map(Row::pair).collect_vec();
                let score = Scores::of(target, &[(0, pairs.clone())].into()).get(metric)?;
                Some((set, score, influences(target, metric, &pairs)))
            });
            let sets = sets.collect_vec();
            if sets.is_empty() {
                continue;
            }
            let size = SampleSize::of(target, people(site).map(|(_, response)| response));
            let (weight, count) = (size.weight(outcome.site_weights), sets.len() as f64);
            let score = sets.iter().map(|(_, score, _)| score).sum::<f64>() / count;
            for (row, influence) in sets.into_iter().flat_map(|(set, _, each)| set.iter().zip(each))
            {
                let person = found
                    .people
                    .entry(row.prediction.subject)
                    .or_insert((row.prediction.cluster, 0.0));
                person.1 += weight * influence / count;
            }
            found.site_scores.push(score);
            found.score += weight * score;
            total += weight;
        }
        found.score /= total;
        found.people.values_mut().for_each(|(_, influence)| *influence /= total);
        (total > 0.0).then_some(found)
    }

    pub fn error(self) -> ScoreError {
        ScoreError::new(self.people.into_values().collect(), self.site_scores, self.design_effect)
    }

    /// Returns the interval of a model's headline, which comes from these `rows`.
    pub fn interval(outcome: &Outcome, rows: &[Row], metric: Metric) -> Option<Interval> {
        let scored = Self::of(outcome, rows, metric)?;
        let (score, of_training) = (scored.score, training_variance(outcome, None, metric));
        scored.error().with_training_variance(of_training).interval(metric, score, 1)
    }
}

/// One model's headline minus another's, on the people whom both were tested on.
pub struct Difference {
    pub shared: usize,
    pub value: f64,
    pub inference: Option<(Interval, Test)>,
}

pub fn difference(first: &Outcome, second: &Outcome, metric: Metric) -> Option<Difference> {
    let both = [first, second];
    let has_score = |outcome: &&Outcome| {
        outcome.cells.last().is_some_and(|own| own.observed.get(metric).is_some())
    };
    if !both.iter().all(has_score) {
        return None;
    }
    let mut rows = both.map(|outcome| tested(headline_predictions(outcome)));
    let [a, b] =
        rows.each_ref().map(|rows| people(rows).map(|person| person.0).collect::<HashSet<_>>());
    let shared = &a & &b;
    rows.iter_mut().for_each(|rows| rows.retain(|row| shared.contains(&row.prediction.subject)));
    let (mut paired, other) =
        (Scored::of(first, &rows[0], metric)?, Scored::of(second, &rows[1], metric)?);
    for (subject, (cluster, influence)) in other.people {
        paired.people.entry(subject).or_insert((cluster, 0.0)).1 -= influence;
    }
    let value = paired.score - other.score;
    let error =
        paired.error().with_training_variance(training_variance(first, Some(second), metric));
    Some(Difference { shared: shared.len(), value, inference: error.difference(value) })
}
