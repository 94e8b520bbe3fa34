//! These tests compare every statistic with `tests/reference/statistics_reference.py`, and check
//! the intervals by simulation.

use rand::RngExt;
use rand_distr::StandardNormal;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::adjustment::Adjustment;
use super::anova::Anova;
use super::beyond_confounds::{Confounding, Participant};
use super::ranking::Ranking;
use super::site_mean::{CROSS_VALIDATION_DESIGN_EFFECT, Contribution, Sampling, SiteMean};
use super::*;
use crate::metrics::{Confusion, Metric, SiteWeights, weighted_score};
use crate::random::Seed;
use crate::subjects::{Categories, Covariate};

/// These people are independent, and each is tested once.
const ONCE: Sampling =
    Sampling { site_weights: SiteWeights::Size, design_effect: 1.0, predictions_per_person: 1.0 };

fn within(blocks: &[usize]) -> Adjustment {
    Adjustment::new(blocks, &[])
}

fn reference<T: DeserializeOwned>(key: &str) -> T {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/reference/statistics.json");
    let all: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    T::deserialize(&all[key]).unwrap()
}

#[track_caller]
fn agrees(key: &str, ours: &[f64], tolerance: f64) {
    let theirs: Vec<f64> = reference(key);
    assert_eq!(ours.len(), theirs.len(), "{key}");
    for (a, b) in ours.iter().zip(&theirs) {
        assert!((a - b).abs() <= tolerance * b.abs() + 1e-40, "{key}: {ours:?} but {theirs:?}");
    }
}

fn scored(key: &str) -> Vec<(bool, f64)> {
    reference::<Vec<bool>>("case").into_iter().zip(reference::<Vec<f64>>(key)).collect()
}

/// Returns the reference sample's blocks: all in one, then by site.
fn blockings() -> [(&'static str, Vec<usize>); 2] {
    let sites: Vec<usize> = reference("site");
    [("plain", vec![0; sites.len()]), ("by_site", sites)]
}

#[test]
fn anova_and_t_tests_match_scipy_and_statsmodels() {
    let (values, groups): (Vec<f64>, Vec<usize>) = (reference("score"), reference("group"));
    let classes: Vec<usize> = scored("score").iter().map(|s| usize::from(!s.0)).collect();
    for (name, blocks) in blockings() {
        let found = Anova::of(&values, &groups, &blocks).unwrap();
        let ours = [found.f, found.df, found.error_df, found.f_test(1.0).unwrap().p_value];
        agrees(&format!("anova_{name}"), &ours, 1e-8);
        let t = Anova::of(&values, &classes, &blocks).unwrap().t_test(1.0).unwrap();
        agrees(&format!("t_{name}"), &[t.statistic, t.p_value], 1e-8);
    }
}

#[test]
fn correlations_match_scipy_and_statsmodels() {
    let (x, y): (Vec<f64>, Vec<f64>) = (reference("score"), reference("other"));
    for (name, blocks) in blockings() {
        let r = correlation::pearson(&x, &y, &within(&blocks)).unwrap();
        agrees(&format!("pearson_{name}"), &[r.statistic, r.p_value], 1e-8);
    }
    let rho = correlation::spearman(&x, &y, &within(&vec![0; x.len()])).unwrap();
    agrees("spearman", &[rho.statistic, rho.p_value], 1e-8);
    assert!(correlation::pearson(&x, &x, &within(&vec![0; x.len()])).unwrap().p_value < 1e-100);
}

#[test]
fn the_adjustment_for_confounds_matches_statsmodels_on_patsy_splines() {
    let (sites, cases): (Vec<usize>, Vec<bool>) = (reference("wide_site"), reference("wide_case"));
    let (scores, symptom): (Vec<f64>, Vec<f64>) =
        (reference("wide_score"), reference("wide_symptom"));
    let sexes = Categories::of(reference::<Vec<String>>("wide_sex"));
    let confounds = [Covariate::Numeric(reference("wide_age")), Covariate::Categorical(sexes)];
    let r = correlation::pearson(&scores, &symptom, &Adjustment::new(&sites, &confounds)).unwrap();
    agrees("partial_correlation", &[r.statistic, r.df, r.p_value], 1e-7);

    let person = |(cluster, (&site, &case))| Participant { site, case, cluster };
    let people = sites.iter().zip(&cases).enumerate().map(person).collect();
    let confounding = Confounding::new(people, &confounds, SiteWeights::Size);
    let test = confounding.test(&scores, 2.0).unwrap();
    agrees("beyond_confounds", &[test.statistic, test.df, test.p_value], 1e-7);
    agrees("overlap", &confounding.overlap, 1e-3);
    let weighted =
        || itertools::multizip((cases.clone(), scores.clone(), confounding.overlap.clone()));
    let left = [Metric::BalancedAccuracy, Metric::Auc]
        .map(|metric| weighted_score(metric, weighted().collect()).unwrap());
    agrees("overlap_scores", &left, 1e-4);
}

#[test]
fn a_confound_that_separates_the_classes_leaves_nobody_to_compare() {
    let people = (0..80).map(|cluster| Participant { site: 0, case: cluster >= 40, cluster });
    let age = Covariate::Numeric((0..80).map(f64::from).collect());
    let confounding = Confounding::new(people.collect(), &[age], SiteWeights::Equal);
    assert!(confounding.site_weights(SiteWeights::Equal).is_empty());
    assert_eq!(confounding.effective_people(), 0.0);
}

#[test]
fn a_small_site_counts_by_its_size_unless_sites_are_equal() {
    let large = (0..200).map(|i| (0, i % 2 == 0, 1.0));
    let people = contributions(large.chain((0..4).map(|i| (1, i % 2 == 0, 0.0))));
    let mean = |site_weights| {
        let sampling = Sampling { site_weights, ..ONCE };
        SiteMean::of(&people, Metric::BalancedAccuracy, sampling).unwrap().mean
    };
    assert_eq!([mean(SiteWeights::Size), mean(SiteWeights::Equal)], [50.0 / 51.0, 0.5]);
}

#[test]
fn chi_squared_matches_scipy_and_statsmodels() {
    let (groups, sites): (Vec<usize>, Vec<usize>) = (reference("group"), reference("site"));
    let called: Vec<usize> = scored("score").iter().map(|s| usize::from(s.1 > 0.0)).collect();
    let plain = chi_squared::association(&groups, &called, &vec![0; groups.len()]).unwrap();
    agrees("chi_squared", &[plain.test.statistic, plain.test.df, plain.test.p_value], 1e-8);
    let residuals: Vec<f64> = plain.residuals.iter().flatten().copied().collect();
    agrees("adjusted_residuals", &residuals, 1e-8);

    let classes: Vec<usize> = scored("score").iter().map(|s| usize::from(s.0)).collect();
    let blocked = chi_squared::association(&classes, &called, &sites).unwrap().test.statistic;
    let n = sites.len() as f64;
    agrees("mantel_haenszel", &[blocked * (n - 1.0) / n], 1e-8);
}

#[test]
fn classification_matches_scikit_learn() {
    let (first, second) = (scored("score"), scored("other"));
    let right = |&(case, value): &(bool, f64)| case == (value > 0.0);
    let counts = Confusion::of(first.iter().map(|s| (s.0, f64::from(right(s)))));
    let rows =
        [counts.of_controls(), counts.of_cases(), counts.macro_mean(), counts.weighted_mean()];
    agrees("retrieval", &rows.into_iter().flatten().flatten().collect::<Vec<_>>(), 1e-12);

    let pairs = || first.iter().zip(&second);
    let found = kappa::agreement(pairs().map(|(a, b)| (a.1 > 0.0, b.1 > 0.0))).unwrap();
    agrees("kappa", &[found.kappa.unwrap()], 1e-12);
    // With classes of one size, all people weigh the same, as in the textbook test.
    let gaps = pairs().map(|(a, b)| f64::from(right(a)) - f64::from(right(b)));
    let people = contributions(gaps.enumerate().map(|(i, gap)| (0, i % 2 == 0, gap)));
    let test = mcnemar::mcnemar(&people, SiteWeights::Size, 1.0).unwrap();
    agrees("mcnemar", &[test.statistic, test.p_value], 1e-8);
}

#[test]
fn curves_match_scikit_learn() {
    let ranking = Ranking::of(&scored("score")).unwrap();
    agrees("average_precision", &[ranking.average_precision()], 1e-12);
    let grid: Vec<f64> = reference("grid");
    agrees("roc", &grid.iter().map(|&x| ranking.sensitivity_at(x)).collect::<Vec<_>>(), 1e-12);
    agrees("precision", &grid.iter().map(|&x| ranking.precision_at(x)).collect::<Vec<_>>(), 1e-12);
}

#[test]
fn summaries_match_numpy() {
    let values: Vec<f64> = reference("score");
    agrees("quantiles", &describe::quantiles(&values, [0.05, 0.5, 1.0]).map(Option::unwrap), 1e-12);
    let splits: Vec<_> = values[..10].iter().map(|&value| (value, 3.0)).collect();
    let t = corrected_t::corrected_t(&splits, 1.0 / 9.0).unwrap();
    agrees("corrected_t", &[t.statistic, t.p_value], 1e-8);
}

fn contributions(values: impl IntoIterator<Item = (usize, bool, f64)>) -> Vec<Contribution> {
    let person = |(cluster, (site, case, value))| Contribution { site, case, cluster, value };
    values.into_iter().enumerate().map(person).collect()
}

#[test]
fn one_site_gives_delong_and_wilson() {
    let (first, second) = (scored("score"), scored("other"));
    let [a, b] = [&first, &second].map(|scored| Ranking::of(scored).unwrap().placements);
    let auc = |value: &dyn Fn(usize) -> f64| {
        let people = contributions((0..a.len()).map(|i| (0, first[i].0, value(i))));
        SiteMean::of(&people, Metric::Auc, ONCE).unwrap()
    };
    let (alone, paired) = (auc(&|i| a[i]), auc(&|i| a[i] - b[i]));
    agrees("delong", &[alone.mean, alone.variance, paired.mean, paired.variance], 1e-10);

    let perfect = contributions((0..40).map(|i| (0, i % 2 == 0, 1.0)));
    let interval = SiteMean::of(&perfect, Metric::BalancedAccuracy, ONCE).unwrap().interval(1.0);
    agrees("wilson", &[interval.low, interval.high], 1e-10);
}

#[test]
fn counts_alone_give_the_same_error_as_people() {
    let people = contributions((0..90).map(|i| (i / 50, i % 3 == 0, f64::from(i % 7 < 5))));
    let of_site =
        |site: &[Contribution]| (Confusion::of(site.iter().map(|p| (p.case, p.value))), None);
    let sites: Vec<_> = people.chunks(50).map(of_site).collect();
    let whole = SiteMean::of(&people, Metric::BalancedAccuracy, ONCE).unwrap();
    let counted = SiteMean::of_counts(&sites, Metric::BalancedAccuracy, ONCE).unwrap();
    assert!((counted.variance - whole.variance).abs() < 1e-15);
    assert!((counted.interval(0.7).low - whole.interval(0.7).low).abs() < 1e-12);

    // At chance, the variance of AUC is that of the Mann-Whitney statistic.
    let at_chance = SiteMean::of_counts(&[(sites[0].0, Some(0.5))], Metric::Auc, ONCE).unwrap();
    assert!((at_chance.variance - 51.0 / (12.0 * 17.0 * 33.0)).abs() < 1e-15);
}

#[test]
fn a_second_scan_of_everyone_adds_no_information() {
    let once = contributions((0..200).map(|i| (0, i % 2 == 0, f64::from(i % 7 < 5))));
    let twice = [&once[..], &once].concat();
    let [once, twice] =
        [once, twice].map(|people| SiteMean::of(&people, Metric::BalancedAccuracy, ONCE).unwrap());
    assert!((twice.variance / once.variance - 1.0).abs() < 0.01);
}

#[test]
fn the_posterior_matches_quadrature_and_gives_site_no_credit() {
    let counts = |[true_positives, false_negatives, true_negatives, false_positives]: [f64; 4]| {
        Confusion { true_positives, false_negatives, true_negatives, false_positives }
    };
    let tables: Vec<[f64; 4]> = reference("confusions");
    for (index, &table) in tables.iter().enumerate() {
        let found = posterior::posterior(&[counts(table)], SiteWeights::Size, 1.0).unwrap();
        agrees(&format!("posterior_{index}"), &[found.interval.low, found.interval.high], 1e-3);
        agrees(&format!("posterior_tail_{index}"), &[found.at_most_chance], 0.05);
    }
    let naming_the_larger_class = [[54.0, 0.0, 0.0, 6.0], [0.0, 6.0, 54.0, 0.0]].map(counts);
    let found =
        posterior::posterior(&naming_the_larger_class.repeat(10), SiteWeights::Size, 1.0).unwrap();
    assert!((found.at_most_chance - 0.5).abs() < 1e-6);
}

#[test]
fn the_max_statistic_counts_the_best_model_of_each_permutation() {
    let mut maxima = max_statistic::Maxima::default();
    maxima.include([Some(0.7), Some(0.4), None, Some(0.5)]);
    maxima.include([Some(0.5), Some(0.6), Some(0.3), None]);
    assert_eq!(maxima.p_value(0.6), Some(3.0 / 5.0));
}

#[test]
fn what_is_undefined_is_none() {
    let (groups, one_block) = ([0, 0, 1, 1], [0; 4]);
    assert!(Anova::of(&[0.1; 4], &groups, &one_block).is_none());
    assert!(Anova::of(&[1.0, 2.0, 3.0, 5.0], &groups, &groups).is_none());
    assert!(Anova::of(&[], &[], &[]).is_none());
    assert!(correlation::pearson(&[0.1; 3], &[1.0, 2.0, 4.0], &within(&[0; 3])).is_none());
    assert!(correlation::pearson(&[1.0, 2.0], &[1.0, 3.0], &within(&[0; 2])).is_none());
    assert!(chi_squared::association(&groups, &one_block, &one_block).is_none());
    assert!(chi_squared::association(&groups, &groups, &groups).is_none());
    assert!(kappa::agreement([(true, true)]).unwrap().kappa.is_none());
    assert!(mcnemar::mcnemar(&[], SiteWeights::Size, 1.0).is_none());
    assert!(
        posterior::posterior(&[Confusion::of([(true, 1.0)])], SiteWeights::Size, 1.0).is_none()
    );
    assert_eq!(Confusion::of([(true, 0.0), (false, 1.0)]).of_cases(), [None, Some(0.0), Some(0.0)]);
}

/// The classifier takes the nearest mean under leave-one-site-out, and its true scores on noise are
/// a half.
#[test]
fn intervals_cover_the_truth_under_cross_validation_only_with_the_design_effect() {
    const SIZES: [usize; 6] = [10, 14, 20, 20, 30, 46];
    const COHORTS: u64 = 1000;
    let sites: Vec<usize> = (0..6).flat_map(|site| vec![site; SIZES[site]]).collect();
    let mut covered = [[0; 2]; 2];
    for cohort in 0..COHORTS {
        let mut rng = Seed(1).at(cohort).rng();
        let x = Array2::from_shape_fn((sites.len(), 40), |_| rng.sample::<f64, _>(StandardNormal));
        let (mut rights, mut placements) = (Vec::new(), Vec::new());
        for site in 0..SIZES.len() {
            let (held, train): (Vec<usize>, Vec<usize>) =
                (0..sites.len()).partition(|&i| sites[i] == site);
            let mut weights = Array1::zeros(x.ncols());
            for i in train {
                weights.scaled_add(if i % 2 == 0 { 1.0 } else { -1.0 }, &x.row(i));
            }
            let scored: Vec<_> =
                held.iter().map(|&i| (i % 2 == 0, weights.dot(&x.row(i)))).collect();
            for (&(case, value), place) in
                scored.iter().zip(Ranking::of(&scored).unwrap().placements)
            {
                rights.push((site, case, f64::from(case == (value > 0.0))));
                placements.push((site, case, place));
            }
        }
        let scores = [(Metric::BalancedAccuracy, rights), (Metric::Auc, placements)];
        for ((metric, values), covered) in scores.into_iter().zip(&mut covered) {
            let people = contributions(values);
            for (effect, covered) in [1.0, CROSS_VALIDATION_DESIGN_EFFECT].into_iter().zip(covered)
            {
                let found =
                    SiteMean::of(&people, metric, Sampling { design_effect: effect, ..ONCE })
                        .unwrap();
                let interval = found.interval(found.mean);
                *covered += u64::from(interval.low <= 0.5 && 0.5 <= interval.high);
            }
        }
    }
    println!("of {COHORTS}, plain and corrected, for balanced accuracy and AUC: {covered:?}");
    for [plain, corrected] in covered {
        assert!(plain < 920 && (935..990).contains(&corrected), "{covered:?}");
    }
}
