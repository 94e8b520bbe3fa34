//! Makes the cells that the screen found missing, in one part of a site's matrix.

use bytes::Bytes;
use orchestrator_task::{Failure, Products, Task};
use serde::{Deserialize, Serialize};

use super::Access;
use crate::part::{Shape, narrow};
use orchestrator_task::kind::Kind;

/// The input is the part, and the output `values` has its shape.
#[derive(Serialize, Deserialize)]
pub struct Blank {
    pub shape: Shape,
    /// Each cell is given by its row and its column.
    pub cells: Vec<(usize, usize)>,
}

impl Kind for Blank {
    const NAME: &'static str = "blank";
    const VERSION: u32 = 1;
}

pub fn execute(task: &Task, inputs: &[Bytes], _: &Access) -> Result<Products, Failure> {
    let Blank { shape, cells } = Blank::of(task)?;
    let mut bytes = inputs.first().map(|part| part.to_vec()).unwrap_or_default();
    let mut missing = Vec::new();
    narrow(&[f64::NAN], shape.double, &mut missing);
    for (row, column) in cells {
        let index = row.saturating_mul(shape.width).saturating_add(column);
        let cell = bytes.chunks_exact_mut(missing.len()).nth(index);
        cell.ok_or_else(|| Failure::system("a screened cell lies outside its matrix"))?
            .copy_from_slice(&missing);
    }
    Ok([("values".to_owned(), bytes.into())].into())
}
