//! This module implements an orthonormal basis that is built one vector at a time, by Gram–Schmidt.

use ndarray::{Array1, ArrayViewMut1};

/// What is left of a vector is taken for rounding when it is below this share of the vector's length.
pub(super) const ROUNDING: f64 = 1e-9;

#[derive(Clone, Debug, Default)]
pub(super) struct Orthonormal(Vec<Array1<f64>>);

impl Orthonormal {
    pub fn vectors(&self) -> &[Array1<f64>] {
        &self.0
    }

    /// Adds the vector's new direction. A vector that follows from the earlier ones adds nothing.
    pub fn add(&mut self, vector: Array1<f64>) {
        let length = length(&vector);
        self.add_remainder(vector, length);
    }

    /// Adds what another projection has left of a vector whose length was `original`.
    pub fn add_remainder(&mut self, mut vector: Array1<f64>, original: f64) {
        // The second pass removes what rounding left in the first.
        self.remove_from(vector.view_mut());
        self.remove_from(vector.view_mut());
        let left = length(&vector);
        if left > ROUNDING * original {
            self.0.push(vector / left);
        }
    }

    /// Subtracts the vector's projection on the basis.
    pub fn remove_from(&self, mut vector: ArrayViewMut1<f64>) {
        for direction in &self.0 {
            let along = direction.dot(&vector);
            vector.scaled_add(-along, direction);
        }
    }

    /// Returns the entry of the projection's diagonal at `row`.
    pub fn leverage(&self, row: usize) -> f64 {
        self.0.iter().map(|direction| direction[row].powi(2)).sum()
    }
}

pub(super) fn length(vector: &Array1<f64>) -> f64 {
    vector.dot(vector).sqrt()
}
