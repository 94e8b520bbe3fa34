//! Precision, recall and F1 of each class, and their means.

/// A confusion matrix whose counts may be means over repeats.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Counts {
    pub true_positives: f64,
    pub false_negatives: f64,
    pub true_negatives: f64,
    pub false_positives: f64,
}

/// Precision, recall and F1, in that order.
pub type Retrieval = [Option<f64>; 3];

impl Counts {
    /// From each person's label and the share of their predictions that were right.
    pub fn of(people: impl IntoIterator<Item = (bool, f64)>) -> Self {
        let mut counts = Self::default();
        for (case, right) in people {
            if case {
                counts.true_positives += right;
                counts.false_negatives += 1.0 - right;
            } else {
                counts.true_negatives += right;
                counts.false_positives += 1.0 - right;
            }
        }
        counts
    }

    pub fn cases(&self) -> f64 {
        self.true_positives + self.false_negatives
    }

    pub fn controls(&self) -> f64 {
        self.true_negatives + self.false_positives
    }

    pub fn has_both_classes(&self) -> bool {
        self.cases() > 0.0 && self.controls() > 0.0
    }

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

    /// Weighted by the size of each class.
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

fn ratio(part: f64, whole: f64) -> Option<f64> {
    (whole > 0.0).then(|| part / whole)
}
