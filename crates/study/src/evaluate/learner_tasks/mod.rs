//! The tasks of one learner on one unit: what is prepared once, and how fits are cut into blocks.
//!
//! Every cut follows from the problem's shape alone, so that keys never depend on the machine, the
//! cache or the number of permutations.

mod cached_prefix;
mod cuts;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use futures::future::try_join_all;
use orchestrator_learn::cv::{Form, LARGEST_SHARED_FEATURES, Objective, SearchSpace, Shard};
use orchestrator_learn::learner::Learner;
use orchestrator_learn::pipeline;
use orchestrator_learn::split::{Sampler, Split};
use orchestrator_learn::step::Step;
use orchestrator_learn::subjects::Rows;
use orchestrator_task::{Artifact, Failure, Runner, Task};
use orchestrator_workflow::analysis::{Body, Branch, Plan};

use super::blocks::Blocks;
use super::model_tasks::{Context, LearnerData};
use super::tasks::{FOLDS, Feed, Fit, Kept, Origin, Prepare, Ready};
use crate::plan::Subcohort;
use crate::plan::baseline;
use crate::plan::{Available, subjects_of};
pub use cached_prefix::CachedPrefix;
use cached_prefix::CachedPrefixes;
use orchestrator_features::Dataset;
use orchestrator_task::kind::{Kind, output};

pub struct LearnerTasks {
    pub learned: LearnerData,
    pub blocks: Blocks,
    recipe: SearchSpace,
    objective: Objective,
    /// The learner's subjects, as places in the unit.
    present: Vec<usize>,
    origins: Vec<(Origin, Vec<Artifact>)>,
    keeps_splits: bool,
    /// With the seconds that each takes for one labelling.
    shares: Vec<(Shard, f64)>,
    /// By branch, the bytes that a task needs if it runs the steps itself.
    steps_bytes: Vec<u64>,
    /// For the observed labelling, then for the permuted ones.
    stores: [CachedPrefixes; 2],
}

impl LearnerTasks {
    pub fn plan(
        dataset: &Dataset,
        unit: &Subcohort,
        plan: &Plan,
        objective: Objective,
        context: &Context,
    ) -> Self {
        let Body::Learner { branches, recipe } = &plan.body else {
            unreachable!("a leaf has one learner")
        };
        let present: Vec<usize> = (0..unit.subjects.len())
            .filter(|&place| dataset.admits(plan, unit.subjects[place]))
            .collect();
        let cohort: Vec<usize> = present.iter().map(|&place| unit.subjects[place]).collect();
        let stored = |branch: &Branch| {
            let (selection, inputs) = dataset.select(&branch.modalities, &cohort);
            (Origin::Stored(selection), inputs)
        };
        let origins = if baseline::is_one(plan) {
            vec![(
                Origin::Given(baseline::covariates(
                    &dataset.cohort,
                    &cohort,
                    branches.iter().map(|branch| &branch.name),
                )),
                Vec::new(),
            )]
        } else {
            branches.iter().map(stored).collect()
        };
        let mut subjects = subjects_of(&dataset.cohort, &cohort, plan.steps());
        // Splits number sites as the unit does, also those where this learner has nobody.
        subjects.sites.names.clone_from(&unit.design.sites.names);
        subjects.sites.codes =
            present.iter().map(|&place| unit.design.sites.codes[place]).collect();
        let sampler = Sampler::new(&unit.design);
        let inner = context.fused || recipe.needs_inner_loop(unit.design.centres_sites());
        let splits = sampler.observed_splits(inner).restricted(&present);
        let labels =
            present.iter().map(|&place| unit.design.classes[place] == Some(true)).collect();
        let mut leaf = Self {
            learned: LearnerData {
                branches: branches.clone(),
                cohort,
                subjects,
                labels,
                splits,
                stores: Vec::new(),
            },
            blocks: Blocks::LARGEST,
            recipe: recipe.clone(),
            objective,
            present,
            origins,
            keeps_splits: sampler.keeps_splits(),
            shares: Vec::new(),
            steps_bytes: Vec::new(),
            stores: Default::default(),
        };
        let grid = recipe.grid(0.5);
        leaf.stores = [true, false].map(|observed| leaf.stores(&grid, observed));
        leaf.steps_bytes = leaf.steps_bytes();
        leaf.shares = leaf.cut(&grid);
        let longest = leaf.shares.iter().map(|(_, cost)| *cost).fold(0.0, f64::max);
        leaf.blocks = Blocks::of(longest);
        leaf
    }

    fn labels(&self, rows: &Rows) -> Vec<bool> {
        rows.train.iter().map(|&subject| self.learned.labels[subject]).collect()
    }

    fn largest_fit(&self) -> usize {
        self.learned
            .splits
            .fits
            .iter()
            .map(|rows| rows.train.len() + rows.held.len())
            .max()
            .unwrap_or(0)
    }

    /// Its `permutations` will be asked for in as many `blocks`.
    pub fn announce(&self, runner: &dyn Runner, blocks: usize, permutations: usize) {
        for store in
            self.stores.iter().take(1 + usize::from(blocks > 0)).flat_map(|stores| &stores.kept)
        {
            let tasks = if store.whole { 1 } else { self.learned.splits.fits.len() };
            runner.expect(
                Prepare::NAME,
                tasks as u64,
                tasks as f64 * self.steps_cost(store.branch, &store.steps),
            );
        }
        let cost: f64 = self.shares.iter().map(|(_, cost)| cost).sum();
        runner.expect(
            Fit::NAME,
            ((1 + blocks) * self.shares.len()) as u64,
            (1 + permutations) as f64 * cost,
        );
    }

    fn steps_memory(&self, branch: usize, steps: &[Step], form: Form, rows: usize) -> u64 {
        let origin = &self.origins[branch].0;
        let features = if form == Form::Features { 3 * 8 * rows * origin.width() } else { 0 };
        pipeline::memory(steps, rows, origin.width(), origin.has_covariances()) + features as u64
    }

    fn wanted(&self) -> Form {
        let needs_features = self.recipe.learners.iter().any(Learner::needs_features);
        if needs_features { Form::Features } else { Form::Gram }
    }

    fn steps_bytes(&self) -> Vec<u64> {
        let rows = self.largest_fit();
        let of_branch = |(branch, steps): (usize, &Vec<Step>)| {
            let cells = (rows * self.origins[branch].0.width()).min(LARGEST_SHARED_FEATURES);
            self.steps_memory(branch, steps, self.wanted(), rows) + 8 * cells as u64
        };
        self.recipe.grid(1.0).preparations[0].branches.iter().enumerate().map(of_branch).collect()
    }

    /// The parts that together hold the folds of `labellings`.
    pub async fn fit(
        &self,
        runner: &dyn Runner,
        context: &Context,
        labellings: Range<usize>,
    ) -> Result<Vec<Artifact>, Failure> {
        let labellings = &labellings;
        let running = self.shares.iter().map(|(share, cost)| async move {
            let task = self.fit_task(context, share, labellings.clone());
            output(&runner.run(Task { cost: cost * labellings.len() as f64, ..task }).await?, FOLDS)
        });
        try_join_all(running).await
    }

    fn fit_task(&self, context: &Context, share: &Shard, labellings: Range<usize>) -> Task {
        let observed = labellings.start == 0;
        let stores = &self.stores[usize::from(!observed)];
        let outer = self.learned.splits.outer.iter().take(share.outer.end).skip(share.outer.start);
        let fits_of = |split: &Split| {
            split.inner.iter().map(|inner| inner.fit).chain([split.fit]).collect::<Vec<_>>()
        };
        let fits: BTreeSet<usize> = outer.flat_map(fits_of).collect();
        let rows = self.largest_fit();
        // A whole kernel, a fit's part of it, that after the steps, and the solver's copy.
        let mut memory = (8 * rows * rows * (2 + 2 * self.origins.len())) as u64;
        // Each task lists the rows of all fits.
        memory += (12 * rows * self.learned.splits.fits.len()) as u64;
        let mut inputs = Vec::new();
        let mut feeds = Vec::new();
        for (branch, (origin, artifacts)) in self.origins.iter().enumerate() {
            let mut add = |artifact: Artifact| {
                inputs.push(artifact);
                inputs.len() - 1
            };
            let reads = stores.read.contains(&branch);
            let source = reads.then(|| {
                (origin.clone(), artifacts.iter().map(|&artifact| add(artifact)).collect())
            });
            let ready = stores.kept.iter().filter(|store| store.branch == branch).map(|store| {
                let kept = match store.whole {
                    true => Kept::Whole(add(store.artifacts[0])),
                    false => Kept::ByFit(
                        fits.iter()
                            .map(|&fit| (fit, add(store.artifacts[fit])))
                            .collect::<BTreeMap<_, _>>(),
                    ),
                };
                Ready { steps: store.steps.clone(), form: store.form, kept }
            });
            feeds.push(Feed { source, ready: ready.collect() });
            if reads || self.wanted() == Form::Features {
                memory += self.steps_bytes[branch];
            }
        }
        let fit = Fit {
            design: context.design.clone(),
            present: self.present.clone(),
            subjects: self.learned.subjects.clone(),
            recipe: self.recipe.clone(),
            objective: self.objective,
            feeds,
            labellings,
            share: share.clone(),
            // Keeping the observed values anyway lets a fusion that is added later reuse them.
            fused: context.fused || (observed && self.recipe.tunes()),
        };
        memory += size(&inputs);
        Task { memory, ..fit.task(context.label.clone(), inputs, &context.sites) }
    }
}

fn size(artifacts: &[Artifact]) -> u64 {
    artifacts.iter().map(|artifact| artifact.size).sum()
}
