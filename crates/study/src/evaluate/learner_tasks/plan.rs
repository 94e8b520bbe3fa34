//! This plans how the work of one learner on one subcohort is cut. It needs only the shape of the
//! features, so `check` can make the same plan before anything is extracted.

use std::collections::BTreeSet;

use orchestrator_learn::cv::{SearchSpace, Shard, Strategy};
use orchestrator_learn::pipeline::SourceShape;
use orchestrator_learn::source::Source;
use orchestrator_learn::split::{Sampler, Split, Splits};
use orchestrator_learn::subjects::Rows;
use orchestrator_learn::target::Label;
use orchestrator_task::Runner;
use orchestrator_task::kind::Kind;
use orchestrator_workflow::analysis::{Body, Branch, Plan};
use orchestrator_workflow::cohort::SubjectIndex;

use super::cached_prefix::{CachedPrefix, CachedPrefixes};
use super::cuts::CostedShard;
use crate::evaluate::LearnerData;
use crate::evaluate::blocks::BlockSize;
use crate::evaluate::tasks::{Fit, Prepare};
use crate::plan::{Available, Experiment, Subcohort, baseline, subjects_of};

pub struct LearnerPlan {
    pub data: LearnerData,
    pub blocks: BlockSize,
    pub(super) space: SearchSpace,
    /// These are the learner's subjects, as places in the subcohort.
    pub(super) present: Vec<usize>,
    /// There is one for each branch.
    pub(super) shapes: Vec<SourceShape>,
    pub(super) sizes: FitSizes,
    pub(super) keeps_splits: bool,
    /// This says whether a fusion reads the out-of-fold values.
    pub(super) fused: bool,
    pub(super) strategy: Strategy,
    pub(super) shards: Vec<CostedShard>,
    /// The first are for the observed labelling, and the second for the permuted ones.
    pub(super) prefixes: [CachedPrefixes; 2],
}

/// These are the numbers of subjects in the largest fit.
pub(super) struct FitSizes {
    pub train: usize,
    /// This counts those who are held out too.
    pub rows: usize,
}

impl FitSizes {
    fn of(splits: &Splits) -> Self {
        let most = |count: fn(&Rows) -> usize| splits.fits.iter().map(count).max().unwrap_or(0);
        Self {
            train: most(|fit| fit.train.len()),
            rows: most(|fit| fit.train.len() + fit.held.len()),
        }
    }
}

/// Returns the shape of each branch's features for these subjects of the cohort.
pub fn source_shapes(
    available: &dyn Available,
    branches: &[Branch],
    subjects: &[SubjectIndex],
) -> Vec<SourceShape> {
    branches.iter().map(|branch| available.shape(&branch.modalities, subjects)).collect()
}

impl LearnerPlan {
    /// `model` is the experiment's model, or a member of it that has one learner.
    pub fn of(
        available: &dyn Available,
        experiment: &Experiment,
        subcohort: &Subcohort,
        model: &Plan,
    ) -> Self {
        let Body::Learner { branches, space } = &model.body else {
            unreachable!("the model has one learner")
        };
        let Subcohort { design, responses, .. } = subcohort;
        let present: Vec<usize> = (0..subcohort.subjects.len())
            .filter(|&place| available.admits(model, subcohort.subjects[place]))
            .collect();
        let cohort: Vec<SubjectIndex> =
            present.iter().map(|&place| subcohort.subjects[place]).collect();
        let shapes = if baseline::is_one(model) {
            let terms = baseline::covariates(&experiment.confounds, &cohort);
            vec![SourceShape { has_gaps: terms.has_gaps(), ..SourceShape::plain(terms.ncols()) }]
        } else {
            source_shapes(available, branches, &cohort)
        };
        let mut subjects = subjects_of(available.cohort(), &cohort, model.steps());
        // Splits number sites as the subcohort does, also those where this learner has nobody.
        subjects.sites.names.clone_from(&design.sites.names);
        subjects.sites.codes = present.iter().map(|&place| design.sites.codes[place]).collect();
        let (sampler, fused) = (Sampler::new(design), experiment.fused.contains(&model.name));
        let needs_inner_loop = fused || space.needs_inner_loop(design.centres_sites());
        let mut splits = sampler.observed_splits(needs_inner_loop && !experiment.is_tuned);
        if present.len() < subcohort.subjects.len() {
            splits = splits.restricted(&present);
        }
        let labels = responses.labels(&design.reference, &sampler.permutation(0));
        let (sizes, keeps_splits) = (FitSizes::of(&splits), sampler.keeps_splits());
        let width = shapes.iter().map(|shape| shape.width).sum();
        let mut plan = Self {
            data: LearnerData {
                branches: branches.clone(),
                cohort,
                subjects,
                target: responses.target,
                labels: present.iter().map(|&place| labels[place]).collect(),
                splits,
                seed: design.seed,
                prefixes: Vec::new(),
            },
            blocks: BlockSize::USUAL,
            space: space.clone(),
            present,
            shapes,
            strategy: Strategy::of(space, keeps_splits, sizes.train, width),
            sizes,
            keeps_splits,
            fused,
            shards: Vec::new(),
            prefixes: Default::default(),
        };
        let grid = space.grid(0.5);
        plan.prefixes = [true, false].map(|observed| plan.plan_prefixes(&grid, observed));
        plan.shards = plan.cut(&grid);
        let size =
            |part: &CostedShard| BlockSize::of(part.permuted, plan.labelling_bytes(&part.shard));
        plan.blocks = plan.shards.iter().map(size).min().unwrap_or(BlockSize::USUAL);
        if plan.stored_prefixes(true).all(|cached| cached.whole) {
            plan.data.splits.forget_inner_rows();
        }
        plan
    }

    pub(super) fn labels(&self, rows: &Rows) -> Vec<Label> {
        rows.train.iter().map(|&subject| self.data.labels[subject]).collect()
    }

    /// Returns the number of features of all branches together.
    pub(super) fn width(&self) -> usize {
        self.shapes.iter().map(|shape| shape.width).sum()
    }

    /// Returns the observed outer splits that a shard holds.
    pub(super) fn splits_of(&self, shard: &Shard) -> impl Iterator<Item = &Split> + use<'_> {
        self.data.splits.outer.iter().take(shard.outer.end).skip(shard.outer.start)
    }

    /// Returns the numbers of a shard's inner and outer fits.
    pub(super) fn fits_of(&self, shard: &Shard) -> BTreeSet<usize> {
        let splits = self.splits_of(shard);
        splits
            .flat_map(|split| split.inner.iter().map(|inner| inner.fit).chain([split.fit]))
            .collect()
    }

    /// Tells the runner what is coming. The `permutations` will be asked for in so many `blocks`, and
    /// this `share` of the fits' time counts.
    pub fn announce(&self, runner: &dyn Runner, blocks: usize, permutations: usize, share: f64) {
        for cached in self.stored_prefixes(blocks > 0) {
            runner.expect(
                Prepare::NAME,
                self.copies(cached) as u64,
                self.preparing_seconds(cached),
            );
        }
        let tasks = (1 + blocks) * self.shards.len();
        runner.expect(Fit::NAME, tasks as u64, share * self.fitting_seconds(permutations));
    }

    /// Estimates the seconds of all its tasks on one thread.
    pub fn seconds(&self, permutations: usize) -> f64 {
        let preparing =
            self.stored_prefixes(permutations > 0).map(|cached| self.preparing_seconds(cached));
        preparing.sum::<f64>() + self.fitting_seconds(permutations)
    }

    fn preparing_seconds(&self, cached: &CachedPrefix) -> f64 {
        self.copies(cached) as f64 * self.steps_cost(cached.branch, &cached.steps, cached.form)
    }

    fn fitting_seconds(&self, permutations: usize) -> f64 {
        let of_shard = |part: &CostedShard| {
            let blocks = self.blocks.covering(permutations);
            part.observed + blocks.map(|block| part.permuted.of_block(block.len())).sum::<f64>()
        };
        self.shards.iter().map(of_shard).sum()
    }
}
