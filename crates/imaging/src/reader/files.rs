//! Says which files a path to an image stands for.

use serde::{Deserialize, Serialize};

use crate::nifti;
use crate::surface::Hemisphere;

/// This says how the one or two files of an image belong together.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Pairing {
    /// One file holds the image, and its name may state a hemisphere.
    Single(Option<Hemisphere>),
    /// A `.hdr` file comes before its `.img` file.
    HeaderAndVoxels,
    /// The left hemisphere's file comes before the right one's.
    Hemispheres,
}

impl Pairing {
    pub fn of(path: &str) -> Self {
        match files_of(path).len() {
            1 => Self::Single(path.rsplit('/').next().and_then(Hemisphere::named_in)),
            _ if path.contains('?') => Self::Hemispheres,
            _ => Self::HeaderAndVoxels,
        }
    }

    /// Returns the hemisphere that the name of the first or second file states.
    pub fn hemisphere(self, file: usize) -> Option<Hemisphere> {
        match self {
            Self::Single(named) => named,
            Self::HeaderAndVoxels => None,
            Self::Hemispheres => Hemisphere::BOTH.get(file).copied(),
        }
    }
}

/// Returns the files that make up the image at `path`. A `?` in it stands for both hemispheres, and
/// either half of a `.hdr`/`.img` pair for both halves.
pub fn files_of(path: &str) -> Vec<String> {
    if path.contains('?') {
        return Hemisphere::BOTH.map(|side| side.fill(path)).into();
    }
    nifti::files_of(path)
}

/// Tells whether a path is named as surface files are. Only the contents settle it.
pub fn names_surface(path: &str) -> bool {
    const ENDINGS: [&str; 5] = [".dtseries.nii", ".dscalar.nii", ".dlabel.nii", ".gii", ".annot"];
    let is_volume = |path: &str| [".nii", ".hdr", ".img"].iter().any(|it| path.ends_with(it));
    let bare = path.trim_end_matches(".gz");
    ENDINGS.iter().any(|ending| bare.ends_with(ending))
        || path.contains('?')
        || (Pairing::of(path).hemisphere(0).is_some() && !is_volume(bare))
}
