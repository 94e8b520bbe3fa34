//! Reads the format of MATLAB 7.3, which is HDF5 with every array's axes reversed.

use hdf5_reader::group::Group;
use hdf5_reader::{Attribute, Dataset, Hdf5File, OpenOptions};

use super::{MAX_DEPTH, Variable, damaged, expand};
use crate::Error;
use crate::limits::{MAX_REGIONS, MAX_VOLUMES};

const NUMERIC_CLASSES: [&str; 11] = [
    "double", "single", "logical", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64",
    "uint64",
];
/// Groups can hold each other, so only so many are opened.
const MAX_GROUPS: usize = 1000;

/// The file is read from memory, and the library follows no link to another file.
pub(super) fn variables(bytes: &[u8]) -> Result<Vec<Variable<'static>>, Error> {
    let most = 8 * MAX_REGIONS * MAX_VOLUMES;
    let options = OpenOptions::default().with_max_read_bytes(most).with_max_chunk_bytes(most);
    let file = Hdf5File::from_bytes_with_options(bytes, options).map_err(damaged)?;
    let (mut variables, mut opened) = (Vec::new(), 0);
    let mut structs = vec![(String::new(), file.root_group().map_err(damaged)?, 0)];
    while let Some((prefix, group, depth)) = structs.pop().filter(|_| opened < MAX_GROUPS) {
        opened += 1;
        let (groups, datasets) = group.members().map_err(damaged)?;
        for dataset in datasets {
            let is_numeric = NUMERIC_CLASSES.contains(&&*class(dataset.attribute("MATLAB_class")));
            if is_numeric && dataset.attribute("MATLAB_empty").is_err() {
                variables.push(Variable {
                    name: format!("{prefix}{}", dataset.name()),
                    shape: dataset.shape().iter().rev().map(|&length| length as usize).collect(),
                    read: Box::new(move || numbers(&dataset)),
                });
            }
        }
        for group in groups {
            let name = format!("{prefix}{}", group.name());
            if let Ok(height) = group.attribute("MATLAB_sparse") {
                variables.push(sparse(
                    name,
                    height.read_as_f64().map_err(damaged)? as usize,
                    group,
                )?);
            } else if depth < MAX_DEPTH && class(group.attribute("MATLAB_class")) == "struct" {
                structs.push((name + ".", group, depth + 1));
            }
        }
    }
    Ok(variables)
}

fn class(attribute: hdf5_reader::error::Result<Attribute>) -> String {
    attribute.and_then(|class| class.read_string()).unwrap_or_default()
}

fn sparse(name: String, height: usize, group: Group) -> Result<Variable<'static>, Error> {
    let starts = group.dataset("jc").map_err(damaged)?;
    let width = starts.num_elements().map_err(damaged)?.saturating_sub(1) as usize;
    let read = Box::new(move || {
        // A matrix of zeros has neither rows nor entries.
        let part = |name| group.dataset(name).map_or(Ok(Vec::new()), |part| numbers(&part));
        expand(&[height, width], &numbers(&starts)?, &part("ir")?, &part("data")?)
    });
    Ok(Variable { name, shape: vec![height, width], read })
}

fn numbers(dataset: &Dataset) -> Result<Vec<f64>, Error> {
    macro_rules! try_as {
        ($($number:ty),*) => {$(
            if let Ok(values) = dataset.read_array::<$number>() {
                return Ok(values.iter().map(|&value| value as f64).collect());
            }
        )*};
    }
    try_as!(f64, f32, u64, i64, u32, i32, u16, i16, u8, i8);
    Err(Error::Matrix(format!("`{}` is damaged, too large or complex", dataset.name())))
}
