//! Per-subject extraction from images, time series and matrices.
#![allow(unused_variables, dead_code)]

use std::collections::BTreeMap;
use std::io::{self, Read};

use indexmap::IndexMap;
use orchestrator_imaging::Layout;
use orchestrator_task::Failure;
use orchestrator_workflow::images::{Bold, ImageModality};
use serde::{Deserialize, Serialize};

/// One task per subject: some modalities that come from the same files.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Extraction {
    /// The names of the modalities, in the order of [`Recipe::extract`]'s outcomes.
    pub modalities: Vec<String>,
    /// The files beside the workflow, in the order in which the recipe counts them.
    pub assets: Vec<String>,
    pub recipe: Recipe,
}

/// What is computed. It holds no path and no name, so it can be part of a task's key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Recipe {}

/// One subject's view of a site's data folder. Paths are relative to it, with `/` between parts.
pub(crate) trait Folder {
    fn id(&self) -> &str;
    /// Puts the subject's cells into a template, or says why the subject has no such path.
    fn fill(&self, template: &str) -> Result<String, String>;
    /// True also for a link that leads nowhere, so that reading it is reported.
    fn exists(&self, path: &str) -> bool;
    /// The names in a folder (`""` is the root), in any order; none if there is no such folder.
    fn list(&self, folder: &str) -> Vec<String>;
    fn open(&self, path: &str) -> io::Result<Box<dyn Read + '_>>;
}

/// A subject's files for one extraction.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Found {
    pub paths: Vec<String>,
    pub roles: Roles,
}

/// What each of a subject's files is for, and how large its image is. It holds no path.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Roles {}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum NotFound {
    /// The subject lacks the modalities, for this reason.
    Absent(String),
    /// The files are there but cannot be used. The message names them.
    Unreadable(String),
}

/// Numbered files: a subject's, or the assets.
pub(crate) trait Files {
    /// For error messages.
    fn name(&self, file: usize) -> &str;
    fn open(&self, file: usize) -> io::Result<Box<dyn Read + '_>>;
}

/// What the assets say about the size of an extraction.
pub(crate) struct Footprint {}

impl Footprint {
    /// Peak bytes and seconds of one subject's task.
    pub fn estimate(&self, roles: &Roles) -> (u64, f64) {
        todo!()
    }
}

/// One modality of one subject. It holds no path and no name, so it can be cached.
pub(crate) struct Outcome {
    /// Or why the subject is excluded.
    pub features: Result<Features, String>,
    pub quality: Quality,
}

pub(crate) struct Features {
    /// NaN where missing.
    pub values: Vec<f32>,
    pub layout: Layout,
    /// The share to hold against `max_missing`. Covariances have no NaN, but still a share.
    pub missing: f64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Quality {
    /// By their names in [`QUALITY_COLUMNS`].
    pub figures: BTreeMap<String, f64>,
    /// Worded alike for all subjects, so that they can be counted.
    pub warnings: Vec<String>,
}

/// The columns of `qc.tsv` after `site id modality`. The last is [`likeness`].
pub(crate) const QUALITY_COLUMNS: [&str; 10] = [
    "runs",
    "tr",
    "volumes",
    "kept_volumes",
    "mean_fd",
    "max_fd",
    "max_translation",
    "max_rotation",
    "coverage",
    "likeness",
];

impl Extraction {
    /// Groups checked modalities, as one site sees them, so that each file is decoded once.
    pub fn plan(
        modalities: &[(&str, &ImageModality)],
        bolds: &IndexMap<String, Bold>,
    ) -> Vec<Self> {
        todo!()
    }

    /// Looks for a subject's files, and reads at most their headers.
    pub fn find(&self, folder: &dyn Folder) -> Result<Found, NotFound> {
        todo!()
    }
}

impl Recipe {
    /// The modality kinds that it computes, for a site's policy.
    pub fn kinds(&self) -> Vec<&'static str> {
        todo!()
    }

    /// Whether its features can rebuild a 3D input image, for a site's policy on anatomical scans.
    pub fn reveals_images(&self) -> bool {
        todo!()
    }

    /// Reads and checks the assets.
    pub fn footprint(&self, assets: &dyn Files) -> Result<Footprint, Failure> {
        todo!()
    }

    /// One outcome for each modality, or what makes the subject's files unreadable.
    pub fn extract(
        &self,
        assets: &dyn Files,
        roles: &Roles,
        files: &dyn Files,
    ) -> Result<Vec<Outcome>, Failure> {
        todo!()
    }
}

/// Each subject's correlation with the mean of the site's other subjects; NaN where undefined.
pub(crate) fn likeness(site: &[&[f32]]) -> Vec<f64> {
    todo!()
}

/// What to tell the user about one site's subjects (by id) in one modality.
pub(crate) fn site_warnings(subjects: &[(&str, &Quality)]) -> Vec<String> {
    todo!()
}

/// A subject's features as a `.nii.gz` file; `None` unless they are voxels.
pub(crate) fn map(layout: &Layout, values: &[f32]) -> Option<Vec<u8>> {
    todo!()
}
