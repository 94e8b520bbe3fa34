//! Any convex loss with an L2 penalty is minimised by a sequence of ridge regressions that all have
//! the same hat matrix: the alternating direction method of multipliers (Boyd et al. 2011), in the
//! relaxed Douglas–Rachford form of Eckstein and Bertsekas (1992).
//!
//! The labels enter only through the responses, so one step of a whole block of labellings is one
//! matrix product. With `ρ` as the hat matrix's penalty, each subject has a value `z` and a pull
//! `t = −ρ C · weight · loss′(z)`, which is `ρ` times its dual coefficient. The solution is reached
//! when the ridge regression of the responses `z + t` gives back `z`.

use super::hat::Hat;
use crate::simd::{Aligned, LANES, exp_single, sum_of_terms, with_simd};

/// This is one subject's part of an [`Iterate`].
#[derive(Clone, Copy)]
pub(super) struct Point {
    pub value: f32,
    pub pull: f32,
}

pub(super) trait Loss {
    /// A step covers this multiple of the gap between the ridge's fit and the values; at most 2.
    const RELAXATION: f32;

    /// Returns the point on the loss's curve whose `value − pull` is greater by `change`. `scale`
    /// is `ρ C` times the subject's weight.
    fn moved(point: Point, change: f32, target: f32, scale: f32) -> Point;
}

/// `½(y − z)²`
pub(super) struct Squared;

impl Loss for Squared {
    const RELAXATION: f32 = 2.0;

    #[inline(always)]
    fn moved(point: Point, change: f32, target: f32, scale: f32) -> Point {
        let value = (point.value - point.pull + change + scale * target) / (1.0 + scale);
        Point { value, pull: scale * (target - value) }
    }
}

/// `ln(1 + exp(−y z))`
pub(super) struct Logistic;

impl Logistic {
    /// Returns how fast the pull falls as the value rises.
    #[inline(always)]
    pub fn curvature(pull: f32, scale: f32) -> f32 {
        pull.abs() * (1.0 - pull.abs() / (scale + f32::MIN_POSITIVE))
    }
}

impl Loss for Logistic {
    const RELAXATION: f32 = 1.95;

    /// The point is approached by one Newton step, which is kept short where the loss is flat.
    #[inline(always)]
    fn moved(point: Point, change: f32, target: f32, scale: f32) -> Point {
        let step = change / (1.0 + Self::curvature(point.pull, scale));
        let value = point.value + step.clamp(-2.0, 2.0);
        Point { value, pull: scale * target / (1.0 + exp_single(target * value)) }
    }
}

/// `max(0, 1 − y z)`
pub(super) struct Hinge;

impl Loss for Hinge {
    const RELAXATION: f32 = 1.7;

    #[inline(always)]
    fn moved(point: Point, change: f32, target: f32, scale: f32) -> Point {
        let difference = point.value - point.pull + change;
        let shortfall = 1.0 - target * difference;
        let size = if shortfall > scale { scale } else { shortfall };
        let pull = target * if size > 0.0 { size } else { 0.0 };
        Point { value: difference + pull, pull }
    }
}

/// This is the state of one labelling. Each vector has an entry for each training subject, and is
/// padded with zeros.
pub(super) struct Iterate {
    pub targets: Aligned<f32>,
    weights: Aligned<f32>,
    /// This is `ρ C`.
    pub scale: f32,
    pub values: Aligned<f32>,
    pub pulls: Aligned<f32>,
    pub responses: Aligned<f32>,
}

/// This says what becomes of a labelling after a step.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Verdict {
    Continue,
    Converged,
    /// Another solver must finish it.
    Abandon,
}

impl Iterate {
    #[inline(always)]
    pub fn new(train: usize, target: impl Fn(usize) -> f64, weight: impl Fn(usize) -> f64) -> Self {
        Self {
            targets: Aligned::from_fn(train, |i| target(i) as f32),
            weights: Aligned::from_fn(train, |i| weight(i) as f32),
            scale: 0.0,
            values: Aligned::zeros(train),
            pulls: Aligned::zeros(train),
            responses: Aligned::zeros(train),
        }
    }

    /// Returns each subject's pull, with the scale of its loss.
    #[inline(always)]
    pub fn scaled_pulls(&self) -> impl Iterator<Item = (f32, f32)> {
        self.pulls.iter().zip(&*self.weights).map(|(&pull, weight)| (pull, weight * self.scale))
    }

    /// Returns the sum of `term` over each subject's pull and the scale of its loss.
    #[inline(always)]
    pub fn sum(&self, term: impl Fn(f32, f32) -> f32) -> f32 {
        let scale = self.scale;
        sum_of_terms(
            &self.pulls,
            &self.weights,
            #[inline(always)]
            |pull, weight| term(pull, weight * scale),
        )
    }

    /// Begins a problem with this `ρ C` from the present values, and the pulls times `gain`.
    pub fn restart<L: Loss>(&mut self, scale: f64, gain: f64) {
        self.scale = scale.min(1e30) as f32;
        let (scale, gain) = (self.scale, gain as f32);
        with_simd!(|_simd| for (value, pull, response, &target, weight) in itertools::izip!(
            &mut *self.values,
            &mut *self.pulls,
            &mut *self.responses,
            &*self.targets,
            &*self.weights,
        ) {
            let point = Point { value: *value, pull: gain * *pull };
            let point = L::moved(point, 0.0, target, scale * weight);
            (*value, *pull, *response) = (point.value, point.pull, point.value + point.pull);
        });
    }

    /// Moves towards the ridge's fit, and returns the largest gap that there was. It is NaN if any
    /// was.
    #[inline(always)]
    fn step<L: Loss>(&mut self, fitted: &[f32], intercept: f32) -> f32 {
        let (scale, mut largest) = (self.scale, [0; LANES]);
        for (values, pulls, responses, &targets, &weights, &fitted) in itertools::izip!(
            self.values.as_chunks_mut::<LANES>().0,
            self.pulls.as_chunks_mut::<LANES>().0,
            self.responses.as_chunks_mut::<LANES>().0,
            self.targets.as_chunks::<LANES>().0,
            self.weights.as_chunks::<LANES>().0,
            fitted.as_chunks::<LANES>().0,
        ) {
            // Copies of whole vectors spare the loop its checks for overlap and its remainder,
            // which are most of the time of a small cohort.
            let (mut value, mut pull, mut response) = (*values, *pulls, [0.0; LANES]);
            for i in 0..LANES {
                let gap = if weights[i] > 0.0 { fitted[i] + intercept - value[i] } else { 0.0 };
                // Sizes are ordered as their bits are, and a maximum of integers is vectorised.
                largest[i] = gap.abs().to_bits().max(largest[i]);
                let point = Point { value: value[i], pull: pull[i] };
                let point = L::moved(point, L::RELAXATION * gap, targets[i], scale * weights[i]);
                (value[i], pull[i], response[i]) =
                    (point.value, point.pull, point.value + point.pull);
            }
            (*values, *pulls, *responses) = (value, pull, response);
        }
        f32::from_bits(largest.into_iter().fold(0, u32::max))
    }
}

/// Steps all `iterates` until `judge` has settled each, and returns which of them converged.
///
/// `judge` gets an iterate, the number of steps so far, and an estimate of the largest error left
/// in a training subject's value. A problem that has needed many steps converges slowly, so its
/// last gap counts for more.
pub(super) fn solve<L: Loss>(
    hat: &Hat,
    iterates: &mut [&mut Iterate],
    judge: impl Fn(&Iterate, usize, f32) -> Verdict,
) -> Vec<bool> {
    let mut converged = vec![false; iterates.len()];
    let mut open: Vec<usize> = (0..iterates.len()).collect();
    let mut steps = 0;
    while !open.is_empty() {
        steps += 1;
        let vectors = open.iter().map(|&place| &*iterates[place].responses).collect();
        let responses = hat.equations().responses(vectors);
        let (fitted, intercepts) = (hat.fit_training(&responses), responses.means);
        let mut fits = fitted.rows().zip(intercepts);
        open.retain(|&place| {
            let (fitted, intercept) = fits.next().expect("a fit for each open labelling");
            let iterate = &mut *iterates[place];
            let gap = with_simd!(|_simd| iterate.step::<L>(fitted, intercept));
            let verdict = match gap.is_finite() {
                true => judge(iterate, steps, gap * (1.0 + steps as f32 / 8.0)),
                false => Verdict::Abandon,
            };
            converged[place] = verdict == Verdict::Converged;
            verdict == Verdict::Continue
        });
    }
    converged
}
