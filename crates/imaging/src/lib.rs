//! NIfTI files, masks, atlases, BOLD cleaning and per-subject measures.
//!
//! Voxels lie in memory as they do in a NIfTI file, with the first axis fastest. Only a
//! [`Layout`] orders them otherwise. NaN marks what is missing.

pub mod atlas;
pub mod bold;
mod error;
mod grid;
mod image;
mod layout;
mod mask;
pub mod matrix;
pub mod measure;
pub mod nifti;
mod readout;
mod simd;
mod smooth;
#[cfg(test)]
mod tests;

pub use error::Error;
pub use grid::Grid;
pub use image::Image;
pub use layout::{Layout, VoxelSet};
pub use mask::Mask;
pub use readout::VoxelReadout;
pub use smooth::Smoother;
