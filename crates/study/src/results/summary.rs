//! The headline scores as text for a terminal.

use std::collections::BTreeMap;
use std::fmt::Write;

use orchestrator_learn::metrics::Metric;
use orchestrator_tables::quote_some;
use orchestrator_workflow::Workflow;

use super::{Results, leading};
use crate::results::outcome::BeyondConfounds;

/// `beyond_confounds` holds, by evaluation, what was found for its leading model.
pub fn summary(
    workflow: &Workflow,
    results: &Results,
    beyond_confounds: &BTreeMap<String, BeyondConfounds>,
) -> String {
    let mut text = format!("{}\n", workflow.name);
    if let Some(description) = &workflow.description {
        let _ = writeln!(text, "{}", description.trim());
    }
    let names = results.outcomes.iter().map(|outcome| outcome.model.chars().count());
    let width = names.fold("model".len(), usize::max);
    for (name, evaluation) in &workflow.evaluations {
        let scheme = results.evaluations[name]["scheme"].as_str().unwrap_or_default();
        let tested = if evaluation.metric == Metric::Auc { "p (AUC)" } else { "p" };
        let _ = writeln!(text, "\n{name} ({scheme}), mean over sites");
        let _ = writeln!(
            text,
            "  {:width$}      n  bal. acc.  sens.  spec.    AUC  {tested:>7}  pooled AUC",
            "model"
        );
        for outcome in results.outcomes.iter().filter(|outcome| outcome.evaluation == *name) {
            let Some(cell) = outcome.cells.last() else { continue };
            let scores = cell.observed;
            let [accuracy, sensitivity, specificity, auc, pooled] = [
                scores.balanced_accuracy,
                scores.sensitivity,
                scores.specificity,
                scores.auc,
                scores.pooled_auc,
            ]
            .map(|score| figure(score, 3));
            let p = figure(
                cell.p_value(outcome.metric),
                evaluation.permutations.to_string().len().max(3),
            );
            let policy =
                outcome.new_site.map_or_else(String::new, |policy| format!("  new site: {policy}"));
            let (model, n) = (&outcome.model, cell.n);
            let _ = writeln!(
                text,
                "  {model:width$} {n:6} {accuracy:>10} {sensitivity:>6} {specificity:>6} {auc:>6} {p:>8} {pooled:>11}{policy}"
            );
        }
        let Some(leader) = leading(workflow, name, &results.outcomes) else { continue };
        let metric = if evaluation.metric == Metric::Auc { "AUC" } else { "bal. acc." };
        if let Some(found) = beyond_confounds.get(name) {
            let BeyondConfounds { confounds, score, p_value, p_bonferroni } = found;
            let was_picked = workflow.primary.as_ref() != Some(&leader.model);
            let corrected = if was_picked && p_value != p_bonferroni { "corrected " } else { "" };
            let p = match if was_picked { *p_bonferroni } else { *p_value } {
                Some(p) if p < 0.001 => "< 0.001".to_owned(),
                p => format!("= {}", figure(p, 3)),
            };
            let (model, confounds, score) =
                (&leader.model, quote_some(confounds), figure(*score, 3));
            let _ = writeln!(
                text,
                "  `{model}` beyond {confounds}: {metric} {score}, {corrected}p {p}"
            );
        }
        if let Some(cell) = &leader.unadapted {
            let (model, score) = (&leader.model, figure(cell.observed.get(leader.metric), 3));
            let _ = writeln!(text, "  `{model}` with unseen sites not adapted: {metric} {score}");
        }
    }
    text
}

fn figure(value: Option<f64>, decimals: usize) -> String {
    value.map_or_else(|| "n/a".to_owned(), |value| format!("{value:.decimals$}"))
}
