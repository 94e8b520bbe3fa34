//! The cohort columns that the statistics describe or compare scores with.

use std::collections::HashMap;

use itertools::Itertools;
use orchestrator_learn::subjects::Categories;
use orchestrator_tables::{Table, format_number};
use orchestrator_workflow::cohort::{Cell, Cohort};
use orchestrator_workflow::{Workflow, analysis};

use super::groups::MOST_GROUPS;
use crate::gather::Gathered;

/// The column of `qc.tsv` that holds head motion.
const MOTION: &str = "mean_fd";

pub struct Columns {
    pub confounds: Vec<Column>,
    pub demographics: Vec<Column>,
    pub clinical: Vec<Column>,
    pub subgroups: Vec<Column>,
}

impl Columns {
    /// A column that does not suit its list is left out, with a warning.
    pub fn of(workflow: &Workflow, gathered: &Gathered, warnings: &mut Vec<String>) -> Self {
        let mut read = |key: &str, names: &[String], codes: usize| -> Vec<Column> {
            let named = names.iter().unique().filter(|name| *name != "site");
            let mut columns: Vec<_> =
                named.map(|name| Column::of(&gathered.cohort, name, codes)).collect();
            columns.retain(|Column { name, levels, .. }| {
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
        let mut confounds = read("confounds", &analysis::confounds(workflow), 2);
        if confounds.iter().all(|column| column.name != MOTION) {
            confounds.extend(motion(gathered));
        }
        let described =
            confounds.iter().cloned().chain(read("demographics", &statistics.demographics, 2));
        Self {
            demographics: described.unique_by(|column| column.name.clone()).collect(),
            confounds,
            clinical: read("clinical", &statistics.clinical, 0),
            subgroups: read("subgroups", &statistics.subgroups, usize::MAX),
        }
    }
}

/// Each subject's mean framewise displacement, where extraction measured it.
fn motion(gathered: &Gathered) -> Option<Column> {
    let (name, bytes) = gathered.files.iter().find(|(name, _)| name == "qc.tsv")?;
    let table = Table::parse_result(name, bytes).ok()?;
    let (site, id, motion) = (table.find("site")?, table.find("id")?, table.find(MOTION)?);
    let mut measured = HashMap::new();
    for row in table.rows() {
        if let Ok(Some(value)) = row.number(motion) {
            measured.entry((row.text(site), row.text(id))).or_insert(value);
        }
    }
    let subjects = gathered.cohort.subjects.iter();
    let values =
        subjects.map(|s| measured.get(&(s.site.as_str(), s.id.as_str())).copied()).collect();
    (!measured.is_empty()).then(|| Column { name: MOTION.to_owned(), values, levels: Vec::new() })
}

/// One value per subject of the cohort.
#[derive(Clone)]
pub struct Column {
    pub name: String,
    /// For categories, indices into `levels`.
    pub values: Vec<Option<f64>>,
    /// Empty for a quantity.
    pub levels: Vec<String>,
}

impl Column {
    /// Numbers with no more than `codes` distinct values stand for categories, like sex as 1 and 2.
    fn of(cohort: &Cohort, name: &str, codes: usize) -> Self {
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
}
