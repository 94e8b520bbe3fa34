//! The task that scores a block of features.

use std::ops::Range;

use bytes::Bytes;
use orchestrator_features::Selection;
use orchestrator_learn::covariates::Covariates;
use orchestrator_learn::step::normative;
use orchestrator_learn::subjects::Subjects;
use orchestrator_task::kind::Kind;
use orchestrator_task::{Failure, Products};
use serde::{Deserialize, Serialize};

pub const SCORES: &str = "scores";

/// Gives everyone's z-scores as little-endian singles, one feature after another.
#[derive(Serialize, Deserialize)]
pub struct Deviations {
    pub selection: Selection,
    pub columns: Range<usize>,
    pub subjects: Subjects,
    pub covariates: Covariates,
    pub is_control: Vec<bool>,
    pub folds: Vec<usize>,
}

impl Kind for Deviations {
    const NAME: &'static str = "normative";
    const VERSION: u32 = 1;
}

impl Deviations {
    pub fn run(self, inputs: &[Bytes]) -> Result<Products, Failure> {
        let Self { selection, columns, subjects, covariates, is_control, folds } = self;
        let source = selection.open(inputs)?;
        let scores =
            normative::deviations(&covariates, &*source, columns, &subjects, &is_control, &folds);
        let bytes: Vec<u8> =
            scores.map_err(Failure::input)?.t().iter().flat_map(|z| z.to_le_bytes()).collect();
        Ok([(SCORES.to_owned(), bytes.into())].into())
    }
}
