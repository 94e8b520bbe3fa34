//! Predictions and scores against scikit-learn's on the same folds, from
//! `tests/reference/targets.py`.

use crate::sandbox::{Row, Sandbox, number, repository};

#[test]
fn estimates_and_scores_agree_with_scikit_learn_under_every_scheme() {
    let sandbox = Sandbox::new();
    sandbox.copy_files(&repository("tests/reference/targets"));
    sandbox.succeeds(&["submit", "workflow.toml"]);
    let place = ["evaluation", "model", "train", "fold", "id", "class", "test"];
    for (table, columns) in [
        ("predictions", &["estimate"][..]),
        ("class_probabilities", &["decision"]),
        ("summary", &["mae", "rmse", "r", "r2", "balanced_accuracy", "auc"]),
    ] {
        let expected = sandbox.table(&format!("expected_{table}.tsv"));
        assert!(expected.len() > 20);
        let keys: Vec<_> = place.iter().filter(|key| expected[0].contains_key(**key)).collect();
        let key = |row: &Row| keys.iter().map(|key| row[**key].clone()).collect::<Vec<_>>();
        let rows = sandbox.rows(table, &[]).into_iter();
        let found: std::collections::BTreeMap<_, _> = rows.map(|row| (key(&row), row)).collect();
        for row in &expected {
            for column in columns.iter().filter(|column| row[**column] != "n/a") {
                let ours = number(&found[&key(row)], column);
                assert!((ours - number(row, column)).abs() < 0.001, "{ours} for {row:?}");
            }
        }
    }
}
