//! Finds the table of participants and what its columns are.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::path::Path;

use itertools::Itertools;
use orchestrator_tables::{Table, casefold, casefold_code, counted};
use orchestrator_workflow::cohort::{Relation, bare_id, names_people, repeated_column};

use super::columns::{holds_numbers, is_counter, missing_codes, named, values};
use super::draft::{Draft, list, text};
use super::files::Listing;
use super::joined::Joined;
use super::{features, scans, table_layouts, target, words};

/// A label has no more values than this.
const MAX_GROUPS: usize = 12;

#[derive(Clone, Copy)]
pub struct Cohort<'a> {
    /// This is the table's path, or that of the first of several tables.
    pub path: &'a Path,
    /// This is set if the cohort is spread over several files. `table` then holds them all.
    pub joined: Option<&'a Joined<'a>>,
    pub table: &'a Table,
    pub id: usize,
    /// This says what stands in several rows for "no id".
    placeholder: Option<&'a str>,
    pub site: Option<usize>,
    pub label: Option<usize>,
}

pub fn label(table: &Table) -> Option<usize> {
    let groups = |column| values(table, column);
    let fits = |column| (2..=MAX_GROUPS).contains(&groups(column).len());
    let has_controls =
        |column| groups(column).keys().any(|value| words::rank(value, words::CONTROL).is_some());
    named(table, words::LABEL, |column| fits(column) && has_controls(column))
        .or_else(|| named(table, words::LABEL, fits))
        .or_else(|| {
            (0..table.header().len().min(200)).find(|&column| fits(column) && has_controls(column))
        })
}

impl<'a> Cohort<'a> {
    pub fn find(listing: &'a Listing) -> Option<Self> {
        let tables =
            listing.tables.iter().take(if listing.is_table_given { 1 } else { usize::MAX });
        let mut tables: Vec<_> = tables.map(|(path, table)| (path, table, label(table))).collect();
        let has_age = |table| named(table, words::AGE, |_| true).is_some();
        tables.retain(|&(path, table, label)| {
            listing.is_table_given || label.is_some() || has_age(table) || is_about_people(path)
        });
        tables.sort_by_key(|&(path, _, label)| {
            (
                !path.starts_with(&listing.root) && label.is_none(),
                label.is_none(),
                !is_about_people(path),
            )
        });
        tables.into_iter().find_map(|(path, table, label)| {
            let site = named(table, words::SITE, |column| !values(table, column).is_empty());
            let candidates = (0..table.header().len().min(50)).filter_map(|id| {
                Some(Self {
                    path,
                    joined: None,
                    table,
                    id,
                    placeholder: placeholder(table, id, site)?,
                    site,
                    label,
                })
            });
            // The ids are those by which the other files know the subjects.
            candidates.min_by_key(|cohort| {
                let name = words::rank(&table.header()[cohort.id], words::ID);
                (Reverse(cohort.mentions(listing)), !cohort.has_unique_ids(), name.is_none(), name)
            })
        })
    }

    /// Returns the cohort of several files, whose table has the same ids as `self`'s.
    pub fn in_joined(self, joined: &'a Joined<'a>) -> Self {
        let table = &joined.table;
        let id = table.find(self.name(self.id)).unwrap_or_default();
        let site = named(table, words::SITE, |column| !values(table, column).is_empty());
        let placeholder = placeholder(table, id, site).flatten();
        Self { joined: Some(joined), table, id, placeholder, site, label: label(table), ..self }
    }

    /// Tells whether a file's rows are the cohort's own.
    pub fn has_rows_in(&self, path: &Path) -> bool {
        path == self.path || self.joined.is_some_and(|joined| joined.stacked.contains(&path))
    }

    /// Returns the rows of each site.
    pub fn rows_by_site(&self) -> Vec<Vec<usize>> {
        let site =
            |&row: &usize| self.site.map(|site| casefold_code(self.table.row(row).text(site)));
        let has_id = |&row: &usize| {
            self.table.row(row).value(self.id).is_some_and(|id| Some(id) != self.placeholder)
        };
        (0..self.table.len())
            .filter(has_id)
            .into_group_map_by(site)
            .into_values()
            .sorted()
            .collect()
    }

    pub fn has_unique_ids(&self) -> bool {
        let id = |&row: &usize| casefold(self.table.row(row).text(self.id));
        self.rows_by_site().iter().all(|rows| rows.iter().map(id).all_unique())
    }

    pub fn ids(&self) -> impl Iterator<Item = &'a str> + '_ {
        self.table
            .rows()
            .filter_map(|row| row.value(self.id))
            .filter(|&id| Some(id) != self.placeholder)
    }

    pub fn bare_ids(&self) -> HashSet<String> {
        self.ids().map(bare_id).collect()
    }

    /// Returns how many rows of feature tables and how many files go by these ids.
    fn mentions(&self, listing: &Listing) -> usize {
        let ids = self.bare_ids();
        let others = listing.tables.iter().filter(|(path, _)| path != self.path);
        let rows: usize = others
            .filter_map(|(_, table)| features::id_column(table, &ids))
            .map(|(_, rows)| rows)
            .sum();
        rows + scans::patterns(listing, self).values().sum::<usize>()
    }

    pub fn name(&self, column: usize) -> &str {
        &self.table.header()[column]
    }

    pub fn sites(&self) -> usize {
        self.site.map_or(1, |site| values(self.table, site).len())
    }

    pub fn write(&self, draft: &mut Draft, listing: &Listing) {
        draft.block("cohort");
        match self.joined {
            Some(joined) => joined.write(draft),
            None => draft.key("table", draft.data_path(self.path), ""),
        }
        draft.key("id", text(self.name(self.id)), "");
        match self.site {
            Some(_) if self.joined.is_some_and(|joined| joined.by_site.is_some()) => {}
            Some(site) => draft.key(
                "site",
                text(self.name(site)),
                &format!("{}; `sites = [...]` keeps some", counted(self.sites(), "site")),
            ),
            None => draft.option(
                "site",
                text("site"),
                "no column of sites was found, so this is one site",
            ),
        }
        match self.label {
            Some(label) if self.follows_enigma(label, listing) => {
                draft.key("label", text(self.name(label)), "");
                draft.key("case", "1".to_owned(), "as ENIGMA's protocols code it");
                draft.key("control", "0".to_owned(), "");
                draft.note(
                    "`case` is 1 and `control` is 0, as ENIGMA's protocols code `Dx`".to_owned(),
                );
            }
            Some(label) => self.write_classes(draft, label),
            None if target::predicted_age(self).is_some() => {}
            None => write_unknown_classes(draft),
        }
        let mut missing = missing_codes(self.table);
        missing.extend(self.placeholder.map(str::to_owned));
        if !missing.is_empty() {
            draft.missing(&missing);
        }
        if self.has_unique_ids() || !draft.choose_visit(self.table) {
            draft.option("where", "{ mean_fd = { max = 0.2 } }".to_owned(), "keeps only some rows");
        }
        self.write_groups(draft);
        target::write(draft, self);
    }

    /// Numbers are no labels to guess at, unless the table and its neighbours follow a protocol.
    fn follows_enigma(&self, label: usize, listing: &Listing) -> bool {
        [self.id, label].map(|column| self.name(column)) == ["SubjID", "Dx"]
            && values(self.table, label).keys().eq(["0", "1"])
            && listing.tables.iter().any(|(_, table)| table_layouts::enigma(table).is_some())
    }

    fn write_groups(&self, draft: &mut Draft) {
        let sites = if self.has_unique_ids() { self.rows_by_site() } else { Vec::new() };
        let found = sites.iter().filter_map(|rows| repeated_column(self.table, self.id, rows));
        let found = found.filter(|&(column, _)| Some(column) != self.label);
        let Some((column, relation)) = found.min_by_key(|&(_, relation)| relation) else {
            return draft.option(
                "group_by",
                text("family"),
                "if people have several scans, or are related",
            );
        };
        // Sites that each count their people from 1 share most of their numbers.
        let cell = |&row: &usize| self.table.row(row).value(column).map(casefold_code);
        let at_sites = sites.iter().flat_map(|rows| rows.iter().filter_map(cell).unique()).counts();
        let is_per_site =
            4 * at_sites.values().filter(|&&sites| sites > 1).count() > at_sites.len();
        let who = if relation == Relation::Person { "person" } else { "family" };
        let remark = format!("several rows are of one {who}, and stay on one side of every split");
        let name = self.name(column);
        draft.key(
            "group_by",
            if is_per_site { list(&["site", name]) } else { text(name) },
            &remark,
        );
        draft.note(format!("`group_by` is {}: {remark}", text(name)));
    }

    fn write_classes(&self, draft: &mut Draft, label: usize) {
        draft.key("label", text(self.name(label)), "");
        let groups: Vec<(&str, usize)> = values(self.table, label).into_values().collect();
        let (controls, others): (Vec<_>, Vec<_>) = groups
            .iter()
            .copied()
            .partition(|(value, _)| words::rank(value, words::CONTROL).is_some());
        let listed = |groups: &[(&str, usize)]| {
            groups
                .iter()
                .map(|(value, count)| format!("{} ({count})", text(value)))
                .collect::<Vec<_>>()
                .join(", ")
        };
        match others[..] {
            [(case, count)] if !controls.is_empty() => draft.key(
                "case",
                text(case),
                &format!("{count} rows; the only value that is not a control's"),
            ),
            _ => draft
                .ask("case", &format!("which of {} means a case? A list is fine", listed(&others))),
        }
        match controls[..] {
            [] => draft.ask("control", "and which means a control?"),
            [(control, count)] => draft.key(
                "control",
                text(control),
                &format!("{count} rows; inferred from the name"),
            ),
            _ => draft.key(
                "control",
                list(&controls.iter().map(|(value, _)| *value).collect::<Vec<_>>()),
                "inferred from the names",
            ),
        }
    }
}

/// Tells whether a table's name says that it describes people rather than their brains.
pub fn is_about_people(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    ["participant", "pheno", "demo", "cov", "clinical", "cohort"]
        .iter()
        .any(|part| name.contains(part))
}

/// Tells whether a name such as `session_id` may be that of a column with an id for each scan.
fn is_scan_id(name: &str) -> bool {
    words::rank(name, words::VISIT).is_some()
}

/// Returns `None` if the column cannot hold ids; otherwise the one word, if any, that it repeats.
fn placeholder(table: &Table, column: usize, site: Option<usize>) -> Option<Option<&str>> {
    let is_measured = table.rows().any(|row| {
        row.number(column).is_ok_and(|number| number.is_some_and(|number| number.fract() != 0.0))
    });
    let name = &table.header()[column];
    // A column of text such as `freesurfer_file` is no measure, whatever its name sounds like.
    let has_other_role = (words::is_anatomical(name) && holds_numbers(table, column))
        || (words::is_about_the_person(name) && !names_people(name) && !is_scan_id(name));
    if is_measured || has_other_role || is_counter(table, column) {
        return None;
    }
    let mut seen = HashSet::new();
    let ids = table
        .rows()
        .filter_map(|row| Some((site.map(|site| casefold(row.text(site))), row.value(column)?)));
    let repeated: HashSet<&str> = ids
        .filter(|(site, id)| !seen.insert((site.clone(), casefold(id))))
        .map(|(_, id)| id)
        .collect();
    let word = repeated.iter().next().copied();
    let is_placeholder =
        repeated.len() <= 1 && word.is_none_or(|word| !word.contains(|c: char| c.is_ascii_digit()));
    // A column that is called an id stays one even with repeats, which `check` then explains.
    match (2 * seen.len() > table.len() && is_placeholder, words::rank(name, words::ID)) {
        (true, _) => Some(word),
        (false, rank) => rank.map(|_| None),
    }
}

/// Writes a cohort block for scans that came without a table.
pub fn write_unknown(draft: &mut Draft) {
    draft.block("cohort");
    draft.ask("table", "where is the table of participants?");
    draft.key("id", text("participant_id"), "");
    write_unknown_classes(draft);
}

fn write_unknown_classes(draft: &mut Draft) {
    draft.ask("label", "which column holds the diagnosis?");
    draft.ask("case", "which of its values means a case?");
    draft.ask("control", "and which means a control?");
}
