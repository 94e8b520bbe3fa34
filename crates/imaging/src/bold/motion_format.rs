//! Knows how each program writes head motion, and whether a file can be what it is taken for.

use std::f64::consts::FRAC_PI_4;
use std::ops::RangeInclusive;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Motion;
use super::motion::HEAD_RADIUS;
use crate::Error;

/// These are fMRIPrep's names for the six parameters.
pub(super) const MOTION: [&str; 6] = ["trans_x", "trans_y", "trans_z", "rot_x", "rot_y", "rot_z"];
/// These are AFNI's names, in the order of its columns.
pub(super) const AFNI: [&str; 6] = ["roll", "pitch", "yaw", "dS", "dL", "dP"];

/// This says how far rotation moves the head's surface, over how far translation does. In 159 real
/// runs this lies between 0.18 and 2.2. Degrees taken for radians, or the reverse, change it
/// 57-fold.
const BALANCE: RangeInclusive<f64> = 0.05..=7.0;

/// This is the order and units of a motion file without a header. Translations are in mm.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum MotionFormat {
    /// The file has translations, then rotations in radians.
    Spm,
    /// Rotations in radians, then translations.
    Fsl,
    /// Rotations in degrees, then translations.
    Afni,
    /// The file has translations, then rotations in degrees.
    Hcp,
}

impl MotionFormat {
    /// Recognises a format by the names that the programs give their files.
    pub fn of_file(name: &str) -> Option<Self> {
        match name.trim_end_matches(".gz") {
            name if name.ends_with(".par") => Some(Self::Fsl),
            name if name.starts_with("rp_") => Some(Self::Spm),
            name if name.ends_with(".1D") => Some(Self::Afni),
            name => name.ends_with("Movement_Regressors.txt").then_some(Self::Hcp),
        }
    }

    /// Returns which of [`MOTION`] one of the six columns is. AFNI's axes run upward, leftward and
    /// backward.
    pub(super) fn name(self, column: usize) -> &'static str {
        MOTION[match self {
            Self::Spm | Self::Hcp => column,
            Self::Fsl => (column + 3) % 6,
            Self::Afni => [5, 3, 4, 2, 0, 1][column],
        }]
    }

    pub(super) fn is_in_degrees(self) -> bool {
        matches!(self, Self::Afni | Self::Hcp)
    }
}

/// Fails if `motion`, which was read in `format` or else by fMRIPrep's names, cannot be a head's.
pub(super) fn check_units(motion: &Motion, format: Option<MotionFormat>) -> Result<(), Error> {
    let step = |axis: usize| {
        let sum: f64 = motion.0.windows(2).map(|pair| (pair[1][axis] - pair[0][axis]).abs()).sum();
        sum / motion.0.len().saturating_sub(1) as f64
    };
    let steps: [f64; 6] = std::array::from_fn(step);
    let (shift, turn) =
        (steps[..3].iter().sum::<f64>(), HEAD_RADIUS * steps[3..].iter().sum::<f64>());
    // Under a mistaken unit or order, the stillest of those runs turns by 1.4 mm a volume. A header
    // is less likely to mislead than a format is.
    let is_wrong = match format {
        _ if !steps.iter().all(|&step| step > 0.0) => false,
        None => turn > BALANCE.end() * shift && turn > 1.0,
        Some(format) if format.is_in_degrees() => !BALANCE.contains(&(turn / shift)),
        Some(_) => turn > BALANCE.end() * shift && turn > 0.3,
    };
    if is_wrong {
        let choose = "set `motion_format` to \"spm\" (mm, then radians), \"fsl\" (radians, then mm), \
                      \"afni\" (degrees, then mm) or \"hcp\" (mm, then degrees)";
        let (read, remedy) = match format {
            None => ("mm and radians", "convert the rotations to radians, or correct the header"),
            Some(MotionFormat::Spm) => ("SPM's motion", choose),
            Some(MotionFormat::Fsl) => ("FSL's motion", choose),
            Some(MotionFormat::Afni) => ("AFNI's motion", choose),
            Some(MotionFormat::Hcp) => ("the HCP's motion", choose),
        };
        return Err(Error::MotionUnits { read, turn, shift, remedy });
    }
    let mut angles = motion.0.iter().flat_map(|position| &position[3..]);
    angles
        .find(|angle| angle.abs() > FRAC_PI_4)
        .map_or(Ok(()), |&angle| Err(Error::Rotation(angle)))
}
