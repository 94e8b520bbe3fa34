//! However the work on a labelling is cut, it finds the same.

use ndarray::Array2;
use rand::RngExt;
use serde_json::{from_value, json};

use super::*;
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
        .run(&splits, Labellings::Permuted(&labellings), &Shard { outer: 0..4, candidates: 0..6 })
        .unwrap();
    for (labels, folds) in labellings.chunks(1).zip(whole) {
        for (split, fold) in folds.into_iter().enumerate() {
            let part = |candidates| {
                cv.run(
                    &splits,
                    Labellings::Permuted(labels),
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
