//! Thresholds and scores from out-of-fold values.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::ClassValues;
use crate::learner::platt::Sigmoid;
use crate::metrics::{self, Metric, SiteWeights};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Threshold {
    /// Halfway between the two classes' mean out-of-fold values.
    #[default]
    Midpoint,
    /// The learner's own.
    None,
}

/// What the inner loop maximises: a metric, averaged over sites.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Objective {
    pub metric: Metric,
    pub site_weights: SiteWeights,
}

/// The labels and sites of the subjects on whom one outer split is tuned. Values that are NaN
/// count for nothing.
pub struct Judge {
    pub labels: Vec<bool>,
    /// Twice the site, plus one for a case.
    cells: Vec<usize>,
    sites: usize,
    objective: Objective,
}

impl Judge {
    pub fn new(
        objective: Objective,
        subjects: impl Iterator<Item = usize>,
        labels: &[bool],
        site_of: &[usize],
    ) -> Self {
        let (labels, cells): (Vec<bool>, Vec<usize>) =
            subjects.map(|s| (labels[s], 2 * site_of[s] + usize::from(labels[s]))).unzip();
        let sites = cells.iter().max().map_or(0, |cell| cell / 2 + 1);
        let mut judge = Self { labels, cells, sites, objective };
        // Only where no site has both classes is there nothing better than pooling them.
        if judge.counts(|_| true).iter().all(|counts| counts.contains(&0)) {
            judge.cells.iter_mut().for_each(|cell| *cell %= 2);
        }
        judge
    }

    /// 0 without both classes.
    pub fn midpoint(&self, values: &[f64]) -> f64 {
        let (mut sum, mut case_sum, mut count, mut cases) = (0.0, 0.0, 0, 0);
        for (&value, &case) in values.iter().zip(&self.labels).filter(|(value, _)| !value.is_nan())
        {
            sum += value;
            case_sum += value * f64::from(case);
            count += 1;
            cases += u32::from(case);
        }
        if cases == 0 || cases == count {
            return 0.0;
        }
        (case_sum / f64::from(cases) + (sum - case_sum) / f64::from(count - cases)) / 2.0
    }

    /// The mean over the sites that have both classes, as in the headline, so that tuning gains
    /// nothing from telling sites apart.
    pub fn score(&self, values: &[f64], threshold: f64) -> Option<f64> {
        match self.objective.metric {
            Metric::BalancedAccuracy => {
                let mut tallies = vec![(0u32, 0u32); 2 * self.sites];
                for (&value, &cell) in values.iter().zip(&self.cells) {
                    let (above, all) = &mut tallies[cell];
                    *above += u32::from(value > threshold);
                    *all += u32::from(!value.is_nan());
                }
                let rate =
                    |(above, all): (u32, u32)| (all > 0).then(|| f64::from(above) / f64::from(all));
                metrics::weighted_mean(tallies.chunks(2).map(|site| {
                    let rates = rate(site[0]).zip(rate(site[1]));
                    let accuracy = rates.map(|(controls, cases)| (1.0 - controls + cases) / 2.0);
                    (accuracy, self.weight([site[0].1, site[1].1]))
                }))
            }
            Metric::Auc => {
                let mut sites = vec![Vec::new(); self.sites];
                for (&value, &cell) in
                    values.iter().zip(&self.cells).filter(|(value, _)| !value.is_nan())
                {
                    sites[cell / 2].push((cell % 2 == 1, value));
                }
                let counts = self.counts(|place| !values[place].is_nan());
                let weights = counts.into_iter().map(|site| self.weight(site));
                metrics::weighted_mean(sites.into_iter().map(metrics::auc).zip(weights))
            }
        }
    }

    /// What classifying each subject rightly adds to the balanced accuracy, up to a factor.
    pub fn worth(&self, counted: &[bool]) -> Vec<f64> {
        let counts = self.counts(|place| counted[place]);
        let worth = |(&cell, &counted): (&usize, &bool)| {
            let site = counts[cell / 2];
            if counted { self.weight(site) / f64::from(site[cell % 2]) } else { 0.0 }
        };
        self.cells.iter().zip(counted).map(worth).collect()
    }

    pub fn sigmoid(&self, values: &[f64]) -> Sigmoid {
        let known = values.iter().zip(&self.labels).filter(|(value, _)| !value.is_nan());
        let (values, labels): (Vec<f64>, Vec<bool>) =
            known.map(|(&value, &label)| (value, label)).unzip();
        Sigmoid::fit(&values, &labels)
    }

    /// `None` unless some site has values of both classes.
    pub fn classes(&self, values: &[f64]) -> Option<ClassValues> {
        let known = || values.iter().zip(&self.cells).filter(|(value, _)| !value.is_nan());
        let counts = self.counts(|place| !values[place].is_nan());
        let sizes: Vec<f64> = counts.iter().flatten().map(|&count| count.into()).collect();
        let mut means = vec![0.0; sizes.len()];
        known().for_each(|(value, &cell)| means[cell] += value / sizes[cell]);
        let differences = means.chunks(2).zip(sizes.chunks(2)).map(|(means, sizes)| {
            (Some(means[1] - means[0]), SiteWeights::Size.weight(sizes[1], sizes[0]))
        });
        let separation = metrics::weighted_mean(differences)?.max(0.0);
        let squares: f64 = known().map(|(value, &cell)| (value - means[cell]).powi(2)).sum();
        let freedom: f64 = sizes.iter().map(|size| (size - 1.0).max(0.0)).sum();
        Some(ClassValues {
            midpoint: self.midpoint(values),
            separation,
            variance: squares / freedom.max(1.0),
            case_share: metrics::mean(known().map(|(_, cell)| Some((cell % 2) as f64)))?,
        })
    }

    fn weight(&self, [controls, cases]: [u32; 2]) -> f64 {
        self.objective.site_weights.weight(cases.into(), controls.into())
    }

    /// Controls and cases by site.
    fn counts(&self, counted: impl Fn(usize) -> bool) -> Vec<[u32; 2]> {
        let mut counts = vec![[0; 2]; self.sites];
        for (place, cell) in self.cells.iter().enumerate() {
            counts[cell / 2][cell % 2] += u32::from(counted(place));
        }
        counts
    }
}
