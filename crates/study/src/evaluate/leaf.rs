//! The tasks of one learner on one unit: what is prepared once, and how fits are cut into blocks.
//!
//! Every cut follows from the problem's shape alone, so that keys never depend on the machine, the
//! cache or the number of permutations.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use orchestrator_learn::design::{Sampler, Split};
use orchestrator_learn::learner::{self, Learner};
use orchestrator_learn::metrics::Metric;
use orchestrator_learn::nested::{
    Form, Grid, LARGEST_SHARED_FEATURES, Mix, Preparation, Recipe, Search, Share, shared_prefix,
};
use orchestrator_learn::pipeline;
use orchestrator_learn::step::Step;
use orchestrator_learn::subjects::{Rows, Subjects};
use orchestrator_task::{Artifact, Failure, Runner, Task};
use orchestrator_workflow::analysis::{Body, Branch, Plan};

use super::baseline;
use super::blocks::{Blocks, LONGEST_TASK};
use super::eligibility::{Available, subjects_of};
use super::tasks::{FOLDS, Feed, Fit, Kept, Origin, Prepare, Ready, STAGE};
use super::unit::Unit;
use super::work::{Context, Learned};
use crate::gather::Gathered;
use crate::kind::{Kind, output};

/// Seconds below which steps are redone in each block rather than stored.
const WORTH_STORING: f64 = 0.004;
/// Bytes of transformed features, over all fits, above which they are redone too.
const MOST_STORED_FEATURES: usize = 1 << 30;
const OPEN_PREPARATIONS: usize = 64;

pub struct Leaf {
    pub learned: Learned,
    pub blocks: Blocks,
    recipe: Recipe,
    metric: Metric,
    /// The learner's subjects, as places in the unit.
    present: Vec<usize>,
    origins: Vec<(Origin, Vec<Artifact>)>,
    keeps_splits: bool,
    matches_shares: bool,
    /// With the seconds that each takes for one labelling.
    shares: Vec<(Share, f64)>,
    /// For the observed labelling, then for the permuted ones.
    stores: [Stores; 2],
}

/// What is prepared ahead of the fits.
#[derive(Default)]
struct Stores {
    kept: Vec<Store>,
    /// The branches for which that is not enough.
    read: BTreeSet<usize>,
}

#[derive(Clone)]
pub struct Store {
    branch: usize,
    steps: Vec<Step>,
    form: Form,
    /// One kernel of all subjects, rather than one for each fit.
    whole: bool,
    artifacts: Vec<Artifact>,
}

impl Learned {
    /// The stored kernel of a branch after `head`, and whether it is of all subjects rather than
    /// of this fit's rows.
    pub fn kernel(&self, branch: usize, head: &[Step], fit: usize) -> Option<(Artifact, bool)> {
        let store = self.stores.iter().find(|store| store.holds(branch, head, Form::Gram))?;
        Some((store.artifacts[if store.whole { 0 } else { fit }], store.whole))
    }
}

impl Store {
    fn holds(&self, branch: usize, steps: &[Step], form: Form) -> bool {
        (self.branch, &self.steps[..], self.form) == (branch, steps, form)
    }
}

impl Leaf {
    pub fn plan(
        gathered: &Gathered,
        unit: &Unit,
        plan: &Plan,
        metric: Metric,
        context: &Context,
    ) -> Self {
        let Body::Learner { branches, recipe } = &plan.body else {
            unreachable!("a leaf has one learner")
        };
        let present: Vec<usize> = (0..unit.subjects.len())
            .filter(|&place| gathered.admits(plan, unit.subjects[place]))
            .collect();
        let cohort: Vec<usize> = present.iter().map(|&place| unit.subjects[place]).collect();
        let stored = |branch: &Branch| {
            let (selection, inputs) = gathered.select(&branch.modalities, &cohort);
            (Origin::Stored(selection), inputs)
        };
        let origins = if baseline::is_one(plan) {
            vec![(
                Origin::Given(baseline::covariates(
                    &gathered.cohort,
                    &cohort,
                    branches.iter().map(|branch| &branch.name),
                )),
                Vec::new(),
            )]
        } else {
            branches.iter().map(stored).collect()
        };
        let mut subjects = subjects_of(&gathered.cohort, &cohort, plan.steps());
        // Splits number sites as the unit does, also those where this learner has nobody.
        subjects.sites.names.clone_from(&unit.design.sites.names);
        subjects.sites.codes =
            present.iter().map(|&place| unit.design.sites.codes[place]).collect();
        let sampler = Sampler::new(&unit.design);
        let splits = sampler.observed_splits(context.fused || recipe.tunes()).restricted(&present);
        let labels =
            present.iter().map(|&place| unit.design.classes[place] == Some(true)).collect();
        let mut leaf = Self {
            learned: Learned {
                branches: branches.clone(),
                cohort,
                subjects,
                labels,
                splits,
                stores: Vec::new(),
            },
            blocks: Blocks::LARGEST,
            recipe: recipe.clone(),
            metric,
            present,
            origins,
            keeps_splits: sampler.keeps_splits(),
            matches_shares: unit.design.new_site.matches_shares(),
            shares: Vec::new(),
            stores: Default::default(),
        };
        let grid = recipe.grid(0.5);
        leaf.stores = [true, false].map(|observed| leaf.stores(&grid, observed));
        leaf.shares = leaf.cut(&grid);
        let longest = leaf.shares.iter().map(|(_, cost)| *cost).fold(0.0, f64::max);
        leaf.blocks = Blocks::of(longest);
        leaf
    }

    fn stores(&self, grid: &Grid, observed: bool) -> Stores {
        let mut stores = Stores::default();
        let (rows, fits) = (self.largest_fit(), self.learned.splits.fits.len());
        let forms: Vec<Form> = grid.learners.iter().map(Form::taken_by).unique().collect();
        for (preparation, elsewhere) in
            grid.preparations.iter().zip(self.recipe.grid(1.0).preparations)
        {
            for ((branch, steps), &wanted) in
                preparation.branches.iter().enumerate().cartesian_product(&forms)
            {
                let (prefix, form) = shared_prefix(steps, wanted, observed, self.matches_shares);
                if stores.kept.iter().any(|store| store.holds(branch, prefix, form)) {
                    continue;
                }
                let origin = &self.origins[branch].0;
                let idle = prefix.is_empty() && !origin.has_covariances();
                let whole = idle && form == Form::Gram && !origin.has_gaps();
                let cells = rows * origin.width();
                let suits = form == Form::Gram
                    || (!idle
                        && cells <= LARGEST_SHARED_FEATURES
                        && 8 * cells * fits <= MOST_STORED_FEATURES);
                let follows_a_range = !elsewhere.branches[branch].starts_with(prefix);
                let per_fit = suits
                    && (observed || self.keeps_splits)
                    && !follows_a_range
                    && self.steps_cost(branch, prefix) >= WORTH_STORING;
                if whole || per_fit {
                    stores.kept.push(Store {
                        branch,
                        steps: prefix.to_vec(),
                        form,
                        whole,
                        artifacts: Vec::new(),
                    });
                }
                // A search may also reach steps that the grid's points do not show.
                if !(whole || per_fit)
                    || (self.recipe.has_range() && elsewhere.branches[branch] != *steps)
                {
                    stores.read.insert(branch);
                }
            }
        }
        stores
    }

    /// Splits that share no fit are parted first; then the grid, between C paths.
    fn cut(&self, grid: &Grid) -> Vec<(Share, f64)> {
        let splits = &self.learned.splits;
        let mut paths: Vec<(Range<usize>, f64)> = Vec::new();
        for preparation in &grid.preparations {
            let (steps, repeats) = (self.preparation_cost(preparation), self.samples(preparation));
            for (place, path) in grid.learners.chunk_by(Learner::shares_path).enumerate() {
                let first = paths.last().map_or(0, |(last, _)| last.end);
                let width = self.origins.iter().map(|(origin, _)| origin.width()).sum();
                let cost = repeats * learner::cost(path, self.largest_training(), width)
                    + if place == 0 { steps } else { 0.0 };
                paths.push((first..first + path.len(), cost * splits.fits.len() as f64));
            }
        }
        let mut total: f64 = paths.iter().map(|(_, cost)| cost).sum();
        let mut parts_outer = !splits.shares_fits();
        if let Search::Bayes { evaluations } = self.recipe.search {
            let tuned = splits.outer.iter().map(|split| &split.inner).unique().count();
            let inner = splits.outer.first().map_or(0, |split| split.inner.len());
            total *= (tuned * inner * evaluations + splits.outer.len()) as f64
                / (paths.len() * splits.fits.len()).max(1) as f64;
            (paths, parts_outer) = (vec![(0..1, total)], tuned == splits.outer.len());
        }
        let outer_parts = if parts_outer {
            ((total / LONGEST_TASK).ceil() as usize).clamp(1, splits.outer.len().max(1))
        } else {
            1
        };
        let runs = paths
            .into_iter()
            .map(|(path, cost)| (path, cost / outer_parts as f64))
            .coalesce(|run, next| {
                if run.1 + next.1 <= LONGEST_TASK || run.1 < 0.1 * LONGEST_TASK {
                    Ok((run.0.start..next.0.end, run.1 + next.1))
                } else {
                    Err((run, next))
                }
            });
        // Redrawn splits may be more than the observed ones, so the last part is open.
        let bound = |part: usize| {
            if part == outer_parts { usize::MAX } else { part * splits.outer.len() / outer_parts }
        };
        let share = |(part, (candidates, cost))| {
            (Share { outer: bound(part)..bound(part + 1), candidates }, cost)
        };
        (0..outer_parts).cartesian_product(runs.collect::<Vec<_>>()).map(share).collect()
    }

    /// Seconds per fit and permutation.
    fn preparation_cost(&self, preparation: &Preparation) -> f64 {
        let rows = self.largest_fit();
        let wanted = Form::taken_by(&self.recipe.learners[0]);
        let of_branch = |(branch, steps): (usize, &Vec<Step>)| {
            let (prefix, form) = shared_prefix(steps, wanted, false, self.matches_shares);
            let rest = &steps[prefix.len()..];
            let is_stored =
                self.stores[1].kept.iter().any(|store| store.holds(branch, prefix, form));
            let begin = if is_stored {
                1e-9 * (rows * rows) as f64
            } else {
                self.steps_cost(branch, prefix)
            };
            let finish = pipeline::cost(
                rest,
                rows,
                (form == Form::Features).then(|| self.origins[branch].0.width()),
                false,
            );
            let per_block =
                1.0 / if self.keeps_splits { Blocks::LARGEST.size() as f64 } else { 1.0 };
            begin * per_block
                + finish
                    * if pipeline::reads_labels(rest, self.matches_shares) {
                        1.0
                    } else {
                        per_block
                    }
        };
        let mixing = if preparation.mix == Mix::Concatenate {
            0.0
        } else {
            1e-8 * (rows * rows * preparation.branches.len()) as f64
        };
        preparation.branches.iter().enumerate().map(of_branch).sum::<f64>() + mixing
    }

    fn steps_cost(&self, branch: usize, steps: &[Step]) -> f64 {
        let origin = &self.origins[branch].0;
        pipeline::cost(steps, self.largest_fit(), Some(origin.width()), origin.has_covariances())
    }

    /// How many times downsampling fits the learner.
    fn samples(&self, preparation: &Preparation) -> f64 {
        let Learned { subjects, splits, .. } = &self.learned;
        let of_branch = |steps: &Vec<Step>| {
            let rows = splits.fits.first()?;
            pipeline::samples(
                steps,
                subjects,
                rows,
                &self.labels(rows),
                orchestrator_learn::random::Seed(0),
            )
        };
        preparation.branches.iter().find_map(of_branch).map_or(1.0, |samples| samples.len() as f64)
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

    fn largest_training(&self) -> usize {
        self.learned.splits.fits.iter().map(|rows| rows.train.len()).max().unwrap_or(0)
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

    pub async fn prepare(
        &mut self,
        runner: &dyn Runner,
        context: &Context,
        permutes: bool,
    ) -> Result<(), Failure> {
        let everyone = [Rows { train: (0..self.present.len()).collect(), ..Rows::default() }];
        for which in 0..1 + usize::from(permutes) {
            let of_store = |store| {
                let store: &Store = store;
                let fits = if store.whole { &everyone[..] } else { &self.learned.splits.fits };
                let running =
                    fits.iter().map(|rows| self.prepare_one(runner, context, store, rows));
                stream::iter(running.collect::<Vec<_>>())
                    .buffered(OPEN_PREPARATIONS)
                    .try_collect::<Vec<Artifact>>()
            };
            let prepared =
                try_join_all(self.stores[which].kept.iter().map(of_store).collect::<Vec<_>>())
                    .await?;
            self.stores[which]
                .kept
                .iter_mut()
                .zip(prepared)
                .for_each(|(store, artifacts)| store.artifacts = artifacts);
        }
        self.learned.stores.clone_from(&self.stores[0].kept);
        Ok(())
    }

    async fn prepare_one(
        &self,
        runner: &dyn Runner,
        context: &Context,
        store: &Store,
        rows: &Rows,
    ) -> Result<Artifact, Failure> {
        let (origin, inputs) = &self.origins[store.branch];
        let mut subjects: Subjects = self.learned.subjects.clone();
        subjects
            .covariates
            .retain(|column, _| store.steps.iter().any(|step| step.covariates().contains(column)));
        let labels = if pipeline::reads_labels(&store.steps, self.matches_shares) {
            self.labels(rows)
        } else {
            Vec::new()
        };
        let prepare = Prepare {
            origin: origin.clone(),
            subjects,
            steps: store.steps.clone(),
            form: store.form,
            rows: rows.clone(),
            labels,
        };
        let task = prepare.task(context.label.clone(), inputs.clone(), &context.sites);
        let count = rows.train.len() + rows.held.len();
        let memory = size(inputs)
            + self.steps_memory(store.branch, &store.steps, store.form, count)
            + (8 * count * count) as u64;
        output(
            &runner
                .run(Task { memory, cost: self.steps_cost(store.branch, &store.steps), ..task })
                .await?,
            STAGE,
        )
    }

    fn steps_memory(&self, branch: usize, steps: &[Step], form: Form, rows: usize) -> u64 {
        let origin = &self.origins[branch].0;
        let features = if form == Form::Features { 3 * 8 * rows * origin.width() } else { 0 };
        pipeline::memory(steps, rows, origin.width(), origin.has_covariances()) + features as u64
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

    fn fit_task(&self, context: &Context, share: &Share, labellings: Range<usize>) -> Task {
        let observed = labellings.start == 0;
        let stores = &self.stores[usize::from(!observed)];
        let outer = self.learned.splits.outer.iter().take(share.outer.end).skip(share.outer.start);
        let fits_of = |split: &Split| {
            split.inner.iter().map(|inner| inner.fit).chain([split.fit]).collect::<Vec<_>>()
        };
        let fits: BTreeSet<usize> = outer.flat_map(fits_of).collect();
        let rows = self.largest_fit();
        let wanted = if self.recipe.learners.iter().any(Learner::needs_features) {
            Form::Features
        } else {
            Form::Gram
        };
        // A whole kernel, a fit's part of it, that after the steps, and the solver's copy.
        let mut memory = (8 * rows * rows * (2 + 2 * self.origins.len())) as u64;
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
            if reads || wanted == Form::Features {
                let steps = &self.recipe.grid(1.0).preparations.swap_remove(0).branches[branch];
                memory += self.steps_memory(branch, steps, wanted, rows)
                    + 8 * (rows * origin.width()).min(LARGEST_SHARED_FEATURES) as u64;
            }
        }
        let fit = Fit {
            design: context.design.clone(),
            present: self.present.clone(),
            subjects: self.learned.subjects.clone(),
            recipe: self.recipe.clone(),
            metric: self.metric,
            feeds,
            labellings,
            share: share.clone(),
            // Keeping the observed values anyway lets a fusion that is added later reuse them.
            fused: context.fused || (observed && self.recipe.tunes()),
        };
        Task {
            memory: memory + size(&inputs),
            ..fit.task(context.label.clone(), inputs.clone(), &context.sites)
        }
    }
}

fn size(artifacts: &[Artifact]) -> u64 {
    artifacts.iter().map(|artifact| artifact.size).sum()
}
