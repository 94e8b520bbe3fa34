//! Reads MATLAB's `.mat` files.

mod hdf5;
mod level5;

use ndarray::{Array2, ShapeBuilder};

use super::{Sheet, WantedArray, not_two_axes, two_axes};
use crate::Error;
use crate::limits::MAX_REGIONS;

/// This says how deep in structs a variable is looked for.
const MAX_DEPTH: usize = 4;

/// This is a real array, whose numbers are decoded only if it is the wanted one.
struct Variable<'a> {
    /// A field of a struct is called `struct.field`.
    name: String,
    shape: Vec<usize>,
    /// Gives the values column after column.
    read: Box<dyn FnOnce() -> Result<Vec<f64>, Error> + 'a>,
}

/// These are the cell arrays of text in a file, by name.
type Lists = Vec<(String, Vec<String>)>;

fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::Matrix(format!("it is a damaged MATLAB file ({cause:.200}); copy or save it again"))
}

pub(super) fn read(bytes: &[u8], wanted: WantedArray) -> Result<Sheet, Error> {
    // The header ends with the format's version and the byte order.
    if matches!(bytes.get(124..128), Some(b"\0\x02IM" | b"\x02\0MI")) {
        return choose(hdf5::variables(bytes)?, Lists::new(), wanted);
    }
    let file = level5::File::open(bytes)?;
    let (variables, lists) = file.variables()?;
    choose(variables, lists, wanted)
}

fn choose(mut variables: Vec<Variable>, lists: Lists, wanted: WantedArray) -> Result<Sheet, Error> {
    // A struct beside a matrix holds settings, as CONN's and DPABI's do.
    let is_plain = |variable: &Variable| !variable.name.contains('.');
    let has_plain = variables.iter().any(|one| is_plain(one) && two_axes(&one.shape).is_some());
    if has_plain && wanted.variable.is_none() {
        variables.retain(is_plain);
    }
    let listed: Vec<_> = variables.iter().map(|one| (&*one.name, &*one.shape)).collect();
    let Variable { name, shape, read } = variables.swap_remove(wanted.among(&listed)?);
    let [rows, columns] = two_axes(&shape).ok_or_else(|| not_two_axes(&shape))?;
    let values = Array2::from_shape_vec((rows, columns).f(), read()?).map_err(damaged)?;
    // CONN lists the sources, which are the rows of `Z`, and the targets, which are its columns.
    let list = |wanted: &str, count: usize| {
        let mut lists = lists.iter().filter(|(_, names)| name == "Z" && names.len() == count);
        lists.find(|(own, _)| own == wanted).map(|(_, names)| names.clone())
    };
    Ok(Sheet {
        header: list("names2", columns),
        row_names: list("names", rows),
        ..Sheet::of(values)
    })
}

/// Returns a sparse matrix in full. Its entries come column after column: `starts` has the first
/// entry of each column and then their count, and `rows` has each entry's row.
fn expand(
    shape: &[usize],
    starts: &[f64],
    rows: &[f64],
    entries: &[f64],
) -> Result<Vec<f64>, Error> {
    let &[height @ ..=MAX_REGIONS, width @ ..=MAX_REGIONS] = shape else {
        return Err(Error::TooManyRegions);
    };
    let lost = || damaged("a sparse matrix has an entry out of place");
    if starts.len() != width + 1 || !starts.is_sorted() {
        return Err(lost());
    }
    let mut values = vec![0.0; height * width];
    for (column, span) in starts.windows(2).enumerate() {
        for entry in span[0] as usize..span[1] as usize {
            let row = rows.get(entry).map(|&row| row as usize).filter(|&row| row < height);
            let (row, &value) = row.zip(entries.get(entry)).ok_or_else(lost)?;
            values[column * height + row] = value;
        }
    }
    Ok(values)
}
