//! This module implements natural cubic splines, which let a regression follow a curved effect of a
//! covariate.
//!
//! With knots `k₁ < … < kₘ` and `dⱼ(x) = ((x − kⱼ)₊³ − (x − kₘ)₊³) / (kₘ − kⱼ)`, the terms are `x` and
//! `dⱼ − dₘ₋₁` for `j < m − 1` (Hastie, Tibshirani and Friedman 2009, section 5.2.1). The curve is
//! a straight line beyond the outer knots.

use itertools::Itertools;
use ndarray::Array1;

use super::describe::quantile;
use super::orthonormal::Orthonormal;

const FEWEST_KNOTS: usize = 3;
const MOST_KNOTS: usize = 12;
/// All the splines of a regression together get at most one term for this many people.
const PEOPLE_PER_TERM: usize = 8;
/// This share of the values lies beyond each outer knot.
const TAIL: f64 = 0.05;

/// Returns how many knots each spline gets in a regression of `people` on so many numeric
/// `covariates`. The number grows with the sample, because a larger sample can detect a smaller
/// misfit.
pub fn knots(people: usize, covariates: usize) -> usize {
    let affordable = 1 + people / (PEOPLE_PER_TERM * covariates.max(1));
    ((people as f64).cbrt().round() as usize).min(affordable).clamp(FEWEST_KNOTS, MOST_KNOTS)
}

/// Returns the uncorrelated terms of a spline with knots at evenly spaced quantiles. The first term
/// is the straight line. Constant values give no term.
pub fn terms(values: &[f64], knots: usize) -> Vec<Array1<f64>> {
    let known = Array1::from(values.to_vec());
    let sorted = known.iter().copied().sorted_by(f64::total_cmp).collect_vec();
    let share = |knot: usize| TAIL + (1.0 - 2.0 * TAIL) * knot as f64 / (knots - 1) as f64;
    let knots = (0..knots).filter_map(|knot| quantile(&sorted, share(knot))).dedup().collect_vec();

    let mut basis = Orthonormal::default();
    basis.add(Array1::ones(known.len()));
    basis.add(&known - knots.first().copied().unwrap_or(0.0));
    if let [inner @ .., last_but_one, last] = &knots[..] {
        let cube = |x: f64, knot: f64| (x - knot).max(0.0).powi(3);
        let piece = |x: f64, knot: f64| (cube(x, knot) - cube(x, *last)) / (last - knot);
        for &knot in inner {
            basis.add(known.mapv(|x| piece(x, knot) - piece(x, *last_but_one)));
        }
    }
    basis.vectors()[1.min(basis.vectors().len())..].to_vec()
}
