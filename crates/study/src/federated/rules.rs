//! These rules say what can be computed without a subject's record leaving a site. The coordinator
//! checks them to explain them, and each aggregate-only site checks them again to enforce them.

use itertools::Itertools;
use orchestrator_learn::cv::{Mix, Preparation, SearchSpace};
use orchestrator_learn::learner::{Learner, Shape};
use orchestrator_learn::step::Step;
use orchestrator_learn::target::{TWO_CLASSES, Target, Targets};
use orchestrator_tables::quote_some;
use orchestrator_workflow::analysis::{Evaluation, LearningCurve, NewSite, Plan, Scheme};
use orchestrator_workflow::data::Source;
use orchestrator_workflow::{Problems, Workflow};

use super::{effects, terms};

/// The sites' models are combined as directions, which have no units and give one decision value.
const COMBINED_TARGETS: Targets = TWO_CLASSES;

/// Returns whether the sites fit the step together, from their sufficient statistics.
pub fn is_pooled(step: &Step) -> bool {
    step.is_used()
        && match step {
            Step::Residualize(_) | Step::Combat(_) | Step::Standardize(_) => true,
            Step::Divide(_)
            | Step::Normative(_)
            | Step::GaussianProcess(_)
            | Step::RobustScale(_)
            | Step::Pca(_)
            | Step::RankSum(_)
            | Step::Correlation(_)
            | Step::NormalizeKernel(_)
            | Step::Downsample(_) => false,
        }
}

/// Returns the evaluations that pass models between sites, of which some share only aggregates.
pub fn crossing<'a>(
    workflow: &'a Workflow,
    closed: &'a [String],
) -> impl Iterator<Item = (&'a String, &'a Evaluation)> {
    let crosses = |evaluation: &Evaluation| {
        evaluation.scheme != Scheme::WithinSite
            && closed.iter().any(|site| evaluation.involves(site))
    };
    workflow.evaluations.iter().filter(move |(_, evaluation)| crosses(evaluation))
}

/// Returns what the workflow asks that the `closed` sites cannot give.
pub fn problems(workflow: &Workflow, closed: &[String]) -> Problems {
    let mut problems = Problems::default();
    for (name, block) in effects::involving(workflow, closed) {
        let of_terms = effects::terms(block).iter().find_map(terms::obstacle);
        let obstacle = match is_tangent(workflow, &block.modality) {
            true => Some((
                "modality",
                "sites that share only aggregates cannot find a common tangent space".to_owned(),
                "use `measure = \"correlation\"`",
            )),
            false => of_terms
                .map(|(cause, remedy)| ("covariates", format!("effects `{name}` {cause}"), remedy)),
        };
        if let Some((key, cause, remedy)) = obstacle {
            let place = workflow.locate(&["effects", name, key]);
            problems.push(format!(
                "{place}: {cause}; {remedy}, or list only the other sites in `sites`"
            ));
        }
    }
    for name in workflow.normative.keys().filter(|_| !closed.is_empty()) {
        problems.push(format!("{}: a normative table has a row for each person, which a site that shares only aggregates cannot give; list only the other sites in the cohort's `sites`", workflow.locate(&["normative", name])));
    }
    for (name, evaluation) in &workflow.evaluations {
        let has_curve = evaluation
            .learning_curve
            .as_ref()
            .is_some_and(|curve| *curve != LearningCurve::Leading(false));
        if has_curve && closed.iter().any(|site| evaluation.involves(site)) {
            problems.push(format!("{}: a learning curve trains on small parts of a site, which a site that shares only aggregates does not allow; remove `learning_curve`, or list only the other sites in `sites`", workflow.locate(&["evaluation", name, "learning_curve"])));
        }
    }
    for (name, _) in workflow.models.iter().filter(|(_, model)| model.predictions.is_some()) {
        problems.push(format!(
            "{}: predictions from outside cannot be scored where a site shares only aggregates; remove the model",
            workflow.locate(&["model", name, "predictions"])
        ));
    }
    for (name, evaluation) in crossing(workflow, closed) {
        let sites = closed.iter().filter(|site| evaluation.involves(site)).collect_vec();
        let since = format!(
            "as {} {} only aggregates",
            quote_some(&sites),
            if sites.len() == 1 { "shares" } else { "share" }
        );
        let at = |key: &str| workflow.locate(&["evaluation", name, key]);
        let can_combine = evaluation.target().is_among(COMBINED_TARGETS);
        let impossible = match evaluation.scheme {
            Scheme::Pooled | Scheme::Holdout => Some("pool subjects".to_owned()),
            Scheme::LeaveOneSiteOut if !can_combine => {
                Some(format!("combine the sites' models of {}", evaluation.target().kind()))
            }
            Scheme::LeaveOneSiteOut | Scheme::Transfer | Scheme::WithinSite => None,
        };
        if let Some(impossible) = impossible {
            let across = if can_combine { "leave-one-site-out" } else { "transfer" };
            problems.push(format!(
                "{}: evaluation `{name}` cannot {impossible}, {since}; use `{across}` or `within-site`, or list only the other sites in `sites`",
                at("scheme")
            ));
            continue;
        }
        if evaluation.new_site == NewSite::Calibrate {
            let remedy = match evaluation.target() {
                Target::TwoClasses => "use `new_site = \"adapt\"` with a `case_share`",
                Target::Classes(_) | Target::Number => "remove `new_site`",
            };
            problems.push(format!(
                "{}: no controls can be set aside to calibrate, {since}; {remedy}",
                at("new_site")
            ));
        }
        for plan in
            Plan::names(workflow, evaluation).into_iter().map(|model| Plan::of(workflow, model))
        {
            for (branches, recipe) in plan.leaves() {
                let mut modalities = branches.iter().flat_map(|branch| &branch.modalities);
                let embeds = modalities.any(|modality| is_tangent(workflow, modality));
                if let Some((cause, remedy)) = obstacle(recipe, embeds, evaluation) {
                    problems.push(format!(
                        "{}: in evaluation `{name}`, model `{}` {cause}, {since}; {remedy}, or evaluate it `within-site`",
                        at("models"),
                        plan.name
                    ));
                }
            }
        }
    }
    problems
}

fn is_tangent(workflow: &Workflow, modality: &str) -> bool {
    matches!(&workflow.data.modalities[modality].source, Source::Image(image) if image.is_tangent())
}

fn obstacle(
    recipe: &SearchSpace,
    embeds: bool,
    evaluation: &Evaluation,
) -> Option<(String, &'static str)> {
    let grid = recipe.grid(0.5);
    let combines = evaluation.scheme == Scheme::LeaveOneSiteOut;
    let linear = match evaluation.target() {
        Target::TwoClasses | Target::Classes(_) => "use a linear `svm`, `logistic` or `ridge`",
        Target::Number => "use a linear `ridge` or `elastic-net`",
    };
    if grid.learners.iter().any(|learner| learner.shape() != Shape::Linear) {
        return Some((
            "is not linear, so it cannot travel as one weight vector".to_owned(),
            linear,
        ));
    }
    // Under a strong penalty, the intercept lies a known distance from the median response.
    if grid.learners.iter().any(|learner| matches!(learner, Learner::Svr(_))) {
        return Some(("fits `svr`, whose intercept can be one person's value".to_owned(), linear));
    }
    if recipe.preparation.mix != Mix::Concatenate {
        return Some((
            "cannot weigh kernels across sites".to_owned(),
            "use a `soft-vote` of its members",
        ));
    }
    let steps = || recipe.preparation.branches.iter().flatten().filter(|step| step.is_used());
    // Only then do the other steps vanish into the weights.
    let folds =
        steps().all(|step| !step.models_sites() && !matches!(step, Step::NormalizeKernel(_)));
    for step in steps() {
        // There is no wildcard, so that no new step leaves a site before someone has judged it.
        let remedy = match step {
            // The parameters of these two are single subjects' covariates and features.
            Step::GaussianProcess(_) => "use `residualize`",
            Step::RobustScale(_) if !combines && !folds => "use `standardize`",
            // The ledger knows of no sums that are weighted by a divisor.
            Step::Divide(_) => "name its column among the covariates of `residualize`",
            // Its spread takes several passes over the subjects, which sums cannot stand in for.
            Step::Normative(_) => "use `residualize` and `standardize` with `on = \"controls\"`",
            Step::NormalizeKernel(_) if combines => {
                "use `standardize`, and a `soft-vote` in place of a sum of kernels"
            }
            Step::RobustScale(_) | Step::Pca(_) if combines && step.models_sites() => {
                "remove its `by`"
            }
            Step::Residualize(_)
            | Step::Combat(_)
            | Step::Standardize(_)
            | Step::RobustScale(_)
            | Step::Pca(_)
            | Step::RankSum(_)
            | Step::Correlation(_)
            | Step::NormalizeKernel(_)
            | Step::Downsample(_) => continue,
        };
        return Some((format!("cannot fit the step `{}` across sites", step.kind()), remedy));
    }
    if let Some(obstacle) = steps().flat_map(terms::of_step).find_map(terms::obstacle) {
        return Some(obstacle);
    }
    let pooled = |preparation: &Preparation| {
        preparation.branches.iter().flatten().filter(|step| is_pooled(step)).cloned().collect_vec()
    };
    if combines && !grid.preparations.iter().map(pooled).all_equal() {
        return Some((
            "cannot search the settings of steps that all sites share".to_owned(),
            "fix those settings",
        ));
    }
    (combines && embeds).then(|| {
        ("cannot find a common tangent space".to_owned(), "use `measure = \"correlation\"`")
    })
}
