//! This module holds the names of the baselines, which no model may take.

pub const SITE_ONLY: &str = "site-only";
/// Only a number has this baseline.
pub const MEDIAN_ONLY: &str = "median-only";
pub const COVARIATES_ONLY: &str = "covariates-only";

/// Returns the name of the baseline of this `kind` that is scored on the people of `model`.
pub fn baseline_name(kind: &str, model: &str) -> String {
    format!("{kind}-for-{model}")
}

/// Returns the kind of baseline, such as [`SITE_ONLY`], if `name` is that of a baseline.
pub fn baseline_kind(name: &str) -> Option<&'static str> {
    let is_meant = |kind: &&str| {
        name.strip_prefix(kind).is_some_and(|rest| rest.is_empty() || rest.starts_with("-for-"))
    };
    [MEDIAN_ONLY, SITE_ONLY, COVARIATES_ONLY].into_iter().find(is_meant)
}
