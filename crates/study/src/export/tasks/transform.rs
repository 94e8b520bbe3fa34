//! The task that gives features as a list of steps leaves them.

use bytes::Bytes;
use itertools::Itertools;
use ndarray::Array1;
use orchestrator_features::Selection;
use orchestrator_learn::pipeline::{self, TrainedSteps, Wanted};
use orchestrator_learn::step::Step;
use orchestrator_learn::subjects::{Rows, Subjects};
use orchestrator_learn::target::Label;
use orchestrator_task::kind::{Kind, encode};
use orchestrator_task::{Failure, Products};
use serde::{Deserialize, Serialize};

use super::RESULT;

/// This output holds a row of little-endian numbers for each subject, in the selection's order.
pub const VALUES: &str = "values";

/// Gives [`VALUES`], and their [`OutputFeatures`] as its result.
#[derive(Serialize, Deserialize)]
pub struct TransformFeatures {
    pub selection: Selection,
    pub subjects: Subjects,
    pub steps: Vec<Step>,
    pub rows: Rows,
    /// These belong to `rows.train`, and are empty unless the steps read them.
    pub labels: Vec<Label>,
    /// Whether the values are written as doubles, and not as singles.
    pub double: bool,
}

/// This says what the features are after the steps.
#[derive(Serialize, Deserialize)]
pub enum OutputFeatures {
    /// These columns of the selection are left.
    Kept(Vec<usize>),
    /// There are so many principal components.
    Components(usize),
}

impl Kind for TransformFeatures {
    const NAME: &'static str = "transform";
    const VERSION: u32 = 1;
}

impl TransformFeatures {
    pub fn run(self, inputs: &[Bytes]) -> Result<Products, Failure> {
        let Self { selection, subjects, steps, rows, labels, double } = self;
        let source = selection.open(inputs)?;
        let values = pipeline::features(&steps, &*source, &subjects, &rows, &labels)
            .map_err(Failure::input)?;
        let width = values.ncols();
        let features = if steps.iter().any(|step| step.is_used() && matches!(step, Step::Pca(_))) {
            OutputFeatures::Components(width)
        } else if width == source.width() {
            OutputFeatures::Kept((0..width).collect())
        } else {
            let trained = TrainedSteps::fit(
                &steps,
                &*source,
                &subjects,
                &rows.train,
                &labels,
                Wanted::default(),
            );
            let places = trained.map_err(Failure::input)?.place(Array1::ones(width).view());
            OutputFeatures::Kept(
                places.iter().flatten().positions(|&is_kept| is_kept != 0.0).collect(),
            )
        };
        let (all, mut bytes) =
            (rows.all(), Vec::with_capacity(values.len() * if double { 8 } else { 4 }));
        for place in (0..all.len()).sorted_by_key(|&place| all[place]) {
            for &value in values.row(place) {
                match double {
                    true => bytes.extend(value.to_le_bytes()),
                    false => bytes.extend((value as f32).to_le_bytes()),
                }
            }
        }
        Ok([(RESULT.to_owned(), encode(&features)), (VALUES.to_owned(), bytes.into())].into())
    }
}
