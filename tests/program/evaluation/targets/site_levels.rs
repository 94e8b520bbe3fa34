//! Sites that differ in the level and in the spread of a number.

use std::collections::BTreeMap;

use itertools::Itertools;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;

use super::{NUMBER, RIDGE, Scored, evaluation};
use crate::evaluation::cohort::{Cohort, Effects, NOISE};
use crate::evaluation::{Estimate, cohorts};
use crate::sandbox::{Row, Sandbox, number};

#[test]
fn a_site_whose_people_are_alike_does_not_decide_r2() {
    let of_site = assert_r2_counts_all_errors(|score| 100.0 + score / 100.0);
    assert!(number(&of_site, "r2") < -100.0);
}

#[test]
fn the_errors_of_a_site_with_one_value_count_in_r2() {
    assert_eq!(assert_r2_counts_all_errors(|_| 100.0)["r2"], "n/a");
}

/// Returns the row of the last site, whose scores are `narrowed`.
fn assert_r2_counts_all_errors(narrowed: fn(f64) -> f64) -> Row {
    let mut people = Scored::new(1, &[(20, 20), (25, 25), (15, 15)]);
    people.scores[90..].iter_mut().for_each(|score| *score = narrowed(*score));
    let sandbox = people.sandbox(Effects { width: 10, site: 0.0, ..NOISE }, 3.0);
    let more = "folds = 4\nmetric = 'r2'\npermutations = 9";
    sandbox.submit(&format!("{NUMBER}{RIDGE}{}", evaluation("e", "score", "pooled", more)));

    let by_site = sandbox.rows("predictions", &[]).into_iter();
    let by_site = by_site.into_group_map_by(|row| row["site"].clone());
    let spread = |rows: &Vec<Row>| {
        let mean = Estimate::of(rows.iter().map(|row| number(row, "observed"))).mean;
        rows.iter().map(|row| (number(row, "observed") - mean).powi(2)).sum::<f64>()
    };
    let total: f64 = by_site.values().map(spread).sum();
    let squared_error = |row: &Row| (number(row, "observed") - number(row, "estimate")).powi(2);
    let r2 = 1.0 - by_site.values().flatten().map(squared_error).sum::<f64>() / total;
    let headline = sandbox.rows("statistics/metrics", &[("model", "m"), ("test", "all")]).remove(0);
    let [low, found, high] = ["r2_low", "r2", "r2_high"].map(|column| number(&headline, column));
    assert!((found - r2).abs() < 1e-4 && low < r2 && r2 < high && high - low < 2.0, "{headline:?}");

    for rows in sandbox
        .rows("null", &[])
        .into_iter()
        .into_group_map_by(|row| row["permutation"].clone())
        .values()
    {
        let (all, sites): (Vec<_>, Vec<_>) = rows.iter().partition(|row| row["test"] == "all");
        let errors = |row: &&Row| by_site[&row["test"]].len() as f64 * number(row, "rmse").powi(2);
        let expected = 1.0 - sites.iter().map(errors).sum::<f64>() / total;
        assert!((number(all[0], "r2") - expected).abs() < 1e-4, "{rows:?}");
    }
    sandbox.rows("summary", &[("test", "s2")]).remove(0)
}

/// The standard deviations between sites: of the mean age in years, and of each feature in units of
/// its noise. Within a site, age has a standard deviation of 8 years.
const AGE_SPREADS: [f64; 4] = [0.0, 4.0, 8.0, 16.0];
const OFFSETS: [f64; 4] = [0.0, 0.5, 1.0, 2.0];

/// Returns the mean absolute errors at an unseen site, by the offset's place and the policy.
fn errors_at_unseen_sites(seed: u64, age_spread: f64, width: usize) -> Vec<((usize, String), f64)> {
    let (mut cohort, sandbox) = (Cohort::new(seed, &[(20, 20); 6]), Sandbox::new());
    let mut rng = ChaCha8Rng::seed_from_u64(!seed);
    let levels = [(); 6].map(|()| 55.0 + age_spread * 12f64.sqrt() * (rng.random::<f64>() - 0.5));
    for person in &mut cohort.people {
        person.age = (levels[person.site] + 8.0 * rng.sample::<f64, _>(StandardNormal)).round();
    }
    cohort.write_participants(&sandbox);
    let mut blocks = "[target.age]\ncolumn = 'age'\n".to_owned();
    // More features each say less of age, so that they together say about as much.
    let age = 0.4 * (20.0 / width as f64).powf(0.3);
    for (place, site) in OFFSETS.into_iter().enumerate() {
        let features = cohort.features(Effects { width, disease: 0.0, site, age });
        cohort.write_features(&sandbox, &format!("x{place}"), &features);
        blocks += &format!(
            "[model.{place}]\nmodality = 'x{place}'\nlearner = {{ kind = 'ridge' }}
            steps = [{{ kind = 'residualize', covariates = ['site'] }}]\n"
        );
    }
    for (name, policy) in [("default", ""), ("adapt", "new_site = 'adapt'")] {
        blocks +=
            &evaluation(name, "age", "leave-one-site-out", &format!("inner_folds = 3\n{policy}"));
    }
    sandbox.submit(&blocks);
    let error = |row: Row| {
        ((row["model"].parse().unwrap(), row["evaluation"].clone()), number(&row, "mae"))
    };
    sandbox.rows("summary", &[("test", "all")]).into_iter().map(error).collect()
}

/// The default must be the better policy over all sites whose offsets are no larger than the noise.
#[test]
fn the_default_for_an_unseen_site_risks_less_than_adapting() {
    let widths = if cohorts(0).is_empty() { &[20][..] } else { &[20, 2000] };
    for &width in widths {
        let mut gains = Vec::new();
        for age_spread in AGE_SPREADS {
            let errors =
                cohorts(2).flat_map(|seed| errors_at_unseen_sites(seed, age_spread, width));
            let errors: BTreeMap<_, _> = errors.into_group_map().into_iter().collect();
            for (place, offset) in OFFSETS.into_iter().enumerate() {
                let [default, adapt] = ["default", "adapt"]
                    .map(|name| Estimate::of(errors[&(place, name.to_owned())].iter().copied()));
                println!(
                    "{width} features, ages {age_spread}, offsets {offset}: default {default}, adapt {adapt}"
                );
                gains.extend((offset <= 1.0).then_some(adapt.mean - default.mean));
            }
        }
        let (worst, best) = gains.iter().copied().minmax().into_option().unwrap();
        assert!(best > -worst && gains.iter().sum::<f64>() > 0.0, "{gains:?}");
    }
}
