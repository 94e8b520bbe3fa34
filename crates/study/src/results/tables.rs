//! The tab-separated tables.

use itertools::Itertools;
use orchestrator_tables::{Writer, file_name};
use orchestrator_workflow::cohort::Cohort;

use crate::results::outcome::{Outcome, Role};

pub fn all(outcomes: &[Outcome], cohort: &Cohort) -> Vec<(String, Vec<u8>)> {
    let models = || outcomes.iter().filter(|outcome| !outcome.is_baseline());
    let named = [
        ("summary.tsv", summary(outcomes, false)),
        ("baselines.tsv", summary(outcomes, true)),
        ("predictions.tsv", predictions(outcomes, cohort)),
        ("choices.tsv", choices(outcomes)),
        ("null.tsv", null(models())),
    ];
    let matrices = models().filter(|outcome| outcome.transfer).map(|outcome| {
        (
            format!(
                "transfer/{}.{}.tsv",
                file_name(&outcome.evaluation),
                file_name(&outcome.model)
            ),
            transfer(outcome),
        )
    });
    named.into_iter().map(|(name, bytes)| (name.to_owned(), bytes)).chain(matrices).collect()
}

fn header(names: &str) -> Writer {
    Writer::new(names.split(' '))
}

fn summary(outcomes: &[Outcome], baselines: bool) -> Vec<u8> {
    let shared = "evaluation model train test n balanced_accuracy sensitivity specificity auc p_value pooled_balanced_accuracy pooled_auc new_site";
    let mut table = header(&[shared, if baselines { " beside covariates" } else { "" }].concat());
    let listed = |names: &[String]| (!names.is_empty()).then(|| names.join(", "));
    for outcome in outcomes.iter().filter(|outcome| outcome.is_baseline() == baselines) {
        for cell in &outcome.cells {
            let scores = &cell.observed;
            table
                .cell(&outcome.evaluation)
                .cell(&outcome.model)
                .cell(&cell.train)
                .cell(&cell.test)
                .cell(cell.n);
            table
                .cell(scores.balanced_accuracy)
                .cell(scores.sensitivity)
                .cell(scores.specificity)
                .cell(scores.auc);
            table
                .cell(cell.p_value(outcome.metric))
                .cell(scores.pooled_balanced_accuracy)
                .cell(scores.pooled_auc)
                .cell(outcome.new_site);
            if baselines {
                table.cell(listed(&outcome.beside)).cell(listed(&outcome.covariates));
            }
            table.end_row();
        }
    }
    table.finish()
}

pub fn predictions(outcomes: &[Outcome], cohort: &Cohort) -> Vec<u8> {
    let mut table = header(
        "evaluation model train repeat fold site id group role label decision probability predicted",
    );
    for outcome in outcomes.iter().filter(|outcome| !outcome.is_baseline()) {
        for row in &outcome.predictions {
            let subject = &cohort.subjects[row.subject];
            let role = match row.role {
                Role::Test => "test",
                Role::Scored => "scored",
                Role::Calibration => "calibration",
            };
            table
                .cell(&outcome.evaluation)
                .cell(&outcome.model)
                .cell(&row.train)
                .cell(row.repeat)
                .cell(row.fold);
            table
                .cell(&subject.site)
                .cell(&subject.id)
                .cell(subject.group_in(&outcome.contrast))
                .cell(role)
                .cell(row.label);
            table
                .cell(row.decision)
                .cell(row.probability)
                .cell(row.decision.map(|decision| decision > 0.0))
                .end_row();
        }
    }
    table.finish()
}

fn choices(outcomes: &[Outcome]) -> Vec<u8> {
    let mut table = header("evaluation model train repeat fold parameter value");
    for outcome in outcomes.iter().filter(|outcome| !outcome.is_baseline()) {
        for row in &outcome.choices {
            table
                .cell(&outcome.evaluation)
                .cell(&outcome.model)
                .cell(&row.train)
                .cell(row.repeat)
                .cell(row.fold)
                .cell(&row.parameter);
            match row.value.parse::<f64>() {
                Ok(number) => table.cell(number).end_row(),
                Err(_) => table.cell(&row.value).end_row(),
            }
        }
    }
    table.finish()
}

fn null<'a>(outcomes: impl Iterator<Item = &'a Outcome>) -> Vec<u8> {
    let mut table = header("evaluation model train test permutation balanced_accuracy auc");
    for outcome in outcomes {
        for cell in &outcome.cells {
            for (number, scores) in (1usize..).zip(&cell.null) {
                table
                    .cell(&outcome.evaluation)
                    .cell(&outcome.model)
                    .cell(&cell.train)
                    .cell(&cell.test);
                table.cell(number).cell(scores.balanced_accuracy).cell(scores.auc).end_row();
            }
        }
    }
    table.finish()
}

fn transfer(outcome: &Outcome) -> Vec<u8> {
    let pairs = &outcome.cells[..outcome.cells.len() - 1];
    let sites = pairs.iter().map(|cell| cell.test.as_str()).sorted().dedup().collect_vec();
    let mut table = Writer::new(["train"].iter().chain(&sites).copied());
    for row in pairs.chunk_by(|a, b| a.train == b.train) {
        table.cell(&row[0].train);
        for site in &sites {
            table.cell(
                row.iter()
                    .find(|cell| cell.test == *site)
                    .and_then(|cell| cell.observed.get(outcome.metric)),
            );
        }
        table.end_row();
    }
    table.finish()
}
