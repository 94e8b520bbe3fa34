//! This module turns subjects' covariates into the terms of a regression.

use std::f64::consts::FRAC_1_SQRT_2;

use itertools::Itertools;
use ndarray::{Array1, Array2, Axis, concatenate};

use super::SITE;
use super::gaussian_process::Curve;
use crate::step::StepError;
use crate::subjects::{Categories, Covariate, Subjects};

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
}

enum CovariateValues<'a> {
    Numbers(&'a [f64]),
    Categories(&'a Categories),
}

impl CovariateBasis {
    /// `rows` is not empty.
    pub fn fit(names: &[String], subjects: &Subjects, rows: &[usize]) -> Result<Self, StepError> {
        let count = rows.len() as f64;
        let mut covariates = Vec::with_capacity(names.len());
        for name in names {
            let coding = match column(subjects, name)? {
                CovariateValues::Numbers(values) => {
                    let values = rows.iter().map(|&row| values[row]);
                    let (low, high) = values.clone().minmax().into_option().unwrap_or_default();
                    let factor = if high > low { (high - low).recip() } else { 0.0 };
                    Coding::Number { mean: values.sum::<f64>() / count, factor }
                }
                CovariateValues::Categories(categories) => {
                    let mut shares = vec![0.0; categories.names.len()];
                    rows.iter().for_each(|&row| shares[categories.codes[row]] += 1.0);
                    let levels = categories.names.iter().zip(shares).filter(|level| level.1 > 0.0);
                    Coding::Levels(levels.map(|(name, n)| (name.clone(), n / count)).collect())
                }
            };
            covariates.push((name.clone(), coding));
        }
        Ok(Self { covariates, curve: None })
    }

    /// Returns the number of terms.
    pub fn size(&self) -> usize {
        self.linear_size() + self.curve.as_ref().map_or(0, Curve::size)
    }

    fn linear_size(&self) -> usize {
        let size = |(_, coding): &(String, Coding)| match coding {
            Coding::Number { .. } => 1,
            Coding::Levels(levels) => levels.len(),
        };
        self.covariates.iter().map(size).sum()
    }

    /// Returns the matrix of terms × `rows`.
    pub fn terms(&self, subjects: &Subjects, rows: &[usize]) -> Result<Array2<f64>, StepError> {
        let mut entries = Vec::with_capacity(self.linear_size() * rows.len());
        for (name, coding) in &self.covariates {
            match (coding, column(subjects, name)?) {
                (Coding::Number { mean, factor }, CovariateValues::Numbers(values)) => {
                    entries.extend(rows.iter().map(|&row| (values[row] - mean) * factor));
                }
                (Coding::Levels(levels), CovariateValues::Categories(categories)) => {
                    let find = |name| levels.binary_search_by(|level| level.0.cmp(name)).ok();
                    let found: Vec<_> = categories.names.iter().map(find).collect();
                    for (level, (_, share)) in levels.iter().enumerate() {
                        // Two levels stand one unit apart, as they would if coded 0 and 1.
                        let term = |own| (f64::from(own == level) - share) * FRAC_1_SQRT_2;
                        let own = rows.iter().map(|&row| found[categories.codes[row]]);
                        entries.extend(own.map(|own| own.map_or(0.0, term)));
                    }
                }
                (Coding::Number { .. }, _) => return Err(changed(name, "numbers", "text")),
                (Coding::Levels(_), _) => return Err(changed(name, "categories", "numbers")),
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

fn column<'a>(subjects: &'a Subjects, name: &str) -> Result<CovariateValues<'a>, StepError> {
    match subjects.covariates.get(name) {
        _ if name == SITE => Ok(CovariateValues::Categories(&subjects.sites)),
        Some(Covariate::Numeric(values)) => Ok(CovariateValues::Numbers(values)),
        Some(Covariate::Categorical(categories)) => Ok(CovariateValues::Categories(categories)),
        None => {
            Err(StepError(format!("a step needs the covariate `{name}`; add it to the cohort")))
        }
    }
}

fn changed(name: &str, then: &str, now: &str) -> StepError {
    StepError(format!(
        "the covariate `{name}` held {then} when the model was trained, but holds {now} here; \
         write it as the training cohort did, or translate it with `recode`"
    ))
}
