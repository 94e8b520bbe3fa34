//! Cohorts whose sites differ in the target and in the features, which are unrelated within a site.

use std::collections::BTreeMap;

use super::{CLASSES, NUMBER, RIDGE, Scored, evaluation};
use crate::evaluation::cohort::{Effects, NOISE};
use crate::evaluation::{Estimate, cohorts};
use crate::sandbox::number;

const SITES: [(usize, usize); 3] = [(15, 15), (20, 20), (25, 25)];

/// Returns each figure's mean over null cohorts with this many features.
fn simulate(width: usize, quick: u64) -> BTreeMap<String, Estimate> {
    let mut blocks = format!("[statistics]\nconfounds = [\"age\"]\n{NUMBER}{CLASSES}{RIDGE}");
    let mut names = Vec::new();
    for (target, metric) in [("score", "r"), ("stage", "balanced_accuracy")] {
        for scheme in ["pooled", "leave-one-site-out"] {
            let name = format!("{target}-{scheme}");
            let folds = if scheme == "pooled" { "folds = 4" } else { "inner_folds = 3" };
            blocks += &evaluation(&name, target, scheme, &format!("permutations = 19\n{folds}"));
            names.push((name, metric));
        }
    }
    let mut figures: BTreeMap<String, Vec<f64>> = BTreeMap::new();
    for seed in cohorts(quick) {
        let sandbox = Scored::new(seed, &SITES).sandbox(Effects { width, ..NOISE }, 0.0);
        sandbox.submit(&blocks);
        for (name, metric) in &names {
            let mut note = |figure: &str, value: f64| {
                figures.entry(format!("{name} {figure}")).or_default().push(value);
            };
            let of_model = [("evaluation", name.as_str()), ("model", "m")];
            let row = sandbox.headline(name, "m");
            let chance = if *metric == "r" { 0.0 } else { 1.0 / 3.0 };
            note("above chance", number(&row, metric) - chance);
            note("significant", f64::from(number(&row, "p_value") <= 0.05));
            if *metric == "r" {
                note("pooled_r", number(&row, "pooled_r"));
            }
            let intervals = sandbox.rows("statistics/metrics", &of_model);
            let all = intervals.iter().find(|row| row["test"] == "all").unwrap();
            note("interval significant", f64::from(number(all, &format!("{metric}_low")) > chance));
            let beyond = &sandbox.rows("statistics/beyond_confounds", &of_model)[0];
            note("beyond confounds significant", f64::from(number(beyond, "p_value") <= 0.05));
        }
    }
    figures.into_iter().map(|(name, values)| (name, Estimate::of(values.into_iter()))).collect()
}

fn nothing_is_found(width: usize, quick: u64) {
    let figures = simulate(width, quick);
    let count = cohorts(quick).end as f64;
    figures.iter().for_each(|(name, figure)| println!("{width} features, {name}: {figure}"));
    for (name, figure) in &figures {
        if name.ends_with("significant") {
            assert!(figure.mean <= 0.05 + 3.5 * (0.05 * 0.95 / count).sqrt(), "{name}: {figure}");
        } else if name.ends_with("above chance") {
            // One cohort's score has a standard deviation of up to 0.12, and folds bias r downwards.
            assert!(
                (figure.mean + 0.03).abs() < 0.04 + 3.0 * 0.12 / count.sqrt(),
                "{name}: {figure}"
            );
        }
    }
    let pooled = &figures["score-pooled pooled_r"];
    assert!(pooled.mean > 0.4, "the model does recognise the sites: {pooled}");
}

#[test]
fn sites_that_differ_give_no_finding_with_few_features() {
    nothing_is_found(10, 10);
}

#[test]
fn sites_that_differ_give_no_finding_with_thousands_of_features() {
    nothing_is_found(2000, 4);
}

#[test]
fn a_real_signal_is_found_under_every_scheme() {
    let sandbox = Scored::new(1, &[(30, 30); 3]).sandbox(Effects { width: 10, ..NOISE }, 3.0);
    let mut blocks = format!("{NUMBER}{CLASSES}{RIDGE}");
    let schemes = ["within-site", "pooled", "leave-one-site-out", "transfer", "holdout"];
    for (target, scheme) in ["score", "stage"].iter().flat_map(|own| schemes.map(|s| (own, s))) {
        let more = match scheme {
            "holdout" => "test_fraction = 0.4",
            "leave-one-site-out" => "inner_folds = 3",
            _ => "folds = 3\ngroup_by = \"family\"",
        };
        let more = format!("permutations = 19\n{more}");
        blocks += &evaluation(&format!("{target}-{scheme}"), target, scheme, &more);
    }
    sandbox.submit(&blocks);
    for scheme in schemes {
        let test = if scheme == "holdout" { "held-out" } else { "all" };
        for (target, metric, least) in [("score", "r", 0.6), ("stage", "auc", 0.7)] {
            let name = format!("{target}-{scheme}");
            let row = &sandbox.rows("summary", &[("evaluation", &name), ("test", test)])[0];
            assert!(number(row, metric) > least && number(row, "p_value") == 0.05, "{row:?}");
        }
    }
    let report = sandbox.read("results/report.html");
    assert!(!report.contains("NaN") && report.contains("mean absolute error"));
}
