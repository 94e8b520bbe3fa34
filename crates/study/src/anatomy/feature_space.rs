//! This module says of each used feature what it is called, where it lies, and what lies next to it.

use std::sync::Arc;

use bytes::Bytes;
use itertools::Itertools;
use orchestrator_imaging::atlas::Atlas;
use orchestrator_imaging::surface::Meshes;
use orchestrator_imaging::{BrainMap, Layout, Space, files_of};
use orchestrator_learn::effects::Neighbours;
use orchestrator_model::{SavedSchema, UsedFeatures};
use orchestrator_task::kind::output;
use orchestrator_task::{Artifact, Failure, Outputs};
use orchestrator_workflow::Workflow;
use serde::{Deserialize, Serialize};

use super::{AtlasFiles, files};

/// This is a [`FeatureSpace`] as a task's parameter. Its files are the task's first inputs.
#[derive(Clone, Serialize, Deserialize)]
pub struct SpaceFiles {
    pub features: UsedFeatures,
    atlas: Option<AtlasFiles>,
    mesh: Option<String>,
}

/// A *feature* here is an index among the used features.
pub struct FeatureSpace<'a> {
    pub features: &'a UsedFeatures,
    atlas: Option<(BrainMap, Atlas)>,
    meshes: Option<(&'a str, Meshes)>,
}

impl SpaceFiles {
    pub fn new(workflow: &Workflow, modality: &str, features: UsedFeatures) -> Self {
        let (outputs, layout) = (&workflow.outputs, layout(&features));
        let (has_voxels, has_vertices) = (
            layout.and_then(Layout::voxels).is_some(),
            layout.and_then(Layout::vertices).is_some(),
        );
        let annotation = outputs.annotation.as_deref().filter(|_| has_vertices);
        let atlas = annotation
            .map(|path| AtlasFiles::new(path, None))
            .or_else(|| AtlasFiles::first(workflow, has_vertices));
        let mesh = files::mesh(workflow, modality).filter(|_| has_vertices);
        Self { atlas: atlas.filter(|_| has_voxels || has_vertices), mesh, features }
    }

    /// Leaves out the atlas, so that a task that needs no names is not run again for new ones.
    pub fn without_atlas(&self) -> Self {
        Self { atlas: None, ..self.clone() }
    }

    fn atlas_paths(&self) -> Vec<String> {
        self.atlas.iter().flat_map(AtlasFiles::paths).collect()
    }

    pub fn inputs(&self, assets: &Outputs) -> Result<Vec<Artifact>, Failure> {
        let meshes = self.mesh.iter().flat_map(|path| files_of(path));
        self.atlas_paths().into_iter().chain(meshes).map(|path| output(assets, &path)).collect()
    }

    /// Returns the space, and the inputs that follow its files.
    pub fn open<'i>(
        &self,
        inputs: &'i [Bytes],
    ) -> Result<(FeatureSpace<'_>, &'i [Bytes]), Failure> {
        let (of_atlas, inputs) = inputs.split_at(self.atlas_paths().len());
        let (of_mesh, inputs) =
            inputs.split_at(self.mesh.as_ref().map_or(0, |path| files_of(path).len()));
        let atlas = self.atlas.as_ref().map(|atlas| atlas.open(of_atlas));
        let meshes = self
            .mesh
            .as_deref()
            .map(|path| Ok::<_, Failure>((path, files::read_meshes(path, of_mesh)?)));
        Ok((
            FeatureSpace {
                features: &self.features,
                atlas: atlas.transpose()?,
                meshes: meshes.transpose()?,
            },
            inputs,
        ))
    }

    /// Returns the word by which `run.json` tells the report what the features are.
    pub fn kind(&self) -> &'static str {
        match layout(&self.features) {
            None => "features",
            Some(layout) if layout.voxels().is_some() => "voxels",
            Some(layout) if layout.vertices().is_some() => "vertices",
            Some(Layout::Edges(_) | Layout::Covariances(_)) => "edges",
            Some(_) => "regions",
        }
    }
}

fn layout(features: &UsedFeatures) -> Option<&Layout> {
    if let SavedSchema::Image(layout) = &features.schema { Some(layout) } else { None }
}

/// A voxel or a vertex has these, as far as the atlas and the mesh give them.
#[derive(Clone, Copy, Default)]
pub struct Place<'a> {
    pub world: Option<[f64; 3]>,
    pub region: Option<&'a str>,
}

impl FeatureSpace<'_> {
    pub fn layout(&self) -> Option<&Layout> {
        layout(self.features)
    }

    /// Returns the two regions of each feature, if the features are edges.
    pub fn edges(&self) -> Option<Vec<(usize, usize)>> {
        let all = self.layout()?.edges()?;
        Some(self.features.kept().map(|feature| all[feature]).collect())
    }

    /// Returns `None` unless the features are voxels, or vertices with a mesh. The maps of different
    /// seeds do not touch.
    pub fn neighbours(&self) -> Result<Option<Neighbours>, Failure> {
        if let Some(voxels) = self.layout().and_then(Layout::voxels) {
            let all = voxels.iter().collect_vec();
            let voxel = |feature: usize| {
                let [i, j, k] = all[feature % all.len()];
                [i + feature / all.len() * (voxels.grid.shape[0] + 1), j, k]
            };
            return Ok(Some(Neighbours::of_voxels(&self.features.kept().map(voxel).collect_vec())));
        }
        let Some((vertices, (path, meshes))) =
            self.layout().and_then(Layout::vertices).zip(self.meshes.as_ref())
        else {
            return Ok(None);
        };
        vertices.check_meshes(meshes, path).map_err(Failure::input)?;
        let (adjacent, count) = (vertices.neighbours(meshes, 1, 3), vertices.count());
        let mut used = vec![None; self.features.schema.width()];
        self.features.kept().zip(0_u32..).for_each(|(feature, index)| used[feature] = Some(index));
        let pairs = self.features.kept().zip(0..).flat_map(|(feature, index)| {
            let of_seed = &used[feature / count * count..];
            adjacent
                .of(feature % count)
                .iter()
                .filter_map(move |&other| Some([index, of_seed[other as usize]?]))
        });
        Ok(Some(Neighbours::of_pairs(self.features.count(), pairs)))
    }

    /// Returns the place of each feature, if the features are voxels or vertices.
    pub fn places(&self) -> Option<Vec<Place<'_>>> {
        let all: Vec<Place> = match (self.layout()?.voxels(), self.layout()?.vertices()) {
            (Some(voxels), _) => {
                let regions = self.regions_in(&Space::Volume(voxels.grid.clone()));
                let place = |voxel| Place {
                    world: Some(voxels.grid.world(voxel)),
                    region: regions[voxels.grid.offset(voxel)],
                };
                voxels.iter().map(place).collect()
            }
            (_, vertices) => {
                let vertices = vertices?;
                let regions = self.regions_in(&Space::Surface(Arc::new(vertices.clone())));
                // A mesh may be inflated, so its coordinates are no places in the brain.
                regions.into_iter().map(|region| Place { world: None, region }).collect()
            }
        };
        Some(self.features.kept().map(|feature| all[feature % all.len()]).collect())
    }

    /// Returns the name of the region at each offset of a space.
    fn regions_in(&self, space: &Space) -> Vec<Option<&str>> {
        let Some((map, atlas)) = &self.atlas else { return vec![None; space.count()] };
        let names: std::collections::HashMap<_, _> =
            atlas.regions().iter().map(|own| (own.label, own.name.as_str())).collect();
        let labels = space.resample(&map.space, &map.values, 0.0);
        labels.into_iter().map(|label| names.get(&(label as i64)).copied()).collect()
    }
}
