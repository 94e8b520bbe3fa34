//! This module holds the atlas that names the regions of maps of voxels or vertices.

use orchestrator_imaging::names_surface;
use orchestrator_model::{SavedSchema, UsedFeatures};
use orchestrator_task::kind::output;
use orchestrator_task::{Artifact, Failure, Outputs};
use orchestrator_workflow::Workflow;
use orchestrator_workflow::data::Source;

use crate::export::Exporter;
use crate::export::tasks::AtlasFiles;

/// Returns the atlas and its files, if one of `modalities` has voxels or vertices. It is the first
/// atlas of volumes for voxels, or else the first one of surfaces for vertices.
pub fn of_voxels<'a>(
    exporter: Exporter<'_>,
    modalities: impl IntoIterator<Item = &'a UsedFeatures>,
) -> Result<(Option<AtlasFiles>, Vec<Artifact>), Failure> {
    let layouts = modalities.into_iter().filter_map(|columns| match &columns.schema {
        SavedSchema::Image(layout) => Some(layout),
        SavedSchema::Names(_) => None,
    });
    let (has_voxels, has_vertices) = layouts.fold((false, false), |(voxels, vertices), layout| {
        (voxels || layout.voxels().is_some(), vertices || layout.vertices().is_some())
    });
    let first = |is_surface: bool| {
        let mut atlases = atlases(exporter.workflow);
        atlases.find(|atlas| names_surface(&atlas.image) == is_surface)
    };
    let atlas = first(false).filter(|_| has_voxels).or(first(true).filter(|_| has_vertices));
    let files = atlas.as_ref().map(|atlas| artifacts(atlas, exporter.assets)).transpose()?;
    Ok((atlas, files.unwrap_or_default()))
}

fn artifacts(atlas: &AtlasFiles, assets: &Outputs) -> Result<Vec<Artifact>, Failure> {
    atlas.paths().iter().map(|path| output(assets, path)).collect()
}

fn of_outputs(workflow: &Workflow) -> Option<AtlasFiles> {
    let (image, labels) = (workflow.outputs.atlas.clone()?, workflow.outputs.labels.clone());
    Some(AtlasFiles { image, volume: None, labels })
}

/// Yields the atlas of `[outputs]`, and then those of the modalities that are used.
fn atlases(workflow: &Workflow) -> impl Iterator<Item = AtlasFiles> {
    let of_modality = |name: String| {
        let Source::Image(image) = &workflow.data.modalities[&name].source else { return None };
        let keys = image.atlas()?;
        let (volume, labels) = (keys.atlas_volume, keys.labels.clone());
        Some(AtlasFiles { image: keys.atlas.clone()?, volume, labels })
    };
    let of_modalities = workflow.used_modalities().into_iter().filter_map(of_modality);
    of_outputs(workflow).into_iter().chain(of_modalities)
}
