//! Says which release's defaults an extraction follows.

use serde::{Deserialize, Serialize};

/// A saved model needs its features computed as they were when it was trained.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Rules {
    /// These are the defaults of models in format 1. Every zero and every volume that is not steady
    /// is used, a mask is every voxel that is not 0, and regions stand in the order of a file's
    /// columns.
    Version1,
    #[default]
    Current,
}
