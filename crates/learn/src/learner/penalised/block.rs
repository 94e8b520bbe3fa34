//! Many labellings of one training set are solved together through its hat matrices.

use super::{Fit, Loss};
use crate::learner::admm::{self, Iterate, Logistic, Squared, Verdict};
use crate::learner::hat::NormalEquations;
use crate::learner::space::Space;
use crate::simd::{Aligned, with_simd};

/// This bounds the estimated error of a training subject's value, for C ≥ 1.
const TOLERANCE: f64 = 3e-4;
/// Below this C, single precision cannot reach the tolerance, which shrinks with the values.
const LEAST_C: f64 = 0.02;
const MOST_STEPS: usize = 60;

/// Solves each fit for each point and its C, in rising order. Returns the points that are left
/// unsolved for each fit.
pub fn solve(
    loss: Loss,
    space: &Space,
    rising_c: &[(usize, f64)],
    fits: &mut [impl Fit],
) -> Vec<Vec<(usize, f64)>> {
    let (equations, train) = (NormalEquations::new(space), space.train());
    let mut left = vec![Vec::new(); fits.len()];
    // An unweighted ridge regression is the hat matrix itself, and needs no iteration.
    let (direct, iterated): (Vec<usize>, Vec<usize>) =
        (0..fits.len()).partition(|&fit| loss == Loss::Squared && !fits[fit].is_weighted());
    let targets: Vec<Aligned<f32>> = (direct.iter().map(|&fit| &fits[fit]))
        .map(|fit| with_simd!(|_simd| Aligned::from_fn(train, |i| fit.target(i) as f32)))
        .collect();
    let targets = equations.responses(targets.iter().map(|targets| &**targets).collect());
    let mut iterates: Vec<Iterate> = (iterated.iter().map(|&fit| &fits[fit]))
        .map(|fit| Iterate::new(train, |i| fit.target(i), |i| fit.weight(i)))
        .collect();

    for &(point, c) in rising_c {
        let Some(hat) =
            (c >= LEAST_C).then(|| equations.hat(penalty(loss, &equations, c)?)).flatten()
        else {
            left.iter_mut().for_each(|left| left.push((point, c)));
            continue;
        };
        let (scale, tolerance) = (hat.penalty * c, (TOLERANCE * c.min(1.0)) as f32);
        let judge = |iterate: &Iterate, steps: usize, error: f32| {
            if error <= tolerance && error * flatness(loss, iterate, train) <= tolerance {
                Verdict::Converged
            } else if steps < MOST_STEPS {
                Verdict::Continue
            } else {
                Verdict::Abandon
            }
        };
        let mut open: Vec<&mut Iterate> = iterates.iter_mut().collect();
        let converged = match loss {
            Loss::Squared => {
                open.iter_mut().for_each(|iterate| iterate.restart::<Squared>(scale, 1.0));
                admm::solve::<Squared>(&hat, &mut open, judge)
            }
            Loss::Logistic => {
                open.iter_mut().for_each(|iterate| iterate.restart::<Logistic>(scale, 1.0));
                admm::solve::<Logistic>(&hat, &mut open, judge)
            }
        };
        let responses = iterates.iter().map(|iterate| &*iterate.responses).collect();
        let responses = equations.responses(responses);
        for (places, responses) in [(&direct, &targets), (&iterated, &responses)] {
            for (&fit, values) in places.iter().zip(hat.predict(responses).rows()) {
                values.write_to(fits[fit].record(point, true));
            }
        }
        for (&fit, _) in iterated.iter().zip(converged).filter(|(_, converged)| !converged) {
            left[fit].push((point, c));
        }
    }
    left
}

/// The steps are fewest where `1 / (penalty · C)` is the typical curvature of the loss. That of the
/// logistic loss is ¼ at 0, and falls as the fit is able to follow each subject.
fn penalty(loss: Loss, equations: &NormalEquations, c: f64) -> Option<f64> {
    Some(match loss {
        Loss::Squared => 1.0 / c,
        Loss::Logistic => 4.0 / c * equations.flexibility(4.0 / c)?.powf(0.8),
    })
}

/// Returns a factor of at least 1 by which the gap may understate the error. Where the classes are
/// separated the logistic loss is nearly flat, and steps are short however far the solution is.
fn flatness(loss: Loss, iterate: &Iterate, train: usize) -> f32 {
    if loss == Loss::Squared {
        return 1.0;
    }
    (train as f32 / (2.0 * iterate.sum(Logistic::curvature))).max(1.0)
}
