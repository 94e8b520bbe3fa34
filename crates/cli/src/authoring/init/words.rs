//! What the field calls things. Names are compared in lower case, without punctuation.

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

/// Parts of the names of measures of the brain.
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

/// Parts of the names of numbers that describe a person or a scan's quality, not a brain.
const CIRCUMSTANCE: [&str; 12] = [
    "handed", "educat", "euler", "holes", "quality", "motion", "meanfd", "scanner", "session",
    "visit", "duration", "dose",
];

fn squeeze(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// The name's place in a list.
pub fn rank(name: &str, words: &[&str]) -> Option<usize> {
    let name = squeeze(name);
    words.iter().position(|&word| word == name)
}

pub fn is_anatomical(name: &str) -> bool {
    let name = squeeze(name);
    ANATOMY.iter().any(|part| name.contains(part))
}

/// Whether a column is plainly not a measure of the brain.
pub fn is_about_the_person(name: &str) -> bool {
    let squeezed = squeeze(name);
    [ID, SITE, LABEL, AGE, SEX].iter().any(|words| words.contains(&squeezed.as_str()))
        || CIRCUMSTANCE.iter().any(|part| squeezed.contains(part))
}
