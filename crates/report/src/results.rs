//! The files of a results folder that several sections read.

use std::path::{Path, PathBuf};

use indexmap::IndexSet;
use itertools::Itertools;
use serde_json::Value;

use crate::Error;
use crate::records::{Records, contents};

pub struct Results {
    pub folder: PathBuf,
    /// `run.json`; null without it.
    pub run: Value,
    pub summary: Records,
    pub baselines: Records,
    /// This holds only the rows of the headlines, and perhaps a few more.
    pub null: Records,
    pub leaderboard: Records,
    pub metrics: Records,
    pub confusion: Records,
    pub curves: Records,
    pub groups: Records,
    pub group_tests: Records,
    pub comparisons: Records,
    pub ablation: Records,
    pub agreement: Records,
    pub confounds: Records,
    pub beyond_confounds: Records,
    pub unadapted: Records,
    pub clinical: Records,
    pub subgroups: Records,
}

impl Results {
    pub fn read(folder: &Path) -> Result<Self, Error> {
        let path = folder.join("run.json");
        let run = contents(&path)?.map(|bytes| serde_json::from_slice(&bytes)).transpose();
        let table = |name: &str| Records::read(&folder.join(name));
        Ok(Self {
            folder: folder.to_owned(),
            run: run.map_err(|source| Error::Run { path, source })?.unwrap_or_default(),
            summary: table("summary.tsv")?,
            baselines: table("baselines.tsv")?,
            null: Records::read_holding(&folder.join("null.tsv"), "all")?,
            leaderboard: table("leaderboard.tsv")?,
            metrics: table("statistics/metrics.tsv")?,
            confusion: table("statistics/confusion.tsv")?,
            curves: table("statistics/curves.tsv")?,
            groups: table("statistics/groups.tsv")?,
            group_tests: table("statistics/group_tests.tsv")?,
            comparisons: table("statistics/comparisons.tsv")?,
            ablation: table("statistics/ablation.tsv")?,
            agreement: table("statistics/agreement.tsv")?,
            confounds: table("statistics/confounds.tsv")?,
            beyond_confounds: table("statistics/beyond_confounds.tsv")?,
            unadapted: table("statistics/unadapted.tsv")?,
            clinical: table("statistics/clinical.tsv")?,
            subgroups: table("statistics/subgroups.tsv")?,
        })
    }

    pub fn table(&self, name: &str) -> Result<Records, Error> {
        Records::read(&self.folder.join(name))
    }

    pub fn workflow(&self) -> &Value {
        &self.run["workflow"]
    }

    /// These models, and all that their fusions and campaigns combine at any depth.
    pub fn with_members<'a>(
        &'a self,
        models: impl IntoIterator<Item = &'a str>,
    ) -> IndexSet<&'a str> {
        let mut all: IndexSet<&str> = models.into_iter().collect();
        let mut next = 0;
        while let Some(&name) = all.get_index(next) {
            all.extend(texts(&self.workflow()["models"][name]["fusion"]["models"]));
            all.extend(texts(&self.workflow()["campaigns"][name]));
            next += 1;
        }
        all
    }
}

/// The entries of a JSON object; none for anything else.
pub fn entries(value: &Value) -> impl Iterator<Item = (&str, &Value)> {
    value.as_object().into_iter().flatten().map(|(key, value)| (key.as_str(), value))
}

/// The entries of a JSON list, a lone value as the only one, and none for null.
pub fn items(value: &Value) -> &[Value] {
    match value {
        Value::Array(items) => items,
        Value::Null => &[],
        lone => std::slice::from_ref(lone),
    }
}

/// Those of [`items`] that are text.
pub fn texts(value: &Value) -> impl Iterator<Item = &str> {
    items(value).iter().filter_map(Value::as_str)
}

/// A setting in words.
pub fn spelt(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Bool(is_on) => if *is_on { "yes" } else { "no" }.to_owned(),
        Value::Array(values) => values.iter().map(spelt).join(", "),
        Value::Object(_) => {
            let given = entries(value).filter(|(_, value)| !value.is_null());
            given.map(|(key, value)| format!("{key} {}", spelt(value))).join(" ")
        }
        Value::Number(number) => number.as_f64().unwrap_or_default().to_string(),
        Value::Null => String::new(),
    }
}
