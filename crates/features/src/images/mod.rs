//! Extracts one subject's features from images, time series and matrices.
//!
//! [`Extraction::plan`] groups the modalities that share files, [`Location::find`] looks for one
//! subject's files, and [`ExtractionSettings::extract`] computes that subject's features. All
//! reading goes through [`Folder`] and [`Files`], so that the caller can hash the files and confine
//! the paths. The measures themselves are in `orchestrator_imaging::measure`.

mod assets;
mod bids;
mod bold;
mod find;
mod footprint;
mod maps;
mod outcome;
mod plan;
mod quality;
mod regional;
mod run_names;
mod screen;
mod settings;

use std::io::{self, Read};
use std::rc::Rc;

use orchestrator_imaging::{Error, ImageReader, Pairing, files_of};
use serde::{Deserialize, Serialize};

pub use assets::AssetFiles;
pub use find::{Location, NotFound, Roles, SEGMENTATION_STATS, SubjectPaths};
pub use footprint::Footprint;
pub use outcome::Outcome;
pub use plan::Extraction;
pub use quality::{QUALITY_COLUMNS, Quality, site_warnings};
pub use settings::ExtractionSettings;

/// This is one subject's view of a site's data folder. Paths are relative to it, with `/` between
/// parts.
pub trait Folder {
    fn id(&self) -> &str;
    /// Puts the subject's cells into a template, or says why the subject has no such path.
    fn fill(&self, template: &str) -> Result<String, String>;
    /// Returns true also for a link that leads nowhere, so that reading it is reported.
    fn exists(&self, path: &str) -> bool;
    /// The names in a folder (`""` is the root), in any order; none if there is no such folder.
    fn list(&self, folder: &str) -> Vec<String>;
    /// Returns the names of a folder's JSON files, among which sidecars are looked for.
    fn json_files(&self, folder: &str) -> Rc<[String]>;
    fn open(&self, path: &str) -> io::Result<Box<dyn Read + '_>>;
    /// In bytes, where it is known.
    fn size(&self, _path: &str) -> Option<u64> {
        None
    }
}

/// This opens numbered files, which are a subject's or the assets.
pub trait Files {
    /// Names a file in error messages.
    fn name(&self, file: usize) -> &str;
    fn open(&self, file: usize) -> io::Result<Box<dyn Read + '_>>;

    fn read(&self, file: usize) -> Result<Vec<u8>, Error> {
        let mut bytes = Vec::new();
        let limit = orchestrator_tables::MAX_BYTES;
        match self.open(file).and_then(|stream| stream.take(limit + 1).read_to_end(&mut bytes)) {
            Ok(size) if size as u64 <= limit => Ok(bytes),
            Ok(_) => Err(io::ErrorKind::FileTooLarge.into()),
            Err(cause) => Err(cause),
        }
        .map_err(|cause| Error::Unreadable(cause).in_file(self.name(file)))
    }
}

/// This points to an image among numbered files.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct ImageFile {
    first: usize,
    /// This is the `.img` half of a pair, or the right hemisphere.
    second: Option<usize>,
    pairing: Pairing,
}

impl ImageFile {
    /// Adds the image's files to `paths`, unless they are there.
    fn numbered(path: &str, paths: &mut Vec<String>) -> Self {
        let files: Vec<usize> = files_of(path).iter().map(|file| number(file, paths)).collect();
        Self { first: files[0], second: files.get(1).copied(), pairing: Pairing::of(path) }
    }

    /// Points to a file that is no image, such as a table.
    fn plain(path: &str, paths: &mut Vec<String>) -> Self {
        Self { first: number(path, paths), second: None, pairing: Pairing::Single(None) }
    }

    /// Opens the image for `read`, whose errors get the file's name.
    fn read<T>(
        self,
        files: &dyn Files,
        read: impl FnOnce(ImageReader) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let open =
            |file| files.open(file).map_err(|why| Error::Unreadable(why).in_file(files.name(file)));
        let reader =
            ImageReader::new(open(self.first)?, self.second.map(open).transpose()?, self.pairing);
        reader.and_then(read).map_err(|error| error.in_file(files.name(self.first)))
    }
}

fn number(path: &str, paths: &mut Vec<String>) -> usize {
    paths.iter().position(|known| known == path).unwrap_or_else(|| {
        paths.push(path.to_owned());
        paths.len() - 1
    })
}
