//! The start of a NumPy file, whose values follow as stored pieces.

use ndarray_npy::WritableElement;
use ndarray_npy::npy::header::{Header, Layout};
use orchestrator_task::Failure;

/// The values follow row by row, unless they come `by_columns`.
pub fn array_header<T: WritableElement>(
    shape: [usize; 2],
    by_columns: bool,
) -> Result<Vec<u8>, Failure> {
    let layout = if by_columns { Layout::Fortran } else { Layout::Standard };
    let header = Header { type_descriptor: T::type_descriptor(), layout, shape: shape.into() };
    header.to_bytes().map_err(Failure::system)
}
