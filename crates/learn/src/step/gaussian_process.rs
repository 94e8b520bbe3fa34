//! This module implements Gaussian-process residualisation (Kostro et al. 2014), with
//! hyperparameters that all features share. With covariates `c` scaled to their range, a feature
//! has an unknown mean and covariance.
//!
//! `σ² (a cᵀc′ + b exp(−‖c − c′‖² / 2ℓ²) + I)`.
//!
//! `a`, `b`, `ℓ` and `σ` maximise the restricted likelihood of the fitting subjects, and everyone
//! loses the posterior mean. The squared exponential has low rank, so a pivoted Cholesky
//! factorisation turns it into a few terms: the fit is then a ridge regression, and an evaluation
//! of the likelihood does not touch a matrix of subjects × subjects.

use ndarray::{Array2, ArrayView1, ArrayView2, Axis, concatenate};
use orchestrator_simd::vectorised;

use super::regression::{self, LeastSquares};
use super::scatter::Scatter;
use super::{FittedStep, On, Problems, StepError, Training, Transformer, basis};
use crate::covariates::Covariates;
use crate::linalg;
use crate::simd::exp;
use crate::target::{ANY_TARGET, Targets};
use crate::tile::entries;
use crate::wording::{self, Wording};

/// The factorisation may miss this share of a subject's prior variance.
const MISSED_VARIANCE: f64 = 1e-5;
const MOST_KNOTS: usize = 256;
/// `ℓ` stays within this many halvings and doublings of the typical distance between subjects.
const OCTAVES: (f64, f64) = (-3.0, 2.0);
/// These are the bounds of `a` and `b`.
const RATIOS: (f64, f64) = (1e-8, 1e6);
/// A gain in deviance per feature that is below this is not worth another round.
const NEGLIGIBLE: f64 = 1e-4;

settings! {
    /// Removes smooth effects of covariates, linear or not.
    GaussianProcess {
        /// These cohort columns may be numeric or categorical.
        pub covariates: Covariates,
        #[serde(default)]
        pub on: On,
    }
}

const REFERENCE: &str = "Kostro D, Abdulkadir A, Durr A, et al. (2014). Correction of inter-scanner and \
    within-subject variance in structural MRI based automated diagnosing. NeuroImage 98, 405–415.";

impl Transformer for GaussianProcess {
    fn targets(&self) -> Targets {
        ANY_TARGET
    }

    fn wording(&self) -> Wording {
        let names = wording::names(self.covariates.written());
        let text = format!("cleared of the effects of {names} by Gaussian-process regression");
        super::fitted_on(Wording::new(text).citing(REFERENCE), self.by, self.on)
    }

    fn fit(&self, training: &Training) -> Result<Option<FittedStep>, StepError> {
        let scatter = training.scatter();
        let refine = |problem: &mut LeastSquares| maximise_likelihood(problem, &scatter);
        regression::fit(training, &self.covariates, self.on, self.by.is_some(), &refine).map(Some)
    }

    fn seconds(&self) -> f64 {
        3e-9
    }

    fn maps_subjects(&self) -> bool {
        true
    }

    fn terms(&self) -> Option<&Covariates> {
        Some(&self.covariates)
    }

    fn models_sites(&self) -> bool {
        regression::models_sites(&self.covariates, self.by)
    }

    fn reads_labels(&self) -> bool {
        self.on == On::Controls
    }

    fn problems(&self) -> Problems {
        let remedy = r#"name the columns to remove, as in covariates = ["age", "sex"]"#;
        Vec::from_iter(self.covariates.is_empty().then(|| ("covariates", remedy.to_owned())))
    }
}

/// The products of these terms give the squared exponential kernel.
#[derive(Clone, Debug, PartialEq)]
pub struct Curve {
    pub length: f64,
    pub knots: Vec<Knot>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Knot {
    pub at: Vec<f64>,
    /// These are the values of the terms so far at this knot, of which the last is its own.
    pub terms: Vec<f64>,
    /// This is the mean of this knot's term over the fitting subjects.
    pub mean: f64,
}

impl Curve {
    /// Returns the curve through `points`, which is covariates × subjects, and its terms there.
    fn fit(points: ArrayView2<f64>, length: f64) -> (Self, Array2<f64>) {
        let count = points.ncols();
        let mut curve = Self { length, knots: Vec::new() };
        let (mut terms, mut missed) = (Vec::with_capacity(32 * count), vec![1.0; count]);
        while curve.size() < MOST_KNOTS {
            // Only a clear lead displaces an earlier subject, so that rounding does not choose.
            let (mut worst, mut lead) = (0, 1.001 * missed[0]);
            for (subject, &missed) in missed.iter().enumerate() {
                if missed > lead {
                    (worst, lead) = (subject, 1.001 * missed);
                }
            }
            if missed[worst] <= MISSED_VARIANCE {
                break;
            }
            let earlier = terms.iter().skip(worst).step_by(count).copied();
            let own = earlier.chain([missed[worst].sqrt()]).collect();
            let mut knot = Knot { at: points.column(worst).to_vec(), terms: own, mean: 0.0 };
            let term = knot.append_term(points, length, &mut terms);
            knot.mean = ArrayView1::from(term).sum() / count as f64;
            missed.iter_mut().zip(term).for_each(|(missed, x)| *missed -= x * x);
            curve.knots.push(knot);
        }
        let terms = curve.centred(terms, count);
        (curve, terms)
    }

    pub(super) fn size(&self) -> usize {
        self.knots.len()
    }

    /// Turns covariates × subjects into terms × subjects.
    pub(super) fn terms(&self, points: ArrayView2<f64>) -> Array2<f64> {
        let mut terms = Vec::with_capacity(self.size() * points.ncols());
        for knot in &self.knots {
            knot.append_term(points, self.length, &mut terms);
        }
        self.centred(terms, points.ncols())
    }

    fn centred(&self, terms: Vec<f64>, count: usize) -> Array2<f64> {
        let mut terms = Array2::from_shape_vec((self.size(), count), terms).expect("whole rows");
        for (mut term, knot) in terms.rows_mut().into_iter().zip(&self.knots) {
            term -= knot.mean;
        }
        terms
    }
}

impl Knot {
    /// Adds a row to `terms`: the kernel between this knot and `points`, less what the earlier rows
    /// account for.
    fn append_term<'a>(
        &self,
        points: ArrayView2<f64>,
        length: f64,
        terms: &'a mut Vec<f64>,
    ) -> &'a [f64] {
        let (count, start) = (points.ncols(), terms.len());
        terms.resize(start + count, 0.0);
        let (earlier, term) = terms.split_at_mut(start);
        let (own, before) = self.terms.split_last().expect("a knot has its own term");
        let (decay, shrink) = (-0.5 / (length * length), own.recip());
        vectorised(
            #[inline(always)]
            || {
                for (covariate, at) in points.rows().into_iter().zip(&self.at) {
                    for (square, x) in term.iter_mut().zip(entries(covariate)) {
                        *square += (x - at) * (x - at);
                    }
                }
                for square in term.iter_mut() {
                    *square = exp(decay * *square);
                }
                // Four rows to a pass, since storing the term sets the pace.
                let (fours, rest) = before.as_chunks::<4>();
                let mut rows = earlier.chunks_exact(count.max(1));
                for here in fours {
                    let mut next = || &rows.next().unwrap_or_default()[..term.len()];
                    let (a, b, c, d) = (next(), next(), next(), next());
                    for (i, term) in term.iter_mut().enumerate() {
                        *term -=
                            (here[0] * a[i] + here[1] * b[i]) + (here[2] * c[i] + here[3] * d[i]);
                    }
                }
                for (here, row) in rest.iter().zip(rows) {
                    term.iter_mut().zip(row).for_each(|(term, other)| *term -= here * other);
                }
                term.iter_mut().for_each(|term| *term *= shrink);
            },
        );
        term
    }
}

/// Gives the problem the curve and penalties that are most likely. `scatter` is that of all
/// training subjects.
fn maximise_likelihood(problem: &mut LeastSquares, scatter: &Scatter) {
    let (positions, groups) = (problem.positions, problem.groups);
    let count = positions.len();
    let own = scatter.select(positions);
    let total = own.total() - groups.iter().map(|group| own.of_mean(group)).sum::<f64>();
    let distance = (2.0 * problem.terms.iter().map(|x| x * x).sum::<f64>() / count as f64).sqrt();
    let linear = problem.terms.nrows();
    if count < groups.len() + 2 || total <= super::RESIDUE * own.total() || distance == 0.0 {
        problem.penalties.fill(RATIOS.0.recip());
        return;
    }

    let attempt = |octave: f64, start: [f64; 2]| {
        let (curve, bends) = Curve::fit(problem.terms.view(), distance * octave.exp2());
        let terms = concatenate![Axis(0), problem.terms, bends];
        let mut centred = terms.clone();
        basis::centre(&mut centred, groups);
        let likelihood = Likelihood {
            overlap: linalg::product(centred.view(), centred.t()),
            signal: own.along(centred.view()),
            total,
            freedom: (count - groups.len()) as f64,
            linear,
        };
        let (ratios, deviance) = likelihood.maximise(start);
        Attempt { curve, terms, ratios, deviance }
    };
    let best = search_length(&attempt, [1.0 / count as f64; 2]);

    problem.penalties.fill(best.ratios[0].recip());
    if best.ratios[1] > 2.0 * RATIOS.0 {
        problem.penalties.resize(best.terms.nrows(), best.ratios[1].recip());
        problem.terms = best.terms;
        problem.basis.curve = Some(best.curve);
    }
}

/// This is the best fit at one length scale.
struct Attempt {
    curve: Curve,
    terms: Array2<f64>,
    ratios: [f64; 2],
    deviance: f64,
}

/// Walks downhill by octaves, shorter lengths first, and then to the vertices of parabolas.
fn search_length(attempt: &dyn Fn(f64, [f64; 2]) -> Attempt, start: [f64; 2]) -> Attempt {
    let (mut octave, mut best) = (0.0, attempt(0.0, start));
    // The nearest octaves tried below and above the best, with their deviances.
    let mut beside = [None; 2];
    for _ in 0..8 {
        let next = match beside {
            [None, _] if octave > OCTAVES.0 => octave - 1.0,
            [_, None] if octave < OCTAVES.1 => octave + 1.0,
            [Some(below), Some(above)] => {
                let slope = |(x, y): (f64, f64)| (y - best.deviance) / (x - octave);
                let bend = (slope(above) - slope(below)) / (above.0 - below.0);
                let step = ((above.0 - octave) - slope(above) / bend) / 2.0;
                let inside = below.0 < octave + step && octave + step < above.0;
                if !(inside && bend * step * step > NEGLIGIBLE) {
                    break;
                }
                octave + step
            }
            _ => break,
        };
        let (found, side) = (attempt(next, best.ratios), usize::from(next > octave));
        if found.deviance < best.deviance - NEGLIGIBLE {
            beside[1 - side] = Some((octave, best.deviance));
            (octave, best) = (next, found);
        } else {
            beside[side] = Some((next, found.deviance));
        }
    }
    best
}

/// With centred terms `Z`, features `X` and prior variances `σ² D`, the deviance per feature is
/// `ln det(I + D ZZᵀ) + ν ln(tr XXᵀ − tr((D⁻¹ + ZZᵀ)⁻¹ Z XXᵀ Zᵀ))` at the best `σ`.
struct Likelihood {
    /// This is `ZZᵀ`.
    overlap: Array2<f64>,
    /// This is `Z XXᵀ Zᵀ`.
    signal: Array2<f64>,
    /// This is `tr XXᵀ`.
    total: f64,
    /// This is `ν`.
    freedom: f64,
    /// So many terms have the variance `a`, and the rest have `b`.
    linear: usize,
}

/// Derivatives are by the relative changes of `a` and `b`.
struct Point {
    deviance: f64,
    gradient: [f64; 2],
    information: [[f64; 2]; 2],
}

impl Likelihood {
    /// Finds `a` and `b` by Fisher scoring within their bounds, and returns them with the deviance
    /// there.
    fn maximise(&self, mut ratios: [f64; 2]) -> ([f64; 2], f64) {
        let mut point = self.at(ratios);
        for _ in 0..50 {
            let bounds = ratios.map(|ratio| (RATIOS.0 / ratio - 1.0, RATIOS.1 / ratio - 1.0));
            let step = point.step(bounds);
            if point.expected_gain(step) < NEGLIGIBLE {
                break;
            }
            let better = (0..12).find_map(|halvings| {
                let share = 0.5_f64.powi(halvings);
                let next = [0, 1].map(|k| (ratios[k] * (1.0 + share * step[k])).max(RATIOS.0));
                Some((next, self.at(next))).filter(|next| next.1.deviance < point.deviance)
            });
            let Some(better) = better else { break };
            (ratios, point) = better;
        }
        (ratios, point.deviance)
    }

    fn at(&self, ratios: [f64; 2]) -> Point {
        let size = self.overlap.nrows();
        let kinds = [0..self.linear, self.linear..size];
        let kind = |term: usize| usize::from(term >= self.linear);
        let mut inverse = self.overlap.clone();
        (0..size).for_each(|term| inverse[[term, term]] += ratios[kind(term)].recip());
        let log_determinant = linalg::invert(&mut inverse, 0.0)
            + kinds[0].len() as f64 * ratios[0].ln()
            + kinds[1].len() as f64 * ratios[1].ln();
        let explained = linalg::product(inverse.view(), self.signal.view());
        let residual = (self.total - explained.diag().sum()).max(super::RESIDUE * self.total);

        let (mut used, mut gradient, mut information) = ([0.0; 2], [0.0; 2], [[0.0; 2]; 2]);
        for (i, mut row) in inverse.rows_mut().into_iter().enumerate() {
            let k = kind(i);
            gradient[k] -= self.freedom * row.dot(&explained.row(i)) / (ratios[k] * residual);
            row[i] -= ratios[k];
            used[k] -= row[i] / ratios[k];
            for l in 0..2 {
                let part = ArrayView1::from(&entries(row.view())[kinds[l].clone()]);
                information[k][l] += part.dot(&part) / (ratios[k] * ratios[l]);
            }
        }
        gradient = [0, 1].map(|k| gradient[k] + used[k]);
        for (k, l) in [(0, 0), (0, 1), (1, 0), (1, 1)] {
            information[k][l] -= used[k] * used[l] / self.freedom;
        }
        Point { deviance: log_determinant + self.freedom * residual.ln(), gradient, information }
    }
}

impl Point {
    fn expected_gain(&self, [x, y]: [f64; 2]) -> f64 {
        let ([g, h], [[a, b], [_, c]]) = (self.gradient, self.information);
        -(g * x + h * y + 0.5 * (a * x * x + c * y * y) + b * x * y)
    }

    /// Returns the step that gains most: it is free in both ratios, or has one at a bound.
    fn step(&self, bounds: [(f64, f64); 2]) -> [f64; 2] {
        let ([g, h], [[a, b], [_, c]]) = (self.gradient, self.information);
        let clamp = |step: [f64; 2]| [0, 1].map(|k| step[k].clamp(bounds[k].0, bounds[k].1));
        let free = [(b * h - c * g) / (a * c - b * b), (b * g - a * h) / (a * c - b * b)];
        let first_held = [bounds[0].0, bounds[0].1].map(|x| [x, -(h + b * x) / c]);
        let second_held = [bounds[1].0, bounds[1].1].map(|y| [-(g + b * y) / a, y]);
        let steps = [free].into_iter().chain(first_held).chain(second_held).map(clamp);
        steps.fold([0.0; 2], |best, step| {
            if self.expected_gain(step) > self.expected_gain(best) { step } else { best }
        })
    }
}
