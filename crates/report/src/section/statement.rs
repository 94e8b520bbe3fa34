//! An evaluation's answer in a few sentences, about the model that it leads with.

use itertools::Itertools;
use serde_json::Value;

use crate::evaluation::{Evaluation, Scheme};
use crate::records::{Record, Records};
use crate::results::{Results, entries, items, spelt, texts};
use crate::text::{count, fixed, names, p_statement, range};

const SIGNIFICANT: f64 = 0.05;

/// It says whether the model gets beyond the confounds, what it scored, and what the baselines did.
pub fn of(results: &Results, evaluation: &Evaluation) -> String {
    let Some(score) = evaluation.leader().headline.number(evaluation.metric) else {
        return format!(
            "The model `{}` has no score, because no site was tested on both classes.",
            evaluation.leader().name
        );
    };
    let sentences = [
        beyond_confounds(results, evaluation),
        Some(headline(results, evaluation, score)),
        adaptation(results, evaluation),
        baselines(evaluation),
    ];
    sentences.into_iter().flatten().join(" ")
}

/// The leading model's row of a table that has one for each evaluation and model.
pub fn leader_row<'a>(table: &'a Records, evaluation: &Evaluation) -> Option<Record<'a>> {
    table.matching(&[("evaluation", evaluation.name), ("model", evaluation.leader().name)]).pop()
}

fn beyond_confounds(results: &Results, evaluation: &Evaluation) -> Option<String> {
    let row = leader_row(&results.beyond_confounds, evaluation)?;
    let (model, confounds) = (evaluation.leader().name, names(row.text("confounds").split(", ")));
    let (column, corrected) = if evaluation.leader_was_picked() {
        ("p_bonferroni", "corrected ")
    } else {
        ("p_value", "")
    };
    let Some(p) = row.number(column) else {
        return Some(format!(
            "Whether `{model}` tells the classes apart beyond {confounds} is unknown: too few people \
             have them all, or they leave nothing of the diagnosis or the scores to explain."
        ));
    };
    let verdict = match p <= SIGNIFICANT {
        true => format!("The model `{model}` tells the classes apart"),
        false => format!("There is no evidence that `{model}` tells the classes apart"),
    };
    let left = match row.number("score") {
        Some(score) => format!(
            "with the classes balanced on the confounds, its {} is {}",
            evaluation.metric_name(),
            fixed(score, 2)
        ),
        None => "too few cases and controls are alike in the confounds to say what score is left"
            .to_owned(),
    };
    let people = match (row.number("n"), evaluation.leader().headline.number("n")) {
        (Some(n), Some(all)) if n < all => format!(", in the {n} people who could be compared"),
        _ => String::new(),
    };
    Some(format!("{verdict} beyond {confounds} ({corrected}{}{people}); {left}.", p_statement(p)))
}

fn headline(results: &Results, evaluation: &Evaluation, score: f64) -> String {
    let (leader, models) = (evaluation.leader(), evaluation.models.len());
    let setting = match evaluation.scheme {
        Scheme::LeaveOneSiteOut => "At a site that it had never seen",
        Scheme::Transfer => "Trained at one site and tested at another",
        Scheme::Holdout => "On people held out from training",
        Scheme::Pooled => "Cross-validated on the whole cohort",
        Scheme::WithinSite => "Cross-validated within a site",
        Scheme::Unknown => "On people it was not trained on",
    };
    let subject = match models {
        1 => format!("the model `{}`", leader.name),
        _ if evaluation.primary.is_some() => format!("the primary model, `{}`,", leader.name),
        2 => format!("the better of 2 models, `{}`,", leader.name),
        _ => format!("the best of {models} models, `{}`,", leader.name),
    };
    let picked = evaluation.leader_was_picked();
    let interval = evaluation
        .interval(leader, evaluation.metric)
        .map(|interval| format!("95% interval {}", range(interval, 2)));
    let p = leader.headline.number(if picked { "p_corrected" } else { "p_value" }).map(p_statement);
    let evidence = match interval.into_iter().chain(p).join("; ") {
        nothing if nothing.is_empty() => nothing,
        evidence if picked => format!(" ({evidence}; corrected for the number of models)"),
        evidence => format!(" ({evidence})"),
    };
    format!(
        "{setting}, {subject} told {} with {} {} of {}{evidence} in {} people.",
        question(results, evaluation),
        if evaluation.metric == "auc" { "an" } else { "a" },
        evaluation.metric_name(),
        fixed(score, 2),
        count(leader.headline.number("n")),
    )
}

/// "`patient` from `control` by `fc`": the two classes, and the modalities that the model reads.
fn question(results: &Results, evaluation: &Evaluation) -> String {
    let workflow = results.workflow();
    let (cohort, contrast) = (&workflow["cohort"], evaluation.contrast);
    let block = if contrast.is_empty() { cohort } else { &workflow["contrasts"][contrast] };
    let label = block["label"].as_str().or(cohort["label"].as_str()).unwrap_or_default();
    let class = |role: &str, rule: &Value| {
        let values = items(&rule["values"]).iter().map(spelt).collect_vec();
        let quoted = values.iter().map(|value| format!("`{value}`")).join(" or ");
        let are_words =
            values.iter().all(|value| value.chars().filter(|c| c.is_alphabetic()).count() > 3);
        let conditions = entries(&rule["where"]).map(|(column, _)| column).collect_vec();
        match (values.is_empty(), conditions.is_empty()) {
            (true, true) => role.to_owned(),
            (true, false) => format!("{role} (chosen by {})", names(conditions)),
            (false, false) => format!("{role} ({quoted}, chosen by {})", names(conditions)),
            (false, true) if are_words => quoted,
            (false, true) => format!("{role} (`{label}` = {quoted})"),
        }
    };
    let mut words =
        format!("{} from {}", class("cases", &block["case"]), class("controls", &block["control"]));
    if !contrast.is_empty() {
        words += &format!(" (the contrast `{contrast}`)");
    }
    let models = results.with_members([evaluation.leader().name]);
    let modalities = models.iter().flat_map(|&model| texts(&workflow["models"][model]["modality"]));
    match &modalities.unique().collect_vec()[..] {
        [] => words,
        [only] if *only == evaluation.leader().name => words,
        many if many.len() > 6 => format!("{words} by {} modalities", many.len()),
        few => format!("{words} by {}", names(few.iter().copied())),
    }
}

fn adaptation(results: &Results, evaluation: &Evaluation) -> Option<String> {
    let how = match evaluation.leader().headline.summary.text("new_site") {
        "adapt" => "adapted on its own scans, without their labels",
        "calibrate" => "adapted on its own scans, and calibrated on some of its controls",
        _ => return None,
    };
    let unadapted =
        leader_row(&results.unadapted, evaluation).and_then(|row| row.number(evaluation.metric));
    let unadapted =
        unadapted.map(|score| format!("; without that, the score was {}", fixed(score, 2)));
    Some(format!("Each unseen site was first {how}{}.", unadapted.unwrap_or_default()))
}

fn baselines(evaluation: &Evaluation) -> Option<String> {
    let site = evaluation.baseline("site-only")?.number(evaluation.metric)?;
    let covariates = evaluation.baseline("covariates-only").and_then(|baseline| {
        let score = fixed(baseline.number(evaluation.metric)?, 2);
        let covariates = match baseline.summary.text("covariates") {
            "" => "the covariates".to_owned(),
            listed => names(listed.split(", ")),
        };
        Some(format!(", and {covariates} alone gave {score} in the same people"))
    });
    Some(format!("Site alone gave {}{}.", fixed(site, 2), covariates.unwrap_or_default()))
}
