mod contract;
mod reference;

use ndarray::{Array2, ArrayView2};
use serde_json::Value;

use crate::step::Step;
use crate::subjects::{Categories, Covariate, Rows, Subjects};
use crate::target::Label;

/// This is one fold of a cohort.
#[derive(Clone)]
struct TestFold {
    features: Array2<f64>,
    subjects: Subjects,
    /// These belong to all subjects.
    labels: Vec<bool>,
    rows: Rows,
}

impl TestFold {
    fn training_labels(&self) -> Vec<Label> {
        self.rows.train.iter().map(|&row| Label::of_class(self.labels[row])).collect()
    }

    fn run(&self, steps: &[Step]) -> Array2<f64> {
        let labels = self.training_labels();
        super::features(steps, &self.features, &self.subjects, &self.rows, &labels).unwrap()
    }
}

fn subjects(sites: &[usize], ages: Vec<f64>, sexes: &[usize]) -> Subjects {
    let named = |codes: &[usize]| Categories::of(codes.iter().map(usize::to_string));
    let age = ("age".to_owned(), Covariate::Numeric(ages));
    let sex = ("sex".to_owned(), Covariate::Categorical(named(sexes)));
    Subjects { sites: named(sites), covariates: [age, sex].into() }
}

fn steps(list: Value) -> Vec<Step> {
    serde_json::from_value(list).unwrap()
}

#[track_caller]
fn assert_close(
    found: ArrayView2<f64>,
    expected: ArrayView2<f64>,
    tolerance: f64,
    what: &dyn std::fmt::Debug,
) {
    assert_eq!(found.dim(), expected.dim(), "{what:?}");
    for (found, expected) in found.iter().zip(expected) {
        assert!((found - expected).abs() <= tolerance, "{found} is not {expected} for {what:?}");
    }
}
