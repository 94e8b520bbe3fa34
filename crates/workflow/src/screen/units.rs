//! Finds a column that one site gives in other units than another.

use itertools::Itertools;
use orchestrator_tables::format_number;
use serde::{Deserialize, Serialize};

use super::{Bulk, Quantity};

/// Two sites that cannot have measured a column in the same units.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct OtherUnits {
    /// The index of the site with the unusual units, and then that of the site that it was compared
    /// with.
    pub sites: [usize; 2],
    /// The median absolute value at each of the two sites.
    pub typical: [f64; 2],
}

impl OtherUnits {
    /// Describes the difference, as in "typically 420 at site C but 36 at site A". The argument
    /// gives the names of the two [`Self::sites`].
    pub fn describe(&self, [odd, usual]: [&str; 2]) -> String {
        let rounded = |value: f64| format!("{value:.2e}").parse().map(format_number);
        let [there, here] = self.typical.map(|value| rounded(value).unwrap_or_default());
        format!("typically {there} at site {odd} but {here} at site {usual}")
    }
}

/// A summary of one site's values. It leaves out missing values, and zeros, which are the same in
/// any unit.
struct Sample {
    site: usize,
    bulk: Bulk,
    /// The median of the absolute values.
    size: f64,
    is_whole: bool,
}

/// Compares one column's values at each site. Missing values are NaN.
///
/// A change of units multiplies the values and their spread alike, and by at least ten. A scanner
/// shifts them, or scales them by far less.
pub(super) fn other_units(sites: &[&[f64]], quantity: Quantity) -> Option<OtherUnits> {
    if sites.len() < 2 {
        return None;
    }
    let known = |site: usize| sites[site].iter().copied().filter(|value| value.abs() > 0.0);
    // The means are quicker to find than the medians, and settle most columns.
    let means = (0..sites.len()).filter_map(|site| {
        let (count, sum) =
            known(site).fold((0.0, 0.0), |(n, sum), value| (n + 1.0, sum + value.abs()));
        (count > 0.0).then_some(sum / count)
    });
    means.minmax().into_option().filter(|(low, high)| *high > 2.0 * low)?;

    let sample = |site: usize| {
        let size = Bulk::of(known(site).map(f64::abs))?.median;
        let is_whole = known(site).all(|value| value.fract() == 0.0);
        Some(Sample { site, is_whole, bulk: Bulk::of(known(site))?, size })
    };
    let samples = (0..sites.len()).filter_map(sample).filter(|sample| sample.bulk.count >= 3);
    let samples = samples.sorted_by(|a, b| a.size.total_cmp(&b.size)).collect_vec();
    // The site of the median subject stands for the usual units.
    let (everyone, mut below) = (samples.iter().map(|sample| sample.bulk.count).sum::<usize>(), 0);
    let usual = samples.iter().find(|sample| {
        below += sample.bulk.count;
        2 * below >= everyone
    })?;
    let odd = samples.iter().find(|&sample| match sample.size > usual.size {
        true => differ(usual, sample, quantity),
        false => differ(sample, usual, quantity),
    })?;
    Some(OtherUnits { sites: [odd.site, usual.site], typical: [odd.size, usual.size] })
}

fn differ(small: &Sample, large: &Sample, quantity: Quantity) -> bool {
    let ratio = large.size / small.size;
    let spreads_follow = |least: f64| large.bulk.spread > least * small.bulk.spread;
    let both = |holds: fn(&Sample) -> bool| holds(small) && holds(large);
    if quantity == Quantity::Age && both(|sample| sample.bulk.median > 0.0) {
        // Nobody is 110 years old, but a site of the elderly can be eight times as old as one of children.
        return ratio >= if large.size > 110.0 && small.size < 90.0 { 2.5 } else { 9.0 };
    }
    // Counts, such as a surface's defects, have no units, and can differ tenfold between scanners.
    let may_be_counts = both(|sample| sample.is_whole) && small.size < 1000.0;
    // The weaker the evidence in the two samples, the larger their ratio must be to count as a
    // change of units.
    let factor =
        if !may_be_counts && both(|sample| sample.bulk.count >= 5 && sample.bulk.is_of_sizes()) {
            7.0
        } else if both(|sample| sample.bulk.count >= 8 || sample.bulk.is_of_sizes()) {
            40.0
        } else if both(|sample| sample.bulk.clears_zero_by(1.0)) {
            300.0
        } else {
            return false;
        };
    ratio >= factor && small.bulk.spread > 0.0 && spreads_follow((ratio / 4.0).min(20.0))
}
