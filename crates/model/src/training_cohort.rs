//! This module holds what a saved model remembers of its training cohort. None of it names a
//! subject.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use orchestrator_tables::casefold;
use orchestrator_workflow::Workflow;
use orchestrator_workflow::data::ClassRule;
use serde::{Deserialize, Serialize};

use crate::{Fingerprints, ValueRange};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TrainingCohort {
    pub layout: TableLayout,
    /// These are the paths of its cohort tables.
    pub tables: BTreeSet<String>,
    /// These are the digests of the files that were read at the training sites.
    pub files: Fingerprints,
    /// These are the covariates that hold numbers.
    pub covariates: BTreeMap<String, Numbers>,
}

/// This says how the cohort table was read, so that another like it needs no workflow.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TableLayout {
    pub id: Option<String>,
    pub site: Option<String>,
    /// This is `None` where conditions had a part in the classes, since those may list ids.
    pub labels: Option<ClassColumn>,
    pub missing: Vec<String>,
    pub rename: BTreeMap<String, String>,
    pub recode: BTreeMap<String, BTreeMap<String, String>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ClassColumn {
    pub column: String,
    pub case: Vec<String>,
    pub control: Vec<String>,
}

/// This describes a numeric covariate among the training subjects.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Numbers {
    pub range: ValueRange,
    /// Its two values, if it had only two whole numbers, which are then most likely codes.
    pub codes: Option<[f64; 2]>,
}

impl Numbers {
    /// Describes the values at each training site.
    pub fn of(sites: &mut [Vec<f64>]) -> Self {
        let distinct = sites.iter().flatten().copied().sorted_by(f64::total_cmp).dedup();
        let codes = distinct
            .collect_array()
            .filter(|codes: &[f64; 2]| codes.iter().all(|code| code.fract() == 0.0));
        Self { range: ValueRange::of(sites), codes }
    }
}

impl TableLayout {
    /// Returns the layout for a model of the contrast `question` that reads these `covariates`.
    pub fn of(workflow: &Workflow, question: &str, covariates: &[&String]) -> Self {
        let cohort = &workflow.data.cohort;
        let values = |rule: &ClassRule| {
            rule.among.is_empty().then(|| rule.values.iter().map(|value| value.0.clone()).collect())
        };
        let asked = workflow.data.questions().into_iter().find(|(name, _)| name == question);
        let labels = asked.and_then(|(_, asked)| {
            let column = asked.label.filter(|column| casefold(column) != casefold(&cohort.id))?;
            Some(ClassColumn {
                column,
                case: values(&asked.case)?,
                control: values(&asked.control)?,
            })
        });
        let label = labels.as_ref().map(|labels| &labels.column);
        let target = workflow.data.targets.get(question).map(|target| &target.column);
        let read = covariates.iter().copied().chain(&cohort.site).chain(label).chain(target);
        let read = read.map(|column| casefold(column)).collect_vec();
        let recode = cohort.recode.iter().filter(|(column, _)| read.contains(&casefold(column)));
        let recode = recode.map(|(column, codes)| {
            (column.clone(), codes.iter().map(|(old, new)| (old.clone(), new.0.clone())).collect())
        });
        Self {
            id: Some(cohort.id.clone()),
            site: cohort.site.clone(),
            missing: cohort.missing.iter().map(|code| code.0.clone()).collect(),
            rename: cohort.rename.clone().into_iter().collect(),
            recode: recode.collect(),
            labels,
        }
    }
}
