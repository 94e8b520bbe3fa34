//! Solves one labelling for rising values of C, each from the last, by the cheapest sure method.

use pulp::Simd;

use super::active_set::ActiveSet;
use super::coefficients::Coefficients;
use super::smo::Smo;
use super::sweeps::{self, Sweeps};
use crate::learner::Job;
use crate::learner::kernel::Centred;
use crate::simd::{Aligned, dot, with_simd};

/// This is SMO's largest gap for C ≥ 1, and half that of the sweeps. Below that C the decision values
/// shrink with it, and so does this.
const TOLERANCE: f64 = 1e-3;
/// The gap must be so many times smaller on a problem that is not well conditioned.
const TIGHTENING: f64 = 20.0;

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    /// The coefficients are the difference of the class means.
    Start,
    Sweeps,
    Smo,
    ActiveSet,
    /// The last solution holds for every larger C.
    HardMargin,
}

/// This is the working memory for all labellings of one kernel. C is in the units of the scaled
/// kernel.
pub(super) struct Path<'a> {
    kernel: &'a Centred<'a>,
    coefficients: Coefficients,
    /// These are `Kβ` in single precision, as of the last [`Self::multiply`].
    outputs: Aligned<f32>,
    /// There are none if the kernel does not suit them.
    sweeps: Option<Sweeps>,
    /// This says whether they have failed to converge under the present labelling.
    sweeps_failed: bool,
    /// SMO and the active set are made when they are first needed.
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
            sweeps: sweeps::suits(kernel).then(|| Sweeps::new(kernel)),
            sweeps_failed: false,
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
        (self.stage, self.converged, self.sweeps_failed) =
            (Stage::Start, self.kernel.finite, false);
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
            Stage::Start | Stage::Sweeps | Stage::Smo => with_simd!(|simd| self.iterate(simd, c)),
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

    /// Sets the outputs to those of the present coefficients.
    #[inline(always)]
    fn multiply<S: Simd>(&mut self, simd: S) {
        let Self { kernel, coefficients, outputs, .. } = self;
        match &self.sweeps {
            Some(sweeps) => sweeps.multiply(simd, coefficients, outputs),
            None => self.smo.get_or_insert_with(|| Smo::new(kernel)).multiply(
                simd,
                coefficients,
                outputs,
            ),
        }
    }

    /// Solves for `c` in single precision, or hands over to the active set.
    #[inline(always)]
    fn iterate<S: Simd>(&mut self, simd: S, c: f64) {
        if self.stage == Stage::Smo {
            self.multiply(simd);
        }
        let output_scale = if self.stage == Stage::Start { self.start.c } else { 1.0 };
        // Begin at the best multiple of the last solution that the new bounds allow.
        let coefficients = &mut self.coefficients;
        let (mut linear, mut quadratic) = (0.0, 0.0);
        for (value, target, &output) in
            itertools::izip!(&*coefficients.values, &coefficients.targets, &*self.outputs)
        {
            linear += value * target;
            quadratic += value * f64::from(output) * output_scale;
        }
        let factor = (linear / quadratic.max(0.0)).min(c / coefficients.c);
        coefficients.rescale(factor, c);
        let mut output_scale = factor * output_scale;

        let tolerance = self.tolerance * c.min(1.0);
        let is_promising = !self.sweeps_failed && c >= super::block::LEAST_C;
        if let Some(sweeps) = self.sweeps.as_mut().filter(|_| is_promising) {
            self.sweeps_failed =
                !sweeps.descend(simd, coefficients, self.intercept, 2.0 * tolerance as f32);
            if !self.sweeps_failed {
                self.multiply(simd);
                if self.accepts_sweeps(simd, tolerance) {
                    self.stage = Stage::Sweeps;
                    return;
                }
                output_scale = 1.0;
            }
        }
        self.try_smo(simd, c, output_scale);
    }

    /// Sets the intercept, and tells whether the sweeps' coefficients meet the optimality conditions
    /// within twice `tolerance`, on a problem that is well enough conditioned for that to bound the error.
    #[inline(always)]
    fn accepts_sweeps<S: Simd>(&mut self, simd: S, tolerance: f64) -> bool {
        let coefficients = &self.coefficients;
        let residuals = (coefficients.targets.iter().zip(&*self.outputs))
            .map(|(target, &output)| target - f64::from(output));
        let gap;
        (self.intercept, gap) = coefficients.intercept_and_gap(residuals);
        gap <= 2.0 * tolerance
            && 8 * coefficients.free() > coefficients.members
            && !is_rounded(simd, coefficients, self.rounding, tolerance)
    }

    /// Runs SMO for as long as it is the better bet, and otherwise hands over to the active set. The
    /// outputs must be multiplied by `output_scale` to be those of the present coefficients.
    #[inline(always)]
    fn try_smo<S: Simd>(&mut self, simd: S, c: f64, output_scale: f64) {
        let (kernel, coefficients) = (self.kernel, &mut self.coefficients);
        let smo = self.smo.get_or_insert_with(|| Smo::new(kernel));
        smo.begin(coefficients, (output_scale, &self.outputs), self.intercept);

        let mut tolerance = self.tolerance * c.min(1.0);
        let (loose, tight) = (tolerance, tolerance / TIGHTENING);
        let mut steps = 0;
        loop {
            let round = 3 * coefficients.members;
            let taken = smo.descend(simd, coefficients, tolerance as f32, round, steps > 0);
            steps += taken.unwrap_or(round);
            if is_rounded(simd, coefficients, self.rounding, loose) {
                break;
            }
            let free = coefficients.free();
            if taken.is_some() {
                // A small gap means a small error only where the problem is well conditioned, and
                // the sign of that is many free coefficients, each settled in a few steps.
                if tolerance == tight || (3 * free > coefficients.members && steps < 3 * free) {
                    (self.stage, self.intercept) = (Stage::Smo, smo.intercept(coefficients));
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

/// Tells whether single precision blurs the residuals of these coefficients too much for
/// `tolerance`.
#[inline(always)]
fn is_rounded<S: Simd>(
    simd: S,
    coefficients: &Coefficients,
    rounding: f64,
    tolerance: f64,
) -> bool {
    let size = dot(simd, &coefficients.values, &coefficients.values).sqrt();
    f64::from(f32::EPSILON) * rounding * size > tolerance / 3.0
}

/// Returns the number of SMO steps that cost about as much as the active set would with this many
/// free coefficients.
pub(super) fn patience(train: usize, free: usize) -> usize {
    let cycles_per_step = 100 + train / 3;
    4 * train + free * free * (free + 400) / 4 / cycles_per_step
}

#[cfg(test)]
mod tests {
    use ndarray::{Array1, Axis, s};

    use super::*;
    use crate::gram::Gram;
    use crate::learner::tests::{distance, noise};
    use crate::learner::{ClassWeight, Kernel};
    use crate::simd::tests::on_every_instruction_set;

    /// Solves for `c`, and returns the values of the 20 held-out subjects.
    fn held_out(solver: &mut Path, c: f64) -> [f64; 20] {
        solver.advance(c);
        assert!(solver.converged, "C {c}");
        let (kernel, mut values) = (solver.kernel, [0.0; 20]);
        kernel.score(
            kernel.train..kernel.rows,
            solver.coefficients(),
            solver.intercept,
            &mut values,
        );
        values
    }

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
                let [found, expected] = [&mut quick, &mut exact].map(|solver| held_out(solver, c));
                assert!(gap(&exact) < 1e-5, "seed {seed}, C {c}: gap {}", gap(&exact));
                let error = distance(&found, &expected);
                assert!(error < 4e-3, "seed {seed}, C {c}: off by {error}");
            }
        }
    }

    /// Taking the controls' mean from each of three sites leaves the kernel a null space, and a
    /// shared factor gives it a leading direction.
    #[test]
    fn sweeps_stay_near_the_exact_solution_on_kernels_of_images() {
        let shapes = itertools::iproduct!([200, 237], [0.0, 0.3], [false, true], 0..3);
        on_every_instruction_set(|| {
            let mut swept = 0;
            for (seed, (train, factor, by_controls, variant)) in (0..).zip(shapes.clone()) {
                let labels: Vec<bool> = (0..train).map(|i| i % 5 < 2).collect();
                let mut features = noise(train + 20, 600, seed) + factor * noise(train + 20, 1, 99);
                for site in (0..3).filter(|_| by_controls) {
                    let controls: Vec<usize> =
                        (site..train).step_by(3).filter(|&i| !labels[i]).collect();
                    let mean = features.select(Axis(0), &controls).mean_axis(Axis(0)).unwrap();
                    features.slice_mut(s![site..;3, ..]).scaled_add(-1.0, &mean);
                }
                let gram = Gram::of(features.view(), train);
                let kernel = Centred::new(Kernel::Linear, &gram, train);
                // In the last variant, every seventh subject takes no part.
                let classes: Vec<_> =
                    (0..train).map(|i| (variant < 2 || i % 7 > 0).then_some(labels[i])).collect();
                let weights = [ClassWeight::None, ClassWeight::Balanced][variant % 2].of(&labels);
                let (mut quick, mut exact) = (Path::new(&kernel), Path::new(&kernel));
                (exact.sweeps, exact.tolerance) = (None, 1e-12);
                quick.restart(&classes, weights);
                exact.restart(&classes, weights);
                for c in [1e-3, 0.05, 0.3, 2.0, 20.0, 1e6] {
                    let [found, expected] =
                        [&mut quick, &mut exact].map(|solver| held_out(solver, c));
                    let error = distance(&found, &expected);
                    assert!(error < 2e-3, "seed {seed}, C {c}: off by {error}");
                    swept += usize::from(quick.stage == Stage::Sweeps);
                }
            }
            assert!(swept > 30, "only {swept} solutions came from sweeps");
        });
    }
}
