//! Kinds of figure, each drawn as SVG from plain numbers and labels. A figure with nothing to
//! show is `None`.

pub mod canvas;
pub mod colour;
pub mod cortex;
pub mod flow;
pub mod heat;
pub mod network;
pub mod plane;
mod raster;
pub mod rows;
mod scale;
pub mod underlay;
mod views;
pub mod volume;
pub mod voxels;
