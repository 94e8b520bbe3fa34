//! Finds the subjects that the rows of a user's table name, such as a table of folds.

use std::collections::BTreeMap;

use orchestrator_tables::{Row, Table, casefold_code};
use orchestrator_task::Failure;
use orchestrator_workflow::cohort::{Cohort, SubjectIndex, bare_id};

pub struct SubjectFinder<'a> {
    table: &'a Table,
    cohort: &'a Cohort,
    id: usize,
    site: Option<usize>,
    by_id: BTreeMap<String, Vec<SubjectIndex>>,
}

impl<'a> SubjectFinder<'a> {
    /// The table needs a column `participant_id` or `id`, and may have a column `site`.
    pub fn new(table: &'a Table, cohort: &'a Cohort) -> Result<Self, Failure> {
        let id = table.find("participant_id").map_or_else(|| table.column("id"), Ok);
        let mut by_id = BTreeMap::<_, Vec<_>>::new();
        for (index, subject) in cohort.indexed() {
            by_id.entry(bare_id(&subject.id)).or_default().push(index);
        }
        Ok(Self { table, cohort, id: id.map_err(Failure::input)?, site: table.find("site"), by_id })
    }

    pub fn id<'r>(&self, row: &Row<'r>) -> &'r str {
        row.text(self.id)
    }

    /// Returns the subject whom the row names, or `None` if the cohort has no such subject.
    pub fn find(&self, row: &Row) -> Result<Option<SubjectIndex>, Failure> {
        for column in std::iter::once(self.id).chain(self.site) {
            row.check(column).map_err(Failure::input)?;
        }
        let (id, subjects) = (self.id(row), &self.cohort.subjects);
        let mut meant = self.by_id.get(&bare_id(id)).cloned().unwrap_or_default();
        if let Some(site) = self.site.map(|site| casefold_code(row.text(site))) {
            meant.retain(|&subject| casefold_code(&subjects[subject].site) == site);
        }
        if meant.iter().any(|&subject| subjects[subject].id == id) {
            meant.retain(|&subject| subjects[subject].id == id);
        }
        if meant.len() > 1 {
            return Err(Failure::input(format!(
                "{}:{}: `{id}` fits {} subjects; add a `site` column, and spell ids as the cohort does",
                self.table.name(),
                row.line(),
                meant.len()
            )));
        }
        Ok(meant.pop())
    }
}
