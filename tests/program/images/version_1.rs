//! A model of format 1 computes its features by the rules that it was trained under.

use std::process::Command;

use crate::sandbox::{Sandbox, number, repository};

/// The files are those of `tests/released/make_extraction.py`. Each of the model's modalities meets
/// a default that has changed since.
#[test]
fn a_model_of_format_1_keeps_the_defaults_of_its_release() {
    let (sandbox, archive) = (Sandbox::new(), repository("tests/released/0.1.0/extraction.tar.gz"));
    let unpacked =
        Command::new("tar").arg("-xzf").arg(archive).current_dir(sandbox.path("")).status();
    assert!(unpacked.unwrap().success());
    sandbox.succeeds(&["predict", "all.model", "workflow.toml", "--out", "found.tsv"]);
    let (found, expected) = (sandbox.table("found.tsv"), sandbox.table("expected.tsv"));
    assert_eq!((found.len(), expected.len()), (3, 3));
    for (found, expected) in found.iter().zip(&expected) {
        assert!(
            (number(found, "decision") - number(expected, "decision")).abs() < 1e-4,
            "{found:?}"
        );
    }
}
