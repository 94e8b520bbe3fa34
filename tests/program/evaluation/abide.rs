//! The real ABIDE data.

use crate::sandbox::{Sandbox, number, real_data, repository};

#[test]
#[cfg_attr(not(real_data), ignore = "needs ORCHESTRATOR_TEST_DATA")]
fn standardised_connectivity_scores_as_scikit_learn_does_at_unseen_sites() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "workflow.toml",
        r#"name = "abide"
[cohort]
table = "Phenotypic_V1_0b_preprocessed1.csv"
id = "FILE_ID"
site = "SITE_ID"
label = "DX_GROUP"
case = 1
control = 2
missing = ["-9999", "no_filename"]
[modality.fc]
kind = "connectivity"
timeseries = "rois_aal/{id}_rois_aal.1D.gz"
[model.fc]
modality = "fc"
steps = [{ kind = "standardize" }]
learner = { kind = "svm", c = 1, class_weight = "none" }
threshold = "none"
[evaluation.e]
scheme = "leave-one-site-out"
"#,
    );
    sandbox.succeeds(&["submit", "workflow.toml", "--data", real_data("abide1").to_str().unwrap()]);
    let headline = sandbox.headline("e", "fc");
    assert_eq!((headline["n"].as_str(), sandbox.rows("summary", &[]).len()), ("401", 10));
    assert!(
        (number(&headline, "balanced_accuracy") - 0.61).abs() < 0.015
            && (number(&headline, "auc") - 0.65).abs() < 0.015,
        "{headline:?}"
    );
}

#[test]
#[cfg_attr(not(real_data), ignore = "needs ORCHESTRATOR_TEST_DATA")]
fn the_shipped_workflows_pass_their_checks() {
    let sandbox = Sandbox::new();
    for workflow in ["abide", "campaign"].map(|name| repository(&format!("workflows/{name}.toml")))
    {
        let checked = sandbox.succeeds(&[
            "check",
            workflow.to_str().unwrap(),
            "--store",
            "store",
            "--data",
            real_data("abide1").to_str().unwrap(),
        ]);
        assert!(checked.stdout.contains("401 subjects at 9 sites"), "{}", checked.stdout);
    }
}
