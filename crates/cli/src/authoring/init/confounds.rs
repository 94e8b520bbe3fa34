//! Finds the cohort's columns that could pass for the diagnosis: age, sex, motion and quality.

use itertools::Itertools;
use orchestrator_tables::{Table, quote_some};
use orchestrator_workflow::screen::{Findings, Quantity, stretches};

use super::cohort::Cohort;
use super::columns::{holds_numbers, known, named, values};
use super::{target, words};

/// Further measures of motion and quality mostly repeat the first, and each costs some power.
const MAX_QUALITY: usize = 6;

#[derive(Default)]
pub struct Confounds<'a> {
    pub usable: Vec<&'a str>,
    /// This says why each other candidate is not among them.
    pub remarks: Vec<String>,
}

/// Returns the columns of motion and quality, the most telling first.
pub fn quality_columns(table: &Table) -> Vec<usize> {
    let ranked = table.header().iter().enumerate();
    let ranked = ranked.filter_map(|(column, name)| Some((words::quality_rank(name)?, column)));
    ranked
        .sorted()
        .map(|(_, column)| column)
        .filter(|&column| holds_numbers(table, column))
        .collect()
}

impl<'a> Confounds<'a> {
    pub fn of(cohort: &Cohort<'a>) -> Self {
        let (table, mut confounds) = (cohort.table, Self::default());
        let name = |column: usize| table.header()[column].as_str();
        let gaps = |column| {
            let lacking = table.len() - known(table, column).count();
            (10 * lacking > table.len())
                .then(|| format!("{lacking} of {} rows lack it", table.len()))
        };
        let age = |column| (!holds_numbers(table, column)).then(|| "it holds text".to_owned());
        let sex = |column| {
            let found = values(table, column);
            let spellings = found.values().map(|(value, _)| value);
            (found.len() != 2).then(|| format!("it holds {}", quote_some(spellings)))
        };
        let remark =
            |column, flaw: String| format!("`{}` is no covariate, as {flaw}", name(column));
        let kinds: [(_, &dyn Fn(usize) -> Option<String>); 2] =
            [(words::AGE, &age), (words::SEX, &sex)];
        let is_age_predicted = target::predicted_age(cohort).is_some();
        for (names, flaw) in kinds.into_iter().skip(usize::from(is_age_predicted)) {
            let flaw = |column| gaps(column).or(flaw(column));
            match named(table, names, |column| flaw(column).is_none()) {
                Some(column) => confounds.usable.push(name(column)),
                None => confounds.remarks.extend(
                    named(table, names, |_| true)
                        .and_then(|column| Some(remark(column, flaw(column)?))),
                ),
            }
        }

        let mut quality = Vec::new();
        for column in quality_columns(table).into_iter().filter(|&it| values(table, it).len() > 1) {
            match gaps(column).or_else(|| unsuited(cohort, column)) {
                Some(flaw) => confounds.remarks.push(remark(column, flaw)),
                None => quality.push(name(column)),
            }
        }
        let rest = quality.split_off(quality.len().min(MAX_QUALITY));
        if !rest.is_empty() {
            confounds.remarks.push(format!(
                "further measures of quality are no covariates: {}",
                quote_some(rest)
            ));
        }
        confounds.usable.append(&mut quality);
        confounds
    }
}

/// Says why a figure of quality would spoil a regression. Some depend so much on the scanner that
/// `check` would take them for other units, and some have a few values that would decide the whole
/// fit.
fn unsuited(cohort: &Cohort, column: usize) -> Option<String> {
    let sites = cohort.rows_by_site();
    let number =
        |&row: &usize| cohort.table.row(row).number(column).ok().flatten().unwrap_or(f64::NAN);
    let values = sites.iter().flatten().map(number).collect_vec();
    let findings =
        Findings::of_covariate(&values, &stretches(sites.iter().map(Vec::len)), Quantity::Unknown);
    let measured =
        values.iter().filter(|value| !value.is_nan() && findings.cause(**value).is_none());
    let sorted = measured.copied().sorted_by(f64::total_cmp).collect_vec();
    let quantile = |share: f64| sorted.get((share * (sorted.len() as f64 - 1.0)) as usize);
    let middle_half = quantile(0.75)? - quantile(0.25)?;
    if findings.units.is_some() {
        return Some("its scale differs between sites".to_owned());
    }
    (middle_half > 0.0 && quantile(1.0)? - quantile(0.0)? > 100.0 * middle_half)
        .then(|| "a few of its values lie very far from the rest".to_owned())
}
