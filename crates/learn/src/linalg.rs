//! Dense linear algebra on `ndarray` types. Only this file names faer, always on one thread, so
//! that results do not depend on the machine's load and its generic code is compiled once.

use faer::linalg::matmul::matmul;
use faer::linalg::matmul::triangular::{self, BlockStructure};
use faer::linalg::solvers::Solve;
use faer::{Accum, Mat, MatMut, MatRef, Par, Side};
use ndarray::{Array1, Array2, ArrayView2};

/// `a b`
pub fn product(a: ArrayView2<f64>, b: ArrayView2<f64>) -> Array2<f64> {
    let mut out = Array2::zeros((a.nrows(), b.ncols()));
    add_product(&mut out, 1.0, a, b);
    out
}

/// `out += scale · a b`
pub fn add_product(out: &mut Array2<f64>, scale: f64, a: ArrayView2<f64>, b: ArrayView2<f64>) {
    matmul(transposed_mut(out), Accum::Add, view(b.t()), view(a.t()), scale, Par::Seq);
}

/// Adds `x xᵀ` to the lower triangle of `out`. [`mirror`] completes it.
pub fn add_gram(out: &mut Array2<f64>, x: ArrayView2<f64>) {
    let (x, full) = (view(x), BlockStructure::Rectangular);
    let out = transposed_mut(out);
    triangular::matmul(
        out,
        BlockStructure::TriangularUpper,
        Accum::Add,
        x,
        full,
        x.transpose(),
        full,
        1.0,
        Par::Seq,
    );
}

/// Copies the lower triangle of a square matrix over the upper.
pub fn mirror(matrix: &mut Array2<f64>) {
    for row in 0..matrix.nrows() {
        for column in 0..row {
            matrix[[column, row]] = matrix[[row, column]];
        }
    }
}

/// The eigenvalues of a symmetric matrix, ascending, and its eigenvectors as columns. `None` if
/// the matrix is not finite.
pub fn eigen(symmetric: ArrayView2<f64>) -> Option<(Array1<f64>, Array2<f64>)> {
    let found = view(symmetric).self_adjoint_eigen(Side::Lower).ok()?;
    Some((found.S().column_vector().iter().copied().collect(), owned(found.U())))
}

/// The factor `L` of a positive definite matrix `L Lᵀ`.
pub struct Cholesky(faer::linalg::solvers::Llt<f64>);

impl Cholesky {
    /// `None` unless the matrix is positive definite.
    pub fn of(symmetric: ArrayView2<f64>) -> Option<Self> {
        view(symmetric).llt(Side::Lower).ok().map(Self)
    }

    /// `(L Lᵀ)⁻¹ b`
    pub fn solve(&self, b: ArrayView2<f64>) -> Array2<f64> {
        let mut solution: Mat<f64> = view(b).to_owned();
        self.0.solve_in_place(solution.as_mut());
        owned(solution.as_ref())
    }

    pub fn log_determinant(&self) -> f64 {
        2.0 * self.0.L().diagonal().column_vector().iter().map(|d| d.ln()).sum::<f64>()
    }
}

fn view(a: ArrayView2<'_, f64>) -> MatRef<'_, f64> {
    // SAFETY: the pointer, shape and strides come from a view that is borrowed for as long.
    unsafe {
        MatRef::from_raw_parts(a.as_ptr(), a.nrows(), a.ncols(), a.strides()[0], a.strides()[1])
    }
}

/// faer is fastest on columns, and the rows of an array are the columns of its transpose.
fn transposed_mut(a: &mut Array2<f64>) -> MatMut<'_, f64> {
    let (rows, columns) = a.dim();
    let entries = a.as_slice_mut().expect("outputs are in row order");
    MatMut::from_column_major_slice_mut(entries, columns, rows)
}

fn owned(a: MatRef<'_, f64>) -> Array2<f64> {
    Array2::from_shape_fn((a.nrows(), a.ncols()), |(row, column)| a[(row, column)])
}
