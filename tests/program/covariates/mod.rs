//! Covariates as terms of a formula, normative deviations, and a model's features as files.

mod extract;
mod normative;
mod terms;

use ndarray::Array2;

use crate::evaluation::cohort::COHORT_BLOCK;
use crate::sandbox::Sandbox;

const TABLE: &str = "[modality.x]\nkind = 'table'\npath = 'x.csv'\n";
const EXTRACT: [&str; 6] = ["extract", "w.toml", "--out", "out", "--model", "m"];

/// Writes `w.toml`, whose `blocks` follow the usual cohort and the modality `x`.
fn workflow(sandbox: &Sandbox, blocks: &str) {
    sandbox.write("w.toml", format!("{COHORT_BLOCK}{TABLE}{blocks}\n"));
}

/// The model `m`, with one step of these `keys` on `x` and no learner.
fn one_step(keys: &str) -> String {
    format!("[model.m]\nmodality = 'x'\nsteps = [{{ {keys} }}]\n")
}

/// An array that `extract` wrote, with its rows in the order of their ids.
fn array(sandbox: &Sandbox, stem: &str) -> Array2<f64> {
    let values: Array2<f64> = ndarray_npy::read_npy(sandbox.path(&format!("{stem}.npy"))).unwrap();
    let subjects = sandbox.table(&format!("{stem}.subjects.tsv"));
    let mut order: Vec<usize> = (0..subjects.len()).collect();
    order.sort_by_key(|&row| &subjects[row]["id"]);
    assert_eq!(values.nrows(), order.len());
    values.select(ndarray::Axis(0), &order)
}

/// The features that `extract --model` gives after one step.
#[track_caller]
fn after_step(sandbox: &Sandbox, keys: &str) -> Array2<f64> {
    workflow(sandbox, &one_step(keys));
    sandbox.succeeds(&EXTRACT);
    array(sandbox, "out/m")
}
