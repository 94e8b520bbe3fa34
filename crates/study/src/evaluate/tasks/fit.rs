//! The `fit` task makes the nested fits of one learner, over a block of labellings, splits and
//! candidates.

use std::collections::BTreeMap;

use bytes::Bytes;
use orchestrator_learn::cv::{
    FeatureSupply, FoldResult, InputForm, Labellings, NestedCv, Prepared, SearchSpace, Shard,
    Strategy,
};
use orchestrator_learn::gram::Gram;
use orchestrator_learn::objective::Objective;
use orchestrator_learn::source::Source;
use orchestrator_learn::split::{Design, Permutation, Sampler, Splits};
use orchestrator_learn::step::{Step, StepError};
use orchestrator_learn::subjects::{Rows, Subjects};
use orchestrator_learn::target::{Label, Responses};
use orchestrator_task::Failure;
use orchestrator_task::kind::Kind;
use serde::{Deserialize, Serialize};

use super::folds::FoldBlocks;
use super::prepare::Origin;
use super::prepared::read_prepared;
use crate::evaluate::blocks::LabellingBlock;

#[derive(Serialize, Deserialize)]
pub struct Fit {
    pub design: Design,
    pub responses: Responses,
    /// These are the design's subjects that this learner has. `subjects` and the features hold only
    /// them.
    pub present: Vec<usize>,
    pub subjects: Subjects,
    pub space: SearchSpace,
    pub objective: Objective,
    /// There is one for each branch.
    pub feeds: Vec<Feed>,
    pub labellings: LabellingBlock,
    pub shard: Shard,
    pub fused: bool,
    pub strategy: Strategy,
}

/// This says where a branch's data are among the task's inputs.
#[derive(Serialize, Deserialize)]
pub struct Feed {
    /// This is `None` where all that the fits need has been prepared.
    pub source: Option<(Origin, Vec<usize>)>,
    pub ready: Vec<Ready>,
}

#[derive(Serialize, Deserialize)]
pub struct Ready {
    pub steps: Vec<Step>,
    pub form: InputForm,
    pub kept: Kept,
}

#[derive(Serialize, Deserialize)]
pub enum Kept {
    /// This input holds the kernel of all subjects.
    Whole(usize),
    ByFit(BTreeMap<usize, usize>),
}

impl Kind for Fit {
    const NAME: &'static str = "fit";
    const VERSION: u32 = 7;
}

impl Fit {
    pub fn run(&self, inputs: &[Bytes]) -> Result<Bytes, Failure> {
        let of_feed = |feed: &Feed| {
            feed.source
                .iter()
                .flat_map(|(_, places)| places)
                .map(|&place| inputs[place].clone())
                .collect()
        };
        let features: Vec<Vec<Bytes>> = self.feeds.iter().map(of_feed).collect();
        let supply = TaskInputs::open(&self.feeds, inputs, &features)?;
        let cv = NestedCv {
            space: &self.space,
            subjects: &self.subjects,
            supply: &supply,
            objective: self.objective,
            seed: self.design.seed,
            centres_sites: self.design.centres_sites(),
            strategy: self.strategy,
            fused: self.fused,
        };
        let sampler = Sampler::new(&self.design);
        let numbers = self.labellings.numbers();
        let permutations: Vec<_> =
            numbers.clone().map(|number| sampler.permutation(number)).collect();
        let mut folds = Vec::new();
        for alike in permutations.chunks(if sampler.keeps_splits() { numbers.len() } else { 1 }) {
            let splits = if cv.needs_inner_loop() && !self.names_fits() {
                sampler.splits_tuning(&alike[0], self.shard.outer.clone())
            } else {
                sampler.splits(&alike[0], cv.needs_inner_loop())
            };
            let outer = self.shard.outer.start.min(splits.outer.len())
                ..self.shard.outer.end.min(splits.outer.len());
            let shard = Shard { outer, candidates: self.shard.candidates.clone() };
            let labels: Vec<_> = alike.iter().map(|permutation| self.labels(permutation)).collect();
            let labellings = match self.labellings {
                LabellingBlock::Observed => Labellings::Observed(&labels[0]),
                LabellingBlock::Permuted(_) => Labellings::Permuted(&labels),
            };
            let own = (self.present.len() < self.design.subjects())
                .then(|| splits.restricted(&self.present));
            let mut found = cv
                .run(own.as_ref().unwrap_or(&splits), labellings, &shard)
                .map_err(Failure::input)?;
            if own.is_some() {
                found.iter_mut().for_each(|folds| self.widen(&splits, &shard, folds));
            }
            folds.extend(found);
        }
        Ok(FoldBlocks::write(numbers.start, self.shard.outer.start, &folds))
    }

    /// Returns the labels of the learner's own subjects.
    fn labels(&self, permutation: &Permutation) -> Vec<Label> {
        let all = self.responses.labels(&self.design.reference, permutation);
        if all.len() == self.present.len() {
            return all;
        }
        self.present.iter().map(|&subject| all[subject]).collect()
    }

    /// Returns whether an input is found by its fit's number, which counts the fits of all splits.
    fn names_fits(&self) -> bool {
        let mut ready = self.feeds.iter().flat_map(|feed| &feed.ready);
        ready.any(|ready| matches!(ready.kept, Kept::ByFit(_)))
    }

    /// Puts NaN in the places of the design's subjects that this learner lacks.
    fn widen(&self, splits: &Splits, shard: &Shard, folds: &mut [FoldResult]) {
        let is_own = |subject: usize| self.present.binary_search(&subject).is_ok();
        for (split, fold) in splits.outer[shard.outer.clone()].iter().zip(folds) {
            fold.held = fold.held.spread(splits.tested(split).iter().copied().map(is_own));
            if self.fused {
                fold.validation = fold.validation.spread(splits.validated(split).map(is_own));
            }
        }
    }
}

/// These are a task's inputs, as the nested evaluation asks for them.
struct TaskInputs<'a> {
    feeds: &'a [Feed],
    inputs: &'a [Bytes],
    sources: Vec<Option<Box<dyn Source + 'a>>>,
    /// These kernels of all subjects are keyed by their input.
    whole: BTreeMap<usize, Gram>,
}

impl<'a> TaskInputs<'a> {
    fn open(
        feeds: &'a [Feed],
        inputs: &'a [Bytes],
        features: &'a [Vec<Bytes>],
    ) -> Result<Self, Failure> {
        let sources = feeds.iter().zip(features).map(|(feed, features)| {
            feed.source.as_ref().map(|(origin, _)| origin.open(features)).transpose()
        });
        let whole = feeds.iter().flat_map(|feed| &feed.ready).filter_map(|ready| {
            let Kept::Whole(input) = ready.kept else { return None };
            let Prepared::Gram(gram) = read_prepared(InputForm::Gram, &inputs[input])? else {
                return None;
            };
            Some((input, gram))
        });
        Ok(Self {
            feeds,
            inputs,
            sources: sources.collect::<Result<_, _>>()?,
            whole: whole.collect(),
        })
    }
}

impl FeatureSupply for TaskInputs<'_> {
    fn source(&self, branch: usize) -> Result<&dyn Source, StepError> {
        self.sources[branch]
            .as_deref()
            .ok_or_else(|| StepError("a fit needs features that its task does not name".to_owned()))
    }

    fn has_whole_kernel(&self, branch: usize) -> bool {
        self.feeds[branch].ready.iter().any(|ready| matches!(ready.kept, Kept::Whole(_)))
    }

    fn ready(
        &self,
        branch: usize,
        steps: &[Step],
        form: InputForm,
        fit: usize,
        rows: &Rows,
    ) -> Option<Prepared> {
        match &self.feeds[branch]
            .ready
            .iter()
            .find(|ready| (&ready.steps[..], ready.form) == (steps, form))?
            .kept
        {
            Kept::Whole(input) => Some(Prepared::Gram(self.whole.get(input)?.select(&rows.all()))),
            Kept::ByFit(inputs) => read_prepared(form, &self.inputs[*inputs.get(&fit)?]),
        }
    }
}
