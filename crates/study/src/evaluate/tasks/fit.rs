//! The `fit` task makes the nested fits of one learner, over a block of labellings, splits and
//! candidates.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ops::Range;

use bytes::Bytes;
use orchestrator_learn::cv::{
    FeatureSupply, FoldResult, InputForm, Labellings, NestedCv, Prepared, SearchSpace, Shard,
    Strategy, Tuning,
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

#[derive(Clone, Serialize, Deserialize)]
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
    /// If an earlier search has tuned the shard's outer splits, this holds what it chose for each.
    pub tunings: Option<Vec<Option<Box<Tuning>>>>,
}

/// This says where a branch's data are among the task's inputs.
#[derive(Clone, Serialize, Deserialize)]
pub struct Feed {
    /// This is `None` where all that the fits need has been prepared.
    pub source: Option<(Origin, Vec<usize>)>,
    pub ready: Vec<Ready>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Ready {
    pub steps: Vec<Step>,
    pub form: InputForm,
    pub kept: Kept,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Kept {
    /// This input holds the kernel of all subjects.
    Whole(usize),
    ByFit(BTreeMap<usize, usize>),
    /// The learners of a joint task know this kernel by this number. The first to need it computes it.
    Shared(usize),
}

/// These are the shared kernels of one permutation, by their number and their fit.
pub(super) type SharedKernels = RefCell<BTreeMap<(usize, usize), Prepared>>;

impl Kind for Fit {
    const NAME: &'static str = "fit";
    const VERSION: u32 = 8;
}

impl Fit {
    pub fn run(&self, inputs: &[Bytes]) -> Result<Bytes, Failure> {
        let numbers = self.labellings.numbers();
        let folds = self.folds(inputs, numbers.clone(), &SharedKernels::default())?;
        Ok(FoldBlocks::write(numbers.start, self.shard.outer.start, &folds))
    }

    /// Returns the results of the labellings with these `numbers`, each by outer split.
    pub(super) fn folds(
        &self,
        inputs: &[Bytes],
        numbers: Range<usize>,
        shared: &SharedKernels,
    ) -> Result<Vec<Vec<FoldResult>>, Failure> {
        let of_feed = |feed: &Feed| {
            feed.source
                .iter()
                .flat_map(|(_, places)| places)
                .map(|&place| inputs[place].clone())
                .collect()
        };
        let features: Vec<Vec<Bytes>> = self.feeds.iter().map(of_feed).collect();
        let supply = TaskInputs::open(self, inputs, &features, shared)?;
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
        let tunes = cv.needs_inner_loop() && self.tunings.is_none();
        let together = if numbers.len() > 1 && sampler.keeps_splits() { numbers.len() } else { 1 };
        let mut folds = Vec::new();
        for first in numbers.clone().step_by(together) {
            let permutation = sampler.permutation(first);
            let splits = if tunes && !self.names_fits() {
                sampler.splits_tuning(&permutation, self.shard.outer.clone())
            } else {
                sampler.splits(&permutation, tunes)
            };
            let outer = self.shard.outer.start.min(splits.outer.len())
                ..self.shard.outer.end.min(splits.outer.len());
            let shard = Shard { outer, candidates: self.shard.candidates.clone() };
            let others = (first + 1..first + together).map(|number| sampler.permutation(number));
            let permutations = [permutation].into_iter().chain(others);
            let mut labels: Vec<_> = permutations.map(|own| self.labels(&own)).collect();
            let labellings = &match self.labellings {
                LabellingBlock::Observed => Labellings::observed(labels.remove(0)),
                LabellingBlock::Permuted(_) => Labellings::permuted(labels),
            };
            let own = (self.present.len() < self.design.subjects())
                .then(|| splits.restricted(&self.present));
            let fitted = own.as_ref().unwrap_or(&splits);
            let found = match &self.tunings {
                Some(tunings) => cv
                    .run_tuned(fitted, labellings, shard.outer.clone(), tunings)
                    .map(|folds| vec![folds]),
                None => cv.run(fitted, labellings, &shard),
            };
            let mut found = found.map_err(Failure::input)?;
            if own.is_some() {
                found.iter_mut().for_each(|folds| self.widen(&splits, &shard, folds));
            }
            folds.extend(found);
        }
        Ok(folds)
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
    subjects: &'a Subjects,
    shared: &'a SharedKernels,
    inputs: &'a [Bytes],
    sources: Vec<Option<Box<dyn Source + 'a>>>,
    /// These kernels of all subjects are keyed by their input.
    whole: BTreeMap<usize, Gram>,
}

impl<'a> TaskInputs<'a> {
    fn open(
        Fit { feeds, subjects, .. }: &'a Fit,
        inputs: &'a [Bytes],
        features: &'a [Vec<Bytes>],
        shared: &'a SharedKernels,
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
            subjects,
            shared,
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
            Kept::Shared(kernel) => match self.shared.borrow_mut().entry((*kernel, fit)) {
                Entry::Occupied(known) => Some(known.get().clone()),
                Entry::Vacant(place) => {
                    // If the steps fail, the caller runs them itself and reports why.
                    let source = self.source(branch).ok()?;
                    let made = Prepared::of(form, steps, source, self.subjects, rows, &[]).ok()?;
                    Some(place.insert(made).clone())
                }
            },
        }
    }
}
