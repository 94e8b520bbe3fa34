//! This module implements regression on blocks, such as sites, and on smooth functions of
//! confounds.
//!
//! Every block has its own intercept. All blocks share a natural cubic spline of each numeric
//! confound, an indicator of each category and, in a large enough sample, the products of two
//! confounds. A block that is large enough also gets its own slopes, and then its own curves: a
//! model trained at one site follows a confound in the direction that tells the classes apart there.
//!
//! The shared terms are fitted to what the blocks' own terms leave (Frisch and Waugh 1933), so the
//! cost grows with the people and not with the number of blocks.

use std::ops::Range;

use itertools::Itertools;
use ndarray::{Array1, s};

use super::coding;
use super::orthonormal::{Orthonormal, ROUNDING, length};
use crate::subjects::Covariate;

/// A block needs so many people for each term before it gets its own slopes, and its own curves.
const PEOPLE_PER_OWN_SLOPE: usize = 4;
const PEOPLE_PER_OWN_CURVED_TERM: usize = 10;
/// The sample needs so many people for each shared term before products of confounds are added.
const PEOPLE_PER_TERM_WITH_PRODUCTS: usize = 15;

/// This is the regression for one set of people.
pub struct Adjustment {
    /// These are the people in order of block. Every vector below is in this order.
    order: Vec<usize>,
    /// These are each block's people, and how many of the first terms are its own.
    blocks: Vec<(Range<usize>, usize)>,
    /// The slopes come first, then the curves, then the products.
    terms: Vec<Array1<f64>>,
    unweighted: Projection,
}

/// These are the terms, made orthonormal under one weight for each person.
#[derive(Default)]
struct Projection {
    own: Vec<(Range<usize>, Orthonormal)>,
    shared: Orthonormal,
}

impl Adjustment {
    /// `blocks` and each of the `confounds` have an entry for every person.
    pub fn new(blocks: &[usize], confounds: &[Covariate]) -> Self {
        let order = (0..blocks.len()).sorted_by_key(|&person| blocks[person]).collect_vec();
        let confounds = confounds.iter().map(|confound| confound.select(&order)).collect_vec();
        let (mut slopes, mut curves) = (Vec::new(), Vec::new());
        for (confound, terms) in confounds.iter().zip(coding::terms(&confounds, order.len())) {
            let mut terms = terms.into_iter();
            match confound {
                Covariate::Numeric(_) => {
                    slopes.extend(terms.next());
                    curves.extend(terms);
                }
                // The intercepts stand for the first category that anyone has.
                Covariate::Categorical(_) => {
                    slopes.extend(terms.filter(|term| term.sum() > 0.0).skip(1))
                }
            }
        }
        let (straight, smooth) = (slopes.len(), slopes.len() + curves.len());
        let pairs = straight * straight.saturating_sub(1) / 2;
        let mut products = Vec::new();
        if order.len() >= PEOPLE_PER_TERM_WITH_PRODUCTS * (smooth + pairs) {
            products
                .extend(slopes.iter().array_combinations().map(|[a, b]: [&Array1<f64>; 2]| a * b));
        }

        let mut end = 0;
        let block = |members: &[usize]| {
            let own = match members.len() {
                size if size >= PEOPLE_PER_OWN_CURVED_TERM * (1 + smooth) => smooth,
                size if size >= PEOPLE_PER_OWN_SLOPE * (1 + straight) => straight,
                _ => 0,
            };
            end += members.len();
            (end - members.len()..end, own)
        };
        let blocks = order.chunk_by(|&a, &b| blocks[a] == blocks[b]).map(block).collect();
        let terms = [slopes, curves, products].concat();
        let mut adjustment = Self { order, blocks, terms, unweighted: Projection::default() };
        adjustment.unweighted = adjustment.projection(&Array1::ones(adjustment.order.len()));
        adjustment
    }

    pub fn has_confounds(&self) -> bool {
        !self.terms.is_empty()
    }

    /// Returns the number of people less the number of independent terms.
    pub fn residual_df(&self) -> usize {
        let Projection { own, shared } = &self.unweighted;
        let own: usize = own.iter().map(|(_, basis)| basis.vectors().len()).sum();
        self.order.len().saturating_sub(own + shared.vectors().len())
    }

    /// Returns what least squares leaves of `values`. Values that the terms explain entirely leave
    /// zeros.
    pub fn residuals(&self, values: &[f64]) -> Vec<f64> {
        let values = self.by_block(values);
        let mut residuals = self.unweighted.residuals(values.clone());
        if length(&residuals) <= ROUNDING * length(&values) {
            residuals.fill(0.0);
        }
        self.by_person(residuals)
    }

    /// Returns each person's weight in their own fitted value.
    pub fn leverages(&self) -> Vec<f64> {
        let Projection { own, shared } = &self.unweighted;
        let own =
            own.iter().flat_map(|(rows, basis)| (0..rows.len()).map(|row| basis.leverage(row)));
        self.by_person(own.enumerate().map(|(row, own)| own + shared.leverage(row)))
    }

    /// Returns each person's probability of being a case, by logistic regression on the terms.
    /// Where the terms separate the classes, the probabilities come close to the labels.
    pub fn propensities(&self, labels: &[bool]) -> Vec<f64> {
        const MOST_STEPS: usize = 30;
        const MOST_HALVINGS: i32 = 10;
        const SMALLEST_VARIANCE: f64 = 1e-8;
        let labels = self.by_block(&labels.iter().map(|&case| f64::from(case)).collect_vec());
        let probability = |log_odds: f64| 1.0 / (1.0 + (-log_odds).exp());
        let loss = |log_odds: &Array1<f64>| -> f64 {
            let of = |(x, label): (&f64, &f64)| x.max(0.0) + (-x.abs()).exp().ln_1p() - label * x;
            log_odds.iter().zip(&labels).map(of).sum()
        };
        let mut log_odds = Array1::zeros(labels.len());
        for _ in 0..MOST_STEPS {
            let fitted = log_odds.mapv(probability);
            let spread = fitted.mapv(|p| (p * (1.0 - p)).max(SMALLEST_VARIANCE).sqrt());
            let errors = (&labels - &fitted) / &spread;
            let step = (&errors - &self.projection(&spread).residuals(errors.clone())) / &spread;
            let enough = loss(&log_odds) - 1e-9 * labels.len() as f64;
            let mut tries = (0..MOST_HALVINGS).map(|n| &log_odds + &(&step * 0.5f64.powi(n)));
            match tries.find(|tried| loss(tried) < enough) {
                Some(better) => log_odds = better,
                None => break,
            }
        }
        self.by_person(log_odds.mapv(probability))
    }

    /// `scales` are the square roots of the people's weights.
    fn projection(&self, scales: &Array1<f64>) -> Projection {
        let own = |(rows, count): &(Range<usize>, usize)| {
            let (mut basis, scales) = (Orthonormal::default(), scales.slice(s![rows.clone()]));
            basis.add(scales.to_owned());
            for term in &self.terms[..*count] {
                basis.add(&term.slice(s![rows.clone()]) * &scales);
            }
            (rows.clone(), basis)
        };
        let mut projection =
            Projection { own: self.blocks.iter().map(own).collect(), ..Projection::default() };
        for term in &self.terms {
            let term = term * scales;
            let original = length(&term);
            let remainder = projection.residuals(term);
            projection.shared.add_remainder(remainder, original);
        }
        projection
    }

    fn by_block(&self, values: &[f64]) -> Array1<f64> {
        self.order.iter().map(|&person| values[person]).collect()
    }

    fn by_person(&self, values: impl IntoIterator<Item = f64>) -> Vec<f64> {
        let mut placed = vec![0.0; self.order.len()];
        self.order.iter().zip(values).for_each(|(&person, value)| placed[person] = value);
        placed
    }
}

impl Projection {
    fn residuals(&self, mut values: Array1<f64>) -> Array1<f64> {
        for (rows, basis) in &self.own {
            basis.remove_from(values.slice_mut(s![rows.clone()]));
        }
        self.shared.remove_from(values.view_mut());
        values
    }
}
