//! The `[bold.*]` blocks and the modalities that come from images, time series and matrices.
//!
//! A *template* is a path in the data folder, in which cohort columns stand in braces. An *asset*
//! is a file beside the workflow that all subjects share: a mask, an atlas or a label file.

mod bold;
mod modality;
mod modality_checks;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use bold::Bold;
pub use modality::{
    BoldMap, Connectivity, Dynamics, ImageModality, KlSimilarity, Matrix, RegionMeans, Seed,
    SeedConnectivity, Voxels,
};

/// A template, or a list with one for each run. A `*` in a file's name matches several runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a path or a list of paths")]
pub enum Runs {
    One(String),
    Several(Vec<String>),
}

impl Runs {
    pub fn templates(&self) -> &[String] {
        match self {
            Self::One(template) => std::slice::from_ref(template),
            Self::Several(templates) => templates,
        }
    }
}

/// What is wrong with one key of a block, and the remedy.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub key: &'static str,
    pub message: String,
}

/// Whether a path that may be either is a template rather than an asset.
pub fn is_template(path: &str) -> bool {
    path.contains('{')
}

#[derive(Default)]
struct Problems(Vec<Problem>);

impl Problems {
    fn unless(&mut self, holds: bool, key: &'static str, message: impl Into<String>) {
        if !holds {
            self.0.push(Problem { key, message: message.into() });
        }
    }

    fn positive(&mut self, key: &'static str, value: Option<f64>) {
        let holds = value.is_none_or(|value| value.is_finite() && value > 0.0);
        self.unless(holds, key, format!("`{key}` must be above 0; leave it out to do without"));
    }

    /// A length in mm, of which 0 means none.
    fn length(&mut self, key: &'static str, value: Option<f64>) {
        let holds = value.is_none_or(|value| (0.0..=100.0).contains(&value));
        self.unless(holds, key, format!("`{key}` must be between 0 and 100 mm"));
    }

    fn band(&mut self, band: Option<[f64; 2]>) {
        let holds = band.is_none_or(|[low, high]| low >= 0.0 && low < high && high.is_finite());
        self.unless(holds, "band", "`band` must be [low, high] in Hz, such as [0.01, 0.08]");
    }

    fn runs(&mut self, key: &'static str, runs: Option<&Runs>) {
        let holds = runs.is_none_or(|runs| !runs.templates().is_empty());
        self.unless(holds, key, format!("`{key}` is an empty list; name at least one file"));
        for template in runs.into_iter().flat_map(Runs::templates) {
            self.unless(
                !template.contains("}*") && !template.contains("*{"),
                key,
                "a `*` beside a column would give subject 1 the files of subject 10 or 21; put \
                 the character that separates them in between",
            );
            self.unless(
                !template.rsplit_once('/').is_some_and(|(folder, _)| folder.contains('*')),
                key,
                "a `*` may stand only in a file's name; list the folders' paths instead",
            );
        }
    }

    fn asset(&mut self, key: &'static str, path: Option<&String>) {
        self.unless(
            !path.is_some_and(|path| is_template(path)),
            key,
            format!(
                "`{key}` is one file for all subjects, beside the workflow, so it cannot have a \
                 column in braces"
            ),
        );
    }
}
