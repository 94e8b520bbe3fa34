//! This module holds the atlas that names the regions of voxel maps.

use orchestrator_imaging::nifti;
use orchestrator_model::{SavedSchema, UsedFeatures};
use orchestrator_task::kind::output;
use orchestrator_task::{Artifact, Failure, Outputs};
use orchestrator_workflow::Workflow;

use crate::export::Exporter;
use crate::export::tasks::AtlasFiles;

/// Returns the atlas and its files, if one of `modalities` has voxels.
pub fn of_voxels<'a>(
    exporter: Exporter<'_>,
    modalities: impl IntoIterator<Item = &'a UsedFeatures>,
) -> Result<(Option<AtlasFiles>, Vec<Artifact>), Failure> {
    let has_voxels = |columns: &UsedFeatures| matches!(&columns.schema, SavedSchema::Image(layout) if layout.voxels().is_some());
    let atlas = atlas(exporter.workflow).filter(|_| modalities.into_iter().any(has_voxels));
    let files = atlas.as_ref().map(|atlas| artifacts(atlas, exporter.assets)).transpose()?;
    Ok((atlas, files.unwrap_or_default()))
}

fn artifacts(atlas: &AtlasFiles, assets: &Outputs) -> Result<Vec<Artifact>, Failure> {
    atlas.paths().map(|path| output(assets, path)).collect()
}

fn atlas(workflow: &Workflow) -> Option<AtlasFiles> {
    let of_modality = |name: &String| {
        let keys = serde_json::to_value(&workflow.data.modalities[name]).ok()?;
        Some((keys["atlas"].as_str()?.to_owned(), keys["labels"].as_str().map(str::to_owned)))
    };
    let own = workflow.outputs.atlas.clone().map(|atlas| (atlas, workflow.outputs.labels.clone()));
    let (atlas, labels) =
        own.or_else(|| workflow.used_modalities().iter().find_map(of_modality))?;
    Some(AtlasFiles { image: nifti::files_of(&atlas), labels })
}
