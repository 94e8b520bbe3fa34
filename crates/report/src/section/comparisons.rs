//! Models against each other: leaderboards, paired differences, ablation and agreement.

use std::collections::HashMap;

use itertools::Itertools;

use crate::chart::colour::BLUE;
use crate::chart::heat::Heat;
use crate::chart::rows::{Mark, Panel, Rows};
use crate::evaluation::Evaluation;
use crate::page::{Page, Table};
use crate::results::Record;
use crate::results::Results;
use crate::text::{capitalised, count, estimate, fixed, p_value, percent, signed_estimate};

const DIFFERENCE: [&str; 4] = ["Shared n", "Difference", "p", "p, Bonferroni"];

pub fn write(page: &mut Page, results: &Results, evaluation: &Evaluation) {
    let own = [("evaluation", evaluation.name)];
    let ranks = results.leaderboard.matching(&own);
    for campaign in ranks.chunk_by(|a, b| a.text("campaign") == b.text("campaign")) {
        leaderboard(page, evaluation, campaign);
    }
    against_the_leader(page, evaluation, &results.comparisons.matching(&own));
    ablation(page, evaluation, &results.ablation.matching(&own));
    agreement(page, evaluation, &results.agreement.matching(&own));
}

/// Returns a row's difference and its interval, times `sign`.
fn difference(row: &Record, sign: f64) -> (Option<f64>, Option<[f64; 2]>) {
    let ordered = |[a, b]: [f64; 2]| [(sign * a).min(sign * b), (sign * a).max(sign * b)];
    (row.number("difference").map(|value| sign * value), row.interval("difference").map(ordered))
}

/// Returns the cells that stand under [`DIFFERENCE`].
fn difference_cells(row: &Record, sign: f64) -> [String; 4] {
    let (value, interval) = difference(row, sign);
    [
        count(row.number("shared")),
        signed_estimate(value, interval),
        p_value(row.number("p_value")),
        p_value(row.number("p_bonferroni")),
    ]
}

fn leaderboard(page: &mut Page, evaluation: &Evaluation, rows: &[Record]) {
    let campaign = rows[0].text("campaign");
    let metric = capitalised(evaluation.metric.name);
    let mut table = Table::new(1, ["Model", "Rank", &metric].into_iter().chain(DIFFERENCE));
    for row in rows {
        let rank = row.text("rank");
        let name = if rank.is_empty() { "Chosen in the inner loop" } else { row.text("model") };
        // The leading model has the same interval wherever it stands.
        let leader = Some(evaluation.leader()).filter(|leader| leader.name == row.text("model"));
        let interval = leader.and_then(|leader| evaluation.interval(leader, evaluation.metric));
        let score = estimate(row.number("score"), interval.or(row.interval("score")), 3);
        let difference = if rank == "1" { Default::default() } else { difference_cells(row, 1.0) };
        table.row(&[name], [rank.to_owned(), score].into_iter().chain(difference));
    }
    let notes = "Differences are from the first, on the people whom both were tested on, with 95% \
                 intervals. The first score is optimistic, as the best of many; choosing in the inner \
                 loop shows what the campaign as a whole can be expected to give.";
    let title = format!("Leaderboard of `{campaign}`");
    page.table(&[evaluation.name, "leaderboard", campaign], table, &title, notes);
}

fn against_the_leader(page: &mut Page, evaluation: &Evaluation, rows: &[Record]) {
    let leader = evaluation.leader().name;
    let pairs = by_pair(rows);
    let mut table = Table::new(1, ["Compared with"].into_iter().chain(DIFFERENCE));
    for rival in evaluation.featured().into_iter().chain(&evaluation.baselines) {
        let forwards = pairs.get(&(leader, rival.name)).map(|row| (row, 1.0));
        if let Some((row, sign)) =
            forwards.or(pairs.get(&(rival.name, leader)).map(|row| (row, -1.0)))
        {
            table.row(&[rival.name], difference_cells(row, sign));
        }
    }
    let notes = format!(
        "The {} of `{leader}` minus the other's, paired by person, with 95% intervals.{}",
        evaluation.metric.name,
        evaluation.selection(evaluation.featured().len())
    );
    page.table(
        &[evaluation.name, "comparisons"],
        table,
        &format!("`{leader}` against the others"),
        &notes,
    );
}

fn by_pair<'a>(rows: &[Record<'a>]) -> HashMap<(&'a str, &'a str), Record<'a>> {
    rows.iter().map(|&row| ((row.text("model"), row.text("other")), row)).collect()
}

fn ablation(page: &mut Page, evaluation: &Evaluation, rows: &[Record]) {
    let mut chart = Rows { reference: Some(0.0), ..Rows::default() };
    let mut marks = Vec::new();
    for (index, row) in rows.iter().enumerate() {
        let (value, interval) = difference(row, 1.0);
        marks.extend(value.map(|value| (index, Mark::Estimate(value, interval, BLUE))));
        chart.labels.push(format!("{} without {}", row.text("model"), row.text("dropped")));
        let [whole, without] =
            ["score", "score_without"].map(|column| fixed(row.number(column), 2));
        chart.notes.push(format!("{whole} → {without}"));
    }
    let axis = format!("Change in {}", evaluation.metric.name);
    chart.panels.push(Panel { title: String::new(), axis, marks });
    let notes = "Each fusion was evaluated again without one member. Lines are 95% intervals of the \
                 paired difference.";
    page.figure(&[evaluation.name, "ablation"], chart.draw(), "What each member adds", notes);
}

fn agreement(page: &mut Page, evaluation: &Evaluation, rows: &[Record]) {
    if let [pair] = rows {
        return page.paragraph(format!(
            "The predictions of `{}` and `{}` agree for {} of the people whom both tested (Cohen's κ {}).",
            pair.text("model"),
            pair.text("other"),
            percent(pair.number("agreement")),
            fixed(pair.number("kappa"), 2)
        ));
    }
    let pairs = by_pair(rows);
    let compared: Vec<&str> =
        rows.iter().flat_map(|row| [row.text("model"), row.text("other")]).unique().collect();
    let ranked = evaluation.ranked().into_iter().map(|model| model.name);
    let best: Vec<&str> = ranked.filter(|name| compared.contains(name)).take(12).collect();
    let models: Vec<&str> = compared.iter().copied().filter(|name| best.contains(name)).collect();

    let kappa = |(a, b)| pairs.get(&(b, a)).or(pairs.get(&(a, b)))?.number("kappa");
    let cells = models.iter().copied().cartesian_product(models.iter().copied());
    let chart = Heat {
        rows: models.clone(),
        columns: models.clone(),
        axes: ["", ""],
        panels: vec![("", cells.map(kappa).collect())],
        quantity: "Cohen's κ",
        chance: 0.0,
    };
    let notes = format!(
        "On the people whom both tested. Models that agree little can gain most from fusion.{}",
        if models.len() < compared.len() {
            evaluation.selection(models.len())
        } else {
            String::new()
        }
    );
    page.figure(
        &[evaluation.name, "agreement"],
        chart.draw(),
        "Agreement between predictions",
        &notes,
    );
}
