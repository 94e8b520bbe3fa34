//! The posterior of balanced accuracy (Brodersen et al. 2010): the mean of independent
//! `Beta(right + 1, wrong + 1)` variables, one for each class of each site.
//!
//! The densities are convolved on a grid that is fine beside the spread of their sum. Every term is
//! positive, so far tails keep their relative precision.

use super::Interval;
use super::classification::Counts;

/// Grid points per root-mean-square standard deviation.
const RESOLUTION: f64 = 12.0;
/// Masses below this are dropped from the ends of a grid.
const NEGLIGIBLE: f64 = 1e-34;
/// The smallest tail that is resolved, and so the smallest that is reported.
const SMALLEST_TAIL: f64 = 1e-30;

#[derive(Clone, Copy, Debug)]
pub struct Posterior {
    pub mean: f64,
    /// Equal-tailed.
    pub interval: Interval,
    /// The probability that balanced accuracy is at most a half.
    pub at_most_chance: f64,
}

/// Of the mean over those of `sites` that have both classes.
pub fn posterior(sites: &[Counts]) -> Option<Posterior> {
    let betas: Vec<(f64, f64)> = sites
        .iter()
        .filter(|site| site.cases() > 0.0 && site.controls() > 0.0)
        .flat_map(|site| {
            [
                (site.true_positives, site.false_negatives),
                (site.true_negatives, site.false_positives),
            ]
        })
        .map(|(right, wrong)| (right + 1.0, wrong + 1.0))
        .collect();
    let count = betas.len() as f64;
    let mean_of =
        |term: fn(f64, f64) -> f64| betas.iter().map(|&(a, b)| term(a, b)).sum::<f64>() / count;
    let spread = mean_of(|a, b| a * b / ((a + b).powi(2) * (a + b + 1.0))).sqrt();
    let cells = (RESOLUTION / spread).ceil();
    let sum = betas.iter().map(|&(a, b)| Masses::beta(a, b, cells)).reduce(Masses::plus)?;

    // Each variable's cell `i` is centred on `(i + ½) / cells`.
    let lowest_edge = sum.first as f64 + count / 2.0 - 0.5;
    let quantile = |share| (lowest_edge + sum.cells_holding(share)) / (cells * count);
    Some(Posterior {
        mean: mean_of(|a, b| a / (a + b)),
        interval: Interval { low: quantile(0.025), high: quantile(0.975) },
        at_most_chance: sum.mass_of(cells * count / 2.0 - lowest_edge).clamp(SMALLEST_TAIL, 1.0),
    })
}

/// The probabilities of consecutive grid cells.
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

    /// The mass of the lowest `cells`, which may be a fraction.
    fn mass_of(&self, cells: f64) -> f64 {
        let covered = |cell: usize| (cells - cell as f64).clamp(0.0, 1.0);
        self.masses.iter().enumerate().map(|(cell, mass)| covered(cell) * mass).sum()
    }

    /// The inverse of [`Self::mass_of`].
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
