//! This module makes the tasks that fit one learner again, on the training sets of one subcohort.

use std::ops::Range;

use orchestrator_features::Dataset;
use orchestrator_learn::cv::{Candidate, Chosen, InputForm};
use orchestrator_learn::learner::{Cost, Shape};
use orchestrator_learn::pipeline::{self, SourceShape};
use orchestrator_learn::step::Step;
use orchestrator_model::weights::Attribution;
use orchestrator_model::{Predictor, site_predictability};
use orchestrator_task::kind::{Kind, fetch, output};
use orchestrator_task::{Artifact, Failure, Outputs, Runner, Task};
use orchestrator_workflow::Workflow;

use super::estimate::{pattern_cost, refit_bytes, refit_seconds};
use super::sites;
use super::tasks::{
    ATTRIBUTION, Attributing, Decide, FoldWeights, LearnerInputs, PREDICTOR, PermutePattern,
    PredictSites, Refit, TrainingSet,
};
use crate::evaluate::{CvResult, LearnerData};
use crate::plan::Subcohort;

#[derive(Clone)]
pub struct Refitter<'a> {
    runner: &'a dyn Runner,
    dataset: &'a Dataset,
    pub found: &'a CvResult,
    pub data: &'a LearnerData,
    supply: LearnerInputs,
    features: Vec<Artifact>,
    /// Its fits give this one of the target's outputs.
    pub output: usize,
}

/// This is a linear learner that was refitted on all its training subjects.
pub struct LinearFit {
    outputs: Outputs,
}

impl<'a> Refitter<'a> {
    /// Returns `None` for a late fusion.
    pub fn of(runner: &'a dyn Runner, dataset: &'a Dataset, found: &'a CvResult) -> Option<Self> {
        let data = found.data.as_ref()?;
        let branches = data.branches.iter().map(|branch| &branch.modalities[..]);
        let (supply, features) =
            LearnerInputs::of(dataset, branches, &data.cohort, data.subjects.clone());
        Some(Self { runner, dataset, found, data, supply, features, output: 0 })
    }

    /// Returns the refitter of another of the target's outputs, which is one class against the rest.
    pub fn of_output(&self, output: usize) -> Self {
        Self { output, ..self.clone() }
    }

    /// Returns what an outer split chose, with the weights of its branches, if it fitted anything.
    pub fn chosen(&self, split: usize) -> Option<(&'a Candidate, &'a [f64])> {
        let Chosen::Candidate { candidate, mix } =
            &self.found.folds.get(split)?.tuning.as_ref()?.chosen
        else {
            return None;
        };
        Some((candidate, &mix[..])).filter(|_| !self.rows(split).is_empty())
    }

    pub fn rows(&self, split: usize) -> &'a [usize] {
        let splits = &self.data.splits;
        &splits.fits[splits.outer[split].fit].train
    }

    pub fn width(&self) -> usize {
        self.supply.width()
    }

    /// Returns the first split's predictor and weights. Saving and describing share the task.
    pub async fn whole(&self, workflow: &Workflow) -> Result<Option<Outputs>, Failure> {
        let (settings, mut inputs) = (&workflow.outputs, self.features.clone());
        let Some(training_set) = self.training_set(0, &mut inputs) else { return Ok(None) };
        let limit =
            if settings.models { (settings.max_model_megabytes * 1e6).ceil() as u64 } else { 0 };
        let attributing =
            if settings.weights { Attributing::WithPattern } else { Attributing::Nothing };
        self.refit(training_set, inputs, limit, attributing).await.map(Some)
    }

    /// Returns the first split's predictor, for other sites to score with.
    ///
    /// It reads no stored kernel. Which kernels are stored depends on the cohort's size, they round
    /// differently, and a site's ledger must recognise weights that have left before.
    pub async fn for_sites(&self) -> Result<Option<LinearFit>, Failure> {
        let Some(mut training_set) = self.training_set(0, &mut Vec::new()) else { return Ok(None) };
        training_set.kernels.fill(None);
        let outputs =
            self.refit(training_set, self.features.clone(), u64::MAX, Attributing::Weights).await?;
        Ok(Some(LinearFit { outputs }))
    }

    /// Returns a weight for each feature of the branches in turn.
    pub async fn weights(&self, fit: &LinearFit) -> Result<Vec<f64>, Failure> {
        let Attribution { weights, .. } = fetch(self.runner, &fit.outputs, ATTRIBUTION).await?;
        Ok(weights.into_iter().map(f64::from).collect())
    }

    /// Returns a fit's mean raw value over the subjects that it was trained on.
    pub async fn training_mean(&self, fit: &LinearFit) -> Result<f64, Failure> {
        let columns =
            self.supply.branches.iter().map(|(selection, _)| (0..selection.width()).collect());
        let decide =
            Decide { supply: self.supply.clone(), columns: columns.collect(), unseen: Vec::new() };
        let sites = sites(self.dataset, self.data.cohort.iter().copied());
        let predictor = output(&fit.outputs, PREDICTOR)?;
        let found = decide.ask(self.runner, self.features.clone(), predictor, &sites).await?;
        let rows = self.rows(0);
        Ok(rows.iter().map(|&row| found.values()[row]).sum::<f64>() / rows.len() as f64)
    }

    pub async fn predictor(&self, fit: &LinearFit) -> Result<Predictor, Failure> {
        fetch(self.runner, &fit.outputs, PREDICTOR).await
    }

    async fn refit(
        &self,
        training_set: TrainingSet,
        inputs: Vec<Artifact>,
        limit: u64,
        attributing: Attributing,
    ) -> Result<Outputs, Failure> {
        let (point, has_pca) =
            (&training_set.candidate.learner, |step: &Step| matches!(step, Step::Pca(_)));
        let mut steps = training_set.candidate.preparation.branches.iter().flatten();
        let is_bulky =
            point.shape() == Shape::CurvedKernel || (point.needs_features() && steps.any(has_pca));
        // Parameters are held as tiles, then whole, and then encoded.
        let per_feature = if is_bulky {
            training_set.rows.len()
        } else {
            16 + 2 * self.data.subjects.sites.names.len()
        };
        let kept = 3 * limit.min(9 * (per_feature * self.width()) as u64);
        let (memory, cost) = (self.memory(&training_set) + kept, 2.0 * self.cost(0));
        let refit = Refit { supply: self.supply.clone(), training_set, limit, attributing };
        self.runner.run(self.task(&refit, inputs, memory, cost)).await
    }

    /// Returns the task that gives the weights in these splits, each of which has
    /// [chosen](Self::chosen) something.
    pub fn fold_weights(&self, splits: &[usize]) -> Task {
        let mut inputs = self.features.clone();
        let training_sets =
            splits.iter().filter_map(|&split| self.training_set(split, &mut inputs)).collect();
        self.weights_of(
            training_sets,
            inputs,
            false,
            splits.iter().map(|&split| self.cost(split)).sum(),
        )
    }

    /// Returns the task that fits what the first split chose on each of two `halves` of its rows.
    /// It gives the `correlations` with the decision values, or else the weights.
    pub fn half_weights(&self, halves: [&[usize]; 2], correlations: bool) -> Task {
        let mut inputs = self.features.clone();
        let training_sets =
            halves.iter().filter_map(|rows| self.training_set_on(0, rows, &mut inputs)).collect();
        self.weights_of(training_sets, inputs, correlations, self.cost(0))
    }

    /// Returns estimates of the seconds that a block of permuted refits takes once, and for each.
    pub fn pattern_cost(&self) -> Cost {
        let Some((candidate, _)) = self.chosen(0) else { return Cost { shared: 0.0, each: 0.0 } };
        pattern_cost(candidate, self.data.target, self.rows(0).len(), self.width(), self.cost(0))
    }

    /// Returns the task that refits what the first split chose under some permutations of its subcohort.
    pub fn pattern_null(
        &self,
        subcohort: &Subcohort,
        numbers: Range<usize>,
    ) -> Result<Task, Failure> {
        let mut inputs = self.features.clone();
        let training_set = self
            .training_set(0, &mut inputs)
            .ok_or_else(|| Failure::system("a model without a fit has no pattern"))?;
        let place = |&row: &usize| {
            subcohort.subjects.partition_point(|&subject| subject < self.data.cohort[row])
        };
        let (subjects, Cost { shared, each }) =
            (training_set.rows.iter().map(place).collect(), self.pattern_cost());
        let (memory, cost) = (self.memory(&training_set), shared + each * numbers.len() as f64);
        let (design, responses) = (subcohort.design.clone(), subcohort.responses.clone());
        let kind = PermutePattern {
            supply: self.supply.clone(),
            training_set,
            design,
            responses,
            subjects,
            numbers,
        };
        Ok(self.task(&kind, inputs, memory, cost))
    }

    fn weights_of(
        &self,
        training_sets: Vec<TrainingSet>,
        inputs: Vec<Artifact>,
        correlations: bool,
        cost: f64,
    ) -> Task {
        let memory =
            training_sets.iter().map(|training_set| self.memory(training_set)).max().unwrap_or(0);
        let memory = memory + (8 * training_sets.len() * self.width()) as u64;
        self.task(
            &FoldWeights { supply: self.supply.clone(), training_sets, correlations },
            inputs,
            memory,
            cost,
        )
    }

    /// Returns the task for the first split, if its steps model sites and it has several.
    pub fn site_predictability(&self) -> Option<Task> {
        let steps = self.chosen(0)?.0.preparation.branches.clone();
        let sample = site_predictability::sample(&self.data.subjects, self.rows(0));
        if sample.len() < 2 || !steps.iter().flatten().any(Step::models_sites) {
            return None;
        }
        let count = sample.iter().map(Vec::len).sum();
        let embedded =
            self.supply.branches.iter().map(|branch| &branch.0).filter(|s| s.has_covariances());
        let width = embedded.map(|selection| selection.width()).sum();
        let embedded = SourceShape { width, has_covariances: true, has_gaps: false };
        let memory = pipeline::gram_memory(&[], count, embedded)
            + 40_000 * (self.data.cohort.len() * steps.len()) as u64;
        let cost = 0.1 + pipeline::gram_cost(&[], count, embedded);
        let kind = PredictSites {
            supply: self.supply.clone(),
            labels: self.data.labels.clone(),
            steps,
            sample,
        };
        Some(self.task(&kind, self.features.clone(), memory, cost))
    }

    /// Returns an estimate of the seconds to refit a split.
    pub fn cost(&self, split: usize) -> f64 {
        let Some((candidate, _)) = self.chosen(split) else { return 0.0 };
        let (rows, shapes) = (self.rows(split).len(), self.shapes());
        let stored = (0..shapes.len()).filter(|&branch| self.kernel(split, branch).is_some());
        let spared = stored
            .map(|branch| pipeline::gram_cost(&[], rows, SourceShape::plain(shapes[branch].width)));
        refit_seconds(candidate, self.data.target, rows, &shapes) - spared.sum::<f64>()
    }

    fn shapes(&self) -> Vec<SourceShape> {
        self.supply.branches.iter().map(|(selection, _)| selection.shape()).collect()
    }

    fn kernel(&self, split: usize, branch: usize) -> Option<(Artifact, bool)> {
        let takes_kernel = |chosen: &Candidate| {
            chosen.form(self.rows(split).len(), self.width()) == InputForm::Gram
        };
        let (candidate, _) = self.chosen(split).filter(|(chosen, _)| takes_kernel(chosen))?;
        let (head, _) = pipeline::split(&candidate.preparation.branches[branch]);
        self.data.kernel(branch, head, self.data.splits.outer[split].fit)
    }

    /// Adds the kernels that it uses to `inputs`.
    fn training_set(&self, split: usize, inputs: &mut Vec<Artifact>) -> Option<TrainingSet> {
        self.training_set_on(split, self.rows(split), inputs)
    }

    /// Works like [`Self::training_set`], but trains on `rows`.
    fn training_set_on(
        &self,
        split: usize,
        rows: &[usize],
        inputs: &mut Vec<Artifact>,
    ) -> Option<TrainingSet> {
        let (candidate, mix) = self.chosen(split)?;
        // Steps that were fitted on other rows are of no use.
        let kernel = |branch: usize| {
            self.kernel(split, branch).filter(|&(_, of_all)| of_all || rows == self.rows(split))
        };
        let mut place = |(artifact, of_all): (Artifact, bool)| {
            if !inputs.contains(&artifact) {
                inputs.push(artifact);
            }
            Some((inputs.iter().position(|&input| input == artifact)?, of_all))
        };
        Some(TrainingSet {
            candidate: candidate.clone(),
            mix: mix.to_vec(),
            rows: rows.to_vec(),
            labels: rows.iter().map(|&row| self.data.labels[row]).collect(),
            target: self.data.target,
            output: self.output,
            seed: self.data.seed,
            kernels: (0..mix.len()).map(|branch| place(kernel(branch)?)).collect(),
        })
    }

    /// Besides the inputs.
    fn memory(&self, training_set: &TrainingSet) -> u64 {
        let rows = [training_set.rows.len(), self.data.cohort.len()];
        refit_bytes(&training_set.candidate, rows, &self.shapes())
    }

    fn task(&self, kind: &impl Kind, inputs: Vec<Artifact>, memory: u64, cost: f64) -> Task {
        let memory = memory + inputs.iter().map(|input| input.size).sum::<u64>();
        let sites = sites(self.dataset, self.data.cohort.iter().copied());
        Task {
            memory,
            cost,
            ..kind.task(format!("refitting model `{}`", self.found.name), inputs, &sites)
        }
    }
}
