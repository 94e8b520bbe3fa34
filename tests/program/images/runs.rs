//! Tests which runs are used, and what is said of their quality.

use super::{Study, atlas, grid, noise, paint};
use crate::sandbox::number;

const FC: &str = "
    [modality.fc]
    kind = 'connectivity'
    bold = 'rest'
    atlas = 'atlas.nii'
    [bold.rest]
    path = '{id}_run-*.nii'
    confounds = 'rp_{id}_run-*.txt'
";

/// Returns a run of 20 volumes whose motion parameter `axis` follows `position`.
fn run(study: &Study, name: &str, seed: u64, axis: usize, position: impl Fn(f64) -> f64) {
    study.image(&format!("{name}.nii"), &noise(&grid(), 20, seed));
    let row = |t: i32| {
        let cell = |at: usize| format!("{:.4} ", if at == axis { position(t.into()) } else { 0.0 });
        (0..6).map(cell).collect::<String>() + "\n"
    };
    study.0.write(&format!("rp_{name}.txt"), (0..20).map(row).collect::<String>());
}

#[test]
fn motion_excludes_runs_and_a_subject_keeps_those_that_pass() {
    let study = Study::new(&["calm", "drifts", "fidgets", "jumps", "mixed", "turns"]);
    study.image("atlas.nii", &atlas(&grid()));
    for id in ["calm", "mixed"] {
        run(&study, &format!("{id}_run-1"), 0, 0, |t| if t < 10.0 { 0.0 } else { 0.6 });
    }
    run(&study, "mixed_run-2", 1, 1, |t| 0.1 * t);
    run(&study, "drifts_run-1", 2, 1, |t| 0.1 * t);
    run(&study, "fidgets_run-1", 3, 2, |t| 0.6 * (t / 2.0 % 2.0).floor());
    run(&study, "jumps_run-1", 4, 0, |t| if t < 5.0 { 0.0 } else { 1.2 });
    run(&study, "turns_run-1", 5, 4, |t| 0.002 * t);
    let limits = "scrub_fd = 0.5\nscrub_after = 1\nmin_volumes = 15\nmax_translation = 1.5\n\
                  max_rotation = 1.5\nmax_translation_step = 1";
    let ran = study.workflow(&format!("{FC}{limits}")).extract();
    assert!(ran.stderr.contains("a run is left out"), "{}", ran.stderr);
    assert_eq!(study.subjects("fc"), ["calm", "mixed"]);
    assert_eq!(study.features("fc").row(0), study.features("fc").row(1));
    for (id, reason) in [
        ("drifts", "`max_translation`: 1.900"),
        ("fidgets", "too few volumes"),
        ("jumps", "`max_translation_step`: 1.200"),
        ("turns", "`max_rotation`: 2.177"),
    ] {
        assert!(study.row("excluded.tsv", id)["reason"].contains(reason), "{id}");
    }
    let figures = ["runs", "volumes", "kept_volumes", "mean_fd", "max_fd", "coverage"];
    let quality = study.row("qc.tsv", "mixed");
    assert_eq!(figures.map(|figure| number(&quality, figure)), [1.0, 20.0, 18.0, 0.03, 0.6, 1.0]);
    assert_eq!(number(&study.row("qc.tsv", "drifts"), "max_translation"), 1.9);
}

#[test]
fn files_that_could_belong_to_another_run_or_subject_are_refused() {
    let study = Study::new(&["a"]);
    study.image("atlas.nii", &atlas(&grid()));
    run(&study, "a_run-1", 0, 0, |_| 0.0);
    run(&study, "a_run-2", 1, 0, |_| 0.0);
    std::fs::rename(study.0.path("rp_a_run-2.txt"), study.0.path("rp_a_run-3.txt")).unwrap();
    study.workflow(FC).refuses(&["a_run-2.nii", "rp_a_run-3.txt", "do not pair up"]);
    study.workflow(&FC.replace("{id}_run-*.nii", "{id}*.nii")).refuses(&["`*` beside a column"]);

    study.copy(&study.0.path("rp_a_run-1.txt"), "motion.txt");
    let unnamed = FC.replace("rp_{id}_run-*", "motion").replace("run-*", "run-1");
    study.workflow(&unnamed).refuses(&["motion.txt", "`motion_format`"]);
}

#[test]
fn a_map_unlike_its_sites_others_stands_out() {
    let ids = ["a", "b", "c", "d", "e", "f", "g", "h", "mirrored"];
    let study = Study::new(&ids);
    for (seed, id) in (0..).zip(ids) {
        let side = if id == "mirrored" { -1.0 } else { 1.0 };
        let mut draws = noise(&grid(), 1, seed).values.into_iter().map(f64::from);
        let map = paint(&grid(), 1, |_, [x, _, _]| 3.0 * side * x + draws.next().unwrap());
        study.image(&format!("{id}.nii"), &map);
    }
    let ran = study.workflow("[modality.grey]\nkind = 'voxels'\npath = '{id}.nii'").extract();
    assert!(ran.stderr.contains("1 of 9 subjects look unlike"), "{}", ran.stderr);
    let likeness = |id| number(&study.row("qc.tsv", id), "likeness");
    assert!(likeness("a") > 0.9 && likeness("mirrored") < -0.9);
}

#[test]
fn time_series_of_different_regions_are_never_stacked() {
    let study = Study::new(&["a", "b"]);
    for (id, header) in [("a", "#1\t#2\t#7"), ("b", "#1\t#7\t#9")] {
        let row = |t: usize| format!("{}.5\t{}.5\t{}.5\n", t % 3, t % 4, t * t % 5);
        let rows: String = (0..12).map(row).collect();
        study.0.write(&format!("{id}.1D"), format!("{header}\n{rows}"));
    }
    let fc = "[modality.fc]\nkind = 'connectivity'\ntimeseries = '{id}.1D'\n";
    study.workflow(fc).refuses(&["region 2", "has 7"]);
    study.workflow(&format!("{fc}regions = [1, 7]")).extract();
    assert_eq!(study.features("fc").dim(), (2, 1));
}

#[test]
fn afnis_motion_is_in_degrees_and_is_not_taken_for_fsls() {
    let study = Study::new(&["a"]);
    study.image("atlas.nii", &atlas(&grid()));
    study.image("a_run-1.nii", &noise(&grid(), 20, 0));
    // As 3dvolreg's `-dfile` writes it. Every parameter steps by 0.02 mm or degrees.
    let row =
        |t: u8| format!("{t} {}7.1 7.0\n", format!("{:.4} ", 0.02 * f64::from(t % 2)).repeat(6));
    study.0.write("a_dfile.1D", (0..20).map(row).collect::<String>());
    let afni = FC.replace("rp_{id}_run-*.txt", "{id}_dfile.1D");
    study.workflow(&afni).extract();
    let expected = 3.0 * (0.02 + 50.0 * 0.02_f64.to_radians());
    assert!((number(&study.row("qc.tsv", "a"), "max_fd") - expected).abs() < 1e-5);
    study.workflow(&format!("{afni}motion_format = 'fsl'")).refuses(&["a_dfile.1D", "\"afni\""]);
}
