//! This module works out what can be wrong with a model, whatever the data.

use orchestrator_learn::cv::SearchMethod;

use super::model::{Fusion, Model, SearchKind, Vote};
use super::{Block, plan};
use crate::UncheckedWorkflow;

const MOST_CANDIDATES: f64 = 100_000.0;
const MOST_EVALUATIONS: usize = 500;
const MOST_WEIGHT_COMBINATIONS: f64 = 1e8;
/// Fusions may lie within fusions to this depth.
const DEEPEST: usize = 4;

pub fn check(
    workflow: &UncheckedWorkflow,
    name: &str,
    model: &Model,
    modalities: &[&str],
    block: &mut Block,
) {
    let before = block.found.len();
    block.refuse(
        super::baseline_kind(name).is_some(),
        "",
        format!("`{name}` is the name of a baseline; rename the model"),
    );
    if model.predictions.is_some() {
        return check_outside(workflow, name, model, block);
    }
    block.refuse(
        model.splits_of.is_some(),
        "splits_of",
        "only a model with `predictions` takes `splits_of`; remove it",
    );
    block.refers("modality", "modality", &model.modality, modalities);
    for (place, step) in model.steps.iter().enumerate() {
        step.problems()
            .into_iter()
            .for_each(|(key, text)| block.note(&format!("steps.{place}.{key}"), text));
    }
    for (place, learner) in model.learner.iter().enumerate() {
        let table =
            if model.learner.len() > 1 { format!("learner.{place}") } else { "learner".to_owned() };
        learner
            .problems()
            .into_iter()
            .for_each(|(key, text)| block.note(&format!("{table}.{key}"), text));
    }
    let mut early = workflow
        .models
        .values()
        .filter_map(|other| other.fusion.as_ref())
        .filter(|fusion| fusion.is_early());
    let lends_steps = early.any(|fusion| fusion.members().iter().any(|member| member == name));
    // Without an evaluation, a model serves only `extract --model`, which uses just its steps.
    let needs_learner = !workflow.evaluations.is_empty()
        && model.fusion.as_ref().map_or(!lends_steps, Fusion::is_early);
    block.refuse(
        needs_learner && model.learner.is_empty(),
        "",
        "the model has no learner; add one, such as `learner = { kind = \"svm\" }`",
    );
    match &model.fusion {
        Some(fusion) => check_fusion(workflow, name, model, fusion, block),
        None => {
            block.refuse(
                model.modality.is_empty(),
                "",
                "the model has no features; add `modality` or `fusion`",
            );
            block.refuse(
                model.ablate && model.modality.len() < 2,
                "ablate",
                "there is only one modality to drop; remove `ablate`",
            );
        }
    }
    block.refuse(
        model.evaluations.is_some() && model.search == SearchKind::Grid,
        "evaluations",
        "only a Bayesian search takes `evaluations`; add `search = \"bayes\"`",
    );
    if block.found.len() > before || model.learner.is_empty() {
        return;
    }
    let space = plan::search_space(workflow, model);
    let size = space.grid_size();
    block.refuse(size > MOST_CANDIDATES, "", format!("the grids make {size} candidates, over the limit of {MOST_CANDIDATES}; shorten them, or search ranges with `search = \"bayes\"`"));
    match space.search {
        SearchMethod::Grid => block.refuse(
            space.has_range(),
            "learner",
            "a grid search cannot try a range; list the values, or add `search = \"bayes\"`",
        ),
        SearchMethod::Bayes { evaluations } => {
            block.refuse(
                !(1..=MOST_EVALUATIONS).contains(&evaluations),
                "evaluations",
                format!("`evaluations` is {evaluations}; choose from 1 to {MOST_EVALUATIONS}"),
            );
            block.refuse(size <= 1.0 && !space.has_range(), "search", "there is nothing to search; give a hyperparameter a list or a range, or remove `search`");
        }
    }
}

fn check_outside(workflow: &UncheckedWorkflow, name: &str, model: &Model, block: &mut Block) {
    for (key, given) in [
        ("modality", !model.modality.is_empty()),
        ("steps", !model.steps.is_empty()),
        ("learner", !model.learner.is_empty()),
        ("fusion", model.fusion.is_some()),
        ("threshold", model.threshold != Default::default()),
        ("search", model.search != SearchKind::Grid),
        ("evaluations", model.evaluations.is_some()),
        ("ablate", model.ablate),
    ] {
        block.refuse(
            given,
            key,
            format!(
                "a model with `predictions` is not trained here, so it takes no `{key}`; remove it"
            ),
        );
    }
    let trained: Vec<&str> = workflow.trained_models().collect();
    match &model.splits_of {
        Some(other) if !trained.contains(&other.as_str()) => {
            let remedy = crate::suggest(other, trained.iter().copied());
            block.note("splits_of", format!("no model `{other}` is trained here; {remedy}"));
        }
        _ => block.refuse(
            trained.is_empty(),
            "predictions",
            "predictions are scored on the splits of a model that is trained here; add one",
        ),
    }
    let fusions = workflow.models.values().filter_map(|other| other.fusion.as_ref());
    let mut members =
        fusions.flat_map(Fusion::members).chain(workflow.campaigns.values().flatten());
    block.refuse(members.any(|member| member == name), "predictions", "predictions from outside have no inner loop, so they cannot join a fusion or a campaign; give them a plain block");
}

fn check_fusion(
    workflow: &UncheckedWorkflow,
    name: &str,
    model: &Model,
    fusion: &Fusion,
    block: &mut Block,
) {
    block.refuse(
        !model.modality.is_empty(),
        "modality",
        "a fusion takes its features from its members; remove `modality`",
    );
    block.refuse(
        fusion.members().len() < 2,
        "fusion.models",
        "a fusion needs at least two models; list more",
    );
    if !block.refers("fusion.models", "model", fusion.members(), &workflow.model_names()) {
        return;
    }
    block.refuse(is_too_deep(workflow, name, DEEPEST), "fusion.models", format!("the fusion contains itself, or fusions more than {DEEPEST} deep; list its members directly"));
    for member in fusion.members() {
        let plain = workflow.models.get(member).filter(|member| member.fusion.is_none());
        if fusion.is_early() {
            block.refuse(plain.is_none(), "fusion.models", format!("`{member}` is a fusion or a campaign, so it has no features to join; list models of one modality each"));
        } else {
            block.refuse(
                plain.is_some_and(|member| member.learner.is_empty()),
                "fusion.models",
                format!("`{member}` has no learner, so it has no values to combine; give it one"),
            );
        }
    }
    if !fusion.is_early() {
        for (key, given) in [
            ("learner", !model.learner.is_empty()),
            ("steps", !model.steps.is_empty()),
            ("search", model.search != SearchKind::Grid),
        ] {
            block.refuse(given, key, format!("this fusion combines its members' values, so it takes no `{key}`; move that to the members"));
        }
    }
    if let (Fusion::KernelSum(_) | Fusion::EasyMkl(_), Some(learner)) =
        (fusion, model.learner.iter().find(|learner| learner.needs_features()))
    {
        block.note("learner", format!("`{}` cannot learn from a kernel; use `svm`, `logistic` or `ridge`, or the fusion `concatenate`", learner.kind()));
    }
    match fusion {
        Fusion::EasyMkl(mkl) => {
            let outside = mkl.lambda.as_ref().is_some_and(|lambda| match lambda {
                orchestrator_learn::hyper::Hyper::Range { max, .. } => *max > 1.0,
                listed => listed.values().iter().any(|lambda| !(0.0..=1.0).contains(lambda)),
            });
            block.refuse(
                outside,
                "fusion.lambda",
                "`lambda` lies outside 0 to 1; choose a value between them",
            );
        }
        Fusion::Stacking(stacking) => block.refuse(
            stacking.c.is_some_and(|c| !(c > 0.0 && c.is_finite())),
            "fusion.c",
            "`c` must be a positive number",
        ),
        Fusion::SoftVote(vote) | Fusion::BinaryVote(vote) => block.refuse(
            vote.scale.is_some(),
            "fusion.scale",
            "only a `decision-vote` takes `scale`; remove it",
        ),
        _ => {}
    }
    if let Some(vote) = fusion.vote() {
        check_weights(vote, block);
    }
}

fn check_weights(vote: &Vote, block: &mut Block) {
    let unusable = |weights: &[f64]| {
        weights.iter().any(|weight| !(*weight >= 0.0 && weight.is_finite()))
            || weights.iter().all(|&weight| weight == 0.0)
    };
    let remedy = "weights must be numbers from 0 up, and not all 0";
    if let Some(weights) = &vote.weights {
        block.refuse(
            vote.weight_grid.is_some(),
            "fusion.weights",
            "there are both `weights` and a `weight_grid`; keep one",
        );
        block.refuse(
            unusable(&weights.values().copied().collect::<Vec<_>>()),
            "fusion.weights",
            remedy,
        );
        let matches = weights.len() == vote.models.len()
            && vote.models.iter().all(|member| weights.contains_key(member));
        block.refuse(
            !matches,
            "fusion.weights",
            format!("`weights` must name exactly the members: {}", vote.models.join(", ")),
        );
    }
    if let Some(grid) = &vote.weight_grid {
        block.refuse(unusable(grid), "fusion.weight_grid", remedy);
        let combinations = (grid.len() as f64).powi(vote.models.len() as i32);
        block.refuse(combinations > MOST_WEIGHT_COMBINATIONS, "fusion.weight_grid", format!("the grid makes {combinations:e} combinations, over the limit of {MOST_WEIGHT_COMBINATIONS:e}; shorten it"));
    }
}

fn is_too_deep(workflow: &UncheckedWorkflow, name: &str, allowed: usize) -> bool {
    let members = workflow.members_of(name);
    members.iter().any(|member| allowed == 0 || is_too_deep(workflow, member, allowed - 1))
}
