//! This module computes location and spread.

pub use crate::ranks::mid_ranks;

pub fn mean(values: &[f64]) -> Option<f64> {
    crate::metrics::mean(values.iter().copied().map(Some))
}

/// Returns the variance with the divisor `n − 1`.
pub fn variance(values: &[f64]) -> Option<f64> {
    let centre = mean(values).filter(|_| values.len() > 1)?;
    let squares: f64 = values.iter().map(|value| (value - centre).powi(2)).sum();
    Some(squares / (values.len() - 1) as f64)
}

pub fn standard_deviation(values: &[f64]) -> Option<f64> {
    variance(values).map(f64::sqrt)
}

/// Returns quantiles that are interpolated linearly between order statistics, as NumPy does by
/// default.
pub fn quantiles<const N: usize>(values: &[f64], shares: [f64; N]) -> [Option<f64>; N] {
    let mut sorted = values.to_vec();
    sorted.sort_unstable_by(f64::total_cmp);
    shares.map(|share| quantile(&sorted, share))
}

/// Returns one of the [`quantiles`] of values that are in ascending order.
pub(super) fn quantile(sorted: &[f64], share: f64) -> Option<f64> {
    let position = share * sorted.len().checked_sub(1)? as f64;
    let (below, above) = (sorted[position as usize], sorted[position.ceil() as usize]);
    Some(below + position.fract() * (above - below))
}
