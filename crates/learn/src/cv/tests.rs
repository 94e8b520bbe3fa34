//! However the work on a labelling is cut, it finds the same.

use ndarray::Array2;
use rand::RngExt;
use serde_json::{from_value, json};

use super::*;
use crate::random::Seed;
use crate::source::Source;
use crate::split::{Design, Inner, NewSite, Sampler, Scheme};
use crate::step::{Step, StepError};
use crate::subjects::{Categories, Rows, Subjects};

impl Supply for Array2<f64> {
    fn source(&self, _: usize) -> Result<&dyn Source, StepError> {
        Ok(self)
    }

    fn has_whole_kernel(&self, _: usize) -> bool {
        false
    }

    fn ready(&self, _: usize, _: &[Step], _: Form, _: usize, _: &Rows) -> Option<Stage> {
        None
    }
}

#[test]
fn parts_of_a_grid_and_of_a_block_merge_into_the_whole() {
    let mut rng = Seed(1).rng();
    let features =
        Array2::from_shape_fn((60, 12), |(row, _)| rng.random::<f64>() + 0.1 * (row % 2) as f64);
    let design = Design {
        sites: Categories::of(["a"; 60]),
        classes: (0..60).map(|row| Some(row % 2 == 1)).collect(),
        groups: (0..60).collect(),
        strata: vec![0; 60],
        patterns: vec![0; 60],
        by_site: true,
        scheme: Scheme::Folds { folds: 4, repeats: 1 },
        inner: Inner::OtherFolds,
        new_site: NewSite::Leave,
        seed: Seed(1),
    };
    let steps = from_value(json!([{ "kind": "rank-sum", "keep": [3, 12] }])).unwrap();
    let recipe = SearchSpace {
        preparation: Preparation { branches: vec![steps], mix: Mix::Concatenate },
        learners: from_value(json!([{ "kind": "svm", "c": [0.1, 10] }, { "kind": "weird" }]))
            .unwrap(),
        threshold: Threshold::Midpoint,
        search: Search::Grid,
    };
    let nest = NestedCv {
        recipe: &recipe,
        subjects: &Subjects { sites: design.sites.clone(), ..Subjects::default() },
        supply: &features,
        objective: Objective::default(),
        seed: design.seed,
        centres_sites: false,
        observed: false,
        fused: true,
    };
    let sampler = Sampler::new(&design);
    let splits = sampler.observed_splits(true);
    let labellings: Vec<Vec<bool>> =
        (0..8).map(|number| sampler.labelling(number).labels).collect();
    let whole = nest.run(&splits, &labellings, &Shard { outer: 0..4, candidates: 0..6 }).unwrap();
    for (labels, folds) in labellings.chunks(1).zip(whole) {
        for (split, fold) in folds.into_iter().enumerate() {
            let part = |candidates| {
                nest.run(&splits, labels, &Shard { outer: split..split + 1, candidates })
                    .unwrap()
                    .remove(0)
                    .remove(0)
            };
            let merged = [0..2, 2..5, 5..6].map(part).into_iter().reduce(Fold::best).unwrap();
            assert_eq!(
                (merged.held, merged.validation, merged.tied),
                (fold.held, fold.validation, fold.tied)
            );
        }
    }
}
