//! This module holds the settings that several learners share, and their checks.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::hyper::{Hyper, Value};
use crate::wording;

/// This is a key of the learner, and what to do about its value.
pub type Problem = (&'static str, String);

/// This says how strongly a fit is regularised.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, deny_unknown_fields, expecting = "expected a number, or { relative = number }")]
pub enum Strength {
    /// The value means what it does in scikit-learn.
    Absolute(f64),
    /// The value is a multiple of a unit that follows the training data. For `c` in an SVM, that
    /// is 1 ÷ the mean diagonal of the centred kernel.
    Relative { relative: f64 },
}

impl Strength {
    pub(super) fn relative_grid<const N: usize>(values: [f64; N]) -> Hyper<Self> {
        Hyper::Grid(values.map(|relative| Self::Relative { relative }).to_vec())
    }

    /// A fixed grid would be all hard margin on connectivity and all soft on a few thicknesses.
    pub(super) fn default_c() -> Hyper<Self> {
        Self::relative_grid([0.1, 1.0, 10.0, 100.0])
    }

    /// Returns the value in scikit-learn's terms, where a relative 1 stands for `unit`.
    pub(super) fn absolute(self, unit: f64) -> f64 {
        match self {
            Self::Absolute(value) => value,
            Self::Relative { relative } => relative * unit,
        }
    }

    /// Words the values of the setting that is called `name`.
    pub(super) fn wording(name: &str, values: &Hyper<Self>) -> String {
        Self::wording_relative_to(name, values, "the kernel's mean diagonal")
    }

    pub(super) fn wording_relative_to(name: &str, values: &Hyper<Self>, unit: &str) -> String {
        let relative = |value: &Self| match value {
            Self::Relative { relative } => Some(relative.to_string()),
            Self::Absolute(_) => None,
        };
        match values.values().iter().map(relative).collect::<Option<Vec<_>>>() {
            Some(all) if !all.is_empty() => {
                format!("{name} of {} relative to {unit}", wording::listed(all, "or"))
            }
            _ => format!("{name} of {}", wording::values(values)),
        }
    }

    pub(super) fn problem(key: &'static str, values: &Hyper<Self>) -> Option<Problem> {
        positive(key, values.values().iter().map(|value| value.absolute(1.0)))
    }
}

impl fmt::Display for Strength {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Absolute(value) => write!(formatter, "{value}"),
            Self::Relative { relative } => write!(formatter, "{relative} (relative)"),
        }
    }
}

impl Value for Strength {
    fn from_number(number: f64) -> Option<Self> {
        Some(Self::Absolute(number))
    }
}

/// This says how much each training subject counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ClassWeight {
    /// Each class counts as much as the other.
    #[default]
    Balanced,
    /// Each subject counts as much as any other.
    None,
}

impl ClassWeight {
    pub(super) fn wording(values: &Hyper<Self>) -> String {
        let word = |value: &Self| match value {
            Self::Balanced => "balanced".to_owned(),
            Self::None => "no".to_owned(),
        };
        format!("{} class weights", wording::listed(values.values().iter().map(word), "or"))
    }

    /// Returns the weight of each of so many classes. The weights average 1 over the subjects.
    pub(super) fn of_classes(self, labels: &[usize], classes: usize) -> Vec<f64> {
        let mut sizes = vec![0; classes];
        labels.iter().for_each(|&class| sizes[class] += 1);
        let present = sizes.iter().filter(|&&size| size > 0).count();
        let weight = |size: usize| match self {
            Self::Balanced => labels.len() as f64 / (present * size) as f64,
            Self::None => 1.0,
        };
        sizes.into_iter().map(weight).collect()
    }

    /// Returns the weights of a control and of a case, which average 1 over the subjects.
    pub(super) fn of(self, labels: &[bool]) -> [f64; 2] {
        match self {
            Self::Balanced => {
                class_sizes(labels).map(|size| labels.len() as f64 / (2 * size) as f64)
            }
            Self::None => [1.0; 2],
        }
    }
}

/// Lets enums of plain words be hyperparameters, which print as the workflow spells them.
macro_rules! choice {
    ($($name:ty),*) => {$(
        impl std::fmt::Display for $name {
            fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
                serde::Serialize::serialize(self, formatter)
            }
        }

        impl $crate::hyper::Value for $name {}
    )*};
}
pub(super) use choice;

choice!(ClassWeight);

/// Returns the numbers of controls and of cases.
pub(crate) fn class_sizes(labels: &[bool]) -> [usize; 2] {
    let cases = labels.iter().filter(|&&case| case).count();
    [labels.len() - cases, cases]
}

/// Returns +1 for a case and -1 for a control.
#[inline(always)]
pub(crate) fn sign(case: bool) -> f64 {
    f64::from(u8::from(case)) * 2.0 - 1.0
}

pub(super) fn positive(
    key: &'static str,
    values: impl IntoIterator<Item = f64>,
) -> Option<Problem> {
    let wrong = values.into_iter().find(|value| !(value.is_finite() && *value > 0.0))?;
    Some((key, format!("`{key}` is {wrong}; give a number above 0")))
}

pub(super) fn not_negative(
    key: &'static str,
    values: impl IntoIterator<Item = f64>,
) -> Option<Problem> {
    let wrong = values.into_iter().find(|value| !(0.0..f64::MAX).contains(value))?;
    Some((key, format!("`{key}` is {wrong}; give 0 or more")))
}

/// Checks a count, whether it is listed or searched over a range.
pub(super) fn count(key: &'static str, values: &Hyper<usize>, most: usize) -> Option<Problem> {
    let wrong = match *values {
        Hyper::Range { min, max } => {
            [min, max].into_iter().find(|bound| !(1.0..=most as f64).contains(bound))
        }
        _ => values.values().iter().find(|count| !(1..=most).contains(count)).map(|&c| c as f64),
    }?;
    Some((key, format!("`{key}` is {wrong}; give a whole number from 1 to {most}")))
}
