//! The parts of an evaluation that only several classes have.

use itertools::Itertools;

use super::number::leader_rows;
use crate::chart::colour::BLUE;
use crate::chart::heat::Heat;
use crate::chart::plane::{self, Layer, Panel};
use crate::evaluation::Evaluation;
use crate::page::{Page, Table};
use crate::results::Results;
use crate::text::{count, fixed};

/// Draws the leading model's confusion matrix.
pub fn of_leader(page: &mut Page, results: &Results, evaluation: &Evaluation) {
    let mut rows = leader_rows(evaluation, &results.class_confusion);
    rows.retain(|row| row.text("test") == "all");
    let classes = |column| rows.iter().map(|row| row.text(column)).unique().collect_vec();
    let chart = Heat {
        rows: classes("observed"),
        columns: classes("estimate"),
        axes: ["Observed class", "Predicted class"],
        panels: vec![("", rows.iter().map(|row| row.number("share")).collect())],
        quantity: "Share of the observed class",
        chance: (classes("estimate").len() as f64).recip(),
    };
    let title = format!("Confusion matrix of `{}`", evaluation.leader().name);
    let notes =
        "Each row sums to 1, over the people of all sites. White is what guessing would give.";
    page.figure(&[evaluation.name, "confusion"], chart.draw(), &title, notes);
}

/// `leads` tells whether the short report holds [`of_leader`] already.
pub fn in_detail(page: &mut Page, results: &Results, evaluation: &Evaluation, leads: bool) {
    page.subheading("Class by class");
    if !leads {
        of_leader(page, results, evaluation);
    }
    let mut table = Table::new(2, ["Model", "Class", "n", "Recall", "AUC"]);
    for row in evaluation.featured_rows(&results.class_scores) {
        let scores =
            [count(row.number("n")), fixed(row.number("recall"), 2), fixed(row.number("auc"), 2)];
        table.row(&[row.text("model"), row.text("class")], scores);
    }
    let notes = "Each score is a mean over the sites that have the class. The AUC is that of the class against the rest.";
    page.table(&[evaluation.name, "classes"], table, "Performance by class", notes);

    let rows = leader_rows(evaluation, &results.curves);
    let points =
        rows.iter().filter_map(|row| Some([row.number("x")?, row.number("y")?])).collect_vec();
    if points.is_empty() {
        return;
    }
    let panel = Panel {
        title: String::new(),
        axes: ["Stated probability".to_owned(), "Share that came true".to_owned()],
        covers: Vec::new(),
        layers: vec![
            Layer::Reference(vec![[0.0; 2], [1.0; 2]]),
            Layer::Line(points.clone(), BLUE),
            Layer::Dots(points, BLUE),
        ],
    };
    let title = format!("Calibration of `{}`", evaluation.leader().name);
    let notes = "The probabilities of all classes are cut into equally large bins. Calibrated ones lie on the dashed line.";
    page.figure(&[evaluation.name, "calibration"], plane::draw(&[panel], 0.75, &[]), &title, notes);
}
