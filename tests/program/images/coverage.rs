//! Tests values in images that are no measurements, and headers that cannot be taken at their word.

use orchestrator_imaging::nifti::{self, Storage};
use orchestrator_imaging::{Grid, Image, Uncovered};

use super::{Study, assert_close, atlas, grid, mask, noise, paint};
use crate::sandbox::number;

const MAPS: &str = "
    [modality]
    means = { kind = 'regions', path = '{id}.nii', atlas = 'atlas.nii', max_missing = 0.9 }
    smooth = { kind = 'regions', path = '{id}.nii', atlas = 'atlas.nii', smooth_fwhm = 6, max_missing = 0.9 }
    voxels = { kind = 'voxels', path = '{id}.nii', mask = 'mask.nii', max_missing = 0.9 }
    all = { kind = 'voxels', path = '{id}.nii', smooth_fwhm = 6, max_missing = 0.9 }";

fn study(ids: &[&str]) -> Study {
    let study = Study::new(ids);
    study.image("atlas.nii", &atlas(&grid()));
    study.image("mask.nii", &mask(&grid()));
    study
}

/// Returns `image` with `fill` in its two lowest slices.
fn cut(mut image: Image, fill: f32) -> Image {
    image.values.chunks_mut(grid().voxels()).for_each(|volume| volume[..2 * 8 * 7].fill(fill));
    image
}

#[test]
fn what_lies_outside_the_field_of_view_is_missing_however_it_is_filled() {
    let study = study(&["code", "void", "whole", "zero"]);
    let level = paint(&grid(), 1, |_, _| 0.75);
    study.image("whole.nii", &level);
    for (id, fill) in [("code", -9999.0), ("void", f32::NAN), ("zero", 0.0)] {
        study.image(&format!("{id}.nii"), &cut(level.clone(), fill));
    }
    study.workflow(MAPS).extract();
    for (modality, missing) in
        [("means", 0), ("smooth", 0), ("voxels", 2 * 7 * 6), ("all", 2 * 8 * 7)]
    {
        let features = study.features(modality);
        assert!(
            features.iter().all(|value| value.is_nan() || (value - 0.75).abs() < 1e-5),
            "{features}"
        );
        assert_eq!(
            features.iter().filter(|value| value.is_nan()).count(),
            3 * missing,
            "{modality}"
        );
    }
    assert!((number(&study.row("qc.tsv", "zero"), "coverage") - 4.0 / 6.0).abs() < 1e-4);
    assert_eq!(study.row("screened.tsv", "code")["column"], "0_0_0 and 111 more voxels");

    study.workflow(&MAPS.replace(" }", ", zeros = 'measured' }")).extract();
    assert_close("means", study.features("means").row(3), (&[0.5; 3]).into());
}

#[test]
fn a_tissue_map_keeps_its_true_zeros_and_loses_those_beyond_a_cut() {
    let grid = Grid::upright([60, 60, 60], [3.0; 3], [-88.5; 3]);
    let tissue = |[x, y, z]: [f64; 3]| {
        let depth = 75.0 - (x * x + y * y + z * z).sqrt();
        (depth / 12.0).clamp(0.0, 0.9).powi(2) * f64::from(x.abs() + y.abs() + z.abs() > 9.0)
    };
    let whole = paint(&grid, 1, |_, at| tissue(at));
    assert!(matches!(Uncovered::of(&grid, &whole.values, None), Uncovered::Nothing));
    let lesion = paint(&grid, 1, |_, at| f64::from(at.iter().all(|axis| axis.abs() < 20.0)));
    assert!(matches!(Uncovered::of(&grid, &lesion.values, None), Uncovered::Nothing));

    let is_covered = |[_, y, z]: [f64; 3]| z > -50.0 + 0.2 * y;
    let cut = paint(&grid, 1, |_, at| tissue(at) * f64::from(is_covered(at)));
    let uncovered = Uncovered::of(&grid, &cut.values, None);
    let lost: Vec<usize> =
        (0..grid.voxels()).filter(|&at| whole.values[at] > cut.values[at]).collect();
    assert!(lost.len() > 3000 && lost.iter().all(|&at| uncovered.has(at)));
    assert!(!uncovered.has(grid.offset([30, 30, 30])));
}

#[test]
fn zeros_outside_the_field_of_view_do_not_shrink_a_regions_series() {
    let study = study(&["cropped", "padded"]);
    study.image(
        "cropped.nii",
        &noise(&Grid::upright([8, 7, 4], [3.0; 3], [-10.5, -9.0, -1.5]), 30, 0),
    );
    study.image("padded.nii", &cut(noise(&grid(), 30, 0), 0.0));
    study.workflow(
        "[bold.rest]\npath = '{id}.nii'\nmask = 'mask.nii'\n[modality]
        fc = { kind = 'connectivity', bold = 'rest', atlas = 'atlas.nii', measure = 'tangent' }",
    );
    study.extract();
    assert_close("fc", study.features("fc").row(1), study.features("fc").row(0));
}

#[test]
fn a_resampled_mask_and_a_scaled_atlas_are_what_was_drawn() {
    let study = study(&["a"]);
    study.image("a.nii", &noise(&grid(), 1, 0));
    study.workflow(MAPS).extract();
    let (means, voxels) = (study.features("means"), study.features("voxels"));

    for ripple in [5e-5, 0.04] {
        let mut rippled = mask(&grid());
        (0..)
            .zip(&mut rippled.values)
            .for_each(|(at, value)| *value += ripple * (at % 3 - 1) as f32);
        study.image("mask.nii", &rippled);
        // The labels 1, 2 and 7 in steps of 7/255, as nibabel stores them in a byte.
        let mut stored = atlas(&grid());
        stored.values.iter_mut().for_each(|label| *label = (*label * 255.0 / 7.0).round());
        let mut bytes = nifti::encode(&stored, Storage::Int16);
        bytes[112..116].copy_from_slice(&(7.0_f32 / 255.0).to_le_bytes());
        study.0.write("atlas.nii", bytes);
        study.extract();
        assert_eq!(
            (study.features("means"), study.features("voxels")),
            (means.clone(), voxels.clone())
        );
    }
}

#[test]
fn an_sform_that_mirrors_the_qform_is_used_only_if_the_workflow_trusts_it() {
    let study = study(&["a", "b"]);
    let mut bytes = nifti::encode(&noise(&grid(), 1, 0), Storage::Float32);
    study.0.write("a.nii", &bytes);
    // A qform without a rotation, whose third axis is flipped.
    bytes[252] = 1;
    bytes[76..80].copy_from_slice(&(-1.0_f32).to_le_bytes());
    study.0.write("b.nii", &bytes);
    study.workflow(MAPS).0.refuses(&["check", "workflow.toml"], &["b.nii", "`trust_sform = true`"]);
    study.refuses(&["b.nii", "opposite sides"]);
    study.workflow(&MAPS.replace(" }", ", trust_sform = true }")).extract();
    assert_eq!(study.features("means").row(0), study.features("means").row(1));
}
