//! The `[outputs]` block.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Outputs {}

impl Outputs {
    /// The cohort columns that this block reads.
    pub fn columns(&self) -> Vec<&str> {
        Vec::new()
    }
}
