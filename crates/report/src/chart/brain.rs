//! Glass-brain projections: along each line of sight, the voxel of greatest magnitude.

use orchestrator_imaging::Grid;

use super::canvas::{Canvas, TITLE};
use super::colour::{Colour, FAINT, WHITE, diverging};
use super::views::{VIEWS, Views};
use crate::text::significant;

/// The share of voxels that is coloured. With all of them, a projection would be solid colour.
pub const SHOWN: f64 = 0.02;

/// A map's voxels inside its mask.
pub struct Map {
    title: String,
    positions: Vec<[f64; 3]>,
    values: Vec<f32>,
    /// The longest side of a voxel, in mm.
    pitch: f64,
}

impl Map {
    /// `mask` is 0 outside.
    pub fn new(title: String, grid: &Grid, values: &[f32], mask: &[f32]) -> Self {
        let inside = values.iter().zip(mask).enumerate().filter(|(_, (_, flag))| **flag != 0.0);
        let (positions, values) =
            inside.map(|(at, (&value, _))| (grid.world(grid.voxel(at)), value)).unzip();
        Self { title, positions, values, pitch: grid.spacing().into_iter().fold(0.0, f64::max) }
    }

    /// The least magnitude that is shown, and the greatest.
    fn limits(&self) -> [f64; 2] {
        let mut magnitudes: Vec<f32> = self.values.iter().map(|value| value.abs()).collect();
        let rank = ((1.0 - SHOWN) * magnitudes.len() as f64) as usize;
        let (_, &mut least, above) = magnitudes.select_nth_unstable_by(rank, f32::total_cmp);
        [least, above.iter().copied().fold(least, f32::max)].map(f64::from)
    }

    /// The width of a projection, and its pixels row by row from the top; `None` outside the mask.
    fn project(&self, views: &Views, [across, up]: [usize; 2]) -> (usize, Vec<Option<f32>>) {
        let [width, height] = [across, up].map(|axis| {
            let [low, high] = views.bounds[axis];
            (((high - low) / self.pitch).round() as usize).max(1)
        });
        let pixel = |offset: f64, axis: usize, count: usize| {
            let [low, high] = views.bounds[axis];
            ((offset / (high - low) * count as f64) as usize).min(count - 1)
        };
        let mut pixels = vec![None::<f32>; width * height];
        for (world, &value) in self.positions.iter().zip(&self.values) {
            let column = pixel(world[across] - views.bounds[across][0], across, width);
            let row = pixel(views.bounds[up][1] - world[up], up, height);
            let kept = &mut pixels[row * width + column];
            if kept.is_none_or(|kept| value.abs() > kept.abs()) {
                *kept = Some(value);
            }
        }
        (width, pixels)
    }
}

/// One row of views for each map.
pub fn draw(maps: &[Map]) -> Result<Option<String>, png::EncodingError> {
    let mut canvas = Canvas::default();
    let mut top = 0.0;
    for map in maps {
        let Some(views) = Views::around(&map.positions, map.pitch / 2.0, 170.0) else { continue };
        let [least, greatest] = map.limits();
        let colour = |value: &Option<f32>| match value.map(f64::from) {
            None => WHITE,
            Some(value) if value.abs() < least || value == 0.0 => FAINT,
            Some(value) => diverging(value / greatest),
        };
        canvas.text([0.0, top + 8.0], &map.title, TITLE);
        top += 16.0;
        for (view, (axes, _)) in VIEWS.into_iter().enumerate() {
            let (width, pixels) = map.project(&views, axes);
            let png = encode(width, &pixels.iter().map(colour).collect::<Vec<_>>())?;
            canvas.picture(views.corner(view, top), axes.map(|axis| views.length(axis)), &png);
        }
        views.label(&mut canvas, top);
        let labels = [-greatest, 0.0, greatest].map(significant);
        top = canvas.colour_bar([278.0, top + views.height() + 8.0], "", &labels);
    }
    Ok((top > 0.0).then(|| canvas.finish(top)))
}

fn encode(width: usize, pixels: &[Colour]) -> Result<Vec<u8>, png::EncodingError> {
    let mut png = Vec::new();
    let mut encoder = png::Encoder::new(&mut png, width as u32, (pixels.len() / width) as u32);
    encoder.set_color(png::ColorType::Rgb);
    let mut writer = encoder.write_header()?;
    writer.write_image_data(&pixels.iter().flat_map(|colour| colour.0).collect::<Vec<_>>())?;
    writer.finish()?;
    Ok(png)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_left_of_the_brain_is_on_the_left_whichever_way_it_is_stored() {
        for (step, origin, peak) in [(2.0, -2.0, 3), (-2.0, 2.0, 5)] {
            let mut values = [0.0; 6];
            values[peak] = -9.0;
            let grid = Grid::upright([3, 1, 2], [step, 2.0, 2.0], [origin, 0.0, 0.0]);
            let map = Map::new(String::new(), &grid, &values, &[1.0; 6]);
            let views = Views::around(&map.positions, 1.0, 100.0).unwrap();
            assert_eq!(
                map.project(&views, VIEWS[1].0),
                (3, [-9.0, 0.0, 0.0, 0.0, 0.0, 0.0].map(Some).to_vec())
            );
        }
    }
}
