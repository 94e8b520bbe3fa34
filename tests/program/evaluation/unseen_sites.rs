//! A declared share of cases, or calibration controls, put an unseen site's threshold in its place.

use super::cohort::{Cohort, Effects, NOISE};
use super::{Estimate, cohorts};
use crate::sandbox::number;

const POLICIES: [&str; 4] = ["none", "adapt", "declared", "calibrate"];

/// For each of [`POLICIES`], the sensitivity and the specificity at an unseen site with 75 % cases,
/// after training on three with 50 %.
fn rates(seed: u64, effects: Effects) -> [[f64; 2]; 4] {
    let sandbox = Cohort::new(seed, &[(30, 30), (30, 30), (30, 30), (120, 40)]).sandbox(effects);
    let keys = ["new_site = 'none'", "", "case_share = { s3 = 0.75 }", "new_site = 'calibrate'"];
    let mut blocks =
        "[model.m]\nmodality = 'x'\nsteps = [{ kind = 'combat' }]\nlearner = { kind = 'svm' }\n"
            .to_owned();
    for (policy, keys) in POLICIES.into_iter().zip(keys) {
        blocks += &format!("[evaluation.{policy}]\nscheme = 'holdout'\ntest = ['s3']\n{keys}\n");
    }
    sandbox.submit(&blocks);
    POLICIES.map(|policy| {
        let row = sandbox.headline(policy, "m");
        ["sensitivity", "specificity"].map(|rate| number(&row, rate))
    })
}

/// The means of [`rates`] over cohorts, which are printed too.
fn mean_rates(count: u64, effects: Effects) -> [[f64; 2]; 4] {
    let found: Vec<_> = cohorts(count).map(|seed| rates(seed, effects)).collect();
    std::array::from_fn(|policy| {
        let rates = [0, 1].map(|rate| Estimate::of(found.iter().map(|found| found[policy][rate])));
        let Effects { width, site, .. } = effects;
        println!(
            "{width} features, site effect {site}, {}: {} and {}",
            POLICIES[policy], rates[0], rates[1]
        );
        rates.map(|rate| rate.mean)
    })
}

#[track_caller]
fn assert_agree(found: [f64; 2], expected: [f64; 2]) {
    let agree = found.iter().zip(expected).all(|(found, expected)| (found - expected).abs() < 0.05);
    assert!(agree, "{found:?} is not {expected:?}");
}

#[test]
fn with_many_features_and_no_site_effect_the_policies_agree_with_none() {
    let effects = Effects { width: 3000, disease: 3.2, site: 0.0, age: 0.0 };
    let [none, _, declared, calibrated] = mean_rates(12, effects);
    assert!(none.iter().all(|&rate| rate > 0.65), "{none:?}");
    assert_agree(declared, none);
    assert_agree(calibrated, none);
}

#[test]
fn with_few_features_the_policies_remove_a_site_effect() {
    let effects = Effects { width: 20, disease: 1.5, age: 0.0, ..NOISE };
    let [expected, ..] = mean_rates(30, Effects { site: 0.0, ..effects });
    let [_, adapted, declared, calibrated] = mean_rates(30, effects);
    assert!(adapted[0] < expected[0] - 0.07, "{adapted:?} should miss cases");
    assert_agree(declared, expected);
    assert_agree(calibrated, expected);
}

#[test]
fn a_model_that_tunes_nothing_is_centred_too() {
    let sandbox = Cohort::new(1, &[(100, 100), (100, 100), (180, 20)])
        .sandbox(Effects { disease: 2.0, ..NOISE });
    sandbox.submit(
        "[model.m]\nmodality = 'x'\nsteps = [{ kind = 'combat' }]\nlearner = { kind = 'ridge', alpha = 1 }\nthreshold = 'none'\n\
         [evaluation.adapt]\nscheme = 'holdout'\ntest = ['s2']\n\
         [evaluation.declared]\nscheme = 'holdout'\ntest = ['s2']\ncase_share = { s2 = 0.9 }\n",
    );
    let [adapted, declared] =
        ["adapt", "declared"].map(|policy| number(&sandbox.headline(policy, "m"), "sensitivity"));
    assert!(declared > adapted + 0.1, "{declared} against {adapted}");
}

#[cfg_attr(not(real_data), ignore = "needs ORCHESTRATOR_TEST_DATA")]
#[test]
fn on_abide_the_policies_keep_the_sensitivity() {
    let sandbox = crate::sandbox::Sandbox::new();
    let shares = "KKI = 0.42, OHSU = 0.46, OLIN = 0.56, PITT = 0.52, SDSU = 0.39, TRINITY = 0.47, UCLA_1 = 0.57, UCLA_2 = 0.5, YALE = 0.5";
    let tutorial =
        std::fs::read_to_string(crate::sandbox::repository("workflows/abide.toml")).unwrap();
    let mut workflow = tutorial[..tutorial.find("[statistics]").unwrap()].to_owned();
    workflow += "[modality.fc]\nkind = 'connectivity'\ntimeseries = 'rois_aal/{id}_rois_aal.1D.gz'\n\
                 [model.m]\nmodality = 'fc'\nlearner = { kind = 'svm' }\n\
                 steps = [{ kind = 'combat', covariates = ['AGE_AT_SCAN', 'SEX'] }]\n\
                 [outputs]\nmodels = false\nweights = false\n";
    let keys = ["", &format!("case_share = {{ {shares} }}"), "new_site = 'calibrate'"];
    for (policy, keys) in POLICIES[1..].iter().zip(keys) {
        workflow += &format!(
            "[evaluation.{policy}]\nscheme = 'leave-one-site-out'\ninner_folds = 5\n{keys}\n"
        );
    }
    sandbox.write("workflow.toml", workflow);
    let data = crate::sandbox::real_data("abide1");
    sandbox.succeeds(&["submit", "workflow.toml", "--data", data.to_str().unwrap()]);
    let [adapted, declared, calibrated] =
        [1, 2, 3].map(|policy| number(&sandbox.headline(POLICIES[policy], "m"), "sensitivity"));
    assert!(
        (declared - adapted).abs() < 0.05 && (calibrated - adapted).abs() < 0.1,
        "{adapted} {declared} {calibrated}"
    );
}

#[test]
fn the_unadapted_score_is_that_of_an_evaluation_that_leaves_sites_alone() {
    let mut cohort = Cohort::new(2, &[(20, 20), (20, 15), (15, 25)]);
    let effects = Effects { width: 10, disease: 1.5, site: 3.0, ..NOISE };
    let sandbox = cohort.sandbox(effects);
    let mut y = cohort.features(effects);
    y.iter_mut().step_by(4).for_each(Vec::clear);
    cohort.write_features(&sandbox, "y", &y);
    let mut blocks = "[model]
        x = { modality = 'x', steps = [{ kind = 'combat' }, { kind = 'pca', components = [3, 8] }], learner = { kind = 'ridge' } }
        y = { modality = 'y', steps = [{ kind = 'combat' }], learner = { kind = 'svm' } }
        vote = { fusion = { kind = 'soft-vote', models = ['x', 'y'], weight_grid = [1, 2] } }
        [evaluation]\n"
        .to_owned();
    for (model, policy) in itertools::iproduct!(["x", "vote"], ["none", "adapt", "calibrate"]) {
        let keys = format!("inner_folds = 3, new_site = '{policy}', models = ['{model}']");
        blocks += &format!("{model}-{policy} = {{ scheme = 'leave-one-site-out', {keys} }}\n");
    }
    sandbox.submit(&blocks);
    for (model, policy) in itertools::iproduct!(["x", "vote"], ["adapt", "calibrate"]) {
        let evaluation = format!("{model}-{policy}");
        let found = sandbox.rows("statistics/unadapted", &[("evaluation", &evaluation)]).remove(0);
        let expected = sandbox.headline(&format!("{model}-none"), model);
        for metric in ["balanced_accuracy", "auc"] {
            assert_eq!(found[metric], expected[metric], "{evaluation}");
        }
    }
}
