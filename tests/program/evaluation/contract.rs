//! What holds for every step, learner and fusion rule: held-out labels change nothing, and noise
//! scores no better than chance.

use std::collections::BTreeMap;

use super::cohort::{Cohort, Effects, NOISE};
use super::mean;
use crate::sandbox::{Row, Sandbox, number};

pub const STEPS: [&str; 16] = [
    r#"kind = "residualize", covariates = ["age", "sex"], on = "controls""#,
    r#"kind = "residualize", covariates = ["age", "site"]"#,
    r#"kind = "gaussian-process", covariates = ["age", "sex"], on = "controls""#,
    r#"kind = "combat", covariates = ["age", "sex"]"#,
    r#"kind = "combat", covariates = ["age"], on = "controls""#,
    r#"kind = "standardize", use = [true, false]"#,
    r#"kind = "standardize", by = "site""#,
    r#"kind = "robust-scale""#,
    r#"kind = "pca", components = [3, 10]"#,
    r#"kind = "rank-sum", p = [0.05, 0.2]"#,
    r#"kind = "normalize-kernel""#,
    r#"kind = "downsample", repeats = 3"#,
    r#"kind = "downsample", repeats = 2, by = "site""#,
    r#"kind = "combat", covariates = ["spline(age)", "age^2:sex"], on = "controls""#,
    r#"kind = "normative", covariates = ["spline(age)", "sex"]"#,
    r#"kind = "divide", column = "age""#,
];

pub const LEARNERS: [&str; 12] = [
    r#"{ kind = "svm", probability = true }"#,
    r#"{ kind = "svm", kernel = "rbf", c = [1, 10] }"#,
    r#"{ kind = "svm", kernel = "polynomial", c = 1 }"#,
    r#"{ kind = "logistic" }"#,
    r#"{ kind = "ridge" }"#,
    r#"{ kind = "elastic-net" }"#,
    r#"{ kind = "sparse-logistic" }"#,
    r#"{ kind = "bagging", cycles = 10 }"#,
    r#"{ kind = "adaboost", cycles = 10 }"#,
    r#"{ kind = "weird" }"#,
    r#"[{ kind = "weird" }, { kind = "svm", c = [0.01, 1] }]"#,
    "{ kind = \"svm\", c = { min = 0.001, max = 10 } }\nsearch = \"bayes\"\nevaluations = 6",
];

/// Steps and learners that are run on a number, in `targets/contract.rs`.
pub const NUMBER_STEPS: [&str; 2] =
    [r#"kind = "correlation", p = [0.05, 0.2]"#, r#"kind = "correlation", keep = 5, by = "site""#];

pub const NUMBER_LEARNERS: [&str; 5] = [
    r#"{ kind = "svr" }"#,
    r#"{ kind = "svr", kernel = "rbf" }"#,
    r#"{ kind = "elastic-net" }"#,
    r#"{ kind = "bagging", cycles = 10 }"#,
    r#"[{ kind = "ridge" }, { kind = "svr", c = [0.01, 1] }]"#,
];

pub const FUSIONS: [(&str, &str); 8] = [
    ("concatenate", ""),
    ("kernel-sum", ""),
    ("easy-mkl", ", lambda = [0.1, 0.9]"),
    ("stacking", ""),
    ("soft-vote", ", weight_grid = [1, 2, 3]"),
    ("decision-vote", ", weight_grid = [1, 2]"),
    ("binary-vote", ", weight_grid = [1, 2]"),
    ("best", ""),
];

/// A model of each on the modalities `x` and `y`.
pub fn every_model() -> String {
    models("svm", &STEPS, &LEARNERS, &FUSIONS)
}

/// `usual` is the kind of learner that goes with the steps and the fusions.
pub fn models(usual: &str, steps: &[&str], learners: &[&str], fusions: &[(&str, &str)]) -> String {
    let usual = &format!("learner = {{ kind = \"{usual}\" }}\n");
    let mut text =
        format!("[model.x]\nmodality = \"x\"\n{usual}[model.y]\nmodality = \"y\"\n{usual}");
    for (place, step) in steps.iter().enumerate() {
        text += &format!("[model.step{place}]\nmodality = \"x\"\nsteps = [{{ {step} }}]\n{usual}");
    }
    for (place, learner) in learners.iter().enumerate() {
        text += &format!("[model.learner{place}]\nmodality = \"x\"\nlearner = {learner}\n");
    }
    for (kind, more) in fusions {
        let has_learner = ["concatenate", "kernel-sum", "easy-mkl"].contains(kind);
        let learner = if has_learner { usual.as_str() } else { "" };
        text += &format!(
            "[model.{kind}]\nfusion = {{ kind = \"{kind}\", models = [\"x\", \"y\"]{more} }}\n{learner}"
        );
    }
    text
}

/// More models for [`every_model`]: votes over fusions, whose members subjects may lack.
pub const NESTED_FUSIONS: &str = r#"[model.site-x]
modality = "x"
steps = [{ kind = "combat" }]
learner = { kind = "ridge" }
[model.site-y]
modality = "y"
steps = [{ kind = "residualize", covariates = ["site"] }]
learner = { kind = "logistic" }
[model.site-stack]
fusion = { kind = "stacking", models = ["site-x", "site-y"] }
[model.vote-over-stacking]
fusion = { kind = "decision-vote", models = ["site-stack", "x"] }
[model.vote-over-best]
fusion = { kind = "soft-vote", models = ["best", "site-x"] }
[model.vote-with-a-zero]
fusion = { kind = "soft-vote", models = ["x", "site-y"], weights = { x = 0, site-y = 1 } }
[model.vote-over-votes]
fusion = { kind = "decision-vote", models = ["vote-over-stacking", "vote-over-best"], weight_grid = [1, 2] }
"#;

/// Of the `[model.NAME]` blocks in `text`.
pub fn model_names(text: &str) -> impl Iterator<Item = &str> {
    text.lines().filter_map(|line| line.strip_prefix("[model.")?.strip_suffix(']'))
}

const MODELS: usize = 2 + STEPS.len() + LEARNERS.len() + FUSIONS.len();

fn two_modalities(cohort: &mut Cohort, effects: Effects) -> Sandbox {
    let sandbox = cohort.sandbox(effects);
    let y = cohort.features(effects);
    cohort.write_features(&sandbox, "y", &y);
    sandbox
}

#[test]
fn the_lists_above_hold_every_kind() {
    let schema: serde_json::Value =
        serde_json::from_str(&Sandbox::new().succeeds(&["schema"]).stdout).unwrap();
    let mut open = ["Step", "Learner", "Fusion"].map(|family| &schema["$defs"][family]).to_vec();
    let models = every_model() + &models("ridge", &NUMBER_STEPS, &NUMBER_LEARNERS, &[]);
    let mut kinds = 0;
    while let Some(part) = open.pop() {
        open.extend(part.as_array().into_iter().flatten());
        open.extend(part.as_object().into_iter().flat_map(|fields| fields.values()));
        if let Some(kind) = part["kind"].get("const") {
            assert!(models.contains(&format!("kind = {kind}")), "{kind} is not under contract");
            kinds += 1;
        }
    }
    assert!(kinds >= 9 + 7 + 8, "{kinds}");
}

#[test]
fn held_out_labels_change_no_decision_value() {
    let mut cohort = Cohort::new(1, &[(12, 16), (14, 14), (16, 12)]);
    let sandbox = two_modalities(&mut cohort, Effects { disease: 1.5, ..NOISE });
    cohort.write_folds(&sandbox, 4);
    let pooled = "[evaluation.e]\nscheme = \"pooled\"\nsplits = \"folds.tsv\"\n";
    let in_fold_one: &dyn Fn(usize, usize) -> bool = &|place, _| place % 4 == 0;
    for (evaluation, held_out) in [
        (pooled.to_owned(), in_fold_one),
        (format!("{pooled}inner_folds = 3\n"), in_fold_one),
        (
            "[evaluation.e]\nscheme = \"leave-one-site-out\"\ninner_folds = 3\n".to_owned(),
            &|_, site| site == 0,
        ),
        (
            "[evaluation.e]\nscheme = \"leave-one-site-out\"\ninner = \"sites\"\n".to_owned(),
            &|_, site| site == 0,
        ),
    ] {
        let decisions = |cohort: &Cohort| {
            cohort.write_participants(&sandbox);
            sandbox.submit(&(every_model() + &evaluation));
            let value = |row: Row| {
                (
                    (row["model"].clone(), row["id"].clone()),
                    (row["decision"].clone(), row["probability"].clone()),
                )
            };
            let (first, rest): (Vec<Row>, Vec<Row>) =
                sandbox.rows("predictions", &[]).into_iter().partition(|row| row["fold"] == "1");
            [first, rest].map(|rows| rows.into_iter().map(value).collect::<BTreeMap<_, _>>())
        };
        let [first, rest] = decisions(&cohort);
        cohort.flip(|place, person| held_out(place, person.site));
        let [flipped_first, flipped_rest] = decisions(&cohort);
        cohort.flip(|place, person| held_out(place, person.site));
        assert!(first.len() >= 21 * MODELS);
        for (subject, values) in &first {
            assert_eq!(values, &flipped_first[subject], "{subject:?} under {evaluation}");
        }
        assert_ne!(rest, flipped_rest, "the flipped labels train the other folds");
    }
}

#[test]
fn noise_scores_no_better_than_chance() {
    let mut accuracies: BTreeMap<String, Vec<f64>> = BTreeMap::new();
    for seed in 0..8 {
        let sandbox = two_modalities(
            &mut Cohort::new(seed, &[(10, 30), (20, 20), (30, 10)]),
            Effects { width: 100, ..NOISE },
        );
        sandbox.submit(&(every_model() + "[evaluation.e]\nscheme = \"pooled\"\nfolds = 4\n"));
        for row in sandbox.rows("summary", &[("test", "all")]) {
            accuracies
                .entry(row["model"].clone())
                .or_default()
                .push(number(&row, "balanced_accuracy"));
        }
    }
    assert_eq!(accuracies.len(), MODELS);
    // One cohort's score has a standard deviation of 0.055, so this bound is over three of the mean's.
    for (model, accuracies) in accuracies {
        assert!(mean(accuracies.clone()) < 0.565, "{model}: {accuracies:?}");
    }
}

/// Fitted before the split, this recipe scores over 0.9 on noise.
#[test]
fn a_vote_of_six_measures_after_control_only_residuals_stays_at_chance() {
    let accuracy = |seed: u64| {
        let mut cohort = Cohort::new(seed, &[(68, 72)]);
        let sandbox = Sandbox::new();
        cohort.write_participants(&sandbox);
        let mut models = String::new();
        for measure in 0..6 {
            let features = cohort.features(Effects { width: 1000, ..NOISE });
            cohort.write_features(&sandbox, &format!("m{measure}"), &features);
            models += &format!(
                "[model.m{measure}]\nmodality = \"m{measure}\"\nlearner = {{ kind = \"svm\", c = 100 }}\n\
                 steps = [{{ kind = \"gaussian-process\", covariates = [\"age\", \"sex\"], on = \"controls\" }}]\n"
            );
        }
        sandbox.submit(&format!(
            r#"{models}[model.vote]
fusion = {{ kind = "soft-vote", models = ["m0", "m1", "m2", "m3", "m4", "m5"], weight_grid = [1, 2, 3, 4, 5, 6, 7, 8, 9, 10] }}
[evaluation.e]
scheme = "within-site"
models = ["vote"]"#
        ));
        sandbox.accuracy("e", "vote")
    };
    let found = mean((0..4).map(accuracy));
    assert!(found < 0.57, "{found}");
}
