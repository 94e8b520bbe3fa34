//! Random numbers here depend on the seed and on an item's own coordinates, and never on the order
//! of work.

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Seed(pub u64);

impl Seed {
    /// Returns the seed of the `index`th item below this one, by the SplitMix64 finaliser.
    pub fn at(self, index: u64) -> Self {
        let mut z = (self.0.rotate_left(23) ^ index).wrapping_add(0x9e37_79b9_7f4a_7c15);
        z = (z ^ (z >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        Self(z ^ (z >> 31))
    }

    /// Returns the seed of the item called `name` below this one.
    pub fn named(self, name: &str) -> Self {
        name.bytes().fold(self.at(name.len() as u64), |seed, byte| seed.at(byte.into()))
    }

    pub fn rng(self) -> ChaCha8Rng {
        ChaCha8Rng::seed_from_u64(self.0)
    }
}
