//! This module writes the headline scores as text for a terminal.

use std::collections::BTreeMap;
use std::fmt::Write;

use orchestrator_learn::metrics::Metric;
use orchestrator_learn::target::Target;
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
        // An evaluation for which too few sites were left has no record.
        let Some(record) = results.evaluations.get(name) else { continue };
        let scheme = record["scheme"].as_str().unwrap_or_default();
        let (metrics, metric) = (Metric::of(evaluation.target()), evaluation.metric.short_name());
        let (usual, pooled) = match evaluation.target() {
            Target::TwoClasses | Target::Classes(_) => (Metric::BalancedAccuracy, Metric::Auc),
            Target::Number => (Metric::R, Metric::R),
        };
        let tested =
            if evaluation.metric == usual { "p".to_owned() } else { format!("p ({metric})") };
        let narrowest = if evaluation.target() == Target::Number { 7 } else { 5 };
        let pooled_name = format!("pooled {}", pooled.short_name());
        let row = |model: &str,
                   n: &str,
                   score: &dyn Fn(Metric) -> String,
                   p: &str,
                   pooled: &str| {
            let column = |metric: Metric| {
                format!(" {:>1$}", score(metric), 1 + metric.short_name().len().max(narrowest))
            };
            let scores: String = metrics.clone().map(column).collect();
            format!("  {model:width$} {n:>6}{scores} {p:>8} {pooled:>0$}", 1 + pooled_name.len())
        };
        let predicting =
            evaluation.predicted.as_ref().map(|block| format!(", predicting `{}`", block.column));
        let except = if evaluation.target() == Target::Number { " except R2" } else { "" };
        let _ = writeln!(
            text,
            "\n{name} ({scheme}){}, mean over sites{except}",
            predicting.unwrap_or_default()
        );
        let short_name = |metric: Metric| metric.short_name().to_owned();
        let _ = writeln!(text, "{}", row("model", "n", &short_name, &tested, &pooled_name));
        for outcome in results.outcomes.iter().filter(|outcome| outcome.evaluation == *name) {
            let Some(cell) = outcome.cells.last() else { continue };

            let p = p_figure(
                cell.p_value(outcome.metric),
                evaluation.permutations.to_string().len().max(3),
            );
            let policy =
                outcome.new_site.map_or_else(String::new, |policy| format!("  new site: {policy}"));
            let (n, pooled) = (cell.size.total().to_string(), figure(cell.pooled.get(pooled), 3));
            let score = |metric| figure(cell.observed.get(metric), 3);
            let _ = writeln!(text, "{}{policy}", row(&outcome.model, &n, &score, &p, &pooled));
        }
        let Some(leader) = leading(workflow, name, &results.outcomes) else { continue };

        if let Some(found) = beyond_confounds.get(name) {
            let BeyondConfounds { confounds, score, p_value, p_bonferroni } = found;
            let was_picked = workflow.primary.as_ref() != Some(&leader.model);
            let corrected = if was_picked && p_value != p_bonferroni { "corrected " } else { "" };
            let p = match if was_picked { *p_bonferroni } else { *p_value } {
                Some(p) if p < 0.001 => "< 0.001".to_owned(),
                p => format!("= {}", figure(p, 3)),
            };
            let left =
                evaluation.predicted.as_ref().map(|block| Metric::of_residuals(block.target()));
            let metric = left.map_or(metric, Metric::short_name);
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

/// What rounds to zero has no sign.
fn figure(value: Option<f64>, decimals: usize) -> String {
    let Some(value) = value else { return "n/a".to_owned() };
    let is_zero = value.abs() < 0.5 * 0.1_f64.powi(decimals as i32);
    format!("{:.decimals$}", if is_zero { 0.0 } else { value })
}

/// A p-value that is combined over sites can be smaller than the permutations' own resolution.
fn p_figure(p: Option<f64>, decimals: usize) -> String {
    let least = 0.1_f64.powi(decimals as i32);
    match p {
        Some(p) if p < 0.5 * least => format!("<{least:.decimals$}"),
        _ => figure(p, decimals),
    }
}

#[test]
fn no_p_value_reads_as_zero_and_no_zero_as_negative() {
    assert_eq!([-0.0004, -0.0006].map(|value| figure(Some(value), 3)), ["0.000", "-0.001"]);
    assert_eq!([1e-7, 0.00099].map(|p| p_figure(Some(p), 3)), ["<0.001", "0.001"]);
}
