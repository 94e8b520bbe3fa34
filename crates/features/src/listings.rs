//! Writes the tables that list who was excluded and which cells were screened out.

use itertools::Itertools;
use orchestrator_tables::Writer;
use orchestrator_workflow::cohort::Exclusion;
use orchestrator_workflow::screen::Screened;

/// Returns `excluded.tsv`, from sorted rows. People without an id share a row for each site and
/// reason.
pub fn excluded_table(excluded: &[Exclusion]) -> Vec<u8> {
    let mut table = Writer::new(["site", "id", "modality", "reason", "count"]);
    let rows = excluded.iter().map(|row| (&row.site, &row.id, &row.modality, &row.reason));
    for (count, (site, id, modality, reason)) in
        rows.dedup_by_with_count(|a, b| a == b && a.1.is_empty())
    {
        let [site, id] = [site, id].map(|text| (!text.is_empty()).then_some(text));
        table.row(&[&site, &id, modality, reason, &count]);
    }
    table.finish()
}

/// Returns `screened.tsv`.
pub(super) fn screened_table(cells: &[Screened]) -> Vec<u8> {
    let mut table =
        Writer::new(["site", "id", "modality", "file", "row", "column", "value", "reason"]);
    for Screened { site, id, modality, file, row, column, value, cause } in cells {
        table.row(&[site, id, modality, file, row, column, value, &cause.describe()]);
    }
    table.finish()
}
