//! Finds tables of features for the cohort's subjects.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;
use orchestrator_tables::{Table, quote_some};
use orchestrator_workflow::cohort::bare_id;
use orchestrator_workflow::screen::is_head_size;

use super::cohort::{Cohort, is_about_people};
use super::columns::{holds_numbers, is_counter, missing_codes, named, values};
use super::draft::{Draft, list, text};
use super::files::{Listing, site_template};
use super::{table_layouts, words};

/// A table of unfamiliar names needs this many numeric columns to pass for features.
const MANY_COLUMNS: usize = 5;

/// Returns which of a table's first columns holds `ids`, and in how many rows, if it is about them
/// at all.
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

struct FeatureTable<'a> {
    /// This is the file's name without its hemisphere, so that `lh` and `rh` become one modality.
    name: String,
    paths: Vec<PathBuf>,
    /// This is the table at the first path, with its column of ids.
    table: (&'a Table, usize),
    /// The column of ids is named only where the default would not find it.
    id: Option<&'a str>,
    /// The table spells an id so, if it adds to it.
    id_pattern: Option<String>,
    drop: IndexSet<&'a str>,
    missing: BTreeSet<String>,
    features: usize,
}

impl<'a> FeatureTable<'a> {
    fn of(path: &'a Path, table: &'a Table, id: usize, cohort: &Cohort) -> Option<Self> {
        let is_cohort = cohort.has_rows_in(path);
        let [site, label] = [cohort.site, cohort.label].map(|it| table.find(cohort.name(it?)));
        let is_skipped = |column| column == id || table.is_index(column) || Some(column) == site;
        let enigma = table_layouts::enigma(table).filter(|_| !is_cohort);
        let is_summary = |column: usize| {
            enigma.is_some() && table_layouts::ENIGMA_SUMMARIES.contains(&&*table.header()[column])
        };
        let is_feature = |&column: &usize| {
            Some(column) != label
                && !is_summary(column)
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
        let name = enigma.map(str::to_owned).or(table_layouts::cat12(path, table)).unwrap_or(name);
        let is_default = table.find(cohort.name(cohort.id)).or(table.find("id")).unwrap_or(0) == id;
        Some(Self {
            name,
            paths: vec![path.to_owned()],
            table: (table, id),
            id: Some(table.header()[id].as_str()).filter(|name| !is_default && !name.is_empty()),
            id_pattern: None,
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
        if let Some(pattern) = self.id_pattern.as_ref().filter(|&pattern| pattern != "{id}") {
            draft.key("id_pattern", text(pattern), "the table names each scan's file");
        }
        let is_size = matches!(table_layouts::enigma(self.table.0), Some("area" | "subcortical"))
            || self.name.ends_with("_Vgm");
        let head_size = (0..cohort.table.header().len()).find(|&column| {
            is_head_size(cohort.name(column)) && holds_numbers(cohort.table, column)
        });
        draft.head_sizes.extend(
            head_size.filter(|_| is_size).map(|it| (name.clone(), cohort.name(it).to_owned())),
        );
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
    let mut found: Vec<FeatureTable> = Vec::new();
    // DPABI summarises each subject's head motion in this folder.
    let is_here = |path: &Path| {
        path.starts_with(&listing.root) && !path.iter().any(|it| it == "RealignParameter")
    };
    let tables = || listing.tables.iter().filter(|(path, _)| is_here(path));
    let of_cat12 =
        tables().filter_map(|(path, table)| table_layouts::cat12(path, table)).collect_vec();
    let (usual, unused): (Vec<_>, Vec<_>) =
        of_cat12.iter().partition(|it| table_layouts::is_usual_in_cat12(it, &of_cat12));
    if !usual.is_empty() && !unused.is_empty() {
        draft.note(format!("these tables of CAT12's are not used: {}", quote_some(&unused)));
    }
    for (path, table) in tables() {
        let cat12 = table_layouts::cat12(path, table);
        if cat12.as_ref().is_some_and(|name| !usual.is_empty() && !usual.contains(&name)) {
            continue;
        }
        let id_pattern = cat12.and_then(|_| table_layouts::id_pattern(table, cohort.ids()));
        let id = match cohort.joined {
            _ if id_pattern.is_some() => Some(0),
            None if path == cohort.path => Some(cohort.id),
            Some(_) if cohort.has_rows_in(path) => table.find(cohort.name(cohort.id)),
            _ => id_column(table, &ids).map(|(column, _)| column),
        };
        let Some(next) = id.and_then(|id| FeatureTable::of(path, table, id, cohort)) else {
            continue;
        };
        let next = FeatureTable { id_pattern, ..next };
        match found.iter_mut().find(|other| other.is_other_hemisphere(&next)) {
            Some(other) => {
                other.features += next.features;
                other.absorb(next);
            }
            None => found.push(next),
        }
    }
    let mut alike = IndexMap::<_, Vec<FeatureTable>>::new();
    for found in found {
        alike.entry((found.table.0.header(), found.paths.len())).or_default().push(found);
    }
    let merged =
        alike.into_values().flat_map(|alike| FeatureTable::merge(alike, cohort)).collect_vec();
    merged.into_iter().map(|found| found.write(draft, cohort)).collect()
}
