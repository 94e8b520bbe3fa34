//! The leading model's scores in each subgroup, such as its sensitivity in women and in men.

use itertools::Itertools;

use crate::chart::colour::BLUE;
use crate::chart::rows::{Mark, Panel, Rows};
use crate::error::Error;
use crate::evaluation::Evaluation;
use crate::page::{Page, Table};
use crate::results::{Record, Results};
use crate::text::{capitalised, count, signed_estimate};

pub fn write(page: &mut Page, results: &Results, evaluation: &Evaluation) -> Result<(), Error> {
    let (leader, table) =
        (evaluation.leader().name, results.table("statistics/subgroup_scores.tsv")?);
    let mut rows = table.matching(&[("evaluation", evaluation.name), ("model", leader)]);
    rows.retain(|row| row.number("score").is_some());
    let subgroups = rows.iter().map(subgroup).unique().collect_vec();
    let interval = |row: &Record| Some([row.number("low")?, row.number("high")?]);
    let metrics = evaluation.target.metrics();
    let mut panels = Vec::new();
    let mut table =
        Table::new(3, ["Column", "Subgroup", "Score", "People", "Value", "Less the others'"]);
    for metric in &metrics {
        let own = rows.iter().filter(|row| row.text("metric") == metric.column);
        let mark = |row: &Record| {
            let place = subgroups.iter().position(|&own| own == subgroup(row))?;
            Some((place, Mark::Estimate(row.number("score")?, interval(row), BLUE)))
        };
        panels.push(Panel {
            axis: capitalised(metric.name),
            marks: own.filter_map(mark).collect(),
            ..Panel::default()
        });
    }
    for row in &rows {
        let Some(metric) = metrics.iter().find(|metric| metric.column == row.text("metric")) else {
            continue;
        };
        let values = [
            count(row.number("n")),
            metric.print(row.number("score"), interval(row)),
            signed_estimate(row.number("difference"), row.interval("difference")),
        ];
        table.row(&[row.text("column"), row.text("level"), &capitalised(metric.name)], values);
    }
    let labels = subgroups.iter().map(|[column, level]| format!("{column}: {level}")).collect();
    let free = metrics.iter().any(|metric| metric.is_error);
    let svg = Rows { labels, panels, free, ..Rows::default() }.draw();
    let title = format!("The scores of `{leader}` by subgroup");
    let notes = "One model was trained on everyone, and is scored here in each subgroup alone. Each score is a mean \
                 over sites, with its 95% interval.";
    page.figure(&[evaluation.name, "subgroup-scores"], svg, &title, notes);
    let notes = "The last column compares a subgroup with everyone else who has a value in that column. The intervals \
                 are 95% intervals, and are not corrected for their number. Subgroups that come from different sites \
                 may differ for that reason alone.";
    page.table(&[evaluation.name, "subgroup-scores"], table, &title, notes);
    Ok(())
}

fn subgroup<'a>(row: &Record<'a>) -> [&'a str; 2] {
    [row.text("column"), row.text("level")]
}
