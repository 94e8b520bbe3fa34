//! Steps fitted on one training set, giving a kernel or features that many fits share.

use bytes::Bytes;
use ndarray::{Array1, Array2};
use orchestrator_learn::gram::Gram;
use orchestrator_learn::linalg;
use orchestrator_learn::nested::{Form, Stage};
use orchestrator_learn::source::Source;
use orchestrator_learn::step::Step;
use orchestrator_learn::subjects::{Rows, Subjects};
use orchestrator_task::Failure;
use serde::{Deserialize, Serialize};

use crate::gather::Selection;
use crate::kind::Kind;

pub const STAGE: &str = "stage";

#[derive(Serialize, Deserialize)]
pub struct Prepare {
    pub origin: Origin,
    pub subjects: Subjects,
    pub steps: Vec<Step>,
    pub form: Form,
    pub rows: Rows,
    /// Empty unless the steps read them.
    pub labels: Vec<bool>,
}

impl Kind for Prepare {
    const NAME: &'static str = "prepare";
    const VERSION: u32 = 1;
}

impl Prepare {
    pub fn run(&self, inputs: &[Bytes]) -> Result<Bytes, Failure> {
        // A fusion's member may have nobody in a training set, and then fits nothing.
        if self.rows.train.is_empty() {
            return Ok(Bytes::new());
        }
        let source = self.origin.open(inputs)?;
        let stage =
            Stage::of(self.form, &self.steps, &*source, &self.subjects, &self.rows, &self.labels)
                .map_err(Failure::input)?;
        Ok(write_stage(&stage))
    }
}

/// Where a branch's features are.
#[derive(Clone, Serialize, Deserialize)]
pub enum Origin {
    Stored(Selection),
    /// Covariates, which are few enough to travel with the task.
    Given(Array2<f64>),
}

impl Origin {
    pub fn width(&self) -> usize {
        match self {
            Self::Stored(selection) => selection.width(),
            Self::Given(features) => features.width(),
        }
    }

    pub fn has_gaps(&self) -> bool {
        match self {
            Self::Stored(selection) => selection.has_gaps(),
            Self::Given(features) => features.has_gaps(),
        }
    }

    pub fn has_covariances(&self) -> bool {
        matches!(self, Self::Stored(selection) if selection.has_covariances())
    }

    pub fn open<'a>(&'a self, inputs: &'a [Bytes]) -> Result<Box<dyn Source + 'a>, Failure> {
        match self {
            Self::Stored(selection) => selection.open(inputs),
            Self::Given(features) => Ok(Box::new(features.clone())),
        }
    }
}

/// Little-endian doubles: the rows and the width; then the features by rows, or the kernel's
/// offset terms and lower triangle.
fn write_stage(stage: &Stage) -> Bytes {
    let mut bytes = Vec::new();
    let mut put = |values: &mut dyn ExactSizeIterator<Item = &f64>| {
        bytes.reserve(8 * values.len());
        values.for_each(|value| bytes.extend(value.to_le_bytes()));
    };
    match stage {
        Stage::Features(features) => {
            put(&mut [features.nrows() as f64, features.ncols() as f64].iter());
            put(&mut features.iter());
        }
        Stage::Gram(gram) => {
            put(&mut [gram.rows() as f64, gram.width as f64, gram.offset_square, gram.offset_sum]
                .iter());
            put(&mut gram.with_offset.iter());
            put(&mut gram.sums.iter());
            gram.products
                .rows()
                .into_iter()
                .enumerate()
                .for_each(|(row, products)| put(&mut products.iter().take(row + 1)));
        }
    }
    bytes.into()
}

pub fn read_stage(form: Form, bytes: &[u8]) -> Option<Stage> {
    let mut words = bytes.as_chunks::<8>().0;
    let mut take =
        |count: usize| Some(words.split_off(..count)?.iter().map(|word| f64::from_le_bytes(*word)));
    let [rows, width] = take(2)?.map(|count| count as usize).collect::<Vec<_>>()[..] else {
        return None;
    };
    if form == Form::Features {
        return Array2::from_shape_vec((rows, width), take(rows * width)?.collect())
            .ok()
            .map(Stage::Features);
    }
    let [offset_square, offset_sum] = take(2)?.collect::<Vec<_>>()[..] else { return None };
    let (with_offset, sums) = (Array1::from_iter(take(rows)?), Array1::from_iter(take(rows)?));
    let mut products = Array2::zeros((rows, rows));
    for (row, mut out) in products.rows_mut().into_iter().enumerate() {
        out.as_slice_mut()?
            .iter_mut()
            .zip(take(row + 1)?)
            .for_each(|(out, product)| *out = product);
    }
    linalg::mirror(&mut products);
    Some(Stage::Gram(Gram { products, with_offset, sums, offset_square, offset_sum, width }))
}
