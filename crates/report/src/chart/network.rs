//! Connections between regions: in the brain where their places are known, else around a circle.

use std::f64::consts::TAU;

use super::canvas::{Canvas, Font, LEFT, Pen, Point, WIDTH};
use super::colour::{Colour, FAINT, GREY, INK, SILVER, WHITE, signed};
use super::views::Views;

pub struct Node<'a> {
    pub name: &'a str,
    pub position: Option<[f64; 3]>,
}

pub struct Edge {
    /// Indices of nodes.
    pub ends: [usize; 2],
    pub weight: f64,
}

/// `edges` start with the strongest.
pub fn draw(nodes: &[Node], edges: &[Edge]) -> Option<String> {
    let strongest = edges.first()?.weight.abs();
    let pen = |edge: &Edge| {
        let strength = edge.weight.abs() / strongest;
        Pen::solid(signed(edge.weight), 0.4 + 2.4 * strength * strength)
    };
    let mut canvas = Canvas::default();
    let positions: Option<Vec<_>> = nodes.iter().map(|node| node.position).collect();
    let bottom = match positions {
        Some(positions) => in_the_brain(&mut canvas, &positions, edges, &pen)?,
        None => around_a_circle(&mut canvas, nodes, edges, &pen),
    };
    Some(canvas.finish(bottom))
}

fn is_connected(node: usize, edges: &[Edge]) -> bool {
    edges.iter().any(|edge| edge.ends.contains(&node))
}

fn in_the_brain(
    canvas: &mut Canvas,
    positions: &[[f64; 3]],
    edges: &[Edge],
    pen: &dyn Fn(&Edge) -> Pen,
) -> Option<f64> {
    on_outlines(canvas, positions, |canvas, points| {
        for edge in edges.iter().rev() {
            canvas.line(&edge.ends.map(|end| points[end]), pen(edge));
        }
        for node in (0..points.len()).filter(|&node| is_connected(node, edges)) {
            canvas.circle(points[node], 2.6, INK, WHITE);
        }
    })
}

/// Regions in the brain, with a disc for each weight, given by index and strongest first.
pub fn draw_regions(
    positions: &[[f64; 3]],
    weights: &[(usize, f64)],
    colour: fn(f64) -> Colour,
) -> Option<String> {
    let strongest = weights.first()?.1.abs();
    let mut canvas = Canvas::default();
    let bottom = on_outlines(&mut canvas, positions, |canvas, points| {
        for &(region, weight) in weights {
            canvas.circle(
                points[region],
                9.0 * (weight.abs() / strongest).sqrt(),
                colour(weight),
                WHITE,
            );
        }
    })?;
    Some(canvas.finish(bottom))
}

/// Draws each view's outline and regions, then lets `mark` draw on their points. Returns the bottom.
fn on_outlines(
    canvas: &mut Canvas,
    positions: &[[f64; 3]],
    mark: impl Fn(&mut Canvas, &[Point]),
) -> Option<f64> {
    const TOP: f64 = 12.0;
    let views = Views::around(positions, 12.0, 220.0)?;
    for view in 0..3 {
        let points: Vec<Point> = positions.iter().map(|&at| views.place(view, TOP, at)).collect();
        let outline = convex_hull(points.clone());
        let ground = FAINT.towards(WHITE, 0.4);
        canvas.polygon(&outline, ground, Pen::solid(SILVER, 24.0));
        canvas.polygon(&outline, ground, Pen::solid(ground, 22.0));
        points.iter().for_each(|&point| canvas.circle(point, 1.0, SILVER, SILVER));
        mark(canvas, &points);
    }
    views.label(canvas, TOP);
    Some(views.height() + 2.0 * TOP)
}

/// Andrew's monotone chain.
fn convex_hull(mut points: Vec<Point>) -> Vec<Point> {
    points.sort_by(|a, b| a[0].total_cmp(&b[0]).then(a[1].total_cmp(&b[1])));
    let half = |points: &mut dyn Iterator<Item = &Point>| {
        let mut chain: Vec<Point> = Vec::new();
        for &c in points {
            while let [.., a, b] = chain[..]
                && (b[0] - a[0]) * (c[1] - a[1]) <= (b[1] - a[1]) * (c[0] - a[0])
            {
                chain.pop();
            }
            chain.push(c);
        }
        chain
    };
    [half(&mut points.iter()), half(&mut points.iter().rev())].concat()
}

fn around_a_circle(
    canvas: &mut Canvas,
    nodes: &[Node],
    edges: &[Edge],
    pen: &dyn Fn(&Edge) -> Pen,
) -> f64 {
    const RADIUS: f64 = 135.0;
    let shown: Vec<usize> = (0..nodes.len()).filter(|&node| is_connected(node, edges)).collect();
    let font = Font { size: 9.5, room: 110.0, ..LEFT };
    let names: Vec<&str> = shown.iter().map(|&node| nodes[node].name).collect();
    let reach = RADIUS + 10.0 + font.widest(&names).min(font.room);
    let turn = |node: usize| {
        (shown.partition_point(|&lower| lower < node) as f64 + 0.5) / shown.len() as f64
    };
    let at = |node: usize, radius: f64| {
        let (sine, cosine) = (TAU * turn(node)).sin_cos();
        [WIDTH / 2.0 + radius * sine, reach - radius * cosine]
    };
    for edge in edges.iter().rev() {
        let [from, to] = edge.ends;
        canvas.curve(at(from, RADIUS), [WIDTH / 2.0, reach], at(to, RADIUS), pen(edge));
    }
    for (&node, name) in shown.iter().zip(names) {
        let (anchor, upright) = if turn(node) <= 0.5 { ("start", -90.0) } else { ("end", 90.0) };
        canvas.circle(at(node, RADIUS), 2.2, GREY, GREY);
        canvas.text(
            at(node, RADIUS + 6.0),
            name,
            Font { anchor, turn: 360.0 * turn(node) + upright, ..font },
        );
    }
    2.0 * reach
}
