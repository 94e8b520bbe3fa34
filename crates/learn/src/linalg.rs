//! This module does dense linear algebra on `ndarray` types. Only this file names faer, always on
//! one thread, so that results do not depend on the machine's load and its generic code is compiled
//! once.

use faer::linalg::matmul::matmul;
use faer::linalg::matmul::triangular::{self, BlockStructure};
use faer::linalg::solvers::{DenseSolveCore, Solve};
use faer::{Accum, Mat, MatMut, MatRef, Par, Side};
use ndarray::{Array1, Array2, ArrayView2, ArrayViewMut2};
use orchestrator_simd::vectorised;

/// Returns `a b`.
pub fn product(a: ArrayView2<f64>, b: ArrayView2<f64>) -> Array2<f64> {
    let mut out = Array2::zeros((a.nrows(), b.ncols()));
    add_product(&mut out, 1.0, a, b);
    out
}

/// Returns `a v`.
pub fn times_vector(a: ArrayView2<f64>, v: &[f64]) -> Array1<f64> {
    let row = ArrayView2::from_shape((1, v.len()), v).expect("one row");
    product(row, a.t()).remove_axis(ndarray::Axis(0))
}

/// Computes `out += scale · a b`.
pub fn add_product(out: &mut Array2<f64>, scale: f64, a: ArrayView2<f64>, b: ArrayView2<f64>) {
    add_product_to(out.view_mut(), scale, a, b);
}

/// Works like [`add_product`], on part of a matrix.
pub fn add_product_to(out: ArrayViewMut2<f64>, scale: f64, a: ArrayView2<f64>, b: ArrayView2<f64>) {
    matmul(transposed_mut(out), Accum::Add, view(b.t()), view(a.t()), scale, Par::Seq);
}

/// Computes `out = a b`, in single precision.
pub fn single_product(out: ArrayViewMut2<f32>, a: ArrayView2<f32>, b: ArrayView2<f32>) {
    matmul(transposed_mut(out), Accum::Replace, view(b.t()), view(a.t()), 1.0, Par::Seq);
}

/// Adds `x xᵀ` to the lower triangle of `out`. [`mirror`] completes it.
pub fn add_gram(out: &mut Array2<f64>, x: ArrayView2<f64>) {
    add_lower(out, x, x.t());
}

/// Returns `a b`, for a product that is known to be symmetric.
pub fn symmetric_product(a: ArrayView2<f64>, b: ArrayView2<f64>) -> Array2<f64> {
    let mut out = Array2::zeros((a.nrows(), a.nrows()));
    add_lower(&mut out, a, b);
    mirror(&mut out);
    out
}

fn add_lower(out: &mut Array2<f64>, a: ArrayView2<f64>, b: ArrayView2<f64>) {
    let (half, full) = (BlockStructure::TriangularUpper, BlockStructure::Rectangular);
    let (out, left, right) = (transposed_mut(out.view_mut()), view(b.t()), view(a.t()));
    triangular::matmul(out, half, Accum::Add, left, full, right, full, 1.0, Par::Seq);
}

/// Copies the lower triangle of a square matrix over the upper.
pub fn mirror(matrix: &mut Array2<f64>) {
    /// The rows of a square of this side are whole cache lines.
    const SIDE: usize = 8;
    let size = matrix.nrows();
    let entries = matrix.as_slice_mut().expect("outputs are in row order");
    vectorised(
        #[inline(always)]
        || {
            for first in (0..size).step_by(SIDE) {
                let end = size.min(first + SIDE);
                let squares = if end - first == SIDE { first } else { 0 };
                for left in (0..squares).step_by(SIDE) {
                    let mut square = [[0.0; SIDE]; SIDE];
                    for (k, row) in square.iter_mut().enumerate() {
                        row.copy_from_slice(&entries[(first + k) * size + left..][..SIDE]);
                    }
                    for k in 0..SIDE {
                        let column: [f64; SIDE] = std::array::from_fn(|row| square[row][k]);
                        entries[(left + k) * size + first..][..SIDE].copy_from_slice(&column);
                    }
                }
                for column in squares..end {
                    for row in first.max(column + 1)..end {
                        entries[column * size + row] = entries[row * size + column];
                    }
                }
            }
        },
    );
}

/// Inverts a small positive semidefinite matrix by the sweep operator (Goodnight 1979), and
/// returns its log determinant. A row that adds at most `tolerance` to the rows before it is left
/// out of both, and becomes zero.
pub fn invert(matrix: &mut Array2<f64>, tolerance: f64) -> f64 {
    let size = matrix.nrows();
    let entries = matrix.as_slice_mut().expect("outputs are in row order");
    let (mut swept, mut factors) = (vec![0.0; size], vec![0.0; size]);
    let mut log_determinant = 0.0;
    vectorised(
        #[inline(always)]
        || {
            for k in 0..size {
                let (pivot, mut inverse) = (entries[k * size + k], 0.0);
                if pivot > tolerance {
                    inverse = pivot.recip();
                    log_determinant += pivot.ln();
                }
                entries[k * size + k] = 1.0;
                swept.iter_mut().zip(&entries[k * size..]).for_each(|(out, x)| *out = x * inverse);
                // Clearing the column first keeps the stores apart from the vector loads below.
                for (factor, row) in factors.iter_mut().zip(entries.chunks_exact_mut(size)) {
                    *factor = std::mem::take(&mut row[k]);
                }
                for (factor, row) in factors.iter().zip(entries.chunks_exact_mut(size)) {
                    row.iter_mut().zip(&swept).for_each(|(x, swept)| *x -= factor * swept);
                }
                entries[k * size..][..size].copy_from_slice(&swept);
            }
        },
    );
    log_determinant
}

/// Returns the eigenvalues of a symmetric matrix in ascending order, and its eigenvectors as
/// columns. The matrix must be finite.
pub fn eigen(symmetric: ArrayView2<f64>) -> Option<(Array1<f64>, Array2<f64>)> {
    let found = view(symmetric).self_adjoint_eigen(Side::Lower).ok()?;
    Some((found.S().column_vector().iter().copied().collect(), owned(found.U())))
}

/// This is the factor `L` of a positive definite matrix `L Lᵀ`.
pub struct Cholesky(faer::linalg::solvers::Llt<f64>);

impl Cholesky {
    /// Returns `None` unless the matrix is positive definite.
    pub fn of(symmetric: ArrayView2<f64>) -> Option<Self> {
        view(symmetric).llt(Side::Lower).ok().map(Self)
    }

    /// Returns `(L Lᵀ)⁻¹ b`.
    pub fn solve(&self, b: ArrayView2<f64>) -> Array2<f64> {
        let mut solution: Mat<f64> = view(b).to_owned();
        self.0.solve_in_place(solution.as_mut());
        owned(solution.as_ref())
    }

    pub fn inverse(&self) -> Array2<f64> {
        owned(self.0.inverse().transpose())
    }

    pub fn log_determinant(&self) -> f64 {
        2.0 * self.0.L().diagonal().column_vector().iter().map(|d| d.ln()).sum::<f64>()
    }
}

fn view<T>(a: ArrayView2<'_, T>) -> MatRef<'_, T> {
    // SAFETY: the pointer, shape and strides come from a view that is borrowed for as long.
    unsafe {
        MatRef::from_raw_parts(a.as_ptr(), a.nrows(), a.ncols(), a.strides()[0], a.strides()[1])
    }
}

/// faer is fastest on columns, and the rows of an array are the columns of its transpose.
fn transposed_mut<T>(mut a: ArrayViewMut2<'_, T>) -> MatMut<'_, T> {
    let ((rows, columns), strides) = (a.dim(), [a.strides()[0], a.strides()[1]]);
    // SAFETY: the pointer, shape and strides come from an exclusive view that is given up for as long.
    unsafe { MatMut::from_raw_parts_mut(a.as_mut_ptr(), columns, rows, strides[1], strides[0]) }
}

fn owned(a: MatRef<'_, f64>) -> Array2<f64> {
    let mut out = Array2::zeros((a.nrows(), a.ncols()));
    transposed_mut(out.view_mut()).copy_from(a.transpose());
    out
}
