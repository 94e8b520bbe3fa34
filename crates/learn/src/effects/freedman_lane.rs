//! The null distribution of t, by permuting the residuals of the regression without the predictor
//! (Freedman and Lane 1983; Winkler et al. 2014).
//!
//! With residuals r of unit length and an orthonormal design Q whose last row q is the predictor's,
//! a permutation P gives t = qPr √df / √(1 − |QPr|²). Permuting within sites leaves the sites' means
//! at zero, so Q needs no rows for them. A block of permutations is then one matrix product, which
//! is taken in single precision.

use std::ops::Range;

use itertools::{Itertools, izip};
use ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis};
use orchestrator_simd::vectorised;
use serde::{Deserialize, Serialize};

use super::exchange::restricted;
use super::regression::{Fit, ROUNDING, Regression};
use super::{LinearModel, Neighbours, Network, Tfce};
use crate::linalg::{product, single_product};
use crate::source::Source;

/// A statistic that lets neighbouring features support each other.
pub enum ClusterStatistic {
    Tfce(Neighbours),
    Network(Network),
}

/// The largest magnitudes over all features under one permutation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Maxima {
    pub t: f32,
    /// This is 0 without a cluster statistic.
    pub cluster: f32,
}

impl ClusterStatistic {
    /// The statistic of each feature of a map of t, with the sign of its t.
    pub fn of(&self, map: &[f32]) -> Vec<f32> {
        match self {
            Self::Tfce(neighbours) => Tfce::new(neighbours).enhance(map),
            Self::Network(network) => network.extents(map),
        }
    }

    fn maxima<'a>(&self, maps: impl Iterator<Item = &'a [f32]>) -> Vec<f32> {
        match self {
            Self::Tfce(neighbours) => {
                let mut tfce = Tfce::new(neighbours);
                maps.map(|map| tfce.largest(map)).collect()
            }
            Self::Network(network) => maps.map(|map| largest(&network.extents(map))).collect(),
        }
    }
}

impl LinearModel {
    /// The maxima over `columns` under each of the permutations with these `numbers`. A `cluster`
    /// statistic must be that of exactly those columns.
    pub fn null_maxima(
        &self,
        features: &dyn Source,
        columns: Range<usize>,
        numbers: Range<usize>,
        cluster: Option<&ClusterStatistic>,
    ) -> Vec<Maxima> {
        let permutations = numbers.map(|number| self.exchange.permutation(number)).collect_vec();
        let mut maxima = vec![Maxima::default(); permutations.len()];
        let width = if cluster.is_some() { columns.len() } else { 0 };
        let mut maps = vec![0.0; permutations.len() * width];
        self.permuted_t(features, columns.clone(), &permutations, |permutation, own, values| {
            maxima[permutation].t = maxima[permutation].t.max(largest(values));
            if cluster.is_some() {
                let map = &mut maps[permutation * width..][..width];
                match own[own.len() - 1] - own[0] + 1 == own.len() {
                    true => map[own[0] - columns.start..][..own.len()].copy_from_slice(values),
                    false => {
                        own.iter().zip(values).for_each(|(at, &t)| map[at - columns.start] = t)
                    }
                }
            }
        });
        if let Some(cluster) = cluster {
            let found = cluster.maxima(maps.chunks(width.max(1)));
            maxima.iter_mut().zip(found).for_each(|(maxima, found)| maxima.cluster = found);
        }
        maxima
    }

    /// Gives `visit` the index of a permutation, some columns, and their t under it.
    pub(super) fn permuted_t(
        &self,
        features: &dyn Source,
        columns: Range<usize>,
        permutations: &[Vec<u32>],
        mut visit: impl FnMut(usize, &[usize], &[f32]),
    ) {
        let mut design_of_all = None;
        let (mut residuals, mut along, mut t) = (Vec::new(), Vec::new(), Vec::new());
        self.each_tile(features, columns, |regression, own, values| {
            let Some(fit) = regression.fit(|_| true) else { return };
            let design_of_some;
            let design: &Array2<f32> = if regression.rows.len() == self.subjects.len() {
                design_of_all.get_or_insert_with(|| permuted(regression, &fit, permutations))
            } else {
                let permutations = restricted(permutations, &regression.rows);
                design_of_some = permuted(regression, &fit, &permutations);
                &design_of_some
            };
            let shape = values.dim();
            let factors = unit_residuals(regression, &fit, values, &mut residuals);
            along.resize(design.nrows() * own.len(), 0.0);
            single_product(
                ArrayViewMut2::from_shape((design.nrows(), own.len()), &mut along[..])
                    .expect("the buffer has just been sized"),
                design.view(),
                ArrayView2::from_shape(shape, &residuals[..]).expect("each value has a residual"),
            );
            t.resize(own.len(), 0.0);
            for (permutation, along) in along.chunks(fit.axes.nrows() * own.len()).enumerate() {
                t_values(along, &factors, &mut t);
                visit(permutation, own, &t);
            }
        });
    }
}

/// The orthonormal design under each permutation, one below the other.
fn permuted(regression: &Regression, fit: &Fit, permutations: &[Vec<u32>]) -> Array2<f32> {
    let design = product(fit.axes.view(), regression.terms.view()).mapv(|x| x as f32);
    let mut entries = Vec::with_capacity(permutations.len() * design.len());
    for (permutation, axis) in permutations.iter().cartesian_product(0..design.nrows()) {
        let axis = design.row(axis).to_slice().expect("a product has contiguous rows");
        entries.extend(permutation.iter().map(|&place| axis[place as usize]));
    }
    Array2::from_shape_vec((permutations.len() * design.nrows(), design.ncols()), entries)
        .expect("each axis has an entry for each subject")
}

/// Writes the residuals without the predictor, each feature's scaled to unit length. Returns the
/// factor that takes the place of √df in each feature's t.
fn unit_residuals(
    regression: &Regression,
    fit: &Fit,
    mut values: ArrayViewMut2<f64>,
    residuals: &mut Vec<f32>,
) -> Vec<f32> {
    let squares = regression.centre(values.view_mut()).sum_axis(Axis(0));
    let explained = regression.remove_covariates(fit, values.view_mut());
    let scale = |(all, explained): (&f64, f64)| match all - explained {
        left if left > ROUNDING * all => left.sqrt().recip(),
        _ => 0.0,
    };
    let scales = squares.iter().zip(explained).map(scale).collect_vec();
    let cells = values.as_slice().expect("a tile is contiguous");
    residuals.resize(cells.len(), 0.0);
    vectorised(
        #[inline(always)]
        || {
            for (out, row) in residuals.chunks_mut(scales.len()).zip(cells.chunks(scales.len())) {
                for (out, x, scale) in izip!(out, row, &scales) {
                    *out = (x * scale) as f32;
                }
            }
        },
    );
    let factor = |correlations| (fit.allow_for_groups(correlations).0 * fit.df.sqrt()) as f32;
    let correlations = regression.group_correlations(values.view());
    correlations.rows().into_iter().map(factor).collect()
}

/// `along` holds the residuals' projections on each axis in turn, the predictor's last.
fn t_values(along: &[f32], factors: &[f32], t: &mut [f32]) {
    let width = t.len();
    vectorised(
        #[inline(always)]
        || {
            t.fill(1.0);
            for axis in along.chunks_exact(width) {
                for (left, x) in t.iter_mut().zip(axis) {
                    *left -= x * x;
                }
            }
            for (t, x, factor) in izip!(t, &along[along.len() - width..], factors) {
                *t = factor * x / t.max(f32::EPSILON).sqrt();
            }
        },
    );
}

/// The largest magnitude. The bits of magnitudes are ordered as integers, whose maximum vectorises.
fn largest(values: &[f32]) -> f32 {
    f32::from_bits(vectorised(
        #[inline(always)]
        || {
            let mut bits = 0;
            for value in values {
                bits = value.abs().to_bits().max(bits);
            }
            bits
        },
    ))
}
