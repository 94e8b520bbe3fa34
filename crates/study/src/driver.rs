//! The course of a run.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use bytes::Bytes;
use orchestrator_task::{Driver, Failure, Level, Outputs, Provenance, Runner, Submission};
use orchestrator_workflow::Workflow;
use orchestrator_workflow::cohort::Cohort;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::evaluate::{self, Agenda, SplitFiles};
use crate::gather::{self, Roster};
use crate::results::{self, Results};
use crate::{deploy, statistics};

/// What a submission asks for.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Goal {
    /// Returns `check.txt`, for standard output.
    Check,
    /// Returns the features as files.
    Extract { maps: bool },
    /// Returns the results folder.
    Run,
    /// Returns `predictions.tsv`.
    Predict(deploy::Prediction),
}

pub struct StudyDriver;

#[async_trait]
impl Driver for StudyDriver {
    async fn drive(
        &self,
        submission: Submission,
        runner: Arc<dyn Runner>,
    ) -> Result<Outputs, Failure> {
        let (runner, assets, started) = (runner.as_ref(), &submission.assets, Instant::now());
        let (workflow, goal) = gather::open(&submission)?;
        if let Goal::Predict(prediction) = goal {
            return deploy::predict(runner, workflow, assets, prediction).await;
        }
        let roster = gather::roster(runner, &workflow, assets).await?;
        match goal {
            Goal::Extract { maps } => gather::export(runner, &workflow, roster, maps).await,
            Goal::Check => check(runner, &workflow, assets, roster).await,
            _ => run(runner, &workflow, assets, roster, started).await,
        }
    }
}

async fn check(
    runner: &dyn Runner,
    workflow: &Workflow,
    assets: &Outputs,
    roster: Roster,
) -> Result<Outputs, Failure> {
    deploy::check_atlas(runner, workflow, assets).await?;
    let files = SplitFiles::read(runner, workflow, assets, &roster.cohort).await?;
    let agenda = Agenda::of(workflow, &roster, &files)?;
    let mut text = format!("{}\n{}", roster.describe(), agenda.describe());
    for left_out in &agenda.excluded {
        text += &format!("left out: {} {}: {}\n", left_out.site, left_out.id, left_out.reason);
    }
    text += &warning_lines(&agenda.warnings);
    store(runner, &roster.cohort, [("check.txt".to_owned(), text.into())].into()).await
}

async fn run(
    runner: &dyn Runner,
    workflow: &Workflow,
    assets: &Outputs,
    roster: Roster,
    started: Instant,
) -> Result<Outputs, Failure> {
    if workflow.evaluations.is_empty() {
        let remedy = "add one, such as [evaluation.pooled] with `scheme = \"pooled\"`, or use `extract` for features alone";
        return Err(Failure::input(format!(
            "{}: the workflow has no evaluation; {remedy}",
            workflow.locate(&["evaluation"])
        )));
    }
    let mut timings = serde_json::Map::new();
    let mut last = started;
    let mut lap = |stage: &str| {
        timings.insert(
            stage.to_owned(),
            json!(std::mem::replace(&mut last, Instant::now()).elapsed().as_secs_f64()),
        )
    };

    // What is wrong with the plan is told before extraction, which may take hours.
    deploy::check_atlas(runner, workflow, assets).await?;
    let splits = SplitFiles::read(runner, workflow, assets, &roster.cohort).await?;
    Agenda::of(workflow, &roster, &splits)?;
    lap("inventory");
    let mut gathered = gather::features(runner, workflow, roster).await?;
    lap("extraction");
    let splits = SplitFiles::read(runner, workflow, assets, &gathered.cohort).await?;
    let Agenda { trials, excluded, warnings, .. } = Agenda::of(workflow, &gathered, &splits)?;
    gathered.excluded.extend(excluded);
    gathered.excluded.sort();
    gathered.excluded.dedup();
    let tuned = evaluate::run(runner, &gathered, &trials).await?;
    let results = Results::of(workflow, &trials, &tuned);
    lap("evaluation");
    let (models, model_warnings) =
        deploy::outputs(runner, workflow, assets, &gathered, &trials, &tuned).await?;
    lap("models");
    let (tables, statistical_warnings) = statistics::tables(workflow, &gathered, &results.outcomes);
    let mut files = results.files(&gathered.cohort);
    files.extend(gathered.files.iter().cloned().chain(tables));
    lap("tables");

    timings.insert("total".to_owned(), json!(started.elapsed().as_secs_f64()));
    let warnings = [
        &gathered.warnings[..],
        &statistical_warnings,
        &warnings,
        &results.warnings,
        &model_warnings,
    ]
    .concat();
    let (executed, cached) = runner.counts();
    let record = json!({
        "format": results::FORMAT,
        "version": env!("CARGO_PKG_VERSION"),
        "workflow": workflow,
        "inputs": gathered.input_hashes,
        "evaluations": results.evaluations,
        "warnings": warnings,
        "timings": timings,
        "tasks": { "executed": executed, "cached": cached },
    });
    files.insert("run.json".to_owned(), format!("{record:#}\n").into());
    files.insert("excluded.tsv".to_owned(), gather::excluded_table(&gathered.excluded).into());
    files.insert("summary.txt".to_owned(), results::summary(workflow, &results).into());
    files.insert("warnings.txt".to_owned(), warning_lines(&warnings).into());
    Ok(store(runner, &gathered.cohort, files).await?.into_iter().chain(models).collect())
}

fn warning_lines(warnings: &[String]) -> String {
    warnings.iter().map(|warning| format!("warning: {warning}\n")).collect()
}

async fn store(
    runner: &dyn Runner,
    cohort: &Cohort,
    files: BTreeMap<String, Bytes>,
) -> Result<Outputs, Failure> {
    let provenance = Provenance {
        sites: cohort.subjects.iter().map(|subject| subject.site.as_str().into()).collect(),
        level: Level::Subject,
    };
    let mut outputs = Outputs::new();
    for (name, bytes) in files {
        outputs.insert(name, runner.write(bytes, provenance.clone()).await?);
    }
    Ok(outputs)
}
