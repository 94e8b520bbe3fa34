//! `x / c` for each feature, with `c` the subject's value in a cohort column, such as head size.

use ndarray::Array1;

use super::normalize_kernel::Factors;
use super::{
    Batch, FittedStep, Parameters, Problems, SITE, StepError, StepRule, Training, Transformer,
};
use crate::covariates::{CovariateValues, Undefined};
use crate::subjects::Subjects;
use crate::target::{ANY_TARGET, Targets};
use crate::wording::Wording;

settings! {
    /// Divides every feature by a cohort column, such as head size.
    Divide {
        /// A cohort column of positive numbers.
        pub column: String,
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Division {
    pub column: String,
    /// The column's mean over the training subjects.
    pub mean: f64,
}

impl Transformer for Divide {
    fn targets(&self) -> Targets {
        ANY_TARGET
    }

    fn wording(&self) -> Wording {
        Wording::new(format!("divided by `{}`", self.column))
    }

    fn fit(&self, training: &Training) -> Result<Option<FittedStep>, StepError> {
        let values = CovariateValues::numbers(training.subjects, &self.column)?;
        let sum: f64 = training.rows.iter().map(|&row| values[row]).sum();
        let rule = Division { column: self.column.clone(), mean: sum / training.rows.len() as f64 };
        Ok(Some(FittedStep { rule: StepRule::Division(rule), parameters: Parameters::None }))
    }

    fn seconds(&self) -> f64 {
        3e-10
    }

    fn covariates(&self) -> &[String] {
        std::slice::from_ref(&self.column)
    }

    fn models_sites(&self) -> bool {
        false
    }

    fn reads_labels(&self) -> bool {
        false
    }

    fn problems(&self) -> Problems {
        let remedy = "name a column of numbers, such as head size";
        Vec::from_iter((self.column == SITE).then(|| ("column", remedy.to_owned())))
    }

    fn undefined(&self, subjects: &Subjects) -> Option<Undefined> {
        let Ok(values) = CovariateValues::numbers(subjects, &self.column) else {
            let column = &self.column;
            let cause = format!(
                "`divide` needs numbers, but `{column}` holds categories; name another column"
            );
            return Some(Undefined { row: None, cause });
        };
        let (row, cause) = values
            .iter()
            .map(|&value| factor(&self.column, value).err())
            .enumerate()
            .find_map(|(row, cause)| Some((row, cause?)))?;
        Some(Undefined { row: Some(row), cause: cause.0 })
    }
}

impl Division {
    pub(super) fn adapt(&self, batch: &Batch) -> Result<Factors, StepError> {
        let values = CovariateValues::numbers(batch.subjects, &self.column)?;
        let factors = batch.rows.iter().map(|&row| factor(&self.column, values[row]));
        Ok(Factors(factors.collect::<Result<Array1<f64>, _>>()?))
    }

    pub(super) fn typical_factor(&self) -> f64 {
        self.mean.recip()
    }
}

fn factor(column: &str, value: f64) -> Result<f64, StepError> {
    if value > 0.0 {
        return Ok(value.recip());
    }
    Err(StepError(format!(
        "features cannot be divided by `{column}` where it is {value}; correct the cell, declare its code as `missing`, or leave such subjects out with `where`"
    )))
}
