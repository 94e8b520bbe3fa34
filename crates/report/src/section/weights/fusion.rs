//! What a fusion made of its members.

use itertools::Itertools;

use super::{Source, signed_bars};
use crate::chart::colour::BLUE;
use crate::chart::rows::{Mark, Panel, Rows};
use crate::page::Page;
use crate::results::Record;
use crate::text::{listed, significant};

/// So many features are shown for each modality.
const TOP_DIFFERENCES: usize = 8;

pub fn members(page: &mut Page, source: &Source, rows: &[Record]) {
    if rows.iter().map(|row| row.text("weight")).all_equal() {
        let names = rows.iter().map(|row| format!("`{}`", row.text("member")));
        return page.paragraph(format!("It gives equal weight to {}.", listed(names)));
    }
    let bar =
        |(place, row): (usize, &Record)| Some((place, Mark::Bar(row.number("weight")?, BLUE)));
    let marks = rows.iter().enumerate().filter_map(bar).collect();
    let chart = Rows {
        labels: rows.iter().map(|row| row.text("member").to_owned()).collect(),
        panels: vec![Panel { title: String::new(), axis: "Weight".to_owned(), marks }],
        notes: rows.iter().map(|row| significant(row.number("weight"))).collect(),
        ..Rows::default()
    };
    let title = format!("The weights that {} gives its members", source.words());
    page.figure(&source.name("modalities"), chart.draw(), &title, "");
}

/// Each modality's rows start with its greatest difference.
pub fn difference(page: &mut Page, source: &Source, rows: &[Record]) {
    let by_modality = rows.chunk_by(|a, b| a.text("modality") == b.text("modality"));
    let top = by_modality.flat_map(|rows| rows.iter().take(TOP_DIFFERENCES)).collect_vec();
    let (model, other) = (source.0.text("model"), source.0.text("other"));
    let panel = |(column, title): (&str, &str)| {
        let marks = signed_bars(top.iter().copied(), column);
        Panel { title: title.to_owned(), axis: "Weight".to_owned(), marks }
    };
    let panels = [("weight", model), ("other_weight", other), ("difference", "Difference")];
    let label = |row: &&Record| {
        format!("{}: {}", row.text("modality"), row.text("feature").replace("--", " – "))
    };
    let chart = Rows {
        labels: top.iter().map(label).collect(),
        panels: panels.map(panel).into(),
        reference: Some(0.0),
        ..Rows::default()
    };
    let title = format!("Weights of `{model}` minus those of `{other}`");
    let notes = "The features of each modality that differ most. Each model's weights have unit length over \
                 all its modalities; a positive weight raises the decision value.";
    page.figure(&source.name("difference"), chart.draw(), &title, notes);
}
