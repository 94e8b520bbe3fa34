//! These tests compare the steps with the libraries that `tests/reference/steps.py` calls.

use std::ops::Range;

use ndarray::{Array2, ArrayViewMut2};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{TestFold, assert_close, steps, subjects};
use crate::pipeline::{self, TrainedSteps, Wanted};
use crate::source::Source;
use crate::subjects::Rows;

fn reference() -> Value {
    serde_json::from_str(include_str!("../../../../../tests/reference/steps.json")).unwrap()
}

fn parse<T: DeserializeOwned>(value: &Value) -> T {
    T::deserialize(value).unwrap()
}

fn matrix(value: &Value) -> Array2<f64> {
    let rows: Vec<Vec<f64>> = parse(value);
    Array2::from_shape_vec((rows.len(), rows[0].len()), rows.concat()).unwrap()
}

fn rows(train: &Value, all: usize) -> Rows {
    let train: usize = parse(train);
    Rows { train: (0..train).collect(), held: (train..all).collect(), unseen: Vec::new() }
}

#[test]
fn each_step_agrees_with_its_oracle() {
    let reference = reference();
    let people = &reference["people"];
    let (sites, sexes): (Vec<_>, Vec<_>) = (parse(&people["site"]), parse(&people["sex"]));
    let fold = TestFold {
        features: matrix(&reference["features"]),
        subjects: subjects(&sites, parse(&people["age"]), &sexes),
        labels: parse(&people["case"]),
        rows: rows(&reference["train"], sites.len()),
    };
    for case in reference["steps"].as_array().unwrap() {
        let (mut found, expected) =
            (fold.run(&steps(json!([case["step"]]))), matrix(&case["output"]));
        if case["step"]["kind"] == "pca" {
            for (mut component, expected) in found.columns_mut().into_iter().zip(expected.columns())
            {
                component *= component.dot(&expected).signum();
            }
        }
        assert_close(found.view(), expected.view(), parse(&case["tolerance"]), &case["step"]);
    }
}

/// This source has plain columns on either side of the covariances.
struct Flanked(Array2<f64>);

impl Source for Flanked {
    fn width(&self) -> usize {
        self.0.width()
    }

    fn has_gaps(&self) -> bool {
        false
    }

    fn covariances(&self) -> Vec<Range<usize>> {
        Vec::from_iter(Some(1..self.width() - 1))
    }

    fn read(&self, rows: &[usize], columns: Range<usize>, tile: ArrayViewMut2<f64>) {
        self.0.read(rows, columns, tile);
    }
}

#[test]
fn the_tangent_embedding_agrees_with_nilearn() {
    let reference = &reference()["tangent"];
    let flank = |inner: Array2<f64>| {
        let side = Array2::from_shape_fn((inner.nrows(), 1), |(row, _)| row as f64);
        ndarray::concatenate![ndarray::Axis(1), side, inner, side]
    };
    let (source, expected) =
        (Flanked(flank(matrix(&reference["covariances"]))), flank(matrix(&reference["output"])));
    let count = expected.nrows();
    let rows = rows(&reference["train"], count);
    let subjects = subjects(&vec![0; count], vec![0.0; count], &vec![0; count]);
    let found = pipeline::features(&[], &source, &subjects, &rows, &[]).unwrap();
    assert_close(found.view(), expected.view(), 1e-5, &"in a fold");

    let wanted = Wanted { frozen: true, ..Wanted::default() };
    let frozen =
        TrainedSteps::fit(&[], &source, &subjects, &rows.train, &[], wanted).unwrap().freeze(None);
    let saved = frozen.apply(&source, &subjects, &rows.all(), &[]).unwrap();
    assert_close(saved.view(), expected.view(), 1e-5, &"saved");
}
