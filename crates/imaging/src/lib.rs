//! NIfTI files, masks, atlases, BOLD cleaning and per-subject measures.
//!
//! Voxels lie in memory as they do in a NIfTI file, with the first axis fastest. Only a
//! [`Layout`] orders them otherwise.

pub mod atlas;
pub mod bold;
mod grid;
mod layout;
pub mod measure;
pub mod nifti;

pub use grid::Grid;
pub use layout::{Layout, VoxelSet};
