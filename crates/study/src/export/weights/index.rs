//! This module writes the two tables that all models share.

use itertools::Itertools;
use orchestrator_model::site_predictability::Predictability;
use orchestrator_tables::Writer;
use orchestrator_task::{Artifact, Failure, Level, Outputs, Provenance};

use crate::export::{Exported, Exporter, sites};

/// This is a row of `index.tsv`.
#[derive(Clone)]
pub struct IndexRow {
    pub model: String,
    pub contrast: Option<String>,
    pub modality: Option<String>,
    pub kind: String,
    pub quantity: Option<String>,
    pub file: Option<String>,
    pub note: Option<String>,
    /// A difference subtracts the weights of this model.
    pub other: Option<String>,
    /// The weights tell this one of several classes from the rest.
    pub class: Option<String>,
}

/// This is a row of `site_predictability.tsv`: the model, its contrast, and what was found.
pub struct SiteRow(pub String, pub Option<String>, pub Predictability);

/// Returns `index.tsv` and `site_predictability.tsv`, if they have rows.
pub async fn tables(exporter: Exporter<'_>, exported: &[Exported]) -> Result<Outputs, Failure> {
    let mut index = Writer::new([
        "model", "contrast", "modality", "kind", "quantity", "file", "note", "other", "class",
    ]);
    let entries = exported.iter().flat_map(|own| &own.entries).collect_vec();
    for IndexRow { model, contrast, modality, kind, quantity, file, note, other, class } in &entries
    {
        index.row(&[model, contrast, modality, kind, quantity, file, note, other, class]);
    }
    let mut by_site = Writer::new(["model", "contrast", "sites", "n", "chance", "before", "after"]);
    let rows = exported.iter().flat_map(|own| &own.predictability).collect_vec();
    for SiteRow(model, contrast, Predictability { sites, subjects, before, after }) in &rows {
        by_site.row(&[model, contrast, sites, subjects, &(*sites as f64).recip(), before, after]);
    }
    let mut files = Outputs::new();
    for (name, table, count) in
        [("index", index, entries.len()), ("site_predictability", by_site, rows.len())]
    {
        if count > 0 {
            files.insert(format!("weights/{name}.tsv"), store(exporter, table).await?);
        }
    }
    Ok(files)
}

pub async fn store(exporter: Exporter<'_>, table: Writer) -> Result<Artifact, Failure> {
    let sites = sites(exporter.dataset, exporter.dataset.cohort.indices());
    exporter
        .runner
        .write(table.finish().into(), Provenance { sites, level: Level::Aggregate })
        .await
}
