//! This module computes the scores of predictions, and how they are averaged over repeats and
//! sites.

pub mod classes;
pub mod number;
mod sample_size;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::target::{ANY_CLASSES, NUMBER, TWO_CLASSES, Target, Targets, is_case};
use number::Moments;
pub use sample_size::{SampleSize, SiteWeights};

/// This names a score. A workflow can tune and test those that it can spell.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Metric {
    /// With several classes, this is the mean recall.
    #[default]
    BalancedAccuracy,
    #[serde(skip)]
    Sensitivity,
    #[serde(skip)]
    Specificity,
    /// With several classes, this is the mean AUC of each class against the rest.
    Auc,
    /// The mean absolute error.
    Mae,
    /// The root of the mean squared error.
    Rmse,
    /// Pearson's correlation of estimates and responses.
    R,
    /// The share of the responses' variance that the estimates explain, errors of level included.
    R2,
}

impl Metric {
    pub const ALL: [Self; 8] = [
        Self::BalancedAccuracy,
        Self::Sensitivity,
        Self::Specificity,
        Self::Auc,
        Self::Mae,
        Self::Rmse,
        Self::R,
        Self::R2,
    ];

    /// Returns the metric that leads the results unless the workflow names another. Neither gains
    /// anything from telling sites apart.
    pub fn usual(target: Target) -> Self {
        match target {
            Target::TwoClasses | Target::Classes(_) => Self::BalancedAccuracy,
            Target::Number => Self::R,
        }
    }

    /// Returns the metric that can score values whose level a regression has removed.
    pub fn of_residuals(target: Target) -> Self {
        match target {
            Target::TwoClasses | Target::Classes(_) => Self::Auc,
            Target::Number => Self::R,
        }
    }

    /// Lists the metrics of a target, in the order of the tables' columns.
    pub fn of(target: Target) -> impl Iterator<Item = Self> + Clone {
        Self::ALL.into_iter().filter(move |metric| target.is_among(metric.targets()))
    }

    pub fn targets(self) -> Targets {
        match self {
            Self::BalancedAccuracy | Self::Auc => ANY_CLASSES,
            Self::Sensitivity | Self::Specificity => TWO_CLASSES,
            Self::Mae | Self::Rmse | Self::R | Self::R2 => NUMBER,
        }
    }

    /// Returns whether a model can be tuned and tested by this metric alone.
    pub fn can_lead(self) -> bool {
        match self {
            Self::BalancedAccuracy | Self::Auc | Self::Mae | Self::Rmse | Self::R | Self::R2 => {
                true
            }
            Self::Sensitivity | Self::Specificity => false,
        }
    }

    /// Turns a score into a number that is higher for a better model. Whatever compares scores
    /// compares these.
    pub fn merit(self, score: f64) -> f64 {
        match self {
            Self::BalancedAccuracy | Self::Sensitivity | Self::Specificity | Self::Auc => score,
            Self::R | Self::R2 => score,
            Self::Mae | Self::Rmse => -score,
        }
    }

    /// Returns the name of the metric's column in the tables.
    pub fn column(self) -> &'static str {
        self.names()[0]
    }

    /// Returns the metric's name in a sentence.
    pub fn name(self) -> &'static str {
        self.names()[1]
    }

    /// Returns the metric's name in a terminal.
    pub fn short_name(self) -> &'static str {
        self.names()[2]
    }

    fn names(self) -> [&'static str; 3] {
        match self {
            Self::BalancedAccuracy => ["balanced_accuracy", "balanced accuracy", "bal. acc."],
            Self::Sensitivity => ["sensitivity", "sensitivity", "sens."],
            Self::Specificity => ["specificity", "specificity", "spec."],
            Self::Auc => ["auc", "AUC", "AUC"],
            Self::Mae => ["mae", "mean absolute error", "MAE"],
            Self::Rmse => ["rmse", "root mean squared error", "RMSE"],
            Self::R => ["r", "correlation", "r"],
            Self::R2 => ["r2", "R²", "R2"],
        }
    }
}

/// This holds the response and the decision values of each tested subject, by repeat.
pub type ByRepeat<'a> = BTreeMap<usize, Vec<(f64, &'a [f64])>>;

/// This holds a score for each [`Metric`] that is defined. For a number, the mean squared error and
/// the variance of the responses follow them, since a mean of R² needs both.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Vec<Option<f64>>", into = "Vec<Option<f64>>")]
pub struct Scores(pub(crate) [Option<f64>; SLOTS]);

const SQUARED_ERROR: usize = Metric::ALL.len();
const VARIANCE: usize = SQUARED_ERROR + 1;
pub(crate) const SLOTS: usize = VARIANCE + 1;

// Tasks carry scores for every permutation, so those of classes are encoded without a number's.
impl From<Scores> for Vec<Option<f64>> {
    fn from(Scores(all): Scores) -> Self {
        let (of_classes, of_number) = all.split_at(Metric::Mae as usize);
        if of_number.iter().all(Option::is_none) { of_classes.into() } else { all.into() }
    }
}

impl From<Vec<Option<f64>>> for Scores {
    fn from(first: Vec<Option<f64>>) -> Self {
        Self(std::array::from_fn(|slot| *first.get(slot)?))
    }
}

impl Scores {
    /// Scores the subjects of each repeat together, and averages over the repeats. A repeat without
    /// a leading score, as when it tested one class only, counts only if no repeat has one.
    pub fn of(target: Target, repeats: &ByRepeat) -> Self {
        let of_repeat = |tested: &Vec<(f64, &[f64])>| match target {
            Target::TwoClasses => Self::of_two_classes(
                tested.iter().map(|&(response, values)| (is_case(response), values[0])),
            ),
            Target::Classes(count) => Self::from_fn(|metric| classes::score(metric, count, tested)),
            Target::Number => {
                Moments::of(tested.iter().map(|&(response, values)| (response, values[0]))).scores()
            }
        };
        let all: Vec<Self> = repeats.values().map(of_repeat).collect();
        let alike = all.iter().map(|scores| (scores, 1.0));
        if all.iter().any(Self::can_lead) { Self::mean(alike) } else { Self::mean_of_all(alike) }
    }

    /// Scores pairs of whether a subject is a case, and the subject's decision value.
    pub fn of_two_classes(scored: impl Iterator<Item = (bool, f64)> + Clone) -> Self {
        let confusion = Confusion::of_decisions(scored.clone());
        Self::from_fn(|metric| match metric {
            Metric::BalancedAccuracy => confusion.balanced_accuracy(),
            Metric::Sensitivity => confusion.sensitivity(),
            Metric::Specificity => confusion.specificity(),
            Metric::Auc => auc(scored.clone()),
            Metric::Mae | Metric::Rmse | Metric::R | Metric::R2 => None,
        })
    }

    pub fn from_fn(mut score: impl FnMut(Metric) -> Option<f64>) -> Self {
        Self(std::array::from_fn(|slot| score(*Metric::ALL.get(slot)?)))
    }

    /// Replaces one score.
    pub fn with(mut self, metric: Metric, score: Option<f64>) -> Self {
        self.0[metric as usize] = score;
        self
    }

    /// Returns the weighted mean of those that have a leading score.
    pub fn mean<'a>(all: impl Iterator<Item = (&'a Self, f64)> + Clone) -> Self {
        Self::mean_of_all(all.filter(|(scores, _)| scores.can_lead()))
    }

    fn mean_of_all<'a>(all: impl Iterator<Item = (&'a Self, f64)> + Clone) -> Self {
        let mean = Self(std::array::from_fn(|slot| {
            weighted_mean(all.clone().map(|(scores, weight)| (scores.0[slot], weight)))
        }));
        // R² is 1 − Σ SSE / Σ SST. A site whose responses are all equal has none, but its errors count.
        let r2 = mean.get(Metric::R2).and(mean.fraction(Metric::R2));
        // Where a site has withheld its MAE, a mean of the others would be biased.
        let is_whole = all.clone().all(|(scores, _)| !scores.withholds_mae());
        mean.with(Metric::R2, r2.and_then(|[explained, variance]| ratio(explained, variance)))
            .with(Metric::Mae, mean.get(Metric::Mae).filter(|_| is_whole))
    }

    /// Returns a numerator and a denominator, if these scores count in a mean of `metric`. That mean
    /// is the ratio of their weighted sums. The denominator is 1 for all metrics but R².
    pub fn fraction(&self, metric: Metric) -> Option<[f64; 2]> {
        if metric != Metric::R2 {
            return Some([self.get(metric)?, 1.0]);
        }
        let variance = self.0[VARIANCE]?;
        Some([variance - self.0[SQUARED_ERROR]?, variance])
    }

    /// Returns whether these are a number's scores from which the MAE was taken out.
    pub fn withholds_mae(&self) -> bool {
        self.get(Metric::Rmse).is_some() && self.get(Metric::Mae).is_none()
    }

    pub fn get(&self, metric: Metric) -> Option<f64> {
        self.0[metric as usize]
    }

    /// Keeps the scores in the metrics that can lead, which are all that a permutation test needs.
    pub fn leading(&self) -> Self {
        let others = Metric::ALL.into_iter().filter(|metric| !metric.can_lead());
        others.fold(*self, |scores, metric| scores.with(metric, None))
    }

    fn can_lead(&self) -> bool {
        Metric::ALL.into_iter().any(|metric| metric.can_lead() && self.get(metric).is_some())
    }
}

/// This is the confusion matrix of two classes. Its counts may be means over repeats.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Confusion {
    pub true_positives: f64,
    pub false_negatives: f64,
    pub true_negatives: f64,
    pub false_positives: f64,
}

impl Confusion {
    /// Counts pairs of whether a person is a case, and the share of their predictions that were right.
    pub fn of(people: impl IntoIterator<Item = (bool, f64)>) -> Self {
        let mut counts = [[0.0; 2]; 2];
        for (case, share) in people {
            let [right, wrong] = &mut counts[usize::from(case)];
            *right += share;
            *wrong += 1.0 - share;
        }
        let [[true_negatives, false_positives], [true_positives, false_negatives]] = counts;
        Self { true_positives, false_negatives, true_negatives, false_positives }
    }

    /// Counts pairs of whether a subject is a case, and a decision value that predicts one above 0.
    pub fn of_decisions(scored: impl IntoIterator<Item = (bool, f64)>) -> Self {
        Self::of(scored.into_iter().map(|(case, value)| (case, f64::from((value > 0.0) == case))))
    }

    pub fn cases(&self) -> f64 {
        self.true_positives + self.false_negatives
    }

    pub fn controls(&self) -> f64 {
        self.true_negatives + self.false_positives
    }

    pub fn has_both_classes(&self) -> bool {
        self.cases() > 0.0 && self.controls() > 0.0
    }

    pub fn sensitivity(&self) -> Option<f64> {
        ratio(self.true_positives, self.cases())
    }

    pub fn specificity(&self) -> Option<f64> {
        ratio(self.true_negatives, self.controls())
    }

    pub fn balanced_accuracy(&self) -> Option<f64> {
        Some((self.sensitivity()? + self.specificity()?) / 2.0)
    }
}

pub(crate) fn ratio(part: f64, whole: f64) -> Option<f64> {
    (whole > 0.0).then(|| part / whole)
}

/// Returns the area under the ROC curve, which is the share of case-control pairs in the right
/// order, with ties counting a half. It needs both classes.
pub fn auc(scored: impl IntoIterator<Item = (bool, f64)>) -> Option<f64> {
    let mut scored: Vec<(bool, f64)> = scored.into_iter().collect();
    scored.sort_unstable_by(|a, b| a.1.total_cmp(&b.1));
    let cases = scored.iter().filter(|(case, _)| *case).count();
    let ordered = ordered_pairs(&scored, |&(case, value)| (case, value, 1.0));
    ratio(ordered, (cases * (scored.len() - cases)) as f64)
}

/// Returns a metric of two classes for people who are each given as whether they are a case, their
/// decision value and their weight.
pub fn weighted_score(metric: Metric, mut people: Vec<(bool, f64, f64)>) -> Option<f64> {
    let total = |case: bool| -> f64 {
        people.iter().filter(|person| person.0 == case).map(|person| person.2).sum()
    };
    let pairs = total(true) * total(false);
    match metric {
        Metric::Auc => {}
        // Balanced accuracy is the AUC of the predicted classes.
        Metric::BalancedAccuracy => {
            people.iter_mut().for_each(|person| person.1 = f64::from(person.1 > 0.0))
        }
        _ => return None,
    }
    people.sort_by(|a, b| a.1.total_cmp(&b.1));
    ratio(ordered_pairs(&people, |&person| person), pairs)
}

/// Sums the weights of the case-control pairs that are in the right order, and half of the tied
/// ones. `read` gives whether a person is a case, their value and their weight.
fn ordered_pairs<T>(ascending: &[T], read: impl Fn(&T) -> (bool, f64, f64)) -> f64 {
    let (mut ordered, mut controls_below) = (0.0, 0.0);
    for tied in ascending.chunk_by(|a, b| read(a).1 == read(b).1) {
        let (mut cases, mut controls) = (0.0, 0.0);
        for (case, _, weight) in tied.iter().map(&read) {
            cases += weight * f64::from(case);
            controls += weight * f64::from(!case);
        }
        ordered += cases * (controls_below + controls / 2.0);
        controls_below += controls;
    }
    ordered
}

/// Returns the mean of the values that are defined, if any is.
pub fn mean(values: impl IntoIterator<Item = Option<f64>>) -> Option<f64> {
    let (sum, count) =
        values.into_iter().flatten().fold((0.0, 0), |(sum, count), value| (sum + value, count + 1));
    (count > 0).then(|| sum / f64::from(count))
}

/// Returns the mean of pairs of a value and its weight, over the values that are defined.
pub fn weighted_mean(values: impl IntoIterator<Item = (Option<f64>, f64)>) -> Option<f64> {
    let defined = values.into_iter().filter_map(|(value, weight)| Some((value?, weight)));
    let (sum, total) = defined
        .fold((0.0, 0.0), |(sum, total), (value, weight)| (sum + weight * value, total + weight));
    (total > 0.0).then(|| sum / total)
}

/// Returns `(b + 1) / (m + 1)`, where `b` of `m` null scores are at least as high as the observed
/// one (Phipson and Smyth 2010). Scores that differ by rounding alone are ties.
pub fn p_value(observed: f64, null: impl IntoIterator<Item = f64>) -> Option<f64> {
    let (as_high, all) = null
        .into_iter()
        .fold((0, 0), |(b, m), score| (b + u32::from(score >= observed - 1e-12), m + 1));
    (all > 0).then(|| f64::from(as_high + 1) / f64::from(all + 1))
}
