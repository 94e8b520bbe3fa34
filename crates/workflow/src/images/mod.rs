//! Holds the `[bold.*]` blocks and the modalities that come from images, time series and matrices.
//!
//! A *template* is a path in the data folder, in which cohort columns stand in braces. An *asset*
//! is a file beside the workflow that all subjects share: a mask, an atlas, a mesh or a label file.
//! In either, a `?` stands for both hemispheres.

mod bold;
mod keys;
mod kinds;
mod modality;
mod settings;
mod wording;

pub use orchestrator_imaging::measure::KeyProblem as Problem;
use orchestrator_imaging::measure::KeyProblems;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use bold::Bold;
pub use keys::{AtlasKeys, BoldMapKeys, MapKeys, Matrix, RegionKeys, SeriesKeys, Voxels};
pub use modality::{ImageModality, WithMeasure};
pub use settings::Settings;

/// This is a template, or a list with one for each run. A `*` in a file's name matches several
/// runs.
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

/// Tells whether a path that may be either is a template rather than an asset.
pub fn is_template(path: &str) -> bool {
    path.contains('{')
}

/// These checks apply to keys of several blocks.
trait KeyChecks {
    fn positive(&mut self, key: &'static str, value: Option<f64>);
    /// The value is a length in mm, of which 0 means none.
    fn length(&mut self, key: &'static str, value: Option<f64>);
    fn runs(&mut self, key: &'static str, runs: Option<&Runs>);
    fn asset(&mut self, key: &'static str, path: Option<&String>);
}

impl KeyChecks for KeyProblems {
    fn positive(&mut self, key: &'static str, value: Option<f64>) {
        let holds = value.is_none_or(|value| value.is_finite() && value > 0.0);
        self.unless(holds, key, format!("`{key}` must be above 0; leave it out to do without"));
    }

    fn length(&mut self, key: &'static str, value: Option<f64>) {
        let holds = value.is_none_or(|value| (0.0..=100.0).contains(&value));
        self.unless(holds, key, format!("`{key}` must be between 0 and 100 mm"));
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
            self.unless(
                !template.contains('?') || template.matches('*').count() < 2,
                key,
                "a path with a `?` for the hemispheres may have only one `*`",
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
