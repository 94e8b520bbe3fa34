//! One site's rows of a cohort table.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use indexmap::IndexMap;
use orchestrator_tables::{Row, Table, fold, is_missing};
use serde::{Deserialize, Serialize};

use super::{Class, Exclusion, Needs, Reading, usual_spelling};
use crate::data::{ClassRule, CohortBlock, Conditions, Question, Text};
use crate::{Key, Problems, key, limits};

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
    block: &'a CohortBlock,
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

/// A cell after `recode`, with its value if it is a number; `None` if it is missing.
pub fn recoded<'a>(
    row: Row<'a>,
    column: usize,
    codes: Option<&'a IndexMap<String, Text>>,
) -> Option<(&'a str, Option<f64>)> {
    let text = row.value(column)?;
    let number = row.is_numeric(column).then(|| row.number(column).ok().flatten()).flatten();
    match codes.into_iter().flatten().find(|(old, _)| Text((*old).clone()).matches(text, number)) {
        None => Some((text, number)),
        Some((_, Text(new))) if is_missing(new.trim()) => None,
        Some((_, Text(new))) => {
            Some((new, new.parse().ok().filter(|value: &f64| value.is_finite())))
        }
    }
}

/// Messages, each with the key that it concerns, which is empty if only the data is at fault.
type Faults = Vec<(Key, String)>;

/// The questions that a table has the columns for, by name.
type Answered<'a> = Vec<&'a (String, Question)>;

/// Columns by the names that the workflow gives them.
type Columns<'a> = HashMap<&'a str, usize>;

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

    fn cell<'r>(&'r self, row: Row<'r>, column: usize) -> Option<(&'r str, Option<f64>)> {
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
        let mut lines = HashMap::new();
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
            let reason = match problems.note(reader.failure(row, &self.block.among)).flatten() {
                _ if id.is_empty() => Some("the row has no id".to_owned()),
                failure => failure,
            };
            if let Some(reason) = reason {
                rows.excluded.push(Exclusion {
                    site: site.to_owned(),
                    id,
                    modality: None,
                    reason,
                    classes,
                });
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
        // A person whose other visit `where` keeps is not left out.
        rows.excluded.retain(|exclusion| !lines.contains_key(&fold(&exclusion.id)));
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

struct RowReader<'a> {
    table: &'a CohortTable<'a>,
    site: &'a str,
    columns: Columns<'a>,
}

impl<'a> RowReader<'a> {
    fn cell(&self, row: Row<'a>, name: &str) -> Option<(&'a str, Option<f64>)> {
        match name {
            "site" => Some((self.site, None)),
            _ => self.table.cell(row, *self.columns.get(name)?),
        }
    }

    /// Why a cell that has no value as a number has none.
    fn not_a_number(&self, row: Row, name: &str) -> String {
        match self.columns.get(name).map(|&column| row.number(column)) {
            Some(Err(error)) => error.to_string(),
            _ => format!(
                "{}:{}: `{name}` must be a number here",
                self.table.table.name(),
                row.line()
            ),
        }
    }

    /// The first condition that the row fails, in words.
    fn failure(&self, row: Row<'a>, conditions: &Conditions) -> Result<Option<String>, String> {
        for (name, condition) in conditions {
            let Some((text, number)) = self.cell(row, name) else {
                return Ok(Some(format!("{name} is missing")));
            };
            if condition.needs_numbers() && number.is_none() {
                return Err(self.not_a_number(row, name));
            }
            if let Some(failure) = condition.failure(text, number) {
                return Ok(Some(format!("{name} {failure}")));
            }
        }
        Ok(None)
    }

    /// `None` if the subject takes no part in the question.
    fn class(&self, row: Row<'a>, question: &Question) -> Result<Option<Class>, String> {
        if self.failure(row, &question.among)?.is_some() {
            return Ok(None);
        }
        let label = question.label.as_ref().and_then(|name| self.cell(row, name));
        let is_in = |rule: &ClassRule| -> Result<bool, String> {
            let has_value = label.is_some_and(|(text, number)| {
                rule.values.iter().any(|value| value.matches(text, number))
            });
            Ok((has_value || rule.values.is_empty()) && self.failure(row, &rule.among)?.is_none())
        };
        match (is_in(&question.case)?, is_in(&question.control)?) {
            (true, true) => Err(format!(
                "{}:{}: this subject is both a case and a control; narrow the `where` of one class",
                self.table.table.name(),
                row.line()
            )),
            (true, false) => Ok(Some(Class::Case)),
            (false, true) => Ok(Some(Class::Control)),
            (false, false) => Ok(Some(Class::Other)),
        }
    }

    fn member(
        &self,
        row: Row<'a>,
        id: String,
        classes: BTreeMap<String, Class>,
        needs: &Needs,
        in_paths: &[(Key, String)],
    ) -> Result<Member, String> {
        let mut cells = BTreeMap::new();
        for (name, column) in &needs.columns {
            let Some((text, number)) = self.cell(row, name) else { continue };
            let is_ambiguous = number.is_none()
                && text == row.text(self.columns[name.as_str()])
                && row.is_numeric(self.columns[name.as_str()]);
            if is_ambiguous && column.reading == Reading::AsFound {
                return Err(self.not_a_number(row, name));
            }
            cells.insert(name.clone(), (text.to_owned(), number));
        }
        let in_paths = in_paths.iter().filter_map(|(_, name)| {
            let text = if name == "id" { &id } else { self.cell(row, name)?.0 };
            Some((name.clone(), text.to_owned()))
        });
        let path_cells = in_paths.collect();
        let group = self.table.block.label.as_ref().and_then(|name| self.cell(row, name));
        Ok(Member {
            id,
            line: row.line(),
            group: group.map(|(text, _)| text.to_owned()),
            classes,
            cells,
            path_cells,
        })
    }
}
