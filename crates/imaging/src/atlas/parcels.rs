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

    pub fn offsets(&self, place: usize) -> &[u32] {
        &self.0[place]
    }

    /// Whether a region has a voxel that is neither 0 nor missing. Normalised images hold one or
    /// the other outside the field of view.
    pub fn is_seen(&self, place: usize, volume: &[f32]) -> bool {
        let mut values = self.0[place].iter().map(|&offset| volume[offset as usize]);
        values.any(|value| value != 0.0 && value.is_finite())
    }

    /// A region's finite values.
    pub fn values(&self, place: usize, volume: &[f32]) -> Vec<f64> {
        let mut values: Vec<f64> =
            self.0[place].iter().map(|&offset| volume[offset as usize].into()).collect();
        values.retain(|value| value.is_finite());
        values
    }

    /// The mean of a region's finite values; NaN if it has none.
    pub fn mean(&self, place: usize, volume: &[f32]) -> f64 {
        // Several running sums hide the latency of addition.
        let (blocks, rest) = self.0[place].as_chunks::<8>();
        let mut sums = [0.0; 8];
        for block in blocks {
            for lane in 0..8 {
                sums[lane] += f64::from(volume[block[lane] as usize]);
            }
        }
        let rest = rest.iter().map(|&offset| f64::from(volume[offset as usize]));
        let mean = rest.chain(sums).sum::<f64>() / self.0[place].len() as f64;
        if mean.is_finite() {
            return mean;
        }
        let finite = self.values(place, volume);
        finite.iter().sum::<f64>() / finite.len() as f64
    }
}
