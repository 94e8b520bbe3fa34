//! This module computes precision, recall and F1 of each class, and their means.

use crate::metrics::{Confusion, ratio};

/// These are precision, recall and F1, in that order.
pub type Retrieval = [Option<f64>; 3];

impl Confusion {
    pub fn accuracy(&self) -> Option<f64> {
        ratio(self.true_positives + self.true_negatives, self.cases() + self.controls())
    }

    pub fn of_cases(&self) -> Retrieval {
        retrieval(self.true_positives, self.false_positives, self.false_negatives)
    }

    pub fn of_controls(&self) -> Retrieval {
        retrieval(self.true_negatives, self.false_negatives, self.false_positives)
    }

    pub fn macro_mean(&self) -> Retrieval {
        self.mean(1.0, 1.0)
    }

    /// Returns the mean in which each class is weighted by its size.
    pub fn weighted_mean(&self) -> Retrieval {
        self.mean(self.cases(), self.controls())
    }

    fn mean(&self, case_weight: f64, control_weight: f64) -> Retrieval {
        let (cases, controls) = (self.of_cases(), self.of_controls());
        std::array::from_fn(|at| {
            let sum = case_weight * cases[at]? + control_weight * controls[at]?;
            ratio(sum, case_weight + control_weight)
        })
    }
}

fn retrieval(found: f64, mistaken: f64, missed: f64) -> Retrieval {
    let recall = ratio(found, found + missed);
    let f1 = recall.and(ratio(2.0 * found, 2.0 * found + mistaken + missed));
    [ratio(found, found + mistaken), recall, f1]
}
