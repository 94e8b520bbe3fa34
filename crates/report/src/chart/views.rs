//! The brain from the side, from behind and from above, at one scale.

use super::canvas::{Canvas, Font, Point, TICK, WIDTH};
use super::colour::GREY;
use super::scale::extent;

/// For each view, the world axes that run across and up, and the letters at its left and right.
pub const VIEWS: [([usize; 2], [&str; 2]); 3] =
    [([1, 2], ["P", "A"]), ([0, 2], ["L", "R"]), ([0, 1], ["L", "R"])];

const GAP: f64 = 44.0;

pub struct Views {
    /// The least and greatest world coordinate on each axis, in mm.
    pub bounds: [[f64; 2]; 3],
    /// Pixels per mm.
    zoom: f64,
}

impl Views {
    /// Shows all of `points` and `margin` mm around them, no taller than `height`.
    pub fn around(points: &[[f64; 3]], margin: f64, height: f64) -> Option<Self> {
        let bound = |axis: usize| {
            extent(points.iter().map(|point| point[axis])).map(|[a, b]| [a - margin, b + margin])
        };
        let bounds = [bound(0)?, bound(1)?, bound(2)?];
        let [x, y, z] = bounds.map(|[low, high]| high - low);
        Some(Self { bounds, zoom: ((WIDTH - 3.0 * GAP) / (y + 2.0 * x)).min(height / y.max(z)) })
    }

    /// In pixels.
    pub fn length(&self, axis: usize) -> f64 {
        self.zoom * (self.bounds[axis][1] - self.bounds[axis][0])
    }

    pub fn height(&self) -> f64 {
        self.length(1).max(self.length(2))
    }

    /// The top left of a view, in a row that starts at `top`.
    pub fn corner(&self, view: usize, top: f64) -> Point {
        let widths = VIEWS.map(|([across, _], _)| self.length(across) + GAP);
        let indent = (WIDTH - widths.iter().sum::<f64>() + GAP) / 2.0;
        let x = indent + widths[..view].iter().sum::<f64>();
        [x, top + (self.height() - self.length(VIEWS[view].0[1])) / 2.0]
    }

    pub fn place(&self, view: usize, top: f64, world: [f64; 3]) -> Point {
        let ([x, y], [across, up]) = (self.corner(view, top), VIEWS[view].0);
        [
            x + self.zoom * (world[across] - self.bounds[across][0]),
            y + self.zoom * (self.bounds[up][1] - world[up]),
        ]
    }

    pub fn label(&self, canvas: &mut Canvas, top: f64) {
        for (view, ([across, _], [left, right])) in VIEWS.into_iter().enumerate() {
            let (x, y) = (self.corner(view, top)[0], top + self.height() / 2.0);
            let font = Font { colour: GREY, ..TICK };
            canvas.text([x - 8.0, y], left, font);
            canvas.text([x + self.length(across) + 8.0, y], right, font);
        }
    }
}
