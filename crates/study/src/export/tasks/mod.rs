//! What each kind of task computes.

mod describe;
mod reference;
mod refit;

use std::collections::BTreeMap;
use std::ops::Range;

use bytes::Bytes;
use orchestrator_learn::source::Source;
use orchestrator_learn::step::Step;
use orchestrator_learn::subjects::{Subjects, UnseenSite};
use orchestrator_model::{Classifier, Picked, SavedModel, site_predictability};
use orchestrator_task::{Artifact, Failure, Products, Task};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::plan::subjects_of;
pub use describe::{AtlasFiles, Describe, Difference};
use orchestrator_features::{Dataset, Selection};
use orchestrator_task::kind::{Kind, decode, encode};
pub use reference::{Compare, MakeReference};
pub use refit::{ATTRIBUTION, CLASSIFIER, Case, FoldWeights, Refit, Refitted};

/// The name of a task's main output.
pub const RESULT: &str = "result";

/// `None` if the task is of another module's kind.
pub fn execute(task: &Task, inputs: &[Bytes]) -> Option<Result<Products, Failure>> {
    let products = match task.kind.as_str() {
        Refit::NAME => Refit::of(task).and_then(|kind| kind.run(inputs)),
        FoldWeights::NAME => FoldWeights::of(task).and_then(|kind| kind.run(inputs)),
        Describe::NAME => Describe::of(task).and_then(|kind| kind.run(inputs)),
        Difference::NAME => Difference::of(task).and_then(|kind| kind.run(inputs)),
        PredictSites::NAME => PredictSites::of(task).and_then(|kind| kind.run(inputs)),
        MakeReference::NAME => MakeReference::of(task).and_then(|kind| kind.run(inputs)),
        Compare::NAME => Compare::of(task).and_then(|kind| kind.run(inputs)),
        Save::NAME => Save::of(task).map(|kind| kind.run(inputs)),
        Decide::NAME => Decide::of(task).and_then(|kind| kind.run(inputs)),
        _ => return None,
    };
    let named =
        |failure: Failure| Failure { message: format!("{}: {failure}", task.label), ..failure };
    Some(products.map_err(named))
}

fn only(result: impl Into<Bytes>) -> Products {
    [(RESULT.to_owned(), result.into())].into()
}

/// A learner's subjects, and where each branch's features are among the first inputs.
#[derive(Clone, Serialize, Deserialize)]
pub struct Supply {
    pub branches: Vec<(Selection, Range<usize>)>,
    pub subjects: Subjects,
}

impl Supply {
    /// `cohort` holds the indices of `subjects`.
    pub fn of<'a>(
        dataset: &Dataset,
        branches: impl Iterator<Item = &'a [String]>,
        cohort: &[usize],
        subjects: Subjects,
    ) -> (Self, Vec<Artifact>) {
        let mut inputs = Vec::new();
        let select = |modalities: &[String]| {
            let (selection, own) = dataset.select(modalities, cohort);
            inputs.extend(&own);
            (selection, inputs.len() - own.len()..inputs.len())
        };
        (Self { branches: branches.map(select).collect(), subjects }, inputs)
    }

    /// Of one modality, for those subjects of the `cohort` who have it, with no covariates.
    pub fn of_modality(
        dataset: &Dataset,
        name: &String,
        cohort: &[usize],
    ) -> (Self, Vec<Artifact>) {
        let subjects = subjects_of(&dataset.cohort, cohort, [].iter());
        Self::of(dataset, [std::slice::from_ref(name)].into_iter(), cohort, subjects)
    }

    /// Estimated seconds to hash every subject's features and find every feature's quantiles.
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
    pub supply: Supply,
    pub labels: Vec<bool>,
    pub steps: Vec<Vec<Step>>,
    pub sample: Vec<Vec<usize>>,
}

impl Kind for PredictSites {
    const NAME: &'static str = "site-predictability";
    const VERSION: u32 = 2;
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

/// Gives a `.model` file. The inputs are the assets, the references and the classifiers, which
/// `model` lacks.
#[derive(Serialize, Deserialize)]
pub struct Save {
    pub model: SavedModel,
    pub assets: Vec<String>,
    /// The modality of each reference.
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
            SavedModel { assets, references, classifiers: contents.collect(), ..self.model }
                .to_bytes(),
        )
    }
}

/// Gives a classifier's value for each subject. The classifier is the last input.
#[derive(Serialize, Deserialize)]
pub struct Decide {
    pub supply: Supply,
    /// Of each branch, those that the classifier was trained on.
    pub columns: Vec<Vec<usize>>,
    pub arrivals: Vec<UnseenSite>,
}

impl Kind for Decide {
    const NAME: &'static str = "predict";
    const VERSION: u32 = 2;
}

impl Decide {
    fn run(self, inputs: &[Bytes]) -> Result<Products, Failure> {
        let Self { supply, columns, arrivals } = self;
        let classifier: Classifier = decode(&inputs[inputs.len() - 1])?;
        supply.with_sources(inputs, |sources| {
            let picked: Vec<_> = sources
                .iter()
                .zip(columns)
                .map(|(&source, columns)| Picked { source, columns })
                .collect();
            let sources: Vec<&dyn Source> = picked.iter().map(|source| source as _).collect();
            let values = classifier.decide(&sources, &supply.subjects, &arrivals);
            Ok(only(encode(&values.map_err(Failure::input)?)))
        })
    }
}
