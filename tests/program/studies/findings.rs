//! Tests that each demo finds what was planted in it.

use super::Trial;
use crate::sandbox::number;

#[track_caller]
fn assert_above(what: &str, value: f64, bound: f64) {
    assert!(value > bound, "{what}: {value:.3} is not above {bound:.3}");
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

fn best(values: &[f64]) -> f64 {
    values.iter().copied().fold(0.0, f64::max)
}

#[test]
fn lei_finds_six_patterns_and_gains_by_fusion_and_adaptation() {
    let trial = Trial::of("lei");
    trial.assert_effects_find_the_planted("gm");
    trial.assert_effects_find_the_planted("fc");
    let measures = ["kl", "gm", "wm", "fc", "reho", "alff"];
    for evaluation in ["within", "pooled", "site-stratified", "transfer"] {
        let singles = measures.map(|model| trial.accuracy(evaluation, model));
        for (model, accuracy) in measures.into_iter().zip(singles) {
            assert!((0.55..0.88).contains(&accuracy), "{evaluation} {model}: {accuracy}");
        }
        let combined = trial.accuracy(evaluation, "combined");
        assert_above("the vote against the best measure", combined, best(&singles) + 0.02);
        assert_above("the vote against their mean", combined, mean(&singles) + 0.08);
    }
    assert!(trial.headline("within", "combined", "p_value") < 0.05);
    let [adapted, unadapted] =
        ["transfer", "transfer-unadapted"].map(|it| trial.accuracy(it, "combined"));
    assert_above("transfer with adaptation", adapted, unadapted + 0.08);
    assert_eq!(trial.rows("transfer/transfer.combined.tsv", &[]).len(), 5);
    assert_eq!(trial.rows("excluded.tsv", &[("modality", "fc")]).len(), 3, "the restless");

    for model in ["gm", "wm", "reho", "alff"] {
        assert_eq!(trial.share_heading_the_ranking(model, model), 1.0, "{model}");
        trial.assert_largest_cluster_is_planted(model, model);
        trial.assert_clusters_hold_the_planted(model, model);
    }
    // A region's rank in a network averages its few planted edges with many others.
    for model in ["kl", "fc"] {
        assert_above(model, trial.share_heading_the_ranking(model, model), 0.79);
    }
}

#[test]
fn zhu_scores_other_groups_by_a_model_that_never_saw_them() {
    let trial = Trial::of("zhu");
    trial.assert_effects_find_the_planted("gm");
    for model in ["linear", "rbf"] {
        assert_above(model, trial.accuracy("cross-validation", model), 0.65);
        assert_above(model, trial.headline("holdout", model, "auc"), 0.68);
    }
    let holdout = [("evaluation", "holdout"), ("model", "linear")];
    let predictions = trial.rows("predictions.tsv", &holdout);
    let scores = |group: &str, role: &str| -> Vec<f64> {
        let rows = predictions.iter().filter(|row| row["group"] == group && row["role"] == role);
        rows.map(|row| number(row, "decision")).collect()
    };
    let [autism, risk, first] =
        ["autism", "high-risk", "first-episode"].map(|it| scores(it, "scored"));
    assert_eq!([autism.len(), risk.len(), first.len()], [64, 37, 24]);
    assert_above("first episode against autism", mean(&first), mean(&autism));
    assert_above("chronic against high risk", mean(&scores("chronic", "test")), mean(&risk));

    let tests = trial.rows("statistics/group_tests.tsv", &holdout);
    let anova = tests.iter().find(|row| row["test"] == "all" && row["method"] == "anova");
    assert!(number(anova.unwrap(), "p_value") < 0.01);
    for (file, column) in [("clinical", "dose"), ("subgroups", "medicated")] {
        assert!(!trial.rows(&format!("statistics/{file}.tsv"), &[("column", column)]).is_empty());
    }
    let roc = [("model", "linear"), ("test", "confirmation"), ("curve", "roc")];
    assert_eq!(trial.rows("statistics/curves.tsv", &roc).len(), 101);
    trial.assert_largest_cluster_is_planted("linear", "gm");
    trial.assert_clusters_hold_the_planted("linear", "gm");
}

#[test]
fn reinen_gains_by_fusion_and_finds_nothing_where_nothing_is() {
    let trial = Trial::of("reinen");
    trial.assert_effects_find_the_planted("fa");
    trial.assert_effects_find_the_planted("volumes");
    // With 11 converters, one contrast alone is too noisy to rank models.
    let auc = |model: &str| {
        mean(&["risk", "conversion", "converters"].map(|it| trial.headline(it, model, "auc")))
    };
    let singles = ["volumes", "fc", "fa"].map(auc);
    singles.iter().for_each(|&single| assert_above("a single modality", single, 0.6));
    for model in ["concatenated", "logistic", "mkl", "stacked"] {
        assert_above(model, auc(model), 0.7);
    }
    assert_above("MKL against single modalities", auc("mkl"), mean(&singles) + 0.02);
    assert_above("MKL against mean diffusivity", auc("mkl"), auc("md") + 0.1);
    assert_eq!(trial.rows("weights/conversion/mkl/modalities.tsv", &[]).len(), 3);
    let differences = trial.rows("weights/index.tsv", &[("kind", "difference"), ("model", "mkl")]);
    assert!(differences.len() == 3 && differences.iter().all(|row| row["other"] == "concatenated"));
}

#[test]
fn nakano_transfers_better_once_sites_are_removed() {
    let trial = Trial::of("nakano");
    trial.assert_effects_find_the_planted("fc");
    assert_above("one subject out", trial.accuracy("subject-out", "svm"), 0.62);
    let site_out = |model: &str| {
        mean(&["site-out", "melancholic-site-out"].map(|it| trial.accuracy(it, model)))
    };
    for model in ["svm", "bagging", "adaboost", "sparse"] {
        assert_above(model, site_out(model), 0.6);
    }
    assert_above("with sites removed", site_out("svm"), site_out("svm-site-kept") + 0.06);

    assert_above("the independent site", trial.headline("independent", "svm", "auc"), 0.68);
    let roles = [("evaluation", "independent"), ("model", "svm"), ("role", "calibration")];
    assert_eq!(trial.rows("predictions.tsv", &roles).len(), 15);
    assert_eq!(trial.headline("independent", "svm", "n"), 51.0 - 15.0);
}

#[test]
fn guggenmos_votes_for_everyone_and_beats_each_modality() {
    let trial = Trial::of("guggenmos");
    trial.assert_effects_find_the_planted("gm");
    trial.assert_effects_find_the_planted("reward");
    let modalities = ["gm", "csf", "thickness", "reward", "accumbens"];
    let subjects = |model| trial.headline("subject-out", model, "n");
    assert_eq!(modalities.map(subjects), [216.0, 216.0, 215.0, 154.0, 177.0]);
    assert_eq!(subjects("combined"), 216.0);

    let singles = modalities.map(|model| trial.accuracy("subject-out", model));
    singles.iter().for_each(|&single| assert_above("a single modality", single, 0.56));
    let combined = trial.accuracy("subject-out", "combined");
    assert_above("the vote against the best modality", combined, best(&singles) + 0.02);
    assert_eq!(trial.rows("statistics/ablation.tsv", &[]).len(), 5);
    assert_eq!(trial.share_heading_the_ranking("weird-gm", "gm"), 1.0);

    assert_above("the thickness at vertices", trial.accuracy("subject-out", "cortex"), 0.56);
    assert_eq!(trial.share_heading_the_ranking("cortex", "cortex"), 1.0);
}
