//! This module holds the tasks of one learner on one subcohort. It decides what is prepared once,
//! and how fits are cut into blocks.
//!
//! Every cut follows from the problem's shape alone, so that keys never depend on the machine, the
//! cache or the number of permutations.

mod cached_prefix;
mod cuts;

use std::collections::{BTreeMap, BTreeSet};

use futures::future::try_join_all;
use orchestrator_features::Dataset;
use orchestrator_learn::cv::{InputForm, LARGEST_SHARED_FEATURES, SearchSpace, Shard};
use orchestrator_learn::learner::Learner;
use orchestrator_learn::objective::Objective;
use orchestrator_learn::pipeline;
use orchestrator_learn::split::{Sampler, Split};
use orchestrator_learn::step::Step;
use orchestrator_learn::subjects::Rows;
use orchestrator_learn::target::Label;
use orchestrator_task::kind::{Kind, output};
use orchestrator_task::{Artifact, Failure, Runner, Task};
use orchestrator_workflow::analysis::{Body, Branch, Plan};
use orchestrator_workflow::cohort::SubjectIndex;

use super::LearnerData;
use super::blocks::{BlockSize, LabellingBlock};
use super::model_tasks::TaskContext;
use super::tasks::{FOLDS, Feed, Fit, Kept, Origin, Prepare, Ready};
use crate::plan::{Available, Experiment, Subcohort, baseline, select, subjects_of};
pub use cached_prefix::CachedPrefix;
use cached_prefix::CachedPrefixes;

pub struct LearnerTasks {
    pub data: LearnerData,
    pub blocks: BlockSize,
    space: SearchSpace,
    objective: Objective,
    /// These are the learner's subjects, as rows of the subcohort.
    present: Vec<usize>,
    origins: Vec<(Origin, Vec<Artifact>)>,
    keeps_splits: bool,
    /// Each comes with the seconds that it takes for one labelling.
    shards: Vec<(Shard, f64)>,
    /// By branch, this holds the bytes that a task needs if it runs the steps itself.
    steps_bytes: Vec<u64>,
    /// The first serves the observed labelling, and the second the permuted ones.
    prefixes: [CachedPrefixes; 2],
}

impl LearnerTasks {
    /// `plan` is the experiment's model, or a member of it that has one learner.
    pub fn plan(
        dataset: &Dataset,
        experiment: &Experiment,
        subcohort: &Subcohort,
        plan: &Plan,
    ) -> Self {
        let Body::Learner { branches, space } = &plan.body else {
            unreachable!("the plan has one learner")
        };
        let present: Vec<usize> = (0..subcohort.subjects.len())
            .filter(|&place| dataset.admits(plan, subcohort.subjects[place]))
            .collect();
        let cohort: Vec<SubjectIndex> =
            present.iter().map(|&place| subcohort.subjects[place]).collect();
        let stored = |branch: &Branch| {
            let (selection, inputs) = select(dataset, &branch.modalities, &cohort);
            (Origin::Stored(selection), inputs)
        };
        let origins = if baseline::is_one(plan) {
            vec![(Origin::Given(baseline::covariates(&experiment.confounds, &cohort)), Vec::new())]
        } else {
            branches.iter().map(stored).collect()
        };
        let mut subjects = subjects_of(&dataset.cohort, &cohort, plan.steps());
        // Splits number sites as the subcohort does, also those where this learner has nobody.
        subjects.sites.names.clone_from(&subcohort.design.sites.names);
        subjects.sites.codes =
            present.iter().map(|&place| subcohort.design.sites.codes[place]).collect();
        let sampler = Sampler::new(&subcohort.design);
        let inner = experiment.fused.contains(&plan.name)
            || space.needs_inner_loop(subcohort.design.centres_sites());
        let splits = sampler.observed_splits(inner).restricted(&present);
        let labels =
            subcohort.responses.labels(&subcohort.design.reference, &sampler.permutation(0));
        let labels = present.iter().map(|&place| labels[place]).collect();
        let mut learner = Self {
            data: LearnerData {
                branches: branches.clone(),
                cohort,
                subjects,
                target: subcohort.responses.target,
                labels,
                splits,
                seed: subcohort.design.seed,
                prefixes: Vec::new(),
            },
            blocks: BlockSize::LARGEST,
            space: space.clone(),
            objective: experiment.evaluation.objective(),
            present,
            origins,
            keeps_splits: sampler.keeps_splits(),
            shards: Vec::new(),
            steps_bytes: Vec::new(),
            prefixes: Default::default(),
        };
        let grid = space.grid(0.5);
        learner.prefixes = [true, false].map(|observed| learner.plan_prefixes(&grid, observed));
        learner.steps_bytes = learner.steps_bytes();
        learner.shards = learner.cut(&grid);
        let longest = learner.shards.iter().map(|(_, cost)| *cost).fold(0.0, f64::max);
        learner.blocks = BlockSize::of(longest);
        learner
    }

    fn labels(&self, rows: &Rows) -> Vec<Label> {
        rows.train.iter().map(|&subject| self.data.labels[subject]).collect()
    }

    fn largest_fit(&self) -> usize {
        self.data
            .splits
            .fits
            .iter()
            .map(|rows| rows.train.len() + rows.held.len())
            .max()
            .unwrap_or(0)
    }

    /// Its `permutations` will be asked for in as many `blocks`.
    pub fn announce(&self, runner: &dyn Runner, blocks: usize, permutations: usize) {
        for cached in self
            .prefixes
            .iter()
            .take(1 + usize::from(blocks > 0))
            .flat_map(|prefixes| &prefixes.kept)
        {
            let tasks = if cached.whole { 1 } else { self.data.splits.fits.len() };
            runner.expect(
                Prepare::NAME,
                tasks as u64,
                tasks as f64 * self.steps_cost(cached.branch, &cached.steps),
            );
        }
        let cost: f64 = self.shards.iter().map(|(_, cost)| cost).sum();
        runner.expect(
            Fit::NAME,
            ((1 + blocks) * self.shards.len()) as u64,
            (1 + permutations) as f64 * cost,
        );
    }

    fn steps_memory(&self, branch: usize, steps: &[Step], form: InputForm, rows: usize) -> u64 {
        let origin = &self.origins[branch].0;
        let features = if form == InputForm::Features { 3 * 8 * rows * origin.width() } else { 0 };
        pipeline::memory(steps, rows, origin.width(), origin.has_covariances()) + features as u64
    }

    fn wanted(&self) -> InputForm {
        let needs_features = self.space.learners.iter().any(Learner::needs_features);
        if needs_features { InputForm::Features } else { InputForm::Gram }
    }

    fn steps_bytes(&self) -> Vec<u64> {
        let rows = self.largest_fit();
        let of_branch = |(branch, steps): (usize, &Vec<Step>)| {
            let cells = (rows * self.origins[branch].0.width()).min(LARGEST_SHARED_FEATURES);
            self.steps_memory(branch, steps, self.wanted(), rows) + 8 * cells as u64
        };
        self.space.grid(1.0).preparations[0].branches.iter().enumerate().map(of_branch).collect()
    }

    /// Returns the parts that together hold the folds of `labellings`.
    pub async fn fit(
        &self,
        runner: &dyn Runner,
        context: &TaskContext,
        labellings: LabellingBlock,
    ) -> Result<Vec<Artifact>, Failure> {
        let labellings = &labellings;
        let running = self.shards.iter().map(|(shard, cost)| async move {
            let task = self.fit_task(context, shard, labellings.clone());
            output(
                &runner
                    .run(Task { cost: cost * labellings.numbers().len() as f64, ..task })
                    .await?,
                FOLDS,
            )
        });
        try_join_all(running).await
    }

    fn fit_task(&self, context: &TaskContext, shard: &Shard, labellings: LabellingBlock) -> Task {
        let observed = labellings.is_observed();
        let prefixes = &self.prefixes[usize::from(!observed)];
        let outer = self.data.splits.outer.iter().take(shard.outer.end).skip(shard.outer.start);
        let fits_of = |split: &Split| {
            split.inner.iter().map(|inner| inner.fit).chain([split.fit]).collect::<Vec<_>>()
        };
        let fits: BTreeSet<usize> = outer.flat_map(fits_of).collect();
        let rows = self.largest_fit();
        // A whole kernel, a fit's part of it, that after the steps, and the solver's copy.
        let mut memory = (8 * rows * rows * (2 + 2 * self.origins.len())) as u64;
        // Each task lists the rows of all fits.
        memory += (12 * rows * self.data.splits.fits.len()) as u64;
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
            if reads || self.wanted() == InputForm::Features {
                memory += self.steps_bytes[branch];
            }
        }
        let fit = Fit {
            design: context.design.clone(),
            responses: context.responses.clone(),
            present: self.present.clone(),
            subjects: self.data.subjects.clone(),
            space: self.space.clone(),
            objective: self.objective,
            feeds,
            labellings,
            shard: shard.clone(),
            // Keeping the observed values anyway lets a fusion that is added later reuse them.
            fused: context.fused || (observed && self.space.tunes()),
        };
        memory += size(&inputs);
        Task { memory, ..fit.task(context.label.clone(), inputs, &context.sites) }
    }
}

fn size(artifacts: &[Artifact]) -> u64 {
    artifacts.iter().map(|artifact| artifact.size).sum()
}
