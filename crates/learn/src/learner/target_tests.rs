//! These tests compare the learners of a number and of several classes with their oracles
//! (tests/reference/learners.py), and check the contract that they share.

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis, s};
use serde_json::json;

use super::tests::{distance, every_learner, noise, points, reference};
use super::*;
use crate::hyper::grid;

const CLASSES: usize = 3;

/// Returns the values of the only labelling, as points × held-out values.
fn only(block: DecisionBlock, points: &[Learner]) -> Array2<f64> {
    assert_eq!(block.unconverged, [0], "{points:?}");
    block.values.index_axis_move(Axis(0), 0)
}

fn estimate(points: &[Learner], features: ArrayView2<f64>, responses: &[f64]) -> Array2<f64> {
    let (input, labellings) =
        (Input::Features(features), ArrayView1::from(responses).insert_axis(Axis(0)));
    only(number::decide(points, input, labellings, Solving::Alone, Seed(1)), points)
}

fn classify(points: &[Learner], features: ArrayView2<f64>, labels: &[usize]) -> Array2<f64> {
    let (input, labellings) =
        (Input::Features(features), ArrayView1::from(labels).insert_axis(Axis(0)));
    only(classes::decide(points, input, CLASSES, labellings, Solving::Alone, Seed(1)), points)
}

/// Returns one small grid of each kind that takes a number.
fn every_regression() -> Vec<Vec<Learner>> {
    [
        json!({ "kind": "ridge" }),
        json!({ "kind": "svr" }),
        json!({ "kind": "svr", "kernel": ["rbf", "polynomial"] }),
        json!({ "kind": "elastic-net", "l1_ratio": [0.5, 1] }),
        json!({ "kind": "bagging", "cycles": [10, 5] }),
    ]
    .map(points)
    .into()
}

/// Returns the features and the ages of `train` subjects and 30 more. Two features carry the signal.
fn planted(train: usize, width: usize, seed: u64) -> (Array2<f64>, Vec<f64>) {
    let features = noise(train + 30, width, seed);
    let signal = &features.column(0) + &features.column(1);
    let ages = 40.0 + 8.0 * signal + 2.0 * &noise(train + 30, 1, seed + 100).column(0);
    (features, ages.to_vec())
}

#[test]
fn estimates_match_the_oracles_on_a_path_and_alone() {
    let reference = reference();
    crate::simd::tests::on_every_instruction_set(|| {
        for case in &reference.number_fits {
            let cohort = &reference.cohorts[&case.cohort];
            let (features, points) = (cohort.features(), grid(&case.learner));
            // These are in standard deviations of the target.
            let tolerance = match case.learner.kind() {
                "svr" => 5e-3,
                // Two sets of 2,000 random trees: four standard errors of their difference.
                "bagging" => 0.12,
                _ => 1e-4,
            };
            let together = estimate(&points, features.view(), &cohort.numbers);
            for (point, together, expected) in
                itertools::izip!(&points, together.rows(), &case.decisions)
            {
                let alone = estimate(std::slice::from_ref(point), features.view(), &cohort.numbers);
                let error = distance(together, expected).max(distance(&alone, expected))
                    / ArrayView1::from(&cohort.numbers).std(0.0);
                assert!(error < tolerance, "{}: {point:?} is off by {error}", case.cohort);
            }
        }
    });
}

#[test]
fn the_values_of_several_classes_match_the_oracles() {
    let reference = reference();
    for case in &reference.class_fits {
        let cohort = &reference.cohorts[&case.cohort];
        let found = classify(&grid(&case.learner), cohort.features().view(), &cohort.classes);
        let tolerance = match case.learner.kind() {
            "svm" => 5e-3,
            "bagging" => 0.12,
            _ => 1e-4,
        };
        let error = distance(&found, &case.decisions.concat());
        assert!(error < tolerance, "{}: {:?} is off by {error}", case.cohort, case.learner);
    }
}

#[test]
fn a_labelling_of_a_number_depends_on_no_other() {
    for (width, solving) in itertools::iproduct!([5, 150], [Solving::Alone, Solving::InBlock]) {
        let features = noise(70, width, 2);
        let mut labellings = noise(5, 60, 3) * 10.0;
        labellings.row_mut(1).fill(0.1);
        for points in every_regression() {
            let input = Input::Features(features.view());
            let decide = |labellings| number::decide(&points, input, labellings, solving, Seed(1));
            let block = decide(labellings.view()).values;
            assert!(block.slice(s![1, .., ..]).iter().all(|&value| value == 0.1));
            for row in [0, 4] {
                let alone = decide(labellings.slice(s![row..=row, ..])).values;
                assert_eq!(block.slice(s![row..=row, .., ..]), alone, "{points:?}");
            }
        }
    }
}

/// The saved fit never meets the held-out subjects, so this also shows that they shape no estimate.
#[test]
fn a_saved_fit_estimates_as_decide_does() {
    for (train, width) in [(60, 12), (60, 100), (410, 3)] {
        let (features, ages) = planted(train, width, 5);
        let (known, new) = features.view().split_at(Axis(0), train);
        for point in every_regression().concat() {
            let expected = estimate(std::slice::from_ref(&point), features.view(), &ages[..train]);
            let fitted = number::fit(&point, Input::Features(known), &ages[..train], Seed(1));
            let error = distance(&fitted.decide(Input::Features(new), 0), &expected);
            assert!(error < 1e-5, "{point:?} is off by {error}");
            assert_eq!(
                point.shape() == Shape::Linear,
                matches!(fitted, FittedEstimator::Linear { .. })
            );
        }
    }
}

#[test]
fn default_grids_find_the_signal_in_any_units() {
    let (features, ages) = planted(60, 10, 6);
    let in_seconds: Vec<f64> = ages[..60].iter().map(|age| age * 3e7).collect();
    for points in every_regression() {
        let plain = estimate(&points, features.view(), &ages[..60]);
        let scaled = estimate(&points, (&features * 1e-4).view(), &in_seconds) / 3e7;
        // Rounding decides between a tree's equally good splits.
        assert!(distance(&plain, &scaled) < 0.05 || points[0].kind() == "bagging", "{points:?}");
        let truth = ArrayView1::from(&ages[60..]);
        for values in [plain, scaled] {
            let errors = (values - truth).pow2().mean_axis(Axis(1)).unwrap();
            assert!(
                errors.iter().any(|&error| error < 0.4 * truth.var(0.0)),
                "{points:?}: {errors}"
            );
        }
    }
}

#[test]
fn degenerate_cohorts_give_finite_estimates() {
    let (features, ages) = planted(410, 6, 7);
    let twins = features.select(Axis(0), &(0..440).map(|i| i / 2).collect::<Vec<_>>());
    let mostly_zero: Vec<f64> = (0..410).map(|i| f64::from(i == 1)).collect();
    let cohorts = [Array2::from_elem((440, 4), 0.1), features.mapv(f64::signum), twins, features];
    for points in every_regression() {
        for (features, responses, train) in
            itertools::iproduct!(&cohorts, [&ages, &mostly_zero], [1, 2, 40, 410])
        {
            if train > 40 && points[0].shape() != Shape::Linear {
                continue;
            }
            let values =
                estimate(&points, features.slice(s![..train + 5, ..]), &responses[..train]);
            assert!(values.iter().all(|value| value.is_finite()), "{points:?}");
        }
    }
}

#[test]
fn every_classifier_tells_three_classes_apart_and_saves_what_it_decides() {
    let labels: Vec<usize> = (0..90).map(|i| (i % 4).min(2)).collect();
    let mut features = noise(90, 8, 8);
    labels.iter().enumerate().for_each(|(subject, &class)| features[[subject, class]] += 4.0);
    let (known, new) = features.view().split_at(Axis(0), 60);
    for point in every_learner().iter().map(|points| &points[points.len() / 2]) {
        let values = classify(std::slice::from_ref(point), features.view(), &labels[..60]);
        let values = values.into_shape_with_order((30, CLASSES)).unwrap();
        let is_right = |&(row, &class): &(ArrayView1<f64>, &usize)| {
            row.iter().all(|&other| other <= row[class])
        };
        let right = values.outer_iter().zip(&labels[60..]).filter(is_right).count();
        assert!(right >= 24, "{point:?} gets {right} of 30");
        for class in 0..CLASSES {
            let fitted =
                classes::fit(point, Input::Features(known), CLASSES, class, &labels[..60], Seed(1));
            let saved = fitted.decide(Input::Features(new), 0);
            assert!(distance(&saved, values.column(class)) < 1e-6, "{point:?}");
        }
    }
}

#[test]
fn a_labelling_of_classes_depends_on_no_other_and_a_missing_class_gets_minus_one() {
    let features = noise(50, 12, 9);
    let mut labellings = noise(3, 40, 10).mapv(|x| usize::from(x > -0.5) + usize::from(x > 0.5));
    labellings.row_mut(2).assign(&Array1::from_shape_fn(40, |i| 2 * (i % 2)));
    for points in every_learner() {
        let input = Input::Features(features.view());
        let block =
            classes::decide(&points, input, CLASSES, labellings.view(), Solving::Alone, Seed(1));
        let alone = classify(&points, features.view(), &labellings.row(2).to_vec());
        assert_eq!(block.values.index_axis(Axis(0), 2), alone, "{points:?}");
        assert!(alone.slice(s![.., 1..;CLASSES]).iter().all(|value| (value + 1.0).abs() < 1e-12));
    }
}
