//! This module makes kernels from inner products, centred on the training subjects and scaled for
//! the solvers.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::ops::Range;

use bytemuck::Pod;
use ndarray::{Array2, ArrayView2, s};
use pulp::Simd;

use crate::gram::Gram;
use crate::simd::{Aligned, dot, exp, padded, sum, with_simd};

/// This is a kernel with its parameters as numbers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kernel {
    /// `x·z`
    Linear,
    /// `exp(-γ‖x - z‖²)`
    Rbf { gamma: f64 },
    /// `(γ x·z + coef0)^degree`
    Polynomial { gamma: f64, degree: usize, coef0: f64 },
}

impl Kernel {
    /// Returns the kernel between each subject and the first `train`, in rows of the length given.
    #[inline(always)]
    fn entries(self, gram: &Gram, train: usize) -> (Cow<'_, [f64]>, usize) {
        let products = gram.products.as_slice().expect("products are in row order");
        let rows = products.chunks_exact(gram.rows().max(1)).map(|row| &row[..train]).enumerate();
        let mut entries = Vec::new();
        match self {
            Self::Linear => return (Cow::Borrowed(products), gram.rows()),
            Self::Rbf { gamma } => {
                let squares = gram.products.diag().to_vec();
                entries.resize(gram.rows() * train, 0.0);
                for ((i, products), row) in rows.zip(entries.chunks_exact_mut(train)) {
                    let own = squares[i];
                    for ((entry, product), square) in row.iter_mut().zip(products).zip(&squares) {
                        *entry = exp(-gamma * (own + square - 2.0 * product).max(0.0));
                    }
                }
            }
            Self::Polynomial { gamma, degree, coef0 } => {
                let (offsets, mut bases) = (gram.with_offset.to_vec(), vec![0.0; train]);
                entries.resize(gram.rows() * train, 1.0);
                for ((i, products), row) in rows.zip(entries.chunks_exact_mut(train)) {
                    let own = offsets[i];
                    for ((base, product), other) in bases.iter_mut().zip(products).zip(&offsets) {
                        *base = gamma * (product + (own + other) + gram.offset_square) + coef0;
                    }
                    for _ in 0..degree {
                        row.iter_mut().zip(&bases).for_each(|(entry, base)| *entry *= base);
                    }
                }
            }
        }
        (Cow::Owned(entries), train)
    }
}

/// This is a kernel among some subjects, as padded rows.
pub(super) struct KernelRows {
    pub size: usize,
    /// This is the padded length of a row.
    pub stride: usize,
    entries: Aligned<f64>,
}

impl KernelRows {
    /// `fill` writes the row of the subject at a place.
    pub fn from_fn(size: usize, fill: impl Fn(usize, &mut [f64])) -> Self {
        let stride = padded(size);
        let mut entries = Aligned::zeros(size * stride);
        entries.chunks_exact_mut(stride).enumerate().for_each(|(i, row)| fill(i, &mut row[..size]));
        Self { size, stride, entries }
    }

    #[inline(always)]
    pub fn row(&self, place: usize) -> &[f64] {
        &self.entries[place * self.stride..][..self.stride]
    }
}

/// This is the kernel between all subjects and the training subjects, with the training mean as the
/// origin of its feature space, divided by [`Self::scale`].
///
/// Neither change alters a machine with a free intercept. Together they bring the entries near 1
/// whatever the features' units, which single precision needs.
pub(super) struct Centred<'a> {
    pub train: usize,
    pub rows: usize,
    /// This is the padded length of a row.
    pub stride: usize,
    /// This is the mean diagonal before scaling, or 1 if the training subjects do not differ.
    pub scale: f64,
    /// This is `false` if the kernel overflowed. It is then all zeros, and no fit on it has
    /// converged.
    pub finite: bool,
    pub diagonal: Aligned<f64>,
    /// The number of features bounds the rank of a linear kernel.
    pub most_rank: usize,
    plain: Cow<'a, [f64]>,
    plain_stride: usize,
    /// Each is the mean of a plain row, less half the mean of the training rows. There are none if
    /// the centred kernel is zero.
    offsets: Option<Vec<f64>>,
    /// These rows are made when first needed, which for most fits is never.
    training: OnceCell<KernelRows>,
    held_out: OnceCell<Aligned<f64>>,
}

impl<'a> Centred<'a> {
    pub fn new(kernel: Kernel, gram: &'a Gram, train: usize) -> Self {
        let mut means = vec![0.0; gram.rows()];
        let (plain, plain_stride) = with_simd!(|simd| {
            let (plain, plain_stride) = kernel.entries(gram, train.max(1));
            for (mean, row) in means.iter_mut().zip(plain.chunks_exact(plain_stride)) {
                *mean = sum(simd, &row[..train]) / train as f64;
            }
            (plain, plain_stride)
        });
        let own = |i: usize| plain[i * plain_stride + i];
        let mean = means[..train].iter().sum::<f64>() / train as f64;
        let uncentred = (0..train).map(own).sum::<f64>() / train as f64;
        let finite = uncentred.is_finite() && mean.is_finite();
        // Below this, what centring leaves is rounding.
        let varies = finite && uncentred - mean > 1e-13 * uncentred.abs();
        let scale = if varies { uncentred - mean } else { 1.0 };
        means.iter_mut().for_each(|offset| *offset -= mean / 2.0);
        let square = |i| if varies { (own(i) - 2.0 * means[i]) * (1.0 / scale) } else { 0.0 };
        Self {
            train,
            rows: gram.rows(),
            stride: padded(train),
            scale,
            finite,
            diagonal: Aligned::from_fn(train, square),
            most_rank: if kernel == Kernel::Linear { gram.width.min(train) } else { train },
            plain,
            plain_stride,
            offsets: varies.then_some(means),
            training: OnceCell::new(),
            held_out: OnceCell::new(),
        }
    }

    /// Returns the padded rows of these subjects, one after another.
    pub fn block<T: Pod>(&self, subjects: Range<usize>, cast: impl Fn(f64) -> T) -> Aligned<T> {
        let mut block = Aligned::zeros(subjects.len() * self.stride);
        with_simd!(
            |_simd| for (subject, row) in subjects.zip(block.chunks_exact_mut(self.stride)) {
                self.write_row(subject, row, &cast);
            }
        );
        block
    }

    /// Writes as much of a subject's row as `row` holds, which starts as zeros.
    #[inline(always)]
    pub fn write_row<T>(&self, subject: usize, row: &mut [T], cast: impl Fn(f64) -> T) {
        let Some(offsets) = &self.offsets else { return };
        let plain = &self.plain[subject * self.plain_stride..][..self.train];
        let (own, shrink) = (offsets[subject], 1.0 / self.scale);
        for ((entry, plain), other) in row.iter_mut().zip(plain).zip(offsets) {
            *entry = cast((plain - (own + other)) * shrink);
        }
    }

    pub fn doubles(&self, subjects: Range<usize>) -> Aligned<f64> {
        self.block(subjects, |entry| entry)
    }

    /// Returns these subjects' rows without padding.
    pub fn matrix(&self, subjects: Range<usize>) -> Array2<f64> {
        let (count, entries) = (subjects.len(), self.doubles(subjects));
        let padded = ArrayView2::from_shape((count, self.stride), &entries).expect("whole rows");
        padded.slice(s![.., ..self.train]).to_owned()
    }

    /// Tells whether the training subjects differ at all.
    pub fn varies(&self) -> bool {
        self.offsets.is_some()
    }

    /// Returns the length of the training subject who is furthest from the mean, or 1 if more.
    pub fn radius(&self) -> f64 {
        self.diagonal.iter().fold(1.0, |most: f64, &square| most.max(square)).sqrt()
    }

    #[inline(always)]
    pub fn training(&self) -> &KernelRows {
        let (size, stride) = (self.train, self.stride);
        self.training.get_or_init(|| KernelRows { size, stride, entries: self.doubles(0..size) })
    }

    /// Returns a training subject's padded row.
    #[inline(always)]
    pub fn row(&self, subject: usize) -> &[f64] {
        self.training().row(subject)
    }

    /// Multiplies the training rows by padded weights. It reads one triangle, since memory sets its
    /// pace.
    #[inline(always)]
    pub fn multiply<S: Simd>(&self, simd: S, weights: &[f64], outputs: &mut [f64]) {
        outputs.fill(0.0);
        let vectors = S::as_simd_f64s(weights).0;
        for (i, &weight) in weights[..self.train].iter().enumerate() {
            let (row, own) = (S::as_simd_f64s(self.row(i)).0, i / S::F64_LANES);
            let (weight, mut sum) =
                (simd.splat_f64s(weight), simd.mul_f64s(row[own], vectors[own]));
            let earlier = S::as_mut_simd_f64s(outputs).0.iter_mut().zip(vectors);
            for ((output, &other), &entry) in earlier.zip(&row[..own]) {
                *output = simd.mul_add_e_f64s(entry, weight, *output);
                sum = simd.mul_add_e_f64s(entry, other, sum);
            }
            outputs[i] = simd.reduce_sum_f64s(sum);
        }
    }

    /// Writes the decision values of these subjects, from padded coefficients.
    pub fn score(
        &self,
        subjects: impl Iterator<Item = usize>,
        coefficients: &[f64],
        intercept: f64,
        values: &mut [f64],
    ) {
        let held_out = self.held_out.get_or_init(|| self.doubles(self.train..self.rows));
        with_simd!(|simd| for (value, subject) in values.iter_mut().zip(subjects) {
            let row = match subject.checked_sub(self.train) {
                Some(place) => &held_out[place * self.stride..][..self.stride],
                None => self.row(subject),
            };
            *value = dot(simd, row, coefficients) + intercept;
        });
    }
}
