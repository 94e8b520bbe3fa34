//! Writes `qc.tsv`, and the warnings that its figures give cause for.

use indexmap::IndexMap;
use itertools::Itertools;
use orchestrator_imaging::freesurfer_stats::FIGURES;
use orchestrator_tables::Writer;

use super::context::Context;
use super::images::{self, QUALITY_COLUMNS, Quality};
use super::modality::Modality;

pub(super) struct QualityTable {
    rows: Writer,
    columns: Vec<&'static str>,
    /// Each warning at each site lists the modalities that earned it. Measures of one run share theirs.
    warned: IndexMap<(String, String), Vec<String>>,
}

impl QualityTable {
    /// FreeSurfer's figures have columns only if some modality `has_folders`.
    pub fn new(has_folders: bool) -> Self {
        let figures = FIGURES.into_iter().filter(|_| has_folders);
        let columns = QUALITY_COLUMNS.into_iter().chain(figures).collect_vec();
        let rows = Writer::new(["site", "id", "modality"].iter().chain(&columns));
        Self { rows, columns, warned: IndexMap::new() }
    }

    /// Adds one modality's subjects.
    pub fn add(
        &mut self,
        context: Context,
        name: &str,
        modality: &Modality,
        mut subjects: Vec<(usize, Quality)>,
    ) {
        let person = |subject: usize| &context.cohort.subjects[subject];
        for (subject, quality) in &mut subjects {
            let likeness = modality.places[*subject].and_then(|place| place.likeness);
            let likeness = likeness.filter(|likeness| !likeness.is_nan());
            quality.figures.extend(likeness.map(|likeness| ("likeness".to_owned(), likeness)));
            self.rows.cell(&person(*subject).site).cell(&person(*subject).id).cell(name);
            for &column in &self.columns {
                self.rows.cell(quality.figures.get(column));
            }
            self.rows.end_row();
        }
        for site in subjects.chunk_by(|a, b| person(a.0).site == person(b.0).site) {
            let figures = site.iter().map(|(_, quality)| quality).collect_vec();
            for warning in images::site_warnings(&figures) {
                let key = (person(site[0].0).site.clone(), warning);
                self.warned.entry(key).or_default().push(name.to_owned());
            }
        }
    }

    /// Returns the table, and the warnings.
    pub fn finish(self) -> (Vec<u8>, Vec<String>) {
        let warnings = self.warned.into_iter().map(|((site, warning), modalities)| {
            format!("In {} at site {site}: {warning}", modalities.join(", "))
        });
        (self.rows.finish(), warnings.collect())
    }
}
