//! A `[model.NAME]` block.

use orchestrator_learn::learner::Learner;
use orchestrator_learn::step::Step;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::List;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Model {
    #[serde(default)]
    pub modality: List<String>,
    #[serde(default)]
    pub steps: Vec<Step>,
    #[serde(default)]
    pub learner: List<Learner>,
    pub threshold: Option<String>,
}
