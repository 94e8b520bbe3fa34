//! The parts of an evaluation that only a number has: its errors, its calibration and its gaps.

use itertools::Itertools;

use super::answer::Answer;
use crate::chart::colour::{BLUE, GREY};
use crate::chart::plane::{self, Layer, Panel};
use crate::evaluation::Evaluation;
use crate::page::{Page, Table};
use crate::results::{Record, Records, Results};
use crate::target::Target;
use crate::text::{
    SIGNIFICANT, count, estimate, listed, names, p_statement, p_value, range, significant,
};

pub fn of_leader(page: &mut Page, results: &Results, evaluation: &Evaluation) {
    estimates(page, results, evaluation);
    gaps(page, evaluation, &leader_rows(evaluation, &results.gap));
}

/// `leads` tells whether the short report holds [`of_leader`] already.
pub fn in_detail(page: &mut Page, results: &Results, evaluation: &Evaluation, leads: bool) {
    page.subheading("Estimates");
    if !leads {
        page.paragraph(errors(results, evaluation).unwrap_or_default());
        of_leader(page, results, evaluation);
    }
    calibration(page, evaluation, &leader_rows(evaluation, &results.calibration));
}

pub fn leader_rows<'a>(evaluation: &Evaluation, table: &'a Records) -> Vec<Record<'a>> {
    table.matching(&[("evaluation", evaluation.name), ("model", evaluation.leader().name)])
}

/// Says how large the leading model's errors were beside those of the baselines. A model can order
/// people well and still be further off than a guess.
pub fn errors(results: &Results, evaluation: &Evaluation) -> Option<String> {
    let mae = evaluation.target.metric("mae")?;
    let own = evaluation.leader().headline.number(mae.column)?;
    let baselines = evaluation.baselines_of_leader();
    let scores = baselines.iter().filter_map(|(baseline, words)| {
        Some(format!(
            "{} for {words}",
            mae.print(Some(baseline.headline.number(mae.column)?), None)
        ))
    });
    let against = |row: &Record| row.text("other") == "median-only" && row.has("mae_difference");
    let difference = leader_rows(evaluation, &results.comparisons).into_iter().find(against);
    let verdict = match difference.and_then(|row| row.interval("mae_difference")) {
        Some([low, _]) if low > 0.0 => ", so its estimates were further off than a guess",
        Some([_, high]) if high >= 0.0 => ", so its estimates were not clearly nearer than a guess",
        _ => "",
    };
    let scores = listed(scores);
    // The sentence before this one has given the headline's metric already.
    if scores.is_empty() && evaluation.metric.column == mae.column {
        return None;
    }
    let beside = if scores.is_empty() { "" } else { ", against " };
    Some(format!(
        "Its mean absolute error was {}{beside}{scores}{verdict}.",
        mae.print(Some(own), None)
    ))
}

/// Asks whether the groups that were only scored differ in their gap from the people who train.
pub fn gap_answer(results: &Results, evaluation: &Evaluation) -> Option<Answer> {
    let (Target::Number(column), rows) =
        (&evaluation.target, leader_rows(evaluation, &results.gap))
    else {
        return None;
    };
    let (reference, groups) = rows.split_first()?;
    let differences = groups.iter().filter_map(|row| {
        let (value, interval, p) =
            (row.number("difference")?, row.interval("difference")?, row.number("p_bonferroni")?);
        let decimals = decimals(interval);
        let size = estimate(Some(value.abs()), None, decimals);
        let side = if value < 0.0 { "lower" } else { "higher" };
        Some((
            p,
            format!(
                "{size} {side} in `{}` (95% interval {}; {})",
                row.text("group"),
                range(interval, decimals),
                p_statement(p)
            ),
        ))
    });
    let (p_values, differences): (Vec<f64>, Vec<String>) = differences.unzip();
    let least = p_values.into_iter().reduce(f64::min)?;
    let verdict = if least <= SIGNIFICANT { "Yes." } else { "These data do not show it." };
    let confounds = groups.iter().flat_map(|row| row.text("confounds").split_terminator(", "));
    let given = names([*column].into_iter().chain(confounds.unique()));
    Some(Answer {
        question: format!(
            "Does the gap between estimated and true `{column}` differ from that in `{}`?",
            reference.text("group")
        ),
        finding: format!("{verdict} The gap was {}.", listed(differences)),
        context: format!(
            "Groups were compared within sites, given {given}. Nobody was scored by a model that they had trained.{}",
            if groups.len() > 1 { " The p-values allow for the number of groups." } else { "" }
        ),
    })
}

/// Returns the decimals that give an interval's width two significant digits.
fn decimals([low, high]: [f64; 2]) -> usize {
    (1.0 - (high - low).max(1e-6).log10().floor()) as usize
}

fn bounded(row: &Record, column: &str) -> String {
    match row.interval(column) {
        Some(interval) => estimate(row.number(column), Some(interval), decimals(interval)),
        None => significant(row.number(column)),
    }
}

fn estimates(page: &mut Page, results: &Results, evaluation: &Evaluation) {
    let rows = leader_rows(evaluation, &results.curves);
    let points = |curve: &str| {
        let own = rows.iter().filter(|row| row.text("curve") == curve);
        own.filter_map(|row| Some([row.number("x")?, row.number("y")?])).collect_vec()
    };
    let (means, column) = (points("estimate"), evaluation.target.name());
    let Some((first, last)) = means.first().zip(means.last()) else { return };
    let layers = vec![
        Layer::Reference(vec![[first[0]; 2], [last[0]; 2]]),
        Layer::Line(points("estimate-p10"), GREY),
        Layer::Line(points("estimate-p90"), GREY),
        Layer::Line(means.clone(), BLUE),
        Layer::Dots(means.clone(), BLUE),
    ];
    let axes = [format!("Observed {column}"), format!("Estimated {column}")];
    let panel = Panel { title: String::new(), axes, covers: Vec::new(), layers };
    let title = format!("Estimates of `{}` against the observed values", evaluation.leader().name);
    let notes = "The people of all sites are cut into equally large bins by their observed value. The blue line is \
                 their mean estimate, and the grey lines enclose 80% of the estimates. Perfect estimates would lie \
                 on the dashed line.";
    page.figure(&[evaluation.name, "estimates"], plane::draw(&[panel], 0.75, &[]), &title, notes);
}

fn gaps(page: &mut Page, evaluation: &Evaluation, rows: &[Record]) {
    let observed = format!("Mean {}", evaluation.target.name());
    let header = [
        "Group",
        "n",
        &observed,
        "Raw gap",
        "Corrected gap",
        "SD",
        "Difference",
        "p",
        "p, Bonferroni",
    ];
    let mut table = Table::new(1, header);
    for row in rows {
        let numbers = ["observed_mean", "raw_gap", "gap", "gap_sd"]
            .map(|column| significant(row.number(column)));
        let tests = [
            p_value(row.number("p_value")),
            p_value(row.number("p_bonferroni").filter(|_| rows.len() > 2)),
        ];
        let cells =
            [count(row.number("n"))].into_iter().chain(numbers).chain([bounded(row, "difference")]);
        table.row(&[row.text("group")], cells.chain(tests));
    }
    let notes = "The raw gap is the estimate less the observed value, and depends on that value. The corrected gap is \
                 measured from the estimates that training subjects with the same value got out of fold. Differences \
                 are from the first group, which the model was trained on, given site, the observed value and the \
                 confounds, with 95% intervals.";
    page.table(
        &[evaluation.name, "gap"],
        table,
        &format!("The gap of `{}` by group", evaluation.leader().name),
        notes,
    );
}

fn calibration(page: &mut Page, evaluation: &Evaluation, rows: &[Record]) {
    // A transfer has a row for each pair of sites, and the table would be too long for those.
    let is_pair = |row: &Record| {
        rows.iter().filter(|other| other.text("test") == row.text("test")).count() > 1
    };
    let mut table =
        Table::new(1, ["Test site", "n", "Observed mean", "Observed SD", "Bias", "Slope"]);
    for row in rows.iter().filter(|row| !is_pair(row)) {
        let observed =
            ["observed_mean", "observed_sd"].map(|column| significant(row.number(column)));
        let cells = [count(row.number("n"))].into_iter().chain(observed);
        table.row(&[row.text("test")], cells.chain([bounded(row, "bias"), bounded(row, "slope")]));
    }
    let notes = "The bias is the mean of the estimate less the observed value, and should be 0. The slope is that of \
                 the observed value on the estimate within sites, and should be 1. Intervals are 95%.";
    page.table(
        &[evaluation.name, "calibration"],
        table,
        &format!("Calibration of `{}`", evaluation.leader().name),
        notes,
    );
}
