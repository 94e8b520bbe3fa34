//! This estimates what nested evaluations will take, from the plans that would cut them into tasks.

use std::collections::HashSet;
use std::iter::Sum;

use orchestrator_workflow::analysis::Body;

use super::learner_tasks::LearnerPlan;
use super::model_tasks::{fusing_seconds, scoring_seconds};
use crate::plan::baseline::SITE_ONLY;
use crate::plan::{Available, Experiment};

/// This is an estimate of what some work takes.
#[derive(Clone, Debug, Default)]
pub struct Demand {
    /// These are seconds on one thread.
    pub seconds: f64,
    /// These are the peak bytes of the largest task.
    pub memory: u64,
    /// This says in words what that task is for.
    pub largest: String,
    /// These are the bytes that are stored.
    pub disk: u64,
}

impl Sum for Demand {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), |sum, next| {
            let (seconds, disk) = (sum.seconds + next.seconds, sum.disk + next.disk);
            Self { seconds, disk, ..if next.memory > sum.memory { next } else { sum } }
        })
    }
}

pub fn demand(available: &dyn Available, experiments: &[Experiment]) -> Demand {
    // A model that stands alone and in fusions is fitted once, if they have the same subjects.
    let (mut counted, mut demands) = (HashSet::new(), Vec::new());
    for experiment in experiments.iter().filter(|experiment| experiment.plan.name != SITE_ONLY) {
        let (plan, permutations) = (&experiment.plan, experiment.permutations);
        for subcohort in &experiment.subcohorts {
            let subjects = subcohort.subjects.len();
            let mut seconds = scoring_seconds(permutations, subjects);
            for model in plan.descendants().into_iter().chain([plan]) {
                let is_here = subcohort.subjects.iter().any(|&s| available.admits(model, s));
                if !is_here || !counted.insert((experiment.name, &model.name, &subcohort.subjects))
                {
                    continue;
                }
                if let Body::Late { .. } = model.body {
                    seconds += fusing_seconds(1 + permutations, subjects);
                    continue;
                }
                let learner = LearnerPlan::of(available, experiment, subcohort, model);
                demands.push(Demand {
                    seconds: learner.seconds(permutations),
                    memory: learner.memory(permutations),
                    largest: format!("model `{}` in evaluation `{}`", model.name, experiment.name),
                    disk: learner.disk(permutations),
                });
            }
            demands.push(Demand { seconds, ..Demand::default() });
        }
    }
    demands.into_iter().sum()
}
