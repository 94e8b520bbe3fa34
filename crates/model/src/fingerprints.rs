//! This module holds a Bloom filter, which is a set of hashes that can be asked about one but not
//! listed.

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

/// With these, about one hash in a hundred million is taken for a member though it is none.
const BYTES_PER_HASH: usize = 6;
const BITS_SET_PER_HASH: usize = 16;
/// Up to a thousand members, the size does not tell how many there are.
const FEWEST_BYTES: usize = 8192;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fingerprints(ByteBuf);

impl Fingerprints {
    pub fn of(members: &[impl AsRef<[u8]>]) -> Self {
        let mut bytes = vec![0; (BYTES_PER_HASH * members.len()).max(FEWEST_BYTES)];
        for member in members {
            bits(member.as_ref(), bytes.len()).for_each(|(byte, bit)| bytes[byte] |= bit);
        }
        Self(bytes.into())
    }

    pub fn contains(&self, candidate: impl AsRef<[u8]>) -> bool {
        bits(candidate.as_ref(), self.0.len()).all(|(byte, bit)| self.0[byte] & bit != 0)
    }
}

/// Returns the bits that stand for `member` among this many bytes, each as a byte's place and a
/// mask.
fn bits(member: &[u8], bytes: usize) -> impl Iterator<Item = (usize, u8)> + use<> {
    let mut words = [[0; 8]; BITS_SET_PER_HASH];
    blake3::Hasher::new().update(member).finalize_xof().fill(words.as_flattened_mut());
    let words = words.into_iter().map(u64::from_le_bytes);
    words.map(move |word| ((word / 8 % bytes as u64) as usize, 1 << (word % 8)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn members_are_found_and_others_are_not() {
        let numbers: Vec<[u8; 4]> = (0..30_000u32).map(u32::to_le_bytes).collect();
        let (members, others) = numbers.split_at(5000);
        let set = Fingerprints::of(members);
        assert!(members.iter().all(|member| set.contains(member)));
        assert!(!others.iter().any(|other| set.contains(other)));
    }
}
