//! The tables of normative deviations: who deviates, where, and whether the model fits the controls.

use itertools::Itertools;
use orchestrator_tables::file_name;
use serde_json::Value;

use super::answer::Answer;
use crate::chart::colour::{BLUE, VERMILION};
use crate::chart::rows::{Mark, Panel, Rows};
use crate::error::Error;
use crate::page::{Page, Table};
use crate::results::{Record, Records, Results, entries, texts};
use crate::text::{capitalised, count, fixed, listed, percent};

const CONTROLS: &str = "controls";
const FEATURES_SHOWN: usize = 10;
const REFERENCE: &str = "Marquand AF, Rezek I, Buitelaar J, Beckmann CF (2016). Understanding heterogeneity in \
    clinical cohorts using normative models: beyond case-control studies. Biological Psychiatry 80, 552–561.";

/// Returns, for each table, how often each group's z-scores are extreme.
pub fn answers(results: &Results) -> Result<Vec<Answer>, Error> {
    let answer = |(name, block): (&str, &Value)| {
        let summary = read(results, name, "summary")?;
        let shares = summary.matching(&[("column", "all")]).into_iter().filter_map(|row| {
            Some(format!("{} among {}", percent(Some(extreme(&row)?)), row.text("group")))
        });
        Ok(Answer {
            question: format!(
                "How often does `{}` lie outside the controls' normal range?",
                block["modality"].as_str().unwrap_or_default()
            ),
            finding: format!("The share of z-scores beyond ±1.96 was {}.", listed(shares)),
            context: "If the normative model fits, that share is 5% among controls.".to_owned(),
        })
    };
    entries(&results.workflow()["normative"]).map(answer).collect()
}

fn read(results: &Results, name: &str, table: &str) -> Result<Records, Error> {
    results.table(&format!("normative/{}/{table}.tsv", file_name(name)))
}

/// Returns the share of a row's z-scores that lie in either tail.
fn extreme(row: &Record) -> Option<f64> {
    Some(row.number("below")? + row.number("above")?)
}

pub fn write(page: &mut Page, results: &Results) -> Result<(), Error> {
    for (name, block) in entries(&results.workflow()["normative"]) {
        let summary = read(results, name, "summary")?;
        page.subheading(name);
        method(page, name, block);
        groups(page, name, &summary);
        features(page, name, &read(results, name, "features")?);
        calibration(page, name, &summary);
    }
    Ok(())
}

fn method(page: &mut Page, name: &str, block: &Value) {
    let terms = texts(&block["covariates"]).map(|term| format!("`{term}`"));
    let whom =
        if block["on"] == "all" { "the whole cohort, taken as controls" } else { "the controls" };
    let citation = page.cite([REFERENCE]);
    page.paragraph(format!(
        "Each feature of `{}` was expressed as a z-score against a normative model{citation} of {whom}. Its mean and its \
         standard deviation depended on {}. The people were dealt into {} folds, and each fold was scored by a fit on the \
         controls of the others. The scores are in `normative/{}`.",
        block["modality"].as_str().unwrap_or_default(),
        listed(terms.chain(["site".to_owned()])),
        block["folds"],
        file_name(name),
    ));
}

/// Returns a row's mean and standard deviation, and its percentages of extreme scores.
fn cells(row: &Record) -> [String; 4] {
    let percentage = |column| fixed(row.number(column).map(|share| 100.0 * share), 1);
    [
        fixed(row.number("mean"), 2),
        fixed(row.number("sd"), 2),
        percentage("below"),
        percentage("above"),
    ]
}

const HEADINGS: [&str; 5] = ["People", "Mean z", "SD", "% below −1.96", "% above 1.96"];

fn groups(page: &mut Page, name: &str, summary: &Records) {
    let mut table = Table::new(1, ["Group"].iter().chain(&HEADINGS));
    for row in summary.matching(&[("column", "all")]) {
        table.row(
            &[&capitalised(row.text("group"))],
            [count(row.number("n"))].into_iter().chain(cells(&row)),
        );
    }
    let notes = "These are over all features. Controls should have mean 0 and SD 1, with 2.5% in each tail.";
    page.table(&[name, "deviations"], table, "Deviations by group", notes);
}

fn features(page: &mut Page, name: &str, features: &Records) {
    let others =
        features.rows().filter(|row| row.text("group") != CONTROLS && extreme(row).is_some());
    let mut table = Table::new(2, ["Group", "Feature"].iter().chain(&HEADINGS));
    for (group, mut rows) in
        others.into_group_map_by(|row| row.text("group")).into_iter().sorted_by_key(|own| own.0)
    {
        rows.sort_by(|a, b| extreme(b).unwrap_or(0.0).total_cmp(&extreme(a).unwrap_or(0.0)));
        for row in rows.iter().take(FEATURES_SHOWN) {
            table.row(
                &[&capitalised(group), row.text("feature")],
                [count(row.number("n"))].into_iter().chain(cells(row)),
            );
        }
    }
    let notes = "These features were picked for their share of extreme scores, so that share is overstated, and some \
                 features would top the list by chance alone. No test was made.";
    page.table(
        &[name, "deviating-features"],
        table,
        "The features with the most extreme deviations",
        notes,
    );
}

fn calibration(page: &mut Page, name: &str, summary: &Records) {
    let mut rows = summary.matching(&[("group", CONTROLS)]);
    rows.retain(|row| row.text("column") != "all");
    rows.sort_by_key(|row| row.text("column") == "site");
    let label = |row: &Record| {
        format!("{}: {} (n = {})", row.text("column"), row.text("level"), count(row.number("n")))
    };
    let mut marks = Vec::new();
    for (place, row) in rows.iter().enumerate() {
        let Some((mean, sd)) = row.number("mean").zip(row.number("sd")) else { continue };
        let colour = if row.text("column") == "site" { VERMILION } else { BLUE };
        marks.push((place, Mark::Estimate(mean, Some([mean - sd, mean + sd]), colour)));
    }
    let panels = vec![Panel {
        axis: "Mean z, and one standard deviation to each side".to_owned(),
        marks,
        ..Panel::default()
    }];
    let notes = rows.iter().map(|row| format!("{} ± {}", cells(row)[0], cells(row)[1])).collect();
    let svg = Rows {
        labels: rows.iter().map(label).collect(),
        panels,
        notes,
        reference: Some(0.0),
        ..Rows::default()
    }
    .draw();
    let notes = "If the model fits, every dot lies at 0 and every bar runs from −1 to 1. Small groups scatter more.";
    page.figure(&[name, "normative-fit"], svg, "The controls' z-scores, out of fold", notes);
}
