//! Some features must be withheld, because their sums would tell of a few people although many are
//! summed.
//!
//! A subject's cell is blank if it adds nothing unknown to a sum: it is missing, or 0, or the value
//! that most others have. The ledger's rules count every person in a sum, so they are checked again
//! for each feature that has blank cells, counting only the people whose cells are not blank.

use std::collections::BTreeSet;

use itertools::Itertools;
use ndarray::ArrayView2;

use super::blanks::{FeatureSet, FeatureSums};
use super::{Entry, Ledger};

/// A subject who holds more than this share of a feature's squared deviations is all that varies.
const MOST_SHARE_OF_SPREAD: f64 = 0.99;

/// These are the present values of one modality, whose sums an answer would release.
pub struct SummedModality<'a> {
    /// This hashes all that decides which feature stands in which column.
    pub layout: u64,
    /// These subjects have the modality, whether or not they take part.
    pub ids: Vec<&'a String>,
    /// There is a row for each of `ids`, with NaN where a cell is missing.
    pub values: ArrayView2<'a, f64>,
    /// Each group that is summed is a list of rows.
    pub groups: Vec<Vec<usize>>,
    /// These subjects are in the cohort, and lack the modality.
    pub lacking: BTreeSet<&'a String>,
    /// A feature that is the same for everyone is withheld unless this is set. Otherwise the
    /// withheld features would be just those in which a few differ, such as one person's lesion.
    pub keeps_constants: bool,
}

impl Ledger {
    /// Returns whether each feature's sums may leave with `entry`, and notes there which may not.
    pub fn releasable(
        &mut self,
        entry: &mut Entry,
        modality: &SummedModality,
        minimum: usize,
    ) -> Vec<bool> {
        let SummedModality { layout, ids, values, groups, lacking, keeps_constants } = modality;
        let mut blanks = self.blanks.remove(layout).unwrap_or_default();
        blanks.admit(ids, values.ncols());
        let mut sums = FeatureSums::new(self, entry, *layout, &blanks, ids, lacking, minimum);
        let everyone = (0..ids.len()).collect_vec();
        let may_leave = |(feature, values): (usize, Vec<f64>)| {
            let known = |rows: &Vec<usize>| {
                rows.iter().map(|&row| values[row]).filter(|value| !value.is_nan()).collect_vec()
            };
            let usual = groups.iter().chain([&everyone]).filter_map(|rows| majority(known(rows)));
            let blank_rows = |usual: u32| {
                values.iter().map(|&value| value.is_nan() || rounded(value) == usual).collect_vec()
            };
            let ways = usual.chain([rounded(0.0)]).sorted().dedup().map(blank_rows).collect_vec();
            ways.iter().for_each(|is_blank| blanks.note(feature, ids, is_blank));
            if *keeps_constants && values.iter().map(|&value| rounded(value)).all_equal() {
                return true;
            }
            !groups.iter().any(|rows| rests_on_few(known(rows), minimum))
                && ways.iter().all(|is_blank| sums.are_safe(feature, is_blank, &blanks))
        };
        let columns = values.columns().into_iter().map(|values| values.to_vec());
        let releasable = columns.enumerate().map(may_leave).collect_vec();
        self.blanks.insert(*layout, blanks);
        if releasable.contains(&false) {
            entry.withheld.insert(*layout, FeatureSet::of(releasable.iter().map(|&own| !own)));
        }
        releasable
    }
}

/// Returns whether the mean of the `known` values follows from fewer than `minimum` of them.
fn rests_on_few(mut known: Vec<f64>, minimum: usize) -> bool {
    let Some(median) = median(&mut known) else { return true };
    let like_median = known.iter().filter(|&&value| rounded(value) == rounded(median)).count();
    let differing = known.len() - if 2 * like_median > known.len() { like_median } else { 0 };
    let squares = || known.iter().map(|value| (value - median).powi(2));
    differing < minimum
        || squares().fold(0.0, f64::max) > MOST_SHARE_OF_SPREAD * squares().sum::<f64>()
}

/// Returns the rounded value that more than half of the `known` values have, if there is one.
fn majority(mut known: Vec<f64>) -> Option<u32> {
    let median = rounded(median(&mut known)?);
    let count = known.iter().filter(|&&value| rounded(value) == median).count();
    (2 * count > known.len()).then_some(median)
}

fn median(values: &mut [f64]) -> Option<f64> {
    let middle = (!values.is_empty()).then_some(values.len() / 2)?;
    Some(*values.select_nth_unstable_by(middle, f64::total_cmp).1)
}

/// Values that agree to about six digits are the same, since arithmetic blurs the last ones.
fn rounded(value: f64) -> u32 {
    (value as f32 + 0.0).to_bits().wrapping_add(8) >> 4
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mean_needs_enough_subjects_who_differ_from_the_rest() {
        let feature = |value: &dyn Fn(usize) -> f64| (0..30).map(value).collect_vec();
        for (usual, differing) in [0.0, 3.5].into_iter().cartesian_product(0..8) {
            let values = feature(&|row| if row < differing { 10.0 + row as f64 } else { usual });
            assert_eq!(rests_on_few(values, 5), differing < 5, "{differing} among {usual}");
        }
        assert!(rests_on_few(vec![1.0, 2.0, 3.0, 4.0], 5));
        assert!(!rests_on_few(feature(&|row| row as f64), 5));
        assert!(rests_on_few(feature(&|row| if row == 7 { 50.0 } else { row as f64 / 1e3 }), 5));
    }
}
