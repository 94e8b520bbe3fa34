//! Joins the files of a cohort table into one list of people.
//!
//! Files with the same columns hold different people, and their rows are stacked. Files with other
//! columns say more about the same people, and are joined by id.

use std::collections::{BTreeSet, HashMap};

use indexmap::IndexMap;
use itertools::Itertools;
use orchestrator_tables::{Row, Table, casefold, casefold_code};

use super::bare_id;
use super::row::{recoded, site_cell};
use crate::data::{CohortBlock, Text};
use crate::{Keyed, key, limits};

/// What a site's operator lets a workflow read of a table.
pub trait Permission {
    /// Fails if the column may not be read. `name` is its name in the file, before `rename`.
    fn allow_column(&self, table: &str, name: &str) -> Result<(), String>;
    /// Returns the error's message, without any content of the table that may not leave the site.
    fn tell(&self, error: orchestrator_tables::Error) -> String;
}

/// Applies `{ old = "new" }` to all columns at once, so that two columns can swap their names.
/// Returns the header as it was before.
pub fn rename(table: &mut Table, names: &IndexMap<String, String>) -> Vec<String> {
    let original = table.header().to_vec();
    let found: Vec<_> =
        names.iter().filter_map(|(old, new)| Some((table.find(old)?, new))).collect();
    found.into_iter().for_each(|(column, new)| table.rename(column, new));
    original
}

/// One row of the joined table. It lists the index of each file that has a part of the row, with
/// the index of the row in that file.
pub(super) type Record = Vec<(usize, usize)>;

/// A column of the joined table.
#[derive(Clone, Default)]
pub(super) struct JoinedColumn<'a> {
    /// For each file, the column's index there, or `None` if the file lacks it.
    pub in_files: Vec<Option<usize>>,
    pub codes: Option<&'a IndexMap<String, Text>>,
}

pub(super) struct Files<'a> {
    pub tables: Vec<Table>,
    /// The header of each file, as it was before `rename`.
    pub originals: Vec<Vec<String>>,
    block: &'a CohortBlock,
    pub permission: &'a dyn Permission,
    pub id: JoinedColumn<'a>,
    pub site: Option<JoinedColumn<'a>>,
    pub records: Vec<Record>,
}

impl<'a> Files<'a> {
    pub fn join(
        tables: Vec<Table>,
        block: &'a CohortBlock,
        permission: &'a dyn Permission,
    ) -> Result<Self, Keyed> {
        let fault = |part, message| (key(&["cohort", part]), message);
        if tables.is_empty() {
            return Err(vec![fault("table", "name at least one table".to_owned())]);
        }
        if let Some(table) = tables.iter().find(|it| !(1..=limits::SUBJECTS).contains(&it.len())) {
            let (name, rows, limit) = (table.name(), table.len(), limits::SUBJECTS);
            let message = format!(
                "{name}: has {rows} rows below its header, but needs between 1 and the limit of {limit}"
            );
            return Err(vec![fault("table", message)]);
        }
        let mut tables =
            tables.into_iter().map(|table| table.with_missing(block.missing.iter())).collect_vec();
        let mut problems = Vec::new();
        for (old, new) in &block.rename {
            let table = tables.iter().find(|table| table.find(old).is_some()).unwrap_or(&tables[0]);
            if let Err(error) = table.column(old) {
                let turn = table
                    .find(new)
                    .map(|_| format!(" (the table's name comes first: `{new} = \"{old}\"`)"));
                problems.push(fault("rename", permission.tell(error) + &turn.unwrap_or_default()));
            }
        }
        let originals = tables.iter_mut().map(|table| rename(table, &block.rename)).collect();
        let (id, site, records) = Default::default();
        let mut files = Self { tables, originals, block, permission, id, site, records };

        let without_id = files.tables.iter().filter_map(|table| table.column(&block.id).err());
        problems.extend(without_id.map(|error| fault("id", permission.tell(error))));
        let mut column = |part, name| {
            files.column(name).map_err(|message| problems.push(fault(part, message))).ok()
        };
        let id = column("id", &block.id).unwrap_or_default();
        let site = block.site.as_ref().and_then(|name| column("site", name));
        block.recode.keys().for_each(|name| drop(column("recode", name)));
        if !problems.is_empty() {
            return Err(problems);
        }
        (files.id, files.site) = (id, site);
        files.join_rows().map_err(|message| vec![fault("table", message)])?;
        Ok(files)
    }

    pub fn has(&self, name: &str) -> bool {
        self.tables.iter().any(|table| table.find(name).is_some())
    }

    /// Finds the column with this name. It fails if no file has the column, or if the site's
    /// operator does not allow it.
    pub fn column(&self, name: &str) -> Result<JoinedColumn<'a>, String> {
        let (is_anywhere, mut in_files) = (self.has(name), Vec::new());
        for (table, original) in self.tables.iter().zip(&self.originals) {
            if is_anywhere && table.find(name).is_none() {
                in_files.push(None);
                continue;
            }
            let column = table.column(name).map_err(|error| self.permission.tell(error))?;
            self.permission.allow_column(table.name(), &original[column])?;
            in_files.push(Some(column));
        }
        let is_this = |other: &str| {
            self.tables.iter().map(|table| table.find(other)).eq(in_files.iter().copied())
        };
        let codes = self.block.recode.iter().find(|(other, _)| is_this(other));
        Ok(JoinedColumn { codes: codes.map(|(_, codes)| codes), in_files })
    }

    /// Yields a record's cells in one column. Each is given as the file's index, the row, and the
    /// column's index in that file.
    pub fn cells<'s>(
        &'s self,
        record: &'s [(usize, usize)],
        column: &'s JoinedColumn,
    ) -> impl Iterator<Item = (usize, Row<'s>, usize)> {
        record.iter().filter_map(|&(file, row)| {
            Some((file, self.tables[file].row(row), column.in_files[file]?))
        })
    }

    pub fn id_of<'s>(&'s self, record: &'s [(usize, usize)]) -> Option<&'s str> {
        self.cells(record, &self.id)
            .find_map(|(_, row, at)| Some(recoded(row, at, self.id.codes)?.0))
    }

    pub fn site_of<'s>(&'s self, record: &'s [(usize, usize)]) -> Option<&'s str> {
        let site = self.site.as_ref()?;
        self.cells(record, site).find_map(|(_, row, at)| site_cell(row, at, site.codes))
    }

    /// Returns the `file:line` of a record's row in the first file that has a part of it.
    pub fn locate(&self, record: &[(usize, usize)]) -> String {
        let (table, row) = (&self.tables[record[0].0], record[0].1);
        format!("{}:{}", table.name(), table.row(row).line())
    }

    fn join_rows(&mut self) -> Result<(), String> {
        let mut stacks = IndexMap::<BTreeSet<String>, Vec<usize>>::new();
        for (file, table) in self.tables.iter().enumerate() {
            stacks
                .entry(table.header().iter().map(|name| casefold(name)).collect())
                .or_default()
                .push(file);
        }
        // A file without the label, such as a table of head motion, adds no people of its own.
        let label = self.block.label.as_ref().filter(|label| self.has(label));
        let adds_people =
            |files: &[usize]| label.is_none_or(|it| self.tables[files[0]].find(it).is_some());
        let stacks = stacks.into_values().map(|files| (adds_people(&files), files));
        for (adds_people, files) in
            stacks.sorted_by_key(|(adds_people, _)| !adds_people).collect_vec()
        {
            let rows = |file: usize| (0..self.tables[file].len()).map(move |row| (file, row));
            let rows = files.into_iter().flat_map(rows).collect_vec();
            for part in rows.iter().map(std::slice::from_ref) {
                let sites = self.site.iter().flat_map(|site| self.cells(part, site));
                sites
                    .into_iter()
                    .try_for_each(|(_, row, at)| row.check(at))
                    .map_err(|error| self.permission.tell(error))?;
            }
            if self.records.is_empty() {
                self.records = rows.into_iter().map(|part| vec![part]).collect();
            } else {
                self.add(rows, adds_people)?;
            }
        }
        Ok(())
    }

    /// Joins `rows` to the records of the same people. Either the rows or the records, but not
    /// both, may have several entries for a person, as a table of visits does.
    fn add(&mut self, rows: Vec<(usize, usize)>, adds_people: bool) -> Result<(), String> {
        let person = |record: &[(usize, usize)]| {
            (self.site_of(record).map(casefold_code), self.id_of(record).map(casefold))
        };
        let people = self.records.iter().map(|record| person(record)).collect_vec();
        let known: HashMap<String, Vec<usize>> = (people.iter().enumerate())
            .filter_map(|(at, (_, id))| Some((bare_id(id.as_ref()?), at)))
            .into_group_map();
        let mut by_person = IndexMap::<_, Vec<_>>::new();
        rows.into_iter().for_each(|part| by_person.entry(person(&[part])).or_default().push(part));
        let spelled: BTreeSet<_> = by_person.keys().map(|(_, id)| id.clone()).collect();

        for ((site, id), parts) in by_person {
            let alike = id.as_ref().and_then(|id| known.get(&bare_id(id)));
            let mut meant = alike.cloned().unwrap_or_default();
            meant.retain(|&at| site.is_none() || people[at].0.is_none() || people[at].0 == site);
            // A different spelling of the id matches only if neither the row nor the record has an
            // exact match.
            let is_exact = meant.iter().any(|&at| people[at].1 == id);
            meant.retain(|&at| {
                if is_exact { people[at].1 == id } else { !spelled.contains(&people[at].1) }
            });
            let is_taken = |&at: &usize| self.records[at].iter().any(|part| part.0 == parts[0].0);
            if !meant.iter().map(|&at| &people[at]).all_equal()
                || meant.iter().any(is_taken)
                || (meant.len() > 1 && parts.len() > 1)
            {
                return Err(format!(
                    "{}: it is not clear which row of the other tables this one belongs to; only one of the \
                     tables may have several rows for an id, and if sites share an id, each table needs the column of sites",
                    self.locate(&parts)
                ));
            }
            if meant.is_empty() && adds_people {
                self.records.extend(parts.iter().map(|&part| vec![part]));
            }
            for at in meant {
                for &part in &parts[1..] {
                    self.records.push([&self.records[at][..], &[part]].concat());
                }
                self.records[at].push(parts[0]);
            }
        }
        Ok(())
    }
}
