//! Tests every measure against nilearn or NumPy (`tests/reference/image_features.py`), and against
//! FSL.

use std::collections::BTreeMap;
use std::fs;

use ndarray::Array1;
use orchestrator_imaging::bold::{Confounds, MotionFormat};
use orchestrator_imaging::nifti;

use super::{EXTRACT, Study, assert_close};
use crate::sandbox::{Sandbox, number, real_data, repository};

/// Extracts the workflow in a folder of `tests/reference`, and compares every modality with
/// `features.json`.
pub(super) fn agreeing_with_reference(folder: &str) -> Study {
    let study = Study(Sandbox::new());
    study.0.copy_files(&repository("tests/reference").join(folder));
    study.0.succeeds(&[&EXTRACT[..], &["--maps"]].concat());
    let expected: BTreeMap<String, Vec<Option<f32>>> =
        serde_json::from_str(&study.0.read("features.json")).unwrap();
    assert_eq!(expected.len(), study.0.read("workflow.toml").matches("kind = ").count());
    for (modality, values) in &expected {
        // A feature that a whole site lacks is dropped.
        let values: Array1<f32> = values.iter().flatten().copied().collect();
        assert_close(modality, study.features(modality).row(0), values.view());
    }
    study
}

#[test]
fn every_measure_agrees_with_its_reference() {
    let study = agreeing_with_reference("images");
    let mut folders = vec![study.0.path("out/maps/alff")];
    while folders[0].is_dir() {
        folders = fs::read_dir(&folders[0]).unwrap().map(|entry| entry.unwrap().path()).collect();
    }
    let map = nifti::read(&folders[0]).unwrap();
    assert!(map.grid.matches(&nifti::read(&study.0.path("mask.nii.gz")).unwrap().grid));
    for (row, &value) in study.0.table("out/alff.features.tsv").iter().zip(&study.features("alff"))
    {
        let voxel = map.grid.nearest(["x", "y", "z"].map(|axis| number(row, axis))).unwrap();
        assert_eq!(map.values[map.grid.offset(voxel)], value);
    }
}

fn confounds(path: &str) -> Confounds {
    let format = MotionFormat::of_file(path.rsplit('/').next().unwrap());
    let bytes = fs::read(real_data(path)).unwrap();
    Confounds::parse(path, &bytes, format.or(Some(MotionFormat::Fsl))).unwrap()
}

/// `expected` ends with the last volume.
#[track_caller]
fn assert_displacement(table: &Confounds, expected: &[f64]) {
    let ours = table.motion().unwrap().framewise_displacement();
    assert!(expected.len() > 15 && ours.len() >= expected.len() && ours[0] == 0.0);
    for (ours, expected) in ours.iter().rev().zip(expected.iter().rev()) {
        assert!((ours - expected).abs() < 1e-4, "{ours} against {expected}");
    }
}

#[test]
#[cfg_attr(not(real_data), ignore = "needs ORCHESTRATOR_TEST_DATA")]
fn framewise_displacement_is_fsls() {
    let mut pairs = vec![(
        "side_files/fsl/fsl_mcflirt_movpar.txt".to_owned(),
        "side_files/fsl/fsl_motion_outliers_fd.txt".to_owned(),
    )];
    for entry in fs::read_dir(real_data("cobre/motion")).unwrap() {
        let folder = format!("cobre/motion/{}", entry.unwrap().file_name().display());
        pairs.push((format!("{folder}/rest_mcf.par"), format!("{folder}/out_fd.txt")));
    }
    assert_eq!(pairs.len(), 149);
    for (motion, displacement) in pairs {
        let text = fs::read_to_string(real_data(&displacement)).unwrap();
        let expected: Vec<f64> = text.split_whitespace().map(|fd| fd.parse().unwrap()).collect();
        assert_displacement(&confounds(&motion), &expected);
    }
}

#[test]
#[cfg_attr(not(real_data), ignore = "needs ORCHESTRATOR_TEST_DATA")]
fn each_generation_of_fmriprep_confounds_has_every_regressor() {
    for file in [
        "fmriprep_camelcase/sub-01_ses-01_task-rest_desc-confounds_regressors.tsv",
        "fmriprep_regressors/test_desc-confounds_regressors.tsv",
        "fmriprep_21_ds000030/sub-10159_task-rest_desc-confounds_timeseries.tsv",
    ] {
        let table = confounds(&format!("side_files/{file}"));
        // Two displacements in nilearn's sample do not follow from its own motion parameters.
        let trusted_from = if file.contains("test_desc") { 12 } else { 0 };
        let stated = table.columns("framewise_displacement").unwrap().remove(0);
        assert_displacement(&table, &stated[trusted_from..]);
        for name in ["white_matter", "csf", "global", "a_comp_cor_00"] {
            assert_eq!(table.columns(name).unwrap().len(), 1, "{file}: {name}");
        }
    }
    let spm = confounds("side_files/spm/rp_sub-01_task-auditory_bold.txt").motion().unwrap();
    let (translation, rotation) = spm.largest_excursion();
    assert!(translation > 0.1 && rotation < 2.0, "{translation} mm, {rotation} degrees");
}

#[test]
#[cfg_attr(not(real_data), ignore = "needs ORCHESTRATOR_TEST_DATA")]
fn aal_90_has_the_same_names_under_either_numbering() {
    let study = Study::new(&["one"]);
    for (from, name) in [
        ("atlases/dpabi/GreyMask_02_61x73x61.hdr", "grey.hdr"),
        ("atlases/dpabi/GreyMask_02_61x73x61.img", "grey.img"),
        ("atlases/mricron/aal.nii.gz", "fine.nii.gz"),
        ("atlases/abide_pcp/aal_mask_pad.nii.gz", "coded.nii.gz"),
        ("atlases/mricron/aal.nii.txt", "aal.txt"),
        ("abide1/aal_labels.csv", "aal.csv"),
        ("abide1/rois_aal/Pitt_0050003_rois_aal.1D.gz", "one.1D.gz"),
    ] {
        study.copy(&real_data(from), name);
    }
    study.workflow(
        "[modality]
        fine = { kind = 'regions', path = 'grey.img', atlas = 'fine.nii.gz', labels = 'aal.txt', regions = '1-90' }
        coded = { kind = 'regions', path = 'grey.hdr', atlas = 'coded.nii.gz', labels = 'aal.txt', regions = '1-90' }
        fc = { kind = 'connectivity', timeseries = '{id}.1D.gz', labels = 'aal.csv', regions = '1-90' }",
    );
    study.extract();
    let names = |modality: &str| -> Vec<String> {
        let rows = study.0.table(&format!("out/{modality}.features.tsv"));
        rows.iter().map(|row| row["region"].clone()).collect()
    };
    assert_eq!(names("fine"), names("coded"));
    assert_eq!((names("fine").len(), names("fine")[89].as_str()), (90, "Temporal_Inf_R"));
    assert!(study.features("fine").iter().all(|&grey| grey > 0.5));
    let edges = study.0.table("out/fc.features.tsv");
    assert_eq!((edges.len(), edges[4004]["region_1"].as_str()), (4005, "Temporal_Inf_R"));
}

#[test]
#[cfg_attr(not(real_data), ignore = "needs ORCHESTRATOR_TEST_DATA")]
fn real_motion_is_read_in_its_own_format_and_refused_in_every_other() {
    use MotionFormat::{Afni, Fsl, Hcp, Spm};
    for entry in fs::read_dir(real_data("cobre/motion")).unwrap() {
        let folder = entry.unwrap().file_name();
        let motion =
            confounds(&format!("cobre/motion/{}/rest_mcf.par", folder.display())).motion().unwrap();
        for written in [Spm, Fsl, Afni, Hcp] {
            let line = |&[x, y, z, a, b, c]: &[f64; 6]| {
                let [pitch, yaw, roll] = [a, b, c].map(f64::to_degrees);
                match written {
                    Spm => format!("{x} {y} {z} {a} {b} {c}\n"),
                    Fsl => format!("{a} {b} {c} {x} {y} {z}\n"),
                    Afni => format!("{roll} {pitch} {yaw} {z} {x} {y}\n"),
                    Hcp => format!("{x} {y} {z} {pitch} {yaw} {roll}\n"),
                }
            };
            let text: String = motion.0.iter().map(line).collect();
            // Degrees and mm are of one size, so AFNI's order cannot be told from the HCP's.
            for read in [Spm, Fsl, Afni, Hcp] {
                let table = Confounds::parse("", text.as_bytes(), Some(read)).unwrap();
                if read == written {
                    assert_displacement(&table, &motion.framewise_displacement());
                } else if !matches!((written, read), (Afni, Hcp) | (Hcp, Afni)) {
                    assert!(table.motion().is_err(), "{folder:?}: {written:?} as {read:?}");
                }
            }
        }
    }
}
