//! Bridges censored volumes with a not-a-knot cubic spline, as SciPy's `CubicSpline` does.

use ndarray::{Array1, Array2};

/// Replaces the rows between `knots`, which ascend and number at least four.
pub(super) fn bridge(series: &mut Array2<f64>, knots: &[usize]) {
    if knots.windows(2).all(|pair| pair[1] == pair[0] + 1) {
        return;
    }
    let slopes = slopes(series, knots);
    for (i, pair) in knots.windows(2).enumerate() {
        let width = (pair[1] - pair[0]) as f64;
        for t in pair[0] + 1..pair[1] {
            // Hermite's basis.
            let u = (t - pair[0]) as f64 / width;
            let rise = u * u * (3.0 - 2.0 * u);
            let mut row = &series.row(pair[0]) * (1.0 - rise);
            row.scaled_add(rise, &series.row(pair[1]));
            row.scaled_add(width * u * (1.0 - u) * (1.0 - u), &slopes[i]);
            row.scaled_add(width * u * u * (u - 1.0), &slopes[i + 1]);
            series.row_mut(t).assign(&row);
        }
    }
}

/// Returns the spline's slope at each knot, from de Boor's tridiagonal system.
fn slopes(series: &Array2<f64>, knots: &[usize]) -> Vec<Array1<f64>> {
    let last = knots.len() - 1;
    let h = |i: usize| (knots[i + 1] - knots[i]) as f64;
    let secant = |i: usize| (&series.row(knots[i + 1]) - &series.row(knots[i])) / h(i);
    let end = |outer: usize, inner: usize| {
        let span = h(outer) + h(inner);
        secant(outer) * ((h(outer) + 2.0 * span) * h(inner) / span)
            + secant(inner) * (h(outer) * h(outer) / span)
    };
    let (mut slopes, mut uppers): (Vec<Array1<f64>>, Vec<f64>) = (Vec::new(), Vec::new());
    for i in 0..=last {
        let (lower, mut diagonal, upper, mut right) = if i == 0 {
            (0.0, h(1), h(0) + h(1), end(0, 1))
        } else if i == last {
            (h(i - 1) + h(i - 2), h(i - 2), 0.0, end(i - 1, i - 2))
        } else {
            let right = secant(i - 1) * (3.0 * h(i)) + secant(i) * (3.0 * h(i - 1));
            (h(i), 2.0 * (h(i - 1) + h(i)), h(i - 1), right)
        };
        if i > 0 {
            diagonal -= lower * uppers[i - 1];
            right.scaled_add(-lower, &slopes[i - 1]);
        }
        uppers.push(upper / diagonal);
        slopes.push(right / diagonal);
    }
    for i in (0..last).rev() {
        let (earlier, later) = slopes.split_at_mut(i + 1);
        earlier[i].scaled_add(-uppers[i], &later[0]);
    }
    slopes
}
