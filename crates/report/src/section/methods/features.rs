//! How the scans were cleaned, and what was measured in them.

use indexmap::IndexMap;
use itertools::Itertools;
use serde_json::Value;

use super::{UNSAID, phrase, settings};
use crate::page::Page;
use crate::results::{Results, entries};
use crate::text::{names, thousands};

pub fn describe(page: &mut Page, results: &Results, modalities: &[&str]) -> String {
    let workflow = results.workflow();
    let block = |name: &str| &workflow["modalities"][name];
    let runs = modalities.iter().filter_map(|name| block(name)["bold"].as_str()).unique();
    let wordings = &results.run["methods"];
    let cleaning = |run: &str| match &wordings["bolds"][run] {
        Value::Null => format!(
            "The BOLD runs `{run}` were cleaned{}.",
            settings(&workflow["bolds"][run], UNSAID)
        ),
        wording => {
            format!("The BOLD runs `{run}` were {}.", phrase(page, wording, &Value::Null, ""))
        }
    };
    let mut said = runs.map(cleaning).collect_vec();
    let mut alike = IndexMap::<String, Vec<String>>::new();
    for &name in modalities {
        let words =
            phrase(page, &wordings["modalities"][name], block(name), "features of the kind ");
        let width = results.run["features"][name].as_u64().map(|width| thousands(width as usize));
        let width = width
            .map(|width| format!(" with {width} feature{}", if width == "1" { "" } else { "s" }));
        alike.entry(words).or_default().push(format!("`{name}`{}", width.unwrap_or_default()));
    }
    // Modalities that were measured alike share a phrase, and join a bracket that ends it.
    let measures = alike.into_iter().map(|(words, own)| match words.strip_suffix(')') {
        Some(open) => format!("{open}; {})", own.join("; ")),
        None => format!("{words} ({})", own.join("; ")),
    });
    match measures.collect_vec().as_slice() {
        [] => return String::new(),
        [only] => said.push(format!("We measured {only}.")),
        [earlier @ .., last] => {
            said.push(format!("We measured {}; and {last}.", earlier.join("; ")))
        }
    }
    let mut limits = modalities.iter().filter_map(|name| block(name)["max_missing"].as_f64());
    match limits.all_equal_value() {
        Ok(share) => said.push(format!(
            "People who lacked over {:.0}% of a modality's values were left out of it.",
            100.0 * share
        )),
        Err(_) => said.push(
            "People who lacked too many of a modality's values were left out of it.".to_owned(),
        ),
    }
    let overriding = entries(&workflow["sites"]).map(|(site, _)| site).collect_vec();
    if !overriding.is_empty() {
        said.push(format!("Settings that differed at {} are in `run.json`.", names(overriding)));
    }
    said.join(" ")
}
