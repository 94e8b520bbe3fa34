//! What a results folder of release 0.1.0 lacks.

use serde_json::json;

use super::Results;

pub const VERSION: &str = "0.1.0";

pub const LATER_COLUMNS: &[&str] =
    &["beside", "covariates", "confounds", "correlation", "simultaneous_low", "simultaneous_high"];

/// Adds to `run.json` what later releases record of each evaluation. That release had no primary
/// model, and led with the best.
pub fn complete(results: &mut Results) {
    let Results { run, summary, ablation, .. } = results;
    for (name, evaluation) in run["evaluations"].as_object_mut().into_iter().flatten() {
        let metric = if evaluation["metric"] == "auc" { "auc" } else { "balanced_accuracy" };
        let headlines = summary.matching(&[("evaluation", name), ("test", "all")]);
        // A fusion without one of its members has rows too, but the workflow does not declare it.
        let scored = headlines.iter().map(|row| (row.number(metric).unwrap_or(-1.0), row));
        let is_ablation = |model: &str| {
            ablation.rows().any(|row| {
                model == format!("{}-without-{}", row.text("model"), row.text("dropped"))
            })
        };
        let declared = scored.filter(|(_, row)| !is_ablation(row.text("model")));
        let best = declared.min_by(|a, b| b.0.total_cmp(&a.0));
        let Some(evaluation) = evaluation.as_object_mut() else { continue };
        let description = evaluation.get("description").and_then(|text| text.as_str());
        let from_aggregates =
            description.is_some_and(|text| text.contains("No subject's record left"));
        evaluation.insert("from_aggregates".into(), from_aggregates.into());
        evaluation.insert("leading".into(), json!(best.map(|(_, row)| row.text("model"))));
        let baselines =
            json!({ "site-only": "site alone", "covariates-only": "the covariates alone" });
        evaluation.insert("baselines".into(), baselines);
    }
}
