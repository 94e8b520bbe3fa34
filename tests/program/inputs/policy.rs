//! A site's worker keeps to its operator's policy, whatever the workflow asks.

use std::os::unix::fs::symlink;

use orchestrator_features::Policy;
use orchestrator_study::Goal;
use orchestrator_task::{Executor, Fault, Share};

use super::consortium::{Consortium, policy, worker};
use super::reuse::{SERIES, two_sites};
use super::*;
use crate::sandbox::{contents, holds, repository};

/// Returns what site `a` says to a workflow: nothing if it complies.
fn answer(sandbox: &Sandbox, policy: Policy, blocks: &[&str]) -> String {
    sandbox.write("w.toml", blocks.concat());
    let refusal = Consortium::of(sandbox, [("a", policy)]).extract(sandbox).err();
    refusal
        .inspect(|failure| assert_eq!(failure.fault, Fault::Input))
        .map(|failure| failure.message)
        .unwrap_or_default()
}

#[track_caller]
fn refused(answer: String, phrase: &str) {
    assert!(answer.contains("policy refuses") && answer.contains(phrase), "{answer:?}");
}

fn texts(items: &[&str]) -> Vec<String> {
    items.iter().map(|&item| item.to_owned()).collect()
}

#[test]
fn nothing_outside_the_data_folder_is_read() {
    let sandbox = two_sites(&[]);
    let ask = |blocks: &[&str]| answer(&sandbox, policy("a"), blocks);
    let absolute = sandbox.path("t.csv").display().to_string();
    refused(ask(&[COHORT, &TABLE.replace("t.csv", &absolute)]), "is absolute or has `..`");
    refused(ask(&[&COHORT.replace("people", "../people"), TABLE]), "is absolute or has `..`");
    // Not even where unreadable files are allowed, nor by way of a cell.
    let through_a_cell =
        "unreadable = \"exclude\"\nrecode = { sex = { M = \"../rois\", F = \"rois\" } }\n";
    refused(ask(&[COHORT, through_a_cell, &SERIES.replace("rois", "{sex}")]), "`../rois");

    symlink(sandbox.path("rois"), sandbox.path("a/linked")).unwrap();
    let linked = [COHORT, &SERIES.replace("rois", "linked")];
    refused(ask(&linked), "link out of the data folder");
    let listed = Policy { linked_folders: vec![sandbox.path("rois")], ..policy("a") };
    assert_eq!(answer(&sandbox, listed, &linked), "");
}

#[test]
fn paths_columns_and_measures_can_be_restricted() {
    let sandbox = two_sites(&[]);
    let paths = || Policy { paths: texts(&["people.csv", "rois/*"]), ..policy("a") };
    assert_eq!(answer(&sandbox, paths(), &[COHORT, SERIES]), "");
    refused(answer(&sandbox, paths(), &[COHORT, TABLE]), "`t.csv` is not among the paths");

    let measures = || Policy { measures: texts(&["table"]), ..policy("a") };
    assert_eq!(answer(&sandbox, measures(), &[COHORT, TABLE]), "");
    refused(
        answer(&sandbox, measures(), &[COHORT, SERIES]),
        "`connectivity` is not among the measures",
    );

    let columns = |blocks: &[&str]| {
        answer(
            &sandbox,
            Policy { columns: texts(&["id", "site", "dx", "f?", "iq"]), ..policy("a") },
            blocks,
        )
    };
    assert_eq!(columns(&[COHORT, TABLE]), "");
    refused(columns(&[COHORT, TABLE, MODEL]), "column `age`");
    refused(columns(&[COHORT, "where = { age = { max = 30 } }\n", TABLE]), "column `age`");
    refused(columns(&[&COHORT.replace("id = \"id\"", "id = \"name\""), TABLE]), "column `name`");
    refused(
        columns(&[
            COHORT,
            "rename = { age = \"iq\" }\n",
            TABLE,
            "[statistics]\nclinical = \"iq\"\n",
        ]),
        "column `age`",
    );
    refused(
        columns(&[COHORT, &TABLE.replace("t.csv", "people.csv"), "columns = \"age\"\n"]),
        "column `age`",
    );
}

#[test]
fn raw_scans_and_time_series_do_not_leave_as_features() {
    let sandbox = two_sites(&[]);
    for at in 0..12 {
        sandbox.write(&format!("a/{}_T1w.nii", id(at)), image(at as u8));
        sandbox.write(&format!("a/{}_gm.nii", id(at)), image(at as u8));
    }
    let voxels =
        |suffix| format!("[modality.v]\nkind = \"voxels\"\npath = \"{{id}}_{suffix}.nii\"\n");
    let ask = |blocks: &[&str]| answer(&sandbox, policy("a"), blocks);
    assert_eq!(ask(&[COHORT, &voxels("gm")]), "");
    refused(ask(&[COHORT, &voxels("T1w")]), "raw anatomical scan");
    assert_eq!(
        answer(
            &sandbox,
            Policy { allow_anatomical: true, ..policy("a") },
            &[COHORT, &voxels("T1w")]
        ),
        ""
    );

    refused(ask(&[COHORT, &TABLE.replace("t.csv", "rois/001.1D")]), "is a time series");
    sandbox.write("a/signals.txt", "x y z\n".to_owned() + &series(0));
    refused(
        ask(&[
            "[cohort]\ntable = \"signals.txt\"\nid = \"y\"\n",
            &TABLE.replace("t.csv", "signals.txt"),
        ]),
        "its rows are not subjects",
    );
}

#[test]
fn dense_series_and_freesurfers_copies_of_the_anatomy_do_not_leave() {
    let sandbox = two_sites(&[]);
    let ask = |from: &str, name: &str, keys: &str| {
        let contents = std::fs::read(repository("tests/reference/surfaces").join(from)).unwrap();
        (0..12).for_each(|at| sandbox.write(&format!("a/{}/{name}", id(at)), &contents));
        let block = format!("[modality.v]\npath = '{{id}}/{name}'\n{keys}\n");
        answer(&sandbox, policy("a"), &[COHORT, &block])
    };
    let (voxels, one_volume) = ("kind = 'voxels'", "kind = 'voxels'\nvolume = 1");
    assert_eq!(ask("volume.mgz", "gm.mgz", voxels), "");
    for name in ["T1.mgz", "orig.mgz", "brain.mgz", "001.mgz", "sub_T1w.mgz"] {
        refused(ask("volume.mgz", name, voxels), "raw anatomical scan");
    }
    assert_eq!(ask("backward.dscalar.nii", "maps.dscalar.nii", one_volume), "");
    // The contents decide, whatever the file is called.
    refused(ask("bold.dtseries.nii", "run.dscalar.nii", one_volume), "may be a time series");
    refused(ask("hemi-L_bold.func.gii", "lh.shape.gii", one_volume), "may be a time series");
    refused(ask("lh.bold.mgz", "lh.maps.mgz", one_volume), "may be a time series");
    assert!(ask("bold.dtseries.nii", "run.dscalar.nii", voxels).contains("32 volumes"));
}

#[test]
fn only_used_columns_and_the_sites_own_rows_leave() {
    let sandbox = two_sites(&[COHORT, TABLE, MODEL]);
    sandbox.write("a/people.csv", people().replace("024,", "outsider,"));
    sandbox.write("a/t.csv", features());
    let consortium = Consortium::of(&sandbox, [("a", policy("a"))]);
    consortium.submit(&sandbox, Goal::Run).unwrap();
    let record = consortium.record.lock().unwrap();
    let was_sent = |marker: &[u8]| record.artifacts.values().any(|bytes| holds(bytes, marker));
    assert!(was_sent(b"27.5") && was_sent(&value(1, 0).to_le_bytes()));
    assert!(
        !was_sent(b"secret") && !was_sent(b"outsider") && !was_sent(&value(20, 0).to_le_bytes())
    );

    let ask = |blocks: &[&str]| answer(&sandbox, policy("a"), blocks);
    refused(
        ask(&[&COHORT.replace("site = \"site\"\n", ""), TABLE]),
        "rows of sites that this worker does not hold",
    );
    refused(
        ask(&[COHORT, "recode = { site = { b = \"a\" } }\n", TABLE]),
        "rows of sites that this worker does not hold",
    );
}

#[test]
fn each_task_is_judged_anew_by_the_worker_that_gets_it() {
    let array = "[modality.array]\nkind = \"array\"\npath = \"t.npy\"\nsubjects = \"people.csv\"\n";
    let sandbox = two_sites(&[COHORT, TABLE, SERIES, array]);
    ndarray_npy::write_npy(sandbox.path("a/t.npy"), &all_values().slice(ndarray::s![..12, ..]))
        .unwrap();
    let consortium = Consortium::of(&sandbox, [("a", policy("a"))]);
    consortium.extract(&sandbox).unwrap();
    let tasks = std::mem::take(&mut consortium.record.lock().unwrap().executed);
    let refusing = |policy| {
        let worker = worker(&sandbox, "a", policy);
        let refuses = |task: &&orchestrator_task::Task| {
            let inputs: Vec<_> = task.inputs.iter().map(|&input| consortium.get(input)).collect();
            worker
                .execute(task, &inputs)
                .is_err_and(|failure| failure.message.contains("policy refuses"))
        };
        let kinds: std::collections::BTreeSet<_> =
            tasks.iter().filter(refuses).map(|task| task.kind.as_str()).collect();
        kinds.into_iter().collect::<Vec<_>>().join(" ")
    };
    assert_eq!(refusing(policy("a")), "");
    assert_eq!(
        refusing(Policy { share: Share::Aggregates, ..policy("a") }),
        "extract inventory profile read-array read-table stack"
    );
    assert_eq!(refusing(policy("b")), "inventory read-array read-table");
    assert_eq!(
        refusing(Policy { paths: texts(&["people.csv"]), ..policy("a") }),
        "extract read-array read-table"
    );
    assert_eq!(
        refusing(Policy { measures: texts(&["reho"]), ..policy("a") }),
        "extract read-array read-table"
    );
}

#[test]
fn people_whom_where_excludes_leave_a_site_as_a_count() {
    let consortium = crate::cluster::consortium::Consortium::start("");
    let sandbox = &consortium.sandbox;
    let filter = "sites = \"a\"\nwhere = { consent = \"yes\", age = { min = 18 } }\n";
    sandbox.write("w.toml", [COHORT, filter, TABLE, MODEL].concat());
    let row = |at: usize| {
        format!("hidden{at},a,{},77.25,M,x,withdrawn\n", if at < 20 { "sz" } else { "seldom" })
    };
    let everyone = with_column(&people().replace(",b,", ",a,"), "consent", |_| "yes".to_owned());
    let coded = "hidden99,a,sz,-9999,M,x,yes\n";
    sandbox.write("a/people.csv", everyone + &(0..21).map(row).collect::<String>() + coded);
    sandbox.write("a/t.csv", features() + "hidden0,1,2,3,4,5,6\n");
    let _worker = consortium.hire("a", "");
    consortium.succeeds("submit w.toml --identity ana.identity --out r");
    // The index reaches the disk a moment later, with the ages of those who take part.
    let stored = crate::cluster::consortium::eventually(|| {
        Some(contents(&sandbox.path("coordinator"))).filter(|stored| holds(stored, b"27.5"))
    });
    for marker in ["hidden0", "hidden20", "hidden99", "withdrawn", "seldom", "77.25"] {
        assert!(!holds(&stored, marker.as_bytes()), "{marker}");
    }
    assert!(sandbox.read("r/excluded.tsv").ends_with("a\tn/a\tn/a\tconsent is not yes\t21\n"));
    assert!(sandbox.read("r/statistics/flow.tsv").contains("consent is not yes\t0\t20\t1"));
    assert!(sandbox.read("r/warnings.txt").contains("Exclusions track diagnosis"));

    sandbox.succeeds(&["extract", "w.toml", "--data", "a", "--out", "x"]);
    assert!(sandbox.read("x/excluded.tsv").contains("hidden20"));
}

#[test]
fn people_outside_the_only_contrast_that_is_asked_leave_a_site_as_a_count() {
    let contrast = "[contrast.c]\ncase = \"sz\"\ncontrol = \"hc\"\nwhere = { consent = \"yes\" }\n";
    let sandbox = two_sites(&[COHORT, contrast, TABLE, MODEL, "contrast = \"c\"\n"]);
    let everyone = with_column(&people().replace(",b,", ",a,"), "consent", |_| "yes".to_owned());
    sandbox.write("a/people.csv", everyone + "hidden0,a,sz,77.25,M,x,no\n");
    sandbox.write("a/t.csv", features() + "hidden0,1,2,3,4,5,6\n");
    let consortium = Consortium::of(&sandbox, [("a", policy("a"))]);
    let files = consortium.submit(&sandbox, Goal::Run).unwrap();
    assert!(files["excluded.tsv"].ends_with(b"a\tn/a\tn/a\toutside the contrast\t1\n"));
    let record = consortium.record.lock().unwrap();
    let was_sent = |marker: &[u8]| record.artifacts.values().any(|bytes| holds(bytes, marker));
    assert!(was_sent(b"27.5") && !was_sent(b"hidden0") && !was_sent(b"77.25"));
}
