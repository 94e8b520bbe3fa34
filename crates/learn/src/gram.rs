//! The inner products of subjects' feature vectors: all that a kernel method needs of them.

use ndarray::{Array1, Array2, ArrayView2, Axis};

use crate::linalg;

/// With subject i's features written `μ + xᵢ`, for a label-free offset `μ`, the products `xᵢ·xⱼ`.
///
/// Leaving `μ` out keeps large feature means from cancelling. Linear and RBF machines do not
/// depend on it; the other fields recover what does.
#[derive(Clone, Debug, PartialEq)]
pub struct Gram {
    /// `xᵢ·xⱼ`: square, symmetric and in row order.
    pub products: Array2<f64>,
    /// `xᵢ·μ`
    pub with_offset: Array1<f64>,
    /// `xᵢ·1`
    pub sums: Array1<f64>,
    /// `μ·μ`
    pub offset_square: f64,
    /// `μ·1`
    pub offset_sum: f64,
    /// The number of features.
    pub width: usize,
}

impl Gram {
    /// Of subjects × features, with the mean of the first `train` rows as the offset.
    pub fn of(features: ArrayView2<f64>, train: usize) -> Self {
        let offset =
            features.slice(ndarray::s![..train, ..]).sum_axis(Axis(0)) / train.max(1) as f64;
        let centred = &features - &offset;
        let mut products = Array2::zeros((features.nrows(), features.nrows()));
        linalg::add_gram(&mut products, centred.view());
        linalg::mirror(&mut products);
        Self {
            products,
            with_offset: centred.dot(&offset),
            sums: centred.sum_axis(Axis(1)),
            offset_square: offset.dot(&offset),
            offset_sum: offset.sum(),
            width: features.ncols(),
        }
    }

    pub fn rows(&self) -> usize {
        self.products.nrows()
    }

    /// Of these subjects only, in this order.
    pub fn select(&self, rows: &[usize]) -> Self {
        let mut products = Vec::with_capacity(rows.len() * rows.len());
        for &row in rows {
            let all = self.products.row(row).to_slice().expect("products are in row order");
            products.extend(rows.iter().map(|&column| all[column]));
        }
        Self {
            products: Array2::from_shape_vec((rows.len(), rows.len()), products).expect("square"),
            with_offset: self.with_offset.select(Axis(0), rows),
            sums: self.sums.select(Axis(0), rows),
            ..*self
        }
    }

    /// The product of two subjects' whole feature vectors, offset included.
    pub fn uncentred(&self, i: usize, j: usize) -> f64 {
        self.products[[i, j]] + self.with_offset[i] + self.with_offset[j] + self.offset_square
    }

    /// The variance of all feature values of the first `train` subjects.
    pub fn entry_variance(&self, train: usize) -> f64 {
        let entries = (train * self.width) as f64;
        let mean = (0..train).map(|i| self.sums[i] + self.offset_sum).sum::<f64>() / entries;
        (0..train).map(|i| self.uncentred(i, i)).sum::<f64>() / entries - mean * mean
    }

    /// Of the features multiplied by `√weight`.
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
