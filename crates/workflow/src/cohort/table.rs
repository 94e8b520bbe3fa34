//! One site's rows of a cohort table.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use indexmap::IndexMap;
use orchestrator_tables::{Row, Table, fold};
use serde::{Deserialize, Serialize};

use super::row::{Columns, RowReader, recoded};
use super::{Class, Exclusion, Needs, usual_spelling};
use crate::data::{CohortBlock, Conditions, Question, Text};
use crate::{Key, Keyed, Problems, key, limits};

/// What a site's operator lets a workflow read of a table.
pub trait Permission {
    /// Refuses a column, by its name in the file.
    fn allow_column(&self, table: &str, name: &str) -> Result<(), String>;
    /// The message, without whatever it must not show.
    fn tell(&self, error: orchestrator_tables::Error) -> String;
}

/// A cohort table, renamed and sorted into sites.
pub struct CohortTable<'a> {
    table: Table,
    /// The header before `rename`.
    original: Vec<String>,
    pub(super) block: &'a CohortBlock,
    permission: &'a dyn Permission,
    recodes: HashMap<usize, &'a IndexMap<String, Text>>,
    id: usize,
    site: Option<usize>,
    /// Rows by folded site. Those without one are under the empty name.
    by_site: BTreeMap<String, Vec<usize>>,
}

/// What one site's table says. It holds only the columns that the workflow needs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SiteRows {
    pub site: String,
    /// The table's path, for messages.
    pub table: String,
    /// Ordered by id.
    pub members: Vec<Member>,
    pub excluded: Vec<Exclusion>,
    /// For each needed column that the table lacks, the message that says so.
    pub absent: BTreeMap<String, String>,
    /// The values of each question's label, among all the site's rows.
    pub labels: BTreeMap<String, BTreeSet<String>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Member {
    pub id: String,
    pub line: usize,
    pub group: Option<String>,
    pub classes: BTreeMap<String, Class>,
    /// The text of each needed cell that is not missing, and its value if it is a number.
    pub cells: BTreeMap<String, (String, Option<f64>)>,
    /// The cells that stand in the subject's paths. They stay at the site.
    #[serde(skip)]
    pub path_cells: BTreeMap<String, String>,
}

/// Applies `{ old = "new" }` all at once, so that two columns can swap their names.
pub fn rename(table: &mut Table, names: &IndexMap<String, String>) -> Vec<String> {
    let original = table.header().to_vec();
    let found: Vec<_> =
        names.iter().filter_map(|(old, new)| Some((table.find(old)?, new))).collect();
    found.into_iter().for_each(|(column, new)| table.rename(column, new));
    original
}

/// Messages, each with the key that it concerns, which is empty if only the data is at fault.
type Faults = Keyed;

/// The questions that a table has the columns for, by name.
type Answered<'a> = Vec<&'a (String, Question)>;

impl<'a> CohortTable<'a> {
    pub fn new(
        table: Table,
        block: &'a CohortBlock,
        permission: &'a dyn Permission,
    ) -> Result<Self, Faults> {
        let mut problems = Vec::new();
        let mut report = |part, message| problems.push((key(&["cohort", part]), message));
        if !(1..=limits::SUBJECTS).contains(&table.len()) {
            let (name, rows, limit) = (table.name(), table.len(), limits::SUBJECTS);
            report(
                "table",
                format!(
                    "{name}: has {rows} rows below its header, but needs between 1 and the limit of {limit}"
                ),
            );
            return Err(problems);
        }
        let mut table = table.with_missing(block.missing.iter());
        for (old, new) in &block.rename {
            if let Err(error) = table.column(old) {
                let turn = table
                    .find(new)
                    .map(|_| format!(" (the table's name comes first: `{new} = \"{old}\"`)"));
                report("rename", permission.tell(error) + &turn.unwrap_or_default());
            }
        }
        let original = rename(&mut table, &block.rename);
        let (recodes, by_site) = (HashMap::new(), BTreeMap::new());
        let mut this =
            Self { table, original, block, permission, recodes, id: 0, site: None, by_site };
        let mut column =
            |part, name| this.column(name).map_err(|message| report(part, message)).ok();
        let id = column("id", &block.id);
        let site = block.site.as_ref().and_then(|name| column("site", name));
        let recodes = block
            .recode
            .iter()
            .filter_map(|(name, codes)| Some((column("recode", name)?, codes)))
            .collect();
        let Some(id) = id.filter(|_| problems.is_empty()) else { return Err(problems) };
        (this.id, this.site, this.recodes) = (id, site, recodes);
        for index in 0..this.table.len() {
            let site = this.site_of(index).map(fold).unwrap_or_default();
            this.by_site.entry(site).or_default().push(index);
        }
        Ok(this)
    }

    pub fn table(&self) -> &Table {
        &self.table
    }

    fn column(&self, name: &str) -> Result<usize, String> {
        let column = self.table.column(name).map_err(|error| self.permission.tell(error))?;
        self.permission.allow_column(self.table.name(), &self.original[column])?;
        Ok(column)
    }

    pub(super) fn cell<'r>(
        &'r self,
        row: Row<'r>,
        column: usize,
    ) -> Option<(&'r str, Option<f64>)> {
        recoded(row, column, self.recodes.get(&column).copied())
    }

    fn site_of(&self, index: usize) -> Option<&str> {
        Some(self.cell(self.table.row(index), self.site?)?.0)
    }

    fn id_of(&self, index: usize) -> Option<&str> {
        Some(self.cell(self.table.row(index), self.id)?.0)
    }

    /// The sites that the table names, each in its commonest spelling.
    pub fn sites(&self) -> Vec<&str> {
        let spell =
            |rows: &Vec<usize>| usual_spelling(rows.iter().filter_map(|&row| self.site_of(row)));
        self.by_site.values().filter_map(spell).collect()
    }

    /// The site and id of every row. Without a column of sites, they are all `site`'s.
    pub fn people<'s>(&'s self, site: &'s str) -> impl Iterator<Item = (&'s str, &'s str)> {
        let site_of = move |row| if self.site.is_some() { self.site_of(row) } else { Some(site) };
        (0..self.table.len()).filter_map(move |row| site_of(row).zip(self.id_of(row)))
    }

    /// The indices of the site's rows.
    pub fn rows_of(&self, site: &str) -> &[usize] {
        let folded = if self.site.is_some() { fold(site) } else { String::new() };
        self.by_site.get(&folded).map_or(&[], Vec::as_slice)
    }

    pub fn id_column(&self) -> usize {
        self.id
    }

    pub fn site_column(&self) -> Option<usize> {
        self.site
    }

    /// The ids of rows whose site is missing.
    pub fn homeless(&self) -> impl Iterator<Item = &str> {
        let rows = self.site.map_or(&[][..], |_| self.rows_of(""));
        rows.iter().map(|&row| self.id_of(row).unwrap_or_default())
    }

    /// Reads a site's rows. `in_paths` names the columns that stand in templates.
    pub fn read(
        &self,
        site: &str,
        questions: &[(String, Question)],
        needs: &Needs,
        in_paths: &[(Key, String)],
    ) -> Result<SiteRows, Faults> {
        let mut rows = SiteRows {
            site: site.to_owned(),
            table: self.table.name().to_owned(),
            ..SiteRows::default()
        };
        let (columns, questions) = self.columns(questions, needs, in_paths, &mut rows.absent)?;
        let reader = RowReader { table: self, site, columns };
        let mut problems = Problems::default();
        let (mut lines, mut filtered) = (HashMap::new(), Vec::new());
        for &index in self.rows_of(site) {
            let row = self.table.row(index);
            let mut classes = BTreeMap::new();
            for (name, question) in &questions {
                if let Some(label) =
                    question.label.as_ref().and_then(|label| reader.cell(row, label))
                {
                    rows.labels.entry(name.clone()).or_default().insert(label.0.to_owned());
                }
                classes.extend(
                    problems
                        .note(reader.class(row, question))
                        .flatten()
                        .map(|class| (name.clone(), class)),
                );
            }
            if questions.is_empty() {
                classes.insert(String::new(), Class::Other);
            }
            let id = self.id_of(index).unwrap_or_default().to_owned();
            let failure = problems.note(reader.failure(row, &self.block.among)).flatten();
            let exclusion = |id, reason, classes| Exclusion {
                site: site.to_owned(),
                id,
                modality: None,
                reason,
                classes,
            };
            if id.is_empty() {
                rows.excluded.push(exclusion(id, "the row has no id".to_owned(), classes));
            } else if let Some((met, reason)) = failure {
                filtered.push((fold(&id), Reverse(met), exclusion(id, reason, classes)));
            } else if let Some(first) = lines.insert(fold(&id), row.line()) {
                problems.push(format!(
                    "{}:{}: the id `{id}` is already on line {first}, at the same site; give each row its own id (and join one \
                     person's scans with `group_by`), keep one row with `where`, or list the id under `missing`",
                    self.table.name(),
                    row.line()
                ));
            } else {
                rows.members
                    .extend(problems.note(reader.member(row, id, classes, needs, in_paths)));
            }
            if problems.0.len() >= 20 {
                break;
            }
        }
        // Someone with several rows is left out only if none is kept, and then once, for the row
        // that met the most conditions.
        filtered.retain(|(id, ..)| !lines.contains_key(id));
        filtered.sort();
        filtered.dedup_by(|later, first| later.0 == first.0);
        rows.excluded.extend(filtered.into_iter().map(|(.., exclusion)| exclusion));
        rows.members.sort_by(|a, b| a.id.cmp(&b.id));
        problems.or(rows).map_err(|problems| {
            problems.0.into_iter().map(|message| (Key::new(), message)).collect()
        })
    }

    /// Every column that will be read, and the questions that this table can answer.
    fn columns<'n>(
        &'n self,
        questions: &'n [(String, Question)],
        needs: &'n Needs,
        in_paths: &'n [(Key, String)],
        absent: &mut BTreeMap<String, String>,
    ) -> Result<(Columns<'n>, Answered<'n>), Faults> {
        let has = |name: &&String| self.table.find(name).is_some();
        let mut named: Vec<(Key, &String)> =
            self.block.among.keys().map(|name| (key(&["cohort", "where"]), name)).collect();
        named.extend(
            self.block
                .label
                .iter()
                .filter(|name| !needs.scoring || has(name))
                .map(|name| (key(&["cohort", "label"]), name)),
        );
        let mut answered = Vec::new();
        for entry @ (name, Question { label, case, control, among }) in questions {
            let read = label
                .iter()
                .chain([among, &case.among, &control.among].into_iter().flat_map(Conditions::keys));
            if !needs.scoring || read.clone().all(|name| has(&name)) {
                named.extend(
                    read.filter(|&name| Some(name) != self.block.label.as_ref())
                        .map(|column| (Question::key(name), column)),
                );
                answered.push(entry);
            }
        }
        named.extend(
            in_paths.iter().filter(|(_, name)| name != "id").map(|(key, name)| (key.clone(), name)),
        );
        for (name, column) in &needs.columns {
            match self.table.column(name) {
                Err(error) if !column.everywhere && !has(&name) => {
                    drop(absent.insert(name.clone(), self.permission.tell(error)))
                }
                _ => named.push((column.key.clone(), name)),
            }
        }
        let (mut columns, mut problems) = (Columns::new(), Vec::new());
        for (key, name) in named.into_iter().filter(|(_, name)| *name != "site") {
            match self.column(if name == "id" && !has(&name) { &self.block.id } else { name }) {
                Ok(column) => drop(columns.insert(name, column)),
                Err(message) => problems.push((key, message)),
            }
        }
        if problems.is_empty() { Ok((columns, answered)) } else { Err(problems) }
    }
}
