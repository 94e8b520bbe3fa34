//! A model that stands alone and in fusions, or in two evaluations that split a site alike, asks for
//! the same tasks each time. The cache answers all but the first, so its time counts once.

use std::collections::HashMap;

use orchestrator_learn::split::Design;
use orchestrator_workflow::cohort::SubjectIndex;

use super::learner_tasks::LearnerPlan;
use crate::plan::{Experiment, Subcohort};

/// This is a model's name and subjects, its permutations, whether a fusion reads it, and its
/// evaluation if its tasks depend on that evaluation's other models.
type Key<'a> = (String, &'a [SubjectIndex], usize, bool, Option<&'a str>);

#[derive(Default)]
pub struct SeenModels<'a>(HashMap<Key<'a>, Vec<(&'a Experiment<'a>, &'a Design)>>);

impl<'a> SeenModels<'a> {
    /// Records the model of this `name`, and returns whether its work is new. A fusion has no
    /// `learner`.
    pub fn insert(
        &mut self,
        experiment: &'a Experiment<'a>,
        subcohort: &'a Subcohort,
        name: &str,
        learner: Option<&LearnerPlan>,
    ) -> bool {
        let is_fused = experiment.fused.contains(name);
        let may_be_joint = learner.is_some_and(|own| !own.redrawn_kernels().is_empty());
        let (subjects, evaluation) =
            (&subcohort.subjects[..], may_be_joint.then_some(experiment.name));
        let key = (name.to_owned(), subjects, experiment.permutations, is_fused, evaluation);
        let (alike, own) = (self.0.entry(key).or_default(), experiment.evaluation);
        let is_seen = alike.iter().any(|(Experiment { evaluation, .. }, design)| {
            (evaluation.question(), evaluation.objective()) == (own.question(), own.objective())
                && **design == subcohort.design
        });
        if !is_seen {
            alike.push((experiment, &subcohort.design));
        }
        !is_seen
    }
}
