//! This solves many labellings of one training set, or one of a training set that has no kernel.
//!
//! For each C, steps of [`admm`] bring all labellings near their solutions together. Where many
//! coefficients are free the steps soon converge. Elsewhere a [`WorkingSet`] finishes the work.

use std::cell::OnceCell;

use ndarray::Array1;

use super::coefficients::Coefficients;
use super::working_set::{Progress, WorkingSet};
use crate::learner::admm::{self, Hinge, Iterate, Verdict};
use crate::learner::hat::{Hat, NormalEquations};
use crate::learner::setting::{ClassWeight, sign};
use crate::learner::space::Space;
use crate::linalg;
use crate::packed::{Packed, Products};
use crate::simd::{sum_of_terms, with_simd};

/// This bounds the estimated error of a training subject's value, for C ≥ 1.
const TOLERANCE: f64 = 1.5e-3;
/// Below this C, single precision cannot reach the tolerance, which shrinks with the values.
pub(super) const LEAST_C: f64 = 0.01;

/// This is the solver of one training set. C is in the units of the scaled kernel.
pub(super) struct Block<'a> {
    space: &'a Space<'a>,
    equations: OnceCell<NormalEquations<'a>>,
    /// Coefficients times these matrices, in turn, give `Kβ` of all subjects.
    factors: Vec<Packed<f64>>,
    /// This is the error in a residual, for each unit of `‖β‖` and of machine precision.
    rounding: f64,
    last_c: f64,
    pub machines: Vec<Machine>,
}

/// This is the solution of one labelling at the last C.
pub(super) struct Machine {
    stage: Stage,
    exact: WorkingSet,
    iterate: Iterate,
    /// A pull of the iterate is this multiple of a coefficient.
    penalty: f64,
    /// These are `Kβ` of all subjects for the starting coefficients at C = 1.
    start: Vec<f64>,
    /// These are the held-out subjects' decision values.
    pub values: Vec<f64>,
    pub converged: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    /// The coefficients are the difference of the class means, as far out as C allows.
    Start,
    /// The iterate holds the solution.
    Approximate,
    /// The coefficients hold the solution, and so does the iterate.
    Exact,
    /// The last solution holds for every larger C.
    HardMargin,
}

impl<'a> Block<'a> {
    /// Each labelling has both classes.
    pub fn new<'b>(
        space: &'a Space<'a>,
        labellings: impl Iterator<Item = &'b [bool]>,
        class_weight: ClassWeight,
    ) -> Self {
        let factors = match space {
            Space::Subjects(kernel) => vec![Packed::new(kernel.matrix(0..kernel.rows).t())],
            Space::Features(coordinates) => {
                vec![Packed::new(coordinates.training()), Packed::new(coordinates.all().t())]
            }
        };
        let machine = |labels| with_simd!(|_simd| Machine::new(space, labels, class_weight));
        let machines = labellings.map(machine).collect();
        let rounding = space.radius();
        let mut block =
            Self { space, equations: OnceCell::new(), factors, rounding, last_c: 0.0, machines };
        let outputs = block.outputs(&(0..block.machines.len()).collect::<Vec<_>>());
        for (machine, outputs) in block.machines.iter_mut().zip(outputs.rows()) {
            machine.start = outputs[..space.rows()].to_vec();
        }
        block
    }

    /// Solves every labelling for `c`, which is no smaller than the last. Without `exactly`, a
    /// solution may be known only by its held-out values.
    pub fn advance(&mut self, c: f64, exactly: bool) {
        // Past these, nothing that double precision can show still changes.
        let c = c.clamp(1e-100, 1e100);
        // Beyond the reach of the steps, a working set must start from the solution at a nearby C.
        if matches!(self.space, Space::Features(_)) && c > 1e3 && c > 101.0 * self.last_c {
            self.advance(c / 100.0, true);
        }
        self.last_c = c;
        let (mut near, mut far) = (Vec::new(), Vec::new());
        for (place, machine) in self.machines.iter_mut().enumerate() {
            match machine.begin(c, self.rounding) {
                Progress::Optimal => {}
                Progress::Violated(few) if 16 * few <= self.space.train() => near.push(place),
                Progress::Violated(_) => far.push(place),
            }
        }
        let equations = (!far.is_empty() && c >= LEAST_C)
            .then(|| self.equations.get_or_init(|| NormalEquations::new(self.space)));
        // The steps are fewest where the penalty times a typical coefficient is near 1.
        let hat = equations.and_then(|all| all.hat(0.8 / c * all.flexibility(1.0 / c)?));
        if let Some(hat) = hat {
            approach(&hat, self.space, &mut self.machines, &far, exactly);
            far.retain(|&place| self.machines[place].stage == Stage::Exact);
        } else {
            far.iter().for_each(|&place| self.machines[place].carry_over(self.space));
        }
        near.extend(far);
        self.finish(near);
    }

    /// Runs the working sets of these machines until each is optimal.
    fn finish(&mut self, mut open: Vec<usize>) {
        let train = self.space.train();
        while !open.is_empty() {
            let outputs = self.outputs(&open);
            let mut outputs = outputs.rows();
            open.retain(|&place| {
                let (machine, outputs) = (&mut self.machines[place], outputs.next().unwrap_or(&[]));
                if let (Progress::Violated(violators), true) =
                    (machine.exact.check(outputs.iter().copied(), self.rounding), machine.converged)
                {
                    machine.converged = machine.exact.improve(self.space, violators, self.rounding);
                    return true;
                }
                machine.converged &= self.space.is_finite();
                machine.settle(&outputs[..train], &outputs[train..]);
                false
            });
        }
    }

    /// Returns `Kβ` of all subjects for these machines.
    fn outputs(&self, places: &[usize]) -> Products<f64> {
        let coefficients = places.iter().map(|&place| self.machines[place].coefficients());
        let first = self.factors[0].multiply(coefficients);
        self.factors[1..].iter().fold(first, |products, factor| factor.multiply(products.rows()))
    }
}

/// Steps the machines at these `places` until they converge, or their working sets are the quicker
/// way.
fn approach(hat: &Hat, space: &Space, machines: &mut [Machine], places: &[usize], exactly: bool) {
    let mut chosen: Vec<&mut Machine> = (machines.iter_mut().enumerate())
        .filter_map(|(place, machine)| places.binary_search(&place).is_ok().then_some(machine))
        .collect();
    let (train, c) = (space.train() as f32, chosen[0].exact.coefficients.c);
    let tolerance = (TOLERANCE * c.min(1.0)) as f32;
    let judge = |iterate: &Iterate, steps: usize, error: f32| {
        if error > tolerance && !steps.is_multiple_of(4) {
            return Verdict::Continue;
        }
        // A small gap means a small error only where the problem is well conditioned, and the sign
        // of that is many free coefficients.
        let free = iterate.sum(|pull, scale| f32::from(pull != 0.0 && pull.abs() < scale));
        // So many steps cost about as much as the working set of these free coefficients.
        let worth = 6.0 + free * (0.3 + 3.0 * free / train);
        match error <= tolerance {
            true if 8.0 * free > train && !exactly => Verdict::Converged,
            false if (steps as f32) < worth.min(300.0) => Verdict::Continue,
            _ => Verdict::Abandon,
        }
    };
    let mut iterates: Vec<&mut Iterate> =
        chosen.iter_mut().map(|machine| machine.restart_iterate(hat.penalty)).collect();
    let converged = admm::solve::<Hinge>(hat, &mut iterates, judge);

    let mut solved = Vec::new();
    for (machine, converged) in chosen.into_iter().zip(converged) {
        if converged { solved.push(machine) } else { machine.adopt_iterate(space) }
    }
    if solved.is_empty() {
        return;
    }
    let responses = solved.iter().map(|machine| &*machine.iterate.responses).collect();
    let predictions = hat.predict(&hat.equations().responses(responses));
    for (machine, values) in solved.into_iter().zip(predictions.rows()) {
        values.write_to(&mut machine.values);
        let held_back =
            machine.iterate.sum(|pull, scale| f32::from(pull != 0.0 && pull.abs() >= scale));
        machine.stage = if held_back > 0.0 { Stage::Approximate } else { Stage::HardMargin };
    }
}

/// Returns each subject's distance from the margin.
fn distances(iterate: &Iterate) -> impl Iterator<Item = f32> {
    iterate.values.iter().zip(iterate.targets.iter()).map(|(value, target)| (value - target).abs())
}

impl Machine {
    #[inline(always)]
    fn new(space: &Space, labels: &[bool], class_weight: ClassWeight) -> Self {
        let (train, weights) = (labels.len(), class_weight.of(labels));
        let mut coefficients = Coefficients::new(train);
        coefficients.start(labels, weights);
        let weight = |i: usize| if labels[i] { weights[1] } else { weights[0] };
        Self {
            stage: Stage::Start,
            exact: WorkingSet::new(coefficients),
            iterate: Iterate::new(train, |i| sign(labels[i]), weight),
            penalty: 1.0,
            start: Vec::new(),
            values: vec![0.0; space.rows() - train],
            converged: space.is_finite(),
        }
    }

    /// Returns `yᵢαᵢ`, padded with zeros.
    fn coefficients(&self) -> &[f64] {
        &self.exact.coefficients.values
    }

    /// Returns the weights on these training subjects' features, and the intercept.
    pub fn weights(&self, features: ndarray::ArrayView2<f64>) -> (Array1<f64>, f64) {
        let coefficients = &self.coefficients()[..features.nrows()];
        (linalg::times_vector(features.t(), coefficients), self.exact.intercept)
    }

    /// Scales the coefficients to the bounds of `c`, and tells how near that is to the solution.
    fn begin(&mut self, c: f64, rounding: f64) -> Progress {
        if self.stage == Stage::HardMargin {
            return Progress::Optimal;
        }
        let (growth, train) = (c / self.exact.coefficients.c, self.exact.coefficients.members);
        self.exact.coefficients.rescale(growth, c);
        self.exact.restart();
        self.converged = true;
        if self.stage != Stage::Start {
            return Progress::Violated(train);
        }
        // With classes of equal weight and a small C, nobody reaches the margin.
        let progress = self.exact.check(self.start.iter().map(|output| c * output), rounding);
        let held_out = self.values.iter_mut().zip(&self.start[train..]);
        held_out.for_each(|(value, output)| *value = c * output + self.exact.intercept);
        progress
    }

    /// Begins at the best multiple of the last solution that the new bounds allow.
    fn restart_iterate(&mut self, penalty: f64) -> &mut Iterate {
        let (iterate, coefficients) = (&mut self.iterate, &self.exact.coefficients);
        let scale = penalty * coefficients.c;
        if self.stage == Stage::Start {
            let pulls = iterate.pulls.iter_mut().zip(coefficients.values.iter());
            pulls.for_each(|(pull, value)| *pull = (penalty * value) as f32);
            iterate.restart::<Hinge>(scale, 1.0);
        } else {
            let along =
                |other: &[f32]| f64::from(sum_of_terms(&iterate.pulls, other, |a, b| a * b));
            let best = along(&iterate.targets) / along(&iterate.values).max(0.0);
            let gain = (best * penalty / self.penalty).min(scale / f64::from(iterate.scale));
            iterate.restart::<Hinge>(scale, gain);
        }
        self.penalty = penalty;
        iterate
    }

    /// Without steps at this C, the working set starts from the last solution.
    fn carry_over(&mut self, space: &Space) {
        match self.stage {
            Stage::Approximate => self.adopt_iterate(space),
            Stage::Exact => self.exact.start_near(space, distances(&self.iterate)),
            Stage::Start | Stage::HardMargin => {}
        }
    }

    /// Makes the iterate's pulls the coefficients, unless the steps have diverged.
    fn adopt_iterate(&mut self, space: &Space) {
        self.stage = Stage::Exact;
        let (iterate, coefficients) = (&self.iterate, &mut self.exact.coefficients);
        if !iterate.sum(|pull, _| pull).is_finite() || iterate.values.iter().any(|z| z.is_nan()) {
            return;
        }
        let limits = coefficients.lower.iter().zip(&coefficients.upper);
        for ((value, (lower, upper)), (pull, scale)) in
            coefficients.values.iter_mut().zip(limits).zip(iterate.scaled_pulls())
        {
            *value = f64::from(pull.abs() / scale) * (lower + upper);
        }
        self.exact.start_near(space, distances(iterate));
    }

    /// Takes `Kβ` of the training and the held-out subjects, once the coefficients are final.
    fn settle(&mut self, training: &[f64], held_out: &[f64]) {
        let (intercept, coefficients) = (self.exact.intercept, &self.exact.coefficients);
        self.values
            .iter_mut()
            .zip(held_out)
            .for_each(|(value, output)| *value = output + intercept);
        self.stage = if coefficients.hard_margin() { Stage::HardMargin } else { Stage::Exact };
        (self.penalty, self.iterate.scale) = (coefficients.c.recip(), 1.0);
        let Iterate { values, pulls, .. } = &mut self.iterate;
        for (value, pull, output, coefficient) in
            itertools::izip!(&mut **values, &mut **pulls, training, &*coefficients.values)
        {
            (*value, *pull) = ((output + intercept) as f32, (coefficient * self.penalty) as f32);
        }
    }
}
