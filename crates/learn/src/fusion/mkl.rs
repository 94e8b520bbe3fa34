//! This module implements EasyMKL (Aiolli and Donini 2015), which weighs the kernels of a sum.
//!
//! It finds the nearest points of the two classes' convex hulls, `γ`, under the kernel
//! `(1 - λ) ΣKᵣ + λI`, and weights kernel `r` by the squared distance `γᵀY Kᵣ Yγ` that it gives them.

use ndarray::{Array2, ArrayView1, s};

use crate::gram::Gram;
use crate::learner::setting::class_sizes;
use crate::learner::svm;

/// Without a ridge, overlapping hulls have no distance to share out.
const LEAST_RIDGE: f64 = 1e-8;

/// Returns the kernels' weights, which sum to 1. `labels` are those of the first rows, the kernels
/// are already normalised, and `lambda` lies from 0 to 1. With a single class the weights are
/// equal.
pub fn weights(grams: &[&Gram], labels: &[bool], lambda: f64) -> Vec<f64> {
    let equal = vec![1.0 / grams.len() as f64; grams.len()];
    if grams.len() < 2 || class_sizes(labels).contains(&0) {
        return equal;
    }
    let train = labels.len();
    let kernels: Vec<_> =
        grams.iter().map(|gram| gram.products.slice(s![..train, ..train])).collect();
    let mut products = Array2::zeros((train, train));
    for kernel in &kernels {
        products.scaled_add(1.0 - lambda, kernel);
    }
    let ridge = lambda.max(LEAST_RIDGE * products.diag().sum() / train as f64);
    products.diag_mut().mapv_inplace(|square| square + ridge);

    // The hard-margin machine's coefficients are a multiple of `Yγ`.
    let coefficients = svm::hard_margin(products, labels);
    let coefficients = ArrayView1::from(&coefficients);
    let distances: Vec<f64> = kernels
        .iter()
        .map(|kernel| kernel.dot(&coefficients).dot(&coefficients).max(0.0))
        .collect();
    let total: f64 = distances.iter().sum();
    if total > 0.0 { distances.iter().map(|distance| distance / total).collect() } else { equal }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::learner::tests::{distance, reference};

    #[test]
    fn weights_match_the_quadratic_programme() {
        let reference = reference();
        for case in &reference.mkl {
            let cohort = &reference.cohorts[&case.cohort];
            let (features, train) = (cohort.features(), cohort.labels.len());
            let grams: Vec<Gram> = (case.columns.iter())
                .map(|&[from, to]| {
                    Gram::of(features.slice(s![.., from..to]), train)
                        .scaled(1.0 / (to - from) as f64)
                })
                .collect();
            let found = weights(&grams.iter().collect::<Vec<_>>(), &cohort.labels, case.lambda);
            assert!(distance(&found, &case.weights) < 5e-4, "{found:?} for {:?}", case.weights);
        }
    }

    #[test]
    fn one_class_or_no_variation_gives_equal_weights() {
        let flat = Gram::of(Array2::ones((4, 2)).view(), 4);
        assert_eq!(weights(&[&flat, &flat], &[true; 4], 0.1), [0.5, 0.5]);
        assert_eq!(weights(&[&flat, &flat], &[true, false, true, false], 0.0), [0.5, 0.5]);
    }
}
