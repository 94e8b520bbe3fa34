//! This module runs the stages of a study whose features the driver can reach. It plans, extracts,
//! evaluates and exports.
//!
//! The coordinator runs them for the sites that share features, and a site that shares only
//! aggregates runs them for itself.

use std::time::Instant;

use indexmap::IndexMap;
use orchestrator_features::{self as features, Dataset};
use orchestrator_task::{Failure, Outputs, Runner};
use orchestrator_workflow::Workflow;

use crate::effects::{self, EffectsPlan};
use crate::files::warning_lines;
use crate::normative::{self, NormativePlan};
use crate::plan::{EvaluationPlan, SplitFiles, columns};
use crate::results::outside::{self, OutsideFolds};
use crate::results::ranking::{Concern, Warning, concerning};
use crate::results::{Results, learning_curve, splits_table, statistics, unadapted};
use crate::{anatomy, estimate, evaluate, export};

/// This is what a run has found, before it is written down.
#[derive(Default)]
pub struct Findings {
    pub dataset: Dataset,
    pub results: Results,
    /// These are the saved models, the weights and the normative tables, by their paths in the results.
    pub models: Outputs,
    /// These describe the tested patterns among them, for `run.json`.
    pub patterns: Vec<serde_json::Value>,
    pub effects: effects::Found,
    /// These stand beside the warnings of the dataset and of the results.
    pub warnings: Vec<Warning>,
}

/// This records the seconds of each stage, for `run.json`.
pub struct Stopwatch {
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

    /// Returns the seconds of each stage, and their total.
    pub fn finish(mut self) -> IndexMap<&'static str, f64> {
        self.laps.insert("total", self.laps.values().sum());
        self.laps
    }
}

pub async fn check(
    runner: &dyn Runner,
    workflow: &Workflow,
    assets: &Outputs,
) -> Result<String, Failure> {
    let mut inventory = features::take_inventory(runner, workflow, assets).await?;
    inventory.inspect(runner, workflow).await?;
    inventory.verify()?;
    anatomy::check(runner, workflow, assets).await?;
    let files = SplitFiles::read(runner, workflow, assets, &inventory.cohort).await?;
    let mut evaluation_plan = EvaluationPlan::of(workflow, &inventory, &files)?;
    let mut text = format!(
        "{}{}\n{}",
        inventory.describe(),
        inventory.describe_targets(workflow),
        evaluation_plan.describe()
    );
    let effects_plan = EffectsPlan::of(workflow, &inventory)?;
    text += &effects_plan.describe();
    let mut demands = vec![effects_plan.demand(&inventory)];
    for table in NormativePlan::all(workflow, &inventory)? {
        text += &table.describe();
        demands.push(table.demand(&inventory));
        evaluation_plan.excluded.extend(table.excluded);
        evaluation_plan.warnings.extend(table.warnings);
    }
    let (experiments, others) = (&evaluation_plan.experiments, demands.into_iter().sum());
    text += &estimate::describe(runner, workflow, &inventory, experiments, others)?;
    for left_out in evaluation_plan.excluded.iter().chain(&effects_plan.excluded) {
        text += &format!("left out: {} {}: {}\n", left_out.site, left_out.id, left_out.reason);
    }
    text += &warning_lines(&statistics::cohort_warnings(
        workflow,
        &inventory.cohort,
        &inventory.excluded(),
    ));
    Ok(text + &warning_lines(&evaluation_plan.warnings) + &warning_lines(&effects_plan.warnings))
}

pub async fn study(
    runner: &dyn Runner,
    workflow: &Workflow,
    assets: &Outputs,
    stopwatch: &mut Stopwatch,
) -> Result<Findings, Failure> {
    let inventory = features::take_inventory(runner, workflow, assets).await?;
    // What is wrong with the plan is told before extraction, which may take hours.
    anatomy::check(runner, workflow, assets).await?;
    let splits = SplitFiles::read(runner, workflow, assets, &inventory.cohort).await?;
    EvaluationPlan::verify(workflow, &inventory, &splits)?;
    EffectsPlan::of(workflow, &inventory)?;
    NormativePlan::all(workflow, &inventory)?;
    stopwatch.lap("inventory");

    let mut dataset = features::extract(runner, workflow, inventory).await?;
    columns::add_measured_motion(&mut dataset);
    let EvaluationPlan { experiments, excluded, warnings, .. } =
        EvaluationPlan::of(workflow, &dataset, &splits)?;
    let effects_plan = EffectsPlan::of(workflow, &dataset)?;
    dataset.excluded.extend(excluded.into_iter().chain(effects_plan.excluded));
    dataset.excluded.sort();
    stopwatch.lap("extraction");

    let from_outside =
        OutsideFolds::read(runner, workflow, assets, &dataset.cohort, &experiments).await?;
    let mut evaluated = evaluate::run(runner, &dataset, &experiments).await?;
    from_outside.insert_into(&mut evaluated);
    let mut results = Results::of(workflow, &experiments, &evaluated);
    unadapted::add(runner, workflow, &dataset, (&experiments, &evaluated), &mut results).await?;
    learning_curve::add(runner, workflow, &dataset, &experiments, &mut results).await?;
    stopwatch.lap("evaluation");

    let effects = effects::run(runner, workflow, assets, &dataset, &effects_plan.analyses).await?;
    for analysis in &effects_plan.analyses {
        let Some(question) = analysis.block.question() else { continue };
        results.in_effects.entry(question.to_owned()).or_default().extend(&analysis.subjects);
    }
    if !effects_plan.analyses.is_empty() {
        stopwatch.lap("effects");
    }

    let (mut models, model_warnings, patterns) = export::outputs(
        runner,
        workflow,
        assets,
        &dataset,
        &experiments,
        &evaluated,
        &results.outcomes,
    )
    .await?;
    results.warnings = [effects_plan.warnings, warnings, results.warnings].concat();
    let mut warnings = concerning(Concern::UnknownTraining, outside::warnings(&experiments));
    warnings.extend(concerning(Concern::Files, model_warnings));
    stopwatch.lap("models");

    let (tables, of_tables) = normative::outputs(runner, workflow, &mut dataset).await?;
    models.extend(tables);
    results.warnings.extend(of_tables);
    Ok(Findings { dataset, results, models, patterns, effects, warnings })
}

/// Returns the table of an evaluation's splits. Only extraction shows who has usable features, so
/// the features are extracted as in a run.
pub async fn splits(
    runner: &dyn Runner,
    workflow: &Workflow,
    assets: &Outputs,
    evaluation: Option<&str>,
    model: Option<&str>,
) -> Result<Vec<u8>, Failure> {
    let narrowed = splits_table::narrowed(workflow, evaluation, model)?;
    let inventory = features::take_inventory(runner, workflow, assets).await?;
    let files = SplitFiles::read(runner, &narrowed, assets, &inventory.cohort).await?;
    let mut dataset = features::extract(runner, workflow, inventory).await?;
    columns::add_measured_motion(&mut dataset);
    splits_table::write(&narrowed, &dataset, &files)
}
