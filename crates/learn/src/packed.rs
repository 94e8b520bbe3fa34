//! This multiplies many vectors by one matrix, which is rearranged once for all of its products.
//!
//! The solvers multiply by the same matrix hundreds of times, and faer would rearrange it for each
//! product. faer also picks its order of summation by the shape of the product. Here each vector's
//! result has the same bits whichever other vectors are multiplied with it.

use bytemuck::Pod;
use ndarray::{ArrayView2, Axis};
use pulp::Simd;

use crate::simd::{Aligned, with_simd};

/// This many rows of a panel stay in the first-level cache.
const DEPTH: usize = 256;
/// A panel has at most this many columns on any processor.
const WIDEST_PANEL: usize = 32;

/// This is `f32` or `f64`, with the vector operations that a product needs.
pub trait Real: Pod {
    type Vector<S: Simd>: Pod;

    fn rounded(value: f64) -> Self;

    /// Returns `sum + self · vector`.
    fn add_times<S: Simd>(
        self,
        simd: S,
        vector: Self::Vector<S>,
        sum: Self::Vector<S>,
    ) -> Self::Vector<S>;
}

impl Real for f32 {
    type Vector<S: Simd> = S::f32s;

    #[inline(always)]
    fn rounded(value: f64) -> Self {
        value as f32
    }

    #[inline(always)]
    fn add_times<S: Simd>(self, simd: S, vector: S::f32s, sum: S::f32s) -> S::f32s {
        simd.mul_add_e_f32s(simd.splat_f32s(self), vector, sum)
    }
}

impl Real for f64 {
    type Vector<S: Simd> = S::f64s;

    #[inline(always)]
    fn rounded(value: f64) -> Self {
        value
    }

    #[inline(always)]
    fn add_times<S: Simd>(self, simd: S, vector: S::f64s, sum: S::f64s) -> S::f64s {
        simd.mul_add_e_f64s(simd.splat_f64s(self), vector, sum)
    }
}

/// This is a matrix, stored as panels of columns that are two SIMD vectors wide.
pub struct Packed<T> {
    rows: usize,
    columns: usize,
    panels: Aligned<T>,
}

/// These are the results of one multiplication, each padded with zeros.
pub struct Products<T> {
    stride: usize,
    entries: Aligned<T>,
}

impl<T: Real> Products<T> {
    pub fn rows(&self) -> std::slice::ChunksExact<'_, T> {
        self.entries.chunks_exact(self.stride)
    }
}

fn panel_width<S: Simd, T: Real>(_: S) -> usize {
    2 * size_of::<T::Vector<S>>() / size_of::<T>()
}

impl<T: Real> Packed<T> {
    pub fn new(matrix: ArrayView2<f64>) -> Self {
        let (rows, columns) = matrix.dim();
        let width = with_simd!(|simd| panel_width::<_, T>(simd));
        let mut panels = Aligned::zeros(rows * columns.next_multiple_of(width));
        let parts = matrix.axis_chunks_iter(Axis(1), width);
        for (panel, part) in panels.chunks_exact_mut((rows * width).max(1)).zip(parts) {
            if part.strides()[1] == 1 {
                for (out, row) in panel.chunks_exact_mut(width).zip(part.rows()) {
                    let row = crate::tile::entries(row);
                    out.iter_mut().zip(row).for_each(|(out, &entry)| *out = T::rounded(entry));
                }
                continue;
            }
            for (place, column) in part.columns().into_iter().enumerate() {
                for row in 0..rows {
                    panel[row * width + place] = T::rounded(column[row]);
                }
            }
        }
        Self { rows, columns, panels }
    }

    /// Multiplies each of `vectors`, as a row, by the matrix. Entries past its rows are ignored.
    pub fn multiply<'a>(&self, vectors: impl IntoIterator<Item = &'a [T]>) -> Products<T> {
        let vectors: Vec<&[T]> = vectors.into_iter().collect();
        let stride = self.columns.max(1).next_multiple_of(WIDEST_PANEL);
        let mut products = Products { stride, entries: Aligned::zeros(vectors.len() * stride) };
        self.accumulate(&vectors, &mut products);
        products
    }

    fn accumulate(&self, vectors: &[&[T]], products: &mut Products<T>) {
        with_simd!(|simd| self.accumulate_with(simd, vectors, products));
    }

    #[inline(always)]
    fn accumulate_with<S: Simd>(&self, simd: S, vectors: &[&[T]], products: &mut Products<T>) {
        let (width, stride) = (panel_width::<S, T>(simd), products.stride);
        for first in (0..self.rows).step_by(DEPTH) {
            let depth = DEPTH.min(self.rows - first);
            for column in (0..self.columns).step_by(width) {
                let panel = &self.panels[column * self.rows + first * width..][..depth * width];
                let mut done = 0;
                while done < vectors.len() {
                    let (rest, out) =
                        (&vectors[done..], &mut products.entries[done * stride + column..]);
                    // The sums of a tile must fit in the processor's registers.
                    done += match rest.len() {
                        8.. if S::REGISTER_COUNT >= 32 => {
                            add_tile::<S, T, 8>(simd, rest, first, panel, out, stride)
                        }
                        6.. => add_tile::<S, T, 6>(simd, rest, first, panel, out, stride),
                        4.. => add_tile::<S, T, 4>(simd, rest, first, panel, out, stride),
                        2.. => add_tile::<S, T, 2>(simd, rest, first, panel, out, stride),
                        _ => add_tile::<S, T, 1>(simd, rest, first, panel, out, stride),
                    };
                }
            }
        }
    }
}

/// Adds the products of the first `COUNT` vectors, from their entry `first` on, with part of a
/// panel. Returns `COUNT`.
#[inline(always)]
fn add_tile<S: Simd, T: Real, const COUNT: usize>(
    simd: S,
    vectors: &[&[T]],
    first: usize,
    panel: &[T],
    out: &mut [T],
    stride: usize,
) -> usize {
    let width = panel_width::<S, T>(simd);
    let panel: &[[T::Vector<S>; 2]] = bytemuck::cast_slice(panel);
    let mut parts: [&[T]; COUNT] = [&[]; COUNT];
    for k in 0..COUNT {
        parts[k] = &vectors[k][first..][..panel.len()];
    }
    let mut sums: [[T::Vector<S>; 2]; COUNT] = [bytemuck::Zeroable::zeroed(); COUNT];
    for (row, pair) in panel.iter().enumerate() {
        for k in 0..COUNT {
            sums[k][0] = parts[k][row].add_times(simd, pair[0], sums[k][0]);
            sums[k][1] = parts[k][row].add_times(simd, pair[1], sums[k][1]);
        }
    }
    // Adding each part's sum to the total keeps the rounding error of a long sum small.
    for k in 0..COUNT {
        let totals: &mut [T::Vector<S>] = bytemuck::cast_slice_mut(&mut out[k * stride..][..width]);
        totals[0] = T::rounded(1.0).add_times(simd, sums[k][0], totals[0]);
        totals[1] = T::rounded(1.0).add_times(simd, sums[k][1], totals[1]);
    }
    COUNT
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::learner::tests::noise;
    use crate::simd::tests::on_every_instruction_set;

    #[test]
    fn a_product_is_right_and_has_the_same_bits_in_any_company() {
        on_every_instruction_set(|| {
            for (rows, columns, count) in [(1, 1, 1), (5, 33, 15), (600, 17, 23), (40, 0, 3)] {
                let (left, right) = (noise(count, rows, 1), noise(columns, rows, 2));
                let vectors = || left.rows().into_iter().map(|row| row.to_slice().unwrap());
                let (packed, expected) = (Packed::<f64>::new(right.t()), left.dot(&right.t()));
                let together = packed.multiply(vectors());
                assert_eq!(together.rows().len(), count);
                for ((found, vector), expected) in
                    together.rows().zip(vectors()).zip(expected.rows())
                {
                    assert_eq!(Some(found), packed.multiply([vector]).rows().next());
                    assert!(found.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-10));
                    assert!(found[columns..].iter().all(|&padding| padding == 0.0));
                }
            }
        });
    }
}
