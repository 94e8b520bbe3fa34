//! Ready-made region × region matrices: text, NumPy's `.npy` and MATLAB's `.mat`.

use matfile::{MatFile, NumericData};
use ndarray::{Array2, ArrayView2, ShapeBuilder};
use ndarray_npy::ViewNpyExt;

use crate::Error;
use crate::measure::fisher_z;

/// A square matrix, with its header if it has one.
#[derive(Clone, Debug)]
pub struct Square {
    pub values: Array2<f64>,
    pub header: Option<Vec<String>>,
}

impl Square {
    /// Tells the format from the contents. `variable` picks among a `.mat` file's matrices.
    pub fn parse(file: &str, bytes: &[u8], variable: Option<&str>) -> Result<Self, Error> {
        let parse = || {
            let (values, header) = if bytes.starts_with(b"\x93NUMPY") {
                (from_npy(bytes)?, None)
            } else if bytes.starts_with(b"MATLAB") {
                (from_mat(bytes, variable)?, None)
            } else {
                let text = orchestrator_tables::Matrix::parse(file, bytes)?;
                (shaped((text.rows(), text.columns).set_f(false), text.values)?, text.names)
            };
            match values.dim() {
                (rows, columns) if rows == columns => Ok(Self { values, header }),
                (rows, columns) => Err(Error::Matrix(format!(
                    "it has {rows} rows and {columns} columns, so it is not square; for time \
                     series use `kind = \"connectivity\"`"
                ))),
            }
        };
        parse().map_err(|error| error.in_file(file))
    }

    /// The strict lower triangle among the regions at `places`, by rows.
    ///
    /// Where one triangle is empty, as MRtrix leaves it, the other is used.
    pub fn edges(
        &self,
        places: &[usize],
        symmetrize: bool,
        fisher: bool,
    ) -> Result<Vec<f32>, Error> {
        let m = &self.values;
        let pairs = || (0..places.len()).flat_map(|i| (0..i).map(move |j| (places[i], places[j])));
        let is_blank = |value: f64| value == 0.0 || value.is_nan();
        let no_lower = pairs().all(|(i, j)| is_blank(m[[i, j]]));
        let no_upper = pairs().all(|(i, j)| is_blank(m[[j, i]]));
        let sizes = pairs().map(|(i, j)| m[[i, j]].abs());
        let tolerance = 1e-5 * sizes.filter(|size| size.is_finite()).fold(0.0, f64::max);
        let edge = |(i, j): (usize, usize)| {
            let (lower, upper, row, column) = (m[[i, j]], m[[j, i]], i + 1, j + 1);
            let value = if no_upper {
                lower
            } else if no_lower {
                upper
            } else if !symmetrize && (lower - upper).abs() > tolerance {
                return Err(Error::Asymmetric { row, column });
            } else {
                (lower + upper) / 2.0
            };
            if fisher && value.abs() > 1.0 + 1e-6 {
                return Err(Error::NotACorrelation { row, column, value });
            }
            let value = if fisher { fisher_z(value) } else { value } as f32;
            Ok(if value.is_finite() { value } else { f32::NAN })
        };
        let mut edges = Vec::with_capacity(places.len() * places.len() / 2);
        pairs().try_for_each(|pair| edge(pair).map(|value| edges.push(value)))?;
        Ok(edges)
    }
}

fn shaped(shape: ndarray::Shape<ndarray::Ix2>, values: Vec<f64>) -> Result<Array2<f64>, Error> {
    Array2::from_shape_vec(shape, values).map_err(|cause| Error::Matrix(cause.to_string()))
}

fn from_npy(bytes: &[u8]) -> Result<Array2<f64>, Error> {
    // A view checks the header against the file's length, and allocates nothing.
    let aligned: Vec<u64> = bytemuck::pod_collect_to_vec(bytes);
    let bytes = &bytemuck::cast_slice(&aligned)[..bytes.len()];
    macro_rules! try_as {
        ($($number:ty),*) => {$(
            if let Ok(view) = ArrayView2::<$number>::view_npy(bytes) {
                return Ok(view.mapv(|value| value as f64));
            }
        )*};
    }
    try_as!(f32, i64, i32, i16, u8, u16, u32, u64);
    let view = ArrayView2::<f64>::view_npy(bytes);
    view.map(|view| view.to_owned()).map_err(|cause| Error::Matrix(cause.to_string()))
}

fn from_mat(bytes: &[u8], variable: Option<&str>) -> Result<Array2<f64>, Error> {
    if bytes.starts_with(b"MATLAB 7.3") {
        return Err(Error::Matrix("it is in MATLAB's HDF5 format; save it with `-v7`".to_owned()));
    }
    let file = MatFile::parse(bytes)
        .map_err(|_| Error::Matrix("it is damaged, or not a MATLAB 5 to 7 file".to_owned()))?;
    let is_wanted = |array: &&matfile::Array| match variable {
        Some(name) => array.name() == name,
        None => matches!(array.size()[..], [rows, columns] if rows == columns && rows > 1),
    };
    let wanted: Vec<_> = file.arrays().iter().filter(is_wanted).collect();
    let [array] = wanted[..] else {
        return Err(Error::Matrix(format!(
            "set `variable` to one full, square matrix outside any struct or cell; its numeric \
             arrays are [{}]",
            file.arrays().iter().map(matfile::Array::name).collect::<Vec<_>>().join(", ")
        )));
    };
    macro_rules! real {
        ($($kind:ident),*) => {
            match array.data() {
                NumericData::Double { real, imag: None } => real.clone(),
                $(NumericData::$kind { real, imag: None } => {
                    real.iter().map(|&value| value as f64).collect()
                })*
                _ => return Err(Error::Matrix("it holds complex numbers".to_owned())),
            }
        };
    }
    let values = real!(Single, Int8, UInt8, Int16, UInt16, Int32, UInt32, Int64, UInt64);
    match array.size()[..] {
        [rows, columns] => shaped((rows, columns).f(), values),
        ref size => Err(Error::Matrix(format!("`{}` has the shape {size:?}", array.name()))),
    }
}
