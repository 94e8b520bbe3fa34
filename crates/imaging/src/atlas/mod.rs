//! Atlases: regions, their names and their voxels.

mod choice;

use serde::{Deserialize, Serialize};

pub use choice::RegionChoice;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Region {
    /// Its value in the atlas.
    pub label: i64,
    /// The label's digits, where nothing names it.
    pub name: String,
    /// Its centre of mass in world coordinates, where an atlas is known.
    pub centre: Option<[f64; 3]>,
}
