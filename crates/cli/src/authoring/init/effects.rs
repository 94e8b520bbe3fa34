//! Writes the blocks that ask where the groups differ, and proposes the anatomy to draw that on.

use std::env;
use std::path::{Path, PathBuf};

use super::cohort::Cohort;
use super::confounds::Confounds;
use super::draft::{Draft, list, text};
use super::target::predicted_age;

const FSL_TEMPLATE: &str = "data/standard/MNI152_T1_1mm_brain.nii.gz";
const TEMPLATEFLOW_TEMPLATE: &str =
    "tpl-MNI152NLin2009cAsym/tpl-MNI152NLin2009cAsym_res-01_desc-brain_T1w.nii.gz";
/// These keys of `[outputs]` name files of FreeSurfer's `fsaverage5`.
const SURFACES: [(&str, &str); 3] = [
    ("mesh", "surf/?h.inflated"),
    ("sulc", "surf/?h.sulc"),
    ("annotation", "label/?h.aparc.annot"),
];

pub fn write(draft: &mut Draft, modalities: &[String], cohort: Option<&Cohort>) {
    if modalities.is_empty() {
        return;
    }
    let mut confounds = cohort.map(Confounds::of).unwrap_or_default().usable;
    confounds.extend(&draft.derived_confounds);
    draft.comment(concat!(
        "\nWhere do the groups differ? Each feature is tested, given site and the covariates.\n",
        "For more power, add `cluster = \"tfce\"` for voxels or `cluster = \"nbs\"` for edges.",
    ));
    for name in modalities {
        draft.block(&format!("effects.{name}"));
        draft.key("modality", text(name), "");
        if cohort.and_then(predicted_age).is_some() {
            draft.key("target", text("age"), "each feature is related to age instead");
        }
        let head_size = draft.head_sizes.iter().filter(|(own, _)| own == name).map(|own| &*own.1);
        let covariates: Vec<&str> = confounds.iter().copied().chain(head_size).collect();
        draft.key("covariates", list(&covariates), "");
    }
    anatomy(draft);
}

/// A key is left as a comment where the names of the data do not show that its file fits them.
fn anatomy(draft: &mut Draft) {
    let folder = |variable: &str| env::var_os(variable).map(PathBuf::from);
    let templateflow =
        folder("TEMPLATEFLOW_HOME").or_else(|| Some(env::home_dir()?.join(".cache/templateflow")));
    let templates = [
        templateflow.map(|home| home.join(TEMPLATEFLOW_TEMPLATE)),
        folder("FSLDIR").map(|home| home.join(FSL_TEMPLATE)),
    ];
    let underlay = templates.into_iter().flatten().find(|path| has_contents(path));
    let has_surfaces = |subject: &PathBuf| {
        let files =
            SURFACES.iter().flat_map(|(_, file)| ["l", "r"].map(|side| file.replace('?', side)));
        files.into_iter().all(|file| has_contents(&subject.join(file)))
    };
    let subject =
        folder("FREESURFER_HOME").map(|home| home.join("subjects/fsaverage5")).filter(has_surfaces);
    if underlay.is_none() && subject.is_none() {
        return;
    }
    let (is_in_mni, has_maps) = (draft.mentions("MNI152"), draft.mentions("\nkind = \"voxels\""));
    draft.comment("\nThe figures draw on these files, which are installed on this computer.");
    draft.block("outputs");
    let mut propose = |key: &str, path: PathBuf, fits: bool, condition: &str| {
        let path = draft.asset_path(&path);
        if fits { draft.key(key, path, "") } else { draft.option(key, path, condition) }
    };
    if let Some(path) = underlay {
        propose("underlay", path, is_in_mni, "if your images or atlas are in MNI space");
    }
    if let Some(subject) = subject {
        for (key, file) in SURFACES {
            propose(key, subject.join(file), !has_maps, "unless your maps are on another mesh");
        }
    }
}

/// TemplateFlow keeps an empty file in place of each template that it has not downloaded.
fn has_contents(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.len() > 0)
}
