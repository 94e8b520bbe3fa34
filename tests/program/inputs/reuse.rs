//! Keys hold contents, and results do not depend on where the files lie.

use std::sync::Arc;

use orchestrator_study::Goal;

use super::consortium::{Consortium, policy};
use super::*;

pub(super) const SERIES: &str =
    "[modality.fc]\nkind = \"connectivity\"\ntimeseries = \"rois/{id}.1D\"\n";

/// Returns the lines of a table that are one site's.
fn share(table: &str, of: &str) -> String {
    let lines = table.lines().enumerate().filter(|&(row, _)| row == 0 || site(row - 1) == of);
    lines.map(|(_, line)| line.to_owned() + "\n").collect()
}

/// Returns all files in the root, and each site's own in a folder of its name.
pub(super) fn two_sites(blocks: &[&str]) -> Sandbox {
    let sandbox = study(blocks);
    for of in ["a", "b"] {
        sandbox.write(&format!("{of}/people.csv"), share(&people(), of));
        sandbox.write(&format!("{of}/t.csv"), share(&features(), of));
    }
    for at in 0..SUBJECTS {
        sandbox.write(&format!("rois/{}.1D", id(at)), series(at));
        sandbox.write(&format!("{}/rois/{}.1D", site(at), id(at)), series(at));
    }
    sandbox
}

#[test]
fn separate_folders_give_the_bytes_of_one() {
    let model = MODEL.replace("modality = \"t\"", "modality = [\"t\", \"fc\"]");
    let sandbox = two_sites(&[COHORT, "where = { age = { min = 22 } }\n", TABLE, SERIES, &model]);
    let gaps = edit(&features(), |row, column, _| {
        ((row > 12 && column == 2) || (row, column) == (3, 3)).then(String::new)
    });
    let gaps = set(&gaps, (20, 4), "-9999");
    sandbox.write("t.csv", &gaps);
    for of in ["a", "b"] {
        sandbox.write(&format!("{of}/t.csv"), share(&gaps, of));
    }
    sandbox.succeeds(&["submit", "w.toml", "--out", "r"]);
    let files = Consortium::of(&sandbox, [("a", policy("a")), ("b", policy("b"))])
        .submit(&sandbox, Goal::Run)
        .unwrap();
    assert!(
        ["predictions.tsv", "screened.tsv", "qc.tsv"].iter().all(|name| files.contains_key(*name))
    );
    // The sites only count those whom `where` leaves out, and their files have other line numbers.
    let is_compared =
        |name: &str| name.ends_with(".tsv") && !["excluded.tsv", "screened.tsv"].contains(&name);
    for (name, bytes) in files.iter().filter(|(name, _)| is_compared(name)) {
        assert_eq!(sandbox.read(&format!("r/{name}")).as_bytes(), bytes, "{name}");
    }
}

/// Returns the kinds of the cacheable tasks that an extraction executes, sorted.
fn redone(consortium: &Arc<Consortium>, sandbox: &Sandbox) -> Vec<String> {
    consortium.extract(sandbox).unwrap();
    let executed = std::mem::take(&mut consortium.record.lock().unwrap().executed);
    let mut kinds: Vec<_> =
        executed.into_iter().filter(|task| task.cacheable).map(|task| task.kind).collect();
    kinds.sort();
    kinds
}

#[test]
fn only_what_depends_on_a_change_is_redone() {
    let workflow = [COHORT, TABLE, SERIES].concat();
    let sandbox = two_sites(&[&workflow]);
    let consortium = Consortium::of(&sandbox, [("a", policy("a")), ("b", policy("b"))]);
    assert_eq!(
        redone(&consortium, &sandbox).iter().filter(|kind| *kind == "extract").count(),
        SUBJECTS
    );
    assert!(redone(&consortium, &sandbox).is_empty());

    for of in ["a", "b"] {
        std::fs::rename(sandbox.path(&format!("{of}/rois")), sandbox.path(&format!("{of}/moved")))
            .unwrap();
    }
    sandbox.write(
        "w.toml",
        workflow.replace("rois/", "moved/").replace("modality.", "modality.other_"),
    );
    sandbox.write("a/people.csv", share(&set(&people(), (3, 3), "77"), "a"));
    assert!(
        redone(&consortium, &sandbox).is_empty(),
        "neither paths, names nor covariates are in a key"
    );

    sandbox.write("a/people.csv", share(&set(&people(), (3, 2), "hc"), "a"));
    assert_eq!(
        redone(&consortium, &sandbox),
        ["profile"],
        "a table is screened for copies of the label"
    );

    sandbox.write("b/moved/020.1D", series(99));
    assert_eq!(redone(&consortium, &sandbox), ["extract", "profile", "stack"]);
}

#[test]
fn a_file_that_is_replaced_under_its_old_size_and_time_is_read_again() {
    let sandbox = study(&[COHORT, TABLE]);
    let backdate = || {
        let file = std::fs::File::options().write(true).open(sandbox.path("t.csv")).unwrap();
        file.set_modified(std::time::UNIX_EPOCH + std::time::Duration::from_secs(1 << 30)).unwrap();
    };
    sandbox.write("t.csv", set(&features(), (1, 1), "1"));
    backdate();
    assert_eq!(extract(&sandbox).0[[0, 0]], 1.0);
    sandbox.write("t.csv", set(&features(), (1, 1), "2"));
    backdate();
    assert_eq!(extract(&sandbox).0[[0, 0]], 2.0);
}
