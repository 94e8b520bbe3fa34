//! Infers from a column's name which values it can hold.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Quantity {
    Unknown,
    /// A quantity that is above zero in every living person, such as the thickness of a region.
    Positive,
    Age,
    Sex,
}

/// FreeSurfer's and ENIGMA's names for structures that every brain has, without their side.
const STRUCTURES: [&str; 17] = [
    "hippocampus",
    "hippo",
    "amygdala",
    "amyg",
    "thalamus",
    "thalamusproper",
    "thal",
    "caudate",
    "caud",
    "putamen",
    "put",
    "pallidum",
    "pal",
    "accumbensarea",
    "accumb",
    "lateralventricle",
    "latvent",
];

const SIDES: [&str; 6] = ["left", "right", "lh", "rh", "l", "r"];

/// The words of a name in lower case. The `#2` that marks a repeated name is left out.
fn words(name: &str) -> Vec<String> {
    let name = name.split('#').next().unwrap_or(name);
    let words = name.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    words.map(str::to_lowercase).collect()
}

/// Whether a column holds the size of the whole head.
pub fn is_head_size(name: &str) -> bool {
    let words = words(name);
    // A volume that was divided by the head's, such as `hippocampus_icv`, is a measure of the brain.
    let is_ratio = words.len() > 1
        && !words.iter().all(|word| {
            ["etiv", "stiv", "icv", "tiv", "vol", "volume", "total", "mm3", "cm3", "ml", "fs"]
                .contains(&word.as_str())
        });
    let has = |names: [&str; 4]| words.iter().any(|word| names.contains(&word.as_str()));
    let squeezed = words.concat();
    (has(["etiv", "stiv", "icv", "tiv"]) && !is_ratio)
        || ["intracranial", "headsize", "headcircumference"]
            .iter()
            .any(|part| squeezed.contains(part))
}

impl Quantity {
    pub fn of(name: &str) -> Self {
        let words = words(name);
        let (Some(first), Some(last)) = (words.first(), words.last()) else { return Self::Unknown };
        let is = |word: &String, names: &[&str]| names.contains(&word.as_str());
        let squeezed = words.concat();
        let is_structure = |side: &&str| {
            squeezed.strip_prefix(side).is_some_and(|structure| STRUCTURES.contains(&structure))
        };
        if is(first, &["age", "ageatscan"]) || last == "age" {
            Self::Age
        } else if is(&squeezed, &["sex", "gender"]) {
            Self::Sex
        } else if is(last, &["thickness", "thickavg", "surfavg"])
            || (is(first, &["lh", "rh"]) && is(last, &["area", "volume"]))
            || SIDES.iter().any(is_structure)
            || is(&squeezed, &["iq", "fiq", "fsiq", "viq", "piq", "bmi", "height"])
            || is_head_size(name)
        {
            Self::Positive
        } else {
            Self::Unknown
        }
    }
}
