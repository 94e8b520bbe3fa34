//! This module holds what tuning maximises, and what it learns from out-of-fold values besides the
//! best candidate.
//!
//! The search and the fusions see only the enums of this file. Each target has a file of its own
//! that gives them their meaning, as [`two_classes`] does.

mod class_values;
pub mod classes;
pub mod number;
mod softmax;
pub mod two_classes;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::metrics::{Metric, SiteWeights};
use crate::subjects::{Categories, UnseenSite};
use crate::target::{Decisions, Label, Target};
pub use class_values::ClassValues;
use classes::{ClassesCalibration, ClassesScorer};
use number::{Line, NumberCalibration, NumberScorer};
pub use softmax::Softmax;
use two_classes::{TwoClassCalibration, TwoClassScorer};

/// Merits that are closer than this differ by rounding alone.
pub(crate) const TIE: f64 = 1e-12;

/// The inner loop maximises this metric of this target, averaged over sites.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Objective {
    pub target: Target,
    pub metric: Metric,
    pub site_weights: SiteWeights,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Threshold {
    /// The threshold lies halfway between the two classes' mean out-of-fold values. For a
    /// number, each training site gets back the level that the steps took from it.
    #[default]
    Midpoint,
    /// The learner's own threshold is kept.
    None,
}

impl Objective {
    /// Returns the scorer for the out-of-fold values of `subjects`, in that order. `labels` and
    /// `sites` cover all subjects.
    pub(crate) fn scorer<'a>(
        self,
        subjects: impl Iterator<Item = usize>,
        labels: &[Label],
        sites: &'a Categories,
    ) -> Scorer<'a> {
        let site_of = &sites.codes;
        match self.target {
            Target::TwoClasses => {
                Scorer::TwoClasses(TwoClassScorer::new(self, subjects, labels, site_of))
            }
            Target::Classes(_) => {
                Scorer::Classes(ClassesScorer::new(self, subjects, labels, site_of))
            }
            Target::Number => Scorer::Number(NumberScorer::new(self, subjects, labels, sites)),
        }
    }
}

/// Returns how much better `merit` is than `other`. Any merit beats an undefined one.
pub(crate) fn gain(merit: Option<f64>, other: Option<f64>) -> f64 {
    match (merit, other) {
        (None, None) => 0.0,
        _ => merit.unwrap_or(f64::NEG_INFINITY) - other.unwrap_or(f64::NEG_INFINITY),
    }
}

/// This knows the labels and sites of the subjects on whom one outer split is tuned.
pub(crate) enum Scorer<'a> {
    TwoClasses(TwoClassScorer),
    Classes(ClassesScorer),
    Number(NumberScorer<'a>),
}

/// This says which of the dearer parts of a [`Calibration`] will be used.
#[derive(Clone, Copy)]
pub(crate) struct CalibrationParts {
    /// For a number, this asks for the trend that its gaps are measured from.
    pub probabilities: bool,
    pub centring: bool,
}

impl Scorer<'_> {
    /// Returns the [merit](Metric::merit) of the values at their own threshold, as a mean over sites
    /// like the headline, so that tuning gains nothing from telling sites apart.
    pub fn merit(&self, values: &Decisions, threshold: Threshold) -> Option<f64> {
        match self {
            Self::TwoClasses(scorer) => {
                scorer.merit(values.values(), scorer.threshold(values.values(), threshold))
            }
            Self::Classes(scorer) => scorer.merit(values, threshold),
            Self::Number(scorer) => scorer.merit(values.values(), threshold),
        }
    }

    pub fn subjects(&self) -> usize {
        match self {
            Self::TwoClasses(scorer) => scorer.cases.len(),
            Self::Classes(scorer) => scorer.classes.len(),
            Self::Number(scorer) => scorer.responses.len(),
        }
    }

    /// Returns the merit of guessing.
    pub fn chance(&self) -> f64 {
        match self {
            Self::TwoClasses(_) => 0.5,
            Self::Classes(scorer) => scorer.chance(),
            Self::Number(scorer) => scorer.chance(),
        }
    }

    /// Learns a calibration from the values, and takes its threshold off them.
    pub fn calibrate(
        &self,
        values: &mut Decisions,
        threshold: Threshold,
        parts: CalibrationParts,
    ) -> Calibration {
        match self {
            Self::TwoClasses(scorer) => {
                Calibration::TwoClasses(scorer.calibrate(values.values_mut(), threshold, parts))
            }
            Self::Classes(scorer) => {
                Calibration::Classes(scorer.calibrate(values, threshold, parts))
            }
            Self::Number(scorer) => {
                Calibration::Number(scorer.calibrate(values.values_mut(), threshold, parts))
            }
        }
    }
}

/// This turns a model's raw values into decision values, and those into an [`Estimate`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Calibration {
    TwoClasses(TwoClassCalibration),
    Classes(ClassesCalibration),
    Number(NumberCalibration),
}

impl Calibration {
    /// Returns the calibration that leaves values as they are.
    pub fn none(target: Target) -> Self {
        match target {
            Target::TwoClasses => Self::TwoClasses(TwoClassCalibration::default()),
            Target::Classes(classes) => {
                Self::Classes(ClassesCalibration { thresholds: vec![0.0; classes], softmax: None })
            }
            Target::Number => Self::Number(NumberCalibration::default()),
        }
    }

    /// Returns the calibration of a sum of several models' decision values, each multiplied by its
    /// factor. It only centres unseen sites, since each model's threshold is off already.
    pub fn of_sum(target: Target, terms: &[(&Self, f64)]) -> Self {
        match target {
            Target::TwoClasses => {
                let terms = terms
                    .iter()
                    .filter_map(|&(own, factor)| Some((own.of_two_classes()?.classes?, factor)));
                let classes = ClassValues::of_sum(&terms.collect::<Vec<_>>());
                Self::TwoClasses(TwoClassCalibration { classes, ..Default::default() })
            }
            Target::Classes(_) | Target::Number => Self::none(target),
        }
    }

    pub fn target(&self) -> Target {
        match self {
            Self::TwoClasses(_) => Target::TwoClasses,
            Self::Classes(own) => Target::Classes(own.thresholds.len()),
            Self::Number(_) => Target::Number,
        }
    }

    pub fn of_two_classes(&self) -> Option<&TwoClassCalibration> {
        if let Self::TwoClasses(own) = self { Some(own) } else { None }
    }

    /// Takes the threshold off the raw `values` of `subjects`, and centres those of the `unseen`
    /// sites that ask for it. `sites` covers all subjects.
    pub fn apply(
        &self,
        values: &mut [f64],
        subjects: &[usize],
        sites: &Categories,
        unseen: &[UnseenSite],
    ) {
        match self {
            Self::TwoClasses(TwoClassCalibration { threshold, classes, .. }) => {
                values.iter_mut().for_each(|value| *value -= threshold);
                classes.inspect(|classes| classes.centre(values, subjects, &sites.codes, unseen));
            }
            Self::Classes(own) => own.apply(values),
            Self::Number(own) => own.apply(values, subjects, sites),
        }
    }

    /// Says what the decision `values` of one subject at `site` mean. `case_share` is the share of
    /// cases that was declared for that site.
    pub fn estimate(&self, values: &[f64], site: &str, case_share: Option<f64>) -> Estimate {
        match self {
            Self::TwoClasses(own) => Estimate::TwoClasses {
                decision: values[0],
                probability: own.probability(values[0], case_share),
            },
            Self::Classes(own) => Estimate::Classes {
                decisions: values.into(),
                probabilities: own
                    .softmax
                    .as_ref()
                    .map(|softmax| softmax.probabilities(values).into()),
            },
            Self::Number(own) => Estimate::Number {
                estimate: values[0],
                trend: own.trend.as_ref().map(|trend| trend.at(site)),
            },
        }
    }
}

/// This is what a model says of one subject.
#[derive(Clone, Debug, PartialEq)]
pub enum Estimate {
    TwoClasses {
        decision: f64,
        probability: Option<f64>,
    },
    /// Each list has an entry for each class.
    Classes {
        decisions: Box<[f64]>,
        probabilities: Option<Box<[f64]>>,
    },
    Number {
        estimate: f64,
        /// The estimate that training subjects got for each response, out of fold.
        trend: Option<Line>,
    },
}

impl Estimate {
    /// Returns the decision values that it was made from.
    pub fn values(&self) -> &[f64] {
        match self {
            Self::TwoClasses { decision: value, .. } | Self::Number { estimate: value, .. } => {
                std::slice::from_ref(value)
            }
            Self::Classes { decisions, .. } => decisions,
        }
    }

    /// Returns how far the estimate of a number lies above that of training subjects with the same
    /// `observed` value. For age, this is the corrected brain-age gap.
    pub fn gap(&self, observed: f64) -> Option<f64> {
        let Self::Number { estimate, trend: Some(trend) } = self else { return None };
        Some(estimate - trend.intercept - trend.slope * observed)
    }
}
