//! Permutation tests hold their level, and have power.

use super::cohort::{Cohort, Effects, NOISE};
use crate::sandbox::number;

const SCHEMES: [&str; 4] = ["within-site", "pooled", "leave-one-site-out", "transfer"];

/// With 19 permutations p is 0.05 when the observed score beats them all.
fn significant(seed: u64, sites: &[(usize, usize)], effects: Effects) -> [bool; 4] {
    let sandbox = Cohort::new(seed, sites).sandbox(effects);
    let evaluations = SCHEMES.map(|scheme| {
        format!("[evaluation.{scheme}]\nscheme = \"{scheme}\"\nfolds = 4\npermutations = 19\n")
    });
    sandbox.submit(&format!(
        r#"[model.m]
modality = "x"
steps = [{{ kind = "residualize", covariates = ["age", "sex"], on = "controls" }}]
learner = {{ kind = "svm", c = [0.003, 0.03, 0.3] }}
{}"#,
        evaluations.concat()
    ));
    SCHEMES.map(|scheme| number(&sandbox.headline(scheme, "m"), "p_value") <= 0.05)
}

fn rates(cohorts: u64, test: impl Fn(u64) -> [bool; 4]) -> [f64; 4] {
    let found: Vec<[bool; 4]> = (0..cohorts).map(test).collect();
    [0, 1, 2, 3].map(|scheme| super::mean(found.iter().map(|found| f64::from(found[scheme]))))
}

#[test]
fn null_cohorts_are_rarely_significant() {
    // Sites of 26 keep their splits and sites of 12 draw them anew. Both confound site and diagnosis.
    let sites: [&[(usize, usize)]; 2] = [&[(7, 19), (13, 13), (19, 7)], &[(4, 8), (6, 6), (8, 4)]];
    let rates = rates(500, |seed| significant(seed, sites[seed as usize % 2], NOISE));
    println!("false positive rates of {SCHEMES:?}: {rates:?}");
    assert!(rates.iter().all(|&rate| (0.01..=0.08).contains(&rate)), "{rates:?}");
}

#[test]
fn planted_signal_is_found_also_at_sites_of_twelve() {
    for (site, disease) in [((20, 20), 2.5), ((6, 6), 5.0)] {
        let rates = rates(10, |seed| {
            significant(seed, &[site; 3], Effects { disease, site: 0.3, age: 0.2, ..NOISE })
        });
        assert!(rates.iter().all(|&rate| rate >= 0.8), "{site:?}: {rates:?}");
    }
}
