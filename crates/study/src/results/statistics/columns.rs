//! This module holds the cohort columns that the statistics describe or compare scores with.

use itertools::Itertools;
use orchestrator_workflow::Workflow;
use orchestrator_workflow::cohort::{Cohort, SubjectIndex};

use super::groups::MOST_GROUPS;
use crate::plan::columns::{self, CohortColumn};

pub struct StatisticsColumns {
    pub confounds: Vec<CohortColumn>,
    pub demographics: Vec<CohortColumn>,
    pub clinical: Vec<CohortColumn>,
    pub subgroups: Vec<CohortColumn>,
}

impl StatisticsColumns {
    /// A column that does not suit its list is left out, with a warning.
    pub fn of(workflow: &Workflow, cohort: &Cohort, warnings: &mut Vec<String>) -> Self {
        let read = |names: &[String], codes: usize| -> Vec<CohortColumn> {
            let named = names.iter().unique().filter(|name| *name != "site");
            named.map(|name| CohortColumn::of(cohort, name, codes)).collect()
        };
        let mut suited = |key: &str, mut columns: Vec<CohortColumn>| {
            columns.retain(|CohortColumn { name, levels, .. }| {
                let fault = match key {
                    "clinical" if !levels.is_empty() => "text, not numbers".to_owned(),
                    _ if levels.len() > MOST_GROUPS => {
                        format!("more than {MOST_GROUPS} categories")
                    }
                    _ => return true,
                };
                warnings.push(format!(
                    "`{name}` holds {fault}, so the `{key}` statistics leave it out."
                ));
                false
            });
            columns
        };
        let statistics = &workflow.statistics;
        let confounds = suited("confounds", read(&columns::confounds(workflow, cohort), 2));
        // Without a model, the confounds that matter are the covariates of the effects.
        let of_effects = workflow.effects.values().filter(|_| workflow.evaluations.is_empty());
        let described = statistics
            .demographics
            .iter()
            .cloned()
            .chain(of_effects.flat_map(|own| own.covariate_columns()));
        let more = suited("demographics", read(&described.collect_vec(), 2));
        let described = confounds.iter().cloned().chain(more);
        Self {
            demographics: described.unique_by(|column| column.name.clone()).collect(),
            confounds,
            clinical: suited("clinical", read(&statistics.clinical, 0)),
            subgroups: suited("subgroups", read(&statistics.subgroups, usize::MAX)),
        }
    }
}

/// Keeps the `people` who have every confound, and returns the confounds. A confound that none of
/// them has says nothing about them, and is left out.
pub fn complete_cases<'a, T>(
    people: &mut Vec<T>,
    subject: impl Fn(&T) -> SubjectIndex,
    confounds: impl IntoIterator<Item = &'a CohortColumn>,
) -> Vec<&'a CohortColumn> {
    let is_known = |column: &&CohortColumn| people.iter().any(|person| column.has(subject(person)));
    let known: Vec<&CohortColumn> = confounds.into_iter().filter(is_known).collect();
    people.retain(|person| known.iter().all(|column| column.has(subject(person))));
    known
}
