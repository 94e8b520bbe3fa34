//! Decodes the binary numbers that every format of images stores, gzipped or not.

use std::io::{self, BufRead, BufReader, ErrorKind, Read};

use orchestrator_tables::Gunzip;

use crate::Error;
use orchestrator_simd::vectorised;

/// So many bytes are decoded at once. They are a multiple of every number's size, and stay in the
/// processor's cache.
const BLOCK: usize = 256 << 10;
/// No deflate stream expands further (RFC 1951: two bits for a match of 258 bytes).
const MAX_EXPANSION: u64 = 1032;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Number {
    U8,
    I8,
    U16,
    I16,
    U32,
    I32,
    U64,
    I64,
    F32,
    F64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Encoding {
    pub number: Number,
    pub big_endian: bool,
    /// A stored number is multiplied by the first of these, and the second is added.
    pub scaling: Option<(f64, f64)>,
}

impl Encoding {
    /// FreeSurfer writes all its files big-endian.
    pub fn big_endian(number: Number) -> Self {
        Self { number, big_endian: true, scaling: None }
    }

    /// Returns the bytes that one number takes.
    pub fn size(&self) -> usize {
        match self.number {
            Number::U8 | Number::I8 => 1,
            Number::U16 | Number::I16 => 2,
            Number::U32 | Number::I32 | Number::F32 => 4,
            Number::U64 | Number::I64 | Number::F64 => 8,
        }
    }

    /// Appends `count` numbers to `values`, with `block` as scratch space. Memory grows only as
    /// numbers arrive, so a header that lies cannot exhaust it.
    pub fn read(
        &self,
        stream: &mut dyn Read,
        count: usize,
        block: &mut Vec<u8>,
        values: &mut Vec<f32>,
    ) -> io::Result<()> {
        let mut left = count * self.size();
        block.resize(left.min(BLOCK), 0);
        values.reserve(count.min(1 << 23));
        while left > 0 {
            let block = &mut block[..left.min(BLOCK)];
            stream.read_exact(block)?;
            left -= block.len();
            self.decode(block, values);
        }
        Ok(())
    }

    /// Works as [`Self::read`] does, but replaces `values`, and allocates all of them at once.
    /// Numbers that are stored as this machine holds them are not copied.
    pub fn replace(
        &self,
        stream: &mut dyn Read,
        count: usize,
        block: &mut Vec<u8>,
        values: &mut Vec<f32>,
    ) -> io::Result<()> {
        let big_endian = cfg!(target_endian = "big");
        if *self == (Self { number: Number::F32, big_endian, scaling: None }) {
            values.resize(count, 0.0);
            return stream.read_exact(bytemuck::cast_slice_mut(values));
        }
        values.clear();
        self.read(stream, count, block, values)
    }

    fn decode(&self, bytes: &mut [u8], values: &mut Vec<f32>) {
        macro_rules! decode_as {
            ($number:ty) => {{
                let (numbers, _) = bytes.as_chunks_mut::<{ size_of::<$number>() }>();
                if self.big_endian {
                    for number in numbers.iter_mut() {
                        *number = <$number>::from_be_bytes(*number).to_le_bytes();
                    }
                }
                let numbers = numbers.iter().map(|&number| <$number>::from_le_bytes(number));
                match self.scaling {
                    None => values.extend(numbers.map(|number| number as f32)),
                    Some((slope, intercept)) => {
                        let scaled = |number: $number| (number as f64 * slope + intercept) as f32;
                        values.extend(numbers.map(scaled));
                    }
                }
            }};
        }
        vectorised(
            #[inline(always)]
            || match self.number {
                Number::U8 => decode_as!(u8),
                Number::I8 => decode_as!(i8),
                Number::U16 => decode_as!(u16),
                Number::I16 => decode_as!(i16),
                Number::U32 => decode_as!(u32),
                Number::I32 => decode_as!(i32),
                Number::U64 => decode_as!(u64),
                Number::I64 => decode_as!(i64),
                Number::F32 => decode_as!(f32),
                Number::F64 => decode_as!(f64),
            },
        );
    }
}

/// This gives a file's contents, which it inflates if they are gzipped.
pub(crate) struct Stream<'a> {
    bytes: Box<dyn Read + 'a>,
    pub is_compressed: bool,
}

impl<'a> Stream<'a> {
    pub fn new(file: Box<dyn Read + 'a>, may_be_compressed: bool) -> Result<Self, Error> {
        // This buffer is small, since often only a header is wanted. Large reads bypass it.
        let mut file = BufReader::with_capacity(4 << 10, file);
        let is_compressed = file.fill_buf().map_err(Error::Unreadable)?.starts_with(&[0x1f, 0x8b])
            && may_be_compressed;
        let bytes: Box<dyn Read> = match is_compressed {
            true => Box::new(Gunzip::new(BufReader::with_capacity(64 << 10, file))),
            false => Box::new(file),
        };
        Ok(Self { bytes, is_compressed })
    }

    /// Returns up to `count` bytes, which are then read again.
    pub fn peek(&mut self, count: usize) -> Result<Vec<u8>, Error> {
        let start = self.header_bytes(count)?;
        let rest = std::mem::replace(&mut self.bytes, Box::new(io::empty()));
        self.bytes = Box::new(io::Cursor::new(start.clone()).chain(rest));
        Ok(start)
    }

    /// Takes `count` bytes of a header, or fewer if the file ends before them.
    pub fn header_bytes(&mut self, count: usize) -> Result<Vec<u8>, Error> {
        let mut bytes = Vec::new();
        match self.take(count as u64).read_to_end(&mut bytes) {
            Err(cause) if cause.kind() == ErrorKind::UnexpectedEof => Err(Error::TruncatedHeader),
            other => other.map(|_| bytes).map_err(failure),
        }
    }

    /// Fails if a file of `size` bytes cannot hold the `promised` bytes of values.
    pub fn check_size(&self, size: u64, promised: u64) -> Result<(), Error> {
        let room = if self.is_compressed { size.saturating_mul(MAX_EXPANSION) } else { size };
        if room < promised { Err(Error::Truncated { promised }) } else { Ok(()) }
    }

    /// Reads a compressed stream to its end, where gzip's checksum is compared.
    pub fn drain(&mut self) -> io::Result<()> {
        if self.is_compressed {
            io::copy(&mut self.bytes, &mut io::sink())?;
        }
        Ok(())
    }
}

impl Read for Stream<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.bytes.read(buffer)
    }
}

/// Tells damaged compression from a file that cannot be read.
pub(crate) fn failure(cause: io::Error) -> Error {
    match cause.kind() {
        ErrorKind::InvalidInput | ErrorKind::InvalidData | ErrorKind::UnexpectedEof => {
            Error::Damaged(cause)
        }
        _ => Error::Unreadable(cause),
    }
}

/// Works as [`failure`] does, for a stream whose header `promised` so many bytes of values.
pub(crate) fn shortfall(cause: io::Error, promised: u64) -> Error {
    match cause.kind() {
        ErrorKind::UnexpectedEof => Error::Truncated { promised },
        _ => failure(cause),
    }
}
