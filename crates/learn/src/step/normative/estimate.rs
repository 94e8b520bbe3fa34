//! Estimates the mean and the spread of many features at once.
//!
//! The mean is a least-squares fit with an intercept for each site. The spread is a gamma
//! regression of the squared residuals with a logarithmic link (Aitkin 1987), in which a control
//! with leverage `h` counts for `1 − h`. Under that link, Fisher scoring has the same weights for
//! every feature, so a round is two matrix products.

use std::ops::Range;

use itertools::Itertools;
use ndarray::{Array1, Array2, ArrayView2, Axis, Zip, s};

use super::norms::{Norms, WithinSites};
use super::sum_of_rows;
use crate::covariates::Covariates;
use crate::linalg;
use crate::simd::exp;
use crate::stats::spline::{Placement, Spacing};
use crate::step::basis::{self, CovariateBasis};
use crate::step::regression::COLLINEAR;
use crate::step::{RESIDUE, StepError};
use crate::subjects::Subjects;
use crate::tile::update;

/// A site's variance is estimated as if it had this many more controls with the pooled variance.
pub(super) const SITE_PRIOR: f64 = 4.0;
/// The spread's slopes are estimated as if there were this many more controls with an even spread.
const SLOPE_PRIOR: f64 = 4.0;
/// A variance takes far more subjects to estimate than a mean, so its splines are stiffer.
const MOST_SPREAD_KNOTS: usize = 5;
const ROUNDS: usize = 4;
/// One round changes the log variance by at most this, as a root mean square over the controls.
/// An outlier would otherwise throw the estimate far past its optimum.
const LONGEST_STEP: f64 = 0.7;

/// All that the fit needs of the controls besides their features.
pub(super) struct Estimator {
    pub norms: Norms,
    /// The controls' rows in a tile, in order of site.
    positions: Vec<usize>,
    /// Each site's stretch of `positions`.
    sites: Vec<Range<usize>>,
    mean: Solver,
    spread: Solver,
    /// `1 − h` for each control. Their sums are degrees of freedom.
    weights: Array1<f64>,
}

/// All three are terms × controls.
struct Solver {
    terms: Array2<f64>,
    /// The terms less their site's means.
    within: Array2<f64>,
    /// This matrix turns the controls' values into slopes.
    slopes: Array2<f64>,
}

impl Solver {
    fn new(
        basis: CovariateBasis,
        subjects: &Subjects,
        rows: &[usize],
        sites: &[Range<usize>],
    ) -> Result<(Self, WithinSites), StepError> {
        let terms = basis.terms(subjects, rows)?;
        let mut within = terms.clone();
        basis::centre(&mut within, &sites.iter().map(|site| site.clone().collect()).collect_vec());
        let site_means = Array2::from_shape_fn((terms.nrows(), sites.len()), |(term, site)| {
            terms[[term, sites[site].start]] - within[[term, sites[site].start]]
        });
        let mut inverse = linalg::product(within.view(), within.t());
        linalg::invert(&mut inverse, COLLINEAR);
        let slopes = linalg::product(inverse.view(), within.view());
        Ok((Self { terms, within, slopes }, WithinSites { basis, site_means, inverse }))
    }

    fn leverages(&self) -> Array1<f64> {
        (&self.slopes * &self.within).sum_axis(Axis(0))
    }
}

impl Estimator {
    /// The controls are at these `positions` among `rows`, and there is at least one.
    pub fn new(
        covariates: &Covariates,
        subjects: &Subjects,
        rows: &[usize],
        mut positions: Vec<usize>,
    ) -> Result<Self, StepError> {
        let site_of = |&position: &usize| subjects.sites.codes[rows[position]];
        positions.sort_by_key(site_of);
        let (mut sites, mut names) = (Vec::<Range<usize>>::new(), Vec::new());
        for (count, site) in positions.iter().map(site_of).dedup_with_count() {
            let first = sites.last().map_or(0, |last| last.end);
            sites.push(first..first + count);
            names.push((subjects.sites.names[site].clone(), count));
        }
        let rows = positions.iter().map(|&position| rows[position]).collect_vec();
        let solver = |placement| {
            Solver::new(
                CovariateBasis::with_knots(covariates, subjects, &rows, placement)?,
                subjects,
                &rows,
                &sites,
            )
        };
        let usual = CovariateBasis::placement(covariates, rows.len());
        // A misfit at the youngest or oldest ages, where brains change fastest, would read as a deviation.
        let (mean, of_mean) = solver(Placement { spacing: Spacing::DenserAtEnds, ..usual })?;
        let (spread, of_spread) =
            solver(Placement { knots: usual.knots.min(MOST_SPREAD_KNOTS), ..usual })?;
        let mut weights = mean.leverages();
        for site in &sites {
            let own = weights.slice_mut(s![site.clone()]);
            own.into_iter().for_each(|h| *h = (1.0 - *h - (site.len() as f64).recip()).max(0.0));
        }
        let norms = Norms {
            mean: of_mean,
            spread: of_spread,
            sites: names,
            most_leverage: spread.leverages().fold(0.0, |most, &g| g.max(most)),
            shrinkage: weights.sum() / (weights.sum() + SLOPE_PRIOR),
            discloses: weights.iter().any(|&weight| weight < 0.001),
        };
        Ok(Self { norms, positions, sites, mean, spread, weights })
    }

    /// The degrees of freedom that the mean leaves.
    pub fn freedom(&self) -> f64 {
        self.weights.sum()
    }

    /// The parameters of each column of `tile`, in the order that [`Norms`] gives.
    pub fn estimate(&self, tile: ArrayView2<f64>) -> Array2<f64> {
        let (first, count) = (self.norms.slopes(), self.positions.len() as f64);
        let mut parameters = Array2::zeros((first + 2 * (1 + self.sites.len()), tile.ncols()));
        let mut residuals = Array2::zeros((self.positions.len(), tile.ncols()));
        let mut size = Array1::<f64>::zeros(tile.ncols());
        for (site, stretch) in self.sites.iter().enumerate() {
            let rows = &self.positions[stretch.clone()];
            let mean = sum_of_rows(tile, rows, |x| x) / rows.len() as f64;
            for (at, &row) in stretch.clone().zip(rows) {
                update(residuals.row_mut(at), tile.row(row), mean.view(), |_, x, mean| x - mean);
            }
            size.zip_mut_with(&mean, |size, mean| *size = size.max(mean.abs()));
            parameters.row_mut(first).scaled_add(rows.len() as f64 / count, &mean);
            parameters.row_mut(first + 2 + 2 * site).assign(&mean);
        }
        let slopes = linalg::product(self.mean.slopes.view(), residuals.view());
        linalg::add_product(&mut residuals, -1.0, self.mean.within.t(), slopes.view());
        let intercepts = parameters.slice_mut(s![first + 2..;2, ..]);
        linalg::add_product_to(intercepts, -1.0, self.norms.mean.site_means.t(), slopes.view());
        parameters.slice_mut(s![..slopes.nrows(), ..]).assign(&slopes);

        slopes
            .rows()
            .into_iter()
            .for_each(|row| size.zip_mut_with(&row, |size, x| *size = size.max(x.abs())));
        let everyone = (0..self.positions.len()).collect_vec();
        let squares = sum_of_rows(residuals.view(), &everyone, |x| x * x);
        let varies = Zip::from(&squares).and(&size).map_collect(|sum, size| {
            f64::from(self.freedom() > 0.5 && (sum / count).sqrt() > RESIDUE * size)
        });
        for row in residuals.rows_mut() {
            update(row, varies.view(), varies.view(), |x, varies, _| x * x * varies);
        }
        let (spread_slopes, variances) = self.fit_spread(residuals.view());
        parameters.slice_mut(s![slopes.nrows()..first, ..]).assign(&spread_slopes);
        parameters.slice_mut(s![first + 1..;2, ..]).assign(&variances.sqrt());
        parameters
    }

    /// `γ`, and `b²` for an average site and then for each, from controls × squared residuals.
    fn fit_spread(&self, squares: ArrayView2<f64>) -> (Array2<f64>, Array2<f64>) {
        let Solver { terms, within, slopes: solver } = &self.spread;
        let (count, freedom) = (self.positions.len() as f64, self.freedom().max(0.5));
        let products = linalg::product(within.view(), within.t()) / count;
        let mut slopes = Array2::<f64>::zeros((terms.nrows(), squares.ncols()));
        let mut ratios = squares.to_owned();
        let mut variances = self.site_variances(ratios.view());
        for _ in (0..ROUNDS).filter(|_| terms.nrows() > 0) {
            for (stretch, variance) in self.sites.iter().zip(variances.rows().into_iter().skip(1)) {
                let inverse =
                    variance.mapv(|variance| if variance > 0.0 { variance.recip() } else { 0.0 });
                for at in stretch.clone() {
                    let weight = self.weights[at];
                    update(
                        ratios.row_mut(at),
                        inverse.view(),
                        variance,
                        |ratio, inverse, variance| {
                            if variance > 0.0 { ratio * inverse - weight } else { 0.0 }
                        },
                    );
                }
            }
            let mut step = &slopes * (-SLOPE_PRIOR / (freedom + SLOPE_PRIOR));
            linalg::add_product(
                &mut step,
                count / (freedom + SLOPE_PRIOR),
                solver.view(),
                ratios.view(),
            );
            let squared = (linalg::product(products.view(), step.view()) * &step).sum_axis(Axis(0));
            slopes += &(step / squared.mapv(|square| (square.sqrt() / LONGEST_STEP).max(1.0)));

            ratios.fill(0.0);
            linalg::add_product(&mut ratios, -1.0, terms.t(), slopes.view());
            for (row, squares) in ratios.rows_mut().into_iter().zip(squares.rows()) {
                update(row, squares, squares, |log, square, _| square * exp(log));
            }
            variances = self.site_variances(ratios.view());
        }
        // Dividing by an estimate inflates the result on average, as it does in Student's t.
        for (stretch, mut variance) in
            self.sites.iter().zip(variances.rows_mut().into_iter().skip(1))
        {
            let own = self.weights.slice(s![stretch.clone()]).sum();
            variance /= 1.0 - 2.0 * own / (own + SITE_PRIOR).powi(2);
        }
        (slopes, variances)
    }

    /// The pooled variance and then each site's, from squared residuals over `exp(e γ)`.
    fn site_variances(&self, ratios: ArrayView2<f64>) -> Array2<f64> {
        let mut variances = Array2::zeros((1 + self.sites.len(), ratios.ncols()));
        for (site, stretch) in self.sites.iter().enumerate() {
            let sums = sum_of_rows(ratios, &stretch.clone().collect_vec(), |ratio| ratio);
            variances.row_mut(0).scaled_add(self.freedom().max(0.5).recip(), &sums);
            variances.row_mut(1 + site).assign(&sums);
        }
        let (pooled, mut own) = variances.view_mut().split_at(Axis(0), 1);
        for (stretch, mut variance) in self.sites.iter().zip(own.rows_mut()) {
            variance.scaled_add(SITE_PRIOR, &pooled.row(0));
            variance /= self.weights.slice(s![stretch.clone()]).sum() + SITE_PRIOR;
        }
        variances
    }
}
