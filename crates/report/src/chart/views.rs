//! The brain from the right, from behind and from above, at one scale. The view with index i looks
//! along the world's axis i.

use super::canvas::{Canvas, Font, Point, TICK, WIDTH};
use super::colour::GREY;

pub struct View {
    /// These axes of the world run across and up.
    pub axes: [usize; 2],
    /// These letters stand to the left and to the right.
    pub sides: [&'static str; 2],
    /// Whether the viewer stands at the upper end of the axis.
    pub is_from_above: bool,
}

pub const VIEWS: [View; 3] = [
    View { axes: [1, 2], sides: ["P", "A"], is_from_above: true },
    View { axes: [0, 2], sides: ["L", "R"], is_from_above: false },
    View { axes: [0, 1], sides: ["L", "R"], is_from_above: true },
];

const GAP: f64 = 44.0;

pub struct Views {
    /// These are the least and the greatest world coordinate on each axis, in mm.
    pub bounds: [[f64; 2]; 3],
    /// The scale is in pixels per mm.
    pub zoom: f64,
}

impl Views {
    /// Fits the three views into a row that is no taller than `height`.
    pub fn new(bounds: [[f64; 2]; 3], height: f64) -> Self {
        let [x, y, z] = bounds.map(|[low, high]| high - low);
        Self { bounds, zoom: ((WIDTH - 3.0 * GAP) / (y + 2.0 * x)).min(height / y.max(z)) }
    }

    /// Returns a view's width and height in pixels.
    pub fn size(&self, view: usize) -> Point {
        VIEWS[view].axes.map(|axis| self.zoom * (self.bounds[axis][1] - self.bounds[axis][0]))
    }

    /// Returns the size of a view's picture, if the brain's longest side gets `longest` pixels.
    pub fn pixels(&self, view: usize, longest: f64) -> [usize; 2] {
        let extent = self.size(0)[0].max(self.size(1)[0]).max(self.size(1)[1]);
        self.size(view).map(|length| (length / extent * longest).ceil() as usize)
    }

    pub fn height(&self) -> f64 {
        self.size(0)[1].max(self.size(2)[1])
    }

    /// Returns the top left of a view, in a row that starts at `top`.
    pub fn corner(&self, view: usize, top: f64) -> Point {
        let widths = [0, 1, 2].map(|view| self.size(view)[0] + GAP);
        let indent = (WIDTH - widths.iter().sum::<f64>() + GAP) / 2.0;
        [
            indent + widths[..view].iter().sum::<f64>(),
            top + (self.height() - self.size(view)[1]) / 2.0,
        ]
    }

    /// Returns the pixel of a point, which is given by its coordinates on the view's two axes.
    pub fn place(&self, view: usize, top: f64, point: [f64; 2]) -> Point {
        let ([x, y], [across, up]) = (self.corner(view, top), VIEWS[view].axes);
        [
            x + self.zoom * (point[0] - self.bounds[across][0]),
            y + self.zoom * (self.bounds[up][1] - point[1]),
        ]
    }

    /// Returns the point that lies at these shares of a view's width and height, from its top left.
    pub fn world(&self, view: usize, [x, y]: [f64; 2]) -> [f64; 2] {
        let [[left, right], [bottom, top]] = VIEWS[view].axes.map(|axis| self.bounds[axis]);
        [left + x * (right - left), top - y * (top - bottom)]
    }

    pub fn label(&self, canvas: &mut Canvas, top: f64) {
        for (view, View { sides: [left, right], .. }) in VIEWS.iter().enumerate() {
            let (x, y) = (self.corner(view, top)[0], top + self.height() / 2.0);
            let font = Font { colour: GREY, ..TICK };
            canvas.text([x - 8.0, y], left, font);
            canvas.text([x + self.size(view)[0] + 8.0, y], right, font);
        }
    }
}
