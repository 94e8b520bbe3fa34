//! This module holds the inner products of subjects' feature vectors, which are all that a kernel
//! method needs of them.

use ndarray::{Array1, Array2, ArrayView2, Axis, s};
use orchestrator_simd::vectorised;

use crate::tile::{self, TILE};
use crate::{linalg, row_products};

/// This holds the products `xᵢ·xⱼ`, where subject i's features are `μ + xᵢ` for a label-free offset
/// `μ`.
///
/// Leaving `μ` out keeps large feature means from cancelling. Linear and RBF machines do not
/// depend on it; the other fields recover what does.
#[derive(Clone, Debug, PartialEq)]
pub struct Gram {
    /// This matrix of `xᵢ·xⱼ` is square, symmetric and in row order.
    pub products: Array2<f64>,
    /// This is `xᵢ·μ`.
    pub with_offset: Array1<f64>,
    /// This is `xᵢ·1`.
    pub sums: Array1<f64>,
    /// This is `μ·μ`.
    pub offset_square: f64,
    /// This is `μ·1`.
    pub offset_sum: f64,
    /// This is the number of features.
    pub width: usize,
}

impl Gram {
    /// Returns the products of subjects × features, with the mean of the first `train` rows as the
    /// offset.
    pub fn of(features: ArrayView2<f64>, train: usize) -> Self {
        let mut sum = Accumulator::new(features.nrows(), features.ncols(), train);
        sum.add(features.as_standard_layout().view());
        sum.finish()
    }

    pub fn rows(&self) -> usize {
        self.products.nrows()
    }

    /// Returns the products of these subjects only, in this order.
    pub fn select(&self, rows: &[usize]) -> Self {
        // A fit's subjects are mostly neighbours, so a row is copied in stretches. Each copy has one
        // length, which needs no call, and the next overwrites what it took too much.
        const STRETCH: usize = 8;
        let runs = rows.chunk_by(|a, b| a + 1 == *b).flat_map(|run| run.chunks(STRETCH));
        let stretches: Vec<(usize, usize)> = runs.map(|run| (run[0], run.len())).collect();
        let all = self.products.as_slice().expect("products are in row order");
        let (mut products, mut own) =
            (Vec::with_capacity(rows.len() * rows.len()), vec![0.0; rows.len() + STRETCH]);
        vectorised(
            #[inline(always)]
            || {
                for &row in rows {
                    let (source, mut filled) = (&all[row * self.rows()..], 0);
                    for &(first, length) in &stretches {
                        match source[first..].first_chunk::<STRETCH>() {
                            Some(stretch) => own[filled..][..STRETCH].copy_from_slice(stretch),
                            None => {
                                own[filled..][..length].copy_from_slice(&source[first..][..length])
                            }
                        }
                        filled += length;
                    }
                    products.extend_from_slice(&own[..filled]);
                }
            },
        );
        Self {
            products: Array2::from_shape_vec((rows.len(), rows.len()), products).expect("square"),
            with_offset: self.with_offset.select(Axis(0), rows),
            sums: self.sums.select(Axis(0), rows),
            ..*self
        }
    }

    /// Returns the product of two subjects' whole feature vectors, offset included.
    pub fn uncentred(&self, i: usize, j: usize) -> f64 {
        self.products[[i, j]] + self.with_offset[i] + self.with_offset[j] + self.offset_square
    }

    /// Returns the variance of all feature values of the first `train` subjects.
    pub fn entry_variance(&self, train: usize) -> f64 {
        let entries = (train * self.width) as f64;
        let mean = (0..train).map(|i| self.sums[i] + self.offset_sum).sum::<f64>() / entries;
        (0..train).map(|i| self.uncentred(i, i)).sum::<f64>() / entries - mean * mean
    }

    /// Returns the products of the features multiplied by `√weight`.
    pub fn scaled(mut self, weight: f64) -> Self {
        self.products *= weight;
        self.with_offset *= weight;
        self.offset_square *= weight;
        self.sums *= weight.sqrt();
        self.offset_sum *= weight.sqrt();
        self
    }

    /// Appends the features of `other`, which describes the same subjects.
    pub fn concatenate(&mut self, other: &Self) {
        self.products += &other.products;
        self.with_offset += &other.with_offset;
        self.sums += &other.sums;
        self.offset_square += other.offset_square;
        self.offset_sum += other.offset_sum;
        self.width += other.width;
    }
}

/// Builds a [`Gram`] from tiles of columns.
pub(crate) struct Accumulator {
    train: usize,
    width: usize,
    /// Centred columns wait here until there are enough for an efficient product. Below the
    /// subjects stand the offset and a row of ones, so that one product gives every field.
    pending: Array2<f64>,
    filled: usize,
    products: Array2<f64>,
}

impl Accumulator {
    /// Prepares for about `width` columns in all, with the mean of the first `train` rows as the
    /// offset.
    pub fn new(rows: usize, width: usize, train: usize) -> Self {
        let mut pending = Array2::zeros((rows + 2, width.clamp(1, Self::depth(rows))));
        pending.row_mut(rows + 1).fill(1.0);
        Self { train, pending, filled: 0, width: 0, products: Array2::zeros((rows + 2, rows + 2)) }
    }

    /// Returns how many columns go into one product. Many subjects need more, to repay a pass over
    /// the sums.
    pub fn depth(rows: usize) -> usize {
        if rows <= 1000 { TILE } else { 4 * TILE }
    }

    pub fn add(&mut self, mut tile: ArrayView2<f64>) {
        let rows = tile.nrows();
        while tile.ncols() > 0 {
            let count = tile.ncols().min(self.pending.ncols() - self.filled);
            let (part, rest) = tile.split_at(Axis(1), count);
            let free = self.pending.slice_mut(s![..=rows, self.filled..self.filled + count]);
            let (mut centred, offset) = free.split_at(Axis(0), rows);
            let mut offset = offset.remove_axis(Axis(0));
            let [sums] = tile::column_sums(part, 0..self.train.min(rows), part.row(0), |x, _| [x]);
            offset.assign(&sums);
            offset /= self.train.max(1) as f64;
            for (out, row) in centred.rows_mut().into_iter().zip(part.rows()) {
                tile::update(out, row, offset.view(), |_, x, mean| x - mean);
            }
            self.filled += count;
            if self.filled == self.pending.ncols() {
                self.flush();
            }
            tile = rest;
        }
    }

    /// Adds columns whose values already lie around 0, and which therefore need no offset. Those
    /// of a few subjects are then multiplied where they lie. Every tile must come this way.
    pub fn add_centred(&mut self, tile: ArrayView2<f64>) {
        let (rows, count) = tile.dim();
        if self.pending.nrows() > row_products::MOST_ROWS {
            return self.add(tile);
        }
        let zeros_and_ones = self.pending.slice(s![rows.., ..count]);
        row_products::add(&mut self.products, &[tile, zeros_and_ones]);
        self.width += count;
    }

    fn flush(&mut self) {
        let pending = self.pending.slice(s![.., ..self.filled]);
        match pending.nrows() <= row_products::MOST_ROWS {
            true => row_products::add(&mut self.products, &[pending]),
            false => linalg::add_gram(&mut self.products, pending),
        }
        self.width += std::mem::take(&mut self.filled);
    }

    pub fn finish(mut self) -> Gram {
        if self.filled > 0 {
            self.flush();
        }
        let rows = self.products.nrows() - 2;
        let with_offset = self.products.slice(s![rows, ..rows]).to_owned();
        let sums = self.products.slice(s![rows + 1, ..rows]).to_owned();
        let offset_square = self.products[[rows, rows]];
        let offset_sum = self.products[[rows + 1, rows]];
        // The two extra rows are cut in place, since a second matrix may not fit.
        let (mut entries, _) = self.products.into_raw_vec_and_offset();
        for row in 1..rows {
            entries.copy_within(row * (rows + 2)..=row * (rows + 3), row * rows);
        }
        entries.truncate(rows * rows);
        let mut products = Array2::from_shape_vec((rows, rows), entries).expect("square");
        linalg::mirror(&mut products);
        Gram { products, with_offset, sums, offset_square, offset_sum, width: self.width }
    }
}
