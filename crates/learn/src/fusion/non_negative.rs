//! Stacking for a number is a ridge regression with no negative weight (Breiman 1996).
//!
//! A member that has learned nothing estimates its training mean, which runs against the responses
//! of each fold that it left out. A negative weight would turn that into a false correlation.

use ndarray::{Array1, Array2, Axis};

const MOST_SWEEPS: usize = 10_000;

/// Returns the weights and the intercept for subjects × members. The `penalty` is on the weights of
/// the standardised members.
pub fn ridge(mut estimates: Array2<f64>, responses: Array1<f64>, penalty: f64) -> (Vec<f64>, f64) {
    let (subjects, members) = estimates.dim();
    let Some((means, centre)) = estimates.mean_axis(Axis(0)).zip(responses.mean()) else {
        return (vec![(members as f64).recip(); members], 0.0);
    };
    estimates -= &means;
    let (products, pulls) =
        (estimates.t().dot(&estimates), estimates.t().dot(&(responses - centre)));
    // Out-of-fold values are kept in single precision, so a smaller spread is rounding.
    let varies = |&member: &usize| {
        products[[member, member]] > subjects as f64 * (1e-6 * means[member]).powi(2)
    };
    let mut weights = Array1::<f64>::zeros(members);
    for _ in 0..MOST_SWEEPS {
        let mut movement: f64 = 0.0;
        for member in (0..members).filter(varies) {
            let square = products[[member, member]];
            let pull =
                pulls[member] - products.row(member).dot(&weights) + square * weights[member];
            let weight = (pull / (square * (1.0 + penalty / subjects as f64))).max(0.0);
            movement = movement.max((weight - weights[member]).abs());
            weights[member] = weight;
        }
        if movement < 1e-10 {
            break;
        }
    }
    (weights.to_vec(), centre - weights.dot(&means))
}

#[test]
fn a_member_that_runs_against_the_responses_gets_no_weight() {
    let estimates =
        ndarray::array![[1.0, 9.0, 5.0], [2.0, 7.0, 5.0], [3.0, 8.0, 5.0], [4.0, 2.0, 5.0]];
    let (weights, intercept) = ridge(estimates, ndarray::array![11.0, 13.5, 14.5, 17.0], 0.0);
    assert!((weights[0] - 1.9).abs() < 1e-9 && (intercept - 9.25).abs() < 1e-8, "{weights:?}");
    assert_eq!(weights[1..], [0.0, 0.0]);
}
