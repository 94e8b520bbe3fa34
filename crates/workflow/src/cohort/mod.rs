//! The people of a study.
//!
//! Each site reads its own rows with a [`CohortTable`]. Whatever depends on more than one site,
//! such as whether a column holds numbers, is left to [`assemble`], so that it does not matter
//! whether the sites keep one table or several.

mod assemble;
mod copies;
mod ids;
mod labels;
mod needs;
mod row;
mod table;

use std::collections::BTreeMap;

use orchestrator_tables::fold;
use serde::{Deserialize, Serialize};

pub use assemble::{Assembled, assemble};
pub use copies::Support;
pub use ids::{IdIndex, Match, Namesakes, Rivals, bare_id};
pub use needs::{Column, Needs, Reading, covariates};
pub use row::recoded;
pub use table::{CohortTable, Member, Permission, SiteRows, rename};

/// Usual codes for "missing", which no measurement takes.
pub const MISSING_CODES: [f64; 3] = [-9999.0, -999.0, -99999.0];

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

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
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
    /// As [`Subject::classes`]. For a row that `where` drops, the classes that it would have had.
    pub classes: BTreeMap<String, Class>,
}

impl Subject {
    /// The row of `excluded.tsv` that says why this subject is left out.
    pub fn exclusion(&self, modality: Option<&str>, reason: impl Into<String>) -> Exclusion {
        Exclusion {
            site: self.site.clone(),
            id: self.id.clone(),
            modality: modality.map(str::to_owned),
            reason: reason.into(),
            classes: self.classes.clone(),
        }
    }

    /// `true` for a case and `false` for a control.
    pub fn label(&self, question: &str) -> Option<bool> {
        match self.classes.get(question)? {
            Class::Case => Some(true),
            Class::Control => Some(false),
            Class::Other => None,
        }
    }
}

/// Result tables use two names for sets of sites.
pub fn site_name_problem(site: &str) -> Option<String> {
    ["all", "others"].contains(&fold(site).as_str()).then(|| {
        format!("a site may not be called `{site}`, which result tables use for several sites; rename or `recode` it")
    })
}

/// The commonest of several spellings, or the first in order among equals.
fn usual_spelling<'a>(spellings: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let mut counts = BTreeMap::<&str, usize>::new();
    spellings.into_iter().for_each(|spelling| *counts.entry(spelling).or_default() += 1);
    counts.into_iter().rev().max_by_key(|&(_, count)| count).map(|(spelling, _)| spelling)
}
