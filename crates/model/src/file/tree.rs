//! This module holds the stored types of a model's tree, and of what tuning chose at each of its
//! nodes.

use orchestrator_learn::cv::{self, Chosen, Tuning};
use orchestrator_learn::fusion;
use orchestrator_learn::hyper::Hyper;
use orchestrator_learn::learner::{Learner, platt};
use orchestrator_learn::objective::two_classes::TwoClassCalibration;
use orchestrator_learn::objective::{self, Calibration};
use orchestrator_learn::step::Step;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::stored::{Stored, stored};
use super::{LearnerNeeds, SavedTree};
use crate::{FittedFusion, FittedLearner, FittedModel};

pub(super) fn serialize<S: Serializer>(tree: &SavedTree, serializer: S) -> Result<S::Ok, S::Error> {
    StoredNode::store(tree.clone()).serialize(serializer)
}

pub(super) fn deserialize<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<SavedTree, D::Error> {
    let tree = StoredNode::deserialize(deserializer)?.load();
    tree.ok_or_else(|| D::Error::custom("a node does not match what its tuning chose"))
}

#[derive(Serialize, Deserialize)]
struct StoredNode {
    detail: StoredTuning,
    leaf: Option<LearnerNeeds>,
    members: Vec<Option<StoredNode>>,
}

#[derive(Serialize, Deserialize)]
struct StoredTuning {
    chosen: StoredChosen,
    threshold: f64,
    choices: Vec<StoredChoice>,
    calibration: Option<StoredSigmoid>,
    /// Format 1 lacks these.
    #[serde(default)]
    classes: Option<StoredClassValues>,
    /// A model of several classes or of a number has one of these, in place of the two-class fields.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    several_classes: Option<StoredClassesCalibration>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    number: Option<StoredNumberCalibration>,
}

impl StoredNode {
    fn store(tree: SavedTree) -> Self {
        let (chosen, calibration, choices, leaf, members) = match tree {
            FittedModel::Learner(FittedLearner { candidate, mix, calibration, choices, data }) => {
                (Chosen::Candidate { candidate, mix }, calibration, choices, Some(data), Vec::new())
            }
            FittedModel::Fusion(FittedFusion { combiner, calibration, choices, members }) => {
                (Chosen::Combiner(combiner), calibration, choices, None, members)
            }
        };
        let (two_classes, several_classes, number) = match calibration {
            Calibration::TwoClasses(own) => (own, None, None),
            Calibration::Classes(own) => (Default::default(), Some(own), None),
            Calibration::Number(own) => (Default::default(), None, Some(own)),
        };
        let TwoClassCalibration { threshold, sigmoid, classes } = two_classes;
        let detail = StoredTuning {
            chosen: Stored::store(chosen),
            threshold,
            choices: Stored::store(choices),
            calibration: Stored::store(sigmoid),
            classes: Stored::store(classes),
            several_classes: Stored::store(several_classes),
            number: Stored::store(number),
        };
        Self {
            detail,
            leaf,
            members: members.into_iter().map(|member| member.map(Self::store)).collect(),
        }
    }

    fn load(self) -> Option<SavedTree> {
        let StoredTuning {
            chosen,
            threshold,
            choices,
            calibration,
            classes,
            several_classes,
            number,
        } = self.detail;
        let calibration = match (several_classes, number) {
            (Some(own), _) => Calibration::Classes(own.load()),
            (_, Some(own)) => Calibration::Number(own.load()),
            _ => Calibration::TwoClasses(TwoClassCalibration {
                threshold,
                sigmoid: calibration.load(),
                classes: classes.load(),
            }),
        };
        // A member that cannot be loaded spoils the file, where one that is absent does not.
        let member = |member: Option<Self>| member.map_or(Some(None), |own| own.load().map(Some));
        let members = self.members.into_iter().map(member).collect::<Option<_>>()?;
        let tuning = Tuning { chosen: chosen.load(), calibration, choices: choices.load() };
        FittedModel::new(tuning, self.leaf, members)
    }
}

stored! { enum StoredChosen = Chosen {
    Candidate { candidate: StoredCandidate => candidate, mix: Vec<f64> => mix } => Candidate,
    Combiner(combiner: StoredCombiner) => Combiner,
}}

stored! { struct StoredCandidate = cv::Candidate {
    preparation: StoredPreparation => preparation,
    learner: Learner => learner,
}}

stored! { struct StoredPreparation = cv::Preparation {
    branches: Vec<Vec<Step>> => branches,
    mix: StoredMix => mix,
}}

stored! { enum StoredMix = cv::Mix {
    Concatenate => Concatenate,
    EasyMkl { lambda: Hyper<f64> => lambda } => EasyMkl,
}}

stored! { struct StoredCombiner = fusion::Combiner {
    voices: Vec<StoredMemberScaling> => scalings,
    weights: Vec<f64> => weights,
    intercept: Option<f64> => intercept,
}}

stored! { struct StoredMemberScaling = fusion::MemberScaling {
    squash: StoredSquash => squash,
    centre: f64 => centre,
    spread: f64 => spread,
}}

stored! { enum StoredSquash = fusion::Squash {
    None => None,
    Sign => Sign,
    Sigmoid(sigmoid: StoredSigmoid) => Sigmoid,
}}

stored! { struct StoredSigmoid = platt::Sigmoid {
    slope: f64 => slope,
    offset: f64 => offset,
}}

stored! { struct StoredClassValues = objective::ClassValues {
    midpoint: f64 => midpoint,
    separation: f64 => separation,
    variance: f64 => variance,
    case_share: f64 => case_share,
}}

stored! { struct StoredClassesCalibration = objective::classes::ClassesCalibration {
    thresholds: Vec<f64> => thresholds,
    softmax: Option<StoredSoftmax> => softmax,
}}

stored! { struct StoredSoftmax = objective::Softmax {
    slope: f64 => slope,
    offsets: Vec<f64> => offsets,
}}

stored! { struct StoredNumberCalibration = objective::number::NumberCalibration {
    levels: Vec<(String, f64)> => levels,
    trend: Option<StoredTrend> => trend,
}}

stored! { struct StoredTrend = objective::number::Trend {
    slope: f64 => slope,
    intercepts: Vec<(String, f64)> => intercepts,
    intercept: f64 => intercept,
}}

stored! { struct StoredChoice = cv::Choice {
    part: Option<usize> => part,
    parameter: String => parameter,
    value: String => value,
    at_edge: bool => at_edge,
}}
