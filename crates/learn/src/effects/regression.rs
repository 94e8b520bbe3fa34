//! Least squares of many features on one set of terms, with an intercept for each site.
//!
//! The terms and the features are centred within sites, which takes the place of the intercepts
//! (Frisch and Waugh 1933). The cross products of any set of sites are then sums of the sites' own.

use std::ops::Range;

use itertools::Itertools;
use ndarray::{Array1, Array2, ArrayView1, ArrayView2, ArrayViewMut2, Axis, s};
use orchestrator_simd::vectorised;

use super::LinearModel;
use crate::linalg::{add_product_to, product};

/// What is left of a sum of squares is taken for rounding when it is below this share of it.
pub(super) const ROUNDING: f64 = 1e-10;
/// With fewer degrees of freedom than this, t has no finite variance.
const LEAST_DF: usize = 3;

/// The terms of the subjects who have some features.
pub(super) struct Regression {
    /// These rows of the model are present. A *place* is an index into this list.
    pub rows: Vec<usize>,
    /// The places of each site.
    pub sites: Vec<Range<usize>>,
    /// Terms × places, centred within sites.
    pub terms: Array2<f64>,
    /// The cross products of the terms at each site.
    cross_products: Vec<Array2<f64>>,
    /// The number of cases at each site, if the predictor has two classes.
    cases: Option<Vec<usize>>,
    /// The site and place of each member of each group that has several.
    groups: Vec<Vec<(usize, usize)>>,
}

/// The regression at some of the sites.
pub(super) struct Fit {
    /// Each row combines the terms into a vector of unit length that is orthogonal to those before
    /// it. The last row gives what the covariates leave of the predictor.
    pub axes: Array2<f64>,
    pub subjects: usize,
    pub df: f64,
    /// Cohen's d is this multiple of t (Nakagawa and Cuthill 2007).
    pub d_per_t: f64,
    /// This says whether the predictor has two classes, which the design fixes, or is a sampled number.
    pub has_classes: bool,
    /// These are the sites in the fit.
    parts: Vec<SitePart>,
}

/// This is one site's part in a [`Fit`].
#[derive(Clone, Copy, Default)]
struct SitePart {
    site: usize,
    subjects: usize,
    /// This is its share of the last axis' sum of squares.
    share: f64,
    /// So many ordered pairs within groups begin with one of its subjects.
    pairs: usize,
    /// This is the sum of the last axis' products over those pairs.
    likeness_of_relatives: f64,
}

/// The residual variance of one feature at one site.
#[derive(Clone, Copy)]
pub(super) struct SiteNoise {
    variance: f64,
    df: f64,
}

impl Regression {
    pub fn new(model: &LinearModel, rows: Vec<usize>) -> Self {
        let start = |site: usize| rows.partition_point(|&row| model.sites[row] < site);
        let sites = (0..model.site_count).map(|site| start(site)..start(site + 1)).collect_vec();
        let shape = (model.terms.nrows(), rows.len());
        let mut terms = Array2::from_shape_fn(shape, |(term, at)| model.terms[[term, rows[at]]]);
        let cases_at = |site: &Range<usize>| terms.slice(s![-1, site.clone()]).sum() as usize;
        let cases = model.has_classes.then(|| sites.iter().map(cases_at).collect());
        let mut cross_products = Vec::new();
        for site in &sites {
            let mut own = terms.slice_mut(s![.., site.clone()]);
            if let Some(means) = own.mean_axis(Axis(1)) {
                own -= &means.insert_axis(Axis(1));
            }
            let entry = |(a, b): (usize, usize)| own.row(a).dot(&own.row(b));
            cross_products.push(Array2::from_shape_fn((shape.0, shape.0), entry));
        }
        let group = |place: &usize| model.groups[rows[*place]];
        let by_group = (0..rows.len()).sorted_by_key(group).collect_vec();
        let groups = by_group.chunk_by(|a, b| group(a) == group(b)).filter(|own| own.len() > 1);
        let member = |&place: &usize| (model.sites[rows[place]], place);
        let groups = groups.map(|members| members.iter().map(member).collect()).collect();
        Self { rows, sites, terms, cross_products, cases, groups }
    }

    /// The regression at the sites that `includes` accepts. It is `None` if the covariates leave
    /// nothing of the predictor there, or if there are too few subjects.
    pub fn fit(&self, includes: impl Fn(usize) -> bool) -> Option<Fit> {
        let size = self.terms.nrows();
        let (mut total, mut subjects, mut intercepts, mut cases) =
            (Array2::zeros((size, size)), 0, 0, 0);
        for (site, places) in self.sites.iter().enumerate().filter(|(site, _)| includes(*site)) {
            total += &self.cross_products[site];
            subjects += places.len();
            intercepts += usize::from(!places.is_empty());
            cases += self.cases.as_ref().map_or(0, |cases| cases[site]);
        }
        let axes = orthonormal_axes(&total, subjects)?;
        let df =
            subjects.checked_sub(intercepts + axes.nrows()).filter(|&df| df >= LEAST_DF)? as f64;
        let case_share = if self.cases.is_some() { cases as f64 / subjects as f64 } else { 0.5 };

        let last = axes.row(axes.nrows() - 1);
        let part = |(site, places): (usize, &Range<usize>)| {
            let share = last.dot(&self.cross_products[site].dot(&last));
            SitePart { site, subjects: places.len(), share, ..SitePart::default() }
        };
        let mut parts = self.sites.iter().enumerate().map(part).collect_vec();
        for members in &self.groups {
            let present = members.iter().filter(|(site, _)| includes(*site));
            let along =
                |&(site, place): &(usize, usize)| (site, last.dot(&self.terms.column(place)));
            let values = present.map(along).collect_vec();
            let sum: f64 = values.iter().map(|(_, value)| value).sum();
            for &(site, value) in &values {
                parts[site].pairs += values.len() - 1;
                parts[site].likeness_of_relatives += value * (sum - value);
            }
        }
        parts.retain(|part| includes(part.site));
        let d_per_t = (case_share * (1.0 - case_share) * df).sqrt().recip();
        Some(Fit { axes, subjects, df, d_per_t, has_classes: self.cases.is_some(), parts })
    }

    /// Takes each site's mean off each feature, and returns the sums of squares as sites × features.
    pub fn centre(&self, mut values: ArrayViewMut2<f64>) -> Array2<f64> {
        let width = values.ncols();
        let cells = values.as_slice_mut().expect("a tile is contiguous");
        let mut squares = vec![0.0; self.sites.len() * width];
        let (mut origins, mut means) = (vec![0.0; width], vec![0.0; width]);
        vectorised(
            #[inline(always)]
            || {
                for (site, squares) in self.sites.iter().zip(squares.chunks_exact_mut(width)) {
                    let cells = &mut cells[site.start * width..site.end * width];
                    // Measuring from the site's first subject makes a constant feature exactly zero.
                    let Some(first) = cells.get(..width) else { continue };
                    origins.copy_from_slice(first);
                    means.fill(0.0);
                    let share = (site.len() as f64).recip();
                    for row in cells.chunks_exact_mut(width) {
                        for ((x, origin), mean) in row.iter_mut().zip(&origins).zip(&mut means) {
                            *x -= origin;
                            *mean += share * *x;
                        }
                    }
                    for row in cells.chunks_exact_mut(width) {
                        for ((x, mean), sum) in row.iter_mut().zip(&means).zip(&mut *squares) {
                            *x -= mean;
                            *sum += *x * *x;
                        }
                    }
                }
            },
        );
        Array2::from_shape_vec((self.sites.len(), width), squares).expect("each site has a row")
    }

    /// Takes the covariates' effects off centred features, and returns the sums of squares that this
    /// removes. `fit` is that of all sites.
    pub fn remove_covariates(&self, fit: &Fit, values: ArrayViewMut2<f64>) -> Array1<f64> {
        let covariates = product(fit.axes.slice(s![..-1, ..]), self.terms.view());
        let along = product(covariates.view(), values.view());
        add_product_to(values, -1.0, covariates.t(), along.view());
        along.mapv(|x| x * x).sum_axis(Axis(0))
    }

    /// The noise that the `fit` of all sites leaves, as features × sites. `products` holds each site's
    /// terms × features, and `squares` is the result of [`Self::centre`].
    pub fn site_noise(
        &self,
        fit: &Fit,
        products: &[Array2<f64>],
        squares: ArrayView2<f64>,
    ) -> Array2<SiteNoise> {
        let inverse = fit.axes.t().dot(&fit.axes);
        let mut slopes = Array2::zeros(products[0].dim());
        for own in products {
            add_product_to(slopes.view_mut(), 1.0, inverse.view(), own.view());
        }
        let none = SiteNoise { variance: 0.0, df: 0.0 };
        let mut noise = Array2::from_elem((squares.ncols(), self.sites.len()), none);
        for (site, cross_products) in self.cross_products.iter().enumerate() {
            let df = self.sites[site].len() as f64 - 1.0 - (&inverse * cross_products).sum();
            if df > ROUNDING.sqrt() {
                let fitted = product(cross_products.view(), slopes.view());
                let change = ((fitted - 2.0 * &products[site]) * &slopes).sum_axis(Axis(0));
                noise.column_mut(site).zip_mut_with(&(change + squares.row(site)), |own, left| {
                    *own = SiteNoise { variance: left.max(0.0) / df, df };
                });
            }
        }
        noise
    }

    pub fn has_groups(&self) -> bool {
        !self.groups.is_empty()
    }

    /// The correlation of a subject with the others in their group, as features × sites. It is taken
    /// from the residuals without the predictor, in units of each site's own spread, so that no
    /// permutation changes it.
    pub fn group_correlations(&self, residuals: ArrayView2<f64>) -> Array2<f64> {
        let mut products = Array2::zeros((self.sites.len(), residuals.ncols()));
        if !self.has_groups() {
            return products.reversed_axes();
        }
        let inverse_spread = |places: &Range<usize>| {
            let own = residuals.slice(s![places.clone(), ..]);
            let squares = own.fold_axis(Axis(0), 0.0, |sum, x| sum + x * x);
            squares.mapv(|sum| if sum > 0.0 { (places.len() as f64 / sum).sqrt() } else { 0.0 })
        };
        let factors = self.sites.iter().map(inverse_spread).collect_vec();
        let mut pairs = vec![0; self.sites.len()];
        for members in &self.groups {
            let scaled = |&(site, place): &(usize, usize)| &residuals.row(place) * &factors[site];
            let scaled = members.iter().map(scaled).collect_vec();
            let sum = scaled.iter().fold(Array1::zeros(residuals.ncols()), |sum, own| sum + own);
            for (&(site, _), own) in members.iter().zip(&scaled) {
                products.row_mut(site).scaled_add(1.0, &((&sum - own) * own));
                pairs[site] += members.len() - 1;
            }
        }
        for (mut own, pairs) in products.rows_mut().into_iter().zip(pairs) {
            own /= pairs.max(1) as f64;
        }
        products.reversed_axes()
    }
}

impl Fit {
    /// The factor on t, and the degrees of freedom, that allow for the sites' `correlations` within
    /// groups (Moulton 1986). If every subject is listed twice, they give the test on one copy.
    pub fn allow_for_groups(&self, correlations: ArrayView1<f64>) -> (f64, f64) {
        let (all, correlation) = self.together(correlations);
        let (left, df) = all.freedom(self.df, correlation);
        ((left / self.df / all.inflated_share(correlation)).sqrt(), df)
    }

    /// The further factors on t and on its degrees of freedom that allow each site its own variance
    /// (Welch 1947) and its own correlation. Least squares pools the variances by the sites' sizes,
    /// but the estimate's error depends on them by the sites' shares of the predictor. Both factors
    /// are 1 for a single site.
    pub fn allow_for_sites(
        &self,
        noise: ArrayView1<SiteNoise>,
        correlations: ArrayView1<f64>,
    ) -> (f64, f64) {
        let (mut squares, mut all_left, mut all_df) = (0.0, 0.0, 0.0);
        let (mut shares, mut variance, mut spread) = (0.0, 0.0, 0.0);
        for part in self.parts.iter().filter(|part| noise[part.site].df > 0.0) {
            let (own, correlation) = (noise[part.site], correlations[part.site].clamp(0.0, 1.0));
            let (left, df) = part.freedom(own.df, correlation);
            let term = part.inflated_share(correlation) * own.variance * own.df / left;
            squares += own.variance * own.df;
            all_left += left;
            all_df += df;
            shares += part.share;
            variance += term;
            spread += term * term / df;
        }
        if variance * all_left <= ROUNDING * squares {
            return (1.0, 1.0);
        }
        let (all, correlation) = self.together(correlations);
        let pooled = squares / all_left * shares * all.inflated_share(correlation);
        ((pooled / variance).sqrt(), variance * variance / spread / all_df)
    }

    /// The sum of the sites' parts, and the correlation over all their pairs, from 0 to 1.
    fn together(&self, correlations: ArrayView1<f64>) -> (SitePart, f64) {
        let (mut all, mut sum) = (SitePart { share: 1.0, ..SitePart::default() }, 0.0);
        for part in &self.parts {
            all.subjects += part.subjects;
            all.pairs += part.pairs;
            all.likeness_of_relatives += part.likeness_of_relatives;
            sum += part.pairs as f64 * correlations[part.site];
        }
        (all, (sum / all.pairs.max(1) as f64).clamp(0.0, 1.0))
    }
}

impl SitePart {
    /// Its part of the estimate's variance, for noise of unit variance with this `correlation` within
    /// groups.
    fn inflated_share(&self, correlation: f64) -> f64 {
        /// Pairs of a case and a control who are almost identical would otherwise leave no variance.
        const LEAST_INFLATION: f64 = 0.05;
        (self.share + correlation * self.likeness_of_relatives).max(LEAST_INFLATION * self.share)
    }

    /// For residuals that would have `df` degrees of freedom without groups, this gives the divisor of
    /// their sum of squares that estimates the variance, and the degrees of freedom of that estimate.
    fn freedom(&self, df: f64, correlation: f64) -> (f64, f64) {
        let (subjects, least) = (self.subjects as f64, df.min(1.0));
        let relatives = self.pairs as f64 / subjects;
        let left = (df - (subjects - df) * correlation * relatives).max(least);
        (left, left / (1.0 + correlation.powi(2) * relatives))
    }
}

/// Gram–Schmidt on the terms, from their cross products. A covariate that follows from earlier ones
/// gets no axis. The result is `None` if the last term gets none.
fn orthonormal_axes(cross_products: &Array2<f64>, subjects: usize) -> Option<Array2<f64>> {
    let size = cross_products.nrows();
    let mut axes = Array2::zeros((0, size));
    for term in 0..size {
        let mut axis = -axes.dot(&cross_products.row(term)).dot(&axes);
        axis[term] += 1.0;
        let squares: f64 = axis.dot(&cross_products.dot(&axis));
        // A term spans about one unit, so one that is constant within sites leaves far less than this.
        let least = ROUNDING * (cross_products[[term, term]] + ROUNDING * subjects as f64);
        if squares > least {
            axes.push_row((axis / squares.sqrt()).view())
                .expect("an axis has an entry for each term");
        } else if term + 1 == size {
            return None;
        }
    }
    Some(axes)
}
