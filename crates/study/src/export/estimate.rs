//! This estimates what the saved models and their weights will take.

use itertools::Itertools;
use orchestrator_learn::cv::{Candidate, InputForm};
use orchestrator_learn::learner::{self, Solving};
use orchestrator_learn::pipeline::SourceShape;
use orchestrator_learn::split::Sampler;
use orchestrator_learn::target::Target;
use orchestrator_workflow::Workflow;
use orchestrator_workflow::analysis::{Body, Plan};

use super::weights::folds::{HALVINGS, MOST_FOLDS};
use crate::evaluate::{self, Demand, source_shapes};
use crate::plan::{Available, Experiment};

/// The fit on everyone also passes over the features for its weights, its pattern and its file.
const PASSES_OF_THE_WHOLE_FIT: f64 = 3.0;

/// Estimates the outputs of all models.
pub fn demand(
    workflow: &Workflow,
    available: &dyn Available,
    experiments: &[Experiment],
) -> Demand {
    let settings = &workflow.outputs;
    let declared = experiments.iter().filter(|own| !own.is_baseline() && own.ablates.is_none());
    let models = declared.unique_by(|own| (own.evaluation.question(), &own.plan.name));
    let of_experiment = |experiment: &Experiment| {
        let splits = experiment.subcohorts.iter().map(|subcohort| {
            Sampler::new(&subcohort.design).observed_splits(false).outer.len().min(MOST_FOLDS)
        });
        let refits_folds = settings.weights && settings.stability != Some(false);
        let folds = if refits_folds { splits.max().unwrap_or(0) + HALVINGS } else { 0 };
        of_model(workflow, available, experiment, folds)
    };
    models.filter(|_| settings.models || settings.weights).map(of_experiment).sum()
}

/// Estimates the tuning of an experiment's model on everyone, its refit, and so many more `folds`.
pub(super) fn of_model(
    workflow: &Workflow,
    available: &dyn Available,
    experiment: &Experiment,
    folds: usize,
) -> Demand {
    let whole = Experiment::whole(workflow, available, experiment.evaluation, &experiment.plan);
    let everyone = whole.subcohorts.first().map_or(&[][..], |subcohort| &subcohort.subjects);
    let of_learner = |model: &Plan| {
        let Body::Learner { branches, space } = &model.body else { return Demand::default() };
        let subjects =
            everyone.iter().copied().filter(|&s| available.admits(model, s)).collect_vec();
        let (shapes, rows) = (source_shapes(available, branches, &subjects), subjects.len());
        let (candidate, width) = (space.grid(0.5).candidate(0), width(&shapes));
        Demand {
            seconds: (PASSES_OF_THE_WHOLE_FIT + folds as f64)
                * refit_seconds(&candidate, experiment.evaluation.target(), rows, &shapes),
            memory: refit_bytes(&candidate, [rows; 2], &shapes) + (4 * rows * width) as u64,
            largest: format!("refitting model `{}`", model.name),
            disk: ((4 * folds + 200) * width) as u64,
        }
    };
    let refits: Demand = experiment.plan.learners().into_iter().map(of_learner).sum();
    [refits, evaluate::demand(available, &[whole])].into_iter().sum()
}

/// Estimates the seconds that fitting a candidate on so many subjects and finding its weights
/// takes.
pub(super) fn refit_seconds(
    candidate: &Candidate,
    target: Target,
    rows: usize,
    shapes: &[SourceShape],
) -> f64 {
    let (form, point) =
        (candidate.form(rows, width(shapes)), std::slice::from_ref(&candidate.learner));
    let branches = candidate.preparation.branches.iter().zip(shapes);
    // The weights are carried back through the steps in one more pass.
    let steps = branches.map(|(steps, &shape)| {
        form.cost(steps, rows, shape)
            + InputForm::Features.cost(&[], rows, SourceShape::plain(shape.width))
    });
    steps.sum::<f64>() + learner::cost(point, target, rows, width(shapes), Solving::Alone).each
}

/// Estimates the peak bytes of a fit on `train` of a learner's `all` subjects, besides its inputs.
pub(super) fn refit_bytes(
    candidate: &Candidate,
    [train, all]: [usize; 2],
    shapes: &[SourceShape],
) -> u64 {
    let form = candidate.form(train, width(shapes));
    // A kernel may be cut from a stored one of all subjects.
    let (rows, kernel) = if form == InputForm::Gram { (all, 8 * all * all) } else { (train, 0) };
    let packed = if kernel == 0 && !candidate.learner.needs_features() { 24 * rows } else { 0 };
    let of_branch = |(steps, &shape): (&Vec<_>, &SourceShape)| {
        form.memory(steps, rows, shape) + (kernel + (64 + packed) * shape.width) as u64
    };
    candidate.preparation.branches.iter().zip(shapes).map(of_branch).sum::<u64>()
        + 2 * kernel as u64
}

fn width(shapes: &[SourceShape]) -> usize {
    shapes.iter().map(|shape| shape.width).sum()
}
