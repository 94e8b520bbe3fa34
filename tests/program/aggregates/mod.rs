//! Sites that share only aggregates get the same scores as others, and nothing of a subject leaves.

mod abide;
mod case_share;
mod confounds;
mod effects;
mod leaks;
mod p_value;
mod policy;
mod review;
mod scores;
mod targets;
mod terms;
mod year;

use std::collections::BTreeMap;

use serde_json::Value;

use crate::cluster::consortium::{Consortium, Process, eventually};
use crate::evaluation::cohort::{COHORT_BLOCK, Cohort, Effects};
use crate::sandbox::{Ran, Row, number};

fn head(sites: usize) -> String {
    let sites: Vec<String> = (0..sites).map(|site| format!("s{site}")).collect();
    format!("name = \"study\"\nseed = 1\n{COHORT_BLOCK}sites = {sites:?}\n")
}

const CLOSED: &str = "--share aggregates";
const OPEN: &str = "--share features";
const MODEL: &str = "[model.m]\nmodality = \"x\"\nlearner = { kind = \"svm\" }\n";
const UNSEEN: &str = "[evaluation.e]\nscheme = \"leave-one-site-out\"\n";
const SUBMIT: &str = "submit study.toml --identity ana.identity --out results";
const CHECK: &str = "check study.toml --identity ana.identity";
const SIGNAL: Effects = Effects { width: 60, disease: 2.5, site: 0.5, age: 0.3 };

/// A study has the sites `s0`, `s1` and so on, whose workers each take their own rows from the
/// folder `data`.
struct Study {
    /// The last one only computes.
    workers: Vec<Process>,
    consortium: Consortium,
    modalities: Vec<String>,
}

impl Study {
    fn new<const SITES: usize>(cohort: &Cohort, options: [&str; SITES]) -> Self {
        let consortium = Consortium::start("--lease 2s");
        cohort.write_participants(&consortium.sandbox);
        let mut study = Self { workers: Vec::new(), consortium, modalities: Vec::new() };
        study.move_to_data("participants.tsv");
        for (site, options) in options.iter().enumerate() {
            study.consortium.enrol(&format!("s{site}"), &format!("--site s{site}"));
            study.workers.push(hire(&study.consortium, &format!("s{site}"), "data", options));
        }
        study.workers.push(study.consortium.hire("compute", ""));
        study
    }

    fn move_to_data(&self, name: &str) {
        let sandbox = &self.consortium.sandbox;
        sandbox.write(&format!("data/{name}"), sandbox.read(name));
        std::fs::remove_file(sandbox.path(name)).unwrap();
    }

    fn add(&mut self, cohort: &Cohort, modality: &str, features: &[Vec<f64>]) {
        cohort.write_features(&self.consortium.sandbox, &format!("data/{modality}"), features);
        self.modalities.push(modality.to_owned());
    }

    /// The sites' tables change to these people, and these features of `x`.
    fn update(&self, cohort: &Cohort, features: &[Vec<f64>]) {
        cohort.write_participants(&self.consortium.sandbox);
        self.move_to_data("participants.tsv");
        cohort.write_features(&self.consortium.sandbox, "data/x", features);
    }

    fn restart_worker(&mut self, site: usize, options: &str) {
        self.stop_worker(site);
        self.workers[site] = hire(&self.consortium, &format!("s{site}"), "data", options);
    }

    fn stop_worker(&mut self, site: usize) {
        self.workers[site].0.kill().unwrap();
        self.workers[site].0.wait().unwrap();
    }

    /// Returns what `requests --json` prints at the site.
    fn overview(&self, site: usize) -> Value {
        let line = format!("requests --store s{site}.store --json");
        serde_json::from_str(&self.consortium.succeeds(&line)).unwrap()
    }

    fn last_request(&self, site: usize) -> Value {
        self.overview(site)["requests"].as_array_mut().unwrap().pop().unwrap_or_default()
    }

    /// Runs the command, while the operator of `site` answers its request with `answer`.
    fn reviewed(&self, line: &str, site: usize, answer: &str) -> Ran {
        // A worker that has just been started may not have made its store yet.
        let listing = format!("requests --store s{site}.store");
        eventually(|| (self.consortium.run(&listing).status == Some(0)).then_some(()));
        std::thread::scope(|scope| {
            let running = scope.spawn(|| self.consortium.run(line));
            let waiting = eventually(|| {
                assert!(!running.is_finished(), "`{line}` did not wait");
                Some(self.last_request(site)).filter(|request| request["state"] == "waiting")
            });
            self.consortium.succeeds(&format!("{answer} {} --store s{site}.store", waiting["id"]));
            running.join().unwrap()
        })
    }

    fn workflow(&self, blocks: &str) {
        let modality =
            |name: &String| format!("[modality.{name}]\nkind = \"table\"\npath = \"{name}.csv\"\n");
        let modalities: String = self.modalities.iter().map(modality).collect();
        self.consortium
            .sandbox
            .write("study.toml", format!("{}{blocks}\n{modalities}", head(self.workers.len() - 1)));
    }

    #[track_caller]
    fn submit(&self, blocks: &str) -> Summary {
        self.workflow(blocks);
        self.consortium.succeeds(SUBMIT);
        summary(&self.consortium, "results")
    }

    /// Runs the last workflow with every subject at hand.
    fn embedded(&self) -> Summary {
        self.consortium.succeeds("submit study.toml --data data --out embedded");
        summary(&self.consortium, "embedded")
    }
}

fn hire(consortium: &Consortium, site: &str, data: &str, options: &str) -> Process {
    let line = format!(
        "worker --identity {site}.identity --store {site}.store --threads 1 --data {data} {options}"
    );
    consortium.spawn(site, &mut consortium.command(&line))
}

/// The key of a row is its evaluation, model, train and test, with spaces between them.
type Summary = BTreeMap<String, Row>;

fn summary(consortium: &Consortium, folder: &str) -> Summary {
    let key = |row: &Row| {
        ["evaluation", "model", "train", "test"].map(|column| row[column].as_str()).join(" ")
    };
    consortium
        .sandbox
        .table(&format!("{folder}/summary.tsv"))
        .into_iter()
        .map(|row| (key(&row), row))
        .collect()
}

/// Compares every row of the evaluations `within` and `transfer`.
#[track_caller]
fn assert_same_scores(found: &Summary, expected: &Summary) {
    assert_eq!(found.keys().collect::<Vec<_>>(), expected.keys().collect::<Vec<_>>());
    for (key, row) in
        expected.iter().filter(|(key, _)| key.starts_with("within") || key.starts_with("transfer"))
    {
        let tested = key.starts_with("within").then_some("p_value");
        let scores = "n balanced_accuracy sensitivity specificity auc mae rmse r r2".split(' ');
        let pooled = (row["sensitivity"] != "n/a").then_some("pooled_balanced_accuracy");
        for column in scores.chain(pooled).chain(tested) {
            // The weights that travel are rounded differently, which moves an estimate but no class.
            let tolerance = if row["rmse"] == "n/a" { 1e-9 } else { 1e-3 };
            assert!(
                found[key][column] == row[column]
                    || (number(&found[key], column) - number(row, column)).abs() < tolerance,
                "{column} of {:?} is not that of {row:?}",
                found[key]
            );
        }
    }
}
