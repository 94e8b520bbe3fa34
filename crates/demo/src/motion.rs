//! Simulates head motion, and writes it as three programs report it.

use orchestrator_tables::Writer;

use crate::cohort::Subject;
use crate::random::Drifting;

/// This is the radius, in mm, at which a rotation is felt.
const HEAD: f32 = 50.0;

/// This is the program whose file is imitated.
#[derive(Clone, Copy)]
pub enum Program {
    Spm,
    Fsl,
    Fmriprep,
}

/// This says what disturbs one volume.
pub struct Nuisance {
    /// Translations in mm, then rotations in radians.
    pub position: [f32; 6],
    /// These are the global, white-matter and fluid signals, each of unit variance.
    pub signals: [f32; 3],
}

/// Returns a slow wander with a few jerks, each of which passes the usual threshold for scrubbing.
pub fn of(subject: &Subject) -> Vec<Nuisance> {
    let mut random = subject.seed.named("motion").stream();
    let mut signals = Drifting::new(subject.seed.named("physiology"), 3);
    let step = 0.02 * (0.25 * subject.deviation("motion") + 0.1 * subject.group.severity).exp();
    let mut wander = [0.0; 6];
    let volume = |time: usize| {
        wander = wander.map(|along: f32| 0.97 * along + step * random.normal());
        let mut position = wander;
        if time > 0 && random.chance(0.008) {
            position[1] += 0.55;
        }
        if subject.is_restless {
            position[2] += 4.5 * time as f32 / subject.site.volumes as f32;
        }
        position[3..].iter_mut().for_each(|arc| *arc /= HEAD);
        Nuisance { position, signals: signals.advance().try_into().expect("three were asked for") }
    };
    (0..subject.site.volumes).map(volume).collect()
}

pub fn file(subject: &Subject, program: Program) -> Vec<u8> {
    let volumes = of(subject);
    let bare = |order: [usize; 6]| {
        let line = |volume: &Nuisance| {
            order.map(|column| format!("{:12.7}", volume.position[column])).concat() + "\n"
        };
        volumes.iter().map(line).collect::<String>().into_bytes()
    };
    match program {
        Program::Spm => bare([0, 1, 2, 3, 4, 5]),
        Program::Fsl => bare([3, 4, 5, 0, 1, 2]),
        Program::Fmriprep => {
            let motion = ["trans_x", "trans_y", "trans_z", "rot_x", "rot_y", "rot_z"];
            let mut table =
                Writer::new(["global_signal", "white_matter", "csf"].iter().chain(&motion));
            for volume in &volumes {
                for value in volume.signals.iter().chain(&volume.position) {
                    table.cell(format!("{value:.7}"));
                }
                table.end_row();
            }
            table.finish()
        }
    }
}
