//! Kinds of figure, each drawn as SVG from plain numbers and labels. A figure with nothing to
//! show is `None`.

pub mod brain;
mod canvas;
pub mod colour;
pub mod flow;
pub mod heat;
pub mod network;
pub mod plane;
pub mod rows;
mod scale;
mod views;
