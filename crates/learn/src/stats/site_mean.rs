//! The sampling error of a score that is a mean over sites, and of a difference between two.
//!
//! Balanced accuracy and AUC are both means of one value per person: the share of their predictions
//! that were right, or their placement. So the variance is a sum of squared, weighted deviations
//! from the mean of each class at each site; for AUC at one site that is DeLong's. Deviations are
//! summed within a cluster (a person's scans, a family) before they are squared.

use super::classification::Counts;
use super::describe::{mean, variance};
use super::{Interval, Test, Z_95};
use crate::metrics::Metric;

/// How many times cross-validation multiplies the variance of independent test subjects.
///
/// When each of two people helps to train the model that tests the other, their likeness moves both
/// results. With many features such pairs make up nearly all of the noise, and each counts twice.
pub const CROSS_VALIDATION_DESIGN_EFFECT: f64 = 2.0;

/// One person's part in a score, or in the difference between two scores.
#[derive(Clone, Copy, Debug)]
pub struct Contribution {
    pub site: usize,
    pub case: bool,
    pub cluster: usize,
    pub value: f64,
}

#[derive(Clone, Debug)]
pub struct SiteMean {
    pub mean: f64,
    pub variance: f64,
    /// How many equally weighted people would carry as much information.
    effective_people: f64,
    df: f64,
    site_scores: Vec<f64>,
}

impl SiteMean {
    /// Over the sites that have both classes. `people` are in order of site.
    pub fn of(people: &[Contribution], metric: Metric, design_effect: f64) -> Option<Self> {
        // Each class carries half of balanced accuracy, but the whole of AUC.
        let class_weight = if metric == Metric::Auc { 1.0 } else { 0.5 };
        let mut site_scores = Vec::new();
        let mut deviations = Vec::with_capacity(people.len());
        let mut reciprocals = 0.0;
        for site in people.chunk_by(|a, b| a.site == b.site) {
            let mut classes = [(0.0, 0.0); 2];
            for person in site {
                let (sum, n) = &mut classes[usize::from(person.case)];
                *sum += person.value;
                *n += 1.0;
            }
            if classes.iter().any(|&(_, n)| n == 0.0) {
                continue;
            }
            site_scores.push(classes.iter().map(|(sum, n)| sum / n / 2.0).sum());
            reciprocals += classes.iter().map(|(_, n)| 0.25 / n).sum::<f64>();
            deviations.extend(site.iter().map(|person| {
                let (sum, n): (f64, f64) = classes[usize::from(person.case)];
                // One person shows no spread, so they are given a coin toss's.
                let deviation =
                    if n > 1.0 { (person.value - sum / n) / (n * (n - 1.0)).sqrt() } else { 0.5 };
                (person.cluster, class_weight * deviation)
            }));
        }
        deviations.sort_by_key(|&(cluster, _)| cluster);
        let clusters: Vec<f64> = deviations
            .chunk_by(|a, b| a.0 == b.0)
            .map(|cluster| cluster.iter().map(|(_, deviation)| deviation).sum::<f64>().powi(2))
            .collect();
        Self::over(
            site_scores,
            clusters.iter().sum(),
            reciprocals,
            clusters.len() as f64,
            design_effect,
        )
    }

    /// From each site's confusion matrix and AUC alone. The variance of AUC is then that of Hanley
    /// and McNeil (1982), and relatives count as strangers.
    pub fn of_counts(
        sites: &[(Counts, Option<f64>)],
        metric: Metric,
        design_effect: f64,
    ) -> Option<Self> {
        let (mut site_scores, mut variance, mut reciprocals, mut people) =
            (Vec::new(), 0.0, 0.0, 0.0);
        for (counts, auc) in sites.iter().filter(|(counts, _)| counts.has_both_classes()) {
            let (m, n) = (counts.cases(), counts.controls());
            if metric == Metric::Auc {
                let a = (*auc)?;
                let (two_cases, two_controls) = (a / (2.0 - a), 2.0 * a * a / (1.0 + a));
                let pairs = a + (m - 1.0) * two_cases + (n - 1.0) * two_controls;
                variance += (pairs - (m + n - 1.0) * a * a).max(0.0) / (m * n);
                site_scores.push(a);
            } else {
                let rates = [(counts.true_positives / m, m), (counts.true_negatives / n, n)];
                let of_rate =
                    |(p, n): (f64, f64)| if n > 1.5 { p * (1.0 - p) / (n - 1.0) } else { 0.25 };
                variance += rates.map(of_rate).iter().sum::<f64>() / 4.0;
                site_scores.push((rates[0].0 + rates[1].0) / 2.0);
            }
            reciprocals += 0.25 / m + 0.25 / n;
            people += m + n;
        }
        Self::over(site_scores, variance, reciprocals, people, design_effect)
    }

    /// From sums over the sites: of their variances, of `1 / 4n` for each class, and of clusters.
    fn over(
        site_scores: Vec<f64>,
        variance: f64,
        reciprocals: f64,
        clusters: f64,
        design_effect: f64,
    ) -> Option<Self> {
        let sites = site_scores.len() as f64;
        Some(Self {
            mean: mean(&site_scores)?,
            variance: design_effect * variance / (sites * sites),
            effective_people: sites * sites / reciprocals / design_effect,
            df: (clusters - 2.0 * sites).max(1.0),
            site_scores,
        })
    }

    /// Wilson's interval around `score` at the effective sample size (Korn and Graubard 1998),
    /// which stays inside 0 to 1 and keeps its width at a perfect score.
    pub fn interval(&self, score: f64) -> Interval {
        let spread = score * (1.0 - score);
        let n = match spread > 0.0 {
            true => (spread / self.variance).min(self.effective_people),
            false => self.effective_people,
        };
        let prior = Z_95 * Z_95;
        let half = Z_95 * (n * spread + prior / 4.0).sqrt();
        let bound =
            |offset: f64| ((n * score + prior / 2.0 + offset) / (n + prior)).clamp(0.0, 1.0);
        Interval { low: bound(-half), high: bound(half) }
    }

    /// Where the true score of one more such site would lie: the mean's variance plus what the
    /// sites differ by beyond chance (Higgins, Thompson and Spiegelhalter 2009). Needs three sites.
    pub fn new_site_interval(&self, score: f64, design_effect: f64) -> Option<Interval> {
        let sites = self.site_scores.len() as f64;
        let observed = variance(&self.site_scores).filter(|_| sites > 2.0)?;
        let between = (observed - self.variance * sites / design_effect).max(0.0);
        let of_mean = self.variance + between / sites;
        let Interval { low, high } = Interval::student(score, between + of_mean, sites - 1.0)?;
        Some(Interval { low: low.max(0.0), high: high.min(1.0) })
    }

    /// For a mean of paired differences: its interval, and the test that it is 0.
    pub fn difference(&self) -> Option<(Interval, Test)> {
        // Values are proportions, so a smaller variance than this is rounding.
        let variance = Some(self.variance).filter(|&variance| variance > 1e-24)?;
        let Interval { low, high } = Interval::student(self.mean, variance, self.df)?;
        let test = Test::student(self.mean / variance.sqrt(), self.df)?;
        Some((Interval { low: low.max(-1.0), high: high.min(1.0) }, test))
    }
}
