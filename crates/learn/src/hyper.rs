//! This module holds hyperparameters, each of which is a value, a grid of values, or a range.

use std::borrow::Cow;
use std::fmt::Display;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer, Serialize};

/// This is a setting that the inner loop may choose.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Hyper<T> {
    Fixed(T),
    /// A grid is never empty. Ties go to the earliest entry.
    Grid(Vec<T>),
    /// A Bayesian search tries values between these positive bounds, on a logarithmic scale.
    Range {
        min: f64,
        max: f64,
    },
}

impl<T> Hyper<T> {
    /// Returns the value of a setting that a search has fixed.
    ///
    /// # Panics
    /// If it is still open: fit only what [`grid`] or a search returned.
    pub fn get(&self) -> &T {
        match self {
            Self::Fixed(value) => value,
            _ => panic!("a hyperparameter was read before the search fixed it"),
        }
    }

    /// Returns the values that are listed, of which a range has none.
    pub fn values(&self) -> &[T] {
        match self {
            Self::Fixed(value) => std::slice::from_ref(value),
            Self::Grid(values) => values,
            Self::Range { .. } => &[],
        }
    }
}

impl<T: Default> Default for Hyper<T> {
    fn default() -> Self {
        Self::Fixed(T::default())
    }
}

/// A hyperparameter can hold a value of this kind.
pub trait Value: Clone + Display {
    /// Returns the value nearest to a point of a range, for the types that are numbers.
    fn from_number(_number: f64) -> Option<Self> {
        None
    }
}

impl Value for bool {}

impl Value for f64 {
    fn from_number(number: f64) -> Option<Self> {
        Some(number)
    }
}

impl Value for usize {
    fn from_number(number: f64) -> Option<Self> {
        Some(number.round() as usize)
    }
}

/// This is one hyperparameter, whatever its type.
pub trait Axis {
    fn extent(&self) -> Extent;
    /// Fixes a grid at its `index`th entry.
    fn pick(&mut self, index: usize);
    /// Fixes a grid or a range at `position`, from 0 to 1.
    fn place(&mut self, position: f64);
    /// Returns the value as users read it, once fixed.
    fn text(&self) -> Option<String>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    Fixed,
    Grid(usize),
    Range,
}

impl<T: Value> Axis for Hyper<T> {
    fn extent(&self) -> Extent {
        match self {
            Self::Fixed(_) => Extent::Fixed,
            Self::Grid(values) => Extent::Grid(values.len()),
            Self::Range { .. } => Extent::Range,
        }
    }

    fn pick(&mut self, index: usize) {
        *self = Self::Fixed(self.values()[index].clone());
    }

    fn place(&mut self, position: f64) {
        if let Self::Range { min, max } = *self {
            let value = T::from_number(min * (max / min).powf(position));
            *self = Self::Fixed(value.expect("a range is only parsed for numbers"));
        } else {
            let entries = self.values().len();
            self.pick(((position * entries as f64) as usize).min(entries - 1));
        }
    }

    fn text(&self) -> Option<String> {
        matches!(self, Self::Fixed(_)).then(|| self.get().to_string())
    }
}

/// This is a step, learner or fusion rule, with its hyperparameters.
pub trait Tunable: Clone {
    /// Visits every hyperparameter that can matter, under its key in the workflow. One that
    /// decides whether others matter (an SVM's kernel, for gamma) comes before them, and the one
    /// that is cheapest to vary (an SVM's C) comes last.
    fn axes(&mut self, visit: &mut dyn FnMut(&'static str, &mut dyn Axis));
}

/// Returns every combination of the grids in `open`, with later hyperparameters varying fastest.
/// Ranges stay open.
pub fn grid<T: Tunable>(open: &T) -> Vec<T> {
    let mut points = Vec::new();
    for index in 0.. {
        let mut point = open.clone();
        let mut entries = None;
        point.axes(&mut |_, axis| {
            if let (None, Extent::Grid(count)) = (entries, axis.extent()) {
                entries = Some(count);
                axis.pick(index);
            }
        });
        let Some(entries) = entries else { return vec![point] };
        points.extend(grid(&point));
        if index + 1 == entries {
            break;
        }
    }
    points
}

// By hand, since a derived untagged enum would hide why a value is wrong.
impl<'de, T: Value + DeserializeOwned> Deserialize<'de> for Hyper<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Bounds {
            min: f64,
            max: f64,
        }

        let raw = serde_json::Value::deserialize(deserializer)?;
        if raw.is_array() {
            let values = Vec::deserialize(raw).map_err(D::Error::custom)?;
            if values.is_empty() {
                return Err(D::Error::custom("a grid needs at least one value"));
            }
            Ok(Self::Grid(values))
        } else if raw.get("min").or(raw.get("max")).is_some() {
            let Bounds { min, max } = Bounds::deserialize(raw).map_err(D::Error::custom)?;
            if T::from_number(min).is_none() {
                return Err(D::Error::custom("only numbers have a range; list the values instead"));
            }
            if !(0.0 < min && min < max) {
                return Err(D::Error::custom(format!(
                    "a range needs 0 < min < max, but min is {min} and max is {max}"
                )));
            }
            Ok(Self::Range { min, max })
        } else {
            T::deserialize(raw).map(Self::Fixed).map_err(D::Error::custom)
        }
    }
}

impl<T: JsonSchema> JsonSchema for Hyper<T> {
    fn schema_name() -> Cow<'static, str> {
        format!("Hyper_{}", T::schema_name()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let value = generator.subschema_for::<T>();
        let bound = json_schema!({ "type": "number", "exclusiveMinimum": 0 });
        json_schema!({ "anyOf": [
            value,
            { "type": "array", "items": value, "minItems": 1 },
            { "type": "object", "properties": { "min": bound, "max": bound },
              "required": ["min", "max"], "additionalProperties": false },
        ]})
    }
}
