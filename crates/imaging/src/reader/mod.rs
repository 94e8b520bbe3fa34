//! Opens an image in any format, which is told from its contents.

mod files;
mod labels;

use std::collections::BTreeMap;
use std::io::Read;

pub use files::{Pairing, files_of, names_surface};

use crate::encoding::Stream;
use crate::limits::MAX_VERTICES;
use crate::nifti::{self, AnyHeader};
use crate::surface::cifti::{Cifti, Dimension};
use crate::surface::gifti::{self, GiftiMaps};
use crate::surface::{
    Grayordinates, Hemisphere, LabelTable, Structure, SurfaceFormat, agreed_hemisphere, freesurfer,
};
use crate::{BrainMap, Error, Space, mgh};

/// This holds what is known of an image before its values are read.
#[derive(Clone, Debug)]
pub struct ImageHeader {
    pub space: Space,
    /// This counts the volumes, or the maps or time points of a surface file.
    pub volumes: usize,
    /// The step between volumes is in seconds, unless the file has no unit. It is often wrong.
    pub time_step: Option<f64>,
    /// It is false for a volume that does not say where it lies in the world.
    pub oriented: bool,
    /// It is true for a NIfTI file whose qform and sform are mirror images.
    pub is_mirrored: bool,
    pub content: Content,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    Labels,
    /// The file says that its maps are no time series, as a `.dscalar.nii` file does.
    Scalars,
    /// The volumes may be a time series.
    Unstated,
}

/// This reads NIfTI, MGH, CIFTI, GIFTI, curvature and annotation files one volume at a time.
pub struct ImageReader<'a> {
    header: ImageHeader,
    /// There is one for each hemisphere's file, or else one in all.
    decoders: Vec<(Decoder<'a>, Option<Hemisphere>)>,
    remaining: usize,
}

enum Decoder<'a> {
    /// This serves NIfTI and MGH.
    Voxels(Box<nifti::Reader<'a>>),
    Cifti(Box<Cifti<'a>>),
    Gifti(Box<GiftiMaps<'a>>),
    /// Curvature files and annotations are small, and are read at once.
    Whole(Vec<f32>, LabelTable),
}

impl<'a> ImageReader<'a> {
    /// Opens the one or two files of an image, which are those of [`files_of`]. Each may be gzipped.
    pub fn new(
        first: Box<dyn Read + 'a>,
        second: Option<Box<dyn Read + 'a>>,
        pairing: Pairing,
    ) -> Result<Self, Error> {
        if pairing != Pairing::Hemispheres {
            return Self::of_file(first, second, pairing.hemisphere(0), false);
        }
        let second = second.ok_or(Error::NoRightHemisphere)?;
        let mut left = Self::of_file(first, None, Some(Hemisphere::Left), true)?;
        let right = Self::of_file(second, None, Some(Hemisphere::Right), true);
        let right = right.map_err(|cause| Error::InRightHemisphere(Box::new(cause)))?;
        if left.header.volumes != right.header.volumes {
            return Err(Error::HemispheresDiffer(left.header.volumes, right.header.volumes));
        }
        let cortex = |reader: &Self| {
            let members =
                reader.header.space.grayordinates().filter(|_| reader.decoders[0].1.is_some());
            members.cloned().ok_or(Error::OtherFormat("no file of one hemisphere; remove the `?`"))
        };
        let mut both = cortex(&left)?;
        both.structures.extend(cortex(&right)?.structures);
        left.header.space = Space::Surface(both.into());
        left.decoders.extend(right.decoders);
        Ok(left)
    }

    /// Opens an image at `path` whose files are in memory, in the order of [`files_of`].
    pub fn of_contents(path: &str, contents: &[&'a [u8]]) -> Result<Self, Error> {
        let mut files = contents.iter().map(|&bytes| Box::new(bytes) as Box<dyn Read>);
        let first = files.next().unwrap_or_else(|| Box::new(std::io::empty()));
        Self::new(first, files.next(), Pairing::of(path))
    }

    /// `named` is the hemisphere that the file's name states.
    fn of_file(
        file: Box<dyn Read + 'a>,
        voxels: Option<Box<dyn Read + 'a>>,
        named: Option<Hemisphere>,
        is_one_of_two: bool,
    ) -> Result<Self, Error> {
        let mut stream = Stream::new(file, true)?;
        let start = stream.peek(16)?;
        if gifti::is_xml(&start) {
            let maps = GiftiMaps::open(stream)?;
            let side = agreed_hemisphere(maps.file.hemisphere, named)?;
            let header = ImageHeader {
                time_step: maps.file.time_step,
                content: if maps.holds_labels { Content::Labels } else { Content::Unstated },
                ..ImageHeader::of_cortex(side, maps.vertices, maps.volumes, SurfaceFormat::Gifti)
            };
            return Ok(Self::of(header, Decoder::Gifti(Box::new(maps)), Some(side)));
        }
        let whole = if start.starts_with(&freesurfer::MESH_SIGNATURE) {
            return Err(Error::MeshAsMap);
        } else if start.starts_with(&freesurfer::CURVATURE_SIGNATURE) {
            (freesurfer::curvature(stream)?, Vec::new())
        } else if start.starts_with(&mgh::SIGNATURE) {
            let header = mgh::take_header(&mut stream)?;
            // FreeSurfer stores a surface as a row of voxels, or on request folded into slices.
            let [_, height, depth] = header.grid.shape;
            let is_surface = height == 1 && (depth == 1 || named.is_some());
            return Self::of_voxels(nifti::Reader::after(header, stream, None)?, is_surface, named);
        } else if freesurfer::is_annotation(&start) {
            freesurfer::annotation(stream)?
        } else {
            return match AnyHeader::take_from(&mut stream)? {
                AnyHeader::Cifti(header) => Self::of_cifti(Cifti::open(header, stream)?),
                AnyHeader::Volume(header) => {
                    let is_surface = is_one_of_two && header.grid.shape[1] == 1;
                    Self::of_voxels(
                        nifti::Reader::after(header, stream, voxels)?,
                        is_surface,
                        named,
                    )
                }
            };
        };
        let ((values, table), side) = (whole, agreed_hemisphere(None, named)?);
        let header = ImageHeader {
            content: if table.is_empty() { Content::Scalars } else { Content::Labels },
            ..ImageHeader::of_cortex(side, values.len(), 1, SurfaceFormat::Curvature)
        };
        Ok(Self::of(header, Decoder::Whole(values, table), Some(side)))
    }

    fn of(header: ImageHeader, decoder: Decoder<'a>, side: Option<Hemisphere>) -> Self {
        Self { remaining: header.volumes, header, decoders: vec![(decoder, side)] }
    }

    fn of_voxels(
        reader: nifti::Reader<'a>,
        is_surface: bool,
        named: Option<Hemisphere>,
    ) -> Result<Self, Error> {
        let nifti::Header { grid, oriented, is_mirrored, volumes, time_step, .. } =
            reader.header().clone();
        let decoder = Decoder::Voxels(Box::new(reader));
        if is_surface {
            let (side, vertices) = (agreed_hemisphere(None, named)?, grid.voxels());
            if vertices > MAX_VERTICES {
                return Err(Error::TooManyVertices { vertices, volumes });
            }
            let header = ImageHeader::of_cortex(side, vertices, volumes, SurfaceFormat::Mgh);
            return Ok(Self::of(header, decoder, Some(side)));
        }
        if !grid.is_placed() {
            return Err(Error::Header(format!(
                "the affine {:?} places no voxel in space",
                grid.affine
            )));
        }
        let (space, content) = (Space::Volume(grid), Content::Unstated);
        let time_step = Some(time_step).filter(|step| !step.is_nan());
        let header = ImageHeader { space, volumes, time_step, oriented, is_mirrored, content };
        Ok(Self::of(header, decoder, None))
    }

    fn of_cifti(cifti: Cifti<'a>) -> Result<Self, Error> {
        let (members, time_step, content) = match &cifti.dimensions {
            [Dimension::Series(step), Dimension::Dense(members, _)] => {
                (members, *step, Content::Unstated)
            }
            [Dimension::Scalars, Dimension::Dense(members, _)] => (members, None, Content::Scalars),
            [Dimension::Labels(_), Dimension::Dense(members, _)] => {
                (members, None, Content::Labels)
            }
            [_, Dimension::Parcels(_)] => {
                return Err(Error::OtherFormat(
                    "a CIFTI file of parcels, where vertices are needed; use a .ptseries.nii as \
                     `timeseries`, and a .pconn.nii as a `matrix`",
                ));
            }
            _ => {
                return Err(Error::OtherFormat(
                    "a CIFTI file that is no dtseries, dscalar or dlabel; reduce a dense connectome \
                     with `wb_command -cifti-parcellate`",
                ));
            }
        };
        let header = ImageHeader {
            time_step,
            content,
            ..ImageHeader::of_surface(members.clone(), cifti.columns())
        };
        Ok(Self::of(header, Decoder::Cifti(Box::new(cifti)), None))
    }

    pub fn header(&self) -> &ImageHeader {
        &self.header
    }

    /// Fails if a file of `size` bytes cannot hold the values that the header promises. Of two
    /// files, the second is meant.
    pub fn check_size(&self, size: u64) -> Result<(), Error> {
        match self.decoders.last() {
            Some((Decoder::Voxels(reader), _)) => reader.check_size(size),
            Some((Decoder::Cifti(cifti), _)) => cifti.check_size(size),
            _ => Ok(()),
        }
    }

    /// Replaces `volume` by the next one, or returns false after the last.
    pub fn next_volume(&mut self, volume: &mut Vec<f32>) -> Result<bool, Error> {
        if self.remaining == 0 {
            return Ok(false);
        }
        self.remaining -= 1;
        volume.clear();
        for (file, (decoder, _)) in self.decoders.iter_mut().enumerate() {
            let read = match decoder {
                Decoder::Voxels(reader) => reader.append_volume(volume),
                Decoder::Cifti(cifti) => cifti.append_volume(volume),
                Decoder::Gifti(maps) => maps.append_volume(volume),
                Decoder::Whole(values, _) => {
                    volume.extend_from_slice(values);
                    Ok(())
                }
            };
            read.map_err(|cause| match file {
                0 => cause,
                _ => Error::InRightHemisphere(Box::new(cause)),
            })?;
        }
        Ok(true)
    }

    /// Replaces `volume` by the one at `index`, or with `None` by the only one. The file is read
    /// to its end, where damage may show.
    pub fn read_volume(
        &mut self,
        index: Option<usize>,
        volume: &mut Vec<f32>,
    ) -> Result<(), Error> {
        for _ in 0..=nifti::chosen_volume(index, self.header.volumes)? {
            self.next_volume(volume)?;
        }
        let mut rest = Vec::new();
        while self.next_volume(&mut rest)? {}
        Ok(())
    }

    /// Tells whether the file stores one vertex's whole series after another, as CIFTI does.
    /// [`Self::next_volume`] must then hold it all, and [`Self::read_series`] need not.
    pub fn is_by_series(&self) -> bool {
        matches!(self.decoders[..], [(Decoder::Cifti(_), _)])
    }

    /// Gives `each` the offset and the whole series of one vertex after another. It gives nothing
    /// unless [`Self::is_by_series`].
    pub fn read_series(mut self, each: &mut dyn FnMut(usize, &[f32])) -> Result<(), Error> {
        match &mut self.decoders[..] {
            [(Decoder::Cifti(cifti), _)] => cifti.read_series(each),
            _ => Ok(()),
        }
    }

    /// Returns the volume at `index`, or with `None` the only one. A file of labels is read as by
    /// [`Self::into_labels`].
    pub fn into_map(mut self, index: Option<usize>) -> Result<BrainMap, Error> {
        if self.header.content == Content::Labels {
            return self.into_labels(index);
        }
        let mut values = Vec::new();
        self.read_volume(index, &mut values)?;
        Ok(BrainMap { space: self.header.space, values, names: BTreeMap::new() })
    }

    /// Returns a map in which 0 is the background, with the names that the file gives its labels.
    /// Of a file of labels with several maps, `None` takes the first, as Workbench does.
    pub fn into_labels(mut self, index: Option<usize>) -> Result<BrainMap, Error> {
        let index = index.or((self.header.content == Content::Labels).then_some(0));
        let mut values = Vec::new();
        self.read_volume(index, &mut values)?;
        let (mut names, no_table) = (BTreeMap::new(), Vec::new());
        let (mut sides, mut rest) = (Vec::new(), &mut values[..]);
        let sizes = self.header.space.grayordinates().into_iter().flat_map(|it| &it.structures);
        let mut sizes = sizes.map(Structure::count);
        for (decoder, side) in &self.decoders {
            let table = match decoder {
                Decoder::Voxels(reader) => {
                    reader.round_labels(rest);
                    &no_table
                }
                Decoder::Cifti(cifti) => {
                    if let Dimension::Labels(tables) = &cifti.dimensions[0] {
                        names = labels::of_cifti(rest, &tables[index.unwrap_or(0)])?;
                    }
                    &no_table
                }
                Decoder::Gifti(maps) => &maps.file.labels,
                Decoder::Whole(_, table) => table,
            };
            if let Some((side, size)) = side.zip(sizes.next()) {
                sides.extend(rest.split_off_mut(..size).map(|own| (side, own, table)));
            }
        }
        names.extend(labels::of_hemispheres(sides));
        Ok(BrainMap { space: self.header.space.clone(), values, names })
    }
}

impl ImageHeader {
    fn of_surface(members: Grayordinates, volumes: usize) -> Self {
        let (space, content) = (Space::Surface(members.into()), Content::Unstated);
        Self { space, volumes, time_step: None, oriented: true, is_mirrored: false, content }
    }

    fn of_cortex(side: Hemisphere, vertices: usize, volumes: usize, format: SurfaceFormat) -> Self {
        let structures = vec![Structure::cortex(side, vertices)];
        Self::of_surface(Grayordinates { structures, grid: None, format }, volumes)
    }
}
