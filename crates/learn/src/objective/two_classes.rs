//! This module holds the objective of cases against controls: its threshold, its scores and its
//! probabilities.

use serde::{Deserialize, Serialize};

use super::{CalibrationParts, ClassValues, Objective, Threshold};
use crate::learner::platt::Sigmoid;
use crate::metrics::{self, Metric, SiteWeights};
use crate::target::Label;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TwoClassCalibration {
    pub threshold: f64,
    /// This turns a decision value, which has the threshold taken off, into a probability.
    pub sigmoid: Option<Sigmoid>,
    /// A model without an inner loop lacks these, and so does a model file of format 1.
    pub classes: Option<ClassValues>,
}

impl TwoClassCalibration {
    pub(super) fn probability(&self, decision: f64, case_share: Option<f64>) -> Option<f64> {
        let sigmoid = self.sigmoid?;
        let prior = self.classes.zip(case_share);
        let prior = prior.map_or(0.0, |(classes, share)| classes.log_odds_ratio(share));
        Some(Sigmoid { offset: sigmoid.offset + prior, ..sigmoid }.probability(decision))
    }
}

/// These are the labels and sites of the subjects on whom one outer split is tuned. Values that are
/// NaN count for nothing.
pub(crate) struct TwoClassScorer {
    pub cases: Vec<bool>,
    /// A subject's cell is twice the site, plus one for a case.
    cells: Vec<usize>,
    sites: usize,
    objective: Objective,
}

/// Returns the sum and the number of the values that are not NaN, among the subjects whose class
/// `counts`. It keeps eight partial sums, so that the loop is vectorised.
#[inline(always)]
fn sum_known(values: &[f64], cases: &[bool], counts: impl Fn(bool) -> bool) -> (f64, f64) {
    let (mut sums, mut numbers) = ([0.0; 8], [0.0; 8]);
    orchestrator_simd::vectorised(
        #[inline(always)]
        || {
            let mut add = |values: &[f64], cases: &[bool]| {
                for (lane, (&value, &case)) in values.iter().zip(cases).enumerate() {
                    let is_counted = counts(case) & !value.is_nan();
                    sums[lane] += if is_counted { value } else { 0.0 };
                    numbers[lane] += if is_counted { 1.0 } else { 0.0 };
                }
            };
            let whole = values.len().min(cases.len()) / 8 * 8;
            for first in (0..whole).step_by(8) {
                add(&values[first..first + 8], &cases[first..first + 8]);
            }
            add(&values[whole..], &cases[whole..]);
        },
    );
    (sums.iter().sum(), numbers.iter().sum())
}

impl TwoClassScorer {
    pub fn new(
        objective: Objective,
        subjects: impl Iterator<Item = usize>,
        labels: &[Label],
        site_of: &[usize],
    ) -> Self {
        let of_subject = |subject: usize| {
            let case = labels[subject].is_case();
            (case, 2 * site_of[subject] + usize::from(case))
        };
        let (cases, cells): (Vec<bool>, Vec<usize>) = subjects.map(of_subject).unzip();
        let sites = cells.iter().max().map_or(0, |cell| cell / 2 + 1);
        let mut scorer = Self { cases, cells, sites, objective };
        // Only where no site has both classes is there nothing better than pooling them.
        if scorer.counts(|_| true).iter().all(|counts| counts.contains(&0)) {
            scorer.cells.iter_mut().for_each(|cell| *cell %= 2);
        }
        scorer
    }

    pub fn threshold(&self, values: &[f64], rule: Threshold) -> f64 {
        match rule {
            Threshold::Midpoint => self.midpoint(values),
            Threshold::None => 0.0,
        }
    }

    pub fn calibrate(
        &self,
        values: &mut [f64],
        rule: Threshold,
        parts: CalibrationParts,
    ) -> TwoClassCalibration {
        let threshold = self.threshold(values, rule);
        values.iter_mut().for_each(|value| *value -= threshold);
        TwoClassCalibration {
            threshold,
            sigmoid: parts.probabilities.then(|| self.sigmoid(values)),
            classes: parts.centring.then(|| self.classes(values)).flatten(),
        }
    }

    /// Returns the value halfway between the two classes' means, or 0 if one class is missing.
    pub fn midpoint(&self, values: &[f64]) -> f64 {
        let (sum, count) = sum_known(values, &self.cases, |_| true);
        let (case_sum, cases) = sum_known(values, &self.cases, |case| case);
        if cases == 0.0 || cases == count {
            return 0.0;
        }
        (case_sum / cases + (sum - case_sum) / (count - cases)) / 2.0
    }

    /// Returns the mean score over the sites that have both classes.
    pub fn merit(&self, values: &[f64], threshold: f64) -> Option<f64> {
        match self.objective.metric {
            metric @ (Metric::BalancedAccuracy | Metric::Sensitivity | Metric::Specificity) => {
                // Each cell's two counts share a word, which halves the stores of the hottest loop.
                let mut tallies = vec![0_u64; 2 * self.sites];
                for (&value, &cell) in values.iter().zip(&self.cells) {
                    tallies[cell] +=
                        u64::from(value > threshold) << 32 | u64::from(!value.is_nan());
                }
                let counts = |tally: u64| ((tally >> 32) as u32, tally as u32);
                let rate =
                    |(above, all): (u32, u32)| (all > 0).then(|| f64::from(above) / f64::from(all));
                metrics::weighted_mean(tallies.chunks(2).map(|site| {
                    let site = [site[0], site[1]].map(counts);
                    let rates = rate(site[0]).zip(rate(site[1]));
                    let score = rates.map(|(controls, cases)| match metric {
                        Metric::Sensitivity => cases,
                        Metric::Specificity => 1.0 - controls,
                        _ => (1.0 - controls + cases) / 2.0,
                    });
                    (score, self.weight([site[0].1, site[1].1]))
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
            Metric::Mae | Metric::Rmse | Metric::R | Metric::R2 => None,
        }
    }

    /// Returns what classifying each subject rightly adds to the balanced accuracy, up to a factor.
    pub fn worth(&self, counted: &[bool]) -> Vec<f64> {
        let counts = self.counts(|place| counted[place]);
        let worth = |(&cell, &counted): (&usize, &bool)| {
            let site = counts[cell / 2];
            if counted { self.weight(site) / f64::from(site[cell % 2]) } else { 0.0 }
        };
        self.cells.iter().zip(counted).map(worth).collect()
    }

    pub fn sigmoid(&self, values: &[f64]) -> Sigmoid {
        let known = values.iter().zip(&self.cases).filter(|(value, _)| !value.is_nan());
        let (values, labels): (Vec<f64>, Vec<bool>) =
            known.map(|(&value, &label)| (value, label)).unzip();
        Sigmoid::fit(&values, &labels)
    }

    /// Returns `None` unless some site has values of both classes.
    fn classes(&self, values: &[f64]) -> Option<ClassValues> {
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

    /// Returns controls and cases by site.
    fn counts(&self, counted: impl Fn(usize) -> bool) -> Vec<[u32; 2]> {
        let mut counts = vec![[0; 2]; self.sites];
        for (place, cell) in self.cells.iter().enumerate() {
            counts[cell / 2][cell % 2] += u32::from(counted(place));
        }
        counts
    }
}
