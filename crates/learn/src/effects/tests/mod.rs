//! The effects against `tests/reference/effects.py`, and against what must hold on any data.

mod simulation;

use std::collections::BTreeMap;

use itertools::Itertools;
use ndarray::{Array2, Axis};
use proptest::prelude::*;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::exchange::{Exchange, restricted};
use super::*;
use crate::subjects::{Categories, Covariate};

fn reference<T: DeserializeOwned>(key: &str) -> T {
    let text = include_str!("../../../../../tests/reference/effects.json");
    serde_json::from_value(serde_json::from_str::<Value>(text).unwrap()[key].take()).unwrap()
}

fn matrix(key: &str) -> Array2<f64> {
    let rows: Vec<Vec<Option<f64>>> = reference(key);
    Array2::from_shape_fn((rows.len(), rows[0].len()), |(i, j)| rows[i][j].unwrap_or(f64::NAN))
}

#[track_caller]
fn assert_close(found: &[f64], expected: &[f64], tolerance: f64) {
    assert_eq!(found.len(), expected.len());
    for (a, b) in found.iter().zip(expected) {
        assert!((a - b).abs() <= tolerance * b.abs().max(1e-3), "{found:?} is not {expected:?}");
    }
}

fn design(sites: &[usize], covariates: Vec<(&str, Covariate)>, predictor: Predictor) -> Design {
    let covariates: BTreeMap<_, _> =
        covariates.into_iter().map(|(name, values)| (name.to_owned(), values)).collect();
    Design {
        covariates: covariates.keys().cloned().collect(),
        subjects: Subjects {
            sites: Categories::of(sites.iter().map(usize::to_string)),
            covariates,
        },
        predictor,
        groups: (0..sites.len()).collect(),
        seed: Seed(1),
    }
}

/// The design of the reference cohort's subjects at these `rows`, which may repeat.
fn reference_design(predictor: &str, rows: &[usize]) -> Design {
    let column = |key| -> Vec<f64> {
        let all: Vec<f64> = reference(key);
        rows.iter().map(|&row| all[row]).collect()
    };
    let sex = Covariate::Categorical(Categories::of(column("sex").iter().map(f64::to_string)));
    let predictor = match predictor {
        "case" => Predictor::TwoClasses(column("case").iter().map(|&x| x == 1.0).collect()),
        _ => Predictor::Number(column("score")),
    };
    let sites = column("site").iter().map(|&site| site as usize).collect_vec();
    let covariates = vec![("age", Covariate::Numeric(column("age"))), ("sex", sex)];
    Design { groups: rows.to_vec(), ..design(&sites, covariates, predictor) }
}

fn estimate(design: &Design, features: &Array2<f64>) -> Vec<Option<FeatureEffects>> {
    LinearModel::new(design).unwrap().estimate(features, 0..features.ncols())
}

#[test]
fn effects_agree_with_statsmodels_and_their_pooling_with_pymare() {
    // The subjects need not come site by site.
    let rows = (0..100).map(|row| row * 37 % 100).collect_vec();
    let features = matrix("features").select(Axis(0), &rows);
    for predictor in ["case", "score"] {
        let expected = |key| reference::<Vec<Vec<f64>>>(&format!("{predictor}_{key}"));
        let found = estimate(&reference_design(predictor, &rows), &features);
        for (feature, found) in found.iter().map(|found| found.as_ref().unwrap()).enumerate() {
            let Effect { subjects, t, d, error, .. } = found.overall;
            let overall = [subjects as f64, t, found.overall.p_value(), d, error];
            assert_close(&overall, &expected("overall")[feature], 1e-8);
            let by_site = found.by_site.iter().map(|own| own.unwrap().d).collect_vec();
            assert_close(&by_site, &expected("site_d")[feature], 1e-8);

            let without = &expected("t_without")[feature];
            let p_values = without
                .iter()
                .zip(&expected("p_without")[feature])
                .map(|(rest, p)| (1.0 - p) * (rest * t).signum())
                .collect_vec();
            let weakest = p_values.into_iter().position_min_by(f64::total_cmp);
            let (site, rest) = found.without_site.unwrap();
            assert_eq!(Some(site), weakest);
            assert_close(&[rest.unwrap().t], &[without[site]], 1e-8);

            let pooled = found.pooled().unwrap();
            let (interval, i2) = (pooled.interval(), 100.0 * pooled.i2.unwrap());
            let pooled = [pooled.mean, interval.low, interval.high, pooled.p_value(), i2];
            assert_close(&pooled, &expected("pooled")[feature], 1e-4);
        }
        let p_values = found.iter().map(|own| Some(own.as_ref()?.overall.p_value()));
        let p_values = p_values.chain([None]).collect_vec();
        for (key, adjusted) in
            [("fdr", false_discovery_rates(&p_values)), ("holm", holm(&p_values))]
        {
            let expected: Vec<f64> = reference(&format!("{predictor}_{key}"));
            assert_close(&adjusted.into_iter().flatten().collect_vec(), &expected, 1e-8);
        }
    }
}

#[test]
fn listing_everyone_twice_as_a_group_adds_no_evidence() {
    let (once, twice) = ((0..100).collect_vec(), (0..200).map(|row| row / 2).collect_vec());
    let [once, twice] = [once, twice].map(|rows| {
        let found =
            estimate(&reference_design("case", &rows), &matrix("features").select(Axis(0), &rows));
        let numbers = |own: FeatureEffects| {
            [own.overall, own.by_site[1].unwrap()].map(|own| [own.t, own.df, own.d])
        };
        found.into_iter().flatten().flat_map(numbers).flatten().collect_vec()
    });
    assert_close(&twice, &once, 1e-8);
}

#[test]
fn what_cannot_be_estimated_has_no_effect() {
    let design = reference_design("case", &(0..100).collect_vec());
    let (ages, sites): (Vec<f64>, Vec<f64>) = (reference("age"), reference("site"));
    let mut features = matrix("features");
    for (row, mut values) in features.rows_mut().into_iter().enumerate() {
        (values[0], values[1], values[3]) = (0.1, 0.3 * sites[row], 7.0 - 0.1 * ages[row]);
        values[4] = if row % 3 == 0 { values[4] } else { f64::NAN };
    }
    let found = estimate(&design, &features);
    assert_eq!(found.iter().positions(Option::is_none).collect_vec(), [0, 1, 3, 4]);
    let model = LinearModel::new(&design).unwrap();
    for constant in [0..2, 3..5] {
        assert_eq!(model.null_maxima(&features, constant, 1..3, None), [Maxima::default(); 2]);
    }

    let predictor = Predictor::TwoClasses(sites.iter().map(|&site| site < 2.0).collect());
    assert_eq!(LinearModel::new(&Design { predictor, ..design }).unwrap().rank(), None);
    assert_eq!(model.rank(), Some(3));
}

/// The plain way to permute is to fit, move the residuals, add the fit back, and fit again. The fit
/// that is added back changes no t, so moving the subjects' terms instead must give the same.
#[test]
fn a_permuted_t_is_that_of_a_regression_on_permuted_residuals() {
    let design = reference_design("case", &(0..100).collect_vec());
    let (model, features) = (LinearModel::new(&design).unwrap(), matrix("features"));
    let permutations = [(0..100).collect(), model.exchange.permutation(7)];
    let mut found = Array2::zeros((2, features.ncols()));
    model.permuted_t(&features, 0..features.ncols(), &permutations, |permutation, columns, t| {
        columns.iter().zip(t).for_each(|(&at, &t)| found[[permutation, at]] = f64::from(t));
    });
    let mut moved = Array2::from_elem(features.dim(), f64::NAN);
    model.each_tile(&features, 0..features.ncols(), |regression, columns, mut values| {
        regression.centre(values.view_mut());
        regression.remove_covariates(&regression.fit(|_| true).unwrap(), values.view_mut());
        let places = &restricted(&permutations, &regression.rows)[1];
        for ((place, column), &residual) in values.indexed_iter() {
            moved[[regression.rows[places[place] as usize], columns[column]]] = residual;
        }
    });
    for (found, features) in found.rows().into_iter().zip([&features, &moved]) {
        for (found, expected) in found.iter().zip(estimate(&design, features)) {
            assert!((found - expected.unwrap().overall.t).abs() < 1e-5);
        }
    }
}

#[test]
fn enhancement_agrees_with_the_tfce_package() {
    let faces: Vec<[u32; 3]> = reference("faces");
    let sides = faces.iter().flat_map(|&[a, b, c]| [[a, b], [b, c], [c, a]]);
    let voxels = Neighbours::of_voxels(&reference::<Vec<_>>("voxels"));
    for (key, neighbours) in [("volume", voxels), ("surface", Neighbours::of_pairs(150, sides))] {
        let (map, expected): (Vec<f32>, Vec<f64>) =
            (reference(key), reference(&format!("{key}_tfce")));
        let mut tfce = Tfce::new(&neighbours);
        let largest = expected.iter().fold(0.0, |largest, x| x.abs().max(largest));
        assert_close(&[tfce.largest(&map).into()], &[largest], 1e-5);
        assert_close(&tfce.enhance(&map).into_iter().map(f64::from).collect_vec(), &expected, 1e-5);
    }
}

#[test]
fn components_part_by_sign_and_start_with_their_peak() {
    let neighbours = Neighbours::of_voxels(&(0..7).map(|k| [k, k, 0]).collect_vec());
    let found = Tfce::new(&neighbours).components(&[1.0, 3.0, -2.0, -1.0, 0.0, -4.0, 2.0]);
    let expected: [&[usize]; 4] = [&[1, 0], &[2, 3], &[5], &[6]];
    assert_eq!(found.into_iter().sorted().collect_vec(), expected);
}

#[test]
fn the_network_statistic_agrees_with_bctpy() {
    let design = design(&[0; 24], vec![], Predictor::TwoClasses((0..24).map(|s| s < 12).collect()));
    let found = estimate(&design, &matrix("connectivity"));
    let map = found.into_iter().map(|own| own.unwrap().overall.t as f32).collect_vec();
    let network = Network { edges: reference("edges"), threshold: 1.5 };
    assert_eq!(network.extents(&map), reference::<Vec<f32>>("extents"));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), cases: 64, ..Default::default() })]

    #[test]
    fn permutations_keep_sites_and_groups(
        mut people in prop::collection::vec((0..3_usize, 0..25_usize), 1..60),
        number in 1..1000_usize,
    ) {
        people.sort_by_key(|person| person.0);
        let (sites, groups): (Vec<_>, Vec<_>) = people.into_iter().unzip();
        let whole = Exchange::new(&sites, &groups, Seed(3)).permutation(number);
        prop_assert!(whole.iter().all_unique());
        for (a, b) in (0..sites.len()).cartesian_product(0..sites.len()) {
            let [to_a, to_b] = [a, b].map(|row| whole[row] as usize);
            prop_assert_eq!(sites[a], sites[to_a]);
            prop_assert_eq!(groups[a] == groups[b], groups[to_a] == groups[to_b]);
        }
        let rows = (0..sites.len()).filter(|row| row % 4 != 1).collect_vec();
        let part = &restricted(&[whole], &rows)[0];
        prop_assert!(part.iter().all_unique());
        prop_assert!(rows.iter().zip(part).all(|(&row, &to)| sites[row] == sites[rows[to as usize]]));
    }
}
