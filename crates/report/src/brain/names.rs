//! Which region of an atlas a feature is named after.

use std::collections::HashMap;

use orchestrator_imaging::atlas::Region;

/// FreeSurfer, ENIGMA and the HCP add these words to a region's name.
const AFFIXES: [&str; 15] = [
    "ctx",
    "aparc",
    "and",
    "roi",
    "proper",
    "thickness",
    "thickavg",
    "thickstd",
    "area",
    "surfavg",
    "volume",
    "vol",
    "grayvol",
    "meancurv",
    "surfarea",
];
/// These are ENIGMA's names for subcortical volumes, which follow an `L` or an `R`.
const SUBCORTICAL: [(&str, &str); 8] = [
    ("latvent", "lateralventricle"),
    ("thal", "thalamus"),
    ("caud", "caudate"),
    ("put", "putamen"),
    ("pal", "pallidum"),
    ("hippo", "hippocampus"),
    ("amyg", "amygdala"),
    ("accumb", "accumbens"),
];

/// Returns the side and the bare name, which all spellings of one region share.
fn key(name: &str) -> (Option<char>, String) {
    let (mut side, mut bare) = (None, String::new());
    for word in name.to_lowercase().split(|c: char| !c.is_alphanumeric()) {
        let abbreviated = word
            .strip_prefix(['l', 'r'])
            .and_then(|rest| SUBCORTICAL.iter().find(|own| own.0 == rest));
        match (word, abbreviated) {
            ("l" | "lh" | "left" | "r" | "rh" | "right", _) => side = word.chars().next(),
            (_, Some((_, whole))) => (side, bare) = (word.chars().next(), bare + whole),
            _ if AFFIXES.contains(&word) => {}
            _ => bare += word,
        }
    }
    (side, bare)
}

/// Returns each feature's region, unless too few match for this to be the features' atlas.
///
/// Features that have only numbers match by label, and only if they are all of the atlas's labels,
/// since any two atlases share small numbers.
pub fn locate<'a>(features: &[&str], regions: &'a [Region]) -> Option<Vec<Option<&'a Region>>> {
    if let Ok(labels) = features.iter().map(|name| name.parse()).collect::<Result<Vec<i64>, _>>() {
        let by_label: HashMap<_, _> = regions.iter().map(|region| (region.label, region)).collect();
        let found: Vec<_> = labels.iter().map(|label| by_label.get(label).copied()).collect();
        return (found.iter().flatten().count() == regions.len().max(labels.len()))
            .then_some(found);
    }
    let exact: HashMap<_, _> =
        regions.iter().map(|region| (region.name.as_str(), region)).collect();
    let by_key: HashMap<_, _> = regions.iter().map(|region| (key(&region.name), region)).collect();
    let find = |name: &&str| exact.get(name).or_else(|| by_key.get(&key(name))).copied();
    let found: Vec<_> = features.iter().map(find).collect();
    (4 * found.iter().flatten().count() >= features.len().min(regions.len()).max(1))
        .then_some(found)
}

#[test]
fn freesurfer_and_enigma_name_the_same_regions() {
    for spellings in [
        &[
            "lh_bankssts",
            "lh_bankssts_thickness",
            "L_bankssts_thickavg",
            "ctx-lh-bankssts",
            "lh.bankssts",
        ][..],
        &["rh_G_and_S_frontomargin", "rh_G&S_frontomargin_area"],
        &["Left-Thalamus-Proper", "Lthal", "Thalamus_L"],
    ] {
        assert!(spellings.iter().all(|name| key(name) == key(spellings[0])), "{spellings:?}");
    }
    assert_ne!(key("L_insula_thickavg"), key("rh_insula"));

    let regions =
        [1, 2, 3].map(|label| Region { label, name: format!("area {label}"), centre: None });
    assert!(locate(&["1", "2"], &regions).is_none() && locate(&["height"], &regions).is_none());
    assert_eq!(locate(&["3", "1", "2"], &regions).unwrap()[0], Some(&regions[2]));
}
