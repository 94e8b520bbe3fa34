//! This module turns decision values into probabilities (Platt 1999), by the Newton method of Lin,
//! Lin and Weng (2007).

use serde::{Deserialize, Serialize};

use super::setting::class_sizes;

/// This is `P(case) = 1 / (1 + exp(-(slope · decision + offset)))`, with a slope of at least 0.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sigmoid {
    pub slope: f64,
    pub offset: f64,
}

/// No probability is nearer than this to 0 or 1, as in libsvm.
const LEAST_PROBABILITY: f64 = 1e-7;

impl Sigmoid {
    /// Minimises the cross-entropy against Platt's softened labels, on out-of-fold decision values.
    /// Where they run against the labels, the best slope is 0: everyone gets the share of cases.
    pub fn fit(decisions: &[f64], labels: &[bool]) -> Self {
        if labels.is_empty() {
            return Self { slope: 0.0, offset: 0.0 };
        }
        let count = labels.len() as f64;
        let [controls, cases] = class_sizes(labels).map(|size| size as f64);
        let targets = [1.0 / (controls + 2.0), (cases + 1.0) / (cases + 2.0)];
        let share = (controls * targets[0] + cases * targets[1]) / count;
        let flat = Self { slope: 0.0, offset: (share / (1.0 - share)).ln() };

        // Standardised, so that the tolerances hold whatever the scale of the decision values.
        let mean = decisions.iter().sum::<f64>() / count;
        let spread = (decisions.iter().map(|d| (d - mean).powi(2)).sum::<f64>() / count).sqrt();
        if !(spread > 1e-13 * mean.abs() && spread.is_finite()) {
            return flat;
        }
        let points: Vec<[f64; 2]> = (decisions.iter().zip(labels))
            .map(|(decision, &case)| [(decision - mean) / spread, targets[usize::from(case)]])
            .collect();
        if points.iter().map(|[x, target]| x * (target - share)).sum::<f64>() <= 0.0 {
            return flat;
        }
        let found = flat.minimise(&points);
        let slope = found.slope.max(0.0) / spread;
        Self { slope, offset: found.offset - slope * mean }
    }

    pub fn probability(&self, decision: f64) -> f64 {
        logistic(self.slope * decision + self.offset)
            .clamp(LEAST_PROBABILITY, 1.0 - LEAST_PROBABILITY)
    }

    fn minimise(mut self, points: &[[f64; 2]]) -> Self {
        let reach = points.iter().fold(0.0, |most: f64, [x, _]| most.max(x.abs()));
        for _ in 0..100 {
            let ([slope, offset], descent) = self.newton_step(points);
            let along = |share: f64| Self {
                slope: self.slope + share * slope,
                offset: self.offset + share * offset,
            };
            // Curvature changes by at most e^t along a step that moves no logit by more than t,
            // so a step with t ≤ 1 is sure to descend.
            let movement = slope.abs() * reach + offset.abs();
            let mut share = 1.0;
            if movement > 1.0 {
                let loss = self.loss(points);
                while share * movement > 1.0
                    && along(share).loss(points) > loss - 1e-4 * share * descent
                {
                    share /= 2.0;
                }
            }
            self = along(share);
            if movement < 1e-4 {
                break;
            }
        }
        self
    }

    /// Returns the step in slope and offset, and the rate at which the loss falls along it.
    fn newton_step(&self, points: &[[f64; 2]]) -> ([f64; 2], f64) {
        let (mut by_slope, mut by_offset) = (0.0, 0.0);
        let (mut slopes, mut mixed, mut offsets) = (1e-12, 0.0, 1e-12);
        for &[x, target] in points {
            let probability = logistic(self.slope * x + self.offset);
            let weight = probability * (1.0 - probability);
            by_slope += x * (target - probability);
            by_offset += target - probability;
            slopes += x * x * weight;
            mixed += x * weight;
            offsets += weight;
        }
        let determinant = slopes * offsets - mixed * mixed;
        let slope = (offsets * by_slope - mixed * by_offset) / determinant;
        let offset = (slopes * by_offset - mixed * by_slope) / determinant;
        ([slope, offset], slope * by_slope + offset * by_offset)
    }

    fn loss(&self, points: &[[f64; 2]]) -> f64 {
        let loss = |&[x, target]: &[f64; 2]| {
            let logit = self.slope * x + self.offset;
            softplus(logit) - target * logit
        };
        points.iter().map(loss).sum()
    }
}

pub(super) fn logistic(logit: f64) -> f64 {
    1.0 / (1.0 + (-logit).exp())
}

/// Returns `ln(1 + eˣ)`.
pub(super) fn softplus(x: f64) -> f64 {
    x.max(0.0) + (-x.abs()).exp().ln_1p()
}

#[cfg(test)]
mod tests {
    use ndarray::s;

    use super::*;
    use crate::learner::tests::{distance, noise, reference};

    #[test]
    fn probabilities_match_scikit_learn_at_any_scale() {
        let reference = reference();
        for (case, scale) in itertools::iproduct!(&reference.platt, [1.0, 1e-9, 1e6]) {
            let cohort = &reference.cohorts[&case.cohort];
            let decisions = &cohort.features().column(case.column) * scale;
            let (train, new) = (cohort.labels.len(), decisions.slice(s![cohort.labels.len()..]));
            let sigmoid = Sigmoid::fit(&decisions.to_vec()[..train], &cohort.labels);
            let found = new.mapv(|decision| sigmoid.probability(decision));
            assert!(distance(&found, &case.probabilities) < 1e-5, "{found} for {}", case.cohort);
        }
    }

    #[test]
    fn probabilities_never_fall_on_noise() {
        let labels: Vec<bool> = (0..20).map(|i| i < 7).collect();
        let fits = noise(100, 20, 1);
        let fits: Vec<_> = fits.outer_iter().map(|d| Sigmoid::fit(&d.to_vec(), &labels)).collect();
        assert!(fits.iter().all(|fit| fit.probability(-1.0) <= fit.probability(1.0)));
        assert!(fits.iter().any(|fit| fit.slope == 0.0) && fits.iter().any(|fit| fit.slope > 0.0));
    }

    #[test]
    fn separated_constant_and_one_class_values_give_softened_shares() {
        let labels = [false, false, true, true];
        let separated = Sigmoid::fit(&[-1.0, -1.0, 1.0, 1.0], &labels);
        assert!((separated.probability(1.0) - 0.75).abs() < 1e-8);
        assert_eq!(Sigmoid::fit(&[0.3; 4], &labels).probability(9.0), 0.5);
        assert!((Sigmoid::fit(&[1.0, 2.0], &[true; 2]).probability(0.0) - 0.75).abs() < 1e-8);
    }
}
