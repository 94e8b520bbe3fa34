//! The score against the size of the training set.

use itertools::Itertools;

use crate::chart::colour::{BLUE, Colour, VERMILION};
use crate::chart::plane::{self, Layer, Panel};
use crate::error::Error;
use crate::evaluation::Evaluation;
use crate::page::{Page, Table};
use crate::results::{Record, Results};
use crate::text::{capitalised, count};

/// Each curve's `by` in the table, its words and its colour.
const CURVES: [(&str, &str, Colour); 2] = [
    ("subjects", "Fewer people from every training site", BLUE),
    ("sites", "Fewer training sites", VERMILION),
];

pub fn write(page: &mut Page, results: &Results, evaluation: &Evaluation) -> Result<(), Error> {
    let (metric, table) = (evaluation.metric, results.table("statistics/learning_curve.tsv")?);
    let rows = table.matching(&[("evaluation", evaluation.name), ("metric", metric.column)]);
    let models = rows.iter().map(|row| row.text("model")).unique().collect_vec();
    let curves = CURVES.iter().filter(|(by, ..)| rows.iter().any(|row| row.text("by") == *by));
    let interval = |row: &Record| Some([row.number("low")?, row.number("high")?]);
    let panel = |&model: &&str| {
        let largest = rows.iter().filter_map(|row| row.number("subjects")).fold(0.0, f64::max);
        let chance = metric.chance.map(|chance| vec![[0.0, chance], [largest, chance]]);
        let mut layers = Vec::from_iter(chance.map(Layer::Reference));
        for &(by, _, colour) in curves.clone().rev() {
            let mut points = Vec::new();
            for row in rows.iter().filter(|row| row.text("model") == model && row.text("by") == by)
            {
                let Some((x, y)) = row.number("subjects").zip(row.number("score")) else {
                    continue;
                };
                layers.extend(
                    interval(row).map(|ends| Layer::Line(ends.map(|y| [x, y]).into(), colour)),
                );
                points.push([x, y]);
            }
            layers.extend([Layer::Line(points.clone(), colour), Layer::Dots(points, colour)]);
        }
        let axes = ["People in each training set".to_owned(), capitalised(metric.name)];
        Panel { title: model.to_owned(), axes, covers: Vec::new(), layers }
    };
    let legend = curves.clone().map(|&(_, words, colour)| (words.to_owned(), colour)).collect_vec();
    let mut notes = "Every point tests the same people, with the steps and the tuning redone on random parts of each \
                     training set. The bars are 95% intervals. A curve that is still improving at its right end suggests \
                     that more data would help."
        .to_owned();
    if legend.len() > 1 {
        notes += " The gap between the curves shows what it is worth to spread the same number of people over more sites.";
    }
    let svg = plane::draw(&models.iter().map(panel).collect_vec(), 0.7, &legend);
    page.figure(&[evaluation.name, "learning-curve"], svg, "Learning curves", &notes);

    let mut table = Table::new(2, ["Model", "With fewer", "Sites", "People", metric.heading]);
    for row in &rows {
        let sizes = ["sites", "subjects"].map(|column| count(row.number(column).map(f64::round)));
        let score = metric.print(row.number("score"), interval(row));
        table.row(&[row.text("model"), row.text("by")], sizes.into_iter().chain([score]));
    }
    let notes = "Sites and people are the means over the training sets.";
    page.table(
        &[evaluation.name, "learning-curve"],
        table,
        "The points of the learning curves",
        notes,
    );
    Ok(())
}
