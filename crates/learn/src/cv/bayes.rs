//! This module implements Bayesian optimisation (Snoek, Larochelle and Adams 2012). A noisy
//! Gaussian process with a Matérn 5/2 kernel models the objective, and expected improvement picks
//! each next position.

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis, s};
use rand::RngExt;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;
use statrs::distribution::{Continuous, ContinuousCDF, Normal};

use crate::linalg::{self, Cholesky};
use crate::random::Seed;
use crate::simd::{exp, with_simd};

/// So many positions are tried before the surrogate model chooses any.
const STARTS: usize = 4;
/// So many candidates are drawn in each round of the search for the next position.
const CANDIDATES: usize = 64;
/// These are the half-widths of the boxes round the best candidate that later rounds draw from.
const ZOOMS: [f64; 2] = [0.15, 0.03];
const LENGTH_BOUNDS: (f64, f64) = (0.04, 5.0);
/// These bound the ratio of the noise variance to the signal variance.
const NOISE_BOUNDS: (f64, f64) = (1e-6, 1.0);

/// Calls `objective` at `evaluations` positions of the unit cube, seeking its largest value. The
/// caller keeps the best. A value that is not finite counts as the worst so far.
pub fn maximise(
    dimensions: usize,
    evaluations: usize,
    seed: Seed,
    objective: &mut dyn FnMut(&[f64]) -> f64,
) {
    let mut rng = seed.rng();
    let mut positions = Array2::zeros((evaluations, dimensions));
    let starts = STARTS.max(dimensions + 1).min(evaluations);
    // A Latin hypercube, so that the starts cover each hyperparameter's whole range.
    for mut column in positions.columns_mut() {
        let mut strata: Vec<usize> = (0..starts).collect();
        strata.shuffle(&mut rng);
        for (position, stratum) in column.iter_mut().zip(strata) {
            *position = (stratum as f64 + rng.random::<f64>()) / starts as f64;
        }
    }
    let mut shape = SurrogateShape { lengths: vec![0.4; dimensions], noise: 0.01 };
    let mut values = Vec::with_capacity(evaluations);
    for done in 0..evaluations {
        if done >= starts {
            let tried = positions.slice(s![..done, ..]);
            let next = match standardised(&values) {
                Some(targets) => {
                    let model = Surrogate::likeliest(tried, &targets, shape);
                    let next = model.most_promising(tried, &mut rng);
                    shape = model.shape;
                    next
                }
                None => Array1::from_shape_simple_fn(dimensions, || rng.random()),
            };
            positions.row_mut(done).assign(&next);
        }
        values.push(objective(positions.row(done).as_slice().expect("in row order")));
    }
}

/// Returns `None` while the values are all the same, and so say nothing.
fn standardised(values: &[f64]) -> Option<Array1<f64>> {
    let worst = values.iter().copied().filter(|value| value.is_finite()).reduce(f64::min)?;
    let gains: Array1<f64> =
        values.iter().map(|value| if value.is_finite() { value - worst } else { 0.0 }).collect();
    let spread = gains.std(0.0);
    (spread > 0.0).then(|| (&gains - gains.sum() / gains.len() as f64) / spread)
}

#[derive(Clone)]
struct SurrogateShape {
    lengths: Vec<f64>,
    noise: f64,
}

impl SurrogateShape {
    fn correlations(&self, a: ArrayView2<f64>, b: ArrayView2<f64>) -> Array2<f64> {
        let mut entries = vec![0.0; a.nrows() * b.nrows()];
        with_simd!(|_simd| {
            for (dimension, length) in self.lengths.iter().enumerate() {
                let (others, scale) = (b.column(dimension).to_vec(), 5.0 / (length * length));
                for (row, own) in entries.chunks_exact_mut(b.nrows()).zip(a.column(dimension)) {
                    for (square, other) in row.iter_mut().zip(&others) {
                        *square += (own - other) * (own - other) * scale;
                    }
                }
            }
            for entry in &mut entries {
                let distance = entry.sqrt();
                *entry = (1.0 + distance + *entry / 3.0) * exp(-distance);
            }
        });
        Array2::from_shape_vec((a.nrows(), b.nrows()), entries).expect("one entry for each pair")
    }
}

struct Surrogate {
    shape: SurrogateShape,
    factor: Cholesky,
    weights: Array1<f64>,
    /// This is the signal variance that is likeliest for this shape.
    variance: f64,
    /// This is the logarithm of the marginal likelihood times a weak prior on the lengths.
    evidence: f64,
}

impl Surrogate {
    fn new(tried: ArrayView2<f64>, targets: &Array1<f64>, shape: SurrogateShape) -> Self {
        let mut correlations = shape.correlations(tried, tried);
        correlations.diag_mut().mapv_inplace(|own| own + shape.noise);
        let factor = Cholesky::of(correlations.view()).expect("the noise keeps it definite");
        let weights = factor.solve(targets.view().insert_axis(Axis(1))).remove_axis(Axis(1));
        let count = targets.len() as f64;
        let variance = weights.dot(targets) / count;
        let prior: f64 = shape.lengths.iter().map(|length| (length / 0.4).ln().powi(2)).sum();
        let evidence = -(count * variance.ln() + factor.log_determinant() + prior) / 2.0;
        Self { shape, factor, weights, variance, evidence }
    }

    /// Makes one sweep of coordinate ascent on the evidence. Each evaluation adds one, and shifts
    /// the optimum little.
    fn likeliest(tried: ArrayView2<f64>, targets: &Array1<f64>, shape: SurrogateShape) -> Self {
        let mut best = Self::new(tried, targets, shape);
        for coordinate in 0..=tried.ncols() {
            for direction in [1, -1] {
                let mut shape = best.shape.clone();
                let (value, step, (least, most)) = match shape.lengths.get_mut(coordinate) {
                    Some(length) => (length, 1.5_f64, LENGTH_BOUNDS),
                    None => (&mut shape.noise, 4.0, NOISE_BOUNDS),
                };
                *value = (*value * step.powi(direction)).clamp(least, most);
                let model = Self::new(tried, targets, shape);
                if model.evidence > best.evidence {
                    best = model;
                    break;
                }
            }
        }
        best
    }

    fn most_promising(&self, tried: ArrayView2<f64>, rng: &mut ChaCha8Rng) -> Array1<f64> {
        let means = self.shape.correlations(tried, tried).dot(&self.weights);
        let (leader, incumbent) = largest(means.view());
        let inverse = self.factor.solve(Array2::eye(tried.nrows()).view());
        let mut around = |centre: ArrayView1<f64>, reach: f64, count: usize| {
            let candidates = Array2::from_shape_fn((count, centre.len()), |(_, dimension)| {
                (centre[dimension] + reach * (2.0 * rng.random::<f64>() - 1.0)).clamp(0.0, 1.0)
            });
            let (best, gain) =
                largest(self.improvements(tried, &inverse, &candidates, incumbent).view());
            (candidates.row(best).to_owned(), gain)
        };
        let better = |a: (Array1<f64>, f64), b: (Array1<f64>, f64)| if b.1 > a.1 { b } else { a };
        let middle = Array1::from_elem(tried.ncols(), 0.5);
        let anywhere = around(middle.view(), 0.5, CANDIDATES * tried.ncols().max(1));
        let mut best = better(anywhere, around(tried.row(leader), ZOOMS[0], CANDIDATES));
        for reach in ZOOMS {
            let nearby = around(best.0.view(), reach, CANDIDATES / 2);
            best = better(best, nearby);
        }
        best.0
    }

    fn improvements(
        &self,
        tried: ArrayView2<f64>,
        inverse: &Array2<f64>,
        candidates: &Array2<f64>,
        incumbent: f64,
    ) -> Array1<f64> {
        let correlations = self.shape.correlations(candidates.view(), tried);
        let solved = linalg::product(correlations.view(), inverse.view());
        let normal = Normal::standard();
        let improvement = |(row, solved): (ArrayView1<f64>, ArrayView1<f64>)| {
            let spread = (self.variance * (1.0 - row.dot(&solved)).max(1e-12)).sqrt();
            let z = (row.dot(&self.weights) - incumbent) / spread;
            spread * (z * normal.cdf(z) + normal.pdf(z))
        };
        correlations.outer_iter().zip(solved.outer_iter()).map(improvement).collect()
    }
}

/// Returns the first largest value and its position.
fn largest(values: ArrayView1<f64>) -> (usize, f64) {
    let all = values.iter().copied().enumerate();
    all.fold((0, f64::NEG_INFINITY), |best, next| if next.1 > best.1 { next } else { best })
}

#[cfg(test)]
mod tests {
    use std::f64::consts::PI;

    use super::*;

    /// Returns Branin's function, negated and on the unit square. Its maximum is -0.397887.
    fn branin(position: &[f64]) -> f64 {
        let (x, y) = (15.0 * position[0] - 5.0, 15.0 * position[1]);
        let bowl = y - 5.1 * x * x / (4.0 * PI * PI) + 5.0 * x / PI - 6.0;
        -(bowl * bowl + 10.0 * (1.0 - 1.0 / (8.0 * PI)) * x.cos() + 10.0)
    }

    fn trace(seed: u64, objective: fn(&[f64]) -> f64) -> Vec<Vec<f64>> {
        let mut positions = Vec::new();
        maximise(2, 30, Seed(seed), &mut |position| {
            positions.push(position.to_vec());
            objective(position)
        });
        positions
    }

    #[test]
    fn thirty_evaluations_come_near_the_optimum_of_branin() {
        // Thirty random positions leave a median regret of about 1.2.
        let regret = |seed| {
            trace(seed, branin).iter().map(|p| -0.397887 - branin(p)).fold(f64::MAX, f64::min)
        };
        let mut regrets: Vec<f64> = (0..15).map(regret).collect();
        regrets.sort_by(f64::total_cmp);
        assert!(regrets[7] < 0.05 && regrets[14] < 2.0, "{regrets:?}");
    }

    #[test]
    fn the_seed_alone_decides_the_positions() {
        assert_eq!(trace(1, branin), trace(1, branin));
        assert_ne!(trace(1, branin), trace(2, branin));
    }

    #[test]
    fn flat_stepped_and_undefined_objectives_are_searched_within_the_cube() {
        let objectives: [fn(&[f64]) -> f64; 4] =
            [|_| 0.5, |_| f64::NAN, |p| p[0].round(), |p| (p[0] - 0.5).ln()];
        for objective in objectives {
            let positions = trace(3, objective);
            assert_eq!(positions.len(), 30);
            assert!(positions.concat().iter().all(|x| (0.0..=1.0).contains(x)));
        }
    }
}
