//! The part of a normative fit that all features share, and how it scores subjects.
//!
//! With `d` a subject's terms for the mean and `e` those for the spread, a feature at site `s` has
//!
//! `μ = aₛ + d β` and `σ² = bₛ² exp(e γ) (1 + h) exp(2 g)`.
//!
//! The last two factors allow for the error in `μ` and in `γ`, so that new controls have variance 1
//! also at a small site or at a rare age. `h` and `g` are the subject's leverages in the two fits.

use ndarray::{Array1, Array2, ArrayView2, ArrayViewMut2, Axis, s};

use crate::linalg;
use crate::simd::exp;
use crate::step::basis::CovariateBasis;
use crate::step::{Batch, RESIDUE, StepError};
use crate::tile::update;

/// The parameters are `β` and `γ`, then `a` and `b` for an average site and for each of `sites`.
/// `b` is 0 where the controls leave no residual.
#[derive(Clone, Debug, PartialEq)]
pub struct Norms {
    pub mean: WithinSites,
    pub spread: WithinSites,
    /// Each site's name and its number of controls.
    pub sites: Vec<(String, usize)>,
    /// The largest `g` among the controls. Beyond it, the spread stays what it is there.
    pub most_leverage: f64,
    /// The share of its estimate that `γ` keeps.
    pub shrinkage: f64,
    /// Whether some subject's features follow from the parameters.
    pub discloses: bool,
}

/// The terms of a regression whose slopes are estimated within sites.
#[derive(Clone, Debug, PartialEq)]
pub struct WithinSites {
    pub basis: CovariateBasis,
    /// Terms × sites.
    pub site_means: Array2<f64>,
    /// The inverse of the terms' cross-products within sites.
    pub inverse: Array2<f64>,
}

/// A fit's terms for one batch of subjects.
pub(super) struct Scorer {
    /// Both are terms × subjects.
    mean_terms: Array2<f64>,
    spread_terms: Array2<f64>,
    /// For each subject, the row of the parameters that holds the site's `a`. Its `b` follows.
    sites: Vec<usize>,
    /// For each subject, `1 / √((1 + h) exp(2 g))`.
    allowances: Array1<f64>,
}

impl WithinSites {
    /// The subjects' terms, those less their site's means, and their leverages without the site's part.
    fn of(
        &self,
        batch: &Batch,
        sites: &[Option<usize>],
    ) -> Result<([Array2<f64>; 2], Array1<f64>), StepError> {
        let terms = self.basis.terms(batch.subjects, &batch.rows)?;
        let mut within = terms.clone();
        for (mut subject, site) in within.columns_mut().into_iter().zip(sites) {
            site.iter().for_each(|&site| subject -= &self.site_means.column(site));
        }
        let leverages =
            (linalg::product(self.inverse.view(), within.view()) * &within).sum_axis(Axis(0));
        Ok(([terms, within], leverages))
    }
}

impl Norms {
    /// The row of the parameters at which the average site's begin.
    pub(super) fn slopes(&self) -> usize {
        self.mean.basis.size() + self.spread.basis.size()
    }

    /// The number of parameters for each feature, with the row that the step adds.
    pub(in crate::step) fn size(&self) -> usize {
        self.slopes() + 2 * (1 + self.sites.len()) + 1
    }

    /// The factor by which each feature is multiplied at an average site and average covariates.
    pub(in crate::step) fn gains(&self, parameters: ArrayView2<f64>) -> Vec<f64> {
        let gain = |&spread: &f64| if spread > 0.0 { spread.recip() } else { 1.0 };
        parameters.row(self.slopes() + 1).iter().map(gain).collect()
    }

    /// For each subject, the index of their site among those that have controls.
    pub(super) fn find_sites(&self, batch: &Batch) -> Vec<Option<usize>> {
        batch.find_sites(self.sites.iter().map(|(name, _)| name.as_str()))
    }

    pub(super) fn scorer(&self, batch: &Batch) -> Result<Scorer, StepError> {
        let sites = self.find_sites(batch);
        let ([mean_terms, _], of_mean) = self.mean.of(batch, &sites)?;
        let ([mut spread_terms, within], of_spread) = self.spread.of(batch, &sites)?;
        let everyone: usize = self.sites.iter().map(|(_, controls)| controls).sum();
        let mut allowances = Array1::zeros(sites.len());
        for (at, site) in sites.iter().enumerate() {
            let h = of_mean[at] + (site.map_or(everyone, |site| self.sites[site].1) as f64).recip();
            let g = of_spread[at].min(self.most_leverage);
            // An exponential that is extrapolated soon gives absurd spreads.
            if g < of_spread[at] {
                let excess = 1.0 - (g / of_spread[at]).sqrt();
                spread_terms.column_mut(at).scaled_add(-excess, &within.column(at));
            }
            allowances[at] = ((1.0 + h) * (2.0 * g * self.shrinkage.powi(2)).exp()).sqrt().recip();
        }
        let row = |site: &Option<usize>| self.slopes() + site.map_or(0, |site| 2 + 2 * site);
        Ok(Scorer { mean_terms, spread_terms, sites: sites.iter().map(row).collect(), allowances })
    }
}

impl Scorer {
    /// Turns the batch's features into z-scores. A feature with no spread is only centred.
    pub fn score(&self, parameters: ArrayView2<f64>, mut tile: ArrayViewMut2<f64>) {
        self.subtract_means(parameters, tile.view_mut());
        self.divide_by_spreads(parameters, tile);
    }

    pub fn subtract_means(&self, parameters: ArrayView2<f64>, mut tile: ArrayViewMut2<f64>) {
        let slopes = parameters.slice(s![..self.mean_terms.nrows(), ..]);
        linalg::add_product_to(tile.view_mut(), -1.0, self.mean_terms.t(), slopes);
        for (row, &site) in tile.rows_mut().into_iter().zip(&self.sites) {
            update(row, parameters.row(site), parameters.row(site), |x, mean, _| {
                if (x - mean).abs() <= RESIDUE * mean.abs() { 0.0 } else { x - mean }
            });
        }
    }

    pub fn divide_by_spreads(&self, parameters: ArrayView2<f64>, mut tile: ArrayViewMut2<f64>) {
        let first = self.mean_terms.nrows();
        let slopes = parameters.slice(s![first..first + self.spread_terms.nrows(), ..]);
        let logs = linalg::product(self.spread_terms.t(), slopes);
        for (at, row) in tile.rows_mut().into_iter().enumerate() {
            let allowance = self.allowances[at];
            update(row, logs.row(at), parameters.row(self.sites[at] + 1), |x, log, spread| {
                let z = x * allowance * exp(-0.5 * log) / spread;
                if spread > 0.0 { z } else { x }
            });
        }
    }
}
