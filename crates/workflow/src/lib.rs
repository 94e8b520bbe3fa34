//! The workflow schema, the cohort and their checks.

pub mod analysis;
pub mod cohort;
pub mod data;
pub mod images;
pub mod limits;
mod load;
pub mod outputs;
pub mod screen;
pub mod statistics;
pub mod template;

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use indexmap::IndexMap;
use itertools::Itertools;
use orchestrator_tables::casefold_code;

use analysis::{Evaluation, Model, Plan};
use data::Data;
pub use load::{json_schema, suggest};

/// A workflow that has passed every check that needs no data, with its `each` lists expanded.
#[derive(Clone, Debug, serde::Serialize)]
pub struct Workflow {
    pub name: String,
    pub description: Option<String>,
    pub seed: u64,
    /// The model that the results lead with.
    pub primary: Option<String>,
    /// The data keys of every site that overrides none.
    #[serde(flatten)]
    pub data: Data,
    /// The data keys of the other sites, with their overrides applied.
    pub sites: IndexMap<String, Data>,
    /// The columns that tell which subjects are one person or one family.
    pub group_by: Vec<String>,
    pub models: IndexMap<String, Model>,
    pub evaluations: IndexMap<String, Evaluation>,
    /// For each `[model.NAME]` that `each` expanded, the models that it became.
    pub campaigns: IndexMap<String, Vec<String>>,
    pub statistics: statistics::Statistics,
    pub outputs: outputs::Outputs,
    #[serde(skip)]
    origin: Arc<load::Origin>,
}

/// What `init` writes for a value that only the user knows. A workflow that still has it is refused.
pub const PLACEHOLDER: &str = "TODO";

/// The path of a key, such as `["evaluation", "within", "folds"]`.
pub type Key = Vec<String>;

/// Pieces of text, each with the key that it concerns.
pub type Keyed = Vec<(Key, String)>;

pub fn key(parts: &[&str]) -> Key {
    parts.iter().map(|&part| part.to_owned()).collect()
}

impl Workflow {
    /// `file` stands for the workflow in messages.
    pub fn parse(file: &str, text: &str) -> Result<Self, Problems> {
        load::load(file, text)
    }

    /// `file:line` of a key such as `["evaluation", "within", "folds"]`, or of the nearest table
    /// around it that the file has.
    pub fn locate(&self, key: &[&str]) -> String {
        self.origin.place(self.origin.line(&crate::key(key)))
    }

    /// As [`Workflow::locate`], preferring the site's own override of the key.
    pub fn locate_at(&self, site: Option<&str>, key: &[String]) -> String {
        let site = site.and_then(|site| {
            self.sites.keys().find(|name| casefold_code(name) == casefold_code(site))
        });
        self.origin.place(self.origin.line_at(site.map(String::as_str), key))
    }

    pub fn data_at(&self, site: &str) -> &Data {
        let overridden =
            self.sites.iter().find(|(name, _)| casefold_code(name) == casefold_code(site));
        overridden.map_or(&self.data, |(_, data)| data)
    }

    /// The common data keys, then those of each site that overrides some.
    pub fn views(&self) -> impl Iterator<Item = (Option<&str>, &Data)> {
        let sites = self.sites.iter().map(|(site, data)| (Some(site.as_str()), data));
        std::iter::once((None, &self.data)).chain(sites)
    }

    /// The files beside the workflow that it names, each with the `file:line` that names it.
    pub fn assets(&self) -> Vec<(String, String)> {
        let of_data = self.views().flat_map(|(site, data)| {
            data.assets().into_iter().map(move |(key, path)| (self.locate_at(site, &key), path))
        });
        let of_outputs =
            self.outputs.assets().into_iter().map(|(part, path)| (key(&["outputs", part]), path));
        let of_analysis = analysis::assets(self).into_iter().chain(of_outputs);
        of_data
            .chain(of_analysis.map(|(key, path)| (self.locate_at(None, &key), path)))
            .unique_by(|(_, path)| path.clone())
            .collect()
    }

    /// The modalities that models use or evaluations require, in the workflow's order.
    pub fn used_modalities(&self) -> Vec<String> {
        let of_models = self.models.values().map(|model| &model.modality);
        let required = self.evaluations.values().map(|evaluation| &evaluation.require);
        let used: HashSet<&String> =
            of_models.chain(required).flat_map(|names| names.iter()).collect();
        self.data.modalities.keys().filter(|name| used.contains(name)).cloned().collect()
    }

    /// The questions that evaluations ask: contrasts by name, and `[cohort]`'s by the empty name.
    /// With no evaluation, all that are defined.
    pub fn questions(&self) -> Vec<String> {
        self.questions_of(|_| true)
    }

    /// Those asked of the model that `key` lies in, or for any other key, of any.
    pub fn questions_of_key(&self, key: &[String]) -> Vec<String> {
        match key {
            [section, model, ..] if section == "model" => self.questions_of(|name| name == model),
            _ => self.questions(),
        }
    }

    /// Those asked of the models that use a modality. One question's label, such as sex, may well
    /// be a feature for another.
    pub fn questions_of_modality(&self, modality: &str) -> Vec<String> {
        self.questions_of(|name| {
            self.models
                .get(name)
                .is_some_and(|model| model.modality.iter().any(|used| used == modality))
        })
    }

    /// What a fusion or an evaluation may name: the models, and the campaigns.
    fn model_names(&self) -> Vec<&str> {
        self.models.keys().chain(self.campaigns.keys()).map(String::as_str).collect()
    }

    /// Of a fusion or a campaign; none for any other name.
    fn members_of(&self, name: &str) -> &[String] {
        let fused = self.models.get(name).and_then(|model| Some(model.fusion.as_ref()?.members()));
        fused.or(self.campaigns.get(name).map(Vec::as_slice)).unwrap_or_default()
    }

    fn questions_of(&self, is_meant: impl Fn(&str) -> bool) -> Vec<String> {
        let question = |evaluation: &Evaluation| evaluation.question().to_owned();
        let asked: Vec<String> = self.evaluations.values().map(question).unique().collect();
        let reaches = |evaluation: &&Evaluation| {
            let (mut open, mut seen) = (Plan::names(self, evaluation), HashSet::new());
            while let Some(name) = open.pop_if(|name| !is_meant(name)) {
                open.extend(
                    self.members_of(name)
                        .iter()
                        .map(String::as_str)
                        .filter(|&member| seen.insert(member)),
                );
            }
            !open.is_empty()
        };
        match asked.len() {
            0 => self.data.questions().into_iter().map(|(name, _)| name).collect(),
            1 => asked,
            _ => self.evaluations.values().filter(reaches).map(question).unique().collect(),
        }
    }
}

/// Everything that is wrong with the input, each with its place, cause and remedy.
#[derive(Clone, Debug, Default, PartialEq, Eq, thiserror::Error)]
pub struct Problems(pub Vec<String>);

impl Problems {
    pub fn push(&mut self, problem: impl ToString) {
        self.0.push(problem.to_string());
    }

    /// The value of `result`, or `None` after noting its problem.
    pub fn note<T>(&mut self, result: Result<T, impl ToString>) -> Option<T> {
        result.map_err(|problem| self.push(problem)).ok()
    }

    /// `value`, if nothing is wrong.
    pub fn or<T>(self, value: T) -> Result<T, Self> {
        if self.0.is_empty() { Ok(value) } else { Err(self) }
    }
}

impl fmt::Display for Problems {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 200;
        let distinct: Vec<&str> = self.0.iter().map(String::as_str).unique().collect();
        if let [only] = distinct[..] {
            return f.write_str(only);
        }
        write!(f, "{} problems", distinct.len())?;
        distinct.iter().take(SHOWN).try_for_each(|problem| write!(f, "\n  {problem}"))?;
        if distinct.len() > SHOWN {
            write!(f, "\n  and {} more", distinct.len() - SHOWN)?;
        }
        Ok(())
    }
}
