//! This module estimates times, and cuts one labelling's work by them.

use std::ops::Range;

use itertools::Itertools;
use orchestrator_learn::cv::{
    Grid, InputForm, Mix, Preparation, SearchMethod, Shard, shared_prefix,
};
use orchestrator_learn::learner::{self, Cost, Learner, Solving};
use orchestrator_learn::pipeline::{self, SourceShape};
use orchestrator_learn::random::Seed;
use orchestrator_learn::split::Split;
use orchestrator_learn::step::Step;

use super::{CachedPrefix, LearnerPlan};
use crate::evaluate::LearnerData;
use crate::evaluate::blocks::LONGEST_TASK;

/// A task reads at most so many bytes of stored kernels and features, as far as parting the outer
/// splits can keep to it.
const MOST_INPUT_BYTES: u64 = 256 << 20;

pub(super) struct CostedShard {
    pub shard: Shard,
    /// These are the seconds that the observed labelling takes.
    pub observed: f64,
    pub permuted: Cost,
}

/// Neighbouring candidates, with what they cost on some fits.
#[derive(Clone)]
struct Stretch {
    candidates: Range<usize>,
    observed: f64,
    permuted: Cost,
}

impl Stretch {
    fn times(self, factor: f64) -> Self {
        Self { observed: self.observed * factor, permuted: self.permuted * factor, ..self }
    }

    fn join(self, next: Self) -> Self {
        Self {
            candidates: self.candidates.start..next.candidates.end,
            observed: self.observed + next.observed,
            permuted: self.permuted + next.permuted,
        }
    }

    /// Returns the seconds for one labelling, which no block can make shorter.
    fn seconds(&self) -> f64 {
        self.observed.max(self.permuted.each)
    }
}

impl LearnerPlan {
    /// Splits that share no fit are parted first; then the grid, between C paths.
    pub(super) fn cut(&self, grid: &Grid) -> Vec<CostedShard> {
        let (splits, paths) = (&self.data.splits, self.paths(grid));
        let total: f64 = paths.iter().map(Stretch::seconds).sum();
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
        let crowded = self.stored_bytes().div_ceil(MOST_INPUT_BYTES) as usize;
        if crowded > outer_parts {
            (starts, outer_parts) =
                ((0..splits.outer.len()).collect(), crowded.min(splits.outer.len()));
        }
        let outer_parts = outer_parts.max(1);
        let parts = paths.into_iter().map(|path| path.times((outer_parts as f64).recip()));
        let stretches = parts.coalesce(|stretch, next| {
            let seconds = stretch.seconds();
            if seconds + next.seconds() <= LONGEST_TASK || seconds < 0.1 * LONGEST_TASK {
                Ok(stretch.join(next))
            } else {
                Err((stretch, next))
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
        let shard = |(part, Stretch { candidates, observed, permuted })| {
            let shard = Shard { outer: bound(part)..bound(part + 1), candidates };
            CostedShard { shard, observed, permuted }
        };
        (0..outer_parts).cartesian_product(stretches.collect_vec()).map(shard).collect()
    }

    /// Returns the smallest stretches that the grid can be cut into, with their cost on all fits.
    fn paths(&self, grid: &Grid) -> Vec<Stretch> {
        let (splits, rows) = (&self.data.splits, self.sizes.rows as f64);
        let mut paths: Vec<Stretch> = Vec::new();
        for preparation in &grid.preparations {
            let draws = self.samples(preparation);
            // Each fit gathers its labels, and lists its subjects if the splits are drawn anew.
            let gathering = Cost::each(rows * if self.keeps_splits { 2e-9 } else { 2e-8 });
            let mut steps = Some(
                [true, false]
                    .map(|observed| self.preparation_cost(preparation, observed) + gathering),
            );
            for path in grid.learners.chunk_by(Learner::shares_path) {
                let first = paths.last().map_or(0, |last| last.candidates.end);
                let scoring = Cost::each(1e-9 * rows * path.len() as f64);
                let fitting = |solving| {
                    learner::cost(path, self.data.target, self.sizes.train, self.width(), solving)
                        * draws
                        + scoring
                };
                let [observed, permuted] = steps.take().unwrap_or_default();
                let stretch = Stretch {
                    candidates: first..first + path.len(),
                    observed: (observed + fitting(Solving::Alone)).of_block(1),
                    permuted: permuted + fitting(self.strategy.permuted),
                };
                paths.push(stretch.times(splits.fits.len() as f64));
            }
        }
        let SearchMethod::Bayes { evaluations } = self.space.search else { return paths };
        let searches = splits.outer.iter().map(|split| &split.inner).unique().count();
        let inner = splits.outer.first().map_or(0, |split| split.inner.len());
        let share = (searches * inner * evaluations + splits.outer.len()) as f64
            / (paths.len() * splits.fits.len()).max(1) as f64;
        let whole = paths.into_iter().reduce(Stretch::join);
        Vec::from_iter(whole.map(|whole| Stretch { candidates: 0..1, ..whole.times(share) }))
    }

    /// Returns the bytes that are stored for each fit, summed over the fits. It is the larger of
    /// the figures for the observed labels and for the permuted ones.
    fn stored_bytes(&self) -> u64 {
        let per_fit =
            |cached: &CachedPrefix| if cached.whole { 0 } else { self.artifact_bytes(cached) };
        let sums =
            self.prefixes.iter().map(|prefixes| prefixes.kept.iter().map(per_fit).sum::<u64>());
        sums.max().unwrap_or(0) * self.data.splits.fits.len() as u64
    }

    /// Estimates what the steps of one fit cost in a fitting task.
    fn preparation_cost(&self, preparation: &Preparation, observed: bool) -> Cost {
        let (rows, wanted) = (self.sizes.rows, self.strategy.form(&self.space.learners[0]));
        let blind = if self.keeps_splits { Cost::shared } else { Cost::each };
        let of_branch = |(branch, steps): (usize, &Vec<Step>)| {
            let (prefix, form) = shared_prefix(steps, wanted, observed);
            let (rest, source) =
                (&steps[prefix.len()..], SourceShape::plain(self.shapes[branch].width));
            let mut kept = self.prefixes[usize::from(!observed)].kept.iter();
            let begin = match kept.find(|cached| cached.holds(branch, prefix, form)) {
                Some(cached) => 2e-10 * self.artifact_bytes(cached) as f64,
                None => self.steps_cost(branch, prefix, form),
            };
            let finish = match form {
                _ if rest.is_empty() && form == wanted => 0.0,
                InputForm::Gram => pipeline::on_gram_cost(rest, rows),
                InputForm::Features => wanted.cost(rest, rows, source),
            };
            blind(begin)
                + if pipeline::reads_labels(rest) { Cost::each(finish) } else { blind(finish) }
        };
        let kernels =
            if preparation.mix == Mix::Concatenate { 0 } else { preparation.branches.len() };
        let mixing = Cost::each(1e-8 * (rows * rows * kernels) as f64);
        preparation.branches.iter().enumerate().map(of_branch).sum::<Cost>() + mixing
    }

    pub(super) fn steps_cost(&self, branch: usize, steps: &[Step], form: InputForm) -> f64 {
        form.cost(steps, self.sizes.rows, self.shapes[branch])
    }

    /// Returns how many times downsampling fits the learner.
    fn samples(&self, preparation: &Preparation) -> f64 {
        let LearnerData { subjects, splits, .. } = &self.data;
        let samples = |rows| preparation.samples(subjects, rows, &self.labels(rows), Seed(0));
        splits.fits.first().and_then(samples).map_or(1.0, |samples| samples.len() as f64)
    }
}
