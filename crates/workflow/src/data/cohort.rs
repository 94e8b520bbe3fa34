//! The `[cohort]` and `[contrast.NAME]` blocks.

use std::borrow::Cow;

use indexmap::IndexMap;
use orchestrator_tables::casefold;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use super::{Conditions, Text};
use crate::list::List;

/// Who is in the study.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CohortBlock {
    /// A table with one row for each subject, in the data folder. `{site}` may stand in its path.
    /// A list of tables is joined by id.
    #[serde(serialize_with = "only_entry_or_list")]
    pub table: List<String>,
    /// The sheet to read, if the table is a workbook with several.
    pub sheet: Option<String>,
    /// The column of ids. A subject is identified by site and id together.
    pub id: String,
    /// The column of sites. Without it, all rows belong to one site.
    pub site: Option<String>,
    /// The column of diagnoses.
    pub label: Option<String>,
    /// The labels of cases.
    pub case: Option<ClassRule>,
    /// The labels of controls.
    pub control: Option<ClassRule>,
    /// The sites of the study. Default: all.
    #[serde(default)]
    pub sites: List<Text>,
    /// More spellings of "missing", in this table and in tables of features.
    #[serde(default)]
    pub missing: List<Text>,
    /// Keeps the rows that meet every condition.
    #[serde(default, rename = "where")]
    pub among: Conditions,
    /// Columns that name a person or a family, whose subjects stay on one side of every split. An
    /// empty list declares that all rows are unrelated.
    pub group_by: Option<List<String>>,
    /// Columns whose values are used as they are, even those that look like codes or other units.
    #[serde(default)]
    pub trusted: List<String>,
    /// Columns whose numbers are codes for categories.
    #[serde(default)]
    pub categorical: List<String>,
    /// New names for columns, as `{ name_in_the_table = "name_in_the_workflow" }`.
    #[serde(default)]
    pub rename: IndexMap<String, String>,
    /// New values by column, as `{ sex = { 1 = "M", 2 = "F" } }`. They are applied after `rename`.
    #[serde(default)]
    pub recode: IndexMap<String, IndexMap<String, Text>>,
    /// What happens if a subject's file cannot be read.
    #[serde(default)]
    pub unreadable: Unreadable,
}

impl CohortBlock {
    pub fn trusts(&self, column: &str) -> bool {
        self.trusted.iter().any(|name| name == "*" || casefold(name) == casefold(column))
    }
}

/// Writes a list with one entry as plain text, because scripts that read `run.json` expect a single
/// table in that form.
fn only_entry_or_list<S: Serializer>(
    list: &List<String>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    match &list[..] {
        [only] => only.serialize(serializer),
        several => several.serialize(serializer),
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Unreadable {
    /// The run fails, and names every such file.
    #[default]
    Fail,
    /// The subject lacks the modality.
    Exclude,
}

/// A further case–control question.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Contrast {
    /// The column of labels. By default it is the cohort's `label`.
    pub label: Option<String>,
    pub case: ClassRule,
    pub control: ClassRule,
    /// Only subjects who meet every condition take part.
    #[serde(default, rename = "where")]
    pub among: Conditions,
}

/// A contrast or `[cohort]`'s own question, with its defaults filled in.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Question {
    pub label: Option<String>,
    pub case: ClassRule,
    pub control: ClassRule,
    pub among: Conditions,
}

/// Who is in a class: a value of the label, a list of them, or `{ values, where }`.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ClassRule {
    /// The labels of the class. The list is empty if the conditions alone decide who is in it.
    pub values: List<Text>,
    #[serde(rename = "where")]
    pub among: Conditions,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ClassTable {
    /// Values of the label.
    #[serde(default, alias = "value")]
    values: List<Text>,
    /// Conditions that members of this class must also meet.
    #[serde(default, rename = "where")]
    among: Conditions,
}

impl<'de> Deserialize<'de> for ClassRule {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let raw = Value::deserialize(deserializer)?;
        let raw = if raw.is_object() { raw } else { serde_json::json!({ "values": raw }) };
        let ClassTable { values, among } =
            ClassTable::deserialize(raw).map_err(D::Error::custom)?;
        Ok(Self { values, among })
    }
}

impl JsonSchema for ClassRule {
    fn schema_name() -> Cow<'static, str> {
        "ClassRule".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let forms =
            [generator.subschema_for::<List<Text>>(), generator.subschema_for::<ClassTable>()];
        json_schema!({ "anyOf": forms })
    }
}

impl Question {
    /// Returns the key of the block that defines this question: `[cohort]` for the empty name, and
    /// otherwise `[contrast.NAME]`.
    pub fn key(name: &str) -> crate::Key {
        if name.is_empty() { crate::key(&["cohort"]) } else { crate::key(&["contrast", name]) }
    }
}
