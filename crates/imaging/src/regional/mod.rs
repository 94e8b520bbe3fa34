//! Reads files that have a column for each region: time series, and region × region matrices.

mod afni;
mod cifti;
mod margins;
mod matlab;
mod numpy;
mod orientation;
mod series;
mod square;
#[cfg(test)]
mod tests;

use std::borrow::Cow;

use ndarray::{Array2, Axis, Slice};
use orchestrator_tables::{Matrix, inflated, quote_some};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use margins::FirstRow;
pub use series::Series;
pub use square::Square;

use crate::Error;

/// These keys say how such files are laid out. What they leave open is told from each file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Arrangement {
    /// Names the matrix of a `.mat`, `.npz`, `.netcc` or `.grid` file that holds several.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub variable: Option<String>,
    /// Says whether a first row of numbers labels the columns. By default the files tell.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub header: Option<bool>,
    /// Says whether the first column only numbers or labels the rows. By default the files tell.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub index: Option<bool>,
    /// Says whether time series have a row for each region and a column for each volume.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub transpose: Option<bool>,
}

/// These are a file's numbers, and the names at their edges.
struct Sheet {
    values: Array2<f64>,
    header: Option<Vec<String>>,
    row_names: Option<Vec<String>>,
    /// These are names that a file gives beside the labels in `header`.
    region_names: Option<Vec<String>>,
    /// This is as in [`Matrix::empty_ends`].
    empty_ends: [usize; 2],
    /// This is the axis along which the file's rows lie, and the line or the number of each.
    lines: (Axis, Vec<usize>),
}

/// This says what a file of several arrays is searched for.
#[derive(Clone, Copy)]
struct WantedArray<'a> {
    variable: Option<&'a str>,
    is_square: bool,
}

impl Sheet {
    /// Returns the sheet, the file's inflated contents, and the arrangement that holds for it.
    fn open<'a>(
        file: &str,
        bytes: &'a [u8],
        stated: &Arrangement,
        is_square: bool,
    ) -> Result<(Self, Cow<'a, [u8]>, Arrangement), Error> {
        let bytes = inflated(file, bytes)?;
        if cifti::is_nifti_2(&bytes) {
            // The file's XML says what each row and column is, so nothing is guessed or stated.
            let (header, index, transpose) = (Some(true), Some(false), Some(false));
            let known = Arrangement { variable: None, header, index, transpose };
            return Ok((cifti::read(&bytes, is_square)?, bytes, known));
        }
        let wanted = WantedArray { variable: stated.variable.as_deref(), is_square };
        Ok((Self::parse(file, &bytes, wanted)?, bytes, stated.clone()))
    }

    /// Tells the format from the contents, which have been inflated.
    fn parse(file: &str, bytes: &[u8], wanted: WantedArray) -> Result<Self, Error> {
        if bytes.starts_with(b"\x93NUMPY") {
            numpy::array(bytes).map(Self::of)
        } else if numpy::is_archive(bytes) {
            numpy::archived(bytes, wanted).map(Self::of)
        } else if bytes.starts_with(b"MATLAB") {
            matlab::read(bytes, wanted)
        } else if file.ends_with(".mat") && bytes.contains(&0) {
            let why = "it is damaged, or in MATLAB's format of version 4; save it with `-v7`";
            Err(Error::Matrix(why.to_owned()))
        } else if afni::is_network(bytes) {
            afni::read(file, bytes, wanted.variable)
        } else {
            Self::of_text(file, bytes)
        }
    }

    fn of(values: Array2<f64>) -> Self {
        let lines = (Axis(0), (0..values.nrows()).collect());
        Self {
            values,
            header: None,
            row_names: None,
            region_names: None,
            empty_ends: [0; 2],
            lines,
        }
    }

    fn of_text(file: &str, bytes: &[u8]) -> Result<Self, Error> {
        let matrix = Matrix::parse(file, bytes)?;
        let shape = (matrix.rows(), matrix.columns);
        let Matrix { names: header, row_names, values, empty_ends, lines, .. } = matrix;
        let values = Array2::from_shape_vec(shape, values).expect("a matrix has all its cells");
        Ok(Self { header, row_names, empty_ends, lines: (Axis(0), lines), ..Self::of(values) })
    }

    fn transposed(self) -> Self {
        let values = self.values.t().as_standard_layout().into_owned();
        let lines = (Axis(1), self.lines.1);
        Self { header: self.row_names, row_names: self.header, lines, ..Self::of(values) }
    }

    /// Makes the first row the header (axis 0), or the first column the rows' names (axis 1).
    fn take_first(&mut self, axis: Axis) {
        let labels = self.values.index_axis(axis, 0).iter().map(f64::to_string).collect();
        self.values.slice_axis_inplace(axis, Slice::from(1..));
        let (own, crossing) = match axis {
            Axis(0) => (&mut self.header, &mut self.row_names),
            _ => (&mut self.row_names, &mut self.header),
        };
        *own = Some(labels);
        if self.lines.0 == axis {
            self.lines.1.remove(0);
        }
        crossing.iter_mut().for_each(|names| drop(names.remove(0)));
    }

    /// Puts back empty columns at the ends as regions without a signal, if that makes `count`.
    fn restore_empty_ends(&mut self, count: usize) {
        let ([before, after], (rows, columns)) = (self.empty_ends, self.values.dim());
        if self.header.is_none() && (columns + before..=columns + before + after).contains(&count) {
            let cell = |(row, column): (usize, usize)| {
                self.values.get((row, column.wrapping_sub(before))).copied().unwrap_or(f64::NAN)
            };
            self.values = Array2::from_shape_fn((rows, count), cell);
            self.empty_ends = [0; 2];
        }
    }
}

impl WantedArray<'_> {
    /// Returns the place of the wanted array among those of a file, given their names and shapes.
    fn among(self, arrays: &[(&str, &[usize])]) -> Result<usize, Error> {
        let only = |keep: &dyn Fn(&str, [usize; 2]) -> bool| {
            let mut kept = (0..arrays.len()).filter(|&at| {
                two_axes(arrays[at].1).is_some_and(|shape| keep(arrays[at].0, shape))
            });
            kept.next().filter(|_| kept.next().is_none())
        };
        let found = match self.variable {
            Some(variable) => arrays.iter().position(|&(name, _)| name == variable),
            // The names are those that CONN and DPABI give their results.
            None if self.is_square => only(&|_, [rows, columns]| rows == columns)
                .or(only(&|name, _| name == "Z"))
                .or(only(&|_, _| true)),
            None => only(&|name, _| name == "ROISignals").or(only(&|_, _| true)),
        };
        found.ok_or_else(|| {
            let describe = |(name, shape): &(&str, &[usize])| {
                let lengths: Vec<String> = shape.iter().map(usize::to_string).collect();
                format!("{name} ({})", lengths.join(" × "))
            };
            Error::Variable(quote_some(arrays.iter().map(describe)))
        })
    }
}

/// Returns the shape without its axes of length 1, if two are left and neither is empty.
fn two_axes(shape: &[usize]) -> Option<[usize; 2]> {
    let long: Vec<usize> = shape.iter().copied().filter(|&length| length != 1).collect();
    long.try_into().ok().filter(|shape: &[usize; 2]| !shape.contains(&0))
}

fn not_two_axes(shape: &[usize]) -> Error {
    Error::Matrix(format!("its array has the shape {shape:?}, where rows × columns are needed"))
}
