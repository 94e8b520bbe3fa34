//! Per-subject measures. Those of voxels are maps of the run's whole grid.

mod alff;
mod connectivity;
mod dynamics;
mod kl_similarity;
mod likeness;
mod normalization;
mod ranks;
mod reho;
mod seed;

pub use alff::{alff, falff};
pub use connectivity::{Association, Connectivity, blank_flat_series, fisher_z};
pub use dynamics::Dynamics;
pub use kl_similarity::kl_similarity;
pub use likeness::likeness;
pub use normalization::Normalization;
pub use reho::reho;
pub use seed::seed_maps;
