//! This module holds each kind of task that saving, describing and predicting ask for.

mod describe;
mod pattern;
mod reference;
mod refit;
mod transform;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use bytes::Bytes;
use orchestrator_features::{Dataset, Selection, TaskKind};
use orchestrator_learn::pipeline;
use orchestrator_learn::source::Source;
use orchestrator_learn::step::Step;
use orchestrator_learn::subjects::{Subjects, UnseenSite};
use orchestrator_learn::target::{Decisions, Label};
use orchestrator_model::{Picked, Predictor, SavedModel, site_predictability};
use orchestrator_task::kind::{Kind, decode, encode, fetch};
use orchestrator_task::{Artifact, Failure, Products, Runner, SiteName, Task};
use orchestrator_workflow::cohort::SubjectIndex;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::plan::{select, subjects_of};
pub use describe::{Describe, Difference};
pub use pattern::{PatternSummary, PermutePattern, TabulatePattern};
pub use reference::{Compare, RememberFeatures};
pub use refit::{ATTRIBUTION, Attributing, FoldWeights, PREDICTOR, Refit, Refitted, TrainingSet};
pub use transform::{OutputFeatures, TransformFeatures, VALUES};

/// This is the name of a task's main output.
pub const RESULT: &str = "result";

pub const KINDS: &[TaskKind] = &[
    TaskKind::of::<Refit>(|task, inputs, _| Refit::of(task)?.run(inputs)),
    TaskKind::of::<FoldWeights>(|task, inputs, _| FoldWeights::of(task)?.run(inputs)),
    TaskKind::of::<PermutePattern>(|task, inputs, _| PermutePattern::of(task)?.run(inputs)),
    TaskKind::of::<TabulatePattern>(|task, inputs, _| TabulatePattern::of(task)?.run(inputs)),
    TaskKind::of::<Describe>(|task, inputs, _| Describe::of(task)?.run(inputs)),
    TaskKind::of::<Difference>(|task, inputs, _| Difference::of(task)?.run(inputs)),
    TaskKind::of::<PredictSites>(|task, inputs, _| PredictSites::of(task)?.run(inputs)),
    TaskKind::of::<RememberFeatures>(|task, inputs, _| RememberFeatures::of(task)?.run(inputs)),
    TaskKind::of::<Compare>(|task, inputs, _| Compare::of(task)?.run(inputs)),
    TaskKind::of::<TransformFeatures>(|task, inputs, _| TransformFeatures::of(task)?.run(inputs)),
    TaskKind::of::<Save>(|task, inputs, _| Ok(Save::of(task)?.run(inputs))),
    TaskKind::of::<Decide>(|task, inputs, _| Decide::of(task)?.run(inputs)),
];

fn only(result: impl Into<Bytes>) -> Products {
    [(RESULT.to_owned(), result.into())].into()
}

/// This holds a learner's subjects, and where each branch's features are among the first inputs.
#[derive(Clone, Serialize, Deserialize)]
pub struct LearnerInputs {
    pub branches: Vec<(Selection, Range<usize>)>,
    pub subjects: Subjects,
}

impl LearnerInputs {
    /// `cohort` holds the indices of `subjects`.
    pub fn of<'a>(
        dataset: &Dataset,
        branches: impl Iterator<Item = &'a [String]>,
        cohort: &[SubjectIndex],
        subjects: Subjects,
    ) -> (Self, Vec<Artifact>) {
        let mut inputs = Vec::new();
        let select = |modalities: &[String]| {
            let (selection, own) = select(dataset, modalities, cohort);
            inputs.extend(&own);
            (selection, inputs.len() - own.len()..inputs.len())
        };
        (Self { branches: branches.map(select).collect(), subjects }, inputs)
    }

    /// Returns the inputs of one modality, with no covariates, for those subjects of the `cohort`
    /// who have it.
    pub fn of_modality(
        dataset: &Dataset,
        name: &String,
        cohort: &[SubjectIndex],
    ) -> (Self, Vec<Artifact>) {
        let subjects = subjects_of(&dataset.cohort, cohort, [].iter());
        Self::of(dataset, [std::slice::from_ref(name)].into_iter(), cohort, subjects)
    }

    /// Returns an estimate of the seconds to hash every subject's features and find every feature's
    /// quantiles.
    pub fn scanning_cost(&self) -> f64 {
        3e-8 * (self.width() * self.subjects.sites.codes.len()) as f64
    }

    pub fn width(&self) -> usize {
        self.branches.iter().map(|(selection, _)| selection.width()).sum()
    }

    /// Hands `work` a source for each branch.
    fn with_sources<T>(
        &self,
        inputs: &[Bytes],
        work: impl FnOnce(&[&dyn Source]) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let opened =
            self.branches.iter().map(|(selection, own)| selection.open(&inputs[own.clone()]));
        let opened = opened.collect::<Result<Vec<_>, _>>()?;
        work(&opened.iter().map(|source| &**source).collect::<Vec<_>>())
    }
}

/// Gives a [`site_predictability::Predictability`].
#[derive(Serialize, Deserialize)]
pub struct PredictSites {
    pub supply: LearnerInputs,
    pub labels: Vec<Label>,
    pub steps: Vec<Vec<Step>>,
    pub sample: Vec<Vec<usize>>,
}

impl Kind for PredictSites {
    const NAME: &'static str = "site-predictability";
    const VERSION: u32 = 3;
}

impl PredictSites {
    fn run(&self, inputs: &[Bytes]) -> Result<Products, Failure> {
        let Self { supply, labels, steps, sample } = self;
        supply.with_sources(inputs, |sources| {
            let found =
                site_predictability::measure(steps, sources, &supply.subjects, labels, sample);
            Ok(only(encode(&found.map_err(Failure::input)?)))
        })
    }
}

/// Gives a `.model` file. The inputs are the assets, the references and the predictors, which
/// `model` lacks.
#[derive(Serialize, Deserialize)]
pub struct Save {
    pub model: SavedModel,
    pub assets: Vec<String>,
    /// These are the modality of each reference.
    pub references: Vec<String>,
}

impl Kind for Save {
    const NAME: &'static str = "save";
    const VERSION: u32 = 3;
}

impl Save {
    fn run(self, inputs: &[Bytes]) -> Products {
        let mut contents = inputs.iter().map(|input| ByteBuf::from(input.to_vec()));
        let assets: BTreeMap<_, _> = self.assets.into_iter().zip(&mut contents).collect();
        let references = self.references.into_iter().zip(&mut contents).collect();
        only(
            SavedModel { assets, references, predictors: contents.collect(), ..self.model }
                .to_bytes(),
        )
    }
}

/// Gives a predictor's values for each subject. The predictor is the last input.
#[derive(Serialize, Deserialize)]
pub struct Decide {
    pub supply: LearnerInputs,
    /// For each branch, these are the columns that the predictor was trained on.
    pub columns: Vec<Vec<usize>>,
    pub unseen: Vec<UnseenSite>,
}

impl Kind for Decide {
    const NAME: &'static str = "predict";
    const VERSION: u32 = 3;
}

impl Decide {
    /// Runs the task on the `features` of its supply, and returns the predictor's raw values.
    pub async fn ask(
        self,
        runner: &dyn Runner,
        mut features: Vec<Artifact>,
        predictor: Artifact,
        sites: &BTreeSet<SiteName>,
    ) -> Result<Decisions, Failure> {
        let (rows, width) = (self.supply.subjects.sites.codes.len(), self.supply.width());
        let embeds = self.supply.branches.iter().any(|(selection, _)| selection.has_covariances());
        // A predictor that is not linear takes all features at once, and is itself of that order.
        let is_bulky = embeds || predictor.size > 400 * width as u64;
        let memory = 4 * predictor.size + (8 * width * rows) as u64 * u64::from(is_bulky);
        features.push(predictor);
        let task = self.task("scoring".to_owned(), features, sites);
        let source = pipeline::SourceShape { width, has_covariances: embeds, has_gaps: false };
        let cost = pipeline::features_cost(&[], rows, source);
        let task = Task { memory: task.memory / 2 + memory, cost, ..task };
        fetch(runner, &runner.run(task).await?, RESULT).await
    }
    fn run(self, inputs: &[Bytes]) -> Result<Products, Failure> {
        let Self { supply, columns, unseen } = self;
        let predictor: Predictor = decode(&inputs[inputs.len() - 1])?;
        supply.with_sources(inputs, |sources| {
            let picked: Vec<_> = sources
                .iter()
                .zip(columns)
                .map(|(&source, columns)| Picked { source, columns })
                .collect();
            let sources: Vec<&dyn Source> = picked.iter().map(|source| source as _).collect();
            let values = predictor.decide(&sources, &supply.subjects, &unseen);
            Ok(only(encode(&values.map_err(Failure::input)?)))
        })
    }
}
