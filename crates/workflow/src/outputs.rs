//! The `[outputs]` block.

use orchestrator_imaging::nifti;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What a run writes besides its tables and report.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Outputs {
    /// Whether each model is refitted on all its subjects, and saved under `models/`.
    pub models: bool,
    /// A larger model is not saved, and a warning says so.
    pub max_model_megabytes: f64,
    /// Whether `weights/` is written.
    pub weights: bool,
    /// Whether weights are also taken from each fold. By default they are, unless the model has no
    /// inner loop or permutations and the refits would take over a second.
    pub stability: Option<bool>,
    /// Whether the site is predicted from the features, before and after steps that model sites.
    pub site_predictability: bool,
    /// An atlas that names the regions of voxel maps. By default it is the first atlas that a
    /// modality has.
    pub atlas: Option<String>,
    /// A file that names that atlas's regions.
    pub labels: Option<String>,
    /// The share of a map's voxels, those with the strongest weights, that form clusters.
    pub cluster_share: f64,
    /// The fewest voxels in a cluster.
    pub cluster_voxels: usize,
}

impl Default for Outputs {
    fn default() -> Self {
        Self {
            models: true,
            max_model_megabytes: 250.0,
            weights: true,
            stability: None,
            site_predictability: true,
            atlas: None,
            labels: None,
            cluster_share: 0.05,
            cluster_voxels: 5,
        }
    }
}

impl Outputs {
    /// The files beside the workflow that this block reads, each with its key.
    pub fn assets(&self) -> Vec<(&'static str, String)> {
        let atlas = self.atlas.iter().flat_map(|path| nifti::files_of(path));
        let labels = self.labels.iter().map(|path| ("labels", path.clone()));
        atlas.map(|path| ("atlas", path)).chain(labels).collect()
    }

    /// Lists each key whose setting is wrong, with a message that says how to correct it.
    pub fn problems(&self) -> Vec<(&'static str, String)> {
        let share = 0.0 < self.cluster_share && self.cluster_share <= 1.0;
        let size = 0.0 < self.max_model_megabytes && self.max_model_megabytes <= 4000.0;
        let rules = [
            ("cluster_share", share, "give a share above 0 and at most 1, such as 0.05"),
            ("max_model_megabytes", size, "give a size above 0 and at most 4000"),
            ("labels", self.labels.is_none() || self.atlas.is_some(), "`labels` needs `atlas`"),
        ];
        let broken = rules.into_iter().filter(|(_, holds, _)| !holds);
        broken.map(|(key, _, remedy)| (key, remedy.to_owned())).collect()
    }
}
