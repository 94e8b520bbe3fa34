//! This module writes the workflow that stands behind `predict MODEL TABLE`.

use std::path::Path;

use itertools::Itertools;
use orchestrator_model::TableLayout;
use orchestrator_tables::{Table, casefold};
use orchestrator_task::Failure;
use serde_json::{Value, json};

/// These columns of ids are tried after the training table's own, and before the first column.
const USUAL_IDS: [&str; 2] = ["participant_id", "id"];

/// Returns a workflow that reads the table at `path` as the model's cohort table was read, as far
/// as it has the same columns. It is one line long, so that messages about it point at the table's
/// header.
pub fn workflow_for_table(file: &str, model: &[u8], path: &Path) -> Result<String, Failure> {
    let model = super::open(file, model)?;
    let mut table = Table::read(path).map_err(Failure::input)?;
    let is_multisite = model.root.data().iter().any(|needs| needs.sites.len() > 1);
    let TableLayout { id, site, labels, missing, mut rename, mut recode } =
        model.training.map(|training| training.layout).unwrap_or_default();
    let first = (0..table.header().len()).find(|&column| !table.is_index(column)).unwrap_or(0);
    rename
        .retain(|old, new| table.find(old).inspect(|&column| table.rename(column, new)).is_some());
    let has = |column: &str| table.find(column).is_some();
    recode.retain(|column, _| has(column));

    let id = id.as_deref().into_iter().chain(USUAL_IDS).find(|column| has(column));
    let id = id.unwrap_or(&table.header()[first]);
    let usual_site = (is_multisite || site.is_some()).then_some("site");
    let site = site.as_deref().into_iter().chain(usual_site).find(|column| has(column));
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let mut cohort =
        json!({ "table": name, "id": id, "missing": missing, "rename": rename, "recode": recode });
    if let Some(site) = site.filter(|site| casefold(site) != casefold(id)) {
        cohort["site"] = json!(site);
    }
    if let Some(labels) = labels.filter(|labels| has(&labels.column)) {
        cohort["label"] = json!(labels.column);
        cohort["case"] = json!(labels.case);
        cohort["control"] = json!(labels.control);
    }
    Ok(format!("cohort = {}\n", inline(&cohort)))
}

/// Writes an inline TOML value. JSON's strings, and lists of them, are TOML's too.
fn inline(value: &Value) -> String {
    let Value::Object(entries) = value else { return value.to_string() };
    let entries = entries.iter().map(|(key, value)| format!("{} = {}", json!(key), inline(value)));
    format!("{{ {} }}", entries.format(", "))
}
