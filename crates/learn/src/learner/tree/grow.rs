//! This module grows a tree layer by layer, with thresholds halfway between neighbouring values.
//!
//! A feature is sorted once, when first needed, for all trees and labellings. A node then orders
//! its subjects by marking their ranks in a bit set, unless they are very few.

use std::ops::Range;

use ndarray::ArrayView2;
use rand::RngExt;
use rand_chacha::ChaCha8Rng;

use super::criterion::{Criterion, Summary};
use super::{Node, Tree};

/// Gains that differ by less than this share are equal, and the first stands.
const ROUNDING: f64 = 1e-10;
/// Up to so many subjects are put in order by counting those below each, which needs no branch.
const COUNTED: usize = 16;

#[derive(Clone, Copy)]
pub struct Limits {
    /// A leaf has at least so many distinct subjects.
    pub leaf_size: usize,
    pub splits: usize,
    /// This says how many features are drawn for each split, when there is a generator to draw
    /// them.
    pub features: usize,
}

pub struct Grower<'a> {
    training: ArrayView2<'a, f64>,
    /// For each feature, this holds the subjects from the lowest value up, then each subject's
    /// place there.
    sorted: Vec<Box<[u32]>>,
    /// These are the features, in the order of the draws so far.
    deck: Vec<u32>,
    /// These are the subjects of the tree that is being grown, of whom each node has a stretch.
    members: Vec<u32>,
    marks: Vec<u64>,
    in_order: Vec<u32>,
}

struct Cut {
    node: usize,
    stretch: Range<usize>,
    feature: usize,
    threshold: f64,
    gain: f64,
}

impl<'a> Grower<'a> {
    pub fn new(training: ArrayView2<'a, f64>) -> Self {
        let (train, width) = training.dim();
        Self {
            training,
            sorted: vec![Box::default(); width],
            deck: (0..width as u32).collect(),
            members: Vec::new(),
            marks: vec![0; train.div_ceil(64)],
            in_order: vec![0; train],
        }
    }

    /// Makes later trees independent of those grown so far.
    pub fn restart(&mut self) {
        self.deck.iter_mut().zip(0..).for_each(|(card, feature)| *card = feature);
    }

    /// Subjects without weight take no part. Without a generator, every feature is tried.
    pub fn grow(
        &mut self,
        criterion: &mut impl Criterion,
        weights: &[f64],
        limits: Limits,
        mut rng: Option<&mut ChaCha8Rng>,
    ) -> Tree {
        self.members.clear();
        self.members.extend((0..weights.len() as u32).filter(|&i| weights[i as usize] > 0.0));
        let whole: f64 = weights.iter().sum();
        let (mut nodes, mut splits_left) = (vec![Node::Leaf(0.0)], limits.splits);
        let mut layer = vec![(0, 0..self.members.len())];
        while !layer.is_empty() {
            let mut cuts = Vec::new();
            for (node, stretch) in layer.drain(..) {
                let Summary { value, total, is_mixed } =
                    criterion.enter(node, &self.members[stretch.clone()], weights);
                nodes[node] = Node::Leaf(value);
                if splits_left > 0 && is_mixed && stretch.len() >= 2 * limits.leaf_size {
                    let mut cut = Cut { node, stretch, feature: 0, threshold: 0.0, gain: 0.0 };
                    self.search(criterion, &mut cut, total, limits, rng.as_deref_mut());
                    cuts.extend((cut.gain > 0.0).then_some(cut));
                }
            }
            if cuts.len() > splits_left {
                cuts.sort_by(|a, b| b.gain.total_cmp(&a.gain));
                cuts.truncate(splits_left);
            }
            splits_left -= cuts.len();
            for Cut { node, stretch, feature, threshold, gain } in cuts {
                let (left, column) = (nodes.len(), self.training.column(feature));
                nodes[node] = Node::Split { feature, threshold, left, gain: gain / (2.0 * whole) };
                nodes.extend([Node::Leaf(0.0); 2]);
                let members = &mut self.members[stretch.clone()];
                let middle = stretch.start
                    + itertools::partition(members, |&i| column[i as usize] <= threshold);
                layer.extend([(left, stretch.start..middle), (left + 1, middle..stretch.end)]);
            }
        }
        Tree(nodes)
    }

    /// Draws features until enough are tried and one of them splits the node.
    fn search(
        &mut self,
        criterion: &mut impl Criterion,
        cut: &mut Cut,
        total: f64,
        limits: Limits,
        mut rng: Option<&mut ChaCha8Rng>,
    ) {
        for drawn in 0..self.deck.len() {
            if let Some(rng) = &mut rng {
                if drawn >= limits.features && cut.gain > 0.0 {
                    break;
                }
                let card = rng.random_range(drawn as u32..self.deck.len() as u32);
                self.deck.swap(drawn, card as usize);
            }
            // Every feature that parts two subjects gains as much as the first.
            if cut.stretch.len() > 2 || cut.gain == 0.0 {
                self.scan(criterion, cut, self.deck[drawn] as usize, total, limits.leaf_size);
            }
        }
    }

    /// Replaces `cut` if this feature has a better one.
    fn scan(
        &mut self,
        criterion: &mut impl Criterion,
        cut: &mut Cut,
        feature: usize,
        total: f64,
        leaf_size: usize,
    ) {
        let train = self.training.nrows();
        if self.sorted[feature].is_empty() {
            self.sort(feature);
        }
        let (order, ranks) = self.sorted[feature].split_at(train);
        let members = &self.members[cut.stretch.clone()];
        let in_order = if members.len() == train {
            order
        } else if members.len() <= COUNTED {
            let mut own = [i32::MAX; COUNTED];
            own.iter_mut().zip(members).for_each(|(out, &one)| *out = ranks[one as usize] as i32);
            for (&rank, &member) in own.iter().zip(members) {
                let place: u32 = own.iter().map(|&other| u32::from(other < rank)).sum();
                self.in_order[place as usize] = member;
            }
            &self.in_order[..members.len()]
        } else if 3 * members.len() < self.marks.len() {
            // So few are sorted sooner than the bit set of a large training set is read.
            let few = &mut self.in_order[..members.len()];
            few.iter_mut().zip(members).for_each(|(out, &member)| *out = ranks[member as usize]);
            few.sort_unstable();
            few.iter_mut().for_each(|entry| *entry = order[*entry as usize]);
            few
        } else {
            for &member in members {
                let rank = ranks[member as usize] as usize;
                self.marks[rank / 64] |= 1 << (rank % 64);
            }
            let mut count = 0;
            for (word, order) in self.marks.iter_mut().zip(order.chunks(64)) {
                let mut marks = std::mem::take(word);
                while marks != 0 {
                    self.in_order[count] = order[marks.trailing_zeros() as usize];
                    (count, marks) = (count + 1, marks & (marks - 1));
                }
            }
            &self.in_order[..count]
        };

        // The gain is excess² · total ÷ (left · right), compared here without dividing.
        let mut bar = cut.gain.max(ROUNDING * total) * (1.0 + ROUNDING) / total;
        let mut move_left = criterion.split();
        for (place, &subject) in in_order[..in_order.len() - leaf_size].iter().enumerate() {
            let (left, square) = move_left(subject as usize);
            let spread = left * (total - left);
            if square > bar * spread && place + 1 >= leaf_size {
                let [below, above] =
                    [subject, in_order[place + 1]].map(|i| self.training[[i as usize, feature]]);
                if below < above && total - left > ROUNDING * total {
                    let middle = below.midpoint(above);
                    cut.threshold = if middle < above { middle } else { below };
                    (cut.feature, cut.gain) = (feature, square * total / spread);
                    bar = cut.gain * (1.0 + ROUNDING) / total;
                }
            }
        }
    }

    fn sort(&mut self, feature: usize) {
        let train = self.training.nrows();
        let mut values: Vec<(f64, u32)> =
            self.training.column(feature).iter().copied().zip(0..).collect();
        values.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        let mut sorted = vec![0; 2 * train];
        for (rank, &(_, subject)) in values.iter().enumerate() {
            sorted[rank] = subject;
            sorted[train + subject as usize] = rank as u32;
        }
        self.sorted[feature] = sorted.into();
    }
}
