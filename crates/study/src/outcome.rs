//! What evaluating one model found.

use orchestrator_learn::metrics::Metric;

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

/// A row of `predictions.tsv`.
#[derive(Clone, Debug)]
pub struct Prediction {
    pub train: String,
    /// The site or named set that the subject is counted in.
    pub test: String,
    /// From 1.
    pub repeat: usize,
    /// From 1.
    pub fold: usize,
    /// How many subjects the fold's model was trained on.
    pub trained_on: usize,
    /// An index into the cohort.
    pub subject: usize,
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
    /// People tested.
    pub n: usize,
    pub observed: Scores,
    /// By permutation.
    pub null: Vec<Scores>,
}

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
    pub fn get(&self, metric: Metric) -> Option<f64> {
        match metric {
            Metric::BalancedAccuracy => self.balanced_accuracy,
            Metric::Auc => self.auc,
        }
    }
}
