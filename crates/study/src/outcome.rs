//! What evaluating one model found.

use std::collections::BTreeMap;

use orchestrator_learn::metrics::{self, Confusion, Metric};

use crate::evaluate::{COVARIATES_ONLY, SITE_ONLY};

/// One model under one evaluation.
#[derive(Clone, Debug)]
pub struct Outcome {
    pub evaluation: String,
    pub model: String,
    pub metric: Metric,
    /// Whether each `train` is tested on its own site too, which the headline leaves out.
    pub transfer: bool,
    pub predictions: Vec<Prediction>,
    /// The rows of `summary.tsv`. The last is the headline, whose `test` is `all`.
    pub cells: Vec<Cell>,
    /// For a fusion, the models that it combines.
    pub members: Vec<String>,
    /// For a fusion with one member dropped, the whole fusion and that member.
    pub ablates: Option<(String, String)>,
}

impl Outcome {
    pub fn is_baseline(&self) -> bool {
        [SITE_ONLY, COVARIATES_ONLY].contains(&self.model.as_str())
    }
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
#[derive(Clone, Debug)]
pub struct Cell {
    pub train: String,
    pub test: String,
    /// Those that `test` stands for.
    pub sites: Vec<String>,
    /// People tested.
    pub n: usize,
    pub observed: Scores,
    /// By permutation.
    pub null: Vec<Scores>,
}

impl Cell {
    pub fn p_value(&self, metric: Metric) -> Option<f64> {
        metrics::p_value(
            self.observed.get(metric)?,
            self.null.iter().filter_map(|scores| scores.get(metric)),
        )
    }
}

/// Labels and decision values, by repeat.
pub type ByRepeat = BTreeMap<usize, Vec<(bool, f64)>>;

/// Averaged over repeats. Over several sites, all but the pooled ones are means over the sites.
#[derive(Clone, Copy, Debug, Default)]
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
        if all.iter().any(|scores| scores.auc.is_some()) {
            Self::mean(all.iter())
        } else {
            Self::mean_of_all(all.iter())
        }
    }

    /// Over those that had both classes.
    pub fn mean<'a>(all: impl Iterator<Item = &'a Self> + Clone) -> Self {
        Self::mean_of_all(all.filter(|scores| scores.auc.is_some()))
    }

    fn mean_of_all<'a>(all: impl Iterator<Item = &'a Self> + Clone) -> Self {
        let mean = |score: fn(&Self) -> Option<f64>| metrics::mean(all.clone().map(score));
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
