//! Finds files that each subject has one of.

use std::collections::{BTreeMap, HashMap};

use super::cohort::Cohort;
use super::draft::{Draft, text};
use super::files::Listing;

/// This says how many of the patterns of images are suggested.
const SUGGESTIONS: usize = 3;

/// These are paths with `{id}` in place of a subject's id, each with the number of files that
/// follow it.
pub type Patterns = BTreeMap<String, usize>;

pub fn patterns(listing: &Listing, cohort: &Cohort) -> Patterns {
    let sites = cohort.table.rows().filter_map(|row| {
        Some((row.value(cohort.id)?, cohort.site.and_then(|site| row.value(site))))
    });
    let sites: HashMap<&str, Option<&str>> = sites.collect();
    // A spreadsheet strips the leading zeros that folders keep.
    let unpadded: HashMap<&str, Option<&str>> =
        sites.iter().map(|(id, &site)| (id.trim_start_matches('0'), site)).collect();
    let site_of = |span: &str| {
        sites
            .get(span)
            .or_else(|| unpadded.get(span.trim_start_matches('0')).filter(|_| span.len() > 2))
    };
    let mut patterns = BTreeMap::new();
    for file in listing
        .files
        .iter()
        .filter(|file| is_series(file) || is_image(file) || file.ends_with(".stats"))
    {
        let breaks: Vec<usize> = file
            .match_indices(|c: char| c.is_ascii_punctuation() || c == ' ')
            .map(|(at, _)| at)
            .collect();
        let starts = std::iter::once(0).chain(breaks.iter().map(|at| at + 1));
        let spans = starts.flat_map(|start| {
            breaks
                .iter()
                .filter(move |&&end| end > start)
                .take(4)
                .map(move |&end| &file[start..end])
        });
        // In `sub-02_ses-01`, the id is the number that follows `sub-`.
        let is_subject = |span: &str| file.contains(&format!("sub-{span}"));
        let ids = spans.filter(|span| site_of(span).is_some());
        let Some(id) = ids.max_by_key(|span| (span.len(), is_subject(span))) else { continue };
        let prefix = if is_subject(id) && id.len() < 4 { "sub-" } else { "" };
        let part = |part: &str| {
            if site_of(id) == Some(&Some(part)) {
                "{site}".to_owned()
            } else {
                part.replace(&format!("{prefix}{id}"), &format!("{prefix}{{id}}"))
            }
        };
        *patterns.entry(file.split('/').map(part).collect::<Vec<_>>().join("/")).or_default() += 1;
    }
    patterns.retain(|_, &mut files| files >= 2 && 10 * files >= sites.len().min(1000));
    patterns
}

pub fn is_series(file: &str) -> bool {
    let file = file.to_lowercase();
    let file = file.trim_end_matches(".gz");
    let is_table = [".tsv", ".csv", ".txt", ".mat", ".npy"].iter().any(|end| file.ends_with(end));
    let is_motion =
        ["confounds", "dfile", "motion", "volreg"].iter().any(|word| file.contains(word));
    // DPABI keeps its matrices and the order of its regions beside the series. It also names the
    // nuisance signals as it names the regions', in a folder such as `FunImgARCovs`.
    let is_derived = ["roicorrelation_", "roi_orderkey_", "roi_centerofmass_", "covs/roisignals_"]
        .iter()
        .any(|it| file.contains(it));
    !is_motion
        && !is_derived
        && (file.ends_with(".1d")
            || (is_table && ["timeseries", "roisignals"].iter().any(|word| file.contains(word))))
}

fn is_image(file: &str) -> bool {
    file.trim_end_matches(".gz").ends_with(".nii")
}

/// Writes a modality for region time series and returns the names. What an image shows cannot be
/// told from its name, so images are only suggested.
pub fn write(draft: &mut Draft, listing: &Listing, mut patterns: Patterns) -> Vec<String> {
    patterns.retain(|pattern, _| is_series(pattern) || is_image(pattern));
    let (series, images): (Vec<_>, Vec<_>) =
        patterns.into_iter().partition(|(pattern, _)| is_series(pattern));
    let mut names = Vec::new();
    // DPABI saves each subject's series twice, as text and for MATLAB.
    let has_twin = |pattern: &str| {
        let text = pattern.strip_suffix(".mat").map(|stem| format!("{stem}.txt"));
        series.iter().any(|(other, _)| Some(other) == text.as_ref())
    };
    for (pattern, files) in series.iter().filter(|(pattern, _)| !has_twin(pattern)) {
        names.push(draft.modality("connectivity"));
        draft.key("kind", text("connectivity"), "");
        let path = draft.data_path(&listing.root.join(pattern));
        draft.key(
            "timeseries",
            path,
            &format!("{files} files, taken for cleaned region time series"),
        );
        draft.key("measure", text("correlation"), "or \"partial\", \"tangent\"");
    }
    for (number, (pattern, files)) in (1..).zip(images.into_iter().take(SUGGESTIONS)) {
        draft.comment(&format!("\n{files} subjects have this image. If it is a 3D map in a common space:\n[modality.map{number}]"));
        draft.option("kind", text("voxels"), "");
        let path = draft.data_path(&listing.root.join(pattern));
        draft.option("path", path, "");
        draft.option("mask", text("mask.nii.gz"), "beside this workflow");
    }
    for array in listing
        .files
        .iter()
        .filter(|file| (file.ends_with(".npy") || file.ends_with(".npz")) && !is_series(file))
        .take(1)
    {
        draft.comment("\nIf this array is subjects × features:\n[modality.array]");
        draft.option("kind", text("array"), "");
        let path = draft.data_path(&listing.root.join(array));
        draft.option("path", path, "");
        draft.option("subjects", text("rows.tsv"), "a table with the id of each row, in order");
    }
    names
}
