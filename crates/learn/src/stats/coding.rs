//! This module describes how confounds become the terms of a regression: a spline for a number, and
//! an indicator for each category.

use ndarray::Array1;

use super::spline;
use crate::subjects::Covariate;

/// Returns the terms of each covariate, for a regression of so many `people`. A number's first term
/// is its straight line, and a category that nobody has gives a term of zeros.
pub fn terms(covariates: &[Covariate], people: usize) -> Vec<Vec<Array1<f64>>> {
    let numeric = covariates.iter().filter(|column| matches!(column, Covariate::Numeric(_)));
    let knots = spline::knots(people, numeric.count());
    let terms = |covariate: &Covariate| match covariate {
        Covariate::Numeric(values) => spline::terms(values, knots),
        Covariate::Categorical(categories) => {
            let indicator =
                |level| categories.codes.iter().map(|&code| f64::from(code == level)).collect();
            (0..categories.names.len()).map(indicator).collect()
        }
    };
    covariates.iter().map(terms).collect()
}
