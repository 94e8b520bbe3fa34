//! The headline of each model, in words, as a figure and as a table.

use orchestrator_tables::counted;

use crate::chart::colour::{BLUE, GREY};
use crate::chart::rows::{Mark, Panel, Rows};
use crate::evaluation::{Evaluation, Scheme};
use crate::page::{Page, Table};
use crate::results::{Results, texts};
use crate::text::{capitalised, count, estimate, fixed, listed, p_statement, p_value, range};

/// The most models in the opening figure, so that it stays on the first page.
const MOST_ROWS: usize = 15;

pub fn write(page: &mut Page, results: &Results, primary: Option<&Evaluation>) {
    let sentence = |warning: &str| format!("{}.", warning.trim_end_matches('.'));
    let warnings = texts(&results.run["warnings"]).map(sentence).collect();
    let Some(evaluation) = primary else {
        page.finding("This run evaluated no model.".to_owned());
        return page.warnings(warnings);
    };
    page.finding(statement(evaluation));
    page.paragraph(reservations(results, evaluation).join(" "));
    figure(page, evaluation);
    page.warnings(warnings);
    table(page, evaluation);
}

pub fn headlines(page: &mut Page, evaluation: &Evaluation) {
    figure(page, evaluation);
    table(page, evaluation);
}

/// How the best model did, beside the baselines.
pub fn statement(evaluation: &Evaluation) -> String {
    let (best, metric) = (evaluation.ranked()[0], evaluation.metric);
    let setting = match evaluation.scheme {
        Scheme::LeaveOneSiteOut => "At a site that it had never seen",
        Scheme::Transfer => "Trained at one site and tested at another",
        Scheme::Holdout => "On people held out from training",
        Scheme::Pooled => "Cross-validated on the whole cohort",
        Scheme::WithinSite => "Cross-validated within a site",
        Scheme::Unknown => "On people it was not trained on",
    };
    let Some(score) = best.headline.number(metric) else {
        return "No model has a score, because no site was tested on both classes.".to_owned();
    };
    let subject = match evaluation.models.len() {
        1 => format!("the model `{}`", best.name),
        all => format!(
            "the {} of {all} models, `{}`,",
            if all == 2 { "better" } else { "best" },
            best.name
        ),
    };
    let question = match evaluation.contrast {
        "" => String::new(),
        contrast => format!(" on the contrast `{contrast}`"),
    };
    let interval = best.headline.interval(metric).map(|i| format!("95% interval {}", range(i, 2)));
    let corrected = best.headline.number("p_corrected").filter(|_| evaluation.models.len() > 1);
    let p = match corrected {
        Some(p) => Some(format!("{}, corrected for the number of models", p_statement(p))),
        None => best.headline.number("p_value").map(p_statement),
    };
    let evidence = interval.into_iter().chain(p).collect::<Vec<_>>().join("; ");
    let baseline = |name: &str, what: &str| {
        let score = evaluation.baseline(name)?.number(metric)?;
        Some(format!(" {what} alone gave {}.", fixed(score, 2)))
    };
    format!(
        "{setting}, {subject} reached {} {} of {}{question}{} in {} people.{}{}",
        if metric == "auc" { "an" } else { "a" },
        evaluation.metric_name(),
        fixed(score, 2),
        if evidence.is_empty() { evidence } else { format!(" ({evidence})") },
        count(best.headline.number("n")),
        baseline("site-only", "Site").unwrap_or_default(),
        baseline("covariates-only", "Covariates").unwrap_or_default(),
    )
}

/// What the opening statement must not be taken to say.
fn reservations(results: &Results, evaluation: &Evaluation) -> Vec<String> {
    let (best, metric) = (evaluation.ranked()[0], evaluation.metric);
    let mut said = vec!["Chance is 0.50.".to_owned()];
    let sites = evaluation.by_test(best).len();
    if sites > 1 && evaluation.scheme != Scheme::Holdout {
        said.push(format!(
            "Each score is a mean over {}, so recognising the scanner earns nothing.",
            counted(sites, "site")
        ));
    }
    if best.headline.interval(metric).is_some_and(|[low, _]| low <= 0.5) {
        said.push("The interval does not rule out chance.".to_owned());
    }
    if best.headline.number("p_value").is_none() {
        said.push("No permutation test was run.".to_owned());
    }
    let own = [("evaluation", evaluation.name), ("model", best.name), ("test", "all")];
    let permutations = results.null.matching(&own).len();
    let least = 1.0 / (permutations + 1) as f64;
    if least >= 0.001
        && permutations > 0
        && best.headline.number("p_value").is_some_and(|p| p < 1.5 * least)
    {
        said.push(format!(
            "With {}, no p-value can be below {}.",
            counted(permutations, "permutation"),
            p_value(Some(least))
        ));
    }
    match (evaluation.scheme, best.headline.interval("new_site")) {
        (Scheme::LeaveOneSiteOut, Some(interval)) => said.push(format!(
            "At one further site, its true {} could lie anywhere in {}.",
            evaluation.metric_name(),
            range(interval, 2)
        )),
        (Scheme::Holdout, _) if (2..=8).contains(&sites) => {
            let scores = evaluation.by_test(best).into_iter();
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
    if evaluation.models.len() > 1 {
        said.push(
            "The score of the best model is optimistic, as it was picked after testing.".to_owned(),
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

fn figure(page: &mut Page, evaluation: &Evaluation) {
    let metric = evaluation.metric;
    let ranked: Vec<_> = evaluation.ranked().into_iter().take(MOST_ROWS).collect();
    let mut chart = Rows { reference: Some(0.5), ..Rows::default() };
    let mut marks = Vec::new();
    let mut has_sites = false;
    for (row, model) in ranked.iter().copied().chain(&evaluation.baselines).enumerate() {
        let is_baseline = row >= ranked.len();
        let (score, interval) = (model.headline.number(metric), model.headline.interval(metric));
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
        "Lines are 95% intervals{}; baselines, which see no scan, are grey.{}{}",
        if has_sites { " of the mean, and open circles are single sites or test sets" } else { "" },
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
        let bounded = |column| estimate(score.number(column), score.interval(column), 2);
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
