//! Holds regions as sets of an image's voxels or vertices, and takes their means.

use ndarray::Array2;

use orchestrator_simd::vectorised;

/// For each region, this holds the offsets of its voxels on one grid. A region may have none.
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

    /// Tells whether a region has a voxel that is neither 0 nor missing. Normalised images hold one
    /// or the other outside the field of view.
    pub fn is_seen(&self, place: usize, volume: &[f32]) -> bool {
        let mut values = self.0[place].iter().map(|&offset| volume[offset as usize]);
        values.any(|value| value != 0.0 && value.is_finite())
    }

    /// Returns a region's finite values.
    pub fn values(&self, place: usize, volume: &[f32]) -> Vec<f64> {
        let mut values: Vec<f64> =
            self.0[place].iter().map(|&offset| volume[offset as usize].into()).collect();
        values.retain(|value| value.is_finite());
        values
    }

    /// Returns the mean of a region's finite values, or NaN if it has none.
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

/// This adds up the regions' time series from one vertex's whole series after another.
pub struct RegionSums {
    /// This pairs each offset with the place of each region that has it, in ascending order.
    memberships: Vec<(u32, usize)>,
    /// For each offset up to the last, this says where its memberships start.
    starts: Vec<u32>,
    /// These have a row for each region. A series without a gap is counted once, in `whole`.
    sums: Array2<f64>,
    counts: Array2<f64>,
    whole: Vec<f64>,
}

impl RegionSums {
    pub fn new(parcels: &Parcels, volumes: usize) -> Self {
        let of_region = |place: usize| parcels.0[place].iter().map(move |&offset| (offset, place));
        let mut memberships: Vec<_> = (0..parcels.count()).flat_map(of_region).collect();
        memberships.sort_unstable();
        let mut starts = Vec::new();
        for (at, &(offset, _)) in (0..).zip(&memberships) {
            starts.resize(offset as usize + 1, at);
        }
        let [sums, counts] = [(); 2].map(|()| Array2::zeros((parcels.count(), volumes)));
        Self { memberships, starts, counts, sums, whole: vec![0.0; parcels.count()] }
    }

    /// A series of nothing but zeros and gaps lies outside the scan, and does not count.
    pub fn add(&mut self, offset: usize, series: &[f32]) {
        let Some(&first) = self.starts.get(offset) else { return };
        let places =
            self.memberships[first as usize..].iter().take_while(|it| it.0 as usize == offset);
        for &(_, place) in places {
            let sums = self.sums.row_mut(place).into_slice().expect("the rows are contiguous");
            let is_whole = vectorised(
                #[inline(always)]
                || {
                    let largest = series.iter().fold(0, |most, it| most.max(it.abs().to_bits()));
                    let is_whole = largest > 0 && largest < f32::INFINITY.to_bits();
                    if is_whole {
                        sums.iter_mut().zip(series).for_each(|(sum, &it)| *sum += f64::from(it));
                    }
                    is_whole
                },
            );
            if is_whole {
                self.whole[place] += 1.0;
            } else if series.iter().any(|value| value.is_finite() && *value != 0.0) {
                for (t, &value) in series.iter().enumerate().filter(|(_, it)| it.is_finite()) {
                    sums[t] += f64::from(value);
                    self.counts[[place, t]] += 1.0;
                }
            }
        }
    }

    /// Returns a row for each volume and a column for each region, missing where it had no series.
    pub fn means(&self) -> Array2<f64> {
        let (regions, volumes) = self.sums.dim();
        Array2::from_shape_fn((volumes, regions), |(t, place)| {
            self.sums[[place, t]] / (self.whole[place] + self.counts[[place, t]])
        })
    }
}
