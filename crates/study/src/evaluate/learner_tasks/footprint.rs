//! These are estimates of the memory that a learner's tasks take, and of what they store.

use std::collections::HashSet;

use itertools::Itertools;
use orchestrator_learn::cv::{InputForm, LARGEST_SHARED_FEATURES, Shard};
use orchestrator_learn::learner::{LARGEST_INVERTED_KERNEL, Solving};
use orchestrator_learn::split::Split;

use super::{CachedPrefix, LearnerPlan};

/// A task's parameters, the design that is decoded from them and its groups take about so many
/// bytes for each subject.
const BYTES_PER_SUBJECT: usize = 300;
/// The encoded parameters alone take about so many.
const ENCODED_BYTES_PER_SUBJECT: usize = 60;

impl LearnerPlan {
    /// Estimates the peak bytes of a task that prepares a prefix, besides its inputs.
    pub(super) fn preparing_memory(&self, cached: &CachedPrefix) -> u64 {
        let rows = if cached.whole { self.present.len() } else { self.sizes.rows };
        cached.form.memory(&cached.steps, rows, self.shapes[cached.branch])
            + 2 * self.artifact_bytes(cached)
    }

    /// Estimates the peak bytes of a task that fits so many `labellings`, besides its inputs.
    pub(super) fn fitting_memory(&self, shard: &Shard, observed: bool, labellings: usize) -> u64 {
        let (rows, grid) = (self.sizes.rows, self.space.grid(1.0));
        let forms = grid.learners.iter().map(|learner| self.strategy.form(learner)).collect_vec();
        let in_block = !observed && self.strategy.permuted == Solving::InBlock;
        let solver = if self.strategy.few_features {
            // A solver packs the features in both precisions, and in both orders.
            24 * rows * self.width()
        } else if forms.contains(&InputForm::Gram) {
            // These are a whole kernel, a fit's part of it, that after the steps, and the solver's.
            let inverses =
                if in_block && self.sizes.train <= LARGEST_INVERTED_KERNEL { 5 } else { 0 };
            8 * rows * rows * (2 + 2 * self.shapes.len() + inverses)
        } else {
            0
        };
        let reads = &self.prefixes[usize::from(!observed)].read;
        let form = if forms.contains(&InputForm::Features) {
            InputForm::Features
        } else {
            InputForm::Gram
        };
        let of_branch = |(branch, steps): (usize, &Vec<_>)| {
            let shared = (rows * self.shapes[branch].width).min(LARGEST_SHARED_FEATURES);
            (reads.contains(&branch) || form == InputForm::Features)
                .then(|| form.memory(steps, rows, self.shapes[branch]) + 8 * shared as u64)
        };
        let steps: u64 =
            grid.preparations[0].branches.iter().enumerate().filter_map(of_branch).sum();
        // A task lists the rows of every outer fit, and of the inner fits that its own may share.
        let splits = &self.data.splits;
        let lists_all =
            splits.shares_fits() || self.stored_prefixes(true).any(|cached| !cached.whole);
        let lists = if lists_all {
            splits.fits.len()
        } else {
            splits.outer.len() + self.fits_of(shard).len()
        };
        let design = (12 * lists + BYTES_PER_SUBJECT) * rows;
        let together = if self.keeps_splits { labellings as u64 } else { 1 };
        (solver + design) as u64 + steps + together * self.labelling_bytes(shard)
    }

    /// Estimates the bytes that a task holds for each labelling that it fits together with others.
    pub(super) fn labelling_bytes(&self, shard: &Shard) -> u64 {
        // An inner split's values are held from the first outer split that needs its fit, until
        // they are read.
        let (mut held, mut most, mut made) = (0, 0, HashSet::new());
        let searched = || self.splits_of(shard).map(|split| &split.inner).dedup();
        let of_fit = searched().flatten().into_grouping_map_by(|inner| inner.fit);
        let of_fit = of_fit.fold(0, |sum, _, inner| sum + inner.held.len());
        for inner in searched() {
            let new = inner.iter().filter(|own| made.insert(own.fit));
            held += new.map(|own| of_fit[&own.fit]).sum::<usize>();
            most = most.max(held);
            held -= inner.iter().map(|own| own.held.len()).sum::<usize>();
        }
        // The results are held as numbers, encoded for their labelling, and encoded for the block.
        let values = 8 * most * shard.candidates.len() + 3 * self.result_bytes(shard, self.fused);
        // Besides the labels and responses, a solver has about a dozen vectors.
        (values * self.data.target.outputs() + 88 * self.sizes.rows) as u64
    }

    /// Estimates the encoded bytes of one output of one labelling's folds, which hold their
    /// out-of-fold values if it `validates`.
    fn result_bytes(&self, shard: &Shard, validates: bool) -> usize {
        let of_split = |split: &Split| {
            let validated: usize = split.inner.iter().map(|inner| inner.held.len()).sum();
            20 + 9 * split.tested + if validates { 5 * validated } else { 0 }
        };
        self.splits_of(shard).map(of_split).sum()
    }

    /// Estimates the peak bytes of its largest task, with that task's inputs.
    pub fn memory(&self, permutations: usize) -> u64 {
        let features = |branch: usize| (4 * self.present.len() * self.shapes[branch].width) as u64;
        let preparing = (self.stored_prefixes(permutations > 0))
            .map(|cached| features(cached.branch) + self.preparing_memory(cached));
        let kinds = [(true, 1), (false, self.blocks.size())];
        let tasks = kinds.into_iter().take(1 + permutations.min(1)).cartesian_product(&self.shards);
        let fitting = tasks.map(|((observed, labellings), part)| {
            let prefixes = &self.prefixes[usize::from(!observed)];
            let fits = self.fits_of(&part.shard).len();
            let stored =
                |cached| self.copies(cached).min(fits) as u64 * self.artifact_bytes(cached);
            let inputs =
                prefixes.kept.iter().map(stored).chain(prefixes.read.iter().copied().map(features));
            inputs.sum::<u64>() + self.fitting_memory(&part.shard, observed, labellings)
        });
        preparing.chain(fitting).max().unwrap_or(0)
    }

    /// Estimates the bytes that its tasks store.
    pub fn disk(&self, permutations: usize) -> u64 {
        let stored = |cached| self.copies(cached) as u64 * self.artifact_bytes(cached);
        let of_shard = |shard: &Shard| {
            let permuted = permutations * self.result_bytes(shard, self.fused);
            (self.result_bytes(shard, true) + permuted) * self.data.target.outputs()
        };
        let folds: usize = self.shards.iter().map(|part| of_shard(&part.shard)).sum();
        self.stored_prefixes(permutations > 0).map(stored).sum::<u64>() + folds as u64
    }

    /// Estimates the bytes of one fitting task's parameters.
    pub(super) fn encoded_bytes(&self) -> usize {
        self.present.len() * ENCODED_BYTES_PER_SUBJECT
    }

    /// Returns the size of one stored kernel, or of one fit's stored features.
    pub(super) fn artifact_bytes(&self, cached: &CachedPrefix) -> u64 {
        let rows = if cached.whole { self.present.len() } else { self.sizes.rows };
        (match cached.form {
            InputForm::Gram => 4 * rows * rows,
            InputForm::Features => 8 * rows * self.shapes[cached.branch].width,
        }) as u64
    }
}
