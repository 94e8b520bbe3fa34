//! `extract --model`.

use ndarray::Axis;

use super::{EXTRACT, after_step, array, one_step, workflow};
use crate::evaluation::cohort::{Cohort, Effects, NOISE};
use crate::sandbox::Sandbox;

fn cohort() -> (Cohort, Sandbox) {
    let mut cohort = Cohort::new(1, &[(20, 20), (15, 25)]);
    let sandbox = cohort.sandbox(Effects { width: 8, disease: 3.0, ..NOISE });
    (cohort, sandbox)
}

fn column(sandbox: &Sandbox, file: &str, name: &str) -> Vec<String> {
    sandbox.table(file).into_iter().map(|row| row[name].clone()).collect()
}

#[test]
fn a_cohort_without_labels_is_harmonised_and_told_not_to_cross_validate() {
    let (_, sandbox) = cohort();
    let unlabelled = "[cohort]\ntable = 'participants.tsv'\nid = 'id'\nsite = 'site'\n";
    let write =
        |keys| sandbox.write("w.toml", [unlabelled, super::TABLE, &one_step(keys)].concat());
    write("kind = 'combat', empirical_bayes = false");
    let said = sandbox.succeeds(&EXTRACT).stderr;
    for text in [said, sandbox.read("out/README.txt")] {
        assert!(text.contains("must not be cross-validated"), "{text}");
    }
    let found = array(&sandbox, "out/m");
    let (first, second) = found.view().split_at(Axis(0), 40);
    let gap = first.mean_axis(Axis(0)).unwrap() - second.mean_axis(Axis(0)).unwrap();
    assert!(gap.iter().all(|gap| gap.abs() < 1e-9), "{gap}");
    assert_eq!(column(&sandbox, "out/m.features.tsv", "feature")[7], "f7");

    write("kind = 'combat', on = 'controls'");
    sandbox.refuses(&EXTRACT, &["`combat`", "`control`"]);
    write("kind = 'pca', components = [2, 3]");
    sandbox.refuses(&EXTRACT, &["evaluation"]);
    sandbox
        .refuses(&["extract", "w.toml", "--out", "out", "--model", "n"], &["no [model.n]", "`m`"]);
}

#[test]
fn the_columns_are_named_after_what_the_steps_leave() {
    let (_, sandbox) = cohort();
    let (raw, kept) = (
        after_step(&sandbox, "kind = 'downsample'"),
        after_step(&sandbox, "kind = 'rank-sum', keep = 3"),
    );
    let names = column(&sandbox, "out/m.features.tsv", "feature");
    let places: Vec<usize> = names.iter().map(|name| name[1..].parse().unwrap()).collect();
    assert_eq!((kept.ncols(), &kept), (3, &raw.select(Axis(1), &places)));
    assert!(sandbox.read("out/README.txt").contains("read the labels"));

    assert_eq!(after_step(&sandbox, "kind = 'pca', components = 2").ncols(), 2);
    assert_eq!(column(&sandbox, "out/m.features.tsv", "feature"), ["component 1", "component 2"]);
}

#[test]
fn a_fusion_gives_each_members_features_with_the_settings_that_tuning_chose() {
    let (mut cohort, sandbox) = cohort();
    let mut y = cohort.features(NOISE);
    y[3].clear();
    cohort.write_features(&sandbox, "y", &y);
    workflow(
        &sandbox,
        "[modality.y]\nkind = 'table'\npath = 'y.csv'\n[model]
        a = { modality = 'x', steps = [{ kind = 'pca', components = [1, 6] }], learner = { kind = 'ridge' } }
        b = { modality = ['x', 'y'], learner = { kind = 'ridge' } }
        m = { fusion = { kind = 'soft-vote', models = ['a', 'b'] } }
        [evaluation.e]\nscheme = 'pooled'",
    );
    sandbox.succeeds(&EXTRACT);
    assert_eq!(
        [array(&sandbox, "out/a").dim(), array(&sandbox, "out/b").dim()],
        [(80, 6), (79, 38)]
    );
    assert_eq!(column(&sandbox, "out/b.features.tsv", "modality")[7..9], ["x", "y"]);
}
