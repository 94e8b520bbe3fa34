//! Inputs on which similar tools are known to give wrong numbers.

use std::collections::{BTreeMap, BTreeSet};

use super::cohort::{Cohort, Effects, NOISE};
use super::contract::every_model;
use super::{MODEL, mean};
use crate::sandbox::number;

#[test]
fn site_does_not_pass_for_diagnosis() {
    let scores = |seed| {
        let sandbox =
            Cohort::new(seed, &[(6, 54), (18, 42), (30, 30), (42, 18), (54, 6)]).sandbox(NOISE);
        let warnings =
            sandbox.submit(&format!("{MODEL}[evaluation.e]\nscheme = \"pooled\"\nfolds = 5\n"));
        assert!(warnings.contains("site"), "{warnings}");
        let (model, baseline) = (sandbox.headline("e", "m"), sandbox.headline("e", "site-only"));
        assert!(
            (number(&baseline, "pooled_auc") - 0.82).abs() < 1e-9
                && baseline["balanced_accuracy"] == "0.5"
        );
        (number(&model, "balanced_accuracy"), number(&model, "pooled_auc"))
    };
    let (headlines, pooled): (Vec<f64>, Vec<f64>) = (0..5).map(scores).unzip();
    assert!((mean(headlines) - 0.5).abs() < 0.04 && mean(pooled) > 0.7);
}

#[test]
fn the_policy_for_an_unseen_site_is_printed_with_the_score() {
    let sandbox = Cohort::new(1, &[(15, 15); 3]).sandbox(NOISE);
    for policy in ["adapt", "calibrate", "none"] {
        sandbox.workflow(&format!("{MODEL}steps = [{{ kind = \"combat\" }}]\n[evaluation.e]\nscheme = \"leave-one-site-out\"\nnew_site = \"{policy}\"\n"));
        assert!(
            sandbox
                .succeeds(&["submit", "workflow.toml"])
                .stdout
                .contains(&format!("new site: {policy}"))
        );
        assert!(
            sandbox.accuracy("e", "m").is_finite()
                && sandbox.headline("e", "m")["new_site"] == policy
        );
    }
}

#[test]
fn leave_one_out_with_a_tiny_c_does_not_learn_noise() {
    for threshold in ["none", "midpoint"] {
        let accuracy = |seed| {
            let sandbox = Cohort::new(seed, &[(15, 15)]).sandbox(NOISE);
            sandbox.submit(&format!(
                "[model.m]\nmodality = \"x\"\nlearner = {{ kind = \"svm\", c = 1e-7, class_weight = \"balanced\" }}\nthreshold = \"{threshold}\"\n\
                 [evaluation.e]\nscheme = \"pooled\"\nfolds = \"leave-one-out\"\n"
            ));
            sandbox.accuracy("e", "m")
        };
        assert!(mean((0..10).map(accuracy)) < 0.6);
    }
}

#[test]
fn a_filter_that_removes_more_cases_than_controls_is_flagged() {
    let mut cohort = Cohort::new(1, &[(200, 200)]);
    for (place, person) in cohort.people.iter_mut().enumerate() {
        person.age =
            if place % 200 < if person.is_case() { 48 } else { 22 } { 80.0 } else { person.age };
    }
    let sandbox = cohort.sandbox(NOISE);
    let warnings = sandbox.submit(&format!("where = {{ age = {{ max = 70 }} }}\n{MODEL}[evaluation.e]\nscheme = \"pooled\"\nfolds = 3\n"));
    assert!(warnings.contains("24") && warnings.contains("11"), "{warnings}");
    assert_eq!(sandbox.rows("excluded", &[]).len(), 70);
}

#[test]
fn degenerate_features_give_finite_values_from_every_model() {
    let mut cohort = Cohort::new(1, &[(12, 12), (12, 12), (12, 12)]);
    let sandbox = cohort.sandbox(NOISE);
    let mut x = cohort.features(NOISE);
    for (place, row) in x.iter_mut().enumerate() {
        row[..18].fill(0.0);
        row[18] = if place < 24 { 7.0 } else { row[18] };
        row[19] = f64::from(place == 5);
    }
    let y = cohort.features(Effects { width: 1, ..NOISE });
    cohort.write_features(&sandbox, "x", &x);
    cohort.write_features(&sandbox, "y", &y);
    let evaluations = "[evaluation.pooled]\nscheme = \"pooled\"\nfolds = 3\n[evaluation.transfer]\nscheme = \"transfer\"\nfolds = 3\n";
    for models in [every_model(), every_model().replace("modality = \"x\"", "modality = \"y\"")] {
        let warnings = sandbox.submit(&(models + evaluations));
        assert!(warnings.contains("ComBat on a single site"), "{warnings}");
        assert!(
            sandbox.rows("predictions", &[]).iter().all(|row| number(row, "decision").is_finite())
        );
    }
    assert!(sandbox.submit(&format!("{MODEL}{evaluations}")).contains("18"));
}

#[test]
fn tiny_and_one_class_sites_are_named_and_the_rest_goes_on() {
    let sandbox = Cohort::new(1, &[(15, 15), (15, 15), (0, 12), (1, 1), (1, 0)])
        .sandbox(Effects { disease: 3.0, ..NOISE });
    let schemes = ["within-site", "pooled", "leave-one-site-out", "transfer"];
    let evaluations = schemes
        .map(|scheme| {
            format!("[evaluation.{scheme}]\nscheme = \"{scheme}\"\nfolds = 5\npermutations = 10\n")
        })
        .concat();
    sandbox.submit(&format!(
        "{MODEL}steps = [{{ kind = \"combat\", covariates = [\"age\"] }}]\n{evaluations}"
    ));
    let checked = sandbox.succeeds(&["check", "workflow.toml"]).stdout;
    for phrase in [
        "cannot cross-validate site `s3`",
        "one class only at site `s2`",
        "one class only at site `s4`",
        "inner fold is trained on one class",
    ] {
        assert!(checked.contains(phrase), "{phrase}:\n{checked}");
    }
    for scheme in schemes {
        assert!(sandbox.accuracy(scheme, "m") > 0.5);
        for row in sandbox.rows("summary", &[("evaluation", scheme), ("test", "s2")]) {
            assert!(
                ["balanced_accuracy", "sensitivity", "auc", "p_value"]
                    .iter()
                    .all(|column| row[*column] == "n/a"),
                "{row:?}"
            );
        }
    }
}

#[test]
fn a_person_never_stands_on_both_sides() {
    // Each person has two nearly equal scans, so any leak would score close to 1.
    let mut cohort = Cohort::new(1, &[(40, 40), (40, 40)]);
    let mut scans = cohort.features(Effects { width: 200, ..NOISE });
    for second in (1..160).step_by(2) {
        cohort.people[second].family = cohort.people[second - 1].family.clone();
        scans[second] = scans[second - 1].iter().map(|value| value + 0.001).collect();
    }
    let sandbox = cohort.sandbox(NOISE);
    cohort.write_features(&sandbox, "x", &scans);
    let blocks = format!("{MODEL}[evaluation.e]\nscheme = \"within-site\"\n");
    sandbox.submit(&blocks);
    assert!(sandbox.accuracy("e", "m") > 0.85);
    let apart = || {
        let folds: BTreeMap<String, String> = sandbox
            .rows("predictions", &[])
            .into_iter()
            .map(|row| (row["id"].clone(), row["fold"].clone()))
            .collect();
        assert!(folds.values().collect::<Vec<_>>().chunks(2).all(|scans| scans[0] == scans[1]));
        assert!(sandbox.accuracy("e", "m") < 0.68);
    };
    sandbox.submit(&format!("group_by = \"family\"\n{blocks}"));
    apart();

    (1..160).step_by(2).for_each(|second| scans[second] = scans[second - 1].clone());
    cohort.write_features(&sandbox, "x", &scans);
    assert!(sandbox.submit(&blocks).contains("identical"));
    apart();
}

#[test]
fn probabilities_never_fall_as_the_decision_value_rises() {
    for seed in 0..10 {
        let sandbox = Cohort::new(seed, &[(10, 10)]).sandbox(NOISE);
        sandbox.submit(&format!("{MODEL}[evaluation.e]\nscheme = \"pooled\"\nfolds = 4\n"));
        let rows = sandbox.rows("predictions", &[]);
        for fold in rows.iter().map(|row| &row["fold"]).collect::<BTreeSet<_>>() {
            let mut pairs: Vec<(f64, f64)> = rows
                .iter()
                .filter(|row| row["fold"] == *fold)
                .map(|row| (number(row, "decision"), number(row, "probability")))
                .collect();
            pairs.sort_by(|a, b| a.0.total_cmp(&b.0));
            assert!(pairs.is_sorted_by(|a, b| a.1 <= b.1), "{pairs:?}");
        }
    }
}

#[test]
fn many_features_and_unequal_classes_do_not_collapse_sensitivity() {
    let sandbox = Cohort::new(1, &[(25, 75)]).sandbox(Effects {
        width: 2000,
        disease: 5.0,
        site: 0.0,
        age: 0.0,
    });
    sandbox.submit(&format!("{MODEL}[evaluation.e]\nscheme = \"pooled\"\n"));
    let headline = sandbox.headline("e", "m");
    assert!(
        number(&headline, "auc") > 0.8
            && number(&headline, "sensitivity") > 0.6
            && number(&headline, "specificity") > 0.6,
        "{headline:?}"
    );
}

#[test]
fn the_methods_claim_no_empirical_bayes_on_one_feature() {
    for (width, said) in [(1, true), (2, false)] {
        let sandbox = Cohort::new(1, &[(10, 10); 2]).sandbox(Effects { width, ..NOISE });
        sandbox.submit(&format!(
            "{MODEL}steps = [{{ kind = 'combat' }}]\n[evaluation.e]\nscheme = 'pooled'\n"
        ));
        assert_eq!(sandbox.read("results/report.html").contains("without empirical Bayes"), said);
    }
}
