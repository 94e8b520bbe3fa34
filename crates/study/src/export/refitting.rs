//! The tasks that fit one learner again, on the training sets of one unit.

use orchestrator_learn::cv::{Candidate, Chosen};
use orchestrator_learn::learner;
use orchestrator_learn::pipeline;
use orchestrator_learn::random::Seed;
use orchestrator_learn::step::Step;
use orchestrator_model::{Columns, Meaning, has_curved_kernel, site_predictability};
use orchestrator_task::{Artifact, Failure, Outputs, Task};

use super::tasks::{Case, FoldWeights, PredictSites, Refit, Supply};
use super::{Run, sites};
use crate::evaluate::{CvResult, LearnerData};
use orchestrator_features::{self as features, Dataset};
use orchestrator_task::kind::Kind;

pub struct Refitting<'a> {
    run: Run<'a>,
    pub found: &'a CvResult,
    pub learned: &'a LearnerData,
    supply: Supply,
    features: Vec<Artifact>,
}

impl<'a> Refitting<'a> {
    /// `None` for a late fusion.
    pub fn of(run: Run<'a>, found: &'a CvResult) -> Option<Self> {
        let learned = found.learned.as_ref()?;
        let branches = learned.branches.iter().map(|branch| &branch.modalities[..]);
        let (supply, features) =
            Supply::of(run.dataset, branches, &learned.cohort, learned.subjects.clone());
        Some(Self { run, found, learned, supply, features })
    }

    /// What an outer split chose, with the weights of its branches; `None` if it fitted nothing.
    pub fn chosen(&self, split: usize) -> Option<(&'a Candidate, &'a [f64])> {
        let Chosen::Candidate { candidate, mix } =
            &self.found.folds.get(split)?.detail.as_ref()?.chosen
        else {
            return None;
        };
        Some((candidate, &mix[..])).filter(|_| !self.rows(split).is_empty())
    }

    pub fn rows(&self, split: usize) -> &'a [usize] {
        let splits = &self.learned.splits;
        &splits.fits[splits.outer[split].fit].train
    }

    pub fn width(&self) -> usize {
        self.supply.width()
    }

    /// The first split's classifier and weights. Saving and describing share the task.
    pub async fn whole(&self) -> Result<Option<Outputs>, Failure> {
        let (settings, mut inputs) = (&self.run.workflow.outputs, self.features.clone());
        let Some(case) = self.case(0, &mut inputs) else { return Ok(None) };
        let limit =
            if settings.models { (settings.max_model_megabytes * 1e6).ceil() as u64 } else { 0 };
        let (point, has_pca) = (&case.candidate.learner, |step: &Step| step.kind() == "pca");
        let mut steps = case.candidate.preparation.branches.iter().flatten();
        let is_bulky = has_curved_kernel(point) || (point.needs_features() && steps.any(has_pca));
        // Parameters are held as tiles, then whole, and then encoded.
        let per_feature = if is_bulky {
            case.rows.len()
        } else {
            16 + 2 * self.learned.subjects.sites.names.len()
        };
        let kept = 3 * limit.min(9 * (per_feature * self.width()) as u64);
        let (memory, cost) = (self.memory(&case) + kept, 2.0 * self.cost(0));
        let refit =
            Refit { supply: self.supply.clone(), case, limit, attributes: settings.weights };
        self.run.runner.run(self.task(&refit, inputs, memory, cost)).await.map(Some)
    }

    /// For splits that have [`Self::chosen`] something.
    pub fn fold_weights(&self, splits: &[usize]) -> Task {
        let mut inputs = self.features.clone();
        let cases = splits.iter().filter_map(|&split| self.case(split, &mut inputs)).collect();
        self.weights_of(cases, inputs, splits.iter().map(|&split| self.cost(split)).sum())
    }

    /// What the first split chose, fitted on each of two `halves` of its rows.
    pub fn half_weights(&self, halves: [&[usize]; 2]) -> Task {
        let mut inputs = self.features.clone();
        let cases = halves.iter().filter_map(|rows| self.case_on(0, rows, &mut inputs)).collect();
        self.weights_of(cases, inputs, self.cost(0))
    }

    fn weights_of(&self, cases: Vec<Case>, inputs: Vec<Artifact>, cost: f64) -> Task {
        let memory = cases.iter().map(|case| self.memory(case)).max().unwrap_or(0);
        let memory = memory + (8 * cases.len() * self.width()) as u64;
        self.task(&FoldWeights { supply: self.supply.clone(), cases }, inputs, memory, cost)
    }

    /// For the first split; `None` unless its steps model sites, and it has several.
    pub fn site_predictability(&self) -> Option<Task> {
        let steps = self.chosen(0)?.0.preparation.branches.clone();
        let sample = site_predictability::sample(&self.learned.subjects, self.rows(0));
        if sample.len() < 2 || !steps.iter().flatten().any(Step::models_sites) {
            return None;
        }
        let count = sample.iter().map(Vec::len).sum();
        let embedded =
            self.supply.branches.iter().map(|branch| &branch.0).filter(|s| s.has_covariances());
        let width = embedded.map(|selection| selection.width()).sum();
        let memory = pipeline::memory(&[], count, width, true)
            + 40_000 * (self.learned.cohort.len() * steps.len()) as u64;
        let cost = 0.1 + pipeline::cost(&[], count, Some(width), true);
        let kind = PredictSites {
            supply: self.supply.clone(),
            labels: self.learned.labels.clone(),
            steps,
            sample,
        };
        Some(self.task(&kind, self.features.clone(), memory, cost))
    }

    /// Estimated seconds to refit a split.
    pub fn cost(&self, split: usize) -> f64 {
        let Some((candidate, _)) = self.chosen(split) else { return 0.0 };
        let (rows, branches) = (self.rows(split).len(), &candidate.preparation.branches);
        let of_branch = |(branch, steps): (usize, &Vec<Step>)| {
            let selection = &self.supply.branches[branch].0;
            let whole =
                pipeline::cost(steps, rows, Some(selection.width()), selection.has_covariances());
            let spared = self
                .kernel(split, branch)
                .map(|_| pipeline::cost(&[], rows, Some(selection.width()), false));
            whole - spared.unwrap_or(0.0) + 1e-9 * (rows * selection.width()) as f64
        };
        let fitting = learner::cost(std::slice::from_ref(&candidate.learner), rows, self.width());
        fitting + branches.iter().enumerate().map(of_branch).sum::<f64>()
    }

    fn kernel(&self, split: usize, branch: usize) -> Option<(Artifact, bool)> {
        let (candidate, _) =
            self.chosen(split).filter(|(chosen, _)| !chosen.learner.needs_features())?;
        let (head, _) = pipeline::split(&candidate.preparation.branches[branch]);
        self.learned.kernel(branch, head, self.learned.splits.outer[split].fit)
    }

    /// Adds the kernels that it uses to `inputs`.
    fn case(&self, split: usize, inputs: &mut Vec<Artifact>) -> Option<Case> {
        self.case_on(split, self.rows(split), inputs)
    }

    /// As [`Self::case`], but fitted on `rows`.
    fn case_on(&self, split: usize, rows: &[usize], inputs: &mut Vec<Artifact>) -> Option<Case> {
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
        Some(Case {
            candidate: candidate.clone(),
            mix: mix.to_vec(),
            rows: rows.to_vec(),
            labels: rows.iter().map(|&row| self.learned.labels[row]).collect(),
            seed: Seed(self.run.workflow.seed),
            kernels: (0..mix.len()).map(|branch| place(kernel(branch)?)).collect(),
        })
    }

    /// Besides the inputs.
    fn memory(&self, case: &Case) -> u64 {
        let rows = self.learned.cohort.len();
        let of_branch = |(steps, (selection, _)): (&Vec<Step>, &(features::Selection, _))| {
            let copies = if case.candidate.learner.needs_features() { 3 * rows } else { 0 };
            let own = 8 * (rows * rows + (8 + copies) * selection.width());
            pipeline::memory(steps, rows, selection.width(), selection.has_covariances())
                + own as u64
        };
        let branches = case.candidate.preparation.branches.iter().zip(&self.supply.branches);
        branches.map(of_branch).sum::<u64>() + (16 * rows * rows) as u64
    }

    fn task(&self, kind: &impl Kind, inputs: Vec<Artifact>, memory: u64, cost: f64) -> Task {
        let memory = memory + inputs.iter().map(|input| input.size).sum::<u64>();
        let sites = sites(self.run.dataset, self.learned.cohort.iter().copied());
        Task {
            memory,
            cost,
            ..kind.task(format!("refitting model `{}`", self.found.name), inputs, &sites)
        }
    }
}

/// The features of a modality that models use.
pub fn columns(dataset: &Dataset, modality: &str) -> Columns {
    let meaning = match dataset.schema(modality) {
        features::FeatureSchema::Image(layout) => Meaning::Image(layout.clone()),
        other => Meaning::Names(other.names()),
    };
    Columns::new(meaning, &dataset.kept(modality))
}
