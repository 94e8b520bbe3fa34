//! This module holds what evaluating one model found.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use orchestrator_learn::metrics::{self, Metric, SampleSize, Scores, SiteWeights};
use orchestrator_learn::objective::Estimate;
use orchestrator_learn::stats::NullDistribution;
use orchestrator_learn::target::{Target, is_case};
use orchestrator_workflow::analysis::{Evaluation, Scheme, baseline_kind};
use orchestrator_workflow::cohort::SubjectIndex;
use orchestrator_workflow::data::TargetBlock;
use serde::{Deserialize, Serialize};

/// This is one model under one evaluation.
#[derive(Clone, Debug, Default)]
pub struct Outcome {
    pub evaluation: String,
    /// This is the evaluation's contrast or target, which is empty for the cohort's own question.
    pub contrast: String,
    pub model: String,
    pub target: Target,
    /// The `[target.NAME]` block, unless cases are told from controls.
    pub predicted: Option<TargetBlock>,
    pub metric: Metric,
    pub site_weights: SiteWeights,
    /// This says whether each `train` is tested on its own site too, which the headline leaves out.
    pub transfer: bool,
    pub predictions: Vec<Prediction>,
    /// These are the rows of `summary.tsv`. The last is the headline, whose `test` is `all`.
    pub cells: Vec<SummaryRow>,
    /// A fusion combines these models.
    pub members: Vec<String>,
    /// An ablation has the name of the whole fusion, and of the member that it dropped.
    pub ablates: Option<(String, String)>,
    pub choices: Vec<Selected>,
    /// This is the policy for an unseen site, where the model's steps make that matter.
    pub new_site: Option<&'static str>,
    /// For a leading model that adapts unseen sites, this is its headline when they are left as
    /// they are.
    pub unadapted: Option<SummaryRow>,
    /// A baseline was scored on the same people as these models.
    pub beside: Vec<String>,
    /// The baseline of covariates was fitted on these columns.
    pub covariates: Vec<String>,
    /// This is true if some site gave only its scores, so that `predictions` lacks its subjects.
    pub from_aggregates: bool,
}

/// Returns the power of two to whose multiples an aggregate-only site rounds its MAE. It leaves the
/// sum of the errors on either side open by a standard deviation of the responses, or by the RMSE if
/// that is less.
pub fn mae_step(scores: &Scores, size: SampleSize) -> Option<f64> {
    let unexplained = 1.0 - scores.get(Metric::R2).unwrap_or(0.0);
    let spread = scores.get(Metric::Rmse)? / unexplained.max(1.0).sqrt();
    Some((2.0 * spread / size.total() as f64).log2().ceil().exp2())
}

/// This is a row of `choices.tsv`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Selected {
    pub train: String,
    pub repeat: usize,
    pub fold: usize,
    pub parameter: String,
    pub value: String,
    /// This says whether the model's own search found it strictly best at an end of its grid.
    pub at_edge: bool,
}

impl Outcome {
    /// Returns an outcome that has only what follows from its evaluation's settings.
    pub fn asking(evaluation: &Evaluation) -> Self {
        Self {
            contrast: evaluation.question().to_owned(),
            target: evaluation.target(),
            predicted: evaluation.predicted.clone(),
            metric: evaluation.metric,
            site_weights: evaluation.site_weights,
            transfer: evaluation.scheme == Scheme::Transfer,
            ..Self::default()
        }
    }

    pub fn is_baseline(&self) -> bool {
        baseline_kind(&self.model).is_some()
    }

    /// Returns whether the workflow asked for it, as it did not for a baseline or an ablation.
    pub fn is_declared(&self) -> bool {
        !self.is_baseline() && self.ablates.is_none()
    }

    /// Returns the headline, in the evaluation's metric.
    pub fn score(&self) -> Option<f64> {
        self.cells.last()?.observed.get(self.metric)
    }

    /// Returns the rows of single sites that the headline is a mean of.
    pub fn headline_parts(&self) -> impl Iterator<Item = &SummaryRow> {
        let of_sites = self.cells.iter().filter(|cell| cell.sites.contains(&cell.test));
        of_sites.filter(|cell| !(self.transfer && cell.train == cell.test))
    }

    /// The better model comes first.
    pub fn by_rank(&self, other: &Self) -> Ordering {
        let merit =
            |own: &Self| own.score().map_or(f64::NEG_INFINITY, |score| own.metric.merit(score));
        merit(other).total_cmp(&merit(self))
    }
}

/// This says how well a model tells the classes apart among people with the same confounds.
#[derive(Clone, Debug)]
pub struct BeyondConfounds {
    pub confounds: Vec<String>,
    /// This is the headline once the classes are balanced on the confounds, if enough people
    /// compare.
    pub score: Option<f64>,
    pub p_value: Option<f64>,
    /// This is the p-value after allowing for the number of the evaluation's models.
    pub p_bonferroni: Option<f64>,
}

/// This is what one site finds beyond the confounds in its own people, where sites share only
/// aggregates.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SiteBeyondConfounds {
    pub confounds: Vec<String>,
    /// This is the test's statistic, without a design effect.
    pub z: f64,
    pub score: Option<f64>,
}

/// This is a row of `predictions.tsv`.
#[derive(Clone, Debug)]
pub struct Prediction {
    pub train: String,
    /// This is the subject's site.
    pub test: String,
    /// Repeats count from 1.
    pub repeat: usize,
    /// Folds count from 1, or as the user's file numbers them. A transferred model has fold 0.
    pub fold: usize,
    /// The fold's model was trained on so many subjects.
    pub trained_on: usize,
    /// This is an index into the cohort.
    pub subject: SubjectIndex,
    /// This is a number that the subjects of one person or family share.
    pub cluster: usize,
    pub role: Role,
    pub response: Option<f64>,
    /// A subject who calibrates their site has none.
    pub estimate: Option<Estimate>,
}

/// These are for the tables that take two classes.
impl Prediction {
    /// Returns true for a case and false for a control.
    pub fn label(&self) -> Option<bool> {
        self.response.map(is_case)
    }

    pub fn decision(&self) -> Option<f64> {
        match self.estimate.as_ref()? {
            Estimate::TwoClasses { decision, .. } => Some(*decision),
            Estimate::Classes { .. } | Estimate::Number { .. } => None,
        }
    }

    pub fn probability(&self) -> Option<f64> {
        match self.estimate.as_ref()? {
            Estimate::TwoClasses { probability, .. } => *probability,
            Estimate::Classes { .. } | Estimate::Number { .. } => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Test,
    /// The subject has no response, and so is scored but not tested.
    Scored,
    Calibration,
}

/// This row of `summary.tsv` holds the scores of one `train` on one `test`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SummaryRow {
    pub train: String,
    pub test: String,
    /// These are the sites that `test` stands for.
    pub sites: Vec<String>,
    /// This counts the people who were tested.
    pub size: SampleSize,
    /// These are averaged over the repeats, and over the sites if there are several.
    pub observed: Scores,
    /// These score the subjects of all those sites together.
    pub pooled: Scores,
    /// There is one for each permutation.
    pub null: NullDistribution,
    /// This stands in place of null scores, where only the sites' own p-values can be combined.
    pub combined_p_value: Option<f64>,
    pub beyond_confounds: Option<SiteBeyondConfounds>,
}

impl SummaryRow {
    /// Returns the mean of rows that each test one site. It has no pooled scores.
    pub fn over(
        train: &str,
        test: &str,
        parts: &[&Self],
        target: Target,
        weights: SiteWeights,
    ) -> Self {
        // Under a transfer, several models have tested the same people.
        let mut by_site: BTreeMap<&String, SampleSize> = BTreeMap::new();
        for part in parts {
            let largest = by_site.entry(&part.test).or_insert(part.size);
            *largest = part.size.max(*largest);
        }
        let weight = |part: &Self| part.weight(weights);
        let mean = Scores::mean(parts.iter().map(|part| (&part.observed, weight(part))));
        let permutations = parts.iter().map(|part| part.null.len()).max().unwrap_or(0);
        let null = |number: usize| {
            let scored =
                parts.iter().filter_map(|part| Some((part.null.get(number)?, weight(part))));
            let scored: Vec<(Scores, f64)> = scored.collect();
            Scores::mean(scored.iter().map(|(scores, weight)| (scores, *weight)))
        };
        Self {
            train: train.to_owned(),
            test: test.to_owned(),
            sites: by_site.keys().map(|&site| site.clone()).collect(),
            size: by_site.into_values().fold(SampleSize::of(target, []), SampleSize::plus),
            observed: mean,
            pooled: Scores::default(),
            null: (0..permutations).map(null).collect(),
            combined_p_value: None,
            beyond_confounds: None,
        }
    }

    /// Returns how much a row that tests one site counts in a mean over sites.
    pub fn weight(&self, weights: SiteWeights) -> f64 {
        self.size.weight(weights)
    }

    pub fn p_value(&self, metric: Metric) -> Option<f64> {
        let merit = |scores: &Scores| scores.get(metric).map(|score| metric.merit(score));
        self.combined_p_value.or(metrics::p_value(
            merit(&self.observed)?,
            self.null.iter().filter_map(|scores| merit(&scores)),
        ))
    }
}
