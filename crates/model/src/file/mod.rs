//! A `.model` file holds a line that names the format and its version, the BLAKE3 hash of the rest,
//! and a [`SavedModel`] in MessagePack. Nothing in it is run.

mod predictor;
mod steps;
mod stored;
mod tree;

use std::collections::BTreeMap;

use orchestrator_learn::objective::Estimate;
use orchestrator_tables::casefold_code;
use orchestrator_workflow::data::{TargetBlock, Text};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::{Extraction, FittedModel, TrainingCohort, UsedFeatures};

const MAGIC: &str = "orchestrator model ";
/// Raise it whenever a file would be read, or its subjects scored, differently. Every earlier
/// format must still decode, so a field that it lacks has a default.
const VERSION: u32 = 2;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SavedModel {
    /// This is the contrast that it tells apart, which is empty for the cohort's own.
    pub question: String,
    /// A model of a `[target.NAME]` has this, and that block's name as its `question`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub target: Option<SavedTarget>,
    pub extraction: Extraction,
    /// These are keyed by modality.
    pub columns: BTreeMap<String, UsedFeatures>,
    #[serde(with = "tree")]
    pub root: SavedTree,
    /// Format 1 lacks this.
    #[serde(default)]
    pub training: Option<TrainingCohort>,
    /// By modality, this holds a [`crate::TrainingFeatures`] in MessagePack. Format 1 has none.
    #[serde(default)]
    pub references: BTreeMap<String, ByteBuf>,
    /// These are the files that the extraction names.
    pub assets: BTreeMap<String, ByteBuf>,
    /// Each is a [`crate::Predictor`] in MessagePack, so that only its user need decode it.
    #[serde(rename = "classifiers")]
    pub predictors: Vec<ByteBuf>,
}

/// What a model predicts. The target's conditions are not kept, since they may list ids.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SavedTarget {
    pub column: String,
    /// A number has none.
    pub classes: Option<Vec<String>>,
    /// Whether conditions chose the people whom the model was trained on.
    #[serde(default)]
    pub has_where: bool,
}

impl SavedTarget {
    pub fn of(block: &TargetBlock) -> Self {
        let names = |classes: &Vec<Text>| classes.iter().map(|class| class.0.clone()).collect();
        Self {
            column: block.column.clone(),
            classes: block.classes.as_ref().map(names),
            has_where: !block.among.is_empty(),
        }
    }

    pub fn block(&self) -> TargetBlock {
        let classes = self.classes.clone().map(|names| names.into_iter().map(Text).collect());
        TargetBlock { column: self.column.clone(), classes, among: Default::default() }
    }
}

/// The learners of this tree are in the order of [`SavedModel::predictors`], which has one for each
/// of a learner's outputs in turn.
pub type SavedTree = FittedModel<LearnerNeeds>;

/// This is what one learner needs of a subject.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LearnerNeeds {
    /// These are the modalities of each branch.
    pub branches: Vec<Vec<String>>,
    /// These are those that it was trained on.
    pub sites: Vec<String>,
    /// This says whether its steps estimate anything per site.
    pub models_sites: bool,
    /// A covariate that holds categories comes with its levels.
    pub covariates: BTreeMap<String, Option<Vec<String>>>,
}

#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error("this is not a saved model; give a `.model` file from the `models` folder of a run")]
    NoModel,
    #[error(
        "this model has format {0}, but this release reads formats up to {VERSION}; use the release that \
         saved it, or submit its workflow again"
    )]
    Version(u32),
    #[error("this model is damaged or cut short; copy it again")]
    Damaged,
}

impl SavedModel {
    /// Says what one subject's decision values mean, as the calibration of its root does.
    pub fn estimate(&self, values: &[f64], site: &str, case_share: Option<f64>) -> Estimate {
        // Calibrations know a site as the training cohort spelled it.
        let mut trained = self.root.data().into_iter().flat_map(|needs| &needs.sites);
        let site =
            trained.find(|own| casefold_code(own) == casefold_code(site)).map_or(site, |own| own);
        let mut estimate = self.root.calibration().estimate(values, site, case_share);
        let is_format_1 = self.training.is_none();
        if is_format_1
            && let Estimate::TwoClasses { decision, probability: probability @ None } =
                &mut estimate
        {
            *probability = self.uncalibrated_probability(*decision);
        }
        estimate
    }

    /// Without a sigmoid, a file of format 1 gives what it gave in its own release: the learner's own
    /// probability, or the mean of a soft vote's members'. With many features, neither is calibrated.
    fn uncalibrated_probability(&self, decision: f64) -> Option<f64> {
        let calibration = self.root.calibration().of_two_classes()?;
        match &self.root {
            FittedModel::Learner(own) => {
                own.candidate.learner.probability(decision + calibration.threshold)
            }
            FittedModel::Fusion(fusion) => fusion.combiner.probability(decision),
        }
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = format!("{MAGIC}{VERSION}\n").into_bytes();
        let start = bytes.len() + blake3::OUT_LEN;
        bytes.resize(start, 0);
        rmp_serde::encode::write_named(&mut bytes, self).expect("writing to memory cannot fail");
        let hash = blake3::hash(&bytes[start..]);
        bytes[start - blake3::OUT_LEN..start].copy_from_slice(hash.as_bytes());
        bytes
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self, FileError> {
        let rest = bytes.strip_prefix(MAGIC.as_bytes()).ok_or(FileError::NoModel)?;
        let mut lines = rest.splitn(2, |&byte| byte == b'\n');
        let version = lines.next().and_then(|digits| str::from_utf8(digits).ok()?.parse().ok());
        match version.ok_or(FileError::Damaged)? {
            1..=VERSION => {}
            other => return Err(FileError::Version(other)),
        }
        let parts = lines.next().and_then(|rest| rest.split_at_checked(blake3::OUT_LEN));
        let (_, body) =
            parts.filter(|(hash, body)| blake3::hash(body) == **hash).ok_or(FileError::Damaged)?;
        rmp_serde::from_slice(body).map_err(|_| FileError::Damaged)
    }
}
