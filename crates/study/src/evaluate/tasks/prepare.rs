//! The `prepare` task fits steps on one training set, and gives a kernel or features that many fits
//! share.

use bytes::Bytes;
use ndarray::Array2;
use orchestrator_features::Selection;
use orchestrator_learn::cv::{InputForm, Prepared};
use orchestrator_learn::source::Source;
use orchestrator_learn::step::Step;
use orchestrator_learn::subjects::{Rows, Subjects};
use orchestrator_learn::target::Label;
use orchestrator_task::Failure;
use orchestrator_task::kind::Kind;
use serde::{Deserialize, Serialize};

use super::prepared::write_prepared;

pub const PREPARED: &str = "stage";

#[derive(Serialize, Deserialize)]
pub struct Prepare {
    pub origin: Origin,
    pub subjects: Subjects,
    pub steps: Vec<Step>,
    pub form: InputForm,
    pub rows: Rows,
    /// These are empty unless the steps read them.
    pub labels: Vec<Label>,
}

impl Kind for Prepare {
    const NAME: &'static str = "prepare";
    const VERSION: u32 = 7;
}

impl Prepare {
    pub fn run(&self, inputs: &[Bytes]) -> Result<Bytes, Failure> {
        // A fusion's member may have nobody in a training set, and then fits nothing.
        if self.rows.train.is_empty() {
            return Ok(Bytes::new());
        }
        let source = self.origin.open(inputs)?;
        let prepared = Prepared::of(
            self.form,
            &self.steps,
            &*source,
            &self.subjects,
            &self.rows,
            &self.labels,
        )
        .map_err(Failure::input)?;
        Ok(write_prepared(&prepared))
    }
}

/// This says where a branch's features are.
#[derive(Clone, Serialize, Deserialize)]
pub enum Origin {
    Stored(Selection),
    /// The features are covariates, which are few enough to travel with the task.
    Given(Array2<f64>),
}

impl Origin {
    pub fn open<'a>(&'a self, inputs: &'a [Bytes]) -> Result<Box<dyn Source + 'a>, Failure> {
        match self {
            Self::Stored(selection) => selection.open(inputs),
            Self::Given(features) => Ok(Box::new(features.clone())),
        }
    }
}
