//! Models and evaluations that cannot run are refused with the line and the remedy.

use super::MODEL;
use super::cohort::{Cohort, NOISE};

#[test]
fn a_refusal_names_the_line_and_keeps_earlier_results() {
    let mut cohort = Cohort::new(1, &[(4, 12), (10, 10)]);
    let sandbox = cohort.sandbox(NOISE);
    sandbox.submit(&format!("{MODEL}[evaluation.e]\nscheme = \"within-site\"\n"));
    let earlier = sandbox.read("results/summary.tsv");
    sandbox.write("short.tsv", "id\tfold\np0000\t1\n");
    sandbox.write("twice.tsv", "id\tfold\np0000\t1\np0000\t2\n");
    let evaluations: &[(&str, &[&str])] = &[
        (
            "within-site\"\nfolds = 5",
            &["workflow.toml:15", "site `s0` has only 4 cases", "at most 4"],
        ),
        ("pooled\"\nfolds = 1", &["workflow.toml:15", "from 2"]),
        ("pooled\"\nmodels = [\"n\"]", &["workflow.toml:15", "[model.n]"]),
        ("pooled\"\nsites = [\"s7\"]", &["workflow.toml:15", "no site `s7`"]),
        ("pooled\"\nsplits = \"short.tsv\"", &["short.tsv has no row for `p0001`"]),
        ("pooled\"\nsplits = \"twice.tsv\"", &["twice.tsv:3", "two folds"]),
        ("pooled\"\nstratify = [\"age\"]", &["workflow.toml:15", "a few categories"]),
        ("pooled\"\npermutations = 100000000", &["workflow.toml:15", "1000000"]),
        ("leave-one-site-out\"\nrepeats = 2", &["workflow.toml:15", "remove it"]),
        ("leave-one-site-out\"\nsites = [\"s0\"]", &["fewer than two sites"]),
        ("leave-one-site-out\"\ninner = \"sites\"", &["workflow.toml:15", "one site"]),
        ("leave-one-site-out\"\nnew_site = \"calibrate\"", &["site `s1`, which has 10"]),
        ("holdout\"", &["nobody is held out"]),
        (
            "holdout\"\ntrain = [\"s0\"]\ntest = [\"s0\"]",
            &["workflow.toml:16", "both trained on and tested"],
        ),
    ];
    let pooled = "[evaluation.e]\nscheme = \"pooled\"\n";
    let models: &[(&str, &[&str])] = &[
        ("modality = \"x\"", &["workflow.toml:13", "no learner"]),
        (
            "modality = \"x\"\nlearner = { kind = \"svm\", c = { min = 1, max = 9 } }",
            &["workflow.toml:15", "bayes"],
        ),
        (
            "fusion = { kind = \"soft-vote\", models = [\"m\", \"f\"] }",
            &["workflow.toml:14", "contains itself"],
        ),
        (
            "modality = \"x\"\nlearner = { kind = \"svm\" }\nsteps = [{ kind = \"residualize\", covariates = [\"diagnosis\"] }]",
            &["workflow.toml:16", "label"],
        ),
    ];
    let evaluations = evaluations
        .iter()
        .map(|(keys, phrases)| (format!("{MODEL}[evaluation.e]\nscheme = \"{keys}\n"), phrases));
    for (blocks, phrases) in evaluations.chain(
        models
            .iter()
            .map(|(keys, phrases)| (format!("{MODEL}[model.f]\n{keys}\n{pooled}"), phrases)),
    ) {
        sandbox.workflow(&blocks);
        sandbox.refuses(&["check", "workflow.toml"], phrases);
        sandbox.refuses(&["submit", "workflow.toml"], phrases);
    }
    assert_eq!(sandbox.read("results/summary.tsv"), earlier);
}
