//! This module holds what a model remembers of its training features, and the comparison of new
//! ones with that.

use std::collections::BTreeSet;

use bytes::Bytes;
use orchestrator_model::{Correction, Picked, TrainingFeatures};
use orchestrator_task::kind::{Kind, decode, encode};
use orchestrator_task::{Failure, Products};
use serde::{Deserialize, Serialize};

use super::{LearnerInputs, only};

/// Gives the [`TrainingFeatures`] of the one modality in `supply`.
#[derive(Serialize, Deserialize)]
pub struct RememberFeatures {
    pub supply: LearnerInputs,
}

impl Kind for RememberFeatures {
    const NAME: &'static str = "reference";
    const VERSION: u32 = 1;
}

impl RememberFeatures {
    pub(super) fn run(self, inputs: &[Bytes]) -> Result<Products, Failure> {
        let site_of = &self.supply.subjects.sites.codes;
        self.supply.with_sources(inputs, |sources| {
            Ok(only(encode(&TrainingFeatures::of(sources[0], site_of))))
        })
    }
}

/// Gives an [`orchestrator_model::Comparison`] of the one modality in `supply` with the reference,
/// which is the last input.
#[derive(Serialize, Deserialize)]
pub struct Compare {
    pub supply: LearnerInputs,
    /// The model was trained on these columns.
    pub columns: Vec<usize>,
    /// There is one for each site.
    pub corrections: Vec<Correction>,
    /// These are places among `columns`.
    pub accepted: BTreeSet<usize>,
}

impl Kind for Compare {
    const NAME: &'static str = "compare";
    const VERSION: u32 = 1;
}

impl Compare {
    pub(super) fn run(self, inputs: &[Bytes]) -> Result<Products, Failure> {
        let Self { supply, columns, corrections, accepted } = self;
        let reference: TrainingFeatures = decode(&inputs[inputs.len() - 1])?;
        supply.with_sources(inputs, |sources| {
            let (source, site_of) =
                (Picked { source: sources[0], columns }, &supply.subjects.sites.codes);
            Ok(only(encode(&reference.compare(&source, site_of, &corrections, &accepted))))
        })
    }
}
