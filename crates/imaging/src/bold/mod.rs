//! Cleaning BOLD runs.

use std::ops::RangeInclusive;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Repetition times, in seconds.
pub const PLAUSIBLE_TR: RangeInclusive<f64> = 0.05..=20.0;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum FilterKind {
    #[default]
    Ideal,
    Butterworth,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum MotionFormat {
    Spm,
    Fsl,
}
