//! The strata of a number are bins of its ranks.
//!
//! A fold that tests high responses trains on low ones, which pulls out-of-fold estimates away from
//! the responses. A bin holds one group for each fold, so every fold gets each site's whole range.

use std::collections::BTreeMap;

use crate::ranks::mid_ranks;

/// With the limit of 1,000 sites, the codes of the bins then fit into the 16 bits that they have.
const MOST_BINS: usize = 32;

/// Returns the bin of each subject who has a value. The members of a group share the bin of their
/// mean, and so do equal values. Each site has bins of its own, and at least two if its values
/// differ, so that no site's values move another's folds.
pub fn rank_bins(
    values: &[Option<f64>],
    sites: &[usize],
    groups: &[usize],
    folds: usize,
) -> Vec<Option<usize>> {
    let mut members = BTreeMap::<usize, (usize, f64, f64)>::new();
    for (subject, value) in values.iter().enumerate() {
        if let Some(value) = value {
            let (_, sum, count) =
                members.entry(groups[subject]).or_insert((sites[subject], 0.0, 0.0));
            (*sum, *count) = (*sum + value, *count + 1.0);
        }
    }
    let mut by_site = BTreeMap::<usize, (Vec<usize>, Vec<f64>)>::new();
    for (group, (site, sum, count)) in members {
        by_site.entry(site).or_default().extend([(group, sum / count)]);
    }
    let mut bins = BTreeMap::new();
    for (site, (groups, means)) in by_site {
        let size = (folds * means.len().div_ceil(folds * MOST_BINS)).min(means.len().div_ceil(2));
        let bin = |rank: f64| site * MOST_BINS + (rank - 1.0) as usize / size;
        bins.extend(groups.into_iter().zip(mid_ranks(&means).into_iter().map(bin)));
    }
    values.iter().zip(groups).map(|(value, group)| value.map(|_| bins[group])).collect()
}

#[test]
fn a_bin_holds_one_group_for_each_fold_within_a_site() {
    let values = [5.0, 1.0, 3.0, 2.0, 9.0, 4.0, 70.0, 10.0, 60.0, f64::NAN];
    let values = values.map(|value| Some(value).filter(|value| !value.is_nan()));
    let (sites, groups) = ([0, 0, 0, 0, 0, 0, 1, 1, 1, 1], [0, 1, 2, 3, 4, 5, 6, 6, 8, 9]);
    let bins = rank_bins(&values, &sites, &groups, 2);
    assert_eq!(bins[..9], [2, 0, 1, 0, 2, 1, 32, 32, 33].map(Some));
    assert_eq!(bins[9], None);
}
