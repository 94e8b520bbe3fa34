//! The sampling error of a mean over sites, and of the difference between two models' headlines.

use std::collections::{BTreeMap, HashSet};

use itertools::Itertools;
use orchestrator_learn::metrics::{Metric, SampleSize, Scores};
use orchestrator_learn::stats::influence::{ScoreError, TestSet, influences};
use orchestrator_learn::stats::site_mean::scaled_design_effect;
use orchestrator_learn::stats::{Interval, Test};
use orchestrator_workflow::cohort::SubjectIndex;

use super::{Row, by_site, design_effect, people, tested};
use crate::results::outcome::mae_step;
use crate::results::outcome::{Outcome, SummaryRow};
use crate::results::statistics::evidence::parts_of;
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
        let target = outcome.target;
        let (mut sets, mut site_scores) = (Vec::new(), Vec::new());
        for site in by_site(rows) {
            let own = site.chunk_by(|a, b| a.set() == b.set()).filter_map(|set| {
                let pairs = set.iter().map(Row::pair).collect_vec();
                let scores = Scores::of(target, &[(0, pairs.clone())].into());
                scores.fraction(metric).map(|_| (set, pairs, scores))
            });
            let own = own.collect_vec();
            site_scores.extend(Scores::mean(own.iter().map(|set| (&set.2, 1.0))).get(metric));
            let size = SampleSize::of(target, people(site).map(|(_, response)| response));
            let weight = size.weight(outcome.site_weights) / own.len() as f64;
            sets.extend(
                own.into_iter()
                    .map(|(set, tested, scores)| (set, scores, TestSet { tested, weight })),
            );
        }
        let score =
            Scores::mean(sets.iter().map(|(_, scores, set)| (scores, set.weight))).get(metric)?;
        let (members, sets): (Vec<_>, Vec<_>) = sets.into_iter().map(|own| (own.0, own.2)).unzip();
        let mut people = BTreeMap::new();
        for (row, influence) in members.into_iter().flatten().zip(influences(target, metric, &sets))
        {
            people.entry(row.prediction.subject).or_insert((row.prediction.cluster, 0.0)).1 +=
                influence;
        }
        Some(Self { score, people, site_scores, design_effect: design_effect(rows) })
    }

    pub fn error(self) -> ScoreError {
        ScoreError::new(self.people.into_values().collect(), self.site_scores, self.design_effect)
    }

    /// Returns the interval of a model's headline, which comes from these `rows`. The design effect
    /// is [scaled](scaled_design_effect) by the `overlap`.
    pub fn interval(
        outcome: &Outcome,
        rows: &[Row],
        metric: Metric,
        overlap: f64,
    ) -> Option<Interval> {
        let mut scored = Self::of(outcome, rows, metric)?;
        scored.design_effect = scaled_design_effect(scored.design_effect, overlap);
        let (score, of_training) = (scored.score, training_variance(outcome, None, metric));
        scored.error().with_training_variance(of_training).interval(metric, score, 1)
    }
}

/// Returns the sampling error of a row of an outcome that has no predictions.
pub fn error_of_scores(outcome: &Outcome, cell: &SummaryRow, metric: Metric) -> Option<ScoreError> {
    let (parts, design_effect) = parts_of(outcome, cell);
    // The variance of an MAE falls as it rises, so one that may be rounded is taken at its least.
    let least = |part: &SummaryRow| {
        let mae = part.observed.get(Metric::Mae).zip(mae_step(&part.observed, part.size));
        part.observed.with(Metric::Mae, mae.map(|(mae, step)| (mae - step / 2.0).max(0.0)))
    };
    let sites = parts.iter().map(|part| (part.size, least(part))).collect_vec();
    ScoreError::of_scores(outcome.target, metric, &sites, outcome.site_weights, design_effect)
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
