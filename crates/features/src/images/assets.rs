//! Reads the masks, atlases and label files that all subjects share.

use std::any::Any;
use std::io::{self, Read};
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use orchestrator_imaging::atlas::{Atlas, Parcels, RegionChoice, RegionNames};
use orchestrator_imaging::surface::{Grayordinates, Mesh, Meshes, SurfaceSmoother};
use orchestrator_imaging::{
    BrainMap, Error, Grid, ImageHeader, ImageReader, Mask, Rules, Space, VertexReadout,
    VoxelReadout,
};
use orchestrator_tables::MAX_BYTES;
use orchestrator_task::kind::encode;
use orchestrator_task::{Artifact, Digest};
use serde::Serialize;

use super::settings::{AtlasFile, Parcellation, SeedFile};
use super::{ExtractionSettings, Files, ImageFile};

/// Decoding a 1 mm atlas takes longer than a subject's map, so the process remembers the latest
/// ones, by their contents, up to about this many bytes.
pub(super) const REMEMBERED_BYTES: usize = 48 << 20;

struct Remembered {
    key: Digest,
    bytes: usize,
    value: Arc<dyn Any + Send + Sync>,
}

/// The most recently used comes first.
static REMEMBERED: Mutex<Vec<Remembered>> = Mutex::new(Vec::new());

/// These are the files beside the workflow that an extraction reads, as the store gave them.
#[derive(Clone, Copy)]
pub struct AssetFiles<'a> {
    pub names: &'a [String],
    pub artifacts: &'a [Artifact],
    pub contents: &'a [Bytes],
}

pub(super) struct Assets<'a> {
    files: AssetFiles<'a>,
    pub settings: &'a ExtractionSettings,
}

impl Files for Assets<'_> {
    fn name(&self, file: usize) -> &str {
        self.files.names.get(file).map_or("", String::as_str)
    }

    fn open(&self, file: usize) -> io::Result<Box<dyn Read + '_>> {
        Ok(Box::new(&self.files.contents[file][..]))
    }
}

impl<'a> Assets<'a> {
    pub fn new(settings: &'a ExtractionSettings, files: AssetFiles<'a>) -> Result<Self, Error> {
        let assets = Self { files, settings };
        for file in 0..settings.assets {
            let cause = match files.contents.get(file) {
                None => io::ErrorKind::NotFound,
                Some(bytes) if bytes.len() as u64 > MAX_BYTES => io::ErrorKind::FileTooLarge,
                Some(_) => continue,
            };
            return Err(Error::Unreadable(cause.into()).in_file(assets.name(file)));
        }
        Ok(assets)
    }

    pub fn headers(&self) -> impl Iterator<Item = Result<(&str, Arc<ImageHeader>), Error>> {
        self.settings.images.iter().map(|image| {
            let header = || image.read(self, |reader| Ok((reader.header().clone(), 0)));
            Ok((self.name(image.first), self.remember(("header", image), header)?))
        })
    }

    /// Fails if an asset is on another mesh than this image, or could be laid over it only by
    /// guessing an orientation.
    pub fn check_alignment(&self, image: &ImageHeader) -> Result<(), Error> {
        for asset in self.headers() {
            let (name, header) = asset?;
            check_alignment(image, name, &header)?;
        }
        self.settings.meshes.iter().try_for_each(|&file| {
            let name = self.name(file.first);
            let members = image.space.grayordinates();
            let members = members.ok_or_else(|| Error::VolumeAndSurface(name.to_owned()))?;
            members.check_meshes(&*self.meshes(file)?, name)
        })
    }

    pub fn meshes(&self, file: ImageFile) -> Result<Arc<Meshes>, Error> {
        self.remember(("meshes", file), || {
            let (mut meshes, mut bytes) = (Meshes::default(), 0);
            for (nth, own) in [file.first].into_iter().chain(file.second).enumerate() {
                let mut add = || {
                    let mesh = Mesh::parse(&self.files.contents[own])?;
                    bytes += 36 * mesh.points.len();
                    meshes.insert(mesh, file.pairing.hemisphere(nth))
                };
                add().map_err(|error| error.in_file(self.name(own)))?;
            }
            Ok((meshes, bytes))
        })
    }

    /// Subjects usually share their medial wall, and then share the smoother.
    pub fn surface_smoother(
        &self,
        mesh: Option<ImageFile>,
        members: &Grayordinates,
        fwhm: f64,
        has_value: Vec<bool>,
    ) -> Result<Arc<SurfaceSmoother>, Error> {
        let mesh = mesh.ok_or_else(|| Error::NoMesh("the cortex".to_owned()))?;
        let flags = Digest::of(bytemuck::cast_slice(&has_value));
        self.remember(("smoother", mesh, members, fwhm, flags), || {
            let smoother = SurfaceSmoother::new(members, &*self.meshes(mesh)?, fwhm, has_value)?;
            Ok((smoother, 60 * members.count()))
        })
    }

    /// Without a mask, the features are all of the maps' `members`.
    pub fn vertex_readout(
        &self,
        mask: Option<ImageFile>,
        members: &Arc<Grayordinates>,
    ) -> Result<Arc<(VertexReadout, Vec<u32>)>, Error> {
        self.remember(("vertices", mask, members), || {
            let whole = || Ok(Mask::whole(&Space::Surface(members.clone())).into());
            let mask = mask.map_or_else(whole, |file| self.mask(file))?;
            let readout = VertexReadout::new(&mask, members)?;
            let sources = readout.sources();
            Ok(((readout, sources), 8 * mask.count()))
        })
    }

    pub fn mask(&self, file: ImageFile) -> Result<Arc<Mask>, Error> {
        let select =
            if self.settings.rules == Rules::Version1 { Mask::nonzero } else { Mask::drawn };
        self.remember(("mask", file), || {
            self.select(file, |reader| select(&reader.into_map(None)?))
        })
    }

    /// Returns the voxels of `grid` from which the features on a mask's grid are read.
    pub fn needed(&self, mask: ImageFile, grid: &Grid) -> Result<Arc<Vec<u32>>, Error> {
        self.remember(("needed", mask, grid), || {
            let offsets = self.readout(mask, None)?.sources(grid);
            let bytes = 4 * offsets.len();
            Ok((offsets, bytes))
        })
    }

    pub fn tissue(&self, file: ImageFile, threshold: f64) -> Result<Arc<Mask>, Error> {
        let select = |reader: ImageReader| tissue(&reader.into_map(None)?, threshold);
        self.remember(("tissue", file, threshold), || self.select(file, select))
    }

    pub fn seed(&self, seed: &SeedFile) -> Result<Arc<Mask>, Error> {
        let select = |reader: ImageReader| {
            if let Some(labels) = &seed.regions {
                return Atlas::of_map(&reader.into_labels(seed.volume)?)?.mask(labels);
            }
            let image = reader.into_map(seed.volume)?;
            let least = match (seed.threshold, self.settings.rules) {
                (Some(threshold), _) => return Mask::of(&image, |value| value >= threshold as f32),
                (None, Rules::Version1) => 0.0,
                (None, Rules::Current) => Mask::background(&image)[1],
            };
            Mask::of(&image, |value| value > least)
        };
        self.remember(("seed", seed), || self.select(seed.image, select))
    }

    pub fn readout(&self, mask: ImageFile, size: Option<f64>) -> Result<Arc<VoxelReadout>, Error> {
        self.remember(("readout", mask, size), || {
            let (name, mask) = (self.name(mask.first), self.mask(mask)?);
            let readout = VoxelReadout::new(&mask, size).map_err(|error| error.in_file(name))?;
            Ok((readout, 4 * mask.count()))
        })
    }

    pub fn names(&self, file: usize) -> Result<Arc<RegionNames>, Error> {
        let bytes = &self.files.contents[file];
        self.remember(("names", file, self.name(file)), || {
            Ok((RegionNames::parse(self.name(file), bytes)?, 4 * bytes.len()))
        })
    }

    pub fn atlas(
        &self,
        file: AtlasFile,
        labels: Option<usize>,
        regions: Option<&RegionChoice>,
        mesh: Option<ImageFile>,
    ) -> Result<Arc<Atlas>, Error> {
        self.remember(("atlas", file, labels, regions, mesh), || {
            file.image.read(self, |reader| {
                let mut atlas = Atlas::of_map(&reader.into_labels(file.volume)?)?;
                if let Some(labels) = labels {
                    atlas = match self.settings.rules {
                        // That release misread many label files, so its names are not compared.
                        Rules::Version1 => atlas.nameless(),
                        Rules::Current => atlas.named(&*self.names(labels)?)?,
                    };
                }
                if let Some(regions) = regions {
                    atlas = atlas.only(regions)?;
                }
                if let Some(mesh) = mesh {
                    atlas = atlas.located(&*self.meshes(mesh)?);
                }
                let bytes = 2 * atlas.space().count();
                Ok((atlas, bytes))
            })
        })
    }

    pub fn atlas_of(&self, parcellation: &Parcellation) -> Result<Arc<Atlas>, Error> {
        self.atlas(
            parcellation.atlas,
            parcellation.labels,
            parcellation.regions.as_ref(),
            parcellation.mesh,
        )
    }

    pub fn parcels(
        &self,
        parcellation: &Parcellation,
        space: &Space,
    ) -> Result<Arc<Parcels>, Error> {
        self.remember(("parcels", parcellation, space), || {
            let mask = parcellation.mask.map(|file| self.mask(file)).transpose()?;
            Ok((self.atlas_of(parcellation)?.parcels(space, mask.as_deref()), 2 * space.count()))
        })
    }

    fn select(
        &self,
        file: ImageFile,
        select: impl Fn(ImageReader) -> Result<Mask, Error>,
    ) -> Result<(Mask, usize), Error> {
        let mask = file.read(self, select)?;
        let bytes = mask.space().count();
        Ok((mask, bytes))
    }

    /// `make` gives the value and roughly its bytes. It must depend only on `what` and the assets.
    fn remember<T: Any + Send + Sync>(
        &self,
        what: impl Serialize,
        make: impl FnOnce() -> Result<(T, usize), Error>,
    ) -> Result<Arc<T>, Error> {
        let key = Digest::of(&encode(&(what, self.files.artifacts, self.settings.rules)));
        let value = match recall(key).and_then(|value| value.downcast().ok()) {
            Some(value) => value,
            None => {
                let (value, bytes) = make()?;
                let value = Arc::new(value);
                keep(Remembered { key, bytes: bytes.max(64 << 10), value: value.clone() });
                value
            }
        };
        Ok(value)
    }
}

fn recall(key: Digest) -> Option<Arc<dyn Any + Send + Sync>> {
    let mut entries = REMEMBERED.lock().unwrap_or_else(PoisonError::into_inner);
    let place = entries.iter().position(|entry| entry.key == key)?;
    entries[..=place].rotate_right(1);
    Some(entries[0].value.clone())
}

fn keep(entry: Remembered) {
    let mut entries = REMEMBERED.lock().unwrap_or_else(PoisonError::into_inner);
    entries.retain(|known| known.key != entry.key);
    entries.insert(0, entry);
    let mut total = 0;
    entries.retain(|entry| {
        total += entry.bytes;
        total <= REMEMBERED_BYTES
    });
}

pub(super) fn tissue(image: &BrainMap, threshold: f64) -> Result<Mask, Error> {
    Mask::of(image, |value| value > threshold as f32)
}

pub(super) fn check_alignment(
    image: &ImageHeader,
    name: &str,
    other: &ImageHeader,
) -> Result<(), Error> {
    image.space.check_reaches(&other.space, name)?;
    match image.space.grid().zip(other.space.grid()) {
        Some((ours, theirs)) if !((image.oriented && other.oriented) || ours.matches(theirs)) => {
            let [ours, theirs] = [ours, theirs].map(|grid| Box::new(grid.clone()));
            Err(Error::Unoriented { other: name.to_owned(), ours, theirs })
        }
        _ => Ok(()),
    }
}
