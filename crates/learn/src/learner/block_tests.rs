//! The solvers of blocks and of feature space are tested against those of one labelling on a
//! kernel.

use ndarray::{Array1, Array2, ArrayView2, s};
use serde_json::json;

use super::tests::{distance, noise, points};
use super::*;
use crate::gram::Gram;

/// Returns each learner's points, with the largest error that is allowed in a decision value.
fn linear_learners() -> Vec<(Vec<Learner>, f64)> {
    let relative = |values: &[f64]| -> Vec<_> {
        values.iter().map(|value| json!({ "relative": value })).collect()
    };
    let (wide, weights) = (relative(&[1e-4, 0.1, 1.0, 10.0, 100.0, 1e4]), ["balanced", "none"]);
    vec![
        (points(json!({ "kind": "svm", "c": wide, "class_weight": weights })), 8e-3),
        (points(json!({ "kind": "svm", "class_weight": "none" })), 8e-3),
        (points(json!({ "kind": "svm", "kernel": "rbf" })), 8e-3),
        (points(json!({ "kind": "logistic", "c": wide, "class_weight": weights })), 1e-3),
        (points(json!({ "kind": "ridge", "alpha": wide, "class_weight": weights })), 3e-4),
    ]
}

/// Returns correlated features of `train` and 15 more subjects, and labellings of the first. The
/// features tell the first labelling's classes apart, and know nothing of the others.
fn cohort(train: usize, width: usize, decay: f64, seed: u64) -> (Array2<f64>, Array2<bool>) {
    let scales: Array1<f64> = (1..=width).map(|j| (j as f64).powf(-decay)).collect();
    let mut features = noise(train + 15, width, seed) * scales;
    let mut labellings = noise(4, train, seed + 1000).mapv(|x| x > (seed % 3) as f64 * 0.5);
    labellings.row_mut(3).indexed_iter_mut().for_each(|(i, label)| *label = i % 2 == 0);
    for (value, _) in features.column_mut(0).iter_mut().zip(labellings.row(0)).filter(|x| *x.1) {
        *value += (seed % 5) as f64 * 1.5;
    }
    (features.dot(&noise(width, width, seed + 2000)) + 100.0, labellings)
}

fn values(
    points: &[Learner],
    input: Input,
    labellings: ArrayView2<bool>,
    solving: Solving,
) -> ndarray::Array3<f64> {
    let found = decide_two_classes(points, input, labellings, solving, Seed(0));
    assert!(found.unconverged.iter().all(|&count| count == 0), "{solving:?} {:?}", points[0]);
    found.values
}

#[test]
fn a_block_agrees_with_each_labelling_alone_whatever_the_rank_scale_and_balance() {
    let shapes = itertools::iproduct!([14, 50, 130], [1, 4, 18, 50, 200], [0.0, 1.0, 2.0]);
    for (seed, (train, width, decay)) in (0..).zip(shapes) {
        let (features, labellings) = cohort(train, width, decay, seed);
        let gram = Gram::of(features.view(), train);
        for (points, tolerance) in linear_learners() {
            let expected = values(&points, Input::Gram(&gram), labellings.view(), Solving::Alone);
            for input in [Input::Gram(&gram), Input::Features(features.view())] {
                let found = values(&points, input, labellings.view(), Solving::InBlock);
                for (place, point) in points.iter().enumerate() {
                    let own = s![.., place, ..];
                    let error = distance(found.slice(own), expected.slice(own));
                    assert!(error < tolerance, "seed {seed}: {point:?} is off by {error}");
                }
            }
        }
    }
}

#[test]
fn a_labelling_has_the_same_bits_in_any_block() {
    crate::simd::tests::on_every_instruction_set(|| {
        for width in [6, 90] {
            let features = cohort(60, width, 1.0, 1).0;
            let (input, all) =
                (Input::Features(features.view()), noise(11, 60, 2).mapv(|x| x > 0.2));
            for (points, _) in linear_learners() {
                let together = values(&points, input, all.view(), Solving::InBlock);
                for part in [0..1, 3..6, 10..11] {
                    let few =
                        values(&points, input, all.slice(s![part.clone(), ..]), Solving::InBlock);
                    assert_eq!(few, together.slice(s![part, .., ..]), "{points:?}");
                }
            }
        }
    });
}

#[test]
fn a_large_training_set_without_a_kernel_agrees_with_its_kernel_and_its_saved_fit() {
    for (seed, width, decay) in [(1, 3, 0.0), (2, 25, 1.0), (4, 12, 3.0)] {
        let (features, labellings) = cohort(500, width, decay, seed);
        let (gram, labellings) = (Gram::of(features.view(), 500), labellings.slice(s![..2, ..]));
        let (training, new) = features.view().split_at(ndarray::Axis(0), 500);
        for (points, tolerance) in linear_learners() {
            if !points[0].prefers_features(500, width, Solving::Alone) {
                continue;
            }
            let expected = values(&points, Input::Gram(&gram), labellings, Solving::Alone);
            let found =
                values(&points, Input::Features(features.view()), labellings, Solving::Alone);
            let error = distance(&found, &expected);
            assert!(error < tolerance, "seed {seed}: {:?} is off by {error}", points[0]);

            let labels = labellings.row(0).to_vec();
            let saved = fit_two_classes(&points[2], Input::Features(training), &labels, Seed(0));
            let error = distance(&saved.decide(Input::Features(new), 0), found.slice(s![0, 2, ..]));
            assert!(error < tolerance, "seed {seed}: the saved {:?} is off by {error}", points[2]);
        }
    }
}

#[test]
fn features_that_do_not_vary_give_everyone_in_a_block_one_value() {
    let (features, labellings) =
        (Array2::from_elem((50, 3), 0.1), noise(3, 40, 1).mapv(|x| x > 0.0));
    for (points, _) in linear_learners() {
        let found =
            values(&points, Input::Features(features.view()), labellings.view(), Solving::InBlock);
        assert!(found.rows().into_iter().all(|row| row.iter().all(|&value| value == row[0])));
    }
}
