//! Nested fits of one learner, over a block of labellings, splits and candidates.

use std::collections::BTreeMap;
use std::ops::Range;

use bytes::Bytes;
use orchestrator_learn::cv::{Fold, Form, NestedCv, Objective, SearchSpace, Shard, Stage, Supply};
use orchestrator_learn::gram::Gram;
use orchestrator_learn::source::Source;
use orchestrator_learn::split::{Design, Sampler, Splits};
use orchestrator_learn::step::{Step, StepError};
use orchestrator_learn::subjects::{Rows, Subjects};
use orchestrator_task::Failure;
use orchestrator_task::kind::Kind;
use serde::{Deserialize, Serialize};

use super::folds::FoldBlocks;
use super::prepare::Origin;
use super::stage::read_stage;

#[derive(Serialize, Deserialize)]
pub struct Fit {
    pub design: Design,
    /// The design's subjects that this learner has. `subjects` and the features hold only them.
    pub present: Vec<usize>,
    pub subjects: Subjects,
    pub recipe: SearchSpace,
    pub objective: Objective,
    /// By branch.
    pub feeds: Vec<Feed>,
    /// 0 is the observed labelling, which stands alone.
    pub labellings: Range<usize>,
    pub share: Shard,
    pub fused: bool,
}

/// Where a branch's data are among the task's inputs.
#[derive(Serialize, Deserialize)]
pub struct Feed {
    /// `None` where everything is ready.
    pub source: Option<(Origin, Vec<usize>)>,
    pub ready: Vec<Ready>,
}

#[derive(Serialize, Deserialize)]
pub struct Ready {
    pub steps: Vec<Step>,
    pub form: Form,
    pub kept: Kept,
}

#[derive(Serialize, Deserialize)]
pub enum Kept {
    /// The kernel of all subjects.
    Whole(usize),
    ByFit(BTreeMap<usize, usize>),
}

impl Kind for Fit {
    const NAME: &'static str = "fit";
    const VERSION: u32 = 4;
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
        let supply = Inputs::open(&self.feeds, inputs, &features)?;
        let nest = NestedCv {
            recipe: &self.recipe,
            subjects: &self.subjects,
            supply: &supply,
            objective: self.objective,
            seed: self.design.seed,
            centres_sites: self.design.centres_sites(),
            observed: self.labellings.start == 0,
            fused: self.fused,
        };
        let sampler = Sampler::new(&self.design);
        let labellings: Vec<_> =
            self.labellings.clone().map(|number| sampler.labelling(number)).collect();
        let mut folds = Vec::new();
        for alike in labellings.chunks(if sampler.keeps_splits() { labellings.len() } else { 1 }) {
            let splits = if nest.needs_inner_loop() && !self.names_fits() {
                sampler.splits_tuning(&alike[0], self.share.outer.clone())
            } else {
                sampler.splits(&alike[0], nest.needs_inner_loop())
            };
            let outer = self.share.outer.start.min(splits.outer.len())
                ..self.share.outer.end.min(splits.outer.len());
            let share = Shard { outer, candidates: self.share.candidates.clone() };
            let labels: Vec<Vec<bool>> = alike
                .iter()
                .map(|labelling| self.present.iter().map(|&s| labelling.labels[s]).collect())
                .collect();
            let own = (self.present.len() < self.design.classes.len())
                .then(|| splits.restricted(&self.present));
            let mut found = nest
                .run(own.as_ref().unwrap_or(&splits), &labels, &share)
                .map_err(Failure::input)?;
            if own.is_some() {
                found.iter_mut().for_each(|folds| self.widen(&splits, &share, folds));
            }
            folds.extend(found);
        }
        Ok(FoldBlocks::write(self.labellings.start, self.share.outer.start, &folds))
    }

    /// Whether an input is found by its fit's number, which counts the fits of all splits.
    fn names_fits(&self) -> bool {
        let mut ready = self.feeds.iter().flat_map(|feed| &feed.ready);
        ready.any(|ready| matches!(ready.kept, Kept::ByFit(_)))
    }

    /// Puts NaN in the places of the design's subjects that this learner lacks.
    fn widen(&self, splits: &Splits, share: &Shard, folds: &mut [Fold]) {
        fn spread<T: Copy>(
            values: &[T],
            gap: T,
            subjects: impl Iterator<Item = usize>,
            present: &[usize],
        ) -> Vec<T> {
            let mut values = values.iter().copied();
            subjects
                .map(|subject| {
                    present.binary_search(&subject).ok().and_then(|_| values.next()).unwrap_or(gap)
                })
                .collect()
        }
        for (split, fold) in splits.outer[share.outer.clone()].iter().zip(folds) {
            fold.held =
                spread(&fold.held, f64::NAN, splits.judged(split).iter().copied(), &self.present);
            if self.fused {
                fold.validation =
                    spread(&fold.validation, f32::NAN, splits.validated(split), &self.present);
            }
        }
    }
}

/// A task's inputs, as the nested evaluation asks for them.
struct Inputs<'a> {
    feeds: &'a [Feed],
    inputs: &'a [Bytes],
    sources: Vec<Option<Box<dyn Source + 'a>>>,
    /// By input.
    whole: BTreeMap<usize, Gram>,
}

impl<'a> Inputs<'a> {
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
            let Stage::Gram(gram) = read_stage(Form::Gram, &inputs[input])? else { return None };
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

impl Supply for Inputs<'_> {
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
        form: Form,
        fit: usize,
        rows: &Rows,
    ) -> Option<Stage> {
        match &self.feeds[branch]
            .ready
            .iter()
            .find(|ready| (&ready.steps[..], ready.form) == (steps, form))?
            .kept
        {
            Kept::Whole(input) => Some(Stage::Gram(self.whole.get(input)?.select(&rows.all()))),
            Kept::ByFit(inputs) => read_stage(form, &self.inputs[*inputs.get(&fit)?]),
        }
    }
}
