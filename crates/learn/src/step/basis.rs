//! This module turns subjects' covariates into the terms of a regression.

use std::f64::consts::FRAC_1_SQRT_2;

use itertools::Itertools;
use ndarray::{Array1, Array2, Axis, concatenate};

use super::gaussian_process::Curve;
use crate::covariates::{CovariateValues, Covariates, Product, Term, indicators, shares};
use crate::stats::spline::{self, Placement, Spacing};
use crate::step::StepError;
use crate::subjects::Subjects;

/// Every term has mean zero over the subjects of the fit, and spans about one unit among them.
#[derive(Clone, Debug, PartialEq)]
pub struct CovariateBasis {
    pub covariates: Vec<(String, Coding)>,
    /// These are further terms, which are smooth functions of the others.
    pub curve: Option<Curve>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Coding {
    Number {
        mean: f64,
        factor: f64,
    },
    /// Each level has a term, and is listed with its share of the subjects. Any other level gets
    /// the mean effect.
    Levels(Vec<(String, f64)>),
    /// This is any term but a plain column.
    Product(Product),
}

impl CovariateBasis {
    /// `rows` is not empty.
    pub fn fit(
        covariates: &Covariates,
        subjects: &Subjects,
        rows: &[usize],
    ) -> Result<Self, StepError> {
        Self::with_knots(covariates, subjects, rows, Self::placement(covariates, rows.len()))
    }

    /// Returns the usual knots for the splines among these covariates, in a fit on so many people.
    pub(super) fn placement(covariates: &Covariates, people: usize) -> Placement {
        let splines = covariates.terms().iter().filter(|term| term.has_spline()).count();
        Placement { knots: spline::knots(people, splines), spacing: Spacing::Even }
    }

    pub(super) fn with_knots(
        covariates: &Covariates,
        subjects: &Subjects,
        rows: &[usize],
        placement: Placement,
    ) -> Result<Self, StepError> {
        let code = |term: &Term| {
            let Some(name) = term.plain_column() else {
                return Ok((
                    term.to_string(),
                    Coding::Product(Product::fit(term, subjects, rows, placement)?),
                ));
            };
            let coding = match CovariateValues::of(subjects, name)? {
                CovariateValues::Numbers(values) => {
                    let values = rows.iter().map(|&row| values[row]);
                    let (low, high) = values.clone().minmax().into_option().unwrap_or_default();
                    let factor = if high > low { (high - low).recip() } else { 0.0 };
                    Coding::Number { mean: values.sum::<f64>() / rows.len() as f64, factor }
                }
                CovariateValues::Categories(categories) => Coding::Levels(shares(categories, rows)),
            };
            Ok((name.clone(), coding))
        };
        Ok(Self {
            covariates: covariates.terms().iter().map(code).collect::<Result<_, StepError>>()?,
            curve: None,
        })
    }

    /// Returns the number of terms.
    pub fn size(&self) -> usize {
        self.linear_size() + self.curve.as_ref().map_or(0, Curve::size)
    }

    fn linear_size(&self) -> usize {
        let size = |(_, coding): &(String, Coding)| match coding {
            Coding::Number { .. } => 1,
            Coding::Levels(levels) => levels.len(),
            Coding::Product(product) => product.size(),
        };
        self.covariates.iter().map(size).sum()
    }

    /// Returns the matrix of terms × `rows`.
    pub fn terms(&self, subjects: &Subjects, rows: &[usize]) -> Result<Array2<f64>, StepError> {
        let mut entries = Vec::with_capacity(self.linear_size() * rows.len());
        for (name, coding) in &self.covariates {
            match coding {
                Coding::Number { mean, factor } => {
                    let values = CovariateValues::numbers(subjects, name)?;
                    entries.extend(rows.iter().map(|&row| (values[row] - mean) * factor));
                }
                Coding::Levels(levels) => {
                    let own =
                        indicators(levels, CovariateValues::categories(subjects, name)?, rows);
                    for (indicator, (_, share)) in own.rows().into_iter().zip(levels) {
                        // Two levels stand one unit apart, as they would if coded 0 and 1.
                        entries.extend(indicator.iter().map(|own| (own - share) * FRAC_1_SQRT_2));
                    }
                }
                Coding::Product(product) => entries.extend(product.columns(subjects, rows)?),
            }
        }
        let linear = Array2::from_shape_vec((self.linear_size(), rows.len()), entries)
            .expect("one entry for each term and subject");
        Ok(match &self.curve {
            Some(curve) => concatenate![Axis(0), linear, curve.terms(linear.view())],
            None => linear,
        })
    }
}

/// Subtracts from every term its mean over each group of columns.
pub(super) fn centre(terms: &mut Array2<f64>, groups: &[Vec<usize>]) {
    for mut term in terms.rows_mut() {
        if matches!(groups, [everyone] if everyone.len() == term.len()) {
            term -= term.sum() / term.len() as f64;
            continue;
        }
        for group in groups {
            let mean = group.iter().map(|&i| term[i]).sum::<f64>() / group.len() as f64;
            group.iter().for_each(|&i| term[i] -= mean);
        }
    }
}

/// Returns `terms` below a row that holds `value`.
pub(super) fn with_constant(value: f64, terms: &Array2<f64>) -> Array2<f64> {
    let constant = Array1::from_elem(terms.ncols(), value).insert_axis(Axis(0));
    concatenate![Axis(0), constant, *terms]
}
