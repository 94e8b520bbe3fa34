//! From a workflow and the sites' folders to a cohort and its features.
#![allow(unused_variables)]

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use orchestrator_learn::source::Source;
use orchestrator_task::{
    Artifact, Failure, Outputs, Products, Runner, Share, SiteName, Submission, Task,
};
use orchestrator_workflow::Workflow;
use orchestrator_workflow::cohort::{Cohort, Exclusion};
use serde::{Deserialize, Serialize};

use crate::Goal;

/// A worker's data, and what its operator allows.
pub struct DataFolder {
    pub root: PathBuf,
    /// Where the worker may remember file hashes between runs.
    pub state: PathBuf,
    /// `None` when embedded: every site, and no restriction.
    pub policy: Option<Policy>,
}

pub struct Policy {
    pub sites: Vec<SiteName>,
    pub share: Share,
    /// Folders outside the root that links may lead into.
    pub linked_folders: Vec<PathBuf>,
    /// Globs; an empty list allows all.
    pub paths: Vec<String>,
    pub columns: Vec<String>,
    pub measures: Vec<String>,
    pub allow_anatomical: bool,
}

/// A workflow file, checked and ready to be submitted.
pub struct Package {
    pub name: String,
    pub request: Bytes,
    pub assets: BTreeMap<String, Bytes>,
}

/// Reads a workflow and the files beside it that it names.
pub fn package(workflow: &Path, goal: Goal) -> Result<Package, Failure> {
    todo!()
}

/// The coordinator's side of [`package`].
pub(crate) fn open(submission: &Submission) -> Result<(Workflow, Goal), Failure> {
    todo!()
}

/// What the sites' inventories say, before anything is extracted.
pub(crate) struct Roster {
    pub cohort: Cohort,
}

impl Roster {
    /// Whether the subject has the modality's file or row.
    pub fn has(&self, modality: &str, subject: usize) -> bool {
        todo!()
    }

    /// The cohort by site and class, the exclusions and the warnings, for `check`.
    pub fn describe(&self) -> String {
        todo!()
    }
}

pub(crate) async fn roster(
    runner: &dyn Runner,
    workflow: &Workflow,
    assets: &Outputs,
) -> Result<Roster, Failure> {
    todo!()
}

/// Extracts the modalities that models use or evaluations require.
pub(crate) async fn features(
    runner: &dyn Runner,
    workflow: &Workflow,
    roster: Roster,
) -> Result<Gathered, Failure> {
    todo!()
}

/// The files of `orchestrator extract`.
pub(crate) async fn export(
    runner: &dyn Runner,
    workflow: &Workflow,
    roster: Roster,
    maps: bool,
) -> Result<Outputs, Failure> {
    todo!()
}

pub(crate) struct Gathered {
    pub cohort: Cohort,
    pub excluded: Vec<Exclusion>,
    /// In plain words, for the terminal, `run.json` and the report.
    pub warnings: Vec<String>,
    /// For `run.json`: a hash by the name of each input.
    pub input_hashes: BTreeMap<String, String>,
    /// More files for the results folder, such as `qc.tsv`.
    pub files: Vec<(String, Bytes)>,
}

impl Gathered {
    pub fn has(&self, modality: &str, subject: usize) -> bool {
        todo!()
    }

    /// The features of `subjects`, who all have them, with the modalities side by side. It names
    /// only the artifacts of those subjects' sites, and no modality, so that keys stay stable.
    pub fn select(&self, modalities: &[String], subjects: &[usize]) -> (Selection, Vec<Artifact>) {
        todo!()
    }
}

/// Where a task finds its features among its inputs. Row `i` is the `i`th selected subject.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Selection {}

impl Selection {
    pub fn width(&self) -> usize {
        todo!()
    }

    /// Whether a selected cell is missing.
    pub fn has_gaps(&self) -> bool {
        todo!()
    }

    pub fn has_covariances(&self) -> bool {
        todo!()
    }

    /// `inputs` are the contents of the artifacts that [`Gathered::select`] returned. Copies nothing.
    pub fn open<'a>(&'a self, inputs: &'a [Bytes]) -> Result<Box<dyn Source + 'a>, Failure> {
        todo!()
    }
}

/// `None` if the task is of another module's kind.
pub(crate) fn execute(
    task: &Task,
    inputs: &[Bytes],
    data: Option<&DataFolder>,
) -> Option<Result<Products, Failure>> {
    None
}
