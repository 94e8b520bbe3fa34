//! This module implements mcNemar's test (1947) of two models' balanced accuracy.
//!
//! A person whom only the first model gets right counts `+w`, and one whom only the second gets right
//! `−w`, where `w` is the person's weight in the headline. These are summed within a cluster before
//! they are squared (Durkalski et al. 2003). With equal weights and no clusters, the statistic is
//! Edwards' `(|b − c| − 1)² / (b + c)`.

use super::site_mean::{Contribution, by_site};
use super::{Test, sum_by_cluster};
use crate::metrics::SiteWeights;

/// The values of `people`, who are in order of site, are 1, 0 or −1. The statistic is divided by
/// the `design_effect` before its p-value is taken.
pub fn mcnemar(people: &[Contribution], weights: SiteWeights, design_effect: f64) -> Option<Test> {
    let weighted = by_site(people).flat_map(|(site, sizes)| {
        let weight = weights.weight(sizes[1], sizes[0]);
        site.iter().map(move |p| (p.cluster, p.value * weight / sizes[usize::from(p.case)]))
    });
    let discordant: Vec<_> = weighted.filter(|&(_, value)| value != 0.0).collect();
    let step =
        discordant.iter().map(|(_, value)| value.abs()).sum::<f64>() / discordant.len() as f64;
    let clusters = sum_by_cluster(discordant);
    let gap = (clusters.iter().sum::<f64>().abs() - step).max(0.0);
    let statistic = gap * gap / clusters.iter().map(|sum| sum * sum).sum::<f64>();
    Some(Test { statistic, ..Test::chi_squared(statistic / design_effect, 1.0)? })
}
