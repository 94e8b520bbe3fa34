//! Decision values against scikit-learn's on the same folds, from `tests/reference/evaluation.py`.

use std::collections::BTreeMap;

use crate::sandbox::{Row, Sandbox, number, repository};

#[test]
fn decision_values_agree_with_scikit_learn() {
    let sandbox = Sandbox::new();
    for file in ["workflow.toml", "participants.tsv", "features.csv", "expected.tsv"] {
        sandbox.write(
            file,
            std::fs::read(repository("tests/reference/evaluation").join(file)).unwrap(),
        );
    }
    sandbox.succeeds(&["submit", "workflow.toml"]);
    let key = |row: &Row| {
        ["evaluation", "model", "train", "fold", "id"].map(|column| row[column].clone())
    };
    let found: BTreeMap<_, f64> = sandbox
        .rows("predictions", &[])
        .iter()
        .map(|row| (key(row), number(row, "decision")))
        .collect();
    let expected = sandbox.table("expected.tsv");
    assert_eq!(found.len(), expected.len());
    assert!(expected.len() > 1000);
    for row in &expected {
        let (ours, theirs) = (found[&key(row)], number(row, "decision"));
        assert!((ours - theirs).abs() < 0.01, "{ours} for {row:?}");
    }
}
