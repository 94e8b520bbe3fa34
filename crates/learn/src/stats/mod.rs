//! This module holds descriptive statistics, intervals and tests, one to a file.
//!
//! Tests take `blocks`, such as sites, and compare subjects only within a block; with one block
//! each is the textbook test. Whatever the data leave undefined is `None`.

pub mod adjustment;
pub mod anova;
pub mod beyond_confounds;
pub mod chi_squared;
pub mod classification;
pub mod coding;
pub mod corrected_t;
pub mod correlation;
pub mod describe;
pub mod influence;
pub mod kappa;
pub mod max_statistic;
pub mod mcnemar;
mod null_distribution;
mod orthonormal;
pub mod posterior;
pub mod ranking;
pub mod robust;
pub mod site_mean;
pub mod spline;
pub mod stouffer;

use ndarray::{Array1, Array2};
pub use null_distribution::NullDistribution;
use statrs::distribution::{ChiSquared, ContinuousCDF, StudentsT};

/// This is a statistic, its degrees of freedom and its two-sided p-value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Test {
    pub statistic: f64,
    pub df: f64,
    pub p_value: f64,
}

impl Test {
    pub fn student(t: f64, df: f64) -> Option<Self> {
        let distribution = StudentsT::new(0.0, 1.0, df).ok().filter(|_| t.is_finite())?;
        Some(Self { statistic: t, df, p_value: 2.0 * distribution.sf(t.abs()) })
    }

    pub fn chi_squared(statistic: f64, df: f64) -> Option<Self> {
        let distribution = ChiSquared::new(df).ok().filter(|_| statistic.is_finite())?;
        Some(Self { statistic, df, p_value: distribution.sf(statistic) })
    }
}

/// This is a 95 % interval.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Interval {
    pub low: f64,
    pub high: f64,
}

impl Interval {
    pub(crate) fn student(centre: f64, variance: f64, df: f64) -> Option<Self> {
        let half = StudentsT::new(0.0, 1.0, df).ok()?.inverse_cdf(0.975) * variance.sqrt();
        Some(Self { low: centre - half, high: centre + half })
    }
}

pub fn bonferroni(p_value: f64, comparisons: usize) -> f64 {
    (p_value * comparisons as f64).min(1.0)
}

/// Returns `vᵀ M⁺ v` and the rank of the positive semidefinite `M`, whose entries are of the order
/// of counts.
fn quadratic_form(matrix: &Array2<f64>, vector: &Array1<f64>) -> Option<(f64, usize)> {
    let (values, vectors) = crate::linalg::eigen(matrix.view())?;
    let kept = values.iter().zip(vectors.columns()).filter(|(value, _)| **value > 1e-8);
    Some(kept.fold((0.0, 0), |(sum, rank), (value, axis)| {
        (sum + axis.dot(vector).powi(2) / value, rank + 1)
    }))
}

/// Returns the sum of the values of each cluster, from pairs of a cluster and a value.
fn sum_by_cluster(mut values: Vec<(usize, f64)>) -> Vec<f64> {
    values.sort_by_key(|&(cluster, _)| cluster);
    let clusters = values.chunk_by(|a, b| a.0 == b.0);
    clusters.map(|cluster| cluster.iter().map(|(_, value)| value).sum()).collect()
}

/// Returns how many codes lie at or below the largest.
fn span(codes: &[usize]) -> usize {
    codes.iter().max().map_or(0, |last| last + 1)
}

/// Returns what is left of `values` without their blocks' means, and how many blocks have members.
fn within_blocks(values: &[f64], blocks: &[usize]) -> (Vec<f64>, usize) {
    // Measured from the block's first value, so that a constant block gives exact zeros.
    let mut totals: Vec<Option<(f64, f64, f64)>> = vec![None; span(blocks)];
    for (&value, &block) in values.iter().zip(blocks) {
        let (first, sum, count) = totals[block].get_or_insert((value, 0.0, 0.0));
        *sum += value - *first;
        *count += 1.0;
    }
    let residual = |(value, &block): (&f64, &usize)| {
        totals[block].map_or(0.0, |(first, sum, count)| value - first - sum / count)
    };
    (values.iter().zip(blocks).map(residual).collect(), totals.iter().flatten().count())
}

#[cfg(test)]
mod tests;
