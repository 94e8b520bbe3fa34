//! The `[target.NAME]` block.

use orchestrator_learn::target::Target;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Conditions, Text};

/// A number to predict, or several classes to tell apart.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TargetBlock {
    /// The cohort column that is predicted.
    pub column: String,
    /// The values of the column that are told apart, with the controls first. Without them, the
    /// column is a number.
    pub classes: Option<Vec<Text>>,
    /// Only subjects who meet every condition are trained and tested on. The others are scored.
    #[serde(default, rename = "where")]
    pub among: Conditions,
}

impl TargetBlock {
    pub fn target(&self) -> Target {
        self.classes.as_ref().map_or(Target::Number, |classes| Target::Classes(classes.len()))
    }

    /// Returns the names of the classes, of which a number has none.
    pub fn class_names(&self) -> &[Text] {
        self.classes.as_deref().unwrap_or_default()
    }

    /// Tells whether `where` names a column of categories.
    pub fn has_groups(&self) -> bool {
        self.among.values().any(|condition| !condition.needs_numbers())
    }
}
