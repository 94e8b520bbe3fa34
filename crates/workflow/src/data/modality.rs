//! Holds a `[modality.NAME]` block, and the kinds that are ready-made features.

use indexmap::IndexMap;
use itertools::Itertools;
use orchestrator_imaging::freesurfer_stats::StatsMeasure;
use orchestrator_imaging::measure::Wording;
use schemars::JsonSchema;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use super::{Conditions, Text};
use crate::images::ImageModality;
use crate::list::List;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Modality {
    #[serde(flatten)]
    pub source: Source,
    /// A subject with a greater share of missing features lacks the modality.
    pub max_missing: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Source {
    /// Reads a CSV, TSV or xlsx file with one row for each subject.
    Table(Box<TableModality>),
    /// Reads a NumPy array of subjects × features.
    Array(ArrayModality),
    /// Gives regional statistics from each subject's FreeSurfer or FastSurfer folder.
    Freesurfer(FreeSurferModality),
    #[serde(untagged)]
    Image(Box<ImageModality>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TableModality {
    /// A list joins the columns of several tables. `{site}` may stand in a path.
    pub path: List<String>,
    /// Names the sheet, if the table is a workbook with several.
    pub sheet: Option<String>,
    /// Names the column of ids. The default is the cohort's, else `id`, else the first.
    pub id: Option<String>,
    /// Says how the table spells an id, if it adds to it, as in `"sub-{id}_T1w"`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id_pattern: Option<String>,
    /// Names the column of sites. The default is the cohort's, else `site`, if the table has one.
    pub site: Option<String>,
    /// The columns that match one of these globs are features. By default all are, apart from ids,
    /// sites and indices.
    #[serde(default)]
    pub columns: List<String>,
    /// Globs of columns to leave out.
    #[serde(default)]
    pub drop: List<String>,
    /// These spellings mean "missing", beside the cohort's.
    #[serde(default)]
    pub missing: List<Text>,
    /// Gives columns new names, as in `{ the_tables = "the_workflows" }`.
    #[serde(default)]
    pub rename: IndexMap<String, String>,
    /// Keeps the rows that meet every condition, as in a table with a row for each visit.
    #[serde(default, rename = "where", skip_serializing_if = "Conditions::is_empty")]
    pub among: Conditions,
    /// The columns that match one of these globs are used as they are, even where their values look
    /// like codes, failed measurements or other units.
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    pub trusted: List<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ArrayModality {
    /// Names a `.npy` file, or a `.npz` file. `{site}` may stand in the path.
    pub path: String,
    /// Names the array, in a `.npz` file that holds several.
    pub variable: Option<String>,
    /// Names a table with one row for each of the array's, in the same order.
    pub subjects: String,
    /// Names that table's column of ids. The default is the cohort's, else `id`, else the first.
    pub id: Option<String>,
    /// Names that table's column of sites. The default is the cohort's, else `site`, if it has one.
    pub site: Option<String>,
    /// These values mean "missing", beside NaN.
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    pub missing: List<f64>,
    /// The columns whose numbers, from 0, match one of these globs are used as they are. `"*"`
    /// matches all.
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    pub trusted: List<Text>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FreeSurferModality {
    /// Names each subject's folder, which holds `stats/`.
    pub path: String,
    pub measure: StatsMeasure,
    /// Names the file of statistics without its hemisphere and ending, such as `aparc.a2009s` or
    /// `aseg`. The default is `aparc`, or `aseg` for a measure that only a segmentation has.
    pub parcellation: Option<String>,
    /// Only the features that match one of these globs are used. By default all are.
    #[serde(default)]
    pub columns: List<String>,
    /// The features that match one of these globs are left out.
    #[serde(default)]
    pub drop: List<String>,
    /// The features that match one of these globs are used as they are, even where their values
    /// look like failed measurements.
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    pub trusted: List<String>,
}

impl FreeSurferModality {
    pub fn parcellation(&self) -> &str {
        use StatsMeasure::{Max, Mean, Min, Range, Std, Totals, Voxels};
        let is_segmented = matches!(self.measure, Voxels | Mean | Std | Min | Max | Range | Totals);
        let named = self.parcellation.as_deref().map(|name| name.trim_end_matches(".stats"));
        named.unwrap_or(if is_segmented { "aseg" } else { "aparc" })
    }

    fn wording(&self) -> Wording {
        let (measure, parcellation) = (self.measure.wording(), self.parcellation());
        let of = if self.measure == StatsMeasure::Totals { "in" } else { "of each region of" };
        Wording::cited(
            format!("the {measure} {of} FreeSurfer's [ref] `{parcellation}`"),
            "Fischl B (2012). FreeSurfer. NeuroImage 62, 774–781.",
        )
    }
}

impl Modality {
    pub const DEFAULT_MAX_MISSING: f64 = 0.2;
}

impl Source {
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Table(_) => "table",
            Self::Array(_) => "array",
            Self::Freesurfer(_) => "freesurfer",
            Self::Image(image) => image.kind(),
        }
    }

    /// Returns a noun phrase for the report's methods, which follows "We measured".
    pub fn wording(&self) -> Wording {
        match self {
            Self::Table(_) => {
                Wording::uncited("features that had been computed beforehand and tabulated")
            }
            Self::Array(_) => Wording::uncited("a ready-made array of features"),
            Self::Freesurfer(folders) => folders.wording(),
            Self::Image(image) => image.wording(),
        }
    }

    /// Returns the globs of the columns that the screen leaves alone.
    pub fn trusted(&self) -> Vec<String> {
        match self {
            Self::Table(table) => table.trusted.to_vec(),
            Self::Array(array) => array.trusted.iter().map(|glob| glob.0.clone()).collect(),
            Self::Freesurfer(folders) => folders.trusted.to_vec(),
            Self::Image(_) => Vec::new(),
        }
    }

    /// Returns the files that hold all of a site's subjects. An array comes before its table.
    pub fn shared_paths(&self) -> Vec<&str> {
        match self {
            Self::Table(table) => table.path.iter().map(String::as_str).collect(),
            Self::Array(array) => vec![&array.path, &array.subjects],
            Self::Freesurfer(_) | Self::Image(_) => Vec::new(),
        }
    }
}

// By hand, since serde cannot deny unknown keys through a flattened enum.
impl<'de> Deserialize<'de> for Modality {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let keys = serde_json::Map::deserialize(deserializer)?;
        Self::of(keys).map_err(D::Error::custom)
    }
}

impl Modality {
    fn of(mut keys: serde_json::Map<String, Value>) -> Result<Self, serde_json::Error> {
        let max_missing = keys.shift_remove("max_missing").map(f64::deserialize).transpose()?;
        let kind = String::deserialize(keys.get("kind").ok_or(Error::missing_field("kind"))?)?;
        let source = if let Some(image) = ImageModality::read(&kind, keys.clone()) {
            Source::Image(Box::new(image?))
        } else {
            keys.shift_remove("kind");
            match kind.as_str() {
                "table" => Source::Table(Deserialize::deserialize(Value::Object(keys))?),
                "array" => Source::Array(Deserialize::deserialize(Value::Object(keys))?),
                "freesurfer" => Source::Freesurfer(Deserialize::deserialize(Value::Object(keys))?),
                _ => {
                    let images = ImageModality::kinds().join("`, `");
                    return Err(Error::custom(format!(
                        "unknown variant `{kind}`, expected one of `table`, `array`, `freesurfer`, `{images}`"
                    )));
                }
            }
        };
        Ok(Self { source, max_missing: max_missing.unwrap_or(Self::DEFAULT_MAX_MISSING) })
    }
}
