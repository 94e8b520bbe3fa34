//! Simulates two sites and five modalities, of which many subjects lack the functional two.

use super::{Protocol, Size};
use crate::bold::Rest;
use crate::brain::{Brain, Tissue};
use crate::cohort::{Cohort, Group, Pattern, Site, Subject};
use crate::consortium::Consortium;
use crate::maps::Map;
use crate::motion::Program;
use crate::random::Seed;

pub const PROTOCOL: Protocol = Protocol {
    text: include_str!("../../workflows/guggenmos.toml"),
    quick: &[
        ("[evaluation.", "inner_folds = 10\n", ""),
        ("[evaluation.", "\"leave-one-out\"", "10"),
        ("[model.vote.", LAST_MODEL_ENDS, WITH_CORTEX),
    ],
};

const LAST_MODEL_ENDS: &str = "equal = [1] } }\n";
/// The quick demo shows a modality on the surface, which the study did not have.
const WITH_CORTEX: &str = r#"equal = [1] } }

# This is not in the study, and takes no part in the votes: the thickness at each vertex.
[modality.cortex]
kind = "voxels"
path = "{site}/{id}/?h.thickness.mgh"   # `?` stands for both hemispheres
mesh = "?h.white"
smooth_fwhm = 10             # mm, along the surface

[model.cortex]
modality = "cortex"
steps = [{ kind = "residualize", covariates = ["age", "sex", "site"] }, { kind = "robust-scale" }]
learner = { kind = "weird" }

[outputs]
atlas = "?h.cortex.mgh"      # names the regions of the vertices' weights
labels = "cortex.tsv"
"#;

const PATIENT: Group = Group { diagnosis: "dependent", severity: 1.0, age: 45.0 };
const CONTROL: Group = Group { diagnosis: "control", severity: 0.0, age: 44.0 };

/// Each site has its numbers of patients and controls, which are 119 and 97 in all.
const SITES: [(Site, usize, usize); 2] =
    [(Site::new("site-1", 0.5), 60, 49), (Site::new("site-2", -0.5), 59, 48)];

const GM: Pattern = Pattern {
    modality: "gm",
    structures: &["Middle cingulate", "Insula", "Pars opercularis"],
    effect: -1.6,
};
const CSF: Pattern =
    Pattern { modality: "csf", structures: &["Frontal horn", "Ventricle body"], effect: 1.4 };
const THICKNESS: Pattern = Pattern {
    modality: "thickness",
    structures: &["Precentral", "Superior frontal"],
    effect: -1.2,
};
const CORTEX: Pattern = Pattern { modality: "cortex", ..THICKNESS };
const REWARD: Pattern = Pattern {
    modality: "reward",
    structures: &["Caudate", "Putamen", "Medial orbital"],
    effect: -1.4,
};
const ACCUMBENS: Pattern = Pattern {
    modality: "accumbens",
    structures: &["Accumbens", "Anterior cingulate", "Amygdala"],
    effect: 1.2,
};

/// Tells whether a subject is among those of its diagnosis who have a modality. The sites lack it
/// alike.
fn has(subject: &Subject, patients: usize, controls: usize) -> bool {
    let wanted = if subject.group == PATIENT { patients } else { controls };
    2 * subject.place + usize::from(subject.site.name != SITES[0].0.name) < wanted
}

pub fn consortium(size: Size, seed: Seed) -> Consortium {
    let mut cohort = Cohort::new(seed);
    for (site, patients, controls) in SITES {
        cohort.enrol(site, PATIENT, patients);
        cohort.enrol(site, CONTROL, controls);
    }
    let mut consortium = Consortium::new(cohort, &[], Brain::new(size.pick(5.0, 1.5)).divided(110));
    consortium.add_atlas("ventricles", Tissue::Fluid);
    for (side, name) in [("left", "Accumbens L"), ("right", "Accumbens R")] {
        consortium
            .add_mask(&format!("accumbens_{side}.nii.gz"), 100.0, |region| region.name == name);
    }
    let fluid = Map { levels: [0.2, 0.15, 0.75], ..Map::grey_matter(CSF) };
    let reward = Map { levels: [0.2, 0.0, 0.0], spread: 1.0, shift: REWARD, texture: None };
    consortium.add_maps(Map::grey_matter(GM), |subject| Some(subject.file("gm.nii.gz")));
    consortium.add_maps(fluid, |subject| Some(subject.file("csf.nii.gz")));
    consortium.add_table(THICKNESS, 358, |_| 2.5, |subject| has(subject, 119, 96));
    consortium.add_maps(reward, |it| has(it, 80, 74).then(|| it.file("reward.nii.gz")));
    let rest = Rest { coupling: ACCUMBENS, circuits: 1, homogeneity: None, amplitude: None };
    consortium.add_runs(rest, size.pick(10.0, 4.0), Program::Fsl, |it| has(it, 93, 84));
    if matches!(size, Size::Quick) {
        consortium.add_cortex(CORTEX);
    }
    consortium
}
