//! Scores site by site: models against sites, forest plots and transfer matrices.

use std::collections::HashMap;

use itertools::Itertools;

use crate::chart::colour::BLUE;
use crate::chart::heat::Heat;
use crate::chart::rows::{Mark, Panel, Rows};
use crate::evaluation::{Evaluation, Model, Scheme, Score};
use crate::page::{Page, Table};
use crate::text::{capitalised, count, estimate, fixed, p_value};

/// A longer table of models and sites shows only the best model.
const MOST_TABLE_ROWS: usize = 50;

pub fn write(page: &mut Page, evaluation: &Evaluation) {
    let tests = evaluation.tests();
    if tests.len() < 2 {
        return;
    }
    models_by_sites(page, evaluation, &tests);
    if evaluation.scheme == Scheme::Transfer {
        return transfer(page, evaluation, &tests);
    }
    forest(page, evaluation, &tests);
    table(page, evaluation, tests.len());
}

/// For a caption, where named sets may stand among the sites.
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
        sites.chain([model.headline.number(evaluation.metric)]).collect::<Vec<_>>()
    };
    let quantity = capitalised(evaluation.metric_name());
    let chart = Heat {
        rows: models.iter().map(|model| model.name).collect(),
        columns: tests.iter().copied().chain(["Mean"]).collect(),
        axes: ["", ""],
        panels: vec![("", models.iter().flat_map(row).collect())],
        quantity: &quantity,
        chance: 0.5,
    };
    let averaged = "Each cell is the mean of the models trained at the other sites. ";
    let notes = format!(
        "{}White is chance; a dash marks an undefined score.{}{}",
        if evaluation.scheme == Scheme::Transfer { averaged } else { "" },
        over_sites(evaluation),
        evaluation.selection(models.len())
    );
    let title = format!("{quantity} by model and test site");
    page.figure(&[evaluation.name, "sites"], chart.draw(), &title, &notes);
}

fn forest(page: &mut Page, evaluation: &Evaluation, tests: &[&str]) {
    let metric = evaluation.metric;
    let mut models = evaluation.featured();
    if tests.len() > 15 {
        models = evaluation.ranked().into_iter().take(3).collect();
    }
    let is_unseen = evaluation.scheme == Scheme::LeaveOneSiteOut && tests.len() > 2;
    let panel = |model: &&Model| {
        let site = |cell: &Score| {
            let row = tests.iter().position(|test| *test == cell.test())?;
            Some((row, Mark::Estimate(cell.number(metric)?, cell.interval(metric), BLUE)))
        };
        let mut marks: Vec<_> = model.cells.iter().filter_map(site).collect();
        let mean = model.headline.number(metric).zip(evaluation.interval(model, metric));
        marks.extend(mean.map(|(score, interval)| (tests.len(), Mark::Summary(score, interval))));
        let further = model.headline.interval("new_site").filter(|_| is_unseen);
        marks.extend(further.map(|interval| (tests.len() + 1, Mark::Range(interval))));
        Panel { title: model.name.to_owned(), axis: capitalised(evaluation.metric_name()), marks }
    };
    let labels = tests.iter().copied().chain(["Mean"]).chain(is_unseen.then_some("A further site"));
    let chart = Rows {
        labels: labels.map(str::to_owned).collect(),
        panels: models.iter().map(panel).collect(),
        reference: Some(0.5),
        ..Rows::default()
    };
    let further = " The grey bar is where the true score of one further site would lie (95%).";
    let notes = format!(
        "Lines and diamonds span 95% intervals.{}{}{}",
        over_sites(evaluation),
        if is_unseen { further } else { "" },
        evaluation.selection(models.len())
    );
    page.figure(
        &[evaluation.name, "forest"],
        chart.draw(),
        "Each test site, and their mean",
        &notes,
    );
}

fn table(page: &mut Page, evaluation: &Evaluation, tests: usize) {
    let mut models = evaluation.featured();
    if models.len() * tests > MOST_TABLE_ROWS {
        models = vec![evaluation.leader()];
    }
    let header = ["Model", "Test site", "n", "Balanced accuracy", "Sens.", "Spec.", "AUC", "p"];
    let mut table = Table::new(2, header);
    for model in &models {
        for cell in &model.cells {
            let bounded = |column| estimate(cell.number(column), cell.interval(column), 2);
            let values = [
                count(cell.number("n")),
                bounded("balanced_accuracy"),
                fixed(cell.number("sensitivity"), 2),
                fixed(cell.number("specificity"), 2),
                bounded("auc"),
                p_value(cell.number("p_value")),
            ];
            table.row(&[model.name, cell.test()], values);
        }
    }
    let notes = format!("With 95% intervals.{}", evaluation.selection(models.len()));
    page.table(&[evaluation.name, "sites"], table, "Performance by test site", &notes);
}

fn transfer(page: &mut Page, evaluation: &Evaluation, tests: &[&str]) {
    let models = match tests.len() {
        ..=12 => evaluation.featured(),
        _ => evaluation.ranked().into_iter().take(2).collect(),
    };
    let cells = models.iter().flat_map(|model| &model.cells);
    let trains: Vec<&str> = cells.map(|cell| cell.summary.text("train")).unique().collect();
    let matrix = |model: &Model| {
        let scores: HashMap<_, _> = (model.cells.iter())
            .map(|cell| ((cell.summary.text("train"), cell.test()), cell.number(evaluation.metric)))
            .collect();
        let pairs = trains.iter().copied().cartesian_product(tests.iter().copied());
        pairs.map(|pair| scores.get(&pair).copied().flatten()).collect()
    };
    let quantity = capitalised(evaluation.metric_name());
    let chart = Heat {
        rows: trains.clone(),
        columns: tests.to_vec(),
        axes: ["Trained at", "Tested at"],
        panels: models.iter().map(|model| (model.name, matrix(model))).collect(),
        quantity: &quantity,
        chance: 0.5,
    };
    let notes = format!(
        "The diagonal is cross-validated within the site, and is no part of the mean.{}",
        evaluation.selection(models.len())
    );
    page.figure(&[evaluation.name, "transfer"], chart.draw(), "Transfer between sites", &notes);
}
