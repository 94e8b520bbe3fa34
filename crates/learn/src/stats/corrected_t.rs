//! This module implements the corrected resampled t-test (Nadeau and Bengio 2003): for `J` paired
//! differences between splits' scores, `t = mean / √((1/J + n_test/n_train) s²)` on `J − 1` degrees
//! of freedom.
//!
//! Splits that test unlike numbers of people, as sites do, enter the mean and `s²` with weights.

use super::Test;
use crate::metrics::weighted_mean;

/// `differences` holds each split's difference and its weight.
pub fn corrected_t(differences: &[(f64, f64)], tested_per_trained: f64) -> Option<Test> {
    let splits = differences.len() as f64;
    let mean_of = |of: &dyn Fn(f64) -> f64| {
        weighted_mean(differences.iter().map(|&(value, weight)| (Some(of(value)), weight)))
    };
    let mean = mean_of(&|value| value).filter(|_| splits > 1.0)?;
    let variance = mean_of(&|value| (value - mean).powi(2))? * splits / (splits - 1.0);
    // Scores are proportions, so a smaller variance than this is rounding.
    let variance = Some(variance).filter(|&variance| variance > 1e-24)?;
    Test::student(mean / ((1.0 / splits + tested_per_trained) * variance).sqrt(), splits - 1.0)
}
