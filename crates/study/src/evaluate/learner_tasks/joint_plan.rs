//! This finds the learners whose permutations are fitted jointly, because they would otherwise each
//! compute the same kernels for splits that no other permutation has.

use std::ops::Range;

use itertools::Itertools;
use orchestrator_learn::cv::{InputForm, SearchMethod, Shard, shared_prefix};
use orchestrator_learn::learner::Cost;
use orchestrator_learn::step::Step;

use super::LearnerPlan;
use crate::evaluate::blocks::BlockSize;
use crate::plan::{Experiment, Subcohort};

/// Learners stay apart unless joining them saves this share of their time, since a joint task's
/// key changes with each of them.
const LEAST_SAVING: f64 = 0.2;
/// The kernels of one permutation take at most so many bytes in a task.
const MOST_SHARED_BYTES: u64 = 256 << 20;

/// This is one learner of a model. A model that is also a member of fusions comes several times.
pub struct PlannedLearner<'a> {
    pub experiment: &'a Experiment<'a>,
    pub subcohort: &'a Subcohort,
    pub name: &'a str,
    pub plan: &'a LearnerPlan,
}

/// This is the kernel of some modalities after some steps, in each fit.
#[derive(Clone, PartialEq)]
pub struct RedrawnKernel {
    modalities: Vec<String>,
    pub steps: Vec<Step>,
}

pub struct JointPlan {
    /// For each distinct learner, these are its places among those that were planned.
    pub members: Vec<Vec<usize>>,
    /// More than one member needs each of these.
    pub kernels: Vec<RedrawnKernel>,
    /// Each task takes one of these stretches of outer splits.
    pub outer: Vec<Range<usize>>,
    pub blocks: BlockSize,
    /// These are the seconds that a permutation takes, and those that joining has saved.
    pub seconds: f64,
    pub saved: f64,
    /// These are the bytes of the kernels that a task keeps.
    pub bytes: u64,
}

impl JointPlan {
    pub fn all(learners: &[PlannedLearner]) -> Vec<Self> {
        let kernels = learners.iter().map(|own| own.plan.redrawn_kernels()).collect_vec();
        let mut open = (0..learners.len())
            .filter(|&at| learners[at].experiment.permutations > 0 && !kernels[at].is_empty())
            .collect_vec();
        let mut plans = Vec::new();
        while let Some(&first) = open.first() {
            let alike = open.extract_if(.., |at| learners[*at].is_split_like(&learners[first]));
            let by_name = alike.into_group_map_by(|&at| learners[at].name);
            let mut members = by_name.into_values().sorted().collect_vec();
            let (mut seen, mut shared, mut saved) = (Vec::new(), Vec::new(), 0.0);
            for member in &members {
                let plan = learners[member[0]].plan;
                for (branch, kernel) in &kernels[member[0]] {
                    if !seen.contains(&kernel) {
                        seen.push(kernel);
                        continue;
                    }
                    let fits = plan.data.splits.fits.len() as f64;
                    saved += fits * plan.steps_cost(*branch, &kernel.steps, InputForm::Gram);
                    if !shared.contains(kernel) {
                        shared.push(kernel.clone());
                    }
                }
            }
            members.retain(|own| kernels[own[0]].iter().any(|(_, own)| shared.contains(own)));
            plans.extend(Self::of(learners, members, shared, saved));
        }
        plans
    }

    fn of(
        learners: &[PlannedLearner],
        members: Vec<Vec<usize>>,
        kernels: Vec<RedrawnKernel>,
        saved: f64,
    ) -> Option<Self> {
        let plans = || members.iter().map(|places| learners[places[0]].plan);
        let apart: f64 = plans().flat_map(|plan| &plan.shards).map(|part| part.permuted.each).sum();
        let finest = plans().max_by_key(|plan| plan.outer_stretches().count())?;
        let outer = finest.outer_stretches().collect_vec();
        let fits = finest.shards.iter().map(|part| finest.fits_of(&part.shard).len()).max()?;
        let bytes = (8 * finest.sizes.rows.pow(2) * fits * kernels.len()) as u64;
        let seconds = apart - saved;
        let blocks = BlockSize::of(Cost::each(seconds / outer.len() as f64), 0);
        let plan = Self { members, kernels, outer, blocks, seconds, saved, bytes };
        (saved >= LEAST_SAVING * apart && bytes <= MOST_SHARED_BYTES).then_some(plan)
    }
}

impl PlannedLearner<'_> {
    /// Returns whether the fits of both have the same subjects and numbers in every permutation.
    fn is_split_like(&self, other: &Self) -> bool {
        self.experiment.name == other.experiment.name
            && self.plan.data.cohort == other.plan.data.cohort
            && self.subcohort.design == other.subcohort.design
            && self.subcohort.subjects == other.subcohort.subjects
            && self.plan.data.splits.outer == other.plan.data.splits.outer
    }
}

impl LearnerPlan {
    /// Returns the kernels that each permuted fit computes before it reads a label, with their
    /// branches. There are none if the permutations use anything that is stored.
    pub fn redrawn_kernels(&self) -> Vec<(usize, RedrawnKernel)> {
        let mut kernels = Vec::new();
        let uses_stored = self.keeps_splits || !self.prefixes[1].kept.is_empty();
        if uses_stored || self.space.search != SearchMethod::Grid {
            return kernels;
        }
        let grid = self.space.grid(0.5);
        let forms = grid.learners.iter().map(|learner| self.strategy.form(learner)).unique();
        for (wanted, preparation) in forms.cartesian_product(&grid.preparations) {
            for (branch, steps) in preparation.branches.iter().enumerate() {
                let (prefix, form) = shared_prefix(steps, wanted, false);
                let modalities = self.data.branches[branch].modalities.clone();
                let own = (branch, RedrawnKernel { modalities, steps: prefix.to_vec() });
                if form == InputForm::Gram && !kernels.contains(&own) {
                    kernels.push(own);
                }
            }
        }
        kernels
    }

    fn outer_stretches(&self) -> impl Iterator<Item = Range<usize>> {
        self.shards.iter().map(|part| part.shard.outer.clone()).dedup()
    }

    /// Returns the shard that has all candidates on these outer splits.
    pub(super) fn whole_grid(&self, outer: &Range<usize>) -> Shard {
        let candidates = self.shards.last().map_or(0, |part| part.shard.candidates.end);
        Shard { outer: outer.clone(), candidates: 0..candidates }
    }
}
