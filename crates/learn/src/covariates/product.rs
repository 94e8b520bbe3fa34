//! The columns of a design matrix that a term stands for.
//!
//! A factor gives one column if it is a number, and several if it is a spline or has categories.
//! A term's columns are the products of one column from each of its factors.

use itertools::{Itertools, iproduct};
use ndarray::{Array1, Array2, Axis, aview1, s};

use super::{Factor, Function, Knots, Term, Undefined};
use crate::error::StepError;
use crate::stats::spline::{Placement, Spline};
use crate::subjects::SITE;
use crate::subjects::{Categories, Covariate, Subjects};

/// Solving for more columns than this in every fold would take hours, and is surely a mistake.
const MOST_COLUMNS: usize = 1000;

/// A term with the knots and categories of its fitting subjects.
#[derive(Clone, Debug, PartialEq)]
pub struct Product {
    pub factors: Vec<(String, Expansion)>,
    /// These give each column mean 0 and range 1 among the fitting subjects.
    pub means: Vec<f64>,
    pub scales: Vec<f64>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Expansion {
    Power(f64),
    Log,
    Spline(Spline),
    /// Each category comes with its share of the fitting subjects.
    Levels(Vec<(String, f64)>),
}

/// A cohort column's values for every subject.
pub(crate) enum CovariateValues<'a> {
    Numbers(&'a [f64]),
    Categories(&'a Categories),
}

impl<'a> CovariateValues<'a> {
    pub fn of(subjects: &'a Subjects, name: &str) -> Result<Self, StepError> {
        match subjects.covariates.get(name) {
            _ if name == SITE => Ok(Self::Categories(&subjects.sites)),
            Some(Covariate::Numeric(values)) => Ok(Self::Numbers(values)),
            Some(Covariate::Categorical(categories)) => Ok(Self::Categories(categories)),
            None => {
                Err(StepError(format!("a step needs the covariate `{name}`; add it to the cohort")))
            }
        }
    }

    /// The values of a column that held numbers in training.
    pub fn numbers(subjects: &'a Subjects, name: &str) -> Result<&'a [f64], StepError> {
        let Self::Numbers(values) = Self::of(subjects, name)? else {
            return Err(changed(name, "numbers", "text"));
        };
        Ok(values)
    }

    /// The values of a column that held categories in training.
    pub fn categories(subjects: &'a Subjects, name: &str) -> Result<&'a Categories, StepError> {
        let Self::Categories(categories) = Self::of(subjects, name)? else {
            return Err(changed(name, "categories", "numbers"));
        };
        Ok(categories)
    }
}

impl Product {
    /// `rows` is not empty. A spline that does not say otherwise has its knots by `placement`.
    pub(crate) fn fit(
        term: &Term,
        subjects: &Subjects,
        rows: &[usize],
        placement: Placement,
    ) -> Result<Self, StepError> {
        let expansion = |factor: &Factor| {
            let expansion = match (&factor.function, CovariateValues::of(subjects, &factor.column)?)
            {
                (Function::Identity, CovariateValues::Categories(own)) => {
                    Expansion::Levels(shares(own, rows))
                }
                (_, CovariateValues::Categories(_)) => {
                    return Err(StepError(needs_numbers(factor)));
                }
                (Function::Identity, _) => Expansion::Power(1.0),
                (Function::Power(exponent), _) => Expansion::Power(*exponent),
                (Function::Log, _) => Expansion::Log,
                (Function::Spline(knots), CovariateValues::Numbers(values)) => {
                    let values = rows.iter().map(|&row| values[row]);
                    Expansion::Spline(match *knots {
                        Knots::Automatic => Spline::fit(values, placement),
                        Knots::Count(knots) => {
                            Spline::fit(values, Placement { knots, ..placement })
                        }
                        Knots::At(ref knots) => Spline { knots: knots.clone() },
                    })
                }
            };
            Ok((factor.column.clone(), expansion))
        };
        let factors: Vec<_> = term.factors.iter().map(expansion).try_collect()?;
        let size: usize = factors.iter().map(|(_, expansion)| expansion.size()).product();
        if size > MOST_COLUMNS {
            return Err(StepError(format!(
                "the covariate \"{term}\" stands for {size} columns, over the limit of {MOST_COLUMNS}; use factors with fewer categories"
            )));
        }
        let raw = raw_columns(&factors, subjects, rows)?;
        let scales = raw.map_axis(Axis(1), |values| {
            let (low, high) = values.iter().copied().minmax().into_option().unwrap_or_default();
            // A spline's column can be constant but for rounding, which must not be scaled up.
            let floor = 1e-12 * if term.has_spline() { high.abs().max(1.0) } else { high.abs() };
            if high - low > floor { (high - low).recip() } else { 0.0 }
        });
        let means = raw.sum_axis(Axis(1)) / rows.len() as f64;
        Ok(Self { factors, means: means.to_vec(), scales: scales.to_vec() })
    }

    pub(crate) fn size(&self) -> usize {
        self.means.len()
    }

    /// Columns × `rows`.
    pub(crate) fn columns(
        &self,
        subjects: &Subjects,
        rows: &[usize],
    ) -> Result<Array2<f64>, StepError> {
        let [means, scales] =
            [&self.means, &self.scales].map(|all| aview1(all).insert_axis(Axis(1)));
        Ok((raw_columns(&self.factors, subjects, rows)? - means) * scales)
    }
}

fn raw_columns(
    factors: &[(String, Expansion)],
    subjects: &Subjects,
    rows: &[usize],
) -> Result<Array2<f64>, StepError> {
    let mut product = Array2::ones((1, rows.len()));
    for (column, expansion) in factors {
        let own = expansion.columns(column, subjects, rows)?;
        let mut wider = Array2::zeros((product.nrows() * own.nrows(), rows.len()));
        for (mut out, (a, b)) in
            wider.outer_iter_mut().zip(iproduct!(0..product.nrows(), 0..own.nrows()))
        {
            out.assign(&(&product.row(a) * &own.row(b)));
        }
        product = wider;
    }
    // A spline's columns sum to 1, which the intercept holds already. In a product they all stay,
    // so that `spline(age):sex` gives each sex a whole curve of its own.
    Ok(if let [(_, Expansion::Spline(_))] = factors {
        product.slice_move(s![1.., ..])
    } else {
        product
    })
}

impl Expansion {
    fn size(&self) -> usize {
        match self {
            Self::Power(_) | Self::Log => 1,
            Self::Spline(spline) => spline.size(),
            Self::Levels(levels) => levels.len(),
        }
    }

    fn columns(
        &self,
        name: &str,
        subjects: &Subjects,
        rows: &[usize],
    ) -> Result<Array2<f64>, StepError> {
        let values =
            || CovariateValues::numbers(subjects, name).map(|all| rows.iter().map(|&row| all[row]));
        let function = match self {
            Self::Levels(levels) => {
                return Ok(indicators(levels, CovariateValues::categories(subjects, name)?, rows));
            }
            Self::Spline(spline) => return Ok(spline.columns(&values()?.collect_vec())),
            Self::Power(exponent) => Function::Power(*exponent),
            Self::Log => Function::Log,
        };
        let factor = Factor { column: name.to_owned(), function };
        let of = |x: f64| value(&factor, x).ok_or_else(|| StepError(not_defined(&factor, x)));
        Ok(values()?.map(of).collect::<Result<Array1<f64>, _>>()?.insert_axis(Axis(0)))
    }
}

/// The categories that `rows` have, in order, each with its share of them.
pub(crate) fn shares(categories: &Categories, rows: &[usize]) -> Vec<(String, f64)> {
    let mut counts = vec![0.0; categories.names.len()];
    rows.iter().for_each(|&row| counts[categories.codes[row]] += 1.0);
    let levels = categories.names.iter().zip(counts).filter(|(_, count)| *count > 0.0);
    levels.map(|(name, count)| (name.clone(), count / rows.len() as f64)).collect()
}

/// Levels × `rows`, with 1 at each subject's own level. A subject of any other category has the
/// levels' shares, and so gets their mean effect.
pub(crate) fn indicators(
    levels: &[(String, f64)],
    categories: &Categories,
    rows: &[usize],
) -> Array2<f64> {
    let find = |name| levels.binary_search_by(|level| level.0.cmp(name)).ok();
    let found = categories.names.iter().map(find).collect_vec();
    Array2::from_shape_fn((levels.len(), rows.len()), |(level, at)| {
        found[categories.codes[rows[at]]].map_or(levels[level].1, |own| f64::from(own == level))
    })
}

pub(super) fn undefined(factor: &Factor, subjects: &Subjects) -> Option<Undefined> {
    match (&factor.function, CovariateValues::of(subjects, &factor.column).ok()?) {
        (Function::Identity, _) | (Function::Spline(_), CovariateValues::Numbers(_)) => None,
        (_, CovariateValues::Categories(_)) => {
            Some(Undefined { row: None, cause: needs_numbers(factor) })
        }
        (_, CovariateValues::Numbers(values)) => {
            let row = values.iter().position(|&x| value(factor, x).is_none())?;
            Some(Undefined { row: Some(row), cause: not_defined(factor, values[row]) })
        }
    }
}

/// The bound keeps a product of three such values finite.
fn value(factor: &Factor, x: f64) -> Option<f64> {
    factor.function.of(x).filter(|value| value.abs() < 1e100)
}

fn not_defined(factor: &Factor, x: f64) -> String {
    format!(
        "\"{factor}\" has no value where `{}` is {x}; correct the cell, declare its code as `missing`, or leave such subjects out with `where`",
        factor.column
    )
}

fn needs_numbers(factor: &Factor) -> String {
    format!(
        "\"{factor}\" needs numbers, but `{}` holds categories; name the column alone",
        factor.column
    )
}

fn changed(name: &str, then: &str, now: &str) -> StepError {
    StepError(format!(
        "the covariate `{name}` held {then} when the model was trained, but holds {now} here; \
         write it as the training cohort did, or translate it with `recode`"
    ))
}
