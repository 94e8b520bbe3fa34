//! Each scheme tests whom it says, and the tables agree with one another.

use std::collections::{BTreeMap, BTreeSet};

use super::cohort::{Cohort, Effects, NOISE};
use super::{MODEL, mean};
use crate::sandbox::{Row, number};

const SIGNAL: Effects = Effects { disease: 2.5, site: 0.3, ..NOISE };

fn balanced_accuracy<'a>(rows: impl Iterator<Item = &'a Row> + Clone) -> f64 {
    mean(["0", "1"].map(|label| {
        mean(
            rows.clone()
                .filter(|row| row["label"] == label)
                .map(|row| f64::from(row["predicted"] == label)),
        )
    }))
}

#[test]
fn scores_and_p_values_follow_from_predictions_and_null_scores() {
    let sandbox = Cohort::new(1, &[(12, 20), (16, 16), (20, 12)]).sandbox(SIGNAL);
    let schemes = ["within-site", "pooled", "leave-one-site-out", "transfer"];
    sandbox.submit(&(MODEL.to_owned() + &schemes.map(|scheme| format!("[evaluation.{scheme}]\nscheme = \"{scheme}\"\nfolds = 4\npermutations = 30\n")).concat()));
    for scheme in schemes {
        let predictions = sandbox.rows("predictions", &[("evaluation", scheme)]);
        assert!(
            predictions
                .iter()
                .all(|row| (number(row, "decision") > 0.0) == (row["predicted"] == "1"))
        );
        let mut cells = sandbox.rows("summary", &[("evaluation", scheme)]);
        for cell in &cells {
            let null = sandbox.rows(
                "null",
                &[("evaluation", scheme), ("train", &cell["train"]), ("test", &cell["test"])],
            );
            assert_eq!(null.len(), 30);
            let as_high = null
                .iter()
                .filter(|row| {
                    number(row, "balanced_accuracy") >= number(cell, "balanced_accuracy") - 1e-9
                })
                .count();
            assert!((number(cell, "p_value") - (as_high + 1) as f64 / 31.0).abs() < 1e-9);
        }
        let headline = cells.pop().unwrap();
        for cell in &cells {
            let own = predictions
                .iter()
                .filter(|row| row["train"] == cell["train"] && row["site"] == cell["test"]);
            assert_eq!(own.clone().count(), 32);
            assert!((balanced_accuracy(own) - number(cell, "balanced_accuracy")).abs() < 1e-9);
        }
        cells.retain(|cell| scheme != "transfer" || cell["train"] != cell["test"]);
        let weight =
            |cell: &Row| if cell["test"] == "s1" { 16.0 * 16.0 / 32.0 } else { 12.0 * 20.0 / 32.0 };
        let weighted =
            mean(cells.iter().map(|cell| weight(cell) * number(cell, "balanced_accuracy")));
        let expected = weighted / mean(cells.iter().map(weight));
        assert!((expected - number(&headline, "balanced_accuracy")).abs() < 1e-9);
        assert_eq!((headline["test"].as_str(), headline["n"].as_str()), ("all", "96"));
    }
    for row in sandbox.table("results/transfer/transfer.m.tsv") {
        let within =
            sandbox.rows("summary", &[("evaluation", "within-site"), ("test", &row["train"])]);
        assert_eq!(row[&row["train"]], within[0]["balanced_accuracy"]);
    }
    assert_eq!(
        sandbox.rows("choices", &[("evaluation", "pooled"), ("parameter", "m.svm.c")]).len(),
        4
    );
}

#[test]
fn repeats_monte_carlo_and_leave_one_out_test_whom_they_say() {
    let sandbox = Cohort::new(2, &[(20, 20), (20, 20)]).sandbox(SIGNAL);
    sandbox.submit(&format!(
        r#"{MODEL}[evaluation.repeated]
scheme = "pooled"
folds = 4
repeats = 3
stratify = ["class", "site", "sex"]
[evaluation.random]
scheme = "pooled"
test_fraction = 0.25
repeats = 10
stratify = ["class"]
[evaluation.one-out]
scheme = "within-site"
folds = "leave-one-out"
"#
    ));
    for (evaluation, splits, size) in [("repeated", 12, 20), ("random", 10, 20), ("one-out", 80, 1)]
    {
        let mut tested: BTreeMap<_, BTreeSet<String>> = BTreeMap::new();
        for row in sandbox.rows("predictions", &[("evaluation", evaluation)]) {
            tested
                .entry(["train", "repeat", "fold"].map(|column| row[column].clone()))
                .or_default()
                .insert(row["id"].clone());
        }
        assert_eq!(tested.values().collect::<BTreeSet<_>>().len(), splits, "{evaluation}");
        assert!(tested.values().all(|ids| ids.len() == size), "{evaluation}");
        assert!(sandbox.accuracy(evaluation, "m") > 0.6, "{evaluation}");
    }
    assert_eq!(sandbox.headline("repeated", "m")["n"], "80");
}

#[test]
fn many_repeats_are_spread_over_tasks_and_the_first_stays_the_same() {
    let sandbox = Cohort::new(6, &[(20, 20)]).sandbox(SIGNAL);
    let decisions = |repeats: usize| {
        let learner = r#"[{ kind = "bagging", cycles = [300, 400], leaf_size = [1, 2, 3, 4] }, { kind = "svm" }]"#;
        sandbox.submit(&format!(
            "[model.m]\nmodality = \"x\"\nlearner = {learner}\n[evaluation.e]\nscheme = \"pooled\"\nfolds = 4\nrepeats = {repeats}\n"
        ));
        let tasks = &sandbox.json("results/run.json")["tasks"];
        let tasks = tasks["executed"].as_u64().unwrap() + tasks["cached"].as_u64().unwrap();
        (tasks, sandbox.rows("predictions", &[]), sandbox.rows("choices", &[("repeat", "1")]))
    };
    let ((few, first, chosen), (many, all, chosen_again)) = (decisions(1), decisions(40));
    assert!(many > few && all.len() == 40 * 40, "{few} {many}");
    assert_eq!((&first[..], chosen), (&all[..40], chosen_again));
}

#[test]
fn a_holdout_scores_named_sets_and_other_groups_move_nothing() {
    let mut cohort = Cohort::new(3, &[(25, 25), (25, 25), (15, 15), (15, 15)]);
    cohort.people.iter_mut().step_by(8).for_each(|person| person.diagnosis = "high risk");
    let sandbox = cohort.sandbox(SIGNAL);
    let blocks = format!(
        r#"{MODEL}steps = [{{ kind = "combat" }}]
[evaluation.holdout]
scheme = "holdout"
train = {{ discovery = ["s0", "s1"] }}
test = {{ confirmation = ["s2", "s3"] }}
test_fraction = 0.2
[evaluation.pooled]
scheme = "pooled"
"#
    );
    sandbox.submit(&blocks);
    let cells = sandbox.rows("summary", &[("evaluation", "holdout"), ("train", "discovery")]);
    assert_eq!(
        cells.iter().map(|cell| &cell["test"]).collect::<Vec<_>>(),
        ["s0", "s1", "s2", "s3", "held-out", "confirmation", "all"]
    );
    assert_eq!((cells[5]["n"].as_str(), cells[5]["new_site"].as_str()), ("53", "adapt"));
    let scored = sandbox
        .rows("predictions", &[("role", "scored"), ("group", "high risk"), ("label", "n/a")]);
    assert_eq!(scored.len(), 2 * 20);

    let tested = sandbox.rows("predictions", &[("role", "test")]);
    cohort.people.retain(|person| person.diagnosis != "high risk");
    cohort.write_participants(&sandbox);
    sandbox.submit(&blocks);
    for (with, without) in tested.iter().zip(sandbox.rows("predictions", &[])) {
        assert_eq!((&with["id"], &with["fold"]), (&without["id"], &without["fold"]));
        assert!((number(with, "decision") - number(&without, "decision")).abs() < 0.01);
    }
}

#[test]
fn contrasts_ask_their_own_questions() {
    let mut cohort = Cohort::new(4, &[(30, 60)]);
    cohort.people[60..].iter_mut().for_each(|person| person.diagnosis = "sibling");
    let sandbox = cohort.sandbox(SIGNAL);
    sandbox.submit(&format!(
        r#"{MODEL}[contrast.siblings]
case = "patient"
control = "sibling"
[evaluation.main]
scheme = "pooled"
[evaluation.siblings]
scheme = "pooled"
contrast = "siblings"
"#
    ));
    for (evaluation, controls) in [("main", "control"), ("siblings", "sibling")] {
        let rows = sandbox.rows("predictions", &[("evaluation", evaluation), ("label", "0")]);
        assert!(rows.len() == 30 && rows.iter().all(|row| row["group"] == controls));
    }
}

#[test]
fn policies_for_a_new_site_leave_the_threshold_where_it_was() {
    // The last site has 90 % cases, which its own mean would take for a site effect.
    let sandbox = Cohort::new(5, &[(100, 100), (100, 100), (100, 100), (180, 20)])
        .sandbox(Effects { disease: 2.0, site: 2.0, ..NOISE });
    let mut blocks = String::new();
    for (model, step) in [
        ("combat", "kind = \"combat\""),
        ("controls", "kind = \"combat\", on = \"controls\""),
        ("dummies", "kind = \"residualize\", covariates = [\"site\"]"),
    ] {
        blocks += &format!(
            "[model.{model}]\nmodality = \"x\"\nsteps = [{{ {step} }}]\nlearner = {{ kind = \"ridge\" }}\n"
        );
    }
    for (evaluation, keys) in [
        ("adapt", "test = [\"s2\", \"s3\"]"),
        ("declared", "test = [\"s2\", \"s3\"]\ncase_share = { s2 = 0.5, s3 = 0.9 }"),
        ("calibrate", "test = [\"s2\"]\nnew_site = \"calibrate\"\ncalibration_controls = 50"),
    ] {
        blocks += &format!(
            "[evaluation.{evaluation}]\nscheme = \"holdout\"\ntrain = [\"s0\", \"s1\"]\n{keys}\n"
        );
    }
    sandbox.submit(&blocks);
    for model in ["combat", "controls", "dummies"] {
        let cell = |evaluation, site| {
            sandbox
                .rows("summary", &[("evaluation", evaluation), ("model", model), ("test", site)])
                .remove(0)
        };
        for evaluation in ["adapt", "declared", "calibrate"] {
            let cell = cell(evaluation, "s2");
            assert!(
                (number(&cell, "sensitivity") - number(&cell, "specificity")).abs() < 0.2
                    && number(&cell, "balanced_accuracy") > 0.7,
                "{cell:?}"
            );
        }
        assert!(
            number(&cell("declared", "s3"), "sensitivity")
                > number(&cell("adapt", "s3"), "sensitivity") + 0.1,
            "{model}"
        );
        let calibration = sandbox.rows(
            "predictions",
            &[("model", model), ("role", "calibration"), ("label", "0"), ("decision", "n/a")],
        );
        assert_eq!((calibration.len(), cell("calibrate", "s2")["n"].as_str()), (50, "150"));
    }
}
