//! The headline of each model, in words, as a figure and as a table.

use orchestrator_tables::counted;

use super::statement;
use crate::chart::colour::{BLUE, GREY};
use crate::chart::rows::{Mark, Panel, Rows};
use crate::evaluation::{Evaluation, Scheme};
use crate::page::{Page, Table};
use crate::results::{Results, texts};
use crate::text::{capitalised, count, estimate, fixed, listed, p_statement, p_value, range};

/// The most models in the opening figure, so that it stays on the first page.
const MOST_ROWS: usize = 15;
/// The baselines that are scored on the leading model's people.
const BESIDE_LEADER: [&str; 2] = ["site-only", "covariates-only"];

pub fn write(page: &mut Page, results: &Results, first: Option<&Evaluation>) {
    let sentence = |warning: &str| format!("{}.", warning.trim_end_matches('.'));
    let warnings = texts(&results.run["warnings"]).map(sentence).collect();
    let Some(evaluation) = first else {
        page.finding("This run evaluated no model.".to_owned());
        return page.warnings(warnings);
    };
    page.finding(statement::of(results, evaluation));
    page.paragraph(reservations(results, evaluation).join(" "));
    figure(page, evaluation);
    page.warnings(warnings);
    table(page, evaluation);
}

pub fn headlines(page: &mut Page, evaluation: &Evaluation) {
    figure(page, evaluation);
    table(page, evaluation);
}

/// What the opening statement must not be taken to say.
fn reservations(results: &Results, evaluation: &Evaluation) -> Vec<String> {
    let leader = evaluation.leader();
    let mut said = vec!["Chance is 0.50.".to_owned()];
    let sites = evaluation.by_test(leader).len();
    if sites > 1 && evaluation.scheme != Scheme::Holdout {
        said.push(format!(
            "Each score is a mean over {}{}, so recognising the scanner earns nothing.",
            counted(sites, "site"),
            if evaluation.weighs_sites { ", weighted by their size" } else { "" }
        ));
    }
    if evaluation.interval(leader, evaluation.metric).is_some_and(|[low, _]| low <= 0.5) {
        said.push("The interval does not rule out chance.".to_owned());
    }
    if statement::leader_row(&results.beyond_confounds, evaluation).is_none() {
        said.push(
            "The model was not tested beyond any confound, so age, sex or head motion may explain its score."
                .to_owned(),
        );
    }
    if leader.headline.number("p_value").is_none() {
        said.push("No permutation test was run.".to_owned());
    }
    let own = [("evaluation", evaluation.name), ("model", leader.name), ("test", "all")];
    let permutations = results.null.matching(&own).len();
    let least = 1.0 / (permutations + 1) as f64;
    if least >= 0.001
        && permutations > 0
        && leader.headline.number("p_value").is_some_and(|p| p < 1.5 * least)
    {
        said.push(format!(
            "With {}, no p-value can be below {}.",
            counted(permutations, "permutation"),
            p_value(Some(least))
        ));
    }
    match (evaluation.scheme, leader.headline.interval("new_site")) {
        (Scheme::LeaveOneSiteOut, Some(interval)) => said.push(format!(
            "At one further site, its true {} could lie anywhere in {}.",
            evaluation.metric_name(),
            range(interval, 2)
        )),
        (Scheme::Holdout, _) if (2..=8).contains(&sites) => {
            let scores = evaluation.by_test(leader).into_iter();
            let scores = scores.map(|(test, score)| format!("{} at `{test}`", fixed(score, 2)));
            said.push(format!(
                "The score is a mean over sites; site by site and set by set, it was {}.",
                listed(scores)
            ));
        }
        (Scheme::Pooled | Scheme::WithinSite, _) => {
            said.push(
                "No evaluation tested an unseen site, so these results say nothing about one."
                    .to_owned(),
            );
        }
        _ => {}
    }
    if evaluation.tests().contains(&"held-out") {
        said.push("The set `held-out` comes from sites that the model was trained on.".to_owned());
    }
    if evaluation.leader_was_picked() {
        said.push(
            "The score of the best model is optimistic, as it was picked after testing; its interval allows for that.".to_owned(),
        );
    }
    let choosers = results.leaderboard.matching(&[("evaluation", evaluation.name), ("rank", "")]);
    if !choosers.is_empty() {
        let scores = choosers.iter().map(|row| {
            let score = estimate(row.number("score"), row.interval("score"), 2);
            format!("{score} for `{}`", row.text("campaign"))
        });
        said.push(format!(
            "Choosing among a campaign's models inside the inner loop, which is free of that bias, gave {}.",
            listed(scores)
        ));
    }
    said
}

fn is_permuted(evaluation: &Evaluation) -> bool {
    evaluation.models.iter().any(|model| model.headline.number("p_value").is_some())
}

fn choice_note(evaluation: &Evaluation) -> String {
    match evaluation.leader_was_picked() {
        true => format!(
            " The interval of the best model's {} is wider, as it allows for the choice.",
            evaluation.metric_name()
        ),
        false => String::new(),
    }
}

fn figure(page: &mut Page, evaluation: &Evaluation) {
    let metric = evaluation.metric;
    let ranked: Vec<_> = evaluation.ranked().into_iter().take(MOST_ROWS).collect();
    let mut chart = Rows { reference: Some(0.5), ..Rows::default() };
    let mut marks = Vec::new();
    let mut has_sites = false;
    let baselines =
        evaluation.baselines.iter().filter(|baseline| BESIDE_LEADER.contains(&baseline.name));
    for (row, model) in ranked.iter().copied().chain(baselines).enumerate() {
        let is_baseline = row >= ranked.len();
        let score = model.headline.number(metric);
        let interval = evaluation.interval(model, metric);
        let sites = evaluation.by_test(model);
        if sites.len() > 1 && !is_baseline {
            has_sites = true;
            marks.extend(sites.into_values().map(|score| (row, Mark::Site(score))));
        }
        let colour = if is_baseline { GREY } else { BLUE };
        marks.extend(score.map(|score| (row, Mark::Estimate(score, interval, colour))));
        let p = model.headline.number("p_value").map(|p| format!(", {}", p_statement(p)));
        chart.labels.push(model.name.to_owned());
        chart.notes.push(estimate(score, interval, 2) + &p.unwrap_or_default());
    }
    let axis = capitalised(evaluation.metric_name());
    let title = format!("{axis} of each model in `{}`", evaluation.name);
    chart.panels.push(Panel { title: String::new(), axis, marks });
    let notes = format!(
        "Lines are 95% intervals{}; baselines, which see no scan, are grey.{}{}{}",
        if has_sites { " of the mean, and open circles are single sites or test sets" } else { "" },
        choice_note(evaluation),
        if is_permuted(evaluation) && evaluation.models.len() > 1 {
            " The p-values are uncorrected."
        } else {
            ""
        },
        evaluation.selection(ranked.len()),
    );
    page.figure(&[evaluation.name, "headline"], chart.draw(), &title, &notes);
}

fn table(page: &mut Page, evaluation: &Evaluation) {
    let header = [
        "Model",
        "n",
        "Balanced accuracy",
        "Sens.",
        "Spec.",
        "AUC",
        "p",
        "p, corrected",
        "Pooled bal. acc.",
        "Pooled AUC",
    ];
    let mut table = Table::new(1, header);
    let (has_sites, has_rivals) = (evaluation.tests().len() > 1, evaluation.models.len() > 1);
    for model in evaluation.ranked().into_iter().chain(&evaluation.baselines) {
        let score = &model.headline;
        let plain = |column| fixed(score.number(column), 2);
        let pooled = |column| fixed(score.number(column).filter(|_| has_sites), 2);
        let bounded =
            |column| estimate(score.number(column), evaluation.interval(model, column), 2);
        let values = [
            count(score.number("n")),
            bounded("balanced_accuracy"),
            plain("sensitivity"),
            plain("specificity"),
            bounded("auc"),
            p_value(score.number("p_value")),
            p_value(score.number("p_corrected").filter(|_| has_rivals)),
            pooled("pooled_balanced_accuracy"),
            pooled("pooled_auc"),
        ];
        table.row(&[model.name], values);
    }
    let mut notes = if has_sites {
        "Means over sites, with 95% intervals. Pooled scores mix the sites, and must be read against \
         the pooled score of `site-only`."
    } else {
        "With 95% intervals."
    }
    .to_owned();
    notes += &choice_note(evaluation);
    if evaluation.baselines.iter().any(|baseline| !BESIDE_LEADER.contains(&baseline.name)) {
        notes += " The models differ in their people: a baseline with a model's name is scored on that \
                  model's, and one without on the first model's.";
    }
    if is_permuted(evaluation) {
        notes += &format!(
            " The p-values test {} by permutation{}.",
            evaluation.metric_name(),
            if has_rivals { "; the corrected ones allow for the number of models" } else { "" }
        );
    }
    let title = format!("Performance in `{}`", evaluation.name);
    page.table(&[evaluation.name, "performance"], table, &title, &notes);
}
