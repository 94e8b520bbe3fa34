//! This module holds a workflow file as it travels to the coordinator.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use bytes::Bytes;
use orchestrator_task::kind::{decode, encode};
use orchestrator_task::{Failure, Submission};
use orchestrator_workflow::{Problems, Workflow, limits};
use serde::{Deserialize, Serialize};

use crate::export::PredictRequest;

/// This says what a submission asks for.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Goal {
    /// Returns [`CHECK_FILE`](crate::CHECK_FILE).
    Check,
    /// Returns the features as files.
    Extract {
        maps: bool,
        /// With a model, the features are those that its steps give.
        model: Option<String>,
    },
    /// Returns [`SPLITS_FILE`](crate::SPLITS_FILE).
    Splits { evaluation: Option<String>, model: Option<String> },
    /// Returns the results folder.
    Run,
    /// Returns `predictions.tsv`.
    Predict(PredictRequest),
}

/// This is a workflow file, checked and ready to be submitted.
pub struct Package {
    pub name: String,
    pub request: Bytes,
    pub assets: BTreeMap<String, Bytes>,
}

/// The text travels, rather than the parsed workflow, so that the coordinator checks it for itself
/// and its messages have lines.
#[derive(Serialize, Deserialize)]
struct Request {
    version: u32,
    file: String,
    text: String,
    goal: Goal,
}

const VERSION: u32 = 1;

/// Reads a workflow and the files beside it that it names. The path `-` means standard input, and
/// such a workflow's files are looked for in the current folder.
pub fn package(workflow: &Path, goal: Goal) -> Result<Package, Failure> {
    let is_piped = workflow == Path::new("-");
    let file = if is_piped { "workflow".to_owned() } else { workflow.display().to_string() };
    let bytes = match &goal {
        Goal::Predict(PredictRequest { table_workflow: Some(text), .. }) => {
            text.clone().into_bytes()
        }
        _ if is_piped => {
            read_to_limit(io::stdin(), &file, limits::WORKFLOW_BYTES).map_err(Failure::input)?
        }
        _ => read(workflow, limits::WORKFLOW_BYTES).map_err(Failure::input)?,
    };
    let text = orchestrator_tables::decode(&file, &bytes).map_err(Failure::input)?.into_owned();
    let checked = Workflow::parse(&file, &text).map_err(Failure::input)?;
    let folder = workflow.parent().unwrap_or(Path::new(""));
    let (mut assets, mut problems) = (BTreeMap::new(), Problems::default());
    for (place, path) in checked.assets() {
        match read(&folder.join(&path), limits::ASSET_BYTES) {
            Ok(bytes) => drop(assets.insert(path, bytes.into())),
            Err(cause) => problems.push(format!(
                "{place}: {cause}; masks, atlases and splits are looked for beside the workflow"
            )),
        }
    }
    let request = encode(&Request { version: VERSION, file, text, goal });
    problems.or(Package { name: checked.name.clone(), request, assets }).map_err(Failure::input)
}

fn read(path: &Path, limit: u64) -> Result<Vec<u8>, String> {
    let name = path.display().to_string();
    let file = File::open(path).map_err(|cause| unreadable(&name, cause))?;
    if file.metadata().is_ok_and(|metadata| metadata.len() > limit) {
        return Err(too_large(&name, limit));
    }
    read_to_limit(file, &name, limit)
}

fn read_to_limit(source: impl Read, name: &str, limit: u64) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    source.take(limit + 1).read_to_end(&mut bytes).map_err(|cause| unreadable(name, cause))?;
    if bytes.len() as u64 > limit { Err(too_large(name, limit)) } else { Ok(bytes) }
}

fn unreadable(name: &str, cause: io::Error) -> String {
    format!("{name}: cannot be read: {cause}")
}

fn too_large(name: &str, limit: u64) -> String {
    format!("{name}: is larger than the limit of {} MiB", limit >> 20)
}

/// Opens on the coordinator what [`package`] made.
pub(crate) fn open(submission: &Submission) -> Result<(Workflow, Goal), Failure> {
    let request = decode::<Request>(&submission.request).ok();
    let Request { file, text, goal, .. } =
        request.filter(|request| request.version == VERSION).ok_or_else(|| {
            Failure::input("the coordinator cannot read this submission; install its release")
        })?;
    if text.len() as u64 > limits::WORKFLOW_BYTES {
        return Err(Failure::input(format!("{file}: is larger than the limit for a workflow")));
    }
    Ok((Workflow::parse(&file, &text).map_err(Failure::input)?, goal))
}
