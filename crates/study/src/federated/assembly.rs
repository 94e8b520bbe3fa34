//! This module puts the results of a study together from its sites' scores.

use itertools::Itertools;
use orchestrator_learn::metrics::{Metric, Scores};
use orchestrator_learn::stats::stouffer;
use orchestrator_learn::target::Target;
use orchestrator_tables::quote_some;
use orchestrator_workflow::Workflow;
use orchestrator_workflow::analysis::{Evaluation, Plan, Scheme};

use super::messages::SharedRow;
use crate::results::outcome::{Outcome, SummaryRow};
use crate::results::{self, Results};

/// Adds `scored` to the `results` that the open sites found among themselves.
pub fn complete(
    results: &mut Results,
    workflow: &Workflow,
    closed: &[String],
    scored: Vec<SharedRow>,
) {
    let mut local = std::mem::take(&mut results.outcomes);
    for (name, evaluation) in &workflow.evaluations {
        let mut own: Vec<Outcome> =
            local.extract_if(.., |outcome| outcome.evaluation == *name).collect();
        if closed.iter().any(|site| evaluation.involves(site)) {
            let rows = scored.iter().filter(|row| row.evaluation == *name).collect_vec();
            own = merged(workflow, name, evaluation, own, &rows);
            let description = describe(evaluation, closed);
            let mut record = results::record(evaluation, &description);
            record["from_aggregates"] = true.into();
            results.evaluations.insert(name.clone(), record);
            if evaluation.scheme == Scheme::LeaveOneSiteOut {
                results.warnings.push(format!("In evaluation `{name}`, each model is a combination of site models, not a pooled fit."));
            }
            results.warnings.extend(omissions(evaluation.target()).map(|omitted| {
                format!(
                    "Evaluation `{name}` has no {omitted}, since some sites share only aggregates."
                )
            }));
            results.warnings.extend(withheld_errors(name, &rows));
        }
        results.outcomes.extend(own);
    }
    let effects = super::effects::involving(workflow, closed);
    results.with_closed_effects =
        effects.filter_map(|(_, block)| Some(block.question()?.to_owned())).collect();
    results.warnings.push(format!(
        "Only aggregates left {}. Their per-subject tables stay with them, so curves, demographics, scores by subgroup, the tests of single confounds, weights and saved models are not made for them. Such a site holds some people back where its answers would otherwise single out a few; all counts are of those who took part, and its operator can say how many did not.",
        quote_some(closed)
    ));
}

/// Names the results of a target that would need single people's values.
fn omissions(target: Target) -> Option<&'static str> {
    match target {
        Target::TwoClasses => None,
        Target::Classes(_) => Some("confusion matrix or scores of single classes"),
        Target::Number => Some("brain-age gap, calibration or baseline of the median"),
    }
}

/// Returns a warning if any of an evaluation's `rows` came without its MAE.
fn withheld_errors(evaluation: &str, rows: &[&SharedRow]) -> Option<String> {
    let withheld = rows.iter().filter(|row| row.cell.observed.withholds_mae());
    let sites = withheld.map(|row| &row.cell.test).sorted().dedup().collect_vec();
    (!sites.is_empty()).then(|| {
        format!(
            "In evaluation `{evaluation}`, `mae` is withheld at {} for a model that overestimates or underestimates only a few people there. A mean over sites that needs it has no `mae` either; use `rmse`, which is always given.",
            quote_some(sites)
        )
    })
}

fn merged(
    workflow: &Workflow,
    name: &str,
    evaluation: &Evaluation,
    mut outcomes: Vec<Outcome>,
    rows: &[&SharedRow],
) -> Vec<Outcome> {
    outcomes.iter_mut().for_each(|outcome| drop(outcome.cells.pop()));
    let declared = Plan::names(workflow, evaluation);
    for row in rows {
        let place =
            outcomes.iter().position(|outcome| outcome.model == row.model).unwrap_or_else(|| {
                outcomes.push(Outcome {
                    evaluation: name.to_owned(),
                    model: row.model.clone(),
                    ablates: row.ablates.clone(),
                    ..Outcome::asking(evaluation)
                });
                outcomes.len() - 1
            });
        outcomes[place].cells.push(row.cell.clone());
        outcomes[place].choices.extend(row.choices.iter().cloned());
    }
    // Baselines and ablations are only scored within sites.
    outcomes.retain(|outcome| {
        !evaluation.crosses_sites() || declared.contains(&outcome.model.as_str())
    });
    for outcome in &mut outcomes {
        (outcome.transfer, outcome.from_aggregates, outcome.unadapted) =
            (evaluation.scheme == Scheme::Transfer, true, None);
        if declared.contains(&outcome.model.as_str()) {
            let plan = Plan::of(workflow, &outcome.model);
            (outcome.new_site, outcome.members) =
                (results::policy(evaluation, &plan), results::members(&plan));
        }
        outcome
            .choices
            .sort_by(|a, b| (&a.train, a.repeat, a.fold).cmp(&(&b.train, b.repeat, b.fold)));
        outcome.cells.sort_by(|a, b| (&a.train, &a.test).cmp(&(&b.train, &b.test)));
        outcome.cells.push(headline(evaluation, &outcome.cells));
    }
    outcomes
}

fn headline(evaluation: &Evaluation, cells: &[SummaryRow]) -> SummaryRow {
    let parts = cells
        .iter()
        .filter(|cell| evaluation.scheme != Scheme::Transfer || cell.train != cell.test)
        .collect_vec();
    let train = if evaluation.scheme == Scheme::LeaveOneSiteOut { "others" } else { "all" };
    let mut headline =
        SummaryRow::over(train, "all", &parts, evaluation.target(), evaluation.site_weights);
    headline.pooled = match evaluation.target() {
        Target::TwoClasses => pooled_two_classes(&parts),
        Target::Classes(_) | Target::Number => Scores::default(),
    };
    if evaluation.crosses_sites() {
        // Each site's null holds its model fixed, and one site's labels trained the next one's
        // model, so the nulls cannot be averaged.
        headline.null = Default::default();
        headline.combined_p_value =
            headline.observed.get(evaluation.metric).and(combined(&parts, evaluation));
    }
    headline
}

/// The sites' counts and rates give the pooled balanced accuracy, but not the pooled AUC.
fn pooled_two_classes(parts: &[&SummaryRow]) -> Scores {
    let rate = |metric: Metric, class: usize| {
        let size = |cell: &SummaryRow| cell.size.controls_and_cases()[class];
        let total: usize = parts.iter().map(|cell| size(cell)).sum();
        let right =
            parts.iter().filter_map(|cell| Some(cell.observed.get(metric)? * size(cell) as f64));
        (total > 0).then(|| right.sum::<f64>() / total as f64)
    };
    let rates = rate(Metric::Sensitivity, 1).zip(rate(Metric::Specificity, 0));
    let accuracy = rates.map(|(sensitivity, specificity)| (sensitivity + specificity) / 2.0);
    Scores::from_fn(|metric| accuracy.filter(|_| metric == Metric::BalancedAccuracy))
}

fn combined(cells: &[&SummaryRow], evaluation: &Evaluation) -> Option<f64> {
    let merit = |scores: &Scores| Some(evaluation.metric.merit(scores.get(evaluation.metric)?));
    stouffer::p_value(cells.iter().filter_map(|cell| {
        let null = cell.null.iter().filter_map(|scores| merit(&scores));
        let weight = cell.weight(evaluation.site_weights);
        Some((stouffer::normal_score(merit(&cell.observed)?, null)?, weight))
    }))
}

fn describe(evaluation: &Evaluation, closed: &[String]) -> String {
    let sites = closed.iter().filter(|site| evaluation.involves(site)).join(", ");
    let design = match evaluation.scheme {
        Scheme::WithinSite => "Each site was evaluated alone, by nested cross-validation.",
        Scheme::Transfer => {
            "A linear model tuned at each site was tested at each other site, and at its own by nested cross-validation."
        }
        _ => {
            "Each site in turn was tested by a combination of the other sites' linear models, not by a pooled fit: shared steps were fitted from \
             per-site sufficient statistics, and the models were scaled to one length and averaged by sample size. Sites that share features were pooled into one model."
        }
    };
    let test = match (evaluation.permutations, evaluation.crosses_sites()) {
        (0, _) => String::new(),
        (permutations, false) => format!(
            " Labels were permuted {permutations} times within sites, and everything that sees a label was redone."
        ),
        (permutations, true) => format!(
            " Each test site's labels were permuted {permutations} times under the fixed model, and the sites' tests were combined by Stouffer's weighted sum, with its variance doubled because the sites train one another's models."
        ),
    };
    format!("{design} No subject's record left {sites}.{test}")
}
