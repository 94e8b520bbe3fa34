//! The leading columns, regions or connections, by name and by place.

use indexmap::IndexMap;
use itertools::Itertools;

use super::{Source, position, signed_bars, strongest};
use crate::chart::colour::signed;
use crate::chart::network::{self, Edge, Node};
use crate::chart::rows::{Panel, Rows};
use crate::page::Page;
use crate::records::Record;
use crate::text::capitalised;

const TOP_EDGES: usize = 30;
const TOP_FEATURES: usize = 15;

pub fn write(page: &mut Page, source: &Source, rows: &[Record]) {
    let top = strongest(rows, "scaled_weight", TOP_FEATURES);
    bars(page, source, &top, |row| row.text("feature").to_owned());

    let positions: Option<Vec<_>> = rows.iter().map(|row| position(row, ["x", "y", "z"])).collect();
    let Some(positions) = positions else { return };
    let place = |&(row, weight): &(Record, f64)| {
        let own = position(&row, ["x", "y", "z"])?;
        Some((positions.iter().position(|&other| other == own)?, weight))
    };
    let svg =
        network::draw_regions(&positions, &top.iter().filter_map(place).collect_vec(), signed);
    let notes = format!(
        "A larger disc counts more; the outline is that of the regions' centres. {}",
        source.colours()
    );
    let title = format!("Where the largest {}s of {} lie", source.quantity(), source.words());
    page.figure(&source.name("features.brain"), svg, &title, &notes);
}

pub fn edges(page: &mut Page, source: &Source, rows: &[Record]) {
    const ENDS: [[&str; 5]; 2] = [
        ["label_2", "region_2", "x_2", "y_2", "z_2"],
        ["label_1", "region_1", "x_1", "y_1", "z_1"],
    ];
    let mut nodes = IndexMap::new();
    for (row, [label, region, axes @ ..]) in rows.iter().cartesian_product(ENDS) {
        let node = || Node { name: row.text(region), position: position(row, axes) };
        nodes.entry(row.text(label)).or_insert_with(node);
    }
    let between: Vec<_> =
        rows.iter().copied().filter(|row| row.text("label_1") != row.text("label_2")).collect();
    let top = strongest(&between, "scaled_weight", TOP_EDGES);
    let edge = |&(row, weight): &(Record, f64)| {
        let ends = ENDS.iter().filter_map(|end| nodes.get_index_of(row.text(end[0])));
        Some(Edge { ends: ends.collect_array()?, weight })
    };
    let edges: Vec<Edge> = top.iter().filter_map(edge).collect();
    let svg = network::draw(&nodes.into_values().collect::<Vec<_>>(), &edges);
    let notes = format!(
        "The {} connections with the largest {}s; a thicker line counts more. {}",
        edges.len(),
        source.quantity(),
        source.colours()
    );
    page.figure(&source.name("edges"), svg, &format!("Connections of {}", source.words()), &notes);
    let name = |row: &Record| format!("{} – {}", row.text("region_2"), row.text("region_1"));
    bars(page, source, &top[..top.len().min(TOP_FEATURES)], name);
}

fn bars(page: &mut Page, source: &Source, top: &[(Record, f64)], name: fn(&Record) -> String) {
    let panel = |column: &str, axis: &str| {
        let marks = signed_bars(top.iter().map(|(row, _)| row), column);
        Panel { title: String::new(), axis: capitalised(axis), marks }
    };
    let panels = vec![panel("scaled_weight", source.quantity()), panel("pattern", "pattern")];
    let units = " Weights are per unit of a feature as the steps scale it, and the pattern is in its own unit.";
    let notes = format!(
        "Those with the largest {}s.{} {}",
        source.quantity(),
        if panels[1].marks.is_empty() { "" } else { units },
        source.colours()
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
