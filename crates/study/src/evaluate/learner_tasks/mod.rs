//! This module holds the tasks of one learner on one subcohort. It decides what is prepared once,
//! and how fits are cut into blocks.
//!
//! Every cut follows from the problem's shape alone, so that keys never depend on the machine, the
//! cache or the number of permutations.

mod cached_prefix;
mod cuts;
mod footprint;
mod joint_plan;
mod joint_tasks;
mod plan;

use std::collections::BTreeMap;

use futures::future::try_join_all;
use indexmap::IndexSet;
use orchestrator_features::Dataset;
use orchestrator_learn::cv::{FoldResult, Shard, Tuning};
use orchestrator_learn::objective::Objective;
use orchestrator_task::kind::{Kind, output};
use orchestrator_task::{Artifact, Failure, Runner, Task};
use orchestrator_workflow::analysis::{Branch, Plan};

use super::blocks::{BlockSize, LabellingBlock};
use super::model_tasks::TaskContext;
use super::tasks::{FOLDS, Feed, Fit, Kept, Origin, Ready};
use crate::plan::{Experiment, Subcohort, baseline, select};
pub use cached_prefix::CachedPrefix;
use cuts::CostedShard;
pub use joint_plan::{JointPlan, PlannedLearner};
pub use joint_tasks::JointMember;
pub use plan::{LearnerPlan, source_shapes};

pub struct LearnerTasks {
    pub plan: LearnerPlan,
    /// This takes the permutations, if they are fitted with those of other learners.
    pub joint: Option<JointMember>,
    /// This is false if another model of the run asks for the same fits first.
    pub is_new: bool,
    objective: Objective,
    origins: Vec<(Origin, Vec<Artifact>)>,
}

impl LearnerTasks {
    /// `model` is the experiment's model, or a member of it that has one learner.
    pub fn plan(
        dataset: &Dataset,
        experiment: &Experiment,
        subcohort: &Subcohort,
        model: &Plan,
    ) -> Self {
        let plan = LearnerPlan::of(dataset, experiment, subcohort, model);
        let cohort = &plan.data.cohort;
        let stored = |branch: &Branch| {
            let (selection, inputs) = select(dataset, &branch.modalities, cohort);
            (Origin::Stored(selection), inputs)
        };
        let origins = if baseline::is_one(model) {
            vec![(Origin::Given(baseline::covariates(&experiment.confounds, cohort)), Vec::new())]
        } else {
            plan.data.branches.iter().map(stored).collect()
        };
        Self {
            plan,
            joint: None,
            is_new: true,
            objective: experiment.evaluation.objective(),
            origins,
        }
    }

    pub fn blocks(&self) -> BlockSize {
        self.joint.as_ref().map_or(self.plan.blocks, JointMember::blocks)
    }

    /// Estimates the bytes that the open tasks of one block take in the driver.
    pub fn open_bytes(&self) -> usize {
        let fits = self.joint.as_ref().map_or(self.plan.shards.len(), JointMember::fits);
        fits * self.plan.encoded_bytes()
    }

    /// Tells the runner what is coming. The `permutations` will be asked for in so many `blocks`.
    pub fn announce(&self, runner: &dyn Runner, blocks: usize, permutations: usize) {
        let Some(joint) = &self.joint else {
            return self.plan.announce(runner, blocks, permutations, self.share());
        };
        self.plan.announce(runner, 0, 0, self.share());
        joint.announce(runner, blocks, permutations);
    }

    /// Returns the share of the fits' time that counts towards the run's progress.
    fn share(&self) -> f64 {
        self.is_new.into()
    }

    /// Returns the parts that together hold the folds of `labellings`.
    pub async fn fit(
        &self,
        runner: &dyn Runner,
        context: &TaskContext,
        labellings: LabellingBlock,
    ) -> Result<Vec<Artifact>, Failure> {
        let labellings = &labellings;
        if let (Some(joint), LabellingBlock::Permuted(numbers)) = (&self.joint, labellings) {
            return joint.fit(runner, numbers).await;
        }
        let running = self.plan.shards.iter().map(|part| async move {
            output(
                &runner.run(self.fit_task(context, part, labellings.clone(), None)).await?,
                FOLDS,
            )
        });
        try_join_all(running).await
    }

    /// Returns the parts that hold the observed folds, where each is tuned as in `earlier`.
    pub async fn fit_tuned(
        &self,
        runner: &dyn Runner,
        context: &TaskContext,
        earlier: &[FoldResult],
    ) -> Result<Vec<Artifact>, Failure> {
        let shards = self.plan.shards.iter().filter(|part| part.shard.candidates.start == 0);
        let running = shards.map(|part| async move {
            let folds = earlier.iter().take(part.shard.outer.end).skip(part.shard.outer.start);
            let tunings = folds.map(|fold| fold.tuning.clone()).collect();
            let task = self.fit_task(context, part, LabellingBlock::Observed, Some(tunings));
            output(&runner.run(task).await?, FOLDS)
        });
        try_join_all(running).await
    }

    fn fit_task(
        &self,
        context: &TaskContext,
        part: &CostedShard,
        labellings: LabellingBlock,
        tunings: Option<Vec<Option<Box<Tuning>>>>,
    ) -> Task {
        let (observed, count) = (labellings.is_observed(), labellings.numbers().len());
        let mut inputs = IndexSet::new();
        let mut fit = self.fit_of(context, part.shard.clone(), labellings, &mut inputs);
        fit.fused &= tunings.is_none();
        fit.tunings = tunings;
        let inputs = Vec::from_iter(inputs);
        let cost = if observed { part.observed } else { part.permuted.of_block(count) };
        let cost = self.share() * cost;
        let memory = self.plan.fitting_memory(&part.shard, observed, count) + size(&inputs);
        Task { memory, cost, ..fit.task(context.label.clone(), inputs, &context.sites) }
    }

    /// Returns the parameters of a task, and adds what they name to its `inputs`.
    fn fit_of(
        &self,
        context: &TaskContext,
        shard: Shard,
        labellings: LabellingBlock,
        inputs: &mut IndexSet<Artifact>,
    ) -> Fit {
        let (plan, observed) = (&self.plan, labellings.is_observed());
        let (prefixes, fits) = (&plan.prefixes[usize::from(!observed)], plan.fits_of(&shard));
        let mut feeds = Vec::new();
        for (branch, (origin, artifacts)) in self.origins.iter().enumerate() {
            let mut add = |artifact: Artifact| inputs.insert_full(artifact).0;
            let reads = prefixes.read.contains(&branch);
            let source = reads.then(|| {
                (origin.clone(), artifacts.iter().map(|&artifact| add(artifact)).collect())
            });
            let ready =
                prefixes.kept.iter().filter(|cached| cached.branch == branch).map(|cached| {
                    let kept = match cached.whole {
                        true => Kept::Whole(add(cached.artifacts[0])),
                        false => Kept::ByFit(
                            fits.iter()
                                .map(|&fit| (fit, add(cached.artifacts[fit])))
                                .collect::<BTreeMap<_, _>>(),
                        ),
                    };
                    Ready { steps: cached.steps.clone(), form: cached.form, kept }
                });
            feeds.push(Feed { source, ready: ready.collect() });
        }
        Fit {
            design: context.design.clone(),
            responses: context.responses.clone(),
            present: plan.present.clone(),
            subjects: plan.data.subjects.clone(),
            space: plan.space.clone(),
            objective: self.objective,
            feeds,
            labellings,
            shard,
            strategy: plan.strategy,
            // Keeping the observed values anyway lets a fusion that is added later reuse them.
            fused: context.fused || (observed && plan.space.tunes()),
            tunings: None,
        }
    }
}

fn size(artifacts: &[Artifact]) -> u64 {
    artifacts.iter().map(|artifact| artifact.size).sum()
}
