//! The Newton system of the free coefficients is kept factorised as they come and go.

use pulp::Simd;

use crate::learner::kernel::KernelRows;
use crate::simd::{Aligned, add_scaled, dot};

/// This holds `R`, where `RᵀR = K + 11ᵀ` over the members. Adding `11ᵀ` changes nothing along
/// directions that keep `Σβ = 0`, and makes the matrix definite whenever the problem on this face
/// has one solution.
pub struct Face {
    pub members: Vec<usize>,
    stride: usize,
    /// This is `R` by rows, with zeros outside its triangle.
    factor: Aligned<f64>,
    /// These are the reciprocals of its diagonal.
    reciprocals: Vec<f64>,
    /// This is `R⁻ᵀ1`.
    ones: Aligned<f64>,
    /// This is `R⁻ᵀ(y - Kβ - b)`.
    pull: Aligned<f64>,
    /// This is the Newton step, after [`Self::aim`].
    pub direction: Aligned<f64>,
    unsolved: Aligned<f64>,
    solved: Aligned<f64>,
}

/// A squared pivot below this share of its diagonal entry marks a subject as a combination of
/// the members.
const INDEPENDENT: f64 = 1e-7;

impl Face {
    pub fn new(train: usize) -> Self {
        let zeros = Aligned::zeros(train);
        Self {
            members: Vec::with_capacity(train),
            stride: 0,
            factor: Aligned::zeros(0),
            reciprocals: vec![0.0; train],
            ones: zeros.clone(),
            pull: zeros.clone(),
            direction: zeros.clone(),
            unsolved: zeros.clone(),
            solved: zeros,
        }
    }

    pub fn clear(&mut self) {
        self.factor[..self.members.len() * self.stride].fill(0.0);
        self.ones.fill(0.0);
        self.pull.fill(0.0);
        self.members.clear();
    }

    /// Returns the members' count, in whole vectors.
    #[inline(always)]
    fn width(&self) -> usize {
        self.members.len().next_multiple_of(8)
    }

    /// Solves `Rᵀx = b` into `solved`, with `b` given for each member.
    #[inline(always)]
    fn substitute<S: Simd>(&mut self, simd: S, entry: impl Fn(usize) -> f64) {
        let width = self.width();
        let (unsolved, solved) = (&mut self.unsolved[..width], &mut self.solved[..width]);
        for (slot, &member) in unsolved.iter_mut().zip(&self.members) {
            *slot = entry(member);
        }
        solved[self.members.len()..].fill(0.0);
        for k in 0..self.members.len() {
            solved[k] = unsolved[k] * self.reciprocals[k];
            let row = &self.factor[k * self.stride..][k & !7..width];
            add_scaled(simd, &mut unsolved[k & !7..], -solved[k], row);
        }
    }

    /// Takes the members' residuals afresh, less the intercept.
    #[inline(always)]
    pub fn load<S: Simd>(&mut self, simd: S, residuals: &[f64], intercept: f64) {
        self.substitute(simd, |member| residuals[member] - intercept);
        let width = self.width();
        self.pull[..width].copy_from_slice(&self.solved[..width]);
    }

    /// Adds a subject with this residual less the intercept, and returns whether it is independent
    /// of the members. If not, it is added only `regardless`: its pivot is then tiny, so the next
    /// step follows the direction without curvature until a bound removes someone.
    #[inline(always)]
    pub fn add<S: Simd>(
        &mut self,
        simd: S,
        kernel: &KernelRows,
        subject: usize,
        residual: f64,
        regardless: bool,
    ) -> bool {
        let row = kernel.row(subject);
        self.substitute(simd, |member| row[member] + 1.0);
        let (last, width) = (self.members.len(), self.width());
        let own = row[subject] + 1.0;
        let square = own - dot(simd, &self.solved[..width], &self.solved[..width]);
        let independent = square > INDEPENDENT * own;
        if independent || regardless {
            if last == self.stride {
                self.grow();
            }
            let (column, pivot) = (&self.solved[..width], square.max(f64::EPSILON * own).sqrt());
            for (row, &entry) in self.factor.chunks_exact_mut(self.stride).zip(&column[..last]) {
                row[last] = entry;
            }
            self.factor[last * self.stride + last] = pivot;
            self.reciprocals[last] = 1.0 / pivot;
            self.ones[last] = (1.0 - dot(simd, column, &self.ones[..width])) / pivot;
            self.pull[last] = (residual - dot(simd, column, &self.pull[..width])) / pivot;
            self.members.push(subject);
        }
        independent
    }

    fn grow(&mut self) {
        // An odd number of cache lines, so that a column does not fall into one cache set.
        let stride = (self.stride * 3 / 2).next_multiple_of(16) + 24;
        let mut factor = Aligned::zeros(stride * stride);
        for k in 0..self.members.len() {
            factor[k * stride..][..self.stride]
                .copy_from_slice(&self.factor[k * self.stride..][..self.stride]);
        }
        (self.factor, self.stride) = (factor, stride);
    }

    /// Removes the `gone`th member, and restores the triangle by Givens rotations.
    #[inline(always)]
    pub fn remove<S: Simd>(&mut self, simd: S, gone: usize) {
        let (stride, width) = (self.stride, self.width());
        self.members.remove(gone);
        let last = self.members.len();
        for (k, row) in self.factor.chunks_exact_mut(stride).enumerate().take(last + 1) {
            let from = k.max(gone + 1);
            row.copy_within(from..=last, from - 1);
            row[last] = 0.0;
        }
        for k in gone..last {
            let (above, below) = self.factor[k * stride..].split_at_mut(stride);
            let reciprocal = 1.0 / (above[k] * above[k] + below[k] * below[k]).sqrt();
            let (cos, sin) = (above[k] * reciprocal, below[k] * reciprocal);
            let (cosines, sines) = (simd.splat_f64s(cos), simd.splat_f64s(sin));
            let firsts = S::as_mut_simd_f64s(&mut above[k & !7..width]).0;
            for (a, b) in firsts.iter_mut().zip(S::as_mut_simd_f64s(&mut below[k & !7..width]).0) {
                (*a, *b) = (
                    simd.mul_add_e_f64s(cosines, *a, simd.mul_f64s(sines, *b)),
                    simd.negate_mul_add_e_f64s(sines, *a, simd.mul_f64s(cosines, *b)),
                );
            }
            below[k] = 0.0;
            self.reciprocals[k] = reciprocal;
            for vector in [&mut *self.ones, &mut *self.pull] {
                let (a, b) = (vector[k], vector[k + 1]);
                (vector[k], vector[k + 1]) = (cos * a + sin * b, cos * b - sin * a);
            }
        }
        self.factor[last * stride..][..width].fill(0.0);
        (self.ones[last], self.pull[last]) = (0.0, 0.0);
    }

    /// Finds the step to the minimum on this face.
    #[inline(always)]
    pub fn aim<S: Simd>(&mut self, simd: S) {
        let width = self.width();
        let (ones, pull) = (&self.ones[..width], &mut self.pull[..width]);
        // Twice, since beside a tiny pivot the first projection cancels most digits.
        let length = dot(simd, ones, ones);
        for _ in 0..2 {
            let intercept = dot(simd, ones, pull) / length;
            add_scaled(simd, pull, -intercept, ones);
        }
        let direction = &mut self.direction[..width];
        direction.fill(0.0);
        for k in (0..self.members.len()).rev() {
            let row = &self.factor[k * self.stride..][k & !7..width];
            direction[k] = (pull[k] - dot(simd, row, &direction[k & !7..])) * self.reciprocals[k];
        }
    }

    /// Records that this share of the step was taken.
    #[inline(always)]
    pub fn advance(&mut self, share: f64) {
        let width = self.width();
        self.pull[..width].iter_mut().for_each(|pull| *pull *= 1.0 - share);
    }
}
