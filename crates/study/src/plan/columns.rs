//! This module reads columns of the cohort as numbers or categories, for the baselines and the
//! statistics.

use std::collections::HashMap;

use itertools::Itertools;
use orchestrator_features::Dataset;
use orchestrator_learn::subjects::{Categories, Covariate};
use orchestrator_tables::{Table, format_number};
use orchestrator_workflow::cohort::{Cell, Cohort, SubjectIndex};
use orchestrator_workflow::{Workflow, analysis};

/// This is the column of head motion, in `qc.tsv` and in the cohort.
const MOTION: &str = "mean_fd";

/// Returns the names of the workflow's confounds, and of head motion if the cohort has it.
pub fn confounds(workflow: &Workflow, cohort: &Cohort) -> Vec<String> {
    let motion = has_motion(cohort).then(|| MOTION.to_owned());
    analysis::confounds(workflow).into_iter().chain(motion).unique().collect()
}

fn has_motion(cohort: &Cohort) -> bool {
    cohort.subjects.iter().any(|subject| subject.columns.contains_key(MOTION))
}

/// Makes the mean framewise displacement that extraction measured a column of the cohort, unless
/// the cohort has its own.
pub fn add_measured_motion(Dataset { cohort, files, .. }: &mut Dataset) {
    let quality = files.iter().find(|(name, _)| name == "qc.tsv").filter(|_| !has_motion(cohort));
    let Some(Ok(table)) = quality.map(|(name, bytes)| Table::parse_result(name, bytes)) else {
        return;
    };
    let [Some(site), Some(id), Some(motion)] = ["site", "id", MOTION].map(|name| table.find(name))
    else {
        return;
    };
    let mut measured = HashMap::new();
    for row in table.rows() {
        if let Ok(Some(value)) = row.number(motion) {
            measured.entry((row.text(site), row.text(id))).or_insert(value);
        }
    }
    for subject in &mut cohort.subjects {
        let value = measured.get(&(subject.site.as_str(), subject.id.as_str())).copied();
        subject.columns.extend(value.map(|value| (MOTION.to_owned(), Cell::Number(value))));
    }
}

/// This holds one value for each subject of the cohort.
#[derive(Clone)]
pub struct CohortColumn {
    pub name: String,
    /// For categories, these are indices into `levels`.
    values: Vec<Option<f64>>,
    /// This is empty for a quantity.
    pub levels: Vec<String>,
}

impl CohortColumn {
    /// Numbers with no more than `codes` distinct values stand for categories, like sex as 1 and 2.
    pub fn of(cohort: &Cohort, name: &str, codes: usize) -> Self {
        let cells = || cohort.subjects.iter().map(|subject| subject.columns.get(name));
        let number = |cell: Option<&Cell>| match cell {
            Some(&Cell::Number(number)) => Some(number),
            _ => None,
        };
        let spelling = |cell: &Cell| match cell {
            Cell::Number(number) => format_number(*number),
            Cell::Category(name) => name.clone(),
        };
        let found = Categories::of(cells().flatten().map(spelling));
        let name = name.to_owned();
        if found.names.len() > codes && cells().any(|cell| number(cell).is_some()) {
            return Self { name, values: cells().map(number).collect(), levels: Vec::new() };
        }
        let mut codes = found.codes.into_iter();
        let values = cells().map(|cell| Some(cell.and_then(|_| codes.next())? as f64)).collect();
        Self { name, values, levels: found.names }
    }

    pub fn has(&self, subject: SubjectIndex) -> bool {
        self.value(subject).is_some()
    }

    pub fn value(&self, subject: SubjectIndex) -> Option<f64> {
        self.values[subject.0]
    }

    /// Returns the column for `subjects`, each of whom has a value.
    pub fn covariate(&self, subjects: impl Iterator<Item = SubjectIndex>) -> Covariate {
        let values = subjects.filter_map(|subject| self.value(subject));
        if self.levels.is_empty() {
            return Covariate::Numeric(values.collect());
        }
        let codes = values.map(|level| level as usize).collect();
        Covariate::Categorical(Categories { names: self.levels.clone(), codes })
    }
}
