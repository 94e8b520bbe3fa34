//! This module runs the nested cross-validation of models as tasks.
//!
//! An evaluation of a model has one [`Subcohort`] for each set of subjects that is split alone. The
//! observed labels go through every subcohort first, then the permutations, a block at a time.

mod blocks;
mod cv_result;
mod estimate;
mod learner_tasks;
mod model_tasks;
mod tasks;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt, stream};
use orchestrator_features::Dataset;
use orchestrator_learn::split::{Sampler, Splits};
use orchestrator_learn::stats::NullDistribution;
use orchestrator_task::{Failure, Runner};
use orchestrator_workflow::Workflow;
use orchestrator_workflow::analysis::{Evaluation, Plan};

use crate::plan::{Experiment, Subcohort};
pub use blocks::{BlockSize, LONGEST_TASK};
pub use cv_result::{CvResult, LearnerData};
pub use estimate::{Demand, demand};
pub use learner_tasks::source_shapes;
use model_tasks::ModelTasks;
pub use tasks::{KINDS, SitePair, read_prepared};

/// So many subcohorts are prepared at once, and so many blocks of permutations are open at once.
/// The second bounds both the driver's memory and the workers that one run can keep busy.
const OPEN_SUBCOHORTS: usize = 32;
const OPEN_BLOCKS: usize = 512;
/// Fewer blocks are open where their tasks would take more bytes than this in the driver.
const OPEN_BYTES: usize = 96 << 20;

/// This is what a model found on one subcohort.
pub struct CvWithNull {
    pub subcohort: Subcohort,
    /// These are the splits of the observed labels, without the inner fits.
    pub splits: Splits,
    pub found: CvResult,
    /// Each pair of sites has its scores under each permutation.
    pub null: BTreeMap<SitePair, NullDistribution>,
}

/// Evaluates the `experiments`, and returns for each what its subcohorts found, in order.
pub async fn run(
    runner: &dyn Runner,
    dataset: &Dataset,
    experiments: &[Experiment<'_>],
) -> Result<Vec<Vec<CvWithNull>>, Failure> {
    let mut jobs = Vec::new();
    for (number, experiment) in experiments.iter().enumerate() {
        for subcohort in &experiment.subcohorts {
            let tasks = ModelTasks::plan(dataset, experiment, subcohort);
            tasks.announce(runner, experiment.permutations);
            jobs.push((number, subcohort, tasks));
        }
    }
    let observing = jobs.iter_mut().map(|(number, subcohort, tasks)| {
        observe(runner, subcohort, tasks, experiments[*number].permutations > 0)
    });
    let mut evaluated: Vec<CvWithNull> =
        stream::iter(observing.collect::<Vec<_>>()).buffered(OPEN_SUBCOHORTS).try_collect().await?;

    let jobs = &jobs;
    let blocks = (0..jobs.len()).flat_map(|job| {
        let (number, _, tasks) = &jobs[job];
        tasks
            .blocks()
            .covering(experiments[*number].permutations)
            .map(move |block| (job, block.start))
    });
    let scoring = blocks.map(|(job, first)| async move {
        Ok::<_, Failure>((job, first, jobs[job].2.null(runner, first).await?))
    });
    let largest = jobs.iter().map(|(.., tasks)| tasks.open_bytes()).max().unwrap_or(0);
    let open = (OPEN_BYTES / largest.max(1)).clamp(2, OPEN_BLOCKS);
    let mut scored = stream::iter(scoring).buffer_unordered(open).boxed();
    while let Some((job, first, block)) = scored.try_next().await? {
        let permutations = experiments[jobs[job].0].permutations;
        for (number, places) in (first..=permutations).zip(block) {
            for (place, scores) in places {
                let null = evaluated[job]
                    .null
                    .entry(place)
                    .or_insert_with(|| NullDistribution::unscored(permutations));
                null.set(number - 1, scores);
            }
        }
    }
    let mut evaluated = evaluated.into_iter();
    Ok(experiments
        .iter()
        .map(|experiment| evaluated.by_ref().take(experiment.subcohorts.len()).collect())
        .collect())
}

/// Tunes a model on every subject of `evaluation`, as a split that left out another site would be.
/// The result has one split, which holds nobody out; `None` if the subjects lack a class.
pub async fn whole(
    runner: &dyn Runner,
    workflow: &Workflow,
    dataset: &Dataset,
    evaluation: &Evaluation,
    plan: &Plan,
) -> Result<Option<CvWithNull>, Failure> {
    let experiment = Experiment::whole(workflow, dataset, evaluation, plan);
    Ok(run(runner, dataset, &[experiment]).await?.into_iter().flatten().next())
}

async fn observe(
    runner: &dyn Runner,
    subcohort: &Subcohort,
    tasks: &mut ModelTasks,
    permutes: bool,
) -> Result<CvWithNull, Failure> {
    tasks.prepare(runner, permutes).await?;
    let (found, _) = tasks.observed(runner).await?;
    Ok(CvWithNull {
        subcohort: subcohort.clone(),
        splits: Sampler::new(&subcohort.design).observed_splits(false),
        found,
        null: BTreeMap::new(),
    })
}
