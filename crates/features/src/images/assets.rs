//! The masks, atlases and label files that all subjects share.

use std::any::Any;
use std::io::{self, Read};
use std::sync::{Arc, Mutex, PoisonError};

use orchestrator_imaging::atlas::{Atlas, Parcels, RegionChoice, RegionNames};
use orchestrator_imaging::nifti::{Header, Reader};
use orchestrator_imaging::{Error, Grid, Image, Mask, Rules, VoxelReadout};
use orchestrator_task::Digest;
use serde::Serialize;

use super::recipe::{Parcellation, Seed};
use super::{Files, ImageFile, Recipe};
use orchestrator_task::kind::encode;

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

pub(super) struct Assets<'a> {
    files: &'a dyn Files,
    pub recipe: &'a Recipe,
    contents: Vec<Vec<u8>>,
    digests: Vec<Digest>,
}

impl Files for Assets<'_> {
    fn name(&self, file: usize) -> &str {
        self.files.name(file)
    }

    fn open(&self, file: usize) -> io::Result<Box<dyn Read + '_>> {
        Ok(Box::new(self.contents[file].as_slice()))
    }
}

impl<'a> Assets<'a> {
    pub fn read(recipe: &'a Recipe, files: &'a dyn Files) -> Result<Self, Error> {
        let contents: Vec<_> =
            (0..recipe.assets).map(|file| files.read(file)).collect::<Result<_, _>>()?;
        let digests = contents.iter().map(|bytes| Digest::of(bytes)).collect();
        Ok(Self { files, recipe, contents, digests })
    }

    pub fn headers(&self) -> impl Iterator<Item = Result<(&str, Header), Error>> {
        self.recipe.images.iter().map(|image| {
            image.read(self, |reader| Ok((self.name(image.header), reader.header().clone())))
        })
    }

    /// Fails if an asset could be laid over this image only by guessing an orientation.
    pub fn check_alignment(&self, image: &Header) -> Result<(), Error> {
        self.headers().try_for_each(|asset| {
            let (name, header) = asset?;
            check_alignment(image, name, &header)
        })
    }

    pub fn mask(&self, file: ImageFile) -> Result<Arc<Mask>, Error> {
        let select = if self.recipe.rules == Rules::Version1 { Mask::nonzero } else { Mask::drawn };
        self.remember(("mask", file), || {
            self.select(file, |reader| select(&reader.into_volume(None)?))
        })
    }

    /// The voxels of `grid` from which the features on a mask's grid are read.
    pub fn needed(&self, mask: ImageFile, grid: &Grid) -> Result<Arc<Vec<u32>>, Error> {
        self.remember(("needed", mask, grid), || {
            let offsets = self.readout(mask, None)?.sources(grid);
            let bytes = 4 * offsets.len();
            Ok((offsets, bytes))
        })
    }

    pub fn tissue(&self, file: ImageFile, threshold: f64) -> Result<Arc<Mask>, Error> {
        let select = |reader: Reader| tissue(&reader.into_volume(None)?, threshold);
        self.remember(("tissue", file, threshold), || self.select(file, select))
    }

    pub fn seed(&self, seed: &Seed) -> Result<Arc<Mask>, Error> {
        let select = |reader: Reader| {
            if let Some(labels) = &seed.regions {
                return Atlas::new(&reader.into_labels(seed.volume)?)?.mask(labels);
            }
            let image = reader.into_volume(seed.volume)?;
            let least = match (seed.threshold, self.recipe.rules) {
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
            let (name, mask) = (self.name(mask.header), self.mask(mask)?);
            let readout = VoxelReadout::new(&mask, size).map_err(|error| error.in_file(name))?;
            Ok((readout, 4 * mask.count()))
        })
    }

    pub fn names(&self, file: usize) -> Result<Arc<RegionNames>, Error> {
        let bytes = &self.contents[file];
        self.remember(("names", file, self.name(file)), || {
            Ok((RegionNames::parse(self.name(file), bytes)?, 4 * bytes.len()))
        })
    }

    pub fn atlas(
        &self,
        file: ImageFile,
        labels: Option<usize>,
        regions: Option<&RegionChoice>,
    ) -> Result<Arc<Atlas>, Error> {
        self.remember(("atlas", file, labels, regions), || {
            file.read(self, |reader| {
                let mut atlas = Atlas::new(&reader.into_labels(None)?)?;
                if let Some(labels) = labels {
                    atlas = match self.recipe.rules {
                        // That release misread many label files, so its names are not compared.
                        Rules::Version1 => atlas.nameless(),
                        Rules::Current => atlas.named(&*self.names(labels)?)?,
                    };
                }
                if let Some(regions) = regions {
                    atlas = atlas.only(regions)?;
                }
                let bytes = 2 * atlas.grid().voxels();
                Ok((atlas, bytes))
            })
        })
    }

    pub fn atlas_of(&self, parcellation: &Parcellation) -> Result<Arc<Atlas>, Error> {
        self.atlas(parcellation.atlas, parcellation.labels, parcellation.regions.as_ref())
    }

    pub fn parcels(&self, parcellation: &Parcellation, grid: &Grid) -> Result<Arc<Parcels>, Error> {
        self.remember(("parcels", parcellation, grid), || {
            let mask = parcellation.mask.map(|file| self.mask(file)).transpose()?;
            Ok((self.atlas_of(parcellation)?.parcels(grid, mask.as_deref()), 2 * grid.voxels()))
        })
    }

    fn select(
        &self,
        file: ImageFile,
        select: impl Fn(Reader) -> Result<Mask, Error>,
    ) -> Result<(Mask, usize), Error> {
        let mask = file.read(self, select)?;
        let bytes = mask.grid().voxels();
        Ok((mask, bytes))
    }

    /// `make` gives the value and roughly its bytes. It must depend only on `what` and the assets.
    fn remember<T: Any + Send + Sync>(
        &self,
        what: impl Serialize,
        make: impl FnOnce() -> Result<(T, usize), Error>,
    ) -> Result<Arc<T>, Error> {
        let key = Digest::of(&encode(&(what, &self.digests, self.recipe.rules)));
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

pub(super) fn tissue(image: &Image, threshold: f64) -> Result<Mask, Error> {
    Mask::of(image, |value| value > threshold as f32)
}

pub(super) fn check_alignment(image: &Header, name: &str, other: &Header) -> Result<(), Error> {
    if (image.oriented && other.oriented) || image.grid.matches(&other.grid) {
        return Ok(());
    }
    Err(Error::Unoriented {
        other: name.to_owned(),
        ours: Box::new(image.grid.clone()),
        theirs: Box::new(other.grid.clone()),
    })
}
