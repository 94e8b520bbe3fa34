//! Lateral and medial views of the cortex, rendered from its mesh with a depth buffer.

use super::canvas::{Canvas, Font, TICK, WIDTH};
use super::colour::{Colour, GREY, INK, diverging};
use super::raster::Raster;
use super::scale::extent;

/// A picture has so many pixels for each of the figure's, which prints at about 300 dpi.
const RESOLUTION: f64 = 3.0;
const GAP: f64 = 12.0;
const BARE: Colour = Colour([222; 3]);

/// Each list has an entry for each vertex, unless it is empty.
pub struct Hemisphere<'a> {
    pub is_left: bool,
    pub points: &'a [[f32; 3]],
    pub triangles: &'a [[u32; 3]],
    /// A vertex whose value is 0 stays grey.
    pub values: Vec<f32>,
    /// Lines are drawn between vertices with different labels.
    pub labels: Vec<f32>,
    /// Sulcal depth is positive in a sulcus, which is drawn darker.
    pub sulc: Vec<f32>,
}

/// The triangle that a pixel shows, and the weights of its corners there.
type Fragment = Option<(u32, [f32; 3])>;

/// `limit` is the magnitude that gets the deepest colour. Returns the bottom.
pub fn draw(canvas: &mut Canvas, top: f64, hemispheres: &[Hemisphere], limit: f64) -> f64 {
    let span = |axis: usize| {
        let own = hemispheres.iter().map(|own| own.bounds(axis)).map(|[low, high]| high - low);
        own.fold(1e-6, f64::max)
    };
    let zoom = ((WIDTH - 3.0 * GAP) / 4.0 / span(1)).min(150.0 / span(2));
    let size = [span(1), span(2)].map(|length| length * zoom);
    let mut left = (WIDTH + GAP - 2.0 * hemispheres.len() as f64 * (size[0] + GAP)) / 2.0;
    for hemisphere in hemispheres {
        let normals = hemisphere.normals();
        for is_from_left in [true, false] {
            let picture = hemisphere.render(&normals, is_from_left, size, zoom, limit);
            canvas.picture([left, top], size, &picture.png());
            let side = if hemisphere.is_left { "Left" } else { "Right" };
            let face = if hemisphere.is_left == is_from_left { "lateral" } else { "medial" };
            let below = [left + size[0] / 2.0, top + size[1] + 9.0];
            canvas.text(below, &format!("{side}, {face}"), Font { colour: GREY, ..TICK });
            left += size[0] + GAP;
        }
    }
    top + size[1] + 16.0
}

impl Hemisphere<'_> {
    fn bounds(&self, axis: usize) -> [f64; 2] {
        extent(self.points.iter().map(|point| point[axis].into())).unwrap_or_default()
    }

    /// A vertex's normal is the sum of its triangles', each as long as the triangle is large.
    fn normals(&self) -> Vec<[f32; 3]> {
        let mut normals = vec![[0.0; 3]; self.points.len()];
        for corners in self.triangles {
            let [a, b, c] = corners.map(|corner| self.points[corner as usize]);
            for (axis, (i, j)) in [(1, 2), (2, 0), (0, 1)].into_iter().enumerate() {
                let part = (b[i] - a[i]) * (c[j] - a[j]) - (b[j] - a[j]) * (c[i] - a[i]);
                corners.iter().for_each(|&corner| normals[corner as usize][axis] += part);
            }
        }
        normals
    }

    fn render(
        &self,
        normals: &[[f32; 3]],
        is_from_left: bool,
        size: [f64; 2],
        zoom: f64,
        limit: f64,
    ) -> Raster {
        let [width, height] = size.map(|length| (length * RESOLUTION).ceil() as usize);
        let [y, z] =
            [1, 2].map(|axis| self.bounds(axis)).map(|[low, high]| low.midpoint(high) as f32);
        let (scale, facing) = ((zoom * RESOLUTION) as f32, if is_from_left { -1.0 } else { 1.0 });
        let on_screen = |point: &[f32; 3]| {
            let across = width as f32 / 2.0 + facing * scale * (point[1] - y);
            [across, height as f32 / 2.0 - scale * (point[2] - z), facing * point[0]]
        };
        let screen: Vec<[f32; 3]> = self.points.iter().map(on_screen).collect();
        let fragments = rasterise(&screen, self.triangles, width, height);
        let corners =
            |triangle: u32| self.triangles[triangle as usize].map(|corner| corner as usize);
        let label = |fragment: &Fragment| {
            let (triangle, weights) = fragment.filter(|_| !self.labels.is_empty())?;
            Some(prevailing(corners(triangle).map(|corner| self.labels[corner]), weights))
        };
        let labels: Vec<Option<f32>> = fragments.iter().map(label).collect();
        let colour = |(at, fragment): (usize, &Fragment)| {
            let (triangle, weights) = (*fragment)?;
            let corners = corners(triangle);
            let mix = |of: &dyn Fn(usize) -> f32| {
                (0..3).map(|i| weights[i] * of(corners[i])).sum::<f32>()
            };
            let values = corners.map(|corner| self.values[corner]);
            let value = match labels[at] {
                Some(_) => prevailing(values, weights),
                None => smooth(values, weights),
            };
            let is_in_sulcus = !self.sulc.is_empty() && mix(&|corner| self.sulc[corner]) > 0.0;
            let mut colour = match value {
                0.0 => BARE.towards(INK, if is_in_sulcus { 0.25 } else { 0.0 }),
                _ => diverging(f64::from(value) / limit),
            };
            let is_other = |other: usize| {
                labels.get(other).is_some_and(|own| own.is_some() && *own != labels[at])
            };
            if is_other(at + 1) || is_other(at + width) {
                colour = colour.towards(INK, 0.6);
            }
            let [x, y, z] = [0, 1, 2].map(|axis| mix(&|corner| normals[corner][axis]));
            // The light stands a little above the viewer, whichever way the triangles are wound.
            let light = (0.96 * x.abs() + 0.28 * z * (facing * x).signum())
                / (x * x + y * y + z * z).sqrt();
            Some(colour.towards(Colour([0; 3]), 0.5 * (1.0 - f64::from(light.clamp(0.0, 1.0)))))
        };
        Raster::of_pixels(width, fragments.iter().enumerate().map(colour).collect())
    }
}

/// Returns the value whose corners weigh most together, which gives regions straight borders.
fn prevailing(values: [f32; 3], weights: [f32; 3]) -> f32 {
    let support =
        |value: &f32| (0..3).filter(|&i| values[i] == *value).map(|i| weights[i]).sum::<f32>();
    values.into_iter().max_by(|a, b| support(a).total_cmp(&support(b))).unwrap_or(0.0)
}

/// Interpolates among the corners that have a value, where they outweigh those that have none.
fn smooth(values: [f32; 3], weights: [f32; 3]) -> f32 {
    let total: f32 = (0..3).filter(|&i| values[i] != 0.0).map(|i| weights[i]).sum();
    if total < 0.5 { 0.0 } else { (0..3).map(|i| values[i] * weights[i]).sum::<f32>() / total }
}

/// Finds the nearest triangle at each pixel. A point's third coordinate grows towards the viewer.
fn rasterise(
    points: &[[f32; 3]],
    triangles: &[[u32; 3]],
    width: usize,
    height: usize,
) -> Vec<Fragment> {
    let mut fragments = vec![None; width * height];
    let mut depths = vec![f32::NEG_INFINITY; width * height];
    for (corners, triangle) in triangles.iter().zip(0..) {
        let [a, b, c] = corners.map(|corner| points[corner as usize]);
        let area = |p: [f32; 3], q: [f32; 3], [x, y]: [f32; 2]| {
            (p[0] - x) * (q[1] - y) - (p[1] - y) * (q[0] - x)
        };
        let whole = area(a, b, [c[0], c[1]]);
        let range = |axis: usize, count: usize| {
            let (low, high) =
                (a[axis].min(b[axis]).min(c[axis]), a[axis].max(b[axis]).max(c[axis]));
            (low - 0.5).ceil() as usize..count.min((high + 0.5) as usize)
        };
        for (row, column) in itertools::iproduct!(range(1, height), range(0, width)) {
            let pixel = [column as f32 + 0.5, row as f32 + 0.5];
            let weights =
                [area(b, c, pixel), area(c, a, pixel), area(a, b, pixel)].map(|part| part / whole);
            let (at, depth) =
                (row * width + column, weights[0] * a[2] + weights[1] * b[2] + weights[2] * c[2]);
            if weights.iter().all(|&weight| weight >= -1e-4) && depth > depths[at] {
                (fragments[at], depths[at]) = (Some((triangle, weights)), depth);
            }
        }
    }
    fragments
}

#[test]
fn the_nearer_triangle_hides_the_other() {
    let corners = |depth| [[0.0, 0.0, depth], [4.0, 0.0, depth], [0.0, 4.0, depth]];
    let points = [corners(1.0), corners(2.0)].concat();
    for triangles in [[[0, 1, 2], [3, 5, 4]], [[3, 4, 5], [0, 1, 2]]] {
        let fragments = rasterise(&points, &triangles, 4, 4);
        assert_eq!(triangles[fragments[0].unwrap().0 as usize][0], 3);
        assert_eq!(fragments.iter().flatten().count(), 10);
    }
}
