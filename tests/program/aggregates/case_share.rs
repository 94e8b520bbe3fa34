//! Aggregate-only sites correct for a declared share of cases, and fuse models, as other sites do.

use super::{CLOSED, Study, assert_same_scores};
use crate::evaluation::cohort::{Cohort, Effects};
use crate::sandbox::number;

const BLOCKS: &str = r#"[model]
x = { modality = "x", steps = [{ kind = "combat" }], learner = { kind = "ridge" } }
y = { modality = "y", steps = [{ kind = "residualize", covariates = ["site"] }], learner = { kind = "ridge" } }
stack = { fusion = { kind = "stacking", models = ["x", "y"] } }
vote = { fusion = { kind = "decision-vote", models = ["stack", "x"] } }
[evaluation.transfer]
scheme = "transfer"
folds = 5
models = ["vote"]
case_share = { s2 = 0.8 }
[evaluation.unseen]
scheme = "leave-one-site-out"
folds = 5
models = ["vote"]
case_share = { s2 = 0.8 }
"#;

#[test]
fn a_declared_share_keeps_the_classes_level_with_many_features_and_missing_members() {
    let mut cohort = Cohort::new(1, &[(80, 80), (80, 80), (240, 60)]);
    let mut study = Study::new(&cohort, [CLOSED; 3]);
    let effects = Effects { width: 1000, disease: 2.5, site: 0.5, age: 0.0 };
    let (x, mut y) = (cohort.features(effects), cohort.features(effects));
    y.iter_mut().step_by(4).for_each(Vec::clear);
    study.add(&cohort, "x", &x);
    study.add(&cohort, "y", &y);
    let (found, expected) = (study.submit(BLOCKS), study.embedded());
    assert_same_scores(&found, &expected);
    for rate in ["sensitivity", "specificity"] {
        let [ours, pooled] =
            [&found, &expected].map(|summary| number(&summary["unseen vote others s2"], rate));
        assert!((ours - pooled).abs() < 0.08 && ours > 0.65, "{rate}: {ours} against {pooled}");
    }
}
