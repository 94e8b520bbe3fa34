//! Sites that share only aggregates pool the effects that they would find with every subject at hand.

use super::{CHECK, CLOSED, OPEN, SIGNAL, SUBMIT, Study};
use crate::evaluation::cohort::Cohort;
use crate::sandbox::number;

const BLOCK: &str =
    "[effects.e]\nmodality = \"x\"\ncovariates = [\"age\", \"sex\"]\npermutations = 19\n";

fn study(options: [&str; 3]) -> Study {
    let mut cohort = Cohort::new(1, &[(40, 40), (30, 50), (50, 30)]);
    let mut study = Study::new(&cohort, options);
    let features = cohort.features(SIGNAL);
    study.add(&cohort, "x", &features);
    study
}

#[test]
fn the_meta_analysis_is_that_of_a_run_with_every_subject() {
    for options in [[CLOSED; 3], [OPEN, CLOSED, OPEN]] {
        let study = study(options);
        study.submit(BLOCK);
        study.embedded();
        let sandbox = &study.consortium.sandbox;
        let [found, expected] = ["results", "embedded"]
            .map(|run| sandbox.table(&format!("{run}/effects/e/features.tsv")));
        assert_eq!(found.len(), SIGNAL.width);
        for (ours, theirs) in found.iter().zip(&expected) {
            assert_eq!(ours["feature"], theirs["feature"]);
            for column in ["n", "meta_d", "meta_low", "meta_high", "i2"] {
                assert!(
                    (number(ours, column) - number(theirs, column)).abs() < 1e-5,
                    "{ours:?} {theirs:?}"
                );
            }
        }
        assert!(found.iter().any(|row| number(row, "p_fwe") < 0.05));
        assert!(sandbox.read("results/report.html").contains("Holm"));
        // The d and its standard error are one vector each, and the same request again is free.
        study.submit(BLOCK);
        assert_eq!(study.overview(1)["budgets"][0]["spent"], 2);
    }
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
    refuses(
        "[effects.e]\nmodality = \"x\"\ntarget = \"age\"\n",
        CHECK,
        "compares only two classes",
    );
    refuses(&BLOCK.replace("\"age\"", "\"spline(age)\""), CHECK, "a knot could single out");
}
