//! The `[outputs]` block.

use orchestrator_imaging::files_of;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::limits::MOST_PERMUTATIONS;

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
    /// A volume that figures draw on, such as a skull-stripped T1 template. By default it is the
    /// study's mean image, or else its atlas.
    pub underlay: Option<String>,
    /// The meshes on which figures draw the cortex, such as `surf/?h.inflated`. The `?` stands for
    /// both hemispheres.
    pub mesh: Option<String>,
    /// The regions on those meshes, such as `label/?h.aparc.annot`. Features that are named after
    /// them are drawn on the cortex.
    pub annotation: Option<String>,
    /// The sulcal depth that shades an inflated mesh, such as `surf/?h.sulc`.
    pub sulc: Option<String>,
    /// How many permutations test the pattern of a leading model. By default they are those of its
    /// evaluation, up to 200.
    pub pattern_permutations: Option<usize>,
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
            underlay: None,
            mesh: None,
            annotation: None,
            sulc: None,
            pattern_permutations: None,
            cluster_share: 0.05,
            cluster_voxels: 5,
        }
    }
}

impl Outputs {
    /// The files beside the workflow that this block reads, each with its key.
    pub fn assets(&self) -> Vec<(&'static str, String)> {
        let images = [
            ("atlas", &self.atlas),
            ("underlay", &self.underlay),
            ("mesh", &self.mesh),
            ("annotation", &self.annotation),
            ("sulc", &self.sulc),
        ];
        let files = |(key, path): (&'static str, &Option<String>)| {
            path.as_deref()
                .map(files_of)
                .unwrap_or_default()
                .into_iter()
                .map(move |file| (key, file))
        };
        let labels = self.labels.iter().map(|path| ("labels", path.clone()));
        images.into_iter().flat_map(files).chain(labels).collect()
    }

    /// Lists each key whose setting is wrong, with a message that says how to correct it.
    pub fn problems(&self) -> Vec<(&'static str, String)> {
        let share = 0.0 < self.cluster_share && self.cluster_share <= 1.0;
        let size = 0.0 < self.max_model_megabytes && self.max_model_megabytes <= 4000.0;
        let rules = [
            ("cluster_share", share, "give a share above 0 and at most 1, such as 0.05"),
            ("max_model_megabytes", size, "give a size above 0 and at most 4000"),
            ("labels", self.labels.is_none() || self.atlas.is_some(), "`labels` needs `atlas`"),
            (
                "annotation",
                self.annotation.is_none() || self.mesh.is_some(),
                "`annotation` needs `mesh`",
            ),
            (
                "pattern_permutations",
                self.pattern_permutations
                    .is_none_or(|count| count == 0 || (19..=MOST_PERMUTATIONS).contains(&count)),
                "give from 19 to 1,000,000, or 0 for no test",
            ),
        ];
        let broken = rules.into_iter().filter(|(_, holds, _)| !holds);
        broken.map(|(key, _, remedy)| (key, remedy.to_owned())).collect()
    }
}
