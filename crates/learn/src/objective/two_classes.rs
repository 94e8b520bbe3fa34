//! This module holds the objective of cases against controls: its threshold, its scores and its
//! probabilities.

use pulp::Simd;
use serde::{Deserialize, Serialize};

use super::{CalibrationParts, ClassValues, Objective, Threshold};
use crate::learner::platt::Sigmoid;
use crate::learner::setting::sign;
use crate::metrics::{self, Metric, SiteWeights};
use crate::simd::with_simd;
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
    /// Each is +1 for a case and −1 for a control.
    signs: Vec<f64>,
    /// A subject's cell is twice the site, plus one for a case.
    cells: Vec<usize>,
    sites: usize,
    objective: Objective,
}

/// Returns the sum and the number of the values that are not NaN, and then the same among the cases.
#[inline(always)]
fn sum_known<S: Simd>(simd: S, values: &[f64], signs: &[f64]) -> [f64; 4] {
    let signs = &signs[..values.len()];
    let ((values, last_values), (signs, last_signs)) =
        (S::as_simd_f64s(values), S::as_simd_f64s(signs));
    let (zero, one) = (simd.splat_f64s(0.0), simd.splat_f64s(1.0));
    let mut sums = [zero; 4];
    for (&value, &sign) in values.iter().zip(signs) {
        let is_known = simd.equal_f64s(value, value);
        let is_case = simd.equal_f64s(sign, one);
        for (k, term) in [value, one].into_iter().enumerate() {
            let known = simd.select_f64s(is_known, term, zero);
            sums[k] = simd.add_f64s(sums[k], known);
            sums[k + 2] = simd.add_f64s(sums[k + 2], simd.select_f64s(is_case, known, zero));
        }
    }
    let mut totals = [0.0; 4];
    for k in 0..4 {
        totals[k] = simd.reduce_sum_f64s(sums[k]);
    }
    for (&value, &sign) in last_values.iter().zip(last_signs).filter(|(value, _)| !value.is_nan()) {
        for (k, term) in [value, 1.0].into_iter().enumerate() {
            totals[k] += term;
            totals[k + 2] += if sign == 1.0 { term } else { 0.0 };
        }
    }
    totals
}

impl TwoClassScorer {
    pub fn new(
        objective: Objective,
        subjects: impl Iterator<Item = usize>,
        labels: &[Label],
        site_of: &[usize],
    ) -> Self {
        let cell = |subject: usize| 2 * site_of[subject] + usize::from(labels[subject].is_case());
        let mut cells: Vec<usize> = subjects.map(cell).collect();
        let (mut cases, mut signs, mut sites) =
            (vec![false; cells.len()], vec![0.0; cells.len()], 0);
        with_simd!(|_simd| {
            let mut most = 0;
            for (case, own, &cell) in itertools::izip!(&mut cases, &mut signs, &cells) {
                (*case, *own, most) = (cell % 2 == 1, sign(cell % 2 == 1), most.max(cell / 2 + 1));
            }
            sites = most;
        });
        let mut is_filled = vec![false; 2 * sites];
        let completes_site = |&cell: &usize| {
            is_filled[cell] = true;
            is_filled[cell ^ 1]
        };
        // Only where no site has both classes is there nothing better than pooling them.
        if !cells.iter().any(completes_site) {
            cells.iter_mut().for_each(|cell| *cell %= 2);
        }
        Self { cases, signs, cells, sites, objective }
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
        let [sum, count, case_sum, cases] = with_simd!(|simd| sum_known(simd, values, &self.signs));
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
