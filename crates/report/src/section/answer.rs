//! The questions that a run asked, and their answers in a few sentences.

use itertools::Itertools;
use orchestrator_tables::counted;

use crate::evaluation::{Evaluation, Scheme};
use crate::results::{Results, texts};
use crate::target::Target;
use crate::text::{SIGNIFICANT, count, fixed, listed, names, p_statement, p_value, range};

pub struct Answer {
    pub question: String,
    pub finding: String,
    /// This says what the finding compares with, and what it must not be taken to mean.
    pub context: String,
}

impl Answer {
    /// Only the question that `leads` the report gives its baselines. The supplement has the others'.
    pub fn of_model(results: &Results, evaluation: &Evaluation, leads: bool) -> Self {
        let [task, _] = evaluation.target.task();
        let place = match evaluation.scheme {
            Scheme::LeaveOneSiteOut | Scheme::Transfer => {
                " at a site that the model has never seen"
            }
            Scheme::Holdout => " in people who were held out from training",
            _ => "",
        };
        let question = format!("Do the scans {task}{place}?");
        let Some(score) = evaluation.score(evaluation.leader()) else {
            let why = match evaluation.target {
                Target::Number(_) => "no site had enough people to test",
                _ => "no site was tested on two classes",
            };
            let finding =
                format!("The model `{}` has no score, because {why}.", evaluation.leader().name);
            return Self { question, finding, context: String::new() };
        };
        let finding = [
            verdict(results, evaluation).map(str::to_owned),
            Some(headline(results, evaluation, score)),
            super::number::errors(results, evaluation),
            beyond_confounds(results, evaluation),
        ];
        let context = [baselines(evaluation).filter(|_| leads), adaptation(results, evaluation)]
            .into_iter()
            .flatten();
        Self {
            question,
            finding: finding.into_iter().flatten().join(" "),
            context: context.chain(reservations(results, evaluation)).join(" "),
        }
    }

    /// Adds the name of its `contrast` to the question. Two contrasts may differ only in whom they
    /// take, and would otherwise read alike.
    pub fn name(&mut self, contrast: &str) {
        let name = format!("`{contrast}`");
        if !contrast.is_empty() && !self.question.contains(&name) {
            self.question += &format!(" ({name})");
        }
    }
}

/// Says of an evaluation's leading model what the tables of scores do not.
pub fn beside_the_score(results: &Results, evaluation: &Evaluation) -> String {
    [beyond_confounds(results, evaluation), adaptation(results, evaluation)]
        .into_iter()
        .flatten()
        .join(" ")
}

/// The leading model's p-value beyond the confounds, corrected if the model was picked.
fn p_beyond_confounds(results: &Results, evaluation: &Evaluation) -> Option<f64> {
    let column = if evaluation.leader_was_picked() { "p_bonferroni" } else { "p_value" };
    evaluation.leader_row(&results.beyond_confounds)?.number(column)
}

fn verdict(results: &Results, evaluation: &Evaluation) -> Option<&'static str> {
    let beyond = p_beyond_confounds(results, evaluation).map(|p| p <= SIGNIFICANT);
    Some(match (evaluation.beats_chance(evaluation.leader())?, beyond) {
        (true, Some(true)) => "Yes.",
        (true, Some(false)) => "Better than chance, but confounds may explain it.",
        (true, None) => "Yes, though confounds were not ruled out.",
        (false, _) => "These data do not show it.",
    })
}

fn headline(results: &Results, evaluation: &Evaluation, score: f64) -> String {
    let (leader, models, metric) =
        (evaluation.leader(), evaluation.models.len(), evaluation.metric);
    let setting = match evaluation.scheme {
        Scheme::LeaveOneSiteOut => "At a site that it had never seen",
        Scheme::Transfer => "Trained at one site and tested at another",
        Scheme::Holdout => "On people held out from training",
        Scheme::Pooled => "Cross-validated on the whole cohort",
        Scheme::WithinSite => "Cross-validated within a site",
        Scheme::Unknown => "On people it was not trained on",
    };
    let subject = match models {
        1 => format!("the model `{}`", leader.name),
        _ if evaluation.has_primary => format!("the primary model, `{}`,", leader.name),
        2 => format!("the better of 2 models, `{}`,", leader.name),
        _ => format!("the best of {models} models, `{}`,", leader.name),
    };
    let decimals = metric.decimals(Some(score));
    let interval = evaluation.interval(leader, metric);
    let interval = interval.map(|interval| format!("95% interval {}", range(interval, decimals)));
    let evidence =
        match interval.into_iter().chain(evaluation.p_value(leader).map(p_statement)).join("; ") {
            nothing if nothing.is_empty() => nothing,
            evidence => format!(" ({evidence})"),
        };
    let [_, did] = evaluation.target.task();
    format!(
        "{setting}, {subject} {did}{} with {} of {}{evidence} in {} people.",
        source(results, evaluation),
        metric.with_article(),
        fixed(score, decimals),
        count(leader.headline.number("n")),
    )
}

/// Names the modalities that the leading model reads, as in " by `fc`".
fn source(results: &Results, evaluation: &Evaluation) -> String {
    let models = results.with_members([evaluation.leader().name]);
    let of_model = |&model: &&str| texts(&results.workflow()["models"][model]["modality"]);
    match &models.iter().flat_map(of_model).unique().collect_vec()[..] {
        [] => String::new(),
        [only] if *only == evaluation.leader().name => String::new(),
        many if many.len() > 3 => format!(" by {} modalities", many.len()),
        few => format!(" by {}", names(few.iter().copied())),
    }
}

fn beyond_confounds(results: &Results, evaluation: &Evaluation) -> Option<String> {
    let row = evaluation.leader_row(&results.beyond_confounds)?;
    let (model, confounds) = (evaluation.leader().name, names(row.text("confounds").split(", ")));
    let succeeds = evaluation.target.succeeds();
    let Some(p) = p_beyond_confounds(results, evaluation) else {
        return Some(format!(
            "Whether `{model}` {succeeds} beyond {confounds} is unknown: too few people have them \
             all, or they leave nothing of the target or the scores to explain."
        ));
    };
    let verdict = match p <= SIGNIFICANT {
        true => format!("The model `{model}` {succeeds}"),
        false => format!("There is no evidence that `{model}` {succeeds}"),
    };
    let left = match row.number("score") {
        None => "too few people are alike in these to say what score is left".to_owned(),
        score if !matches!(evaluation.target, Target::TwoClasses { .. }) => {
            let metric = evaluation.adjusted_metric();
            format!("with these removed, its {} is {}", metric.name, metric.print(score, None))
        }
        score => format!("with these balanced, it scores {}", evaluation.metric.print(score, None)),
    };
    let corrected = if evaluation.leader_was_picked() { "corrected " } else { "" };
    let people = match (row.number("n"), evaluation.leader().headline.number("n")) {
        (Some(n), Some(all)) if n < all => format!(", n\u{a0}=\u{a0}{n}"),
        _ => String::new(),
    };
    Some(format!("{verdict} beyond {confounds} ({corrected}{}{people}); {left}.", p_statement(p)))
}

fn adaptation(results: &Results, evaluation: &Evaluation) -> Option<String> {
    let how = match evaluation.leader().headline.summary.text("new_site") {
        "adapt" => "adapted on its own scans, without their labels",
        "calibrate" if matches!(evaluation.target, Target::Number(_)) => {
            "given its level by the known values of some of its people"
        }
        "calibrate" => "adapted on its own scans, and calibrated on some of its controls",
        _ => return None,
    };
    let unadapted = evaluation.leader_row(&results.unadapted);
    let unadapted = unadapted.and_then(|row| row.number(evaluation.metric.column)).map(|score| {
        format!("; without that, the score was {}", evaluation.metric.print(Some(score), None))
    });
    Some(format!("Each unseen site was first {how}{}.", unadapted.unwrap_or_default()))
}

fn baselines(evaluation: &Evaluation) -> Option<String> {
    let mut scores =
        evaluation.baselines_of_leader().into_iter().filter_map(|(baseline, words)| {
            let score = evaluation.score(baseline)?;
            Some(format!("{words} gave {}", evaluation.metric.print(Some(score), None)))
        });
    let scores = scores.join("; ");
    let chance = evaluation.metric.chance.map(|chance| format!("Chance is {}.", fixed(chance, 2)));
    let baselines = (!scores.is_empty()).then(|| format!("In the same people, {scores}."));
    [chance, baselines].into_iter().flatten().reduce(|a, b| format!("{a} {b}"))
}

/// Says what the finding must not be taken to mean.
fn reservations(results: &Results, evaluation: &Evaluation) -> Vec<String> {
    let (leader, metric) = (evaluation.leader(), evaluation.metric);
    let mut said = Vec::new();
    let sites = evaluation.by_test(leader);
    if sites.len() > 1 && evaluation.scheme != Scheme::Holdout {
        said.push(format!(
            "Each score{} is a mean over {}{}{}.",
            evaluation.target.except_pooled(),
            counted(sites.len(), "site"),
            if evaluation.weighs_sites { ", weighted by their size" } else { "" },
            if metric.is_error || evaluation.target.lets_site_earn(metric) {
                ""
            } else {
                ", so recognising the scanner earns nothing"
            }
        ));
    }
    let interval = evaluation.interval(leader, metric);
    if interval.zip(metric.chance).is_some_and(|([low, _], chance)| low <= chance) {
        said.push("The interval does not rule out chance.".to_owned());
    }
    if evaluation.leader_row(&results.beyond_confounds).is_none() {
        said.push(
            "The model was not tested beyond any confound, so age, sex or head motion may explain its score."
                .to_owned(),
        );
    }
    let least = 1.0 / (evaluation.permutations + 1) as f64;
    match leader.headline.number("p_value") {
        None => said.push("No permutation test was run.".to_owned()),
        Some(p) if (0.001..1.5 * least).contains(&p) && p >= least => said.push(format!(
            "With {}, no p-value can be below {}.",
            counted(evaluation.permutations, "permutation"),
            p_value(Some(least))
        )),
        Some(_) => {}
    }
    match (evaluation.scheme, leader.headline.interval("new_site")) {
        (Scheme::LeaveOneSiteOut, Some(interval)) => said.push(format!(
            "At one further site, its true {} could lie anywhere in {}.",
            metric.name,
            range(interval, metric.decimals(Some(interval[1])))
        )),
        (Scheme::Pooled | Scheme::WithinSite, _) => said.push(
            "This score was not taken at an unseen site, and says nothing about one.".to_owned(),
        ),
        _ => {}
    }
    if evaluation.tests().contains(&"held-out") {
        said.push("The set `held-out` comes from sites that the model was trained on.".to_owned());
    }
    if evaluation.leader_was_picked() {
        let allow =
            if evaluation.p_value(leader).is_some() { "and p-value allow" } else { "allows" };
        said.push(format!(
            "The score of the best model is optimistic, as it was picked after testing; its interval \
             {allow} for that."
        ));
    }
    let choosers = results.leaderboard.matching(&[("evaluation", evaluation.name), ("rank", "")]);
    if !choosers.is_empty() {
        let scores = choosers.iter().map(|row| {
            let score = metric.print(row.number("score"), row.interval("score"));
            format!("{score} for `{}`", row.text("campaign"))
        });
        said.push(format!(
            "Choosing among a campaign's models inside the inner loop, which is free of that bias, gave {}.",
            listed(scores)
        ));
    }
    said
}
