//! This module implements partial correlation given an [`Adjustment`], with
//! `t = r √(df / (1 − r²))`.
//!
//! That t assumes errors of one size. A confound often changes the spread of both variables, and
//! always that of their ranks, so given confounds the t with a sandwich variance (HC2; MacKinnon and
//! White 1985) is taken where it is the smaller.

use itertools::izip;

use super::Test;
use super::adjustment::Adjustment;
use super::describe::mid_ranks;

/// The test's statistic is `r`.
pub fn pearson(x: &[f64], y: &[f64], given: &Adjustment) -> Option<Test> {
    partial(x, y, given).map(|(r, test)| Test { statistic: r, ..test })
}

/// Returns pearson's correlation of mid-ranks.
pub fn spearman(x: &[f64], y: &[f64], given: &Adjustment) -> Option<Test> {
    pearson(&mid_ranks(x), &mid_ranks(y), given)
}

/// Makes the t-test of the slope of `y` on `x`. Where `x` marks one of two groups, it compares
/// their means.
pub fn slope(x: &[f64], y: &[f64], given: &Adjustment) -> Option<Test> {
    partial(x, y, given).map(|(_, test)| test)
}

fn partial(x: &[f64], y: &[f64], given: &Adjustment) -> Option<(f64, Test)> {
    let (x, y) = (given.residuals(x), given.residuals(y));
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    let r = (dot(&x, &y) / (dot(&x, &x) * dot(&y, &y)).sqrt()).clamp(-1.0, 1.0);
    let df = given.residual_df() as f64 - 1.0;
    let mut t = r * (df / (1.0 - r * r + f64::MIN_POSITIVE.sqrt())).sqrt();
    if given.has_confounds() {
        let (products, squares) = (dot(&x, &y), dot(&x, &x));
        let of_person = |(x, y, leverage): (&f64, &f64, f64)| {
            let error = y - x * products / squares;
            (x * error).powi(2) / (1.0 - leverage - x * x / squares).max(1e-6)
        };
        let robust = products / izip!(&x, &y, given.leverages()).map(of_person).sum::<f64>().sqrt();
        t = if robust.abs() < t.abs() { robust } else { t };
    }
    Some((r, Test::student(t, df)?))
}
