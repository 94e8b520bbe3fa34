//! Tests that a coordinator's store, its members' identities and the stores of two kinds of site
//! still work after an upgrade.

use std::fs::File;

use super::identities::Authority;
use super::{assert_same, first_release};
use crate::cluster::consortium::{Process, eventually};
use crate::sandbox::{Ran, Sandbox, repository};

struct Upgraded {
    _coordinator: Process,
    token: String,
    sandbox: Sandbox,
}

impl Upgraded {
    fn start(archives: &[&str]) -> Self {
        let sandbox = first_release(archives);
        let authority = Authority::write(&sandbox);
        let line = "coordinator --store coordinator --listen 127.0.0.1:0 --advertise 127.0.0.1:1";
        let mut coordinator = spawn(&sandbox, "coordinator", line);
        let address = eventually(|| {
            let log = sandbox.read("coordinator.log");
            assert_eq!(coordinator.0.try_wait().unwrap(), None, "{log}");
            Some(log.split_once("listening on ")?.1.split_once(' ')?.0.to_owned())
        });
        authority.write_identities(&sandbox, &address);
        Self { _coordinator: coordinator, token: authority.token(&address), sandbox }
    }

    fn run(&self, line: &str) -> Ran {
        Ran::of(&mut self.sandbox.command_line(line))
    }

    #[track_caller]
    fn succeeds(&self, line: &str) -> String {
        let ran = self.run(line);
        assert_eq!(ran.status, Some(0), "{line}\n{}", ran.stderr);
        ran.stdout
    }

    /// Runs the released study again, with site `a` on its released store.
    fn submit(&self, share: &str) {
        let sandbox = &self.sandbox;
        let _workers = ["a", "b", "c", "compute"].map(|name| {
            let data = if name == "compute" {
                String::new()
            } else {
                format!("--data train --share {share}")
            };
            let line = format!(
                "worker --identity {name}.identity --store {name}-{share} --threads 1 {data}"
            );
            spawn(sandbox, name, &line)
        });
        eventually(|| {
            let workers = self.succeeds("workers --json --identity ana.identity");
            (serde_json::from_str::<Vec<serde_json::Value>>(&workers).unwrap().len() == 4)
                .then_some(())
        });
        sandbox.write("study.toml", sandbox.read("study.toml") + "site_weights = \"equal\"\n");
        self.succeeds("submit study.toml --identity ana.identity --out again");
        // The run that was waiting when the release stopped needs the workers too.
        self.succeeds("results 3 --identity ana.identity --out resumed");
    }

    fn overview(&self) -> serde_json::Value {
        serde_json::from_str(&self.succeeds("requests --store a-aggregates --json")).unwrap()
    }

    /// Returns the count that site `a` held back in its last answer.
    fn held_back(&self) -> u64 {
        self.overview()["requests"].as_array().unwrap().last().unwrap()["held_back"]
            .as_u64()
            .unwrap()
    }

    #[track_caller]
    fn assert_scores_of_run(&self, run: usize) {
        let expected = self.sandbox.table(&format!("run-{run}-summary.tsv"));
        let found = self.sandbox.table("again/summary.tsv");
        assert_eq!(found.len(), expected.len());
        for (found, expected) in found.iter().zip(&expected) {
            assert_same(found, expected, &["test", "n", "balanced_accuracy", "auc"]);
        }
    }
}

fn spawn(sandbox: &Sandbox, name: &str, line: &str) -> Process {
    let log = File::create(sandbox.path(&format!("{name}.log"))).unwrap();
    Process(sandbox.command_line(line).stderr(log).spawn().unwrap())
}

/// The store that this test opens was written by `tests/released/make_store_2.py`.
#[test]
fn a_coordinators_store_of_format_2_keeps_its_runs() {
    let fixture =
        |name: &str| crate::sandbox::repository(&format!("tests/released/store-2/{name}"));
    let upgraded = Upgraded::start(&[fixture("coordinator").to_str().unwrap()]);
    let sandbox = &upgraded.sandbox;
    upgraded.succeeds("results 1 --identity ana.identity --out run-1");
    assert_eq!(sandbox.read("run-1/summary.tsv"), sandbox.read("run-1-summary.tsv"));
    upgraded.succeeds("results 4 --identity ana.identity --out run-4");
    let expected = std::fs::read_to_string(fixture("run-4-check.txt")).unwrap();
    assert_eq!(sandbox.read("run-4/check.txt").trim(), expected.trim());
    let is_resumed =
        || upgraded.succeeds("status 5 --identity ana.identity").contains("for site `a`");
    eventually(|| is_resumed().then_some(()));
    assert_eq!(upgraded.succeeds("submit study.toml --identity ana.identity --detach"), "6\n");
}

#[test]
fn a_coordinator_keeps_its_runs_members_and_invitations() {
    let upgraded = Upgraded::start(&["coordinator", "a-features"]);
    let sandbox = &upgraded.sandbox;
    for run in [1, 2] {
        upgraded.succeeds(&format!("results {run} --identity ana.identity --out run-{run}"));
        let found = sandbox.read(&format!("run-{run}/summary.tsv"));
        assert_eq!(found, sandbox.read(&format!("run-{run}-summary.tsv")));
    }
    assert!(upgraded.run("status --identity gone.identity").stderr.contains("revoked"));
    let joined = upgraded.succeeds(&format!("join {} --identity ben.identity", upgraded.token));
    assert!(joined.contains("ben"), "{joined}");

    upgraded.submit("features");
    upgraded.assert_scores_of_run(1);
    upgraded.succeeds("results 4 --identity ana.identity --out fourth");
}

#[test]
fn a_site_with_a_released_ledger_answers_as_before() {
    let upgraded = Upgraded::start(&["coordinator", "a-aggregates"]);
    let ledger = "a-aggregates/private/a.ledger.json";
    let secret = upgraded.sandbox.json(ledger)["secret"].take();
    upgraded.submit("aggregates");
    upgraded.assert_scores_of_run(2);
    assert!(secret.is_u64() && upgraded.sandbox.json(ledger)["secret"] == secret);
    assert_eq!(upgraded.held_back(), 0);
}

#[test]
fn a_ledger_of_each_format_keeps_its_budget_and_notices_a_correction() {
    let second = repository("tests/released/ledger-2/a-aggregates");
    for archive in ["a-aggregates", second.to_str().unwrap()] {
        let upgraded = Upgraded::start(&["coordinator", archive]);
        let budget = upgraded.overview()["budgets"][0].take();
        assert!(budget["site"] == "a" && budget["spent"] == 4 && budget["limit"] == 8, "{budget}");
        // This changes the site's data, by adding a digit to the first subject's first cell.
        let table = upgraded.sandbox.read("train/x.csv");
        upgraded.sandbox.write("train/x.csv", table.replacen("sub-a00,", "sub-a00,1", 1));
        upgraded.submit("aggregates");
        assert!(upgraded.held_back() >= 10, "{archive}");
    }
}
