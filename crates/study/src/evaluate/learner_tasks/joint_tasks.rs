//! This module holds the tasks of learners whose permutations are fitted jointly.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use futures::future::try_join_all;
use indexmap::IndexSet;
use orchestrator_learn::cv::InputForm;
use orchestrator_task::kind::{Kind, output};
use orchestrator_task::{Artifact, Failure, Runner, SiteName, Task};

use super::joint_plan::JointPlan;
use super::{LearnerTasks, size};
use crate::evaluate::blocks::{BlockSize, LabellingBlock};
use crate::evaluate::model_tasks::TaskContext;
use crate::evaluate::tasks::{Fit, JointFit, Kept, Ready};

struct JointTasks {
    plan: JointPlan,
    /// There is one for each member. A task sets their labellings and outer splits.
    fits: Vec<Fit>,
    inputs: Vec<Artifact>,
    memory: u64,
    label: String,
    sites: BTreeSet<SiteName>,
}

/// This is one learner's part in joint tasks. Every member asks for the same tasks, and the cache
/// answers all but the first.
pub struct JointMember {
    tasks: Arc<JointTasks>,
    member: usize,
    /// This is set for one learner of a plan, which answers for the time of all.
    is_first: bool,
}

impl JointMember {
    /// Returns the members of a plan, each with its place among `learners`.
    pub fn all(plan: JointPlan, learners: &[(&TaskContext, &LearnerTasks)]) -> Vec<(usize, Self)> {
        let (mut inputs, mut fits, mut memory) = (IndexSet::new(), Vec::new(), 0);
        let members = || plan.members.iter().map(|places| learners[places[0]]);
        for (context, learner) in members() {
            let (shard, block) = (learner.plan.whole_grid(&plan.outer[0]), plan.blocks.around(1));
            memory = memory.max(learner.plan.fitting_memory(&shard, false, 1));
            let mut fit =
                learner.fit_of(context, shard, LabellingBlock::Permuted(block), &mut inputs);
            for (branch, kernel) in learner.plan.redrawn_kernels() {
                if let Some(shared) = plan.kernels.iter().position(|own| *own == kernel) {
                    let (steps, kept) = (kernel.steps, Kept::Shared(shared));
                    fit.feeds[branch].ready.push(Ready { steps, form: InputForm::Gram, kept });
                }
            }
            fits.push(fit);
        }
        let (first, others) = (learners[plan.members[0][0]].0, plan.members.len() - 1);
        let inputs = Vec::from_iter(inputs);
        let tasks = Arc::new(JointTasks {
            memory: memory + plan.bytes + size(&inputs),
            label: format!("{}, fitted with {others} more", first.label),
            sites: first.sites.clone(),
            plan,
            fits,
            inputs,
        });
        let of_member = |(member, places): (usize, &Vec<usize>)| -> Vec<_> {
            let is_first = |place| place == tasks.plan.members[0][0];
            let own = |place| Self { tasks: tasks.clone(), member, is_first: is_first(place) };
            places.iter().map(|&place| (place, own(place))).collect()
        };
        tasks.plan.members.iter().enumerate().flat_map(of_member).collect()
    }

    pub fn blocks(&self) -> BlockSize {
        self.tasks.plan.blocks
    }

    /// Counts the fits in all tasks of one block.
    pub fn fits(&self) -> usize {
        self.tasks.plan.outer.len() * self.tasks.fits.len()
    }

    /// Tells the runner what is coming. The `permutations` will be asked for in so many `blocks`.
    pub fn announce(&self, runner: &dyn Runner, blocks: usize, permutations: usize) {
        let tasks = blocks * self.tasks.plan.outer.len();
        runner.expect(JointFit::NAME, tasks as u64, self.seconds(permutations));
    }

    fn seconds(&self, permutations: usize) -> f64 {
        if self.is_first { self.tasks.plan.seconds * permutations as f64 } else { 0.0 }
    }

    /// Returns the parts that together hold this member's folds of the permutations.
    pub async fn fit(
        &self,
        runner: &dyn Runner,
        numbers: &Range<usize>,
    ) -> Result<Vec<Artifact>, Failure> {
        let JointTasks { plan, fits, inputs, memory, label, sites } = &*self.tasks;
        let running = plan.outer.iter().map(|outer| async move {
            let task = {
                let mut fits = fits.clone();
                for fit in &mut fits {
                    fit.labellings = LabellingBlock::Permuted(numbers.clone());
                    fit.shard.outer = outer.clone();
                }
                JointFit { fits }.task(label.clone(), inputs.clone(), sites)
            };
            let cost = self.seconds(numbers.len()) / plan.outer.len() as f64;
            let outputs = runner.run(Task { memory: *memory, cost, ..task }).await?;
            output(&outputs, &JointFit::output(self.member))
        });
        try_join_all(running).await
    }
}
