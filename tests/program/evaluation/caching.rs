//! Work is done once, and how it was spread changes no byte.

use std::collections::BTreeMap;
use std::process::Stdio;
use std::time::Duration;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::cohort::{Cohort, Effects, NOISE};
use crate::sandbox::Sandbox;

const MODEL: &str = r#"[model.fc]
modality = "fc"
steps = [{ kind = "residualize", covariates = ["age"], on = "controls" }]
learner = { kind = "svm" }
[modality.fc]
kind = "connectivity"
timeseries = "series/{id}.1D"
"#;

fn write_series(sandbox: &Sandbox, id: &str, rng: &mut ChaCha8Rng) {
    let row = |_| {
        (0..8).map(|_| format!("{:.3}", rng.random::<f64>())).collect::<Vec<_>>().join("\t") + "\n"
    };
    sandbox.write(&format!("series/{id}.1D"), (0..30).map(row).collect::<String>());
}

fn study() -> Sandbox {
    let mut cohort = Cohort::new(1, &[(14, 14), (12, 16), (16, 12)]);
    let sandbox = cohort.sandbox(Effects { disease: 2.0, ..NOISE });
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    cohort.people.iter().for_each(|person| write_series(&sandbox, &person.id, &mut rng));
    sandbox
}

fn within_site(permutations: usize) -> String {
    format!("[evaluation.e]\nscheme = \"within-site\"\nfolds = 4\npermutations = {permutations}\n")
}

/// How many tasks were executed and how many were cached.
fn tasks(sandbox: &Sandbox, blocks: &str) -> (u64, u64) {
    sandbox.submit(blocks);
    let tasks = &sandbox.json("results/run.json")["tasks"];
    (tasks["executed"].as_u64().unwrap(), tasks["cached"].as_u64().unwrap())
}

fn tables(sandbox: &Sandbox, folder: &str) -> BTreeMap<&'static str, String> {
    let names = [
        "summary",
        "predictions",
        "choices",
        "null",
        "baselines",
        "excluded",
        "transfer/transfer.vote",
    ];
    names.map(|name| (name, sandbox.read(&format!("{folder}/{name}.tsv")))).into()
}

#[test]
fn only_what_changed_is_done_again() {
    let sandbox = study();
    let first = MODEL.to_owned() + &within_site(100);
    let (all, none) = tasks(&sandbox, &first);
    assert!(all > 84 && none == 0);
    assert_eq!(tasks(&sandbox, &first), (0, all));
    assert_eq!(tasks(&sandbox, &first.replace("model.fc", "model.renamed")), (0, all));

    let null = sandbox.rows("null", &[("test", "all")]);
    let (more, cached) =
        tasks(&sandbox, &(first.replace("model.fc", "model.renamed").replace("= 100", "= 1000")));
    assert!(more > 0 && cached == all);
    assert_eq!(sandbox.rows("null", &[("test", "all")])[..100], null);

    let (added, cached) = tasks(
        &sandbox,
        &format!(
            "{first}[model.other]\nmodality = \"fc\"\nlearner = {{ kind = \"svm\", c = 1 }}\n"
        ),
    );
    assert!(added > 0 && added < 42 && cached == all, "{added} {cached} {all}");

    // One extraction, and what follows at one site of three.
    write_series(&sandbox, "p0003", &mut ChaCha8Rng::seed_from_u64(2));
    let (redone, _) = tasks(&sandbox, &first);
    assert!(redone > 1 && redone <= 1 + (all - 84) / 3, "{redone} of {all}");
}

#[test]
fn threads_and_kills_change_no_byte() {
    let sandbox = study();
    sandbox.workflow(&format!(
        r#"{MODEL}[model.x]
modality = "x"
steps = [{{ kind = "standardize" }}]
learner = {{ kind = "svm", kernel = "rbf" }}
[model.vote]
fusion = {{ kind = "soft-vote", models = ["fc", "x"], weight_grid = [1, 2] }}
[evaluation.transfer]
scheme = "transfer"
folds = 4
permutations = 200
[evaluation.repeated]
scheme = "pooled"
folds = 3
repeats = 2
permutations = 50
"#
    ));
    let arguments = |name: &'static str, store: &'static str, threads| {
        ["submit", "workflow.toml", "--out", name, "--store", store, "--threads", threads]
    };
    sandbox.succeeds(&arguments("one", "store1", "1"));
    sandbox.succeeds(&arguments("two", "store2", "2"));
    assert_eq!(tables(&sandbox, "one"), tables(&sandbox, "two"));

    let mut rng = ChaCha8Rng::seed_from_u64(3);
    for round in 0..15 {
        let mut run = sandbox
            .command(&arguments("killed", "store3", "2"))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        std::thread::sleep(Duration::from_millis(rng.random_range(0..20 + 20 * round)));
        run.kill().unwrap();
        run.wait().unwrap();
    }
    sandbox.succeeds(&arguments("killed", "store3", "2"));
    assert_eq!(tables(&sandbox, "one"), tables(&sandbox, "killed"));
}
