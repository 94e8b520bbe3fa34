//! Turns one subject's images into numbers. It knows nothing of cohorts, labels or tasks.
//!
//! Start with [`ImageReader`], which opens a volume or a surface file of any format, and [`Space`],
//! which says where its values lie. A [`Mask`] or an [`atlas::Atlas`] selects among them. [`bold`]
//! cleans time series, [`regional`] reads files that already have a column for each region, and
//! [`measure`] has one file for each measure. A [`Layout`] says what the features stand for.
//!
//! Voxels lie in memory as they do in a NIfTI file, with the first axis fastest. Only a [`Layout`]
//! orders them otherwise. NaN marks what is missing.
//!
//! This example takes the mean of a map in each region of an atlas:
//!
//! ```
//! use orchestrator_imaging::atlas::Atlas;
//! use orchestrator_imaging::nifti::{self, Storage};
//! use orchestrator_imaging::{Grid, Image, ImageReader};
//!
//! let grid = Grid::upright([2, 2, 1], [2.0; 3], [0.0; 3]);
//! let atlas = Atlas::new(&Image::new(grid.clone(), vec![1.0, 1.0, 7.0, 0.0]))?;
//! let file = nifti::encode_gzip(&Image::new(grid, vec![0.25, 0.75, 2.0, 9.0]), Storage::Float32);
//!
//! let map = ImageReader::of_contents("grey.nii.gz", &[&file])?.into_map(None)?;
//! let parcels = atlas.parcels(&map.space, None);
//! assert_eq!(atlas.regions()[1].label, 7);
//! assert_eq!([0, 1].map(|region| parcels.mean(region, &map.values)), [0.5, 2.0]);
//! # Ok::<(), orchestrator_imaging::Error>(())
//! ```

pub mod atlas;
mod background;
pub mod bold;
mod coverage;
mod encoding;
mod error;
pub mod freesurfer_stats;
mod grid;
mod image;
mod layout;
mod limits;
mod mask;
pub mod measure;
mod mgh;
pub mod nifti;
mod reader;
mod readout;
pub mod regional;
mod rules;
mod smooth;
mod space;
pub mod surface;
#[cfg(test)]
mod tests;
mod xml;

pub use coverage::{Uncovered, Zeros};
pub use error::Error;
pub use grid::Grid;
pub use image::{Image, abnormal, extremes};
pub use layout::{Layout, VoxelSet};
pub use mask::Mask;
pub use reader::{Content, ImageHeader, ImageReader, Pairing, files_of, names_surface};
pub use readout::{VertexReadout, VoxelReadout};
pub use rules::Rules;
pub use smooth::Smoother;
pub use space::{BrainMap, Space};
