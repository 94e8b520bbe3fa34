//! This module holds a candidate, fitted on one training set as the nested search fits it.

use std::borrow::Cow;

use ndarray::{Array1, Array2, ArrayView1, Axis, stack};
use orchestrator_learn::cv::{Candidate, InputForm, Prepared, side_by_side};
use orchestrator_learn::gram::Gram;
use orchestrator_learn::learner::{self, FittedEstimator, Input, Kernel};
use orchestrator_learn::pipeline::{Carried, TrainedSteps, Wanted, reads_labels};
use orchestrator_learn::random::Seed;
use orchestrator_learn::source::Source;
use orchestrator_learn::step::StepError;
use orchestrator_learn::subjects::{Rows, Subjects};
use orchestrator_learn::target::{Label, Target};

use crate::predictor::{FinalEstimator, Predictor, mean};
use crate::weights::{Attribution, Quantity};

/// This holds what a [`FittedPipeline`] is fitted on.
pub struct TrainingData<'a> {
    /// There is one for each branch.
    pub sources: &'a [&'a dyn Source],
    pub subjects: &'a Subjects,
    pub rows: &'a [usize],
    pub target: Target,
    /// The fit gives this one of the target's outputs.
    pub output: usize,
    /// These belong to `rows`.
    pub labels: &'a [Label],
    pub seed: Seed,
    /// By branch, this holds the Gram matrix of `rows` after the head of its steps, where that is
    /// at hand.
    pub heads: Vec<Option<Gram>>,
}

pub struct FittedPipeline<'a> {
    /// Each comes with what its kernel is multiplied by.
    branches: Vec<(TrainedSteps<'a>, f64)>,
    subjects: usize,
    form: MeanFit,
}

/// This is the mean of the learner's fits, of which downsampling makes several.
enum MeanFit {
    Linear {
        direction: Direction,
        /// These belong to the training subjects.
        decisions: Array1<f64>,
    },
    Kernel(Vec<(Vec<usize>, FittedEstimator)>),
    Features(Vec<FittedEstimator>),
}

enum Direction {
    /// This holds a coefficient for each training subject.
    Dual(Array1<f64>),
    /// For each branch, this holds a weight for each feature.
    Primal(Vec<Array1<f64>>),
}

impl<'a> FittedPipeline<'a> {
    /// `mix` has the weight of each branch's kernel. Only a `lasting` fit can give a predictor.
    pub fn fit(
        candidate: &Candidate,
        mix: &[f64],
        mut training: TrainingData<'a>,
        lasting: bool,
    ) -> Result<Self, StepError> {
        let (labels, heads) = (training.labels, std::mem::take(&mut training.heads));
        let (branches, prepared) = fit_steps(candidate, mix, &training, (labels, heads), lasting)?;
        let form = MeanFit::fit(candidate, &training, labels, &prepared, &branches);
        Ok(Self { branches, subjects: training.rows.len(), form })
    }

    /// Fits a linear learner on each of the `labellings` in place of the training's own. Returns, for
    /// each, the largest magnitude of any feature's correlation with the decision values.
    pub fn largest_correlations(
        candidate: &Candidate,
        mix: &[f64],
        training: TrainingData<'a>,
        labellings: &[Vec<Label>],
    ) -> Result<Vec<f32>, StepError> {
        // Steps that read no label are fitted once for all labellings.
        let reads_labels = candidate.preparation.branches.iter().any(|steps| reads_labels(steps));
        let mut largest = Vec::new();
        for labellings in labellings.chunks(if reads_labels { 1 } else { labellings.len().max(1) })
        {
            let heads =
                training.heads.iter().map(|head| head.as_ref().filter(|_| !reads_labels).cloned());
            let (branches, prepared) =
                fit_steps(candidate, mix, &training, (&labellings[0], heads.collect()), false)?;
            let mut all = Array2::zeros((labellings.len(), training.rows.len()));
            for (labels, mut row) in labellings.iter().zip(all.rows_mut()) {
                if let MeanFit::Linear { decisions, .. } =
                    MeanFit::fit(candidate, &training, labels, &prepared, &branches)
                {
                    row.assign(&decisions);
                }
            }
            let each = branches
                .iter()
                .map(|(steps, _)| steps.largest_correlations(all.view()))
                .collect::<Vec<_>>();
            largest.extend(
                (0..labellings.len())
                    .map(|at| each.iter().fold(0.0, |most, own| own[at].max(most)) as f32),
            );
        }
        Ok(largest)
    }

    /// Returns a value for each input feature of the branches in turn, or why there is none.
    /// `patterned` asks for a linear model's pattern and correlations too.
    pub fn attribution(&self, patterned: bool) -> Result<Attribution, &'static str> {
        let learners = match &self.form {
            MeanFit::Linear { direction, decisions } => {
                let carry =
                    |(branch, (steps, weight)): (usize, &(TrainedSteps, f64))| match direction {
                        Direction::Dual(coefficients) => {
                            steps.carry_back_sum((coefficients * *weight).view())
                        }
                        Direction::Primal(weights) => steps.carry_back(weights[branch].view()),
                    };
                let carried: Vec<Carried> = self.branches.iter().enumerate().map(carry).collect();
                let patterns =
                    self.branches.iter().flat_map(|(steps, _)| steps.pattern(decisions.view()));
                let correlations = self
                    .branches
                    .iter()
                    .flat_map(|(steps, _)| steps.correlations(decisions.view()));
                return Ok(Attribution {
                    quantity: Quantity::Weight,
                    weights: singles(carried.iter().flat_map(|part| &part.weights).copied()),
                    scaled: singles(carried.iter().flat_map(|part| &part.scaled).copied()),
                    pattern: patterned.then(|| singles(patterns)),
                    correlation: patterned.then(|| singles(correlations)),
                });
            }
            MeanFit::Kernel(_) => {
                return Err("its kernel is not linear, so its features have no weights");
            }
            MeanFit::Features(learners) => learners,
        };
        let each: Option<Vec<_>> = learners.iter().map(FittedEstimator::importances).collect();
        let values = mean(each.ok_or("it was trained on one class")?.into_iter());
        let placed = self.branches.iter().zip(by_branch(&values, &self.branches));
        let placed: Option<Vec<_>> =
            placed.map(|((steps, _), values)| steps.place(values.view())).collect();
        let placed =
            placed.ok_or("it is not linear, and works on components that mix all features")?;
        let weights = singles(placed.into_iter().flatten());
        let votes = matches!(learners[0], FittedEstimator::Weird(_));
        let quantity = if votes { Quantity::Vote } else { Quantity::Importance };
        Ok(Attribution {
            quantity,
            scaled: weights.clone(),
            weights,
            pattern: None,
            correlation: None,
        })
    }

    /// Returns about how many bytes [`Self::predictor`] takes in a file.
    pub fn size(&self) -> u64 {
        let of_branch = |(steps, _): &(TrainedSteps, f64)| match self.form {
            MeanFit::Linear { .. } => steps.frozen_size(true) + steps.width(),
            MeanFit::Kernel(_) => steps.frozen_size(false) + self.subjects * steps.width(),
            MeanFit::Features(_) => steps.frozen_size(false),
        };
        9 * self.branches.iter().map(of_branch).sum::<usize>() as u64
    }

    pub fn predictor(self) -> Predictor {
        let frozen = || {
            self.branches
                .iter()
                .map(|(steps, weight)| (steps.freeze(None), weight.sqrt()))
                .collect()
        };
        match self.form {
            MeanFit::Linear { direction, decisions } => {
                let everyone = Array1::from_elem(self.subjects, (self.subjects as f64).recip());
                let mut intercept = decisions.dot(&everyone);
                let mut branches = Vec::new();
                for (branch, (steps, weight)) in self.branches.iter().enumerate() {
                    let (centre, weights) = match &direction {
                        Direction::Dual(coefficients) => {
                            let sums =
                                steps.combine(stack![Axis(0), everyone, *coefficients].view());
                            (sums.row(0).to_owned(), &sums.row(1) * *weight)
                        }
                        Direction::Primal(weights) => {
                            let centre = steps.combine(everyone.view().insert_axis(Axis(0)));
                            (centre.remove_axis(Axis(0)), weights[branch].clone())
                        }
                    };
                    intercept -= weights.dot(&centre);
                    branches.push((steps.freeze(Some(weights.view())), 1.0));
                }
                Predictor { branches, estimator: FinalEstimator::Linear { intercept } }
            }
            MeanFit::Kernel(machines) => {
                let branches = self
                    .branches
                    .iter()
                    .map(|(steps, weight)| (steps.features().into(), weight.sqrt()));
                let training = side_by_side(branches.collect());
                Predictor {
                    branches: frozen(),
                    estimator: FinalEstimator::Kernel { training, machines },
                }
            }
            MeanFit::Features(learners) => {
                Predictor { branches: frozen(), estimator: FinalEstimator::Features(learners) }
            }
        }
    }
}

/// Fits each branch's steps on `labels`, and returns them with the learner's input.
fn fit_steps<'a>(
    candidate: &Candidate,
    mix: &[f64],
    &TrainingData { sources, subjects, rows, .. }: &TrainingData<'a>,
    (labels, heads): (&[Label], Vec<Option<Gram>>),
    lasting: bool,
) -> Result<(Vec<(TrainedSteps<'a>, f64)>, Prepared), StepError> {
    let width = sources.iter().map(|source| source.width()).sum();
    let gram = candidate.form(rows.len(), width) == InputForm::Gram;
    let mut branches = Vec::new();
    for (steps, &source, head, &weight) in
        itertools::izip!(&candidate.preparation.branches, sources, heads, mix)
    {
        let needs = Wanted { gram, head, frozen: lasting };
        branches.push((TrainedSteps::fit(steps, source, subjects, rows, labels, needs)?, weight));
    }
    let prepare = |(steps, _): &mut (TrainedSteps, f64)| {
        Cow::Owned(match steps.take_gram() {
            Some(gram) => Prepared::Gram(gram),
            None => Prepared::Features(steps.features()),
        })
    };
    let prepared = Prepared::join(branches.iter_mut().map(prepare).collect(), mix);
    Ok((branches, prepared))
}

impl MeanFit {
    fn fit(
        candidate: &Candidate,
        &TrainingData { subjects, rows, target, output, seed, .. }: &TrainingData,
        labels: &[Label],
        prepared: &Prepared,
        branches: &[(TrainedSteps, f64)],
    ) -> Self {
        let fit = Rows { train: rows.to_vec(), ..Rows::default() };
        let samples = candidate.preparation.samples(subjects, &fit, labels, seed);
        let samples = samples.unwrap_or_else(|| vec![(0..rows.len()).collect()]);
        let fit = |sample: &Vec<usize>| {
            let labels: Vec<Label> = sample.iter().map(|&position| labels[position]).collect();
            prepared.input().select(sample, |input| {
                learner::fit(&candidate.learner, input, target, output, &labels, seed)
            })
        };
        let fits: Vec<FittedEstimator> = samples.iter().map(fit).collect();
        match prepared {
            Prepared::Gram(gram) => {
                Self::of_machines(samples.into_iter().zip(fits).collect(), gram)
            }
            Prepared::Features(features) => Self::of_learners(fits, features, branches),
        }
    }

    /// Each machine was fitted on some rows of `gram`.
    fn of_machines(machines: Vec<(Vec<usize>, FittedEstimator)>, gram: &Gram) -> Self {
        let (mut coefficients, mut decisions) =
            (Array1::zeros(gram.rows()), Array1::zeros(gram.rows()));
        for (sample, machine) in &machines {
            let mut own = Array1::<f64>::zeros(gram.rows());
            let intercept = match machine {
                FittedEstimator::Dual(dual) if dual.kernel == Kernel::Linear => {
                    // Rounding leaves the sum near zero, and the features' mean would magnify it.
                    let excess = dual.coefficients.iter().sum::<f64>() / sample.len() as f64;
                    sample
                        .iter()
                        .zip(&dual.coefficients)
                        .for_each(|(&row, c)| own[row] = c - excess);
                    dual.intercept
                }
                &FittedEstimator::Constant(value) => value,
                _ => return Self::Kernel(machines),
            };
            let values = gram.products.dot(&own);
            let centre = sample.iter().map(|&row| values[row]).sum::<f64>() / sample.len() as f64;
            decisions += &(values + (intercept - centre));
            coefficients += &own;
        }
        let count = machines.len() as f64;
        Self::Linear {
            direction: Direction::Dual(coefficients / count),
            decisions: decisions / count,
        }
    }

    fn of_learners(
        learners: Vec<FittedEstimator>,
        features: &Array2<f64>,
        branches: &[(TrainedSteps, f64)],
    ) -> Self {
        if !learners.iter().all(|learner| matches!(learner, FittedEstimator::Linear { .. })) {
            return Self::Features(learners);
        }
        let decide =
            |learner: &FittedEstimator| learner.decide(Input::Features(features.view()), 0);
        let weights =
            mean(learners.iter().map(|learner| learner.importances().unwrap_or_default()));
        Self::Linear {
            direction: Direction::Primal(by_branch(&weights, branches)),
            decisions: mean(learners.iter().map(decide)).into(),
        }
    }
}

/// Cuts a value for each of the learner's features into those of each branch.
fn by_branch(mut values: &[f64], branches: &[(TrainedSteps, f64)]) -> Vec<Array1<f64>> {
    let mut take = |count| values.split_off(..count).expect("the branches make up the features");
    branches.iter().map(|(steps, _)| ArrayView1::from(take(steps.width())).to_owned()).collect()
}

fn singles(values: impl Iterator<Item = f64>) -> Vec<f32> {
    values.map(|value| value as f32).collect()
}
