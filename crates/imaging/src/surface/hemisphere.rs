//! Names the two hemispheres, and tells them apart in the names of files and regions.

use serde::{Deserialize, Serialize};

use crate::Error;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Hemisphere {
    Left,
    Right,
}

impl Hemisphere {
    pub const BOTH: [Self; 2] = [Self::Left, Self::Right];

    /// Returns FreeSurfer's abbreviation, `lh` or `rh`.
    pub fn prefix(self) -> &'static str {
        ["lh", "rh"][self as usize]
    }

    /// Returns CIFTI's name for the cortex of this hemisphere.
    pub fn structure(self) -> &'static str {
        ["CORTEX_LEFT", "CORTEX_RIGHT"][self as usize]
    }

    /// Returns the hemisphere that a name such as `lh.thickness`, `hemi-L_bold` or `L_V1_ROI`
    /// states, unless it states none or both.
    pub fn named_in(name: &str) -> Option<Self> {
        let is_named = |side: &Self| {
            let (letter, word) = [("L", "left"), ("R", "right")][*side as usize];
            let mut words = name.split(|c: char| !c.is_alphanumeric());
            words.any(|own| own.eq_ignore_ascii_case(side.prefix()) || own.eq_ignore_ascii_case(word))
                // A letter after a hyphen may be part of a subject's id, as in `sub-L`.
                || name.split(['_', '.']).any(|own| own.strip_prefix("hemi-").unwrap_or(own) == letter)
        };
        let mut named = Self::BOTH.into_iter().filter(is_named);
        named.next().filter(|_| named.next().is_none())
    }

    /// Spells each `?` of a path for this hemisphere: `?h` becomes `lh` or `rh`, and any other
    /// becomes `L` or `R`.
    pub fn fill(self, path: &str) -> String {
        path.replace("?h", self.prefix()).replace('?', ["L", "R"][self as usize])
    }
}

/// Returns a file's hemisphere, given what its contents and its name say.
pub(crate) fn agreed(
    stated: Option<Hemisphere>,
    named: Option<Hemisphere>,
) -> Result<Hemisphere, Error> {
    match (stated, named) {
        (Some(stated), Some(named)) if stated != named => {
            Err(Error::OtherHemisphere(stated.structure()))
        }
        _ => stated.or(named).ok_or(Error::NoHemisphere),
    }
}
