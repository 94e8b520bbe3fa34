//! This module holds what is predicted, and the values that go into a learner and come out of it.
//!
//! A diagnosis plays three roles, which are kept apart:
//!
//! 1. The **response** is what a learner is fitted to. It is a real number, whatever the [`Target`].
//! 2. The **stratum** is what folds are balanced on. It is all that a splitter knows of the response.
//! 3. The **reference group** is whom `on = "controls"` means, and who may calibrate an unseen site.

use serde::{Deserialize, Serialize};

use crate::split::{Permutation, ReferenceGroup, rank_bins};

/// This says what is predicted. Code that depends on it matches on it without a wildcard, so the
/// compiler lists every place that a new target must decide.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Target {
    /// The response is 1 for a case and 0 for a control, and a decision value above 0 predicts a case.
    #[default]
    TwoClasses,
    /// The response is the number of one of so many classes, from 0. Each class has a decision
    /// value, and the highest predicts its class.
    Classes(usize),
    /// The response is a quantity, and the one decision value estimates it in its own units.
    Number,
}

/// Each step, learner, fusion, metric and table declares which of these it takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum TargetKind {
    TwoClasses,
    Classes,
    Number,
}

pub type Targets = &'static [TargetKind];

pub const ANY_TARGET: Targets = &[TargetKind::TwoClasses, TargetKind::Classes, TargetKind::Number];
pub const ANY_CLASSES: Targets = &[TargetKind::TwoClasses, TargetKind::Classes];
pub const TWO_CLASSES: Targets = &[TargetKind::TwoClasses];
pub const SEVERAL_CLASSES: Targets = &[TargetKind::Classes];
pub const NUMBER: Targets = &[TargetKind::Number];

impl Target {
    pub fn kind(self) -> TargetKind {
        match self {
            Self::TwoClasses => TargetKind::TwoClasses,
            Self::Classes(_) => TargetKind::Classes,
            Self::Number => TargetKind::Number,
        }
    }

    /// Returns how many decision values a model gives for each subject.
    pub fn outputs(self) -> usize {
        match self {
            Self::TwoClasses | Self::Number => 1,
            Self::Classes(classes) => classes,
        }
    }

    /// Returns how many classes there are, unless the target is a number.
    pub fn classes(self) -> Option<usize> {
        match self {
            Self::TwoClasses => Some(2),
            Self::Classes(classes) => Some(classes),
            Self::Number => None,
        }
    }

    pub fn is_among(self, targets: Targets) -> bool {
        targets.contains(&self.kind())
    }
}

impl std::fmt::Display for TargetKind {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(match self {
            Self::TwoClasses => "two classes",
            Self::Classes => "several classes",
            Self::Number => "a number",
        })
    }
}

/// These are the observed responses of the subjects of a [`Design`](crate::split::Design).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Responses {
    pub target: Target,
    /// A subject without a response is scored, but never trained on.
    pub values: Vec<Option<f64>>,
}

impl Responses {
    /// Returns the stratum of each subject who has a response, for unrelated subjects of one site.
    pub fn strata(&self) -> Vec<Option<usize>> {
        let subjects = self.values.len();
        self.strata_within(&vec![0; subjects], &Vec::from_iter(0..subjects), 10)
    }

    /// Returns the stratum of each subject who has a response. That is the class, or for a number
    /// one of the [`rank_bins`] that suit so many `folds`.
    pub fn strata_within(
        &self,
        sites: &[usize],
        groups: &[usize],
        folds: usize,
    ) -> Vec<Option<usize>> {
        match self.target {
            Target::TwoClasses | Target::Classes(_) => {
                self.values.iter().map(|class| class.map(|class| class as usize)).collect()
            }
            Target::Number => rank_bins(&self.values, sites, groups, folds),
        }
    }

    /// Returns the reference group that follows from the responses: the controls or the first
    /// class, and for a number everyone who has a response.
    pub fn reference_group(&self) -> ReferenceGroup {
        match self.target {
            Target::TwoClasses | Target::Classes(_) => ReferenceGroup {
                members: self.values.iter().map(|class| *class == Some(0.0)).collect(),
                follows_target: true,
            },
            Target::Number => ReferenceGroup {
                members: self.values.iter().map(Option::is_some).collect(),
                follows_target: false,
            },
        }
    }

    /// Returns each subject's label under a permutation.
    pub fn labels(&self, reference: &ReferenceGroup, permutation: &Permutation) -> Vec<Label> {
        let label = |(subject, &donor): (usize, &usize)| Label {
            response: self.values[donor].unwrap_or(f64::NAN),
            is_reference: reference.holds(subject, donor),
        };
        permutation.donors.iter().enumerate().map(label).collect()
    }
}

/// This is all that a step or a learner may know of a training subject's target.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "(f64, bool)", into = "(f64, bool)")]
pub struct Label {
    pub response: f64,
    pub is_reference: bool,
}

impl Label {
    /// Returns the label of a case or a control, where the controls are the reference group.
    pub fn of_class(is_case: bool) -> Self {
        Self { response: is_case.into(), is_reference: !is_case }
    }

    /// Only code that declares [`TWO_CLASSES`] may ask this.
    pub fn is_case(self) -> bool {
        is_case(self.response)
    }
}

// Tasks carry a label for every subject, so it is encoded without the names of its fields.
impl From<(f64, bool)> for Label {
    fn from((response, is_reference): (f64, bool)) -> Self {
        Self { response, is_reference }
    }
}

impl From<Label> for (f64, bool) {
    fn from(label: Label) -> Self {
        (label.response, label.is_reference)
    }
}

/// Returns whether a response of [`Target::TwoClasses`] is that of a case.
pub fn is_case(response: f64) -> bool {
    response == 1.0
}

/// Returns whether each of the labels of [`Target::TwoClasses`] is that of a case.
pub fn cases(labels: &[Label]) -> Vec<bool> {
    labels.iter().map(|label| label.is_case()).collect()
}

/// Returns whether the responses of these `subjects` differ, without which nothing can be learned
/// from them.
pub fn varies(labels: &[Label], subjects: &[usize]) -> bool {
    subjects.iter().any(|&subject| labels[subject].response != labels[subjects[0]].response)
}

/// These are a model's decision values: [`Target::outputs`] of them for each subject in turn. Those
/// of a subject whom the model cannot score are NaN.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Decisions<T = f64>(usize, Vec<T>);

impl<T> Default for Decisions<T> {
    fn default() -> Self {
        Self(1, Vec::new())
    }
}

impl<T: Copy + From<f32>> Decisions<T> {
    pub fn new(outputs: usize, values: Vec<T>) -> Self {
        assert_eq!(values.len() % outputs, 0, "each subject has every output");
        Self(outputs, values)
    }

    /// Returns the decisions of a model that can score none of the `subjects`.
    pub fn missing(outputs: usize, subjects: usize) -> Self {
        Self(outputs, vec![f32::NAN.into(); outputs * subjects])
    }

    pub fn outputs(&self) -> usize {
        self.0
    }

    pub fn subjects(&self) -> usize {
        self.1.len() / self.0
    }

    /// Returns the values of all subjects, one subject after another.
    pub fn values(&self) -> &[T] {
        &self.1
    }

    pub fn values_mut(&mut self) -> &mut [T] {
        &mut self.1
    }

    pub fn by_subject(&self) -> std::slice::ChunksExact<'_, T> {
        self.1.chunks_exact(self.0)
    }

    /// Keeps the first so many subjects.
    pub fn truncate(&mut self, subjects: usize) {
        self.1.truncate(subjects * self.0);
    }

    /// Appends the values of more subjects.
    pub fn extend(&mut self, values: &[T]) {
        self.1.extend_from_slice(values);
    }

    /// Joins the values of several models that each give one output for the same subjects.
    pub fn interleave(outputs: &[Self]) -> Self {
        let of_subject = |subject: usize| outputs.iter().map(move |own| own.1[subject]);
        Self(outputs.len(), (0..outputs[0].subjects()).flat_map(of_subject).collect())
    }

    pub fn map<U>(&self, change: impl Fn(T) -> U) -> Decisions<U> {
        Decisions(self.0, self.1.iter().copied().map(change).collect())
    }

    /// Returns the decisions for more subjects, of whom those that `is_own` marks are these in order.
    pub fn spread(&self, is_own: impl Iterator<Item = bool>) -> Self {
        let (mut own, mut all) = (self.by_subject(), Self(self.0, Vec::new()));
        for is_own in is_own {
            match is_own.then(|| own.next()).flatten() {
                Some(values) => all.extend(values),
                None => all.1.resize(all.1.len() + self.0, f32::NAN.into()),
            }
        }
        all
    }
}

/// Returns whether one subject's decision values say that the model could score the subject.
pub fn is_scored(values: &[f64]) -> bool {
    !values.iter().any(|value| value.is_nan())
}

/// Returns the class that one subject's decision values predict, which is the first among equals.
pub fn highest(values: &[f64]) -> usize {
    (1..values.len()).fold(0, |best, class| if values[class] > values[best] { class } else { best })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn several_outputs_stay_with_their_subject() {
        let mut own = Decisions::new(3, vec![1.0, 2.0, 3.0, 4.0, 5.0, 6.0]);
        let all = own.spread([false, true, false, true].into_iter());
        assert_eq!(all.by_subject().map(is_scored).collect::<Vec<_>>(), [false, true, false, true]);
        assert_eq!(all.by_subject().last().unwrap(), [4.0, 5.0, 6.0]);
        own.truncate(1);
        assert_eq!(own.values(), [1.0, 2.0, 3.0]);
    }
}
