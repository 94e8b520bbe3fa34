//! A methods section, written from the resolved workflow and the record of the run.

use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;
use orchestrator_tables::counted;
use serde_json::Value;

use super::literature;
use crate::Error;
use crate::evaluation::Evaluation;
use crate::page::Page;
use crate::records::Record;
use crate::results::{Results, entries, items, spelt, texts};
use crate::text::{listed, names};

/// Settings that say where data lie, or that a sentence gives in other words.
const UNSAID: &str = "kind path timeseries confounds labels subjects id models max_missing mask \
                      white_matter_mask csf_mask";
/// Settings that are on unless turned off, so that being off is worth saying.
const USUALLY_ON: [&str; 3] = ["fisher", "empirical_bayes", "scale"];

pub fn write(page: &mut Page, results: &Results, evaluations: &[Evaluation]) -> Result<(), Error> {
    let workflow = results.workflow();
    if workflow.is_null() {
        return Ok(());
    }
    let used = results.with_members(evaluations.iter().flat_map(|e| &e.models).map(|m| m.name));
    let models = entries(&workflow["models"]).filter(|(name, _)| used.contains(name));
    let models = models.map(|(name, model)| (name, as_fitted(model, &results.run))).collect_vec();
    let models = models.iter().map(|(name, model)| (*name, model)).collect_vec();

    let mut author = Author::default();
    page.paragraph(author.features(workflow, &models));
    page.paragraph(author.models(workflow, &models));
    for evaluation in evaluations {
        let ran = texts(&results.run["evaluations"][evaluation.name]["description"]).join(" ");
        let (name, metric) = (evaluation.name, evaluation.metric_name());
        page.paragraph(format!("`Evaluation {name}, by {metric}.` {ran}"));
    }
    let is_linear =
        |row: Record| row.text("quantity") == "weight" && row.text("kind") != "modalities";
    let has_weights = results.table("weights/index.tsv")?.rows().any(is_linear);
    page.paragraph(author.statistics(results, evaluations, has_weights));
    page.references(author.references.into_iter().collect());
    Ok(())
}

/// The model, with empirical Bayes turned off where ComBat gets one feature and so has no prior.
fn as_fitted(model: &Value, run: &Value) -> Value {
    let widths = texts(&model["modality"]).map(|name| run["features"][name].as_u64());
    let mut is_single = widths.sum::<Option<u64>>() == Some(1);
    let mut model = model.clone();
    for step in model["steps"].as_array_mut().into_iter().flatten() {
        if is_single && step["kind"] == "combat" {
            step["empirical_bayes"] = false.into();
        }
        is_single |= step["use"] == true && (step["components"] == 1 || step["keep"] == 1);
    }
    model
}

/// A setting's name in a paper, and its unit.
fn term(key: &str) -> (String, &'static str) {
    let (name, unit) = match key {
        "c" => ("C", ""),
        "on" => ("fitted on", ""),
        "by" => ("separately by", ""),
        "bold" => ("BOLD run", ""),
        "regress" => ("nuisance regressors", ""),
        "fisher" => ("Fisher z", ""),
        "empirical_bayes" => ("empirical Bayes", ""),
        "tr" => ("TR", " s"),
        "band" | "high_pass" => (key, " Hz"),
        "smooth_fwhm" => ("smoothing", " mm FWHM"),
        "scrub_fd" => ("scrubbing above", " mm"),
        "voxel_size" | "max_translation" | "max_translation_step" | "max_mean_fd" => (key, " mm"),
        "max_rotation" | "max_rotation_step" => (key, "°"),
        _ => (key, ""),
    };
    (name.replace('_', " "), unit)
}

/// ` (key: value; key: value)`, for the settings that did something.
fn settings(block: &Value) -> String {
    let kernels: Vec<&str> = texts(&block["kernel"]).collect();
    let is_said = |&(key, value): &(&str, &Value)| match (key, value) {
        _ if UNSAID.split_whitespace().contains(&key) => false,
        ("gamma", _) => kernels != ["linear"],
        ("degree" | "coef0", _) => kernels.iter().any(|kernel| kernel.starts_with("poly")),
        ("on", _) => value != "all",
        (_, Value::Bool(true)) => key != "use",
        (_, Value::Bool(false)) => USUALLY_ON.contains(&key),
        _ => !["", "0"].contains(&spelt(value).as_str()),
    };
    let setting = |(key, value): (&str, &Value)| {
        let (name, unit) = term(key);
        let relative: Option<Vec<_>> =
            items(value).iter().map(|v| v.get("relative").map(spelt)).collect();
        match relative {
            Some(values) => {
                format!("{name}: {} over the kernel's mean diagonal", values.join(", "))
            }
            None if key == "drop" && value.is_number() => format!("first volumes dropped: {value}"),
            None => format!("{name}: {}{unit}", spelt(value)),
        }
    };
    let said = entries(block).filter(is_said).map(setting).join("; ");
    if said.is_empty() { said } else { format!(" ({said})") }
}

/// Numbers its references in the order of their first citation.
#[derive(Default)]
struct Author {
    references: IndexSet<&'static str>,
}

impl Author {
    fn cite(&mut self, kind: &str) -> String {
        match literature::method(kind) {
            Some((words, Some(reference))) => {
                format!("{words}\u{a0}[{}]", self.references.insert_full(reference).0 + 1)
            }
            Some((words, None)) => words.to_owned(),
            None => format!("`{kind}`"),
        }
    }

    /// A modality, step, learner or fusion rule, with its settings.
    fn block(&mut self, block: &Value) -> String {
        let kind = if block["measure"] == "tangent" || block["kind"] == "dynamics" {
            &block["measure"]
        } else {
            &block["kind"]
        };
        self.cite(kind.as_str().unwrap_or_default()) + &settings(block)
    }

    fn features(&mut self, workflow: &Value, models: &[(&str, &Value)]) -> String {
        let used: Vec<&str> =
            models.iter().flat_map(|(_, model)| texts(&model["modality"])).collect();
        let modalities: Vec<_> =
            entries(&workflow["modalities"]).filter(|m| used.contains(&m.0)).collect();
        let is_used = |run: &str| modalities.iter().any(|(_, modality)| modality["bold"] == run);
        let runs = entries(&workflow["bolds"]).filter(|(name, _)| is_used(name));
        let mut said: Vec<String> = runs
            .map(|(name, run)| format!("The BOLD run `{name}` was cleaned{}.", settings(run)))
            .collect();
        for (name, modality) in modalities {
            let mut modality = modality.clone();
            // Correlations are transformed unless the workflow says otherwise.
            if modality["kind"] == "connectivity"
                && modality["fisher"].is_null()
                && modality["measure"] != "tangent"
            {
                modality["fisher"] = true.into();
            }
            said.push(format!("The modality `{name}` was {}.", self.block(&modality)));
        }
        let overriding: Vec<&str> = entries(&workflow["sites"]).map(|(site, _)| site).collect();
        if !overriding.is_empty() {
            said.push(format!(
                "Settings that differed at {} are in `run.json`.",
                names(overriding)
            ));
        }
        said.join(" ")
    }

    fn recipe(&mut self, model: &Value) -> String {
        let mut stages = Vec::new();
        if !model["fusion"].is_null() {
            let members = names(texts(&model["fusion"]["models"]));
            let joint = if model["fusion"]["kind"] == "best" { "among" } else { "over" };
            stages.push(format!("{} {joint} {members}", self.block(&model["fusion"])));
        }
        let steps = items(&model["steps"]).iter().filter(|step| step["use"] != false);
        stages.extend(steps.map(|step| self.block(step)));
        let learners: Vec<_> =
            items(&model["learner"]).iter().map(|learner| self.block(learner)).collect();
        match &learners[..] {
            [] => {}
            [only] => stages.push(only.clone()),
            _ => stages.push(format!("the inner loop's choice among {}", listed(learners))),
        }
        let mut recipe = stages.join(", then ");
        if model["search"] == "bayes" {
            recipe += &format!(", tuned by {}", self.cite("bayes"));
        }
        if model["threshold"] == "none" {
            recipe += ", at its own threshold";
        }
        recipe
    }

    fn models(&mut self, workflow: &Value, models: &[(&str, &Value)]) -> String {
        let campaigns: Vec<_> = entries(&workflow["campaigns"]).collect();
        let in_campaign = |name| {
            campaigns.iter().any(|(own, members)| *own == name || texts(members).contains(&name))
        };
        let mut alike = IndexMap::<String, Vec<String>>::new();
        for &(name, model) in models.iter().filter(|(name, _)| !in_campaign(*name)) {
            let modalities: Vec<&str> = texts(&model["modality"]).collect();
            let is_plain = modalities.is_empty() || modalities == [name];
            let on = if is_plain { String::new() } else { format!(" (on {})", names(modalities)) };
            alike.entry(self.recipe(model)).or_default().push(format!("`{name}`{on}"));
        }
        let sentence = |(recipe, names): (String, Vec<String>)| {
            format!(
                "The model{} {} used {recipe}.",
                if names.len() > 1 { "s" } else { "" },
                listed(names)
            )
        };
        let mut said: Vec<String> = alike.into_iter().map(sentence).collect();
        for (campaign, members) in &campaigns {
            let members = models.iter().filter(|(name, _)| texts(members).contains(name));
            if members.clone().next().is_none() {
                continue;
            }
            let blocks = |key| members.clone().flat_map(move |(_, model)| items(&model[key]));
            let kinds = blocks("fusion")
                .chain(blocks("steps"))
                .chain(blocks("learner"))
                .filter(|block| block["use"] != false);
            let kinds = kinds.filter_map(|block| block["kind"].as_str()).unique();
            let fused = blocks("fusion").flat_map(|fusion| texts(&fusion["models"]));
            said.push(format!(
                "The campaign `{campaign}` compared {} on {}, built from {}.",
                counted(members.clone().count(), "model"),
                names(blocks("modality").flat_map(texts).chain(fused).unique()),
                listed(kinds.map(|kind| self.cite(kind))),
            ));
        }
        said.push(
            "Every step was fitted anew on each outer and inner training set. Where a hyperparameter \
             has several values, the inner loop chose among them. Unless stated otherwise, the threshold was \
             the midpoint of the two classes' mean out-of-fold decision values."
                .to_owned(),
        );
        said.join(" ")
    }

    fn statistics(
        &mut self,
        results: &Results,
        evaluations: &[Evaluation],
        has_weights: bool,
    ) -> String {
        let by_size = "a site with n₁ cases and n₀ controls weighed n₁n₀ / (n₁ + n₀)";
        let alike =
            evaluations.iter().filter(|own| !own.weighs_sites).map(|own| own.name).collect_vec();
        let weights = match alike.len() {
            0 => by_size.to_owned(),
            count if count == evaluations.len() => "all sites counted alike".to_owned(),
            _ => format!("all sites counted alike in {}, and elsewhere {by_size}", names(alike)),
        };
        let mut said = vec![format!(
            "Each headline is the mean over the sites that have both classes, in which {weights}."
        )];
        if results.metrics.rows().next().is_some() {
            said.push(format!(
                "Intervals are 95% {} at an effective sample size, from one observation for each \
                 person ({} for AUC); under cross-validation the variance was doubled, since people \
                 train each other's models. The interval of a model that was picked as the best of \
                 several is simultaneous, by {}. Beside them stands {}.",
                self.cite("wilson"),
                self.cite("placement"),
                self.cite("sidak"),
                self.cite("posterior"),
            ));
        }
        if results.beyond_confounds.rows().next().is_some() {
            said.push(format!(
                "Whether a model told the classes apart beyond the confounds was tested, one-sided, by \
                 {}, after regressing the label and the out-of-fold decision value on site and on \
                 natural cubic splines of the confounds. The score that was left was taken under {} \
                 from the same terms.",
                self.cite("covariance-measure"),
                self.cite("overlap"),
            ));
        }
        if results.null.rows().next().is_some() {
            said.push(format!(
                "Permutation p-values are {}, and are corrected across models by {}.",
                self.cite("permutation"),
                self.cite("max-statistic")
            ));
        }
        if has_weights {
            said.push(format!(
                "Linear weights were carried back through the steps, and turned into {}.",
                self.cite("pattern")
            ));
        }
        said.push(format!("The seed was {}.", results.workflow()["seed"]));
        said.join(" ")
    }
}
