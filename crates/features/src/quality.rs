//! `qc.tsv`, and what its figures warn of.

use indexmap::IndexMap;
use itertools::Itertools;
use orchestrator_tables::Writer;

use super::Context;
use super::extraction::Extracted;
use super::modality::Modality;
use crate::images::{self, QUALITY_COLUMNS};

pub(super) struct QualityTable {
    rows: Writer,
    /// The modalities that earned each warning at each site. Measures of one run share theirs.
    warned: IndexMap<(String, String), Vec<String>>,
}

impl QualityTable {
    pub fn new() -> Self {
        let rows = Writer::new(["site", "id", "modality"].into_iter().chain(QUALITY_COLUMNS));
        Self { rows, warned: IndexMap::new() }
    }

    /// Adds one modality's subjects.
    pub fn add(
        &mut self,
        context: Context,
        name: &str,
        modality: &Modality,
        mut subjects: Vec<Extracted>,
    ) {
        let person = |extracted: &Extracted| &context.cohort.subjects[extracted.subject];
        for extracted in &mut subjects {
            let likeness = modality.places[extracted.subject]
                .and_then(|place| place.likeness)
                .filter(|likeness| !likeness.is_nan());
            extracted
                .quality
                .figures
                .extend(likeness.map(|likeness| ("likeness".to_owned(), likeness)));
            self.rows.cell(&person(extracted).site).cell(&person(extracted).id).cell(name);
            for column in QUALITY_COLUMNS {
                self.rows.cell(extracted.quality.figures.get(column));
            }
            self.rows.end_row();
        }
        for site in subjects.chunk_by(|a, b| person(a).site == person(b).site) {
            let figures = site.iter().map(|extracted| &extracted.quality).collect_vec();
            for warning in images::site_warnings(&figures) {
                let key = (person(&site[0]).site.clone(), warning);
                self.warned.entry(key).or_default().push(name.to_owned());
            }
        }
    }

    /// The table, and the warnings.
    pub fn finish(self) -> (Vec<u8>, Vec<String>) {
        let warnings = self.warned.into_iter().map(|((site, warning), modalities)| {
            format!("In {} at site {site}: {warning}", modalities.join(", "))
        });
        (self.rows.finish(), warnings.collect())
    }
}
