//! Error rates on cohorts whose truth is known. `ORCHESTRATOR_SIMULATED_COHORTS=500` runs the larger
//! simulation of `docs/effects.md`, and `--nocapture` prints its table.

use itertools::{Itertools, iproduct};
use ndarray::{Array2, Array3, s};
use rand::RngExt;
use rand_distr::StandardNormal;

use super::design;
use crate::effects::*;
use crate::stats::{Interval, Test};
use crate::subjects::Covariate;

const SIDE: usize = 13;
const FEATURES: usize = SIDE * SIDE * SIDE;
const REGIONS: usize = 66;
const PERMUTATIONS: usize = 99;
/// Each site has a size, a share of cases, and a standard deviation of its noise.
const SITES: [(usize, f64, f64); 4] =
    [(20, 0.2, 0.8), (36, 0.4, 1.0), (24, 0.6, 1.3), (32, 0.8, 1.0)];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    TwoClasses,
    Number,
    /// A tenth of the features are missing in a third of the cases.
    MissingCells,
    /// Half of the people are scanned twice.
    RepeatedScans,
}

fn cohorts() -> u64 {
    std::env::var("ORCHESTRATOR_SIMULATED_COHORTS").map_or(25, |count| count.parse().unwrap())
}

fn passing(p_values: &[Option<f64>]) -> f64 {
    p_values.iter().filter(|&&p| p <= Some(0.05)).count() as f64
}

/// The features are smooth, and follow site and age. Cases are older, and differ in nothing else.
fn null_cohort(kind: Kind, seed: Seed) -> (Design, Array2<f64>) {
    let mut rng = seed.rng();
    let (mut people, mut cells) = (Vec::new(), Vec::new());
    for (site, (size, share, spread)) in SITES.into_iter().enumerate() {
        let offsets = (0..FEATURES).map(|_| rng.sample::<f64, _>(StandardNormal)).collect_vec();
        for place in 0..size {
            let is_case = (place as f64) < share * size as f64;
            let age = f64::from(is_case) + rng.sample::<f64, _>(StandardNormal);
            let (score, group) = (age + rng.random::<f64>().ln(), people.len());
            let noise = Array3::from_shape_simple_fn([SIDE + 1; 3], || {
                rng.sample::<f64, _>(StandardNormal)
            });
            let mut smooth = Array3::<f64>::zeros([SIDE; 3]);
            for (i, j, k) in iproduct!(0..2, 0..2, 0..2) {
                smooth += &noise.slice(s![i..i + SIDE, j..j + SIDE, k..k + SIDE]);
            }
            for _ in 0..1 + usize::from(kind == Kind::RepeatedScans && place % 2 == 0) {
                people.push((site, is_case, age, score, group));
                let has_gaps = kind == Kind::MissingCells && is_case && place % 3 == 0;
                for (feature, (noise, offset)) in smooth.iter().zip(&offsets).enumerate() {
                    let value = spread * noise + 3.0 * offset + 2.0 * age + rng.random::<f64>();
                    cells.push(if has_gaps && feature % 10 == 0 { f64::NAN } else { value });
                }
            }
        }
    }
    let (sites, cases, ages, scores, groups): (Vec<_>, _, _, _, _) =
        people.into_iter().multiunzip();
    let predictor =
        if kind == Kind::Number { Predictor::Number(scores) } else { Predictor::TwoClasses(cases) };
    let design = design(&sites, vec![("age", Covariate::Numeric(ages))], predictor);
    (
        Design { groups, seed, ..design },
        Array2::from_shape_vec((sites.len(), FEATURES), cells).unwrap(),
    )
}

#[test]
fn each_family_wise_test_errs_in_one_null_cohort_of_twenty() {
    let voxels = iproduct!(0..SIDE, 0..SIDE, 0..SIDE).map(Into::into).collect_vec();
    let edges = (0..REGIONS).flat_map(|a| (0..a).map(move |b| (a, b))).collect_vec();
    let edge_count = edges.len();
    let tests = [
        (5, None),
        (FEATURES, None),
        (FEATURES, Some(ClusterStatistic::Tfce(Neighbours::of_voxels(&voxels)))),
        (edge_count, Some(ClusterStatistic::Network(Network { edges, threshold: 2.0 }))),
    ];
    println!(
        "cohort: max-t of 5, max-t, TFCE, NBS, FDR, Holm on pooled d, p, interval, pooled interval"
    );
    let mut all_errors = 0.0;
    for kind in [Kind::TwoClasses, Kind::Number, Kind::MissingCells, Kind::RepeatedScans] {
        let mut errors = [0.0; 9];
        for cohort in 0..cohorts() {
            let (design, features) = null_cohort(kind, Seed(cohort).at(kind as u64));
            let model = LinearModel::new(&design).unwrap();
            let found = model.estimate(&features, 0..FEATURES).into_iter().flatten().collect_vec();
            let map = found.iter().map(|own| own.overall.t as f32).collect_vec();
            for ((width, cluster), errors) in tests.iter().zip(&mut errors) {
                let maxima =
                    model.null_maxima(&features, 0..*width, 1..PERMUTATIONS + 1, cluster.as_ref());
                let null =
                    maxima.iter().map(|own| if cluster.is_some() { own.cluster } else { own.t });
                let null = NullDistribution::of(null).unwrap();
                let map =
                    cluster.as_ref().map_or(map[..*width].to_vec(), |own| own.of(&map[..*width]));
                *errors += f64::from(map.iter().any(|&value| null.p_value(value) <= 0.05));
            }
            let p_values = found.iter().map(|own| Some(own.overall.p_value())).collect_vec();
            let pooled = found.iter().map(|own| own.pooled().unwrap()).collect_vec();
            let pooled_p = pooled.iter().map(|own| Some(own.p_value())).collect_vec();
            let misses = |own: Interval| f64::from(own.low * own.high > 0.0);
            errors[4] += passing(&false_discovery_rates(&p_values)).min(1.0);
            errors[5] += passing(&holm(&pooled_p)).min(1.0);
            errors[6] += passing(&p_values) / FEATURES as f64;
            errors[7] += found.iter().map(|own| misses(own.overall.interval())).sum::<f64>()
                / FEATURES as f64;
            errors[8] +=
                pooled.iter().map(|own| misses(own.interval())).sum::<f64>() / FEATURES as f64;
        }
        let rates = errors.map(|count| count / cohorts() as f64);
        println!("{kind:?}: {rates:.3?}");
        assert!(rates[6..8].iter().all(|rate| (0.03..0.06).contains(rate)), "{kind:?}: {rates:?}");
        assert!((0.005..0.05).contains(&rates[8]), "{kind:?}: {rates:?}");
        all_errors += rates[..4].iter().sum::<f64>() / 16.0;
    }
    // The tests on one cohort are not independent, so each cohort counts once.
    let margin = 2.0 * (0.05 * 0.95 / (4 * cohorts()) as f64).sqrt();
    assert!((all_errors - 0.05).abs() < margin, "{all_errors}");
}

/// A large site has quiet scans and few cases, so a variance that is pooled by size is too small.
#[test]
fn p_values_hold_where_sites_differ_in_noise_and_in_their_share_of_cases() {
    const WIDTH: usize = 1000;
    let sites = [(120, 0.03, 0.7), (40, 0.5, 1.0), (30, 0.4, 1.3), (8, 0.5, 1.0)];
    let person = |(site, &(size, share, spread)): (usize, &(usize, f64, f64))| {
        (0..size).map(move |place| (site, (place as f64) < share * size as f64, spread))
    };
    let (sites, cases, spreads): (Vec<_>, _, Vec<_>) =
        sites.iter().enumerate().flat_map(person).multiunzip();
    let design = design(&sites, vec![], Predictor::TwoClasses(cases));
    let (mut rng, mut rates) = (Seed(2).rng(), [0.0; 4]);
    for _ in 0..cohorts() {
        let features = Array2::from_shape_fn((sites.len(), WIDTH), |(subject, _)| {
            spreads[subject] * rng.sample::<f64, _>(StandardNormal)
        });
        let found = super::estimate(&design, &features).into_iter().flatten().collect_vec();
        let of_least_squares = |own: &Effect| Some(Test::student(own.t, own.df)?.p_value);
        type PValue = dyn Fn(&Effect) -> Option<f64>;
        let tests: [&PValue; 2] = [&|own| Some(own.p_value()), &of_least_squares];
        for (test, rates) in tests.into_iter().zip(rates.chunks_mut(2)) {
            let p_values = found.iter().map(|own| test(&own.overall)).collect_vec();
            rates[0] += passing(&p_values) / WIDTH as f64;
            rates[1] += passing(&false_discovery_rates(&p_values)).min(1.0);
        }
    }
    let rates = rates.map(|sum| sum / cohorts() as f64);
    println!("p and FDR, and the same by least squares: {rates:.3?}");
    assert!((0.045..0.055).contains(&rates[0]) && rates[2] > 0.08, "{rates:?}");
    assert!(rates[1] < 0.05 + 3.0 * (0.05 * 0.95 / cohorts() as f64).sqrt(), "{rates:?}");
}

#[test]
fn p_values_and_intervals_hold_where_one_site_has_repeated_scans_and_unlike_noise() {
    const WIDTH: usize = 4000;
    let mut rng = Seed(3).rng();
    // The first site scans 30 people three times, and the second 80 people once.
    let (sites, people): (Vec<usize>, Vec<usize>) =
        (0..90).map(|scan| (0, scan / 3)).chain((30..110).map(|person| (1, person))).unzip();
    for (second_cases, second_spread) in iproduct!([0, 4, 40], [0.3, 1.0, 3.0]) {
        let cases = people.iter().map(|&person| (15..30 + second_cases).contains(&person));
        let predictor = Predictor::TwoClasses(cases.collect());
        let design = Design { groups: people.clone(), ..design(&sites, vec![], predictor) };
        let mut normal = || rng.sample::<f64, _>(StandardNormal);
        let lasting = Array2::from_shape_simple_fn((110, WIDTH), &mut normal);
        let features = Array2::from_shape_fn((sites.len(), WIDTH), |(scan, feature)| {
            [1.0, second_spread][sites[scan]] * (3.0 * lasting[[people[scan], feature]] + normal())
        });
        let found = super::estimate(&design, &features).into_iter().flatten().collect_vec();
        let rate = |errs: &dyn Fn(&FeatureEffects) -> bool| {
            found.iter().filter(|own| errs(own)).count() as f64 / WIDTH as f64
        };
        let misses = |own: Effect| own.interval().low > 0.0 || own.interval().high < 0.0;
        let rates = [
            rate(&|own| own.overall.p_value() < 0.05),
            rate(&|own| misses(own.overall)),
            rate(&|own| misses(own.by_site[0].unwrap())),
        ];
        println!("{second_cases} cases and SD {second_spread} at the second site: {rates:.3?}");
        assert!(rates.iter().all(|rate| (0.03..0.065).contains(rate)), "{rates:?}");
    }
}

#[test]
fn the_interval_of_a_strong_effect_of_a_number_covers_it() {
    const COHORTS: usize = 2000;
    let (mut rng, sites, slope) = (Seed(4).rng(), [0; 100], 1.3);
    let covers = |_: &usize| {
        let mut normal = || rng.sample::<f64, _>(StandardNormal);
        let numbers = sites.map(|_| normal()).to_vec();
        let features = Array2::from_shape_fn((100, 1), |(row, _)| slope * numbers[row] + normal());
        let found = super::estimate(&design(&sites, vec![], Predictor::Number(numbers)), &features);
        let Interval { low, high } = found[0].as_ref().unwrap().overall.interval();
        (low..high).contains(&(2.0 * slope))
    };
    let coverage = (0..COHORTS).filter(covers).count() as f64 / COHORTS as f64;
    assert!((0.935..0.965).contains(&coverage), "{coverage}");
}

#[test]
fn intervals_cover_a_planted_effect() {
    const WIDTH: usize = 4000;
    let mut rng = Seed(1).rng();
    let sizes: [&[usize]; 4] = [&[60; 2], &[60; 4], &[60; 12], &[21, 30, 60, 300]];
    for (sizes, spread) in iproduct!(sizes, [0.0, 0.3]) {
        let site_count = sizes.len();
        let sites = (0..site_count).flat_map(|site| vec![site; sizes[site]]).collect_vec();
        let cases = (0..sites.len()).map(|subject| subject % 3 == 0).collect_vec();
        let mut normal = || rng.sample::<f64, _>(StandardNormal);
        let planted = Array2::from_shape_simple_fn((site_count, WIDTH), || 0.5 + spread * normal());
        let features = Array2::from_shape_fn((sites.len(), WIDTH), |(subject, feature)| {
            normal() + f64::from(cases[subject]) * planted[[sites[subject], feature]]
        });
        let found =
            super::estimate(&design(&sites, vec![], Predictor::TwoClasses(cases)), &features);
        let coverage = |covers: &dyn Fn(usize, &FeatureEffects) -> bool| {
            let covered = found.iter().flatten().enumerate().filter(|own| covers(own.0, own.1));
            covered.count() as f64 / WIDTH as f64
        };
        let holds = |own: Interval, truth: f64| (own.low..own.high).contains(&truth);
        let of_these_sites = |feature: usize| {
            sites.iter().map(|&site| planted[[site, feature]]).sum::<f64>() / sites.len() as f64
        };
        let overall = coverage(&|at, own| holds(own.overall.interval(), of_these_sites(at)));
        let pooled = coverage(&|_, own| holds(own.pooled().unwrap().interval(), 0.5));
        println!("sites of {sizes:?}, SD {spread}: overall {overall:.3}, pooled {pooled:.3}");
        let least = if sizes.iter().all_equal() { 0.94 } else { 0.89 };
        assert!(pooled > least && (0.935..0.965).contains(&overall));
    }
}
