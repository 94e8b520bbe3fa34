//! Connections between regions: in a glass brain where their places are known, else around a circle.

use std::cmp::Reverse;
use std::f64::consts::TAU;

use itertools::Itertools;

use super::canvas::{Canvas, Font, LEFT, Pen, Point, TICK, WIDTH};
use super::colour::{GREY, INK, WHITE, diverging};
use super::underlay::Underlay;
use super::views::VIEWS;

/// So many regions get a number and an entry in the key.
const MOST_LABELS: usize = 20;

pub struct Edge {
    /// These are indices of regions.
    pub ends: [usize; 2],
    pub value: f64,
}

fn pen(edge: &Edge, limit: f64) -> Pen {
    Pen::solid(diverging(edge.value / limit), 0.9 + 1.5 * (edge.value / limit).powi(2))
}

/// Returns each connected region with its number of edges, the best connected first.
fn degrees(edges: &[Edge]) -> Vec<(usize, usize)> {
    let counts = edges.iter().flat_map(|edge| edge.ends).counts();
    counts.into_iter().sorted_by_key(|&(region, degree)| (Reverse(degree), region)).collect()
}

/// `regions` are names with their centres, and `edges` start with the strongest. Returns the bottom.
pub fn in_the_brain(
    canvas: &mut Canvas,
    underlay: &Underlay,
    regions: &[(&str, [f64; 3])],
    edges: &[Edge],
    limit: f64,
) -> f64 {
    const TOP: f64 = 6.0;
    let (views, degrees) = (underlay.views(215.0), degrees(edges));
    underlay.draw_glass(canvas, &views, TOP);
    for (view, axes) in VIEWS.iter().map(|view| view.axes).enumerate() {
        let at = |region: usize| views.place(view, TOP, axes.map(|axis| regions[region].1[axis]));
        edges.iter().rev().for_each(|edge| canvas.line(&edge.ends.map(at), pen(edge, limit)));
        degrees.iter().for_each(|&(region, _)| canvas.circle(at(region), 2.4, INK, WHITE));
        // A region that a better connected one covers in this view keeps its plain dot.
        let mut taken: Vec<Point> = Vec::new();
        for (number, &(region, _)) in (1..=MOST_LABELS).zip(&degrees) {
            let [x, y] = at(region);
            if taken.iter().all(|other| (other[0] - x).hypot(other[1] - y) > 11.0) {
                numbered(canvas, [x, y], number);
                taken.push([x, y]);
            }
        }
    }
    const COLUMNS: usize = 4;
    let (top, rows) =
        (TOP + views.height() + 14.0, degrees.len().min(MOST_LABELS).div_ceil(COLUMNS));
    for (index, &(region, _)) in degrees.iter().take(MOST_LABELS).enumerate() {
        let [x, y] = [30.0 + 170.0 * (index / rows) as f64, top + 14.0 * (index % rows) as f64];
        numbered(canvas, [x, y], index + 1);
        canvas.text([x + 10.0, y], regions[region].0, Font { size: 10.0, room: 150.0, ..LEFT });
    }
    top + 14.0 * rows as f64 - 6.0
}

fn numbered(canvas: &mut Canvas, centre: Point, number: usize) {
    canvas.circle(centre, 5.8, WHITE, INK);
    canvas.text(centre, &number.to_string(), Font { size: 8.0, ..TICK });
}

/// Only the regions that have an edge are drawn. Returns the bottom.
pub fn around_a_circle(canvas: &mut Canvas, names: &[&str], edges: &[Edge], limit: f64) -> f64 {
    let shown = degrees(edges).into_iter().map(|(region, _)| region).sorted().collect_vec();
    let radius = (2.2 * shown.len() as f64).clamp(60.0, 170.0);
    let font = Font { size: 9.5, room: 110.0, ..LEFT };
    let names = shown.iter().map(|&region| names[region]).collect_vec();
    let reach = radius + 10.0 + font.widest(&names).min(font.room);
    let turn = |region: usize| {
        (shown.partition_point(|&lower| lower < region) as f64 + 0.5) / shown.len() as f64
    };
    let at = |region: usize, radius: f64| {
        let (sine, cosine) = (TAU * turn(region)).sin_cos();
        [WIDTH / 2.0 + radius * sine, reach - radius * cosine]
    };
    for edge in edges.iter().rev() {
        let [from, to] = edge.ends.map(|end| at(end, radius));
        canvas.curve(from, [WIDTH / 2.0, reach], to, pen(edge, limit));
    }
    for (&region, name) in shown.iter().zip(names) {
        let (anchor, upright) = if turn(region) <= 0.5 { ("start", -90.0) } else { ("end", 90.0) };
        canvas.circle(at(region, radius), 2.2, GREY, GREY);
        canvas.text(
            at(region, radius + 6.0),
            name,
            Font { anchor, turn: 360.0 * turn(region) + upright, ..font },
        );
    }
    2.0 * reach
}
