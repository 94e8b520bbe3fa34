//! These tests check the store of an embedded run when things go wrong.

use std::process::{Command, Stdio};

use rustix::process::Signal;
use serde_json::Value;

use super::cohort;
use super::consortium::{Process, eventually};
use crate::sandbox::Sandbox;

const SUBMIT: [&str; 8] =
    ["submit", "workflow.toml", "--data", "pooled", "--store", "store", "--out", "found"];

fn prepared(permutations: u32) -> Sandbox {
    let sandbox = Sandbox::new();
    cohort::write(&sandbox);
    sandbox.write("workflow.toml", cohort::workflow(1, permutations));
    cohort::run_embedded(&sandbox);
    sandbox
}

fn cache(sandbox: &Sandbox, options: &[&str]) -> Value {
    let ran = sandbox.succeeds(&[&["cache", "--store", "store", "--json"], options].concat());
    serde_json::from_str(&ran.stdout).unwrap()
}

#[test]
fn a_store_in_use_names_its_holder_and_is_free_once_that_is_killed() {
    let sandbox = prepared(500);
    let holder = Process(sandbox.command(&SUBMIT).stderr(Stdio::null()).spawn().unwrap());
    let name = format!("process {}", holder.0.id());
    eventually(|| {
        std::fs::read_to_string(sandbox.path("store/holder"))
            .ok()
            .filter(|text| text.contains(&name))
    });
    holder.signal(Signal::STOP);
    let second = sandbox.run(&SUBMIT);
    assert!(second.status == Some(1) && second.stderr.contains(&name), "{}", second.stderr);
    drop(holder);
    sandbox.succeeds(&SUBMIT);
    cohort::assert_as_expected(&sandbox, "found");
}

#[test]
fn truncated_and_evicted_entries_are_recomputed() {
    let sandbox = prepared(20);
    sandbox.succeeds(&SUBMIT);
    let truncate = || {
        let shelves = sandbox.path("store/objects").read_dir().unwrap();
        let files = shelves.flat_map(|shelf| shelf.unwrap().path().read_dir().unwrap());
        files.map(|file| std::fs::write(file.unwrap().path(), "cut").unwrap()).count()
    };
    assert!(truncate() > 0);
    sandbox.succeeds(&SUBMIT);
    cohort::assert_as_expected(&sandbox, "found");

    let damaged = truncate();
    assert_eq!(cache(&sandbox, &["--verify"])["damaged"], damaged);
    assert_eq!(cache(&sandbox, &["--evict-to", "0"])["bytes"], 0);
    sandbox.succeeds(&SUBMIT);
    assert_eq!(sandbox.json("found/run.json")["tasks"]["cached"], 0);
    cohort::assert_as_expected(&sandbox, "found");
}

/// A limit on the size of files fails a write halfway, as a full disk does.
#[test]
fn a_full_disk_fails_clearly_and_corrupts_nothing() {
    let sandbox = prepared(20);
    for blocks in [1, 20, 60] {
        let script = format!(r#"trap '' XFSZ; ulimit -f {blocks}; exec "$0" "$@""#);
        let mut command = Command::new("sh");
        command.args(["-c", &script, env!("CARGO_BIN_EXE_orchestrator")]).args(SUBMIT);
        let output = command.current_dir(sandbox.path("")).output().unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.code() == Some(1) && message.contains("the disk is full"),
            "{message}"
        );
    }
    assert_eq!(cache(&sandbox, &["--verify"])["damaged"], 0);
    sandbox.succeeds(&SUBMIT);
    cohort::assert_as_expected(&sandbox, "found");
}

#[test]
fn a_thousand_subjects_and_permutations_make_no_file_per_fit() {
    let sandbox = Sandbox::new();
    let rows = (0..1000u32).map(|row| {
        let (site, diagnosis) =
            (cohort::SITES[row as usize % 3], ["control", "patient"][row as usize % 2]);
        format!("s{row}\t{site}\t{diagnosis}\t{}\t{}\n", row * 37 % 101, row * 53 % 103)
    });
    sandbox.write(
        "pooled/participants.tsv",
        "id\tsite\tdiagnosis\tx\ty\n".to_owned() + &rows.collect::<String>(),
    );
    let workflow = cohort::workflow(1, 0);
    let analysis = r#"
[modality.m]
kind = "table"
path = "participants.tsv"
columns = ["x", "y"]

[model.m]
modality = "m"
learner = { kind = "weird" }

[evaluation.pooled]
scheme = "pooled"
folds = 5
permutations = 1000
"#;
    sandbox
        .write("workflow.toml", workflow.split("[modality").next().unwrap().to_owned() + analysis);
    sandbox.succeeds(&SUBMIT);
    assert!(cache(&sandbox, &[])["artifacts"].as_u64().unwrap() < 500);
}

#[test]
fn a_full_standard_error_changes_no_outcome() {
    let sandbox = prepared(0);
    let status = |args: &[&str]| {
        let full = std::fs::File::options().write(true).open("/dev/full").unwrap();
        let mut command = sandbox.command(args);
        command.args(["--log-level", "debug"]).stderr(full).output().unwrap().status.code()
    };
    assert_eq!(status(&SUBMIT), Some(0));
    cohort::assert_as_expected(&sandbox, "found");
    assert_eq!(status(&["submit", "absent.toml"]), Some(2));
}

#[test]
fn an_unwritable_out_is_refused_before_any_work() {
    let sandbox = Sandbox::new();
    cohort::write(&sandbox);
    sandbox.write("workflow.toml", cohort::workflow(1, 0));
    // Unlike a missing permission, a link to a volume that is not mounted stops root too.
    std::os::unix::fs::symlink("unmounted/volume", sandbox.path("scratch")).unwrap();
    for command in ["submit", "extract"] {
        let args = [command, "workflow.toml", "--data", "pooled", "--out", "scratch/results"];
        sandbox.refuses(&args, &["cannot write to scratch/results", "--out"]);
    }
    assert!(!sandbox.path(".orchestrator").exists());
}
