//! This module runs the nested cross-validation of models as tasks.
//!
//! An evaluation of a model has one [`Subcohort`] for each set of subjects that is split alone. The
//! observed labels go through every subcohort first, then the permutations, a block at a time.

mod blocks;
mod cv_result;
mod estimate;
mod learner_tasks;
mod model_tasks;
mod seen_models;
mod tasks;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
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
use learner_tasks::{JointMember, JointPlan, PlannedLearner};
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

impl CvWithNull {
    fn observed(subcohort: &Subcohort, found: CvResult) -> Self {
        let splits = Sampler::new(&subcohort.design).observed_splits(false);
        Self { subcohort: subcohort.clone(), splits, found, null: BTreeMap::new() }
    }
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
            jobs.push((number, subcohort, ModelTasks::plan(dataset, experiment, subcohort)));
        }
    }
    join_learners(experiments, &mut jobs);
    let mut seen = seen_models::SeenModels::default();
    for (number, subcohort, tasks) in &mut jobs {
        for (context, learner) in tasks.learners() {
            let experiment = &experiments[*number];
            learner.is_new = seen.insert(experiment, subcohort, &context.name, Some(&learner.plan));
        }
    }
    for (number, _, tasks) in &jobs {
        tasks.announce(runner, experiments[*number].permutations);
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

/// Gives joint tasks to the learners that gain by them. Each job has the number of its experiment.
fn join_learners(experiments: &[Experiment], jobs: &mut [(usize, &Subcohort, ModelTasks)]) {
    let (mut owners, mut learners) = (Vec::new(), Vec::new());
    for (number, subcohort, tasks) in jobs {
        learners.extend(tasks.learners());
        owners.resize(learners.len(), (&experiments[*number], *subcohort));
    }
    let shared = learners.iter().map(|(context, learner)| (*context, &**learner)).collect_vec();
    let planned = owners.iter().zip(&shared).map(|(&(experiment, subcohort), (context, own))| {
        PlannedLearner { experiment, subcohort, name: &context.name, plan: &own.plan }
    });
    let plans = JointPlan::all(&planned.collect_vec());
    let members = plans.into_iter().flat_map(|plan| JointMember::all(plan, &shared));
    for (place, member) in members.collect_vec() {
        learners[place].1.joint = Some(member);
    }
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

/// Evaluates an experiment that [is tuned](Experiment::is_tuned) by the one that found `earlier`.
/// Only the model's own folds are new, and not those of a fusion's members.
pub async fn tuned_as(
    runner: &dyn Runner,
    dataset: &Dataset,
    experiment: &Experiment<'_>,
    earlier: &[CvWithNull],
) -> Result<Vec<CvWithNull>, Failure> {
    let pairs = experiment.subcohorts.iter().zip(earlier);
    let testing = pairs.map(|(subcohort, CvWithNull { found: earlier, .. })| async move {
        let mut tasks = ModelTasks::plan(dataset, experiment, subcohort);
        tasks.prepare(runner, false).await?;
        let folds = tasks.tuned_as(runner, earlier).await?;
        Ok(CvWithNull::observed(subcohort, CvResult { folds, ..earlier.clone() }))
    });
    stream::iter(testing.collect::<Vec<_>>()).buffered(OPEN_SUBCOHORTS).try_collect().await
}

async fn observe(
    runner: &dyn Runner,
    subcohort: &Subcohort,
    tasks: &mut ModelTasks,
    permutes: bool,
) -> Result<CvWithNull, Failure> {
    tasks.prepare(runner, permutes).await?;
    let (found, _) = tasks.observed(runner).await?;
    Ok(CvWithNull::observed(subcohort, found))
}
