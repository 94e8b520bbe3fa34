use ndarray::{Array1, Array2, Axis};
use serde_json::json;

use super::*;
use crate::learner::tests::{noise, points};
use crate::learner::{fit_two_classes, number};

/// Checks the optimality conditions from the weights alone, so it shares nothing with the solver.
#[test]
fn fits_are_optimal_whatever_the_shape_correlation_and_units() {
    let shapes =
        itertools::iproduct!([15, 80], [1, 8, 60, 400], [0.0, 5.0], [0.02, 0.5, 1.0], 0..2);
    for (seed, (train, width, shared, ratio, is_number)) in (0..).zip(shapes) {
        let factors = noise(train, 3, seed).dot(&noise(3, width, seed + 1000));
        let units: Array1<f64> =
            (0..width).map(|j| 10_f64.powi((j as i32 % 3) * (seed as i32 % 3))).collect();
        let mut features: Array2<f64> =
            (noise(train, width, seed + 2000) + shared * factors) * units;
        if width > 2 {
            let twin = features.column(0).to_owned();
            features.column_mut(1).assign(&twin);
        }
        let mut targets = &features.column(0) + &noise(train, 1, seed + 3000).column(0);
        let labels: Vec<bool> = targets.iter().map(|&y| y > targets.mean().unwrap()).collect();
        let input = Input::Features(features.view());
        if is_number == 0 {
            targets = labels.iter().map(|&case| f64::from(case)).collect();
        }
        for alpha in [1.0, 0.03, 1e-3] {
            let settings = json!({ "kind": "elastic-net", "alpha": alpha, "l1_ratio": ratio, "class_weight": "none" });
            let point = &points(settings)[0];
            let fitted = match is_number {
                0 => fit_two_classes(point, input, &labels, Seed(0)),
                _ => number::fit(point, input, &targets.to_vec(), Seed(0)),
            };
            let link = |value| if is_number == 0 { platt::logistic(value) } else { value };
            let residuals = &targets - Array1::from(fitted.decide(input, 0)).mapv(link);
            let pulls = features.t().dot(&residuals) / train as f64;
            let spreads = features.std_axis(Axis(0), 0.0) * targets.std(0.0);
            let mut worst = residuals.mean().unwrap().abs();
            for (weight, pull, spread) in
                itertools::izip!(fitted.importances().unwrap(), pulls, spreads)
            {
                let pull = pull - alpha * (1.0 - ratio) * weight;
                let violation = match weight == 0.0 {
                    true => pull.abs() - alpha * ratio,
                    false => (pull - alpha * ratio * weight.signum()).abs(),
                };
                worst = worst.max(violation / spread);
            }
            assert!(worst < 1e-5, "seed {seed}, alpha {alpha}: off by {worst}");
        }
    }
}

#[test]
fn a_relative_penalty_of_one_is_the_smallest_that_leaves_no_weight() {
    let features = noise(40, 90, 1) * 30.0;
    let input = Input::Features(features.view());
    let numbers = (&features.column(0) + &features.column(1)).to_vec();
    let labels: Vec<bool> = numbers.iter().map(|&y| y > 20.0).collect();
    for (relative, expected) in [(1.0, 0), (0.999, 1)] {
        let point = &points(json!({ "kind": "elastic-net", "alpha": { "relative": relative } }))[0];
        let of_number = number::fit(point, input, &numbers, Seed(0));
        for fitted in [of_number, fit_two_classes(point, input, &labels, Seed(0))] {
            let weights = fitted.importances().unwrap();
            assert_eq!(weights.iter().filter(|&&weight| weight != 0.0).count(), expected);
        }
    }
}
