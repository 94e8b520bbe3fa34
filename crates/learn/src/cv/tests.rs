//! However the work on a labelling is cut, it finds the same.

use ndarray::Array2;
use rand::RngExt;
use serde_json::{from_value, json};

use super::*;
use crate::learner::Solving;
use crate::learner::tests::distance;
use crate::objective::Objective;
use crate::random::Seed;
use crate::split::{Design, Sampler};
use crate::subjects::{Categories, Subjects};
use crate::target::{Responses, Target};

#[test]
fn parts_of_a_grid_and_of_a_block_merge_into_the_whole() {
    let mut rng = Seed(1).rng();
    let features =
        Array2::from_shape_fn((60, 12), |(row, _)| rng.random::<f64>() + 0.1 * (row % 2) as f64);
    let values = (0..60).map(|row| Some(f64::from(row % 2))).collect();
    let responses = Responses { target: Target::TwoClasses, values };
    let design = Design::k_fold(
        Categories::of(["a"; 60]),
        responses.strata(),
        responses.reference_group(),
        4,
    );
    let steps = from_value(json!([{ "kind": "rank-sum", "keep": [3, 12] }])).unwrap();
    let space = SearchSpace {
        preparation: Preparation { branches: vec![steps], mix: Mix::Concatenate },
        learners: from_value(json!([{ "kind": "svm", "c": [0.1, 10] }, { "kind": "weird" }]))
            .unwrap(),
        threshold: Threshold::Midpoint,
        search: SearchMethod::Grid,
    };
    let cv = NestedCv {
        space: &space,
        subjects: &Subjects { sites: design.sites.clone(), ..Subjects::default() },
        supply: &features,
        objective: Objective::default(),
        seed: design.seed,
        centres_sites: false,
        strategy: Strategy::default(),
        fused: true,
    };
    let sampler = Sampler::new(&design);
    let splits = sampler.observed_splits(true);
    let labels = |number| responses.labels(&design.reference, &sampler.permutation(number));
    let labellings: Vec<_> = (0..8).map(labels).collect();
    let whole = cv
        .run(
            &splits,
            &Labellings::permuted(labellings.clone()),
            &Shard { outer: 0..4, candidates: 0..6 },
        )
        .unwrap();
    for (labels, folds) in labellings.chunks(1).zip(whole) {
        for (split, fold) in folds.into_iter().enumerate() {
            let part = |candidates| {
                cv.run(
                    &splits,
                    &Labellings::permuted(labels.to_vec()),
                    &Shard { outer: split..split + 1, candidates },
                )
                .unwrap()
                .remove(0)
                .remove(0)
            };
            let merged = [0..2, 2..5, 5..6].map(part).into_iter().reduce(FoldResult::best).unwrap();
            assert_eq!(
                (merged.held, merged.validation, merged.tied),
                (fold.held, fold.validation, fold.tied)
            );
        }
    }
}

#[test]
fn feature_space_and_blocks_find_what_a_kernel_finds_one_labelling_at_a_time() {
    let mut rng = Seed(2).rng();
    let features = Array2::from_shape_fn((120, 9), |(row, column)| {
        rng.random::<f64>() + 0.2 * (row % 3 / 2 + row / 60 * column) as f64
    });
    let values = (0..120).map(|row| Some(f64::from(row % 3 / 2))).collect();
    let responses = Responses { target: Target::TwoClasses, values };
    let sites = Categories::of((0..120).map(|row| if row < 60 { "a" } else { "b" }));
    let design = Design::k_fold(sites, responses.strata(), responses.reference_group(), 4);
    let sampler = Sampler::new(&design);
    let splits = sampler.observed_splits(true);
    let labels = |number| responses.labels(&design.reference, &sampler.permutation(number));
    let labellings: Vec<_> = (1..6).map(labels).collect();
    let steps = json!([{ "kind": "combat" }, { "kind": "standardize" }, { "kind": "pca", "components": 5 }]);
    for (learner, tolerance) in [
        (json!({ "kind": "ridge", "alpha": 3 }), 1e-4),
        (json!({ "kind": "ridge", "alpha": 3, "class_weight": "none" }), 1e-5),
        (json!({ "kind": "logistic", "c": 1 }), 1e-3),
        (json!({ "kind": "svm", "c": 1 }), 5e-3),
    ] {
        let space =
            SearchSpace::new(from_value(steps.clone()).unwrap(), from_value(learner).unwrap());
        let quick = Strategy::of(&space, true, 90, 9);
        assert_eq!(quick, Strategy { permuted: Solving::InBlock, few_features: true });
        let [found, expected] = [quick, Strategy::default()].map(|strategy| {
            let cv = NestedCv {
                space: &space,
                subjects: &Subjects { sites: design.sites.clone(), ..Subjects::default() },
                supply: &features,
                objective: Objective::default(),
                seed: design.seed,
                centres_sites: false,
                strategy,
                fused: false,
            };
            let everything = Shard { outer: 0..4, candidates: 0..1 };
            let folds =
                cv.run(&splits, &Labellings::permuted(labellings.clone()), &everything).unwrap();
            folds.iter().flatten().flat_map(|fold| fold.held.values()).copied().collect::<Vec<_>>()
        });
        let error = distance(&found, &expected);
        assert!(found.len() == 600 && error < tolerance, "{:?} is off by {error}", space.learners);
    }
}
