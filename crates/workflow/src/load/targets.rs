//! Gives each evaluation its `[target.NAME]` block, and checks the two against each other.

use indexmap::IndexMap;
use itertools::Itertools;
use orchestrator_learn::metrics::Metric;
use orchestrator_learn::pipeline;
use orchestrator_learn::step::Step;
use orchestrator_learn::target::{ANY_TARGET, Target};
use orchestrator_tables::{casefold, casefold_code};

use super::{Blocks, suggest};
use crate::analysis::{Evaluation, NewSite};
use crate::cohort::covariates;
use crate::data::TargetBlock;
use crate::{Keyed, UncheckedWorkflow, key, limits};

/// `written` holds the evaluations as the file has them, and so tells which keys were left to their
/// defaults.
pub(super) fn attach(
    workflow: &mut UncheckedWorkflow,
    targets: IndexMap<String, TargetBlock>,
    written: &Blocks,
) {
    let only = targets.keys().exactly_one().ok().filter(|_| workflow.data.questions().is_empty());
    for (name, evaluation) in &mut workflow.evaluations {
        if evaluation.question().is_empty() {
            evaluation.target = only.cloned();
        }
        evaluation.predicted = evaluation.target.as_ref().and_then(|own| targets.get(own)).cloned();
        let is_default = |key: &str| written[name].get(key).is_none();
        if is_default("metric") {
            evaluation.metric = Metric::usual(evaluation.target());
        }
        if evaluation.target() == Target::Number {
            // A correlation does not notice estimates that are too timid or too bold.
            evaluation.tuning_metric = is_default("metric").then_some(Metric::Mae);
            // Adapting a site would give it the training sites' mean response, whatever its own.
            if is_default("new_site") {
                evaluation.new_site = NewSite::None;
            }
        }
    }
    for effects in workflow.effects.values_mut() {
        effects.predicted = effects.target.as_ref().and_then(|own| targets.get(own)).cloned();
        effects.target =
            effects.predicted.as_ref().map(|block| block.column.clone()).or(effects.target.take());
    }
    for data in workflow.sites.values_mut().chain([&mut workflow.data]) {
        data.targets = targets.clone();
    }
}

pub(super) fn check(workflow: &UncheckedWorkflow, found: &mut Keyed) {
    let targets = &workflow.data.targets;
    for (name, block) in targets {
        check_block(workflow, name, block, found);
    }
    for (name, evaluation) in &workflow.evaluations {
        let problems = evaluation_problems(workflow, evaluation).into_iter();
        found.extend(problems.map(|(part, message)| (key(&["evaluation", name, part]), message)));
    }
    for (key, column) in covariates(workflow) {
        let is_it = |name: &str| {
            targets.get(name).is_some_and(|own| casefold(&own.column) == casefold(&column))
        };
        if workflow.is_read_for_target(&key, is_it) {
            let message = format!(
                "`{column}` is the target, and as a covariate it would carry each test subject's own value \
                 into the model; remove it, or leave this model out of that evaluation with `models`"
            );
            found.push((key, message));
        }
    }
}

impl UncheckedWorkflow {
    /// Tells whether the covariate at `key` would be read while a target that `is_meant` is
    /// predicted. A confound may serve the other questions, since its own evaluations leave it out.
    pub(crate) fn is_read_for_target(
        &self,
        key: &[String],
        is_meant: impl Fn(&str) -> bool,
    ) -> bool {
        let asked = self.questions_of_key(key);
        match key.first().map(String::as_str) {
            Some("model") => asked.iter().any(|name| is_meant(name)),
            Some("statistics") => !asked.is_empty() && asked.iter().all(|name| is_meant(name)),
            _ => false,
        }
    }
}

fn check_block(workflow: &UncheckedWorkflow, name: &str, block: &TargetBlock, found: &mut Keyed) {
    let mut report = |part: &[&str], message: String| {
        found.push((key(&[&["target", name], part].concat()), message))
    };
    let others = workflow.data.contrasts.keys().chain(workflow.data.targets.keys());
    if name.trim().is_empty() || name.contains(char::is_control) {
        report(&[], "give the block a printable name".to_owned());
    } else if others.filter(|other| casefold(other) == casefold(name)).count() > 1 {
        report(&[], "a contrast or another target has this name too; rename one".to_owned());
    }
    let (cohort, column) = (&workflow.data.cohort, casefold(&block.column));
    if column == "site" || cohort.site.iter().chain([&cohort.id]).any(|own| casefold(own) == column)
    {
        report(&["column"], "every score is made within sites, so sites and ids cannot be predicted; name another column".to_owned());
    }
    let Some(classes) = &block.classes else {
        if cohort.categorical.iter().any(|own| casefold(own) == column) {
            report(
                &["column"],
                "this column is listed under `categorical`; add the `classes` to tell apart"
                    .to_owned(),
            );
        }
        return;
    };
    if !(2..=limits::CLASSES).contains(&classes.len()) {
        report(
            &["classes"],
            format!(
                "list from 2 to {} classes, or remove `classes` to predict a number",
                limits::CLASSES
            ),
        );
    }
    for class in classes.iter().duplicates_by(|class| casefold_code(&class.0)) {
        report(&["classes"], format!("`{}` is listed twice; remove one", class.0));
    }
}

fn evaluation_problems(
    workflow: &UncheckedWorkflow,
    evaluation: &Evaluation,
) -> Vec<(&'static str, String)> {
    let Some(name) = &evaluation.target else { return Vec::new() };
    let Some(block) = &evaluation.predicted else {
        let known = workflow.data.targets.keys().map(String::as_str);
        let remedy = if known.len() == 0 { "add it".to_owned() } else { suggest(name, known) };
        return vec![("target", format!("there is no [target.{name}]; {remedy}"))];
    };
    let is_target = |column: &String| casefold(column) == casefold(&block.column);
    let group_by = evaluation.group_by.as_deref().unwrap_or(&workflow.group_by);
    let is_number = block.target() == Target::Number;
    // A step that takes any target reads labels only to find the controls.
    let reads_controls = |step: &Step| {
        step.targets() == ANY_TARGET && pipeline::reads_labels(std::slice::from_ref(step))
    };
    let fits_on_controls = workflow.models.iter().any(|(model, own)| {
        own.steps.iter().any(reads_controls)
            && workflow.questions_of_key(&key(&["model", model])).contains(name)
    });
    let has_controls =
        !is_number || !block.among.is_empty() || workflow.data.cohort.control.is_some();
    [
        ("contrast", evaluation.contrast.is_some(), "an evaluation has a `target` or a `contrast`; keep one"),
        ("case_share", !evaluation.case_share.is_empty(), "a target has no cases; remove `case_share`"),
        (
            "new_site",
            evaluation.new_site == NewSite::Calibrate && !is_number,
            "controls cannot set the thresholds of several classes; use `adapt` or `none`",
        ),
        ("stratify", evaluation.strata().any(is_target), "folds are always balanced on the target; take it off the list"),
        ("group_by", group_by.iter().any(is_target), "the target names no person or family; take it out of `group_by`"),
        (
            "target",
            fits_on_controls && !has_controls,
            "a step is fitted on controls, but nothing says who they are; add `label`, `case` and `control` to [cohort], or remove the step's `on`",
        ),
    ]
    .into_iter()
    .filter(|(_, is_wrong, _)| *is_wrong)
    .map(|(part, _, message)| (part, message.to_owned()))
    .collect()
}
