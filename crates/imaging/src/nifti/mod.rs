//! Reads and writes NIfTI-1 and NIfTI-2 files.

mod header;
mod reader;
mod writer;

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

pub use header::Header;
pub(crate) use header::{AnyHeader, CiftiHeader};
pub use reader::Reader;
pub(crate) use reader::chosen_volume;
pub use writer::{Storage, encode, encode_gzip};

use crate::{Error, Image};

/// Reads a whole image. Errors name the file.
pub fn read(path: &Path) -> Result<Image, Error> {
    let open = |path: &Path| File::open(path).map(|file| Box::new(file) as Box<dyn Read>);
    let read = || match path.to_str().map(files_of).as_deref() {
        Some([header, voxels]) => {
            let header = open(header.as_ref()).map_err(Error::Unreadable)?;
            Reader::new(header, open(voxels.as_ref()).ok())?.into_image()
        }
        _ => Reader::new(open(path).map_err(Error::Unreadable)?, None)?.into_image(),
    };
    read().map_err(|error| error.in_file(path.display()))
}

/// Reads a whole image from the contents of a `.nii` or `.nii.gz` file.
pub fn decode(bytes: &[u8]) -> Result<Image, Error> {
    Reader::new(Box::new(bytes), None)?.into_image()
}

/// Writes NIfTI-1, compressed if the name ends in `.gz`. Errors name the file.
pub fn write(path: &Path, image: &Image, storage: Storage) -> Result<(), Error> {
    let gzip = path.extension().is_some_and(|extension| extension == "gz");
    let bytes = if gzip { encode_gzip(image, storage) } else { encode(image, storage) };
    fs::write(path, bytes).map_err(|cause| Error::Unwritable(cause).in_file(path.display()))
}

/// Returns the files that make up the image at `path`: itself, or the header and then the voxels of
/// a `.hdr`/`.img` pair.
pub fn files_of(path: &str) -> Vec<String> {
    for gz in ["", ".gz"] {
        for (header, voxels) in [(".hdr", ".img"), (".HDR", ".IMG")] {
            let bare = path.strip_suffix(gz);
            let stem =
                bare.and_then(|bare| bare.strip_suffix(header).or(bare.strip_suffix(voxels)));
            if let Some(stem) = stem {
                return vec![format!("{stem}{header}{gz}"), format!("{stem}{voxels}{gz}")];
            }
        }
    }
    vec![path.to_owned()]
}
