//! Scores site by site: models against sites, forest plots and transfer matrices.

use std::collections::HashMap;

use itertools::Itertools;

use crate::chart::colour::BLUE;
use crate::chart::heat::Heat;
use crate::chart::rows::{Mark, Panel, Rows};
use crate::evaluation::{Evaluation, Model, Scheme};
use crate::page::{Page, Table};
use crate::text::{capitalised, count, p_value};

/// A longer table of models and sites shows only the best model.
const MOST_TABLE_ROWS: usize = 24;

/// Shows the leading model at each site, for the short report.
pub fn of_leader<'a>(page: &mut Page, evaluation: &'a Evaluation<'a>) {
    let tests = evaluation.tests();
    match evaluation.scheme {
        _ if tests.len() < 2 => {}
        Scheme::Transfer => transfer(page, evaluation, &tests, vec![evaluation.leader()]),
        _ => forest(page, evaluation, &tests),
    }
}

pub fn write<'a>(page: &mut Page, evaluation: &'a Evaluation<'a>) {
    let tests = evaluation.tests();
    if tests.len() < 2 {
        return;
    }
    models_by_sites(page, evaluation, &tests);
    if evaluation.scheme == Scheme::Transfer {
        return transfer(page, evaluation, &tests, evaluation.featured());
    }
    table(page, evaluation, tests.len());
}

/// Returns a sentence for a caption, where named sets may stand among the sites.
fn over_sites(evaluation: &Evaluation) -> &'static str {
    if evaluation.scheme == Scheme::Holdout {
        " The mean is over sites, not over sets of them."
    } else {
        ""
    }
}

fn models_by_sites(page: &mut Page, evaluation: &Evaluation, tests: &[&str]) {
    if evaluation.models.len() < 2 {
        return;
    }
    let models: Vec<_> = evaluation.ranked().into_iter().take(60).collect();
    let row = |model: &&Model| {
        let scores = evaluation.by_test(model);
        let sites = tests.iter().map(|test| scores.get(test).copied());
        sites.chain([model.headline.number(evaluation.metric.column)]).collect::<Vec<_>>()
    };
    let quantity = capitalised(evaluation.metric.name);
    let chart = Heat {
        rows: models.iter().map(|model| model.name).collect(),
        columns: tests.iter().copied().chain(["Mean"]).collect(),
        axes: ["", ""],
        panels: vec![("", models.iter().flat_map(row).collect())],
        quantity: &quantity,
        chance: evaluation.reference().unwrap_or_default(),
    };
    let averaged = "Each cell is the mean of the models trained at the other sites. ";
    let notes = format!(
        "{}White is {}; a dash marks an undefined score.{}{}",
        if evaluation.scheme == Scheme::Transfer { averaged } else { "" },
        if evaluation.metric.chance.is_some() { "chance" } else { "the baseline" },
        over_sites(evaluation),
        evaluation.selection(models.len())
    );
    let title = format!("{quantity} by model and test site");
    page.figure(&[evaluation.name, "sites"], chart.draw(), &title, &notes);
}

fn forest(page: &mut Page, evaluation: &Evaluation, tests: &[&str]) {
    let (metric, model) = (evaluation.metric, evaluation.leader());
    let mut chart = Rows { reference: evaluation.reference(), ..Rows::default() };
    let mut marks = Vec::new();
    for cell in tests.iter().filter_map(|test| model.cells.iter().find(|cell| cell.test() == *test))
    {
        let (score, interval) = (cell.number(metric.column), cell.interval(metric.column));
        if cell.number("n") == Some(0.0) {
            continue;
        }
        marks
            .extend(score.map(|score| (chart.labels.len(), Mark::Estimate(score, interval, BLUE))));
        chart.labels.push(format!("{} (n = {})", cell.test(), count(cell.number("n"))));
        chart.notes.push(metric.print(score, interval));
    }
    if let Some((score, interval)) = evaluation.score(model).zip(evaluation.interval(model, metric))
    {
        marks.push((chart.labels.len(), Mark::Summary(score, interval)));
        chart.labels.push("Mean".to_owned());
    }
    let mut notes = format!("Lines and the diamond span 95% intervals.{}", over_sites(evaluation));
    let is_unseen = evaluation.scheme == Scheme::LeaveOneSiteOut && tests.len() > 2;
    if let Some(interval) = model.headline.interval("new_site").filter(|_| is_unseen) {
        marks.push((chart.labels.len(), Mark::Range(interval)));
        chart.labels.push("A further site".to_owned());
        notes += " The grey bar is where the true score of one further site would lie (95%).";
    }
    chart.panels.push(Panel { title: String::new(), axis: capitalised(metric.name), marks });
    let title = format!("The model `{}` at each test site", model.name);
    page.figure(&[evaluation.name, "forest"], chart.draw(), &title, &notes);
}

fn table(page: &mut Page, evaluation: &Evaluation, tests: usize) {
    let mut models = evaluation.featured();
    if models.len() * tests > MOST_TABLE_ROWS {
        models = vec![evaluation.leader()];
    }
    let metrics = evaluation.target.metrics();
    let headings = metrics.iter().map(|metric| metric.heading);
    let mut table =
        Table::new(2, ["Model", "Test site", "n"].into_iter().chain(headings).chain(["p"]));
    for model in &models {
        for cell in &model.cells {
            let scores = metrics.iter().map(|metric| {
                let interval = metric.has_interval.then(|| cell.interval(metric.column)).flatten();
                metric.print(cell.number(metric.column), interval)
            });
            let values = [count(cell.number("n"))].into_iter().chain(scores);
            table.row(&[model.name, cell.test()], values.chain([p_value(cell.number("p_value"))]));
        }
    }
    let notes = format!("Intervals are 95%.{}", evaluation.selection(models.len()));
    page.table(&[evaluation.name, "sites"], table, "Performance by test site", &notes);
}

fn transfer<'a>(
    page: &mut Page,
    evaluation: &'a Evaluation<'a>,
    tests: &[&str],
    mut models: Vec<&'a Model<'a>>,
) {
    if tests.len() > 12 && models.len() > 2 {
        models = evaluation.ranked().into_iter().take(2).collect();
    }
    let cells = models.iter().flat_map(|model| &model.cells);
    let trains: Vec<&str> = cells.map(|cell| cell.summary.text("train")).unique().collect();
    let matrix = |model: &Model| {
        let scores: HashMap<_, _> = (model.cells.iter())
            .map(|cell| {
                ((cell.summary.text("train"), cell.test()), cell.number(evaluation.metric.column))
            })
            .collect();
        let pairs = trains.iter().copied().cartesian_product(tests.iter().copied());
        pairs.map(|pair| scores.get(&pair).copied().flatten()).collect()
    };
    let quantity = capitalised(evaluation.metric.name);
    let chart = Heat {
        rows: trains.clone(),
        columns: tests.to_vec(),
        axes: ["Trained at", "Tested at"],
        panels: models.iter().map(|model| (model.name, matrix(model))).collect(),
        quantity: &quantity,
        chance: evaluation.reference().unwrap_or_default(),
    };
    let notes = format!(
        "The diagonal is cross-validated within the site, and is no part of the mean.{}",
        evaluation.selection(models.len())
    );
    page.figure(&[evaluation.name, "transfer"], chart.draw(), "Transfer between sites", &notes);
}
