//! Reads NumPy's `.npy` and `.npz` files.

use std::io::{Cursor, Read};

use ndarray::Array2;
use ndarray::ShapeBuilder;
use ndarray_npy::ReadableElement;
use ndarray_npy::npy::header::Header;
use orchestrator_tables::MAX_BYTES;

use super::{WantedArray, not_two_axes, two_axes};
use crate::Error;

fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::Matrix(format!("it is no readable NumPy file ({cause:.200}); save it again"))
}

pub(super) fn array(mut bytes: &[u8]) -> Result<Array2<f64>, Error> {
    let header = Header::from_reader(&mut bytes).map_err(damaged)?;
    let [rows, columns] = two_axes(&header.shape).ok_or_else(|| not_two_axes(&header.shape))?;
    // The library reserves what the header claims, so that is held against the file first.
    let count = rows.checked_mul(columns).filter(|&count| count <= bytes.len());
    let count = count.ok_or_else(|| damaged("it is shorter than its header says"))?;
    let (kind, shape) =
        (&header.type_descriptor, (rows, columns).set_f(header.layout.is_fortran()));
    macro_rules! try_as {
        ($($number:ty),*) => {$(
            if let Ok(values) = <$number>::read_to_end_exact_vec(bytes, kind, count) {
                let values = values.into_iter().map(|value| value as f64).collect();
                return Array2::from_shape_vec(shape, values).map_err(damaged);
            }
        )*};
    }
    try_as!(f64, f32, i64, i32, i16, i8, u64, u32, u16, u8);
    let flags = bool::read_to_end_exact_vec(bytes, kind, count).map_err(|_| {
        damaged(format_args!("it does not hold {count} real numbers; their type is {kind}"))
    })?;
    Array2::from_shape_vec(shape, flags.into_iter().map(f64::from).collect()).map_err(damaged)
}

/// A workbook is a zip archive too. An archive begins with the name of its first entry.
pub(super) fn is_archive(bytes: &[u8]) -> bool {
    let Some(([b'P', b'K', 3, 4, .., low, high, _, _], rest)) = bytes.split_first_chunk::<30>()
    else {
        return false;
    };
    rest.get(..u16::from_le_bytes([*low, *high]).into()).is_some_and(|name| name.ends_with(b".npy"))
}

pub(super) fn archived(bytes: &[u8], wanted: WantedArray) -> Result<Array2<f64>, Error> {
    let mut archive = zip::ZipArchive::new(Cursor::new(bytes)).map_err(damaged)?;
    let mut arrays = Vec::new();
    for at in 0..archive.len() {
        let mut entry = archive.by_index(at).map_err(damaged)?;
        let name = String::from_utf8_lossy(entry.name_raw()).trim_end_matches(".npy").to_owned();
        arrays.push((name, Header::from_reader(&mut entry).map_err(damaged)?.shape));
    }
    let listed: Vec<_> = arrays.iter().map(|(name, shape)| (&**name, &**shape)).collect();
    let (entry, mut contents) = (archive.by_index(wanted.among(&listed)?), Vec::new());
    entry.map_err(damaged)?.take(MAX_BYTES).read_to_end(&mut contents).map_err(damaged)?;
    array(&contents)
}
