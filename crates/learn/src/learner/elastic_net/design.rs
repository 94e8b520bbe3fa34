//! This module presents the features as if each were standardised, without copying them all.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::rc::Rc;

use ndarray::{Array1, ArrayView2};

use super::quadratic::Hessian;
use crate::simd::{Aligned, padded, with_simd};
use crate::tile;

/// What all labellings of one training set share.
pub(super) struct Design<'a> {
    /// Each subject's features in turn, with the training subjects first.
    entries: Cow<'a, [f64]>,
    pub train: usize,
    pub mean: Vec<f64>,
    /// The reciprocal of each feature's standard deviation, or 0 if the feature is constant.
    pub shrink: Vec<f64>,
    /// The root of the features' mean variance.
    pub typical_spread: f64,
    /// The columns of all features, if they are so few that choosing among them saves nothing.
    pub all: Option<Columns>,
    /// The Hessian of the squared loss on `all`, which no labelling shapes.
    pub squared: OnceCell<Rc<Hessian>>,
}

/// The standardised training values of some features, as one padded row for each feature.
#[derive(Clone)]
pub(super) struct Columns {
    pub features: Vec<usize>,
    rows: Vec<Rc<Aligned<f64>>>,
}

impl Columns {
    pub fn none() -> Self {
        Self { features: Vec::new(), rows: Vec::new() }
    }

    #[inline(always)]
    pub fn rows(&self) -> &[Rc<Aligned<f64>>] {
        &self.rows
    }

    /// Keeps the features at the places for which `is_kept` is true.
    pub fn retain(&mut self, is_kept: &[bool]) {
        let mut flags = is_kept.iter().chain(is_kept).copied();
        self.features.retain(|_| flags.next() == Some(true));
        self.rows.retain(|_| flags.next() == Some(true));
    }

    pub fn extend(&mut self, design: &Design, features: &[usize]) {
        // So many rows are filled together that a cache line of the source is read once.
        for features in features.chunks(16) {
            let mut rows = vec![Aligned::zeros(padded(design.train)); features.len()];
            for subject in 0..design.train {
                let values = design.row(subject);
                for (row, &j) in rows.iter_mut().zip(features) {
                    row[subject] = (values[j] - design.mean[j]) * design.shrink[j];
                }
            }
            self.rows.extend(rows.into_iter().map(Rc::new));
        }
        self.features.extend(features);
    }
}

impl<'a> Design<'a> {
    pub fn new(features: ArrayView2<'a, f64>, train: usize) -> Self {
        let entries =
            features.to_slice().map_or_else(|| features.iter().copied().collect(), Cow::Borrowed);
        let features = ArrayView2::from_shape(features.dim(), &entries).expect("whole rows");
        // Distances from the first subject lose nothing to a large mean, and are exactly 0 for a
        // constant feature.
        let first = features.row(0);
        let [shift, squares] = tile::column_sums(features.view(), 0..train, first, |x, first| {
            [x - first, (x - first) * (x - first)]
        })
        .map(|sums| sums / train as f64);
        let variances: Array1<f64> = squares - &shift * &shift;
        let mut design = Self {
            train,
            mean: (shift + first).to_vec(),
            shrink: variances
                .iter()
                .map(|&v| if v > 0.0 { v.sqrt().recip() } else { 0.0 })
                .collect(),
            typical_spread: variances.mean().unwrap_or(0.0).sqrt(),
            entries,
            all: None,
            squared: OnceCell::new(),
        };
        if Hessian::takes_products(design.mean.len(), train) {
            let varying: Vec<usize> =
                (0..design.mean.len()).filter(|&j| design.shrink[j] > 0.0).collect();
            let mut all = Columns::none();
            all.extend(&design, &varying);
            design.all = Some(all);
        }
        design
    }

    #[inline(always)]
    pub fn row(&self, subject: usize) -> &[f64] {
        &self.entries[subject * self.mean.len()..][..self.mean.len()]
    }

    /// Sets each feature's sum of its standardised training values times `residuals`.
    pub fn correlate(&self, residuals: &[f64], sums: &mut [f64]) {
        sums.fill(0.0);
        let (mean, (fours, rest)) = (&self.mean[..], residuals[..self.train].as_chunks::<4>());
        with_simd!(|_simd| {
            // Four subjects share each pass over the sums.
            for (place, r) in fours.iter().enumerate() {
                let [a, b, c, d] = [0, 1, 2, 3].map(|k| &self.row(4 * place + k)[..sums.len()]);
                for (j, (sum, m)) in sums.iter_mut().zip(mean).enumerate() {
                    *sum += (r[0] * (a[j] - m) + r[1] * (b[j] - m))
                        + (r[2] * (c[j] - m) + r[3] * (d[j] - m));
                }
            }
            for (subject, residual) in (4 * fours.len()..).zip(rest) {
                for (sum, x, m) in itertools::izip!(&mut *sums, self.row(subject), mean) {
                    *sum += residual * (x - m);
                }
            }
            sums.iter_mut().zip(&self.shrink).for_each(|(sum, shrink)| *sum *= shrink);
        });
    }
}
