//! How well decision values separate cases from controls.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What is tuned and what is tested.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Metric {
    #[default]
    BalancedAccuracy,
    Auc,
}

/// How much each site counts in a mean over sites.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum SiteWeights {
    /// A site with n₁ cases and n₀ controls weighs n₁n₀ / (n₁ + n₀), in proportion to the precision
    /// of its score.
    #[default]
    Size,
    /// Every site counts alike, however small it is.
    Equal,
}

impl SiteWeights {
    /// A site that lacks a class has no score, and weighs nothing.
    pub fn weight(self, cases: f64, controls: f64) -> f64 {
        match self {
            _ if cases * controls == 0.0 => 0.0,
            Self::Size => cases * controls / (cases + controls),
            Self::Equal => 1.0,
        }
    }
}

/// Counts of predictions, where a decision value above 0 predicts a case.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Confusion {
    pub true_positives: u32,
    pub false_negatives: u32,
    pub true_negatives: u32,
    pub false_positives: u32,
}

impl Confusion {
    /// From pairs of a label (`true` for a case) and a decision value.
    pub fn of(scored: impl IntoIterator<Item = (bool, f64)>) -> Self {
        let mut counts = [0; 4];
        for (case, decision) in scored {
            counts[2 * usize::from(case) + usize::from(decision > 0.0)] += 1;
        }
        let [true_negatives, false_positives, false_negatives, true_positives] = counts;
        Self { true_positives, false_negatives, true_negatives, false_positives }
    }

    pub fn sensitivity(&self) -> Option<f64> {
        share(self.true_positives, self.false_negatives)
    }

    pub fn specificity(&self) -> Option<f64> {
        share(self.true_negatives, self.false_positives)
    }

    pub fn balanced_accuracy(&self) -> Option<f64> {
        Some((self.sensitivity()? + self.specificity()?) / 2.0)
    }
}

fn share(right: u32, wrong: u32) -> Option<f64> {
    (right + wrong > 0).then(|| f64::from(right) / f64::from(right + wrong))
}

/// The area under the ROC curve: the share of case-control pairs in the right order, with ties
/// counting a half. `None` without both classes.
pub fn auc(scored: impl IntoIterator<Item = (bool, f64)>) -> Option<f64> {
    let mut scored: Vec<(bool, f64)> = scored.into_iter().collect();
    scored.sort_unstable_by(|a, b| a.1.total_cmp(&b.1));
    let (mut cases, mut controls, mut half_pairs) = (0, 0, 0);
    for tied in scored.chunk_by(|a, b| a.1 == b.1) {
        let tied_cases = tied.iter().filter(|(case, _)| *case).count();
        let tied_controls = tied.len() - tied_cases;
        half_pairs += tied_cases * (2 * controls + tied_controls);
        cases += tied_cases;
        controls += tied_controls;
    }
    (cases * controls > 0).then(|| half_pairs as f64 / (2 * cases * controls) as f64)
}

/// The mean of the values that are defined, if any is.
pub fn mean(values: impl IntoIterator<Item = Option<f64>>) -> Option<f64> {
    let (sum, count) =
        values.into_iter().flatten().fold((0.0, 0), |(sum, count), value| (sum + value, count + 1));
    (count > 0).then(|| sum / f64::from(count))
}

/// The mean of pairs of a value and its weight, over the values that are defined.
pub fn weighted_mean(values: impl IntoIterator<Item = (Option<f64>, f64)>) -> Option<f64> {
    let defined = values.into_iter().filter_map(|(value, weight)| Some((value?, weight)));
    let (sum, total) = defined
        .fold((0.0, 0.0), |(sum, total), (value, weight)| (sum + weight * value, total + weight));
    (total > 0.0).then(|| sum / total)
}

/// `(b + 1) / (m + 1)` for `b` of `m` null scores at least as high as the observed one (Phipson and
/// Smyth 2010). Scores that differ by rounding alone are ties.
pub fn p_value(observed: f64, null: impl IntoIterator<Item = f64>) -> Option<f64> {
    let (as_high, all) = null
        .into_iter()
        .fold((0, 0), |(b, m), score| (b + u32::from(score >= observed - 1e-12), m + 1));
    (all > 0).then(|| f64::from(as_high + 1) / f64::from(all + 1))
}
