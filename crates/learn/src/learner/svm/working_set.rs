//! This finds the exact solution from a nearby one, with no kernel of all subjects.
//!
//! Each round finds everyone's residual, and lets the active-set method move the coefficients of
//! the few who are on or near the margin, or on its wrong side (Joachims 1999).

use super::active_set::{self, ActiveSet};
use super::coefficients::Coefficients;
use crate::learner::space::Space;
use crate::simd::with_simd;

/// This bounds the largest violation of the optimality conditions, for C ≥ 1.
const TOLERANCE: f64 = 2e-5;
/// For so many rounds, a member who ends at a bound leaves the working set.
const FORGETFUL_ROUNDS: usize = 3;
/// The kernel of so many members takes 72 MB.
const MOST_KEPT: usize = 3000;

/// These are one labelling's coefficients, with what the last round found out about them.
pub(super) struct WorkingSet {
    pub coefficients: Coefficients,
    pub intercept: f64,
    /// These are `y − Kβ`.
    residuals: Vec<f64>,
    /// This is how far each subject violates optimality. It is negative for those who do not.
    violations: Vec<f32>,
    /// These subjects were moved in the last round, or are to be moved in the first.
    members: Vec<usize>,
    rounds: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Progress {
    Optimal,
    /// So many subjects violate optimality.
    Violated(usize),
}

impl WorkingSet {
    pub fn new(coefficients: Coefficients) -> Self {
        let train = coefficients.targets.len();
        let (residuals, violations) = (vec![0.0; train], vec![0.0; train]);
        Self { coefficients, intercept: 0.0, residuals, violations, members: Vec::new(), rounds: 0 }
    }

    /// Forgets the rounds of the last C.
    pub fn restart(&mut self) {
        self.members.clear();
        self.rounds = 0;
    }

    /// Starts from approximate coefficients. `distances` tells how far each subject seemed to be
    /// from the margin, which the residuals of such coefficients would not.
    pub fn start_near(&mut self, space: &Space, distances: impl Iterator<Item = f32>) {
        self.violations.iter_mut().zip(distances).for_each(|(out, distance)| *out = -distance);
        self.choose(space, 0, self.coefficients.free() * 5 / 4);
        self.coefficients.balance(&self.members);
    }

    /// Takes `Kβ` of the training subjects, and tells whether the coefficients are optimal.
    /// `rounding` is the error in a residual for each unit of `‖β‖` and of machine precision.
    pub fn check(&mut self, outputs: impl Iterator<Item = f64>, rounding: f64) -> Progress {
        let Self { coefficients, residuals, violations, .. } = self;
        let (intercept, violators) = with_simd!(|simd| {
            for (residual, target, output) in
                itertools::izip!(&mut *residuals, &coefficients.targets, outputs)
            {
                *residual = target - output;
            }
            let intercept = coefficients.intercept(residuals.iter().copied());
            let noise = active_set::noise(simd, &coefficients.values, rounding);
            let tolerance = (TOLERANCE * coefficients.c.min(1.0)).max(4.0 * noise).max(1e-14);
            let (slack, mut violators) = (coefficients.slack(), 0);
            for (violation, residual, value, lower, upper) in itertools::izip!(
                &mut *violations,
                &*residuals,
                &*coefficients.values,
                &coefficients.lower,
                &coefficients.upper,
            ) {
                let excess = residual - intercept;
                let rising = if upper - value > slack { excess } else { f64::MIN };
                let falling = if value - lower > slack { -excess } else { f64::MIN };
                let worse = if rising > falling { rising } else { falling };
                *violation = worse as f32;
                violators += usize::from(worse > tolerance);
            }
            (intercept, violators)
        });
        self.intercept = intercept;
        if violators == 0 { Progress::Optimal } else { Progress::Violated(violators) }
    }

    /// Solves for the working set, after a check that found so many `violators`. Returns `false` if
    /// the solution is out of reach.
    pub fn improve(&mut self, space: &Space, violators: usize, rounding: f64) -> bool {
        if self.rounds > 0 || self.members.is_empty() {
            // Keeping all members ends any to and fro between working sets.
            if self.rounds < FORGETFUL_ROUNDS || self.members.len() > MOST_KEPT {
                self.members.retain(|&member| self.coefficients.is_free(member));
            }
            self.members.iter().for_each(|&member| self.violations[member] = f32::MAX);
            self.choose(space, self.members.len(), violators + self.members.len() / 8);
        }
        self.rounds += 1;
        let kernel = space.kernel_among(&self.members);
        let mut part = self.coefficients.part(&self.members);
        let converged = with_simd!(|simd| {
            // The pull of everyone else joins the linear term.
            for (place, &member) in self.members.iter().enumerate() {
                let own = crate::simd::dot(simd, kernel.row(place), &part.values);
                part.targets[place] = self.residuals[member] + own;
            }
            let mut solver = ActiveSet::new(&kernel);
            solver.begin(simd, &kernel, &part);
            solver.solve(simd, &kernel, &mut part, rounding).1
        });
        for (&member, &value) in self.members.iter().zip(part.values.iter()) {
            self.coefficients.values[member] = value;
        }
        converged && self.rounds < 100 + space.train() / 10
    }

    /// Makes the worst violators the members: those `kept`, about `wanted` others, and a few more.
    fn choose(&mut self, space: &Space, kept: usize, wanted: usize) {
        let most = match space {
            Space::Subjects(_) => usize::MAX,
            // No more subjects than features, and one, can stay free.
            Space::Features(coordinates) => 2 * coordinates.width() + 64,
        };
        let count = (kept + (wanted + 16).min(most)).min(space.train());
        let mut ranked: Vec<(f32, u32)> = self.violations.iter().copied().zip(0..).collect();
        ranked.select_nth_unstable_by(count - 1, |a, b| b.0.total_cmp(&a.0));
        self.members = ranked[..count].iter().map(|&(_, subject)| subject as usize).collect();
        self.members.sort_unstable();
    }
}
