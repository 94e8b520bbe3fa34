//! Says which vertices and voxels touch each other.

use super::{Grayordinates, Meshes, NO_POSITION};

/// This lists the neighbours of each of some numbered members. No member is its own neighbour.
#[derive(Clone, Debug, PartialEq)]
pub struct Neighbours {
    /// The neighbours of member `i` are `members[starts[i]..starts[i + 1]]`.
    starts: Vec<usize>,
    members: Vec<u32>,
}

impl Neighbours {
    /// A pair may come in either order, and more than once.
    pub fn of_pairs(count: usize, pairs: impl Iterator<Item = [u32; 2]>) -> Self {
        let mut directed: Vec<[u32; 2]> =
            pairs.filter(|[a, b]| a != b).flat_map(|[a, b]| [[a, b], [b, a]]).collect();
        directed.sort_unstable();
        directed.dedup();
        let start = |member: usize| directed.partition_point(|pair| (pair[0] as usize) < member);
        Self {
            starts: (0..=count).map(start).collect(),
            members: directed.iter().map(|pair| pair[1]).collect(),
        }
    }

    pub fn count(&self) -> usize {
        self.starts.len() - 1
    }

    /// Returns a member's neighbours in ascending order.
    pub fn of(&self, member: usize) -> &[u32] {
        &self.members[self.starts[member]..self.starts[member + 1]]
    }
}

impl Grayordinates {
    /// Returns each member's neighbours, by position. Vertices are neighbours if at most `edges`
    /// edges of their mesh lie between them. Voxels are neighbours if they touch and differ along
    /// at most `axes` axes, so that 1, 2 and 3 give 6, 18 and 26 of them.
    pub fn neighbours(&self, meshes: &Meshes, edges: usize, axes: usize) -> Neighbours {
        let mut pairs = Vec::new();
        for (mesh, positions) in self.on_meshes(meshes) {
            let adjacent = mesh.neighbours();
            for (vertex, &own) in positions.iter().enumerate().filter(|it| *it.1 != NO_POSITION) {
                let mut reached = vec![vertex as u32];
                for _ in 0..edges {
                    let further = reached.iter().flat_map(|&at| adjacent.of(at as usize));
                    reached.extend(further.copied().collect::<Vec<_>>());
                    reached.sort_unstable();
                    reached.dedup();
                }
                let others = reached.into_iter().map(|other| positions[other as usize]);
                pairs
                    .extend(others.filter(|&at| at != NO_POSITION && at > own).map(|at| [own, at]));
            }
        }
        pairs.extend(self.touching_voxels(axes).into_iter().map(|(pair, _)| pair));
        Neighbours::of_pairs(self.count(), pairs.into_iter())
    }

    /// Returns each pair of voxels that touch and differ along at most `axes` axes, with the first
    /// axis along which they differ.
    pub(super) fn touching_voxels(&self, axes: usize) -> Vec<([u32; 2], usize)> {
        let Some(grid) = &self.grid else { return Vec::new() };
        let positions = self.voxel_positions();
        // These are the 13 steps that lead forward in memory, counted from a block's corner.
        let steps = (14..27).map(|n| [n % 3, n / 3 % 3, n / 9]);
        let steps: Vec<[usize; 3]> =
            steps.filter(|step| step.iter().filter(|&&along| along != 1).count() <= axes).collect();
        let mut pairs = Vec::new();
        for (&offset, &own) in &positions {
            let voxel = grid.voxel(offset as usize);
            for step in &steps {
                let other = [0, 1, 2].map(|axis| (voxel[axis] + step[axis]).wrapping_sub(1));
                if (0..3).all(|axis| other[axis] < grid.shape[axis])
                    && let Some(&theirs) = positions.get(&(grid.offset(other) as u32))
                {
                    pairs.push(([own, theirs], step.iter().position(|&it| it != 1).unwrap_or(0)));
                }
            }
        }
        pairs.sort_unstable();
        pairs
    }
}
