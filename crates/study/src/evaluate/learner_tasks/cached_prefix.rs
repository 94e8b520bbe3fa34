//! This module holds the kernels and features that are computed once, ahead of the fits that share
//! them.

use std::collections::BTreeSet;

use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use orchestrator_learn::cv::{Grid, InputForm, LARGEST_SHARED_FEATURES, shared_prefix};
use orchestrator_learn::pipeline;
use orchestrator_learn::step::Step;
use orchestrator_learn::subjects::{Rows, Subjects};
use orchestrator_task::kind::{Kind, output};
use orchestrator_task::{Artifact, Failure, Runner, Task};

use super::{LearnerPlan, LearnerTasks, size};
use crate::evaluate::LearnerData;
use crate::evaluate::model_tasks::TaskContext;
use crate::evaluate::tasks::{PREPARED, Prepare};

/// Steps that take fewer seconds than this are redone in each block rather than stored.
const WORTH_STORING: f64 = 0.004;
/// Transformed features that take more bytes than this over all fits are redone too.
const MOST_STORED_FEATURES: usize = 1 << 30;
/// Kernels have this limit, but those of one nested cross-validation are kept whatever their size.
const MOST_STORED_KERNELS: usize = 2 << 30;
const FITS_ALWAYS_STORED: usize = 128;
const OPEN_PREPARATIONS: usize = 64;

/// This is what is prepared ahead of the fits.
#[derive(Default)]
pub struct CachedPrefixes {
    pub kept: Vec<CachedPrefix>,
    /// These are the branches whose raw features the fits must still read.
    pub read: BTreeSet<usize>,
}

#[derive(Clone)]
pub struct CachedPrefix {
    pub branch: usize,
    pub steps: Vec<Step>,
    pub form: InputForm,
    /// This is true for one kernel of all subjects, and false for one for each fit.
    pub whole: bool,
    pub artifacts: Vec<Artifact>,
}

impl LearnerData {
    /// Returns the stored kernel of a branch after `head`, and whether it is of all subjects rather
    /// than of this fit's rows.
    pub fn kernel(&self, branch: usize, head: &[Step], fit: usize) -> Option<(Artifact, bool)> {
        let cached =
            self.prefixes.iter().find(|cached| cached.holds(branch, head, InputForm::Gram))?;
        Some((cached.artifacts[if cached.whole { 0 } else { fit }], cached.whole))
    }
}

impl CachedPrefix {
    pub fn holds(&self, branch: usize, steps: &[Step], form: InputForm) -> bool {
        (self.branch, &self.steps[..], self.form) == (branch, steps, form)
    }
}

impl LearnerPlan {
    pub(super) fn plan_prefixes(&self, grid: &Grid, observed: bool) -> CachedPrefixes {
        let mut prefixes = CachedPrefixes::default();
        let (rows, fits) = (self.sizes.rows, self.data.splits.fits.len());
        let forms: Vec<InputForm> =
            grid.learners.iter().map(|learner| self.strategy.form(learner)).unique().collect();
        for (preparation, elsewhere) in
            grid.preparations.iter().zip(self.space.grid(1.0).preparations)
        {
            for ((branch, steps), &wanted) in
                preparation.branches.iter().enumerate().cartesian_product(&forms)
            {
                let (prefix, form) = shared_prefix(steps, wanted, observed);
                if prefixes.kept.iter().any(|cached| cached.holds(branch, prefix, form)) {
                    continue;
                }
                let source = self.shapes[branch];
                let idle = prefix.is_empty() && !source.has_covariances;
                let whole = idle && form == InputForm::Gram && !source.has_gaps;
                let cells = rows * source.width;
                let suits = match form {
                    InputForm::Gram => {
                        fits <= FITS_ALWAYS_STORED || 4 * rows * rows * fits <= MOST_STORED_KERNELS
                    }
                    // Transforming few features again takes no longer than loading them would.
                    InputForm::Features => {
                        !idle
                            && !self.strategy.few_features
                            && cells <= LARGEST_SHARED_FEATURES
                            && 8 * cells * fits <= MOST_STORED_FEATURES
                    }
                };
                let follows_a_range = !elsewhere.branches[branch].starts_with(prefix);
                let per_fit = suits
                    && (observed || self.keeps_splits)
                    && !follows_a_range
                    && self.steps_cost(branch, prefix, form) >= WORTH_STORING;
                if whole || per_fit {
                    prefixes.kept.push(CachedPrefix {
                        branch,
                        steps: prefix.to_vec(),
                        form,
                        whole,
                        artifacts: Vec::new(),
                    });
                }
                // A search may also reach steps that the grid's points do not show.
                if !(whole || per_fit)
                    || (self.space.has_range() && elsewhere.branches[branch] != *steps)
                {
                    prefixes.read.insert(branch);
                }
            }
        }
        prefixes
    }

    /// Returns the prefixes that are stored for the observed labelling and, if it `permutes`, for
    /// the others.
    pub(super) fn stored_prefixes(&self, permutes: bool) -> impl Iterator<Item = &CachedPrefix> {
        let all = self.prefixes.iter().take(1 + usize::from(permutes));
        let all = all.flat_map(|prefixes| &prefixes.kept).collect_vec();
        let is_new = |&(place, own): &(usize, &&CachedPrefix)| {
            !all[..place].iter().any(|earlier| earlier.holds(own.branch, &own.steps, own.form))
        };
        all.iter().enumerate().filter(is_new).map(|(_, own)| *own).collect_vec().into_iter()
    }

    /// Returns how many artifacts a prefix has.
    pub(super) fn copies(&self, cached: &CachedPrefix) -> usize {
        if cached.whole { 1 } else { self.data.splits.fits.len() }
    }
}

impl LearnerTasks {
    pub async fn prepare(
        &mut self,
        runner: &dyn Runner,
        context: &TaskContext,
        permutes: bool,
    ) -> Result<(), Failure> {
        let everyone = [Rows { train: (0..self.plan.present.len()).collect(), ..Rows::default() }];
        for which in 0..1 + usize::from(permutes) {
            let of_prefix = |cached| {
                let cached: &CachedPrefix = cached;
                let fits = if cached.whole { &everyone[..] } else { &self.plan.data.splits.fits };
                let running =
                    fits.iter().map(|rows| self.prepare_one(runner, context, cached, rows));
                stream::iter(running.collect::<Vec<_>>())
                    .buffered(OPEN_PREPARATIONS)
                    .try_collect::<Vec<Artifact>>()
            };
            let kept = &self.plan.prefixes[which].kept;
            let prepared = try_join_all(kept.iter().map(of_prefix).collect_vec()).await?;
            for (cached, artifacts) in self.plan.prefixes[which].kept.iter_mut().zip(prepared) {
                cached.artifacts = artifacts;
            }
        }
        self.plan.data.prefixes.clone_from(&self.plan.prefixes[0].kept);
        self.plan.data.splits.forget_inner_rows();
        Ok(())
    }

    async fn prepare_one(
        &self,
        runner: &dyn Runner,
        context: &TaskContext,
        cached: &CachedPrefix,
        rows: &Rows,
    ) -> Result<Artifact, Failure> {
        let (origin, inputs) = &self.origins[cached.branch];
        let mut subjects: Subjects = self.plan.data.subjects.clone();
        subjects
            .covariates
            .retain(|column, _| cached.steps.iter().any(|step| step.covariates().contains(column)));
        let labels =
            if pipeline::reads_labels(&cached.steps) { self.plan.labels(rows) } else { Vec::new() };
        let prepare = Prepare {
            origin: origin.clone(),
            subjects,
            steps: cached.steps.clone(),
            form: cached.form,
            rows: rows.clone(),
            labels,
        };
        let task = prepare.task(context.label.clone(), inputs.clone(), &context.sites);
        let memory = size(inputs) + self.plan.preparing_memory(cached);
        let cost = self.plan.steps_cost(cached.branch, &cached.steps, cached.form);
        output(&runner.run(Task { memory, cost, ..task }).await?, PREPARED)
    }
}
