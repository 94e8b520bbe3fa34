//! The headline of each model, as a figure and as a table.

use itertools::Itertools;

use crate::chart::colour::{BLUE, GREY};
use crate::chart::rows::{Mark, Panel, Rows};
use crate::evaluation::Evaluation;
use crate::page::{Page, Table};
use crate::target::Metric;
use crate::text::{capitalised, count, p_value};

/// The figure shows no more models than this.
const MOST_ROWS: usize = 15;

fn is_permuted(evaluation: &Evaluation) -> bool {
    evaluation.models.iter().any(|model| model.headline.number("p_value").is_some())
}

fn choice_note(evaluation: &Evaluation) -> String {
    match evaluation.leader_was_picked() {
        true => format!(
            " The interval of the best model's {} is wider, as it allows for the choice.",
            evaluation.metric.name
        ),
        false => String::new(),
    }
}

/// The figure prints no score, as the answer and the table hold them.
pub fn figure(page: &mut Page, evaluation: &Evaluation) {
    let ranked: Vec<_> = evaluation.ranked().into_iter().take(MOST_ROWS).collect();
    let mut chart = Rows { reference: evaluation.metric.chance, ..Rows::default() };
    let mut marks = Vec::new();
    let mut has_sites = false;
    let baselines = evaluation.baselines_of_leader().into_iter().map(|(baseline, _)| baseline);
    let baselines = baselines.filter(|baseline| evaluation.score(baseline).is_some());
    for (row, model) in ranked.iter().copied().chain(baselines).enumerate() {
        let is_baseline = row >= ranked.len();
        let interval = evaluation.interval(model, evaluation.metric);
        let sites = evaluation.by_test(model);
        if sites.len() > 1 && !is_baseline {
            has_sites = true;
            marks.extend(sites.into_values().map(|score| (row, Mark::Site(score))));
        }
        let colour = if is_baseline { GREY } else { BLUE };
        let estimate = |score| (row, Mark::Estimate(score, interval, colour));
        marks.extend(evaluation.score(model).map(estimate));
        chart.labels.push(model.name.to_owned());
    }
    let axis = capitalised(evaluation.metric.name);
    let title = format!("{axis} of each model in `{}`", evaluation.name);
    chart.panels.push(Panel { title: String::new(), axis, marks });
    let notes = format!(
        "Lines are 95% intervals{}; baselines, which see no scan, are grey.{}{}",
        if has_sites { " of the mean, and open circles are single sites or test sets" } else { "" },
        choice_note(evaluation),
        evaluation.selection(ranked.len()),
    );
    page.figure(&[evaluation.name, "headline"], chart.draw(), &title, &notes);
}

pub fn table(page: &mut Page, evaluation: &Evaluation) {
    let (has_sites, has_rivals) = (evaluation.tests().len() > 1, evaluation.models.len() > 1);
    let metrics = evaluation.target.metrics();
    let pooled = if has_sites { evaluation.target.pooled_metrics() } else { Vec::new() };
    let header = (["Model", "n"].into_iter())
        .chain(metrics.iter().map(|metric| metric.heading))
        .chain(["p", "p, corrected"])
        .chain(pooled.iter().map(|metric| metric.heading));
    let mut table = Table::new(1, header);
    for model in evaluation.ranked().into_iter().chain(&evaluation.baselines) {
        let score = &model.headline;
        let print = |&metric: &Metric| {
            let interval = metric.has_interval.then(|| evaluation.interval(model, metric));
            metric.print(score.number(metric.column), interval.flatten())
        };
        let tests = [score.number("p_value"), score.number("p_corrected").filter(|_| has_rivals)];
        let values = ([count(score.number("n"))].into_iter())
            .chain(metrics.iter().map(print))
            .chain(tests.map(p_value))
            .chain(pooled.iter().map(print));
        table.row(&[model.name], values);
    }
    let mut notes = match has_sites {
        true => format!(
            "Scores{} are means over sites. Intervals are 95%.",
            evaluation.target.except_pooled()
        ),
        false => "Intervals are 95%.".to_owned(),
    };
    if !pooled.is_empty() {
        notes += " Pooled scores mix the sites, and must be read against the pooled score of site alone.";
    }
    notes += &choice_note(evaluation);
    if evaluation.has_other_baselines() {
        notes += " The models differ in their people: a baseline with a model's name is scored on that \
                  model's, and one without on the first model's.";
    }
    if is_permuted(evaluation) {
        notes += &format!(
            " The p-values test {} by permutation{}.",
            evaluation.metric.name,
            if has_rivals { "; the corrected ones allow for the number of models" } else { "" }
        );
    }
    let title = format!("Performance in `{}`", evaluation.name);
    page.table(&[evaluation.name, "performance"], table, &title, &notes);
}

/// Gives the leading model of each of these evaluations a row.
pub fn overview(page: &mut Page, first: &Evaluation, evaluations: &[&Evaluation]) {
    // A column that says the same in every row is left empty, and so is not printed.
    let targets_vary = !evaluations.iter().chain([&first]).map(|own| own.target.name()).all_equal();
    let metrics_vary = !evaluations.iter().map(|own| own.metric.heading).all_equal();
    let score =
        evaluations.first().filter(|_| !metrics_vary).map_or("Score", |own| own.metric.heading);
    let header = ["Evaluation", "Scheme", "Target", "Model", "Metric", "n", score, "p"];
    let mut table = Table::new(5, header);
    for evaluation in evaluations {
        let (leader, metric) = (evaluation.leader(), evaluation.metric);
        let values = [
            count(leader.headline.number("n")),
            metric.print(evaluation.score(leader), evaluation.interval(leader, metric)),
            p_value(evaluation.p_value(leader)),
        ];
        let target = if targets_vary { evaluation.target.name() } else { String::new() };
        let metric = if metrics_vary { metric.heading } else { "" };
        table.row(
            &[evaluation.name, evaluation.scheme_name(), &target, leader.name, metric],
            values,
        );
    }
    let notes = match first.has_primary {
        true => {
            "Each row is the primary model or, where an evaluation lacks it, the best, whose 95% \
                 interval and p-value then allow for the number of models."
        }
        false => {
            "Each row is an evaluation's best model. Its 95% interval and any p-value allow for the \
                  number of models."
        }
    };
    page.table(&["evaluations"], table, "The other evaluations", notes);
}
