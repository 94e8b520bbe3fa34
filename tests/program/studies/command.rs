//! Tests what `demo` does to a folder, and the workflows that it is made from.

use std::fs;

use orchestrator_demo::Study;
use orchestrator_workflow::Workflow;

use crate::sandbox::{Sandbox, repository};

#[test]
fn the_published_workflows_are_sound() {
    for study in Study::ALL {
        let file = format!("workflows/{}.toml", study.name());
        let text = fs::read_to_string(repository(&file)).unwrap();
        let workflow =
            Workflow::parse(&file, &text).unwrap_or_else(|problems| panic!("{problems}"));
        assert!(!workflow.evaluations.is_empty(), "{file}");
    }
}

#[test]
fn a_second_demo_is_cached_and_keeps_edits() {
    let sandbox = Sandbox::new();
    let path = |name: &str| format!("orchestrator-demo-zhu/{name}");
    sandbox.succeeds(&["demo", "zhu"]);
    let summary = sandbox.read(&path("results/summary.tsv"));
    let edited = sandbox.read(&path("workflow.toml")) + "# My remark.\n";
    sandbox.write(&path("workflow.toml"), &edited);
    // If it came back with other bytes, its features would be extracted again.
    fs::remove_file(sandbox.path(&path("protocol-2/sub-200/gm.nii.gz"))).unwrap();

    let ran = sandbox.succeeds(&["demo", "zhu", "--threads", "1"]);
    assert!(ran.stderr.contains("with your edits"), "{}", ran.stderr);
    assert_eq!(sandbox.json(&path("results/run.json"))["tasks"]["executed"], 0);
    assert_eq!(sandbox.read(&path("results/summary.tsv")), summary);
    assert_eq!(sandbox.read(&path("workflow.toml")), edited);
    sandbox.refuses(&["demo", "lei", "--dir", &path("")], &["demo zhu", "another --dir"]);
}

#[test]
fn a_demo_leaves_a_real_study_alone() {
    let sandbox = Sandbox::new();
    sandbox.write("study/participants.tsv", "mine");
    sandbox.refuses(&["demo", "zhu", "--dir", "study"], &["participants.tsv", "another --dir"]);
    assert_eq!(sandbox.read("study/participants.tsv"), "mine");
    assert_eq!(fs::read_dir(sandbox.path("study")).unwrap().count(), 1);
    sandbox.refuses(&["demo", "le"], &["lei", "guggenmos"]);
}
