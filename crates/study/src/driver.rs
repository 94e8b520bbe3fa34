//! The driver opens a submission, runs what it asks for, and writes the results folder.

use std::sync::Arc;

use async_trait::async_trait;
use orchestrator_features::{self as features};
use orchestrator_task::{Driver, Failure, Outputs, Runner, Submission};
use orchestrator_workflow::Workflow;
use serde_json::json;

use crate::federated::Participants;
use crate::files::{store, warning_lines};
use crate::results::ranking::{Concern, concerning, ranked};
use crate::results::statistics::Statistics;
use crate::results::{self, statistics};
use crate::stages::{Findings, Stopwatch, check, splits, study};
use crate::submission::{self, Goal};
use crate::{anatomy, export};

/// These files hold what `check`, `splits` and `submit` print.
pub const CHECK_FILE: &str = "check.txt";
pub const SPLITS_FILE: &str = "splits.tsv";
pub const SUMMARY_FILE: &str = "summary.txt";

pub struct StudyDriver;

#[async_trait]
impl Driver for StudyDriver {
    async fn drive(
        &self,
        submission: Submission,
        runner: Arc<dyn Runner>,
    ) -> Result<Outputs, Failure> {
        let (runner, assets, mut stopwatch) =
            (runner.as_ref(), &submission.assets, Stopwatch::start());
        let (workflow, goal) = submission::open(&submission)?;
        if matches!(goal, Goal::Run)
            && workflow.evaluations.is_empty()
            && workflow.normative.is_empty()
            && workflow.effects.is_empty()
        {
            let remedy = "add one, such as [evaluation.pooled] with `scheme = \"pooled\"`, add an [effects.NAME] or a [normative.NAME] block, or use `extract` for features alone";
            return Err(Failure::input(format!(
                "{}: the workflow has no evaluation; {remedy}",
                workflow.locate(&["evaluation"])
            )));
        }
        match (goal, Participants::find(runner, &workflow, &submission).await?) {
            (Goal::Predict(prediction), None) => {
                export::predict(runner, workflow, assets, prediction).await
            }
            (Goal::Predict(_), Some(participants)) => Err(participants.refuse("predict")),
            (Goal::Extract { maps, model: Some(model) }, None) => {
                export::harmonised(runner, &workflow, assets, &model, maps).await
            }
            (Goal::Extract { maps, model: None }, None) => {
                let inventory = features::take_inventory(runner, &workflow, assets).await?;
                features::export(runner, &workflow, inventory, maps).await
            }
            (Goal::Extract { .. }, Some(participants)) => Err(participants.refuse("extract")),
            (Goal::Splits { evaluation, model }, None) => {
                let table =
                    splits(runner, &workflow, assets, evaluation.as_deref(), model.as_deref())
                        .await?;
                store(runner, [(SPLITS_FILE.to_owned(), table.into())], &workflow).await
            }
            (Goal::Splits { .. }, Some(participants)) => Err(participants.refuse("splits")),
            (Goal::Check, participants) => {
                let text = match participants {
                    None => check(runner, &workflow, assets).await?,
                    Some(participants) => {
                        participants.check(runner, &workflow, &submission).await?
                    }
                };
                let text = text + &warning_lines(&invited_site_warnings(runner, &workflow));
                store(runner, [(CHECK_FILE.to_owned(), text.into())], &workflow).await
            }
            (Goal::Run, participants) => {
                let findings = match participants {
                    None => study(runner, &workflow, assets, &mut stopwatch).await?,
                    Some(participants) => {
                        participants.study(runner, &workflow, &submission, &mut stopwatch).await?
                    }
                };
                publish(runner, &workflow, assets, findings, stopwatch).await
            }
        }
    }
}

async fn publish(
    runner: &dyn Runner,
    workflow: &Workflow,
    assets: &Outputs,
    findings: Findings,
    mut stopwatch: Stopwatch,
) -> Result<Outputs, Failure> {
    let Findings { dataset, mut results, models, patterns, effects, warnings: further } = findings;
    let (anatomy_files, anatomy) = anatomy::outputs(runner, workflow, assets, &dataset).await?;
    results::name_baselines(workflow, &mut results.outcomes);
    results::record_leaders(workflow, &mut results);
    let Statistics { tables, warnings, beyond_confounds } =
        statistics::compute(workflow, &dataset, &results);
    let mut files = results.files(&dataset.cohort);
    files.extend(dataset.files.iter().cloned().chain(tables));
    stopwatch.lap("tables");

    let (grave, routine): (Vec<_>, Vec<_>) =
        dataset.warnings.iter().cloned().partition(|own| dataset.grave_warnings.contains(own));
    let of_stages = [
        concerning(Concern::AbsentSite, invited_site_warnings(runner, workflow)),
        concerning(Concern::Design, results.warnings.clone()),
        concerning(Concern::Input, grave),
        concerning(Concern::Routine, routine),
    ];
    let warnings: Vec<_> = [warnings, further].into_iter().chain(of_stages).flatten().collect();
    let on_files = warnings.iter().filter(|warning| warning.0 == Concern::Files).count();
    let warnings = ranked(warnings);
    let (executed, cached) = runner.counts();
    let record = json!({
        "format": results::FORMAT,
        "version": env!("CARGO_PKG_VERSION"),
        "workflow": workflow,
        "inputs": dataset.input_hashes,
        "features": dataset.widths(),
        "evaluations": results.evaluations,
        "effects": effects.record,
        "patterns": patterns,
        "anatomy": anatomy,
        "methods": {
            "bolds": workflow.data.bold_wordings(),
            "modalities": workflow.data.modality_wordings(),
            "models": results::model_wordings(workflow, &dataset),
        },
        "warnings": warnings,
        "warnings_on_files": on_files,
        "timings": stopwatch.finish(),
        "tasks": { "executed": executed, "cached": cached },
    });
    files.insert("run.json".to_owned(), format!("{record:#}\n").into());
    files.insert("excluded.tsv".to_owned(), features::excluded_table(&dataset.excluded).into());
    let summary = results::summary(workflow, &results, &beyond_confounds);
    files.insert(SUMMARY_FILE.to_owned(), summary.into());
    files.insert(features::WARNINGS_FILE.to_owned(), warning_lines(&warnings).into());
    let mut outputs = store(runner, files, workflow).await?;
    outputs.extend(store(runner, results.null_table(), workflow).await?);
    Ok(outputs.into_iter().chain(models).chain(effects.files).chain(anatomy_files).collect())
}

/// A workflow that lists no sites does not wait for those that have only been invited.
fn invited_site_warnings(runner: &dyn Runner, workflow: &Workflow) -> Vec<String> {
    let left_out =
        runner.invited_sites().into_iter().filter(|_| workflow.data.cohort.sites.is_empty());
    let remedy = "To wait for it, list it in `sites`.";
    left_out
        .map(|site| {
            format!("Site `{site}` is left out: it has been invited, but has not joined. {remedy}")
        })
        .collect()
}
