//! This estimates what the saved models and their weights will take.

use itertools::Itertools;
use orchestrator_learn::cv::{Candidate, InputForm};
use orchestrator_learn::learner::{self, Cost, Shape, Solving};
use orchestrator_learn::pipeline::{self, SourceShape};
use orchestrator_learn::split::Sampler;
use orchestrator_learn::target::Target;
use orchestrator_workflow::Workflow;
use orchestrator_workflow::analysis::{Body, Plan};

use super::weights::folds::{HALVINGS, MOST_FOLDS};
use super::weights::{pattern_blocks, tested_patterns};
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
    // Where the scores will decide which model leads, the one with the most learners stands for it.
    let mut patterns = tested_patterns(workflow, |evaluation| {
        let is_primary = |plan: &Plan| Some(&plan.name) == workflow.primary.as_ref();
        let plans = declared.clone().filter(|own| own.name == evaluation).map(|own| &own.plan);
        Some(&plans.max_by_key(|plan| (is_primary(plan), plan.learners().len()))?.name)
    });
    let models = declared.unique_by(|own| (own.evaluation.question(), &own.plan.name));
    let of_experiment = |experiment: &Experiment| {
        let splits = experiment.subcohorts.iter().map(|subcohort| {
            Sampler::new(&subcohort.design).observed_splits(false).outer.len().min(MOST_FOLDS)
        });
        let refits_folds = settings.weights && settings.stability != Some(false);
        let folds = if refits_folds { splits.max().unwrap_or(0) + HALVINGS } else { 0 };
        // A learner's pattern is tested once, however many fusions it is a member of.
        of_model(workflow, available, experiment, folds, |learner| {
            let question = experiment.evaluation.question().to_owned();
            patterns.remove(&(question, learner.name.clone())).unwrap_or(0)
        })
    };
    models.filter(|_| settings.models || settings.weights).map(of_experiment).sum()
}

/// Estimates the tuning of an experiment's model on everyone, its refit, and so many more `folds`.
/// `permutations` says under how many each of its learners is refitted to test its pattern.
pub(super) fn of_model(
    workflow: &Workflow,
    available: &dyn Available,
    experiment: &Experiment,
    folds: usize,
    mut permutations: impl FnMut(&Plan) -> usize,
) -> Demand {
    let whole = Experiment::whole(workflow, available, experiment.evaluation, &experiment.plan);
    let everyone = whole.subcohorts.first().map_or(&[][..], |subcohort| &subcohort.subjects);
    let of_learner = |model: &Plan| {
        let Body::Learner { branches, space } = &model.body else { return Demand::default() };
        let subjects =
            everyone.iter().copied().filter(|&s| available.admits(model, s)).collect_vec();
        let (shapes, rows) = (source_shapes(available, branches, &subjects), subjects.len());
        let (candidate, width) = (space.grid(0.5).candidate(0), width(&shapes));
        let target = experiment.evaluation.target();
        let refit = refit_seconds(&candidate, target, rows, &shapes);
        let has_pattern = candidate.learner.shape() == Shape::Linear;
        let permuted = pattern_cost(&candidate, target, rows, width, refit);
        let blocks = pattern_blocks(permuted, rows)
            .covering(if has_pattern { permutations(model) } else { 0 })
            .map(|numbers| permuted.of_block(numbers.len()));
        Demand {
            seconds: (PASSES_OF_THE_WHOLE_FIT + folds as f64) * refit + blocks.sum::<f64>(),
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

/// Estimates a block of refits under permuted labels, where a refit alone takes `refit` seconds.
pub(super) fn pattern_cost(
    candidate: &Candidate,
    target: Target,
    rows: usize,
    width: usize,
    refit: f64,
) -> Cost {
    if candidate.preparation.branches.iter().any(|steps| pipeline::reads_labels(steps)) {
        return Cost::each(2.0 * refit);
    }
    let point = std::slice::from_ref(&candidate.learner);
    let fitting = learner::cost(point, target, rows, width, Solving::Alone);
    Cost { shared: refit, each: fitting.each + 5e-11 * (rows * width) as f64 }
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
