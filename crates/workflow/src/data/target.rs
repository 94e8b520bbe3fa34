//! The `[target.NAME]` block.

use orchestrator_learn::target::Target;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Conditions, Text};
use crate::cohort::{Cell, Subject};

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

    /// Returns the subject's number, or the place of their class, whether they train or not.
    pub fn observed(&self, subject: &Subject) -> Option<f64> {
        let cell = subject.cell(&self.column)?;
        let Some(classes) = &self.classes else { return cell.number() };
        let text = cell.text();
        Some(classes.iter().position(|class| class.matches(&text, text.parse().ok()))? as f64)
    }

    /// Returns the subject's response, if they are trained and tested on.
    pub fn response(&self, subject: &Subject) -> Option<f64> {
        let is_met = |(column, condition): (&String, &super::Condition)| {
            let text = subject.cell(column).as_ref().map(Cell::text);
            text.is_some_and(|text| condition.failure(&text, text.parse().ok()).is_none())
        };
        self.observed(subject).filter(|_| self.among.iter().all(is_met))
    }

    /// Tells whether `where` names a column of categories.
    pub fn has_groups(&self) -> bool {
        self.among.values().any(|condition| !condition.needs_numbers())
    }

    /// Returns the subject's values in the columns of `where` that hold categories. They name the
    /// groups whose gaps are compared.
    pub fn group(&self, subject: &Subject) -> Option<String> {
        let columns = self.among.iter().filter(|(_, condition)| !condition.needs_numbers());
        let values = columns.map(|(column, _)| Some(subject.cell(column)?.text()));
        Some(values.collect::<Option<Vec<_>>>()?.join(", ")).filter(|name| !name.is_empty())
    }
}
