//! The `.model` file: a line that names the format and its version, the BLAKE3 hash of the rest,
//! and a [`SavedModel`] in MessagePack. Nothing in it is run.

use std::collections::BTreeMap;

use orchestrator_learn::cv::{Chosen, Detail};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::{Columns, Extraction, TrainingCohort};

const MAGIC: &str = "orchestrator model ";
/// Raise it whenever a file would be read, or its subjects scored, differently. Every earlier
/// format must still decode, so a field that it lacks has a default.
const VERSION: u32 = 2;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SavedModel {
    /// The contrast that it tells apart; empty for the cohort's own.
    pub question: String,
    pub extraction: Extraction,
    /// By modality.
    pub columns: BTreeMap<String, Columns>,
    pub root: Node,
    /// `None` in format 1.
    #[serde(default)]
    pub training: Option<TrainingCohort>,
    /// By modality, a [`crate::Reference`] in MessagePack. Format 1 has none.
    #[serde(default)]
    pub references: BTreeMap<String, ByteBuf>,
    /// The files that the extraction names.
    pub assets: BTreeMap<String, ByteBuf>,
    /// Each is a [`crate::Classifier`] in MessagePack, so that only its user need decode it.
    pub classifiers: Vec<ByteBuf>,
}

/// A learner, or a fusion of models.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Node {
    /// What tuning chose, with the threshold and the calibration.
    pub detail: Detail,
    pub leaf: Option<Leaf>,
    /// Those of a fusion, less any that it does not use.
    pub members: Vec<Option<Node>>,
}

/// What one learner needs of a subject.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Leaf {
    /// The modalities of each branch.
    pub branches: Vec<Vec<String>>,
    /// Those that it was trained on.
    pub sites: Vec<String>,
    /// Whether its steps estimate anything per site.
    pub models_sites: bool,
    /// With their levels, if they are categories.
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
    /// As [`Detail::probability`]. A file of format 1 gives what it gave in its own release.
    pub fn probability(&self, decision: f64, case_share: Option<f64>) -> Option<f64> {
        let detail = &self.root.detail;
        let of_format_1 =
            || detail.uncalibrated_probability(decision).filter(|_| self.training.is_none());
        detail.probability(decision, case_share).or_else(of_format_1)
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

impl Node {
    /// Each learner with what its tuning chose, in the order of [`SavedModel::classifiers`].
    pub fn learners(&self) -> Vec<(&Leaf, &Detail)> {
        let own = self.leaf.iter().map(|leaf| (leaf, &self.detail));
        own.chain(self.members.iter().flatten().flat_map(Self::learners)).collect()
    }

    /// In the order of [`Self::learners`].
    pub fn leaves(&self) -> Vec<&Leaf> {
        self.learners().into_iter().map(|(leaf, _)| leaf).collect()
    }

    /// One subject's decision value, from that of each of [`Self::leaves`] with its threshold
    /// taken off. NaN marks a missing one.
    pub fn decide(&self, leaves: &mut dyn Iterator<Item = f64>) -> f64 {
        let Chosen::Combiner(combiner) = &self.detail.chosen else {
            return leaves.next().unwrap_or(f64::NAN);
        };
        let of_member = |member: &Option<Node>| {
            member.as_ref().map_or(f64::NAN, |member| member.decide(leaves))
        };
        combiner.decide(self.members.iter().map(of_member).collect::<Vec<_>>())
    }
}
