//! What evaluating one model found.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use orchestrator_learn::metrics::{self, Confusion, Metric, SiteWeights};
use orchestrator_workflow::analysis::baseline_kind;
use serde::{Deserialize, Serialize};

/// One model under one evaluation.
#[derive(Clone, Debug, Default)]
pub struct Outcome {
    pub evaluation: String,
    /// The contrast that the evaluation asks; empty for the cohort's own question.
    pub contrast: String,
    pub model: String,
    pub metric: Metric,
    pub site_weights: SiteWeights,
    /// Whether each `train` is tested on its own site too, which the headline leaves out.
    pub transfer: bool,
    pub predictions: Vec<Prediction>,
    /// The rows of `summary.tsv`. The last is the headline, whose `test` is `all`.
    pub cells: Vec<Cell>,
    /// For a fusion, the models that it combines.
    pub members: Vec<String>,
    /// For a fusion with one member dropped, the whole fusion and that member.
    pub ablates: Option<(String, String)>,
    pub choices: Vec<Selected>,
    /// The policy for an unseen site, where the model's steps make that matter.
    pub new_site: Option<&'static str>,
    /// For a leading model that adapts unseen sites, its headline when they are left as they are.
    pub unadapted: Option<Cell>,
    /// For a baseline, the models that were scored on the same people.
    pub beside: Vec<String>,
    /// For the baseline of covariates, their names.
    pub covariates: Vec<String>,
    /// Whether some site gave only its cells, so that `predictions` lacks its subjects.
    pub from_aggregates: bool,
}

/// A row of `choices.tsv`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Selected {
    pub train: String,
    pub repeat: usize,
    pub fold: usize,
    pub parameter: String,
    pub value: String,
    /// Whether the model's own search found it strictly best at an end of its grid.
    pub at_edge: bool,
}

impl Outcome {
    pub fn is_baseline(&self) -> bool {
        baseline_kind(&self.model).is_some()
    }

    /// Whether the workflow asked for it, as it did not for a baseline or an ablation.
    pub fn is_declared(&self) -> bool {
        !self.is_baseline() && self.ablates.is_none()
    }

    /// The headline, in the evaluation's metric.
    pub fn score(&self) -> Option<f64> {
        self.cells.last()?.observed.get(self.metric)
    }

    /// The cells of single sites that the headline is a mean of.
    pub fn headline_parts(&self) -> impl Iterator<Item = &Cell> {
        let of_sites = self.cells.iter().filter(|cell| cell.sites.contains(&cell.test));
        of_sites.filter(|cell| !(self.transfer && cell.train == cell.test))
    }

    /// The better model comes first.
    pub fn by_rank(&self, other: &Self) -> Ordering {
        other.score().unwrap_or(-1.0).total_cmp(&self.score().unwrap_or(-1.0))
    }
}

/// How well a model tells the classes apart among people with the same confounds.
#[derive(Clone, Debug)]
pub struct BeyondConfounds {
    pub confounds: Vec<String>,
    /// The headline once the classes are balanced on the confounds, if enough people compare.
    pub score: Option<f64>,
    pub p_value: Option<f64>,
    /// The p-value after allowing for the number of the evaluation's models.
    pub p_bonferroni: Option<f64>,
}

/// What one site finds beyond the confounds in its own people, where sites share only aggregates.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SiteBeyondConfounds {
    pub confounds: Vec<String>,
    /// The test's statistic, without a design effect.
    pub z: f64,
    pub score: Option<f64>,
}

/// A row of `predictions.tsv`.
#[derive(Clone, Debug)]
pub struct Prediction {
    pub train: String,
    /// The subject's site.
    pub test: String,
    /// From 1.
    pub repeat: usize,
    /// From 1, or as the user's file numbers it; 0 for a transferred model.
    pub fold: usize,
    /// How many subjects the fold's model was trained on.
    pub trained_on: usize,
    /// An index into the cohort.
    pub subject: usize,
    /// A number that the subjects of one person or family share.
    pub cluster: usize,
    pub role: Role,
    pub label: Option<bool>,
    /// The threshold is already taken off. `None` for a calibration control.
    pub decision: Option<f64>,
    pub probability: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Test,
    /// In neither class.
    Scored,
    Calibration,
}

/// The score of one `train` on one `test`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cell {
    pub train: String,
    pub test: String,
    /// Those that `test` stands for.
    pub sites: Vec<String>,
    /// People tested.
    pub n: usize,
    /// Those of them who are cases.
    pub cases: usize,
    pub observed: Scores,
    /// By permutation.
    pub null: Vec<Scores>,
    /// In place of null scores, where only the sites' own p-values can be combined.
    pub combined_p_value: Option<f64>,
    pub beyond_confounds: Option<SiteBeyondConfounds>,
}

impl Cell {
    /// The mean of cells that each test one site. It has no pooled scores.
    pub fn over(train: &str, test: &str, parts: &[&Self], weights: SiteWeights) -> Self {
        let mut by_site: BTreeMap<&String, (usize, usize)> = BTreeMap::new();
        for part in parts {
            let largest = by_site.entry(&part.test).or_default();
            *largest = (part.n, part.cases).max(*largest);
        }
        let weight = |part: &Self| part.weight(weights);
        let mean = Scores::mean(parts.iter().map(|part| (&part.observed, weight(part))));
        let permutations = parts.iter().map(|part| part.null.len()).max().unwrap_or(0);
        let null = |number: usize| {
            Scores::mean(
                parts.iter().filter_map(|part| Some((part.null.get(number)?, weight(part)))),
            )
        };
        Self {
            train: train.to_owned(),
            test: test.to_owned(),
            sites: by_site.keys().map(|&site| site.clone()).collect(),
            n: by_site.values().map(|(n, _)| n).sum(),
            cases: by_site.values().map(|(_, cases)| cases).sum(),
            observed: Scores { pooled_balanced_accuracy: None, pooled_auc: None, ..mean },
            null: (0..permutations).map(null).collect(),
            combined_p_value: None,
            beyond_confounds: None,
        }
    }

    /// How much a cell that tests one site counts in a mean over sites.
    pub fn weight(&self, weights: SiteWeights) -> f64 {
        weights.weight(self.cases as f64, (self.n - self.cases) as f64)
    }

    pub fn p_value(&self, metric: Metric) -> Option<f64> {
        let null = self.null.iter().filter_map(|scores| scores.get(metric));
        self.combined_p_value.or(metrics::p_value(self.observed.get(metric)?, null))
    }
}

/// Labels and decision values, by repeat.
pub type ByRepeat = BTreeMap<usize, Vec<(bool, f64)>>;

/// Averaged over repeats. Over several sites, all but the pooled ones are means over the sites.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Scores {
    pub balanced_accuracy: Option<f64>,
    pub sensitivity: Option<f64>,
    pub specificity: Option<f64>,
    pub auc: Option<f64>,
    pub pooled_balanced_accuracy: Option<f64>,
    pub pooled_auc: Option<f64>,
}

impl Scores {
    /// Of subjects taken together. Repeats that tested one class only count if all did.
    pub fn of(repeats: &ByRepeat) -> Self {
        let of_repeat = |scored: &Vec<(bool, f64)>| {
            let confusion = Confusion::of(scored.iter().copied());
            let (balanced_accuracy, auc) =
                (confusion.balanced_accuracy(), metrics::auc(scored.iter().copied()));
            let (sensitivity, specificity) = (confusion.sensitivity(), confusion.specificity());
            Self {
                balanced_accuracy,
                sensitivity,
                specificity,
                auc,
                pooled_balanced_accuracy: balanced_accuracy,
                pooled_auc: auc,
            }
        };
        let all: Vec<Self> = repeats.values().map(of_repeat).collect();
        let alike = all.iter().map(|scores| (scores, 1.0));
        if all.iter().any(|scores| scores.auc.is_some()) {
            Self::mean(alike)
        } else {
            Self::mean_of_all(alike)
        }
    }

    /// The weighted mean of those that had both classes.
    fn mean<'a>(all: impl Iterator<Item = (&'a Self, f64)> + Clone) -> Self {
        Self::mean_of_all(all.filter(|(scores, _)| scores.auc.is_some()))
    }

    fn mean_of_all<'a>(all: impl Iterator<Item = (&'a Self, f64)> + Clone) -> Self {
        let mean = |score: fn(&Self) -> Option<f64>| {
            metrics::weighted_mean(all.clone().map(|(scores, weight)| (score(scores), weight)))
        };
        Self {
            balanced_accuracy: mean(|scores| scores.balanced_accuracy),
            sensitivity: mean(|scores| scores.sensitivity),
            specificity: mean(|scores| scores.specificity),
            auc: mean(|scores| scores.auc),
            pooled_balanced_accuracy: mean(|scores| scores.pooled_balanced_accuracy),
            pooled_auc: mean(|scores| scores.pooled_auc),
        }
    }

    pub fn get(&self, metric: Metric) -> Option<f64> {
        match metric {
            Metric::BalancedAccuracy => self.balanced_accuracy,
            Metric::Auc => self.auc,
        }
    }
}
