//! Reads features from a NumPy array of subjects × features, and the table of its rows.

use std::fs::File;
use std::io::{BufReader, Read, Seek};

use bytes::Bytes;
use itertools::Itertools;
use ndarray_npy::npy::header::Header;
use orchestrator_tables::quote_some;
use orchestrator_task::{Digest, Failure, Products, Task};
use orchestrator_workflow::{Problems, limits};
use serde::{Deserialize, Serialize};

use super::hashes::read_table;
use super::join::{Join, WantedSubjects};
use super::{Access, HashedFile};
use crate::part::Shape;
use orchestrator_task::kind::{Kind, decode, encode};

/// The hints are the array and its table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReadArray {
    pub files: Vec<Digest>,
    pub variable: Option<String>,
    pub missing: Vec<f64>,
    pub join: Join,
    pub wanted: WantedSubjects,
    /// This says whether to read the people's rows, into the output `values`, or only to find them.
    pub values: bool,
}

impl Kind for ReadArray {
    const NAME: &'static str = "read-array";
    const VERSION: u32 = 2;
}

/// This is the output `summary`.
#[derive(Serialize, Deserialize)]
pub struct ArraySummary {
    /// This holds each person's row of the array.
    pub rows: Vec<Option<usize>>,
    pub shape: Shape,
    /// This says how the table spells a subject.
    pub example: Option<String>,
}

pub fn execute(task: &Task, _: &[Bytes], access: &Access) -> Result<Products, Failure> {
    let request = ReadArray::of(task)?;
    let files: Vec<HashedFile> = decode(&task.hints)?;
    let ([array, subjects], &[array_digest, subjects_digest]) = (&files[..], &request.files[..])
    else {
        return Err(Failure::system("an array comes with exactly one table"));
    };
    access.allow_measure("array")?;
    access.allow_site(&request.wanted.site)?;
    access.allow_rows(&array.path)?;
    let (table, digest) = read_table(access, &subjects.path, None).map_err(Failure::input)?;
    if digest != subjects_digest {
        return Err(subjects.changed());
    }
    let keyed = request.join.key(&table, table.header(), access).map_err(Failure::input)?;
    let mut problems = Problems::default();
    let rows = keyed.rows(&request.wanted, &mut problems);
    let rows = problems.or(rows).map_err(Failure::input)?;

    let wanted = rows.iter().flatten().copied().filter(|_| request.values).collect_vec();
    let file = access.open(&array.path).map_err(|cause| array.unreadable(cause))?;
    let (width, mut values) = read(file, request.variable.as_deref(), table.len(), &wanted)
        .map_err(|fault| fault.describe(&array.path, &subjects.path))
        .map_err(Failure::input)?;
    array.verify(array_digest, access)?;
    // An array in single precision holds only the nearest value to a code such as 999.9.
    let is_missing = |value: f64| {
        request.missing.iter().any(|&code| value == code || value == f64::from(code as f32))
    };
    values.iter_mut().filter(|value| is_missing(**value)).for_each(|value| *value = f64::NAN);
    let (shape, bytes) = Shape::pack(&values, width);
    let summary = ArraySummary { rows, shape, example: keyed.example() };
    Ok([("summary".to_owned(), encode(&summary)), ("values".to_owned(), bytes)].into())
}

#[derive(Debug, thiserror::Error)]
enum ArrayFault {
    #[error("cannot be read: {0}")]
    Unreadable(#[from] std::io::Error),
    #[error("is not a readable .npz file: {0}")]
    Archive(#[from] zip::result::ZipError),
    #[error("holds the arrays {0}; name one with `variable`")]
    Variable(String),
    #[error("is not a .npy file; save it with `numpy.save`")]
    Header,
    #[error("holds values of type {0}; save it as float32 or float64")]
    Type(String),
    #[error("has the shape {0:?}, but must be subjects × features, with at most {limit} features", limit = limits::FEATURES)]
    Shape(Vec<usize>),
    #[error("has {found} rows")]
    Rows { found: usize, expected: usize },
    #[error("is shorter than its header says; copy it again")]
    Truncated,
    #[error(
        "has an infinite value in row {row}, column {column} (counted from 0); use NaN for a missing one"
    )]
    Infinite { row: usize, column: usize },
}

impl ArrayFault {
    fn describe(&self, array: &str, subjects: &str) -> String {
        match self {
            Self::Rows { expected, .. } => format!(
                "{array}: {self}, but {subjects} has {expected} below its header; the table needs a header and one row for each of the array's"
            ),
            _ => format!("{array}: {self}"),
        }
    }
}

/// Returns the width, and the values of `wanted` among the array's `rows`.
fn read(
    mut file: File,
    variable: Option<&str>,
    rows: usize,
    wanted: &[usize],
) -> Result<(usize, Vec<f64>), ArrayFault> {
    let (size, mut magic) = (file.metadata()?.len(), [0; 2]);
    file.read_exact(&mut magic).map_err(|_| ArrayFault::Header)?;
    file.rewind()?;
    if &magic != b"PK" {
        let skip = |reader: &mut BufReader<File>, bytes| reader.seek_relative(bytes as i64);
        return read_npy(BufReader::new(file), skip, size, rows, wanted);
    }
    let mut archive = zip::ZipArchive::new(BufReader::new(file))?;
    let names: Vec<String> = (0..archive.len())
        .map(|at| {
            Ok(String::from_utf8_lossy(archive.by_index_raw(at)?.name_raw())
                .trim_end_matches(".npy")
                .to_owned())
        })
        .collect::<Result<_, ArrayFault>>()?;
    let chosen = names.iter().positions(|name| variable.is_none_or(|variable| variable == name));
    let entry = archive
        .by_index(chosen.exactly_one().map_err(|_| ArrayFault::Variable(quote_some(&names)))?)?;
    // Deflate shrinks nothing by more than 1,032 times, whatever the archive claims.
    let size = entry.size().min(size.saturating_mul(1032));
    let skip = |reader: &mut BufReader<_>, bytes| {
        std::io::copy(&mut reader.take(bytes), &mut std::io::sink()).map(drop)
    };
    read_npy(BufReader::new(entry), skip, size, rows, wanted)
}

/// Reads forwards only, and holds no more than the wanted rows.
fn read_npy<R: Read>(
    mut reader: R,
    skip: impl Fn(&mut R, u64) -> std::io::Result<()>,
    size: u64,
    rows: usize,
    wanted: &[usize],
) -> Result<(usize, Vec<f64>), ArrayFault> {
    let header = Header::from_reader(&mut reader).map_err(|_| ArrayFault::Header)?;
    let descriptor = header.type_descriptor.as_string().map_or("record", String::as_str);
    let element = Element::of(descriptor).ok_or_else(|| ArrayFault::Type(descriptor.to_owned()))?;
    let (found, width) = match header.shape[..] {
        [found] => (found, 1),
        [found, width @ 1..=limits::FEATURES] => (found, width),
        _ => return Err(ArrayFault::Shape(header.shape)),
    };
    if found != rows {
        return Err(ArrayFault::Rows { found, expected: rows });
    }
    if (rows * width * element.size) as u64 > size {
        return Err(ArrayFault::Truncated);
    }
    let mut values = vec![0.0; wanted.len() * width];
    let fill = |reader: &mut R, bytes: &mut [u8]| {
        reader.read_exact(bytes).map_err(|cause| match cause.kind() {
            std::io::ErrorKind::UnexpectedEof => ArrayFault::Truncated,
            _ => cause.into(),
        })
    };
    if header.layout.is_fortran() {
        let mut bytes = vec![0; rows * element.size];
        for column in (0..width).filter(|_| !wanted.is_empty()) {
            fill(&mut reader, &mut bytes)?;
            for (place, row) in wanted.iter().enumerate() {
                element.decode(
                    &bytes[row * element.size..],
                    &mut values[place * width + column..][..1],
                );
            }
        }
    } else {
        let (mut bytes, mut next) = (vec![0; width * element.size], 0);
        for (place, &row) in wanted.iter().enumerate().sorted_by_key(|&(_, row)| row) {
            if row >= next {
                skip(&mut reader, ((row - next) * bytes.len()) as u64)?;
                fill(&mut reader, &mut bytes)?;
            }
            element.decode(&bytes, &mut values[place * width..][..width]);
            next = row + 1;
        }
    }
    match values.iter().position(|value| value.is_infinite()) {
        Some(at) => Err(ArrayFault::Infinite { row: wanted[at / width], column: at % width }),
        None => Ok((width, values)),
    }
}

/// This is one of NumPy's plain number types.
struct Element {
    kind: u8,
    size: usize,
    big_endian: bool,
}

impl Element {
    fn of(descriptor: &str) -> Option<Self> {
        match *descriptor.as_bytes() {
            [order, kind @ b'f', size @ (b'4' | b'8')]
            | [order, kind @ (b'i' | b'u' | b'b'), size @ (b'1' | b'2' | b'4' | b'8')] => {
                Some(Self { kind, size: usize::from(size - b'0'), big_endian: order == b'>' })
            }
            _ => None,
        }
    }

    fn decode(&self, bytes: &[u8], values: &mut [f64]) {
        if self.kind == b'f' && !self.big_endian {
            return orchestrator_learn::source::widen(bytes, self.size == 8, values);
        }
        for (value, bytes) in values.iter_mut().zip(bytes.chunks_exact(self.size)) {
            let push = |bits: u64, &byte: &u8| bits << 8 | u64::from(byte);
            let bits = if self.big_endian {
                bytes.iter().fold(0, push)
            } else {
                bytes.iter().rev().fold(0, push)
            };
            let unused = 64 - 8 * self.size;
            *value = match (self.kind, self.size) {
                (b'f', 4) => f32::from_bits(bits as u32).into(),
                (b'f', _) => f64::from_bits(bits),
                (b'i', _) => ((bits << unused) as i64 >> unused) as f64,
                _ => bits as f64,
            };
        }
    }
}
