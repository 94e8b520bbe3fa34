//! Smooths with a Gaussian, as nilearn's `smooth_img` does.
//!
//! Along each axis σ = FWHM / (√(8 ln 2) · voxel size). The kernel reaches ⌊4σ + ½⌋ voxels, edges
//! are mirrored, and what is not finite counts as 0.

use std::ops::Range;

use orchestrator_simd::vectorised;
use pulp::{Simd, WithSimd};

use crate::{Error, Grid};

const MAX_RADIUS: f64 = 1000.0;
/// This many slices, or rows, are summed together, so that each value is loaded once for all of
/// them.
const TOGETHER: usize = 4;
/// Four of the widest vectors hold this many numbers. A pass may run this far past the end of a
/// row.
const SLACK: usize = 64;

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
        let (spans, whole) = survey(volume, self.shape[0] * self.shape[1]);
        let zeroed = |&value: &f32| if value.is_finite() { value } else { 0.0 };
        let filled = (!whole).then(|| volume.iter().map(zeroed).collect::<Vec<_>>());
        let source = filled.as_deref().unwrap_or(volume);
        pulp::Arch::new().dispatch(Convolution { smoother: self, volume: source, spans, smoothed });
        if !whole {
            for (after, before) in smoothed.iter_mut().zip(volume) {
                *after = if *after == 0.0 && !before.is_finite() { f32::NAN } else { *after };
            }
        }
    }

    /// Corrects a volume that was smoothed with 0 at the offsets `gaps`. Each other voxel becomes
    /// the weighted mean of what is not a gap (normalised convolution), and the gaps are missing.
    pub fn without_gaps(&self, smoothed: &[f32], gaps: &[u32]) -> Vec<f32> {
        let (mut is_gap, mut values) = (vec![0.0; smoothed.len()], Vec::new());
        gaps.iter().for_each(|&offset| is_gap[offset as usize] = 1.0);
        self.smooth(&is_gap, &mut values);
        values.iter_mut().zip(smoothed).for_each(|(lost, sum)| *lost = sum / (1.0 - *lost));
        gaps.iter().for_each(|&offset| values[offset as usize] = f32::NAN);
        values
    }
}

/// For each slice, where in it all values but 0 lie; and whether every value is finite.
fn survey(volume: &[f32], area: usize) -> (Vec<Option<Range<usize>>>, bool) {
    const PIECE: usize = 512;
    let (mut spans, mut largest) = (vec![None::<Range<usize>>; volume.len() / area], 0);
    vectorised(
        #[inline(always)]
        || {
            for (span, slice) in spans.iter_mut().zip(volume.chunks_exact(area)) {
                for (start, piece) in (0..).step_by(PIECE).zip(slice.chunks(PIECE)) {
                    let mut size = 0;
                    for value in piece {
                        size = size.max(value.abs().to_bits());
                    }
                    if size > 0 {
                        *span =
                            Some(span.as_ref().map_or(start, |it| it.start)..start + piece.len());
                    }
                    largest = largest.max(size);
                }
            }
        },
    );
    (spans, largest < f32::INFINITY.to_bits())
}

struct Convolution<'a> {
    smoother: &'a Smoother,
    volume: &'a [f32],
    /// These come from [`survey`]. A third of a normalised map's rows are out of reach of any
    /// tissue.
    spans: Vec<Option<Range<usize>>>,
    smoothed: &'a mut Vec<f32>,
}

impl WithSimd for Convolution<'_> {
    type Output = ();

    /// Takes a few slices through all three axes while they are in the cache. Padding makes every
    /// pass a weighted sum of shifted copies of one flat array.
    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self { smoother: Smoother { shape: [nx, ny, nz], kernels }, volume, spans, smoothed } =
            self;
        let (nx, ny, nz) = (*nx, *ny, *nz);
        let [rx, ry, rz] = kernels.each_ref().map(|kernel| kernel.len() / 2);
        let along_x = staggered::<1>(&kernels[0]);
        let [along_y, along_z] = [1, 2].map(|axis| staggered::<TOGETHER>(&kernels[axis]));
        let (area, whole_row) = (nx * ny, nx.next_multiple_of(2 * S::F32_LANES));
        let (height, wide) = ((ny + 2 * ry + TOGETHER) * nx + SLACK, whole_row + 2 * rx);
        let mut talls = vec![0.0; TOGETHER * height];
        let mut padded = vec![0.0; TOGETHER * wide + SLACK];
        let mut row = vec![0.0; nx + SLACK];
        let margins = |length: usize, radius: usize| -> Vec<(usize, usize)> {
            let places = (0..radius).chain(radius + length..length + 2 * radius);
            places.map(|place| (place, radius + mirror(place, radius, length))).collect()
        };
        let (row_margins, column_margins) = (margins(ny, ry), margins(nx, rx));
        let x_terms: Vec<_> = along_x.into_iter().enumerate().collect();
        let y_terms: Vec<_> = (0..).step_by(nx).zip(along_y).collect();
        smoothed.clear();
        smoothed.reserve(volume.len());
        for k in (0..nz).step_by(TOGETHER) {
            let slices = (k..).map(|place| mirror(place, rz, nz) * area);
            let z_terms: Vec<_> = slices.zip(along_z.iter().copied()).collect();
            let reached = || z_terms.iter().filter_map(|(shift, _)| spans[shift / area].as_ref());
            let start = reached().map(|span| span.start).min().unwrap_or(0);
            let end = reached().map(|span| span.end).max().unwrap_or(0);
            let (sums, source) = (&mut talls[ry * nx + start..], &volume[start..]);
            weighted_sums::<S, 2, _>(simd, sums, height, end - start, source, &z_terms);
            for tall in talls.chunks_exact_mut(height).take(nz - k) {
                tall[ry * nx..][..start].fill(0.0);
                tall[ry * nx..][end..area].fill(0.0);
                for &(to, from) in &row_margins {
                    tall.copy_within(from * nx..(from + 1) * nx, to * nx);
                }
                for j in (0..ny).step_by(TOGETHER) {
                    let lines = TOGETHER.min(ny - j);
                    if (j + lines + ry) * nx <= start || j * nx >= end + ry * nx {
                        smoothed.resize(smoothed.len() + lines * nx, 0.0);
                        continue;
                    }
                    let (rows, source) = (&mut padded[rx..], &tall[j * nx..]);
                    weighted_sums::<S, 2, _>(simd, rows, wide, whole_row, source, &y_terms);
                    for line in padded.chunks_exact_mut(wide).take(TOGETHER) {
                        column_margins.iter().for_each(|&(to, from)| line[to] = line[from]);
                    }
                    let length = nx.next_multiple_of(4 * S::F32_LANES);
                    for line in 0..lines {
                        let source = &padded[line * wide..];
                        weighted_sums::<S, 4, _>(simd, &mut row, 0, length, source, &x_terms);
                        smoothed.extend_from_slice(&row[..nx]);
                    }
                }
            }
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

/// Returns the voxel that stands at `place` on an axis padded by `radius`: `c b a | a b c | c b a`.
fn mirror(place: usize, radius: usize, length: usize) -> usize {
    let folded = (place as isize - radius as isize).rem_euclid(2 * length as isize) as usize;
    folded.min(2 * length - 1 - folded)
}

/// For each place that `ROWS` neighbouring sums reach, returns its weight in each of them.
fn staggered<const ROWS: usize>(kernel: &[f32]) -> Vec<[f32; ROWS]> {
    let weight = |place: usize, row: usize| kernel.get(place.wrapping_sub(row)).map_or(0.0, |w| *w);
    let places = 0..kernel.len() + ROWS - 1;
    places.map(|place| std::array::from_fn(|row| weight(place, row))).collect()
}

/// Sets `sums[row · pitch + i]` = Σ `weights[row]` · `source[shift + i]` over the `terms`, for `i`
/// below `length`. `VECTORS` of each row stay in registers across the terms.
#[inline(always)]
fn weighted_sums<S: Simd, const VECTORS: usize, const ROWS: usize>(
    simd: S,
    sums: &mut [f32],
    pitch: usize,
    length: usize,
    source: &[f32],
    terms: &[(usize, [f32; ROWS])],
) {
    let block = VECTORS * S::F32_LANES;
    for start in (0..length / block).map(|index| index * block) {
        let mut totals = [[simd.splat_f32s(0.0); VECTORS]; ROWS];
        for (shift, weights) in terms {
            let values = S::as_simd_f32s(&source[shift + start..][..block]).0;
            for row in 0..ROWS {
                let weight = simd.splat_f32s(weights[row]);
                for at in 0..VECTORS {
                    totals[row][at] = simd.mul_add_e_f32s(weight, values[at], totals[row][at]);
                }
            }
        }
        for (row, totals) in totals.iter().enumerate() {
            S::as_mut_simd_f32s(&mut sums[row * pitch + start..][..block])
                .0
                .copy_from_slice(totals);
        }
    }
    for row in 0..ROWS {
        for i in length - length % block..length {
            let term = |(shift, weights): &(usize, [f32; ROWS])| weights[row] * source[shift + i];
            sums[row * pitch + i] = terms.iter().map(term).sum();
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    /// Smooths one axis after another, a voxel at a time, in double precision.
    fn naively(grid: &Grid, kernels: &[Vec<f32>; 3], volume: &[f32]) -> Vec<f64> {
        let mut values: Vec<f64> = volume.iter().map(|&value| value.into()).collect();
        for (axis, kernel) in kernels.iter().enumerate() {
            let length = grid.shape[axis] as isize;
            let term = |mut voxel: [usize; 3], tap: usize| {
                let mut at = (voxel[axis] + tap) as isize - (kernel.len() / 2) as isize;
                while !(0..length).contains(&at) {
                    at = if at < 0 { -1 - at } else { 2 * length - 1 - at };
                }
                voxel[axis] = at as usize;
                f64::from(kernel[tap]) * values[grid.offset(voxel)]
            };
            let sum = |voxel| (0..kernel.len()).map(|tap| term(voxel, tap)).sum::<f64>();
            values = (0..grid.voxels()).map(|offset| sum(grid.voxel(offset))).collect();
        }
        values
    }

    #[test]
    fn any_shape_and_width_is_smoothed_as_by_plain_loops() {
        let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(0);
        for round in 0..300 {
            // Rows on either side of whole vectors, and slices on either side of `TOGETHER`.
            let nx = [1, 2, 7, 16, 31, 32, 33, 64, 65, 97][round % 10];
            let shape =
                [nx, random.random_range(1..[10, 40][round / 150]), random.random_range(1..10)];
            let grid = Grid::upright(shape, [2.0, 1.0, 5.0], [0.0; 3]);
            let mut volume: Vec<f32> =
                (0..grid.voxels()).map(|_| random.random_range(-1.0..1.0)).collect();
            // The later half have a background of zeros.
            for slice in volume.chunks_mut(nx * shape[1]).filter(|_| round >= 150) {
                let [start, end] = [(); 2].map(|()| random.random_range(0..=slice.len()));
                slice[..start].fill(0.0);
                slice[end..].fill(0.0);
            }
            let smoother = Smoother::new(&grid, [0.1, 3.0, 25.0][round % 3]).unwrap();
            let expected = naively(&grid, &smoother.kernels, &volume);

            let (mut widest, mut scalar) = (Vec::new(), Vec::new());
            smoother.smooth(&volume, &mut widest);
            let (spans, _) = survey(&volume, nx * shape[1]);
            Convolution { smoother: &smoother, volume: &volume, spans, smoothed: &mut scalar }
                .with_simd(pulp::Scalar::new());
            for found in [widest, scalar] {
                assert_eq!(found.len(), expected.len());
                for (&found, expected) in found.iter().zip(&expected) {
                    assert!((f64::from(found) - expected).abs() < 1e-5, "round {round}: {shape:?}");
                }
            }
        }
    }
}
