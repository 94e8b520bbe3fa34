//! Simulates one site, with a table of volumes, an fMRIPrep folder and diffusion maps.

use super::{Protocol, Size};
use crate::bold::Rest;
use crate::brain::Brain;
use crate::cohort::{Cohort, Group, Pattern, Site, Subject};
use crate::consortium::{Column, Consortium};
use crate::maps::Map;
use crate::motion::Program;
use crate::random::Seed;

pub const PROTOCOL: Protocol = Protocol {
    text: include_str!("../../workflows/reinen.toml"),
    quick: &[
        ("[evaluation.", "repeats = 100", "repeats = 15"),
        ("[evaluation.", "permutations = 1000", "permutations = 0"),
    ],
};

const SITE: Site = Site::new("clinic", 0.0);

/// Each group has its number of subjects whose scans are complete, and of those who fail the check
/// of quality.
const GROUPS: [(Group, usize, usize); 3] = [
    (Group { diagnosis: "control", severity: -0.3, age: 23.0 }, 31, 11),
    (Group { diagnosis: "non-converter", severity: 0.45, age: 21.0 }, 32, 12),
    (Group { diagnosis: "converter", severity: 1.45, age: 21.0 }, 11, 4),
];

const VOLUMES: Pattern = Pattern {
    modality: "volumes",
    structures: &["Hippocampus", "Thalamus", "Anterior cingulate"],
    effect: -1.4,
};
const FC: Pattern = Pattern {
    modality: "fc",
    structures: &[
        "Thalamus",
        "Caudate",
        "Putamen",
        "Amygdala",
        "Hippocampus",
        "Insula",
        "Postcentral",
        "Middle frontal",
        "Pars opercularis",
        "Medial orbital",
        "Angular",
        "Anterior cingulate",
    ],
    effect: 1.7,
};
const FA: Pattern = Pattern {
    modality: "fa",
    structures: &["Superior frontal", "Supramarginal", "Middle cingulate"],
    effect: -1.5,
};
/// As in the study, mean diffusivity tells nothing.
const MD: Pattern = Pattern { modality: "md", structures: &[], effect: 0.0 };

const COLUMNS: [Column; 3] = [
    ("education", |it| {
        Some(format!("{:.0}", 14.0 - it.group.severity + 2.0 * it.deviation("school")))
    }),
    ("symptoms", |it| {
        let score = 10.0 + 12.0 * it.group.severity + 4.0 * it.deviation("symptoms");
        Some(format!("{:.0}", score.max(0.0)))
    }),
    ("quality", |it| Some(if passes(it) { "pass" } else { "fail" }.into())),
];

fn passes(subject: &Subject) -> bool {
    !subject.is_restless
}

pub fn consortium(size: Size, seed: Seed) -> Consortium {
    let mut cohort = Cohort::new(seed);
    for (group, complete, failed) in GROUPS {
        cohort.enrol(SITE, group, complete);
        cohort.enrol(SITE, group, failed).iter_mut().for_each(|it| it.is_restless = true);
    }
    let brain = Brain::new(size.pick(4.0, 2.0)).divided(100);
    let mut consortium = Consortium::new(cohort, &COLUMNS, brain);
    consortium.add_table(VOLUMES, 84, |volume| volume, passes);
    let rest = Rest { coupling: FC, circuits: 6, homogeneity: None, amplitude: None };
    consortium.add_runs(rest, size.pick(8.0, 3.0), Program::Fmriprep, passes);
    for (shift, levels, spread) in [(FA, [0.25, 0.55, 0.15], 0.025), (MD, [9e-4, 7e-4, 3e-3], 5e-5)]
    {
        let path = |it: &Subject| format!("diffusion/{}_{}.nii.gz", it.id, shift.modality);
        let map = Map { levels, spread, shift, texture: None };
        consortium.add_maps(map, |subject| passes(subject).then(|| path(subject)));
    }
    consortium
}
