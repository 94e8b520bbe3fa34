//! The people of a study.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// Subjects ordered by site, then id. Elsewhere a subject is its index here.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Cohort {
    pub subjects: Vec<Subject>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Subject {
    pub site: String,
    pub id: String,
    /// The label as the table spells it.
    pub group: Option<String>,
    /// Under the name of each `[contrast.NAME]` that the subject takes part in, and under the
    /// empty name for `[cohort]`'s own question.
    pub classes: BTreeMap<String, Class>,
    /// The columns that the workflow uses, without the missing cells. A column holds numbers
    /// for everyone or categories for everyone.
    pub columns: BTreeMap<String, Cell>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Class {
    Case,
    Control,
    /// Scored, but never trained on.
    Other,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Cell {
    Number(f64),
    /// One spelling stands for all that differ only in case or spaces.
    Category(String),
}

/// A row of `excluded.tsv`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Exclusion {
    pub site: String,
    pub id: String,
    /// `None` where it does not concern one modality.
    pub modality: Option<String>,
    pub reason: String,
}
