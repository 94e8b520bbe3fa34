//! This module holds the tasks of one learner on one subcohort. It decides what is prepared once,
//! and how fits are cut into blocks.
//!
//! Every cut follows from the problem's shape alone, so that keys never depend on the machine, the
//! cache or the number of permutations.

mod cached_prefix;
mod cuts;
mod footprint;
mod plan;

use std::collections::BTreeMap;

use futures::future::try_join_all;
use orchestrator_features::Dataset;
use orchestrator_learn::objective::Objective;
use orchestrator_task::kind::{Kind, output};
use orchestrator_task::{Artifact, Failure, Runner, Task};
use orchestrator_workflow::analysis::{Branch, Plan};

use super::blocks::LabellingBlock;
use super::model_tasks::TaskContext;
use super::tasks::{FOLDS, Feed, Fit, Kept, Origin, Ready};
use crate::plan::{Experiment, Subcohort, baseline, select};
pub use cached_prefix::CachedPrefix;
use cuts::CostedShard;
pub use plan::{LearnerPlan, source_shapes};

pub struct LearnerTasks {
    pub plan: LearnerPlan,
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
        Self { plan, objective: experiment.evaluation.objective(), origins }
    }

    /// Returns the parts that together hold the folds of `labellings`.
    pub async fn fit(
        &self,
        runner: &dyn Runner,
        context: &TaskContext,
        labellings: LabellingBlock,
    ) -> Result<Vec<Artifact>, Failure> {
        let labellings = &labellings;
        let running = self.plan.shards.iter().map(|part| async move {
            output(&runner.run(self.fit_task(context, part, labellings.clone())).await?, FOLDS)
        });
        try_join_all(running).await
    }

    fn fit_task(
        &self,
        context: &TaskContext,
        part: &CostedShard,
        labellings: LabellingBlock,
    ) -> Task {
        let (plan, observed) = (&self.plan, labellings.is_observed());
        let (prefixes, fits) = (&plan.prefixes[usize::from(!observed)], plan.fits_of(&part.shard));
        let mut inputs = Vec::new();
        let mut feeds = Vec::new();
        for (branch, (origin, artifacts)) in self.origins.iter().enumerate() {
            let mut add = |artifact: Artifact| {
                inputs.push(artifact);
                inputs.len() - 1
            };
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
        let count = labellings.numbers().len();
        let cost = if observed { part.observed } else { part.permuted.of_block(count) };
        let memory = plan.fitting_memory(&part.shard, observed, count) + size(&inputs);
        let fit = Fit {
            design: context.design.clone(),
            responses: context.responses.clone(),
            present: plan.present.clone(),
            subjects: plan.data.subjects.clone(),
            space: plan.space.clone(),
            objective: self.objective,
            feeds,
            labellings,
            shard: part.shard.clone(),
            strategy: plan.strategy,
            // Keeping the observed values anyway lets a fusion that is added later reuse them.
            fused: context.fused || (observed && plan.space.tunes()),
        };
        Task { memory, cost, ..fit.task(context.label.clone(), inputs, &context.sites) }
    }
}

fn size(artifacts: &[Artifact]) -> u64 {
    artifacts.iter().map(|artifact| artifact.size).sum()
}
