//! The atlas that names the regions of voxels or vertices, for weights, tested maps and figures.

use bytes::Bytes;
use orchestrator_imaging::atlas::{Atlas, RegionNames};
use orchestrator_imaging::{BrainMap, files_of, names_surface};
use orchestrator_task::Failure;
use orchestrator_workflow::Workflow;
use orchestrator_workflow::images::is_template;
use serde::{Deserialize, Serialize};

use super::files::{in_file, reader};

/// The paths of an atlas and of its names, as the workflow gives them.
#[derive(Clone, Serialize, Deserialize)]
pub struct AtlasFiles {
    image: String,
    /// This chooses one of the image's several maps.
    volume: Option<usize>,
    labels: Option<String>,
}

impl AtlasFiles {
    pub fn new(image: &str, labels: Option<&str>) -> Self {
        Self { image: image.to_owned(), volume: None, labels: labels.map(str::to_owned) }
    }

    /// Returns a modality's atlas, unless each subject has their own.
    pub fn of_modality(workflow: &Workflow, modality: &str) -> Option<Self> {
        let keys = workflow.data.images().find(|(name, _)| *name == modality)?.1.atlas()?;
        let image = keys.atlas.as_deref().filter(|path| !is_template(path))?;
        Some(Self { volume: keys.atlas_volume, ..Self::new(image, keys.labels.as_deref()) })
    }

    /// Returns the first atlas of surfaces or of volumes: that of `[outputs]`, or else that of a
    /// modality which is used.
    pub fn first(workflow: &Workflow, is_surface: bool) -> Option<Self> {
        let (outputs, used) = (&workflow.outputs, workflow.used_modalities());
        let declared = outputs.atlas.iter().map(|path| Self::new(path, outputs.labels.as_deref()));
        let of_modalities = used.iter().filter_map(|name| Self::of_modality(workflow, name));
        declared.chain(of_modalities).find(|atlas| names_surface(&atlas.image) == is_surface)
    }

    pub fn paths(&self) -> Vec<String> {
        files_of(&self.image).into_iter().chain(self.labels.clone()).collect()
    }

    /// Returns the image of labels and its regions. `contents` are those of [`Self::paths`].
    pub fn open(&self, contents: &[Bytes]) -> Result<(BrainMap, Atlas), Failure> {
        let (image, names) = contents.split_at(files_of(&self.image).len());
        let map = reader(&self.image, image).and_then(|own| own.into_labels(self.volume));
        let map = map.map_err(in_file(&self.image))?;
        let mut atlas = Atlas::of_map(&map).map_err(in_file(&self.image))?;
        if let Some(labels) = &self.labels {
            let names = RegionNames::parse(labels, &names[0]);
            atlas = names.and_then(|names| atlas.named(&names)).map_err(Failure::input)?;
        }
        Ok((map, atlas))
    }
}
