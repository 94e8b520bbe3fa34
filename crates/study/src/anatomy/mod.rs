//! This module knows where in the brain a modality's features lie. It reads the atlases and meshes
//! that name and join them, writes tested maps, and gives the report the anatomy that it draws on.

mod atlas_files;
mod feature_space;
mod files;
mod mean;
mod tested_map;

use std::collections::BTreeMap;

use itertools::Itertools;
use orchestrator_features::{Dataset, FeatureSchema};
use orchestrator_model::{SavedSchema, UsedFeatures};
use orchestrator_tables::file_name;
use orchestrator_task::{Failure, Outputs, Runner};
use orchestrator_workflow::Workflow;
use serde::Serialize;

pub use atlas_files::AtlasFiles;
pub use feature_space::{FeatureSpace, SpaceFiles};
pub use files::check;
pub use mean::KINDS;
pub use tested_map::{SIGNIFICANT, TestedMap};

/// This is the entry `anatomy` of `run.json`. Its values are paths in the results folder.
#[derive(Default, Serialize)]
pub struct Record {
    /// These are copies of the files that the workflow names so.
    files: BTreeMap<String, String>,
    /// These are the mean images of modalities.
    means: BTreeMap<String, String>,
}

/// Returns the files under `anatomy/`, and their record. A run that has nothing to draw has none.
pub async fn outputs(
    runner: &dyn Runner,
    workflow: &Workflow,
    assets: &Outputs,
    dataset: &Dataset,
) -> Result<(Outputs, Record), Failure> {
    let (mut files, mut record) = (Outputs::new(), Record::default());
    if workflow.effects.is_empty() && !workflow.outputs.weights {
        return Ok((files, record));
    }
    let paths = files::for_figures(workflow).into_iter().unique().collect_vec();
    let last_part = |path: &str| file_name(path.rsplit('/').next().unwrap_or(path));
    let are_distinct = paths.iter().map(|path| last_part(path).to_lowercase()).all_unique();
    for (path, &artifact) in paths.iter().filter_map(|path| assets.get_key_value(path)) {
        let copy =
            format!("anatomy/{}", if are_distinct { last_part(path) } else { file_name(path) });
        files.insert(copy.clone(), artifact);
        record.files.insert(path.clone(), copy);
    }
    if workflow.outputs.underlay.is_none() {
        for (modality, image) in mean::images(runner, workflow, dataset).await? {
            let path = format!("anatomy/means/{}.nii.gz", file_name(&modality));
            files.insert(path.clone(), image);
            record.means.insert(modality, path);
        }
    }
    Ok((files, record))
}

/// Returns the features of a modality that analyses use.
pub fn used_features(dataset: &Dataset, modality: &str) -> UsedFeatures {
    UsedFeatures::new(saved_schema(dataset.schema(modality)), &dataset.kept(modality))
}

pub fn saved_schema(schema: &FeatureSchema) -> SavedSchema {
    match schema {
        FeatureSchema::Image(layout) => SavedSchema::Image(layout.clone()),
        other => SavedSchema::Names(other.names()),
    }
}
