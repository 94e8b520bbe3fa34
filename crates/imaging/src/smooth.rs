//! Gaussian smoothing, as nilearn's `smooth_img` does it.
//!
//! Along each axis σ = FWHM / (√(8 ln 2) · voxel size). The kernel reaches ⌊4σ + ½⌋ voxels, edges
//! are mirrored, and what is not finite counts as 0.

use crate::simd::vectorised;
use crate::{Error, Grid};

const MAX_RADIUS: f64 = 1000.0;

/// Smooths any number of volumes of one grid.
pub struct Smoother {
    shape: [usize; 3],
    kernels: [Vec<f32>; 3],
}

impl Smoother {
    /// `fwhm` is in mm.
    pub fn new(grid: &Grid, fwhm: f64) -> Result<Self, Error> {
        let sigmas = grid.spacing().map(|step| fwhm / ((8.0 * 2_f64.ln()).sqrt() * step));
        if let Some(axis) = sigmas.iter().position(|sigma| 4.0 * sigma > MAX_RADIUS) {
            return Err(Error::KernelTooWide { fwhm, spacing: grid.spacing()[axis] });
        }
        Ok(Self { shape: grid.shape, kernels: sigmas.map(kernel) })
    }

    /// Replaces `smoothed`. A missing voxel stays missing only if no value is within reach.
    pub fn smooth(&self, volume: &[f32], smoothed: &mut Vec<f32>) {
        vectorised(
            #[inline(always)]
            || {
                let whole = volume.iter().fold(true, |whole, value| whole & value.is_finite());
                let zeroed = |&value: &f32| if value.is_finite() { value } else { 0.0 };
                let filled = (!whole).then(|| volume.iter().map(zeroed).collect::<Vec<_>>());
                self.convolve(filled.as_deref().unwrap_or(volume), smoothed);
                if !whole {
                    for (after, before) in smoothed.iter_mut().zip(volume) {
                        if *after == 0.0 && !before.is_finite() {
                            *after = f32::NAN;
                        }
                    }
                }
            },
        );
    }

    /// Takes each slice through all three axes while it is in the cache. Padding makes every pass
    /// a weighted sum of shifted copies of one flat array.
    #[inline(always)]
    fn convolve(&self, volume: &[f32], smoothed: &mut Vec<f32>) {
        let [nx, ny, nz] = self.shape;
        let [along_x, along_y, along_z] = &self.kernels;
        let [rx, ry, rz] = [0, 1, 2].map(|axis| self.kernels[axis].len() / 2);
        let (area, wide) = (nx * ny, nx + 2 * rx);
        let mut tall = vec![0.0; area + 2 * ry * nx];
        let mut padded = vec![0.0; wide * ny + 2 * rx];
        let mut slice = vec![0.0; wide * ny];
        let margins = |length: usize, radius: usize| -> Vec<(usize, usize)> {
            let places = (0..radius).chain(radius + length..length + 2 * radius);
            places.map(|place| (place, radius + mirror(place, radius, length))).collect()
        };
        let (row_margins, column_margins) = (margins(ny, ry), margins(nx, rx));
        let shifts = |step: usize, taps: usize| (0..taps).map(|tap| tap * step).collect::<Vec<_>>();
        let (x_shifts, y_shifts) = (shifts(1, along_x.len()), shifts(nx, along_y.len()));
        smoothed.clear();
        smoothed.reserve(volume.len());
        for k in 0..nz {
            let z_shifts: Vec<_> =
                (0..along_z.len()).map(|tap| mirror(k + tap, rz, nz) * area).collect();
            weighted_sum(&mut tall[ry * nx..][..area], volume, &z_shifts, along_z);
            for &(to, from) in &row_margins {
                tall.copy_within(from * nx..(from + 1) * nx, to * nx);
            }
            weighted_sum(&mut slice[..area], &tall, &y_shifts, along_y);
            for (row, source) in padded.chunks_exact_mut(wide).zip(slice[..area].chunks_exact(nx)) {
                row[rx..rx + nx].copy_from_slice(source);
                column_margins.iter().for_each(|&(to, from)| row[to] = row[from]);
            }
            weighted_sum(&mut slice, &padded, &x_shifts, along_x);
            slice.chunks_exact(wide).for_each(|row| smoothed.extend_from_slice(&row[..nx]));
        }
    }
}

fn kernel(sigma: f64) -> Vec<f32> {
    let radius = (4.0 * sigma + 0.5) as i32;
    if radius == 0 {
        return vec![1.0];
    }
    let weight = |step: i32| (-0.5 * (f64::from(step) / sigma).powi(2)).exp();
    let total: f64 = (-radius..=radius).map(weight).sum();
    (-radius..=radius).map(|step| (weight(step) / total) as f32).collect()
}

/// The voxel that stands at `place` on an axis padded by `radius`: `c b a | a b c | c b a`.
fn mirror(place: usize, radius: usize, length: usize) -> usize {
    let folded = (place as isize - radius as isize).rem_euclid(2 * length as isize) as usize;
    folded.min(2 * length - 1 - folded)
}

/// `sums[i]` = Σ `weights[tap]` · `source[shifts[tap] + i]`.
#[inline(always)]
fn weighted_sum(sums: &mut [f32], source: &[f32], shifts: &[usize], weights: &[f32]) {
    /// Sums that stay in vector registers across the taps.
    const LANES: usize = 64;
    let (blocks, rest) = sums.as_chunks_mut::<LANES>();
    for (index, block) in blocks.iter_mut().enumerate() {
        let mut sum = [0.0; LANES];
        for (shift, weight) in shifts.iter().zip(weights) {
            let terms = &source[shift + index * LANES..][..LANES];
            for lane in 0..LANES {
                sum[lane] += weight * terms[lane];
            }
        }
        *block = sum;
    }
    rest.fill(0.0);
    for (shift, weight) in shifts.iter().zip(weights) {
        for (sum, term) in rest.iter_mut().zip(&source[shift + blocks.len() * LANES..]) {
            *sum += weight * term;
        }
    }
}
