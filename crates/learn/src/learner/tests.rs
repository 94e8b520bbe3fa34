//! These tests compare every learner with its oracle (tests/reference/learners.py), and check the
//! contract that all share.

use std::collections::BTreeMap;

use ndarray::{Array2, ArrayView2, Axis, s};
use rand::RngExt;
use rand_distr::StandardNormal;
use serde::Deserialize;
use serde_json::{Value, json};

use super::*;
use crate::gram::Gram;
use crate::hyper::grid;

#[derive(Deserialize)]
pub(crate) struct Reference {
    pub cohorts: BTreeMap<String, Cohort>,
    fits: Vec<Fit>,
    pub number_fits: Vec<Fit>,
    pub class_fits: Vec<Fit>,
    pub mkl: Vec<Mkl>,
    pub platt: Vec<Platt>,
}

#[derive(Deserialize)]
pub(crate) struct Mkl {
    pub cohort: String,
    pub columns: Vec<[usize; 2]>,
    pub lambda: f64,
    pub weights: Vec<f64>,
}

#[derive(Deserialize)]
pub(crate) struct Platt {
    pub cohort: String,
    pub column: usize,
    pub probabilities: Vec<f64>,
}

#[derive(Deserialize)]
pub(crate) struct Cohort {
    features: Vec<Vec<f64>>,
    pub labels: Vec<bool>,
    pub numbers: Vec<f64>,
    pub classes: Vec<usize>,
}

#[derive(Deserialize)]
pub(crate) struct Fit {
    pub cohort: String,
    pub learner: Learner,
    pub decisions: Vec<Vec<f64>>,
}

impl Cohort {
    pub fn features(&self) -> Array2<f64> {
        let shape = (self.features.len(), self.features[0].len());
        Array2::from_shape_vec(shape, self.features.concat()).unwrap()
    }
}

pub(crate) fn reference() -> Reference {
    serde_json::from_str(include_str!("../../../../tests/reference/learners.json")).unwrap()
}

pub(crate) fn noise(rows: usize, width: usize, seed: u64) -> Array2<f64> {
    let mut rng = Seed(seed).rng();
    Array2::from_shape_simple_fn((rows, width), || rng.sample(StandardNormal))
}

pub(crate) fn points(learner: Value) -> Vec<Learner> {
    grid(&serde_json::from_value(learner).unwrap())
}

pub(crate) fn run(points: &[Learner], features: ArrayView2<f64>, labels: &[bool]) -> Array2<f64> {
    let labellings = ArrayView2::from_shape((1, labels.len()), labels).unwrap();
    let decisions =
        decide_two_classes(points, Input::Features(features), labellings, Solving::Alone, Seed(1));
    assert_eq!(decisions.unconverged, [0], "{points:?}");
    decisions.values.index_axis_move(Axis(0), 0)
}

pub(crate) fn distance<'a>(
    a: impl IntoIterator<Item = &'a f64>,
    b: impl IntoIterator<Item = &'a f64>,
) -> f64 {
    let gaps = itertools::zip_eq(a, b).map(|(a, b)| (a - b).abs());
    gaps.fold(0.0, |most, gap| if gap.is_nan() { f64::INFINITY } else { most.max(gap) })
}

/// Returns one small grid of each kind that takes classes.
pub(super) fn every_learner() -> Vec<Vec<Learner>> {
    [
        json!({ "kind": "svm" }),
        json!({ "kind": "svm", "kernel": ["rbf", "polynomial"], "c": [10, 0.5] }),
        json!({ "kind": "logistic" }),
        json!({ "kind": "ridge" }),
        json!({ "kind": "elastic-net", "l1_ratio": [0.5, 1] }),
        json!({ "kind": "sparse-logistic" }),
        json!({ "kind": "bagging", "cycles": [40, 20] }),
        json!({ "kind": "adaboost", "cycles": [20, 40], "splits": [1, 2], "learning_rate": 0.3 }),
        json!({ "kind": "weird", "votes": ["manhattan", "euclidean", "binary"] }),
    ]
    .map(points)
    .into()
}

/// Returns 60 training subjects, a third of them cases, and 30 more. Three features carry the
/// signal.
fn planted(width: usize, seed: u64) -> (Array2<f64>, Vec<bool>) {
    let labels: Vec<bool> = (0..90).map(|i| i % 3 == 0).collect();
    let mut features = noise(90, width, seed);
    for (mut subject, &case) in features.outer_iter_mut().zip(&labels) {
        subject.slice_mut(s![..3]).mapv_inplace(|x| x + 1.25 * sign(case));
    }
    (features, labels)
}

#[test]
fn decision_values_match_the_oracles_on_a_path_and_alone() {
    crate::simd::tests::on_every_instruction_set(compare_with_oracles);
}

fn compare_with_oracles() {
    let reference = reference();
    for case in &reference.fits {
        let cohort = &reference.cohorts[&case.cohort];
        let (features, points) = (cohort.features(), grid(&case.learner));
        let tolerance = match case.learner.kind() {
            "svm" => 5e-3,
            // Two sets of 2,000 random trees: four standard errors of their difference.
            "bagging" => 0.12,
            _ => 1e-4,
        };
        let together = run(&points, features.view(), &cohort.labels);
        for (point, together, expected) in
            itertools::izip!(&points, together.outer_iter(), &case.decisions)
        {
            let alone = run(std::slice::from_ref(point), features.view(), &cohort.labels);
            let error = distance(together, expected).max(distance(&alone, expected));
            assert!(error < tolerance, "{}: {point:?} is off by {error}", case.cohort);
        }
    }
}

#[test]
fn a_labelling_depends_on_no_other() {
    for width in [5, 150] {
        let features = planted(width, 2).0;
        let mut labellings = noise(19, 60, 3).mapv(|x| x > 0.3);
        labellings.row_mut(1).fill(true);
        labellings.row_mut(2).fill(false);
        for points in every_learner() {
            let block = decide_two_classes(
                &points,
                Input::Features(features.view()),
                labellings.view(),
                Solving::Alone,
                Seed(1),
            );
            assert!(block.values.slice(s![1, .., ..]).iter().all(|&value| value == 1.0));
            assert!(block.values.slice(s![2, .., ..]).iter().all(|&value| value == -1.0));
            for index in [0, 3, 11, 18] {
                let alone = run(&points, features.view(), &labellings.row(index).to_vec());
                assert_eq!(block.values.slice(s![index, .., ..]), alone, "{points:?}");
            }
        }
    }
}

#[test]
fn a_held_out_subject_depends_on_no_other() {
    let (features, labels) = planted(12, 4);
    for points in every_learner() {
        let all = run(&points, features.view(), &labels[..60]);
        let one = run(&points, features.slice(s![..61, ..]), &labels[..60]);
        assert!(distance(all.column(0), &one) < 1e-6, "{points:?}");
    }
}

#[test]
fn a_saved_fit_scores_as_decide_does() {
    let (features, labels) = planted(12, 5);
    let (train, new) = features.view().split_at(Axis(0), 60);
    let gram = Gram::of(features.view(), 90);
    for point in every_learner().concat() {
        let expected = run(std::slice::from_ref(&point), features.view(), &labels[..60]);
        let fitted = fit_two_classes(&point, Input::Features(train), &labels[..60], Seed(1));
        assert!(distance(&fitted.decide(Input::Features(new), 0), &expected) < 1e-6, "{point:?}");
        if !point.needs_features() {
            let dual = fit_two_classes(&point, Input::Gram(&gram), &labels[..60], Seed(1));
            assert!(distance(&dual.decide(Input::Gram(&gram), 60), &expected) < 5e-3, "{point:?}");
        }
    }
}

#[test]
fn planted_signal_is_ranked_first() {
    let (features, labels) = planted(20, 6);
    for points in every_learner() {
        for (point, values) in
            points.iter().zip(run(&points, features.view(), &labels[..60]).rows())
        {
            let class = |case| values.iter().zip(&labels[60..]).filter(move |pair| *pair.1 == case);
            let pairs = itertools::iproduct!(class(true), class(false));
            let right = pairs.filter(|(case, control)| case.0 > control.0).count();
            assert!(right > 170, "{point:?} ranks {right} of 200 pairs");
        }
    }
}

#[test]
fn importances_point_at_the_planted_features() {
    let (features, labels) = planted(20, 9);
    for point in every_learner().iter().map(|points| &points[0]) {
        let fitted = fit_two_classes(point, Input::Features(features.view()), &labels, Seed(1));
        let Some(importances) = fitted.importances() else {
            assert!(matches!(fitted, FittedEstimator::Kernel { .. }));
            continue;
        };
        let top = (0..20).max_by(|&a, &b| importances[a].abs().total_cmp(&importances[b].abs()));
        assert!(top.is_some_and(|top| top < 3 && importances[top] > 0.0), "{point:?}");
    }
}

#[test]
fn degenerate_cohorts_give_finite_values() {
    let (features, labels) = planted(6, 7);
    let mut mostly_zero = features.clone();
    mostly_zero.slice_mut(s![.., 1..]).fill(0.0);
    let twins = features.select(Axis(0), &(0..90).map(|i| i / 2).collect::<Vec<_>>());
    let cohorts = [
        (Array2::from_elem((90, 4), 0.1), 60),
        (features.slice(s![.., ..1]).to_owned(), 60),
        (features.mapv(f64::signum), 60),
        (&features * 1e-9, 60),
        (mostly_zero, 60),
        (twins, 60),
        (features, 2),
    ];
    for points in every_learner() {
        for (features, train) in &cohorts {
            let values = run(&points, features.view(), &labels[..*train]);
            assert!(values.iter().all(|value| value.is_finite()), "{points:?}");
        }
    }
}

#[test]
fn leaving_one_out_of_noise_with_a_tiny_c_is_chance() {
    let points = points(json!({ "kind": "svm", "c": 1e-6 }));
    let mut right = 0;
    for seed in 0..10 {
        let features = noise(30, 50, seed);
        for left_out in 0..30 {
            let order: Vec<usize> = (1..=30).map(|i| (left_out + i) % 30).collect();
            let labels: Vec<bool> = order.iter().map(|i| i % 2 == 0).collect();
            let value =
                run(&points, features.select(Axis(0), &order).view(), &labels[..29])[[0, 0]];
            assert!(value.abs() < 1e-3, "the intercept was thrown to {value}");
            right += usize::from((value > 0.0) == labels[29]);
        }
    }
    assert!(right < 180, "{right} of 300");
}

#[test]
fn the_default_grid_follows_the_scale_of_the_features() {
    let (features, labels) = planted(30, 8);
    let points = points(json!({ "kind": "svm" }));
    let plain = run(&points, features.view(), &labels[..60]);
    let scaled = run(&points, (&features * 1e5 + 1e7).view(), &labels[..60]);
    assert!(distance(&plain, &scaled) < 5e-3);

    let variance = features.slice(s![..60, ..]).var_axis(Axis(0), 0.0).sum();
    let settings = points[2].settings(Input::Features(features.view()), 60);
    let (key, c) = settings.last().unwrap();
    assert_eq!(*key, "c");
    assert!((c.parse::<f64>().unwrap() * variance - 10.0).abs() < 1e-9);
}

#[test]
fn a_linear_shape_gives_weights_and_each_citation_has_its_place() {
    let (features, labels) = planted(8, 1);
    for point in every_learner().concat() {
        let fitted = fit_two_classes(&point, Input::Features(features.view()), &labels, Seed(1));
        let shape = match fitted {
            FittedEstimator::Linear { .. } => Shape::Linear,
            FittedEstimator::Kernel { .. } => Shape::CurvedKernel,
            _ => Shape::Other,
        };
        assert_eq!(point.shape(), shape, "{point:?}");
        let Wording { text, references } = point.wording(TargetKind::TwoClasses);
        assert_eq!(text.matches("[ref]").count(), references.len());
    }
}

#[test]
fn a_random_forest_is_bagging_in_a_workflow_and_in_the_schema() {
    assert_eq!(points(json!({ "kind": "random-forest" })), points(json!({ "kind": "bagging" })));
    let schema = json!(schemars::schema_for!(Learner)).to_string();
    assert!(schema.contains(r#"["bagging","random-forest"]"#), "{schema}");
}

#[test]
fn wrong_settings_are_named() {
    let parse = serde_json::from_value::<Learner>;
    assert!(parse(json!({ "kind": "svm", "C": 1 })).unwrap_err().to_string().contains("`C`"));
    assert!(
        parse(json!({ "kind": "svm", "c": "big" })).unwrap_err().to_string().contains("number")
    );
    for (learner, key) in [
        (json!({ "kind": "svm", "c": [1, 0] }), "c"),
        (json!({ "kind": "svm", "kernel": "rbf", "gamma": -1 }), "gamma"),
        (json!({ "kind": "svm", "gamma": 0.1 }), "gamma"),
        (json!({ "kind": "svm", "kernel": "polynomial", "degree": 0 }), "degree"),
        (json!({ "kind": "logistic", "c": { "relative": -1 } }), "c"),
        (json!({ "kind": "svr", "epsilon": -1 }), "epsilon"),
        (json!({ "kind": "svr", "gamma": 0.1 }), "gamma"),
        (json!({ "kind": "elastic-net", "l1_ratio": [0.5, 0] }), "l1_ratio"),
        (json!({ "kind": "elastic-net", "l1_ratio": { "min": 0.1, "max": 2 } }), "l1_ratio"),
        (json!({ "kind": "elastic-net", "alpha": 1, "c": 1 }), "c"),
        (json!({ "kind": "ridge", "alpha": 0 }), "alpha"),
        (json!({ "kind": "bagging", "leaf_size": { "min": 0.1, "max": 9 } }), "leaf_size"),
        (json!({ "kind": "adaboost", "learning_rate": 0 }), "learning_rate"),
    ] {
        let problems = parse(learner).unwrap().problems();
        assert_eq!(problems.iter().map(|problem| problem.0).collect::<Vec<_>>(), [key]);
    }
    for point in every_learner().concat() {
        assert_eq!(point.problems(), []);
        assert_eq!(parse(json!(point)).unwrap(), point);
    }
}
