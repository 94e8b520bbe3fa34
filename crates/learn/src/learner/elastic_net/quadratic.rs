//! This module minimises a quadratic function plus the elastic net's penalty.
//!
//! Coordinate descent (Friedman, Hastie and Tibshirani 2010) soon finds which weights are 0 and
//! the signs of the others, but crawls when features are correlated. With those signs fixed the
//! problem is a linear system. So sweeps alternate with conjugate gradients on that system.

use ndarray::{Array2, ArrayView2};
use pulp::Simd;

use super::design::Columns;
use crate::linalg;
use crate::simd::{Aligned, add_scaled, dot, padded, with_simd};

const MOST_CYCLES: usize = 2000;

/// A weight with its own penalty, `l1 |w| + ½ l2 w²`.
#[derive(Clone, Copy, Default)]
pub(super) struct Weight {
    pub value: f64,
    pub l1: f64,
    pub l2: f64,
}

impl Weight {
    #[inline(always)]
    pub fn penalty(&self, value: f64) -> f64 {
        self.l1 * value.abs() + 0.5 * self.l2 * value * value
    }

    /// Returns the objective's negated slope, given that of the loss, if the weight is not 0.
    #[inline(always)]
    fn net_pull(&self, pull: f64) -> f64 {
        pull - self.l2 * self.value - self.l1.copysign(self.value)
    }

    /// Returns how steeply the objective falls along this weight, given the loss's negated slope.
    #[inline(always)]
    pub fn violation(&self, pull: f64) -> f64 {
        if self.value == 0.0 { pull.abs() - self.l1 } else { self.net_pull(pull).abs() }
    }
}

/// The loss's curvature `ZZᵀ` along some features, where a row of `Z` holds a feature's centred
/// values, each times the root of its subject's curvature.
pub(super) struct Hessian {
    /// Each feature's mean, weighted by the curvatures.
    pub centres: Vec<f64>,
    diagonal: Vec<f64>,
    /// The padded rows of `ZZᵀ` if `has_products`, and otherwise those of `Z`.
    entries: Aligned<f64>,
    stride: usize,
    has_products: bool,
}

impl Hessian {
    /// Tells whether multiplying the Hessian out costs less than it saves.
    pub fn takes_products(features: usize, train: usize) -> bool {
        2 * features <= train && features <= 600
    }

    pub fn new(columns: &Columns, curvatures: &[f64], train: usize) -> Self {
        let (count, stride) = (columns.features.len(), padded(train));
        let total: f64 = curvatures.iter().sum();
        let roots = Aligned::from_fn(train, |subject| curvatures[subject].sqrt());
        let mut entries = Aligned::zeros(count * stride);
        let (mut centres, mut diagonal) = (Vec::with_capacity(count), Vec::with_capacity(count));
        with_simd!(|simd| for (out, row) in entries.chunks_exact_mut(stride).zip(columns.rows()) {
            let centre = dot(simd, row, curvatures) / total;
            for (out, value, root) in itertools::izip!(&mut *out, row.iter(), roots.iter()) {
                *out = (value - centre) * root;
            }
            centres.push(centre);
            diagonal.push(dot(simd, out, out).max(f64::MIN_POSITIVE));
        });
        if count == 0 || !Self::takes_products(count, train) {
            return Self { centres, diagonal, entries, stride, has_products: false };
        }
        let rows = ArrayView2::from_shape((count, stride), &entries).expect("whole rows");
        let products: Array2<f64> = linalg::symmetric_product(rows, rows.t());
        let (stride, mut entries) = (padded(count), Aligned::zeros(count * padded(count)));
        for (out, row) in entries.chunks_exact_mut(stride).zip(products.rows()) {
            out[..count].copy_from_slice(crate::tile::entries(row));
        }
        Self { centres, diagonal, entries, stride, has_products: true }
    }

    #[inline(always)]
    fn row(&self, place: usize) -> &[f64] {
        &self.entries[place * self.stride..][..self.stride]
    }

    /// Returns one entry of the Hessian times a vector, from that vector's sum of the rows.
    #[inline(always)]
    fn entry<S: Simd>(&self, simd: S, place: usize, sum: &[f64]) -> f64 {
        if self.has_products { sum[place] } else { dot(simd, self.row(place), sum) }
    }
}

#[derive(Clone)]
pub(super) struct Quadratic<'a> {
    hessian: &'a Hessian,
    pub weights: Vec<Weight>,
    /// The loss's negated slopes at the starting weights.
    pulls: Vec<f64>,
    /// The Hessian's rows, each times the change in its weight since the start.
    sum: Aligned<f64>,
}

impl<'a> Quadratic<'a> {
    pub fn new(hessian: &'a Hessian, weights: Vec<Weight>, pulls: Vec<f64>) -> Self {
        Self { hessian, weights, pulls, sum: Aligned::zeros(hessian.stride) }
    }

    /// Returns whether the largest violation of the optimality conditions fell below `tolerance`.
    pub fn minimise(&mut self, tolerance: f64) -> bool {
        with_simd!(|simd| {
            for _ in 0..MOST_CYCLES {
                self.sweep(simd);
                let violation = self.sweep(simd);
                if violation <= tolerance {
                    return true;
                }
                self.descend(simd, (0.03 * violation).max(0.3 * tolerance));
            }
            false
        })
    }

    #[inline(always)]
    fn pull<S: Simd>(&self, simd: S, place: usize) -> f64 {
        self.pulls[place] - self.hessian.entry(simd, place, &self.sum)
    }

    #[inline(always)]
    fn set<S: Simd>(&mut self, simd: S, place: usize, value: f64) {
        let change = value - std::mem::replace(&mut self.weights[place].value, value);
        if change != 0.0 {
            add_scaled(simd, &mut self.sum, change, self.hessian.row(place));
        }
    }

    /// Minimises along each weight in turn, and returns the largest violation that it met.
    #[inline(always)]
    fn sweep<S: Simd>(&mut self, simd: S) -> f64 {
        let mut worst = 0.0_f64;
        for place in 0..self.weights.len() {
            let (weight, pull) = (self.weights[place], self.pull(simd, place));
            let curvature = self.hessian.diagonal[place];
            let free = pull + curvature * weight.value;
            let shrunk = (free.abs() - weight.l1).max(0.0).copysign(free);
            worst = worst.max(weight.violation(pull));
            self.set(simd, place, shrunk / (curvature + weight.l2));
        }
        worst
    }

    /// Moves the weights that are not 0 towards their minimum, and drops those that change sign.
    ///
    /// Dropping many at once is usually right. If it raises the objective, they are dropped one at
    /// a time as they reach 0, which cannot.
    #[inline(always)]
    fn descend<S: Simd>(&mut self, simd: S, tolerance: f64) {
        let start = self.clone();
        for is_cautious in [false, true] {
            let mut drops = 0;
            while drops < 8 && self.conjugate_gradients(simd, tolerance, is_cautious) {
                drops += 1;
            }
            if is_cautious || drops == 0 || self.rise_since(simd, &start) <= 0.0 {
                return;
            }
            self.clone_from(&start);
        }
    }

    /// Returns by how much the objective is higher than at `start`.
    #[inline(always)]
    fn rise_since<S: Simd>(&self, simd: S, start: &Self) -> f64 {
        let mut rise = 0.0;
        for (place, (now, then)) in self.weights.iter().zip(&start.weights).enumerate() {
            let pull = self.pull(simd, place).midpoint(start.pull(simd, place));
            rise +=
                now.penalty(now.value) - now.penalty(then.value) - pull * (now.value - then.value);
        }
        rise
    }

    /// Solves for the weights that are not 0 as if their signs stayed, with the Hessian's diagonal
    /// as the preconditioner. Returns whether it then set any to 0 for changing its sign.
    #[inline(always)]
    fn conjugate_gradients<S: Simd>(&mut self, simd: S, tolerance: f64, is_cautious: bool) -> bool {
        let hessian = self.hessian;
        let mut unknowns = Vec::with_capacity(self.weights.len());
        for (place, weight) in self.weights.iter().enumerate().filter(|(_, own)| own.value != 0.0) {
            unknowns.push(Unknown {
                place,
                value: weight.value,
                sign: weight.value.signum(),
                l2: weight.l2,
                inverse: (hessian.diagonal[place] + weight.l2).recip(),
                residual: weight.net_pull(self.pull(simd, place)),
                direction: 0.0,
                product: 0.0,
            });
        }
        let (mut sum, mut last_size) = (Aligned::zeros(hessian.stride), f64::INFINITY);
        let longest_step = 2.0 * unknowns.iter().map(|own| own.value.abs()).fold(0.0, f64::max);
        let (mut steps, mut most_steps) = (0, 2 * unknowns.len() + 10);
        while steps < most_steps && unknowns.iter().any(|own| own.residual.abs() > tolerance) {
            let size: f64 = unknowns.iter().map(|own| own.residual.powi(2) * own.inverse).sum();
            let memory = size / std::mem::replace(&mut last_size, size);
            sum.fill(0.0);
            for own in &mut unknowns {
                own.direction = own.residual * own.inverse + memory * own.direction;
                add_scaled(simd, &mut sum, own.direction, hessian.row(own.place));
            }
            let mut curvature = 0.0;
            // Going backwards meets the rows that are still in the cache first.
            for own in unknowns.iter_mut().rev() {
                own.product = hessian.entry(simd, own.place, &sum) + own.l2 * own.direction;
                curvature += own.direction * own.product;
            }
            let mut length = size / curvature.max(1e-12 * size);
            // With more weights than subjects, a lasso has directions without curvature. A whole
            // step along one would leave nothing but rounding.
            let is_wild = unknowns.iter().any(|own| (length * own.direction).abs() > longest_step);
            let crosses = |own: &&Unknown| own.sign * (own.value + length * own.direction) <= 0.0;
            if is_cautious || is_wild {
                let reach = |own: &Unknown| match own.sign * own.value > 0.0 {
                    true => -own.value / own.direction,
                    false => 0.0,
                };
                if let Some(first) = unknowns.iter().filter(crosses).map(reach).reduce(f64::min) {
                    (length, most_steps) = (first * (1.0 + 1e-12), 0);
                }
            } else if unknowns.iter().any(|own| crosses(&own)) {
                // The signs are wrong, and a few more steps only show better which to drop.
                most_steps = most_steps.min(2 * steps + 4);
            }
            for own in &mut unknowns {
                own.value += length * own.direction;
                own.residual -= length * own.product;
            }
            steps += 1;
        }
        let mut has_dropped = false;
        for own in unknowns {
            let keeps_sign = own.sign * own.value > 0.0;
            self.set(simd, own.place, if keeps_sign { own.value } else { 0.0 });
            has_dropped |= !keeps_sign;
        }
        has_dropped
    }
}

/// One weight's entries in the vectors of conjugate gradients.
struct Unknown {
    place: usize,
    value: f64,
    sign: f64,
    l2: f64,
    /// The reciprocal of its curvature.
    inverse: f64,
    residual: f64,
    direction: f64,
    /// Its entry of the system's matrix times the direction.
    product: f64,
}
