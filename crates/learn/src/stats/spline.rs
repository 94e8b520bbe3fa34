//! This module implements natural cubic splines, which let a regression follow a curved effect of a
//! covariate.
//!
//! The curve is cubic between its knots, and a straight line beyond the outer two. It is written in
//! terms of its values at the knots (Wood 2017, section 5.3.1). Each column is then near 1 at its own
//! knot and near 0 elsewhere, so the columns stay far from collinear even where knots crowd.

use std::f64::consts::PI;

use itertools::Itertools;
use ndarray::{Array1, Array2, Axis, s};

use super::describe::quantile;
use super::orthonormal::Orthonormal;
use crate::linalg;

const FEWEST_KNOTS: usize = 3;
const MOST_KNOTS: usize = 12;
/// All the splines of a regression together get at most one term for this many people.
const PEOPLE_PER_TERM: usize = 8;
/// Knots that are closer than this share of the distance between the outer two count as one.
const CLOSEST: f64 = 1e-3;

#[derive(Clone, Debug, PartialEq)]
pub struct Spline {
    /// These are in ascending order, and there are at least two.
    pub knots: Vec<f64>,
}

/// This says how many knots a spline has, and at which quantiles of its values they lie.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Placement {
    pub knots: usize,
    pub spacing: Spacing,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Spacing {
    /// The knots lie at even steps from the 5th percentile to the 95th.
    Even,
    /// The knots lie from the 1st percentile to the 99th, spaced as Chebyshev's points are.
    DenserAtEnds,
}

impl Spline {
    /// Values that are nearly all the same give a straight line.
    pub(crate) fn fit(values: impl Iterator<Item = f64>, placement: Placement) -> Self {
        let sorted = values.sorted_by(f64::total_cmp).collect_vec();
        let share = |knot: usize| {
            let along = knot as f64 / (placement.knots - 1) as f64;
            match placement.spacing {
                Spacing::Even => 0.05 + 0.9 * along,
                Spacing::DenserAtEnds => 0.5 - 0.49 * (PI * along).cos(),
            }
        };
        let mut knots =
            (0..placement.knots).filter_map(|knot| quantile(&sorted, share(knot))).collect_vec();
        let (first, last) = knots.first().copied().zip(knots.last().copied()).unwrap_or_default();
        knots.dedup_by(|later, earlier| *later - *earlier <= CLOSEST * (last - first));
        Self {
            knots: if knots.len() < 2 { vec![first, first + first.abs().max(1.0)] } else { knots },
        }
    }

    /// Returns the number of columns, which is that of the knots.
    pub(crate) fn size(&self) -> usize {
        self.knots.len()
    }

    /// Returns knots × values. Each row is the curve that is 1 at its own knot and 0 at the others.
    pub(crate) fn columns(&self, values: &[f64]) -> Array2<f64> {
        let (knots, curvatures) = (&self.knots, self.curvatures());
        // A value's column mixes the curve's values and its curvatures at the two knots around it.
        let [mut of_values, mut of_curvatures] =
            [(); 2].map(|()| Array2::zeros((knots.len(), values.len())));
        for (at, &x) in values.iter().enumerate() {
            let left = knots.partition_point(|&knot| knot <= x).clamp(1, knots.len() - 1) - 1;
            let width = knots[left + 1] - knots[left];
            let along = (x - knots[left]) / width;
            let inside = along.clamp(0.0, 1.0);
            for (knot, share, near) in
                [(left, 1.0 - along, 1.0 - inside), (left + 1, along, inside)]
            {
                // Outside the knots, the cubic's tangent at the outer knot carries on.
                let cubic = near.powi(3) - near + (3.0 * near * near - 1.0) * (share - near);
                of_values[[knot, at]] = share;
                of_curvatures[[knot, at]] = cubic * width * width / 6.0;
            }
        }
        linalg::add_product(&mut of_values, 1.0, curvatures.t(), of_curvatures.view());
        of_values
    }

    /// Returns the matrix that turns a curve's values at the knots into its second derivatives there.
    fn curvatures(&self) -> Array2<f64> {
        let widths =
            self.knots.iter().tuple_windows().map(|(left, right)| right - left).collect_vec();
        let inner = widths.len() - 1;
        let (mut joins, mut bends) =
            (Array2::zeros((inner, inner)), Array2::zeros((inner, inner + 2)));
        for (row, (&before, &after)) in widths.iter().tuple_windows().enumerate() {
            joins[[row, row]] = (before + after) / 3.0;
            if row > 0 {
                (joins[[row, row - 1]], joins[[row - 1, row]]) = (before / 6.0, before / 6.0);
            }
            let bend = [before.recip(), -before.recip() - after.recip(), after.recip()];
            bends.slice_mut(s![row, row..row + 3]).assign(&ndarray::aview1(&bend));
        }
        linalg::invert(&mut joins, 0.0);
        let mut curvatures = Array2::zeros((inner + 2, inner + 2));
        linalg::add_product_to(
            curvatures.slice_mut(s![1..inner + 1, ..]),
            1.0,
            joins.view(),
            bends.view(),
        );
        curvatures
    }
}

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
    let spline = Spline::fit(values.iter().copied(), Placement { knots, spacing: Spacing::Even });
    let mut basis = Orthonormal::default();
    basis.add(Array1::ones(values.len()));
    basis.add(values.iter().map(|value| value - spline.knots[0]).collect());
    // The constant and the straight line stand in for the columns of the outer knots.
    let columns = spline.columns(values);
    columns
        .axis_iter(Axis(0))
        .take(spline.size() - 1)
        .skip(1)
        .for_each(|column| basis.add(column.to_owned()));
    basis.vectors()[1.min(basis.vectors().len())..].to_vec()
}
