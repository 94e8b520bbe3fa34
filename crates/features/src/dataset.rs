//! Holds a cohort with its features.

use std::collections::BTreeMap;

use bytes::Bytes;
use futures::future::try_join_all;
use indexmap::IndexMap;
use itertools::Itertools;
use orchestrator_tables::Writer;
use orchestrator_task::{Artifact, Failure, Runner};
use orchestrator_workflow::Workflow;
use orchestrator_workflow::cohort::{Cohort, Exclusion};

use super::column_map::spans;
use super::context::Context;
use super::extraction::{self, Extracted, Readers};
use super::inventory::{CohortInventory, PendingModality};
use super::listings::screened_table;
use super::modality::Modality;
use super::quality::QualityTable;
use super::schema::FeatureSchema;
use super::selection::Selection;
use super::surveyed::SurveyedSite;
use super::{notes, tabular};

#[derive(Default)]
pub struct Dataset {
    pub cohort: Cohort,
    pub excluded: Vec<Exclusion>,
    /// These are in plain words, for the terminal, `run.json` and the report.
    pub warnings: Vec<String>,
    /// These are those of the `warnings` that concern the cohort, or suggest that some data is wrong.
    pub grave_warnings: Vec<String>,
    /// This holds a hash under the name of each input, for `run.json`.
    pub input_hashes: BTreeMap<String, String>,
    /// These are more files for the results folder, such as `qc.tsv`.
    pub files: Vec<(String, Bytes)>,
    /// These are sets of subjects with identical data in some modality. Sets may overlap.
    pub duplicates: Vec<Vec<usize>>,
    /// A site that shares only aggregates leaves these subjects out of every evaluation.
    pub held_back: Vec<usize>,
    pub(super) modalities: IndexMap<String, Modality>,
}

impl Dataset {
    pub fn has(&self, modality: &str, subject: usize) -> bool {
        self.modalities.get(modality).is_some_and(|modality| modality.places[subject].is_some())
    }

    /// Returns the features of `subjects`, who all have them, with the modalities side by side. It
    /// names only the artifacts of those subjects' sites, and no modality, so that keys stay
    /// stable.
    pub fn select(&self, modalities: &[String], subjects: &[usize]) -> (Selection, Vec<Artifact>) {
        Selection::of(&modalities.iter().map(|name| &self.modalities[name]).collect_vec(), subjects)
    }

    /// Returns what all of a modality's features stand for, the dropped ones too.
    pub fn schema(&self, modality: &str) -> &FeatureSchema {
        &self.modalities[modality].schema
    }

    /// Returns how many features the models get from each modality.
    pub fn widths(&self) -> BTreeMap<&String, usize> {
        self.modalities.iter().map(|(name, modality)| (name, modality.width())).collect()
    }

    /// For each column that a selection has of the modality, returns its index in
    /// [`Dataset::schema`].
    pub fn kept(&self, modality: &str) -> Vec<usize> {
        self.modalities[modality].kept.iter().cloned().flatten().collect()
    }

    /// `stays` has an entry for each column that a selection has of the modality.
    pub fn keep_features(&mut self, name: &str, stays: &[bool]) {
        let (kept, modality) = (self.kept(name), &mut self.modalities[name]);
        let staying = || stays.iter().positions(|&stays| stays).enumerate();
        for site in &mut modality.sites {
            let mut sources = vec![None; stays.len()];
            for run in &site.spans {
                (0..run.len).for_each(|step| sources[run.to + step] = Some(run.from + step));
            }
            site.spans = spans(staying().filter_map(|(to, column)| Some((to, sources[column]?))));
        }
        let common = spans(staying().map(|(to, column)| (to, kept[column])));
        modality.kept = common.iter().map(|run| run.from..run.from + run.len).collect();
    }
}

/// Extracts the modalities that models use or evaluations require.
pub async fn extract(
    runner: &dyn Runner,
    workflow: &Workflow,
    inventory: CohortInventory,
) -> Result<Dataset, Failure> {
    extract_only(runner, workflow, inventory, &workflow.used_modalities()).await
}

pub async fn extract_only(
    runner: &dyn Runner,
    workflow: &Workflow,
    inventory: CohortInventory,
    names: &[String],
) -> Result<Dataset, Failure> {
    extract_for(runner, workflow, inventory, names, Readers::Tasks).await
}

pub(super) async fn extract_for(
    runner: &dyn Runner,
    workflow: &Workflow,
    inventory: CohortInventory,
    names: &[String],
    readers: Readers,
) -> Result<Dataset, Failure> {
    let CohortInventory {
        cohort,
        purpose,
        sites,
        mut modalities,
        mut excluded,
        screened,
        mut warnings,
        asset_hashes,
        ..
    } = inventory;
    let context = Context { runner, workflow, cohort: &cohort, purpose: &purpose };
    modalities.retain(|name, _| names.contains(name));
    let mut extracted = extraction::extract(context, &sites, names).await?;
    let finishing = modalities.iter_mut().map(|(name, pending)| {
        finish(context, name, pending, extracted.get(name).map_or(&[], Vec::as_slice), readers)
    });
    try_join_all(finishing.collect_vec()).await?;
    notes::verify(modalities.values().map(|pending| &pending.notes))?;

    let (mut finished, mut duplicates, mut files) = (IndexMap::new(), Vec::new(), Vec::new());
    let (mut quality, mut dropped, mut screened) = (None, None, screened.cells);
    let mut grave_warnings = warnings.clone();
    let has_folders = modalities.values().any(|pending| !pending.qualities.is_empty());
    for (name, PendingModality { notes, ready, mut qualities, .. }) in modalities {
        let modality = ready.ok_or_else(|| {
            Failure::system(format!("`{name}` has no features, and no reason why"))
        })?;
        let own = extracted.remove(&name).into_iter().flatten();
        qualities.extend(own.map(|Extracted { subject, quality, .. }| (subject, quality)));
        if !qualities.is_empty() {
            let table = quality.get_or_insert_with(|| QualityTable::new(has_folders));
            table.add(context, &name, &modality, qualities);
        }
        for feature in &notes.dropped {
            dropped
                .get_or_insert_with(|| Writer::new(["modality", "feature"]))
                .row(&[&name, feature]);
        }
        warnings.extend(notes.all_warnings(&name, &cohort));
        grave_warnings.extend(notes.grave_warnings(&name, &cohort));
        excluded.extend(
            notes
                .excluded
                .into_iter()
                .map(|(subject, reason)| cohort.subjects[subject].exclusion(Some(&name), reason)),
        );
        duplicates.extend(notes.twins);
        screened.extend(notes.screened.cells);
        finished.insert(name, modality);
    }
    excluded.sort();
    if let Some((table, doubts)) = quality.map(QualityTable::finish) {
        files.push(("qc.tsv".to_owned(), table.into()));
        warnings.extend(doubts);
    }
    files.extend(dropped.map(|table| ("dropped_features.tsv".to_owned(), table.finish().into())));
    if !screened.is_empty() {
        files.push(("screened.tsv".to_owned(), screened_table(&screened).into()));
    }
    Ok(Dataset {
        cohort,
        excluded,
        warnings,
        grave_warnings,
        held_back: Vec::new(),
        input_hashes: asset_hashes
            .into_iter()
            .chain(sites.iter().flat_map(|site| hashes(site, names)))
            .collect(),
        files,
        duplicates: duplicates.into_iter().sorted().dedup().collect(),
        modalities: finished,
    })
}

async fn finish(
    context: Context<'_>,
    name: &str,
    pending: &mut PendingModality,
    extracted: &[Extracted],
    readers: Readers,
) -> Result<(), Failure> {
    let PendingModality { notes, ready: ready @ None, tables, arrays, .. } = pending else {
        return Ok(());
    };
    let mut matrices = extraction::stack(context, name, extracted, readers, notes).await?;
    matrices.append(tables);
    matrices.extend(tabular::read_arrays(context, name, arrays, notes).await?);
    if notes.problems.0.is_empty() && notes.unreadable.is_empty() {
        *ready = Modality::combine(context, name, matrices, notes).await?;
    }
    Ok(())
}

/// Returns the hashes of the files that a site's subjects and `names` come from, as `site:path`.
fn hashes(site: &SurveyedSite, names: &[String]) -> Vec<(String, String)> {
    let shared = names.iter().filter_map(|name| site.listing.shared.get(name)?.as_ref().ok());
    let own = site
        .files()
        .filter(|(prepared, ..)| prepared.gives_any(names))
        .map(|(.., found)| &found.files);
    let folders =
        names.iter().filter_map(|name| site.listing.freesurfer.get(name)).flatten().flatten();
    let files = shared
        .chain(own)
        .chain(folders.map(|found| &found.files))
        .flatten()
        .map(|file| (&file.path, file.digest));
    let files =
        files.chain(site.listing.rows.tables.iter().zip(site.listing.tables.iter().copied()));
    files.map(|(path, digest)| (format!("{}:{path}", site.name()), digest.to_string())).collect()
}
