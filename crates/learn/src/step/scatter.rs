//! These are the sums of squares and products of some subjects' features, which are all that a
//! Gaussian process needs of them.

use ndarray::{Array2, ArrayView1, ArrayView2, Axis, CowArray, Ix2};

use crate::linalg;
use crate::tile::entries;

pub(crate) enum Scatter<'a> {
    /// This is `X Xᵀ`, in rows that are contiguous.
    Products(CowArray<'a, f64, Ix2>),
    /// This is `X` itself, where it has few columns.
    Features(Array2<f64>),
}

impl Scatter<'_> {
    /// Returns the scatter of the subjects at these positions.
    pub fn select(&self, positions: &[usize]) -> Scatter<'static> {
        match self {
            Self::Products(products) => {
                let count = positions.len();
                let mut own = Vec::with_capacity(count * count);
                for row in positions.iter().map(|&i| entries(products.row(i))) {
                    own.extend(positions.iter().map(|&j| row[j]));
                }
                Scatter::Products(
                    Array2::from_shape_vec((count, count), own).expect("square").into(),
                )
            }
            Self::Features(features) => Scatter::Features(features.select(Axis(0), positions)),
        }
    }

    /// Returns the sum of the squares of all features.
    pub fn total(&self) -> f64 {
        match self {
            Self::Products(products) => products.diag().sum(),
            Self::Features(features) => features.fold(0.0, |sum, x| sum + x * x),
        }
    }

    /// Returns the part of the total that the mean of a group of subjects accounts for.
    pub fn of_mean(&self, group: &[usize]) -> f64 {
        let square_of_sum = match self {
            Self::Products(products) => {
                let sum = |row: ArrayView1<f64>| group.iter().map(|&j| row[j]).sum::<f64>();
                group.iter().map(|&i| sum(products.row(i))).sum::<f64>()
            }
            Self::Features(features) => {
                features.select(Axis(0), group).sum_axis(Axis(0)).pow2().sum()
            }
        };
        square_of_sum / group.len() as f64
    }

    /// Returns `Z X Xᵀ Zᵀ`, where `Z` is terms × subjects.
    pub fn along(&self, terms: ArrayView2<f64>) -> Array2<f64> {
        match self {
            Self::Products(products) => {
                linalg::product(linalg::product(terms, products.view()).view(), terms.t())
            }
            Self::Features(features) => {
                let sums = linalg::product(terms, features.view());
                linalg::product(sums.view(), sums.t())
            }
        }
    }
}
