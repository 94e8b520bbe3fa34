//! The network-based statistic (Zalesky et al. 2010): the number of edges in each connected set of
//! those whose |t| exceeds a threshold. Each sign has its own sets.

use itertools::Itertools;

pub struct Network {
    /// The two regions of each feature.
    pub edges: Vec<(usize, usize)>,
    pub threshold: f32,
}

impl Network {
    /// For each edge, the size of its set with the sign of its t, or 0 below the threshold.
    pub fn extents(&self, map: &[f32]) -> Vec<f32> {
        let mut extents = vec![0.0; map.len()];
        for edges in self.components(map) {
            let extent = (edges.len() as f32).copysign(map[edges[0]]);
            edges.into_iter().for_each(|edge| extents[edge] = extent);
        }
        extents
    }

    /// The edges of each set.
    pub fn components(&self, map: &[f32]) -> Vec<Vec<usize>> {
        let strong = map.iter().positions(|t| t.abs() > self.threshold).collect_vec();
        // Each region stands for two nodes, one for each sign.
        let ends = |edge: usize| {
            let (a, b) = self.edges[edge];
            [a, b].map(|region| 2 * region + usize::from(map[edge] < 0.0))
        };
        let last = strong.iter().flat_map(|&edge| ends(edge)).max().unwrap_or(0);
        let mut parents = (0..=last).collect_vec();
        for &edge in &strong {
            let [a, b] = ends(edge).map(|node| root(&mut parents, node));
            parents[a] = b;
        }
        let rooted = strong.iter().map(|&edge| (root(&mut parents, ends(edge)[0]), edge));
        let rooted = rooted.sorted_unstable().collect_vec();
        let sets = rooted.chunk_by(|a, b| a.0 == b.0);
        sets.map(|set| set.iter().map(|&(_, edge)| edge).collect()).collect()
    }
}

fn root(parents: &mut [usize], mut node: usize) -> usize {
    while parents[node] != node {
        parents[node] = parents[parents[node]];
        node = parents[node];
    }
    node
}
