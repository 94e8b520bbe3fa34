//! Holds `[bold.NAME]`, which says where a subject's BOLD runs are, and how they are cleaned.

use std::collections::BTreeMap;

use orchestrator_imaging::bold::{FilterKind, MotionFormat};
use orchestrator_imaging::measure::KeyProblems;
use orchestrator_imaging::{files_of, names_surface};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{KeyChecks, Problem, Runs, is_template};

/// This is one cleaned run, shared by the measures that name it. An operation whose key is left out
/// is not done.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Bold {
    /// Names the 4D image.
    pub path: Option<Runs>,
    /// Names an fMRIPrep output folder, in place of `path` and `confounds`.
    pub fmriprep: Option<String>,
    /// This is the subject's label in that folder, with or without `sub-`. The default is the
    /// subject's id.
    pub subject: Option<String>,
    pub task: Option<String>,
    pub space: Option<String>,
    pub session: Option<String>,
    /// Gives further BIDS entities, such as `{ res = "2", run = "1" }`. An empty value takes the
    /// files that lack the entity.
    pub entities: BTreeMap<String, String>,
    /// Pools subjects whose runs are in different templates, which is otherwise refused.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub mix_templates: bool,
    /// Uses the sform of an image whose qform has left and right the other way round.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub trust_sform: bool,
    /// Names the brain mask. Voxel features lie on its grid.
    pub mask: Option<String>,
    /// A run on the surface is smoothed along these meshes, which also give ReHo its neighbours.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mesh: Option<String>,
    /// Names an fMRIPrep confounds table, or the motion file of SPM, FSL, AFNI or the HCP, for each
    /// run.
    pub confounds: Option<Runs>,
    /// Gives the order and units of a motion file without a header, where its name does not tell.
    pub motion_format: Option<MotionFormat>,
    /// Gives the `white_matter` signal. With a column in braces it is the subject's own file.
    pub white_matter_mask: Option<String>,
    /// Gives the `csf` signal. With a column in braces it is the subject's own file.
    pub csf_mask: Option<String>,
    /// Tissue masks keep the voxels above this value. The default is 0.5.
    pub tissue_threshold: Option<f64>,
    /// Lists `motion6`, `motion12`, `motion24`, `white_matter`, `csf`, `global`, or columns of the
    /// confounds table, in which a final `*` matches any ending.
    pub regress: Vec<String>,
    /// This is the repetition time in seconds. The default is the sidecar's, else the header's.
    pub tr: Option<f64>,
    /// Drops this many volumes from the start.
    pub drop: usize,
    /// Keeps the volumes that fMRIPrep flags as not yet steady, which are otherwise censored.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub keep_non_steady: bool,
    /// Removes each series' linear trend.
    pub detrend: bool,
    /// This is the pass band in Hz.
    pub band: Option<[f64; 2]>,
    /// This is a high-pass cut-off in Hz, in place of `band`.
    pub high_pass: Option<f64>,
    pub filter: FilterKind,
    /// Censors volumes whose framewise displacement is above this, in mm.
    pub scrub_fd: Option<f64>,
    /// Also censors this many volumes before each.
    pub scrub_before: usize,
    /// Also censors this many volumes after each.
    pub scrub_after: usize,
    /// Excludes a run that moves further from its first volume along an axis, in mm.
    pub max_translation: Option<f64>,
    /// Excludes a run that turns further from its first volume about an axis, in degrees.
    pub max_rotation: Option<f64>,
    /// Works as `max_translation` does, from one volume to the next.
    pub max_translation_step: Option<f64>,
    /// Works as `max_rotation` does, from one volume to the next.
    pub max_rotation_step: Option<f64>,
    /// Excludes a run whose mean framewise displacement is above this, in mm.
    pub max_mean_fd: Option<f64>,
    /// Excludes a run with fewer volumes left after dropping and censoring.
    pub min_volumes: Option<usize>,
}

impl Bold {
    /// Returns every string in which cohort columns may stand.
    pub fn templates(&self) -> Vec<&str> {
        let runs = [&self.path, &self.confounds].into_iter().flatten().flat_map(Runs::templates);
        let bids = [&self.fmriprep, &self.subject, &self.task, &self.space, &self.session];
        runs.chain(bids.into_iter().flatten())
            .chain(self.entities.values())
            .map(String::as_str)
            .chain(self.tissue_masks().filter(|path| is_template(path)))
            .collect()
    }

    /// Returns the files beside the workflow, both halves of a `.hdr`/`.img` pair included.
    pub fn assets(&self) -> Vec<String> {
        let shared = self.tissue_masks().filter(|path| !is_template(path));
        let named = self.mask.as_deref().into_iter().chain(self.mesh.as_deref()).chain(shared);
        named.flat_map(files_of).collect()
    }

    /// Tells from the paths whether the runs are on the surface.
    pub fn is_on_surface(&self) -> bool {
        let mut paths = self.path.iter().flat_map(Runs::templates);
        // fMRIPrep's surface spaces are fsLR, fsnative and the fsaverage family.
        let space = self.space.as_deref().unwrap_or_default().trim_start_matches("space-");
        paths.any(|path| names_surface(path)) || space.starts_with("fs")
    }

    fn tissue_masks(&self) -> impl Iterator<Item = &str> {
        [&self.white_matter_mask, &self.csf_mask].into_iter().flatten().map(String::as_str)
    }

    pub fn check(&self) -> Vec<Problem> {
        let mut problems = KeyProblems::default();
        self.check_files(&mut problems);
        self.check_motion(&mut problems);
        problems.band(self.band);
        problems.positive("high_pass", self.high_pass);
        problems.unless(
            self.band.is_none() || self.high_pass.is_none(),
            "high_pass",
            "give either `band` or `high_pass`",
        );
        problems.unless(
            self.tr.is_none_or(|tr| orchestrator_imaging::bold::PLAUSIBLE_TR.contains(&tr)),
            "tr",
            "`tr` is in seconds, between 0.05 and 20",
        );
        problems.unless(
            self.tissue_threshold.is_none_or(f64::is_finite),
            "tissue_threshold",
            "`tissue_threshold` must be a number",
        );
        for name in &self.regress {
            let (key, mask) = self.mask_for(name);
            problems.unless(
                self.has_confounds() || mask.is_some(),
                "regress",
                format!("regressing `{name}` needs {key}`confounds`"),
            );
        }
        problems.0
    }

    /// Tells whether a run without a confounds table cannot be cleaned as asked.
    pub fn needs_confounds(&self) -> bool {
        self.regress.iter().any(|name| self.mask_for(name).1.is_none())
            || self.motion_limits().iter().any(|(_, limit)| limit.is_some())
    }

    /// Returns the mask that can give a regressor, and how to suggest it.
    fn mask_for(&self, regressor: &str) -> (&'static str, Option<&String>) {
        match regressor {
            "white_matter" => ("`white_matter_mask` or ", self.white_matter_mask.as_ref()),
            "csf" => ("`csf_mask` or ", self.csf_mask.as_ref()),
            "global" => ("`mask` or ", self.mask.as_ref()),
            _ => ("", None),
        }
    }

    fn has_confounds(&self) -> bool {
        self.confounds.is_some() || self.fmriprep.is_some()
    }

    fn check_files(&self, problems: &mut KeyProblems) {
        problems.unless(
            self.path.is_some() != self.fmriprep.is_some(),
            "path",
            "give either `path` or `fmriprep`",
        );
        problems.runs("path", self.path.as_ref());
        problems.runs("confounds", self.confounds.as_ref());
        problems.asset("mask", self.mask.as_ref());
        problems.asset("mesh", self.mesh.as_ref());
        if let (Some(path), Some(confounds)) = (&self.path, &self.confounds) {
            let (images, tables) = (path.templates().len(), confounds.templates().len());
            let message = format!("`path` names {images} runs but `confounds` names {tables}");
            problems.unless(images == tables, "confounds", message);
        }
        let in_bids = self.fmriprep.is_some();
        problems.unless(
            !in_bids || self.confounds.is_none(),
            "confounds",
            "`fmriprep` finds each run's confounds; remove `confounds`",
        );
        problems.unless(
            !in_bids || self.task.is_some(),
            "fmriprep",
            "say which task's runs to take, as in `task = \"rest\"`",
        );
        for (key, given) in [
            ("subject", self.subject.is_some()),
            ("task", self.task.is_some()),
            ("space", self.space.is_some()),
            ("session", self.session.is_some()),
            ("entities", !self.entities.is_empty()),
        ] {
            problems.unless(in_bids || !given, key, format!("`{key}` needs `fmriprep`"));
        }
    }

    fn motion_limits(&self) -> [(&'static str, Option<f64>); 6] {
        [
            ("scrub_fd", self.scrub_fd),
            ("max_translation", self.max_translation),
            ("max_rotation", self.max_rotation),
            ("max_translation_step", self.max_translation_step),
            ("max_rotation_step", self.max_rotation_step),
            ("max_mean_fd", self.max_mean_fd),
        ]
    }

    fn check_motion(&self, problems: &mut KeyProblems) {
        for (key, limit) in self.motion_limits() {
            problems.positive(key, limit);
            let message = format!("`{key}` needs the motion parameters; add `confounds`");
            problems.unless(limit.is_none() || self.has_confounds(), key, message);
        }
        for (key, count) in [("scrub_before", self.scrub_before), ("scrub_after", self.scrub_after)]
        {
            let message = format!("`{key}` needs `scrub_fd`");
            problems.unless(count == 0 || self.scrub_fd.is_some(), key, message);
        }
    }
}
