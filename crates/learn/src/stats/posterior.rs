//! This module implements the posterior of balanced accuracy (Brodersen et al. 2010): the mean of
//! two independent `Beta(right + 1, wrong + 1)` variables, one for each class.
//!
//! Several sites enter as their mean rate at its effective sample size, `(Σ w)² / Σ (w²/n)` for site
//! weights `w`, divided by the design effect. A prior for each site would pull its smaller class
//! harder, and so reward naming the site's larger class.
//!
//! The densities are convolved on a grid that is fine beside the spread of their sum. Every term is
//! positive, so far tails keep their relative precision.

use super::Interval;
use crate::metrics::{Confusion, SiteWeights, weighted_mean};

/// The grid has so many points for each root-mean-square standard deviation.
const RESOLUTION: f64 = 12.0;
/// Masses below this are dropped from the ends of a grid.
const NEGLIGIBLE: f64 = 1e-34;
/// This is the smallest tail that is resolved, and so the smallest that is reported.
const SMALLEST_TAIL: f64 = 1e-30;

#[derive(Clone, Copy, Debug)]
pub struct Posterior {
    pub mean: f64,
    /// The interval has equal tails.
    pub interval: Interval,
    /// This is the probability that balanced accuracy is at most a half.
    pub at_most_chance: f64,
}

/// Returns the posterior of the mean over those of `sites` that have both classes. `design_effect`
/// is how many times its variance exceeds that of independent predictions.
pub fn posterior(
    sites: &[Confusion],
    weights: SiteWeights,
    design_effect: f64,
) -> Option<Posterior> {
    let sites = sites.iter().filter(|site| site.has_both_classes());
    let sites: Vec<_> =
        sites.map(|site| (site, weights.weight(site.cases(), site.controls()))).collect();
    let beta = |class: fn(&Confusion) -> (f64, f64)| {
        let rates =
            sites.iter().map(|&(site, weight)| (Some(class(site).0 / class(site).1), weight));
        let rate = weighted_mean(rates)?;
        let total: f64 = sites.iter().map(|(_, weight)| weight).sum();
        let squares: f64 = sites.iter().map(|(site, weight)| weight * weight / class(site).1).sum();
        let n = total * total / squares / design_effect;
        Some((n * rate + 1.0, n * (1.0 - rate) + 1.0))
    };
    let betas = [
        beta(|site| (site.true_positives, site.cases()))?,
        beta(|site| (site.true_negatives, site.controls()))?,
    ];
    let mean_of =
        |term: fn(f64, f64) -> f64| betas.iter().map(|&(a, b)| term(a, b) / 2.0).sum::<f64>();
    let spread = mean_of(|a, b| a * b / ((a + b).powi(2) * (a + b + 1.0))).sqrt();
    let cells = (RESOLUTION / spread).ceil();
    let [cases, controls] = betas.map(|(a, b)| Masses::beta(a, b, cells));
    let sum = cases.plus(controls);

    // Each variable's cell `i` is centred on `(i + ½) / cells`.
    let lowest_edge = sum.first as f64 + 0.5;
    let quantile = |share| (lowest_edge + sum.cells_holding(share)) / (2.0 * cells);
    Some(Posterior {
        mean: mean_of(|a, b| a / (a + b)),
        interval: Interval { low: quantile(0.025), high: quantile(0.975) },
        at_most_chance: sum.mass_of(cells - lowest_edge).clamp(SMALLEST_TAIL, 1.0),
    })
}

/// These are the probabilities of consecutive grid cells.
struct Masses {
    first: usize,
    masses: Vec<f64>,
}

impl Masses {
    fn beta(a: f64, b: f64, cells: f64) -> Self {
        let logs: Vec<f64> = (0..cells as usize)
            .map(|cell| (cell as f64 + 0.5) / cells)
            .map(|x| (a - 1.0) * x.ln() + (b - 1.0) * (1.0 - x).ln())
            .collect();
        let peak = logs.iter().copied().fold(f64::MIN, f64::max);
        let densities: Vec<f64> = logs.iter().map(|log| (log - peak).exp()).collect();
        let total: f64 = densities.iter().sum();
        Self::trimmed(0, densities.iter().map(|density| density / total).collect())
    }

    fn plus(self, other: Self) -> Self {
        let mut masses = vec![0.0; self.masses.len() + other.masses.len() - 1];
        for (shift, weight) in other.masses.iter().enumerate() {
            for (sum, mass) in masses[shift..].iter_mut().zip(&self.masses) {
                *sum += weight * mass;
            }
        }
        Self::trimmed(self.first + other.first, masses)
    }

    fn trimmed(first: usize, mut masses: Vec<f64>) -> Self {
        let leading = masses.iter().take_while(|&&mass| mass < NEGLIGIBLE).count();
        masses.retain(|&mass| mass >= NEGLIGIBLE);
        Self { first: first + leading, masses }
    }

    /// Returns the mass of the lowest `cells`, which may be a fraction.
    fn mass_of(&self, cells: f64) -> f64 {
        let covered = |cell: usize| (cells - cell as f64).clamp(0.0, 1.0);
        self.masses.iter().enumerate().map(|(cell, mass)| covered(cell) * mass).sum()
    }

    /// Inverts [`Self::mass_of`].
    fn cells_holding(&self, mut share: f64) -> f64 {
        for (cell, &mass) in self.masses.iter().enumerate() {
            if mass >= share {
                return cell as f64 + share / mass;
            }
            share -= mass;
        }
        self.masses.len() as f64
    }
}
