//! Finds a site's subjects among the rows of a table, by id and never by position.

use std::collections::{BTreeMap, HashSet};

use indexmap::IndexMap;
use itertools::Itertools;
use orchestrator_tables::{Row, Table, casefold, casefold_code};
use orchestrator_workflow::Problems;
use orchestrator_workflow::cohort::{IdIndex, Match, Permission, Rivals, bare_id, site_cell};
use orchestrator_workflow::data::{CohortBlock, Text};
use serde::{Deserialize, Serialize};

use super::Access;

/// This says which columns of a table say whose a row is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Join {
    id: Option<String>,
    site: Option<String>,
    /// These are the names that are tried, in order, where the modality gives none.
    usual_ids: Vec<String>,
    usual_sites: Vec<String>,
    /// This says whether the cohort has a column of sites, so that sites' names come from the data.
    sites_are_named: bool,
    site_codes: IndexMap<String, Text>,
}

/// These are the subjects of one site who are looked for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WantedSubjects {
    pub site: String,
    pub people: Vec<(String, Rivals)>,
    /// If the table is the cohort's own, these are the people's lines, since `where` may have
    /// chosen among several rows with one id.
    pub lines: Option<Vec<usize>>,
}

/// This is a table with its columns of ids and sites found.
pub struct Keyed<'a> {
    table: &'a Table,
    join: &'a Join,
    access: &'a Access<'a>,
    pub id: usize,
    pub site: Option<usize>,
    /// These are the rows that have an id, by folded site.
    by_site: BTreeMap<String, Vec<usize>>,
}

/// Returns a column's name in the workflow, and in the cohort table if that renames it.
pub fn spellings(cohort: &CohortBlock, name: &str) -> Vec<String> {
    let renamed = cohort.rename.iter().filter(|(_, new)| casefold(new) == casefold(name));
    std::iter::once(name.to_owned()).chain(renamed.map(|(old, _)| old.clone())).collect()
}

impl Join {
    pub fn new(cohort: &CohortBlock, id: &Option<String>, site: &Option<String>) -> Self {
        let cohort_site = cohort.site.iter().flat_map(|name| spellings(cohort, name));
        let codes = cohort.recode.iter().find(|(name, _)| {
            cohort.site.as_ref().is_some_and(|site| casefold(site) == casefold(name))
        });
        Self {
            id: id.clone(),
            site: site.clone(),
            usual_ids: [spellings(cohort, &cohort.id), vec!["id".to_owned()]].concat(),
            usual_sites: cohort_site.chain(["site".to_owned()]).collect(),
            sites_are_named: cohort.site.is_some(),
            site_codes: codes.map(|(_, codes)| codes.clone()).unwrap_or_default(),
        }
    }

    /// `original` is the table's header before any renaming.
    pub fn key<'a>(
        &'a self,
        table: &'a Table,
        original: &[String],
        access: &'a Access,
    ) -> Result<Keyed<'a>, String> {
        let column = |given: &Option<String>, usual: &[String]| {
            let name = given.as_ref().or(usual.iter().find(|name| table.find(name).is_some()));
            name.map(|name| table.column(name).map_err(|error| access.tell(error))).transpose()
        };
        let site = column(&self.site, &self.usual_sites)?;
        let id = column(&self.id, &self.usual_ids)?
            .or_else(|| first_column(table, site))
            .ok_or_else(|| {
                format!(
                    "{}:{}: no column holds ids; name it with `id`",
                    table.name(),
                    table.header_line()
                )
            })?;
        for column in std::iter::once(id).chain(site) {
            access.allow_column(table.name(), &original[column])?;
        }
        let mut by_site = BTreeMap::<_, Vec<_>>::new();
        for (index, row) in table.rows().enumerate().filter(|(_, row)| row.value(id).is_some()) {
            // Whoever this row belongs to would lose it in silence.
            for column in std::iter::once(id).chain(site) {
                row.check(column).map_err(|error| access.tell(error))?;
            }
            let site = site.and_then(|site| site_cell(row, site, Some(&self.site_codes)));
            by_site.entry(site.map(casefold_code).unwrap_or_default()).or_default().push(index);
        }
        Ok(Keyed { table, join: self, access, id, site, by_site })
    }
}

/// Returns the first column that is more than a row counter. pandas and R leave one of ids unnamed.
fn first_column(table: &Table, site: Option<usize>) -> Option<usize> {
    let named = (0..table.header().len())
        .find(|&column| !table.is_index(column) && Some(column) != site)?;
    let holds_text =
        |column| table.rows().any(|row| row.value(column).is_some() && !row.is_numeric(column));
    let holds_fractions = table.rows().any(|row| {
        row.number(named).is_ok_and(|value| value.is_some_and(|value| value.fract() != 0.0))
    });
    let is_counter = |start: usize| {
        (start..).zip(table.rows()).all(|(count, row)| row.text(0) == count.to_string())
    };
    if table.is_index(0) && (holds_text(0) || holds_fractions) {
        return (!is_counter(0) && !is_counter(1)).then_some(0);
    }
    Some(named)
}

impl Keyed<'_> {
    /// Returns the rows that may be a site's, and whether the table itself says that they are.
    fn candidates(&self, site: &str) -> (Vec<usize>, bool) {
        let own = self.by_site.get(&casefold_code(site));
        let is_binding =
            self.site.is_some() && (self.join.site.is_some() || self.join.sites_are_named);
        match own {
            Some(rows) => (rows.clone(), true),
            None if is_binding => (Vec::new(), true),
            None => (self.by_site.values().flatten().copied().collect(), false),
        }
    }

    /// Tells whether some id has several rows at one site, as in a table with a row for each visit.
    pub fn repeats_ids(&self) -> bool {
        let id = |&row: &usize| casefold(self.table.row(row).text(self.id));
        !self.by_site.values().all(|rows| rows.iter().map(id).all_unique())
    }

    /// Returns the site and the bare id of every row.
    pub fn people(&self) -> HashSet<(String, String)> {
        let id = |row: usize| bare_id(self.table.row(row).text(self.id));
        let sites = self.by_site.iter();
        sites
            .flat_map(|(site, rows)| rows.iter().map(move |&row| (site.clone(), id(row))))
            .collect()
    }

    /// Forgets the rows that `is_kept` refuses.
    pub fn retain(&mut self, mut is_kept: impl FnMut(Row) -> bool) {
        let table = self.table;
        self.by_site.values_mut().for_each(|rows| rows.retain(|&row| is_kept(table.row(row))));
    }

    /// Returns each person's row, if there is one.
    pub fn rows(&self, wanted: &WantedSubjects, problems: &mut Problems) -> Vec<Option<usize>> {
        let (mut candidates, are_own) = self.candidates(&wanted.site);
        if let Some(lines) = &wanted.lines {
            let lines: HashSet<_> = lines.iter().collect();
            candidates.retain(|&row| lines.contains(&self.table.row(row).line()));
        }
        let mut index = IdIndex::default();
        candidates.iter().for_each(|&row| index.add(row, self.table.row(row).text(self.id)));
        let taken: HashSet<String> = wanted.people.iter().map(|(id, _)| casefold(id)).collect();
        let place = |row| format!("{}:{}", self.table.name(), self.table.row(row).line());
        let mut faults = Vec::new();
        let rows: Vec<_> = wanted.people.iter().map(|(id, rivals)| {
            let rivals = if are_own || wanted.lines.is_some() { rivals.within_site() } else { *rivals };
            faults.push(match index.find(id, rivals, |id| taken.contains(id)) {
                Match::Row(row) => return Some(row),
                Match::Absent => return None,
                Match::Repeated(first, second) => format!(
                    "{}: a second row for the id `{id}`, which is already on line {}; keep one with the modality's `where`, or add a column of sites",
                    place(second.max(first)),
                    self.table.row(first.min(second)).line()
                ),
                Match::OtherSite(row) => format!(
                    "{}: several sites have a subject `{id}`, and this table does not say whose row this is; add a column of \
                     sites, or put `{{site}}` in the path",
                    place(row)
                ),
                Match::Unsure(row) => format!(
                    "{}: the id `{}` could be the cohort's `{id}` or another like it; spell ids alike in both files",
                    place(row),
                    self.access.example(self.table.row(row).text(self.id))
                ),
            });
            None
        }).collect();
        problems.0.extend(faults.into_iter().take(5));
        let found: Vec<usize> = rows.iter().flatten().copied().collect();
        problems.note(self.access.allow_subjects(
            self.table,
            self.id,
            self.site,
            &wanted.site,
            &found,
        ));
        rows
    }

    /// Returns how the table spells a subject, for a site of whom it has nobody.
    pub fn example(&self) -> Option<String> {
        let row = self.table.row(*self.by_site.values().flatten().min()?);
        let cell = |column| self.access.example(row.text(column));
        let site = self.site.map(|site| format!(" at site `{}`", cell(site))).unwrap_or_default();
        Some(format!("`{}`{site}", cell(self.id)))
    }
}
