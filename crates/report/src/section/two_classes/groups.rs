//! Decision values by diagnostic group.

use itertools::Itertools;

use crate::chart::colour::{BLUE, GREY, VERMILION};
use crate::chart::rows::{Mark, Panel, Rows};
use crate::evaluation::{Evaluation, Scheme};
use crate::page::{Page, Table};
use crate::results::Record;
use crate::results::Results;
use crate::text::{count, fixed, p_value, percent, significant};

pub fn write(page: &mut Page, results: &Results, evaluation: &Evaluation) {
    let rows = evaluation.featured_rows(&results.groups);
    let everyone: Vec<_> = rows.iter().copied().filter(|row| row.text("test") == "all").collect();
    let groups: Vec<&str> = everyone.iter().map(|row| row.text("group")).unique().collect();
    figure(page, evaluation, &everyone, &groups);
    // Between cases and controls alone, these tables would repeat the headline.
    if groups.len() > 2 || evaluation.scheme == Scheme::Holdout {
        let leader = evaluation.leader().name;
        let own = [("evaluation", evaluation.name), ("model", leader)];
        rates(page, evaluation, leader, &results.groups.matching(&own));
        tests(page, evaluation, leader, &results.group_tests.matching(&own));
    }
}

fn figure(page: &mut Page, evaluation: &Evaluation, rows: &[Record], groups: &[&str]) {
    let mark = |row: &Record| {
        let colour = match row.text("group") {
            "controls" => BLUE,
            "cases" => VERMILION,
            _ => GREY,
        };
        let quantiles =
            ["p5", "p25", "median", "p75", "p95"].iter().map(|column| row.number(column));
        let place = groups.iter().position(|group| *group == row.text("group"))?;
        Some((place, Mark::Spread(quantiles.flatten().collect_array()?, colour)))
    };
    let panel = |rows: &[Record]| Panel {
        title: rows[0].text("model").to_owned(),
        axis: "Decision value".to_owned(),
        marks: rows.iter().filter_map(mark).collect(),
    };
    let chart = Rows {
        labels: groups.iter().map(|group| evaluation.target.group(group).to_owned()).collect(),
        panels: rows.chunk_by(|a, b| a.text("model") == b.text("model")).map(panel).collect(),
        free: true,
        reference: Some(0.0),
        ..Rows::default()
    };
    let notes = format!(
        "Boxes span the quartiles and whiskers the 5th to 95th percentile, of one value for each \
         person from models that were not trained on them. A value above 0 predicts {}.{}",
        evaluation.target.group("cases"),
        evaluation.selection(chart.panels.len())
    );
    page.figure(&[evaluation.name, "groups"], chart.draw(), "Decision values by group", &notes);
}

fn rates(page: &mut Page, evaluation: &Evaluation, model: &str, rows: &[Record]) {
    let header =
        ["Test", "Group", "n", "Called a case", "Adjusted residual", "Decision value (SD)"];
    let mut table = Table::new(2, header);
    for row in rows {
        let values = [
            count(row.number("n")),
            format!(
                "{} ({})",
                count(row.number("called_case")),
                percent(row.number("share_called_case"))
            ),
            fixed(row.number("adjusted_residual"), 2),
            format!("{} ({})", significant(row.number("mean")), significant(row.number("sd"))),
        ];
        table.row(&[row.text("test"), evaluation.target.group(row.text("group"))], values);
    }
    let notes = "A residual beyond ±1.96 (±2.77 under cross-validation) marks a group that is called a \
                 case more, or less, often than others at the same sites.";
    page.table(
        &[evaluation.name, "groups"],
        table,
        &format!("How `{model}` classifies each group"),
        notes,
    );
}

fn tests(page: &mut Page, evaluation: &Evaluation, model: &str, rows: &[Record]) {
    let mut table = Table::new(2, ["Test", "Comparison", "Statistic", "p", "p, Bonferroni"]);
    for row in rows {
        let df = count(row.number("df"));
        let (comparison, symbol) = match row.text("method") {
            "chi-squared" => ("Share called a case, all groups".to_owned(), format!("χ²({df})")),
            "anova" => (
                "Decision value, all groups".to_owned(),
                format!("F({df}, {})", count(row.number("error_df"))),
            ),
            _ => {
                let groups =
                    ["group", "other"].map(|column| evaluation.target.group(row.text(column)));
                (groups.join(" − "), format!("t({df})"))
            }
        };
        let Some(statistic) = row.number("statistic") else { continue };
        let values = [
            format!("{symbol} = {}", fixed(statistic, 2)),
            p_value(row.number("p_value")),
            p_value(row.number("p_bonferroni")),
        ];
        table.row(&[row.text("test"), &comparison], values);
    }
    let notes = "Groups are compared within sites. Under cross-validation, p-values that involve cases or \
                 controls are for t², F or χ² halved, as the folds are not independent.";
    let title = format!("Differences between groups under `{model}`");
    page.table(&[evaluation.name, "group-tests"], table, &title, notes);
}
