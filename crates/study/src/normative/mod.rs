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

use crate::evaluate::Demand;
use crate::plan::{Available, select};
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

impl NormativePlan<'_> {
    /// Estimates the work on the table.
    pub fn demand(&self, available: &dyn Available) -> Demand {
        let modality = std::slice::from_ref(&self.block.modality);
        let (people, width) =
            (self.subjects.len(), available.shape(modality, &self.subjects).width);
        let features = (4 * people * width) as u64;
        Demand {
            seconds: self.seconds(width),
            memory: features + self.bytes(width.min(self.stride())),
            largest: format!("normative table `{}`", self.name),
            disk: features,
        }
    }

    fn seconds(&self, features: usize) -> f64 {
        SECONDS * (self.subjects.len() * self.block.folds * features) as f64
    }

    /// Estimates the bytes that a task on so many features takes, besides its inputs.
    fn bytes(&self, features: usize) -> u64 {
        (self.subjects.len() * (8 * features + 16_000)) as u64
    }

    /// Returns how many features one task takes.
    fn stride(&self) -> usize {
        ((BLOCK_SECONDS / self.seconds(1)) as usize).max(1000)
    }
}

/// Returns the z-scores in blocks of features, as [`Deviations`] gives them.
async fn score(
    runner: &dyn Runner,
    dataset: &Dataset,
    plan: &NormativePlan<'_>,
) -> Result<Vec<Artifact>, Failure> {
    let (selection, inputs) =
        select(dataset, std::slice::from_ref(&plan.block.modality), &plan.subjects);
    let (width, stride) = (selection.width(), plan.stride());
    let of_block = |first: usize| {
        let columns = first..width.min(first + stride);
        let (cost, memory) = (plan.seconds(columns.len()), plan.bytes(columns.len()));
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
        let memory = inputs.iter().map(|input| input.size).sum::<u64>() + memory;
        async move { output(&runner.run(Task { cost, memory, ..task }).await?, task::SCORES) }
    };
    try_join_all((0..width).step_by(stride).map(of_block).collect_vec()).await
}
