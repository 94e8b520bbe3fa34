//! Steps learn from training subjects and transform everyone's features.
//!
//! A step is fitted on a `Training`, which shows it training subjects only. That gives a
//! [`StepRule`] and a column of parameters for each feature. The rule is then adapted to a `Batch` of
//! subjects, which has no labels, and the resulting `Transform` is applied to their features.
//!
//! A new step is a file that implements `Transformer`, and a line in the list below.

/// Declares a step's settings, with the two keys that every step takes.
macro_rules! settings {
    ($(#[$about:meta])* $name:ident { $($fields:tt)* }) => {
        $(#[$about])*
        #[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        #[serde(deny_unknown_fields)]
        pub struct $name {
            /// This says whether the step is used. `[true, false]` lets the inner loop decide.
            #[serde(rename = "use", default = "crate::step::always")]
            pub used: crate::hyper::Hyper<bool>,
            /// `"site"` fits the step for each site.
            #[serde(default)]
            pub by: Option<crate::step::By>,
            $($fields)*
        }
    };
}

pub(crate) mod basis;
mod batch;
mod combat;
mod correlation;
mod divide;
mod downsample;
pub(crate) mod fill;
mod gaussian_process;
mod normalize_kernel;
pub mod normative;
pub(crate) mod pca;
mod rank_sum;
mod regression;
mod residualize;
mod robust_scale;
mod rule;
mod scaling;
mod scatter;
mod sorting;
mod standardize;
pub(crate) mod tangent;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::covariates::{Covariates, Undefined};
pub use crate::error::StepError;
use crate::hyper::{Axis, Hyper, Tunable};
pub use crate::subjects::SITE;
use crate::subjects::Subjects;
use crate::target::Targets;
use crate::wording::Wording;
pub(crate) use batch::{Batch, BatchFeatures, Tiles, Training, UnseenRows, Visitor};
pub use combat::Combat;
pub use correlation::Correlation;
pub use divide::Divide;
pub use downsample::Downsample;
pub use gaussian_process::GaussianProcess;
pub use normalize_kernel::{Normalization, NormalizeKernel};
pub use normative::Normative;
pub use pca::Pca;
pub use rank_sum::RankSum;
pub use residualize::Residualize;
pub use robust_scale::RobustScale;
pub(crate) use rule::{FittedStep, Parameters, StepRule, Transform};
pub use standardize::Standardize;

/// These are the parts of fitted steps, which a saved model copies into types of its own.
pub mod fitted {
    pub use super::basis::{Coding, CovariateBasis};
    pub use super::combat::Harmonisation;
    pub use super::divide::Division;
    pub use super::gaussian_process::{Curve, Knot};
    pub use super::normalize_kernel::Lengths;
    pub use super::normative::{Norms, WithinSites};
    pub use super::rank_sum::KeptFeatures;
    pub use super::regression::{Regression, SiteRegression};
    pub use super::rule::StepRule;
    pub use super::scaling::{Scaling, Statistic};
    pub use super::tangent::Tangent;
    pub use crate::covariates::{Expansion, Product};
    pub use crate::stats::spline::Spline;
}

/// A difference below this share of the numbers that gave it is taken for rounding error.
const RESIDUE: f64 = 1e-10;

/// Declares [`Step`], and the functions that only pass a call on to its settings.
macro_rules! steps {
    ($($variant:ident = $kind:literal,)*) => {
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
        #[serde(tag = "kind")]
        pub enum Step {
            $(#[serde(rename = $kind)] $variant($variant),)*
        }

        impl Step {
            /// Returns the step's name, as the workflow spells it.
            pub fn kind(&self) -> &'static str {
                match self { $(Self::$variant(_) => $kind,)* }
            }

            fn used(&self) -> &Hyper<bool> {
                match self { $(Self::$variant(settings) => &settings.used,)* }
            }

            fn method(&self) -> &dyn Transformer {
                match self { $(Self::$variant(settings) => settings,)* }
            }
        }

        impl Tunable for Step {
            fn axes(&mut self, visit: &mut dyn FnMut(&'static str, &mut dyn Axis)) {
                match self { $(Self::$variant(settings) => visit("use", &mut settings.used),)* }
                if self.is_used() {
                    match self { $(Self::$variant(settings) => settings.axes(visit),)* }
                }
            }
        }
    };
}

steps! {
    Divide = "divide",
    Residualize = "residualize",
    GaussianProcess = "gaussian-process",
    Combat = "combat",
    Normative = "normative",
    Standardize = "standardize",
    RobustScale = "robust-scale",
    Pca = "pca",
    RankSum = "rank-sum",
    Correlation = "correlation",
    NormalizeKernel = "normalize-kernel",
    Downsample = "downsample",
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum By {
    Site,
}

/// These are the training subjects on whom a step is fitted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum On {
    #[default]
    All,
    Controls,
}

/// This says what is wrong with a step's settings, each as the key and the remedy.
type Problems = Vec<(&'static str, String)>;

/// The settings of every kind of step implement this.
trait Transformer {
    fn targets(&self) -> Targets;

    /// Returns a phrase that can follow "The features were".
    fn wording(&self) -> Wording;

    /// Returns `None` if the step leaves each feature as it is.
    fn fit(&self, training: &Training) -> Result<Option<FittedStep>, StepError>;

    /// Returns an estimate of the seconds per feature value, or per entry of a Gram matrix.
    fn seconds(&self) -> f64;

    /// Returns whether it is a linear map of subjects that needs no more than their Gram matrix.
    fn maps_subjects(&self) -> bool {
        false
    }

    /// Returns the covariates of the step's regression, if it has one.
    fn terms(&self) -> Option<&Covariates> {
        None
    }

    /// Returns the cohort columns that the step reads.
    fn covariates(&self) -> &[String] {
        self.terms().map_or(&[], Covariates::columns)
    }

    /// Returns the first value in those columns that the step cannot take.
    fn undefined(&self, subjects: &Subjects) -> Option<Undefined> {
        self.terms()?.undefined(subjects)
    }

    fn models_sites(&self) -> bool;

    /// Returns whether `fit` reads the responses or the reference group. A step that says no is shown
    /// no labels, and is fitted once for all permutations.
    fn reads_labels(&self) -> bool;

    /// Returns how many numbers the fitted step holds for each feature, for so many subjects.
    fn numbers_per_feature(&self, _subjects: usize) -> usize {
        0
    }

    fn problems(&self) -> Problems {
        Vec::new()
    }

    fn axes(&mut self, _visit: &mut dyn FnMut(&'static str, &mut dyn Axis)) {}
}

impl Step {
    pub fn targets(&self) -> Targets {
        self.method().targets()
    }

    /// Returns a phrase that can follow "The features were".
    pub fn wording(&self) -> Wording {
        self.method().wording().then_switched(self.used(), true, "")
    }

    /// Returns the cohort columns that the step reads. [`SITE`] may be among them.
    pub fn covariates(&self) -> &[String] {
        self.method().covariates()
    }

    /// Returns the covariates of the step's regression, if it has one.
    pub fn terms(&self) -> Option<&Covariates> {
        self.method().terms()
    }

    /// Returns the first value among the `subjects`' covariates that the step cannot take.
    pub fn undefined(&self, subjects: &Subjects) -> Option<Undefined> {
        self.method().undefined(subjects).filter(|_| self.is_used())
    }

    /// Returns the key of the settings that names those columns.
    pub fn covariates_key(&self) -> &'static str {
        if matches!(self, Self::Divide(_)) { "column" } else { "covariates" }
    }

    /// Returns false if `use` is fixed at false.
    pub fn is_used(&self) -> bool {
        self.used().values().contains(&true)
    }

    /// Returns whether the step estimates anything per site, and so must adapt to an unseen one.
    pub fn models_sites(&self) -> bool {
        self.is_used() && self.method().models_sites()
    }

    /// Returns whether the step picks subsets of the training subjects for the learner.
    pub fn downsamples(&self) -> bool {
        self.is_used() && matches!(self, Self::Downsample(_))
    }

    /// Returns the site that the settings name, which the cohort must have.
    pub fn reference_site(&self) -> Option<&str> {
        if let Self::Combat(combat) = self { combat.reference.as_deref() } else { None }
    }

    /// Returns what is wrong with the settings, each as the key and the remedy.
    pub fn problems(&self) -> Vec<(&'static str, String)> {
        let unreadable = self.terms().into_iter().flat_map(Covariates::problems);
        unreadable.map(|text| ("covariates", text)).chain(self.method().problems()).collect()
    }

    pub(crate) fn reads_labels(&self) -> bool {
        self.is_used() && self.method().reads_labels()
    }

    pub(crate) fn numbers_per_feature(&self, subjects: usize) -> usize {
        self.method().numbers_per_feature(subjects)
    }

    pub(crate) fn maps_subjects(&self) -> bool {
        !self.is_used() || self.method().maps_subjects()
    }

    pub(crate) fn seconds(&self) -> f64 {
        if self.is_used() { self.method().seconds() } else { 0.0 }
    }

    /// Returns the components that follow this step's [`FittedStep`], if it is a PCA.
    pub(crate) fn pca(&self) -> Option<&Pca> {
        if let (true, Self::Pca(pca)) = (self.is_used(), self) { Some(pca) } else { None }
    }

    pub(crate) fn fit(&self, training: &Training) -> Result<Option<FittedStep>, StepError> {
        if self.is_used() { self.method().fit(training) } else { Ok(None) }
    }
}

/// Adds to a step's wording where, and on whom, it was fitted.
fn fitted_on(wording: Wording, by: Option<By>, on: On) -> Wording {
    wording
        .then_if(by.is_some(), ", separately at each site")
        .then_if(on == On::Controls, ", as estimated in the training controls")
}

fn always() -> Hyper<bool> {
    Hyper::Fixed(true)
}

/// Returns the problem of a hyperparameter that can take a value which is not `allowed`.
fn outside<T: crate::hyper::Value>(
    key: &'static str,
    hyper: &Hyper<T>,
    allowed: impl Fn(&T) -> bool,
    remedy: &str,
) -> Option<(&'static str, String)> {
    let values = match *hyper {
        Hyper::Range { min, max } => [min, max].into_iter().filter_map(T::from_number).collect(),
        _ => hyper.values().to_vec(),
    };
    let wrong = values.iter().find(|value| !allowed(value))?;
    Some((key, format!("`{key}` cannot be {wrong}; {remedy}")))
}
