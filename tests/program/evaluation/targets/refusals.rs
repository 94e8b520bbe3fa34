//! Workflows that would give a target away, or that ask of it what it cannot do.

use super::{CLASSES, NUMBER, RIDGE, Scored, evaluation};
use crate::evaluation::cohort::NOISE;

#[test]
fn what_cannot_serve_a_target_is_refused_by_name() {
    let mut study = Scored::new(1, &[(15, 15); 3]);
    let sandbox = study.sandbox(NOISE, 1.0);
    let steps = |step: &str| format!("{RIDGE}steps = [{{ {step} }}]\n");
    let learner = |kind: &str| RIDGE.replace("ridge", kind);
    for (target, model, more, phrase) in [
        ("score", steps(r#"kind = "combat", covariates = ["score"]"#), "", "`score`"),
        ("score", steps(r#"kind = "residualize", covariates = ["spline(score)"]"#), "", "`score`"),
        ("score", steps(r#"kind = "divide", column = "score""#), "", "`score`"),
        ("stage", steps(r#"kind = "residualize", covariates = ["stage"]"#), "", "`stage`"),
        ("score", steps(r#"kind = "rank-sum""#), "", "rank-sum"),
        ("stage", steps(r#"kind = "correlation""#), "", "correlation"),
        ("score", learner("svm"), "", "svm"),
        ("stage", learner("svr"), "", "svr"),
        ("score", RIDGE.to_owned(), "metric = \"auc\"", "AUC cannot score a number"),
        ("scores", RIDGE.to_owned(), "", "`score`"),
    ] {
        let evaluation = evaluation("e", target, "pooled", more);
        sandbox.workflow(&format!("{NUMBER}{CLASSES}{model}{evaluation}"));
        sandbox.refuses(&["check", "workflow.toml"], &[phrase]);
    }
    sandbox.workflow(&format!("{NUMBER}{RIDGE}{}", evaluation("e", "score", "pooled", "")));
    sandbox.succeeds(&["check", "workflow.toml"]);
    sandbox.write("x.csv", sandbox.read("x.csv").replacen(",f0,", ",score,", 1));
    sandbox.refuses(&["check", "workflow.toml"], &["`score`", "`drop`"]);

    let mut features = study.cohort.features(NOISE);
    features.iter_mut().zip(&study.scores).for_each(|(row, score)| row[7] = 5.0 - score / 12.0);
    study.cohort.write_features(&sandbox, "x", &features);
    sandbox.refuses(&["submit", "workflow.toml"], &["`f7` is the target in other units"]);

    // The second class is told from the others by a code, and the first and the last are not.
    features.iter_mut().zip(&study.stages).for_each(|(row, &own)| row[5] = f64::from(own == 1));
    study.cohort.write_features(&sandbox, "x", &features);
    sandbox.workflow(&format!("{CLASSES}{RIDGE}{}", evaluation("e", "stage", "pooled", "")));
    sandbox.refuses(&["submit", "workflow.toml"], &["column `f5` is the label in other codes"]);
}

#[test]
fn a_small_class_neither_hides_a_copy_nor_makes_a_measurement_one() {
    let mut study = Scored::new(1, &[(32, 33)]);
    let mut features = study.cohort.features(NOISE);
    let sandbox = study.sandbox(NOISE, 0.0);
    sandbox
        .workflow(&format!("{CLASSES}{RIDGE}{}", evaluation("e", "stage", "pooled", "folds = 3")));
    let mut write = |sizes: [usize; 3], cell: fn(usize, usize) -> usize| {
        study.stages = (0..3).flat_map(|class| vec![class; sizes[class]]).collect();
        for (place, row) in features.iter_mut().enumerate() {
            row[5] = cell(place, study.stages[place]) as f64;
        }
        study.write_participants(&sandbox);
        study.cohort.write_features(&sandbox, "x", &features);
    };
    write([3, 31, 31], |_, class| class);
    sandbox.refuses(&["submit", "workflow.toml"], &["column `f5` is the label in other codes"]);
    // A lesion's volume is 0 in every control, and different in each patient.
    write([31, 29, 5], |place, class| if class == 0 { 0 } else { place });
    sandbox.succeeds(&["submit", "workflow.toml"]);
}
