//! Fusion gains from independent signals, copes with missing modalities, and can be ablated.

use super::cohort::{Cohort, Effects, NOISE};
use crate::sandbox::{Sandbox, number};

const WEAK: Effects = Effects { width: 10, disease: 1.3, site: 0.0, age: 0.0 };

/// Models `x`, `y` and `z` on modalities of those names, where only those that `has_z` have the last.
fn three_measures(has_z: impl Fn(usize) -> bool) -> (Sandbox, String) {
    let mut cohort = Cohort::new(1, &[(100, 100), (100, 100)]);
    let sandbox = cohort.sandbox(WEAK);
    let (y, mut z) = (cohort.features(WEAK), cohort.features(WEAK));
    z.iter_mut().enumerate().filter(|(place, _)| !has_z(*place)).for_each(|(_, row)| row.clear());
    cohort.write_features(&sandbox, "y", &y);
    cohort.write_features(&sandbox, "z", &z);
    (
        sandbox,
        ["x", "y", "z"]
            .map(|name| {
                format!("[model.{name}]\nmodality = \"{name}\"\nlearner = {{ kind = \"ridge\" }}\n")
            })
            .concat(),
    )
}

#[test]
fn every_rule_beats_its_members() {
    let (sandbox, mut blocks) = three_measures(|_| true);
    let rules = [
        "concatenate",
        "kernel-sum",
        "easy-mkl",
        "stacking",
        "soft-vote",
        "decision-vote",
        "binary-vote",
    ];
    for (place, rule) in rules.iter().enumerate() {
        let learner = if place < 3 { "learner = { kind = \"ridge\" }\n" } else { "" };
        blocks += &format!(
            "[model.{rule}]\nfusion = {{ kind = \"{rule}\", models = [\"x\", \"y\", \"z\"] }}\nablate = true\n{learner}"
        );
    }
    sandbox.submit(&(blocks + "[evaluation.e]\nscheme = \"pooled\"\nfolds = 5\n"));
    let best =
        ["x", "y", "z"].map(|model| sandbox.accuracy("e", model)).into_iter().fold(0.0, f64::max);
    for rule in rules {
        assert!(sandbox.accuracy("e", rule) > best + 0.03, "{rule}");
        let auc = |model: &str| number(&sandbox.headline("e", model), "auc");
        assert!(auc(rule) > auc(&format!("{rule}-without-y")), "{rule}");
    }
}

#[test]
fn a_vote_skips_what_a_subject_lacks() {
    // The second site has no `z` at all, and a third of the first lacks it.
    let (sandbox, blocks) = three_measures(|place| place < 200 && place % 3 > 0);
    sandbox.submit(&format!(
        r#"{blocks}[model.vote]
fusion = {{ kind = "decision-vote", models = ["x", "y", "z"], weight_grid = [1, 2] }}
ablate = true
[model.only-z]
fusion = {{ kind = "soft-vote", models = ["x", "z"], weights = {{ x = 0, z = 1 }} }}
[model.stack]
fusion = {{ kind = "stacking", models = ["x", "z"] }}
[evaluation.within]
scheme = "within-site"
folds = 4
permutations = 19
[evaluation.sites]
scheme = "leave-one-site-out"
models = ["vote"]
permutations = 19
[evaluation.complete]
scheme = "pooled"
require = ["z"]
"#
    ));
    for (evaluation, model, n) in [
        ("within", "vote", "400"),
        ("sites", "vote", "400"),
        ("within", "stack", "133"),
        ("complete", "x", "133"),
    ] {
        assert_eq!(sandbox.headline(evaluation, model)["n"], n);
    }
    let fallback =
        sandbox.rows("summary", &[("evaluation", "within"), ("model", "only-z"), ("test", "s1")]);
    assert!(number(&fallback[0], "sensitivity") > 0.6, "{fallback:?}");
    for evaluation in ["within", "sites"] {
        assert!(sandbox.accuracy(evaluation, "vote") > 0.75);
        assert_eq!(sandbox.headline(evaluation, "vote")["p_value"], "0.05");
    }
}

#[test]
fn a_fixed_vote_is_the_weighted_mean_of_its_members() {
    let (sandbox, blocks) = three_measures(|_| true);
    sandbox.submit(&format!(
        r#"{blocks}[model.vote]
fusion = {{ kind = "soft-vote", models = ["x", "y"], weights = {{ x = 3, y = 1 }} }}
threshold = "none"
[evaluation.e]
scheme = "pooled"
folds = 4
"#
    ));
    let [x, y, vote] =
        ["x", "y", "vote"].map(|model| sandbox.rows("predictions", &[("model", model)]));
    assert_eq!(vote.len(), 400);
    for ((x, y), vote) in x.iter().zip(&y).zip(&vote) {
        let expected = (3.0 * number(x, "probability") + number(y, "probability")) / 4.0;
        assert!((number(vote, "decision") + 0.5 - expected).abs() < 1e-4);
    }
}

#[test]
fn a_campaign_also_scores_the_choice_among_its_models() {
    let mut cohort = Cohort::new(2, &[(40, 40), (40, 40)]);
    let sandbox = cohort.sandbox(Effects { disease: 3.0, ..WEAK });
    let noise = cohort.features(NOISE);
    cohort.write_features(&sandbox, "noise", &noise);
    sandbox.submit("[model.sweep]\nmodality = { each = [\"noise\", \"x\"] }\nlearner = { kind = \"svm\" }\n[evaluation.e]\nscheme = \"leave-one-site-out\"\n");
    assert_eq!(sandbox.accuracy("e", "sweep"), sandbox.accuracy("e", "sweep-x"));
    assert!(sandbox.accuracy("e", "sweep") > sandbox.accuracy("e", "sweep-noise") + 0.2);
}

#[test]
fn a_late_fusion_is_tested_by_auc() {
    let mut cohort = Cohort::new(3, &[(15, 15), (15, 15)]);
    let effects = Effects { disease: 3.0, ..NOISE };
    let sandbox = cohort.sandbox(effects);
    let y = cohort.features(effects);
    cohort.write_features(&sandbox, "y", &y);
    sandbox.submit(
        r#"[model.x]
modality = "x"
learner = { kind = "ridge" }
[model.y]
modality = "y"
learner = { kind = "ridge" }
[model.vote]
fusion = { kind = "soft-vote", models = ["x", "y"] }
[evaluation.e]
scheme = "pooled"
folds = 3
metric = "auc"
permutations = 19"#,
    );
    let headline = sandbox.rows("summary", &[("model", "vote"), ("test", "all")]);
    assert_eq!(number(&headline[0], "p_value"), 0.05);
}

#[test]
fn a_model_has_the_same_null_whether_or_not_it_shares_its_kernels_with_fusions() {
    let wide = Effects { width: 400, ..WEAK };
    let mut cohort = Cohort::new(4, &[(20, 20)]);
    let sandbox = cohort.sandbox(wide);
    let y = cohort.features(wide);
    cohort.write_features(&sandbox, "y", &y);
    let null = |models: &[&str]| {
        sandbox.workflow(&format!(
            "[model]
            x = {{ modality = 'x', steps = [{{ kind = 'standardize' }}], learner = {{ kind = 'svm' }} }}
            y = {{ modality = 'y', steps = [{{ kind = 'robust-scale' }}], learner = {{ kind = 'ridge' }} }}
            mkl = {{ fusion = {{ kind = 'easy-mkl', models = ['x', 'y'] }}, learner = {{ kind = 'svm' }} }}
            stacked = {{ fusion = {{ kind = 'stacking', models = ['x', 'y'] }} }}
            [evaluation.e]
            scheme = 'pooled'\ntest_fraction = 0.25\nrepeats = 2\ninner_folds = 3
            permutations = 6\nmodels = {models:?}"
        ));
        let log = sandbox.succeeds(&["submit", "workflow.toml", "--log-level", "debug"]).stderr;
        assert_eq!(log.contains("fitted with 2 more"), models.len() > 1);
        sandbox.rows("null", &[])
    };
    let models = ["x", "y", "mkl", "stacked"];
    let apart = models.map(|model| null(&[model])).concat();
    assert!(apart.len() >= 24);
    assert_eq!(null(&models), apart);
}
