//! Finds the other files of a cohort that is kept in several.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use itertools::Itertools;
use orchestrator_tables::{Row, Table, Writer, casefold, casefold_code, format_number, quote_some};
use orchestrator_workflow::cohort::bare_id;

use super::cohort::{Cohort, is_about_people, label};
use super::columns::{named, values};
use super::confounds::quality_columns;
use super::draft::{Draft, list, text};
use super::features::id_column;
use super::files::{Listing, site_template};
use super::words;

pub struct Joined<'a> {
    first: Cohort<'a>,
    /// These are the files that each hold some of the people.
    pub stacked: Vec<&'a Path>,
    /// If there is one such file for each site, this holds their path with `{site}` in it, and the
    /// sites.
    pub by_site: Option<(PathBuf, Vec<String>)>,
    /// These are the files that say more about the same people, each with its name for the column
    /// of ids.
    added: Vec<(&'a Path, &'a str)>,
    /// These are the people of all files, with the columns that `init` looks at.
    pub table: Table,
}

/// This holds a row's cells by their columns' case-folded names.
type Cells = HashMap<String, String>;

impl<'a> Joined<'a> {
    /// Returns `None` if the cohort is all in `first`'s table.
    pub fn around(first: &Cohort<'a>, listing: &'a Listing, draft: &mut Draft) -> Option<Self> {
        let others = || {
            listing
                .tables
                .iter()
                .filter(|(path, _)| path != first.path && path.starts_with(&listing.root))
        };
        let (mut stack, copies): (Vec<_>, Vec<_>) = others()
            .filter(|(_, table)| has_like_columns(first, table))
            .map(|(path, table)| (path.as_path(), table))
            .partition(|(_, table)| has_other_people(first, table));
        let unused = copies.iter().chain(stack.iter().filter(|_| listing.is_table_given));
        let unused = unused
            .map(|(path, _)| path.strip_prefix(&listing.root).unwrap_or(path).to_string_lossy())
            .collect_vec();
        if !unused.is_empty() {
            draft.note(format!(
                "these tables resemble the cohort's, but are not used: {}",
                quote_some(&unused)
            ));
        }
        // A table that the user named says who takes part, but others may still add columns.
        if listing.is_table_given {
            stack.clear();
        }
        stack.push((first.path, first.table));
        stack.sort_by_key(|&(path, _)| path);
        let stacked = stack.iter().map(|&(path, _)| path).collect_vec();
        // Files that each hold one diagnosis are classes, not sites.
        let are_sites =
            first.site.is_none() && stack.iter().any(|(_, table)| label(table).is_some());
        let by_site = are_sites.then(|| site_template(&stacked)).flatten();

        let (mut header, mut rows) = (IndexMap::new(), Vec::new());
        for (at, (_, table)) in stack.iter().enumerate() {
            let columns = (0..table.header().len()).collect_vec();
            let names = add_names(&mut header, table, &columns);
            let site = by_site.as_ref().map(|(_, sites)| ("site".to_owned(), sites[at].clone()));
            rows.extend(
                table
                    .rows()
                    .map(|row| cells(row, &columns, &names).chain(site.clone()).collect::<Cells>()),
            );
        }
        header.extend(by_site.is_some().then(|| ("site".to_owned(), "site".to_owned())));
        let mut joined = Self {
            first: *first,
            table: written(&header, &rows)?,
            stacked,
            by_site,
            added: Vec::new(),
        };

        let id = casefold(first.name(first.id));
        for (path, table) in
            others().filter(|(path, _)| !joined.stacked.contains(&path.as_path())).collect_vec()
        {
            let Some((own_id, columns)) = joined.offer(path, table) else { continue };
            let names = add_names(&mut header, table, &columns);
            let by_id: HashMap<_, _> =
                table.rows().map(|row| (bare_id(row.text(own_id)), row)).collect();
            for row in &mut rows {
                let found = row.get(&id).and_then(|id| by_id.get(&bare_id(id))).copied();
                row.extend(found.into_iter().flat_map(|found| cells(found, &columns, &names)));
            }
            joined.added.push((path, &table.header()[own_id]));
            joined.table = written(&header, &rows)?;
        }
        (joined.stacked.len() + joined.added.len() > 1).then_some(joined)
    }

    pub fn cohort(&'a self) -> Cohort<'a> {
        self.first.in_joined(self)
    }

    /// Returns a table's column of ids and its columns that the cohort needs and still lacks, if it
    /// has any and can be joined by id alone.
    fn offer(&self, path: &Path, table: &Table) -> Option<(usize, Vec<usize>)> {
        let roles = [words::SITE, words::AGE, words::SEX].into_iter();
        let lacking = roles.filter(|names| named(&self.table, names, |_| true).is_none());
        let mut columns = lacking.filter_map(|names| named(table, names, |_| true)).collect_vec();
        columns.extend(label(table).filter(|_| label(&self.table).is_none()));
        let is_new = |&column: &usize| self.table.find(&table.header()[column]).is_none();
        columns.extend(quality_columns(table).into_iter().filter(is_new));
        if columns.is_empty() || self.by_site.is_some() {
            return None;
        }
        let own_id = self.table.find(self.first.name(self.first.id))?;
        let ids: HashSet<String> = self.table.rows().map(|row| bare_id(row.text(own_id))).collect();
        let (id, _) = id_column(table, &ids)?;
        let name = &table.header()[id];
        let can_rename = !name.is_empty() && self.table.find(name).is_none_or(|at| at == own_id);
        // A table of features may repeat the ages in a rounded form, which the join would refuse.
        let repeats_age = named(table, words::AGE, |column| !is_new(&column)).is_some();
        let is_joinable = can_rename
            && values(table, id).len() == table.len()
            && values(&self.table, own_id).len() >= self.people()
            && (is_about_people(path) || !repeats_age);
        is_joinable.then_some((id, columns))
    }

    /// Returns how many people the cohort has. It has fewer different ids if two sites share one.
    fn people(&self) -> usize {
        let id = self.table.find(self.first.name(self.first.id)).unwrap_or_default();
        let site = named(&self.table, words::SITE, |_| true);
        let person = |row: Row| {
            Some((site.map(|site| casefold_code(row.text(site))), casefold_code(row.value(id)?)))
        };
        self.table.rows().filter_map(person).unique().count()
    }

    /// Writes the keys of `[cohort]` that name the files.
    pub fn write(&self, draft: &mut Draft) {
        if let Some((template, sites)) = &self.by_site {
            draft.key("table", draft.data_path(template), "");
            draft.key(
                "sites",
                list(sites),
                "each file is taken for a site, and named after its path",
            );
            return draft.note(format!(
                "the cohort is in one file for each of the sites {}",
                quote_some(sites)
            ));
        }
        let paths = self.stacked.iter().copied().chain(self.added.iter().map(|&(path, _)| path));
        let paths = paths.map(|path| draft.data_path(path)).join(", ");
        draft.key("table", format!("[{paths}]"), "joined by id");
        draft.note(format!("the cohort is in several files: {paths}"));
        let id = self.first.name(self.first.id);
        let others =
            self.added.iter().map(|&(_, name)| name).filter(|name| casefold(name) != casefold(id));
        let renamed =
            others.unique().map(|name| format!("{} = {}", text(name), text(id))).join(", ");
        if !renamed.is_empty() {
            draft.key("rename", format!("{{ {renamed} }}"), "");
        }
    }
}

/// Tells whether a table has the cohort's column of ids, and most of its other columns.
fn has_like_columns(first: &Cohort, table: &Table) -> bool {
    let names: HashSet<String> = first.table.header().iter().map(|name| casefold(name)).collect();
    let shared = table.header().iter().filter(|name| names.contains(&casefold(name))).count();
    table.find(first.name(first.id)).is_some()
        && first.label.is_none_or(|label| table.find(first.name(label)).is_some())
        && 2 * shared > names.len().max(table.header().len())
}

/// Tells whether most rows of a table are not rows of the cohort's, as those of an older copy would
/// be.
fn has_other_people(first: &Cohort, table: &Table) -> bool {
    let roles = [words::AGE, words::SEX].map(|names| named(first.table, names, |_| true));
    let compared = [Some(first.id), first.site, first.label].into_iter().chain(roles).flatten();
    let (ours, theirs): (Vec<_>, Vec<_>) =
        compared.filter_map(|column| Some((column, table.find(first.name(column))?))).unzip();
    let key = |row: Row, columns: &[usize]| {
        columns.iter().map(|&at| casefold_code(row.text(at))).collect_vec()
    };
    let known: HashSet<_> = first.table.rows().map(|row| key(row, &ours)).collect();
    let shared = table.rows().filter(|&row| known.contains(&key(row, &theirs))).count();
    2 * shared < table.len().min(first.table.len())
}

/// Adds the names of `columns` to the header, and returns them folded.
fn add_names(
    header: &mut IndexMap<String, String>,
    table: &Table,
    columns: &[usize],
) -> Vec<String> {
    let mut add = |&column: &usize| {
        let name = &table.header()[column];
        header.entry(casefold(name)).or_insert_with(|| name.clone());
        casefold(name)
    };
    columns.iter().map(&mut add).collect()
}

/// Returns the cells that are not missing. Decimal commas become points, since files may differ in
/// them.
fn cells<'r>(
    row: Row<'r>,
    columns: &'r [usize],
    names: &'r [String],
) -> impl Iterator<Item = (String, String)> {
    columns.iter().zip(names).filter_map(move |(&column, name)| {
        let cell = row.value(column)?;
        let number = cell.contains(',').then(|| row.number(column).ok().flatten()).flatten();
        Some((name.clone(), number.map_or_else(|| cell.to_owned(), format_number)))
    })
}

fn written(header: &IndexMap<String, String>, rows: &[Cells]) -> Option<Table> {
    let mut writer = Writer::new(header.values());
    for row in rows {
        header.keys().fold(&mut writer, |writer, name| writer.cell(row.get(name))).end_row();
    }
    Table::parse_result("the cohort", &writer.finish()).ok()
}
