//! Tests how runs are found in an fMRIPrep folder.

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

const REST: &str = "fmriprep = 'fmriprep'\ntask = 'rest'\n";

/// Returns the paths of a run's image in `space` and of its confounds, given the entities after the
/// task.
fn run(id: &str, entities: &str, space: &str) -> [String; 2] {
    let stem = format!("sub-{id}/func/sub-{id}_task-rest{entities}");
    [
        format!("{stem}_space-{space}_desc-preproc_bold.nii.gz"),
        format!("{stem}_desc-confounds_timeseries.tsv"),
    ]
}

fn with_runs(ids: &[&str], runs: &[[String; 2]]) -> Study {
    let study = Study::new(ids);
    populate(&study, runs.iter().flatten().map(String::as_str).chain(["task-rest_bold.json"]));
    study
}

#[test]
fn the_deepest_and_most_specific_sidecar_gives_the_repetition_time() {
    let ids = ["acq", "func", "raw", "root", "subject"];
    let study = with_runs(&ids, &ids.map(|id| run(id, &format!("_acq-{id}_run-1"), "MNI")));
    for (path, tr) in [
        ("fmriprep/task-rest_acq-acq_bold.json", 1.5),
        ("fmriprep/sub-func/sub-func_bold.json", 9.0),
        ("fmriprep/sub-func/func/sub-func_task-rest_run-01_bold.json", 0.8),
        ("fmriprep/sub-root/func/sub-root_task-rest_run-2_bold.json", 9.0),
        ("fmriprep/sub-subject/sub-subject_task-rest_bold.json", 3.0),
        ("sub-raw/func/sub-raw_task-rest_bold.json", 1.2),
        ("task-rest_bold.json", 2.0),
    ] {
        study.0.write(path, format!(r#"{{"RepetitionTime": {tr}}}"#));
    }
    study.0.write("dataset_description.json", "{}");
    let times = || ids.map(|id| number(&study.row("qc.tsv", id), "tr"));
    study.workflow(&block(REST)).extract();
    assert_eq!(times(), [1.5, 0.8, 2.5, 2.5, 3.0]);
    fs::remove_file(study.0.path("fmriprep/task-rest_bold.json")).unwrap();
    study.extract();
    assert_eq!(times(), [1.5, 0.8, 1.2, 2.0, 3.0]);
}

#[test]
fn templates_are_not_pooled() {
    let study = with_runs(
        &["a", "b"],
        &[run("a", "", "MNI152Lin"), run("b", "", "MNIPediatricAsym_cohort-2")],
    );
    let phrases = ["MNI152Lin", "MNIPediatricAsym_cohort-2", "`space`"];
    study.workflow(&block(REST)).0.refuses(&["check", "workflow.toml"], &phrases);
    study.refuses(&phrases);
    study.workflow(&block(&format!("{REST}mix_templates = true"))).extract();
    assert_eq!(study.subjects("fc"), ["a", "b"]);
}

#[test]
fn a_run_without_its_confounds_costs_only_that_run() {
    let [mut second, mut multi_echo, mut unnumbered] =
        [run("a", "_run-2", "MNI"), run("b", "_run-01_echo-1", "MNI"), run("c", "_run-1", "MNI")];
    second[1] = "notes.txt".to_owned();
    multi_echo[1] = run("b", "_run-1", "")[1].clone();
    // Either of c's runs could own this table.
    unnumbered[1] = run("c", "", "")[1].clone();
    let runs = [
        run("a", "_run-1", "MNI"),
        second,
        run("a", "_run-10", "MNI"),
        multi_echo,
        unnumbered,
        run("c", "_run-2", "MNI"),
    ];
    let study = with_runs(&["a", "b", "c"], &runs);
    let ran = study.workflow(&block(REST)).extract();
    assert!(ran.stderr.contains("in 2 of 3 subjects, a run is left out"), "{}", ran.stderr);
    assert_eq!(["a", "b", "c"].map(|id| number(&study.row("qc.tsv", id), "runs")), [2.0, 1.0, 1.0]);
    let found = study.features("fc");

    let stem = "fmriprep/sub-a/func/sub-a_task-rest_run-*";
    study.workflow(&block(&format!(
        "path = '{stem}_space-MNI_desc-preproc_bold.nii.gz'\nconfounds = '{stem}_desc-confounds_timeseries.tsv'"
    )));
    study.extract();
    assert_eq!(study.features("fc").row(0), found.row(0));
}

#[test]
fn an_empty_entity_chooses_the_runs_that_lack_it() {
    let study = with_runs(&["a"], &[run("a", "", "MNI"), run("a", "_acq-mb", "MNI")]);
    study.workflow(&block(REST)).refuses(&["acq = \"mb\"", "acq = \"\""]);
    study.workflow(&block(&format!("{REST}entities = {{ acq = '' }}"))).extract();
    let chosen = study.features("fc");
    fs::remove_file(study.0.path(&format!("fmriprep/{}", run("a", "_acq-mb", "MNI")[0]))).unwrap();
    study.workflow(&block(REST)).extract();
    assert_eq!(study.features("fc"), chosen);
}

#[test]
fn volumes_that_are_not_steady_are_censored() {
    let [image, table] = run("a", "", "MNI");
    let study = with_runs(&["a"], &[[image.clone(), table.clone()]]);
    let mut bright = noise(&grid(), 16, 0);
    bright.values[..2 * grid().voxels()].iter_mut().for_each(|value| *value *= 1.1);
    study.image(&format!("fmriprep/{image}"), &bright);
    let row = |t: u8| format!("{}.5\t{}\t{}\n", t * t % 11, u8::from(t == 0), u8::from(t == 1));
    let header = "csf\tnon_steady_state_outlier00\tNonSteadyStateOutlier01\n";
    study.0.write(
        &format!("fmriprep/{table}"),
        header.to_owned() + &(0..16).map(row).collect::<String>(),
    );
    let features = |keys: &str| {
        study.workflow(&block(&format!("{REST}{keys}"))).extract();
        (study.features("fc"), number(&study.row("qc.tsv", "a"), "kept_volumes"))
    };
    let (censored, dropped) = (features(""), features("drop = 2"));
    super::assert_close("fc", censored.0.row(0), dropped.0.row(0));
    let kept = features("keep_non_steady = true");
    assert!(censored.1 == 14.0 && kept.1 == 16.0 && kept.0.iter().all(|&z| z > 1.5), "{kept:?}");
}

#[test]
fn check_reads_everyones_confounds_and_one_subject_whole() {
    let ids = ["a", "b", "c"];
    let runs = ids.map(|id| run(id, "", "MNI"));
    let study = with_runs(&ids, &runs);
    let check = ["check", "workflow.toml"];
    study.workflow(&block(REST)).0.succeeds(&check);
    let image = format!("fmriprep/{}", runs[0][0]);
    let bytes = fs::read(study.0.path(&image)).unwrap();
    study.0.write(&image, &bytes[..bytes.len() - 100]);
    study.0.write(&format!("fmriprep/{}", runs[2][1]), "csf\n0.5\n1.5\n");
    study
        .0
        .refuses(&check, &["sub-a_task-rest_space", "truncated", "sub-c_task-rest_desc", "2 rows"]);
}
