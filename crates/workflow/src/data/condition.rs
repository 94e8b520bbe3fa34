//! The conditions of a `where`, and the values that a workflow compares cells with.

use std::borrow::Cow;

use indexmap::IndexMap;
use itertools::Itertools;
use orchestrator_tables::casefold_code;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use crate::list::List;

/// A value that a cell may hold. It can be written with or without quotes.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(transparent)]
pub struct Text(pub String);

impl Text {
    /// Tells whether a cell holds this value. Case and spaces are ignored, and numbers are compared
    /// as numbers, so `1` matches `1.0`.
    pub fn matches(&self, text: &str, number: Option<f64>) -> bool {
        casefold_code(&self.0) == casefold_code(text)
            || number.is_some_and(|number| self.0.parse() == Ok(number))
    }
}

impl AsRef<str> for Text {
    fn as_ref(&self) -> &str {
        &self.0
    }
}

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::String(text) => Ok(Self(text)),
            scalar @ (Value::Number(_) | Value::Bool(_)) => Ok(Self(scalar.to_string())),
            _ => Err(D::Error::custom("expected a text or a number")),
        }
    }
}

impl JsonSchema for Text {
    fn schema_name() -> Cow<'static, str> {
        "Text".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": ["string", "number", "boolean"] })
    }
}

/// Maps each column to its condition. A row must meet them all, and a missing cell meets none.
pub type Conditions = IndexMap<String, Condition>;

/// A value, a list of values, or bounds.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(untagged)]
pub enum Condition {
    OneOf(List<Text>),
    Bounds(Bounds),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Bounds {
    /// The least value that passes.
    pub min: Option<f64>,
    /// The greatest value that passes.
    pub max: Option<f64>,
    /// Values that do not pass.
    #[serde(default)]
    pub not: List<Text>,
}

impl Condition {
    pub fn needs_numbers(&self) -> bool {
        matches!(self, Self::Bounds(bounds) if bounds.min.or(bounds.max).is_some())
    }

    /// Says in words why a cell fails, as in "is above 0.2". Returns `None` if the cell passes.
    pub fn failure(&self, text: &str, number: Option<f64>) -> Option<String> {
        let matches = |value: &&Text| value.matches(text, number);
        match self {
            Self::OneOf(values) => values
                .iter()
                .find(matches)
                .is_none()
                .then(|| format!("is not {}", values.iter().map(|value| &value.0).join(" or "))),
            Self::Bounds(Bounds { min, max, not }) => {
                let below = min.filter(|&min| number.is_none_or(|number| number < min));
                let above = max.filter(|&max| number.is_none_or(|number| number > max));
                below
                    .map(|min| format!("is below {min}"))
                    .or(above.map(|max| format!("is above {max}")))
                    .or(not.iter().find(matches).map(|value| format!("is {}", value.0)))
            }
        }
    }
}

// This is written by hand, because a derived untagged enum would hide why a value is wrong.
impl<'de> Deserialize<'de> for Condition {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let raw = Value::deserialize(deserializer)?;
        if !raw.is_object() {
            return List::deserialize(raw).map(Self::OneOf).map_err(D::Error::custom);
        }
        match Bounds::deserialize(raw).map_err(D::Error::custom)? {
            Bounds { min: Some(min), max: Some(max), .. } if min > max => {
                Err(D::Error::custom(format!("`min` is {min}, above `max`, which is {max}")))
            }
            bounds => Ok(Self::Bounds(bounds)),
        }
    }
}
