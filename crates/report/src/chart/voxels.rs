//! A map of voxels on the anatomy: in slices, and projected through a glass brain.

use super::canvas::{Canvas, Font, TICK, WIDTH};
use super::colour::{Colour, WHITE, diverging};
use super::raster::Raster;
use super::underlay::Underlay;
use super::views::{VIEWS, Views};
use super::volume::Volume;
use crate::text::fixed;

const BLACK: Colour = Colour([0; 3]);

/// Draws slices through the largest masses of the map: one sagittal, one coronal and up to four axial.
/// `limit` is the magnitude that gets the deepest colour. Returns the bottom.
pub fn slices(canvas: &mut Canvas, top: f64, underlay: &Underlay, map: &Volume, limit: f64) -> f64 {
    const GAP: f64 = 5.0;
    let bounds = underlay.volume.bounds();
    let cuts = [(0, 1), (1, 1), (2, 4)].into_iter().flat_map(|(axis, count)| {
        levels(map, axis, bounds[axis], count).into_iter().map(move |level| (axis, level))
    });
    let cuts: Vec<(usize, f64)> = cuts.collect();
    let mut views = Views { bounds, zoom: 1.0 };
    let width: f64 = cuts.iter().map(|&(axis, _)| views.size(axis)[0]).sum();
    views.zoom = ((WIDTH - GAP * (cuts.len() + 1) as f64) / width).min(170.0 / views.height());
    let (height, spare) = (views.height() + 26.0, WIDTH - views.zoom * width);
    canvas.rectangle([0.0, top], [WIDTH, height], BLACK);
    let mut left = 0.0;
    for &(axis, level) in &cuts {
        let (anatomy, values) = (underlay.volume.slice(axis, level), map.slice(axis, level));
        let colour = |share: [f64; 2]| {
            let point = views.world(axis, share);
            let grey = || Colour([(200.0 * anatomy.at(point).min(1.1)) as u8; 3]);
            Some(values.overlay_at(point).map_or_else(grey, |value| diverging(value / limit)))
        };
        let size = views.size(axis);
        left += spare / (cuts.len() + 1) as f64;
        let corner = [left, top + 8.0 + (views.height() - size[1]) / 2.0];
        canvas.picture(corner, size, &Raster::new(views.pixels(axis, 400.0), colour).png());
        let font = Font { colour: WHITE, ..TICK };
        let place = format!("{} = {}", ["x", "y", "z"][axis], fixed(level, 0));
        canvas.text([left + size[0] / 2.0, top + height - 9.0], &place, font);
        for (side, x) in
            VIEWS[axis].sides.into_iter().zip([0.12, 0.88].map(|share| left + share * size[0]))
        {
            canvas.text([x, top + 9.0], side, Font { size: 9.0, ..font });
        }
        left += size[0];
    }
    top + height
}

/// Chooses coordinates on an axis where the map has most weight, and keeps them apart.
fn levels(map: &Volume, axis: usize, [low, high]: [f64; 2], count: usize) -> Vec<f64> {
    let mut weights = vec![0.0; map.shape[axis]];
    let stride: usize = map.shape[..axis].iter().product();
    for (at, value) in map.values.iter().enumerate() {
        weights[at / stride % map.shape[axis]] += value * value;
    }
    let coordinate = |layer: usize| map.origin[axis] + layer as f64 * map.step[axis];
    // A slice near the edge shows so little of the brain that a reader cannot place it.
    for (layer, weight) in weights.iter_mut().enumerate() {
        let share = (coordinate(layer) - low) / (high - low);
        *weight *= (4.0 * share * (1.0 - share)).max(0.01).powi(2) as f32;
    }
    let mut heavy: Vec<usize> = (0..weights.len()).filter(|&layer| weights[layer] > 0.0).collect();
    heavy.sort_by(|&a, &b| weights[b].total_cmp(&weights[a]));
    // Where the map runs out, slices through the middle of the brain fill half of the row.
    let spare = [0.5, 0.62, 0.38, 0.74, 0.26, 0.86].map(|share| low + share * (high - low));
    let mut chosen: Vec<f64> = Vec::new();
    let heavy = heavy.into_iter().map(|layer| (coordinate(layer), count));
    for (level, most) in heavy.chain(spare.map(|level| (level, count.div_ceil(2)))) {
        if chosen.len() < most
            && chosen.iter().all(|other| (level - other).abs() > (high - low) / 11.0)
        {
            chosen.push(level);
        }
    }
    chosen.sort_by(f64::total_cmp);
    chosen
}

/// Draws the value of greatest magnitude along each line of sight. Returns the bottom.
pub fn glass(canvas: &mut Canvas, top: f64, underlay: &Underlay, map: &Volume, limit: f64) -> f64 {
    let views = underlay.views(180.0);
    underlay.draw_glass(canvas, &views, top);
    for view in 0..3 {
        let values = map.project(view);
        let colour = |share| {
            values.overlay_at(views.world(view, share)).map(|value| diverging(value / limit))
        };
        let picture = Raster::new(views.pixels(view, 400.0), colour);
        canvas.picture(views.corner(view, top), views.size(view), &picture.png());
    }
    top + views.height()
}
