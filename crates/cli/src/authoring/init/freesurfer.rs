//! Finds a folder of FreeSurfer's or FastSurfer's subjects.

use std::path::Path;

use orchestrator_imaging::freesurfer_stats::Statistics;

use super::cohort::Cohort;
use super::confounds::quality_columns;
use super::draft::{Draft, list, text};
use super::files::Listing;
use super::scans::Patterns;

/// Each file of statistics that is proposed has its parcellation here, the preferred first.
const CORTEX: [(&str, &str); 3] = [
    ("lh.aparc.stats", "aparc"),
    ("lh.aparc.DKTatlas.stats", "aparc.DKTatlas"),
    ("lh.aparc.DKTatlas.mapped.stats", "aparc.DKTatlas"),
];
/// These rows of `aseg.stats` are no structures, or are empty in most people.
const NO_STRUCTURES: [&str; 4] = ["*hypointensities", "*vessel", "5th-Ventricle", "Optic-Chiasm"];
/// `recon-all -qcache` writes this map of each subject on fsaverage.
const QCACHE: &str = "surf/?h.thickness.fwhm10.fsaverage.mgh";

pub fn is_in(listing: &Listing) -> bool {
    listing.files.iter().any(|file| file.ends_with("stats/aseg.stats"))
}

/// Writes the modalities of thickness, area and subcortical volume, and returns their names.
pub fn write(
    draft: &mut Draft,
    listing: &Listing,
    cohort: Option<&Cohort>,
    patterns: &Patterns,
) -> Vec<String> {
    let folder_of = |file: &str| Some(file.rsplit_once("/stats/")?.0.to_owned());
    let Some(example) =
        listing.files.iter().filter(|it| it.ends_with("/aseg.stats")).find_map(|it| folder_of(it))
    else {
        return Vec::new();
    };
    let segmented = patterns.iter().filter(|(pattern, _)| pattern.ends_with("/aseg.stats"));
    let folder = match (segmented.rev().max_by_key(|&(_, files)| files), cohort) {
        (Some((pattern, _)), _) => folder_of(pattern).unwrap_or_default(),
        (None, None) => Path::new(&example).with_file_name("{id}").to_string_lossy().into_owned(),
        (None, Some(_)) => {
            draft.note(format!("FreeSurfer folders such as `{example}` are not named after the cohort's ids, and are not used"));
            return Vec::new();
        }
    };
    let stats = listing.root.join(&example).join("stats");
    let figures = std::fs::read_to_string(stats.join("aseg.stats")).ok();
    let figures = figures.and_then(|text| Some(Statistics::parse(&text, None).ok()?.figures()));
    let [etiv, euler, ..] = figures.unwrap_or_default();
    let names_euler = |cohort: &Cohort| {
        let names =
            quality_columns(cohort.table).into_iter().map(|it| cohort.name(it).to_lowercase());
        names.into_iter().any(|name| name.contains("euler") || name.contains("holes"))
    };
    if euler.is_some() && !cohort.is_some_and(names_euler) {
        draft.derived_confounds.push("euler");
    }

    let path = draft.data_path(&listing.root.join(&folder));
    let cortex = CORTEX.iter().find(|(file, _)| stats.join(file).is_file());
    let of_cortex =
        ["thickness", "area"].map(|it| cortex.map(|(_, parcellation)| (it, it, *parcellation)));
    let mut names = Vec::new();
    for (name, measure, parcellation) in
        of_cortex.into_iter().flatten().chain([("subcortical", "volume", "aseg")])
    {
        let name = draft.modality(name);
        draft.key("kind", text("freesurfer"), "also gives the columns `etiv` and `euler`");
        draft.key("path", path.clone(), "");
        draft.key("measure", text(measure), "");
        draft.key("parcellation", text(parcellation), "");
        if parcellation == "aseg" {
            let rows = std::fs::read_to_string(stats.join("aseg.stats")).unwrap_or_default();
            let present =
                NO_STRUCTURES.into_iter().filter(|it| rows.contains(it.trim_start_matches('*')));
            draft.key(
                "drop",
                list(&present.collect::<Vec<_>>()),
                "these are no structures, or are mostly empty",
            );
        }
        if measure != "thickness" && etiv.is_some() {
            draft.head_sizes.push((name.clone(), "etiv".to_owned()));
        }
        names.push(name);
    }
    if listing.root.join(&example).join(QCACHE.replace('?', "l")).is_file() {
        draft.comment("\nFor the thickness at each vertex of fsaverage:\n[modality.vertices]");
        draft.option("kind", text("voxels"), "");
        let path = draft.data_path(&listing.root.join(&folder).join(QCACHE));
        draft.option("path", path, "`?` stands for both hemispheres");
    }
    names
}
