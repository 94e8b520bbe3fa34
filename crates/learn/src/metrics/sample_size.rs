//! How many people stand behind a score, and how much their site counts in a mean over sites.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::target::Target;

/// This counts the people behind a score, in the detail that its precision depends on.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum SampleSize {
    TwoClasses {
        controls: usize,
        cases: usize,
    },
    Classes {
        people: usize,
        /// The size of the smallest class that has anyone. It is 0 unless two classes do.
        smallest: usize,
        /// The precision of a mean recall, on the scale of [`SiteWeights::Size`].
        precision: f64,
    },
    Number {
        people: usize,
    },
}

impl SampleSize {
    /// Counts people from their responses.
    pub fn of(target: Target, responses: impl IntoIterator<Item = f64>) -> Self {
        let Some(classes) = target.classes() else {
            return Self::Number { people: responses.into_iter().count() };
        };
        let mut sizes = vec![0; classes];
        responses.into_iter().for_each(|class| sizes[class as usize] += 1);
        Self::of_counts(target, sizes.iter().sum(), |class| sizes[class])
    }

    /// Counts so many `people`, from the `size` of each class if the target has classes.
    pub fn of_counts(target: Target, people: usize, size: impl Fn(usize) -> usize) -> Self {
        match target {
            Target::TwoClasses => Self::TwoClasses { controls: size(0), cases: size(1) },
            Target::Classes(classes) => {
                let sizes: Vec<usize> = (0..classes).map(size).filter(|&size| size > 0).collect();
                let Some(&smallest) = sizes.iter().min().filter(|_| sizes.len() > 1) else {
                    return Self::Classes { people, smallest: 0, precision: 0.0 };
                };
                let variance: f64 = sizes.iter().map(|&size| (size as f64).recip()).sum();
                let precision = (sizes.len() as f64 / 2.0).powi(2) / variance;
                Self::Classes { people, smallest, precision }
            }
            Target::Number => Self::Number { people },
        }
    }

    pub fn total(self) -> usize {
        match self {
            Self::TwoClasses { controls, cases } => controls + cases,
            Self::Classes { people, .. } | Self::Number { people } => people,
        }
    }

    /// Returns the numbers of controls and of cases.
    ///
    /// # Panics
    /// Only code that declares [`TWO_CLASSES`](crate::target::TWO_CLASSES) may ask this.
    pub fn controls_and_cases(self) -> [usize; 2] {
        match self {
            Self::TwoClasses { controls, cases } => [controls, cases],
            Self::Classes { .. } | Self::Number { .. } => panic!("this target has no cases"),
        }
    }

    /// Returns the count that limits the number of folds, and what it counts.
    pub fn smallest(self) -> (usize, &'static str) {
        match self {
            Self::TwoClasses { controls, cases } if cases < controls => (cases, "cases"),
            Self::TwoClasses { controls, .. } => (controls, "controls"),
            Self::Classes { smallest, .. } => (smallest, "people in its smallest class"),
            Self::Number { people } => (people, "people"),
        }
    }

    /// Returns whether so many people can be cross-validated. Every training set must have two
    /// different responses.
    pub fn allows_folds(self) -> bool {
        let fewest = if let Self::Number { .. } = self { 4 } else { 2 };
        self.smallest().0 >= fewest
    }

    /// Returns how much a site of this size counts in a mean over sites.
    pub fn weight(self, weights: SiteWeights) -> f64 {
        let by_size = match self {
            Self::TwoClasses { controls, cases } => {
                return weights.weight(cases as f64, controls as f64);
            }
            Self::Classes { precision, .. } => precision,
            Self::Number { people } => people as f64,
        };
        match weights {
            SiteWeights::Size => by_size,
            SiteWeights::Equal => f64::from(by_size > 0.0),
        }
    }

    /// # Panics
    /// Both must count people for one target.
    pub fn plus(self, other: Self) -> Self {
        let people = self.total() + other.total();
        match (self, other) {
            (Self::TwoClasses { controls: a, cases: b }, Self::TwoClasses { controls, cases }) => {
                Self::TwoClasses { controls: a + controls, cases: b + cases }
            }
            (
                Self::Classes { smallest: a, precision: b, .. },
                Self::Classes { smallest, precision, .. },
            ) => Self::Classes { people, smallest: a + smallest, precision: b + precision },
            (Self::Number { .. }, Self::Number { .. }) => Self::Number { people },
            _ => panic!("samples of different targets cannot be added"),
        }
    }

    /// Returns the larger of two samples, or of equally large ones that with more cases.
    pub fn max(self, other: Self) -> Self {
        let rank = |size: &Self| match *size {
            Self::TwoClasses { cases, .. } => (size.total(), cases),
            Self::Classes { .. } | Self::Number { .. } => (size.total(), 0),
        };
        std::cmp::max_by_key(self, other, rank)
    }
}

impl std::fmt::Display for SampleSize {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::TwoClasses { controls, cases } => {
                write!(formatter, "{cases} cases and {controls} controls")
            }
            Self::Classes { people, smallest: 0, .. } => {
                write!(formatter, "{people} people, and fewer than two classes")
            }
            Self::Classes { people, smallest, .. } => {
                write!(formatter, "{people} people, with {smallest} in the smallest class")
            }
            Self::Number { people } => write!(formatter, "{people} people to train on"),
        }
    }
}

/// This says how much each site counts in a mean over sites.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum SiteWeights {
    /// A site weighs in proportion to the precision of its score. That is n₁n₀ / (n₁ + n₀) with n₁
    /// cases and n₀ controls, and its number of people if the target is a number.
    #[default]
    Size,
    /// Every site counts alike, however small it is.
    Equal,
}

impl SiteWeights {
    /// A site that lacks a class has no score, and weighs nothing.
    pub fn weight(self, cases: f64, controls: f64) -> f64 {
        match self {
            _ if cases * controls == 0.0 => 0.0,
            Self::Size => cases * controls / (cases + controls),
            Self::Equal => 1.0,
        }
    }
}
