//! NIfTI files, masks, atlases, BOLD cleaning and per-subject measures.
//!
//! Voxels lie in memory as they do in a NIfTI file, with the first axis fastest. Only a
//! [`Layout`] orders them otherwise. NaN marks what is missing.

pub mod atlas;
pub mod bold;
mod coverage;
mod error;
mod grid;
mod image;
mod layout;
mod mask;
pub mod measure;
pub mod nifti;
mod readout;
pub mod regional;
mod rules;
mod smooth;
#[cfg(test)]
mod tests;

pub use coverage::{Uncovered, Zeros};
pub use error::Error;
pub use grid::Grid;
pub use image::{Image, extremes};
pub use layout::{Layout, VoxelSet};
pub use mask::Mask;
pub use readout::VoxelReadout;
pub use rules::Rules;
pub use smooth::Smoother;
