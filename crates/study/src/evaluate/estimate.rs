//! This estimates what nested evaluations will take, from the plans that would cut them into tasks.

use std::iter::Sum;

use orchestrator_workflow::analysis::Body;

use super::learner_tasks::{JointPlan, LearnerPlan, PlannedLearner};
use super::model_tasks::{fusing_seconds, scoring_seconds};
use super::seen_models::SeenModels;
use crate::plan::baseline::{MEDIAN_ONLY, SITE_ONLY};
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
    let (mut seen, mut demands, mut learners) = (SeenModels::default(), Vec::new(), Vec::new());
    let is_fitted = |own: &&Experiment| {
        ![SITE_ONLY, MEDIAN_ONLY].contains(&own.plan.name.as_str()) && !own.plan.is_outside()
    };
    for experiment in experiments.iter().filter(is_fitted) {
        let (plan, permutations) = (&experiment.plan, experiment.permutations);
        for subcohort in &experiment.subcohorts {
            let subjects = subcohort.subjects.len();
            let mut seconds = scoring_seconds(permutations, subjects);
            for model in plan.descendants().into_iter().chain([plan]) {
                let is_here = subcohort.subjects.iter().any(|&s| available.admits(model, s));
                let learner = (is_here && !matches!(model.body, Body::Late { .. }))
                    .then(|| LearnerPlan::of(available, experiment, subcohort, model));
                if !is_here || !seen.insert(experiment, subcohort, &model.name, learner.as_ref()) {
                    continue;
                }
                let Some(learner) = learner else {
                    seconds += fusing_seconds(1 + permutations, subjects);
                    continue;
                };
                demands.push(Demand {
                    seconds: learner.seconds(permutations),
                    memory: learner.memory(permutations),
                    largest: format!("model `{}` in evaluation `{}`", model.name, experiment.name),
                    disk: learner.disk(permutations),
                });
                learners.push((experiment, subcohort, model, learner));
            }
            demands.push(Demand { seconds, ..Demand::default() });
        }
    }
    let planned = learners.iter().map(|(experiment, subcohort, model, plan)| PlannedLearner {
        experiment,
        subcohort,
        name: &model.name,
        plan,
    });
    for joint in JointPlan::all(&Vec::from_iter(planned)) {
        let (experiment, .., plan) = &learners[joint.members[0][0]];
        demands.push(Demand {
            seconds: -joint.saved * experiment.permutations as f64,
            memory: plan.memory(1) + joint.bytes,
            largest: format!("the permutations of evaluation `{}`", experiment.name),
            disk: 0,
        });
    }
    demands.into_iter().sum()
}
