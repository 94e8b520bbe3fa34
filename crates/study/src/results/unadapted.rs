//! This module works out what the leading model of an evaluation scores when an unseen site is left
//! as it is.
//!
//! Adapting a site uses its own scans, which a hospital that scores its first patient does not have.
//! A reader so needs both scores.

use orchestrator_features::Dataset;
use orchestrator_task::{Failure, Runner};
use orchestrator_workflow::Workflow;
use orchestrator_workflow::analysis::{Evaluation, List, NewSite};

use crate::evaluate;
use crate::plan::{EvaluationPlan, SplitFiles};
use crate::results::{self, Results};

/// Evaluates those models again under `new_site = "none"`, and adds each headline to its outcome.
pub async fn add(
    runner: &dyn Runner,
    workflow: &Workflow,
    dataset: &Dataset,
    splits: &SplitFiles,
    results: &mut Results,
) -> Result<(), Failure> {
    let left_alone = |(name, evaluation): (&String, &Evaluation)| {
        let leader = results::leading(workflow, name, &results.outcomes)?;
        (leader.new_site.is_some() && evaluation.new_site != NewSite::None).then(|| {
            let evaluation = Evaluation {
                new_site: NewSite::None,
                calibration_controls: None,
                case_share: Default::default(),
                permutations: 0,
                models: Some(List(vec![leader.model.clone()])),
                ..evaluation.clone()
            };
            (name.clone(), evaluation)
        })
    };
    let mut again = workflow.clone();
    again.edit_unchecked().evaluations =
        workflow.evaluations.iter().filter_map(left_alone).collect();
    let mut experiments = EvaluationPlan::draft(&again, dataset, splits)?.experiments;
    experiments.retain(|experiment| {
        experiment.evaluation.models.iter().any(|own| own.contains(&experiment.plan.name))
    });
    let evaluated = evaluate::run(runner, dataset, &experiments).await?;
    for mut found in Results::of(&again, &experiments, &evaluated).outcomes {
        let mut outcomes = results.outcomes.iter_mut();
        if let Some(outcome) =
            outcomes.find(|own| own.evaluation == found.evaluation && own.model == found.model)
        {
            outcome.unadapted = found.cells.pop();
        }
    }
    Ok(())
}
