//! The terms of steps' covariates as the regressors of a site's sums.

use std::collections::BTreeSet;

use itertools::Itertools;
use ndarray::Array2;
use orchestrator_learn::covariates::{Covariates, Function, Term};
use orchestrator_learn::step::{SITE, Step};
use orchestrator_workflow::cohort::{Cell, Cohort, Subject, SubjectIndex};

use super::messages::Regressor;

const HIGHEST_DEGREE: f64 = 3.0;

/// Returns why sums cannot be weighted by this term, and the remedy.
///
/// A knot or an exponent can be moved by so little that two sums differ by one person, with a weight
/// too small for the ledger to see. The terms that are allowed have no such setting.
pub fn obstacle(term: &Term) -> Option<(String, &'static str)> {
    let degrees = term.factors.iter().map(|factor| match factor.function {
        Function::Identity | Function::Log => 1.0,
        Function::Power(exponent) if exponent > 0.0 && exponent.fract() == 0.0 => exponent,
        Function::Power(_) | Function::Spline(_) => f64::INFINITY,
    });
    let has_site =
        term.factors.len() > 1 && term.factors.iter().any(|factor| factor.column == SITE);
    let (why, remedy) = if term.has_spline() {
        (
            "a knot could single out the few people beyond it",
            "write a curve as \"age\", \"age^2\", \"age^3\"",
        )
    } else if has_site {
        ("the sums have no slope for an unseen site", "fit the step with `by = \"site\"`")
    } else if degrees.sum::<f64>() > HIGHEST_DEGREE {
        (
            "it could single out a few people",
            "use whole powers and products, up to the third degree",
        )
    } else {
        return None;
    };
    Some((format!("cannot use the covariate \"{term}\" across sites, where {why}"), remedy))
}

pub fn of_step(step: &Step) -> &[Term] {
    step.terms().map_or(&[], Covariates::terms)
}

pub fn of_steps(steps: &[Step]) -> Vec<Term> {
    steps.iter().flat_map(of_step).cloned().collect()
}

/// Returns a regressor for each term of numbers, and for each category, or combination of
/// categories, that `subjects` have in the other terms.
pub fn regressors(cohort: &Cohort, subjects: &[SubjectIndex], terms: &[Term]) -> Vec<Regressor> {
    let of_term = |term: &Term| {
        let levels =
            subjects.iter().filter_map(|&subject| Some(value(term, &cohort.subjects[subject])?.0));
        levels.unique().map(|level| Regressor { column: term.to_string(), level }).collect_vec()
    };
    let all: BTreeSet<Regressor> = terms.iter().flat_map(of_term).collect();
    all.into_iter().collect()
}

/// Returns subjects × regressors.
pub fn design(cohort: &Cohort, subjects: &[SubjectIndex], regressors: &[Regressor]) -> Array2<f64> {
    let terms = regressors.iter().map(Regressor::term).collect_vec();
    Array2::from_shape_fn((subjects.len(), regressors.len()), |(row, place)| {
        let own =
            terms[place].as_ref().and_then(|term| value(term, &cohort.subjects[subjects[row]]));
        own.filter(|(level, _)| *level == regressors[place].level).map_or(0.0, |(_, number)| number)
    })
}

/// Returns the subject's categories in the term, if it has any, and the product of its numbers.
fn value(term: &Term, subject: &Subject) -> Option<(Option<String>, f64)> {
    let (mut levels, mut product) = (Vec::new(), 1.0);
    for factor in &term.factors {
        match subject.columns.get(&factor.column)? {
            Cell::Number(number) => product *= factor.function.of(*number)?,
            Cell::Category(name) => levels.push(name.as_str()),
        }
    }
    Some(((!levels.is_empty()).then(|| levels.join("\t")), product))
}

impl Regressor {
    fn term(&self) -> Option<Term> {
        Covariates::from(vec![self.column.clone()]).terms().first().cloned()
    }

    /// Returns whether this indicates a category, so that it and its like sum to 1 for everyone.
    pub fn is_indicator(&self) -> bool {
        self.level.is_some() && self.term().is_some_and(|term| term.plain_column().is_some())
    }
}
