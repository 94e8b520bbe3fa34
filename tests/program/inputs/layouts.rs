//! Tests that `init` takes the folders that pipelines leave to a report, without an edit.

use std::fs;

use itertools::Itertools;
use orchestrator_imaging::nifti::{self, Storage};
use orchestrator_imaging::{Grid, Image};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::init::{init, report};
use super::*;
use crate::sandbox::repository;

/// The reference runs have this many volumes.
const VOLUMES: usize = 32;

/// Writes each subject's files, whose names have `{}` for the id, and checks that the proposed
/// workflow has `lines` and uses everyone.
#[track_caller]
fn reaches_a_report(
    sandbox: &Sandbox,
    files: impl Fn(&mut Draws) -> Vec<(String, Vec<u8>)>,
    lines: &[&str],
) {
    sandbox.write("participants.csv", people());
    let mut draws = Draws(ChaCha8Rng::seed_from_u64(0));
    for subject in 0..SUBJECTS {
        for (name, contents) in files(&mut draws) {
            sandbox.write(&name.replace("{}", &id(subject)), contents);
        }
    }
    let workflow = init(".", sandbox, &[]);
    lines.iter().for_each(|line| assert!(workflow.contains(line), "no {line} in {workflow}"));
    assert!(report(sandbox).iter().all_equal_value() == Ok(&SUBJECTS));
}

struct Draws(ChaCha8Rng);

impl Draws {
    fn table(&mut self, header: &str, columns: usize) -> Vec<u8> {
        let mut row =
            |_| (0..columns).map(|_| self.0.random_range(-0.002..0.002)).join("\t") + "\n";
        (header.to_owned() + &(0..VOLUMES).map(&mut row).join("")).into_bytes()
    }

    fn map(&mut self) -> Vec<u8> {
        let values = (0..64).map(|_| self.0.random_range(0.5..1.5)).collect();
        let grid = Grid::upright([4; 3], [3.0; 3], [0.0; 3]);
        nifti::encode(&Image::new(grid, values), Storage::Float32)
    }

    /// Returns the reference map of thickness, with a little noise in each of its 145 values.
    fn dense_map(&mut self) -> Vec<u8> {
        let mut file = reference("thickness.dscalar.nii");
        let second_bytes = file.iter_mut().rev().skip(2).step_by(4).take(145);
        second_bytes.for_each(|byte| *byte = self.0.random());
        file
    }
}

fn reference(name: &str) -> Vec<u8> {
    fs::read(repository("tests/reference/surfaces").join(name)).unwrap()
}

fn named(stem: &str, files: Vec<(&str, Vec<u8>)>) -> Vec<(String, Vec<u8>)> {
    files.into_iter().map(|(ending, contents)| (format!("{stem}{ending}"), contents)).collect()
}

#[test]
fn fmripreps_surfaces() {
    let sandbox = Sandbox::new();
    sandbox.write("atlas.dlabel.nii", reference("atlas.dlabel.nii"));
    let confounds = "trans_x\ttrans_y\ttrans_z\trot_x\trot_y\trot_z\twhite_matter\tcsf\n";
    let files = |draws: &mut Draws| {
        let (mut run, longer) = (reference("long_run_header.bin"), 8 * VOLUMES);
        run.extend(
            (0..145 * longer).flat_map(|_| draws.0.random_range(900..1100_i16).to_le_bytes()),
        );
        let table = (0..8).flat_map(|part| draws.table(if part == 0 { confounds } else { "" }, 8));
        let table = table.collect();
        let thickness = draws.dense_map();
        named(
            "fmriprep/sub-{}/",
            vec![
                ("func/sub-{}_task-rest_space-fsLR_den-91k_bold.dtseries.nii", run),
                ("func/sub-{}_task-rest_desc-confounds_timeseries.tsv", table),
                ("anat/sub-{}_space-fsLR_den-91k_thickness.dscalar.nii", thickness),
            ],
        )
    };
    let lines = ["[modality.cortex]", "[modality.surface_alff]", "atlas = \"atlas.dlabel.nii\""];
    reaches_a_report(&sandbox, files, &lines);
}

const XCP_D: &str = "xcp_d/sub-{}/func/sub-{}_task-rest_";

fn outliers() -> Vec<u8> {
    let flags = (0..VOLUMES).map(|volume| u8::from(volume % 8 == 3)).join("\n");
    format!("framewise_displacement\n{flags}\n").into_bytes()
}

#[test]
fn xcp_d() {
    let files = |draws: &mut Draws| {
        let mut series = |columns: usize| {
            draws
                .table(&((1..=columns).map(|at| format!("LH_Vis_{at}")).join("\t") + "\n"), columns)
        };
        let files = vec![
            ("space-fsLR_seg-4S156Parcels_stat-mean_timeseries.tsv", series(4)),
            ("space-fsLR_seg-4S1056Parcels_stat-mean_timeseries.tsv", series(5)),
            ("space-fsLR_seg-4S156Parcels_stat-pearsoncorrelation_relmat.tsv", series(4)),
            ("space-fsLR_den-91k_desc-denoised_bold.dtseries.nii", reference("bold.dtseries.nii")),
            ("space-fsLR_den-91k_stat-reho_boldmap.dscalar.nii", draws.dense_map()),
            ("outliers.tsv", outliers()),
        ];
        named(XCP_D, files)
    };
    let lines = ["seg-4S156Parcels_stat-mean_timeseries.tsv\"", "[modality.reho]"];
    reaches_a_report(&Sandbox::new(), files, &lines);
}

#[test]
fn volumes_that_xcp_d_interpolated_are_left_out() {
    let path = format!("{XCP_D}seg-Gordon_stat-mean_timeseries.tsv");
    let block = format!(
        "[modality.t]\nkind = 'connectivity'\ntimeseries = '{}'",
        path.replace("{}", "{id}")
    );
    let sandbox = study(&[COHORT, &block]);
    let whole = Draws(ChaCha8Rng::seed_from_u64(0)).table("left\tright\tmiddle\n", 3);
    let whole = String::from_utf8(whole).unwrap();
    let kept =
        whole.lines().enumerate().filter(|(line, _)| line % 8 != 4).map(|it| it.1).join("\n");
    for (subject, series, has_outliers) in
        [(0, &whole, true), (1, &kept, true), (2, &kept, false), (3, &whole, false)]
    {
        sandbox.write(&path.replace("{}", &id(subject)), series);
        if has_outliers {
            sandbox.write(&format!("{XCP_D}outliers.tsv").replace("{}", &id(subject)), outliers());
        }
    }
    sandbox.write("people.csv", people().lines().take(5).join("\n"));
    let features = extract(&sandbox).0;
    let is_censored = features.rows().into_iter().map(|row| row == features.row(2));
    assert_eq!(is_censored.collect_vec(), [true, true, true, false]);
}

#[test]
fn halfpipe() {
    let files = |draws: &mut Draws| {
        let files = vec![
            ("feature-corrMatrix_atlas-schaefer2011_timeseries.tsv", draws.table("", 4)),
            (
                "feature-corrMatrix_atlas-schaefer2011_desc-correlation_matrix.tsv",
                draws.table("", 4),
            ),
            ("feature-fALFF_falff.nii.gz", draws.map()),
            ("feature-fALFF_alff.nii.gz", draws.map()),
            ("feature-fALFF_mask.nii.gz", mask()),
            ("feature-reHo_reho.nii.gz", draws.map()),
            ("feature-reHo_mask.nii.gz", mask()),
        ];
        named("derivatives/halfpipe/sub-{}/func/task-rest/sub-{}_task-rest_", files)
    };
    let lines = ["schaefer2011_timeseries.tsv\"", "[modality.falff]", "feature-reHo_mask.nii.gz\""];
    reaches_a_report(&Sandbox::new(), files, &lines);
}

fn mask() -> Vec<u8> {
    let values = (0..64).map(|voxel| f32::from(voxel > 8)).collect();
    nifti::encode(&Image::new(Grid::upright([4; 3], [3.0; 3], [0.0; 3]), values), Storage::Float32)
}

#[test]
fn dpabi() {
    let sandbox = Sandbox::new();
    for name in ["BrainMask_05", "CsfMask_07", "GreyMask_02", "WhiteMask_09"] {
        sandbox.write(&format!("Masks/AllResampled_{name}_91x109x91.nii"), mask());
    }
    let files = |draws: &mut Draws| {
        let files = vec![
            ("ROISignals_FunImgARCWF/ROISignals_{}.txt", draws.table("", 4)),
            ("ROISignals_FunImgARCWF/ROICorrelation_{}.txt", draws.table("", 4)),
            ("ALFF_FunImgARCW/ALFFMap_{}.nii", draws.map()),
            ("ALFF_FunImgARCW/zALFFMap_{}.nii", draws.map()),
            ("ReHo_FunImgARCWF/zReHoMap_{}.nii", draws.map()),
        ];
        let others = vec![
            ("FunImgARCovs/ROISignals_{}.txt", draws.table("", 2)),
            ("ResultsWS/ReHo_FunImgARCF/swzReHoMap_{}.nii", draws.map()),
        ];
        [named("Results/", files), named("", others)].concat()
    };
    let lines = ["WF/ROISignals_{id}.txt\"", "/zALFFMap_{id}.nii\"", "/swzReHoMap_", "BrainMask"];
    reaches_a_report(&sandbox, files, &lines);
    assert!(!sandbox.read("workflow.toml").contains("Covs"));

    sandbox.write("Masks/AllResampled_Cortex.nii", mask());
    fs::remove_file(sandbox.path("workflow.toml")).unwrap();
    assert!(init(".", &sandbox, &[]).contains("mask = \"Masks/AllResampled_Cortex.nii\""));
}

/// Returns the table of features under other names, and with the ids spelled as in `pattern`.
fn renamed(header: &str, pattern: &str) -> String {
    let names = header.split(',').collect_vec();
    edit(&features(), |row, column, cell| match (row, column) {
        (0, _) => Some(names[column].to_owned()),
        (_, 0) => Some(pattern.replace("{}", cell)),
        _ => None,
    })
}

#[test]
fn cat12() {
    let sandbox = Sandbox::new();
    let table = renamed("names,l3thVen,rAcc,lAcc,rAmy,lAmy,rCau", "sub-{}_T1w");
    for name in ["neuromorphometrics_Vgm", "neuromorphometrics_Vcsf", "lpba40_Vgm"] {
        sandbox.write(&format!("ROI_catROI_{name}.csv"), &table);
    }
    let lines =
        ["\npath = \"ROI_catROI_neuromorphometrics_Vgm.csv\"", "id_pattern = \"sub-{id}_T1w\""];
    reaches_a_report(&sandbox, |_| Vec::new(), &lines);
    assert_eq!(sandbox.read("workflow.toml").matches("\n[modality.").count(), 1);
}

#[test]
fn enigma() {
    let sandbox = Sandbox::new();
    for (file, header) in [
        (
            "CorticalMeasuresENIGMA_ThickAvg",
            "SubjID,L_bankssts_thickavg,R_bankssts_thickavg,L_insula_thickavg,R_insula_thickavg,LThickness,RThickness",
        ),
        ("LandRvolumes", "SubjID,LLatVent,RLatVent,Lthal,Rthal,Laccumb,Raccumb"),
    ] {
        let table = renamed(header, "{}");
        let sizes = with_column(&table, "ICV", |subject| format!("{:.0}", 1e5 * value(subject, 7)));
        sandbox.write(&format!("{file}.csv"), sizes);
    }
    let lines = ["[modality.thickness]", "[modality.subcortical]", "\"LThickness\""];
    reaches_a_report(&sandbox, |_| Vec::new(), &lines);
}
