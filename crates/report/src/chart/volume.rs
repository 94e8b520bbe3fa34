//! Volumes and planes whose axes are those of the world, so that left is left however a file is stored.

use orchestrator_imaging::Grid;

use super::scale::extent;

/// The axes run to the right, to the front and up, with the first fastest. 0 stands for no value.
pub struct Volume {
    pub shape: [usize; 3],
    /// The first voxel's centre, and the voxels' sides, are in mm.
    pub origin: [f64; 3],
    pub step: [f64; 3],
    pub values: Vec<f32>,
}

/// The first axis is the fastest.
#[derive(Clone)]
pub struct Plane {
    pub shape: [usize; 2],
    pub origin: [f64; 2],
    pub step: [f64; 2],
    pub values: Vec<f32>,
}

impl Volume {
    /// Keeps the box around the voxels that have a value. It is `None` if there are none.
    pub fn new(grid: &Grid, values: &[f32]) -> Option<Self> {
        let has_value = |&at: &usize| values[at] != 0.0 && values[at].is_finite();
        let (mut low, mut high) = ([usize::MAX; 3], [0; 3]);
        for voxel in (0..grid.voxels()).filter(has_value).map(|at| grid.voxel(at)) {
            (0..3).for_each(|a| (low[a], high[a]) = (low[a].min(voxel[a]), high[a].max(voxel[a])));
        }
        (low[0] <= high[0]).then_some(())?;
        let corner = |bits: usize| grid.world([0, 1, 2].map(|a| [low, high][bits >> a & 1][a]));
        let bounds =
            [0, 1, 2].map(|axis| extent((0..8).map(|bits| corner(bits)[axis])).unwrap_or_default());
        let step =
            grid.affine.map(|row| row[..3].iter().fold(0.0, |longest, x| x.abs().max(longest)));
        let shape =
            [0, 1, 2].map(|a| ((bounds[a][1] - bounds[a][0]) / step[a]).round() as usize + 1);
        let origin = bounds.map(|[low, _]| low);
        let mut values =
            Grid::upright(shape, step, origin).resample(grid, &values[..grid.voxels()], 0.0);
        values.iter_mut().filter(|value| !value.is_finite()).for_each(|value| *value = 0.0);
        Some(Self { shape, origin, step, values })
    }

    /// Returns the least and the greatest coordinate on each axis, to the voxels' outer faces.
    pub fn bounds(&self) -> [[f64; 2]; 3] {
        [0, 1, 2].map(|a| {
            [-0.5, self.shape[a] as f64 - 0.5].map(|at| self.origin[a] + at * self.step[a])
        })
    }

    /// Reduces each line of voxels along `axis` to one value. A line runs from its lowest coordinate up.
    pub fn collapse(
        &self,
        axis: usize,
        reduce: impl Fn(&mut dyn DoubleEndedIterator<Item = f32>) -> f32,
    ) -> Plane {
        let strides = [1, self.shape[0], self.shape[0] * self.shape[1]];
        let kept = [[1, 2], [0, 2], [0, 1]][axis];
        let [width, height] = kept.map(|a| self.shape[a]);
        let value = |at: usize| {
            let first = at % width * strides[kept[0]] + at / width * strides[kept[1]];
            reduce(
                &mut self.values[first..]
                    .iter()
                    .step_by(strides[axis])
                    .take(self.shape[axis])
                    .copied(),
            )
        };
        Plane {
            shape: [width, height],
            origin: kept.map(|a| self.origin[a]),
            step: kept.map(|a| self.step[a]),
            values: (0..width * height).map(value).collect(),
        }
    }

    /// Returns the layer of voxels that is nearest to a coordinate on `axis`.
    pub fn slice(&self, axis: usize, coordinate: f64) -> Plane {
        let layer = ((coordinate - self.origin[axis]) / self.step[axis]).round();
        self.collapse(axis, |line| line.nth(layer as usize).filter(|_| layer >= 0.0).unwrap_or(0.0))
    }

    /// Keeps the value of greatest magnitude along each line of sight.
    pub fn project(&self, axis: usize) -> Plane {
        self.collapse(axis, |line| {
            line.fold(0.0, |kept, x| if x.abs() > kept.abs() { x } else { kept })
        })
    }
}

impl Plane {
    /// The value is 0 outside the plane.
    pub fn get(&self, column: isize, row: isize) -> f32 {
        let is_inside = (column as usize) < self.shape[0] && (row as usize) < self.shape[1];
        if is_inside { self.values[row as usize * self.shape[0] + column as usize] } else { 0.0 }
    }

    /// Returns the four values around a point, each with its weight in a bilinear interpolation.
    fn around(&self, point: [f64; 2]) -> [(f32, f32); 4] {
        let [x, y] = [0, 1].map(|a| (point[a] - self.origin[a]) / self.step[a]);
        let (column, row) = (x.floor() as isize, y.floor() as isize);
        let (x, y) = ((x - column as f64) as f32, (y - row as f64) as f32);
        [
            (self.get(column, row), (1.0 - x) * (1.0 - y)),
            (self.get(column + 1, row), x * (1.0 - y)),
            (self.get(column, row + 1), (1.0 - x) * y),
            (self.get(column + 1, row + 1), x * y),
        ]
    }

    pub fn at(&self, point: [f64; 2]) -> f64 {
        self.around(point).iter().map(|(value, weight)| value * weight).sum::<f32>().into()
    }

    /// Interpolates among the cells that have a value of the prevailing sign, so that a cluster gets
    /// a smooth edge and keeps its colour up to it. It is `None` outside the clusters.
    pub fn overlay_at(&self, point: [f64; 2]) -> Option<f64> {
        /// At this level a lone cell keeps about half of its area, and a straight edge its place.
        const EDGE: f32 = 0.42;
        let mut sums = [(0.0, 0.0); 2];
        for (value, weight) in self.around(point).into_iter().filter(|(value, _)| *value != 0.0) {
            let (sum, total) = &mut sums[usize::from(value > 0.0)];
            (*sum, *total) = (*sum + value * weight, *total + weight);
        }
        let (sum, total) = sums[usize::from(sums[1].1 > sums[0].1)];
        (sums[0].1 + sums[1].1 >= EDGE).then(|| f64::from(sum / total))
    }

    /// Blurs by about √(passes / 2) cells, taking what lies outside as 0.
    pub fn blurred(mut self, passes: usize) -> Self {
        for (across, up) in [(1, 0), (0, 1)].into_iter().cycle().take(2 * passes) {
            let value = |at: usize| {
                let (x, y) = ((at % self.shape[0]) as isize, (at / self.shape[0]) as isize);
                0.5 * self.get(x, y)
                    + 0.25 * (self.get(x - across, y - up) + self.get(x + across, y + up))
            };
            self.values = (0..self.values.len()).map(value).collect();
        }
        self
    }

    /// Returns the closed lines on which the values equal a `level` above 0, by marching squares.
    pub fn contours(&self, level: f32) -> Vec<Vec<[f64; 2]>> {
        // A crossing is named by the cell above the level and its neighbour below.
        type Crossing = [[isize; 2]; 2];
        let mut next = std::collections::BTreeMap::<Crossing, Crossing>::new();
        let value = |[x, y]: [isize; 2]| self.get(x, y);
        for (x, y) in itertools::iproduct!(-1..self.shape[0] as isize, -1..self.shape[1] as isize) {
            let corner = |turn: usize| [[x, y], [x + 1, y], [x + 1, y + 1], [x, y + 1]][turn % 4];
            let is_above = |turn: usize| value(corner(turn)) > level;
            for entry in (0..4).filter(|&turn| !is_above(turn) && is_above(turn + 1)) {
                let exit = (entry + 1..).find(|&turn| !is_above(turn + 1)).unwrap_or(entry);
                next.insert([corner(entry + 1), corner(entry)], [corner(exit), corner(exit + 1)]);
            }
        }
        let point = |[above, below]: Crossing| {
            let share = f64::from((value(above) - level) / (value(above) - value(below)));
            [0, 1].map(|a| {
                self.origin[a]
                    + self.step[a] * (above[a] as f64 + share * (below[a] - above[a]) as f64)
            })
        };
        let mut lines = Vec::new();
        while let Some((&start, _)) = next.first_key_value() {
            lines.push(
                std::iter::successors(next.remove(&start), |at| next.remove(at))
                    .map(point)
                    .collect(),
            );
        }
        lines
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_left_of_the_brain_is_on_the_left_whichever_way_it_is_stored() {
        for (step, origin, peak) in [(2.0, -2.0, 3), (-2.0, 2.0, 5)] {
            let mut values = [1.0; 6];
            values[peak] = -9.0;
            let grid = Grid::upright([3, 1, 2], [step, 2.0, 2.0], [origin, 0.0, 0.0]);
            let volume = Volume::new(&grid, &values).unwrap();
            assert_eq!(volume.project(1).overlay_at([-2.0, 2.0]), Some(-9.0));
            assert_eq!(volume.slice(2, 2.4).values, [-9.0, 1.0, 1.0]);
            assert_eq!(volume.slice(2, -1.5).values, [0.0; 3]);
        }
    }

    #[test]
    fn a_contour_closes_around_each_island() {
        let values = vec![1.0, 1.0, 0.0, 1.0, 1.0, 1.0, 0.0, 0.0];
        let plane = Plane { shape: [4, 2], origin: [0.0; 2], step: [1.0; 2], values };
        let lines = plane.contours(0.5);
        assert_eq!(lines.iter().map(Vec::len).collect::<Vec<_>>(), [8, 4]);
        assert!(lines[1].iter().all(|[x, y]| (x - 3.0).abs() + y.abs() == 0.5));
    }
}
