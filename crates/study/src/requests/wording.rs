//! This module puts a workflow into plain words for a site's operator.
//!
//! The sentences about people also decide whether a request waits, so they hold every key that
//! chooses or labels people. The user's text stands in quotes, with quotes and control characters
//! escaped, so that it can pass neither for another definition nor for our own words.

use itertools::Itertools;
use orchestrator_tables::counted;
use orchestrator_task::{Outputs, Share, Task};
use orchestrator_workflow::Workflow;
use orchestrator_workflow::analysis::{Body, Evaluation, Plan, Scheme};
use orchestrator_workflow::cohort::Needs;
use orchestrator_workflow::data::{
    ClassRule, CohortBlock, Condition, Conditions, Data, Modality, Question, Source, TargetBlock,
};
use orchestrator_workflow::effects::Effects;

use super::folder::Definition;
use crate::Goal;

/// Every answer of an aggregate-only site has these.
pub const COUNTS: &str = "The numbers of people, in all or by class";

/// Returns, for each evaluation and effect at the site, the sentences that say who takes part and in which
/// class.
pub fn definitions(workflow: &Workflow, assets: &Outputs, site: &str) -> Vec<Vec<String>> {
    let data = workflow.data_at(site);
    let (rows, questions) =
        ([rows(&data.cohort), modality_filters(data)].concat(), data.questions());
    let with_classes = |name: &str| {
        let asked = questions.iter().filter(|(own, _)| own == name);
        rows.iter().cloned().chain(asked.map(|(_, question)| classes(question))).collect_vec()
    };
    let of_evaluation = |(_, evaluation): (_, &Evaluation)| {
        let mut sentences = with_classes(evaluation.question());
        if let Some(block) = &evaluation.predicted {
            // The steps of a number may be fitted on the cohort's own controls.
            if block.classes.is_none() {
                sentences = with_classes("");
            }
            sentences.push(target(block));
        }
        if !evaluation.require.is_empty() {
            let required = quoted(evaluation.require.iter().sorted(), " and ");
            sentences.push(format!("Only people who have {required} are evaluated."));
        }
        if let Some((name, file)) =
            evaluation.splits.as_ref().and_then(|name| assets.get_key_value(name))
        {
            let hash = file.digest;
            sentences.push(format!("The researcher's file {name:?} says who is tested in which fold; its hash is {hash}."));
        }
        sentences
    };
    let of_effects = effects(workflow, site).map(|(_, block)| match block.number() {
        Some(number) => [rows.clone(), vec![target(&number)]].concat(),
        None => with_classes(block.question().unwrap_or_default()),
    });
    let mut all =
        evaluations(workflow, site).map(of_evaluation).chain(of_effects).unique().collect_vec();
    if all.is_empty() {
        all.extend(questions.iter().map(|(name, _)| with_classes(name)));
    }
    if all.is_empty() { vec![rows] } else { all }
}

pub fn people(definitions: &[Vec<String>]) -> Vec<String> {
    definitions.iter().flatten().unique().cloned().collect()
}

/// Returns how each definition differs from the nearest of those `answered`, which have their
/// request's number.
pub fn changes(definitions: &[Vec<String>], answered: &[(u64, &Definition)]) -> Vec<String> {
    let of_definition = |sentences: &Vec<String>| {
        let own: Definition = sentences.iter().cloned().collect();
        let distance = |(_, known): &&(u64, &Definition)| own.symmetric_difference(known).count();
        let Some((id, known)) = answered.iter().rev().min_by_key(distance) else {
            return Vec::new();
        };
        let added = own.difference(known).map(|new| format!("Not in request {id}: {new}"));
        added
            .chain(known.difference(&own).map(|old| format!("Only in request {id}: {old}")))
            .collect()
    };
    definitions.iter().flat_map(of_definition).unique().collect()
}

pub fn command(goal: &Goal) -> &'static str {
    match goal {
        Goal::Check => "check",
        Goal::Extract { .. } => "extract",
        Goal::Splits { .. } => "splits",
        Goal::Run => "submit",
        Goal::Predict(_) => "predict",
    }
}

pub fn analysis(workflow: &Workflow, site: &str) -> Vec<String> {
    let data = workflow.data_at(site);
    let described =
        workflow.description.iter().map(|text| format!("The researcher writes: {text:?}"));
    let modalities = data.modalities.iter().map(|(name, modality)| {
        let paths = modality.source.shared_paths();
        let from = if paths.is_empty() {
            String::new()
        } else {
            format!(", from {}", quoted(paths, " and "))
        };
        format!("Modality {name:?} is of the kind {}{from}.", modality.source.kind())
    });
    let files = data
        .templates()
        .into_iter()
        .map(|(_, path)| format!("Each person's file {path:?} is read."));
    let names = |evaluation| Plan::names(workflow, evaluation);
    let models = evaluations(workflow, site).flat_map(|(_, evaluation)| names(evaluation)).unique();
    let evaluated = evaluations(workflow, site).map(|(name, evaluation)| {
        let scheme = match evaluation.scheme {
            Scheme::WithinSite => "by cross-validation within each site",
            Scheme::Pooled => "by cross-validation over all sites together",
            Scheme::LeaveOneSiteOut => "at each site, after training on all the others",
            Scheme::Transfer => "at each site, after training on each other site",
            Scheme::Holdout => "on people who are held out of training",
        };
        let models = counted(names(evaluation).len(), "model");
        let permutations = counted(evaluation.permutations, "permutation");
        format!("Evaluation {name:?} tests {models} {scheme}, with {permutations}.")
    });
    let models = models.map(|name| model(&Plan::of(workflow, name)));
    let tested = effects(workflow, site).map(|(name, block)| {
        let target =
            block.target.as_ref().map_or("the class".to_owned(), |column| format!("{column:?}"));
        let given = block.terms().map(|term| format!(" and {term:?}")).join("");
        format!("Effects {name:?} regress each feature of {:?} on {target}{given}.", block.modality)
    });
    described
        .chain(modalities)
        .chain(files.unique())
        .chain(models)
        .chain(evaluated)
        .chain(tested)
        .collect()
}

pub fn would_leave(workflow: &Workflow, goal: &Goal, site: &str, share: Share) -> Vec<String> {
    if share == Share::Features {
        let columns = Needs::of(workflow).columns;
        let columns = if columns.is_empty() {
            String::new()
        } else {
            format!(", and the columns {}", quoted(columns.keys(), ", "))
        };
        let features = match goal {
            Goal::Check => "Each person's row of every table of features.",
            _ => "Each person's features and quality figures.",
        };
        let rows = format!("The id and label of each person who takes part{columns}.");
        return vec![rows, features.to_owned(), "The names and hashes of files.".to_owned()];
    }
    let counts = format!("{COUNTS}.");
    let of_evaluation = |(name, evaluation): (&String, &Evaluation)| {
        let vectors = match evaluation.scheme {
            Scheme::WithinSite => "",
            Scheme::Transfer => ", its weights, and the means and other parameters of its steps",
            _ => ", its weights, and the features' means, spreads and products with covariates",
        };
        let number = evaluation.predicted.iter().filter(|block| block.classes.is_none());
        let told = number
            .map(|block| format!(" These can tell the mean and the spread of {:?}.", block.column))
            .join("");
        format!(
            "For each model of evaluation {name:?}, its scores and chosen settings{vectors}.{told}"
        )
    };
    match goal {
        Goal::Check => vec![counts, "The state of the budget.".to_owned()],
        Goal::Run => {
            let of_effects = effects(workflow, site).map(|(name, _)| {
                format!("For each feature of effects {name:?}, its effect size, its standard error and how many people have it.")
            });
            [counts]
                .into_iter()
                .chain(evaluations(workflow, site).map(of_evaluation))
                .chain(of_effects)
                .collect()
        }
        _ => vec!["Nothing, since the site shares only aggregates.".to_owned()],
    }
}

/// Returns what a task sends from a site that shares features.
pub fn outputs_of(task: &Task) -> &'static str {
    match task.kind.as_str() {
        "inventory" => "Ids, labels and cohort columns, and the names and hashes of files.",
        _ => "Features and quality figures of single people.",
    }
}

fn evaluations<'a>(
    workflow: &'a Workflow,
    site: &'a str,
) -> impl Iterator<Item = (&'a String, &'a Evaluation)> {
    workflow.evaluations.iter().filter(move |(_, evaluation)| evaluation.involves(site))
}

fn effects<'a>(
    workflow: &'a Workflow,
    site: &'a str,
) -> impl Iterator<Item = (&'a String, &'a Effects)> {
    workflow.effects.iter().filter(move |(_, block)| block.involves(site))
}

fn rows(cohort: &CohortBlock) -> Vec<String> {
    // Taking it apart makes a new key a compile error here, so that it cannot escape review.
    let CohortBlock {
        table,
        sheet,
        id,
        site,
        missing,
        among,
        rename,
        recode,
        label: _,
        case: _,
        control: _,
        sites: _,
        group_by: _,
        trusted: _,
        categorical: _,
        unreadable: _,
    } = cohort;
    let sheet = sheet.iter().map(|sheet| format!(", sheet {sheet:?}")).join("");
    let table = quoted(table.iter(), " joined with ");
    let site = site.iter().map(|site| format!(" and sites in {site:?}")).join("");
    let mut sentences =
        vec![format!("The people are the rows of {table}{sheet}, with ids in {id:?}{site}.")];
    sentences.extend(conditions(among).map(|met| format!("Only people whose {met} take part.")));
    if !missing.is_empty() {
        sentences.push(format!("A cell that holds {} is missing.", quoted(missing.iter(), " or ")));
    }
    sentences.extend(rename.iter().map(|(old, new)| format!("Column {old:?} is called {new:?}.")));
    for (column, codes) in recode {
        let codes =
            codes.iter().map(|(old, new)| format!("{old:?} becomes {:?}", new.0)).join(", ");
        sentences.push(format!("In column {column:?}, {codes}."));
    }
    sentences
}

/// These keys of a modality choose people just as the cohort's `where` does. The sentences name no
/// modality, so that renaming one, or adding one under the same limits, does not wait.
fn modality_filters(data: &Data) -> Vec<String> {
    let mut sentences = Vec::new();
    for Modality { source, max_missing } in data.modalities.values() {
        if let Source::Table(table) = source {
            let kept = |met| format!("A table of features keeps only the rows whose {met}.");
            sentences.extend(conditions(&table.among).map(kept));
        }
        if *max_missing != Modality::DEFAULT_MAX_MISSING {
            sentences.push(format!(
                "A modality leaves out people who lack a share of over {max_missing} of its features."
            ));
        }
    }
    for bold in data.bolds.values() {
        let limits = [
            ("max_mean_fd", bold.max_mean_fd),
            ("max_translation", bold.max_translation),
            ("max_rotation", bold.max_rotation),
            ("max_translation_step", bold.max_translation_step),
            ("max_rotation_step", bold.max_rotation_step),
            ("min_volumes", bold.min_volumes.map(|volumes| volumes as f64)),
        ];
        sentences.extend(limits.into_iter().filter_map(|(key, limit)| {
            Some(format!("A BOLD run is left out if it fails the limit {key} = {}.", limit?))
        }));
    }
    sentences.into_iter().sorted().dedup().collect()
}

fn classes(Question { label, case, control, among }: &Question) -> String {
    let members = |rule: &ClassRule| {
        let label = label.as_ref().filter(|_| !rule.values.is_empty());
        let value =
            label.map(|label| format!("{label:?} is {}", quoted(rule.values.iter(), " or ")));
        value.into_iter().chain(conditions(&rule.among)).join(" and whose ")
    };
    let among = conditions(among).map(|met| format!(", if their {met}")).join("");
    format!(
        "Cases are those whose {}, and controls those whose {}{among}.",
        members(case),
        members(control)
    )
}

fn target(TargetBlock { column, classes, among }: &TargetBlock) -> String {
    let predicted = match classes {
        Some(classes) => format!("The classes are {} in {column:?}", quoted(classes, " and ")),
        None => format!("The number in {column:?} is predicted"),
    };
    format!(
        "{predicted}{}.",
        conditions(among).map(|met| format!(", for those whose {met}")).join("")
    )
}

/// Returns a phrase for each condition, such as `"age" is at most 60`.
fn conditions(all: &Conditions) -> impl Iterator<Item = String> {
    let phrase = |(column, condition): (&String, &Condition)| {
        let demands = match condition {
            Condition::OneOf(values) => vec![quoted(values.iter(), " or ")],
            Condition::Bounds(bounds) => {
                let least = bounds.min.map(|min| format!("at least {min}"));
                let most = bounds.max.map(|max| format!("at most {max}"));
                let others = bounds.not.iter().map(|value| format!("not {:?}", value.0));
                least.into_iter().chain(most).chain(others).collect()
            }
        };
        let demand = if demands.is_empty() { "known".to_owned() } else { demands.join(" and ") };
        format!("{column:?} is {demand}")
    };
    all.iter().map(phrase).sorted()
}

fn model(plan: &Plan) -> String {
    let name = &plan.name;
    if plan.is_outside() {
        return format!("Model {name:?} scores predictions that the researcher made elsewhere.");
    }
    let Body::Learner { branches, space: recipe } = &plan.body else {
        return format!("Model {name:?} combines {}.", quoted(plan.parts(), " and "));
    };
    let learners = recipe.learners.iter().map(|learner| learner.kind()).unique().join(" or ");
    let modalities =
        quoted(branches.iter().flat_map(|branch| &branch.modalities).unique(), " and ");
    let mut steps = plan.steps().map(|step| {
        match step.terms().map_or(step.covariates(), |terms| terms.written()) {
            [] => step.kind().to_owned(),
            covariates => format!("{} with {}", step.kind(), quoted(covariates, " and ")),
        }
    });
    let steps = Some(steps.join(", then ")).filter(|steps| !steps.is_empty());
    let steps = steps.map(|steps| format!(", after {steps}")).unwrap_or_default();
    format!("Model {name:?} fits {learners} on {modalities}{steps}.")
}

fn quoted(texts: impl IntoIterator<Item = impl AsRef<str>>, separator: &str) -> String {
    texts.into_iter().map(|text| format!("{:?}", text.as_ref())).join(separator)
}
