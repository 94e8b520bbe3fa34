//! Draws the strongest voxels or vertices of a model's weights and pattern.

use itertools::Itertools;
use orchestrator_imaging::surface::Hemisphere;

use super::Source;
use crate::brain::Anatomy;
use crate::error::Error;
use crate::page::Page;
use crate::results::{Record, Results};
use crate::text::{capitalised, percent};

/// This share of the voxels is coloured. With all of them, a projection would be solid colour.
const VOXELS_SHOWN: f64 = 0.02;
/// No vertex hides another, so more of them can be coloured.
const VERTICES_SHOWN: f64 = 0.1;

/// `files` are the maps of one modality, that of `source` first.
pub fn write<'a>(
    page: &mut Page,
    results: &Results,
    anatomy: &Anatomy,
    source: &Source<'a>,
    files: &[Record<'a>],
) -> Result<(), Error> {
    let paths = |quantity: &str| {
        let own = files.iter().filter(|file| file.text("quantity") == quantity);
        own.map(|file| file.text("file")).collect_vec()
    };
    let quantities = files.iter().map(|file| file.text("quantity")).unique().collect_vec();
    let mask = paths(if quantities.contains(&"mask") { "mask" } else { source.quantity() });
    // Raw weights favour the voxels that vary least.
    let hidden = ["mask", if quantities.contains(&"scaled-weight") { "weight" } else { "" }];
    for name in quantities.into_iter().filter(|name| !hidden.contains(name)) {
        let (quantity, own) = (capitalised(&name.replace('-', " ")), paths(name));
        let style = source.style(&quantity);
        let (drawn, share, noun) = if own[0].ends_with(".nii.gz") {
            let (mut values, mask) = (results.image(own[0])?.values, results.image(mask[0])?);
            let least = threshold(&values, &mask.values, VOXELS_SHOWN);
            blank_below(least, &mut values);
            (anatomy.draw_voxels(&mask.grid, &values, &mask.values, style)?, VOXELS_SHOWN, "voxels")
        } else {
            let mut values = on_cortex(results, &own)?;
            let mask = on_cortex(results, &mask)?.concat();
            let least = threshold(&values.concat(), &mask, VERTICES_SHOWN);
            values.iter_mut().for_each(|side| blank_below(least, side));
            (anatomy.draw_vertices(values, style)?, VERTICES_SHOWN, "vertices")
        };
        let share = percent(Some(share));
        let what = format!("The {share} of {noun} with the greatest magnitude are coloured.");
        source.figure(page, name, drawn, &format!("{quantity} of {}", source.words()), &what);
    }
    Ok(())
}

/// Returns the magnitude that `share` of the values in `mask` reach.
fn threshold(values: &[f32], mask: &[f32], share: f64) -> f32 {
    let inside = values.iter().zip(mask).filter(|(_, flag)| **flag != 0.0);
    let mut magnitudes: Vec<f32> = inside.map(|(value, _)| value.abs()).collect();
    magnitudes.sort_unstable_by(f32::total_cmp);
    magnitudes.get(((1.0 - share) * magnitudes.len() as f64) as usize).copied().unwrap_or(0.0)
}

fn blank_below(least: f32, values: &mut [f32]) {
    values.iter_mut().filter(|value| value.abs() < least).for_each(|value| *value = 0.0);
}

/// Returns the value of each vertex of each hemisphere, from one CIFTI file or a file for each.
fn on_cortex(results: &Results, paths: &[&str]) -> Result<[Vec<f32>; 2], Error> {
    let mut values = [Vec::new(), Vec::new()];
    for path in paths {
        let map = results.surface_map(path)?;
        for side in Hemisphere::BOTH {
            let members = map.space.grayordinates();
            let own = members.and_then(|members| members.on_mesh(side, &map.values, 0.0));
            values[side as usize].extend(own.into_iter().flatten());
        }
    }
    Ok(values)
}
