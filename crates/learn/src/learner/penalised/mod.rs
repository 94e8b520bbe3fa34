//! Linear models that minimise `½‖w‖² + C Σ weightᵢ · loss(yᵢ, w·xᵢ + b)` for a smooth loss.

mod basis;
mod descent;

use self::basis::Basis;
use self::descent::Descent;
use super::kernel::{Centred, Kernel};
use super::setting::{ClassWeight, Strength};
use super::{Dual, FittedEstimator, Input, Job};
use crate::gram::Gram;
use crate::simd::exp;

#[derive(Clone, Copy)]
pub enum Loss {
    /// `ln(1 + exp(-y f))`
    Logistic,
    /// `½(y - f)²`. Its strength is `α = 1 / C`.
    Squared,
}

impl Loss {
    /// The loss's negated slope and its curvature.
    #[inline(always)]
    fn at(self, target: f64, output: f64) -> (f64, f64) {
        match self {
            Self::Logistic => {
                let odds = exp((target * output).clamp(-200.0, 200.0));
                let wrong = 1.0 / (1.0 + odds);
                (target * wrong, odds * wrong * wrong)
            }
            Self::Squared => (target - output, 1.0),
        }
    }

    /// The strength in scikit-learn's terms, for a kernel of this mean diagonal.
    fn absolute(self, strength: Strength, scale: f64) -> f64 {
        match self {
            Self::Logistic => strength.absolute(1.0 / scale),
            Self::Squared => strength.absolute(scale),
        }
    }

    /// C for the kernel as [`Centred`] scales it.
    fn scaled_c(self, strength: Strength, centred: &Centred) -> f64 {
        let strength = self.absolute(strength, centred.scale);
        let c = match self {
            Self::Logistic => centred.scale * strength,
            Self::Squared => centred.scale / strength,
        };
        c.clamp(1e-30, 1e30)
    }

    pub fn decide(
        self,
        strengths: impl Iterator<Item = Strength>,
        class_weight: ClassWeight,
        input: Input,
        jobs: &mut [Job],
    ) {
        let train = jobs[0].labels.len();
        let gram = input.gram(train);
        let (centred, basis) = prepare(&gram, train);
        let order = super::ascending(strengths.map(|strength| self.scaled_c(strength, &centred)));
        let shared = basis.shared_factors(self, order.iter().map(|point| point.1));
        for job in jobs {
            let mut descent = Descent::new(self, &centred, &basis, job.labels, class_weight);
            for (&(point, c), shared) in order.iter().zip(&shared) {
                let converged = descent.solve(c, shared.as_ref());
                let (coefficients, intercept) = descent.solution();
                centred.score(
                    centred.train..centred.rows,
                    &coefficients,
                    intercept,
                    job.record(point, converged),
                );
            }
        }
    }

    pub fn fit(
        self,
        strength: Strength,
        class_weight: ClassWeight,
        input: Input,
        labels: &[bool],
    ) -> FittedEstimator {
        let gram = input.gram(labels.len());
        let (centred, basis) = prepare(&gram, labels.len());
        let c = self.scaled_c(strength, &centred);
        let mut descent = Descent::new(self, &centred, &basis, labels, class_weight);
        descent.solve(c, basis.shared_factors(self, [c].into_iter())[0].as_ref());
        let (coefficients, intercept) = descent.solution();
        Dual::fitted(Kernel::Linear, &centred, &coefficients, intercept, input)
    }

    /// The number that a strength comes to on the first `train` subjects.
    pub fn resolve(self, strength: Strength, input: Input, train: usize) -> f64 {
        self.absolute(strength, Centred::new(Kernel::Linear, &input.gram(train), train).scale)
    }
}

fn prepare(gram: &Gram, train: usize) -> (Centred<'_>, Basis) {
    let centred = Centred::new(Kernel::Linear, gram, train);
    let basis = Basis::new(&centred, gram.width);
    (centred, basis)
}

/// Estimated seconds for one labelling.
pub fn cost(points: usize, train: usize, width: usize) -> f64 {
    let entries = if basis::is_narrow(train, width) { 2 * width + 30 } else { train + 30 };
    points as f64 * 12.0 * (500.0 + (train * entries) as f64 * 0.1) * 1e-9
}

#[cfg(test)]
mod tests {
    use ndarray::Array1;

    use super::*;
    use crate::learner::tests::{distance, noise};

    /// The two bases share no linear algebra, and only one of them follows a path here.
    #[test]
    fn both_bases_converge_to_the_same_values_whatever_the_rank_scale_and_signal() {
        let losses = [Loss::Logistic, Loss::Squared];
        let shapes = itertools::iproduct!([8, 40, 120], [1, 5, 35, 110], [0.0, 1.0, 3.0], losses);
        for (seed, (train, width, decay, loss)) in (0..).zip(shapes) {
            let scales: Array1<f64> = (1..=width).map(|j| (j as f64).powf(-decay)).collect();
            let mut features = noise(train + 10, width, seed) * scales;
            let labels: Vec<bool> = (0..train).map(|i| i % (2 + seed as usize % 5) == 0).collect();
            for (value, _) in features.column_mut(0).iter_mut().zip(&labels).filter(|pair| *pair.1)
            {
                *value += (seed % 7) as f64;
            }
            let gram = Gram::of(features.view(), train);
            let centred = Centred::new(Kernel::Linear, &gram, train);
            let columns = Basis::new(&centred, width.min(train - 1));
            let start = |basis| Descent::new(loss, &centred, basis, &labels, ClassWeight::Balanced);
            let mut on_path = start(&Basis::Subjects);
            for c in [1e-6, 0.01, 1.0, 1e2, 1e4, 1e7] {
                let shared = columns.shared_factors(loss, [c].into_iter());
                let [found, expected] =
                    [(&mut on_path, None), (&mut start(&columns), shared[0].as_ref())].map(
                        |(descent, shared)| {
                            assert!(descent.solve(c, shared), "seed {seed}, C {c}");
                            let ((coefficients, intercept), mut values) =
                                (descent.solution(), [0.0; 10]);
                            centred.score(
                                centred.train..centred.rows,
                                &coefficients,
                                intercept,
                                &mut values,
                            );
                            values
                        },
                    );
                let error = distance(&found, &expected);
                assert!(error < 1e-3, "seed {seed}, C {c}: off by {error}");
            }
        }
    }
}
