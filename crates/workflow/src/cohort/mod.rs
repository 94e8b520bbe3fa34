//! The people of a study.
//!
//! Each site reads its own rows with a [`CohortTable`]. Whatever depends on more than one site,
//! such as whether a column holds numbers, is left to [`assemble()`], so that it does not matter
//! whether the sites keep one table or several.

mod assemble;
mod columns;
mod copies;
mod derived;
mod files;
mod ids;
mod labels;
mod needs;
mod persons;
mod row;
mod table;
mod targets;

use std::collections::BTreeMap;

use orchestrator_tables::casefold;
use serde::{Deserialize, Serialize};

use crate::analysis::Evaluation;
pub use assemble::{Assembled, assemble};
pub use copies::Support;
pub use files::{Permission, rename};
pub use ids::{IdIndex, Match, Namesakes, Rivals, bare_id};
pub use needs::{Column, Needs, Reading, covariates};
pub use persons::{Relation, names_people, repeated_column};
pub use row::{recoded, site_cell};
pub use table::{CohortTable, Entry, Member, Place, SiteRows};

/// Usual codes for "missing", which no measurement takes.
pub const MISSING_CODES: [f64; 3] = [-9999.0, -999.0, -99999.0];

/// The one spelling of "missing", folded, that is also a plausible name for a site.
pub const NA: &str = "na";

/// Subjects ordered by site, then id. Elsewhere a subject is its index here.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Cohort {
    pub subjects: Vec<Subject>,
    /// Sets of subjects whose ids name sessions or runs of one person.
    pub repeats: Vec<Vec<usize>>,
}

/// This is a subject's place in [`Cohort::subjects`]. A design, a learner and a fit each number
/// their own subjects from 0, and those rows are plain `usize`s, so neither passes for the other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SubjectIndex(pub usize);

impl Cohort {
    pub fn indices(&self) -> impl Iterator<Item = SubjectIndex> + use<> {
        (0..self.subjects.len()).map(SubjectIndex)
    }

    pub fn indexed(&self) -> impl Iterator<Item = (SubjectIndex, &Subject)> {
        self.indices().zip(&self.subjects)
    }
}

impl std::ops::Index<SubjectIndex> for Vec<Subject> {
    type Output = Subject;

    fn index(&self, subject: SubjectIndex) -> &Subject {
        &self.as_slice()[subject.0]
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Subject {
    pub site: String,
    pub id: String,
    /// The cohort's label as the table spells it.
    pub group: Option<String>,
    /// The same for each contrast that has a `label` of its own, and that the subject takes part in.
    /// A target whose `where` names categories has an entry too.
    pub contrast_groups: BTreeMap<String, Option<String>>,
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

impl Class {
    /// Looks a question up in [`Subject::classes`].
    pub fn in_question(classes: &BTreeMap<String, Self>, question: &str) -> Option<Self> {
        // The usual question is the empty one. An empty string points to no mapped page, which
        // makes the C library's comparison with AVX-512 very slow.
        if question.is_empty() {
            let first = classes.first_key_value();
            return first.filter(|(name, _)| name.is_empty()).map(|(_, &class)| class);
        }
        classes.get(question).copied()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Cell {
    Number(f64),
    /// One spelling stands for all that differ only in case or spaces.
    Category(String),
}

impl Cell {
    /// Returns the cell as the name of a category.
    pub fn text(&self) -> String {
        match self {
            Self::Number(number) => number.to_string(),
            Self::Category(name) => name.clone(),
        }
    }
    pub fn number(&self) -> Option<f64> {
        if let Self::Number(number) = self { Some(*number) } else { None }
    }
}

/// This is the reason for leaving out somebody who fails a contrast's `where`.
pub const OUTSIDE_CONTRAST: &str = "outside the contrast";

/// A row of `excluded.tsv`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Exclusion {
    pub site: String,
    /// Empty if the row has none, or if the site only counts those whom `where` leaves out.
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

    /// The subject's value of the label that `question` goes by.
    pub fn group_in(&self, question: &str) -> Option<&str> {
        self.contrast_groups.get(question).unwrap_or(&self.group).as_deref()
    }

    /// Returns the subject's response in an evaluation, if it can be trained and tested on them.
    pub fn response(&self, evaluation: &Evaluation) -> Option<f64> {
        match &evaluation.predicted {
            Some(block) => block.response(self),
            None => self.label(evaluation.question()).map(f64::from),
        }
    }

    /// Returns the subject's cell in a column that the workflow uses, or in `site`.
    pub fn cell(&self, column: &str) -> Option<Cell> {
        let site = || (column == "site").then(|| Cell::Category(self.site.clone()));
        self.columns.get(column).cloned().or_else(site)
    }

    /// Returns true for a case and false for a control.
    pub fn label(&self, question: &str) -> Option<bool> {
        match Class::in_question(&self.classes, question)? {
            Class::Case => Some(true),
            Class::Control => Some(false),
            Class::Other => None,
        }
    }
}

/// Result tables use two names for sets of sites.
pub fn site_name_problem(site: &str) -> Option<String> {
    ["all", "others"].contains(&casefold(site).as_str()).then(|| {
        format!("a site may not be called `{site}`, which result tables use for several sites; rename or `recode` it")
    })
}

/// The commonest of several spellings, or the first in order among equals.
fn usual_spelling<'a>(spellings: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let mut counts = BTreeMap::<&str, usize>::new();
    spellings.into_iter().for_each(|spelling| *counts.entry(spelling).or_default() += 1);
    counts.into_iter().rev().max_by_key(|&(_, count)| count).map(|(spelling, _)| spelling)
}
