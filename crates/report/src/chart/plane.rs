//! Panels with two axes: curves, scatter plots and histograms.

use super::canvas::{Canvas, Font, Pen, Point, REFERENCE, TITLE, WIDTH};
use super::colour::{Colour, SILVER, VERMILION, WHITE};
use super::scale::{AXIS_HEIGHT, Scale};

/// The room for the vertical axis.
const MARGIN: f64 = 46.0;

pub struct Panel {
    pub title: String,
    /// The horizontal and the vertical axis' title.
    pub axes: [String; 2],
    /// Points that the axes must reach, beside those drawn.
    pub covers: Vec<Point>,
    pub layers: Vec<Layer>,
}

pub enum Layer {
    Line(Vec<Point>, Colour),
    Dots(Vec<Point>, Colour),
    Reference(Vec<Point>),
    /// Each bar's left edge and height, and the width of all.
    Bars(Vec<Point>, f64),
    /// A vertical line at an observed value.
    Observed(f64),
}

impl Layer {
    fn points(&self) -> Vec<Point> {
        match self {
            Self::Line(points, _) | Self::Dots(points, _) | Self::Reference(points) => {
                points.clone()
            }
            Self::Bars(bars, width) => {
                bars.iter().flat_map(|&[x, y]| [[x, 0.0], [x + width, y]]).collect()
            }
            Self::Observed(x) => vec![[*x, 0.0]],
        }
    }

    fn draw(&self, canvas: &mut Canvas, [across, up]: &[Scale; 2]) {
        let points: Vec<Point> =
            self.points().iter().map(|&[x, y]| [across.at(x), up.at(y)]).collect();
        match *self {
            Self::Line(_, colour) => canvas.line(&points, Pen::solid(colour, 1.4)),
            Self::Reference(_) => canvas.line(&points, REFERENCE),
            Self::Dots(_, colour) => {
                points.iter().for_each(|&point| canvas.circle(point, 2.0, colour, colour));
            }
            Self::Bars(..) => {
                for bar in points.chunks(2) {
                    canvas.frame(bar[0], bar[1], SILVER, Pen::solid(WHITE, 0.4));
                }
            }
            Self::Observed(_) => {
                canvas.line(&up.pixels.map(|y| [points[0][0], y]), Pen::solid(VERMILION, 1.8));
            }
        }
    }
}

/// `aspect` is each panel's height over its width.
pub fn draw(panels: &[Panel], aspect: f64, legend: &[(String, Colour)]) -> Option<String> {
    let panels: Vec<&Panel> = panels.iter().filter(|panel| !panel.layers.is_empty()).collect();
    if panels.is_empty() {
        return None;
    }
    let columns = if panels.len() == 4 { 2 } else { panels.len().min(3) };
    let stride = (WIDTH / columns as f64).min(300.0);
    let width = stride - MARGIN - 16.0;
    let indent = (WIDTH - stride * columns as f64) / 2.0 + MARGIN;
    let mut canvas = Canvas::default();
    let mut top = 0.0;
    for band in panels.chunks(columns) {
        let bottom = top + 24.0 + width * aspect;
        for (column, panel) in band.iter().enumerate() {
            let left = indent + stride * column as f64;
            let points: Vec<Point> =
                panel.layers.iter().flat_map(Layer::points).chain(panel.covers.clone()).collect();
            let scales = [
                Scale::new(points.iter().map(|point| point[0]), [left, left + width]),
                Scale::new(points.iter().map(|point| point[1]), [bottom, top + 24.0]),
            ];
            canvas.text([left, top + 10.0], &panel.title, Font { room: width + 14.0, ..TITLE });
            panel.layers.iter().for_each(|layer| layer.draw(&mut canvas, &scales));
            scales[0].draw_below(&mut canvas, bottom, &panel.axes[0]);
            scales[1].draw_left(&mut canvas, left, &panel.axes[1]);
        }
        top = bottom + AXIS_HEIGHT + 2.0;
    }
    let bottom = canvas.legend([indent, top], legend);
    Some(canvas.finish(bottom))
}
