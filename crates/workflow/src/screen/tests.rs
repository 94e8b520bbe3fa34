//! Tests the screen on simulated columns, in which the bad values are known.

use itertools::Itertools;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::*;

/// Draws valid measurements with many shapes of distribution, rounded as they would be in a table.
fn honest(seed: u64, shape: usize, count: usize) -> Vec<f64> {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let mut normal = || {
        let [u, v]: [f64; 2] = random.random();
        (-2.0 * (1.0 - u).ln()).sqrt() * (std::f64::consts::TAU * v).cos()
    };
    let measure = |z: f64| match shape {
        0 => (2500.0 + 150.0 * z).round() / 1000.0,
        1 => (1000.0 + 150.0 * z).round(),
        // Ventricles, and lesions with a very long tail.
        2 => (7000.0 * (0.6 * z).exp()).round(),
        3 => (1000.0 * (1.2 * z).exp()).round(),
        // A vessel, which some people lack.
        4 => (40.0 + 30.0 * z).round().max(0.0),
        5 => (100.0 * z).round() / 100.0,
        6 => (2.0 * z).round(),
        _ => (100.0 + 15.0 * z).round(),
    };
    (0..count).map(|_| measure(normal())).collect()
}

fn found(values: &[f64], name: &str) -> Vec<(f64, Cause)> {
    impossible_values(values, Quantity::of(name))
}

#[test]
fn honest_columns_lose_almost_nothing() {
    let (mut columns, mut flagged, mut refused) = (0, 0, 0);
    for ((seed, shape), count) in (0..100).cartesian_product(0..8).cartesian_product([12, 30, 200])
    {
        let values = honest(seed, shape, count);
        let findings = Findings::of(&values, &stretches([count / 3; 3]), Quantity::Unknown);
        columns += 1;
        flagged += usize::from(!findings.impossible.is_empty());
        refused += usize::from(findings.units.is_some());
    }
    assert!(1000 * flagged <= columns && refused == 0, "{flagged} and {refused} of {columns}");
}

#[test]
fn codes_are_found_in_columns_of_any_shape() {
    let codes = [-9999.0, -999.0, 9999999.0, 9.96921e36, f64::from(f32::MIN), 2147483647.0];
    for ((seed, shape), code) in (0..10).cartesian_product(0..8).cartesian_product(codes) {
        let values = [honest(seed, shape, 40), vec![code; 1 + seed as usize * 8]].concat();
        assert_eq!(found(&values, "x"), [(code, Cause::Code)], "seed {seed}, shape {shape}");
    }
}

#[test]
fn several_faults_in_one_column_hide_none() {
    let faults = [-9999.0, -1.0, 0.0, 99.0, 999.0, 2564.0, f64::NAN];
    let values = [honest(1, 0, 40), faults.to_vec()].concat();
    let odd = found(&values, "x").into_iter().map(|(value, _)| value).sorted_by(f64::total_cmp);
    assert_eq!(odd.collect_vec(), faults[..6]);
}

#[test]
fn a_name_speaks_for_a_single_subject() {
    for name in ["lh_cuneus_thickness", "L_insula_surfavg", "Left-Hippocampus", "eTIV#2"] {
        assert_eq!(found(&[0.0], name), [(0.0, Cause::Zero)], "{name}");
    }
    for name in ["5th-Ventricle", "Left-vessel", "lesion_volume", "thickness_change", "age"] {
        assert_eq!(found(&[0.0], name), [], "{name}");
    }
    assert_eq!(found(&[-9999.0], "x"), [(-9999.0, Cause::Code)]);
    assert_eq!(found(&[9999.0], "x"), []);
    assert_eq!(found(&[1.0, 2.0, 9.0, 1.0], "Sex"), [(9.0, Cause::Code)]);
}

#[test]
fn scales_doses_and_the_old_are_kept() {
    let thickness = honest(2, 0, 40);
    let (low, high) = thickness.iter().copied().minmax().into_option().unwrap();
    let scaled = thickness.iter().map(|value| (value - low) / (high - low)).collect_vec();
    assert_eq!(found(&scaled, "lh_cuneus_thickness"), []);
    assert_eq!(found(&[-1.0, 1.0].repeat(20), "sex"), []);
    assert_eq!(found(&[-88.0, 70.0, 80.0, 90.0, 100.0, 100.0], "laterality"), []);
    assert_eq!(found(&(18..70).chain([99]).map(f64::from).collect_vec(), "age"), []);
    assert_eq!(found(&(0..20).map(f64::from).collect_vec(), "age"), []);
    let doses = [honest(3, 1, 30), vec![0.0; 20]].concat();
    assert_eq!(Findings::of_covariate(&doses, &[], Quantity::of("dose")), Findings::default());
}

#[test]
fn units_are_told_from_shifts_and_from_old_age() {
    let differ = |name: &str, shape, change: &dyn Fn(f64) -> f64| {
        let odd = honest(5, shape, 20).into_iter().map(change).collect_vec();
        let values = [honest(4, shape, 20), odd, honest(6, shape, 20)].concat();
        Findings::of(&values, &stretches([20; 3]), Quantity::of(name)).units.map(|it| it.sites[0])
    };
    for (shape, factor) in (0..8).cartesian_product([0.001, 100.0, 1000.0]) {
        assert_eq!(differ("x", shape, &|value| value * factor), Some(1), "{shape} × {factor}");
        assert_eq!(differ("x", shape, &|value| 2.0 * value + 25.0), None, "{shape}");
    }
    assert_eq!(differ("x", 0, &|value| value / 10.0), Some(1));
    assert_eq!(differ("SurfaceHoles", 7, &|holes| (holes / 9.0).round()), None);
    let ages = |first: [f64; 4], second: [f64; 4]| {
        Findings::of(&[first, second].concat(), &stretches([4, 4]), Quantity::Age).units.is_some()
    };
    assert!(!ages([8.0, 9.0, 11.0, 13.0], [65.0, 72.0, 78.0, 90.0]));
    assert!(ages([25.0, 31.0, 44.0, 50.0], [98.0, 120.0, 131.0, 160.0]));
}
