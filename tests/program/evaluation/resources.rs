//! Memory, disk and time: what a run takes, and what `check` says that it will.

use super::cohort::{COHORT_BLOCK, Cohort, Effects, NOISE};
use crate::sandbox::{Sandbox, contents};

const FEW_FEATURES: Effects = Effects { width: 6, disease: 2.0, ..NOISE };
const RBF: &str = "[model.m]\nmodality = 'x'\nlearner = { kind = 'svm', kernel = 'rbf', c = 1 }\n";

/// Writes a workflow that keeps the default outputs.
fn with_outputs(sandbox: &Sandbox, blocks: &str) {
    let modality = "[modality.x]\nkind = 'table'\npath = 'x.csv'\n";
    sandbox.write("workflow.toml", format!("name = 'test'\n{COHORT_BLOCK}{modality}{blocks}"));
}

/// One kernel of these subjects would take 46 MB.
#[test]
fn linear_models_on_few_features_make_no_matrix_of_subjects_by_subjects() {
    let sandbox = Cohort::new(1, &[(400, 400); 3]).sandbox(FEW_FEATURES);
    let models = [
        ("ridge", "{ kind = 'combat', covariates = ['age'] }, { kind = 'standardize' }"),
        ("logistic", "{ kind = 'gaussian-process', covariates = ['age'], by = 'site' }"),
        ("svm", "{ kind = 'standardize', by = 'site' }, { kind = 'pca' }"),
    ];
    let block = |(kind, steps)| {
        format!(
            "[model.{kind}]\nmodality = 'x'\nsteps = [{steps}]\nlearner = {{ kind = '{kind}' }}\n"
        )
    };
    let evaluation = "[evaluation.e]\nscheme = 'leave-one-site-out'\nfolds = 3\n";
    let outputs = "[outputs]\nsite_predictability = false\n";
    with_outputs(&sandbox, &(models.map(block).concat() + evaluation + outputs));
    sandbox.succeeds(&["submit", "workflow.toml", "--memory", "20M", "--store", "store"]);
    for (kind, _) in models {
        // With classes two standard deviations apart, the best possible score is 0.84.
        assert!(sandbox.accuracy("e", kind) > 0.75, "{kind}");
        assert!(sandbox.path(&format!("results/models/{kind}.model")).exists(), "{kind}");
    }
    assert!(contents(&sandbox.path("store")).len() < 10 << 20);
}

#[test]
fn check_estimates_the_work_and_refuses_what_cannot_fit() {
    let sandbox = Cohort::new(2, &[(400, 400); 2]).sandbox(FEW_FEATURES);
    let time = |permutations: usize| {
        let evaluation =
            format!("[evaluation.e]\nscheme = 'pooled'\npermutations = {permutations}\n");
        with_outputs(&sandbox, &format!("{RBF}{evaluation}"));
        let told = sandbox.succeeds(&["check", "workflow.toml"]).stdout;
        assert!(told.contains("for the largest task") && told.contains("in the store"), "{told}");
        told.lines().find(|line| line.contains("time: about")).unwrap().to_owned()
    };
    assert!(time(0).contains(" s on one thread"));
    assert!(time(10_000).contains(" min on one thread"));
    let refusal = ["model `m` in evaluation `e` needs an estimated", "raise --memory"];
    sandbox.refuses(&["check", "workflow.toml", "--memory", "20M"], &refusal);
}

#[test]
fn check_counts_the_refits_that_test_a_pattern() {
    let sandbox = Cohort::new(2, &[(400, 400); 2]).sandbox(FEW_FEATURES);
    let step = "{ kind = 'gaussian-process', covariates = ['age'], on = 'controls' }";
    let model =
        format!("[model.m]\nmodality = 'x'\nsteps = [{step}]\nlearner = {{ kind = 'svm' }}\n");
    let time = |outputs: &str| {
        let blocks = format!("{model}[evaluation.e]\nscheme = 'pooled'\n[outputs]\n{outputs}\n");
        with_outputs(&sandbox, &blocks);
        let told = sandbox.succeeds(&["check", "workflow.toml"]).stdout;
        told.lines().find(|line| line.contains("time: about")).unwrap().to_owned()
    };
    assert_ne!(time("pattern_permutations = 10000"), time("pattern_permutations = 0"));
    // Without weights there is no pattern to test.
    assert_eq!(time("weights = false\npattern_permutations = 10000"), time("weights = false"));
}

#[test]
fn a_model_that_is_too_large_to_save_does_not_cost_the_evaluation() {
    let sandbox = Cohort::new(3, &[(60, 60); 10]).sandbox(FEW_FEATURES);
    with_outputs(&sandbox, &format!("{RBF}[evaluation.e]\nscheme = 'within-site'\nfolds = 3\n"));
    let told = sandbox.succeeds(&["check", "workflow.toml", "--memory", "20M"]).stdout;
    assert!(told.contains("warning: A model will not be saved"), "{told}");
    sandbox.succeeds(&["submit", "workflow.toml", "--memory", "20M"]);
    assert!(sandbox.accuracy("e", "m") > 0.7);
    assert!(!sandbox.path("results/models/m.model").exists());
    let warnings = sandbox.read("results/warnings.txt");
    assert!(warnings.contains("Model `m` is not saved") && warnings.contains("raise --memory"));
}
