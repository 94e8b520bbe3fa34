//! Finds the series and maps that XCP-D, HALFpipe and DPABI leave, and the surface maps of
//! fMRIPrep. The names come from each tool's documentation or source.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use itertools::Itertools;
use orchestrator_tables::quote_some;

use super::draft::{Draft, text};
use super::files::Listing;
use super::fmriprep::entity;
use super::scans::{Patterns, is_series};

/// Each modality has the marks here by which a file's name shows it, the preferred first, and then
/// DPABI's name for it.
const MAPS: [(&str, &[&str], Option<&str>); 4] = [
    ("alff", &["_stat-alff_boldmap.", "_alff.nii"], Some("ALFF")),
    ("falff", &["_falff.nii"], Some("fALFF")),
    ("reho", &["_stat-reho_boldmap.", "_reho.nii"], Some("ReHo")),
    ("cortex", &["_space-fsLR_den-91k_thickness.dscalar.nii"], None),
];
/// DPABI prefixes a map with `z` or `m` once it is standardised, with `w` once it is warped to the
/// template, and with `s` once it is smoothed. Where there are warped maps, the others are in each
/// subject's own space.
const DPABI_PREFIXES: [&str; 8] = ["swz", "wz", "swm", "wm", "sz", "z", "sm", "m"];
/// DPABI resamples these masks of its own, the brain's last, and the user's if there is one.
const DPABI_MASKS: [&str; 4] = ["CsfMask_07", "WhiteMask_09", "GreyMask_02", "BrainMask_05"];
/// Of several atlases, the one is proposed whose name states about this many regions.
const REGIONS: usize = 200;

/// Writes a modality for each measure, and returns their names. Their files leave `patterns`.
pub fn write(draft: &mut Draft, listing: &Listing, patterns: &mut Patterns) -> Vec<String> {
    let mut names = Vec::new();
    let is_parcellated = |path: &str| is_series(path) && atlas(path).is_some();
    if let Some(pattern) = choose(draft, "connectivity", take(patterns, is_parcellated), |_| 0) {
        names.push(draft.modality("connectivity"));
        draft.key("kind", text("connectivity"), "");
        // Only XCP-D says which statistic its series are.
        let remark = match entity(&pattern, "stat") {
            Some(_) => "the volumes that XCP-D's outliers.tsv flags are left out",
            None => "",
        };
        draft.key("timeseries", draft.data_path(&listing.root.join(&pattern)), remark);
        draft.key("transpose", "false".to_owned(), "there is a row for each volume");
        draft.key("measure", text("correlation"), "or \"partial\", \"tangent\"");
    }
    for (name, marks, of_dpabi) in MAPS {
        let of_dpabi = DPABI_PREFIXES.iter().cartesian_product(of_dpabi);
        let of_dpabi = of_dpabi.map(|(prefix, name)| format!("/{prefix}{name}Map_"));
        let marks = marks.iter().map(|&mark| mark.to_owned()).chain(of_dpabi).collect_vec();
        let rank = |path: &str| marks.iter().position(|mark| path.contains(mark));
        let mut maps = take(patterns, |path| rank(path).is_some());
        if maps.keys().any(|path| is_warped(path)) {
            maps.retain(|path, _| is_warped(path));
        }
        let Some(pattern) = choose(draft, name, maps, |path| rank(path).unwrap_or(0)) else {
            continue;
        };
        names.push(draft.modality(name));
        draft.key("kind", text("voxels"), "");
        draft.key("path", draft.data_path(&listing.root.join(&pattern)), "");
        match mask(listing, &pattern) {
            _ if pattern.ends_with(".dscalar.nii") => {}
            Some(mask) => {
                let remark = if mask.contains("sub-") {
                    "one subject's; a group mask is better"
                } else {
                    ""
                };
                draft.key("mask", draft.asset_path(&listing.root.join(mask)), remark);
            }
            None => draft.option("mask", text("mask.nii.gz"), "beside this workflow"),
        }
    }
    names
}

/// Tells whether DPABI warped a map to the template after it computed it.
fn is_warped(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path);
    name.contains("Map_") && name.trim_start_matches('s').starts_with('w')
}

/// XCP-D called the atlas `seg` for some releases.
fn atlas(path: &str) -> Option<&str> {
    entity(path, "atlas").or(entity(path, "seg"))
}

/// Removes the patterns that pass `test`, and returns them with a `*` for the number of the run.
/// A subject with several runs then counts once.
fn take(patterns: &mut Patterns, test: impl Fn(&str) -> bool) -> Patterns {
    let mut merged = BTreeMap::new();
    for (pattern, files) in patterns.extract_if(.., |pattern, _| test(pattern)) {
        let starred = match entity(&pattern, "run") {
            Some(run) => pattern.replace(&format!("_run-{run}_"), "_run-*_"),
            None => pattern,
        };
        let most: &mut usize = merged.entry(starred).or_default();
        *most = files.max(*most);
    }
    merged
}

/// Returns the pattern of a resting task that most subjects have, and tells of the others.
fn choose(
    draft: &mut Draft,
    name: &str,
    patterns: Patterns,
    rank: impl Fn(&str) -> usize,
) -> Option<String> {
    let preference = |(path, files): &(&String, &usize)| {
        let is_active = entity(path, "task").is_some_and(|it| !it.to_lowercase().contains("rest"));
        let numbers = atlas(path).unwrap_or_default().split(|c: char| !c.is_ascii_digit());
        let regions =
            numbers.filter_map(|it| it.parse::<usize>().ok()).map(|it| it.abs_diff(REGIONS));
        (is_active, Reverse(**files), rank(path), regions.min().unwrap_or(REGIONS), path.len())
    };
    let chosen = patterns.iter().min_by_key(preference)?.0.clone();
    let others = patterns.keys().filter(|&path| *path != chosen).collect_vec();
    if !others.is_empty() {
        draft.note(format!(
            "`{name}` reads {}; there is also {}",
            text(&chosen),
            quote_some(others)
        ));
    }
    Some(chosen)
}

/// HALFpipe writes a mask beside each map. DPABI keeps its masks in one folder, and computes within
/// the user's mask, or else within its own of the brain.
fn mask<'a>(listing: &'a Listing, pattern: &str) -> Option<&'a String> {
    let feature = entity(pattern, "feature");
    let is_halfpipes = |file: &&String| {
        feature.is_some() && entity(file, "feature") == feature && file.ends_with("_mask.nii.gz")
    };
    let is_dpabis = |file: &&String| {
        let is_image = file.trim_end_matches(".gz").ends_with(".nii");
        pattern.contains("Map_") && file.contains("Masks/AllResampled_") && is_image
    };
    let rank = |file: &&String| {
        DPABI_MASKS.iter().position(|mask| file.contains(mask)).unwrap_or(DPABI_MASKS.len())
    };
    let of_dpabi = || listing.files.iter().filter(is_dpabis).max_by_key(rank);
    listing.files.iter().find(is_halfpipes).or_else(of_dpabi)
}
