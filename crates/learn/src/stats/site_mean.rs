//! This module computes the sampling error of a score that is a mean over sites, and of a
//! difference between two.
//!
//! Balanced accuracy and AUC are both means of one value per person: the share of their predictions
//! that were right, or their placement. So the variance is a sum of squared, weighted deviations
//! from the mean of each class at each site; for AUC at one site that is DeLong's. Deviations are
//! summed within a cluster (a person's scans, a family) before they are squared.

use statrs::distribution::{ContinuousCDF, Normal};

use super::describe::variance;
use super::{Interval, Test, sum_by_cluster};
use crate::metrics::{Confusion, Metric, SiteWeights, ratio, weighted_mean};

/// Cross-validation multiplies the variance of independent test subjects by this.
///
/// When each of two people helps to train the model that tests the other, their likeness moves both
/// results. With many features such pairs make up nearly all of the noise, and each counts twice.
pub const CROSS_VALIDATION_DESIGN_EFFECT: f64 = 2.0;

/// Returns how much of the design effect's excess over 1 holds for a weighted sum of people's results.
/// Each of the `people` is given as their site and their weight, in order of site.
///
/// The excess comes from pairs of people who train each other's models, and a pair adds the product
/// of its weights. The mean of everyone so has all of it, and the mean of half of each site has half.
/// The difference between the two halves has none, since the pairs across them cancel the others.
pub fn overlap(people: &[(usize, f64)]) -> f64 {
    let of_site = |site: &[(usize, f64)]| {
        site.iter().map(|own| own.1).sum::<f64>().powi(2) / site.len() as f64
    };
    let pairs = people.chunk_by(|a, b| a.0 == b.0).map(of_site).sum();
    ratio(pairs, people.iter().map(|own| own.1 * own.1).sum()).unwrap_or(1.0)
}

/// Returns the design effect of a sum with this [`overlap`].
pub fn scaled_design_effect(of_everyone: f64, overlap: f64) -> f64 {
    1.0 + (of_everyone - 1.0) * overlap
}

/// This is one person's part in a score, or in the difference between two scores.
#[derive(Clone, Copy, Debug)]
pub struct Contribution {
    pub site: usize,
    pub case: bool,
    pub cluster: usize,
    pub value: f64,
}

/// This says how the people behind a score were tested, and how their sites are averaged.
#[derive(Clone, Copy, Debug)]
pub struct Sampling {
    pub site_weights: SiteWeights,
    pub design_effect: f64,
    /// This is above 1 under repeats and transfer, where a person's value is a mean of several
    /// predictions.
    pub predictions_per_person: f64,
}

#[derive(Clone, Debug)]
pub struct SiteMean {
    pub mean: f64,
    pub variance: f64,
    /// This says how many independent, equally weighted people would carry as much information.
    people: f64,
    sampling: Sampling,
    df: f64,
    site_scores: Vec<f64>,
}

/// This is a site's score, and its numbers of controls and cases.
type SiteScore = (f64, [f64; 2]);

/// Returns the sites that have both classes, each with its numbers of controls and cases.
pub(super) fn by_site(
    people: &[Contribution],
) -> impl Iterator<Item = (&[Contribution], [f64; 2])> {
    let sites = people.chunk_by(|a, b| a.site == b.site).map(|site| {
        (site, [false, true].map(|case| site.iter().filter(|p| p.case == case).count() as f64))
    });
    sites.filter(|(_, sizes)| !sizes.contains(&0.0))
}

/// Returns how much the controls' mean and the cases' mean count in a site's score.
fn class_shares(metric: Metric) -> [f64; 2] {
    match metric {
        Metric::Sensitivity => [0.0, 1.0],
        Metric::Specificity => [1.0, 0.0],
        _ => [0.5; 2],
    }
}

/// Returns the bound of Wilson's interval that lies `z` standard errors from a `share` of `n`.
pub(super) fn wilson(share: f64, n: f64, z: f64) -> f64 {
    let prior = z * z;
    let offset = z * (n * share * (1.0 - share) + prior / 4.0).sqrt();
    ((n * share + prior / 2.0 + offset) / (n + prior)).clamp(0.0, 1.0)
}

/// Returns the variance of an AUC by the formula of Hanley and McNeil (1982).
pub(super) fn auc_variance(auc: f64, cases: f64, controls: f64) -> f64 {
    let (two_cases, two_controls) = (auc / (2.0 - auc), 2.0 * auc * auc / (1.0 + auc));
    let pairs = auc + (cases - 1.0) * two_cases + (controls - 1.0) * two_controls;
    (pairs - (cases + controls - 1.0) * auc * auc).max(0.0) / (cases * controls)
}

impl SiteMean {
    /// Returns the mean over the sites that have both classes. `people` are in order of site.
    pub fn of(people: &[Contribution], metric: Metric, sampling: Sampling) -> Option<Self> {
        let shares = class_shares(metric);
        let mut sites = Vec::new();
        let mut deviations = Vec::with_capacity(people.len());
        for (site, sizes) in by_site(people) {
            let means = [false, true].map(|case| {
                let class = site.iter().filter(|person| person.case == case);
                class.map(|person| person.value).sum::<f64>() / sizes[usize::from(case)]
            });
            sites.push((shares[0] * means[0] + shares[1] * means[1], sizes));
            // Each class carries the whole of AUC, though the mean counts it by half.
            let weight = if metric == Metric::Auc { 2.0 } else { 1.0 }
                * sampling.site_weights.weight(sizes[1], sizes[0]);
            deviations.extend(site.iter().map(|person| {
                let (mean, n) = (means[usize::from(person.case)], sizes[usize::from(person.case)]);
                // One person shows no spread, so they are given a coin toss's.
                let deviation =
                    if n > 1.0 { (person.value - mean) / (n * (n - 1.0)).sqrt() } else { 0.5 };
                (person.cluster, shares[usize::from(person.case)] * weight * deviation)
            }));
        }
        let clusters = sum_by_cluster(deviations);
        let variance = clusters.iter().map(|sum| sum * sum).sum();
        Self::over(&sites, shares, variance, clusters.len() as f64, sampling)
    }

    /// Works like [`Self::of`], from each site's confusion matrix and AUC alone. The variance of
    /// AUC is then that of Hanley and McNeil (1982), and relatives count as strangers.
    pub fn of_counts(
        sites: &[(Confusion, Option<f64>)],
        metric: Metric,
        sampling: Sampling,
    ) -> Option<Self> {
        let (mut scores, mut variance, mut people) = (Vec::new(), 0.0, 0.0);
        for (counts, auc) in sites.iter().filter(|(counts, _)| counts.has_both_classes()) {
            let (m, n) = (counts.cases(), counts.controls());
            let (score, own_variance) = if metric == Metric::Auc {
                let a = (*auc)?;
                (a, auc_variance(a, m, n))
            } else {
                let rates = [(counts.true_negatives / n, n), (counts.true_positives / m, m)];
                let of_rate =
                    |(p, n): (f64, f64)| if n > 1.5 { p * (1.0 - p) / (n - 1.0) } else { 0.25 };
                let parts = || class_shares(metric).into_iter().zip(rates);
                (
                    parts().map(|(share, (p, _))| share * p).sum(),
                    parts().map(|(share, rate)| share * share * of_rate(rate)).sum::<f64>(),
                )
            };
            scores.push((score, [n, m]));
            variance += sampling.site_weights.weight(m, n).powi(2) * own_variance;
            people += m + n;
        }
        Self::over(&scores, class_shares(metric), variance, people, sampling)
    }

    /// `variance` is that of the weighted sum of the sites' scores, had the people been independent.
    fn over(
        sites: &[SiteScore],
        shares: [f64; 2],
        variance: f64,
        clusters: f64,
        sampling: Sampling,
    ) -> Option<Self> {
        let weight = |[controls, cases]: [f64; 2]| sampling.site_weights.weight(cases, controls);
        let total: f64 = sites.iter().map(|&(_, sizes)| weight(sizes)).sum();
        let per_person = |&(_, sizes): &SiteScore| {
            weight(sizes).powi(2) * (shares[0].powi(2) / sizes[0] + shares[1].powi(2) / sizes[1])
        };
        Some(Self {
            mean: weighted_mean(sites.iter().map(|&(score, sizes)| (Some(score), weight(sizes))))?,
            variance: sampling.design_effect * variance / (total * total),
            people: total * total / sites.iter().map(per_person).sum::<f64>(),
            sampling,
            df: (clusters - 2.0 * sites.len() as f64).max(1.0),
            site_scores: sites.iter().map(|&(score, _)| score).collect(),
        })
    }

    /// The design effect takes the error from the training people to be as large as that from the
    /// test people. This puts a measured `variance` in its place, where that is larger.
    pub fn with_training_variance(self, variance: f64) -> Self {
        let of_test_people = self.variance / self.sampling.design_effect;
        Self { variance: self.variance.max(of_test_people + variance), ..self }
    }

    /// Returns the number of coin tosses whose share of heads is as uncertain as `score` (Korn and
    /// Graubard 1998). A variance near 0 is mostly luck, so the number is at most that of the
    /// predictions, and at a perfect score that of the people; both are divided by the design
    /// effect.
    fn effective_size(&self, score: f64) -> f64 {
        let (spread, people) = (score * (1.0 - score), self.people / self.sampling.design_effect);
        match spread > 0.0 {
            true => (spread / self.variance).min(people * self.sampling.predictions_per_person),
            false => people,
        }
    }

    /// Returns how many times the variance behind [`Self::interval`] exceeds that of one
    /// independent prediction for each person.
    pub fn inflation(&self, score: f64) -> f64 {
        self.people / self.effective_size(score)
    }

    /// Returns Wilson's interval around `score` at the effective sample size, which stays inside 0
    /// to 1 and keeps its width at a perfect score.
    pub fn interval(&self, score: f64) -> Interval {
        self.simultaneous_interval(score, 1)
    }

    /// Returns the interval at Šidák's level, with which those of so many `models` all hold
    /// together. It so holds also for the model that was picked for its score.
    pub fn simultaneous_interval(&self, score: f64, models: usize) -> Interval {
        let z = Normal::standard().inverse_cdf((1.0 + 0.95f64.powf(1.0 / models as f64)) / 2.0);
        let [low, high] = [-z, z].map(|z| wilson(score, self.effective_size(score), z));
        Interval { low, high }
    }

    /// Returns the difference between `score` and a half: [`Self::interval`] less a half, and the
    /// two-sided score test that agrees with it.
    pub fn against_chance(&self, score: f64) -> Option<(Interval, Test)> {
        let Interval { low, high } = self.interval(score);
        let test =
            Test::chi_squared(4.0 * self.effective_size(score) * (score - 0.5).powi(2), 1.0)?;
        Some((Interval { low: low - 0.5, high: high - 0.5 }, test))
    }

    /// Returns where the true score of one more such site would lie: `score ± t s √(1 + 2/k)`, for
    /// `k` sites whose scores have the standard deviation `s`. It needs three sites, and is never
    /// narrower than the interval of the mean.
    ///
    /// The sampling error within sites is not taken off `s`. That estimate is too often 0, and the
    /// interval then too narrow.
    pub fn new_site_interval(&self, score: f64) -> Option<Interval> {
        let sites = self.site_scores.len() as f64;
        let spread = variance(&self.site_scores).filter(|_| sites > 2.0)?;
        let further = Interval::student(score, spread * (1.0 + 2.0 / sites), sites - 1.0)?;
        let of_mean = self.interval(score);
        Some(Interval {
            low: further.low.clamp(0.0, of_mean.low),
            high: further.high.clamp(of_mean.high, 1.0),
        })
    }

    /// Returns the interval of a mean of paired differences, and the test that it is 0.
    pub fn difference(&self) -> Option<(Interval, Test)> {
        // Values are proportions, so a smaller variance than this is rounding.
        let variance = Some(self.variance).filter(|&variance| variance > 1e-24)?;
        let Interval { low, high } = Interval::student(self.mean, variance, self.df)?;
        let test = Test::student(self.mean / variance.sqrt(), self.df)?;
        Some((Interval { low: low.max(-1.0), high: high.min(1.0) }, test))
    }
}
