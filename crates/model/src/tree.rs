//! This module holds the tree of a fitted model, and the one way in which it is applied.

use orchestrator_learn::cv::{Candidate, Choice, Chosen, Tuning};
use orchestrator_learn::fusion::Combiner;
use orchestrator_learn::objective::Calibration;
use orchestrator_learn::subjects::{Categories, UnseenSite};
use orchestrator_learn::target::Decisions;
use serde::{Deserialize, Serialize};

/// This is all that tuning decided for a model on one training set.
///
/// Each learner carries an `L`, which is whatever its user needs to get the learner's raw values:
/// its training data after an evaluation, its needs in a saved model, or its weights between sites.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum FittedModel<L> {
    Learner(FittedLearner<L>),
    Fusion(FittedFusion<L>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FittedLearner<L> {
    pub candidate: Candidate,
    /// Each branch's kernel was multiplied by its entry here.
    pub mix: Vec<f64>,
    pub calibration: Calibration,
    pub choices: Vec<Choice>,
    pub data: L,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FittedFusion<L> {
    pub combiner: Combiner,
    pub calibration: Calibration,
    pub choices: Vec<Choice>,
    /// A member that could not be fitted, or that was dropped as unused, scores nobody.
    pub members: Vec<Option<FittedModel<L>>>,
}

impl<L> FittedModel<L> {
    /// Returns the model that `tuning` chose. That is `None` if it chose a learner and there is no
    /// `data`, or a fusion of other than these `members`.
    pub fn new(tuning: Tuning, data: Option<L>, members: Vec<Option<Self>>) -> Option<Self> {
        let Tuning { chosen, calibration, choices } = tuning;
        match chosen {
            Chosen::Candidate { candidate, mix } => Some(Self::Learner(FittedLearner {
                candidate,
                mix,
                calibration,
                choices,
                data: data?,
            })),
            Chosen::Combiner(combiner) if combiner.weights.len() == members.len() => {
                Some(Self::Fusion(FittedFusion { combiner, calibration, choices, members }))
            }
            Chosen::Combiner(_) => None,
        }
    }

    pub fn calibration(&self) -> &Calibration {
        match self {
            Self::Learner(learner) => &learner.calibration,
            Self::Fusion(fusion) => &fusion.calibration,
        }
    }

    /// Lists the learners, in the order in which [`Self::map`] and [`Self::decide`] visit them.
    pub fn learners(&self) -> Vec<&FittedLearner<L>> {
        match self {
            Self::Learner(learner) => vec![learner],
            Self::Fusion(fusion) => {
                fusion.members.iter().flatten().flat_map(Self::learners).collect()
            }
        }
    }

    /// Lists what each of the [`Self::learners`] carries.
    pub fn data(&self) -> Vec<&L> {
        self.learners().into_iter().map(|learner| &learner.data).collect()
    }

    /// Gives each learner other data. A learner that gets none scores nobody.
    pub fn map<M>(
        self,
        data: &mut impl FnMut(&FittedLearner<L>) -> Option<M>,
    ) -> Option<FittedModel<M>> {
        Some(match self {
            Self::Learner(learner) => {
                let data = data(&learner)?;
                let FittedLearner { candidate, mix, calibration, choices, .. } = learner;
                FittedModel::Learner(FittedLearner { candidate, mix, calibration, choices, data })
            }
            Self::Fusion(FittedFusion { combiner, calibration, choices, members }) => {
                let members = members.into_iter().map(|member| member?.map(data)).collect();
                FittedModel::Fusion(FittedFusion { combiner, calibration, choices, members })
            }
        })
    }

    /// Drops the members whose values count for no subject.
    pub fn without_unused(mut self) -> Self {
        if let Self::Fusion(FittedFusion { combiner, members, .. }) = &mut self {
            for (place, member) in members.iter_mut().enumerate() {
                *member = member.take().filter(|_| combiner.uses(place)).map(Self::without_unused);
            }
        }
        self
    }

    /// Returns the model's decisions for so many `subjects`, from each learner's
    /// [finished](FittedLearner::finish) ones.
    pub fn decide(
        &self,
        subjects: usize,
        of_learner: &mut impl FnMut(&FittedLearner<L>) -> Decisions,
    ) -> Decisions {
        let fusion = match self {
            Self::Learner(learner) => return of_learner(learner),
            Self::Fusion(fusion) => fusion,
        };
        let of_member = |member: &Option<Self>| match member {
            Some(member) => member.decide(subjects, of_learner),
            None => Decisions::missing(self.calibration().target().outputs(), subjects),
        };
        let members: Vec<Decisions> = fusion.members.iter().map(of_member).collect();
        fusion.combiner.decide(&members.iter().collect::<Vec<_>>())
    }
}

impl<L> FittedLearner<L> {
    /// Turns the learner's raw values into decision values, as its evaluation did. `sites` has the
    /// site of each subject of `raw`.
    pub fn finish(
        &self,
        mut raw: Decisions,
        sites: &Categories,
        unseen: &[UnseenSite],
    ) -> Decisions {
        let subjects: Vec<usize> = (0..raw.subjects()).collect();
        self.calibration.apply(
            raw.values_mut(),
            &subjects,
            sites,
            self.candidate.preparation.centred(unseen),
        );
        raw
    }
}
