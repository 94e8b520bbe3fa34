//! This module measures how much a split lowers the impurity of a node.
//!
//! The impurity is the weighted variance of the responses. For classes, the responses are their
//! indicators, and the summed variance of those is Gini's impurity.

pub struct Summary {
    /// The node's value, if it stays a leaf.
    pub value: f64,
    /// The sum of its subjects' weights.
    pub total: f64,
    /// Whether their responses differ.
    pub is_mixed: bool,
}

pub trait Criterion {
    /// Prepares for the splits of the node with these members.
    fn enter(&mut self, node: usize, members: &[u32], weights: &[f64]) -> Summary;

    /// Starts a split with nobody on its left. The function that it returns moves a subject there.
    /// That gives the left side's weight, and the square of its excess: the weighted sum of its
    /// responses' distances from the node's mean.
    fn split(&mut self) -> impl FnMut(usize) -> (f64, f64);
}

/// The criterion for one response of about unit size: a standardised number, or labels of ±1.
pub struct Variance {
    responses: Vec<f64>,
    /// Each subject's weight, and its weight times its response's distance from its node's mean.
    terms: Vec<[f64; 2]>,
}

impl Variance {
    pub fn of(responses: Vec<f64>) -> Self {
        Self { terms: vec![[0.0; 2]; responses.len()], responses }
    }

    pub fn of_two_classes(labels: &[bool]) -> Self {
        Self::of(labels.iter().map(|&case| crate::learner::setting::sign(case)).collect())
    }
}

impl Criterion for Variance {
    fn enter(&mut self, _: usize, members: &[u32], weights: &[f64]) -> Summary {
        let Self { responses, terms } = self;
        let (mut sum, mut total, mut is_mixed) = (0.0, 0.0, false);
        for i in members.iter().map(|&i| i as usize) {
            sum += weights[i] * responses[i];
            total += weights[i];
            is_mixed |= responses[i] != responses[members[0] as usize];
        }
        let mean = sum / total;
        for i in members.iter().map(|&i| i as usize) {
            terms[i] = [weights[i], weights[i] * (responses[i] - mean)];
        }
        Summary { value: mean, total, is_mixed }
    }

    #[inline(always)]
    fn split(&mut self) -> impl FnMut(usize) -> (f64, f64) {
        let (terms, mut left, mut excess) = (&self.terms[..], 0.0, 0.0);
        move |subject| {
            let [weight, term] = terms[subject];
            (left, excess) = (left + weight, excess + term);
            (left, excess * excess)
        }
    }
}

/// The criterion for several classes. A leaf's value for a class is `2p − 1`, where `p` is that
/// class's share of its weight.
pub struct Gini<'a> {
    labels: &'a [usize],
    /// The class whose value goes into the tree's leaves.
    kept: usize,
    /// The values of every class, for each node of the last tree in turn.
    values: Vec<f64>,
    /// Each subject's weight, and its weight times its class's share of its node.
    terms: Vec<[f64; 2]>,
    /// The sum of the node's squared shares.
    purity: f64,
    /// The weight of each class on the left side.
    left: Vec<f64>,
}

impl<'a> Gini<'a> {
    pub fn of(labels: &'a [usize], classes: usize, kept: usize) -> Self {
        let (terms, left) = (vec![[0.0; 2]; labels.len()], vec![0.0; classes]);
        Self { labels, kept, values: Vec::new(), terms, purity: 0.0, left }
    }

    /// Returns every class's value in a node of the tree that was grown last.
    pub fn values(&self, node: usize) -> &[f64] {
        &self.values[node * self.left.len()..][..self.left.len()]
    }
}

impl Criterion for Gini<'_> {
    fn enter(&mut self, node: usize, members: &[u32], weights: &[f64]) -> Summary {
        let classes = self.left.len();
        self.values.resize(self.values.len().max((node + 1) * classes), 0.0);
        let shares = &mut self.values[node * classes..][..classes];
        shares.fill(0.0);
        let members = members.iter().map(|&i| i as usize);
        members.clone().for_each(|i| shares[self.labels[i]] += weights[i]);
        let total: f64 = shares.iter().sum();
        shares.iter_mut().for_each(|share| *share /= total);
        members.for_each(|i| self.terms[i] = [weights[i], weights[i] * shares[self.labels[i]]]);
        self.purity = shares.iter().map(|share| share * share).sum();
        let is_mixed = shares.iter().filter(|&&share| share > 0.0).count() > 1;
        shares.iter_mut().for_each(|share| *share = 2.0 * *share - 1.0);
        Summary { value: shares[self.kept], total, is_mixed }
    }

    /// With the weight `Lₖ` and the share `pₖ` of class k, the squared excess is `Σ (Lₖ − pₖ ΣL)²`.
    /// Expanding it makes a subject's cost independent of the number of classes.
    #[inline(always)]
    fn split(&mut self) -> impl FnMut(usize) -> (f64, f64) {
        self.left.fill(0.0);
        let (terms, labels, purity) = (&self.terms[..], self.labels, self.purity);
        let (by_class, mut left, mut squares, mut products) = (&mut self.left[..], 0.0, 0.0, 0.0);
        move |subject| {
            let ([weight, product], own) = (terms[subject], &mut by_class[labels[subject]]);
            squares += weight * (2.0 * *own + weight);
            (*own, left, products) = (*own + weight, left + weight, products + product);
            // Two classes of ±1 have twice this sum, and the grower's gains assume their scale.
            (left, 2.0 * (squares + left * (left * purity - 2.0 * products)))
        }
    }
}
