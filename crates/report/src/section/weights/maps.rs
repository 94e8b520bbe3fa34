//! The strongest voxels of a model's weights and pattern, in a glass brain.

use super::Source;
use crate::brain::Anatomy;
use crate::error::Error;
use crate::page::Page;
use crate::results::{Record, Results};
use crate::text::{capitalised, percent};

/// This share of the voxels is coloured. With all of them, a projection would be solid colour.
const SHOWN: f64 = 0.02;

/// `files` are the maps of one modality, that of `source` first.
pub fn write<'a>(
    page: &mut Page,
    results: &Results,
    anatomy: &Anatomy,
    source: &Source<'a>,
    files: &[Record<'a>],
) -> Result<(), Error> {
    let files: Vec<_> =
        files.iter().filter(|file| file.text("file").ends_with(".nii.gz")).collect();
    let find = |quantity| files.iter().find(|file| file.text("quantity") == quantity);
    let Some(mask) = find("mask").or(files.first()) else { return Ok(()) };
    let mask = results.image(mask.text("file"))?;
    // Raw weights favour the voxels that vary least.
    let hidden = ["mask", if find("scaled-weight").is_some() { "weight" } else { "" }];
    for file in files.iter().filter(|file| !hidden.contains(&file.text("quantity"))) {
        let mut values = results.image(file.text("file"))?.values;
        let inside = values.iter().zip(&mask.values).filter(|(_, flag)| **flag != 0.0);
        let mut magnitudes: Vec<f32> = inside.map(|(value, _)| value.abs()).collect();
        magnitudes.sort_unstable_by(f32::total_cmp);
        let least = magnitudes
            .get(((1.0 - SHOWN) * magnitudes.len() as f64) as usize)
            .copied()
            .unwrap_or(0.0);
        values.iter_mut().filter(|value| value.abs() < least).for_each(|value| *value = 0.0);
        let quantity = capitalised(&file.text("quantity").replace('-', " "));
        let drawn =
            anatomy.draw_voxels(&mask.grid, &values, &mask.values, source.style(&quantity))?;
        let what = format!(
            "The {} of voxels with the greatest magnitude are coloured.",
            percent(Some(SHOWN))
        );
        source.figure(
            page,
            file.text("quantity"),
            drawn,
            &format!("{quantity} of {}", source.words()),
            &what,
        );
    }
    Ok(())
}
