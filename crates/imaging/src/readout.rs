//! Reads a map at a mask's voxels or vertices, whatever grid or order the map has.

use crate::grid::transform;
use crate::mask::stretches;
use crate::surface::{Grayordinates, NO_POSITION};
use crate::{Error, Grid, Mask, VoxelSet};

/// This turns surface maps into features at a mask's vertices.
pub struct VertexReadout {
    /// The features stand for these, and are written back in the maps' format.
    pub features: Grayordinates,
    /// Each stretch of features has its first position in a map here, or [`NO_POSITION`], and its
    /// length.
    stretches: Vec<(u32, u32)>,
}

impl VertexReadout {
    /// The maps have their values at `members`.
    pub fn new(mask: &Mask, members: &Grayordinates) -> Result<Self, Error> {
        let own = mask.space().grayordinates();
        let own = own.ok_or_else(|| Error::VolumeAndSurface("the mask".to_owned()))?;
        let features =
            Grayordinates { format: members.format, ..own.subset(&mask.on(mask.space())) };
        let positions = features.positions_in(members);
        let stretches = positions.chunk_by(|a, b| a.saturating_add(1) == *b);
        Ok(Self { stretches: stretches.map(|run| (run[0], run.len() as u32)).collect(), features })
    }

    /// Returns the positions in a map that [`Self::read`] uses.
    pub fn sources(&self) -> Vec<u32> {
        let present = self.stretches.iter().filter(|&&(start, _)| start != NO_POSITION);
        present.flat_map(|&(start, length)| start..start + length).collect()
    }

    /// The vertices that the map lacks are missing.
    pub fn read(&self, map: &[f32]) -> Vec<f32> {
        let mut values = Vec::with_capacity(self.features.count());
        for &(start, length) in &self.stretches {
            let length = length as usize;
            match map.get(start as usize..).and_then(|rest| rest.get(..length)) {
                Some(stretch) => values.extend_from_slice(stretch),
                None => values.resize(values.len() + length, f32::NAN),
            }
        }
        values
    }
}

/// Turns maps into features on a mask's grid, or on a coarser one.
pub struct VoxelReadout {
    fine: VoxelSet,
    /// This holds each stretch of `fine` along the first axis, as its first offset and its length.
    /// A map is read in its own order, since scattered loads cost more than scattered stores.
    stretches: Vec<(usize, usize)>,
    /// This is the feature of each voxel of the stretches.
    places: Vec<u32>,
    coarse: Option<Cells>,
}

struct Cells {
    set: VoxelSet,
    /// For each fine voxel, this holds the place of the cell that holds its centre.
    of_voxel: Vec<u32>,
}

impl VoxelReadout {
    /// With `voxel_size`, in mm, voxels are averaged within cubes that start at the grid's corner.
    pub fn new(mask: &Mask, voxel_size: Option<f64>) -> Result<Self, Error> {
        let grid =
            mask.space().grid().ok_or_else(|| Error::VolumeAndSurface("the image".to_owned()))?;
        let fine = VoxelSet::new(grid.clone(), &mask.on(mask.space()));
        let coarse = voxel_size.map(|size| Cells::new(&fine, size)).transpose()?;
        let offsets = mask.offsets_on(mask.space());
        let mut place_at = vec![0; fine.grid.voxels()];
        (0..).zip(fine.iter()).for_each(|(place, voxel)| place_at[fine.grid.offset(voxel)] = place);
        let places = offsets.iter().map(|&offset| place_at[offset as usize]).collect();
        Ok(Self { fine, stretches: stretches(&offsets), places, coarse })
    }

    /// Returns what the features stand for.
    pub fn voxels(&self) -> &VoxelSet {
        self.coarse.as_ref().map_or(&self.fine, |cells| &cells.set)
    }

    /// Returns the offsets of the voxels of `grid` that [`Self::read`] uses, ascending.
    pub fn sources(&self, grid: &Grid) -> Vec<u32> {
        let (to_map, mut is_used) = (self.fine.grid.mapping_to(grid), vec![false; grid.voxels()]);
        let is_same = grid.matches(&self.fine.grid);
        for offset in self.stretches.iter().flat_map(|&(start, length)| start..start + length) {
            if is_same {
                is_used[offset] = true;
            } else {
                let voxel = self.fine.grid.voxel(offset).map(|index| index as f64);
                corners(grid, transform(&to_map, voxel), |offset, _| is_used[offset] = true);
            }
        }
        (0..).zip(is_used).filter(|(_, is_used)| *is_used).map(|(offset, _)| offset).collect()
    }

    /// Interpolates linearly where the grids differ. Voxels that `map` does not reach are missing.
    pub fn read(&self, grid: &Grid, map: &[f32]) -> Vec<f32> {
        let mut values = vec![0.0; self.places.len()];
        let to_map = (!grid.matches(&self.fine.grid)).then(|| self.fine.grid.mapping_to(grid));
        let mut rest = &self.places[..];
        for &(start, length) in &self.stretches {
            let places = rest.split_off(..length).expect("a place for each voxel");
            let Some(to_map) = &to_map else {
                for (&place, &value) in places.iter().zip(&map[start..]) {
                    values[place as usize] = value;
                }
                continue;
            };
            for (&place, offset) in places.iter().zip(start..) {
                let voxel = self.fine.grid.voxel(offset).map(|index| index as f64);
                values[place as usize] = interpolate(grid, map, transform(to_map, voxel));
            }
        }
        match &self.coarse {
            Some(cells) => cells.average(&values),
            None => values,
        }
    }
}

/// Interpolates trilinearly among the corners that have a value.
fn interpolate(grid: &Grid, map: &[f32], position: [f64; 3]) -> f32 {
    let (mut sum, mut total) = (0.0, 0.0);
    corners(grid, position, |offset, weight| {
        if map[offset].is_finite() {
            sum += weight * f64::from(map[offset]);
            total += weight;
        }
    });
    (sum / total) as f32
}

/// Gives `each` the offset and the weight of the voxels around a position that the grid reaches.
#[inline(always)]
fn corners(grid: &Grid, position: [f64; 3], mut each: impl FnMut(usize, f64)) {
    if grid.round(position).is_none() {
        return;
    }
    let [xs, ys, zs] = [0, 1, 2].map(|axis| {
        let at = position[axis].clamp(0.0, (grid.shape[axis] - 1) as f64);
        // Within rounding of a voxel's centre, take that voxel alone: a flip then changes nothing.
        let below = (at + 1e-3) as u32 as usize;
        let above = Some(at - below as f64).filter(|&share| share > 1e-3).unwrap_or(0.0);
        [(below, 1.0 - above), (below + 1, above)].into_iter().filter(|&(_, share)| share > 0.0)
    });
    for (k, z) in zs {
        for (j, y) in ys.clone() {
            xs.clone().for_each(|(i, x)| each(grid.offset([i, j, k]), x * y * z));
        }
    }
}

impl Cells {
    fn new(fine: &VoxelSet, size: f64) -> Result<Self, Error> {
        let spacing = fine.grid.spacing();
        let widest = spacing.into_iter().fold(0.0, f64::max);
        if size < widest - 1e-3 {
            return Err(Error::FinerThanGrid { size, spacing: widest });
        }
        let ratio = spacing.map(|step| size / step);
        let cell = |voxel: [usize; 3]| {
            [0, 1, 2].map(|axis| ((voxel[axis] as f64 + 0.5) / ratio[axis] + 1e-4) as usize)
        };
        let origin = transform(&fine.grid.affine, ratio.map(|ratio| (ratio - 1.0) / 2.0));
        let grid = Grid {
            shape: cell(fine.grid.shape.map(|length| length - 1)).map(|last| last + 1),
            affine: [0, 1, 2].map(|row| {
                let [i, j, k, _] = fine.grid.affine[row];
                [i * ratio[0], j * ratio[1], k * ratio[2], origin[row]]
            }),
        };
        let offsets: Vec<usize> = fine.iter().map(|voxel| grid.offset(cell(voxel))).collect();
        let mut inside = vec![false; grid.voxels()];
        offsets.iter().for_each(|&offset| inside[offset] = true);
        let set = VoxelSet::new(grid, &inside);
        let mut places = vec![0; inside.len()];
        (0..).zip(set.iter()).for_each(|(place, cell)| places[set.grid.offset(cell)] = place);
        Ok(Self { of_voxel: offsets.iter().map(|&offset| places[offset]).collect(), set })
    }

    fn average(&self, values: &[f32]) -> Vec<f32> {
        let mut sums = vec![(0.0, 0.0); self.set.count()];
        for (&cell, &value) in self.of_voxel.iter().zip(values).filter(|(_, v)| v.is_finite()) {
            let (sum, count) = &mut sums[cell as usize];
            *sum += f64::from(value);
            *count += 1.0;
        }
        sums.iter().map(|(sum, count)| (sum / count) as f32).collect()
    }
}
