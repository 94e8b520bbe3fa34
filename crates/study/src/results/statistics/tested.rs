//! This module reduces predictions to one observation for each subject, however often each was
//! tested.

use std::cmp::Ordering;
use std::collections::{BTreeMap, HashSet};

use itertools::{EitherOrBoth, Itertools};
use orchestrator_learn::metrics::{self, Confusion, Metric, SiteWeights, weighted_mean};
use orchestrator_learn::stats::ranking::Ranking;
use orchestrator_learn::stats::site_mean::{
    CROSS_VALIDATION_DESIGN_EFFECT, Contribution, Sampling, SiteMean,
};
use orchestrator_workflow::cohort::SubjectIndex;

use super::sample::{Diagnosis, Sample};
use super::transfer::training_variance;
use crate::results::outcome::{Outcome, Prediction, Role, SummaryRow};

/// This is one model under one evaluation, with the predictions behind its headline.
pub struct Evaluated<'a> {
    pub outcome: &'a Outcome,
    pub headline: Tested,
}

impl<'a> Evaluated<'a> {
    pub fn of(outcome: &'a Outcome, sample: &Sample) -> Self {
        Self {
            outcome,
            headline: Tested::of(headline_predictions(outcome), sample, outcome.site_weights),
        }
    }

    /// Returns the sampling error of the headline.
    pub fn site_mean(&self, metric: Metric) -> Option<SiteMean> {
        let variance = training_variance(self.outcome, None, metric);
        Some(self.headline.site_mean(metric)?.with_training_variance(variance))
    }

    pub fn is_declared(&self) -> bool {
        self.outcome.is_declared()
    }

    pub fn score(&self) -> Option<f64> {
        self.outcome.score()
    }

    pub fn by_rank(&self, other: &Self) -> Ordering {
        self.outcome.by_rank(other.outcome)
    }
}

/// Returns the predictions behind the headline, or none where they would stand for only some of the
/// sites.
pub fn headline_predictions(outcome: &Outcome) -> impl Iterator<Item = &Prediction> {
    let rows = if outcome.from_aggregates { &[][..] } else { &outcome.predictions };
    rows.iter().filter(|row| !(outcome.transfer && row.train == row.test))
}

/// Returns the predictions at a named set of sites.
pub fn set_predictions<'a>(
    outcome: &'a Outcome,
    set: &'a SummaryRow,
) -> impl Iterator<Item = &'a Prediction> {
    outcome.predictions.iter().filter(|row| set.sites.contains(&row.test))
}

pub fn is_set(cell: &SummaryRow) -> bool {
    cell.test != "all" && !cell.sites.contains(&cell.test)
}

/// These are a subject's means over their predictions.
#[derive(Clone, Copy, Debug)]
pub struct Person {
    pub subject: SubjectIndex,
    pub site: usize,
    pub cluster: usize,
    /// This is `None` outside the two classes.
    pub label: Option<bool>,
    pub decision: f64,
    /// This is the share of predictions that were right.
    pub right: f64,
    pub placement: Option<f64>,
}

impl Person {
    pub fn contribution(&self, metric: Metric) -> Option<Contribution> {
        let value = if metric == Metric::Auc { self.placement? } else { self.right };
        Some(Contribution { site: self.site, case: self.label?, cluster: self.cluster, value })
    }
}

/// These are one fold's means over the sites that have both classes in it.
pub struct FoldScores {
    /// These are balanced accuracy, ROC AUC and average precision.
    pub scores: [Option<f64>; 3],
    /// This is the sum of those sites' weights.
    pub weight: f64,
}

pub struct Tested {
    /// These are in the cohort's order.
    pub people: Vec<Person>,
    /// Each site has one for each training set and repeat that had both classes there.
    pub rankings: BTreeMap<usize, Vec<Ranking>>,
    /// Each site counts so much in a mean over sites.
    weights: BTreeMap<usize, f64>,
    /// These are keyed by repeat and fold.
    pub folds: BTreeMap<(usize, usize), FoldScores>,
    /// A fit tested so many subjects for each that it was trained on.
    pub tested_per_trained: f64,
    pub sampling: Sampling,
}

/// This is a prediction that has a decision value.
#[derive(Clone, Copy)]
struct Decided<'a> {
    row: &'a Prediction,
    site: usize,
    label: Option<bool>,
    decision: f64,
    placement: Option<f64>,
}

impl<'a> Decided<'a> {
    fn fit(&self) -> (usize, usize, &'a str) {
        (self.row.repeat, self.row.fold, &self.row.train)
    }

    fn scored(&self) -> Option<(bool, f64)> {
        Some((self.label?, self.decision))
    }
}

impl Tested {
    pub fn of<'a>(
        predictions: impl IntoIterator<Item = &'a Prediction>,
        sample: &Sample,
        site_weights: SiteWeights,
    ) -> Self {
        let decided = |row: &'a Prediction| {
            let label = row.label().filter(|_| row.role == Role::Test);
            let site = sample.site(row.subject);
            Some(Decided { row, site, label, decision: row.decision()?, placement: None })
        };
        let mut rows: Vec<Decided> = predictions.into_iter().filter_map(decided).collect();
        rows.sort_by_key(|row| (row.fit(), row.row.subject));
        let (mut rows, others): (Vec<_>, Vec<_>) = rows.iter().partition(|row| row.label.is_some());

        let folds =
            rows.chunk_by(|a: &Decided, b| a.fit().0 == b.fit().0 && a.fit().1 == b.fit().1);
        let folds = folds
            .map(|fold| ((fold[0].row.repeat, fold[0].row.fold), fold_scores(fold, site_weights)));
        let folds = folds.collect();
        let fits = rows.chunk_by(|a, b| a.fit() == b.fit());
        let (fits, trained) =
            fits.fold((0, 0), |(n, sum), fit| (n + 1, sum + fit[0].row.trained_on));
        let predictions = rows.len();

        let rankings = rank(&mut rows);
        rows.extend(others);
        rows.sort_by_key(|row| row.row.subject);
        let by_subject = rows.chunk_by(|a, b| a.row.subject == b.row.subject);
        let people: Vec<Person> = by_subject.map(person).collect();
        let labelled = people.iter().filter(|person| person.label.is_some()).count();
        // Unless every fit tests everyone, those whom one fit tests have trained another.
        let crossed = predictions < fits * labelled;
        let weights = people.chunk_by(|a, b| a.site == b.site).map(|site| {
            (site[0].site, site_weight(site.iter().filter_map(|person| person.label), site_weights))
        });
        Self {
            weights: weights.collect(),
            people,
            rankings,
            folds,
            tested_per_trained: predictions as f64 / trained as f64,
            sampling: Sampling {
                site_weights,
                design_effect: if crossed { CROSS_VALIDATION_DESIGN_EFFECT } else { 1.0 },
                predictions_per_person: predictions.max(1) as f64 / labelled.max(1) as f64,
            },
        }
    }

    pub fn labelled(&self) -> impl Iterator<Item = &Person> {
        self.people.iter().filter(|person| person.label.is_some())
    }

    pub fn site_mean(&self, metric: Metric) -> Option<SiteMean> {
        let people: Vec<_> = self.people.iter().filter_map(|p| p.contribution(metric)).collect();
        SiteMean::of(&people, metric, self.sampling)
    }

    /// Returns the mean over sites of each site's mean over training sets and repeats.
    pub fn mean_of(&self, measure: impl Fn(&Ranking) -> f64) -> Option<f64> {
        let of_site = |site: &Vec<Ranking>| metrics::mean(site.iter().map(|r| Some(measure(r))));
        weighted_mean(self.rankings.iter().map(|(site, own)| (of_site(own), self.weights[site])))
    }

    /// Returns one member of each cluster in each group, for tests that need independent
    /// observations.
    pub fn unrelated<'a>(&self, sample: &Sample<'a>) -> Vec<(Diagnosis<'a>, Person)> {
        let mut seen = HashSet::new();
        let grouped = self.people.iter().filter_map(|&p| Some((sample.group(p.subject)?, p)));
        grouped.filter(|&(group, person)| seen.insert((group, person.cluster))).collect()
    }
}

/// Returns the cases and controls whom both were tested on.
pub fn shared<'a>(a: &'a Tested, b: &'a Tested) -> impl Iterator<Item = (&'a Person, &'a Person)> {
    let merged = a.labelled().merge_join_by(b.labelled(), |a, b| a.subject.cmp(&b.subject));
    merged.filter_map(EitherOrBoth::both)
}

fn site_weight(labels: impl Iterator<Item = bool>, weights: SiteWeights) -> f64 {
    let mut counts = [0.0; 2];
    labels.for_each(|case| counts[usize::from(case)] += 1.0);
    weights.weight(counts[1], counts[0])
}

fn fold_scores(fold: &[Decided], weights: SiteWeights) -> FoldScores {
    let of_site = |rows: &[Decided]| {
        let scored: Vec<_> = rows.iter().filter_map(Decided::scored).collect();
        let precision = Ranking::of(&scored)?.average_precision();
        let accuracy = Confusion::of_decisions(scored.iter().copied()).balanced_accuracy()?;
        let weight = site_weight(scored.iter().map(|&(case, _)| case), weights);
        Some(([accuracy, metrics::auc(scored)?, precision], weight))
    };
    let sites = fold.chunk_by(|a, b| a.site == b.site && a.row.train == b.row.train);
    let sites: Vec<([f64; 3], f64)> = sites.filter_map(of_site).collect();
    let mean = |measure| {
        weighted_mean(sites.iter().map(|(own, weight)| (own.get(measure).copied(), *weight)))
    };
    FoldScores { scores: std::array::from_fn(mean), weight: sites.iter().map(|site| site.1).sum() }
}

/// Ranks each site's subjects within a training set and repeat, and gives them their placements.
fn rank<'a>(rows: &mut [Decided<'a>]) -> BTreeMap<usize, Vec<Ranking>> {
    let key = |row: &Decided<'a>| (row.site, row.row.repeat, row.fit().2);
    rows.sort_by_key(key);
    let mut rankings = BTreeMap::<_, Vec<_>>::new();
    for together in rows.chunk_by_mut(|a, b| key(a) == key(b)) {
        let scored: Vec<_> = together.iter().filter_map(Decided::scored).collect();
        let Some(mut ranking) = Ranking::of(&scored) else { continue };
        for (row, placement) in together.iter_mut().zip(std::mem::take(&mut ranking.placements)) {
            row.placement = Some(placement);
        }
        rankings.entry(together[0].site).or_default().push(ranking);
    }
    rankings
}

fn person(rows: &[Decided]) -> Person {
    let Decided { row: &Prediction { subject, cluster, .. }, site, label, .. } = rows[0];
    let count = rows.len() as f64;
    let right = rows.iter().filter(|row| Some(row.decision > 0.0) == label).count();
    Person {
        subject,
        site,
        cluster,
        label,
        decision: rows.iter().map(|row| row.decision).sum::<f64>() / count,
        right: right as f64 / count,
        placement: metrics::mean(rows.iter().map(|row| row.placement)),
    }
}
