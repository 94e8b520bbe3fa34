//! Inputs whose measures are known in closed form.

use std::f64::consts::TAU;

use super::{Study, atlas, grid, noise, paint};

#[test]
fn waves_in_step_have_their_amplitude_and_full_concordance() {
    let study = Study::new(&["one"]);
    // Bins 8 and 25 of 64, at 0.0625 and 0.195 Hz. Being even about the middle, they have no trend.
    let wave = |bin: f64, t: usize| (TAU * bin * (t as f64 - 31.5) / 64.0).cos();
    let signal = |t| 6.0 * wave(8.0, t) + 2.0 * wave(25.0, t);
    study.image("waves.nii", &paint(&grid(), 64, |t, _| 1000.0 + signal(t)));
    // The left half rises and the right half falls.
    study.image("ramps.nii", &paint(&grid(), 64, |t, [x, _, _]| 1000.0 - x * t as f64));
    let inner = paint(&grid(), 1, |_, [x, y, z]| f64::from(x.abs() < 5.0 && y == 0.0 && z == 1.5));
    study.image("mask.nii", &inner);
    study.workflow(
        "[bold]
        waves = { path = 'waves.nii', mask = 'mask.nii', band = [0.01, 0.08] }
        ramps = { path = 'ramps.nii', mask = 'mask.nii' }
        [modality]
        alff = { kind = 'alff', bold = 'waves', normalize = 'none' }
        falff = { kind = 'falff', bold = 'waves' }
        reho = { kind = 'reho', bold = 'ramps', normalize = 'none' }",
    );
    study.extract();
    // The band holds bins 2 to 10. Of three neighbours, two opposed ones cancel: W = 1/3².
    for (modality, expected) in [
        ("alff", [6.0 / 9.0; 4]),
        ("falff", [6.0 / 8.0; 4]),
        ("reho", [1.0, 1.0 / 9.0, 1.0 / 9.0, 1.0]),
    ] {
        super::assert_close(modality, study.features(modality).row(0), (&expected).into());
    }
}

#[test]
fn kl_similarity_sees_shape_but_neither_shift_nor_scale() {
    let study = Study::new(&["one"]);
    let (draws, grid) = (noise(&grid(), 1, 0), grid());
    let draw = |[x, y, z]: [f64; 3]| draws.values[grid.offset(grid.nearest([x, y, z]).unwrap())];
    // Region 7 repeats region 1, moved and stretched; region 2 is skewed.
    let map = paint(&grid, 1, |_, [x, y, z]| match x {
        ..-3.0 => f64::from(draw([x, y, z])),
        ..6.0 => 4.0 * f64::from(draw([x - 9.0, y, z])) - 64.0,
        _ => (f64::from(draw([x, y, z])) / 5.0 - 20.0).exp(),
    });
    study.image("grey.nii", &map);
    study.image("atlas.nii", &atlas(&grid));
    study.workflow("[modality.kl]\nkind = 'kl-similarity'\npath = 'grey.nii'\natlas = 'atlas.nii'");
    study.extract();
    let [two_one, seven_one, seven_two] = study.features("kl").row(0).to_vec()[..] else {
        panic!()
    };
    assert!((seven_one - 1.0).abs() < 1e-6, "{seven_one}");
    assert!(two_one < 0.7 && (two_one - seven_two).abs() < 1e-6, "{two_one} {seven_two}");
}
