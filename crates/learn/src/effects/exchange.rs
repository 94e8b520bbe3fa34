//! The permutations of subjects that leave the errors' joint distribution as it is (Winkler et al.
//! 2015).
//!
//! A subject stays at their site. A group trades places whole, with a group that has as many members
//! at each site, and its members at one site also trade places among themselves.

use std::collections::BTreeMap;

use itertools::Itertools;
use rand::seq::SliceRandom;

use crate::random::Seed;

pub(super) struct Exchange {
    /// These are the sets of groups that trade places.
    blocks: Vec<Block>,
    rows: usize,
    seed: Seed,
}

struct Block {
    /// The site of each member of any one of the groups, in order.
    sites: Vec<usize>,
    /// The rows of the members, one group after another.
    members: Vec<u32>,
}

impl Exchange {
    /// Both lists have an entry for each row, and `sites` is sorted.
    pub fn new(sites: &[usize], groups: &[usize], seed: Seed) -> Self {
        let by_group = (0..sites.len()).sorted_by_key(|&row| groups[row]).collect_vec();
        let members = by_group.chunk_by(|&a, &b| groups[a] == groups[b]);
        let mut blocks = BTreeMap::<Vec<usize>, Vec<u32>>::new();
        for rows in members.sorted_by_key(|rows| rows[0]) {
            let block = blocks.entry(rows.iter().map(|&row| sites[row]).collect()).or_default();
            block.extend(rows.iter().map(|&row| row as u32));
        }
        let blocks = blocks.into_iter().map(|(sites, members)| Block { sites, members }).collect();
        Self { blocks, rows: sites.len(), seed }
    }

    /// For each row, the row whose place it takes in the permutation with this number.
    pub fn permutation(&self, number: usize) -> Vec<u32> {
        let mut rng = self.seed.at(number as u64).rng();
        let mut places = vec![0; self.rows];
        for Block { sites, members } in &self.blocks {
            let mut groups = members.chunks(sites.len()).collect_vec();
            groups.shuffle(&mut rng);
            let mut shuffled = groups.concat();
            for mut rest in shuffled.chunks_mut(sites.len()).filter(|group| group.len() > 1) {
                for site in sites.chunk_by(|a, b| a == b) {
                    rest.split_off_mut(..site.len()).unwrap_or_default().shuffle(&mut rng);
                }
            }
            members.iter().zip(shuffled).for_each(|(&row, place)| places[row as usize] = place);
        }
        places
    }

    /// The share of the sum of squares of `values` that lies within sets of rows that trade places.
    pub fn movable_share(&self, values: &[f64]) -> f64 {
        let mut fixed = 0.0;
        for Block { sites, members } in &self.blocks {
            let by_site = sites.iter().cycle().zip(members.iter().map(|&row| values[row as usize]));
            let sets = by_site.into_group_map().into_iter().sorted_by_key(|set| set.0);
            fixed += sets
                .map(|(_, own)| own.iter().sum::<f64>().powi(2) / own.len() as f64)
                .sum::<f64>();
        }
        1.0 - fixed / values.iter().map(|x| x * x).sum::<f64>()
    }
}

/// The permutation that remains on the sorted `rows` once the others are taken out of its cycles, as
/// indices into `rows`. If the whole permutation is uniform within sites, so is this one.
pub(super) fn restricted(permutations: &[Vec<u32>], rows: &[usize]) -> Vec<Vec<u32>> {
    let mut places = vec![None; permutations.first().map_or(0, Vec::len)];
    rows.iter().zip(0..).for_each(|(&row, place)| places[row] = Some(place));
    let next = |permutation: &[u32], mut row: usize| loop {
        row = permutation[row] as usize;
        if let Some(place) = places[row] {
            break place;
        }
    };
    let restrict = |whole: &Vec<u32>| rows.iter().map(|&row| next(whole, row)).collect();
    permutations.iter().map(restrict).collect()
}
