//! Ranks many time series at once.
//!
//! A sorting network makes the same comparisons whatever the data, so each lane of a vector can
//! sort another voxel, with no branch.

use pulp::{Simd, WithSimd};

use crate::bold::TILE;

const LANES: usize = 16;

pub(super) struct Ranker {
    comparisons: Vec<[u16; 2]>,
    keys: Vec<Keys>,
    /// These are the bits of a key that hold its time.
    time_bits: u32,
    /// These are the values and times of keys that differ only in those bits.
    alike: Vec<(f32, usize)>,
}

/// For each lane, this holds a value's order-preserving bits, with its time in place of the lowest.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Keys([u32; LANES]);

struct Ranking<'a> {
    ranker: &'a mut Ranker,
    tile: &'a [[f32; TILE]],
    ranks: &'a mut [i16],
    stride: usize,
}

impl WithSimd for Ranking<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self { ranker, tile, ranks, stride } = self;
        for (group, ranks) in ranks.chunks_exact_mut(LANES * stride).enumerate() {
            ranker.load(tile, group * LANES);
            ranker.sort(simd);
            ranker.store(ranks, stride);
            ranker.settle(tile, group * LANES, ranks, stride);
        }
    }
}

impl Ranker {
    /// The series must have fewer than 2¹⁵ values.
    pub fn new(length: usize) -> Self {
        Self {
            comparisons: comparisons(length),
            keys: vec![Keys([0; LANES]); length],
            time_bits: length.next_power_of_two() as u32 - 1,
            alike: Vec::new(),
        }
    }

    /// Gives each column of `tile` a row of `stride` places in `ranks`, and fills it with
    /// 2 · rank − (T + 1). Ties share their mean rank, which is then still a whole number.
    pub fn rank(&mut self, tile: &[[f32; TILE]], ranks: &mut [i16], stride: usize) {
        pulp::Arch::new().dispatch(Ranking { ranker: self, tile, ranks, stride });
    }

    #[inline(always)]
    fn load(&mut self, tile: &[[f32; TILE]], first: usize) {
        for (time, (keys, row)) in (0..).zip(self.keys.iter_mut().zip(tile)) {
            let values = *row[first..].first_chunk::<LANES>().expect("a tile is whole groups");
            for (key, value) in keys.0.iter_mut().zip(values) {
                // Adding 0 makes −0 equal to 0.
                let bits = (value + 0.0).to_bits();
                let ordered = bits ^ ((bits as i32 >> 31) as u32 | 1 << 31);
                *key = ordered & !self.time_bits | time;
            }
        }
    }

    #[inline(always)]
    fn sort<S: Simd>(&mut self, simd: S) {
        let keys = self.keys.as_mut_slice();
        for &[i, j] in &self.comparisons {
            let (Keys(mut low), Keys(mut high)) = (keys[usize::from(i)], keys[usize::from(j)]);
            let highs = S::as_mut_simd_u32s(&mut high).0;
            for (a, b) in S::as_mut_simd_u32s(&mut low).0.iter_mut().zip(highs) {
                (*a, *b) = (simd.min_u32s(*a, *b), simd.max_u32s(*a, *b));
            }
            (keys[usize::from(i)], keys[usize::from(j)]) = (Keys(low), Keys(high));
        }
    }

    /// Ranks by the keys alone.
    #[inline(always)]
    fn store(&self, ranks: &mut [i16], stride: usize) {
        let lowest = 1 - self.keys.len() as i32;
        for (place, keys) in (0..).zip(&self.keys) {
            for (lane, key) in keys.0.iter().enumerate() {
                ranks[lane * stride + (key & self.time_bits) as usize] =
                    (lowest + 2 * place) as i16;
            }
        }
    }

    /// Ranks anew, by their whole values, the few neighbours that their keys cannot tell apart.
    #[inline(always)]
    fn settle(&mut self, tile: &[[f32; TILE]], first: usize, ranks: &mut [i16], stride: usize) {
        let Self { keys, time_bits, alike, .. } = self;
        let are_alike = |a: &Keys, b: &Keys, lane: usize| a.0[lane] ^ b.0[lane] <= *time_bits;
        for place in 1..keys.len() {
            let (before, here) = (&keys[place - 1], &keys[place]);
            if !(0..LANES).fold(false, |any, lane| any | are_alike(before, here, lane)) {
                continue;
            }
            let begins = |&lane: &usize| {
                are_alike(before, here, lane)
                    && (place == 1 || !are_alike(&keys[place - 2], before, lane))
            };
            for lane in (0..LANES).filter(begins) {
                let run = keys[place - 1..].iter().take_while(|key| are_alike(before, key, lane));
                let times = run.map(|key| (key.0[lane] & *time_bits) as usize);
                alike.clear();
                alike.extend(times.map(|time| (tile[time][first + lane], time)));
                alike.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
                let mut below = place as i32 - 1;
                for equal in alike.chunk_by(|a, b| a.0 == b.0) {
                    let rank = (2 * below + equal.len() as i32 - keys.len() as i32) as i16;
                    equal.iter().for_each(|&(_, time)| ranks[lane * stride + time] = rank);
                    below += equal.len() as i32;
                }
            }
        }
    }
}

/// Lists the pairs of places that the sorting network puts in order.
fn comparisons(length: usize) -> Vec<[u16; 2]> {
    let mut pairs = Vec::new();
    orchestrator_simd::merge_exchange(length, |low, high| pairs.push([low as u16, high as u16]));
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
                *value = [draw, draw.round(), 1000.0 + draw / 100.0][voxel % 3];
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
