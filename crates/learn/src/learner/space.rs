//! These are the two spaces in which a linear or kernel machine can be solved: that of the
//! subjects, and that of the features. The solvers work in whichever is smaller.

use std::cell::OnceCell;

use ndarray::{Array1, Array2, ArrayView2, Axis, s};
use orchestrator_simd::vectorised;

use super::kernel::{Centred, Kernel, KernelRows};
use super::{FittedEstimator, Input};
use crate::linalg;
use crate::tile;

/// Tells whether a linear machine on `width` features and `train` subjects is solved sooner on its
/// features than on its kernel. At this ratio a step of the solvers costs the same in both.
pub fn has_few_features(train: usize, width: usize) -> bool {
    5 * width <= 2 * train
}

pub(super) enum Space<'a> {
    Subjects(Centred<'a>),
    Features(Coordinates<'a>),
}

/// These are the features of all subjects, centred and scaled as [`Centred`] does a linear kernel.
pub(super) struct Coordinates<'a> {
    /// This is subjects × features in their own units, with the training subjects first.
    features: &'a [f64],
    shape: (usize, usize),
    train: usize,
    location: Location,
    /// This is the training subjects' mean squared distance from their mean, or 1 if they do not
    /// differ.
    scale: f64,
    /// This matrix is made only for the solvers that need it whole.
    rows: OnceCell<Array2<f64>>,
}

/// This is where the training subjects' features lie, and how widely they spread.
struct Location {
    /// Distances from the first subject lose nothing to a large mean, and are exactly 0 for a
    /// constant feature.
    origin: Array1<f64>,
    /// This is the mean, less the origin.
    shift: Array1<f64>,
    /// This is the mean squared distance from the mean.
    spread: f64,
}

impl Location {
    fn of(features: ArrayView2<f64>, train: usize) -> Self {
        let origin = features.row(0).to_owned();
        let [sums, squares] = tile::column_sums(features, 0..train, origin.view(), |x, first| {
            [x - first, (x - first) * (x - first)]
        });
        let shift = sums / train as f64;
        Self { spread: squares.sum() / train as f64 - shift.dot(&shift), origin, shift }
    }

    fn scale(&self) -> Option<f64> {
        Some(self.spread).filter(|spread| spread.is_finite() && *spread > 0.0)
    }
}

impl<'a> Coordinates<'a> {
    /// `features` are in row order.
    fn new(features: ArrayView2<'a, f64>, train: usize) -> Self {
        let location = Location::of(features, train);
        let scale = location.scale().unwrap_or(1.0);
        let (shape, features) = (features.dim(), features.to_slice().expect("in row order"));
        Self { features, shape, train, location, scale, rows: OnceCell::new() }
    }

    pub fn width(&self) -> usize {
        self.shape.1
    }

    /// Writes a subject's coordinates, each times `factor`.
    pub fn write_row(&self, subject: usize, factor: f64, out: &mut [f64]) {
        let Location { origin, shift, spread } = &self.location;
        if self.location.scale().is_none() {
            // After an overflow the held-out values are NaN too, which the search reports.
            let is_known = spread.is_finite() || subject < self.train;
            return out.fill(if is_known { 0.0 } else { f64::NAN });
        }
        let row = &self.features[subject * self.width()..];
        let [origin, shift] = [origin.view(), shift.view()].map(tile::entries);
        let factor = factor * self.scale.sqrt().recip();
        vectorised(
            #[inline(always)]
            || {
                for (out, x, first, shift) in itertools::izip!(out, row, origin, shift) {
                    *out = (x - first - shift) * factor;
                }
            },
        );
    }

    pub fn all(&self) -> ArrayView2<'_, f64> {
        let whole = || {
            let mut rows = Array2::zeros(self.shape);
            for (subject, row) in rows.rows_mut().into_iter().enumerate() {
                self.write_row(subject, 1.0, row.into_slice().expect("in row order"));
            }
            rows
        };
        self.rows.get_or_init(whole).view()
    }

    pub fn training(&self) -> ArrayView2<'_, f64> {
        self.all().slice_move(s![..self.train, ..])
    }

    pub fn held_out(&self) -> ArrayView2<'_, f64> {
        self.all().slice_move(s![self.train.., ..])
    }

    /// Turns a model on these coordinates into one on the features in their own units.
    pub fn fitted(&self, weights: Array1<f64>, intercept: f64) -> FittedEstimator {
        let (weights, mean) =
            (weights / self.scale.sqrt(), &self.location.origin + &self.location.shift);
        FittedEstimator::Linear {
            intercept: intercept - weights.dot(&mean),
            weights: weights.to_vec(),
        }
    }
}

impl Space<'_> {
    /// Runs `work` in the smaller space of a linear machine on the first `train` subjects.
    pub fn linear<T>(input: Input, train: usize, work: impl FnOnce(&Space) -> T) -> T {
        match input {
            Input::Features(features) if has_few_features(train, features.ncols()) => work(
                &Space::Features(Coordinates::new(features.as_standard_layout().view(), train)),
            ),
            _ => work(&Space::Subjects(Centred::new(Kernel::Linear, &input.gram(train), train))),
        }
    }

    /// Returns the [scale](Self::scale) of [`Self::linear`], without copying the features.
    pub fn linear_scale(input: Input, train: usize) -> f64 {
        match input {
            Input::Features(features) if has_few_features(train, features.ncols()) => {
                Location::of(features.as_standard_layout().view(), train).scale().unwrap_or(1.0)
            }
            _ => Self::linear(input, train, |space| space.scale()),
        }
    }

    pub fn train(&self) -> usize {
        match self {
            Self::Subjects(kernel) => kernel.train,
            Self::Features(coordinates) => coordinates.train,
        }
    }

    /// Returns the number of subjects, training and held out.
    pub fn rows(&self) -> usize {
        match self {
            Self::Subjects(kernel) => kernel.rows,
            Self::Features(coordinates) => coordinates.shape.0,
        }
    }

    /// Returns the mean diagonal that the centred training kernel had before it was scaled to 1.
    pub fn scale(&self) -> f64 {
        match self {
            Self::Subjects(kernel) => kernel.scale,
            Self::Features(coordinates) => coordinates.scale,
        }
    }

    /// Returns `false` if the products of the features overflowed. No fit has then converged.
    pub fn is_finite(&self) -> bool {
        match self {
            Self::Subjects(kernel) => kernel.finite,
            Self::Features(coordinates) => coordinates.location.spread.is_finite(),
        }
    }

    /// Tells whether the training subjects differ at all.
    pub fn varies(&self) -> bool {
        match self {
            Self::Subjects(kernel) => kernel.varies(),
            Self::Features(coordinates) => coordinates.location.scale().is_some(),
        }
    }

    /// Returns the length of the training subject who is furthest from the mean, or 1 if more.
    pub fn radius(&self) -> f64 {
        match self {
            Self::Subjects(kernel) => kernel.radius(),
            Self::Features(coordinates) => {
                let training = coordinates.training();
                training.rows().into_iter().map(|row| row.dot(&row)).fold(1.0, f64::max).sqrt()
            }
        }
    }

    /// Returns the kernel among some of the training subjects.
    pub fn kernel_among(&self, subjects: &[usize]) -> KernelRows {
        match self {
            Self::Subjects(kernel) => KernelRows::from_fn(subjects.len(), |i, out| {
                let row = kernel.row(subjects[i]);
                out.iter_mut().zip(subjects).for_each(|(out, &other)| *out = row[other]);
            }),
            Self::Features(coordinates) => {
                let mut chosen = Array2::zeros((subjects.len(), coordinates.width()));
                for (mut out, &subject) in chosen.rows_mut().into_iter().zip(subjects) {
                    out.assign(&coordinates.all().row(subject));
                }
                let products = linalg::symmetric_product(chosen.view(), chosen.t());
                KernelRows::from_fn(subjects.len(), |i, out| {
                    out.copy_from_slice(tile::entries(products.index_axis(Axis(0), i)));
                })
            }
        }
    }
}
