//! Says where an image's values lie: on a grid of voxels, or on the cortical surface.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;

use crate::surface::{Grayordinates, NO_POSITION};
use crate::{Error, Grid};

/// A value's *offset* is its place in memory: a voxel's on the grid, or a grayordinate's position.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub enum Space {
    Volume(Grid),
    Surface(Arc<Grayordinates>),
}

/// This is one volume, or one map of a surface file.
#[derive(Clone, Debug, PartialEq)]
pub struct BrainMap {
    pub space: Space,
    pub values: Vec<f32>,
    /// A surface atlas names its own labels here.
    pub names: BTreeMap<i64, String>,
}

impl Space {
    /// Returns the number of values in one map.
    pub fn count(&self) -> usize {
        match self {
            Self::Volume(grid) => grid.voxels(),
            Self::Surface(members) => members.count(),
        }
    }

    pub fn grid(&self) -> Option<&Grid> {
        if let Self::Volume(grid) = self { Some(grid) } else { None }
    }

    pub fn grayordinates(&self) -> Option<&Grayordinates> {
        if let Self::Surface(members) = self { Some(members) } else { None }
    }

    /// Returns a voxel's volume in mm³, or 1 for a vertex, so that sets of either have a size.
    pub fn cell_size(&self) -> f64 {
        self.grid().map_or(1.0, Grid::voxel_volume)
    }

    /// Tells whether both have the same voxels or vertices in the same order.
    pub fn matches(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Volume(ours), Self::Volume(theirs)) => ours.matches(theirs),
            (Self::Surface(ours), Self::Surface(theirs)) => ours.matches(theirs),
            _ => false,
        }
    }

    /// Fails if [`Self::resample`] cannot bring values from `other`, for which `name` stands in
    /// messages.
    pub fn check_reaches(&self, other: &Self, name: &str) -> Result<(), Error> {
        match (self, other) {
            (Self::Volume(_), Self::Volume(_)) => Ok(()),
            (Self::Surface(ours), Self::Surface(theirs)) => ours.check_meshes_of(theirs, name),
            _ => Err(Error::VolumeAndSurface(name.to_owned())),
        }
    }

    /// Returns, for each voxel, the value of the nearest voxel of `source`, and for each vertex that
    /// of the same vertex. Where `source` has none, it gives `outside`.
    pub fn resample<T: Copy>(&self, source: &Self, values: &[T], outside: T) -> Vec<T> {
        match (self, source) {
            (Self::Volume(ours), Self::Volume(theirs)) => ours.resample(theirs, values, outside),
            (Self::Surface(ours), Self::Surface(theirs)) => {
                let value = |at: u32| if at == NO_POSITION { outside } else { values[at as usize] };
                ours.positions_in(theirs).into_iter().map(value).collect()
            }
            _ => vec![outside; self.count()],
        }
    }
}
