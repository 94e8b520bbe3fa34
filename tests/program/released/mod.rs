//! What users stored with a release opens whole. `tests/released/make.py` wrote the files, with the
//! binary of the release that each folder is named after.

mod consortium;
mod identities;

use std::process::Command;

use crate::sandbox::{Row, Sandbox, number, repository};

/// A folder with the inputs and the files of version 0.1.0, in which the named archives are unpacked.
fn first_release(archives: &[&str]) -> Sandbox {
    stored("0.1.0", archives)
}

/// As [`first_release`], for any folder of `tests/released`.
fn stored(folder: &str, archives: &[&str]) -> Sandbox {
    let sandbox = Sandbox::new();
    let run = |command: &mut Command| {
        assert!(command.current_dir(sandbox.path("")).status().unwrap().success())
    };
    let folders = ["data", folder].map(|folder| repository(&format!("tests/released/{folder}/.")));
    run(Command::new("cp").arg("-R").args(folders).arg("."));
    for archive in archives {
        run(Command::new("tar").args(["-xzf", &format!("{archive}.tar.gz")]));
    }
    sandbox
}

/// The values were written on one kind of processor, and another may differ in the last digits.
#[track_caller]
fn assert_same(found: &Row, expected: &Row, columns: &[&str]) {
    for &column in columns {
        let is_same = found[column] == expected[column]
            || (number(found, column) - number(expected, column)).abs() < 1e-4;
        assert!(is_same, "{column} of {found:?} is not that of {expected:?}");
    }
}

#[test]
fn saved_models_give_the_values_that_they_gave() {
    assert_models_agree(&first_release(&[]));
    assert_models_agree(&stored("model-format-2", &["models"]));
}

#[test]
fn a_model_of_format_1_refuses_the_policies_that_it_cannot_follow() {
    let sandbox = first_release(&[]);
    for policy in ["calibrate", "adapt --case-share 0.3"] {
        let line = format!(
            "predict models/tables/combat.model tables-new.toml --data new --new-site {policy}"
        );
        sandbox.refuses(
            &line.split(' ').collect::<Vec<_>>(),
            &["format 1", "submit the model's workflow again"],
        );
    }
}

#[test]
fn a_model_of_format_1_prefers_the_cohort_table_to_its_training_file() {
    let sandbox = first_release(&[]);
    sandbox.write("train/new.csv", sandbox.read("new/x.csv"));
    sandbox.write("train/new.toml", "[cohort]\ntable = 'new.csv'\nid = 'id'\n");
    let printed = sandbox.succeeds(&["predict", "models/tables/x.model", "train/new.toml"]).stderr;
    assert!(printed.contains("Read `x` from `new.csv`"), "{printed}");

    // In its results folder, the model knows the training files by the run's record.
    let sandbox = first_release(&["results"]);
    sandbox.write(
        "train/others.tsv",
        sandbox.read("train/participants.tsv").replace("patient", "unknown"),
    );
    sandbox.write("train/new.toml", "[cohort]\ntable = 'others.tsv'\nid = 'id'\nsite = 'site'\n");
    let model = sandbox.path("results/models").read_dir().unwrap().next().unwrap().unwrap().path();
    sandbox
        .refuses(&["predict", model.to_str().unwrap(), "train/new.toml"], &["trained on `x.csv`"]);
}

/// With the values in `models/<study>.tsv`, which the binary that saved them gave.
fn assert_models_agree(sandbox: &Sandbox) {
    for (study, data, models) in [("tables", "new", 35), ("scans", "scans", 11)] {
        assert_eq!(sandbox.path(&format!("models/{study}")).read_dir().unwrap().count(), models);
        let expected = sandbox.table(&format!("models/{study}.tsv"));
        for rows in
            expected.chunk_by(|a, b| (&a["model"], &a["new_site"]) == (&b["model"], &b["new_site"]))
        {
            let (model, policy) = (&rows[0]["model"], &rows[0]["new_site"]);
            let option =
                if policy == "n/a" { String::new() } else { format!("--new-site {policy}") };
            let line = format!(
                "predict models/{study}/{model}.model {study}-new.toml --data {data} --out found.tsv {option}"
            );
            sandbox.succeeds(&line.split_whitespace().collect::<Vec<_>>());
            let found = sandbox.table("found.tsv");
            assert_eq!(found.len(), rows.len(), "{model}");
            for (found, expected) in found.iter().zip(rows) {
                assert_same(found, expected, &["id", "decision", "probability"]);
            }
        }
    }
}

#[test]
fn a_results_folder_gives_its_report_again_and_a_later_run_replaces_only_its_files() {
    let sandbox = first_release(&["results", "embedded"]);
    let released = sandbox.table("results/summary.tsv");
    let headline = number(released.last().unwrap(), "balanced_accuracy");
    std::fs::remove_file(sandbox.path("results/report.html")).unwrap();
    sandbox.succeeds(&["report", "results"]);
    let page = sandbox.read("results/report.html");
    for phrase in
        [&format!("balanced accuracy of {headline:.2} (95% interval"), "all sites counted alike"]
    {
        assert!(page.contains(phrase), "{phrase}");
    }

    let verified = sandbox.succeeds(&["cache", "--store", "embedded", "--verify", "--json"]).stdout;
    let verified: serde_json::Value = serde_json::from_str(&verified).unwrap();
    assert!(verified["artifacts"].as_u64() > Some(10) && verified["damaged"] == 0, "{verified}");
    // That release counted all sites alike.
    sandbox.write("study.toml", sandbox.read("study.toml") + "site_weights = \"equal\"\n");
    sandbox.write("results/notes.txt", "mine");
    sandbox.succeeds(&["submit", "study.toml", "--data", "train", "--store", "embedded"]);
    assert_eq!(sandbox.read("results/notes.txt"), "mine");
    let found = sandbox.table("results/summary.tsv");
    assert_eq!(found.len(), released.len());
    for (found, expected) in found.iter().zip(&released) {
        assert_same(found, expected, &expected.keys().map(String::as_str).collect::<Vec<_>>());
    }
}
