//! This module holds the `[model.*]` and `[evaluation.*]` blocks.

mod baseline;
mod evaluation;
mod evaluation_checks;
mod model;
mod model_checks;
mod plan;

use itertools::Itertools;
use orchestrator_tables::{nearest, quote_some};

pub use crate::list::List;
use crate::{Keyed, UncheckedWorkflow};
pub use baseline::{COVARIATES_ONLY, MEDIAN_ONLY, SITE_ONLY, baseline_kind, baseline_name};
pub use evaluation::{Evaluation, Folds, Inner, LearningCurve, NewSite, Scheme, Sets};
pub use model::{Fusion, Model};
pub use plan::{Body, Branch, Plan, most_draws};

/// Returns what is wrong with models and evaluations, each as a cause and a remedy.
pub fn problems(workflow: &UncheckedWorkflow, modalities: &[&str], contrasts: &[&str]) -> Keyed {
    let mut found = Vec::new();
    for (name, model) in &workflow.models {
        model_checks::check(
            workflow,
            name,
            model,
            modalities,
            &mut Block { path: ["model", name], found: &mut found },
        );
    }
    // A campaign keeps the names of members that could not be read.
    let mut members = workflow.campaigns.values().flatten();
    let models_are_sound =
        found.is_empty() && members.all(|name| workflow.models.contains_key(name));
    for (name, evaluation) in &workflow.evaluations {
        let block = &mut Block { path: ["evaluation", name], found: &mut found };
        if evaluation_checks::check(workflow, evaluation, modalities, contrasts, block)
            && models_are_sound
        {
            evaluation_checks::check_models(workflow, evaluation, block);
        }
    }
    if found.is_empty() {
        check_primary(workflow, &mut found);
    }
    found
}

fn check_primary(workflow: &UncheckedWorkflow, found: &mut Keyed) {
    let Some(primary) = &workflow.primary else { return };
    let evaluated = workflow.evaluations.values().flat_map(|own| Plan::names(workflow, own));
    let evaluated: Vec<&str> = evaluated.unique().collect();
    if !evaluated.is_empty() && !evaluated.contains(&primary.as_str()) {
        let remedy = crate::suggest(primary, evaluated.iter().copied());
        let cause = format!("no evaluation has a model `{primary}`; {remedy}");
        found.push((crate::key(&["primary"]), cause));
    }
}

/// Returns the cohort columns that models and evaluations read.
pub fn columns(workflow: &UncheckedWorkflow) -> Keyed {
    let mut found = Vec::new();
    for (name, model) in &workflow.models {
        let mut block = Block { path: ["model", name], found: &mut found };
        for (place, step) in model.steps.iter().enumerate() {
            let key = format!("steps.{place}.{}", step.covariates_key());
            step.covariates().iter().for_each(|column| block.note(&key, column));
        }
    }
    for (name, evaluation) in &workflow.evaluations {
        let mut block = Block { path: ["evaluation", name], found: &mut found };
        evaluation.strata().for_each(|column| block.note("stratify", column));
        evaluation
            .group_by
            .iter()
            .flat_map(|columns| columns.iter())
            .for_each(|column| block.note("group_by", column));
    }
    for (name, table) in &workflow.normative {
        let mut block = Block { path: ["normative", name], found: &mut found };
        table.covariates.columns().iter().for_each(|column| block.note("covariates", column));
    }
    found.retain(|(_, column)| column != "site");
    found
}

/// Lists the files beside the workflow that evaluations and models read.
pub fn assets(workflow: &UncheckedWorkflow) -> Keyed {
    let splits = workflow
        .evaluations
        .iter()
        .map(|(name, own)| (["evaluation", name, "splits"], &own.splits));
    let predictions = workflow
        .models
        .iter()
        .map(|(name, own)| (["model", name, "predictions"], &own.predictions));
    splits
        .chain(predictions)
        .filter_map(|(key, path)| Some((crate::key(&key), path.clone()?)))
        .collect()
}

/// Returns the declared confounds, or else the covariates that steps name. The site is never among
/// them.
pub fn confounds(workflow: &UncheckedWorkflow) -> Vec<String> {
    let declared = workflow.statistics.confounds();
    let named =
        workflow.models.values().flat_map(|model| &model.steps).flat_map(|step| step.covariates());
    let columns = declared.iter().chain(named.filter(|_| declared.is_empty()));
    columns.filter(|column| *column != "site").unique().cloned().collect()
}

/// This collects notes on the keys of one block.
pub(crate) struct Block<'a> {
    pub path: [&'a str; 2],
    pub found: &'a mut Keyed,
}

impl Block<'_> {
    /// `key` is dotted, and empty for the block itself.
    pub fn note(&mut self, key: &str, text: impl ToString) {
        let path = self.path.into_iter().chain(key.split_terminator('.'));
        self.found.push((path.map(str::to_owned).collect(), text.to_string()));
    }

    pub fn refuse(&mut self, wrong: bool, key: &str, text: impl ToString) {
        if wrong {
            self.note(key, text);
        }
    }

    /// Returns whether all `names` are `known` blocks of this `kind`, and none stands twice.
    pub fn refers(&mut self, key: &str, kind: &str, names: &[String], known: &[&str]) -> bool {
        let before = self.found.len();
        for name in names.iter().filter(|name| !known.contains(&name.as_str())) {
            let remedy = match nearest(name, known.iter().copied()) {
                Some(nearest) => format!("did you mean `{nearest}`?"),
                None if known.is_empty() => "add it".to_owned(),
                None => format!("add it, or name one of {}", quote_some(known)),
            };
            self.note(key, format!("there is no [{kind}.{name}]; {remedy}"));
        }
        for name in names.iter().duplicates() {
            self.note(key, format!("`{name}` is listed twice; remove one"));
        }
        self.found.len() == before
    }
}
