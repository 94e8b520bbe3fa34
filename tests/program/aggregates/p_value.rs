//! The size and power of the p-value across closed sites, beside the pooled permutation test's.

use super::{SIGNAL, Study};
use crate::evaluation::cohort::{Cohort, Effects};
use crate::sandbox::number;

/// Of `draws` independent sets of features, how many have p ≤ 0.05 under each of the `schemes`:
/// when the sites share only aggregates, and when their subjects are pooled.
fn significant<const SITES: usize>(
    sizes: [(usize, usize); SITES],
    effects: Effects,
    draws: usize,
    schemes: &[&str],
) -> Vec<[usize; 2]> {
    let mut cohort = Cohort::new(SITES as u64, &sizes);
    let mut study = Study::new(&cohort, ["--share aggregates --vector-budget 100000"; SITES]);
    let mut blocks = String::new();
    for draw in 0..draws {
        // The draws share their people, so an effect of age would tie them to one another.
        let features = cohort.features(Effects { age: 0.0, ..effects });
        study.add(&cohort, &format!("m{draw}"), &features);
        blocks += &format!(
            "[model.m{draw}]\nmodality = \"m{draw}\"\nsteps = [{{ kind = \"standardize\", by = \"site\" }}]\n\
             learner = {{ kind = \"ridge\", alpha = {}, class_weight = \"balanced\" }}\n",
            10 * effects.width
        );
    }
    for scheme in schemes {
        blocks += &format!("[evaluation.{scheme}]\nscheme = \"{scheme}\"\npermutations = 99\n");
    }
    let summaries = [study.submit(&blocks), study.embedded()];
    let count = |scheme: &&str| {
        summaries.each_ref().map(|summary| {
            let is_headline =
                |key: &String| key.starts_with(&format!("{scheme} m")) && key.ends_with(" all");
            let p_values: Vec<f64> = summary
                .iter()
                .filter(|(key, _)| is_headline(key))
                .map(|(_, row)| number(row, "p_value"))
                .collect();
            assert_eq!(p_values.len(), draws);
            p_values.iter().filter(|&&p_value| p_value <= 0.05).count()
        })
    };
    schemes.iter().map(count).collect()
}

const NINE: [(usize, usize); 9] =
    [(12, 12), (15, 20), (20, 15), (25, 25), (12, 18), (30, 30), (18, 12), (20, 20), (35, 35)];

#[test]
fn a_weak_signal_at_nine_sites_is_found_about_as_often_as_by_pooling() {
    let effects = Effects { width: 30, disease: 0.7, ..SIGNAL };
    let [closed, pooled] = significant(NINE, effects, 20, &["leave-one-site-out"])[0];
    assert!(closed >= 10 && closed + 4 >= pooled, "{closed} and {pooled} of 20");
}

#[test]
#[ignore = "a measurement for docs/privacy.md"]
fn size_and_power() {
    fn measure<const SITES: usize>(
        sizes: [(usize, usize); SITES],
        width: usize,
        disease: f64,
        draws: usize,
    ) {
        let effects = Effects { width, disease, ..SIGNAL };
        let found = significant(sizes, effects, draws, &["leave-one-site-out", "transfer"]);
        println!("{SITES} sites, {width} features, distance {disease}: {found:?} of {draws}");
    }
    let four = [(15, 25), (30, 30), (25, 15), (40, 40)];
    measure([(30, 30); 2], 30, 0.0, 300);
    measure(four, 2, 0.0, 300);
    measure(four, 30, 0.0, 300);
    measure(four, 30, 0.8, 100);
    measure(four, 2000, 0.0, 100);
    measure(four, 2000, 2.0, 60);
    measure(NINE, 30, 0.0, 200);
    measure(NINE, 30, 0.7, 100);
}
