//! The tables of normative deviations, under `normative/` in the results folder.

mod plan;
mod tables;
mod task;

use futures::future::try_join_all;
use itertools::Itertools;
use orchestrator_features::{Dataset, TaskKind};
use orchestrator_task::kind::{Kind, output};
use orchestrator_task::{Artifact, Failure, Outputs, Runner, Task};
use orchestrator_workflow::Workflow;

use crate::plan::select;
pub use plan::NormativePlan;
use task::Deviations;

/// The seconds that one fit takes for each value.
const SECONDS: f64 = 8e-9;
const BLOCK_SECONDS: f64 = 0.5;

pub const KINDS: &[TaskKind] =
    &[TaskKind::of::<Deviations>(|task, inputs, _| Deviations::of(task)?.run(inputs))];

/// Returns the files of every `[normative.NAME]` block, and warnings about them. Whoever lacks a
/// covariate is added to the dataset's exclusions.
pub async fn outputs(
    runner: &dyn Runner,
    workflow: &Workflow,
    dataset: &mut Dataset,
) -> Result<(Outputs, Vec<String>), Failure> {
    let (mut files, mut warnings) = (Outputs::new(), Vec::new());
    for plan in NormativePlan::all(workflow, dataset)? {
        let blocks = score(runner, dataset, &plan).await?;
        files.extend(tables::write(runner, dataset, &plan, &blocks).await?);
        warnings.extend(plan.warnings);
        dataset.excluded.extend(plan.excluded);
        dataset.excluded.sort();
    }
    Ok((files, warnings))
}

/// Returns the z-scores in blocks of features, as [`Deviations`] gives them.
async fn score(
    runner: &dyn Runner,
    dataset: &Dataset,
    plan: &NormativePlan<'_>,
) -> Result<Vec<Artifact>, Failure> {
    let (selection, inputs) =
        select(dataset, std::slice::from_ref(&plan.block.modality), &plan.subjects);
    let (people, width) = (plan.subjects.len(), selection.width());
    let per_feature = SECONDS * (people * plan.block.folds) as f64;
    let stride = ((BLOCK_SECONDS / per_feature) as usize).max(1000);
    let of_block = |first: usize| {
        let columns = first..width.min(first + stride);
        let (cost, memory) =
            (per_feature * columns.len() as f64, people * (8 * columns.len() + 16_000));
        let deviations = Deviations {
            selection: selection.clone(),
            columns,
            subjects: plan.covariates.clone(),
            covariates: plan.block.covariates.clone(),
            is_control: plan.is_control.clone(),
            folds: plan.folds.clone(),
        };
        let task = deviations.task(
            format!("normative table `{}`", plan.name),
            inputs.clone(),
            &plan.sites(),
        );
        let memory = inputs.iter().map(|input| input.size).sum::<u64>() + memory as u64;
        async move { output(&runner.run(Task { cost, memory, ..task }).await?, task::SCORES) }
    };
    try_join_all((0..width).step_by(stride).map(of_block).collect_vec()).await
}
