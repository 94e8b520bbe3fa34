//! The course of a run.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use bytes::Bytes;
use indexmap::IndexMap;
use orchestrator_task::{
    Driver, Failure, Level, Outputs, Provenance, Runner, SiteName, Submission,
};
use orchestrator_workflow::Workflow;
use serde_json::json;

use crate::evaluate;
use crate::federated::Participants;
use crate::plan::{EvaluationPlan, SplitFiles};
use crate::results::{self, Results};
use crate::statistics::Statistics;
use crate::submission::{self, Goal};
use crate::{columns, export, statistics, unadapted};
use orchestrator_features::{self as features, Dataset};

/// What `check` and `submit` print.
pub const CHECK_FILE: &str = "check.txt";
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
        if matches!(goal, Goal::Run) && workflow.evaluations.is_empty() {
            let remedy = "add one, such as [evaluation.pooled] with `scheme = \"pooled\"`, or use `extract` for features alone";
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
            (Goal::Extract { maps }, None) => {
                let inventory = features::take_inventory(runner, &workflow, assets).await?;
                features::export(runner, &workflow, inventory, maps).await
            }
            (Goal::Extract { .. }, Some(participants)) => Err(participants.refuse("extract")),
            (Goal::Check, participants) => {
                let text = match participants {
                    None => check(runner, &workflow, assets).await?,
                    Some(participants) => {
                        participants.check(runner, &workflow, &submission).await?
                    }
                };
                let text = text + &warning_lines(&invited_site_warnings(runner, &workflow));
                store(runner, [(CHECK_FILE.to_owned(), text.into())].into(), &workflow).await
            }
            (Goal::Run, participants) => {
                let findings = match participants {
                    None => study(runner, &workflow, assets, &mut stopwatch).await?,
                    Some(participants) => {
                        participants.study(runner, &workflow, &submission, &mut stopwatch).await?
                    }
                };
                publish(runner, &workflow, findings, stopwatch).await
            }
        }
    }
}

/// What a run has found, before it is written down.
#[derive(Default)]
pub(crate) struct Findings {
    pub dataset: Dataset,
    pub results: Results,
    /// Saved models and weights, by path in the results folder.
    pub models: Outputs,
}

/// Seconds by stage, for `run.json`.
pub(crate) struct Stopwatch {
    started: Instant,
    laps: IndexMap<&'static str, f64>,
}

impl Stopwatch {
    pub fn start() -> Self {
        Self { started: Instant::now(), laps: IndexMap::new() }
    }

    pub fn lap(&mut self, stage: &'static str) {
        let earlier: f64 = self.laps.values().sum();
        self.laps.insert(stage, self.started.elapsed().as_secs_f64() - earlier);
    }
}

pub(crate) async fn check(
    runner: &dyn Runner,
    workflow: &Workflow,
    assets: &Outputs,
) -> Result<String, Failure> {
    let mut inventory = features::take_inventory(runner, workflow, assets).await?;
    inventory.inspect(runner, workflow).await?;
    inventory.verify()?;
    export::check_atlas(runner, workflow, assets).await?;
    let files = SplitFiles::read(runner, workflow, assets, &inventory.cohort).await?;
    let evaluation_plan = EvaluationPlan::of(workflow, &inventory, &files)?;
    let mut text = format!("{}\n{}", inventory.describe(), evaluation_plan.describe());
    for left_out in &evaluation_plan.excluded {
        text += &format!("left out: {} {}: {}\n", left_out.site, left_out.id, left_out.reason);
    }
    text += &warning_lines(&statistics::cohort_warnings(
        workflow,
        &inventory.cohort,
        &inventory.excluded(),
    ));
    Ok(text + &warning_lines(&evaluation_plan.warnings))
}

pub(crate) async fn study(
    runner: &dyn Runner,
    workflow: &Workflow,
    assets: &Outputs,
    stopwatch: &mut Stopwatch,
) -> Result<Findings, Failure> {
    let inventory = features::take_inventory(runner, workflow, assets).await?;
    // What is wrong with the plan is told before extraction, which may take hours.
    export::check_atlas(runner, workflow, assets).await?;
    let splits = SplitFiles::read(runner, workflow, assets, &inventory.cohort).await?;
    EvaluationPlan::verify(workflow, &inventory, &splits)?;
    stopwatch.lap("inventory");

    let mut dataset = features::extract(runner, workflow, inventory).await?;
    columns::add_measured_motion(&mut dataset);
    let EvaluationPlan { experiments, excluded, warnings, .. } =
        EvaluationPlan::of(workflow, &dataset, &splits)?;
    dataset.excluded.extend(excluded);
    dataset.excluded.sort();
    stopwatch.lap("extraction");

    let tuned = evaluate::run(runner, &dataset, &experiments).await?;
    let mut results = Results::of(workflow, &experiments, &tuned);
    unadapted::add(runner, workflow, &dataset, &splits, &mut results).await?;
    stopwatch.lap("evaluation");

    let (models, model_warnings) =
        export::outputs(runner, workflow, assets, &dataset, &experiments, &tuned).await?;
    results.warnings = [warnings, results.warnings, model_warnings].concat();
    stopwatch.lap("models");
    Ok(Findings { dataset, results, models })
}

async fn publish(
    runner: &dyn Runner,
    workflow: &Workflow,
    findings: Findings,
    mut stopwatch: Stopwatch,
) -> Result<Outputs, Failure> {
    let Findings { dataset, mut results, models } = findings;
    results::name_baselines(workflow, &mut results.outcomes);
    let Statistics { tables, warnings, beyond_confounds } =
        statistics::compute(workflow, &dataset, &results);
    let mut files = results.files(&dataset.cohort);
    files.extend(dataset.files.iter().cloned().chain(tables));
    stopwatch.lap("tables");

    stopwatch.laps.insert("total", stopwatch.laps.values().sum());
    let mut warnings = [&warnings[..], &results.warnings, &dataset.warnings].concat();
    warnings.extend(invited_site_warnings(runner, workflow));
    let (executed, cached) = runner.counts();
    let record = json!({
        "format": results::FORMAT,
        "version": env!("CARGO_PKG_VERSION"),
        "workflow": workflow,
        "inputs": dataset.input_hashes,
        "features": dataset.widths(),
        "evaluations": results.evaluations,
        "warnings": warnings,
        "timings": stopwatch.laps,
        "tasks": { "executed": executed, "cached": cached },
    });
    files.insert("run.json".to_owned(), format!("{record:#}\n").into());
    files.insert("excluded.tsv".to_owned(), features::excluded_table(&dataset.excluded).into());
    let summary = results::summary(workflow, &results, &beyond_confounds);
    files.insert(SUMMARY_FILE.to_owned(), summary.into());
    files.insert(features::WARNINGS_FILE.to_owned(), warning_lines(&warnings).into());
    Ok(store(runner, files, workflow).await?.into_iter().chain(models).collect())
}

fn warning_lines(warnings: &[String]) -> String {
    warnings.iter().map(|warning| format!("warning: {warning}\n")).collect()
}

/// The files may tell of the subjects of any of the workflow's sites.
pub(crate) async fn store(
    runner: &dyn Runner,
    files: BTreeMap<String, Bytes>,
    workflow: &Workflow,
) -> Result<Outputs, Failure> {
    let sites = consortium_sites(runner, workflow).into_iter().collect();
    let provenance = Provenance { sites, level: Level::Subject };
    let mut outputs = Outputs::new();
    for (name, bytes) in files {
        outputs.insert(name, runner.write(bytes, provenance.clone()).await?);
    }
    Ok(outputs)
}

/// Those that take part in the workflow, in order; none when embedded.
pub(crate) fn consortium_sites(runner: &dyn Runner, workflow: &Workflow) -> Vec<SiteName> {
    let (listed, mut sites) = (&workflow.data.cohort.sites, runner.sites().unwrap_or_default());
    if !listed.is_empty() {
        sites.extend(runner.invited_sites());
        sites.retain(|site| listed.iter().any(|own| own.0 == site.0));
        sites.sort();
    }
    sites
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
