//! Finds tables of features for the cohort's subjects.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;
use orchestrator_tables::Table;
use orchestrator_workflow::cohort::bare_id;

use super::cohort::{Cohort, is_about_people};
use super::columns::{holds_numbers, is_counter, missing_codes, named, values};
use super::draft::{Draft, list, text};
use super::files::{Listing, site_template};
use super::words;

/// A table of unfamiliar names needs this many numeric columns to pass for features.
const MANY_COLUMNS: usize = 5;

/// Which of a table's first columns holds `ids`, and in how many rows, if it is about them at all.
pub fn id_column(table: &Table, ids: &HashSet<String>) -> Option<(usize, usize)> {
    let known = |column| {
        table
            .rows()
            .map(|row| bare_id(row.text(column)))
            .filter(|id| ids.contains(id))
            .collect::<HashSet<_>>()
            .len()
    };
    let columns = (0..table.header().len().min(5)).filter(|&column| !is_counter(table, column));
    let (column, rows) =
        columns.rev().map(|column| (column, known(column))).max_by_key(|&(_, rows)| rows)?;
    (2 * rows > table.len().min(ids.len())).then_some((column, rows))
}

struct Found<'a> {
    /// The file's name without its hemisphere, so that `lh` and `rh` become one modality.
    name: String,
    paths: Vec<PathBuf>,
    /// That of the first path, with its column of ids.
    table: (&'a Table, usize),
    /// Where the default would not find it.
    id: Option<&'a str>,
    drop: IndexSet<&'a str>,
    missing: BTreeSet<String>,
    features: usize,
}

impl<'a> Found<'a> {
    fn of(path: &'a Path, table: &'a Table, id: usize, cohort: &Cohort) -> Option<Self> {
        let is_cohort = cohort.has_rows_in(path);
        let [site, label] = [cohort.site, cohort.label].map(|it| table.find(cohort.name(it?)));
        let is_skipped = |column| column == id || table.is_index(column) || Some(column) == site;
        let is_feature = |&column: &usize| {
            Some(column) != label
                && !words::is_about_the_person(&table.header()[column])
                && holds_numbers(table, column)
                && !table.counts_rows(column)
        };
        let (features, drop): (Vec<usize>, Vec<usize>) =
            (0..table.header().len()).filter(|&column| !is_skipped(column)).partition(is_feature);
        let anatomical = features
            .iter()
            .filter(|&&column| words::is_anatomical(&table.header()[column]))
            .count();
        // Symptom scores among the features would find the diagnosis without any help from the brain.
        let is_brain = anatomical >= 2 && 2 * anatomical >= features.len();
        if !is_brain && (features.len() < MANY_COLUMNS || is_about_people(path)) {
            return None;
        }
        let file = path.file_name()?.to_string_lossy().to_lowercase();
        let words = file.split(|c: char| !c.is_alphanumeric()).filter(|word| {
            !["", "lh", "rh", "table", "csv", "tsv", "txt", "xlsx", "xls", "gz"].contains(word)
        });
        let name = if is_cohort { String::new() } else { words.collect::<Vec<_>>().join("_") };
        let is_default = table.find(cohort.name(cohort.id)).or(table.find("id")).unwrap_or(0) == id;
        Some(Self {
            name,
            paths: vec![path.to_owned()],
            table: (table, id),
            id: Some(table.header()[id].as_str()).filter(|name| !is_default && !name.is_empty()),
            drop: drop.into_iter().map(|column| table.header()[column].as_str()).collect(),
            missing: missing_codes(table).into_iter().collect(),
            features: features.len(),
        })
    }

    fn is_other_hemisphere(&self, other: &Self) -> bool {
        let sideless = |path: &Path| path.to_string_lossy().replace("rh", "lh");
        self.id == other.id && sideless(&self.paths[0]) == sideless(&other.paths[0])
    }

    fn absorb(&mut self, other: Self) {
        self.paths.extend(other.paths);
        self.missing.extend(other.missing);
        self.drop.extend(other.drop);
    }

    fn ids(&self) -> impl Iterator<Item = String> {
        let (table, id) = self.table;
        table.rows().map(move |row| bare_id(row.text(id)))
    }

    /// Tables with the same columns are one modality if they are named after the cohort's sites, or
    /// if they hold different people.
    fn merge(mut alike: Vec<Self>, cohort: &Cohort) -> Vec<Self> {
        let sites = cohort.site.map(|site| values(cohort.table, site)).unwrap_or_default();
        let is_site = |name: &String| sites.values().any(|(site, _)| site == name);
        let template = |part: usize| {
            let paths = alike.iter().map(|found| found.paths[part].as_path()).collect_vec();
            site_template(&paths).filter(|(_, names)| names.iter().all(is_site))
        };
        let templates: Option<Vec<_>> = (0..alike[0].paths.len()).map(template).collect();
        if templates.is_none() && !alike.iter().flat_map(|found| found.ids().unique()).all_unique()
        {
            return alike;
        }
        let mut whole = alike.remove(0);
        for other in alike {
            let words: Vec<&str> = other.name.split('_').collect();
            whole.name = whole.name.split('_').filter(|word| words.contains(word)).join("_");
            whole.absorb(other);
        }
        if let Some(templates) = templates {
            whole.paths = templates.into_iter().map(|(template, _)| template).collect();
        }
        vec![whole]
    }

    fn write(self, draft: &mut Draft, cohort: &Cohort) -> String {
        let name = draft.modality(if self.name.is_empty() { "features" } else { &self.name });
        let remark =
            format!("{} numeric columns; make sure that all measure the brain", self.features);
        draft.key("kind", text("table"), &remark);
        let paths = self.paths.iter().map(|path| draft.data_path(path)).join(", ");
        draft.key("path", if self.paths.len() == 1 { paths } else { format!("[{paths}]") }, "");
        self.id.into_iter().for_each(|id| draft.key("id", text(id), ""));
        // Where the cohort has visits too, its own `where` chooses among these.
        let has_visits = |table| named(table, words::VISIT, |_| true).is_some();
        if !self.ids().all_unique() && (cohort.has_unique_ids() || !has_visits(cohort.table)) {
            draft.choose_visit(self.table.0);
        }
        if !self.missing.is_empty() {
            draft.missing(&Vec::from_iter(self.missing));
        }
        match self.drop.is_empty() {
            true => draft.option("drop", list(&["*Mean*"]), "leaves columns out"),
            false => draft.key(
                "drop",
                list(&Vec::from_iter(self.drop)),
                "these hold text, or describe the person, the size of the head or the scan",
            ),
        }
        name
    }
}

/// Writes a modality for each, and returns their names.
pub fn write(draft: &mut Draft, listing: &Listing, cohort: &Cohort) -> Vec<String> {
    let ids = cohort.bare_ids();
    let mut found: Vec<Found> = Vec::new();
    for (path, table) in listing.tables.iter().filter(|(path, _)| path.starts_with(&listing.root)) {
        let id = match cohort.joined {
            None if path == cohort.path => Some(cohort.id),
            Some(_) if cohort.has_rows_in(path) => table.find(cohort.name(cohort.id)),
            _ => id_column(table, &ids).map(|(column, _)| column),
        };
        let Some(next) = id.and_then(|id| Found::of(path, table, id, cohort)) else { continue };
        match found.iter_mut().find(|other| other.is_other_hemisphere(&next)) {
            Some(other) => {
                other.features += next.features;
                other.absorb(next);
            }
            None => found.push(next),
        }
    }
    let mut alike = IndexMap::<_, Vec<Found>>::new();
    for found in found {
        alike.entry((found.table.0.header(), found.paths.len())).or_default().push(found);
    }
    let merged = alike.into_values().flat_map(|alike| Found::merge(alike, cohort)).collect_vec();
    merged.into_iter().map(|found| found.write(draft, cohort)).collect()
}
