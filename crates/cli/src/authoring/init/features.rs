//! Finds tables of features for the cohort's subjects.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use orchestrator_tables::Table;
use orchestrator_workflow::cohort::bare_id;

use super::cohort::{Cohort, is_about_people};
use super::columns::{holds_numbers, is_counter, missing_codes};
use super::draft::{Draft, list, text};
use super::files::Listing;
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
    paths: Vec<&'a Path>,
    /// Where the default would not find it.
    id: Option<&'a str>,
    drop: Vec<&'a str>,
    missing: BTreeSet<String>,
    features: usize,
}

impl<'a> Found<'a> {
    fn of(path: &'a Path, table: &'a Table, id: usize, cohort: &Cohort) -> Option<Self> {
        let is_cohort = path == cohort.path;
        let is_skipped = |column| {
            column == id
                || table.is_index(column)
                || cohort.site.is_some_and(|site| table.find(cohort.name(site)) == Some(column))
        };
        let is_feature = |&column: &usize| {
            let is_label =
                cohort.label.is_some_and(|label| table.find(cohort.name(label)) == Some(column));
            !is_label
                && !words::is_about_the_person(&table.header()[column])
                && holds_numbers(table, column)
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
            name: if name.is_empty() { "features".to_owned() } else { name },
            paths: vec![path],
            id: Some(table.header()[id].as_str()).filter(|name| !is_default && !name.is_empty()),
            drop: drop.into_iter().map(|column| table.header()[column].as_str()).collect(),
            missing: missing_codes(table).into_iter().collect(),
            features: features.len(),
        })
    }

    fn is_other_hemisphere(&self, other: &Self) -> bool {
        let sideless = |path: &Path| path.to_string_lossy().replace("rh", "lh");
        self.id == other.id && sideless(self.paths[0]) == sideless(other.paths[0])
    }
}

/// Writes a modality for each, and returns their names.
pub fn write(draft: &mut Draft, listing: &Listing, cohort: &Cohort) -> Vec<String> {
    let ids = cohort.bare_ids();
    let mut found: Vec<Found> = Vec::new();
    for (path, table) in listing.tables.iter().filter(|(path, _)| path.starts_with(&listing.root)) {
        let id = if path == cohort.path {
            Some(cohort.id)
        } else {
            id_column(table, &ids).map(|(column, _)| column)
        };
        let Some(next) = id.and_then(|id| Found::of(path, table, id, cohort)) else { continue };
        match found.iter_mut().find(|other| other.is_other_hemisphere(&next)) {
            Some(other) => {
                other.paths.extend(next.paths);
                other.missing.extend(next.missing);
                other.features += next.features;
                let more: Vec<_> =
                    next.drop.into_iter().filter(|name| !other.drop.contains(name)).collect();
                other.drop.extend(more);
            }
            None => found.push(next),
        }
    }
    let write = |Found { name, paths, id, drop, missing, features }| {
        let name = draft.modality(&name);
        draft.key(
            "kind",
            text("table"),
            &format!("{features} numeric columns; make sure that all measure the brain"),
        );
        let paths: Vec<String> = paths.iter().map(|path| draft.data_path(path)).collect();
        draft.key(
            "path",
            if let [only] = &paths[..] { only.clone() } else { format!("[{}]", paths.join(", ")) },
            "",
        );
        id.into_iter().for_each(|id| draft.key("id", text(id), ""));
        if !missing.is_empty() {
            draft.missing(&Vec::from_iter(missing));
        }
        match drop.is_empty() {
            true => draft.option("drop", list(&["*Mean*"]), "leaves columns out"),
            false => draft.key(
                "drop",
                list(&drop),
                "these hold text, or describe the person or the scan",
            ),
        }
        name
    };
    found.into_iter().map(write).collect()
}
