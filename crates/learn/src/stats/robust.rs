//! Means and slopes whose errors allow for unequal variances and for clusters, such as one person's
//! repeated predictions (MacKinnon and White 1985; Liang and Zeger 1986).

use itertools::izip;

use super::adjustment::Adjustment;
use super::{Interval, Test, describe, sum_by_cluster};

/// An estimate with its interval and the test that it is 0, if its error is known.
#[derive(Clone, Copy, Debug)]
pub struct Coefficient {
    pub value: f64,
    pub inference: Option<(Interval, Test)>,
}

impl Coefficient {
    /// `errors` holds each observation's cluster, and its part in the error of `value`.
    fn new(value: f64, errors: Vec<(usize, f64)>, most_df: usize, design_effect: f64) -> Self {
        let sums = sum_by_cluster(errors);
        let variance = design_effect * sums.iter().map(|sum| sum * sum).sum::<f64>();
        let df = most_df.min(sums.len().saturating_sub(1)) as f64;
        let test = Test::student(value / variance.sqrt(), df);
        Self { value, inference: Interval::student(value, variance, df).zip(test) }
    }
}

pub fn mean(values: &[f64], clusters: &[usize], design_effect: f64) -> Option<Coefficient> {
    let (centre, count) = (describe::mean(values)?, values.len() as f64);
    let error = |value: &f64| (value - centre) / (count * (count - 1.0)).sqrt();
    let errors = clusters.iter().copied().zip(values.iter().map(error)).collect();
    Some(Coefficient::new(centre, errors, usize::MAX, design_effect))
}

/// Returns the slope of `y` on `x`. Where `x` marks one of two groups, that is the difference between
/// their adjusted means. There is none if the adjustment leaves nothing of `x`.
pub fn slope(
    x: &[f64],
    y: &[f64],
    given: &Adjustment,
    clusters: &[usize],
    design_effect: f64,
) -> Option<Coefficient> {
    let (x, y) = (given.residuals(x), given.residuals(y));
    let squares = Some(x.iter().map(|x| x * x).sum::<f64>()).filter(|&squares| squares > 0.0)?;
    let slope = x.iter().zip(&y).map(|(x, y)| x * y).sum::<f64>() / squares;
    let errors = izip!(clusters, &x, &y, given.leverages()).map(|(&cluster, x, y, leverage)| {
        // A residual is smaller than its error, by the observation's own pull on the fit.
        let left = (1.0 - leverage - x * x / squares).max(1e-6);
        (cluster, x * (y - slope * x) / (squares * left.sqrt()))
    });
    Some(Coefficient::new(
        slope,
        errors.collect(),
        given.residual_df().saturating_sub(1),
        design_effect,
    ))
}
