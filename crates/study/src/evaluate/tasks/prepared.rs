//! This module encodes a kernel or transformed features for the store.

use bytes::Bytes;
use ndarray::{Array1, Array2};
use orchestrator_learn::cv::{InputForm, Prepared};
use orchestrator_learn::gram::Gram;
use orchestrator_learn::linalg;

/// Writes little-endian doubles. The rows and the width come first, and then the features by rows,
/// or the kernel's offset terms and lower triangle.
pub fn write_prepared(prepared: &Prepared) -> Bytes {
    let mut bytes = Vec::new();
    let mut put = |values: &mut dyn ExactSizeIterator<Item = &f64>| {
        bytes.reserve(8 * values.len());
        values.for_each(|value| bytes.extend(value.to_le_bytes()));
    };
    match prepared {
        Prepared::Features(features) => {
            put(&mut [features.nrows() as f64, features.ncols() as f64].iter());
            put(&mut features.iter());
        }
        Prepared::Gram(gram) => {
            put(&mut [gram.rows() as f64, gram.width as f64, gram.offset_square, gram.offset_sum]
                .iter());
            put(&mut gram.with_offset.iter());
            put(&mut gram.sums.iter());
            gram.products
                .rows()
                .into_iter()
                .enumerate()
                .for_each(|(row, products)| put(&mut products.iter().take(row + 1)));
        }
    }
    bytes.into()
}

pub fn read_prepared(form: InputForm, bytes: &[u8]) -> Option<Prepared> {
    let mut words = bytes.as_chunks::<8>().0;
    let mut take =
        |count: usize| Some(words.split_off(..count)?.iter().map(|word| f64::from_le_bytes(*word)));
    let [rows, width] = take(2)?.map(|count| count as usize).collect::<Vec<_>>()[..] else {
        return None;
    };
    if form == InputForm::Features {
        return Array2::from_shape_vec((rows, width), take(rows * width)?.collect())
            .ok()
            .map(Prepared::Features);
    }
    let [offset_square, offset_sum] = take(2)?.collect::<Vec<_>>()[..] else { return None };
    let (with_offset, sums) = (Array1::from_iter(take(rows)?), Array1::from_iter(take(rows)?));
    let mut products = Array2::zeros((rows, rows));
    for (row, mut out) in products.rows_mut().into_iter().enumerate() {
        out.as_slice_mut()?
            .iter_mut()
            .zip(take(row + 1)?)
            .for_each(|(out, product)| *out = product);
    }
    linalg::mirror(&mut products);
    Some(Prepared::Gram(Gram { products, with_offset, sums, offset_square, offset_sum, width }))
}
