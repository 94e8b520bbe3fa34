//! Simulates five sites, with tissue maps and a resting run of everyone.

use super::{Protocol, Size};
use crate::bold::Rest;
use crate::brain::Brain;
use crate::cohort::{Cohort, Group, Pattern, Site};
use crate::consortium::Consortium;
use crate::maps::Map;
use crate::motion::Program;
use crate::random::Seed;

pub const PROTOCOL: Protocol = Protocol {
    text: include_str!("../../workflows/lei.toml"),
    quick: &[
        ("[evaluation.", "inner_folds = 10\n", ""),
        ("[evaluation.", "folds = 10", "folds = 5"),
        ("[evaluation.within]", "permutations = 1000", "permutations = 24"),
        ("[evaluation.transfer]", "permutations = 1000", "permutations = 24"),
        ("[evaluation.", "permutations = 1000", "permutations = 0"),
        ("[model.combined", "[1, 2, 3, 4, 5, 6, 7, 8, 9, 10]", "[1, 2, 3]"),
    ],
};

const PATIENT: Group = Group { diagnosis: "schizophrenia", severity: 1.0, age: 35.0 };
const CONTROL: Group = Group { diagnosis: "control", severity: 0.0, age: 33.0 };

/// Each site has its numbers of patients and controls in the quick demo, and in the study.
const SITES: [(Site, [usize; 2], [usize; 2]); 5] = [
    (Site { name: "site-1", bias: 0.0, tr: 2.0, volumes: 150 }, [20, 20], [68, 72]),
    (Site { name: "site-2", bias: 1.1, tr: 2.0, volumes: 152 }, [16, 26], [56, 132]),
    (Site { name: "site-3", bias: -1.1, tr: 1.5, volumes: 200 }, [18, 22], [49, 63]),
    (Site { name: "site-4", bias: -0.5, tr: 2.0, volumes: 180 }, [16, 24], [32, 83]),
    (Site { name: "site-5", bias: 0.5, tr: 2.0, volumes: 200 }, [20, 22], [90, 102]),
];

const KL: Pattern = Pattern {
    modality: "kl",
    structures: &["Middle temporal", "Precentral", "Middle occipital"],
    effect: 1.9,
};
const GM: Pattern = Pattern {
    modality: "gm",
    structures: &["Insula", "Anterior cingulate", "Superior temporal"],
    effect: -1.7,
};
const WM: Pattern =
    Pattern { modality: "wm", structures: &["Middle frontal", "Supramarginal"], effect: -1.9 };
const FC: Pattern = Pattern {
    modality: "fc",
    structures: &["Thalamus", "Postcentral", "Fusiform", "Medial frontal", "Angular"],
    effect: 2.1,
};
const REHO: Pattern =
    Pattern { modality: "reho", structures: &["Precuneus", "Superior parietal"], effect: -2.0 };
const ALFF: Pattern =
    Pattern { modality: "alff", structures: &["Calcarine", "Superior frontal"], effect: -1.8 };

pub fn consortium(size: Size, seed: Seed) -> Consortium {
    let mut cohort = Cohort::new(seed);
    for (site, quick, full) in SITES {
        let [patients, controls] = size.pick(quick, full);
        cohort.enrol(site, PATIENT, patients);
        cohort.enrol(site, CONTROL, controls);
    }
    // Beyond the published numbers, which count those who kept still.
    for ((site, ..), group) in SITES.into_iter().zip([PATIENT, CONTROL, PATIENT]) {
        cohort.enrol(site, group, 1)[0].is_restless = true;
    }
    let mut consortium = Consortium::new(cohort, &[], Brain::new(size.pick(5.0, 2.0)));
    let grey = Map { texture: Some(KL), ..Map::grey_matter(GM) };
    let white = Map { levels: [0.3, 0.75, 0.2], ..Map::grey_matter(WM) };
    consortium.add_maps(grey, |subject| Some(subject.file("gm.nii.gz")));
    consortium.add_maps(white, |subject| Some(subject.file("wm.nii.gz")));
    let rest = Rest { coupling: FC, circuits: 1, homogeneity: Some(REHO), amplitude: Some(ALFF) };
    consortium.add_runs(rest, size.pick(10.0, 5.0), Program::Spm, |_| true);
    consortium
}
