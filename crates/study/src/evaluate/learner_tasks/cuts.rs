//! This module estimates times, and cuts one labelling's work by them.

use std::ops::Range;

use itertools::Itertools;
use orchestrator_learn::cv::{
    Grid, InputForm, Mix, Preparation, SearchMethod, Shard, shared_prefix,
};
use orchestrator_learn::learner::{self, Learner};
use orchestrator_learn::pipeline;
use orchestrator_learn::random::Seed;
use orchestrator_learn::split::Split;
use orchestrator_learn::step::Step;

use super::{CachedPrefix, LearnerTasks};
use crate::evaluate::LearnerData;
use crate::evaluate::blocks::{BlockSize, LONGEST_TASK};

/// A task reads at most so many bytes of stored kernels and features, as far as parting the outer
/// splits can keep to that.
const MOST_INPUT_BYTES: usize = 256 << 20;

impl LearnerTasks {
    /// Splits that share no fit are parted first; then the grid, between C paths.
    pub(super) fn cut(&self, grid: &Grid) -> Vec<(Shard, f64)> {
        let splits = &self.data.splits;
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
        if let SearchMethod::Bayes { evaluations } = self.space.search {
            let evaluated = splits.outer.iter().map(|split| &split.inner).unique().count();
            let inner = splits.outer.first().map_or(0, |split| split.inner.len());
            total *= (evaluated * inner * evaluations + splits.outer.len()) as f64
                / (paths.len() * splits.fits.len()).max(1) as f64;
            paths = vec![(0..1, total)];
        }
        let shares_fits = splits.shares_fits();
        let shares_work = |a: &Split, b: &Split| match self.space.search {
            SearchMethod::Grid => shares_fits && a.repeat == b.repeat,
            SearchMethod::Bayes { .. } => a.inner == b.inner,
        };
        // Splits that share work are parted only if their inputs would crowd one task.
        let mut starts: Vec<usize> = (splits.outer.iter().enumerate())
            .dedup_by(|a, b| shares_work(a.1, b.1))
            .map(|(place, _)| place)
            .collect();
        let mut outer_parts = ((total / LONGEST_TASK).ceil() as usize).min(starts.len());
        let crowded = self.stored_bytes().div_ceil(MOST_INPUT_BYTES);
        if crowded > outer_parts {
            (starts, outer_parts) =
                ((0..splits.outer.len()).collect(), crowded.min(splits.outer.len()));
        }
        let outer_parts = outer_parts.max(1);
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
            if part == outer_parts {
                usize::MAX
            } else {
                starts.get(part * starts.len() / outer_parts).copied().unwrap_or(0)
            }
        };
        let shard = |(part, (candidates, cost))| {
            (Shard { outer: bound(part)..bound(part + 1), candidates }, cost)
        };
        (0..outer_parts).cartesian_product(runs.collect::<Vec<_>>()).map(shard).collect()
    }

    /// Returns the bytes of what is stored fit by fit, under the observed labels or the permuted
    /// ones, whichever is more.
    fn stored_bytes(&self) -> usize {
        let rows = self.largest_fit();
        let per_fit = |cached: &CachedPrefix| match cached.form {
            _ if cached.whole => 0,
            InputForm::Gram => 4 * rows * rows,
            InputForm::Features => 8 * rows * self.origins[cached.branch].0.width(),
        };
        let largest = self
            .prefixes
            .iter()
            .map(|prefixes| prefixes.kept.iter().map(per_fit).sum::<usize>())
            .max();
        largest.unwrap_or(0) * self.data.splits.fits.len()
    }

    /// Returns the seconds that the steps take for each fit and permutation.
    fn preparation_cost(&self, preparation: &Preparation) -> f64 {
        let rows = self.largest_fit();
        let wanted = InputForm::taken_by(&self.space.learners[0]);
        let of_branch = |(branch, steps): (usize, &Vec<Step>)| {
            let (prefix, form) = shared_prefix(steps, wanted, false);
            let rest = &steps[prefix.len()..];
            let is_stored =
                self.prefixes[1].kept.iter().any(|cached| cached.holds(branch, prefix, form));
            let begin = if is_stored {
                1e-9 * (rows * rows) as f64
            } else {
                self.steps_cost(branch, prefix)
            };
            let finish = pipeline::cost(
                rest,
                rows,
                (form == InputForm::Features).then(|| self.origins[branch].0.width()),
                false,
            );
            let per_block =
                1.0 / if self.keeps_splits { BlockSize::LARGEST.size() as f64 } else { 1.0 };
            begin * per_block + finish * if pipeline::reads_labels(rest) { 1.0 } else { per_block }
        };
        let mixing = if preparation.mix == Mix::Concatenate {
            0.0
        } else {
            1e-8 * (rows * rows * preparation.branches.len()) as f64
        };
        preparation.branches.iter().enumerate().map(of_branch).sum::<f64>() + mixing
    }

    pub(super) fn steps_cost(&self, branch: usize, steps: &[Step]) -> f64 {
        let origin = &self.origins[branch].0;
        pipeline::cost(steps, self.largest_fit(), Some(origin.width()), origin.has_covariances())
    }

    /// Returns how many times downsampling fits the learner.
    fn samples(&self, preparation: &Preparation) -> f64 {
        let LearnerData { subjects, splits, .. } = &self.data;
        let samples = |rows| preparation.samples(subjects, rows, &self.labels(rows), Seed(0));
        splits.fits.first().and_then(samples).map_or(1.0, |samples| samples.len() as f64)
    }

    fn largest_training(&self) -> usize {
        self.data.splits.fits.iter().map(|rows| rows.train.len()).max().unwrap_or(0)
    }
}
