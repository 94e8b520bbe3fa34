//! Reads the format of MATLAB 5 to 7, after MathWorks' "MAT-File Format".
//!
//! A file is a header of 128 bytes and then elements, each a type, a length and its data. An array
//! is an element that holds others: its flags, its shape, its name and its contents.

use std::borrow::Cow;
use std::io::Read;

use flate2::read::ZlibDecoder;
use orchestrator_tables::MAX_BYTES;

use super::{Lists, MAX_DEPTH, Variable, damaged, expand};
use crate::Error;

// Types of element.
const ARRAY: u32 = 14;
const COMPRESSED: u32 = 15;
const UTF8: u32 = 16;

// Classes of array.
const CELL: u8 = 1;
const STRUCT: u8 = 2;
const CHAR: u8 = 4;
const SPARSE: u8 = 5;
const DOUBLE: u8 = 6;
const UINT64: u8 = 15;

const IS_COMPLEX: u32 = 0x800;
const IS_LOGICAL: u32 = 0x200;

pub(super) struct File<'a> {
    /// This is the data of each array at the top, inflated.
    arrays: Vec<Cow<'a, [u8]>>,
    big_endian: bool,
}

/// These are bytes in a file's byte order, from which elements are taken one by one.
#[derive(Clone, Copy)]
struct Data<'a> {
    bytes: &'a [u8],
    big_endian: bool,
}

#[derive(Clone, Copy)]
struct Element<'a> {
    kind: u32,
    data: Data<'a>,
}

struct Array<'a> {
    flags: u32,
    shape: Vec<usize>,
    name: String,
    contents: Data<'a>,
}

impl<'a> File<'a> {
    pub fn open(bytes: &'a [u8]) -> Result<Self, Error> {
        let (big_endian, bytes) = match bytes.split_first_chunk::<128>() {
            Some(([.., b'M', b'I'], rest)) => (true, rest),
            Some(([.., b'I', b'M'], rest)) => (false, rest),
            _ => return Err(damaged("its header does not state a byte order")),
        };
        let (mut rest, mut arrays, mut room) = (Data { bytes, big_endian }, Vec::new(), MAX_BYTES);
        while !rest.bytes.is_empty() {
            let Element { kind, data } = rest.take()?;
            if kind == ARRAY {
                arrays.push(data.bytes.into());
            } else if kind == COMPRESSED {
                let mut inflated = Vec::new();
                let mut stream = ZlibDecoder::new(data.bytes).take(room);
                room -= stream.read_to_end(&mut inflated).map_err(damaged)? as u64;
                if room == 0 {
                    return Err(Error::Matrix("it inflates past the limit of 2 GiB".to_owned()));
                }
                arrays
                    .push(Data { bytes: &inflated, big_endian }.take()?.data.bytes.to_vec().into());
            }
        }
        Ok(Self { arrays, big_endian })
    }

    pub fn variables(&self) -> Result<(Vec<Variable<'_>>, Lists), Error> {
        let mut found = (Vec::new(), Lists::new());
        for bytes in &self.arrays {
            // An array without a name holds the workspace of the file's objects.
            let array = Array::of(Data { bytes, big_endian: self.big_endian })?;
            if let Some(array) = array.filter(|array| !array.name.is_empty()) {
                array.add_to(&mut found, 0)?;
            }
        }
        Ok(found)
    }
}

impl<'a> Data<'a> {
    fn word(self, at: usize) -> Result<u32, Error> {
        let word = self.bytes.get(at..).and_then(<[u8]>::first_chunk);
        let word = *word.ok_or_else(|| damaged("it is cut short"))?;
        Ok(if self.big_endian { u32::from_be_bytes(word) } else { u32::from_le_bytes(word) })
    }

    fn take(&mut self) -> Result<Element<'a>, Error> {
        // An element of up to four bytes has its length in the upper half of its type.
        let (kind, start, length) = match self.word(0)? {
            kind @ ..=0xffff => (kind, 8, self.word(4)? as usize),
            packed => (packed & 0xffff, 4, (packed >> 16) as usize),
        };
        let end = start + length;
        let bytes = self.bytes.get(start..end).ok_or_else(|| damaged("it is cut short"))?;
        let next = if kind == COMPRESSED { end } else { end.next_multiple_of(8) };
        self.bytes = self.bytes.get(next..).unwrap_or_default();
        Ok(Element { kind, data: Data { bytes, big_endian: self.big_endian } })
    }
}

impl Element<'_> {
    /// MATLAB stores numbers in the smallest type that holds them, whatever their class.
    fn numbers(self) -> Result<Vec<f64>, Error> {
        macro_rules! decode {
            ($number:ty) => {{
                let (numbers, _) = self.data.bytes.as_chunks::<{ size_of::<$number>() }>();
                let number = |&bytes| match self.data.big_endian {
                    true => <$number>::from_be_bytes(bytes) as f64,
                    false => <$number>::from_le_bytes(bytes) as f64,
                };
                numbers.iter().map(number).collect()
            }};
        }
        Ok(match self.kind {
            1 => decode!(i8),
            2 => decode!(u8),
            3 => decode!(i16),
            4 | 17 => decode!(u16),
            5 => decode!(i32),
            6 | 18 => decode!(u32),
            7 => decode!(f32),
            9 => decode!(f64),
            12 => decode!(i64),
            13 => decode!(u64),
            kind => return Err(damaged(format_args!("it has numbers of the unknown type {kind}"))),
        })
    }

    fn text(self) -> Result<String, Error> {
        if self.kind == UTF8 {
            return Ok(String::from_utf8_lossy(self.data.bytes).into_owned());
        }
        let units: Vec<u16> = self.numbers()?.into_iter().map(|unit| unit as u16).collect();
        Ok(String::from_utf16_lossy(&units))
    }
}

impl<'a> Array<'a> {
    /// Returns `None` for an empty array, and for objects and functions, which are laid out
    /// otherwise.
    fn of(mut contents: Data<'a>) -> Result<Option<Self>, Error> {
        if contents.bytes.is_empty() {
            return Ok(None);
        }
        let flags = contents.take()?.data.word(0)?;
        if flags as u8 > UINT64 {
            return Ok(None);
        }
        let shape = contents.take()?.numbers()?.into_iter().map(|length| length as usize).collect();
        let name = contents.take()?.text()?;
        Ok(Some(Self { flags, shape, name, contents }))
    }

    fn add_to(self, found: &mut (Vec<Variable<'a>>, Lists), depth: usize) -> Result<(), Error> {
        let Self { flags, shape, name, mut contents } = self;
        match flags as u8 {
            _ if flags & IS_COMPLEX != 0 => {}
            DOUBLE..=UINT64 => {
                let read = Box::new(move || contents.take()?.numbers());
                found.0.push(Variable { name, shape, read });
            }
            SPARSE => {
                let own = shape.clone();
                let read = Box::new(move || {
                    let (rows, starts) = (contents.take()?.numbers()?, contents.take()?.numbers()?);
                    // MATLAB writes a logical matrix's entries as bytes, and calls them doubles.
                    let entries = match flags & IS_LOGICAL {
                        0 => contents.take()?.numbers()?,
                        _ => vec![1.0; rows.len()],
                    };
                    expand(&own, &starts, &rows, &entries)
                });
                found.0.push(Variable { name, shape, read });
            }
            CELL => found.1.extend(texts(contents)?.map(|texts| (name, texts))),
            STRUCT if depth < MAX_DEPTH && shape.iter().all(|&length| length == 1) => {
                let length = contents.take()?.data.word(0)?.max(1) as usize;
                for field in contents.take()?.data.bytes.chunks(length) {
                    let field = field.split(|&byte| byte == 0).next().unwrap_or_default();
                    let name = format!("{name:.256}.{}", String::from_utf8_lossy(field));
                    if let Some(array) = Self::of(contents.take()?.data)? {
                        Self { name, ..array }.add_to(found, depth + 1)?;
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }
}

/// Returns the cells of a cell array, if all are text.
fn texts(mut cells: Data) -> Result<Option<Vec<String>>, Error> {
    let mut texts = Vec::new();
    while !cells.bytes.is_empty() {
        match Array::of(cells.take()?.data)? {
            Some(mut cell) if cell.flags as u8 == CHAR => texts.push(cell.contents.take()?.text()?),
            _ => return Ok(None),
        }
    }
    Ok(Some(texts))
}
