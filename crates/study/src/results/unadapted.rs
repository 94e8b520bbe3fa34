//! This module works out what the leading model of an evaluation scores when an unseen site is left
//! as it is.
//!
//! Adapting a site uses its own scans, which a hospital that scores its first patient does not have.
//! A reader so needs both scores.

use orchestrator_features::Dataset;
use orchestrator_task::{Failure, Runner};
use orchestrator_workflow::Workflow;
use orchestrator_workflow::analysis::NewSite;

use super::{Results, leading, policy, scoring};
use crate::evaluate::{self, CvWithNull, Demand};
use crate::plan::{Available, Experiment};

/// Returns whether the experiment's model adapts or calibrates unseen sites.
fn adapts(Experiment { evaluation, plan, .. }: &Experiment) -> bool {
    evaluation.new_site != NewSite::None && policy(evaluation, plan).is_some()
}

/// Estimates the second test of an experiment that has the leading model.
pub fn demand(available: &dyn Available, experiment: &Experiment) -> Demand {
    evaluate::demand(available, adapts(experiment).then(|| experiment.unadapted()).as_slice())
}

/// Tests the leading models again as they were tuned, and adds each headline to its outcome.
/// `experiments` and `evaluated` are those behind the outcomes, in order.
pub async fn add(
    runner: &dyn Runner,
    workflow: &Workflow,
    dataset: &Dataset,
    (experiments, evaluated): (&[Experiment<'_>], &[Vec<CvWithNull>]),
    results: &mut Results,
) -> Result<(), Failure> {
    for (outcome, (experiment, earlier)) in experiments.iter().zip(evaluated).enumerate() {
        let leader = leading(workflow, experiment.name, &results.outcomes);
        let leads = leader.is_some_and(|leader| std::ptr::eq(leader, &results.outcomes[outcome]));
        if leads && adapts(experiment) {
            let again = experiment.unadapted();
            let found = evaluate::tuned_as(runner, dataset, &again, earlier).await?;
            results.outcomes[outcome].unadapted = scoring::outcome(&again, &found).cells.pop();
        }
    }
    Ok(())
}
