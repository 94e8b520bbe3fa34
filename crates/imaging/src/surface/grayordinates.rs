//! Says which vertex or voxel each value of a surface file belongs to.

use std::collections::HashMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::Hemisphere;
use crate::{Error, Grid};

/// This stands for a position where there is none.
pub const NO_POSITION: u32 = u32::MAX;

/// These are the vertices of a surface file, and the subcortical voxels that CIFTI adds to them.
///
/// Whatever the order in the file, the left cortex comes first, then the right, and then the other
/// structures by name. The members of a structure ascend. A member's *position* counts through all
/// structures in that order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Grayordinates {
    pub structures: Vec<Structure>,
    /// The voxels lie on this grid.
    pub grid: Option<Grid>,
    /// Maps are written back in this format.
    pub format: SurfaceFormat,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Structure {
    /// This is CIFTI's name without its prefix, such as `CORTEX_LEFT`.
    pub name: String,
    /// The whole mesh has this many vertices. A structure of voxels has no mesh.
    pub mesh_size: Option<usize>,
    /// Each stretch of consecutive vertices, or offsets on the grid, has its start and length here.
    pub stretches: Vec<(u32, u32)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SurfaceFormat {
    Cifti,
    Gifti,
    Mgh,
    /// FreeSurfer stores `lh.thickness` and `lh.curv` in this format.
    Curvature,
}

impl Structure {
    /// `members` must ascend.
    pub fn new(name: &str, mesh_size: Option<usize>, members: impl Iterator<Item = u32>) -> Self {
        let mut stretches: Vec<(u32, u32)> = Vec::new();
        for member in members {
            match stretches.last_mut() {
                Some((start, length)) if *start + *length == member => *length += 1,
                _ => stretches.push((member, 1)),
            }
        }
        Self { name: name.to_owned(), mesh_size, stretches }
    }

    /// Returns a hemisphere's cortex with all of its vertices.
    pub fn cortex(hemisphere: Hemisphere, vertices: usize) -> Self {
        let (name, stretches) = (hemisphere.structure().to_owned(), vec![(0, vertices as u32)]);
        Self { name, mesh_size: Some(vertices), stretches }
    }

    pub fn count(&self) -> usize {
        self.stretches.iter().map(|&(_, length)| length as usize).sum()
    }

    /// Yields the number of each vertex, or the offset of each voxel on the grid.
    pub fn members(&self) -> impl Iterator<Item = u32> + '_ {
        self.stretches.iter().flat_map(|&(start, length)| start..start + length)
    }

    /// Returns the hemisphere, if this is the surface of its cortex.
    pub fn hemisphere(&self) -> Option<Hemisphere> {
        let is_cortex = |side: &Hemisphere| side.structure() == self.name;
        Hemisphere::BOTH.into_iter().find(is_cortex).filter(|_| self.mesh_size.is_some())
    }

    /// Returns the position of each vertex of the mesh, given that of the first member.
    pub(super) fn positions(&self, first: u32) -> Vec<u32> {
        let mut positions = vec![NO_POSITION; self.mesh_size.unwrap_or(0)];
        (first..).zip(self.members()).for_each(|(at, vertex)| positions[vertex as usize] = at);
        positions
    }
}

impl Grayordinates {
    pub fn count(&self) -> usize {
        self.structures.iter().map(Structure::count).sum()
    }

    /// Yields each structure with the position of its first member.
    pub fn placed(&self) -> impl Iterator<Item = (u32, &Structure)> {
        self.structures.iter().scan(0, |next, structure| {
            let first = *next;
            *next += structure.count() as u32;
            Some((first, structure))
        })
    }

    /// Tells whether both have the same members in the same places.
    pub fn matches(&self, other: &Self) -> bool {
        let grids = self.grid.as_ref().zip(other.grid.as_ref());
        self.structures == other.structures
            && grids.is_none_or(|(ours, theirs)| ours.matches(theirs))
    }

    /// Fails unless the two share a structure, and the shared structures have the same meshes.
    /// `name` stands for `other` in messages.
    pub(crate) fn check_meshes_of(&self, other: &Self, name: &str) -> Result<(), Error> {
        let mut is_shared = self.grid.is_some() && other.grid.is_some();
        for ours in &self.structures {
            let Some(theirs) = other.named(&ours.name) else { continue };
            if ours.mesh_size != theirs.1.mesh_size {
                return Err(ours.differs_from(name, theirs.1.mesh_size.unwrap_or(0)));
            }
            is_shared = true;
        }
        if is_shared {
            return Ok(());
        }
        let (ours, theirs) = (self.to_string(), other.to_string());
        Err(Error::NoCommonStructure { other: name.to_owned(), ours, theirs })
    }

    fn named(&self, name: &str) -> Option<(u32, &Structure)> {
        self.placed().find(|(_, structure)| structure.name == name)
    }

    /// Returns the position of each voxel by its offset on the grid.
    pub(super) fn voxel_positions(&self) -> HashMap<u32, u32> {
        let voxels = self.placed().filter(|(_, structure)| structure.mesh_size.is_none());
        voxels.flat_map(|(first, structure)| structure.members().zip(first..)).collect()
    }

    /// Returns each member's position in `source`, or [`NO_POSITION`]. Vertices are matched by
    /// structure and number, and voxels by their place in the world.
    pub(crate) fn positions_in(&self, source: &Self) -> Vec<u32> {
        let voxels = source.voxel_positions();
        let grids = self.grid.as_ref().zip(source.grid.as_ref());
        let of_voxel = |offset: u32| {
            let (ours, theirs) = grids?;
            let nearest = theirs.nearest(ours.world(ours.voxel(offset as usize)))?;
            voxels.get(&(theirs.offset(nearest) as u32)).copied()
        };
        let mut positions = Vec::with_capacity(self.count());
        for ours in &self.structures {
            if ours.mesh_size.is_none() {
                positions.extend(ours.members().map(|at| of_voxel(at).unwrap_or(NO_POSITION)));
                continue;
            }
            let theirs = source.named(&ours.name).filter(|(_, it)| it.mesh_size == ours.mesh_size);
            let table = theirs.map_or_else(Vec::new, |(first, theirs)| theirs.positions(first));
            let position = |vertex: u32| table.get(vertex as usize).copied().unwrap_or(NO_POSITION);
            positions.extend(ours.members().map(position));
        }
        positions
    }

    /// Keeps the members whose flag is set.
    pub fn subset(&self, inside: &[bool]) -> Self {
        let kept = |(first, structure): (u32, &Structure)| {
            let members = structure.members().zip(&inside[first as usize..]);
            let members = members.filter(|(_, inside)| **inside).map(|(member, _)| member);
            Structure::new(&structure.name, structure.mesh_size, members)
        };
        let structures: Vec<Structure> =
            self.placed().map(kept).filter(|structure| structure.count() > 0).collect();
        let has_voxels = structures.iter().any(|structure| structure.mesh_size.is_none());
        Self { structures, grid: self.grid.clone().filter(|_| has_voxels), format: self.format }
    }

    /// Returns one map's value at every vertex of a hemisphere's mesh, with `absent` at those that
    /// are no members.
    pub fn on_mesh<T: Copy>(&self, side: Hemisphere, map: &[T], absent: T) -> Option<Vec<T>> {
        let (first, structure) = self.named(side.structure())?;
        let mut values = vec![absent; structure.mesh_size?];
        let members = structure.members().zip(&map[first as usize..]);
        members.for_each(|(vertex, &value)| values[vertex as usize] = value);
        Some(values)
    }

    /// Gives `each` every member's name, and its structure, vertex and voxel indices.
    pub(crate) fn describe(&self, each: &mut dyn FnMut(&str, &[&str])) {
        const ABSENT: &str = "n/a";
        for structure in &self.structures {
            let lower = structure.name.to_lowercase();
            let stem = structure.hemisphere().map_or(&*lower, |side| side.prefix());
            for member in structure.members() {
                match self.grid.as_ref().filter(|_| structure.mesh_size.is_none()) {
                    Some(grid) => {
                        let [i, j, k] = grid.voxel(member as usize).map(|index| index.to_string());
                        each(&[stem, &i, &j, &k].join("_"), &[&structure.name, ABSENT, &i, &j, &k]);
                    }
                    None => {
                        let vertex = member.to_string();
                        let cells = [&structure.name, &vertex, ABSENT, ABSENT, ABSENT];
                        each(&[stem, &vertex].join("_"), &cells);
                    }
                }
            }
        }
    }
}

impl Structure {
    pub(super) fn differs_from(&self, other: &str, theirs: usize) -> Error {
        let (structure, other) = (self.name.clone(), other.to_owned());
        Error::MeshesDiffer { structure, other, ours: self.mesh_size.unwrap_or(0), theirs }
    }
}

impl fmt::Display for Grayordinates {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (mut parts, mut voxels) = (Vec::new(), 0);
        for structure in &self.structures {
            let (count, name) = (structure.count(), &structure.name);
            match structure.mesh_size {
                Some(size) => parts.push(format!("{count} of the {size} vertices of {name}")),
                None => voxels += count,
            }
        }
        parts.extend((voxels > 0).then(|| format!("{voxels} voxels")));
        f.write_str(&parts.join(" and "))
    }
}
