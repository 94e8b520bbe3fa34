//! A model's predictions when it is trained on fewer subjects, or on fewer sites.

use itertools::Itertools;
use orchestrator_features::Dataset;
use orchestrator_learn::split::{
    Design, InnerSplitter, Sampler, Splitter, Subsample, TrainingSize,
};
use orchestrator_task::{Failure, Runner};
use orchestrator_workflow::Workflow;
use orchestrator_workflow::analysis::LearningCurve;

use super::outcome::Prediction;
use super::{Results, leading, scoring};
use crate::evaluate::{self, Demand};
use crate::plan::{Available, Experiment, Subcohort};

const SHARES: [f64; 4] = [0.125, 0.25, 0.5, 0.75];
/// Each point rests on at least this many training sets, so that it is no accident of one.
const TRAINING_SETS: usize = 20;
/// A share that leaves the average training set smaller than this is skipped.
const FEWEST_SUBJECTS: f64 = 8.0;

/// One point of a learning curve.
pub struct CurvePoint {
    /// This is an index into the outcomes.
    pub outcome: usize,
    pub size: TrainingSize,
    /// These are means over the training sets.
    pub sites: f64,
    pub subjects: f64,
    pub training_sets: usize,
    /// Each draw of the training sets counts as further repeats.
    pub predictions: Vec<Prediction>,
}

/// Adds the curves that evaluations ask for. `experiments` are those behind the outcomes, in order.
pub async fn add(
    runner: &dyn Runner,
    workflow: &Workflow,
    dataset: &Dataset,
    experiments: &[Experiment<'_>],
    results: &mut Results,
) -> Result<(), Failure> {
    for (outcome, experiment) in experiments.iter().enumerate() {
        let (evaluation, model) = (experiment.name, &experiment.plan.name);
        let leader = leading(workflow, evaluation, &results.outcomes);
        if !is_wanted(experiment, leader.is_some_and(|leader| leader.model == *model)) {
            continue;
        }
        let whole = training_sets(std::slice::from_ref(experiment));
        let mut points = Vec::new();
        for (size, is_whole) in sizes(experiment, &whole) {
            let draws = if is_whole { 1 } else { draws(experiment) };
            let thinned =
                (0..draws).map(|draw| thinned(experiment, Subsample { size, draw })).collect_vec();
            let sets = if is_whole { whole.clone() } else { training_sets(&thinned) };
            let [sites, subjects] = [0, 1].map(|count| {
                sets.iter().map(|set| set[count]).sum::<usize>() as f64 / sets.len() as f64
            });
            let mut predictions = Vec::new();
            if is_whole {
                predictions.clone_from(&results.outcomes[outcome].predictions);
            // A split that cannot be trained would take its test subjects out of the point.
            } else if sets.len() < draws * whole.len() || subjects < FEWEST_SUBJECTS {
                continue;
            } else {
                for (experiment, found) in
                    thinned.iter().zip(evaluate::run(runner, dataset, &thinned).await?)
                {
                    let earlier =
                        predictions.iter().map(|row: &Prediction| row.repeat).max().unwrap_or(0);
                    let own = scoring::outcome(experiment, &found).predictions.into_iter();
                    predictions
                        .extend(own.map(|row| Prediction { repeat: earlier + row.repeat, ..row }));
                }
            }
            points.push(CurvePoint {
                outcome,
                size,
                sites,
                subjects,
                training_sets: sets.len(),
                predictions,
            });
        }
        if points.iter().filter(|point| matches!(point.size, TrainingSize::Share(_))).count() < 3 {
            results.warnings.push(format!(
                "In evaluation `{evaluation}`, the learning curve of `{model}` has few points, because parts of its smallest training sets are too small to learn from."
            ));
        }
        results.learning_curves.extend(points);
    }
    Ok(())
}

/// Returns whether an experiment gets a curve. `leads` says whether it has the leading model.
fn is_wanted(experiment: &Experiment, leads: bool) -> bool {
    match &experiment.evaluation.learning_curve {
        _ if experiment.plan.is_outside() => false,
        Some(LearningCurve::Leading(wanted)) => *wanted && leads,
        Some(LearningCurve::Models(models)) => models.contains(&experiment.plan.name),
        None => false,
    }
}

/// Estimates an experiment's curve, if it gets one.
pub fn demand(available: &dyn Available, experiment: &Experiment, leads: bool) -> Demand {
    if !is_wanted(experiment, leads) {
        return Demand::default();
    }
    let sizes = sizes(experiment, &training_sets(std::slice::from_ref(experiment)));
    let of_size = |(size, _)| {
        let one = evaluate::demand(available, &[thinned(experiment, Subsample { size, draw: 0 })]);
        std::iter::repeat_n(one, draws(experiment))
    };
    sizes.into_iter().filter(|(_, is_whole)| !is_whole).flat_map(of_size).sum()
}

/// Lists the sizes of the curves' points, and whether each is that of the whole training sets.
fn sizes(experiment: &Experiment, whole: &[[usize; 2]]) -> Vec<(TrainingSize, bool)> {
    let shares =
        SHARES.into_iter().chain([1.0]).map(|share| (TrainingSize::Share(share), share == 1.0));
    let mut sizes = shares.collect_vec();
    // Elsewhere, dropping a training site would turn some test subjects' own site into an unseen one.
    if let [Subcohort { design, .. }] = &experiment.subcohorts[..]
        && matches!(design.scheme, Splitter::LeaveSiteOut | Splitter::Holdout { fraction: 0.0, .. })
    {
        let most = whole.iter().map(|[sites, _]| *sites).max().unwrap_or(0);
        let fewest = if design.inner == InnerSplitter::Sites { 2 } else { 1 };
        let counts =
            (fewest..=most).filter(|&count| most <= 5 || count.is_power_of_two() || count == most);
        sizes.extend(
            counts
                .filter(|_| most > fewest)
                .map(|count| (TrainingSize::Sites(count), count == most)),
        );
    }
    sizes
}

/// Returns how often each training set is thinned for one point.
fn draws(experiment: &Experiment) -> usize {
    let splits = |own: &Subcohort| Sampler::new(&own.design).observed_splits(false).outer.len();
    TRAINING_SETS.div_ceil(experiment.subcohorts.iter().map(splits).sum::<usize>().max(1))
}

fn thinned<'a>(experiment: &Experiment<'a>, subsample: Subsample) -> Experiment<'a> {
    let mut thinned = Experiment { permutations: 0, ..experiment.clone() };
    thinned.subcohorts.iter_mut().for_each(|own| own.design.subsample = Some(subsample));
    thinned
}

/// Returns the numbers of sites and of subjects in every outer training set.
fn training_sets(experiments: &[Experiment]) -> Vec<[usize; 2]> {
    let of_design = |design: &Design| {
        let sites = |train: &[usize]| {
            train.iter().map(|&subject| design.sites.codes[subject]).unique().count()
        };
        let fits = Sampler::new(design).observed_splits(false).fits;
        fits.iter().map(|rows| [sites(&rows.train), rows.train.len()]).collect_vec()
    };
    experiments
        .iter()
        .flat_map(|own| &own.subcohorts)
        .flat_map(|own| of_design(&own.design))
        .collect()
}
