//! Covariates as they are written in a model formula: `age`, `spline(age)`, `age^2` or `age:sex`.

mod parse;
mod product;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::fmt;

use itertools::Itertools;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};

pub(crate) use product::{CovariateValues, indicators, shares};
pub use product::{Expansion, Product};

use crate::subjects::Subjects;

/// A list of covariates, which is stored as the text that the workflow gave.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Vec<String>", into = "Vec<String>")]
pub struct Covariates {
    written: Vec<String>,
    terms: Vec<Term>,
    columns: Vec<String>,
}

/// The product of one or more factors.
#[derive(Clone, Debug, PartialEq)]
pub struct Term {
    pub factors: Vec<Factor>,
}

/// A cohort column, or a function of one.
#[derive(Clone, Debug, PartialEq)]
pub struct Factor {
    pub column: String,
    pub function: Function,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Function {
    /// The column's numbers as they are, or an indicator for each of its categories.
    Identity,
    Power(f64),
    Log,
    Spline(Knots),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Knots {
    /// The number of knots follows from the number of fitting subjects.
    Automatic,
    Count(usize),
    /// The values are in ascending order.
    At(Vec<f64>),
}

/// A value of a column for which a term is not defined.
#[derive(Debug, PartialEq)]
pub struct Undefined {
    /// The subject at fault, unless it is the whole column.
    pub row: Option<usize>,
    /// The cause and the remedy.
    pub cause: String,
}

impl Covariates {
    pub fn written(&self) -> &[String] {
        &self.written
    }

    /// The terms of the regression. `a*b` has become `a`, `b` and `a:b`.
    pub fn terms(&self) -> &[Term] {
        &self.terms
    }

    /// The cohort columns that the terms read, each once.
    pub fn columns(&self) -> &[String] {
        &self.columns
    }

    /// Returns whether any term is a spline.
    pub fn has_spline(&self) -> bool {
        self.terms.iter().any(Term::has_spline)
    }

    pub fn is_empty(&self) -> bool {
        self.written.is_empty()
    }

    /// What cannot be read, each as a cause and a remedy.
    pub fn problems(&self) -> impl Iterator<Item = String> {
        self.written.iter().filter_map(|text| parse::terms(text).err())
    }

    /// The first value among `subjects` for which some term is not defined.
    pub fn undefined(&self, subjects: &Subjects) -> Option<Undefined> {
        let mut factors = self.terms.iter().flat_map(|term| &term.factors);
        factors.find_map(|factor| product::undefined(factor, subjects))
    }
}

impl From<Vec<String>> for Covariates {
    /// Text that cannot be read gives no term, and [`Covariates::problems`] names it.
    fn from(written: Vec<String>) -> Self {
        let mut terms = Vec::new();
        for term in written.iter().flat_map(|text| parse::terms(text).unwrap_or_default()) {
            if !terms.contains(&term) {
                terms.push(term);
            }
        }
        let factors = terms.iter().flat_map(|term| &term.factors);
        let columns = factors.map(|factor| &factor.column).unique().cloned().collect();
        Self { written, terms, columns }
    }
}

impl From<Covariates> for Vec<String> {
    fn from(covariates: Covariates) -> Self {
        covariates.written
    }
}

impl JsonSchema for Covariates {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Covariates".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        Vec::<String>::json_schema(generator)
    }
}

impl Term {
    /// The column, if the term is nothing more than that.
    pub fn plain_column(&self) -> Option<&String> {
        match &self.factors[..] {
            [Factor { column, function: Function::Identity }] => Some(column),
            _ => None,
        }
    }

    pub fn has_spline(&self) -> bool {
        self.factors.iter().any(|factor| matches!(factor.function, Function::Spline(_)))
    }
}

impl Function {
    /// The value at `x`, unless this is a spline, which has several.
    pub fn of(&self, x: f64) -> Option<f64> {
        match self {
            Self::Identity => Some(x),
            Self::Power(exponent) => Some(x.powf(*exponent)),
            Self::Log => Some(x.ln()),
            Self::Spline(_) => None,
        }
    }
}

/// Reading this text again gives the same term.
impl fmt::Display for Term {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.factors.iter().format(":"))
    }
}

impl fmt::Display for Factor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let column = parse::quoted(&self.column);
        match &self.function {
            Function::Identity => write!(f, "{column}"),
            Function::Power(exponent) => write!(f, "{column}^{exponent}"),
            Function::Log => write!(f, "log({column})"),
            Function::Spline(Knots::Automatic) => write!(f, "spline({column})"),
            Function::Spline(Knots::Count(knots)) => {
                write!(f, "spline({column}, df = {})", knots - 1)
            }
            Function::Spline(Knots::At(knots)) => {
                write!(f, "spline({column}, knots = [{}])", knots.iter().format(", "))
            }
        }
    }
}
