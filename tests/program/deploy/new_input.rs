//! `predict` reads the new cohort's own data, says so, and refuses what the model cannot judge.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;

use crate::sandbox::{Sandbox, holds};

const MODEL: &str = "results/models/m.model";
const REGIONS: usize = 10;

/// People and their volumes in one table.
#[derive(Clone, Copy)]
struct Table {
    seed: u64,
    sites: &'static [&'static str],
    /// Of the 40 subjects of each site, who come first.
    cases: usize,
    youngest: f64,
    per_year: f64,
    per_cubic_mm: f64,
}

const TRAINING: Table = Table {
    seed: 1,
    sites: &["a", "b"],
    cases: 20,
    youngest: 18.0,
    per_year: 1.0,
    per_cubic_mm: 1.0,
};
const CLINIC: Table = Table { seed: 2, sites: &["clinic"], ..TRAINING };

impl Table {
    fn text(self) -> String {
        let mut rng = ChaCha8Rng::seed_from_u64(self.seed);
        let names: String = (0..REGIONS).map(|region| format!(",volume_{region}")).collect();
        let mut text = format!("subject,centre,dx,age{names}\n");
        for place in 0..40 * self.sites.len() {
            let (site, is_case) = (place / 40, place % 40 < self.cases);
            let age = self.youngest + rng.random_range(0.0..20.0);
            let dx = if is_case { "sz" } else { "hc" };
            text += &format!(
                "sub-{:03},{},{dx},{:.1}",
                place + 1,
                self.sites[site],
                age * self.per_year
            );
            let scanner = 200.0 * (site as f64 + self.seed as f64);
            for _ in 0..REGIONS {
                let noise: f64 = rng.sample(StandardNormal);
                let volume =
                    4000.0 + scanner - 5.0 * age - 300.0 * f64::from(is_case) + 300.0 * noise;
                text += &format!(",{:.4}", volume * self.per_cubic_mm);
            }
            text += "\n";
        }
        text
    }
}

fn cohort(table: &str) -> String {
    format!(
        "[cohort]\ntable = '{table}'\nid = 'subject'\nsite = 'centre'\nlabel = 'dx'\ncase = 'sz'\ncontrol = 'hc'\n"
    )
}

fn volumes(table: &str) -> String {
    format!("[modality.volumes]\nkind = 'table'\npath = '{table}'\ndrop = ['dx', 'age']\n")
}

/// Trains on `old.csv`, with the features in the table `features`.
fn trained(features: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("old.csv", TRAINING.text());
    sandbox.write("old-volumes.csv", TRAINING.text() + "\n");
    let model = "[model.m]\nmodality = 'volumes'\nlearner = { kind = 'ridge' }\n\
                 steps = [{ kind = 'combat', covariates = ['age'] }, { kind = 'standardize' }]\n\
                 [evaluation.e]\nscheme = 'pooled'\nfolds = 3\n[outputs]\nweights = false\n";
    sandbox.write("workflow.toml", cohort("old.csv") + &volumes(features) + model);
    sandbox.succeeds(&["submit", "workflow.toml"]);
    sandbox
}

fn adapting<'a>(cohort: &'a str, more: &[&'a str]) -> Vec<&'a str> {
    [&["predict", MODEL, cohort, "--new-site", "adapt", "--out", "scores.tsv"], more].concat()
}

#[test]
fn features_that_came_from_the_cohort_table_come_from_the_new_one() {
    let sandbox = trained("old.csv");
    let mut lines: Vec<String> =
        CLINIC.text().lines().map(|line| format!("{line},seen in clinic\n")).collect();
    lines[0] = lines[0].replace("seen in clinic", "remarks");
    sandbox.write("new.csv", lines.concat());
    sandbox.write("told.toml", cohort("new.csv") + &volumes("new.csv"));
    sandbox.write("untold.toml", cohort("new.csv"));
    let [told, untold, table] = ["told.toml", "untold.toml", "new.csv"].map(|input| {
        let ran = sandbox.succeeds(&adapting(input, &[]));
        for phrase in [
            "`volumes` from `new.csv`",
            "assuming that 50 % of them are cases",
            "Performance",
            "clinic",
        ] {
            assert!(ran.stderr.contains(phrase), "no {phrase:?} in {}", ran.stderr);
        }
        assert!(!ran.stderr.contains("warning"), "{}", ran.stderr);
        sandbox.read("scores.tsv")
    });
    assert!(told == untold && told == table);
    assert_eq!(
        sandbox.succeeds(&["predict", MODEL, "new.csv", "--new-site", "adapt"]).stdout,
        told
    );
    assert!(!holds(&std::fs::read(sandbox.path(MODEL)).unwrap(), b"sub-0"));

    sandbox.write("new.csv", CLINIC.text().replace("volume_3", "other"));
    sandbox.refuses(&adapting("new.csv", &[]), &["`volume_3`"]);
    sandbox.refuses(&["predict", MODEL, "new.csv", "--out", "new.csv"], &["overwrite"]);
}

#[test]
fn a_training_file_is_read_only_when_asked_for() {
    let sandbox = trained("old-volumes.csv");
    sandbox.write("new.csv", Table { seed: 2, ..TRAINING }.text());
    sandbox.write("new.toml", cohort("new.csv"));
    sandbox.refuses(&adapting("new.toml", &[]), &["trained on `old-volumes.csv`", "[modality]"]);
    sandbox.write("old-volumes.csv", TRAINING.text().replace('\n', "\r\n"));
    sandbox.refuses(&adapting("new.toml", &[]), &["training subjects' features", "[modality]"]);

    sandbox.write("new.toml", cohort("new.csv") + &volumes("old-volumes.csv"));
    let ran = sandbox.succeeds(&adapting("new.toml", &[]));
    assert!(ran.stderr.contains("trained on 80 of these"), "{}", ran.stderr);
    assert!(
        ran.stderr.contains("overstates") && !ran.stderr.contains("Performance"),
        "{}",
        ran.stderr
    );
    assert!(sandbox.table("scores.tsv").iter().all(|row| row["note"] == "was a training subject"));
}

#[test]
fn the_printed_performance_is_that_of_the_new_subjects() {
    let sandbox = trained("old.csv");
    let old = TRAINING.text();
    let old: Vec<&str> = old.lines().skip(1).take(15).collect();
    sandbox.write("new.csv", CLINIC.text() + &old.join("\n"));
    let printed = sandbox.succeeds(&adapting("new.csv", &[])).stderr;
    let rows = sandbox.table("scores.tsv");
    let right = |cases: bool| {
        let own = rows
            .iter()
            .filter(|row| row["site"] == "clinic" && (row["id"].as_str() <= "sub-020") == cases);
        own.filter(|row| (row["predicted"] == "1") == cases).count() as f64 / 20.0
    };
    let line = printed.lines().find(|line| line.starts_with("  clinic")).unwrap();
    let rates = [right(true), right(false), (right(true) + right(false)) / 2.0]
        .map(|rate| format!("{rate:.3}"));
    assert_eq!(line.split_whitespace().collect::<Vec<_>>()[3..6], rates);
    assert_eq!(rows.iter().filter(|row| row["note"] == "was a training subject").count(), 15);
}

#[test]
fn other_units_are_refused_and_an_older_cohort_is_not() {
    let sandbox = trained("old.csv");
    sandbox.write("new.csv", Table { youngest: 65.0, ..CLINIC }.text());
    sandbox.succeeds(&adapting("new.csv", &[]));

    sandbox.write("new.csv", Table { per_cubic_mm: 1e-3, ..CLINIC }.text());
    sandbox
        .refuses(&adapting("new.csv", &[]), &["`volume_0`", "`volume_9`", "--accept-far volumes"]);
    sandbox.succeeds(&adapting("new.csv", &["--accept-far", "volumes"]));
    sandbox.refuses(&adapting("new.csv", &["--accept-far", "volume"]), &["no modality or column"]);

    sandbox.write("new.csv", Table { per_year: 12.0, ..CLINIC }.text());
    sandbox.refuses(&adapting("new.csv", &[]), &["`age`", "--accept-far age"]);
    sandbox.succeeds(&adapting("new.csv", &["--accept-far", "age"]));

    let in_ml = Table { per_cubic_mm: 1e-3, ..CLINIC }.text();
    sandbox.write(
        "new.csv",
        CLINIC.text() + &in_ml.lines().nth(1).unwrap().replace("sub-001", "late"),
    );
    sandbox.refuses(&adapting("new.csv", &[]), &["`late`", "`volume_0`"]);
}

#[test]
fn labels_that_contradict_the_assumed_share_are_refused() {
    let sandbox = trained("old.csv");
    sandbox.write("new.csv", Table { cases: 40, ..CLINIC }.text());
    sandbox.refuses(&adapting("new.csv", &[]), &["50 %", "40 as cases", "--case-share 1.00"]);
    sandbox.refuses(&adapting("new.csv", &["--case-share", "0.3"]), &["30 %"]);
    sandbox.succeeds(&adapting("new.csv", &["--case-share", "1"]));
    assert!(sandbox.table("scores.tsv").iter().filter(|row| row["predicted"] == "1").count() > 32);

    // The subjects without a label may be the controls.
    sandbox.write("new.csv", CLINIC.text().replace(",hc,", ",,"));
    sandbox.succeeds(&adapting("new.csv", &[]));
}

#[test]
fn a_training_site_with_settings_of_its_own_need_not_be_in_the_new_cohort() {
    let sandbox = trained("old.csv");
    let own = "[site.a.modality.volumes]\npath = 'old-volumes.csv'\n";
    sandbox.write("workflow.toml", sandbox.read("workflow.toml") + own);
    sandbox.succeeds(&["submit", "workflow.toml"]);
    sandbox.write("new.csv", CLINIC.text().replace("centre", "place"));
    sandbox.succeeds(&adapting("new.csv", &[]));
    assert!(sandbox.table("scores.tsv").iter().all(|row| row["site"] == "main"));
}
