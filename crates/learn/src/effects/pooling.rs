//! Random-effects meta-analysis of the sites' estimates.
//!
//! The variance τ² between sites is estimated by restricted maximum likelihood (Viechtbauer 2005),
//! and the interval is Wald's, as in ENIGMA's papers. I² follows from Cochran's Q (Higgins and
//! Thompson 2002).

use statrs::function::erf::erfc;

use super::estimate::normal_interval;
use crate::stats::Interval;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pooled {
    pub mean: f64,
    /// The standard error of the mean.
    pub error: f64,
    /// The share of the estimates' variance that lies between sites. One site has none.
    pub i2: Option<f64>,
}

impl Pooled {
    /// Pools pairs of an estimate and its standard error. It is `None` if there are none.
    pub fn of(estimates: &[(f64, f64)]) -> Option<Self> {
        if let [] | [_] = estimates {
            return estimates.first().map(|&(mean, error)| Self { mean, error, i2: None });
        }
        let (fixed, _) = weighted_mean(estimates, 0.0);
        let q: f64 = estimates.iter().map(|(value, error)| ((value - fixed) / error).powi(2)).sum();
        let (mean, weight) = weighted_mean(estimates, between_site_variance(estimates));
        let i2 = (1.0 - (estimates.len() - 1) as f64 / q).max(0.0);
        Some(Self { mean, error: weight.sqrt().recip(), i2: Some(i2) })
    }

    pub fn interval(&self) -> Interval {
        normal_interval(self.mean, self.error)
    }

    /// The p-value is two-sided.
    pub fn p_value(&self) -> f64 {
        erfc((self.mean / self.error).abs() / std::f64::consts::SQRT_2)
    }
}

/// The mean, and the sum of the weights, at a variance between sites.
fn weighted_mean(estimates: &[(f64, f64)], between: f64) -> (f64, f64) {
    let (sum, total) = estimates.iter().fold((0.0, 0.0), |(sum, total), (value, error)| {
        let weight = (error * error + between).recip();
        (sum + weight * value, total + weight)
    });
    (sum / total, total)
}

/// Fisher scoring from 0. The steps stay between points where the likelihood rises and falls, since
/// they can otherwise swing for ever.
fn between_site_variance(estimates: &[(f64, f64)]) -> f64 {
    const MOST_STEPS: usize = 200;
    let (mut between, mut rising, mut falling) = (0.0, 0.0, f64::INFINITY);
    let mut last_step = f64::INFINITY;
    for _ in 0..MOST_STEPS {
        let (mean, total) = weighted_mean(estimates, between);
        let (mut spread, mut squares, mut cubes) = (0.0, 0.0, 0.0);
        for (value, error) in estimates {
            let weight = (error * error + between).recip();
            spread += (weight * (value - mean)).powi(2);
            squares += weight * weight;
            cubes += weight * weight * weight;
        }
        let slope = spread - total + squares / total;
        *(if slope > 0.0 { &mut rising } else { &mut falling }) = between;
        let step = slope / (squares - 2.0 * cubes / total + (squares / total).powi(2));
        let is_safe =
            (rising..=falling).contains(&(between + step)) && step.abs() < last_step / 2.0;
        let next = if is_safe || falling.is_infinite() {
            between + step
        } else {
            rising.midpoint(falling)
        };
        (last_step, between) = ((next - between).abs(), next);
        if last_step * total < 1e-8 {
            break;
        }
    }
    between
}
