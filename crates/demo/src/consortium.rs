//! Collects the files of a consortium, each of which is made only when it is wanted.

use std::sync::Arc;

use orchestrator_imaging::surface::Hemisphere;
use orchestrator_tables::Writer;

use crate::bold::Rest;
use crate::brain::{Brain, Region, Tissue};
use crate::cohort::{Cohort, Pattern, Subject};
use crate::cortex::Cortex;
use crate::folder::File;
use crate::maps::{self, Map};
use crate::motion::{self, Program};

/// This is a further column of the cohort table: its name, and each subject's cell.
pub type Column = (&'static str, fn(&Subject) -> Option<String>);

pub struct Consortium {
    subjects: Vec<Subject>,
    brain: Arc<Brain>,
    planted: Writer,
    files: Vec<File>,
}

impl Consortium {
    /// Starts with the cohort table, and the brain's mask and atlas.
    pub fn new(cohort: Cohort, columns: &[Column], brain: Brain) -> Self {
        let names = ["participant_id", "site", "diagnosis", "age", "sex"];
        let mut table = Writer::new(names.into_iter().chain(columns.iter().map(|column| column.0)));
        for subject in &cohort.subjects {
            table.cell(&subject.id).cell(subject.site.name).cell(subject.group.diagnosis);
            table.cell(f64::from(subject.age)).cell(if subject.is_female { "F" } else { "M" });
            for (_, cell) in columns {
                table.cell(cell(subject));
            }
            table.end_row();
        }
        let mut consortium = Self {
            subjects: cohort.subjects,
            brain: Arc::new(brain),
            planted: Writer::new(["modality", "region", "x", "y", "z", "effect"]),
            files: Vec::new(),
        };
        consortium.add_bytes("participants.tsv", table.finish());
        consortium.add_mask("mask.nii.gz", 1.0, |_| true);
        consortium.add_atlas("atlas", Tissue::Grey);
        consortium
    }

    pub fn add_bytes(&mut self, path: &str, bytes: Vec<u8>) {
        self.files.push(File::new(path.to_owned(), move || bytes.clone()));
    }

    pub fn add_mask(&mut self, path: &str, value: f32, is_inside: impl Fn(&Region) -> bool) {
        self.add_bytes(path, self.brain.mask(value, is_inside));
    }

    pub fn add_atlas(&mut self, stem: &str, tissue: Tissue) {
        let (image, names) = self.brain.atlas(tissue);
        self.add_bytes(&format!("{stem}.nii.gz"), image);
        self.add_bytes(&format!("{stem}.tsv"), names);
    }

    /// Adds a map for each subject who has a `path`.
    pub fn add_maps(&mut self, map: Map, path: impl Fn(&Subject) -> Option<String>) {
        for subject in &self.subjects {
            let (brain, own) = (self.brain.clone(), subject.clone());
            let image = move || map.image(&brain, &own);
            self.files.extend(path(subject).map(|path| File::new(path, image)));
        }
        map.patterns().for_each(|pattern| plant(&mut self.planted, &self.brain, &pattern));
    }

    /// Adds the meshes and the atlas of the cortex, and each subject's thickness at its vertices.
    pub fn add_cortex(&mut self, pattern: Pattern) {
        let cortex = Arc::new(Cortex::new());
        for side in Hemisphere::BOTH {
            let prefix = side.prefix();
            self.add_bytes(&format!("{prefix}.white"), cortex.mesh(side));
            self.add_bytes(&format!("{prefix}.cortex.mgh"), cortex.atlas(side));
            for subject in &self.subjects {
                let path = subject.file(&format!("{prefix}.thickness.mgh"));
                let (cortex, own) = (cortex.clone(), subject.clone());
                self.files.push(File::new(path, move || cortex.thickness(side, &own, &pattern)));
            }
        }
        self.add_bytes("cortex.tsv", cortex.brain.atlas(Tissue::Grey).1);
        plant(&mut self.planted, &cortex.brain, &pattern);
    }

    /// For each subject who is `scanned`, adds a run with voxels of `step` mm and its confounds,
    /// named as `program` names them.
    pub fn add_runs(
        &mut self,
        rest: Rest,
        step: f64,
        program: Program,
        scanned: fn(&Subject) -> bool,
    ) {
        let brain = Arc::new(self.brain.resampled(step));
        for subject in self.subjects.iter().filter(|subject| scanned(subject)) {
            let bids = format!("derivatives/fmriprep/{0}/func/{0}_task-rest", subject.id);
            let (run, confounds) = match program {
                Program::Spm => (subject.file("rest.nii.gz"), subject.file("rp_rest.txt")),
                Program::Fsl => (subject.file("rest.nii.gz"), subject.file("rest.par")),
                Program::Fmriprep => (
                    format!("{bids}_space-MNI152NLin2009cAsym_desc-preproc_bold.nii.gz"),
                    format!("{bids}_desc-confounds_timeseries.tsv"),
                ),
            };
            let (brain, [imaged, moving]) = (brain.clone(), [subject; 2].map(Subject::clone));
            self.files.push(File::new(run, move || rest.run(&brain, &imaged)));
            self.files.push(File::new(confounds, move || motion::file(&moving, program)));
        }
        // fMRIPrep's confounds hold the tissues' signals; other programs leave them to masks.
        if !matches!(program, Program::Fmriprep) {
            self.add_bytes("bold_mask.nii.gz", brain.mask(1.0, |_| true));
            for (name, tissue) in
                [("white_matter.nii.gz", Tissue::White), ("csf.nii.gz", Tissue::Fluid)]
            {
                self.add_bytes(name, brain.mask(1.0, |region| region.tissue == tissue));
            }
        }
        rest.patterns().for_each(|pattern| plant(&mut self.planted, &self.brain, &pattern));
    }

    /// Adds a table named after the pattern's modality, of those who were `measured`, with a column
    /// for each of the first `count` grey regions. `typical` takes a region's volume in mm³.
    pub fn add_table(
        &mut self,
        pattern: Pattern,
        count: usize,
        typical: fn(f32) -> f32,
        measured: fn(&Subject) -> bool,
    ) {
        let brain = Brain::new(4.0).divided(count);
        let volume =
            |region: &Region| region.voxels.len() as f32 * brain.grid.voxel_volume() as f32;
        let regions = brain.of(Tissue::Grey).take(count);
        let regions: Vec<_> = regions.map(|region| (region, typical(volume(region)))).collect();
        let subjects = self.subjects.iter().filter(|subject| measured(subject));
        let table = maps::table(subjects, &regions, &pattern);
        self.add_bytes(&format!("{}.tsv", pattern.modality), table);
        plant(&mut self.planted, &brain, &pattern);
    }

    /// Returns all files, with the table of what was planted.
    pub fn into_files(mut self) -> Vec<File> {
        let planted = self.planted.finish();
        self.files.push(File::new("planted.tsv".to_owned(), move || planted.clone()));
        self.files
    }
}

fn plant(table: &mut Writer, brain: &Brain, pattern: &Pattern) {
    for &structure in pattern.structures {
        let is_known = brain.regions.iter().any(|region| region.structure == structure);
        assert!(is_known, "the brain has no {structure}");
    }
    for region in brain.regions.iter().filter(|region| pattern.covers(region)) {
        let [x, y, z] = brain.centre(region).map(f64::round);
        table.row(&[&pattern.modality, &region.name, &x, &y, &z, &pattern.effect.to_string()]);
    }
}
