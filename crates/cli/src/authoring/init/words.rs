//! Lists the names that the field gives to columns and groups. Names are compared in lower case,
//! without punctuation.

use orchestrator_workflow::cohort::names_people;
use orchestrator_workflow::screen::is_head_size;

/// Each list is in order of preference.
pub const ID: &[&str] = &[
    "participantid",
    "subjectid",
    "subjid",
    "subid",
    "id",
    "subject",
    "participant",
    "subj",
    "eid",
];
pub const SITE: &[&str] =
    &["site", "siteid", "sitename", "centre", "center", "hospital", "institution"];
pub const LABEL: &[&str] = &[
    "diagnosis",
    "dx",
    "dxgroup",
    "diagnosticgroup",
    "diag",
    "group",
    "subjecttype",
    "condition",
    "condit",
    "status",
    "label",
    "class",
    "patient",
    "case",
    "target",
    "iscontrol",
    "ispatient",
    "iscase",
];
pub const VISIT: &[&str] = &[
    "session",
    "sessionid",
    "ses",
    "visit",
    "visitid",
    "timepoint",
    "wave",
    "eventname",
    "viscode",
];
pub const AGE: &[&str] = &["age", "ageatscan", "ageyears", "interviewage"];
pub const SEX: &[&str] = &["sex", "gender"];
pub const CONTROL: &[&str] = &[
    "control",
    "controls",
    "hc",
    "ctrl",
    "ctl",
    "con",
    "cn",
    "nc",
    "td",
    "tdc",
    "healthy",
    "healthycontrol",
    "healthycontrols",
    "neverdepressedcontrol",
];

/// These are parts of the names of measures of the brain.
const ANATOMY: [&str; 24] = [
    "thick",
    "volume",
    "area",
    "surf",
    "curv",
    "vent",
    "cortex",
    "cereb",
    "hippo",
    "thal",
    "caud",
    "putamen",
    "amyg",
    "accumb",
    "frontal",
    "temporal",
    "parietal",
    "occipital",
    "cingul",
    "gmv",
    "wmv",
    "csf",
    "icv",
    "roi",
];

/// These are parts of the names of numbers that describe a person or a scan's quality, not a brain.
const CIRCUMSTANCE: [&str; 8] =
    ["handed", "educat", "quality", "scanner", "session", "visit", "duration", "dose"];

/// These are parts of names that can only mean head motion or a scan's quality, in order of
/// preference.
const PLAIN_QUALITY: [&str; 9] = [
    "meanfd",
    "fdmean",
    "framewise",
    "headmotion",
    "meanmotion",
    "relativerms",
    "euler",
    "holes",
    "dvars",
];

/// These words mean motion or quality unless another word says otherwise, as in `hippocampus_iqr`.
const QUALITY: [&str; 21] = [
    "fd", "mfd", "motion", "rms", "relrms", "en", "iqr", "cnr", "snr", "tsnr", "quality", "qc",
    "cjv", "efc", "fber", "qi1", "qi2", "fwhm", "gsr", "outlier", "outliers",
];

/// These words may stand beside those of [`QUALITY`] without changing their meaning.
const QUALIFIERS: [&str; 36] = [
    "mean",
    "median",
    "max",
    "avg",
    "average",
    "total",
    "num",
    "perc",
    "rel",
    "relative",
    "abs",
    "power",
    "jenkinson",
    "mm",
    "head",
    "func",
    "anat",
    "rest",
    "bold",
    "fmri",
    "t1",
    "t1w",
    "dwi",
    "scan",
    "image",
    "score",
    "rating",
    "index",
    "weighted",
    "cat12",
    "mriqc",
    "lh",
    "rh",
    "gm",
    "wm",
    "csf",
];

fn squeeze(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// Returns the name's place in a list.
pub fn rank(name: &str, words: &[&str]) -> Option<usize> {
    let name = squeeze(name);
    words.iter().position(|&word| word == name)
}

pub fn is_anatomical(name: &str) -> bool {
    let name = squeeze(name);
    ANATOMY.iter().any(|part| name.contains(part))
}

/// For a column that measures head motion or a scan's quality, returns its place in the order of
/// preference.
pub fn quality_rank(name: &str) -> Option<usize> {
    let (squeezed, lower) = (squeeze(name), name.to_lowercase());
    let words = || lower.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    let is_known = |word| QUALITY.contains(&word) || QUALIFIERS.contains(&word);
    let by_word = || QUALITY.iter().position(|known| words().any(|word| word == *known));
    let by_word = words().all(is_known).then(by_word).flatten();
    let plain = PLAIN_QUALITY.iter().position(|part| squeezed.contains(part));
    plain.or(by_word.map(|rank| PLAIN_QUALITY.len() + rank))
}

/// Tells whether a column is plainly not a measure of the brain.
pub fn is_about_the_person(name: &str) -> bool {
    let squeezed = squeeze(name);
    [ID, SITE, LABEL, AGE, SEX, VISIT].iter().any(|words| words.contains(&squeezed.as_str()))
        || CIRCUMSTANCE.iter().any(|part| squeezed.contains(part))
        || quality_rank(name).is_some()
        || is_head_size(name)
        || names_people(name)
}
