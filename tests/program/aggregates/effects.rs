//! Sites that share only aggregates pool the effects that they would find with every subject at hand.

use super::{CHECK, CLOSED, OPEN, SIGNAL, SUBMIT, Study};
use crate::evaluation::cohort::Cohort;
use crate::evaluation::targets::{NUMBER, Scored};
use crate::sandbox::{Row, number};

const BLOCK: &str =
    "[effects.e]\nmodality = \"x\"\ncovariates = [\"age\", \"sex\"]\npermutations = 19\n";

fn study(options: [&str; 3]) -> Study {
    let mut cohort = Cohort::new(1, &[(40, 40), (30, 50), (50, 30)]);
    let mut study = Study::new(&cohort, options);
    let features = cohort.features(SIGNAL);
    study.add(&cohort, "x", &features);
    study
}

/// Returns the estimates, once they are known to be those of a run with every subject at hand.
fn same_as_embedded(study: &Study, width: usize) -> Vec<Row> {
    study.embedded();
    let [found, expected] = ["results", "embedded"]
        .map(|run| study.consortium.sandbox.table(&format!("{run}/effects/e/features.tsv")));
    assert_eq!(found.len(), width);
    for (ours, theirs) in found.iter().zip(&expected) {
        assert_eq!(ours["feature"], theirs["feature"]);
        for column in ["n", "meta_d", "meta_low", "meta_high", "i2"] {
            let difference = number(ours, column) - number(theirs, column);
            assert!(difference.abs() < 1e-5, "{ours:?} {theirs:?}");
        }
    }
    found
}

#[test]
fn the_effect_of_a_number_is_pooled_and_rests_on_no_single_person() {
    const EXTREME: usize = 90;
    let block = "[effects.e]\nmodality = \"x\"\ntarget = \"score\"\ncovariates = [\"sex\"]\n";
    let mut people = Scored::new(2, &[(40, 40), (40, 40)]);
    let features = people.features(SIGNAL, 2.0);
    let start = |people: &Scored| {
        let mut study = super::targets::study(people, [OPEN, CLOSED]);
        study.add(&people.cohort, "x", &features);
        study.submit(block);
        study
    };
    let closed_site = |study: &Study| {
        let rows = study.consortium.sandbox.table("results/effects/e/sites.tsv");
        number(rows.iter().find(|row| row["site"] == "s1").unwrap(), "n")
    };
    let study = start(&people);
    let found = same_as_embedded(&study, SIGNAL.width);
    assert!(found.iter().any(|row| number(row, "p_fwe") < 0.05));
    assert_eq!(study.overview(1)["budgets"][0]["spent"], 2);
    // A filter that removes one person would otherwise give that person's features by subtraction.
    let highest = people.scores[80..].iter().copied().fold(f64::MIN, f64::max);
    let filter = format!("where = {{ score = {{ max = {} }} }}\n", highest - 0.006);
    study.workflow(&format!("{NUMBER}{filter}{block}"));
    study.reviewed(SUBMIT, 1, "approve");
    assert!(closed_site(&study) <= 75.0);

    people.scores[EXTREME] = 400.0;
    let study = start(&people);
    let excluded = study.consortium.sandbox.read("s1.store/private/results/s1/study/excluded.tsv");
    assert!(excluded.contains(&people.cohort.people[EXTREME].id) && closed_site(&study) < 80.0);
}

#[test]
fn the_meta_analysis_is_that_of_a_run_with_every_subject() {
    for options in [[CLOSED; 3], [OPEN, CLOSED, OPEN]] {
        let study = study(options);
        study.submit(BLOCK);
        let (sandbox, found) = (&study.consortium.sandbox, same_as_embedded(&study, SIGNAL.width));
        assert!(found.iter().any(|row| number(row, "p_fwe") < 0.05));
        let report = sandbox.read("results/report.html");
        assert!(report.contains("Holm"));
        // The open sites' people are not the study's.
        assert!(!report.contains("who were listed") && !report.contains("The sample is small"));
        // The d and its standard error are one vector each, and the same request again is free.
        study.submit(BLOCK);
        assert_eq!(study.overview(1)["budgets"][0]["spent"], 2);
    }
}

#[test]
fn the_table_of_participants_says_that_it_lacks_the_closed_sites_of_the_effects() {
    let study = study([OPEN, CLOSED, OPEN]);
    let model = "[model.m]\nmodality = 'x'\nlearner = { kind = 'ridge' }\n";
    study.submit(&format!(
        "{BLOCK}{model}[evaluation.e]\nscheme = 'pooled'\nsites = ['s0', 's2']\n"
    ));
    let report = study.consortium.sandbox.read("results/report.html");
    assert!(report.contains("covers only the sites that share features"));
}

#[test]
fn a_site_refuses_effects_that_it_cannot_give() {
    let study = study([CLOSED, "--share aggregates --vector-budget 1", CLOSED]);
    let refuses = |blocks: &str, line: &str, phrase: &str| {
        study.workflow(blocks);
        study.consortium.fails(line, 2, phrase);
    };
    refuses(BLOCK, SUBMIT, "needs 2 new feature-length vectors");
    assert_eq!(study.overview(0)["budgets"][0]["spent"], 0);
    // Another question chooses other people, so the operators are asked first.
    study.workflow("[effects.e]\nmodality = \"x\"\ntarget = \"sex\"\nsites = [\"s0\"]\n");
    let refusal = study.reviewed(CHECK, 0, "approve").stderr;
    assert!(refusal.contains("`sex` holds categories"), "{refusal}");
    refuses(&BLOCK.replace("\"age\"", "\"spline(age)\""), CHECK, "a knot could single out");
}
