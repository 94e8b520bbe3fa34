//! The probabilities of several classes, by a softmax with one slope and an offset for each class.
//!
//! It is fitted to out-of-fold decision values, as Platt's sigmoid is for two classes.

use ndarray::{Array1, Array2};
use serde::{Deserialize, Serialize};

use crate::linalg::eigen;
use crate::stats::describe::standard_deviation;
use crate::target::{Decisions, is_scored};

const MOST_STEPS: usize = 100;
const MOST_HALVINGS: i32 = 30;

/// `P(class) ∝ exp(slope · decision + offset)`, with a slope of at least 0.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Softmax {
    pub slope: f64,
    pub offsets: Vec<f64>,
}

/// A subject's decision values, and the softened label that stands for their class.
type Example<'a> = (&'a [f64], &'a [f64]);

impl Softmax {
    /// Minimises the cross-entropy against softened labels, so that no probability is 0 or 1. Where
    /// the values run against the classes, the best slope is 0: everyone gets the classes' shares.
    pub fn fit(decisions: &Decisions, classes: &[usize]) -> Self {
        let outputs = decisions.outputs();
        let known = decisions.by_subject().zip(classes).filter(|(values, _)| is_scored(values));
        let known: Vec<(&[f64], &usize)> = known.collect();
        let mut sizes = vec![0.0; outputs];
        known.iter().for_each(|&(_, &class)| sizes[class] += 1.0);
        // As in Platt's method, each class passes about one subject's worth on to the others.
        let softened = |(own, size): (usize, &f64)| {
            let doubt = (size + 2.0).recip();
            let share =
                |class| if class == own { 1.0 - doubt } else { doubt / (outputs - 1) as f64 };
            (0..outputs).map(share).collect()
        };
        let labels: Vec<Vec<f64>> = sizes.iter().enumerate().map(softened).collect();
        let examples: Vec<Example> =
            known.iter().map(|&(values, &class)| (values, &labels[class][..])).collect();
        let total = |class: usize| examples.iter().map(|(_, label)| label[class]).sum::<f64>();
        let offsets = (0..outputs).map(|class| total(class).max(1e-9).ln()).collect();
        let flat = Self { slope: 0.0, offsets };

        let all: Vec<f64> =
            examples.iter().flat_map(|(values, _)| values.iter().copied()).collect();
        let Some(spread) = standard_deviation(&all).filter(|&spread| spread > 0.0) else {
            return flat;
        };
        let mut best = flat.clone();
        for _ in 0..MOST_STEPS {
            let Some(step) = best.newton_step(&examples, spread) else { break };
            let along = |halvings: i32| {
                let step = &step * 0.5f64.powi(halvings);
                let offsets =
                    best.offsets.iter().zip(&step).map(|(offset, by)| offset + by).collect();
                Self { slope: best.slope + step[outputs] / spread, offsets }
            };
            let enough = best.loss(&examples) - 1e-10 * examples.len() as f64;
            match (0..MOST_HALVINGS).map(along).find(|tried| tried.loss(&examples) < enough) {
                Some(better) => best = better,
                None => break,
            }
        }
        if best.slope > 0.0 { best } else { flat }
    }

    pub fn probabilities(&self, values: &[f64]) -> Vec<f64> {
        self.log_probabilities(values).into_iter().map(f64::exp).collect()
    }

    fn log_probabilities(&self, values: &[f64]) -> Vec<f64> {
        let logits =
            || values.iter().zip(&self.offsets).map(|(value, offset)| self.slope * value + offset);
        let top = logits().fold(f64::NEG_INFINITY, f64::max);
        let total = top + logits().map(|logit| (logit - top).exp()).sum::<f64>().ln();
        logits().map(|logit| logit - total).collect()
    }

    fn loss(&self, examples: &[Example]) -> f64 {
        let of = |&(values, label): &Example| {
            self.log_probabilities(values)
                .iter()
                .zip(label)
                .map(|(log, share)| -share * log)
                .sum::<f64>()
        };
        examples.iter().map(of).sum()
    }

    /// Returns the step in the offsets, and then in the slope times `spread`.
    fn newton_step(&self, examples: &[Example], spread: f64) -> Option<Array1<f64>> {
        let last = self.offsets.len();
        let (mut descent, mut curvature) =
            (Array1::<f64>::zeros(last + 1), Array2::zeros((last + 1, last + 1)));
        for &(values, label) in examples {
            let shares = self.probabilities(values);
            let centre: f64 = shares.iter().zip(values).map(|(share, value)| share * value).sum();
            for (class, &share) in shares.iter().enumerate() {
                let deviation = (values[class] - centre) / spread;
                descent[class] += label[class] - share;
                descent[last] += (label[class] - share) * deviation;
                for (other, &its) in shares.iter().enumerate() {
                    curvature[[class, other]] += share * (f64::from(class == other) - its);
                }
                curvature[[class, last]] += share * deviation;
                curvature[[last, class]] += share * deviation;
                curvature[[last, last]] += share * deviation * deviation;
            }
        }
        // Adding one number to every offset changes nothing, so the curvature has no inverse.
        let (curvatures, axes) = eigen(curvature.view())?;
        let mut step = Array1::zeros(last + 1);
        for (own, axis) in curvatures.iter().zip(axes.columns()).filter(|(own, _)| **own > 1e-9) {
            step.scaled_add(axis.dot(&descent) / own, &axis);
        }
        Some(step)
    }
}
