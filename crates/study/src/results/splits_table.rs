//! The table of `orchestrator splits`, with which users train models of their own on our splits.

use orchestrator_features::Dataset;
use orchestrator_learn::split::{Sampler, Split, Splits};
use orchestrator_tables::{Writer, format_number, quote_some};
use orchestrator_task::Failure;
use orchestrator_workflow::analysis::{Evaluation, List};
use orchestrator_workflow::{Workflow, suggest};

use super::split_name;
use crate::plan::{EvaluationPlan, SplitFiles};

/// The table has a row for every subject in every split, so leave-one-out makes it grow as n².
const MOST_CELLS: usize = 200_000_000;

/// Returns the workflow with only the chosen evaluation, and in it only the chosen model.
pub fn narrowed(
    workflow: &Workflow,
    evaluation: Option<&str>,
    model: Option<&str>,
) -> Result<Workflow, Failure> {
    let place = workflow.locate(&["evaluation"]);
    let refuse = |cause: String| Failure::input(format!("{place}: {cause}"));
    let names = || workflow.evaluations.keys().map(String::as_str);
    let (name, evaluation) = match (evaluation, workflow.evaluations.first()) {
        (_, None) => return Err(refuse("the workflow has no evaluation; add one".to_owned())),
        (None, Some(only)) if workflow.evaluations.len() == 1 => only,
        (None, _) => {
            let known = quote_some(names());
            return Err(refuse(format!("there are several evaluations; name one of {known}")));
        }
        (Some(name), _) => workflow.evaluations.get_key_value(name).ok_or_else(|| {
            refuse(format!("there is no [evaluation.{name}]; {}", suggest(name, names())))
        })?,
    };
    let trained = || workflow.trained_models();
    let model = match model {
        None => trained().next().ok_or_else(|| refuse("there is no model; add one".to_owned()))?,
        Some(name) => trained().find(|own| *own == name).ok_or_else(|| {
            refuse(format!("no model `{name}` is trained here; {}", suggest(name, trained())))
        })?,
    };
    let evaluation =
        Evaluation { models: Some(List(vec![model.to_owned()])), ..evaluation.clone() };
    let mut narrowed = workflow.clone();
    narrowed.edit_unchecked().evaluations = [(name.clone(), evaluation)].into();
    Ok(narrowed)
}

/// Writes the splits of the only model of a [`narrowed`] workflow.
pub fn write(
    workflow: &Workflow,
    dataset: &Dataset,
    files: &SplitFiles,
) -> Result<Vec<u8>, Failure> {
    let experiment = &EvaluationPlan::draft(workflow, dataset, files)?.experiments[0];
    let subcohorts = &experiment.subcohorts;
    let all: Vec<Splits> =
        subcohorts.iter().map(|own| Sampler::new(&own.design).observed_splits(true)).collect();
    let outer = all.iter().flat_map(|splits| &splits.outer);
    let inner = outer.map(|split| split.inner.len()).max().unwrap_or(0);
    let header = ["evaluation", "train", "repeat", "fold", "site", "id", "role", "target"];
    let rows: usize = subcohorts
        .iter()
        .zip(&all)
        .map(|(own, splits)| own.subjects.len() * splits.outer.len())
        .sum();
    if rows * (header.len() + inner) > MOST_CELLS {
        return Err(Failure::input(format!(
            "{}: the table of splits would have over {MOST_CELLS} cells; use fewer folds or repeats",
            workflow.locate(&["evaluation", experiment.name])
        )));
    }
    let inner_names = (1..=inner).map(|number| format!("inner_{number}"));
    let mut table = Writer::new(header.map(str::to_owned).into_iter().chain(inner_names));
    let classes = experiment.evaluation.predicted.as_ref().and_then(|block| block.classes.as_ref());
    for (subcohort, splits) in subcohorts.iter().zip(&all) {
        let responses = &subcohort.responses.values;
        for split in &splits.outer {
            let (train, repeat, fold) = split_name(experiment, &subcohort.design, split);
            let inner_roles = inner_roles(splits, split, responses.len(), inner);
            for (row, role) in roles(splits, split, responses) {
                let subject = &dataset.cohort.subjects[subcohort.subjects[row]];
                let target = responses[row].map(|response| match classes {
                    Some(names) => names[response as usize].0.clone(),
                    None => format_number(response),
                });
                table.cell(experiment.name).cell(&train).cell(repeat).cell(fold);
                table.cell(&subject.site).cell(&subject.id).cell(role).cell(target);
                inner_roles
                    .iter()
                    .fold(&mut table, |table, roles| table.cell(roles[row]))
                    .end_row();
            }
        }
    }
    Ok(table.finish())
}

/// Returns the subjects of an outer split in the cohort's order, each with their role in it.
fn roles(splits: &Splits, split: &Split, responses: &[Option<f64>]) -> Vec<(usize, &'static str)> {
    let fit = &splits.fits[split.fit];
    let held = fit.held.iter().enumerate().map(|(place, &row)| match responses[row] {
        _ if place >= split.tested => (row, "calibration"),
        Some(_) => (row, "test"),
        None => (row, "scored"),
    });
    let mut roles: Vec<_> = fit.train.iter().map(|&row| (row, "train")).chain(held).collect();
    roles.sort_unstable();
    roles
}

/// Returns each subject's role in each of so many inner splits.
fn inner_roles(
    splits: &Splits,
    split: &Split,
    subjects: usize,
    inner: usize,
) -> Vec<Vec<Option<&'static str>>> {
    let mut all = vec![vec![None; subjects]; inner];
    for (roles, validation) in all.iter_mut().zip(&split.inner) {
        let fit = &splits.fits[validation.fit];
        fit.train.iter().for_each(|&row| roles[row] = Some("train"));
        fit.held[validation.held.clone()].iter().for_each(|&row| roles[row] = Some("test"));
    }
    all
}
