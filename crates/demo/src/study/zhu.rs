//! Simulates five diagnoses under three protocols, with grey-matter maps and clinical scores.

use super::{Protocol, Size};
use crate::brain::Brain;
use crate::cohort::{Cohort, Group, Pattern, Site, Subject};
use crate::consortium::{Column, Consortium};
use crate::maps::Map;
use crate::random::Seed;

pub const PROTOCOL: Protocol = Protocol {
    text: include_str!("../../workflows/zhu.toml"),
    quick: &[
        ("[model.", "repeats = 1000", "repeats = 3"),
        ("[model.", "[50, 100, 150]", "[20, 50]"),
        ("[model.", "[\"scale\", 1e-6, 1e-4]", "\"scale\""),
        ("[evaluation.", "folds = 10", "folds = 5"),
        ("[evaluation.", "permutations = 1000", "permutations = 24"),
    ],
};

const SITES: [Site; 3] =
    [Site::new("protocol-1", -0.7), Site::new("protocol-2", 0.7), Site::new("protocol-3", 2.0)];

const CONTROL: Group = Group { diagnosis: "control", severity: 0.0, age: 30.0 };
const AUTISM: Group = Group { diagnosis: "autism", severity: 0.1, age: 29.0 };

/// Each group has its number of subjects under each protocol.
const GROUPS: [(Group, [usize; 3]); 5] = [
    (CONTROL, [58, 55, 28]),
    (Group { diagnosis: "chronic", severity: 1.0, age: 32.0 }, [34, 49, 10]),
    (Group { diagnosis: "first-episode", severity: 0.65, age: 24.0 }, [20, 0, 4]),
    (Group { diagnosis: "high-risk", severity: 0.45, age: 21.0 }, [27, 2, 8]),
    (AUTISM, [37, 5, 22]),
];

const GM: Pattern = Pattern {
    modality: "gm",
    structures: &["Pars triangularis", "Insula", "Anterior cingulate"],
    effect: -1.6,
};

/// Only negative symptoms and the dose go with the planted pattern.
const COLUMNS: [Column; 9] = [
    ("panss_positive", |it| has_psychosis(it).then(|| score(15.0, 3.0, it.deviation("positive")))),
    ("panss_negative", |it| has_psychosis(it).then(|| score(18.0, 4.0, linked(it, "negative")))),
    ("panss_general", |it| has_psychosis(it).then(|| score(35.0, 7.0, it.deviation("general")))),
    ("adir_social", |it| (it.group == AUTISM).then(|| score(15.0, 5.0, it.deviation("social")))),
    ("adir_communication", |it| {
        (it.group == AUTISM).then(|| score(12.0, 4.0, it.deviation("speech")))
    }),
    ("adir_behaviour", |it| (it.group == AUTISM).then(|| score(5.0, 2.0, it.deviation("habits")))),
    ("iq", |it| Some(score(107.0 - 8.0 * it.group.severity, 10.0, it.deviation("iq")))),
    ("dose", |it| is_medicated(it).then(|| score(500.0, 150.0, linked(it, "dose")))),
    ("medicated", |it| {
        has_psychosis(it).then(|| if is_medicated(it) { "yes" } else { "no" }.into())
    }),
];

fn has_psychosis(subject: &Subject) -> bool {
    ![CONTROL, AUTISM].contains(&subject.group)
}

fn is_medicated(subject: &Subject) -> bool {
    has_psychosis(subject) && subject.deviation("medicated") < 1.4 * subject.group.severity
}

/// Returns a trait that correlates at 0.6 with the loss of grey matter.
fn linked(subject: &Subject, name: &str) -> f32 {
    0.8 * subject.deviation(name) - 0.6 * subject.deviation(GM.modality)
}

fn score(mean: f32, spread: f32, deviation: f32) -> String {
    format!("{:.0}", (mean + spread * deviation).max(0.0))
}

pub fn consortium(size: Size, seed: Seed) -> Consortium {
    let mut cohort = Cohort::new(seed);
    for (place, site) in SITES.into_iter().enumerate() {
        for (group, counts) in GROUPS {
            cohort.enrol(site, group, counts[place]);
        }
    }
    let mut consortium = Consortium::new(cohort, &COLUMNS, Brain::new(size.pick(7.0, 1.5)));
    consortium.add_maps(Map::grey_matter(GM), |subject| Some(subject.file("gm.nii.gz")));
    consortium
}
