//! Ranking many time series at once.
//!
//! A sorting network makes the same comparisons whatever the data, so each lane of a vector can
//! sort another voxel, with no branch.

use crate::bold::TILE;
use crate::simd::vectorised;

const LANES: usize = 16;
/// The exponent of 2⁵², under which a double's fraction is a 52-bit whole number. A key is such a
/// double, since every processor has vector instructions for the lesser of two.
const WHOLE: u64 = 0x433 << 52;

pub(super) struct Ranker {
    comparisons: Vec<[u16; 2]>,
    keys: Vec<Keys>,
}

/// For each lane, a value's order-preserving bits above its time's 16.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Keys([f64; LANES]);

impl Ranker {
    /// For series of fewer than 2¹⁵ values.
    pub fn new(length: usize) -> Self {
        Self { comparisons: merge_exchange(length), keys: vec![Keys([0.0; LANES]); length] }
    }

    /// Gives each column of `tile` a row of `stride` places in `ranks`, and fills it with
    /// 2 · rank − (T + 1). Ties share their mean rank, which is then still a whole number.
    pub fn rank(&mut self, tile: &[[f32; TILE]], ranks: &mut [i16], stride: usize) {
        vectorised(
            #[inline(always)]
            || {
                for (group, ranks) in ranks.chunks_exact_mut(LANES * stride).enumerate() {
                    self.load(tile, group * LANES);
                    self.sort();
                    self.store(ranks, stride);
                }
            },
        );
    }

    #[inline(always)]
    fn load(&mut self, tile: &[[f32; TILE]], first: usize) {
        for (time, (keys, row)) in self.keys.iter_mut().zip(tile).enumerate() {
            for (key, value) in keys.0.iter_mut().zip(&row[first..first + LANES]) {
                // Adding 0 makes −0 equal to 0.
                let bits = (value + 0.0).to_bits();
                let ordered = bits ^ ((bits as i32 >> 31) as u32 | 1 << 31);
                *key = f64::from_bits(WHOLE | u64::from(ordered) << 16 | time as u64);
            }
        }
    }

    #[inline(always)]
    fn sort(&mut self) {
        let keys = self.keys.as_mut_slice();
        for &[i, j] in &self.comparisons {
            let (Keys(a), Keys(b)) = (keys[usize::from(i)], keys[usize::from(j)]);
            let (mut lesser, mut greater) = (a, b);
            for lane in 0..LANES {
                lesser[lane] = if a[lane] < b[lane] { a[lane] } else { b[lane] };
                greater[lane] = if a[lane] > b[lane] { a[lane] } else { b[lane] };
            }
            (keys[usize::from(i)], keys[usize::from(j)]) = (Keys(lesser), Keys(greater));
        }
    }

    #[inline(always)]
    fn store(&self, ranks: &mut [i16], stride: usize) {
        let value = |keys: &Keys, lane: usize| keys.0[lane].to_bits() >> 16;
        let time = |keys: &Keys, lane: usize| usize::from(keys.0[lane].to_bits() as u16);
        let mut ties = [0_u64; LANES];
        for pair in self.keys.windows(2) {
            for (lane, ties) in ties.iter_mut().enumerate() {
                *ties += u64::from(value(&pair[0], lane) == value(&pair[1], lane));
            }
        }
        let length = self.keys.len() as i32;
        for (lane, ranks) in ranks.chunks_exact_mut(stride).enumerate() {
            if ties[lane] == 0 {
                for (place, keys) in self.keys.iter().enumerate() {
                    ranks[time(keys, lane)] = (2 * place as i32 + 1 - length) as i16;
                }
                continue;
            }
            let mut below = 0;
            for equal in self.keys.chunk_by(|a, b| value(a, lane) == value(b, lane)) {
                let rank = (2 * below + equal.len() as i32 - length) as i16;
                equal.iter().for_each(|keys| ranks[time(keys, lane)] = rank);
                below += equal.len() as i32;
            }
        }
    }
}

/// Batcher's odd–even merge sort for any length (Knuth, TAOCP 5.2.2), as pairs to put in order.
///
/// It recurses depth first, so that short stretches are sorted while they are in the cache.
fn merge_exchange(length: usize) -> Vec<[u16; 2]> {
    fn sort(start: usize, size: usize, length: usize, pairs: &mut Vec<[u16; 2]>) {
        if size < 2 || start + 1 >= length {
            return;
        }
        let half = size / 2;
        sort(start, half, length, pairs);
        sort(start + half, half, length, pairs);
        if start + half >= length {
            return;
        }
        let mut step = half;
        while step > 0 {
            // The places past `length` stand for +∞, which never moves.
            let lower = (0..size - step).filter(|at| step == half || at & step != 0);
            let lower = lower.map(|at| start + at).filter(|at| at + step < length);
            pairs.extend(lower.map(|at| [at as u16, (at + step) as u16]));
            step /= 2;
        }
    }
    let mut pairs = Vec::new();
    sort(0, length.next_power_of_two(), length, &mut pairs);
    pairs
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn ranks_equal_counts_at_every_length_with_and_without_ties() {
        let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(0);
        for length in (1..70).chain([127, 128, 129, 300]) {
            let mut tile = vec![[0.0_f32; TILE]; length];
            for (voxel, value) in tile.iter_mut().flat_map(|row| row.iter_mut().enumerate()) {
                let draw: f32 = random.random_range(-3.0..3.0);
                *value = if voxel % 2 == 0 { draw } else { draw.round() };
            }
            let mut ranks = vec![0; TILE * length];
            Ranker::new(length).rank(&tile, &mut ranks, length);
            for (voxel, t) in (0..TILE).flat_map(|voxel| (0..length).map(move |t| (voxel, t))) {
                let own = tile[t][voxel];
                let side =
                    |row: &[f32; TILE]| i16::from(row[voxel] < own) - i16::from(row[voxel] > own);
                assert_eq!(ranks[voxel * length + t], tile.iter().map(side).sum::<i16>());
            }
        }
    }
}
