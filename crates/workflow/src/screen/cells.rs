//! Finds missing-value codes, fill values, failed measurements and typing errors in one column.

use itertools::Itertools;
use orchestrator_tables::{FILL, is_code};

use super::{Bulk, Cause, Quantity, cause_among};

/// A column with fewer values than this says too little about their distribution.
const ENOUGH: usize = 10;

/// A column with fewer distinct values than this may hold categories.
const CONTINUOUS: usize = 7;

/// Tells whether a value is a whole number from -9 to -1. These are common codes, but they can be
/// real values in a column that has other negative ones.
fn is_small_code(value: f64) -> bool {
    (-9.0..=-1.0).contains(&value) && value.fract() == 0.0
}

/// Returns the distinct values of a column that cannot be measurements, in rising order. Missing
/// values are given as NaN.
pub fn impossible_values(values: &[f64], quantity: Quantity) -> Vec<(f64, Cause)> {
    if !deserves_a_look(values, quantity) {
        return Vec::new();
    }
    let mut sorted = values.iter().copied().filter(|value| !value.is_nan()).collect_vec();
    sorted.sort_unstable_by(f64::total_cmp);
    let mut found: Vec<(f64, Cause)> = Vec::new();
    // One kind of bad value can hide another, so each search runs on what the earlier searches
    // left.
    for search in [codes, zeros, far_values, codes, zeros] {
        found.extend(search(&sorted, quantity));
        found.sort_by(|a, b| a.0.total_cmp(&b.0));
        sorted.retain(|&value| cause_among(&found, value).is_none());
    }
    found
}

/// Rules out most columns quickly, without sorting them. Every impossible value lies at the low or
/// the high end of a column. Unless it is a code or a zero, it also makes the column's range far
/// wider than the spread of a small sample.
fn deserves_a_look(values: &[f64], quantity: Quantity) -> bool {
    const SAMPLE: usize = 15;
    let (mut low, mut high) = (f64::INFINITY, f64::NEG_INFINITY);
    for &value in values {
        low = if value < low { value } else { low };
        high = if value > high { value } else { high };
    }
    let sample = values.iter().step_by(values.len().div_ceil(SAMPLE).max(1));
    let is_wide = || {
        Bulk::of(sample.copied().filter(|value| !value.is_nan()))
            .is_none_or(|bulk| high - low > 25.0 * bulk.spread)
    };
    low <= high
        && (matches!(quantity, Quantity::Age | Quantity::Sex)
            || low == 0.0
            || is_small_code(low)
            || is_code(low)
            || is_code(high)
            || is_wide())
}

/// Finds the codes for missing values. A value that looks like a code counts as one only if it
/// stands apart from the other values: a volume of 999 mm³ among others of 400 and 1,500 is a
/// measurement.
fn codes(sorted: &[f64], quantity: Quantity) -> Vec<(f64, Cause)> {
    if quantity == Quantity::Sex {
        let (usual, odd): (Vec<f64>, Vec<f64>) =
            sorted.iter().dedup().partition(|value| (0.0..7.0).contains(*value));
        if usual.len() == 2 {
            return odd.into_iter().map(|value| (value, Cause::Code)).collect();
        }
    }
    let start = sorted.iter().take_while(|&&value| is_code(value) || is_small_code(value)).count();
    let above = sorted[start..].iter().rev().take_while(|&&value| is_code(value)).count();
    let others = &sorted[start..sorted.len() - above];
    let candidates = sorted[..start].iter().chain(&sorted[sorted.len() - above..]).copied();
    let is_one = |&value: &f64| match others {
        _ if value.abs() >= FILL => true,
        [] => value <= -999.0 || (value >= 999.0 && sorted.len() >= 3),
        _ if is_small_code(value) => is_out_of_sign(value, others, quantity),
        _ => stands_apart(value, others),
    };
    candidates.dedup().filter(is_one).map(|value| (value, Cause::Code)).collect()
}

fn stands_apart(code: f64, others: &[f64]) -> bool {
    let (low, high) = (others[0], others[others.len() - 1]);
    let (gap, range) = ((low - code).max(code - high), high - low);
    let is_long = code.abs() >= 666.0;
    // Handedness runs from -100 to 100, and a sample may have a single left-hander.
    let is_foreign = if is_long { low > code / 2.0 } else { low >= 0.0 && high != 100.0 };
    if code < 0.0 && is_foreign {
        return true;
    }
    others.len() >= 5
        && match code > 0.0 && code < low {
            true => code < low / 2.0 && is_size(others),
            false if is_long => gap > range,
            false => range > 0.0 && gap > 3.0 * range && (code > 0.0 || high != 100.0),
        }
}

/// Tells whether a small negative whole number is a code, in a column that has no other negative
/// value. It is not taken for one if the column may be a rating scale, such as one from -1 to 5.
fn is_out_of_sign(code: f64, others: &[f64], quantity: Quantity) -> bool {
    let fractions = others.iter().filter(|value| value.fract() != 0.0).count();
    others[0] >= 0.0
        && (code == -9.0
            || (quantity != Quantity::Unknown
                && others[0] >= 1.0
                && others[others.len() - 1] > 1.0)
            || (others.len() >= ENOUGH && 2 * fractions > others.len())
            || is_size(others))
}

/// Tells whether a column's positive values are numerous, varied and far enough from zero to be
/// sizes, such as volumes or thicknesses.
fn is_size(sorted: &[f64]) -> bool {
    let positive = &sorted[sorted.partition_point(|&value| value <= 0.0)..];
    positive.len() >= ENOUGH
        && is_continuous(positive.iter().copied())
        && Bulk::of(positive.iter().copied()).is_some_and(Bulk::is_of_sizes)
}

fn is_continuous(sorted: impl Iterator<Item = f64>) -> bool {
    sorted.dedup().nth(CONTINUOUS - 1).is_some()
}

fn zeros(sorted: &[f64], quantity: Quantity) -> Vec<(f64, Cause)> {
    let positive = &sorted[sorted.partition_point(|&value| value <= 0.0)..];
    // A column that was scaled to run from 0 to 1 has a true zero.
    if sorted.first() != Some(&0.0) || sorted.last() == Some(&1.0) {
        return Vec::new();
    }
    let has_failed = match (quantity, Bulk::of(positive.iter().copied())) {
        (Quantity::Positive, Some(bulk)) => positive.len() < ENOUGH || bulk.clears_zero_by(1.0),
        // A region that nobody has is a constant, and does no harm.
        (Quantity::Positive, None) => sorted.len() < 3,
        // Infants can be 0 years old.
        (Quantity::Age, _) => positive.first().is_some_and(|&youngest| youngest >= 5.0),
        (Quantity::Sex, _) => false,
        (Quantity::Unknown, _) => 2 * positive.len() >= sorted.len() && is_size(positive),
    };
    if has_failed { vec![(0.0, Cause::Zero)] } else { Vec::new() }
}

/// Finds typing errors, such as a lost decimal point. Up to a fifth of the values are flagged if
/// they lie many times as far from the median as all the others do. The factor is smaller for a
/// column of sizes than for one that may have a long tail.
fn far_values(sorted: &[f64], quantity: Quantity) -> Vec<(f64, Cause)> {
    if sorted.len() < ENOUGH {
        return Vec::new();
    }
    let (median, usual) = (sorted[sorted.len() / 2], (4 * sorted.len()).div_ceil(5));
    let distance = |value: f64| (value - median).abs();
    let factor = if is_size(sorted) { 50.0 } else { 1000.0 };
    let distances =
        sorted.iter().map(|&value| distance(value)).sorted_by(f64::total_cmp).collect_vec();
    let leap = distances[usual - 1..].windows(2).find(|pair| pair[1] > factor * pair[0]);
    let limit = leap.map(|pair| pair[0]).filter(|&limit| {
        is_continuous(sorted.iter().copied().filter(|&value| distance(value) <= limit))
    });
    // If most ages are clearly in years, an age that no person reaches must be in months or be a
    // code.
    let oldest = (quantity == Quantity::Age && (5.0..100.0).contains(&sorted[usual - 1]))
        .then(|| (4.0 * sorted[usual - 1]).max(125.0));
    let is_far = |&value: &f64| {
        limit.is_some_and(|limit| distance(value) > limit && value.abs() > 5.0 * median.abs())
            || oldest.is_some_and(|oldest| value > oldest)
    };
    sorted.iter().copied().dedup().filter(is_far).map(|value| (value, Cause::Far)).collect()
}
