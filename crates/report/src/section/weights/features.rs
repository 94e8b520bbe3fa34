//! The leading columns, regions or connections, by name and by place.

use itertools::Itertools;

use super::{Source, signed_bars, strongest};
use crate::brain::Anatomy;
use crate::chart::rows::{Panel, Rows};
use crate::error::Error;
use crate::page::Page;
use crate::results::Record;
use crate::text::capitalised;

const TOP_EDGES: usize = 30;
const TOP_FEATURES: usize = 15;

/// Returns each row's scaled weight if it is among the `top`, and otherwise 0.
fn weight_among(top: &[(Record, f64)], row: &Record) -> f64 {
    let least = top.last().map_or(f64::INFINITY, |(_, weight)| weight.abs());
    row.number("scaled_weight").filter(|weight| weight.abs() >= least).unwrap_or(0.0)
}

pub fn write(
    page: &mut Page,
    anatomy: &Anatomy,
    source: &Source,
    rows: &[Record],
) -> Result<(), Error> {
    let top = strongest(rows, "scaled_weight", TOP_FEATURES);
    bars(page, source, &top, |row| row.text("feature").to_owned());
    let features =
        rows.iter().map(|row| (row.text("feature"), weight_among(&top, row))).collect_vec();
    let drawn = anatomy.draw_features(&features, source.style(&capitalised(source.quantity())))?;
    let title = format!("Where the largest {}s of {} lie", source.quantity(), source.words());
    source.figure(
        page,
        "features.brain",
        drawn,
        &title,
        "These are the features of the figure before.",
    );
    Ok(())
}

pub fn edges(
    page: &mut Page,
    anatomy: &Anatomy,
    source: &Source,
    rows: &[Record],
) -> Result<(), Error> {
    let between =
        rows.iter().copied().filter(|row| row.text("label_1") != row.text("label_2")).collect_vec();
    let top = strongest(&between, "scaled_weight", TOP_EDGES);
    let edges = between
        .iter()
        .map(|row| (["region_1", "region_2"].map(|end| row.text(end)), weight_among(&top, row)));
    let drawn =
        anatomy.draw_edges(&edges.collect_vec(), source.style(&capitalised(source.quantity())))?;
    let what = format!("These {} connections have the largest {}s.", top.len(), source.quantity());
    source.figure(page, "edges", drawn, &format!("Connections of {}", source.words()), &what);
    let name = |row: &Record| format!("{} – {}", row.text("region_2"), row.text("region_1"));
    bars(page, source, &top[..top.len().min(TOP_FEATURES)], name);
    Ok(())
}

fn bars(page: &mut Page, source: &Source, top: &[(Record, f64)], name: fn(&Record) -> String) {
    let panel = |column: &str, axis: &str| {
        let marks = signed_bars(top.iter().map(|(row, _)| row), column);
        Panel { title: String::new(), axis: capitalised(axis), marks }
    };
    let panels = vec![panel("scaled_weight", source.quantity()), panel("pattern", "pattern")];
    let units = " Weights are per unit of a feature as the steps scale it, and the pattern is in its own unit.";
    let notes = format!(
        "These have the largest {}s.{} {}",
        source.quantity(),
        if panels[1].marks.is_empty() { "" } else { units },
        source.colours("features")
    );
    let labels = top.iter().map(|(row, _)| name(row)).collect();
    let chart = Rows { labels, panels, free: true, reference: Some(0.0), ..Rows::default() };
    page.figure(
        &source.name("features"),
        chart.draw(),
        &format!("Features of {}", source.words()),
        &notes,
    );
}
