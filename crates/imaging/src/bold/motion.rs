//! Summarises head motion, and derives regressors and censoring from it.

use ndarray::Array2;

/// This is the head's radius in mm, which turns rotations into distances (Power et al. 2012).
pub(super) const HEAD_RADIUS: f64 = 50.0;

/// For each volume, this holds three translations in mm and then three rotations in radians.
#[derive(Clone, Debug, PartialEq)]
pub struct Motion(pub Vec<[f64; 6]>);

impl Motion {
    /// Returns FDₜ = Σ|Δtranslation| + 50 Σ|Δrotation|, in mm, and 0 for the first volume.
    pub fn framewise_displacement(&self) -> Vec<f64> {
        let displacement = |t: usize| {
            let step = |axis: usize| (self.0[t][axis] - self.0[t.saturating_sub(1)][axis]).abs();
            (0..3).map(|axis| step(axis) + HEAD_RADIUS * step(axis + 3)).sum()
        };
        (0..self.0.len()).map(displacement).collect()
    }

    /// Returns the largest translation (mm) and rotation (degrees) on any axis, from the first
    /// volume.
    pub fn largest_excursion(&self) -> (f64, f64) {
        self.largest(|_| 0)
    }

    /// Works as [`Self::largest_excursion`] does, from one volume to the next.
    pub fn largest_step(&self) -> (f64, f64) {
        self.largest(|t| t.saturating_sub(1))
    }

    fn largest(&self, reference: impl Fn(usize) -> usize) -> (f64, f64) {
        let over = |axes: [usize; 3]| {
            let change = |t: usize| axes.map(|axis| self.0[t][axis] - self.0[reference(t)][axis]);
            (0..self.0.len()).flat_map(change).map(f64::abs).fold(0.0, f64::max)
        };
        (over([0, 1, 2]), over([3, 4, 5]).to_degrees())
    }

    /// Returns the first 6, 12 or all 24 of mₜ, mₜ₋₁, mₜ², mₜ₋₁² (Friston et al. 1996), as columns.
    /// The first volume's predecessor is 0.
    pub fn regressors(&self, count: usize) -> Array2<f64> {
        Array2::from_shape_fn((self.0.len(), count), |(t, column)| {
            let (block, axis) = (column / 6, column % 6);
            let value = t.checked_sub(block % 2).map_or(0.0, |t| self.0[t][axis]);
            if block < 2 { value } else { value * value }
        })
    }
}

/// Returns which volumes are kept: not those that move more than `limit`, nor `before` and `after`
/// them.
pub fn censor(displacement: &[f64], limit: f64, before: usize, after: usize) -> Vec<bool> {
    let mut kept = vec![true; displacement.len()];
    for t in (0..displacement.len()).filter(|&t| displacement[t] > limit) {
        kept[t.saturating_sub(before)..=t.saturating_add(after).min(displacement.len() - 1)]
            .fill(false);
    }
    kept
}
