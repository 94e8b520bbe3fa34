//! These tests compare what aggregate-only sites compute with the same workflow with every subject
//! at hand.

use super::{CLOSED, OPEN, SIGNAL, Study, assert_same_scores, summary};
use crate::cluster::consortium::eventually;
use crate::evaluation::cohort::{Cohort, Effects, NOISE};
use crate::sandbox::number;

const BLOCKS: &str = r#"[model.x]
modality = "x"
steps = [{ kind = "residualize", covariates = ["age", "sex"] }, { kind = "standardize" }]
learner = { kind = "svm" }
[model.y]
modality = "y"
steps = [{ kind = "combat", covariates = ["age"] }]
learner = { kind = "logistic" }
[model.vote]
fusion = { kind = "soft-vote", models = ["x", "y"], weight_grid = [1, 2] }
[model.rbf]
modality = "x"
learner = { kind = "svm", kernel = "rbf" }
[evaluation.within]
scheme = "within-site"
folds = 5
permutations = 20
[evaluation.transfer]
scheme = "transfer"
folds = 5
models = ["x", "y", "vote"]
[evaluation.unseen]
scheme = "leave-one-site-out"
folds = 5
models = ["x", "y", "vote"]
permutations = 200
"#;

fn study(options: [&str; 3]) -> Study {
    let mut cohort = Cohort::new(1, &[(60, 60), (50, 70), (70, 50)]);
    let mut study = Study::new(&cohort, options);
    for modality in ["x", "y"] {
        let mut features = cohort.features(SIGNAL);
        features.iter_mut().step_by(17).for_each(|row| row[3] = f64::NAN);
        study.add(&cohort, modality, &features);
    }
    study
}

#[test]
fn closed_and_mixed_consortia_score_as_open_ones_do() {
    for options in [[CLOSED; 3], [OPEN, CLOSED, OPEN]] {
        let study = study(options);
        let (found, expected) = (study.submit(BLOCKS), study.embedded());
        assert_same_scores(&found, &expected);
        for model in ["x", "y", "vote"] {
            let headline = format!("unseen {model} others all");
            let [ours, pooled] =
                [&found, &expected].map(|summary| number(&summary[&headline], "auc"));
            assert!(
                ours > pooled - 0.03 && number(&found[&headline], "p_value") < 0.05,
                "{model}: {ours} {pooled}"
            );
            let [ours, pooled] =
                [&found, &expected].map(|summary| number(&summary[&headline], "balanced_accuracy"));
            assert!(ours > pooled - 0.05, "{model}: {ours} {pooled}");
        }
        let sandbox = &study.consortium.sandbox;
        let report = sandbox.read("results/report.html");
        assert!(report.contains("combination of site models") && report.contains("(95% interval"));
        assert!(report.contains("Participants by site") && !report.contains("Calibration"));
        for row in sandbox.rows("statistics/metrics", &[("model", "x"), ("test", "all")]) {
            assert_eq!(number(&row, "cases") + number(&row, "controls"), 360.0);
            assert!(number(&row, "auc_low") < number(&row, "auc"));
        }
        assert!(sandbox.table("results/predictions.tsv").iter().all(|row| row["site"] != "s1"));
        assert_eq!(
            sandbox.table("s1.store/private/results/s1/study/predictions-across-sites.tsv").len(),
            3 * 3 * 120
        );
        assert!(
            study
                .consortium
                .succeeds("check study.toml --identity ana.identity")
                .contains("s1, unseen, vote: 50 cases and 70 controls")
        );
    }
}

#[test]
fn losing_a_sites_worker_changes_no_result() {
    let mut study = study([CLOSED; 3]);
    study.workflow(BLOCKS);
    let consortium = &study.consortium;
    consortium.succeeds("submit study.toml --identity ana.identity --detach");
    eventually(|| consortium.sandbox.path("s1.store/private/store").exists().then_some(()));
    study.restart_worker(1, CLOSED);
    let consortium = &study.consortium;
    eventually(|| {
        (consortium.run("results 1 --identity ana.identity --out interrupted").status == Some(0))
            .then_some(())
    });
    assert_eq!(summary(consortium, "interrupted"), study.submit(BLOCKS));
}

#[test]
fn null_cohorts_are_rarely_significant() {
    let mut significant = [0; 3];
    for seed in 0..5 {
        let mut cohort = Cohort::new(seed, &[(10, 22), (16, 16), (22, 10)]);
        let mut study = Study::new(&cohort, ["--share aggregates --vector-budget 2000"; 3]);
        let mut blocks = String::new();
        // Each modality is a null cohort of its own. They share their people, so an effect of age
        // would tie all their p-values to one chance association of age with diagnosis.
        for number in 0..100 {
            let features = cohort.features(Effects { age: 0.0, ..NOISE });
            study.add(&cohort, &format!("m{number}"), &features);
            blocks += &format!(
                "[model.m{number}]\nmodality = \"m{number}\"\nlearner = {{ kind = \"svm\", c = [0.003, 0.3] }}\n\
                 steps = [{{ kind = \"residualize\", covariates = [\"site\"], on = \"controls\" }}]\n"
            );
        }
        let schemes = [("within-site", 19), ("transfer", 99), ("leave-one-site-out", 99)];
        for (scheme, permutations) in schemes {
            blocks += &format!(
                "[evaluation.{scheme}]\nscheme = \"{scheme}\"\nfolds = 3\npermutations = {permutations}\n"
            );
        }
        let summary = study.submit(&blocks);
        for (count, (scheme, _)) in significant.iter_mut().zip(schemes) {
            let headlines =
                summary.values().filter(|row| row["evaluation"] == scheme && row["test"] == "all");
            assert_eq!(headlines.clone().count(), 100);
            *count += headlines.filter(|row| number(row, "p_value") <= 0.05).count();
        }
    }
    println!("significant of 500 within sites, in transfer and at an unseen site: {significant:?}");
    assert!(significant.iter().all(|&count| count <= 40), "{significant:?}");
}

/// With one other party, the combination is that party's model, which is the pooled one.
#[test]
fn an_open_site_of_controls_alone_counts_in_the_combination() {
    let mut cohort = Cohort::new(4, &[(0, 60), (40, 40), (30, 30)]);
    let mut study = Study::new(&cohort, [OPEN, CLOSED, OPEN]);
    let features = cohort.features(SIGNAL);
    study.add(&cohort, "x", &features);
    let model = |name: &str, steps: &str| {
        format!(
            "[model.{name}]\nmodality = \"x\"\nsteps = [{steps}]\nlearner = {{ kind = \"svm\" }}\n"
        )
    };
    let blocks = model("plain", "")
        + &model("scaled", r#"{ kind = "standardize", on = "controls" }"#)
        + "[evaluation.unseen]\nscheme = \"leave-one-site-out\"\n";
    let (found, expected) = (study.submit(&blocks), study.embedded());
    for row in ["unseen plain others s1", "unseen scaled others s1"] {
        for column in ["sensitivity", "specificity", "auc"] {
            assert_eq!(number(&found[row], column), number(&expected[row], column), "{row}");
        }
    }
}
