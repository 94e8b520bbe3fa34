//! Probabilities mean what they say.
//!
//! The calibration slope is that of a logistic regression of new subjects' labels on the log-odds
//! that they were given. It is 1 if those are right, and below 1 if they are too sure.

use std::collections::BTreeMap;

use orchestrator_learn::learner::platt::Sigmoid;

use super::cohort::{Cohort, Effects, NOISE};
use super::contract::{NESTED_FUSIONS, every_model, model_names};
use super::{Estimate, cohorts, mean};
use crate::sandbox::{Row, number};

/// The calibration slope, and by how much the mean probability exceeds the share of cases.
fn calibration(rows: &[&Row]) -> [f64; 2] {
    let probabilities: Vec<f64> = rows.iter().map(|row| number(row, "probability")).collect();
    let log_odds: Vec<f64> = probabilities.iter().map(|p| (p / (1.0 - p)).ln()).collect();
    let labels: Vec<bool> = rows.iter().map(|row| row["label"] == "1").collect();
    let excess = mean(probabilities.iter().zip(&labels).map(|(p, &case)| p - f64::from(case)));
    [Sigmoid::fit(&log_odds, &labels).slope, excess]
}

/// Each model is trained on 80 cases and 120 controls, and tested on 400 others. `disease` is in
/// each of two modalities, and every fifth subject lacks the second.
fn assert_calibrated(count: u64, width: usize, disease: f64, is_meant: fn(&str) -> bool) {
    let models = every_model() + NESTED_FUSIONS;
    let names: Vec<&str> = model_names(&models).filter(|name| is_meant(name)).collect();
    let mut found = BTreeMap::<&str, Vec<[f64; 2]>>::new();
    for seed in cohorts(count) {
        let effects = Effects { width, disease, site: 0.0, age: 0.0 };
        let mut cohort = Cohort::new(seed, &[(80, 120), (160, 240)]);
        let sandbox = cohort.sandbox(effects);
        let mut y = cohort.features(effects);
        y.iter_mut().step_by(5).for_each(Vec::clear);
        cohort.write_features(&sandbox, "y", &y);
        sandbox.submit(&format!(
            "{models}[evaluation.e]\nscheme = 'holdout'\ntest = ['s1']\nmodels = {names:?}\n"
        ));
        let rows = sandbox.rows("predictions", &[]);
        for &name in &names {
            let own: Vec<&Row> = rows.iter().filter(|row| row["model"] == name).collect();
            found.entry(name).or_default().push(calibration(&own));
        }
    }
    let summary = |(name, found): (&str, Vec<[f64; 2]>)| {
        // A sigmoid that comes out nearly flat gives one cohort a huge slope, so they are averaged as logarithms.
        let slope = Estimate::of(found.iter().map(|[slope, _]| slope.ln()));
        let excess = Estimate::of(found.iter().map(|[_, excess]| *excess));
        println!(
            "{width} features, {name}: slope {:.2} (logarithm {slope}), excess {excess}",
            slope.mean.exp()
        );
        (name.to_owned(), slope, excess)
    };
    for (name, slope, excess) in found.into_iter().map(summary).collect::<Vec<_>>() {
        assert!(slope.mean.abs() < 0.15 + 3.0 * slope.error, "{name}: {slope}");
        assert!(excess.mean.abs() < 0.02 + 3.0 * excess.error, "{name}: {excess}");
    }
}

#[test]
fn every_learner_and_fusion_is_calibrated_with_few_features() {
    assert_calibrated(6, 10, 1.5, |name| !name.starts_with("step"));
}

#[test]
fn every_fusion_is_calibrated_with_many_features() {
    assert_calibrated(3, 2000, 3.2, |name| {
        !name.starts_with("step") && !name.starts_with("learner")
    });
}

#[test]
fn a_declared_share_is_the_prior_of_its_site() {
    let sites = [(16, 64), (32, 48), (48, 32), (64, 16)];
    let slopes = |seed: u64| {
        let sandbox =
            Cohort::new(seed, &sites).sandbox(Effects { disease: 1.5, age: 0.0, ..NOISE });
        sandbox.submit(
            "[model.m]\nmodality = 'x'\nsteps = [{ kind = 'combat' }]\nlearner = { kind = 'svm' }\n\
             [evaluation.assumed]\nscheme = 'leave-one-site-out'\n\
             [evaluation.declared]\nscheme = 'leave-one-site-out'\ncase_share = { s0 = 0.2, s1 = 0.4, s2 = 0.6, s3 = 0.8 }\n",
        );
        ["assumed", "declared"].map(|name| {
            calibration(
                &sandbox.rows("predictions", &[("evaluation", name)]).iter().collect::<Vec<_>>(),
            )[0]
        })
    };
    let found: Vec<[f64; 2]> = cohorts(8).map(slopes).collect();
    let [assumed, declared] =
        [0, 1].map(|which| Estimate::of(found.iter().map(|found| found[which])));
    println!(
        "slopes at sites with 20 to 80 % cases: {assumed} as in training, {declared} as declared"
    );
    assert!((declared.mean - 1.0).abs() < 0.2, "{declared}");
}
