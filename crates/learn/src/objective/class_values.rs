//! This module works out where new cases and controls fall on a model's decision values, and how an
//! unseen site is centred on that.
//!
//! Steps move an unseen site's mean onto the training mean, which is right only if the site has
//! the training sites' share of cases. Any other share is corrected for here, on the decision
//! values. The classes' means must be out-of-fold ones: with many features, the training subjects'
//! own values lie many times further apart than those of new subjects.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use crate::metrics::mean;
use crate::subjects::UnseenSite;

/// The variance of a site's share of cases before its controls are seen. No share can vary more.
const SHARE_VARIANCE: f64 = 0.25;

/// This is a summary of a model's out-of-fold values.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ClassValues {
    /// This lies halfway between the means of the two classes.
    pub midpoint: f64,
    /// The cases' mean lies so far above the controls' within a site, which is at least 0.
    pub separation: f64,
    /// This is the variance within a site and class.
    pub variance: f64,
    /// This is the share of cases among the training subjects.
    pub case_share: f64,
}

impl ClassValues {
    /// Summarises a sum of several models' values, each multiplied by its factor. The variance is
    /// the most that such a sum can have.
    pub(super) fn of_sum(terms: &[(Self, f64)]) -> Option<Self> {
        let sum = |of: fn(&Self) -> f64| terms.iter().map(|(own, by)| by * of(own)).sum::<f64>();
        Some(Self {
            midpoint: sum(|own| own.midpoint),
            separation: sum(|own| own.separation),
            variance: sum(|own| own.variance.sqrt()).powi(2),
            case_share: mean(terms.iter().map(|(own, _)| Some(own.case_share)))?,
        })
    }

    /// Shifts the `values` of `subjects` at each unseen site that has a declared share of cases or
    /// calibration controls. `site_of` gives each subject's site.
    pub(super) fn centre(
        &self,
        values: &mut [f64],
        subjects: &[usize],
        site_of: &[usize],
        unseen: &[UnseenSite],
    ) {
        for unseen_site in unseen.iter().filter(|unseen_site| unseen_site.is_centred()) {
            let is_here = |subject: usize| site_of[subject] == unseen_site.site;
            let all = subjects.iter().copied().zip(values.iter().copied());
            let here: HashMap<usize, f64> = all.filter(|&(subject, _)| is_here(subject)).collect();
            let Some(shift) = self.shift(unseen_site, &here) else { continue };
            let own = values.iter_mut().zip(subjects).filter(|(_, subject)| is_here(**subject));
            own.for_each(|(value, _)| *value += shift);
        }
    }

    /// Returns `None` if `values`, which are by subject, hold nobody of the site.
    fn shift(&self, unseen_site: &UnseenSite, values: &HashMap<usize, f64>) -> Option<f64> {
        let gap = |share: f64, subjects: &[usize]| {
            let found = mean(subjects.iter().map(|subject| values.get(subject).copied()))?;
            Some(self.midpoint + (share - 0.5) * self.separation - found)
        };
        let by_share = gap(unseen_site.case_share.unwrap_or(self.case_share), &unseen_site.from)?;
        let Some(by_controls) = gap(0.0, &unseen_site.controls) else { return Some(by_share) };
        // The mean of a few controls is noisy, and the training sites' share may not be this site's.
        // The two estimates are weighted by their precisions.
        let [controls, everyone] =
            [&unseen_site.controls, &unseen_site.from].map(|set| set.len() as f64);
        let noise = self.variance * (controls.recip() - everyone.recip());
        let doubt = SHARE_VARIANCE * self.separation.powi(2);
        let weight = if noise > 0.0 { doubt / (doubt + noise) } else { 1.0 };
        Some(by_share + weight * (by_controls - by_share))
    }

    /// Returns what a declared share of cases adds to the log-odds of a case, by Bayes' rule.
    pub(super) fn log_odds_ratio(&self, declared: f64) -> f64 {
        let logit = |share: f64| (share / (1.0 - share)).ln();
        logit(declared) - logit(self.case_share)
    }
}
