//! Recognises the name that an atlas gives to what belongs to no region.

/// These are in lower case and without spaces.
const BACKGROUNDS: [&str; 22] = [
    "",
    "background",
    "bg",
    "bkg",
    "unknown",
    "unclassified",
    "unlabeled",
    "unlabelled",
    "unassigned",
    "undefined",
    "nolabel",
    "clearlabel",
    "clear",
    "none",
    "null",
    "na",
    "nan",
    "empty",
    "outside",
    "air",
    "medialwall",
    "nonbrain",
];

pub(crate) fn is_background(name: &str) -> bool {
    let squeezed: String = name.to_lowercase().chars().filter(|c| c.is_alphanumeric()).collect();
    BACKGROUNDS.contains(&&*squeezed) || squeezed.starts_with("background")
}
