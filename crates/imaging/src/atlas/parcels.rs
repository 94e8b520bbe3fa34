//! Regions as sets of an image's voxels.

/// For each region, the offsets of its voxels on one grid. A region may have none.
#[derive(Clone, Debug)]
pub struct Parcels(Vec<Vec<u32>>);

impl Parcels {
    pub fn new(offsets: Vec<Vec<u32>>) -> Self {
        Self(offsets)
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// Whether each region has a voxel that is neither 0 nor missing. Normalised images hold one
    /// or the other outside the field of view.
    pub fn seen(&self, volume: &[f32]) -> Vec<bool> {
        (0..self.count())
            .map(|place| self.values(place, volume).any(|value| value != 0.0))
            .collect()
    }

    /// A region's finite values.
    pub fn values<'a>(&'a self, place: usize, volume: &'a [f32]) -> impl Iterator<Item = f64> + 'a {
        let values = self.0[place].iter().map(|&offset| f64::from(volume[offset as usize]));
        values.filter(|value| value.is_finite())
    }

    /// The mean of each region's finite values; NaN where it has none.
    pub fn means<'a>(&'a self, volume: &'a [f32]) -> impl Iterator<Item = f64> + 'a {
        self.0.iter().enumerate().map(move |(place, offsets)| {
            // Several running sums hide the latency of addition.
            let mut sums = [0.0; 4];
            for offsets in offsets.chunks(4) {
                for (sum, &offset) in sums.iter_mut().zip(offsets) {
                    *sum += f64::from(volume[offset as usize]);
                }
            }
            let mean = sums.iter().sum::<f64>() / offsets.len() as f64;
            if mean.is_finite() {
                return mean;
            }
            self.values(place, volume).sum::<f64>() / self.values(place, volume).count() as f64
        })
    }
}
