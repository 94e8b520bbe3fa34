//! Traps that users of similar tools have fallen into.

use orchestrator_imaging::nifti::{self, Storage};
use orchestrator_imaging::{Grid, Image};

use super::{EXTRACT, Study, assert_close, atlas, grid, mask, noise, paint};
use crate::sandbox::number;

const EVERY_KIND: &str = "
    [bold.rest]
    path = '{id}/bold.nii'
    mask = 'mask.nii'
    band = [0.01, 0.1]
    [modality]
    alff = { kind = 'alff', bold = 'rest' }
    reho = { kind = 'reho', bold = 'rest' }
    fc = { kind = 'connectivity', bold = 'rest', atlas = 'atlas.nii' }
    grey = { kind = 'voxels', path = '{id}/grey.nii', mask = 'mask.nii', smooth_fwhm = 4 }
    means = { kind = 'regions', path = '{id}/grey.nii', atlas = 'atlas.nii' }";

const ALFF: &str = "
    [modality.alff]
    kind = 'alff'
    bold = 'rest'
    [bold.rest]
    path = '{id}.nii'
    mask = 'mask.nii'
    band = [0.01, 0.1]
";

fn with_assets(ids: &[&str]) -> Study {
    let study = Study::new(ids);
    study.image("mask.nii", &mask(&grid()));
    study.image("atlas.nii", &atlas(&grid()));
    study
}

fn scan(study: &Study, id: &str, on: &Grid) {
    study.image(&format!("{id}/bold.nii"), &noise(on, 30, 1));
    study.image(&format!("{id}/grey.nii"), &noise(on, 1, 2));
}

fn flipped() -> Grid {
    Grid::upright([8, 7, 6], [-3.0, 3.0, 3.0], [10.5, -9.0, -7.5])
}

#[test]
fn the_same_brain_gives_the_same_features_however_its_file_is_laid_out() {
    let study = with_assets(&["a", "flipped", "nudged", "turned"]);
    let mut nudged = grid();
    nudged.affine.iter_mut().flatten().for_each(|entry| *entry += 1e-5);
    let affine = [[0.0, 0.0, 3.0, -10.5], [-3.0, 0.0, 0.0, 9.0], [0.0, 3.0, 0.0, -7.5]];
    let turned = Grid { shape: [7, 6, 8], affine };
    for (id, on) in [("a", grid()), ("flipped", flipped()), ("nudged", nudged), ("turned", turned)]
    {
        scan(&study, id, &on);
    }
    study.workflow(EVERY_KIND).extract();
    let plain = ["alff", "reho", "fc", "grey", "means"].map(|name| (name, study.features(name)));
    for (modality, features) in &plain {
        assert_eq!(features.nrows(), 4);
        features.outer_iter().for_each(|row| assert_close(modality, row, features.row(0)));
    }

    let finer = Grid::upright([30, 21, 18], [-1.0, 1.0, 1.0], [14.5, -10.0, -8.5]);
    study.image("atlas.nii", &atlas(&finer));
    study.image("mask.nii", &mask(&Grid::upright([10, 7, 6], [3.0; 3], [-16.5, -9.0, -7.5])));
    study.extract();
    for (modality, features) in &plain {
        assert_close(modality, study.features(modality).row(1), features.row(0));
    }
}

#[test]
fn grids_that_differ_are_never_stacked_without_a_mask() {
    let study = Study::new(&["a", "b"]);
    study.image("a.nii", &noise(&grid(), 1, 0));
    study.image("b.nii", &noise(&flipped(), 1, 1));
    study.workflow("[modality.grey]\nkind = 'voxels'\npath = '{id}.nii'");
    study.refuses(&["[3.0, 0.0, 0.0, -10.5]", "[-3.0, 0.0, 0.0, 10.5]", "`mask`"]);
}

#[test]
fn an_image_without_orientation_is_not_matched_by_guessing() {
    let study = with_assets(&["a"]);
    let mut bytes = nifti::encode(&noise(&grid(), 30, 0), Storage::Float32);
    bytes[254] = 0;
    study.0.write("a.nii", bytes);
    study.workflow(ALFF).refuses(&["a.nii", "mask.nii", "neither a qform nor an sform"]);
}

#[test]
fn a_region_outside_the_field_of_view_is_missing_and_keeps_its_column() {
    let study = with_assets(&["cropped", "padded", "whole"]);
    scan(&study, "whole", &grid());
    scan(&study, "cropped", &Grid { shape: [6, 7, 6], ..grid() });
    for (name, volumes, seed) in [("padded/bold.nii", 30, 1), ("padded/grey.nii", 1, 2)] {
        let mut image = noise(&grid(), volumes, seed);
        image.values.chunks_mut(8).for_each(|line| line[6..].fill(0.0));
        study.image(name, &image);
    }
    let lenient = EVERY_KIND.replace(" }", ", max_missing = 0.9 }");
    let tangent = "\ntangent = { kind = 'connectivity', bold = 'rest', atlas = 'atlas.nii', \
                   measure = 'tangent', max_missing = 0.9 }";
    let ran = study.workflow(&(lenient + tangent)).extract();
    assert!(ran.stderr.contains("coverage is 77.8 %"), "{}", ran.stderr);

    let labels = study.0.table("out/means.features.tsv");
    assert_eq!(labels.iter().map(|row| &row["label"]).collect::<Vec<_>>(), ["1", "2", "7"]);
    let (means, fc) = (study.features("means"), study.features("fc"));
    for subject in 0..2 {
        let expected = [means[[2, 0]], f32::NAN, means[[2, 2]]];
        assert_close("means", means.row(subject), (&expected).into());
        assert_close("fc", fc.row(subject), (&[f32::NAN, fc[[2, 1]], f32::NAN]).into());
    }
    let alff = study.features("alff");
    assert_close("alff", alff.row(1), alff.row(0));
    assert_eq!(alff.row(0).iter().filter(|value| value.is_nan()).count(), 2 * 6 * 6);
    let covariance = study.features("tangent");
    assert!(covariance.iter().all(|value| value.is_finite()) && covariance[[0, 2]] > 0.0);

    study.workflow(EVERY_KIND).extract();
    assert_eq!(study.subjects("fc"), ["whole"]);
}

#[test]
fn the_sidecars_repetition_time_wins_and_none_is_guessed() {
    let ids = ["0", "1", "2", "2000"];
    let study = with_assets(&ids);
    for id in ids {
        study.image(&format!("{id}.nii"), &Image { tr: id.parse().ok(), ..noise(&grid(), 30, 0) });
    }
    study.workflow(ALFF).refuses(&["0.nii", "1.nii", "2000.nii", "repetition time", "`tr`"]);

    for id in ["0", "1", "2000"] {
        study.0.write(&format!("{id}.json"), r#"{"RepetitionTime": 2}"#);
    }
    let ran = study.extract();
    assert!(ran.stderr.contains("the header gives a TR of 2000"), "{}", ran.stderr);
    let by_sidecar = study.features("alff");
    by_sidecar.outer_iter().for_each(|row| assert_eq!(row, by_sidecar.row(2)));

    study.workflow(&format!("{ALFF}tr = 3")).extract();
    assert_eq!(number(&study.row("qc.tsv", "1"), "tr"), 3.0);
    assert_ne!(study.features("alff"), by_sidecar);
}

#[test]
fn only_the_first_row_of_confounds_may_be_missing() {
    let study = with_assets(&["a"]);
    study.image("a.nii", &noise(&grid(), 30, 0));
    let write = |rows: usize, gap: usize| {
        let cell = |t: usize| if t == gap { "n/a".to_owned() } else { format!("{}.5", t * t % 7) };
        let lines: String = (0..rows).map(|t| format!("{}.25\t{}\n", t % 3, cell(t))).collect();
        study.0.write("a.tsv", format!("csf\tcsf_derivative1\n{lines}"));
    };
    study.workflow(&format!("{ALFF}confounds = '{{id}}.tsv'\nregress = ['csf*']"));
    write(30, 0);
    study.extract();
    assert!(study.features("alff").iter().all(|value| value.is_finite()));
    write(30, 9);
    study.refuses(&["a.tsv:11", "csf_derivative1"]);
    write(29, 0);
    study.refuses(&["a.tsv", "29 rows", "30 volumes"]);
}

#[test]
fn unreadable_files_are_named_together_and_the_others_stay_cached() {
    let broken = ["checksum", "cut", "huge", "liar", "link", "pointer"];
    let study = Study::new(&[&broken[..], &["good"]].concat());
    let image = noise(&grid(), 1, 0);
    let whole = nifti::encode_gzip(&image, Storage::Float32);
    study.0.write("good.nii.gz", &whole);
    study.0.write("cut.nii.gz", &whole[..whole.len() - 100]);
    let mut damaged = whole.clone();
    damaged[whole.len() - 6] ^= 1;
    study.0.write("checksum.nii.gz", damaged);
    for (id, length) in [("liar", 600_i16), ("huge", 30_000)] {
        let mut bytes = nifti::encode(&image, Storage::Float32);
        bytes[42..48].copy_from_slice(&length.to_le_bytes().repeat(3));
        study.0.write(&format!("{id}.nii.gz"), bytes);
    }
    std::os::unix::fs::symlink(".git/annex/objects/x", study.0.path("link.nii.gz")).unwrap();
    study.0.write("pointer.nii.gz", "/annex/objects/MD5E-s1--0.nii.gz\n");

    let grey = "[modality.grey]\nkind = 'voxels'\npath = '{id}.nii.gz'";
    let names = broken.map(|id| format!("{id}.nii.gz"));
    study.workflow(grey).refuses(&names.each_ref().map(String::as_str));
    study.workflow(&format!("unreadable = 'exclude'\n{grey}")).extract();
    assert_eq!(study.subjects("grey"), ["good"]);
    for (id, cause) in [("cut", "truncated"), ("liar", "truncated"), ("pointer", "datalad get")] {
        assert!(study.row("excluded.tsv", id)["reason"].contains(cause), "{id}");
    }
}

#[test]
fn a_run_that_cannot_fit_the_memory_budget_is_refused_with_an_estimate() {
    let study = Study::new(&["a"]);
    let large = Grid::upright([40, 40, 40], [3.0; 3], [0.0; 3]);
    study.image("mask.nii", &paint(&large, 1, |_, _| 1.0));
    let run = Image::new(large, (0..64_000 * 200).map(|n| (n % 7) as f32).collect());
    study.0.write("a.nii", nifti::encode(&Image { tr: Some(2.0), ..run }, Storage::Int16));
    let ran = study.workflow(ALFF).0.run(&[&EXTRACT[..], &["--memory", "40M"]].concat());
    assert!(ran.status != Some(0) && ran.stderr.contains("--memory"), "{}", ran.stderr);
    study.0.succeeds(&[&EXTRACT[..], &["--memory", "200M"]].concat());
}

#[test]
fn time_series_never_leave_as_voxels_or_as_a_matrix() {
    let study = Study::new(&["a"]);
    study.image("a.nii", &noise(&grid(), 30, 0));
    study.workflow("[modality.raw]\nkind = 'voxels'\npath = '{id}.nii'");
    study.refuses(&["a.nii", "30 volumes"]);
    study.workflow("[modality.raw]\nkind = 'matrix'\npath = '{id}.txt'");
    study.0.write("a.txt", "0.1 0.2\n0.3 0.4\n0.5 0.6\n");
    study.refuses(&["a.txt", "not square"]);
    study.0.write("a.txt", "0.1 0.2\n0.3 0.4\n");
    study.refuses(&["a.txt", "not symmetric"]);
}
