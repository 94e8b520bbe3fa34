//! An `[evaluation.NAME]` block.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Evaluation {
    pub scheme: String,
    pub folds: Option<usize>,
    pub contrast: Option<String>,
}
