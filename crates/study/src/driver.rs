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
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::aggregates::Parties;
use crate::evaluate::{self, Agenda, SplitFiles};
use crate::gather::{self, Gathered};
use crate::results::{self, Results};
use crate::statistics::Statistics;
use crate::{columns, deploy, statistics, unadapted};

/// What `check` and `submit` print.
pub const CHECK_FILE: &str = "check.txt";
pub const SUMMARY_FILE: &str = "summary.txt";

/// What a submission asks for.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Goal {
    /// Returns [`CHECK_FILE`].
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
        let (runner, assets, mut stopwatch) =
            (runner.as_ref(), &submission.assets, Stopwatch::start());
        let (workflow, goal) = gather::open(&submission)?;
        if matches!(goal, Goal::Run) && workflow.evaluations.is_empty() {
            let remedy = "add one, such as [evaluation.pooled] with `scheme = \"pooled\"`, or use `extract` for features alone";
            return Err(Failure::input(format!(
                "{}: the workflow has no evaluation; {remedy}",
                workflow.locate(&["evaluation"])
            )));
        }
        match (goal, Parties::find(runner, &workflow, &submission).await?) {
            (Goal::Predict(prediction), None) => {
                deploy::predict(runner, workflow, assets, prediction).await
            }
            (Goal::Predict(_), Some(parties)) => Err(parties.refuse("predict")),
            (Goal::Extract { maps }, None) => {
                let roster = gather::roster(runner, &workflow, assets).await?;
                gather::export(runner, &workflow, roster, maps).await
            }
            (Goal::Extract { .. }, Some(parties)) => Err(parties.refuse("extract")),
            (Goal::Check, parties) => {
                let text = match parties {
                    None => check(runner, &workflow, assets).await?,
                    Some(parties) => parties.check(runner, &workflow, &submission).await?,
                };
                let text = text + &warning_lines(&invited_site_warnings(runner, &workflow));
                store(runner, [(CHECK_FILE.to_owned(), text.into())].into(), &workflow).await
            }
            (Goal::Run, parties) => {
                let findings = match parties {
                    None => study(runner, &workflow, assets, &mut stopwatch).await?,
                    Some(parties) => {
                        parties.study(runner, &workflow, &submission, &mut stopwatch).await?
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
    pub gathered: Gathered,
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
    let mut roster = gather::roster(runner, workflow, assets).await?;
    roster.inspect(runner, workflow).await?;
    roster.verify()?;
    deploy::check_atlas(runner, workflow, assets).await?;
    let files = SplitFiles::read(runner, workflow, assets, &roster.cohort).await?;
    let agenda = Agenda::of(workflow, &roster, &files)?;
    let mut text = format!("{}\n{}", roster.describe(), agenda.describe());
    for left_out in &agenda.excluded {
        text += &format!("left out: {} {}: {}\n", left_out.site, left_out.id, left_out.reason);
    }
    text +=
        &warning_lines(&statistics::cohort_warnings(workflow, &roster.cohort, &roster.excluded()));
    Ok(text + &warning_lines(&agenda.warnings))
}

pub(crate) async fn study(
    runner: &dyn Runner,
    workflow: &Workflow,
    assets: &Outputs,
    stopwatch: &mut Stopwatch,
) -> Result<Findings, Failure> {
    let roster = gather::roster(runner, workflow, assets).await?;
    // What is wrong with the plan is told before extraction, which may take hours.
    deploy::check_atlas(runner, workflow, assets).await?;
    let splits = SplitFiles::read(runner, workflow, assets, &roster.cohort).await?;
    Agenda::verify(workflow, &roster, &splits)?;
    stopwatch.lap("inventory");

    let mut gathered = gather::features(runner, workflow, roster).await?;
    columns::add_measured_motion(&mut gathered);
    let Agenda { trials, excluded, warnings, .. } = Agenda::of(workflow, &gathered, &splits)?;
    gathered.excluded.extend(excluded);
    gathered.excluded.sort();
    stopwatch.lap("extraction");

    let tuned = evaluate::run(runner, &gathered, &trials).await?;
    let mut results = Results::of(workflow, &trials, &tuned);
    unadapted::add(runner, workflow, &gathered, &splits, &mut results).await?;
    stopwatch.lap("evaluation");

    let (models, model_warnings) =
        deploy::outputs(runner, workflow, assets, &gathered, &trials, &tuned).await?;
    results.warnings = [warnings, results.warnings, model_warnings].concat();
    stopwatch.lap("models");
    Ok(Findings { gathered, results, models })
}

async fn publish(
    runner: &dyn Runner,
    workflow: &Workflow,
    findings: Findings,
    mut stopwatch: Stopwatch,
) -> Result<Outputs, Failure> {
    let Findings { gathered, mut results, models } = findings;
    results::name_baselines(workflow, &mut results.outcomes);
    let Statistics { tables, warnings, beyond_confounds } =
        statistics::compute(workflow, &gathered, &results);
    let mut files = results.files(&gathered.cohort);
    files.extend(gathered.files.iter().cloned().chain(tables));
    stopwatch.lap("tables");

    stopwatch.laps.insert("total", stopwatch.laps.values().sum());
    let mut warnings = [&warnings[..], &results.warnings, &gathered.warnings].concat();
    warnings.extend(invited_site_warnings(runner, workflow));
    let (executed, cached) = runner.counts();
    let record = json!({
        "format": results::FORMAT,
        "version": env!("CARGO_PKG_VERSION"),
        "workflow": workflow,
        "inputs": gathered.input_hashes,
        "features": gathered.widths(),
        "evaluations": results.evaluations,
        "warnings": warnings,
        "timings": stopwatch.laps,
        "tasks": { "executed": executed, "cached": cached },
    });
    files.insert("run.json".to_owned(), format!("{record:#}\n").into());
    files.insert("excluded.tsv".to_owned(), gather::excluded_table(&gathered.excluded).into());
    let summary = results::summary(workflow, &results, &beyond_confounds);
    files.insert(SUMMARY_FILE.to_owned(), summary.into());
    files.insert(gather::WARNINGS_FILE.to_owned(), warning_lines(&warnings).into());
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
