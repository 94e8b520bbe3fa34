//! These tasks fit a learner again with what its search chose.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use bytes::Bytes;
use orchestrator_learn::cv::{Candidate, InputForm, Prepared};
use orchestrator_learn::gram::Gram;
use orchestrator_learn::random::Seed;
use orchestrator_learn::source::Source;
use orchestrator_learn::subjects::Subjects;
use orchestrator_learn::target::{Label, Target};
use orchestrator_model::weights::Attribution;
use orchestrator_model::{FittedPipeline, TrainingData};
use orchestrator_task::kind::{Kind, encode};
use orchestrator_task::{Failure, Products};
use serde::{Deserialize, Serialize};

use super::{LearnerInputs, only};
use crate::evaluate::read_prepared;

pub const PREDICTOR: &str = "classifier";
pub const ATTRIBUTION: &str = "attribution";

/// This is one training set, and what was chosen on it.
#[derive(Serialize, Deserialize)]
pub struct TrainingSet {
    pub candidate: Candidate,
    pub mix: Vec<f64>,
    pub rows: Vec<usize>,
    pub target: Target,
    pub labels: Vec<Label>,
    pub seed: Seed,
    /// For each branch, this holds the input that holds its kernel after the head of its steps, and
    /// whether that is of all subjects rather than of this fit.
    pub kernels: Vec<Option<(usize, bool)>>,
    /// The fit gives this one of the target's outputs.
    #[serde(default)]
    pub output: usize,
}

/// These are the kernels that have been decoded, by input.
pub(super) type Kernels = BTreeMap<usize, Gram>;

impl TrainingSet {
    fn solve<'a>(
        &'a self,
        features: (&'a [&'a dyn Source], &'a Subjects),
        kernels: (&[Bytes], &mut Kernels),
        lasting: bool,
    ) -> Result<FittedPipeline<'a>, Failure> {
        let training = self.data(features, kernels);
        FittedPipeline::fit(&self.candidate, &self.mix, training, lasting).map_err(Failure::input)
    }

    pub(super) fn data<'a>(
        &'a self,
        (sources, subjects): (&'a [&'a dyn Source], &'a Subjects),
        (inputs, decoded): (&[Bytes], &mut Kernels),
    ) -> TrainingData<'a> {
        decoded.retain(|&input, _| self.kernels.contains(&Some((input, true))));
        let first: Vec<usize> = (0..self.rows.len()).collect();
        let mut head = |(input, of_all): (usize, bool)| {
            let gram = match decoded.entry(input) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(unknown) => {
                    let Prepared::Gram(gram) = read_prepared(InputForm::Gram, &inputs[input])?
                    else {
                        return None;
                    };
                    unknown.insert(gram)
                }
            };
            Some(gram.select(if of_all { &self.rows } else { &first }))
        };
        let heads = self.kernels.iter().map(|kernel| kernel.and_then(&mut head)).collect();
        TrainingData {
            sources,
            subjects,
            rows: &self.rows,
            target: self.target,
            output: self.output,
            labels: &self.labels,
            seed: self.seed,
            heads,
        }
    }
}

/// This task fits a learner on all its subjects. It gives a [`Refitted`], and the predictor and the
/// attribution if it has them.
#[derive(Serialize, Deserialize)]
pub struct Refit {
    pub supply: LearnerInputs,
    pub training_set: TrainingSet,
    /// The predictor may take so many bytes, and none is wanted if this is 0.
    pub limit: u64,
    pub attributing: Attributing,
}

/// This says how much of an [`Attribution`] is wanted.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Attributing {
    Nothing,
    Weights,
    WithPattern,
}

#[derive(Serialize, Deserialize)]
pub struct Refitted {
    /// This is the predictor's size, whether it was kept or not.
    pub size: u64,
    /// This says what it holds of single subjects.
    pub disclosure: Option<String>,
    /// This says why there is no attribution.
    pub unattributed: Option<String>,
}

impl Kind for Refit {
    const NAME: &'static str = "refit";
    const VERSION: u32 = 7;
}

impl Refit {
    pub(super) fn run(&self, inputs: &[Bytes]) -> Result<Products, Failure> {
        self.supply.with_sources(inputs, |sources| {
            let data = (sources, &self.supply.subjects);
            let fitted =
                self.training_set.solve(data, (inputs, &mut Kernels::new()), self.limit > 0)?;
            let mut found = Refitted { size: fitted.size(), disclosure: None, unattributed: None };
            let mut more = Vec::new();
            let patterned = self.attributing == Attributing::WithPattern;
            match (self.attributing != Attributing::Nothing).then(|| fitted.attribution(patterned))
            {
                Some(Ok(attribution)) => more.push((ATTRIBUTION, encode(&attribution))),
                Some(Err(reason)) => found.unattributed = Some(reason.to_owned()),
                None => {}
            }
            if self.limit > 0 && found.size <= self.limit {
                let predictor = fitted.predictor();
                found.disclosure = predictor.disclosure().map(str::to_owned);
                more.push((PREDICTOR, predictor.into_bytes().into()));
            }
            let mut products = only(encode(&found));
            products.extend(more.into_iter().map(|(name, bytes)| (name.to_owned(), bytes)));
            Ok(products)
        })
    }
}

/// This task fits a learner in some folds. It gives their scaled weights, one fold after another,
/// as little-endian singles. A fold without weights has zeros.
#[derive(Serialize, Deserialize)]
pub struct FoldWeights {
    pub supply: LearnerInputs,
    pub training_sets: Vec<TrainingSet>,
    /// Whether it gives the features' correlations with the decision values in place of the weights.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub correlations: bool,
}

impl Kind for FoldWeights {
    const NAME: &'static str = "fold-weights";
    const VERSION: u32 = 4;
}

impl FoldWeights {
    pub(super) fn run(&self, inputs: &[Bytes]) -> Result<Products, Failure> {
        let (mut bytes, mut decoded) = (Vec::new(), Kernels::new());
        self.supply.with_sources(inputs, |sources| {
            for training_set in &self.training_sets {
                let fitted = training_set.solve(
                    (sources, &self.supply.subjects),
                    (inputs, &mut decoded),
                    false,
                )?;
                let wanted = |own: Attribution| {
                    if self.correlations { own.correlation } else { Some(own.scaled) }
                };
                let found = fitted.attribution(self.correlations).ok().and_then(wanted);
                let weights = found.unwrap_or_else(|| vec![0.0; self.supply.width()]);
                bytes.extend(weights.iter().flat_map(|weight| weight.to_le_bytes()));
            }
            Ok(())
        })?;
        Ok(only(bytes))
    }
}
