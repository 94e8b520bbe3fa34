//! This module works out what can be wrong with an evaluation, whatever the data.

use orchestrator_learn::fusion::{FusionRule, VoteWeights};
use orchestrator_learn::metrics::Metric;

use super::{Block, Body, Evaluation, Folds, Inner, NewSite, Plan, Scheme, Sets};
use crate::UncheckedWorkflow;
use crate::limits::MOST_PERMUTATIONS;

const MOST_REPEATS: usize = 2_000;
const MOST_FOLDS: usize = 200;
/// The area under the curve allows no pruning, so every combination of weights is scored.
const MOST_WEIGHT_COMBINATIONS_BY_AUC: f64 = 1e6;

/// Tells whether the models that it names exist.
pub fn check(
    workflow: &UncheckedWorkflow,
    evaluation: &Evaluation,
    modalities: &[&str],
    contrasts: &[&str],
    block: &mut Block,
) -> bool {
    block.refers("require", "modality", &evaluation.require, modalities);
    block.refers("contrast", "contrast", evaluation.contrast.as_slice(), contrasts);
    let (metric, target) = (evaluation.metric, evaluation.target());
    block.refuse(
        !target.is_among(metric.targets())
            && evaluation.target.is_some() == evaluation.predicted.is_some(),
        "metric",
        format!("{} cannot score {}; remove `metric`", metric.name(), target.kind()),
    );
    check_counts(evaluation, block);
    check_scheme(evaluation, block);
    check_sets(evaluation, block);
    let Some(models) = &evaluation.models else { return true };
    block.refuse(
        models.is_empty(),
        "models",
        "no model is listed; list some, or remove `models` to evaluate all",
    );
    block.refers("models", "model", models, &workflow.model_names())
}

/// Checks the models against the evaluation. They must have passed their own checks.
pub fn check_models(workflow: &UncheckedWorkflow, evaluation: &Evaluation, block: &mut Block) {
    if let Some(super::LearningCurve::Models(models)) = &evaluation.learning_curve {
        let evaluated = Plan::names(workflow, evaluation);
        for model in models.iter().filter(|model| !evaluated.contains(&model.as_str())) {
            let remedy = crate::suggest(model, evaluated.iter().copied());
            block.note(
                "learning_curve",
                format!("this evaluation has no model `{model}`; {remedy}"),
            );
        }
    }
    for plan in Plan::names(workflow, evaluation)
        .into_iter()
        .map(|name| Plan::of_sound_models(workflow, name))
    {
        let name = &plan.name;
        let no_learner = plan.leaves().iter().any(|(_, space)| space.learners.is_empty());
        block.refuse(no_learner, "models", format!("`{name}` has no learner; give it one, or evaluate only the fusion that uses its steps"));
        let target = evaluation.target().kind();
        for method in plan.unsuited_to(target) {
            let remedy = "replace it, or leave the model out with `models`";
            block.note(
                "models",
                format!("`{name}` uses `{method}`, which cannot predict {target}; {remedy}"),
            );
        }
        let too_many = (evaluation.metric != Metric::BalancedAccuracy
            || evaluation.target.is_some())
            && weight_combinations(&plan) > MOST_WEIGHT_COMBINATIONS_BY_AUC;
        block.refuse(too_many, "metric", format!("`{name}` has over {MOST_WEIGHT_COMBINATIONS_BY_AUC} combinations of weights, the limit unless two classes are tuned by balanced accuracy; shorten its `weight_grid`"));
        if workflow.models.get(name).is_some_and(|model| model.ablate) {
            for ablated in (0..plan.parts().len()).map(|part| plan.without(part).name) {
                block.refuse(
                    workflow.models.contains_key(&ablated),
                    "models",
                    format!("`{ablated}` is also the name of an ablation of `{name}`; rename it"),
                );
            }
        }
    }
}

fn weight_combinations(plan: &Plan) -> f64 {
    let Body::Late { members, rule, .. } = &plan.body else { return 1.0 };
    let own = match rule {
        FusionRule::SoftVote(VoteWeights::Grid(grid))
        | FusionRule::BinaryVote(VoteWeights::Grid(grid))
        | FusionRule::DecisionVote { weights: VoteWeights::Grid(grid), .. } => grid.len() as f64,
        _ => 1.0,
    };
    members.iter().map(weight_combinations).fold(own.powi(members.len() as i32), f64::max)
}

fn check_counts(evaluation: &Evaluation, block: &mut Block) {
    let folds = if let Some(Folds::Count(folds)) = evaluation.folds { Some(folds) } else { None };
    for (key, value, allowed) in [
        ("folds", folds, 2..=MOST_FOLDS),
        ("inner_folds", evaluation.inner_folds, 2..=MOST_FOLDS),
        ("repeats", evaluation.repeats, 1..=MOST_REPEATS),
        ("permutations", Some(evaluation.permutations), 0..=MOST_PERMUTATIONS),
        ("calibration_controls", evaluation.calibration_controls, 2..=10_000),
    ] {
        if let Some(value) = value.filter(|value| !allowed.contains(value)) {
            block.note(
                key,
                format!(
                    "`{key}` is {value}, outside the limits; choose from {} to {}",
                    allowed.start(),
                    allowed.end()
                ),
            );
        }
    }
    let fraction =
        evaluation.test_fraction.filter(|fraction| !(*fraction > 0.0 && *fraction < 1.0));
    block.refuse(
        fraction.is_some(),
        "test_fraction",
        "`test_fraction` must lie between 0 and 1, such as 0.25",
    );
    let share = evaluation.case_share.values().any(|share| !(0.0..=1.0).contains(share));
    block.refuse(share, "case_share", "a share of cases must lie from 0 to 1, such as 0.3");
}

/// A key that would be ignored is refused, since its author expects it to act.
fn check_scheme(evaluation: &Evaluation, block: &mut Block) {
    let Evaluation { scheme, folds, repeats, test_fraction, splits, .. } = evaluation;
    let cross_validates = matches!(scheme, Scheme::WithinSite | Scheme::Pooled | Scheme::Transfer);
    let one_out = matches!(folds, Some(Folds::Named(_)));
    let holdout = *scheme == Scheme::Holdout;
    let leaves_sites_out = evaluation.crosses_sites() || evaluation.inner == Inner::Sites;
    let one_training_site = matches!(scheme, Scheme::WithinSite | Scheme::Transfer);
    for (key, wrong, why) in [
        ("splits", splits.is_some() && !cross_validates, "this scheme's splits are its sites"),
        ("folds", one_out && !cross_validates, "this scheme's splits are its sites"),
        ("repeats", repeats.is_some() && !cross_validates, "this scheme has nothing to draw again"),
        (
            "test_fraction",
            test_fraction.is_some() && *scheme == Scheme::LeaveOneSiteOut,
            "this scheme tests whole sites",
        ),
        (
            "repeats",
            repeats.is_some() && (one_out || splits.is_some()),
            "these splits are the same every time",
        ),
        (
            "test_fraction",
            test_fraction.is_some() && splits.is_some(),
            "`splits` already says who is tested",
        ),
        ("folds", folds.is_some() && splits.is_some(), "`splits` already gives the folds"),
        (
            "folds",
            folds.is_some() && test_fraction.is_some() && !holdout,
            "`test_fraction` asks for Monte Carlo splits",
        ),
        (
            "train",
            evaluation.train.is_some() && !holdout,
            "only `holdout` has fixed training sites",
        ),
        ("test", evaluation.test.is_some() && !holdout, "only `holdout` has fixed test sites"),
        (
            "inner",
            evaluation.inner == Inner::Sites && one_training_site,
            "each model is trained on one site",
        ),
        (
            "inner_folds",
            evaluation.inner_folds.is_some() && evaluation.inner == Inner::Sites,
            "`inner = \"sites\"` tunes by site",
        ),
        (
            "new_site",
            evaluation.new_site == NewSite::Calibrate && !evaluation.crosses_sites(),
            "this scheme tests no unseen site",
        ),
        (
            "case_share",
            !evaluation.case_share.is_empty() && !leaves_sites_out,
            "this scheme tests no unseen site",
        ),
        (
            "case_share",
            !evaluation.case_share.is_empty() && evaluation.new_site != NewSite::Adapt,
            "it corrects only `new_site = \"adapt\"`",
        ),
        (
            "calibration_controls",
            evaluation.calibration_controls.is_some() && evaluation.new_site != NewSite::Calibrate,
            "it needs `new_site = \"calibrate\"`",
        ),
    ] {
        block.refuse(wrong, key, format!("`{key}` does not apply here, as {why}; remove it"));
    }
    let says_nothing = holdout
        && evaluation.train.is_none()
        && evaluation.test.is_none()
        && test_fraction.is_none();
    block.refuse(
        says_nothing,
        "scheme",
        "nobody is held out; add `train` or `test` sites, or a `test_fraction`",
    );
}

fn check_sets(evaluation: &Evaluation, block: &mut Block) {
    block.refuse(
        evaluation.sites.as_ref().is_some_and(|sites| sites.is_empty()),
        "sites",
        "`sites` lists no site; list some, or remove it",
    );
    for site in evaluation
        .test
        .iter()
        .flat_map(Sets::sites)
        .filter(|site| evaluation.train.as_ref().is_some_and(|train| train.lists(site)))
    {
        block.note("test", format!("`{site}` is both trained on and tested; remove it from `test`, and hold some of it out with `test_fraction`"));
    }
    block.refuse(
        evaluation.train.iter().flat_map(Sets::named).count() > 1,
        "train",
        "a holdout fits one model; name one training set, and add an evaluation for each other",
    );
    for (key, sets) in [("train", &evaluation.train), ("test", &evaluation.test)] {
        block.refuse(
            sets.as_ref().is_some_and(|sets| sets.sites().is_empty()),
            key,
            format!("`{key}` lists no site; list some, or remove it"),
        );
        for (name, _) in sets
            .iter()
            .flat_map(Sets::named)
            .filter(|(name, _)| ["all", "others", "held-out"].contains(&name.as_str()))
        {
            block.note(key, format!("results use `{name}` for something else; rename the set"));
        }
    }
}
