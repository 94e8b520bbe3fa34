//! This module holds the atlas that names the regions of maps of voxels or vertices.

use orchestrator_model::{SavedSchema, UsedFeatures};
use orchestrator_task::kind::output;
use orchestrator_task::{Artifact, Failure, Outputs};

use crate::anatomy::AtlasFiles;
use crate::export::Exporter;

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
    let first = |is_surface| AtlasFiles::first(exporter.workflow, is_surface);
    let atlas = first(false).filter(|_| has_voxels).or(first(true).filter(|_| has_vertices));
    let files = atlas.as_ref().map(|atlas| artifacts(atlas, exporter.assets)).transpose()?;
    Ok((atlas, files.unwrap_or_default()))
}

fn artifacts(atlas: &AtlasFiles, assets: &Outputs) -> Result<Vec<Artifact>, Failure> {
    atlas.paths().iter().map(|path| output(assets, path)).collect()
}
