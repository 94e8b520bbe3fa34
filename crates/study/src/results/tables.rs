//! This module writes the tab-separated tables.

use itertools::Itertools;
use orchestrator_learn::metrics::Metric;
use orchestrator_learn::objective::Estimate;
use orchestrator_learn::target::highest;
use orchestrator_tables::{Writer, file_name};
use orchestrator_workflow::cohort::{Cohort, Subject};
use orchestrator_workflow::data::TargetBlock;

use super::statistics::Cells;
use crate::results::outcome::{Outcome, Role};

/// The tables have a column for each of these scores, which is `n/a` for a target that lacks it.
const SUMMARY: [Metric; 4] =
    [Metric::BalancedAccuracy, Metric::Sensitivity, Metric::Specificity, Metric::Auc];
const POOLED_AND_NULL: [Metric; 2] = [Metric::BalancedAccuracy, Metric::Auc];
/// The scores of a number stand in the last columns.
const OF_NUMBER: [Metric; 4] = [Metric::Mae, Metric::Rmse, Metric::R, Metric::R2];

pub fn all(outcomes: &[Outcome], cohort: &Cohort) -> Vec<(String, Vec<u8>)> {
    let models = || outcomes.iter().filter(|outcome| !outcome.is_baseline());
    let named = [
        ("summary.tsv", summary(outcomes, false)),
        ("baselines.tsv", summary(outcomes, true)),
        ("predictions.tsv", predictions(outcomes, cohort)),
        ("choices.tsv", choices(outcomes)),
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
    let by_class =
        class_probabilities(outcomes, cohort).map(|bytes| ("class_probabilities.tsv", bytes));
    named
        .into_iter()
        .chain(by_class)
        .map(|(name, bytes)| (name.to_owned(), bytes))
        .chain(matrices)
        .collect()
}

fn header(names: &str) -> Writer {
    Writer::new(names.split(' '))
}

fn summary(outcomes: &[Outcome], baselines: bool) -> Vec<u8> {
    let scores = SUMMARY.map(Metric::column).join(" ");
    let pooled = POOLED_AND_NULL.map(|metric| format!("pooled_{}", metric.column())).join(" ");
    let shared = format!("evaluation model train test n {scores} p_value {pooled} new_site");
    let own = if baselines { " beside covariates" } else { "" };
    let of_number = OF_NUMBER.map(Metric::column).join(" ");
    let mut table = header(&format!("{shared}{own} {of_number} pooled_r pooled_r2"));
    let listed = |names: &[String]| (!names.is_empty()).then(|| names.join(", "));
    for outcome in outcomes.iter().filter(|outcome| outcome.is_baseline() == baselines) {
        for cell in &outcome.cells {
            table
                .cell(&outcome.evaluation)
                .cell(&outcome.model)
                .cell(&cell.train)
                .cell(&cell.test)
                .cell(cell.size.total());
            table
                .numbers(SUMMARY.map(|metric| cell.observed.get(metric)))
                .cell(cell.p_value(outcome.metric));
            table
                .numbers(POOLED_AND_NULL.map(|metric| cell.pooled.get(metric)))
                .cell(outcome.new_site);
            if baselines {
                table.cell(listed(&outcome.beside)).cell(listed(&outcome.covariates));
            }
            table.numbers(OF_NUMBER.map(|metric| cell.observed.get(metric)));
            table.numbers([Metric::R, Metric::R2].map(|metric| cell.pooled.get(metric)));
            table.end_row();
        }
    }
    table.finish()
}

pub fn predictions(outcomes: &[Outcome], cohort: &Cohort) -> Vec<u8> {
    let mut table = header(
        "evaluation model train repeat fold site id group role label decision probability predicted \
         observed estimate gap",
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
                .cell(role);
            match &outcome.predicted {
                None => {
                    table.cell(row.label()).cell(row.decision()).cell(row.probability());
                    table.cell(row.decision().map(|decision| decision > 0.0)).numbers([None; 3])
                }
                Some(block) => {
                    estimated(table.numbers([None; 4]), block, subject, row.estimate.as_ref())
                }
            }
            .end_row();
        }
    }
    table.finish()
}

/// Writes the cells `observed`, `estimate` and `gap`.
pub fn estimated<'a>(
    row: &'a mut Writer,
    block: &TargetBlock,
    subject: &Subject,
    estimate: Option<&Estimate>,
) -> &'a mut Writer {
    let (observed, values) = (block.observed(subject), estimate.map(Estimate::values));
    let Some(classes) = &block.classes else {
        let gap = estimate.zip(observed).and_then(|(estimate, observed)| estimate.gap(observed));
        return row.numbers([observed, values.map(|values| values[0]), gap]);
    };
    // A subject outside the classes keeps the table's own word for their group.
    let own = || subject.cell(&block.column).map(|cell| cell.text());
    row.cell(observed.map(|class| classes[class as usize].0.clone()).or_else(own));
    row.cell(values.map(|values| &classes[highest(values)].0)).numbers([None])
}

/// Returns the decision value and the probability of each class for every prediction, if any
/// evaluation has several classes.
fn class_probabilities(outcomes: &[Outcome], cohort: &Cohort) -> Option<Vec<u8>> {
    let mut table = None;
    for outcome in outcomes.iter().filter(|outcome| !outcome.is_baseline()) {
        let Some(block) = &outcome.predicted else { continue };
        for row in &outcome.predictions {
            let Some(Estimate::Classes { decisions, probabilities }) = &row.estimate else {
                continue;
            };
            let Subject { site, id, .. } = &cohort.subjects[row.subject];
            let table = table.get_or_insert_with(|| {
                header("evaluation model train repeat fold site id class decision probability")
            });
            for (class, name) in block.class_names().iter().enumerate() {
                table.cell(&outcome.evaluation).cell(&outcome.model).cell(&row.train);
                let probability = probabilities.as_ref().map(|all| all[class]);
                table.row(&[
                    &row.repeat,
                    &row.fold,
                    site,
                    id,
                    &name.0,
                    &decisions[class],
                    &probability,
                ]);
            }
        }
    }
    table.map(Writer::finish)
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

/// Returns `null.tsv` in pieces of whole rows of `summary.tsv`, since it can take hundreds of
/// megabytes. There is at least one piece.
pub fn null(outcomes: &[Outcome]) -> impl Iterator<Item = Vec<u8>> {
    const PIECE_BYTES: usize = 8 << 20;
    let scores = null_metrics().map(Metric::column).join(" ");
    let mut unfinished = Some(header(&format!("evaluation model train test permutation {scores}")));
    let models = outcomes.iter().filter(|outcome| !outcome.is_baseline());
    let cells = models.flat_map(|outcome| outcome.cells.iter().map(move |cell| (outcome, cell)));
    let mut cells = cells.collect_vec().into_iter();
    std::iter::from_fn(move || {
        let table = unfinished.as_mut()?;
        for (outcome, cell) in cells.by_ref() {
            for (number, scores) in (1usize..).zip(cell.null.iter()) {
                table.cell(&outcome.evaluation).cell(&outcome.model);
                table.cell(&cell.train).cell(&cell.test).cell(number);
                table.numbers(null_metrics().map(|metric| scores.get(metric))).end_row();
            }
            if let Some(piece) = table.take_piece(PIECE_BYTES) {
                return Some(piece);
            }
        }
        unfinished.take().map(Writer::finish)
    })
}

fn null_metrics() -> impl Iterator<Item = Metric> {
    POOLED_AND_NULL.into_iter().chain(OF_NUMBER)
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

#[test]
fn the_pieces_of_a_long_null_table_hold_one_header_and_every_row() {
    use orchestrator_learn::metrics::{Scores, SiteWeights};

    let mut cell =
        super::outcome::SummaryRow::over("", "", &[], Default::default(), SiteWeights::Size);
    cell.null = vec![Scores::from_fn(|_| Some(0.5)); 1000].into();
    let outcome = Outcome { model: "m".repeat(1000), cells: vec![cell; 12], ..Outcome::default() };
    let pieces = null(&[outcome]).collect_vec();
    assert_eq!(pieces.len(), 2);
    let text = String::from_utf8(pieces.concat()).unwrap();
    assert_eq!((text.lines().count(), text.matches("permutation").count()), (12_001, 1));
    assert_eq!(null(&[]).count(), 1);
}
