//! The `joint-fit` task makes the permuted fits of several learners that need the same kernels.
//!
//! Where each permutation has splits of its own, its kernels are too many to store. A model and the
//! fusions that contain it would each compute them, so they share one task instead.

use bytes::Bytes;
use orchestrator_task::kind::Kind;
use orchestrator_task::{Failure, Products};
use serde::{Deserialize, Serialize};

use super::fit::{Fit, SharedKernels};
use super::folds::{FOLDS, FoldBlocks};

/// The fits have the same subjects, splits, labellings and inputs.
#[derive(Serialize, Deserialize)]
pub struct JointFit {
    pub fits: Vec<Fit>,
}

impl Kind for JointFit {
    const NAME: &'static str = "joint-fit";
    const VERSION: u32 = 2;

    fn version() -> u32 {
        Self::VERSION + Fit::VERSION
    }
}

impl JointFit {
    /// Returns the name of the output that holds the folds of one of the fits.
    pub fn output(fit: usize) -> String {
        format!("{FOLDS}-{fit}")
    }

    pub fn run(&self, inputs: &[Bytes]) -> Result<Products, Failure> {
        let Some(Fit { labellings, shard, .. }) = self.fits.first() else {
            return Ok(Products::new());
        };
        let mut folds = vec![Vec::new(); self.fits.len()];
        for number in labellings.numbers() {
            let kernels = SharedKernels::default();
            for (fit, folds) in self.fits.iter().zip(&mut folds) {
                folds.extend(fit.folds(inputs, number..number + 1, &kernels)?);
            }
        }
        let (first, split) = (labellings.numbers().start, shard.outer.start);
        let blocks = folds.iter().map(|folds| FoldBlocks::write(first, split, folds));
        Ok((0..).map(Self::output).zip(blocks).collect())
    }
}
