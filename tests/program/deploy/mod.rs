//! Tests that saved models give the same values as the evaluation did, and that their weights point
//! to the planted effects.

mod agreement;
mod bold;
mod combat;
mod consortium;
mod images;
mod new_input;
mod predict;
mod weights;

use crate::evaluation::cohort::{Cohort, Effects};
use crate::sandbox::{Row, Sandbox};

const EFFECTS: Effects = Effects { width: 12, disease: 2.0, site: 1.0, age: 0.5 };

const UNLABELLED: &str = r#"name = "test"
seed = 1
[cohort]
table = "participants.tsv"
id = "id"
site = "site"
"#;

const LABELS: &str = r#"label = "diagnosis"
case = "patient"
control = "control"
"#;

const TABLES: &str = r#"[modality.x]
kind = "table"
path = "x.csv"
[modality.y]
kind = "table"
path = "y.csv"
"#;

/// Makes a folder with the sites `s0` to `s3` and the modalities `x` and `y`. Every ninth subject
/// lacks `y`.
fn four_sites() -> Sandbox {
    let mut cohort = Cohort::new(1, &[(8, 14), (12, 12), (10, 15), (12, 12)]);
    let sandbox = cohort.sandbox(EFFECTS);
    let mut y = cohort.features(EFFECTS);
    y.iter_mut().step_by(9).for_each(Vec::clear);
    cohort.write_features(&sandbox, "y", &y);
    sandbox
}

/// Writes and runs `NAME.toml`, with its results in the folder `NAME`, and returns the warnings.
/// `blocks` may begin with more keys of `[cohort]`.
#[track_caller]
fn train(sandbox: &Sandbox, name: &str, blocks: &str) -> String {
    sandbox.write(&format!("{name}.toml"), format!("{UNLABELLED}{LABELS}{blocks}"));
    sandbox.succeeds(&["submit", &format!("{name}.toml"), "--out", name]);
    sandbox.read(&format!("{name}/warnings.txt"))
}

/// Writes `new.toml` from an unlabelled cohort block and `blocks`, and returns the arguments with
/// which `predict` scores it.
fn scoring<'a>(sandbox: &Sandbox, model: &'a str, blocks: &str, more: &[&'a str]) -> Vec<&'a str> {
    sandbox.write("new.toml", format!("{UNLABELLED}{blocks}"));
    [&["predict", model, "new.toml", "--out", "scores.tsv"], more].concat()
}

#[track_caller]
fn score(sandbox: &Sandbox, model: &str, blocks: &str, more: &[&str]) -> Vec<Row> {
    sandbox.succeeds(&scoring(sandbox, model, blocks, more));
    sandbox.table("scores.tsv")
}
