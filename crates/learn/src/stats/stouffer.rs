//! This module computes one p-value from the permutation tests of several sites whose models were
//! trained on one another.
//!
//! Each test gives a normal score z, and the statistic is Σ wz / √(2 Σ w²) (Stouffer et al. 1949;
//! Lipták 1958). The variance is twice that of independent tests, because a chance likeness of two
//! sites raises the score at both: each site is tested by a model that the other helped to train.

use statrs::distribution::{ContinuousCDF, Normal};

/// Returns where the observed score lies among the null scores, as a quantile of the standard
/// normal distribution. Ties count a half, and so does the observed score, which keeps it finite.
pub fn normal_score(observed: f64, null: impl IntoIterator<Item = f64>) -> Option<f64> {
    let (below, all) = null.into_iter().fold((0.0, 0.0), |(below, all), score| {
        let is_tied = (score - observed).abs() <= 1e-12;
        (below + if is_tied { 0.5 } else { f64::from(score < observed) }, all + 1.0)
    });
    (all > 0.0).then(|| Normal::standard().inverse_cdf((below + 0.5) / (all + 1.0)))
}

/// Returns the one-sided p-value of normal scores, each with the weight of its site in the mean
/// score. That weight is a precision, so its root weighs the normal score.
pub fn p_value(scores: impl IntoIterator<Item = (f64, f64)>) -> Option<f64> {
    let (sum, total) = scores
        .into_iter()
        .fold((0.0, 0.0), |(sum, total), (z, weight)| (sum + weight.sqrt() * z, total + weight));
    (total > 0.0).then(|| Normal::standard().sf(sum / (2.0 * total).sqrt()))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The values are SciPy's `norm.ppf(0.975)`, and `norm.sf(5 / sqrt(10))`.
    #[test]
    fn it_matches_scipy() {
        let null = || (0..19).map(f64::from);
        assert!((normal_score(19.0, null()).unwrap() - 1.959_963_984_540_054).abs() < 1e-9);
        assert_eq!((normal_score(9.0, null()), normal_score(1.0, [])), (Some(0.0), None));
        assert!((p_value([(1.0, 1.0), (2.0, 4.0)]).unwrap() - 0.056_923_149_003_329).abs() < 1e-9);
    }
}
