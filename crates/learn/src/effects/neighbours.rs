//! Which features lie next to which.

use itertools::Itertools;

/// Each feature has a *cell*, which is its index in an array of labels.
pub struct Neighbours(Kind);

enum Kind {
    /// The cells are those of a grid with an empty border, with the last axis fastest.
    Grid { cells: Vec<u32>, line: usize, plane: usize, size: usize },
    /// The neighbours of feature `i` are `others[starts[i]..starts[i + 1]]`.
    Graph { starts: Vec<usize>, others: Vec<u32> },
}

impl Neighbours {
    /// Voxels are neighbours if they share a face, an edge or a corner.
    pub fn of_voxels(voxels: &[[usize; 3]]) -> Self {
        let [planes, lines, line] =
            [0, 1, 2].map(|axis| voxels.iter().map(|voxel| voxel[axis]).max().unwrap_or(0) + 3);
        let plane = lines * line;
        let cell = |[i, j, k]: &[usize; 3]| ((i + 1) * plane + (j + 1) * line + k + 1) as u32;
        let size = planes * plane;
        Self(Kind::Grid { cells: voxels.iter().map(cell).collect(), line, plane, size })
    }

    /// The neighbours among `count` features, such as the two ends of each edge of a mesh. A pair may
    /// be listed in either order, and more than once.
    pub fn of_pairs(count: usize, pairs: impl IntoIterator<Item = [u32; 2]>) -> Self {
        let both = pairs.into_iter().flat_map(|[a, b]| [[a, b], [b, a]]);
        let pairs = both.sorted_unstable().dedup().collect_vec();
        let start = |feature: usize| pairs.partition_point(|pair| (pair[0] as usize) < feature);
        let others = pairs.iter().map(|pair| pair[1]).collect();
        Self(Kind::Graph { starts: (0..=count).map(start).collect(), others })
    }

    pub(super) fn is_grid(&self) -> bool {
        matches!(self.0, Kind::Grid { .. })
    }

    pub(super) fn features(&self) -> usize {
        match &self.0 {
            Kind::Grid { cells, .. } => cells.len(),
            Kind::Graph { starts, .. } => starts.len() - 1,
        }
    }

    pub(super) fn cells(&self) -> usize {
        match &self.0 {
            Kind::Grid { size, .. } => *size,
            Kind::Graph { .. } => self.features(),
        }
    }

    #[inline(always)]
    pub(super) fn cell(&self, feature: u32) -> u32 {
        match &self.0 {
            Kind::Grid { cells, .. } => cells[feature as usize],
            Kind::Graph { .. } => feature,
        }
    }

    /// The lowest and the highest label around a cell that has none itself. A label of 0 is none, and
    /// both are 0 if no neighbour has one.
    #[inline(always)]
    pub(super) fn label_range(&self, labels: &[u32], cell: u32) -> [u32; 2] {
        // Taking 1 off makes "none" the largest number, so that the minimum passes over it.
        let (mut lowest, mut highest, cell) = (u32::MAX, 0, cell as usize);
        let mut include = |label: u32| {
            lowest = lowest.min(label.wrapping_sub(1));
            highest = highest.max(label);
        };
        match &self.0 {
            &Kind::Grid { line, plane, .. } => {
                let corner = cell - plane - line - 1;
                for start in [corner, corner + plane, corner + 2 * plane] {
                    let slab = &labels[start..start + 2 * line + 3];
                    for start in [0, line, 2 * line] {
                        slab[start..start + 3].iter().for_each(|&label| include(label));
                    }
                }
            }
            Kind::Graph { starts, others } => {
                let around = &others[starts[cell]..starts[cell + 1]];
                around.iter().for_each(|&other| include(labels[other as usize]));
            }
        }
        [lowest.wrapping_add(1), highest]
    }
}
