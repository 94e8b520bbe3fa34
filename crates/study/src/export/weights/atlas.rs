//! This module holds the atlas that names the regions of voxel maps.

use futures::future::try_join_all;
use orchestrator_imaging::nifti;
use orchestrator_model::{SavedSchema, UsedFeatures};
use orchestrator_task::kind::output;
use orchestrator_task::{Artifact, Failure, Outputs, Runner};
use orchestrator_workflow::Workflow;

use crate::export::Exporter;
use crate::export::tasks::AtlasFiles;

/// Reads the atlas of `[outputs]`, so that a fault in it shows before the work and not after.
pub(crate) async fn check_atlas(
    runner: &dyn Runner,
    workflow: &Workflow,
    assets: &Outputs,
) -> Result<(), Failure> {
    let Some(atlas) = workflow.outputs.atlas.as_ref().and(atlas(workflow)) else { return Ok(()) };
    let files = artifacts(&atlas, assets)?;
    let contents = try_join_all(files.into_iter().map(|file| runner.read(file))).await?;
    let place = workflow.locate(&["outputs", "atlas"]);
    atlas.open(&contents).map(drop).map_err(|cause| Failure::input(format!("{place}: {cause}")))
}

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
