//! Decoding an image one volume at a time.

use std::io::{self, BufRead, BufReader, ErrorKind, Read};

use orchestrator_simd::vectorised;
use orchestrator_tables::Gunzip;

use super::header::{Header, Number};
use crate::{Error, Image};

/// Bytes decoded at once: a multiple of every number's size that stays in the processor's cache.
const BLOCK: usize = 256 << 10;
/// No deflate stream expands further (RFC 1951: two bits for a match of 258 bytes).
const MAX_EXPANSION: u64 = 1032;

/// Memory grows only as voxels arrive, so a header that lies cannot exhaust it.
pub struct Reader<'a> {
    header: Header,
    stream: Box<dyn Read + 'a>,
    compressed: bool,
    remaining: usize,
    block: Vec<u8>,
}

impl<'a> Reader<'a> {
    /// Reads the header from `file`. `voxels` is the `.img` half of a pair. Either may be gzipped.
    pub fn new(
        file: Box<dyn Read + 'a>,
        voxels: Option<Box<dyn Read + 'a>>,
    ) -> Result<Self, Error> {
        let (mut stream, mut compressed) = inflate(file, true)?;
        let header = Header::take_from(&mut stream)?;
        if header.paired {
            // Bare voxels may begin with gzip's signature by chance.
            (stream, compressed) = inflate(voxels.ok_or(Error::NoVoxelFile)?, compressed)?;
        }
        Ok(Self { remaining: header.volumes, header, stream, compressed, block: Vec::new() })
    }

    pub fn header(&self) -> &Header {
        &self.header
    }

    /// Fails if a file of `size` bytes cannot hold the voxels that the header promises.
    pub fn check_size(&self, size: u64) -> Result<(), Error> {
        let room = if self.compressed { size.saturating_mul(MAX_EXPANSION) } else { size };
        let promised = self.header.voxel_bytes();
        if room < promised { Err(Error::Truncated { promised }) } else { Ok(()) }
    }

    /// Replaces `volume` by the next one, or returns false after the last.
    pub fn next_volume(&mut self, volume: &mut Vec<f32>) -> Result<bool, Error> {
        if self.remaining == 0 {
            return Ok(false);
        }
        volume.clear();
        self.append_volume(volume).map(|()| true)
    }

    /// The volumes that have not been read yet.
    pub fn into_image(mut self) -> Result<Image, Error> {
        let mut values = Vec::new();
        while self.remaining > 0 {
            self.append_volume(&mut values)?;
        }
        let tr = (self.header.volumes > 1).then_some(self.header.time_step);
        Ok(Image { grid: self.header.grid, values, tr })
    }

    /// Volume `index`, or with `None` the only one.
    pub fn into_volume(mut self, index: Option<usize>) -> Result<Image, Error> {
        let volumes = self.header.volumes;
        let wanted = match index {
            None if volumes > 1 => return Err(Error::NotOneVolume(volumes)),
            Some(wanted) if wanted >= volumes => {
                return Err(Error::NoSuchVolume { wanted, volumes });
            }
            index => index.unwrap_or(0),
        };
        let mut values = Vec::new();
        for _ in 0..=wanted {
            self.next_volume(&mut values)?;
        }
        self.drain().map_err(failure)?;
        Ok(Image::new(self.header.grid, values))
    }

    /// As [`Self::into_volume`], for labels. A writer that stretches them over an integer type's
    /// range, as nibabel does, leaves each within half a step of its whole number.
    pub fn into_labels(self, index: Option<usize>) -> Result<Image, Error> {
        let is_integer = !matches!(self.header.number, Number::F32 | Number::F64);
        let step = self.header.scaling.map(|(slope, _)| slope.abs() as f32);
        let mut image = self.into_volume(index)?;
        if let Some(step) = step.filter(|&step| is_integer && step < 1.0) {
            let is_near = |value: &&mut f32| (**value - value.round()).abs() <= 0.501 * step;
            image.values.iter_mut().filter(is_near).for_each(|value| *value = value.round());
        }
        Ok(image)
    }

    fn append_volume(&mut self, values: &mut Vec<f32>) -> Result<(), Error> {
        self.try_append_volume(values).map_err(|cause| match cause.kind() {
            ErrorKind::UnexpectedEof => Error::Truncated { promised: self.header.voxel_bytes() },
            _ => failure(cause),
        })
    }

    fn try_append_volume(&mut self, values: &mut Vec<f32>) -> io::Result<()> {
        if self.remaining == self.header.volumes {
            io::copy(&mut self.stream.by_ref().take(self.header.gap), &mut io::sink())?;
        }
        let mut left = self.header.volume_bytes();
        self.block.resize(left.min(BLOCK), 0);
        values.reserve(self.header.grid.voxels().min(1 << 23));
        while left > 0 {
            let block = &mut self.block[..left.min(BLOCK)];
            self.stream.read_exact(block)?;
            left -= block.len();
            decode(&self.header, block, values);
        }
        self.remaining -= 1;
        if self.remaining == 0 { self.drain() } else { Ok(()) }
    }

    /// gzip's checksum is compared only at the end of the stream.
    fn drain(&mut self) -> io::Result<()> {
        if self.compressed {
            io::copy(&mut self.stream, &mut io::sink())?;
        }
        Ok(())
    }
}

fn inflate<'a>(file: Box<dyn Read + 'a>, may: bool) -> Result<(Box<dyn Read + 'a>, bool), Error> {
    let mut file = BufReader::with_capacity(64 << 10, file);
    if file.fill_buf().map_err(Error::Unreadable)?.starts_with(&[0x1f, 0x8b]) && may {
        Ok((Box::new(Gunzip::new(file)), true))
    } else {
        Ok((Box::new(file), false))
    }
}

pub(super) fn failure(cause: io::Error) -> Error {
    match cause.kind() {
        ErrorKind::InvalidInput | ErrorKind::InvalidData | ErrorKind::UnexpectedEof => {
            Error::Damaged(cause)
        }
        _ => Error::Unreadable(cause),
    }
}

fn decode(header: &Header, bytes: &mut [u8], values: &mut Vec<f32>) {
    macro_rules! decode_as {
        ($number:ty) => {{
            let (numbers, _) = bytes.as_chunks_mut::<{ size_of::<$number>() }>();
            if header.big_endian {
                numbers.iter_mut().for_each(|number| number.reverse());
            }
            let numbers = numbers.iter().map(|&number| <$number>::from_le_bytes(number));
            match header.scaling {
                None => values.extend(numbers.map(|number| number as f32)),
                Some((slope, intercept)) => {
                    values.extend(numbers.map(|number| (number as f64 * slope + intercept) as f32));
                }
            }
        }};
    }
    vectorised(
        #[inline(always)]
        || match header.number {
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
