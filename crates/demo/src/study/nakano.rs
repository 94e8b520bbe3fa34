//! Simulates four balanced discovery sites and an independent one, with a resting run of everyone.

use super::{Protocol, Size};
use crate::bold::Rest;
use crate::brain::Brain;
use crate::cohort::{Cohort, Group, Pattern, Site};
use crate::consortium::{Column, Consortium};
use crate::motion::Program;
use crate::random::Seed;

pub const PROTOCOL: Protocol = Protocol {
    text: include_str!("../../workflows/nakano.toml"),
    quick: &[
        ("[model.", "evaluations = 30", "evaluations = 5"),
        ("[model.", "p = 0.05", "p = 0.01"),
        ("[model.", "max = 500", "max = 40"),
        ("[model.", "max = 125", "max = 10"),
        ("[model.", "max = 249", "max = 4"),
        ("[evaluation.", "inner_folds = 8", "inner_folds = 4"),
        ("[evaluation.", "inner_folds = 9", "inner_folds = 4\nmodels = [\"svm\"]"),
        ("[evaluation.", "calibration_controls = 20", "calibration_controls = 15"),
    ],
};

const MELANCHOLIC: Group = Group { diagnosis: "depression", severity: 1.2, age: 44.0 };
const OTHER: Group = Group { diagnosis: "depression", severity: 0.65, age: 42.0 };
const CONTROL: Group = Group { diagnosis: "control", severity: 0.0, age: 41.0 };

/// Each site has its numbers of patients and controls in the quick demo, and in the full one. Of
/// the study's own numbers only the totals, 163 and 195, are followed.
const SITES: [(Site, [usize; 2], [usize; 2]); 5] = [
    (Site::new("site-1", 1.5), [18, 18], [48, 48]),
    (Site::new("site-2", -1.0), [18, 18], [33, 33]),
    (Site::new("site-3", -1.5), [15, 15], [30, 30]),
    (Site::new("site-4", 1.0), [15, 15], [27, 27]),
    (Site::new("site-5", -1.5), [18, 33], [25, 57]),
];

const FC: Pattern = Pattern {
    modality: "fc",
    structures: &["Anterior cingulate", "Precuneus", "Middle frontal", "Amygdala"],
    effect: -1.8,
};

const COLUMNS: [Column; 1] = [("melancholic", |subject| {
    let answer = if subject.group == MELANCHOLIC { "yes" } else { "no" };
    (subject.group != CONTROL).then(|| answer.into())
})];

pub fn consortium(size: Size, seed: Seed) -> Consortium {
    let mut cohort = Cohort::new(seed);
    for (site, quick, full) in SITES {
        let [patients, controls] = size.pick(quick, full);
        cohort.enrol(site, MELANCHOLIC, patients - patients / 3);
        cohort.enrol(site, OTHER, patients / 3);
        cohort.enrol(site, CONTROL, controls);
    }
    let brain = Brain::new(size.pick(5.0, 2.0)).divided(size.pick(92, 137));
    let mut consortium = Consortium::new(cohort, &COLUMNS, brain);
    let rest = Rest { coupling: FC, circuits: 1, homogeneity: None, amplitude: None };
    consortium.add_runs(rest, size.pick(10.0, 4.0), Program::Spm, |_| true);
    consortium
}
