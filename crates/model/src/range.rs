//! This module works out whether the values of one column are of the size that they had in
//! training.
//!
//! The limits are meant to catch other units, such as ml for mm³ or months for years. They are
//! far wider than what another scanner or an older cohort brings about.

use serde::{Deserialize, Serialize};

/// Values are too large beyond both this multiple of the training mean, and this many standard
/// deviations from it.
const LARGEST_MULTIPLE: f64 = 5.0;
const MOST_DEVIATIONS: f64 = 15.0;
/// A single value must pass that limit this many times, since many measures have long tails.
const SINGLE_VALUE_FACTOR: f64 = 20.0;
/// A column is clear of zero if its mean lies this many standard deviations from it.
const CLEAR_OF_ZERO: f64 = 1.5;
/// Values of such a column are too small below this share of the training mean, and those of any
/// other column below the second share of the standard deviation.
const SMALLEST_SHARE_OF_MEAN: f64 = 1.0 / 8.0;
const SMALLEST_SHARE_OF_DEVIATION: f64 = 0.01;
/// Fewer values say too little about their spread.
const FEWEST_FOR_SPREAD: usize = 10;
/// Chance does not bring about a gap of this many standard errors.
pub(crate) const BEYOND_CHANCE: f64 = 6.0;

/// This describes a column among the training subjects.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "[f32; 2]", into = "[f32; 2]")]
pub struct ValueRange {
    pub mean: f32,
    /// This is 0 for a column that is not checked.
    pub deviation: f32,
}

impl From<[f32; 2]> for ValueRange {
    fn from([mean, deviation]: [f32; 2]) -> Self {
        Self { mean, deviation }
    }
}

impl From<ValueRange> for [f32; 2] {
    fn from(range: ValueRange) -> Self {
        [range.mean, range.deviation]
    }
}

impl ValueRange {
    pub(crate) const UNCHECKED: Self = Self { mean: 0.0, deviation: 0.0 };

    /// Finds the range from the values at each training site, none of which is NaN. A column in
    /// which a training site would itself be far from the rest has no one size, and is not checked.
    pub fn of(sites: &mut [Vec<f64>]) -> Self {
        let values = || sites.iter().flatten();
        let count = values().count().max(1) as f64;
        let mean = values().sum::<f64>() / count;
        let variance = values().map(|value| (value - mean).powi(2)).sum::<f64>() / count;
        let range = Self { mean: mean as f32, deviation: variance.sqrt() as f32 };
        if sites.iter_mut().any(|site| range.far_value(site).is_some()) {
            Self::UNCHECKED
        } else {
            range
        }
    }

    /// If the `values` of one site are far from training, one that shows it. They are reordered.
    pub fn far_value(self, values: &mut [f64]) -> Option<f64> {
        let (mean, deviation) = (f64::from(self.mean).abs(), f64::from(self.deviation));
        let count = values.len();
        if count == 0 || deviation == 0.0 {
            return None;
        }
        let mut by_size = |rank: usize| {
            *values.select_nth_unstable_by(rank, |a, b| a.abs().total_cmp(&b.abs())).1
        };
        let [largest, upper, median] = [count - 1, 3 * count / 4, count / 2].map(&mut by_size);
        let upper = upper.abs();
        let limit = (LARGEST_MULTIPLE * mean).max(mean + MOST_DEVIATIONS * deviation);
        let is_clear = mean > CLEAR_OF_ZERO * deviation;
        let are_small = match is_clear {
            true => {
                upper < SMALLEST_SHARE_OF_MEAN * mean
                    && (mean - upper) * (count as f64).sqrt() > BEYOND_CHANCE * deviation
            }
            // A column that is mostly 0 has no size to compare.
            false => {
                count >= FEWEST_FOR_SPREAD
                    && median != 0.0
                    && upper < SMALLEST_SHARE_OF_DEVIATION * deviation
            }
        };
        if are_small || median.abs() > limit {
            return Some(median);
        }
        (is_clear && largest.abs() > SINGLE_VALUE_FACTOR * limit).then_some(largest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn evenly(low: f64, high: f64) -> Vec<f64> {
        (0..40).map(|place| low + (high - low) * f64::from(place) / 39.0).collect()
    }

    fn is_far(trained: [f64; 2], found: [f64; 2]) -> bool {
        let range = ValueRange::of(&mut [evenly(trained[0], trained[1])]);
        range.far_value(&mut evenly(found[0], found[1])).is_some()
    }

    #[test]
    fn other_units_are_far_and_other_ages_are_not() {
        for years in [[18.0, 65.0], [6.0, 18.0], [19.0, 25.0], [55.0, 90.0]] {
            let months = years.map(|age| 12.0 * age);
            assert!(is_far(years, months) && is_far(months, years), "{years:?}");
        }
        for (young, old) in [([18.0, 25.0], [60.0, 90.0]), ([7.0, 18.0], [30.0, 65.0])] {
            assert!(!is_far(young, old) && !is_far(old, young), "{young:?}");
        }
        assert!(is_far([-1.0, 1.0], [-1e3, 1e3]) && is_far([-1e3, 1e3], [-1.0, 1.0]));
        assert!(!is_far([-1.0, 1.0], [1.0, 5.0]));
    }

    #[test]
    fn one_wild_value_is_found_unless_training_sites_differed_as_much() {
        let mut found = [2.4, 2.6, -9999.0, 2.5];
        assert_eq!(ValueRange::of(&mut [evenly(2.0, 3.0)]).far_value(&mut found), Some(-9999.0));
        assert_eq!(
            ValueRange::of(&mut [evenly(2.0, 3.0), evenly(2e3, 3e3)]),
            ValueRange::UNCHECKED
        );
    }
}
