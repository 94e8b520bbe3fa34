//! This module fits learners on many subsets of one training set, such as its inner folds or the
//! draws of downsampling.

use ndarray::ArrayView2;

use super::svm::Svm;
use super::{DecisionBlock, Input, Learner, Solving, decide_two_classes};
use crate::random::Seed;
use crate::target::{Label, Target};

/// This says whom a fit trains on and whom it scores, as rows of the input.
#[derive(Clone, Copy)]
pub struct Subset<'a> {
    pub train: &'a [usize],
    pub held: &'a [usize],
}

/// Receives the place of a subset, the place of a point, and the decisions from that point on.
pub type Recorder<'a> = dyn FnMut(usize, usize, DecisionBlock) + 'a;

/// Gives what [`super::decide`] would on each subset's own rows, under one labelling of the input's
/// first rows.
pub fn decide_subsets(
    points: &[Learner],
    input: Input,
    target: Target,
    labels: &[Label],
    subsets: &[Subset],
    seed: Seed,
    record: &mut Recorder,
) {
    match target {
        Target::TwoClasses => {
            of_two_classes(points, input, &crate::target::cases(labels), subsets, seed, record)
        }
        Target::Classes(_) | Target::Number => {
            let all = super::ResponseBlock::of(target, &[labels]);
            for (place, subset) in subsets.iter().enumerate() {
                let responses = all.select(&[0], subset.train);
                let decide =
                    |input: Input| super::decide(points, input, &responses, Solving::Alone, seed);
                record(place, 0, input.select(&[subset.train, subset.held].concat(), decide));
            }
        }
    }
}

fn of_two_classes(
    points: &[Learner],
    input: Input,
    labels: &[bool],
    subsets: &[Subset],
    seed: Seed,
    record: &mut Recorder,
) {
    let mut first = 0;
    for path in points.chunk_by(Learner::shares_path) {
        let machines: Vec<&Svm> = (path.iter())
            .filter_map(|point| if let Learner::Svm(svm) = point { Some(svm) } else { None })
            .collect();
        let mut is_done = vec![false; subsets.len()];
        if let (false, Input::Gram(gram)) = (machines.is_empty(), input) {
            Svm::decide_in_place(&machines, gram, labels, subsets, &mut |place, found| {
                is_done[place] = true;
                record(place, first, found);
            });
        }
        for (place, subset) in subsets.iter().enumerate().filter(|(place, _)| !is_done[*place]) {
            record(place, first, decide_copy(path, input, labels, subset, seed));
        }
        first += path.len();
    }
}

fn decide_copy(
    path: &[Learner],
    input: Input,
    labels: &[bool],
    subset: &Subset,
    seed: Seed,
) -> DecisionBlock {
    let rows = [subset.train, subset.held].concat();
    let labels: Vec<bool> = subset.train.iter().map(|&row| labels[row]).collect();
    let labels = ArrayView2::from_shape((1, labels.len()), &labels).expect("one labelling");
    input.select(&rows, |input| decide_two_classes(path, input, labels, Solving::Alone, seed))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::gram::Gram;
    use crate::learner::tests::{distance, noise, points};

    #[test]
    fn a_subset_in_place_gives_what_its_copy_gives() {
        let learners = [
            json!({ "kind": "svm" }),
            json!({ "kind": "svm", "c": [100, 1e-4, 0.1], "class_weight": "none" }),
            json!({ "kind": "svm", "kernel": ["rbf", "polynomial"], "gamma": [0.01, "scale"] }),
            json!({ "kind": "ridge" }),
        ];
        // An outlier would cost single precision all its digits in the subsets that lack it.
        let shapes = itertools::iproduct!([2, 20, 300], [2, 3], [1.0, 1e5], learners);
        for (seed, (width, period, outlier, learner)) in (0..).zip(shapes) {
            let points = points(learner);
            if outlier > 1.0 && points.len() > 4 {
                continue;
            }
            let mut features = noise(70, width, seed);
            features.row_mut(0).mapv_inplace(|value| value * outlier);
            let gram = Gram::of(features.view(), 60);
            let labels: Vec<bool> = (0..60).map(|row| row % period == 0).collect();
            let rows: Vec<(Vec<usize>, Vec<usize>)> = [2, 5, 7]
                .map(|folds| (0..70).partition(|&row| row < 60 && row % folds != 0))
                .into();
            let subsets: Vec<_> =
                rows.iter().map(|(train, held)| Subset { train, held: &held[1..] }).collect();
            let (input, mut recorded) = (Input::Gram(&gram), 0);
            of_two_classes(&points, input, &labels, &subsets, Seed(0), &mut |at, first, found| {
                let path = &points[first..first + found.values.dim().1];
                let expected = decide_copy(path, input, &labels, &subsets[at], Seed(0));
                let error = distance(&found.values, &expected.values);
                assert!(error < 5e-3, "seed {seed}, subset {at}, point {first}: off by {error}");
                recorded += path.len();
            });
            assert_eq!(recorded, points.len() * subsets.len());
        }
    }

    #[test]
    fn labels_outside_a_subset_change_nothing() {
        let points = points(json!({ "kind": "svm" }));
        let (train, held): (Vec<usize>, Vec<usize>) = (0..60).partition(|row| row % 5 != 0);
        let subsets = [Subset { train: &train, held: &held }, Subset { train: &train, held: &[] }];
        for width in [2, 300] {
            let gram = Gram::of(noise(60, width, 1).view(), 60);
            let [as_cases, as_controls] = [true, false].map(|outside| {
                let labels: Vec<bool> =
                    (0..60).map(|row| if row % 5 == 0 { outside } else { row % 3 == 0 }).collect();
                let mut values: Vec<f64> = Vec::new();
                let record = &mut |_, _, found: DecisionBlock| values.extend(found.values.iter());
                of_two_classes(&points, Input::Gram(&gram), &labels, &subsets, Seed(0), record);
                values
            });
            assert_eq!(as_cases.len(), points.len() * held.len());
            assert_eq!(as_cases, as_controls);
        }
    }
}
