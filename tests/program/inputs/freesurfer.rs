//! Tests FreeSurfer's folders as a modality, and as a source of covariates.

use std::fs;

use itertools::Itertools;

use super::init::{init, report};
use super::*;
use crate::sandbox::{number, real_data};

const CORTEX: [&str; 3] = ["bankssts", "G&S_cingul-Ant", "insula"];
const SUBCORTEX: [&str; 3] = ["Left-Thalamus-Proper", "Left-Hippocampus", "Optic-Chiasm"];

fn etiv(subject: usize) -> f64 {
    (1e5 * value(subject, 4)).round()
}

fn holes(subject: usize) -> usize {
    if subject == 5 { 400 } else { 20 + subject * 7 % 23 }
}

/// Writes a subject's statistics. Site `b` has the names of version 7, and site `a` those of 6.
fn write_subject(sandbox: &Sandbox, subject: usize, parcellation: &str) {
    let write = |name: &str, text: String| {
        let newer = text.replace("-Proper", "").replace('&', "_and_");
        let text = if site(subject) == "a" { text } else { newer };
        sandbox.write(&format!("subjects/sub-{}/stats/{name}.stats", id(subject)), text);
    };
    for (first, side) in [(0, "lh"), (3, "rh")] {
        let row = |(at, region): (usize, &&str)| {
            let (thickness, area) = (value(subject, first + at), value(subject + 9, first + at));
            format!("{region:40} 1181 {:.0} 2297 {:.3} 0.428\n", 100.0 * area, thickness / 5.0)
        };
        let head = "# ColHeaders StructName NumVert SurfArea GrayVol ThickAvg ThickStd\n";
        let rows = CORTEX.iter().enumerate().map(row).join("");
        write(&format!("{side}.{parcellation}"), format!("# hemi {side}\n{head}{rows}"));
    }
    let row = |(at, region): (usize, &&str)| {
        format!("  {at} 10 6790 {:.1} {region} 35.8\n", 500.0 * value(subject + 3, at))
    };
    let (holes, etiv, rows) =
        (holes(subject), etiv(subject), SUBCORTEX.iter().enumerate().map(row).join(""));
    write(
        "aseg",
        format!(
            "# Measure lhSurfaceHoles, lhSurfaceHoles, Number of defect holes, {holes}, unitless\n\
             # Measure rhSurfaceHoles, rhSurfaceHoles, Number of defect holes, 21, unitless\n\
             # Measure EstimatedTotalIntraCranialVol, eTIV, Estimated Volume, {etiv:.6}, mm^3\n\
             # NRows 3\n# ColHeaders  Index SegId NVoxels Volume_mm3 StructName normMean\n{rows}"
        ),
    );
}

fn folders(blocks: &[&str], parcellation: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("people.csv", people());
    sandbox.write("w.toml", blocks.concat());
    (0..SUBJECTS).for_each(|subject| write_subject(&sandbox, subject, parcellation));
    sandbox
}

const THICKNESS: &str =
    "[modality.t]\nkind = 'freesurfer'\npath = 'subjects/sub-{id}'\nmeasure = 'thickness'\n";

#[test]
fn regions_are_matched_by_name_and_an_absent_one_is_missing() {
    let sandbox = folders(&[COHORT, THICKNESS], "aparc");
    let file = "subjects/sub-001/stats/lh.aparc.stats";
    let text = sandbox.read(file);
    sandbox.write(file, text.lines().filter(|line| !line.starts_with("bankssts")).join("\n"));
    let (features, warnings) = extract(&sandbox);
    let names = column(&sandbox, "x/t.features.tsv", "feature");
    assert_eq!(features.dim(), (SUBJECTS, 6));
    for (at, (side, region)) in ["lh", "rh"].into_iter().cartesian_product(CORTEX).enumerate() {
        let name = format!("{side}_{region}_thickness");
        let column = features.column(names.iter().position(|own| *own == name).unwrap());
        for (subject, found) in column.iter().enumerate() {
            let is_right = (found - value(subject, at) / 5.0).abs() < 1e-6;
            assert!(if (subject, at) == (0, 0) { found.is_nan() } else { is_right }, "{name}");
        }
    }
    assert!(warnings.contains("1 of 12 subjects have far more surface defects"), "{warnings}");
    let quality = sandbox.table("x/qc.tsv");
    let figures = ["etiv", "euler_lh", "euler_rh", "euler"].map(|name| number(&quality[5], name));
    assert_eq!(figures, [etiv(5), -798.0, -40.0, -419.0]);

    sandbox.write(file, &text[..text.len() - 12]);
    sandbox.refuses(&["extract", "w.toml", "--out", "y"], &[file, "line 5"]);
}

#[test]
fn head_size_and_euler_numbers_act_as_columns_of_the_cohort() {
    let model = MODEL.replace("\"age\", \"sex\"", "\"etiv\", \"euler\"");
    let volume = THICKNESS.replace("'thickness'", "'volume'\nparcellation = 'aseg'");
    let limit = "where = { euler = { min = -200 } }\n";
    let sandbox = folders(&[COHORT, limit, &volume, &model], "aparc");
    let decisions = |out: &str| {
        sandbox.succeeds(&["submit", "w.toml", "--out", out]);
        column(&sandbox, &format!("{out}/predictions.tsv"), "decision")
    };
    let derived = decisions("derived");
    assert_eq!(derived.len(), SUBJECTS - 1);

    // The model decides the measure, and the workflow that is scored only says where the files are.
    let predict = |workflow: &str| {
        sandbox.write("new.toml", [COHORT, workflow].concat());
        sandbox.succeeds(&["predict", "derived/models/m.model", "new.toml", "--out", "p.tsv"]);
        let found = column(&sandbox, "p.tsv", "decision");
        fs::remove_file(sandbox.path("p.tsv")).unwrap();
        found
    };
    let scored = predict(&volume);
    assert!(scored.len() == SUBJECTS && scored == predict(THICKNESS));

    let sizes = with_column(&people(), "etiv", |subject| etiv(subject).to_string());
    let euler = |subject: usize| (2.0 - (holes(subject) + 21) as f64).to_string();
    sandbox.write("people.csv", with_column(&sizes, "euler", euler));
    assert_eq!(decisions("typed"), derived);
}

#[test]
fn init_takes_freesurfer_and_fastsurfer_folders_to_a_report() {
    for parcellation in ["aparc", "aparc.DKTatlas.mapped"] {
        let sandbox = folders(&[], parcellation);
        let workflow = init(".", &sandbox, &[]);
        for line in ["\"subjects/sub-{id}\"", "measure = \"area\"", "\"etiv\"", "\"euler\""] {
            assert!(workflow.contains(line), "{workflow}");
        }
        assert!(report(&sandbox).iter().all_equal_value() == Ok(&SUBJECTS));
    }
}

#[test]
#[cfg_attr(not(real_data), ignore = "needs ORCHESTRATOR_TEST_DATA")]
fn freesurfers_own_sample_reads_as_its_columns_say() {
    let sandbox = Sandbox::new();
    sandbox.write("people.csv", "id,site,dx\n001,a,sz\n");
    let text = |name: &str| fs::read_to_string(real_data("surfaces/stats").join(name)).unwrap();
    for (files, keys, [name, value], count) in [
        (&["lh.aparc.stats", "rh.aparc.stats"][..], "'thickness'", [0, 4], 68),
        (&["aseg.stats"], "'volume'\nparcellation = 'aseg'", [4, 3], 45),
    ] {
        files
            .iter()
            .for_each(|it| sandbox.write(&format!("subjects/sub-001/stats/{it}"), text(it)));
        sandbox.write("w.toml", [COHORT, &THICKNESS.replace("'thickness'", keys)].concat());
        let features = extract(&sandbox).0;
        let names = column(&sandbox, "x/t.features.tsv", "feature");
        let whole = files.iter().map(|file| text(file)).join("");
        let rows = whole.lines().filter(|line| !line.starts_with('#')).collect_vec();
        assert_eq!((rows.len(), names.len()), (count, count));
        for (at, cells) in rows.iter().map(|row| row.split_whitespace().collect_vec()).enumerate() {
            let error = features[[0, at]] - cells[value].parse::<f64>().unwrap();
            assert!(names[at].contains(cells[name]) && error.abs() < 1e-6, "{cells:?}");
        }
        fs::remove_dir_all(sandbox.path("x")).unwrap();
    }
}
