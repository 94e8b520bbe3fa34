//! Finding runs in an fMRIPrep folder.

use std::fs;

use orchestrator_imaging::Image;

use super::{Study, atlas, grid, noise};
use crate::sandbox::{number, real_data};

/// Fills each file by its name. Images have a header TR of 0.
fn populate<'a>(study: &Study, paths: impl IntoIterator<Item = &'a str>) {
    study.image("atlas.nii", &atlas(&grid()));
    for (seed, path) in (0..).zip(paths) {
        let path = format!("fmriprep/{path}");
        if path.ends_with("bold.nii.gz") || path.ends_with("preproc.nii.gz") {
            study.image(&path, &Image { tr: None, ..noise(&grid(), 16, seed) });
        } else if path.ends_with("bold.json") {
            study.0.write(&path, r#"{"RepetitionTime": 2.5}"#);
        } else if path.contains("confounds") && path.ends_with(".tsv") {
            let rows = (0..16).map(|t| format!("{}.5\t0.5\n", (t * t + seed * t) % 11));
            study.0.write(&path, format!("csf\tdvars\n{}", rows.collect::<String>()));
        } else {
            study.0.write(&path, "");
        }
    }
}

fn block(keys: &str) -> String {
    format!(
        "[modality.fc]\nkind = 'connectivity'\nbold = 'rest'\natlas = 'atlas.nii'\n\
         [bold.rest]\nregress = ['csf']\nhigh_pass = 0.03\n{keys}"
    )
}

#[test]
#[cfg_attr(not(real_data), ignore = "needs ORCHESTRATOR_TEST_DATA")]
fn a_real_listing_gives_each_subjects_three_runs_with_their_own_confounds() {
    let study = Study::new(&["02", "sub-01", "sub-99"]);
    let listing = real_data("side_files/fmriprep_listing/ds000001-fmriprep.files.txt");
    let listing = fs::read_to_string(listing).unwrap();
    populate(
        &study,
        listing.lines().filter(|path| path.starts_with("sub-01") || path.starts_with("sub-02")),
    );
    let task = "fmriprep = 'fmriprep'\ntask = 'balloonanalogrisktask'\n";
    study.workflow(&block(&format!("{task}space = 'MNI152NLin2009cAsym'"))).extract();
    assert_eq!(study.subjects("fc"), ["02", "sub-01"]);
    assert!(study.row("excluded.tsv", "sub-99")["reason"].contains("fmriprep/sub-99"));
    let quality = study.row("qc.tsv", "02");
    assert_eq!((number(&quality, "runs"), number(&quality, "tr")), (3.0, 2.5));
    let found = study.features("fc");

    let stem = "fmriprep/{id}/func/{id}_task-balloonanalogrisktask_run-*";
    study.workflow(&block(&format!(
        "path = '{stem}_space-MNI152NLin2009cAsym_res-2_desc-preproc_bold.nii.gz'\n\
         confounds = '{stem}_desc-confounds_timeseries.tsv'"
    )));
    study.extract();
    assert_eq!(study.features("fc").row(0), found.row(1));

    let aroma = "entities = { desc = 'smoothAROMAnonaggr', run = '02' }";
    study.workflow(&block(&format!("{task}{aroma}"))).extract();
    assert_eq!(number(&study.row("qc.tsv", "02"), "runs"), 1.0);
}

#[test]
fn sessions_must_be_chosen_and_older_names_are_found() {
    let study = Study::new(&["new", "old"]);
    populate(
        &study,
        [
            "task-rest_bold.json",
            "sub-new/ses-1/func/sub-new_ses-1_task-rest_space-MNI152Lin_desc-preproc_bold.nii.gz",
            "sub-new/ses-1/func/sub-new_ses-1_task-rest_desc-preproc_bold.nii.gz",
            "sub-new/ses-1/func/sub-new_ses-1_task-rest_desc-confounds_regressors.tsv",
            "sub-new/ses-2/func/sub-new_ses-2_task-rest_space-MNI152Lin_desc-preproc_bold.nii.gz",
            "sub-old/ses-1/func/sub-old_ses-1_task-rest_bold_space-MNI152Lin_preproc.nii.gz",
            "sub-old/ses-1/func/sub-old_ses-1_task-rest_bold_space-MNI152Lin_brainmask.nii.gz",
            "sub-old/ses-1/func/sub-old_ses-1_task-rest_bold_confounds.tsv",
        ],
    );
    let rest = "fmriprep = 'fmriprep'\ntask = 'rest'\n";
    study.workflow(&block(rest)).refuses(&["ses-1", "ses-2", "`session`"]);
    study.workflow(&block(&format!("{rest}session = '1'"))).extract();
    assert_eq!(study.subjects("fc"), ["new", "old"]);
    assert_eq!(number(&study.row("qc.tsv", "old"), "tr"), 2.5);
}
