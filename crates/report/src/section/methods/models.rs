//! What each model did with its features.

use indexmap::IndexMap;
use itertools::Itertools;
use serde_json::Value;

use super::{phrase, subject};
use crate::page::Page;
use crate::results::{Results, entries, items, texts};
use crate::target::Target;
use crate::text::{listed, names};

const BAYESIAN_SEARCH: &str = "Snoek J, Larochelle H, Adams RP (2012). Practical Bayesian optimization of machine learning algorithms. Advances in Neural Information Processing Systems 25.";
/// A campaign with more models than this to describe is summed up in one sentence.
const MOST_OF_A_CAMPAIGN: usize = 6;

/// Models that differ only in their modalities share a sentence. Members come before their fusions.
pub fn describe(page: &mut Page, results: &Results, models: &[&str]) -> String {
    let workflow = results.workflow();
    let mut models =
        models.iter().copied().filter(|&model| workflow["models"][model].is_object()).collect_vec();
    let mut campaigns = Vec::new();
    for (campaign, members) in entries(&workflow["campaigns"]) {
        let own = texts(members).filter(|member| models.contains(member)).collect_vec();
        if own.len() > MOST_OF_A_CAMPAIGN {
            models.retain(|model| !own.contains(model));
            campaigns.push(format!(
                "The campaign `{campaign}` compared {} models, whose settings are in `run.json`; only \
                 `{}` is described here.",
                items(members).len(),
                own[0]
            ));
            models.push(own[0]);
        }
    }
    let mut alike = IndexMap::<(bool, String), Vec<&str>>::new();
    for name in
        models.into_iter().sorted_by_key(|&name| !workflow["models"][name]["fusion"].is_null())
    {
        let is_fusion = !workflow["models"][name]["fusion"].is_null();
        alike.entry((is_fusion, recipe(page, results, name))).or_default().push(name);
    }
    let sentence = |((is_fusion, recipe), models): ((bool, String), Vec<&str>)| {
        if is_fusion {
            return format!(
                "{} {} {recipe}.",
                subject("model", &models),
                if models.len() > 1 { "were" } else { "was" }
            );
        }
        let with_modalities = models.iter().map(|&name| {
            match texts(&workflow["models"][name]["modality"]).collect_vec() {
                own if own.is_empty() || own == [name] => format!("`{name}`"),
                own => format!("`{name}` (on {})", names(own)),
            }
        });
        format!(
            "In the model{} {}, {recipe}.",
            if models.len() > 1 { "s" } else { "" },
            listed(with_modalities)
        )
    };
    campaigns.into_iter().chain(alike.into_iter().map(sentence)).join(" ")
}

fn recipe(page: &mut Page, results: &Results, name: &str) -> String {
    let (model, wordings) =
        (&results.workflow()["models"][name], &results.run["methods"]["models"][name]);
    if model["predictions"].is_string() {
        return "the predictions were made with other software on the same splits, and the program \
                cannot vouch for their training".to_owned();
    }
    let fusion = model["fusion"].is_object().then(|| {
        let joint = if model["fusion"]["kind"] == "best" { "among" } else { "over" };
        let rule = phrase(page, &wordings["fusion"], &model["fusion"], "the fusion ");
        format!("{rule} {joint} {}", names(texts(&model["fusion"]["models"])))
    });
    let mut phrases = |blocks: Vec<&Value>, key: &str, lead_in: &str| {
        let each = blocks.into_iter().enumerate();
        each.map(|(place, block)| phrase(page, &wordings[key][place], block, lead_in)).collect_vec()
    };
    let steps = items(&model["steps"]).iter().filter(|step| step["use"] != false).collect();
    let mut stages = phrases(steps, "steps", "passed through ");
    match &phrases(items(&model["learner"]).iter().collect(), "learners", "the learner ")[..] {
        [] => {}
        [only] => stages.push(format!("given to {only}")),
        several => stages
            .push(format!("given to whichever the inner loop chose of {}", several.join(", or "))),
    }
    let mut recipe = match (fusion, stages.is_empty()) {
        (Some(fusion), true) => fusion,
        (Some(fusion), false) => format!("{fusion}, whose result was {}", stages.join(", then ")),
        (None, _) => format!("the features were {}", stages.join(", then ")),
    };
    if model["search"] == "bayes" {
        recipe += &format!(", tuned by Bayesian optimisation{}", page.cite([BAYESIAN_SEARCH]));
    }
    recipe
}

/// Says what holds for the fitting of all these models.
pub fn fitting(results: &Results, models: &[&str], target: &Target) -> String {
    let mut said = "Missing values were replaced by the mean of the training subjects. That, and every \
                    step, was done anew on each outer and inner training set, and the inner loop chose among \
                    the values of each hyperparameter."
        .to_owned();
    if let Target::TwoClasses { .. } = target {
        let own = models
            .iter()
            .copied()
            .filter(|&model| results.workflow()["models"][model]["threshold"] == "none");
        said += &match own.collect_vec() {
            own if own.len() == models.len() => " The threshold was the learner's own.".to_owned(),
            own => format!(
                " The threshold was the midpoint of the classes' mean out-of-fold decision values{}.",
                if own.is_empty() { String::new() } else { format!(", except in {}", names(own)) }
            ),
        };
    }
    said
}
