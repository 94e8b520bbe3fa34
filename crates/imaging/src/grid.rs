//! Says where voxels lie in the world.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Positions closer than this, in mm, are the same: headers hold affines in single precision.
const TOLERANCE: f64 = 1e-2;

/// This is a block of voxels and its place in the world (RAS+, mm).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Grid {
    pub shape: [usize; 3],
    /// These are the first three rows of the matrix that takes `(i, j, k, 1)` to `(x, y, z, 1)`.
    pub affine: [[f64; 4]; 3],
}

impl Grid {
    /// Returns a grid along the world's axes. A negative step flips an axis.
    pub fn upright(shape: [usize; 3], step: [f64; 3], origin: [f64; 3]) -> Self {
        let mut affine = [[0.0; 4]; 3];
        for axis in 0..3 {
            affine[axis][axis] = step[axis];
            affine[axis][3] = origin[axis];
        }
        Self { shape, affine }
    }

    pub fn voxels(&self) -> usize {
        self.shape.iter().product()
    }

    /// Returns where a voxel lies in memory.
    #[inline]
    pub fn offset(&self, [i, j, k]: [usize; 3]) -> usize {
        i + self.shape[0] * (j + self.shape[1] * k)
    }

    /// Returns the inverse of [`Self::offset`].
    pub fn voxel(&self, offset: usize) -> [usize; 3] {
        let [nx, ny, _] = self.shape;
        [offset % nx, offset / nx % ny, offset / (nx * ny)]
    }

    /// Returns the world position of a voxel's centre.
    pub fn world(&self, voxel: [usize; 3]) -> [f64; 3] {
        transform(&self.affine, voxel.map(|index| index as f64))
    }

    /// Returns the distance between voxels along each axis, in mm.
    pub fn spacing(&self) -> [f64; 3] {
        [0, 1, 2].map(|axis| self.affine.iter().map(|row| row[axis].powi(2)).sum::<f64>().sqrt())
    }

    /// Returns a voxel's volume in mm³.
    pub fn voxel_volume(&self) -> f64 {
        determinant(&self.affine).abs()
    }

    /// Tells whether the affine is finite and gives each voxel some room.
    pub(crate) fn is_placed(&self) -> bool {
        self.affine.as_flattened().iter().all(|v| v.abs() < 1e9) && self.voxel_volume() > 1e-12
    }

    /// Tells whether both have the same voxels in the same order, up to rounding.
    pub fn matches(&self, other: &Self) -> bool {
        self.shape == other.shape
            && (0..8).all(|corner| {
                let voxel = [0, 1, 2].map(|axis| (corner >> axis & 1) * self.shape[axis]);
                let (here, there) = (self.world(voxel), other.world(voxel));
                (0..3).all(|axis| (here[axis] - there[axis]).abs() < TOLERANCE)
            })
    }

    /// Returns the voxel nearest to a world position, if the grid reaches it.
    pub fn nearest(&self, world: [f64; 3]) -> Option<[usize; 3]> {
        self.round(transform(&self.inverse(), world))
    }

    /// For each of this grid's voxels, returns the value of the nearest voxel of `source`, or
    /// `outside`.
    pub fn resample<T: Copy>(&self, source: &Self, values: &[T], outside: T) -> Vec<T> {
        if self.matches(source) {
            return values.to_vec();
        }
        let to_source = self.mapping_to(source);
        let [nx, ny, nz] = self.shape;
        let mut resampled = Vec::with_capacity(self.voxels());
        for (j, k) in (0..nz).flat_map(|k| (0..ny).map(move |j| (j, k))) {
            resampled.extend((0..nx).map(|i| {
                let voxel = source.round(transform(&to_source, [i as f64, j as f64, k as f64]));
                voxel.map_or(outside, |voxel| values[source.offset(voxel)])
            }));
        }
        resampled
    }

    /// Halves round up, as in SciPy. The slack keeps a header's rounding from deciding them.
    pub(crate) fn round(&self, position: [f64; 3]) -> Option<[usize; 3]> {
        let shifted = position.map(|index| index + 0.5 + 1e-3);
        let inside = (0..3).all(|axis| (0.0..self.shape[axis] as f64).contains(&shifted[axis]));
        inside.then(|| shifted.map(|index| index as u32 as usize))
    }

    /// Returns the affine from this grid's indices to `other`'s.
    pub(crate) fn mapping_to(&self, other: &Self) -> [[f64; 4]; 3] {
        other.inverse().map(|row| {
            [0, 1, 2, 3].map(|column| {
                let shift = if column == 3 { row[3] } else { 0.0 };
                (0..3).map(|axis| row[axis] * self.affine[axis][column]).sum::<f64>() + shift
            })
        })
    }

    fn inverse(&self) -> [[f64; 4]; 3] {
        let determinant = determinant(&self.affine);
        [0, 1, 2].map(|row| {
            let [a, b, c] = [0, 1, 2].map(|axis| cofactor(&self.affine, axis, row) / determinant);
            [a, b, c, -(a * self.affine[0][3] + b * self.affine[1][3] + c * self.affine[2][3])]
        })
    }
}

impl fmt::Display for Grid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [nx, ny, nz] = self.shape;
        let rows = self.affine.map(|row| row.map(|value| (value * 1e3).round() / 1e3 + 0.0));
        write!(f, "{nx} × {ny} × {nz} voxels with affine {rows:?}")
    }
}

pub(crate) fn transform(affine: &[[f64; 4]; 3], point: [f64; 3]) -> [f64; 3] {
    affine.map(|row| row[0] * point[0] + row[1] * point[1] + row[2] * point[2] + row[3])
}

fn cofactor(m: &[[f64; 4]; 3], row: usize, column: usize) -> f64 {
    let (r1, r2, c1, c2) = ((row + 1) % 3, (row + 2) % 3, (column + 1) % 3, (column + 2) % 3);
    m[r1][c1] * m[r2][c2] - m[r1][c2] * m[r2][c1]
}

pub(crate) fn determinant(affine: &[[f64; 4]; 3]) -> f64 {
    (0..3).map(|column| affine[0][column] * cofactor(affine, 0, column)).sum()
}
