//! Solves one labelling for rising values of C, each from the last, by the cheapest sure method.

use pulp::Simd;

use super::active_set::ActiveSet;
use super::coefficients::Coefficients;
use super::gradient::{Solution, Triangle};
use super::smo::Smo;
use crate::learner::Job;
use crate::learner::kernel::Centred;
use crate::simd::{Aligned, dot, with_simd};

/// This is SMO's largest gap, for C ≥ 1. Below that the decision values shrink with C, and so does
/// this.
const TOLERANCE: f64 = 1e-3;
/// The gap must be so many times smaller on a problem that is not well conditioned.
const TIGHTENING: f64 = 20.0;
/// Projected gradients need at least so many subjects to be quicker than SMO, and at least this C
/// to reach the tolerance in single precision.
const FEWEST_FOR_GRADIENTS: usize = 300;
const LEAST_C_FOR_GRADIENTS: f64 = 0.05;

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    /// The coefficients are the difference of the class means.
    Start,
    /// SMO or projected gradients have found the solution, in single precision.
    Single,
    ActiveSet,
    /// The last solution holds for every larger C.
    HardMargin,
}

/// This is the working memory for all labellings of one kernel. C is in the units of the scaled
/// kernel.
pub(super) struct Path<'a> {
    kernel: &'a Centred<'a>,
    coefficients: Coefficients,
    /// These are `Kβ`, as of the last [`Self::multiply`].
    outputs: Aligned<f32>,
    /// This is there if projected gradients suit the kernel. SMO is then set up only if they fail.
    triangle: Option<Triangle>,
    /// This says whether they have failed for this labelling.
    has_stalled: bool,
    smo: Option<Smo>,
    active_set: Option<ActiveSet>,
    stage: Stage,
    /// This is the error in a residual, for each unit of `‖β‖` and of machine precision.
    rounding: f64,
    start: Start,
    tolerance: f64,
    pub intercept: f64,
    pub converged: bool,
}

/// This is what is known of the starting coefficients, at C = 1.
#[derive(Default)]
struct Start {
    /// These are the highest `Kβ` of a case and the lowest of a control, if all are at their
    /// bounds.
    extremes: Option<(f64, f64)>,
    /// They are scaled to this C at present.
    c: f64,
}

impl<'a> Path<'a> {
    pub fn new(kernel: &'a Centred) -> Self {
        Self {
            kernel,
            coefficients: Coefficients::new(kernel.train),
            outputs: Aligned::zeros(kernel.train),
            triangle: None,
            has_stalled: false,
            smo: None,
            active_set: None,
            stage: Stage::Start,
            rounding: kernel.radius(),
            start: Start::default(),
            tolerance: TOLERANCE,
            intercept: 0.0,
            converged: true,
        }
    }

    /// Returns a solver for the linear kernel of so many features.
    pub fn linear(kernel: &'a Centred, width: usize) -> Self {
        let suits = kernel.train >= FEWEST_FOR_GRADIENTS && width > 2 * kernel.train;
        let triangle = if suits { Some(with_simd!(|_simd| Triangle::new(kernel))) } else { None };
        Self { triangle, ..Self::new(kernel) }
    }

    #[inline(always)]
    fn multiply<S: Simd>(&mut self, simd: S) {
        let Self { kernel, coefficients, outputs, .. } = self;
        if let Some(triangle) = &self.triangle {
            let values = Aligned::from_fn(kernel.train, |i| coefficients.values[i] as f32);
            return triangle.multiply(simd, &values, outputs);
        }
        self.smo.get_or_insert_with(|| Smo::new(kernel)).multiply(simd, coefficients, outputs);
    }

    /// Returns `yᵢαᵢ`, padded with zeros.
    pub fn coefficients(&self) -> &[f64] {
        &self.coefficients.values
    }

    /// Begins a labelling of both classes, with these weights for a control and a case. A subject
    /// whose label is `None` takes no part.
    pub fn restart<L: Copy + Into<Option<bool>>>(&mut self, labels: &[L], weights: [f64; 2]) {
        with_simd!(|simd| {
            self.intercept = self.coefficients.start(labels, weights);
            self.multiply(simd);
        });
        let (mut highest, mut lowest) = (f32::MIN, f32::MAX);
        for (&output, &target) in self.outputs.iter().zip(&self.coefficients.targets) {
            highest = highest.max(if target > 0.0 { output } else { f32::MIN });
            lowest = lowest.min(if target < 0.0 { output } else { f32::MAX });
        }
        let extremes = (self.intercept == 0.0).then_some((highest.into(), lowest.into()));
        self.start = Start { extremes, c: 1.0 };
        (self.stage, self.converged, self.has_stalled) = (Stage::Start, self.kernel.finite, false);
    }

    /// Solves for each point's C in turn, and records the values of the `held` subjects.
    pub fn follow(&mut self, rising_c: &[(usize, f64)], held: &[usize], job: &mut Job) {
        let mut values = vec![0.0; held.len()];
        for &(point, c) in rising_c {
            if self.advance(c) {
                let subjects = held.iter().copied();
                self.kernel.score(subjects, self.coefficients(), self.intercept, &mut values);
            }
            job.record(point, self.converged).copy_from_slice(&values);
        }
    }

    /// Solves for `c`, which is no smaller than the last. Returns whether the solution changed.
    pub fn advance(&mut self, c: f64) -> bool {
        // Past these, nothing that double precision can show still changes.
        let c = c.clamp(1e-100, 1e100);
        let growth = c / self.coefficients.c;
        if self.stage == Stage::Start && self.all_at_bounds(c) {
            return true;
        }
        match self.stage {
            Stage::HardMargin => return false,
            Stage::ActiveSet => self.coefficients.rescale(growth, c),
            Stage::Start | Stage::Single => with_simd!(|simd| {
                let factor = self.rescale(simd, c);
                if !self.try_gradients(simd, factor) {
                    self.try_smo(simd, factor);
                }
            }),
        }
        if self.stage == Stage::ActiveSet {
            let solver = self.active_set.as_mut().expect("SMO handed over to it");
            let (kernel, coefficients) = (self.kernel.training(), &mut self.coefficients);
            (self.intercept, self.converged) =
                with_simd!(|simd| solver.solve(simd, kernel, coefficients, self.rounding));
        }
        if self.coefficients.hard_margin() {
            self.stage = Stage::HardMargin;
        }
        true
    }

    /// With classes of equal weight and a small C, nobody reaches the margin.
    fn all_at_bounds(&mut self, c: f64) -> bool {
        let Some((highest, lowest)) = self.start.extremes else { return false };
        let holds = c * (highest - lowest) <= 2.0;
        if holds {
            self.coefficients.rescale(c / self.start.c, c);
            self.start.c = c;
            self.intercept = -c * (highest + lowest) / 2.0;
        }
        holds
    }

    /// Begins at the best multiple of the last solution that the bounds of `c` allow. Returns the
    /// factor that turns [`Self::outputs`] into its `Kβ`.
    #[inline(always)]
    fn rescale<S: Simd>(&mut self, simd: S, c: f64) -> f64 {
        let mut output_scale = self.start.c;
        if self.stage != Stage::Start {
            self.multiply(simd);
            output_scale = 1.0;
        }
        let (coefficients, mut linear, mut quadratic) = (&mut self.coefficients, 0.0, 0.0);
        for (value, target, &output) in
            itertools::izip!(&*coefficients.values, &coefficients.targets, &*self.outputs)
        {
            linear += value * target;
            quadratic += value * f64::from(output) * output_scale;
        }
        let factor = (linear / quadratic.max(0.0)).min(c / coefficients.c);
        coefficients.rescale(factor, c);
        factor * output_scale
    }

    /// Returns whether projected gradients have solved the problem. Once they have taken too many
    /// steps, they are not tried for a larger C.
    #[inline(always)]
    fn try_gradients<S: Simd>(&mut self, simd: S, factor: f64) -> bool {
        let Self { kernel, coefficients, outputs, intercept, .. } = self;
        let Some(triangle) = &self.triangle else { return false };
        if coefficients.c < LEAST_C_FOR_GRADIENTS || self.has_stalled {
            return false;
        }
        let residual = |i: usize| coefficients.residual(i, *intercept, factor, outputs[i]);
        let start = (Aligned::from_fn(kernel.train, residual), *intercept);
        let tolerance = self.tolerance * coefficients.c.min(1.0) / 2.0;
        let found = triangle.descend(simd, coefficients, start, tolerance as f32);
        let is_precise = |found: &Solution| {
            f64::from(f32::EPSILON) * self.rounding * found.length() <= tolerance / 3.0
        };
        let found = found.filter(is_precise);
        self.has_stalled = found.is_none();
        let Some(intercept) = found.and_then(|found| found.adopt(coefficients)) else {
            return false;
        };
        (self.stage, self.intercept) = (Stage::Single, intercept);
        true
    }

    /// Runs SMO for as long as it is the better bet, and otherwise hands over to the active set.
    #[inline(always)]
    fn try_smo<S: Simd>(&mut self, simd: S, factor: f64) {
        let (kernel, coefficients) = (self.kernel, &mut self.coefficients);
        let smo = self.smo.get_or_insert_with(|| Smo::new(kernel));
        smo.begin(coefficients, (factor, &self.outputs), self.intercept);

        let mut tolerance = self.tolerance * coefficients.c.min(1.0);
        let (most_rounding, tight) = (tolerance / 3.0, tolerance / TIGHTENING);
        let mut steps = 0;
        loop {
            let round = 3 * coefficients.members;
            let taken = smo.descend(simd, coefficients, tolerance as f32, round, steps > 0);
            steps += taken.unwrap_or(round);
            let size = dot(simd, &coefficients.values, &coefficients.values).sqrt();
            if f64::from(f32::EPSILON) * self.rounding * size > most_rounding {
                break;
            }
            let free = coefficients.free();
            if taken.is_some() {
                // A small gap means a small error only where the problem is well conditioned, and
                // the sign of that is many free coefficients, each settled in a few steps.
                if tolerance == tight || (3 * free > coefficients.members && steps < 3 * free) {
                    (self.stage, self.intercept) = (Stage::Single, smo.intercept(coefficients));
                    return;
                }
                tolerance = tight;
            } else if steps >= patience(kernel.train, free) {
                break;
            }
        }
        let solver = self.active_set.get_or_insert_with(|| ActiveSet::new(kernel.training()));
        solver.begin(simd, kernel.training(), coefficients);
        self.stage = Stage::ActiveSet;
    }
}

/// Returns the number of SMO steps that cost about as much as the active set would with this many
/// free coefficients.
pub(super) fn patience(train: usize, free: usize) -> usize {
    let cycles_per_step = 100 + train / 3;
    4 * train + free * free * (free + 400) / 4 / cycles_per_step
}

#[cfg(test)]
mod tests {
    use ndarray::Array1;

    use super::*;
    use crate::gram::Gram;
    use crate::learner::tests::{distance, noise};
    use crate::learner::{ClassWeight, Kernel};

    /// Returns the largest violation of the optimality conditions, from the coefficients alone.
    fn gap(solver: &Path) -> f64 {
        let Coefficients { values, targets, lower, upper, .. } = &solver.coefficients;
        let margin = |i: usize| {
            targets[i] - dot(pulp::Scalar::new(), solver.kernel.row(i), values) - solver.intercept
        };
        let rising = (0..targets.len()).filter(|&i| values[i] < upper[i]).map(margin);
        let falling = (0..targets.len()).filter(|&i| values[i] > lower[i]).map(|i| -margin(i));
        let size = values.iter().map(|value| value.abs()).sum::<f64>();
        rising.chain(falling).fold(values.iter().sum::<f64>().abs() / size, f64::max)
    }

    #[test]
    fn projected_gradients_stay_near_the_exact_solution_of_wide_problems() {
        let mut solved_alone = 0;
        for (seed, (decay, period)) in (0..).zip(itertools::iproduct!([0.0, 0.3, 1.5], [2, 3, 12]))
        {
            let (train, width) = (300 + seed as usize, 700);
            let scales: Array1<f64> = (1..=width).map(|j| (j as f64).powf(-decay)).collect();
            let gram = Gram::of((noise(train + 20, width, seed) * scales).view(), train);
            let kernel = Centred::new(Kernel::Linear, &gram, train);
            // Every tenth subject takes no part.
            let class = |i: usize| (i % 10 != 9).then_some(i.is_multiple_of(period));
            let labels: Vec<Option<bool>> = (0..train).map(class).collect();
            let known: Vec<bool> = labels.iter().flatten().copied().collect();
            let weights = [ClassWeight::Balanced, ClassWeight::None][seed as usize % 2].of(&known);
            let (mut quick, mut exact) = (Path::linear(&kernel, width), Path::new(&kernel));
            exact.tolerance = 1e-12;
            [&mut quick, &mut exact].map(|solver| solver.restart(&labels, weights));
            for c in [0.1, 1.0, 10.0, 1e3, 1e50] {
                let [found, expected] = [&mut quick, &mut exact].map(|solver| {
                    solver.advance(c);
                    let (coefficients, mut values) = (solver.coefficients(), [0.0; 20]);
                    kernel.score(train..train + 20, coefficients, solver.intercept, &mut values);
                    values
                });
                let error = distance(&found, &expected);
                assert!(quick.converged && error < 4e-3, "seed {seed}, C {c}: off by {error}");
            }
            solved_alone += usize::from(!quick.has_stalled);
        }
        assert!((4..9).contains(&solved_alone), "{solved_alone}");
    }

    #[test]
    fn paths_stay_near_the_exact_solution_whatever_the_rank_scale_and_balance() {
        let shapes =
            itertools::iproduct!([12, 45, 130], [1, 4, 30, 120, 500], [0.0, 0.5, 2.0], 0..4);
        for (seed, (train, width, decay, variant)) in (0..).zip(shapes) {
            let scales: Array1<f64> = (1..=width).map(|j| (j as f64).powf(-decay)).collect();
            let mut features = noise(train + 20, width, seed) * scales;
            let labels: Vec<bool> = (0..train).map(|i| i % (2 + seed as usize % 3) == 0).collect();
            for (value, _) in features.column_mut(0).iter_mut().zip(&labels).filter(|pair| *pair.1)
            {
                *value += (seed % 5) as f64;
            }
            let kernel = if variant < 2 { Kernel::Linear } else { Kernel::Rbf { gamma: 0.02 } };
            let gram = Gram::of(features.view(), train);
            let kernel = Centred::new(kernel, &gram, train);
            let weights = [ClassWeight::Balanced, ClassWeight::None][variant % 2].of(&labels);
            let (mut quick, mut exact) = (Path::new(&kernel), Path::new(&kernel));
            exact.tolerance = 1e-12;
            quick.restart(&labels, weights);
            for c in [1e-4, 0.01, 0.1, 1.0, 10.0, 1e2, 1e3, 1e5] {
                exact.restart(&labels, weights);
                let [found, expected] = [&mut quick, &mut exact].map(|solver| {
                    solver.advance(c);
                    let mut values = [0.0; 20];
                    let (coefficients, intercept) = (solver.coefficients(), solver.intercept);
                    kernel.score(train..train + 20, coefficients, intercept, &mut values);
                    assert!(solver.converged, "seed {seed}, C {c}");
                    values
                });
                assert!(gap(&exact) < 1e-5, "seed {seed}, C {c}: gap {}", gap(&exact));
                let error = distance(&found, &expected);
                assert!(error < 4e-3, "seed {seed}, C {c}: off by {error}");
            }
        }
    }
}
