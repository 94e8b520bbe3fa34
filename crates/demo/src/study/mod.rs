//! Says for each of the five studies who is scanned, how, and what is planted.

mod guggenmos;
mod lei;
mod nakano;
mod reinen;
mod zhu;

use crate::consortium::Consortium;
use crate::random::Seed;

/// This is a published workflow, and what the quick demo changes in it.
pub struct Protocol {
    pub text: &'static str,
    pub quick: &'static [Change],
}

/// In each block whose header starts with the first text, the second is replaced by the third.
pub type Change = (&'static str, &'static str, &'static str);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Study {
    Lei,
    Zhu,
    Reinen,
    Nakano,
    Guggenmos,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Size {
    /// This size is small enough to be analysed in seconds.
    Quick,
    /// This size has the published numbers of subjects, folds and permutations.
    Full,
}

impl Study {
    pub const ALL: [Self; 5] = [Self::Lei, Self::Zhu, Self::Reinen, Self::Nakano, Self::Guggenmos];

    pub fn name(self) -> &'static str {
        match self {
            Self::Lei => "lei",
            Self::Zhu => "zhu",
            Self::Reinen => "reinen",
            Self::Nakano => "nakano",
            Self::Guggenmos => "guggenmos",
        }
    }

    pub fn topic(self) -> &'static str {
        match self {
            Self::Lei => "Schizophrenia at five sites: six measures and their soft vote",
            Self::Zhu => "Chronic schizophrenia: ComBat, and the model applied to other groups",
            Self::Reinen => "Psychosis risk and conversion: multiple kernel learning",
            Self::Nakano => "Depression at unseen sites: four learners, Bayesian search",
            Self::Guggenmos => "Alcohol dependence: a vote of five modalities, some missing",
        }
    }

    pub(crate) fn protocol(self) -> Protocol {
        match self {
            Self::Lei => lei::PROTOCOL,
            Self::Zhu => zhu::PROTOCOL,
            Self::Reinen => reinen::PROTOCOL,
            Self::Nakano => nakano::PROTOCOL,
            Self::Guggenmos => guggenmos::PROTOCOL,
        }
    }

    pub(crate) fn consortium(self, size: Size, seed: Seed) -> Consortium {
        let seed = seed.named(self.name());
        match self {
            Self::Lei => lei::consortium(size, seed),
            Self::Zhu => zhu::consortium(size, seed),
            Self::Reinen => reinen::consortium(size, seed),
            Self::Nakano => nakano::consortium(size, seed),
            Self::Guggenmos => guggenmos::consortium(size, seed),
        }
    }
}

impl Size {
    pub(crate) fn pick<T>(self, quick: T, full: T) -> T {
        if self == Self::Full { full } else { quick }
    }
}
