//! The methods, as the prose of a paper. The run words each measure, step, learner and fusion in
//! `run.json`, and this joins those phrases into sentences.

mod features;
mod models;
mod statistics;

use indexmap::IndexMap;
use itertools::Itertools;
use orchestrator_tables::counted;
use serde_json::Value;

use crate::effects::Effects;
use crate::evaluation::{Evaluation, Scheme};
use crate::page::Page;
use crate::results::{Results, entries, spelt, texts};
use crate::target::Target;
use crate::text::{capitalised, count, listed, names, thousands};

/// These settings say where data lie, or are given in other words.
const UNSAID: &[&str] = &[
    "kind",
    "use",
    "models",
    "path",
    "timeseries",
    "confounds",
    "labels",
    "subjects",
    "id",
    "max_missing",
    "mask",
    "white_matter_mask",
    "csf_mask",
];

/// Describes the people, the leading model with its evaluation, and the effects.
pub fn of_report(
    page: &mut Page,
    results: &Results,
    first: Option<&Evaluation>,
    effects: &[Effects],
) {
    let models = leading_models(results, first);
    let target = first.map(|own| &own.target).or(effects.first().map(|own| &own.target));
    page.paragraph(
        target.map(|target| sample(results, target, first, effects)).unwrap_or_default(),
    );
    let features = features::describe(page, results, &modalities(results, &models, effects));
    page.paragraph(features);
    if let Some(evaluation) = first {
        let described = models::describe(page, results, &models);
        page.paragraph(format!(
            "{described} {}",
            models::fitting(results, &models, &evaluation.target)
        ));
        let statistics = statistics::of_scores(page, results, evaluation);
        page.paragraph(format!("{} {statistics}", splits(results, evaluation)));
    }
    let effects = statistics::of_effects(page, effects);
    let software = format!(
        "The analyses ran in orchestrator {}, with the seed {}.",
        results.version(),
        results.workflow()["seed"]
    );
    page.paragraph(format!("{effects} {software}").trim_start().to_owned());
}

/// Describes what [`of_report`] leaves out. `shows_patterns` tells whether the supplement has any.
pub fn of_supplement(
    page: &mut Page,
    results: &Results,
    evaluations: &[Evaluation],
    effects: &[Effects],
    shows_patterns: bool,
) {
    let told = leading_models(results, evaluations.first());
    let all = results
        .with_members(evaluations.iter().flat_map(|own| &own.models).map(|model| model.name));
    let models = all.into_iter().filter(|model| !told.contains(model)).collect_vec();
    let mut untold = modalities(results, &models, &[]);
    untold.retain(|modality| !modalities(results, &told, effects).contains(modality));
    let features = features::describe(page, results, &untold);
    page.paragraph(features);
    let models = models::describe(page, results, &models);
    page.paragraph(models);
    let mut alike = IndexMap::<String, Vec<&str>>::new();
    for evaluation in evaluations.iter().skip(1) {
        let words =
            format!("{} {}", splits(results, evaluation), statistics::site_weights(evaluation));
        alike.entry(words).or_default().push(evaluation.name);
    }
    for (words, own) in alike {
        page.paragraph(format!("{}. {words}", subject("evaluation", &own)));
    }
    let further = statistics::of_supplement(page, results, shows_patterns);
    page.paragraph(further);
}

/// Returns the leading model and its members.
fn leading_models<'a>(results: &'a Results, first: Option<&Evaluation<'a>>) -> Vec<&'a str> {
    results.with_members(first.map(|evaluation| evaluation.leader().name)).into_iter().collect()
}

fn modalities<'a>(results: &'a Results, models: &[&str], effects: &[Effects<'a>]) -> Vec<&'a str> {
    let of_models =
        models.iter().flat_map(|&model| texts(&results.workflow()["models"][model]["modality"]));
    of_models.chain(effects.iter().map(|own| own.map.modality)).unique().collect()
}

fn splits(results: &Results, evaluation: &Evaluation) -> String {
    texts(&results.run["evaluations"][evaluation.name]["description"]).join(" ")
}

fn sample(
    results: &Results,
    target: &Target,
    first: Option<&Evaluation>,
    effects: &[Effects],
) -> String {
    let cohort = &results.workflow()["cohort"];
    let mut said = Vec::new();
    if let Some(evaluation) = first {
        let (people, tests) = (count(evaluation.leader().headline.number("n")), evaluation.tests());
        // The tests of a holdout include named sets, which are no places.
        let place = if (2..=12).contains(&tests.len()) && evaluation.scheme != Scheme::Holdout {
            format!(", from {}", names(tests))
        } else {
            String::new()
        };
        said.push(format!("The tested sample held {people} people{place}."));
    } else if let Some(largest) = effects.iter().max_by_key(|own| own.subjects) {
        let (people, sites) = (thousands(largest.subjects), counted(largest.sites, "site"));
        let bound =
            if effects.iter().all(|own| own.subjects == largest.subjects) { "" } else { "up to " };
        said.push(format!("The sample held {bound}{people} people from {sites}."));
    }
    said.push(match target {
        Target::TwoClasses { cases, controls } => {
            format!(
                "Cases were those with {}, and controls those with {}.",
                cases.rule, controls.rule
            )
        }
        Target::Classes(classes) => format!("The classes were {}.", names(classes.iter().copied())),
        Target::Number(column) => format!("The target was `{column}`."),
    });
    let conditions =
        entries(&cohort["where"]).map(|(column, value)| format!("`{column}` {}", spelt(value)));
    let conditions = listed(conditions);
    if !conditions.is_empty() {
        said.push(format!("People were included only with {conditions}."));
    }
    said.join(" ")
}

/// Returns a phrase of `run.json` with its citations in the places of `[ref]`. The phrase is made of
/// the `block`'s kind and settings if the run has no `wording` for it, as in a folder of 0.1.0.
fn phrase(page: &mut Page, wording: &Value, block: &Value, lead_in: &str) -> String {
    let Some(text) = wording["text"].as_str() else {
        return format!("{lead_in}`{}`{}", spelt(&block["kind"]), settings(block, UNSAID));
    };
    let (mut parts, mut references) = (text.split(" [ref]"), texts(&wording["references"]));
    let mut phrase = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        phrase += &(page.cite(references.next()) + part);
    }
    phrase + &page.cite(references)
}

/// Lists those of a block's settings that did something, as in ` (key: value; key: value)`.
fn settings(block: &Value, unsaid: &[&str]) -> String {
    let given = entries(block).filter(|(key, _)| !unsaid.contains(key));
    let given = given.map(|(key, value)| (key.replace('_', " "), spelt(value)));
    let given = given.filter(|(_, value)| !["", "0", "no"].contains(&value.as_str()));
    let said = given.map(|(key, value)| format!("{key}: {value}")).join("; ");
    if said.is_empty() { said } else { format!(" ({said})") }
}

/// Returns "The model `a`" or "The models `a` and `b`".
fn subject(noun: &str, members: &[&str]) -> String {
    let plural = if members.len() > 1 { "s" } else { "" };
    capitalised(&format!("the {noun}{plural} {}", names(members.iter().copied())))
}
