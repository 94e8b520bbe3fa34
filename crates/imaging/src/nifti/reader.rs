//! Decodes an image one volume at a time.

use std::io::{self, Read};

use super::header::{AnyHeader, Header};
use crate::encoding::{Number, Stream, failure, shortfall};
use crate::{Error, Image};

/// Memory grows only as voxels arrive, so a header that lies cannot exhaust it.
pub struct Reader<'a> {
    header: Header,
    stream: Stream<'a>,
    remaining: usize,
    block: Vec<u8>,
}

impl<'a> Reader<'a> {
    /// Reads the header from `file`. `voxels` is the `.img` half of a pair. Either may be gzipped.
    pub fn new(
        file: Box<dyn Read + 'a>,
        voxels: Option<Box<dyn Read + 'a>>,
    ) -> Result<Self, Error> {
        let mut stream = Stream::new(file, true)?;
        match AnyHeader::take_from(&mut stream)? {
            AnyHeader::Volume(header) => Self::after(header, stream, voxels),
            AnyHeader::Cifti(_) => {
                Err(Error::OtherFormat("a CIFTI-2 file of surface data, where a volume is needed"))
            }
        }
    }

    /// Goes on with a stream from which `header` has been taken.
    pub(crate) fn after(
        header: Header,
        mut stream: Stream<'a>,
        voxels: Option<Box<dyn Read + 'a>>,
    ) -> Result<Self, Error> {
        if header.paired {
            // Bare voxels may begin with gzip's signature by chance.
            stream = Stream::new(voxels.ok_or(Error::NoVoxelFile)?, stream.is_compressed)?;
        }
        Ok(Self { remaining: header.volumes, header, stream, block: Vec::new() })
    }

    pub fn header(&self) -> &Header {
        &self.header
    }

    /// Fails if a file of `size` bytes cannot hold the voxels that the header promises.
    pub(crate) fn check_size(&self, size: u64) -> Result<(), Error> {
        self.stream.check_size(size, self.header.voxel_bytes())
    }

    /// Reads all volumes.
    pub(crate) fn into_image(mut self) -> Result<Image, Error> {
        let mut values = Vec::new();
        while self.remaining > 0 {
            self.append_volume(&mut values)?;
        }
        let tr = (self.header.volumes > 1).then_some(self.header.time_step);
        Ok(Image { grid: self.header.grid, values, tr })
    }

    /// Reads the volume at `index`, or with `None` the only one, as labels.
    pub fn into_labels(mut self, index: Option<usize>) -> Result<Image, Error> {
        let mut values = Vec::new();
        for _ in 0..=chosen_volume(index, self.header.volumes)? {
            values.clear();
            self.append_volume(&mut values)?;
        }
        self.stream.drain().map_err(failure)?;
        self.round_labels(&mut values);
        Ok(Image::new(self.header.grid, values))
    }

    /// A writer that stretches labels over an integer type's range, as nibabel does, leaves each
    /// within half a step of its whole number.
    pub(crate) fn round_labels(&self, values: &mut [f32]) {
        let is_integer = !matches!(self.header.encoding.number, Number::F32 | Number::F64);
        let step = self.header.encoding.scaling.map(|(slope, _)| slope.abs() as f32);
        if let Some(step) = step.filter(|&step| is_integer && step < 1.0) {
            let is_near = |value: &&mut f32| (**value - value.round()).abs() <= 0.501 * step;
            values.iter_mut().filter(is_near).for_each(|value| *value = value.round());
        }
    }

    pub(crate) fn append_volume(&mut self, values: &mut Vec<f32>) -> Result<(), Error> {
        let promised = self.header.voxel_bytes();
        self.try_append_volume(values).map_err(|cause| shortfall(cause, promised))
    }

    fn try_append_volume(&mut self, values: &mut Vec<f32>) -> io::Result<()> {
        let Self { header, stream, remaining, block } = self;
        if *remaining == header.volumes {
            io::copy(&mut stream.take(header.gap), &mut io::sink())?;
        }
        header.encoding.read(stream, header.grid.voxels(), block, values)?;
        *remaining -= 1;
        if *remaining == 0 { stream.drain() } else { Ok(()) }
    }
}

/// Checks the index of a volume. `None` asks for the only one.
pub(crate) fn chosen_volume(index: Option<usize>, volumes: usize) -> Result<usize, Error> {
    match index {
        None if volumes > 1 => Err(Error::NotOneVolume(volumes)),
        Some(wanted) if wanted >= volumes => Err(Error::NoSuchVolume { wanted, volumes }),
        index => Ok(index.unwrap_or(0)),
    }
}
