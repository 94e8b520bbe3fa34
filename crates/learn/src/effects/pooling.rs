//! Random-effects meta-analysis of the sites' estimates.
//!
//! The variance τ² between sites is estimated by restricted maximum likelihood (Viechtbauer 2005).
//! I² follows from Cochran's Q (Higgins and Thompson 2002).
//!
//! Wald's interval takes τ² as known, and is too narrow with few sites. That of Knapp and Hartung
//! (2003) is not, but shrinks to nothing where the sites agree by chance, as they do in some of many
//! features. The interval is therefore the wider of the two.

use statrs::function::erf::erfc;

use super::estimate::{normal_interval, student_quantile};
use crate::stats::Interval;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pooled {
    pub mean: f64,
    /// The standard error of the mean, with τ² taken as known.
    pub error: f64,
    /// The standard error from the scatter of the sites, and its degrees of freedom.
    scatter: Option<(f64, usize)>,
    /// The share of the estimates' variance that lies between sites. One site has none.
    pub i2: Option<f64>,
}

impl Pooled {
    /// Pools pairs of an estimate and its standard error. It is `None` if there are none.
    pub fn of(estimates: &[(f64, f64)]) -> Option<Self> {
        if let [] | [_] = estimates {
            return estimates.first().map(|&(mean, error)| Self {
                mean,
                error,
                scatter: None,
                i2: None,
            });
        }
        let (df, between) = (estimates.len() - 1, between_site_variance(estimates));
        let squares = |between: f64| -> f64 {
            let (mean, _) = weighted_mean(estimates, between);
            let square =
                |(value, error): &(f64, f64)| (value - mean).powi(2) / (error * error + between);
            estimates.iter().map(square).sum()
        };
        let (mean, weight) = weighted_mean(estimates, between);
        Some(Self {
            mean,
            error: weight.sqrt().recip(),
            scatter: Some(((squares(between) / df as f64 / weight).sqrt(), df)),
            i2: Some((1.0 - df as f64 / squares(0.0)).max(0.0)),
        })
    }

    /// The 95 % interval of the mean effect at sites like these.
    pub fn interval(&self) -> Interval {
        let wald = normal_interval(self.mean, self.error);
        let half = self.scatter.map_or(0.0, |(error, df)| error * student_quantile(df));
        Interval { low: wald.low.min(self.mean - half), high: wald.high.max(self.mean + half) }
    }

    /// Wald's two-sided p-value, as in ENIGMA's papers.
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
