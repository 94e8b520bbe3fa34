//! This module implements classification and regression trees (Breiman et al. 1984), as bagging
//! and boosting use them.

mod criterion;
mod grow;

use ndarray::{ArrayView1, ArrayView2};

pub(super) use self::criterion::{Criterion, Gini, Variance};
pub(super) use self::grow::{Grower, Limits};
use super::Job;

/// A model has at most so many trees, and any other count that shapes one has this limit too.
pub(super) const MOST: usize = 1_000_000;

/// This is a tree whose root is its first node.
#[derive(Clone, Debug, PartialEq)]
pub struct Tree(pub Vec<Node>);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Node {
    /// A leaf is grown with the weighted mean of its responses, which are ±1 for classes.
    Leaf(f64),
    /// Values up to the threshold go to node `left`, and others to the node after it. `gain` is the
    /// fall in impurity, weighted by the node's share of the subjects.
    Split { feature: usize, threshold: f64, left: usize, gain: f64 },
}

/// These are trees whose values are summed.
#[derive(Clone, Debug, PartialEq)]
pub struct Ensemble(pub Vec<Tree>);

impl Tree {
    pub(super) fn decide(&self, subject: ArrayView1<f64>) -> f64 {
        self.leaf(subject).1
    }

    /// Returns the place and the value of the leaf that a subject falls into.
    pub(super) fn leaf(&self, subject: ArrayView1<f64>) -> (usize, f64) {
        let mut node = 0;
        loop {
            match self.0[node] {
                Node::Leaf(value) => return (node, value),
                Node::Split { feature, threshold, left, .. } => {
                    node = left + usize::from(subject[feature] > threshold);
                }
            }
        }
    }

    /// Adds its value for each of the subjects to their sums.
    pub(super) fn add_to(&self, sums: &mut [f64], subjects: ArrayView2<f64>) {
        sums.iter_mut().zip(subjects.rows()).for_each(|(sum, row)| *sum += self.decide(row));
    }

    pub(super) fn map_leaves(&mut self, change: impl Fn(f64) -> f64) {
        for node in &mut self.0 {
            if let Node::Leaf(value) = node {
                *value = change(*value);
            }
        }
    }
}

impl Ensemble {
    pub(super) fn decide(&self, subject: ArrayView1<f64>) -> f64 {
        self.0.iter().map(|tree| tree.decide(subject)).sum()
    }

    /// Returns each feature's share of the fall in impurity.
    pub(super) fn importances(&self, width: usize) -> Vec<f64> {
        let mut gains = vec![0.0; width];
        for node in self.0.iter().flat_map(|tree| &tree.0) {
            if let Node::Split { feature, gain, .. } = node {
                gains[*feature] += gain;
            }
        }
        let total = gains.iter().sum::<f64>().max(f64::MIN_POSITIVE);
        gains.iter().map(|gain| gain / total).collect()
    }
}

/// Records, for each point and its number of trees in ascending order, the sum of that many trees
/// times `scale` of the number. `add_tree` adds the held-out values of the next tree to the sums,
/// unless there are no more trees.
pub(super) fn record_sums<L: ?Sized>(
    cycles: &[(usize, f64)],
    scale: fn(f64) -> f64,
    job: &mut Job<L>,
    mut add_tree: impl FnMut(&mut [f64]),
) {
    let (mut sums, mut grown) = (vec![0.0; job.held_out], 0);
    for &(point, count) in cycles {
        (grown..count as usize).for_each(|_| add_tree(&mut sums));
        grown = count as usize;
        for (value, sum) in job.record(point, true).iter_mut().zip(&sums) {
            *value = sum * scale(count);
        }
    }
}
