//! Threshold-free cluster enhancement (Smith and Nichols 2009).
//!
//! A feature's value is ∫ e(h)^E h² dh from 0 to its |t|, where e(h) counts the features of its
//! cluster at the height h. E is 0.5 for voxels and 1 for vertices, and each sign has its own
//! clusters. Features are added from the highest down. An extent is constant between two additions,
//! so the integral is exact.

use orchestrator_simd::vectorised;

use super::Neighbours;

/// The working memory for any number of maps on one set of neighbours.
pub struct Tfce<'a> {
    neighbours: &'a Neighbours,
    /// For each extent e, this holds e^E / 3.
    weights: Vec<f64>,
    /// Each key holds the inverted bits of a value above the index of its feature.
    keys: [Vec<u64>; 2],
    /// For each cell, this is the index of its cluster, or 0.
    labels: Vec<u32>,
    /// These are in the order of the keys.
    members: Vec<Member>,
    clusters: Vec<Cluster>,
}

#[derive(Clone, Copy)]
struct Member {
    cell: u32,
    /// The next member of the same cluster.
    next: u32,
    /// The feature's value is its cluster's integral less this.
    offset: f64,
}

#[derive(Clone, Copy, Default)]
struct Cluster {
    size: u32,
    first: u32,
    /// The integral has been taken down to the height whose cube this is.
    cube: f64,
    integral: f64,
}

impl Cluster {
    #[inline(always)]
    fn descend(&mut self, cube: f64, weights: &[f64]) {
        self.integral += weights[self.size as usize] * (self.cube - cube);
        self.cube = cube;
    }
}

impl<'a> Tfce<'a> {
    pub fn new(neighbours: &'a Neighbours) -> Self {
        let weight = |extent: usize| match neighbours.is_grid() {
            true => (extent as f64).sqrt() / 3.0,
            false => extent as f64 / 3.0,
        };
        Self {
            neighbours,
            weights: (0..=neighbours.features()).map(weight).collect(),
            keys: Default::default(),
            labels: vec![0; neighbours.cells()],
            members: Vec::new(),
            clusters: Vec::new(),
        }
    }

    /// Each feature's enhanced value, with the sign of its own. The map holds no NaN.
    pub fn enhance(&mut self, map: &[f32]) -> Vec<f32> {
        let mut enhanced = vec![0.0; map.len()];
        self.sweep(map, |feature, _, value| {
            enhanced[feature] = (value as f32).copysign(map[feature]);
        });
        enhanced
    }

    /// The largest magnitude of [`Self::enhance`].
    pub fn largest(&mut self, map: &[f32]) -> f32 {
        let mut largest = 0.0;
        self.sweep(map, |_, _, value| {
            if value > largest {
                largest = value;
            }
        });
        largest as f32
    }

    /// The connected sets of features that are not 0 and have one sign. Each starts with its peak.
    pub fn components(&mut self, map: &[f32]) -> Vec<Vec<usize>> {
        let mut found = std::collections::BTreeMap::<_, Vec<usize>>::new();
        self.sweep(map, |feature, label, _| {
            found.entry((map[feature] < 0.0, label)).or_default().push(feature);
        });
        found.into_values().collect()
    }

    /// Gives `visit` each feature that is not 0, the label of its cluster at the height 0, and the
    /// magnitude of its enhanced value. Within each sign the features come from the highest down.
    fn sweep(&mut self, map: &[f32], mut visit: impl FnMut(usize, u32, f64)) {
        let mut keys = std::mem::take(&mut self.keys);
        sort(map, &mut keys);
        let (negative, positive) = keys[0].split_at(keys[0].partition_point(|key| key >> 63 == 0));
        for keys in [negative, positive] {
            self.members.clear();
            self.clusters.clear();
            self.clusters.push(Cluster::default());
            vectorised(
                #[inline(always)]
                || {
                    for &key in keys {
                        self.add(key);
                    }
                },
            );
            self.clusters.iter_mut().for_each(|cluster| cluster.descend(0.0, &self.weights));
            for (&key, member) in keys.iter().zip(&self.members) {
                let label = std::mem::take(&mut self.labels[member.cell as usize]);
                let value = self.clusters[label as usize].integral - member.offset;
                visit(key as u32 as usize, label, value);
            }
        }
        self.keys = keys;
    }

    #[inline(always)]
    fn add(&mut self, key: u64) {
        let height = f64::from(f32::from_bits(!(key >> 32) as u32).abs());
        let (cube, cell) = (height * height * height, self.neighbours.cell(key as u32));
        let mut label = loop {
            match self.neighbours.label_range(&self.labels, cell) {
                [lowest, highest] if lowest == highest => break highest,
                pair => self.merge(pair, cube),
            }
        };
        if label == 0 {
            label = self.clusters.len() as u32;
            self.clusters.push(Cluster::default());
        }
        let cluster = &mut self.clusters[label as usize];
        cluster.descend(cube, &self.weights);
        cluster.size += 1;
        let next = std::mem::replace(&mut cluster.first, self.members.len() as u32);
        self.members.push(Member { cell, next, offset: cluster.integral });
        self.labels[cell as usize] = label;
    }

    /// The smaller cluster's members get the larger one's label. No member is relabelled more than
    /// log₂ n times, and in return a label can be read without following any link.
    fn merge(&mut self, mut pair: [u32; 2], cube: f64) {
        pair.sort_by_key(|&label| self.clusters[label as usize].size);
        let mut smaller = std::mem::take(&mut self.clusters[pair[0] as usize]);
        let larger = &mut self.clusters[pair[1] as usize];
        smaller.descend(cube, &self.weights);
        larger.descend(cube, &self.weights);
        let mut place = smaller.first;
        for _ in 0..smaller.size {
            let member = &mut self.members[place as usize];
            member.offset += larger.integral - smaller.integral;
            self.labels[member.cell as usize] = pair[1];
            let next = std::mem::replace(&mut larger.first, place);
            place = std::mem::replace(&mut member.next, next);
        }
        larger.size += smaller.size;
    }
}

/// Leaves in `keys[0]` the negative values and then the positive, each from the largest magnitude
/// down. It is a radix sort, which is several times faster here than a comparison sort.
fn sort(map: &[f32], [keys, spare]: &mut [Vec<u64>; 2]) {
    const BITS: usize = 11;
    let digit = |key: u64, pass: usize| (key >> (32 + BITS * pass)) as usize & ((1 << BITS) - 1);
    let key = |(value, feature): (&f32, u64)| u64::from(!value.to_bits()) << 32 | feature;
    keys.clear();
    keys.extend(map.iter().zip(0..).filter(|(value, _)| **value != 0.0).map(key));
    spare.resize(keys.len(), 0);
    let mut starts = [[0_u32; 1 << BITS]; 3];
    for &key in keys.iter() {
        for (pass, counts) in starts.iter_mut().enumerate() {
            counts[digit(key, pass)] += 1;
        }
    }
    for (pass, starts) in starts.iter_mut().enumerate() {
        starts.iter_mut().fold(0, |before, count| before + std::mem::replace(count, before));
        for &key in keys.iter() {
            let start = &mut starts[digit(key, pass)];
            spare[*start as usize] = key;
            *start += 1;
        }
        std::mem::swap(keys, spare);
    }
}
