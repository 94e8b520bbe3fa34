//! A synthetic cohort is written twice: once split into its sites' folders and once in one.

use std::fmt::Write;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::evaluation::cohort::COHORT_BLOCK;
use crate::sandbox::Sandbox;

pub const SITES: [&str; 3] = ["a", "b", "c"];
const SUBJECTS: usize = 24;
const REGIONS: usize = 16;
const VOLUMES: usize = 40;

/// Writes `a/`, `b/`, `c/` and `pooled/`. The column `surname` is one that no workflow uses.
pub fn write(sandbox: &Sandbox) {
    let header = "id\tsite\tdiagnosis\tage\tsurname\n";
    let mut random = ChaCha8Rng::seed_from_u64(0);
    let mut everyone = header.to_owned();
    for site in SITES {
        let mut rows = String::new();
        for subject in 0..SUBJECTS {
            let (diagnosis, age) =
                (["control", "patient"][subject % 2], random.random_range(20..60));
            writeln!(rows, "s{subject}\t{site}\t{diagnosis}\t{age}\tUnspeakable").unwrap();
            let mut series = String::new();
            for _ in 0..VOLUMES {
                let common = random.random::<f64>() * (subject % 2) as f64;
                let value = |region| random.random::<f64>() + if region < 3 { common } else { 0.0 };
                let cells: Vec<_> =
                    (0..REGIONS).map(value).map(|value| format!("{value:.4}")).collect();
                writeln!(series, "{}", cells.join("\t")).unwrap();
            }
            for folder in [site, "pooled"] {
                sandbox.write(&format!("{folder}/rois/{site}-s{subject}.1D"), &series);
            }
        }
        sandbox.write(&format!("{site}/participants.tsv"), format!("{header}{rows}"));
        everyone += &rows;
    }
    sandbox.write("pooled/participants.tsv", everyone);
}

pub fn workflow(seed: u64, permutations: u32) -> String {
    format!(
        r#"name = "three sites"
seed = {seed}

{COHORT_BLOCK}sites = ["a", "b", "c"]

[modality.fc]
kind = "connectivity"
timeseries = "rois/{{site}}-{{id}}.1D"

[model.fc]
modality = "fc"
steps = [{{ kind = "residualize", covariates = ["age"], on = "controls" }}]
learner = {{ kind = "svm", kernel = "linear" }}

[evaluation.within]
scheme = "within-site"
folds = 4
permutations = {permutations}

[evaluation.unseen]
scheme = "leave-one-site-out"
permutations = {permutations}
"#
    )
}

/// Runs `workflow.toml` on the pooled folder, into `expected/`.
pub fn run_embedded(sandbox: &Sandbox) {
    sandbox.succeeds(&["submit", "workflow.toml", "--data", "pooled", "--out", "expected"]);
}

#[track_caller]
pub fn assert_as_expected(sandbox: &Sandbox, out: &str) {
    let names = sandbox.path("expected").read_dir().unwrap();
    let names = names.map(|file| file.unwrap().file_name().into_string().unwrap());
    let tables: Vec<_> = names.filter(|name| name.ends_with(".tsv")).collect();
    assert!(tables.iter().any(|name| name == "predictions.tsv"));
    for name in tables {
        let [expected, found] =
            ["expected", out].map(|folder| sandbox.read(&format!("{folder}/{name}")));
        assert!(expected == found, "{name} differs");
    }
}
